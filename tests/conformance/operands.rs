//! The values that a case is tried on: every pair of edge values, and seeded random ones.

use conformance_kernels::{Kind, Operands};
use fastrand::Rng;

const RANDOM_ROWS: usize = 4096;

/// Unless it is to be `thorough`, it gives only a few random rows.
pub fn rows(kinds: &[Kind], thorough: bool, rng: &mut Rng) -> Vec<Operands> {
    let edges: Vec<Vec<u128>> = kinds.iter().map(|&kind| edges(kind)).collect();
    let mut rows: Vec<Vec<u128>> = match *kinds {
        _ if !thorough => Vec::new(),
        [Kind::Integer { bits: bits @ ..=16 } | Kind::Float { bits: bits @ ..=16, .. }] => {
            (0..1 << bits).map(|value| vec![value]).collect()
        }
        [_] => edges[0].iter().map(|&value| vec![value]).collect(),
        _ => edges[0].iter().flat_map(|&a| edges[1].iter().map(move |&b| vec![a, b])).collect(),
    };
    let more = match kinds {
        _ if !thorough => 100,
        // A function of one float has the most room to be wrong in places.
        [Kind::Float { .. }] => 16 * RANDOM_ROWS,
        _ => RANDOM_ROWS,
    };
    rows.resize(rows.len() + more, Vec::new());

    let mut complete = |mut row: Vec<u128>| {
        for (&kind, edges) in kinds.iter().zip(&edges).skip(row.len()) {
            row.push(if rng.u8(..8) == 0 {
                edges[rng.usize(..edges.len())]
            } else {
                any(kind, rng)
            });
        }
        row.resize(3, 0);
        [0, 1, 2].map(|k| [row[k] as u64, (row[k] >> 64) as u64])
    };
    rows.into_iter().map(&mut complete).collect()
}

/// Where the widths of the integer types end, with and without a sign.
const WIDTHS: [u32; 10] = [7, 8, 15, 16, 31, 32, 63, 64, 127, 128];

fn edges(kind: Kind) -> Vec<u128> {
    let mut values = match kind {
        Kind::Integer { bits } => {
            let small = [0, 1, 2, 3, 10, 24, 33, 65, 100, 129];
            let powers = WIDTHS.iter().filter(|&&width| width < bits).map(|width| 1 << width);
            let around_powers = powers.flat_map(|power: u128| [power - 1, power, power + 1]);
            let magnitudes = small.into_iter().chain(WIDTHS.map(u128::from)).chain(around_powers);
            magnitudes.flat_map(|x| [x, x.wrapping_neg()]).map(|x| x & ones(bits)).collect()
        }
        Kind::Float { bits, fraction_bits } => float_edges(bits, fraction_bits),
    };
    values.sort();
    values.dedup();
    values
}

fn float_edges(bits: u32, fraction_bits: u32) -> Vec<u128> {
    let infinity = ones(bits - 1) & !ones(fraction_bits);
    let (one, half_fraction) = (infinity >> 1 & infinity, 1 << (fraction_bits - 1));
    let doubled = |times: u32| (one + (u128::from(times) << fraction_bits)).min(infinity);
    let smallest_normal = 1 << fraction_bits;
    let one_half = one - smallest_normal;

    // These come with their neighbours, which for infinity are the largest number and a NaN.
    let powers = WIDTHS.into_iter().chain([0, 1, fraction_bits, fraction_bits + 1]).map(doubled);
    let centres = powers.chain([1, smallest_normal, one_half, infinity]);
    let neighbourhoods = centres.flat_map(|centre| [centre - 1, centre, centre + 1]);
    // 1.5, 2.5, 3 and a quiet NaN.
    let others =
        [one, doubled(1) - half_fraction / 2, doubled(1), infinity].map(|x| x + half_fraction);
    neighbourhoods.chain(others).flat_map(|x| [x, x | 1 << (bits - 1)]).collect()
}

fn any(kind: Kind, rng: &mut Rng) -> u128 {
    match kind {
        Kind::Integer { bits } => {
            let magnitude = match rng.u8(..4) {
                0 => rng.u128(..),
                1 => rng.u128(..140),
                2 => rng.u128(..) & ones(rng.u32(1..=bits)),
                _ => near_a_tie(bits, rng),
            };
            (if rng.u8(..3) == 0 { magnitude.wrapping_neg() } else { magnitude }) & ones(bits)
        }
        Kind::Float { bits, fraction_bits } => {
            let largest = ones(bits - 1 - fraction_bits);
            // Most functions are interesting near 1, and overflow far from it.
            let spread = [1, 4, 12, 40, largest][rng.usize(..5)].min(largest / 2);
            let exponent = rng.u128(largest / 2 - spread..=largest / 2 + spread);
            let fraction = if rng.bool() { rng.u128(..) } else { near_a_tie(fraction_bits, rng) };
            let sign = u128::from(rng.u8(..3) == 0) << (bits - 1);
            sign | exponent << fraction_bits | fraction & ones(fraction_bits)
        }
    }
}

/// Bits that end in a run of zeros, give or take one. A narrower float rounds them at a tie.
fn near_a_tie(bits: u32, rng: &mut Rng) -> u128 {
    let round = rng.u128(..) & ones(rng.u32(1..=bits)) & !ones(rng.u32(1..=bits));
    round.wrapping_add_signed(rng.i128(-1..=1))
}

pub fn ones(bits: u32) -> u128 {
    u128::MAX >> (128 - bits)
}

pub fn joined([low, high]: [u64; 2]) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}

#[test]
fn the_edges_hold_the_usual_suspects() {
    let floats = edges(Kind::Float { bits: 32, fraction_bits: 23 });
    let suspects = [0.0, 0.5, 1.0, 2.5, 3.0, 2_147_483_648.0, f32::MAX, f32::INFINITY, f32::NAN];
    for x in suspects.into_iter().chain([f32::MIN_POSITIVE]).flat_map(|x| [x, -x]) {
        assert!(floats.contains(&x.to_bits().into()), "{x}");
    }
    let integers = edges(Kind::Integer { bits: 32 });
    for x in [0, -1, 32, 127, -127, i32::MAX, -i32::MAX, i32::MIN] {
        assert!(integers.contains(&x.cast_unsigned().into()), "{x}");
    }
}

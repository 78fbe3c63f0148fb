//! How far two answers are apart, and how far they may be.

use crate::operands::{joined, ones};
use conformance_kernels::{Answer, Case, Kind};
use ndstream::half::{bf16, f16};

/// The bounds are read from the manual, so that it states what is tested.
const MANUAL: &str = include_str!("../../docs/kernel-rust.md");

/// The units in the last place by which the case's answers may differ.
pub fn bound(case: &Case) -> u128 {
    if case.bound.is_empty() {
        return 0;
    }
    let name = format!("`{}`", case.bound);
    let rows = MANUAL.lines().filter_map(|line| line.strip_prefix("| ")?.split_once(" | "));
    let column = usize::from(matches!(case.answer, Kind::Float { bits: 64, .. }));
    rows.filter(|(functions, _)| functions.contains(&name))
        .find_map(|(_, bounds)| bounds.split('|').nth(column)?.trim().parse().ok())
        .unwrap_or_else(|| panic!("the manual states no bound for {name}"))
}

/// For floats, the number of values from one to the other. Other answers are equal or far apart.
pub fn distance(kind: Kind, first: &Answer, second: &Answer) -> u128 {
    let between = |k: usize| {
        let (a, b) = (joined(first[k]), joined(second[k]));
        let Kind::Float { bits, .. } = kind else {
            return if a == b { 0 } else { u128::MAX };
        };
        match (is_nan(kind, a), is_nan(kind, b)) {
            _ if (a | b) > ones(bits) => u128::MAX,
            (true, true) => 0,
            // Even two zeros must have the same sign.
            (false, false) if (a ^ b) >> (bits - 1) == 0 => a.abs_diff(b),
            _ => u128::MAX,
        }
    };
    between(0).max(between(1))
}

fn is_nan(kind: Kind, value: u128) -> bool {
    let Kind::Float { bits, fraction_bits } = kind else { return false };
    let infinity = ones(bits - 1) & !ones(fraction_bits);
    value & ones(bits - 1) > infinity
}

pub fn is_signalling_nan(kind: Kind, words: [u64; 2]) -> bool {
    let Kind::Float { fraction_bits, .. } = kind else { return false };
    is_nan(kind, joined(words)) && words[0] >> (fraction_bits - 1) & 1 == 0
}

pub fn show(kind: Kind, words: [u64; 2]) -> String {
    let bits = joined(words);
    match kind {
        Kind::Float { fraction_bits: 7, .. } => format!("{:e}", bf16::from_bits(bits as u16)),
        Kind::Float { bits: 16, .. } => format!("{:e}", f16::from_bits(bits as u16)),
        Kind::Float { bits: 32, .. } => format!("{:e}", f32::from_bits(bits as u32)),
        Kind::Float { .. } => format!("{:e}", f64::from_bits(bits as u64)),
        Kind::Integer { .. } => format!("{bits:#x}"),
    }
}

#[test]
fn distances_count_floats_and_forgive_only_a_nans_bits() {
    let float = Kind::Float { bits: 32, fraction_bits: 23 };
    let answer = |x: f32| [[7, 0], [x.to_bits().into(), 0]];
    let apart = |kind, x, y| distance(kind, &answer(x), &answer(y));
    assert_eq!(apart(float, 1.0, 1.0_f32.next_down().next_down()), 2);
    assert_eq!(apart(float, f32::NAN, -f32::NAN), 0);
    assert_eq!(apart(float, f32::NAN, f32::INFINITY), u128::MAX);
    assert_eq!(apart(float, 0.0, -0.0), u128::MAX);
    assert_eq!(apart(Kind::Integer { bits: 128 }, f32::NAN, -f32::NAN), u128::MAX);
}

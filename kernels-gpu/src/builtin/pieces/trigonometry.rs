//! The sine and the cosine of an `f32`, within two units in the last place.
//!
//! NVIDIA's functions share no work between the sine and the cosine of one angle, and each has a long branch for huge
//! angles, on which the driver spends several milliseconds in every kernel. Here one short function gives both, and a
//! huge angle costs a call of another short one.

use super::branchless::select;
#[cfg(target_os = "cuda")]
use cuda_std::GpuFloat;

/// From this magnitude on, the three parts of a quarter turn have too few digits.
const HUGE_ANGLE: f32 = 65_536.0;
/// The sum of these parts is π/2. All are positive, so that an angle of -0 keeps its sign.
#[allow(clippy::approx_constant)] // The first part is rounded down, and the constant up.
const QUARTER_TURN: [f32; 3] = [1.570_796_3, 7.549_789_4e-8, 5.390_303e-15];
/// A sum with this number has no room for a fraction, and holds an integer in its low bits.
const SHIFT: f32 = (3 << 22) as f32;

/// These are the coefficients of `r³`, `r⁵` and `r⁷` in `sin(r)`, and of `r⁴`, `r⁶` and `r⁸` in `cos(r)`. They were fitted
/// for the least relative error up to just over π/4.
const SINE: [f32; 3] = [-0.166_666_54, 8.332_105e-3, -1.950_764_6e-4];
const COSINE: [f32; 3] = [4.166_664_6e-2, -1.388_729_5e-3, 2.442_963_3e-5];

/// The binary digits of 2/π, after a word of zeroes for those before the point.
static TWO_OVER_PI: [u32; 8] =
    [0, 0xA2F9_836E, 0x4E44_1529, 0xFC27_57D1, 0xF534_DDC0, 0xDB62_9599, 0x3C43_9041, 0xFE51_63AB];

#[inline(always)]
pub fn sine_and_cosine(angle: f32) -> [f32; 2] {
    // The angle is `n` quarter turns and a rest. Only the two lowest bits of `turns` count.
    let shifted: f32 = angle.mul_add(core::f32::consts::FRAC_2_PI, SHIFT);
    let n: f32 = shifted - SHIFT;
    let [high, middle, low]: [f32; 3] = QUARTER_TURN;
    let rest: f32 = n.mul_add(-low, n.mul_add(-middle, n.mul_add(-high, angle)));
    let (turns, rest): (u32, f32) =
        if angle.abs() >= HUGE_ANGLE { reduce_huge(angle) } else { (shifted.to_bits(), rest) };

    let square: f32 = rest * rest;
    let series = |[a, b, c]: [f32; 3]| square.mul_add(c, b).mul_add(square, a);
    // Adding 0 makes the cube of -0 positive, and only then is the sine of -0 negative.
    let sine: f32 = series(SINE).mul_add(square.mul_add(rest, 0.0), rest);
    let cosine: f32 = series(COSINE).mul_add(square, -0.5).mul_add(square, 1.0);

    // A quarter turn makes a sine a cosine, and two change its sign.
    let signed = |x: f32, turns: u32| f32::from_bits(x.to_bits() ^ (turns & 2) << 30);
    [
        signed(select(turns & 1 == 0, sine, cosine), turns),
        signed(select(turns & 1 == 0, cosine, sine), turns.wrapping_add(1)),
    ]
}

/// Splits a huge angle into quarter turns and a rest, by the method of Payne and Hanek.
///
/// The angle is an integer times a power of two. In its product with 2/π, the early digits of 2/π add only whole turns,
/// and the late ones add too little to matter. So 96 digits are enough, and the exponent says which.
#[inline(never)]
fn reduce_huge(angle: f32) -> (u32, f32) {
    let bits: u32 = angle.to_bits();
    let integer: u64 = u64::from(bits & 0x7F_FFFF | 0x80_0000);
    // The digit at this position, times the angle's power of two, is worth two quarter turns.
    let position: u32 = (bits >> 23 & 0xFF).wrapping_sub(120);
    // The limit changes nothing for a huge angle, and lets the compiler drop its bounds checks.
    let first: usize = (position as usize / 32).min(4);
    let times_word = |word: usize| {
        let pair: u64 = u64::from(TWO_OVER_PI[word]) << 32 | u64::from(TWO_OVER_PI[word + 1]);
        integer * (pair << (position % 32) >> 32)
    };
    // The product counts quarter turns, with 62 bits after the point. Whole turns overflow.
    let product: u64 = (times_word(first) << 32)
        .wrapping_add(times_word(first + 1))
        .wrapping_add(times_word(first + 2) >> 32);
    let turns: u32 = (product.wrapping_add(1 << 61) >> 62) as u32;
    let fraction: i64 = (product << 2) as i64;
    let rest: f32 =
        (fraction as f64 * (core::f64::consts::FRAC_PI_2 / (1_u128 << 64) as f64)) as f32;
    // Adding the angle times 0 makes the rest of an infinite angle NaN.
    let rest: f32 = rest + angle * 0.0;
    if angle < 0.0 {
        (turns.wrapping_neg(), -rest)
    } else {
        (turns, rest)
    }
}

// A GPU's kernel takes the table's `sin` and `cos` from this piece, so that it works on each angle once.
#[cfg(any(target_os = "cuda", clippy))]
export!("sine_and_cosine", (angle: f32) -> super::Complex<f32>, {
    let [sine, cosine]: [f32; 2] = sine_and_cosine(angle);
    super::Complex::new(sine, cosine)
});

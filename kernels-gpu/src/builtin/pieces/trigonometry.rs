//! The sine and the cosine of an `f32`, within two units in the last place.
//!
//! NVIDIA's functions share no work between the sine and the cosine of one angle, and each use has a long branch for
//! huge angles, which the driver must compile. Here one short function gives both, and a huge angle costs a call.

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

#[inline(always)]
pub fn sine_and_cosine(angle: f32) -> [f32; 2] {
    // The angle is `n` quarter turns and a rest.
    let shifted: f32 = angle.mul_add(core::f32::consts::FRAC_2_PI, SHIFT);
    let n: f32 = shifted - SHIFT;
    let [high, middle, low]: [f32; 3] = QUARTER_TURN;
    let rest: f32 = n.mul_add(-low, n.mul_add(-middle, n.mul_add(-high, angle)));

    let square: f32 = rest * rest;
    let series = |[a, b, c]: [f32; 3]| square.mul_add(c, b).mul_add(square, a);
    // Adding 0 makes the cube of -0 positive, and only then is the sine of -0 negative.
    let sine: f32 = series(SINE).mul_add(square.mul_add(rest, 0.0), rest);
    let cosine: f32 = series(COSINE).mul_add(square, -0.5).mul_add(square, 1.0);

    // A quarter turn makes a sine a cosine, and two change its sign.
    let turns: u32 = shifted.to_bits();
    let signed = |x: f32, turns: u32| f32::from_bits(x.to_bits() ^ (turns & 2) << 30);
    let usual: [f32; 2] = [
        signed(select(turns & 1 == 0, sine, cosine), turns),
        signed(select(turns & 1 == 0, cosine, sine), turns.wrapping_add(1)),
    ];
    if angle.abs() >= HUGE_ANGLE {
        let (sine, cosine): (f32, f32) = from_library(angle);
        [sine, cosine]
    } else {
        usual
    }
}

#[inline(never)]
fn from_library(angle: f32) -> (f32, f32) {
    (angle.sin(), angle.cos())
}

// A GPU's kernel takes the table's `sin` and `cos` from this piece, so that it works on each angle once.
#[cfg(any(target_os = "cuda", clippy))]
export!("sine_and_cosine", (angle: f32) -> super::Complex<f32>, {
    let [sine, cosine]: [f32; 2] = sine_and_cosine(angle);
    super::Complex::new(sine, cosine)
});

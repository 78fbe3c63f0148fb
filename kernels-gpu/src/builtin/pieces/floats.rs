//! The operations on floats that take more than a line.

#[cfg(target_os = "cuda")]
use cuda_std::GpuFloat;

/// A float that goes straight into another operation.
pub trait Operand {
    /// `-self`, but for the sign of a NaN. Rust's `-` must flip that too, and so costs a GPU an instruction. This one
    /// becomes a part of the next.
    fn negated(self) -> Self;
}

macro_rules! operands {
    ($($float:ty, $register:ident, $instruction:literal;)*) => {$(
        impl Operand for $float {
            #[inline(always)]
            fn negated(self) -> Self {
                #[cfg(not(target_os = "cuda"))]
                let negated: Self = -self;
                #[cfg(target_os = "cuda")]
                let negated: Self;
                #[cfg(target_os = "cuda")]
                // SAFETY: the instruction only reads one register and writes another.
                unsafe { core::arch::asm!($instruction, out($register) negated, in($register) self) };
                negated
            }
        }
    )*};
}

operands! {
    f32, reg32, "neg.f32 {}, {};";
    f64, reg64, "neg.f64 {}, {};";
}

/// `x` to the power `n`. Squaring in `f32` would double the error at each step, and overflow early.
#[inline(always)]
pub fn power_of_f32(x: f32, n: i32) -> f32 {
    f64::from(x).powi(n) as f32
}

/// The `f32` from which a 16-bit float rounds just as it would from `x` itself.
///
/// Rounding to the nearest twice can miss. So this rounds an inexact value to the neighbour whose
/// last bit is set, which is never a tie for the narrower type.
#[inline(always)]
pub fn round_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    if f64::from(nearest) == x || x.is_nan() {
        return nearest;
    }
    let overshoots = f64::from(nearest).abs() > x.abs();
    f32::from_bits((nearest.to_bits() - u32::from(overshoots)) | 1)
}

/// The bin of a histogram for `x`, up to `last`. `scale` is the reciprocal of the bins' `width`.
/// `is_below` compares the element with an edge, which it rounds to the element's type as NumPy does.
#[inline(always)]
pub fn bin(
    x: f64,
    [low, width, scale]: [f64; 3],
    last: i32,
    is_below: impl Fn(f64) -> bool,
) -> i32 {
    // Only the nearest edge can be in doubt, so the element is compared with that.
    let (nearest, number) = nearest_integer((x - low) * scale);
    number.wrapping_sub(is_below(nearest * width + low).into()).clamp(0, last.max(0))
}

/// The integer nearest to `x`, in both types, if it has 32 bits. A GPU adds far faster than it
/// converts.
#[inline(always)]
fn nearest_integer(x: f64) -> (f64, i32) {
    // A sum with this number has no room for a fraction, and holds the integer in its low bits.
    const SHIFT: f64 = (3_u64 << 51) as f64;
    let shifted = x + SHIFT;
    (shifted - SHIFT, shifted.to_bits() as i32)
}

/// Terms of a sum are *huge* from `2^960` on, and are then added apart, with this many bits taken off
/// their exponent. No number of the others can overflow, and neither can those.
const HUGE_TERMS_SHIFT: u64 = 64;
/// The number `2^960`.
#[cfg(not(target_os = "cuda"))]
pub const LEAST_HUGE_TERM: f64 = 9.745_314_011_4e288;

/// Returns `(x, 0)` for an ordinary `x`, and `(0, x scaled down)` for a huge one. It looks only at
/// the bits, since most GPUs are slow at `f64`.
#[inline(always)]
pub fn by_size(x: f64) -> (f64, f64) {
    let biased_exponent: u32 = (x.to_bits() >> 52) as u32 & 0x7ff;
    if (1023 + 960..0x7ff).contains(&biased_exponent) {
        (0.0, f64::from_bits(x.to_bits() - (HUGE_TERMS_SHIFT << 52)))
    } else {
        (x, 0.0)
    }
}

/// The sum of terms that [`by_size`] has put apart.
#[inline(always)]
pub fn together(ordinary: f64, huge: f64) -> f64 {
    huge.mul_add(f64::from_bits((1023 + HUGE_TERMS_SHIFT) << 52), ordinary)
}

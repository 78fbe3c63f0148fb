//! The operations on one element in which NumPy differs from Rust.

use ndstream::traits::{Inexact, Integer, Scalar};
use ndstream::{Complex, Expr, Float, Mask, lit};
use std::f64::consts::LN_2;

/// `Mask::select`, for two values whose type the compiler can see at once.
pub fn pick<T: Scalar, U: Scalar>(mask: Mask<T>, yes: Expr<U>, no: Expr<U>) -> Expr<U> {
    mask.cast::<bool>().select(yes, no)
}

/// The quotient rounded down, and the remainder with the sign of `b`. Over 0, both are 0.
pub fn divmod_integers<T: Integer>(a: Expr<T>, b: Expr<T>) -> (Expr<T>, Expr<T>) {
    let (quotient, rest, zero) = (a / b, a % b, lit::<T>(0));
    let is_rounded_up = rest.ne(zero) & (rest.lt(zero) ^ b.lt(zero));
    (quotient - is_rounded_up.cast::<T>(), pick(is_rounded_up, rest + b, rest))
}

/// The same for floats. The quotient comes from the remainder, which is exact. `floor(a / b)` would
/// make `1 // 0.1` 10, though the float 0.1 is a little more than a tenth.
pub fn divmod_floats<T: Float>(a: Expr<T>, b: Expr<T>) -> (Expr<T>, Expr<T>) {
    let (rest, zero) = (a % b, lit::<T>(0));
    let is_rounded_up = rest.ne(zero) & (rest.lt(zero) ^ b.lt(zero));
    let nearly = (a - rest) / b - is_rounded_up.cast::<T>();
    let whole = nearly.floor() + (nearly - nearly.floor()).gt(lit::<T>(0.5)).cast::<T>();
    let quotient = pick(b.eq(zero), a / b, whole.copysign(a / b));
    (quotient, pick(is_rounded_up, rest + b, rest).copysign(b))
}

/// `Expr::pow` takes 32 bits of an exponent, so one of 64 bits is split.
pub fn power_of_integer<T: Integer>(x: Expr<T>, n: Expr<T>) -> Expr<T> {
    let low = x.pow(n.cast::<u32>());
    if size_of::<T>() < 8 {
        return low;
    }
    let high = (n.cast::<u64>() >> 32_u64).cast::<u32>();
    low * x.pow(high).pow(1_u32 << 16).pow(1_u32 << 16)
}

/// Whether a shift by `n` leaves any bits. A negative amount counts as a huge one.
fn leaves_bits<T: Integer>(n: Expr<T>) -> Mask<u64> {
    n.cast::<u64>().lt(8 * size_of::<T>() as u64)
}

pub fn shift_left<T: Integer>(x: Expr<T>, n: Expr<T>) -> Expr<T> {
    pick(leaves_bits(n), x << n, lit(0))
}

pub fn shift_right<T: Integer>(x: Expr<T>, n: Expr<T>) -> Expr<T> {
    pick(leaves_bits(n), x >> n, -x.lt(lit::<T>(0)).cast::<T>())
}

/// Rust's `asinh` and `acosh` overflow near the largest float. Long before that, both are `ln(2x)`.
pub fn or_logarithm<T: Float>(x: Expr<T>, inverse: Expr<T>) -> Expr<T> {
    pick(x.gt(lit::<T>(1e30)), x.ln() + lit::<T>(LN_2), inverse)
}

pub fn each_part<T: Float>(
    z: Expr<Complex<T>>,
    change: impl Fn(Expr<T>) -> Expr<T>,
) -> Expr<Complex<T>>
where
    Complex<T>: Scalar,
{
    Expr::from_parts(change(z.re()), change(z.im()))
}

/// Smith's division. It never squares the divisor, which could overflow where the quotient does not.
pub fn divide_complex<T: Float>(a: Expr<Complex<T>>, b: Expr<Complex<T>>) -> Expr<Complex<T>>
where
    Complex<T>: Inexact,
{
    // Dividing both by i leaves the quotient as it is, and makes the real part the larger.
    let is_flat = b.re().abs().ge(b.im().abs());
    let turned = |z: Expr<Complex<T>>| pick(is_flat, z, Expr::from_parts(z.im(), -z.re()));
    let (a, b) = (turned(a), turned(b));
    let ratio = b.im() / b.re();
    let scale = (b.re() + b.im() * ratio).recip();
    let quotient = Expr::from_parts(a.re() + a.im() * ratio, a.im() - a.re() * ratio).scale(scale);
    pick(b.eq(lit::<Complex<T>>(0)), each_part(a, |part| part / lit::<T>(0)), quotient)
}

pub fn sign_of_complex<T: Float>(z: Expr<Complex<T>>) -> Expr<Complex<T>>
where
    Complex<T>: Inexact,
{
    pick(z.eq(lit::<Complex<T>>(0)), lit(0), each_part(z, |part| part / z.norm()))
}

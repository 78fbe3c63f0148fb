//! Functions of complex numbers. Those of `num-complex` would not use the GPU's mathematics.

use super::branchless::select;
use crate::builtin::real::Real;
use num_complex::Complex;

/// Names the type of a complex number's parts.
pub trait HasParts {
    /// `f32` or `f64`.
    type Part;
}

impl<T> HasParts for Complex<T> {
    type Part = T;
}

/// A power of two that brings `z` so near 1 that the squares of its parts are in range, and the
/// reciprocal of that power. Both are 1 for all but huge and tiny numbers.
#[inline(always)]
fn scale_of<T: Real>(z: Complex<T>) -> (T, T) {
    let larger: T = if z.im.abs() > z.re.abs() { z.im.abs() } else { z.re.abs() };
    let (up, down): (T, T) = (T::LARGE_SCALE, T::ONE / T::LARGE_SCALE);
    if larger > T::SAFE_TO_SQUARE {
        (down, up)
    } else if larger < T::ONE / T::SAFE_TO_SQUARE {
        (up, down)
    } else {
        (T::ONE, T::ONE)
    }
}

#[inline(always)]
fn times<T: Real>(z: Complex<T>, factor: T) -> Complex<T> {
    Complex::new(z.re * factor, z.im * factor)
}

/// `x / y`. It has the bits that `num-complex` gives, except where that overflows or underflows on
/// the way, as it does for an `f32` divisor of 1e20.
#[inline(always)]
pub fn quotient<T: Real>(x: Complex<T>, y: Complex<T>) -> Complex<T> {
    let terms = |x: Complex<T>, y: Complex<T>| {
        (x.re * y.re + x.im * y.im, x.im * y.re - x.re * y.im, y.re * y.re + y.im * y.im)
    };
    // Scaling down could lose a part that is far smaller than the other, so it is done only if it
    // must be.
    let (re, im, norm): (T, T, T) = terms(x, y);
    let needs_scaling: bool = !((re.abs() + im.abs()).is_ordinary() & norm.is_ordinary());
    let scale = |z: Complex<T>| if needs_scaling { scale_of(z) } else { (T::ONE, T::ONE) };
    let ((x_scale, x_back), (y_scale, _)) = (scale(x), scale(y));
    let (re, im, norm): (T, T, T) = terms(times(x, x_scale), times(y, y_scale));
    // Equal scales cancel, and taking them off one by one could overflow.
    let back: (T, T) = if x_scale == y_scale { (T::ONE, T::ONE) } else { (x_back, y_scale) };
    times(times(Complex::new(re / norm, im / norm), back.0), back.1)
}

/// `1 / z`, which is scaled as [`quotient`] scales its divisor.
#[inline(always)]
pub fn reciprocal<T: Real>(z: Complex<T>) -> Complex<T> {
    let scale: T = if (z.re * z.re + z.im * z.im).is_ordinary() { T::ONE } else { scale_of(z).0 };
    let z: Complex<T> = times(z, scale);
    let norm: T = z.re * z.re + z.im * z.im;
    times(Complex::new(z.re / norm, -z.im / norm), scale)
}

#[inline(always)]
pub fn exp<T: Real>(z: Complex<T>) -> Complex<T> {
    let radius = z.re.exp();
    // A real number stays real, even where the radius is infinite.
    Complex::new(radius * z.im.cos(), if z.im == T::ZERO { z.im } else { radius * z.im.sin() })
}

/// The length of the vector `(x, y)`. If one side is too short to count, it is the other side exactly. NVIDIA's function
/// may round that up, and so makes the largest float infinite.
#[inline(always)]
pub fn hypot<T: Real>(x: T, y: T) -> T {
    let (x, y): (T, T) = (x.abs(), y.abs());
    // Half the square of this ratio is less than half a unit in the last place.
    let negligible: T = T::narrow(if core::mem::size_of::<T>() == 8 { 4e-9 } else { 1e-4 });
    select(x <= y * negligible, y, select(y <= x * negligible, x, x.hypot(y)))
}

#[inline(always)]
pub fn ln<T: Real>(z: Complex<T>) -> Complex<T> {
    Complex::new(hypot(z.re, z.im).ln(), z.im.atan2(z.re))
}

/// The square root. It finds the larger part first, and the other by a division, so that nothing
/// cancels.
#[inline(always)]
pub fn sqrt<T: Real>(z: Complex<T>) -> Complex<T> {
    let half = T::narrow(0.5);
    let larger = (z.re.abs() * half + (z.re * half).hypot(z.im * half)).sqrt();
    let smaller = if z.im == T::ZERO { T::ZERO } else { z.im.abs() * half / larger };
    let (re, im) = if z.re < T::ZERO { (smaller, larger) } else { (larger, smaller) };
    // Devices give a computed NaN different signs, which must not reach an infinite part. Only NaN
    // fails the comparison.
    Complex::new(re, if z.im.abs() >= T::ZERO { im.copysign(z.im) } else { im })
}

#[inline(always)]
pub fn sinh<T: Real>(z: Complex<T>) -> Complex<T> {
    Complex::new(z.re.sinh() * z.im.cos(), z.re.cosh() * z.im.sin())
}

#[inline(always)]
pub fn cosh<T: Real>(z: Complex<T>) -> Complex<T> {
    Complex::new(z.re.cosh() * z.im.cos(), z.re.sinh() * z.im.sin())
}

/// The hyperbolic tangent, in a form that does not overflow for a large real part.
#[inline(always)]
pub fn tanh<T: Real>(z: Complex<T>) -> Complex<T> {
    let (t, u, sech) = (z.re.tanh(), z.im.tan(), T::ONE / z.re.cosh());
    let scale = T::ONE + t * u * t * u;
    Complex::new(t * (T::ONE + u * u) / scale, u * sech * sech / scale)
}

#[inline(always)]
pub fn times_i<T: Real>(z: Complex<T>) -> Complex<T> {
    Complex::new(-z.im, z.re)
}

#[inline(always)]
pub fn over_i<T: Real>(z: Complex<T>) -> Complex<T> {
    Complex::new(z.im, -z.re)
}

#[inline(always)]
pub fn power<T: Real>(z: Complex<T>, n: Complex<T>) -> Complex<T> {
    let is_zero = |z: Complex<T>| z.re == T::ZERO && z.im == T::ZERO;
    if is_zero(n) {
        Complex::new(T::ONE, T::ZERO)
    } else if is_zero(z) && n.re > T::ZERO {
        Complex::new(T::ZERO, T::ZERO)
    } else {
        let ln = ln(z);
        exp(Complex::new(n.re * ln.re - n.im * ln.im, n.re * ln.im + n.im * ln.re))
    }
}

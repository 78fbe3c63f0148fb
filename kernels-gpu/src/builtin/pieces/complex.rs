//! Functions of complex numbers. Those of `num-complex` would not use the GPU's mathematics.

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

#[inline(always)]
pub fn exp<T: Real>(z: Complex<T>) -> Complex<T> {
    let radius = z.re.exp();
    // A real number stays real, even where the radius is infinite.
    Complex::new(radius * z.im.cos(), if z.im == T::ZERO { z.im } else { radius * z.im.sin() })
}

#[inline(always)]
pub fn ln<T: Real>(z: Complex<T>) -> Complex<T> {
    Complex::new(z.re.hypot(z.im).ln(), z.im.atan2(z.re))
}

/// It finds the larger part first, and the other by a division, so that nothing cancels.
#[inline(always)]
pub fn sqrt<T: Real>(z: Complex<T>) -> Complex<T> {
    let half = T::narrow(0.5);
    let larger = (z.re.abs() * half + (z.re * half).hypot(z.im * half)).sqrt();
    let smaller = if z.im == T::ZERO { T::ZERO } else { z.im.abs() * half / larger };
    let (re, im) = if z.re < T::ZERO { (smaller, larger) } else { (larger, smaller) };
    Complex::new(re, im.copysign(z.im))
}

#[inline(always)]
pub fn sinh<T: Real>(z: Complex<T>) -> Complex<T> {
    Complex::new(z.re.sinh() * z.im.cos(), z.re.cosh() * z.im.sin())
}

#[inline(always)]
pub fn cosh<T: Real>(z: Complex<T>) -> Complex<T> {
    Complex::new(z.re.cosh() * z.im.cos(), z.re.sinh() * z.im.sin())
}

/// This form does not overflow for a large real part.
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

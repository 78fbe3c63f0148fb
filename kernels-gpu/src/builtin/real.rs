//! One interface to `f32` and `f64`, on both processors.

use crate::Erf;
use bytemuck::Pod;
use core::ops::{Add, Div, Mul, Neg, Sub};
use cuda_std::GpuFloat;

/// `f32` or `f64`.
pub trait Real:
    Pod
    + GpuFloat
    + Erf
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// 0.
    const ZERO: Self;
    /// 1.
    const ONE: Self;

    /// The same value as an `f64`.
    fn widen(self) -> f64;
    /// The nearest value to `wide`.
    fn narrow(wide: f64) -> Self;
    /// Whether it is NaN.
    fn is_not_a_number(self) -> bool;
    /// The nearest integer. Halves go to the even one.
    fn nearest_even(self) -> Self;
    /// The cosine of `self` times π.
    fn cos_of_half_turns(self) -> Self;
    /// The sine of `self` times π.
    fn sin_of_half_turns(self) -> Self;
}

/// A method that is a function of NVIDIA's library on a GPU, and an expression on the host.
macro_rules! on_each_processor {
    ($method:ident, $on_gpu:ident, |$x:ident| $on_cpu:expr) => {
        #[cfg(target_os = "cuda")]
        #[inline(always)]
        fn $method(self) -> Self {
            // SAFETY: libdevice defines it for every input.
            unsafe { cuda_std::intrinsics::$on_gpu(self) }
        }

        #[cfg(not(target_os = "cuda"))]
        #[inline(always)]
        fn $method(self) -> Self {
            let $x = self;
            $on_cpu
        }
    };
}

macro_rules! real {
    ($float:ident, $rint:ident, $cospi:ident, $sinpi:ident) => {
        #[allow(clippy::unnecessary_cast)]
        impl Real for $float {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;

            #[inline(always)]
            fn widen(self) -> f64 {
                self as f64
            }

            #[inline(always)]
            fn narrow(wide: f64) -> Self {
                wide as Self
            }

            #[inline(always)]
            fn is_not_a_number(self) -> bool {
                self.is_nan()
            }

            on_each_processor!(nearest_even, $rint, |x| libm::$rint(x));
            on_each_processor!(cos_of_half_turns, $cospi, |x| (x * core::$float::consts::PI).cos());
            on_each_processor!(sin_of_half_turns, $sinpi, |x| (x * core::$float::consts::PI).sin());
        }
    };
}

real!(f32, rintf, cospif, sinpif);
real!(f64, rint, cospi, sinpi);

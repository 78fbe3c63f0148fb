//! The types in which matrices are multiplied.

use cuda_std::GpuFloat;

/// `f32`, `f64`, or `i64`, whose wrapping arithmetic serves all integers.
pub trait Factor: bytemuck::Pod {
    /// 0.
    const ZERO: Self;

    /// `self + other`.
    fn plus(self, other: Self) -> Self;
    /// `self + a * b`, with one rounding.
    fn plus_product(self, a: Self, b: Self) -> Self;
}

macro_rules! factors {
    ($($type:ty: $plus:expr, $mul_add:expr;)*) => {$(
        impl Factor for $type {
            const ZERO: Self = 0 as Self;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn plus_product(self, a: Self, b: Self) -> Self {
                $mul_add(a, b, self)
            }
        }
    )*};
}

factors! {
    f32: core::ops::Add::add, GpuFloat::mul_add;
    f64: core::ops::Add::add, GpuFloat::mul_add;
    i64: i64::wrapping_add, wrapping_mul_add;
}

#[inline(always)]
fn wrapping_mul_add(a: i64, b: i64, sum: i64) -> i64 {
    a.wrapping_mul(b).wrapping_add(sum)
}

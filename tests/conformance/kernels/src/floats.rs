//! Every float method and operator that a kernel gets from `core` and the prelude.
//!
//! One NaN equals another when floats are compared. So where Rust promises a NaN's very bits, the
//! case gives those.
#![allow(clippy::neg_cmp_op_on_partial_ord, clippy::eq_op, clippy::neg_multiply)]

/// `std` computes three functions by formulas that overflow or lose digits at the ends of their
/// ranges, where a GPU is right. So over the whole range, the host's side is `libm`.
macro_rules! by_libm_on_host {
    ($x:ident.$function:ident()) => {{
        #[cfg(target_os = "cuda")]
        let result = $x.$function();
        #[cfg(not(target_os = "cuda"))]
        let result = libm::Libm::<F>::$function($x);
        result
    }};
}

macro_rules! float {
    ($float:ident, $bits:ident: $name:ident, $handle:ident) => {
        mod $float {
            use ndstream_kernels::prelude::*;
            type F = core::primitive::$float;

            group! {
                fn group: $name, $handle;

                |x: F, y: F| x + y;
                |x: F, y: F| x - y;
                |x: F, y: F| x * y;
                |x: F, y: F| x / y;
                |x: F, y: F| x % y;
                |x: F, y: F| { let mut z = x; z += y; z *= x; z -= y; z /= x; z %= y; z };
                |x: F, y: F, z: F| x.mul_add(y, z);
                |x: F| x.recip();
                |x: F| x.sqrt();
                |x: F, y: F| x.div_euclid(y);
                |x: F, y: F| x.rem_euclid(y);

                // An optimiser that took liberties with IEEE 754 would change these.
                |x: F, y: F, z: F| x * y + z;
                |x: F, y: F, z: F| z - x * y;
                |x: F, y: F, z: F| (x + y) + z;
                |x: F, y: F| (x + y) - y;
                |x: F| (x + 0.0, 0.0 - x);
                |x: F| (x * 0.0, x - x);
                |x: F| (x / 3.0, x / 4.0);
                |x: F| (x * -1.0, x / x);
                |x: F| (x % 1.0, x % 0.1);
                |x: F| 1.0 / x.sqrt();
                |x: F, y: F| if x < y { x } else { y };
                |x: F, y: F| if x >= y { x } else { y };
                |x: F| if x < 0.0 { -x } else { x };
                |x: F| if x > 0.0 { x } else { 0.0 };

                |x: F| (-x).to_bits();
                |x: F| x.abs().to_bits();
                |x: F, y: F| x.copysign(y).to_bits();
                |x: F| (x.copysign(1.0).to_bits(), x.copysign(-1.0).to_bits());
                |x: F, y: F| (1.0 as F).copysign(x) * y;
                |x: F| x.signum();
                |x: F| (x.is_sign_positive(), x.is_sign_negative());
                |x: F| (x.is_nan(), x.is_infinite());
                |x: F| (x.is_finite(), x.is_normal());
                |x: F| x.is_subnormal();
                |x: F| x.classify();
                |a: $bits| F::from_bits(a).to_bits();
                |x: F| x.to_be_bytes();
                |x: F| (x.to_le_bytes(), x.to_ne_bytes());
                |a: $bits| F::from_be_bytes(a.to_le_bytes());
                |a: $bits| (F::from_le_bytes(a.to_be_bytes()), F::from_ne_bytes(a.to_le_bytes()));

                |x: F, y: F| (x == y, x != y);
                |x: F, y: F| (x < y, x <= y);
                |x: F, y: F| (x > y, x >= y);
                |x: F, y: F| (!(x < y), !(x >= y));
                |x: F, y: F| x.partial_cmp(&y);
                |x: F, y: F| x.total_cmp(&y);
                // Of two zeros, Rust may return either. Adding zero makes them the same.
                |x: F, y: F| (x.min(y) + 0.0, x.max(y) + 0.0);
                |x: F, y: F, z: F| x.clamp(y, z);
                |x: F| x.clamp(0.0, 1.0);

                |x: F| x.floor();
                |x: F| x.ceil();
                |x: F| x.round();
                |x: F| x.trunc();
                |x: F| x.fract();
                // SAFETY: the value is finite, and fits.
                |x: F| (x.abs() < 1e9).then(|| unsafe { x.to_int_unchecked::<i32>() });
                |x: F| x.to_radians();
                |x: F| x.to_degrees();

                [powi] |x: F, n: i32| x.powi(n);
                [powi] |x: F| (x.powi(2), x.powi(-3));
                [powf] |x: F, y: F| x.powf(y);
                [powf] |x: F| (x.powf(2.0), x.powf(0.5));
                [exp] |x: F| x.exp();
                [exp2] |x: F| x.exp2();
                [exp_m1] |x: F| x.exp_m1();
                [ln] |x: F| x.ln();
                [ln_1p] |x: F| x.ln_1p();
                [log] |x: F, y: F| x.log(y);
                [log2] |x: F| x.log2();
                [log10] |x: F| x.log10();
                [cbrt] |x: F| x.cbrt();
                [hypot] |x: F, y: F| x.hypot(y);
                [sin] |x: F| x.sin();
                [cos] |x: F| x.cos();
                [sin_cos] |x: F| x.sin_cos();
                [tan] |x: F| x.tan();
                [asin] |x: F| x.asin();
                [acos] |x: F| x.acos();
                [atan] |x: F| x.atan();
                [atan2] |x: F, y: F| x.atan2(y);
                [sinh] |x: F| x.sinh();
                [cosh] |x: F| x.cosh();
                [tanh] |x: F| x.tanh();
                [asinh] |x: F| x.clamp(-1e30, 1e30).asinh();
                [acosh] |x: F| (x.abs().min(1e15) + 1.5).acosh();
                [atanh] |x: F| x.max(-0.5).atanh();
                [asinh] |x: F| by_libm_on_host!(x.asinh());
                [acosh] |x: F| { let x = x.abs(); by_libm_on_host!(x.acosh()) };
                |x: F| x.clamp(-100.0, 1.0).acosh();
                [atanh] |x: F| by_libm_on_host!(x.atanh());
                [error_function] |x: F| x.error_function();
            }
        }
    };
}

float!(f32, u32: floats_f32, FLOATS_F32);
float!(f64, u64: floats_f64, FLOATS_F64);

#[cfg(not(target_os = "cuda"))]
pub fn groups() -> Vec<crate::Group> {
    vec![f32::group(), f64::group()]
}

//! The two 16-bit floats, whose conversions are the hardware's on a GPU and software on the host.

macro_rules! half {
    ($half:ident: $name:ident, $handle:ident) => {
        mod $half {
            type H = ndstream_kernels::prelude::$half;

            group! {
                fn group: $name, $handle;

                |x: H| x.to_f32();
                |x: H| x.to_f64();
                |x: H| (f32::from(x), f64::from(x) as f32);
                |x: f32| H::from_f32(x);
                [from_f64] |x: f64| H::from_f64(x);
                |a: u8| (H::from(a), H::from(a as i8));

                |x: H, y: H| x + y;
                |x: H, y: H| x - y;
                |x: H, y: H| x * y;
                |x: H, y: H| x / y;
                |x: H, y: H| x % y;
                |x: H, y: H, z: H| x * y + z;
                |x: H| (-x).to_bits();
                |x: H, y: H| x.copysign(y).to_bits();
                |x: H| x.signum();

                |x: H, y: H| (x == y, x < y);
                |x: H, y: H| x.partial_cmp(&y);
                |x: H, y: H| x.total_cmp(&y);
                |x: H| (x.is_nan(), x.is_infinite());
                |x: H| (x.is_finite(), x.is_normal());
                |x: H| x.classify();
            }
        }
    };
}

half!(f16: halves_f16, HALVES_F16);
half!(bf16: halves_bf16, HALVES_BF16);

#[cfg(not(target_os = "cuda"))]
pub fn groups() -> Vec<crate::Group> {
    vec![f16::group(), bf16::group()]
}

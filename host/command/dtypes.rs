//! From a file's dtype to code that is generic over its Rust type.

/// Calls a generic function with the Rust type of a dtype.
macro_rules! for_dtype {
    ($dtype:expr, $function:ident $arguments:tt) => {{
        use ndstream::half::{bf16, f16};
        use ndstream::{Complex, Dtype};
        match $dtype {
            Dtype::Bool => $function::<bool> $arguments,
            Dtype::I8 => $function::<i8> $arguments,
            Dtype::I16 => $function::<i16> $arguments,
            Dtype::I32 => $function::<i32> $arguments,
            Dtype::I64 => $function::<i64> $arguments,
            Dtype::U8 => $function::<u8> $arguments,
            Dtype::U16 => $function::<u16> $arguments,
            Dtype::U32 => $function::<u32> $arguments,
            Dtype::U64 => $function::<u64> $arguments,
            Dtype::F16 => $function::<f16> $arguments,
            Dtype::Bf16 => $function::<bf16> $arguments,
            Dtype::F32 => $function::<f32> $arguments,
            Dtype::F64 => $function::<f64> $arguments,
            Dtype::C64 => $function::<Complex<f32>> $arguments,
            Dtype::C128 => $function::<Complex<f64>> $arguments,
            other => unreachable!("the command is built with the library, which has no {other}"),
        }
    }};
}

pub(crate) use for_dtype;

//! From a dtype to code that is generic over its Rust type.

/// `Some($body)` with `$T` as the Rust type of `$dtype`, or `None` if that is in none of the classes.
macro_rules! with_type {
    ($dtype:expr, $T:ident in $($class:ident)+ => $body:expr) => {
        $crate::dtypes::with_type!(@ [$($class)+] [] $dtype, $T, $body)
    };
    (@ [bools $($left:ident)*] [$($types:tt)*] $($rest:tt)*) => {
        $crate::dtypes::with_type!(@ [$($left)*] [$($types)* Bool bool,] $($rest)*)
    };
    (@ [integers $($left:ident)*] [$($types:tt)*] $($rest:tt)*) => {
        $crate::dtypes::with_type!(@ [$($left)*] [
            $($types)* I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64,
        ] $($rest)*)
    };
    (@ [halves $($left:ident)*] [$($types:tt)*] $($rest:tt)*) => {
        $crate::dtypes::with_type!(@ [$($left)*] [
            $($types)* F16 ndstream::half::f16, Bf16 ndstream::half::bf16,
        ] $($rest)*)
    };
    (@ [floats $($left:ident)*] [$($types:tt)*] $($rest:tt)*) => {
        $crate::dtypes::with_type!(@ [$($left)*] [$($types)* F32 f32, F64 f64,] $($rest)*)
    };
    (@ [complexes $($left:ident)*] [$($types:tt)*] $($rest:tt)*) => {
        $crate::dtypes::with_type!(@ [$($left)*] [
            $($types)* C64 ndstream::Complex<f32>, C128 ndstream::Complex<f64>,
        ] $($rest)*)
    };
    (@ [] [$($variant:ident $type:ty,)*] $dtype:expr, $T:ident, $body:expr) => {
        match $dtype {
            $(ndstream::Dtype::$variant => {
                type $T = $type;
                Some($body)
            })*
            _ => None,
        }
    };
}

/// `$body`, with `$T` as the Rust type of `$dtype`.
macro_rules! any_type {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::dtypes::with_type!($dtype, $T in bools integers halves floats complexes => $body)
            .expect("the classes hold every dtype")
    };
}
pub(crate) use {any_type, with_type};

//! NumPy's rules for dtypes.

use crate::dtypes::with_type;
use ndstream::Dtype::{self, *};
use std::ops::RangeInclusive;

/// Every dtype with its names, the usual one first. Each comes before all that can hold its values.
const DTYPES: [(Dtype, &[&str]); 15] = [
    (Bool, &["bool", "bool_", "b1", "?"]),
    (I8, &["int8", "byte", "i1"]),
    (U8, &["uint8", "ubyte", "u1"]),
    (I16, &["int16", "short", "i2"]),
    (U16, &["uint16", "ushort", "u2"]),
    (I32, &["int32", "intc", "i4"]),
    (U32, &["uint32", "uintc", "u4"]),
    (I64, &["int64", "int", "int_", "intp", "i8"]),
    (U64, &["uint64", "uint", "uintp", "u8"]),
    (F16, &["float16", "half", "f2"]),
    (Bf16, &["bfloat16"]),
    (F32, &["float32", "single", "f4"]),
    (F64, &["float64", "float", "double", "f8"]),
    (C64, &["complex64", "csingle", "c8"]),
    (C128, &["complex128", "complex", "cdouble", "c16"]),
];

pub fn all() -> impl Iterator<Item = Dtype> {
    DTYPES.iter().map(|own| own.0)
}

pub fn usual_names<'a>() -> impl Iterator<Item = &'a str> {
    DTYPES.iter().map(|own| own.1[0])
}

/// The dtype that a string such as `'float32'` or `'<f4'` names.
pub fn from_text(text: &str) -> Option<Dtype> {
    let name = text.strip_prefix(['<', '=', '|']).unwrap_or(text);
    DTYPES.iter().find(|own| own.1.contains(&name)).map(|own| own.0)
}

/// The same for a name without quotes. The codes, such as `f4`, are only strings.
pub fn from_name(name: &str) -> Option<Dtype> {
    from_text(name).filter(|_| name.len() > 3 || name == "int")
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum Kind {
    Bool,
    Integer,
    Float,
    Complex,
}

pub fn kind(dtype: Dtype) -> Kind {
    match dtype {
        Bool => Kind::Bool,
        F16 | Bf16 | F32 | F64 => Kind::Float,
        C64 | C128 => Kind::Complex,
        _ => Kind::Integer,
    }
}

/// The values of an integer dtype.
pub fn range(dtype: Dtype) -> Option<RangeInclusive<i128>> {
    with_type!(dtype, T in integers => i128::from(T::MIN)..=i128::from(T::MAX))
}

/// The dtype of a complex dtype's parts. Any other is its own.
pub fn part(dtype: Dtype) -> Dtype {
    match dtype {
        C64 => F32,
        C128 => F64,
        real => real,
    }
}

/// The dtype in which NumPy computes: `float32` for the 16-bit floats.
pub fn working(dtype: Dtype) -> Dtype {
    if matches!(dtype, F16 | Bf16) { F32 } else { dtype }
}

/// NumPy's "safe" cast. It loses nothing, except that 64-bit integers may become `float64`.
pub fn can_cast(from: Dtype, to: Dtype) -> bool {
    match (range(from), range(to)) {
        _ if from == to || from == Bool => true,
        _ if kind(from) > kind(to) => false,
        (Some(from), Some(to)) => to.contains(from.start()) && to.contains(from.end()),
        _ => part(to) == F64 || part(from) == part(to) || part(from).size() < part(to).size(),
    }
}

/// The smallest dtype that can hold all of `dtypes`.
pub fn promote(dtypes: &[Dtype]) -> Dtype {
    all().find(|&to| dtypes.iter().all(|&from| can_cast(from, to))).unwrap_or(C128)
}

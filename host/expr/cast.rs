//! Finds the pieces for an operation or a conversion, going through `f32` where a type has none.

use super::tape::{self, Origin, Value};
use crate::job::piece_for;
use ndstream_kernels::builtin::pieces::{Operation, Type, table};

/// Records `operation` for `dtype`. The caller has checked that the table has it for that type.
pub(super) fn operate(operation: Operation, dtype: Type, operands: &[Value]) -> Value {
    if let Some(piece) = piece_for(operation, dtype) {
        return tape::apply(piece, operands);
    }
    assert!(matches!(dtype, Type::F16 | Type::Bf16), "no piece for {dtype:?}");
    let widen = |&value: &Value| if value.dtype == dtype { cast(value, Type::F32) } else { value };
    let result = operate(operation, Type::F32, &operands.iter().map(widen).collect::<Vec<Value>>());
    if result.dtype == Type::F32 { cast(result, dtype) } else { result }
}

pub(super) fn zero(dtype: Type) -> Value {
    Value { dtype, origin: Origin::Constant([0; 2]) }
}

/// The type of a complex type's parts.
fn part(complex: Type) -> Type {
    if complex == Type::Complex32 { Type::F32 } else { Type::F64 }
}

pub(crate) fn cast(value: Value, to: Type) -> Value {
    use Type::*;
    let by = |operation: Operation| operate(operation, value.dtype, &[value]);
    let complex = |re: Value, im: Value| {
        operate(table::from_parts(), part(to), &[cast(re, part(to)), cast(im, part(to))])
    };
    match (value.dtype, to) {
        (from, to) if from == to => value,
        (_, Bool) => operate(table::ne(), value.dtype, &[value, zero(value.dtype)]),
        (Bool, _) => cast(by(table::to_u8()), to),
        (Complex32 | Complex64, Complex32 | Complex64) => complex(by(table::re()), by(table::im())),
        (Complex32 | Complex64, _) => cast(by(table::re()), to),
        (_, Complex32 | Complex64) => complex(value, zero(part(to))),
        (F16 | Bf16, _) => cast(by(table::to_f32()), to),
        (F32 | F64, F16) => by(table::to_f16()),
        (F32 | F64 | I64 | U64, Bf16) => by(table::to_bf16()),
        // The step between is exact, or the value is too large for an `f16`. So it is rounded once.
        (I8 | I16 | U8 | U16, F16 | Bf16) => cast(by(table::to_f32()), to),
        (_, F16 | Bf16) => cast(by(table::to_f64()), to),
        (_, I8) => by(table::to_i8()),
        (_, I16) => by(table::to_i16()),
        (_, I32) => by(table::to_i32()),
        (_, I64) => by(table::to_i64()),
        (_, U8) => by(table::to_u8()),
        (_, U16) => by(table::to_u16()),
        (_, U32) => by(table::to_u32()),
        (_, U64) => by(table::to_u64()),
        (_, F32) => by(table::to_f32()),
        (_, F64) => by(table::to_f64()),
        (_, FourWords | Ranked | Moments | Scaled | ScaledComplex | Shortlist) => {
            unreachable!("it is not a `Scalar`")
        }
    }
}

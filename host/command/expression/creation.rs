//! Arrays that come from no file. They take no memory.

use super::array::Array;
use super::call::{Call, functions};
use super::dtype::{self, Kind};
use super::elementwise::choose;
use super::mistake::{Result, refuse};
use super::number::Number;
use super::shapes::broadcast_to;
use super::syntax::Binary;
use super::ufunc::{Operand, result_type};
use super::ufuncs::{ADD, DIVIDE, EQUAL, FLOOR, MULTIPLY, SUBTRACT};
use super::value::Value;
use crate::dtypes::any_type;
use ndstream::{Dtype, Engine, Indices};

functions! {
    "array(a, dtype=None)" => |call| converted(call, "a", call.dtype()?);
    "zeros(shape, dtype=float64)" => |call| filled(call, 0);
    "ones(shape, dtype=float64)" => |call| filled(call, 1);
    "full(shape, fill_value, dtype=None)" => |call| {
        broadcast_to(&converted(call, "fill_value", call.dtype()?)?, &call.get("shape", Value::shape)?)
    };
    "zeros_like(a, dtype=None)" => |call| like(call, |dtype| constant(call.engine, Number::Int(0), dtype));
    "ones_like(a, dtype=None)" => |call| like(call, |dtype| constant(call.engine, Number::Int(1), dtype));
    "full_like(a, fill_value, dtype=None)" => |call| like(call, |dtype| converted(call, "fill_value", Some(dtype)));
    "arange(start=0, stop=None, step=1, dtype=None)" => |call| arange(call);
    "linspace(start, stop, num=50, endpoint=True, *, dtype=None)" => |call| linspace(call);
}

/// An array with no axes.
pub fn constant(engine: &Engine, number: Number, dtype: Dtype) -> Result<Array> {
    number.check_fits(dtype)?;
    any_type!(dtype, T => Array::new(engine.lazy_map(Indices(()), |_| number.constant::<T>())))
}

/// The numbers from 0 up to `len`.
pub fn counting(engine: &Engine, len: usize) -> Result<Array> {
    Array::new(engine.lazy_map(Indices(len), |at| at.flat()))
}

fn converted(call: &Call<'_>, name: &str, dtype: Option<Dtype>) -> Result<Array> {
    call.get(name, |value| value.array_of(call.engine, dtype))
}

fn filled(call: &Call<'_>, number: i128) -> Result<Array> {
    constant(call.engine, Number::Int(number), call.dtype()?.unwrap_or(Dtype::F64))?
        .broadcast(&call.get("shape", Value::shape)?)
}

fn like(call: &Call<'_>, fill: impl FnOnce(Dtype) -> Result<Array>) -> Result<Array> {
    let a = call.array("a")?;
    broadcast_to(&fill(call.dtype()?.unwrap_or(a.dtype()))?, a.shape())
}

fn arange(call: &Call<'_>) -> Result<Array> {
    let (engine, mut dtypes) = (call.engine, vec![Dtype::I64]);
    let mut read = |name| {
        call.optional(name, |value| {
            let number = value.number()?;
            if number.kind() == Kind::Complex {
                return Err(value.is_not("a real number"));
            }
            dtypes.push(if let Value::Array(array) = value {
                array.dtype()
            } else {
                number.dtype()
            });
            Ok(number)
        })
    };
    let (start, stop) = match (read("start")?, read("stop")?) {
        (Some(start), Some(stop)) => (start, stop),
        (Some(stop), None) | (None, Some(stop)) => (Number::Int(0), stop),
        (None, None) => refuse!("the range has no end; write `arange(10)` or `arange(0, 1, 0.1)`"),
    };
    let step = read("step")?.unwrap_or(Number::Int(1));
    let distance = stop.binary(Binary::Subtract, start)?.real();
    // A step so long that the quotient is 0 still leaves the start.
    let least = f64::from(distance * step.real().signum() > 0.0);
    let len = (distance / step.real()).ceil();
    if !len.is_finite() || len >= isize::MAX as f64 {
        refuse!("the range is too long; give finite bounds, and a step that is not 0");
    }
    let dtype = call.dtype()?.unwrap_or(dtype::promote(&dtypes));
    if dtype == Dtype::Bool {
        refuse!("a range cannot count in bools; use `astype(bool)` on it");
    }
    // NumPy rounds the first two elements to the dtype, and goes on by their difference.
    let (len, working) = (len.max(least) as usize, dtype::working(dtype));
    let element = |index: usize, number: Number| {
        constant(engine, if index < len { number } else { Number::Int(0) }, dtype)?.astype(working)
    };
    let (first, second) = (element(0, start)?, element(1, start.binary(Binary::Add, step)?)?);
    let steps = counting(engine, len)?.astype(working)?;
    steps.with(&MULTIPLY, &second.with(&SUBTRACT, &first)?)?.with(&ADD, &first)?.astype(dtype)
}

fn linspace(call: &Call<'_>) -> Result<Array> {
    let end = |name| {
        call.get(name, |value| match value.operand(call.engine)? {
            single if single.shape().is_empty() => Ok(single),
            _ => Err(value.is_not("a single number")),
        })
    };
    let len = call.optional("num", Value::length)?.unwrap_or(50);
    let has_end = call.optional("endpoint", Value::flag)?.unwrap_or(true);
    let steps = len.saturating_sub(has_end.into());
    let points = evenly_spaced(end("start")?, end("stop")?, steps, &counting(call.engine, len)?)?;
    match call.dtype()? {
        Some(dtype) if dtype::kind(dtype) == Kind::Integer => points.map(&FLOOR)?.astype(dtype),
        dtype => points.astype(dtype.unwrap_or(points.dtype())),
    }
}

/// The points with these `indices`, on a way of so many `steps`. It rounds as `linspace` does.
pub fn evenly_spaced(
    start: Operand,
    stop: Operand,
    steps: usize,
    indices: &Array,
) -> Result<Array> {
    let (engine, last) = (indices.engine(), steps.max(1) as i128);
    let dtype = result_type(&[start.clone(), stop.clone(), 0.0.into()]);
    let (start, stop) = (start.astype(engine, dtype)?, stop.astype(engine, dtype)?);
    let step = stop.with(&SUBTRACT, &start)?.with(&DIVIDE, last)?;
    let points = indices.astype(dtype)?.with(&MULTIPLY, &step)?.with(&ADD, &start)?;
    choose(&indices.with(&EQUAL, last)?, &stop, &points)
}

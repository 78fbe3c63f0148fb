//! The elementwise functions that are not ufuncs.

use super::array::Array;
use super::call::{Call, functions};
use super::creation::constant;
use super::dtype::{self, Kind};
use super::mistake::{Result, refuse};
use super::number::Number;
use super::ufunc::{Operand, Ufunc, result_shape, result_type};
use super::ufuncs::{ARCTAN2, CONJUGATE, DIVIDE, MAXIMUM, MINIMUM, MULTIPLY, RINT};
use super::value::Value;
use crate::dtypes::{any_type, with_type};
use ndstream::{Complex, Dtype, Expr};
use std::f64::consts::PI;

functions! {
    "where(condition, x, y)" => |call| choose(&call.array("condition")?, call.operand("x")?, call.operand("y")?);
    "clip(a, a_min=None, a_max=None, *, min=None, max=None)" => |call| clip(call);
    "round(a, decimals=0)" => |call| {
        round(&call.array("a")?, call.optional("decimals", Value::integer)?.unwrap_or(0))
    };
    "astype(a, dtype)" => |call| call.array("a")?.astype(call.get("dtype", Value::dtype)?);
    "real(val)" => |call| call.get("val", |val| part_of(call, val, false));
    "imag(val)" => |call| call.get("val", |val| part_of(call, val, true));
    "angle(z, deg=False)" => |call| angle(&call.array("z")?, call.flag("deg")?);
}

/// NumPy's `where`.
pub fn choose(condition: &Array, yes: impl Into<Operand>, no: impl Into<Operand>) -> Result<Array> {
    let operands = [yes.into(), no.into(), condition.into()];
    result_shape(&operands)?;
    let (engine, dtype) = (condition.engine(), result_type(&operands[..2]));
    let convert = |operand: &Operand| match operand {
        // Unlike the ufuncs, `where` lets a plain integer wrap.
        Operand::Weak(int @ Number::Int(_)) if dtype::kind(dtype) == Kind::Integer => {
            constant(engine, *int, int.dtype())?.astype(dtype)
        }
        _ => operand.astype(engine, dtype),
    };
    let (mask, yes, no) =
        (condition.astype(Dtype::Bool)?, convert(&operands[0])?, convert(&operands[1])?);
    any_type!(dtype, T => Array::new(mask.typed::<bool>().if_else(yes.typed::<T>(), no.typed::<T>())))
}

fn clip(call: &Call<'_>) -> Result<Array> {
    let a = call.array("a")?;
    let limit = |names: [&str; 2]| {
        let [old, new] = names.map(|name| call.optional(name, |own| own.operand(call.engine)));
        match (old?, new?) {
            (Some(_), Some(_)) => {
                refuse!("`{}` is another name for `{}`; give one", names[1], names[0])
            }
            (old, new) => Ok(old.or(new)),
        }
    };
    let (mut low, mut high) = (limit(["a_min", "min"])?, limit(["a_max", "max"])?);
    // A plain limit that no element can pass need not fit the dtype.
    if let Some(range) = dtype::range(a.dtype()) {
        low.take_if(|low| matches!(low, Operand::Weak(Number::Int(low)) if *low <= *range.start()));
        high.take_if(
            |high| matches!(high, Operand::Weak(Number::Int(high)) if *high >= *range.end()),
        );
    }
    let operands: Vec<Operand> =
        [Some((&a).into()), low.clone(), high.clone()].into_iter().flatten().collect();
    let mut clipped = a.astype(result_type(&operands))?;
    if clipped.kind() == Kind::Complex {
        refuse!("lazy arrays have no `clip` of {}; take the `real` or the `abs`", clipped.dtype());
    }
    for (ufunc, limit) in [(&MAXIMUM, low), (&MINIMUM, high)] {
        if let Some(limit) = limit {
            clipped = clipped.with(ufunc, limit)?;
        }
    }
    Ok(clipped)
}

/// Halves go to the even neighbour. NumPy scales, rounds and scales back, in the array's own dtype.
fn round(a: &Array, decimals: i128) -> Result<Array> {
    let scale = 10_f64.powf(decimals.unsigned_abs() as f64);
    let scaled = |there: &Ufunc, back: &Ufunc| {
        a.with(there, scale)?.map(&RINT)?.with(back, scale)?.astype(a.dtype())
    };
    match a.kind() {
        Kind::Integer if decimals >= 0 => Ok(a.clone()),
        _ if decimals == 0 => a.map(&RINT),
        Kind::Bool => refuse!("bools have no decimals to round; use `astype(int)`"),
        Kind::Complex => from_parts(&round(&real(a)?, decimals)?, &round(&imag(a)?, decimals)?),
        _ if decimals > 0 => scaled(&MULTIPLY, &DIVIDE),
        _ => scaled(&DIVIDE, &MULTIPLY),
    }
}

/// The part of a plain number is a plain number.
fn part_of(call: &Call<'_>, value: &Value, is_imaginary: bool) -> Result<Value> {
    let Value::Number(number) = value else {
        let array = value.array(call.engine)?;
        return if is_imaginary { imag(&array) } else { real(&array) }.map(Value::Array);
    };
    Ok(Value::Number(match number.integer() {
        Some(int) => Number::Int(if is_imaginary { 0 } else { int }),
        None => Number::Float(if is_imaginary { number.complex().im } else { number.real() }),
    }))
}

pub fn real(z: &Array) -> Result<Array> {
    z.astype(dtype::part(z.dtype()))
}

pub fn imag(z: &Array) -> Result<Array> {
    with_type!(z.dtype(), T in complexes => Array::new(z.typed::<T>().im()))
        .unwrap_or_else(|| constant(z.engine(), Number::Int(0), z.dtype())?.broadcast(z.shape()))
}

/// The method `conj`. Unlike the ufunc, it leaves bools as they are.
pub fn conjugate(value: Value) -> Result<Value> {
    match value {
        Value::Array(z) if z.kind() == Kind::Complex => z.map(&CONJUGATE).map(Value::Array),
        Value::Number(Number::Complex(z)) => Ok(Value::Number(Number::Complex(z.conj()))),
        real => Ok(real),
    }
}

fn from_parts(re: &Array, im: &Array) -> Result<Array> {
    let joined = with_type!(re.dtype(), T in floats => {
        let join = |re: Expr<T>, im: Expr<T>| Expr::<Complex<T>>::from_parts(re, im);
        Array::new(re.engine().lazy_map((re.typed::<T>(), im.typed::<T>()), join))
    });
    joined.expect("the parts of complex numbers are floats")
}

fn angle(z: &Array, in_degrees: bool) -> Result<Array> {
    let y = if z.kind() == Kind::Complex { (&imag(z)?).into() } else { Operand::from(0) };
    let radians = ARCTAN2.apply(z.engine(), &[y, (&real(z)?).into()])?;
    if in_degrees { radians.with(&MULTIPLY, 180.0 / PI) } else { Ok(radians) }
}

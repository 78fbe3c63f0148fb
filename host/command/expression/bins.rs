//! Counting by label and by interval.

use super::array::Array;
use super::call::{Call, functions};
use super::creation::{constant, counting, evenly_spaced};
use super::dtype::Kind;
use super::elementwise::choose;
use super::mistake::{Result, refuse};
use super::number::Number;
use super::reductions::extreme_now;
use super::ufunc::{Operand, result_type};
use super::ufuncs::*;
use super::value::Value;
use crate::setup::shape_text;
use ndstream::Dtype;

/// Each edge is checked before any counting, and with this many that is still quick.
const MAX_BINS: usize = 1 << 24;

functions! {
    "bincount(x, weights=None, minlength=0)" => |call| bincount(call);
    "histogram(a, bins=10, range=None)" => |call| histogram(call);
}

fn bincount(call: &Call<'_>) -> Result<Array> {
    let x = call.get("x", |x| match x.array(call.engine)? {
        labels if labels.ndim() == 1 && labels.kind() <= Kind::Integer => labels.astype(Dtype::I64),
        _ => Err(x.is_not("integers along one axis, such as `astype(int).ravel()` gives")),
    })?;
    let weights = call.optional("weights", |weights| match weights.array(call.engine)? {
        own if own.shape() == x.shape() && own.kind() < Kind::Complex => own.astype(Dtype::F64),
        _ => Err(weights.is_not(&format!("real weights with the shape {}", shape_text(x.shape())))),
    })?;
    let mut bins = call.optional("minlength", Value::length)?.unwrap_or(0);
    if x.size() > 0 {
        // Seen as unsigned, a negative label is the greatest, so one pass finds both.
        match extreme_now(&x.astype(Dtype::U64)?, true)?.integer().map(isize::try_from) {
            Some(Ok(greatest)) => bins = bins.max(greatest as usize + 1),
            _ => refuse!("`bincount` takes no negative labels; subtract their `min`"),
        }
    }
    let labels = x.typed::<i64>().flatten();
    match weights {
        Some(weights) if x.size() > 0 => {
            Array::new(weights.typed::<f64>().scatter_add(labels, bins))
        }
        _ => Array::new(labels.bincount(bins)),
    }
}

/// The counts and the edges. NumPy rounds the edges in ways that depend on the dtypes of the range,
/// so the bins are found here and not by `Lazy::histogram`.
fn histogram(call: &Call<'_>) -> Result<Value> {
    let a = call.get("a", |a| match a.array(call.engine)? {
        own if own.kind() == Kind::Complex => Err(a.is_not("real numbers")),
        own if own.kind() == Kind::Bool => own.astype(Dtype::U8),
        own => Ok(own),
    })?;
    let bins = call.optional("bins", |bins| match bins.length() {
        Ok(count @ 1..=MAX_BINS) => Ok(count),
        _ => refuse!("lazy arrays take only a number of equal bins; give one from 1 to {MAX_BINS}"),
    })?;
    let (engine, bins) = (call.engine, bins.unwrap_or(10));
    let [low, high] = call.get("range", |range| limits(&a, range))?;
    let dtype = result_type(&[(&a).into(), low.clone(), high.clone(), 0.0.into()]);
    let edge = |at: &Array| evenly_spaced(low.clone(), high.clone(), bins, at)?.astype(dtype);
    let next_edge = |at: &Array| edge(&at.with(&ADD, 1)?);
    let each = counting(engine, bins)?;
    if !extreme_now(&edge(&each)?.with(&LESS, &next_edge(&each)?)?, false)?.is_true() {
        refuse!("{dtype} cannot tell the edges of {bins} bins apart; use fewer, or a wider range");
    }

    // The guess can be one off, so the element is then compared with the edges of that bin.
    let (x, last) = (a.astype(dtype)?, bins as i128 - 1);
    let (from, to) = (low.astype(engine, Dtype::F64)?, high.astype(engine, Dtype::F64)?);
    let share = x.with(&SUBTRACT, &from)?.with(&DIVIDE, &to.with(&SUBTRACT, &from)?)?;
    let guess = share.with(&MULTIPLY, last + 1)?.astype(Dtype::I64)?.with(&MINIMUM, last)?;
    let bin = guess.with(&SUBTRACT, &x.with(&LESS, &edge(&guess)?)?)?;
    let bin = bin.with(&ADD, &x.with(&GREATER_EQUAL, &next_edge(&bin)?)?)?;
    let bin = bin.with(&MAXIMUM, 0)?.with(&MINIMUM, last)?;

    // What lies outside the range goes to one more bin, which is dropped.
    let is_inside = a
        .with(&GREATER_EQUAL, low.clone())?
        .with(&BITWISE_AND, &a.with(&LESS_EQUAL, high.clone())?)?;
    let labels = choose(&is_inside, &bin, last + 1)?;
    let counts = Array::new(labels.typed::<i64>().bincount(bins + 1))?.slice(&[(..bins).into()])?;
    Ok(Value::tuple([counts, edge(&counting(engine, bins + 1)?)?]))
}

/// The ends of a histogram's range. Those that depend on the data are computed now, and only once.
fn limits(a: &Array, range: &Value) -> Result<[Operand; 2]> {
    let typed = |number, dtype| constant(a.engine(), number, dtype).map(Operand::Strong);
    let own = |is_greatest| -> Result<_> {
        let number = extreme_now(a, is_greatest)?;
        Ok((number, typed(number, a.dtype())?))
    };
    let given = |value: &Value| match (value.number()?, value) {
        (Number::Complex(_), _) => Err(value.is_not("a real number")),
        (number, Value::Array(array)) => Ok((number, typed(number, array.dtype())?)),
        (number, _) => Ok((number, Operand::Weak(number))),
    };
    let ((first, low), (last, high)) = match range.items() {
        [Value::None] if a.size() == 0 => return Ok([0.into(), 1.into()]),
        [Value::None] => (own(false)?, own(true)?),
        [low, high] => (given(low)?, given(high)?),
        _ => return Err(range.is_not("a range such as `(0, 1)`")),
    };
    let (first, last) = (first.real(), last.real());
    if !(first.is_finite() && last.is_finite() && first <= last) {
        refuse!("there are no bins from {first} to {last}; give a finite `range=(low, high)`");
    }
    let widened = |end: Operand, by: f64| match end {
        _ if first < last => Ok(end),
        Operand::Weak(_) => Ok((first + by).into()),
        Operand::Strong(array) => array.with(&ADD, by).map(Operand::Strong),
    };
    Ok([widened(low, -0.5)?, widened(high, 0.5)?])
}

//! What `[...]` does: integers, slices, `None`, `...` and one array of integers.

use super::array::{Array, check_axes};
use super::call::functions;
use super::dtype::Kind;
use super::elementwise::choose;
use super::mistake::{Result, refuse};
use super::number::Number;
use super::shapes::move_axes;
use super::ufuncs::{ADD, BITWISE_AND, GREATER_EQUAL, LESS};
use super::value::Value;
use ndstream::Dtype;
use ndstream::ndarray::{ArrayView1, Axis, Slice, SliceInfoElem};

functions! {
    "take(a, indices, axis=None)" => |call| {
        let (a, axis) = call.array_and_axis()?;
        call.get("indices", |indices| take(&a, axis, indices))
    };
}

pub fn index(target: &Value, key: &Value) -> Result<Value> {
    match (target, key) {
        (Value::Array(array), Value::Sequence { items, is_tuple: true }) => {
            index_array(array, items).map(Value::Array)
        }
        (Value::Array(array), _) => index_array(array, std::slice::from_ref(key)).map(Value::Array),
        (Value::Sequence { items, is_tuple }, Value::Slice(parts)) => {
            let all = ArrayView1::from(items);
            let items = all.slice_axis(Axis(0), slice(*parts, items.len())?).to_vec();
            Ok(Value::Sequence { items, is_tuple: *is_tuple })
        }
        (Value::Sequence { items, .. }, _) => {
            Ok(items[place(key.integer()?, items.len())?].clone())
        }
        _ => Err(target.is_not("an array before `[`")),
    }
}

fn index_array(array: &Array, keys: &[Value]) -> Result<Array> {
    let named = keys.iter().filter(|key| !matches!(key, Value::None | Value::Ellipsis)).count();
    let Some(mut unnamed) = array.ndim().checked_sub(named) else {
        refuse!("there are {named} indices for {} axes; give fewer", array.ndim());
    };
    if keys.iter().filter(|key| matches!(key, Value::Ellipsis)).count() > 1 {
        refuse!("an index can have only one `...`; write `:` for each other axis");
    }
    let (mut elements, mut picked) = (Vec::<SliceInfoElem>::new(), None);
    let arrays = keys.iter().filter(|key| matches!(key, Value::Array(_) | Value::Sequence { .. }));
    let arrays = arrays.count();
    let whole = |count: usize| std::iter::repeat_n(SliceInfoElem::from(..), count);
    for key in keys {
        let axis = elements.iter().filter(|own| !own.is_new_axis()).count();
        match key {
            Value::None => elements.push(SliceInfoElem::NewAxis),
            Value::Ellipsis => elements.extend(whole(std::mem::take(&mut unnamed))),
            Value::Slice(parts) => elements.push(slice(*parts, array.shape()[axis])?.into()),
            // Only one array can stay lazy, so single numbers beside another are computed now.
            Value::Array(single) if single.ndim() == 0 && arrays > 1 => {
                elements.push(place(key.integer()?, array.shape()[axis])?.into());
            }
            Value::Array(_) | Value::Sequence { .. } => {
                if key.array(array.engine())?.kind() == Kind::Bool {
                    refuse!("lazy arrays cannot be indexed by a mask; use `where(mask, x, nan)`");
                }
                let left = elements.iter().filter(|own| !own.is_index()).count();
                if picked.replace((left, key)).is_some() {
                    refuse!("lazy arrays take one array in an index; index the `ravel` instead");
                }
                elements.extend(whole(1));
            }
            _ => elements.push(place(key.integer()?, array.shape()[axis])?.into()),
        }
    }
    elements.extend(whole(unnamed));
    let sliced = array.slice(&elements)?;
    let Some((axis, indices)) = picked else { return Ok(sliced) };
    let taken = take(&sliced, axis, indices)?;

    // Beside an array, NumPy counts integers as arrays. If those stand apart, their axes go first.
    let picks = |key: &Value| !matches!(key, Value::None | Value::Ellipsis | Value::Slice(_));
    let groups = keys.chunk_by(|a, b| picks(a) == picks(b)).filter(|group| picks(&group[0]));
    let new = if groups.count() > 1 { taken.ndim() + 1 - sliced.ndim() } else { 0 };
    move_axes(&taken, &Vec::from_iter(axis..axis + new), &Vec::from_iter(0..new))
}

/// A negative index counts from the end.
fn place(index: i128, len: usize) -> Result<usize> {
    let count = len as i128;
    match index {
        _ if (-count..count).contains(&index) => Ok(index.rem_euclid(count) as usize),
        _ if len == 0 => refuse!("there is no index {index} in an axis of length 0; use a slice"),
        _ => refuse!("there is no index {index}; give one from -{len} to {}", len - 1),
    }
}

/// Python's slice as ndarray's, whose bounds must lie inside the axis and are always in rising order.
fn slice([start, stop, step]: [Option<i128>; 3], len: usize) -> Result<Slice> {
    let len = len as i128;
    // A step longer than the axis takes one element, however long it is.
    let step = step.unwrap_or(1).clamp(-len.max(1), len.max(1));
    let bound = |index: i128| {
        let index = if index < 0 { index + len } else { index };
        index.saturating_add((step < 0).into()).clamp(0, len)
    };
    let (low, high) = match step {
        0 => refuse!("the step of a slice cannot be 0; leave it out to take every element"),
        1.. => (start, stop),
        _ => (stop, start),
    };
    let (low, high) = (low.map_or(0, bound), high.map_or(len, bound));
    Ok(Slice::new(low as isize, Some(high.max(low) as isize), step as isize))
}

fn take(a: &Array, axis: usize, given: &Value) -> Result<Array> {
    let (indices, len) = (given.array(a.engine())?, a.shape()[axis]);
    // An empty list has no integers to give it their dtype.
    let is_empty_list = indices.size() == 0 && matches!(given, Value::Sequence { .. });
    if indices.kind() > Kind::Integer && !is_empty_list {
        return Err(given.is_not("integers, such as `astype(int)` gives"));
    }
    // Those that are written out can be checked now. The others are checked as they are used.
    for item in given.items() {
        if let Value::Number(Number::Int(index)) = item {
            place(*index, len)?;
        }
    }
    if len == 0 && indices.size() > 0 {
        refuse!("there is nothing to take from an axis of length 0; use a slice");
    }
    let shape = [&a.shape()[..axis], indices.shape(), &a.shape()[axis + 1..]].concat();
    check_axes(shape.len())?;
    let (indices, len) = (indices.astype(Dtype::I64)?, len as i128);
    let is_from_end =
        indices.with(&LESS, 0)?.with(&BITWISE_AND, &indices.with(&GREATER_EQUAL, -len)?)?;
    a.select(axis, &choose(&is_from_end, &indices.with(&ADD, len)?, &indices)?)?.reshape(&shape)
}

//! The functions that only rearrange elements, and those that tell of a shape.

use super::array::{Array, check_axes, common_shape};
use super::call::{Call, functions};
use super::mistake::{Result, refuse};
use super::value::Value;
use crate::setup::shape_text;
use ndstream::ndarray::{Slice, SliceInfoElem};

functions! {
    "transpose(a, axes=None)" => |call| transpose(call);
    "matrix_transpose(a)" => |call| matrix_transpose(&call.array("a")?);
    "swapaxes(a, axis1, axis2)" => |call| {
        let a = call.array("a")?;
        let axis = |name| call.get(name, |axis| axis.axis(a.ndim()));
        swap_axes(&a, axis("axis1")?, axis("axis2")?)
    };
    "moveaxis(a, source, destination)" => |call| {
        let a = call.array("a")?;
        let axes = |name| call.get(name, |axes| axes.axes(a.ndim()));
        move_axes(&a, &axes("source")?, &axes("destination")?)
    };
    "reshape(a, shape)" => |call| {
        let a = call.array("a")?;
        call.get("shape", |shape| reshape(&a, shape))
    };
    "ravel(a)" => |call| call.array("a")?.ravel();
    "expand_dims(a, axis)" => |call| expand_dims(call);
    "squeeze(a, axis=None)" => |call| squeeze(call);
    "flip(m, axis=None)" => |call| flip(call);
    "broadcast_to(array, shape)" => |call| broadcast_to(&call.array("array")?, &call.get("shape", Value::shape)?);
    "shape(a)" => |call| call.array("a").map(|a| Value::tuple(a.shape().to_vec()));
    "ndim(a)" => |call| call.array("a").map(|a| a.ndim());
    "size(a)" => |call| call.array("a").map(|a| a.size());
    "len(a)" => |call| call.get("a", |a| match a {
        Value::Sequence { items, .. } => Ok(items.len()),
        Value::Array(array) if array.ndim() > 0 => Ok(array.shape()[0]),
        _ => Err(a.is_not("an array with an axis")),
    });
}

fn transpose(call: &Call<'_>) -> Result<Array> {
    let a = call.array("a")?;
    let order = call.optional("axes", |axes| match axes.axes(a.ndim())? {
        order if order.len() == a.ndim() => Ok(order),
        _ => refuse!("the array has {} axes; name each once, or use `swapaxes`", a.ndim()),
    })?;
    a.permute(&order.unwrap_or_else(|| (0..a.ndim()).rev().collect()))
}

fn matrix_transpose(a: &Array) -> Result<Array> {
    match a.ndim() {
        0 | 1 => refuse!("a matrix needs two axes; `x[:, None]` makes a column"),
        ndim => swap_axes(a, ndim - 2, ndim - 1),
    }
}

fn swap_axes(a: &Array, first: usize, second: usize) -> Result<Array> {
    let mut order: Vec<usize> = (0..a.ndim()).collect();
    order.swap(first, second);
    a.permute(&order)
}

/// Each axis of `from` goes to its place in `to`, and the others keep their order.
pub fn move_axes(a: &Array, from: &[usize], to: &[usize]) -> Result<Array> {
    if from.len() != to.len() {
        refuse!("{} axes are moved to {} places; give one place for each", from.len(), to.len());
    }
    let mut others = (0..a.ndim()).filter(|axis| !from.contains(axis));
    let source = |place| to.iter().position(|&own| own == place).map(|k| from[k]);
    a.permute(&Vec::from_iter((0..a.ndim()).filter_map(|at| source(at).or_else(|| others.next()))))
}

fn reshape(a: &Array, shape: &Value) -> Result<Array> {
    let (mut lengths, mut unknown) = (Vec::new(), None);
    for (axis, item) in shape.items().iter().enumerate() {
        let len = item.integer()?;
        if len < 0 && unknown.replace(axis).is_some() {
            refuse!("only one length can be left to find; give the others");
        }
        lengths.push(if len < 0 { 1 } else { usize::try_from(len).unwrap_or(usize::MAX) });
    }
    let known = lengths.iter().fold(1_usize, |product, &len| product.saturating_mul(len));
    match unknown {
        Some(axis) if known > 0 && a.size().is_multiple_of(known) => {
            lengths[axis] = a.size() / known
        }
        None if known == a.size() => {}
        _ => refuse!(
            "the {} elements of the shape {} do not fill this one; give lengths with that product",
            a.size(),
            shape_text(a.shape())
        ),
    }
    a.reshape(&lengths)
}

fn expand_dims(call: &Call<'_>) -> Result<Array> {
    let a = call.array("a")?;
    let mut axes = call.get("axis", |axes| {
        let ndim = a.ndim() + axes.items().len();
        check_axes(ndim).and_then(|()| axes.axes(ndim))
    })?;
    axes.sort_unstable();
    let mut shape = a.shape().to_vec();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1));
    a.reshape(&shape)
}

fn squeeze(call: &Call<'_>) -> Result<Array> {
    let a = call.array("a")?;
    let named = call.optional("axis", |axes| {
        let axes = axes.axes(a.ndim())?;
        match axes.iter().find(|&&axis| a.shape()[axis] != 1) {
            Some(&axis) => {
                refuse!("the axis {axis} has the length {}; name one of 1", a.shape()[axis])
            }
            None => Ok(axes),
        }
    })?;
    let goes = |axis| named.as_ref().map_or(a.shape()[axis] == 1, |axes| axes.contains(&axis));
    let kept = (0..a.ndim()).filter(|&axis| !goes(axis));
    a.reshape(&Vec::from_iter(kept.map(|axis| a.shape()[axis])))
}

fn flip(call: &Call<'_>) -> Result<Array> {
    let m = call.array("m")?;
    let named = call.optional("axis", |axes| axes.axes(m.ndim()))?;
    let step = |axis| if named.as_ref().is_none_or(|axes| axes.contains(&axis)) { -1 } else { 1 };
    let slices = (0..m.ndim()).map(|axis| SliceInfoElem::from(Slice::new(0, None, step(axis))));
    m.slice(&Vec::from_iter(slices))
}

pub fn broadcast_to(a: &Array, shape: &[usize]) -> Result<Array> {
    if common_shape(a.shape(), shape)? != shape {
        let (from, to) = (shape_text(a.shape()), shape_text(shape));
        refuse!("the shape {from} does not stretch to {to}; only lengths of 1 can change");
    }
    a.broadcast(shape)
}

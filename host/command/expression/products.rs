//! Products of vectors and matrices.

use super::array::{Array, common_shape};
use super::call::functions;
use super::dtype::{self};
use super::mistake::{Result, refuse};
use super::reductions::Lanes;
use super::shapes::move_axes;
use super::ufuncs::MULTIPLY;
use crate::dtypes::with_type;
use crate::setup::shape_text;

functions! {
    "matmul(x1, x2)" => |call| matmul(&call.array("x1")?, &call.array("x2")?);
    "dot(a, b)" => |call| dot(&call.array("a")?, &call.array("b")?);
    "outer(a, b)" => |call| {
        let a = call.array("a")?;
        a.reshape(&[a.size(), 1])?.with(&MULTIPLY, &call.array("b")?.ravel()?)
    };
}

/// The axis of `b` that a product sums over, along with the last of `a`.
fn inner_axis(a: &Array, b: &Array) -> Result<usize> {
    if a.ndim() == 0 || b.ndim() == 0 {
        refuse!("a product of matrices takes no single number; multiply by it with `*`");
    }
    let axis = b.ndim().saturating_sub(2);
    let (columns, rows) = (a.shape()[a.ndim() - 1], b.shape()[axis]);
    if columns != rows {
        refuse!(
            "the shapes {} and {} have no product, since {columns} columns meet {rows} rows; \
            `.T` turns a matrix",
            shape_text(a.shape()),
            shape_text(b.shape())
        );
    }
    Ok(axis)
}

pub fn matmul(a: &Array, b: &Array) -> Result<Array> {
    let inner = inner_axis(a, b)?;
    if a.ndim() == 1 || b.ndim() <= 2 {
        return dot(a, b);
    }
    common_shape(&a.shape()[..a.ndim() - 2], &b.shape()[..inner])?;
    in_common_dtype(a, b, sum_of_products)
}

fn dot(a: &Array, b: &Array) -> Result<Array> {
    if a.ndim() == 0 || b.ndim() == 0 {
        return a.with(&MULTIPLY, b);
    }
    // All other axes of `a` become the rows of one matrix, and those of `b` the columns of another.
    let b = move_axes(b, &[inner_axis(a, b)?], &[0])?;
    let (rows, inner, columns) = (&a.shape()[..a.ndim() - 1], b.shape()[0], &b.shape()[1..]);
    let left = a.reshape(&[rows.iter().product(), inner])?;
    let right = b.reshape(&[inner, columns.iter().product()])?;
    let product = in_common_dtype(&left, &right, |a, b| {
        with_type!(a.dtype(), T in floats => Array::new(a.typed::<T>().dot(b.typed::<T>())))
            .unwrap_or_else(|| sum_of_products(a, b))
    });
    product?.reshape(&[rows, columns].concat())
}

fn in_common_dtype(
    a: &Array,
    b: &Array,
    multiply: fn(&Array, &Array) -> Result<Array>,
) -> Result<Array> {
    let dtype = dtype::promote(&[a.dtype(), b.dtype()]);
    let working = dtype::working(dtype);
    multiply(&a.astype(working)?, &b.astype(working)?)?.astype(dtype)
}

/// The product of matrices by its definition, for the dtypes and the batches that `Lazy::dot` does
/// not take. The terms are summed as they are made, so they take no memory.
fn sum_of_products(a: &Array, b: &Array) -> Result<Array> {
    let (batch, matrix) = b.shape().split_at(b.ndim() - 2);
    let (a, b) =
        (a.reshape(&[a.shape(), &[1]].concat())?, b.reshape(&[batch, &[1], matrix].concat())?);
    let terms = a.with(&MULTIPLY, &b)?;
    Lanes::new(&terms, [terms.ndim() - 2]).sum()
}

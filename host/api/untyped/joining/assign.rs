//! New arrays in which some elements are replaced. A lazy array never changes, so these stand in for
//! NumPy's assignments.

use crate::api::untyped::array::DynLazy;
use crate::api::untyped::operand::DynOperand;
use crate::graph::{Bounds, IndexMap, Value, whole};
use crate::{Dtype, Error, Result};
use ndarray::{Axis, IxDyn, SliceArg};
use std::ops::Range;

const ASSIGNMENT_RULE: &str = "the new values must broadcast to the part that they replace";

impl<'a> DynLazy<'a> {
    /// The array with `values` in the part that `s![..]` describes. It is NumPy's `x[...] = values`.
    pub fn with_slice(
        &self,
        info: impl SliceArg<IxDyn>,
        values: impl Into<DynOperand<'a>>,
    ) -> Self {
        self.compose(|_, shape: &[usize]| {
            let slice: IndexMap = IndexMap::slicing(shape, info.as_ref())?;
            let values: Value = self.new_values(values.into(), &slice.shape)?.into_value()?;
            if slice.len() == 0 {
                return Ok(self.clone());
            }
            // The values get the array's axes, and then become the box around the slice.
            let along: Vec<Option<usize>> =
                (0..shape.len()).map(|axis: usize| slice.along(axis)).collect();
            let lengths: Vec<usize> =
                along.iter().map(|k| k.map_or(1, |k: usize| slice.shape[k])).collect();
            let in_place: IndexMap =
                IndexMap::picking(&lengths, slice.shape.len(), along.iter().copied());
            let mut block: Self = self.then(|_| Ok(values.view(&in_place)));
            let bounds: Bounds = slice.image(&whole(&slice.shape));
            let mut is_replaced: Option<Self> = None;
            for (axis, sliced) in (0..).map(Axis).zip(along) {
                let step: isize = sliced.map_or(1, |k: usize| slice.steps[k].1);
                if step != 1 || bounds[axis.0].len() < shape[axis.0] {
                    self.known_len(axis, "with_slice")?;
                }
                block = if step < 0 { block.flip(axis) } else { block };
                if step.unsigned_abs() > 1 {
                    block =
                        block.repeat(axis, step.unsigned_abs()).part(axis, 0..bounds[axis.0].len());
                    let box_shape: Vec<usize> = bounds.iter().map(Range::len).collect();
                    let is_hit: Self =
                        (self.index_along(&box_shape, axis) % step.unsigned_abs()).equal(0);
                    is_replaced =
                        Some(is_replaced.map_or(is_hit.clone(), |others: Self| others & is_hit));
                }
            }
            let old = || {
                (0..)
                    .map(Axis)
                    .zip(&bounds)
                    .fold(self.clone(), |x, (axis, range)| x.part(axis, range.clone()))
            };
            let block: Self =
                is_replaced.map_or(block.clone(), |mask: Self| mask.if_else(block, old()));
            Ok(self.then(|value: &Value| with_box(value, 0, &bounds, block.value()?)))
        })
    }

    /// The array with `values` where `mask`, which has its first axes, is true. It is NumPy's
    /// `x[mask] = values`. If there is a value for each true element, those are counted immediately.
    pub fn with_mask(&self, mask: &Self, values: impl Into<DynOperand<'a>>) -> Self {
        self.compose(|dtype: Dtype, shape: &[usize]| {
            let rest: &[usize] = self.axes_after_mask(mask)?;
            let is_replaced: Self = (0..rest.len()).fold(mask.clone(), |mask: Self, k| {
                mask.insert_axis(Axis(shape.len() - rest.len() + k))
            });
            let values: Self = values.into().to_array(self.engine(), dtype);
            if values.ndim()? <= rest.len() || values.len_of(Axis(0))? == 1 {
                let row: Self = self.new_values(values.into(), &[&[1], rest].concat())?;
                return Ok(is_replaced.if_else(row.index_axis(Axis(0), 0), self));
            }
            mask.known_shape("with_mask")?;
            let count: usize = mask.count().item_now()?.truncated() as usize;
            let rows: Self = self.new_values(values.into(), &[&[count], rest].concat())?;
            if count == 0 {
                return Ok(self.clone());
            }
            let numbers: Self = (mask.flatten().cumsum(Axis(0)) - 1).maximum(0);
            Ok(is_replaced.if_else(rows.select_rising(Axis(0), &numbers).reshape(shape), self))
        })
    }

    /// The array with `values` in the slices along `axis` at `indices`, which have one axis. A negative
    /// index counts from the end, and of equal ones the last wins, as in NumPy's `x[indices] = values`.
    pub fn with_indices(
        &self,
        axis: Axis,
        indices: &Self,
        values: impl Into<DynOperand<'a>>,
    ) -> Self {
        self.compose(|_, shape: &[usize]| {
            let len: usize = self.known_len(axis, "with_indices")?;
            let mut new_shape: Vec<usize> = shape.to_vec();
            new_shape[axis.0] = indices.as_index_list("with_indices")?.map.len();
            let values: Self = self.new_values(values.into(), &new_shape)?;
            if indices.is_empty()? {
                return Ok(self.clone());
            }
            // Each slice searches the sorted indices for itself, so no two threads write one element.
            let [sorted, origins]: [Self; 2] =
                indices.as_indices(len, "with_indices")?.sort_with_indices(Axis(0));
            let places: Self = Self::counting(self.engine(), len);
            let last: Self = (sorted.searchsorted_right(&places) - 1).maximum(0);
            let mut along: Vec<usize> = vec![1; shape.len()];
            along[axis.0] = len;
            let is_replaced: Self =
                sorted.select_rising(Axis(0), &last).equal(&places).reshape(along);
            Ok(is_replaced
                .if_else(values.select(axis, &origins.select_rising(Axis(0), &last)), self))
        })
    }

    /// `values` in this array's dtype, repeated to fill `shape`.
    fn new_values(&self, values: DynOperand<'a>, shape: &[usize]) -> Result<Self> {
        let values: Self = values.to_array(self.engine(), self.dtype()?);
        let filled: Value = values.value()?.broadcast(shape, ASSIGNMENT_RULE)?;
        Ok(self.then(|_| Ok(filled)))
    }

    /// The lengths of this array's axes after those that `mask` has too.
    pub(crate) fn axes_after_mask(&self, mask: &Self) -> Result<&[usize]> {
        let (shape, leading): (&[usize], &[usize]) = (self.value()?.shape(), mask.value()?.shape());
        if mask.dtype()? != Dtype::Bool {
            return Err(Error::operand(format!(
                "a mask needs bools, not {}; compare it with something",
                mask.dtype()?
            )));
        }
        let mismatch = || {
            Error::shapes(shape, leading, "a mask needs the lengths of the axes that it picks from")
        };
        shape.strip_prefix(leading).ok_or_else(mismatch)
    }
}

/// `array` with `block` in the box `bounds`. Along the axes before `axis`, the array is only as long as the box.
fn with_box(array: &Value, axis: usize, bounds: &Bounds, block: &Value) -> Result<Value> {
    let Some(range) = bounds.get(axis) else { return Ok(block.clone()) };
    let middle: Value = with_box(&array.part(axis, range.clone()), axis + 1, bounds, block)?;
    let after: Value = array.part(axis, range.end..array.shape()[axis]);
    Value::concatenated(axis, &[array.part(axis, 0..range.start), middle, after])
}

//! Picks elements by a mask.
//!
//! The length of the result depends on the data, and shapes must be known before an evaluation. So the
//! mask is computed, kept and counted immediately. Keeping it takes a byte for each element, and ensures that
//! no later evaluation, which might round otherwise, can find another count.

use crate::api::untyped::array::DynLazy;
use crate::graph::{Node, SourceArray, Value, nodes_below};
use crate::ops::true_positions;
use crate::{Dtype, Edge, Error, Result};
use ndarray::{Axis, Ix1};
use std::ops::Range;
use std::sync::Arc;

/// A part of a mask takes at most these bytes for each element: itself, a position, and what is picked.
const BYTES_FOR_ELEMENT: usize = 16;
/// The positions within a part have 32 bits.
const LONGEST_PART: usize = 1 << 31;

impl<'a> DynLazy<'a> {
    /// The slices along `axis` for which `mask` is true. The mask is computed immediately.
    pub fn filter(&self, axis: Axis, mask: &Self) -> Self {
        self.compose(|_, _| {
            self.known_len(axis, "filter")?;
            if self.move_axis(axis, Axis(0)).axes_after_mask(mask)?.len() + 1 != self.ndim()? {
                return Err(Error::operand(
                    "`filter` needs a mask with one axis; use `masked` for any other",
                ));
            }
            let (array, mask): (Self, Self) = match self.goes_up_for(mask)? {
                true => self.engine().persist((self, mask))?,
                false => (self.clone(), mask.clone()),
            };
            let picked = |(rows, positions): (Range<usize>, Self)| {
                array.part(axis, rows).select_rising(axis, &positions)
            };
            Self::concatenate(axis, &Vec::from_iter(mask.true_positions_by_part()?.map(picked)))
        })
    }

    /// Whether this is a host array that would cross the link for its own `mask`, as in `x[x > 0]`, and may stay on the
    /// device. It then need not cross again for the picks.
    fn goes_up_for(&self, mask: &Self) -> Result<bool> {
        let (value, mask): (&Value, &Value) = (self.value()?, mask.value()?);
        let Some(own) = value.node.source().and_then(SourceArray::single_part) else {
            return Ok(false);
        };
        let is_own = |node: &Arc<Node>| {
            node.source()
                .and_then(SourceArray::single_part)
                .is_some_and(|part| part.is_same_input(own))
        };
        Ok(own.on_device.is_none()
            && own.store.is_none()
            && self.engine().executor.has_link(0)
            && !mask.node.lacks_rows
            && value.map.len() == mask.map.len()
            && value.map.len().saturating_mul(own.size + 1) <= self.part_bytes()
            && nodes_below(std::slice::from_ref(mask)).iter().any(is_own))
    }

    /// NumPy's `x[mask]`: the elements where `mask`, which has this array's first axes, is true. They come
    /// in row-major order along one axis, which any further axes follow. The mask is computed immediately.
    pub fn masked(&self, mask: &Self) -> Self {
        self.compose(|_, _| {
            let rest: &[usize] = self.axes_after_mask(mask)?;
            let len: usize = mask.known_shape("masked")?.iter().product();
            Ok(self.reshape([&[len], rest].concat()).filter(Axis(0), &mask.flatten()))
        })
    }

    /// The row-major positions of the elements that are not 0. Those are found immediately.
    pub fn flatnonzero(&self) -> Self {
        self.compose(|_, _| {
            self.known_shape("nonzero")?;
            let from_start =
                |(rows, positions): (Range<usize>, Self)| positions.astype(Dtype::I64) + rows.start;
            let parts = self.flatten().astype(Dtype::Bool).true_positions_by_part()?;
            Self::concatenate(Axis(0), &Vec::from_iter(parts.map(from_start)))
        })
    }

    /// For each axis, the indices of the elements that are not 0. Those are found immediately.
    pub fn nonzero(&self) -> Result<Vec<Self>> {
        let (positions, shape): (Self, &[usize]) =
            (self.flatnonzero(), self.known_shape("nonzero")?);
        let along = |axis: usize| {
            positions.floor_divide(shape[axis + 1..].iter().product::<usize>()) % shape[axis]
        };
        positions.dtype().map(|_| (0..shape.len()).map(along).collect())
    }

    /// Cuts a mask with one axis into at least one part, each of which fits on the device. Each part comes
    /// with the positions in it that are true.
    fn true_positions_by_part(
        &self,
    ) -> Result<impl Iterator<Item = (Range<usize>, Self)> + use<'a>> {
        let (mask, len): (Self, usize) = (self.computed_now()?, self.len()?);
        let parts: usize =
            len.div_ceil((self.part_bytes() / BYTES_FOR_ELEMENT).clamp(16, LONGEST_PART)).max(1);
        let part_len: usize = len.div_ceil(parts);
        let padded: Self = mask.pad(&[[0, parts * part_len - len]], Edge::Constant(false.into()));
        let counts = padded
            .reshape((parts, part_len))
            .count_axis(Axis(1))
            .into_typed::<i64, Ix1>()?
            .eval()?;
        Ok(counts.into_iter().enumerate().map(move |(part, count): (usize, i64)| {
            let rows: Range<usize> = len.min(part * part_len)..len.min((part + 1) * part_len);
            (
                rows.clone(),
                mask.part(Axis(0), rows).then(|mask: &Value| true_positions(mask, count as usize)),
            )
        }))
    }
}

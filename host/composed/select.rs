//! `select` along any axis.

use crate::Result;
use crate::graph::{IndexMap, PerAxis, Picking, Value, check_shape};
use crate::ops::select_rows;
use ndstream_kernels::builtin::pieces::Type;

impl Value {
    /// The slices along `axis` at `indices`, which is one axis of integers.
    pub(crate) fn select(&self, axis: usize, indices: &Self, picking: Picking) -> Result<Self> {
        let (rows, indices): (Self, Self) = (self.moved(axis, 0)?, indices.cast(Type::I64)?);
        let mut shape: PerAxis<usize> = rows.shape().into();
        let len: usize = std::mem::replace(&mut shape[0], indices.map.len());
        check_shape(&shape)?;
        let picks_fewer: bool = shape[0] < len;
        match picks_fewer.then(|| select_from_inputs(&rows, &indices, &shape, picking)).flatten() {
            Some(selected) => selected.moved(0, axis),
            None => select_rows(&rows, &indices, picking)?.moved(0, axis),
        }
    }
}

/// Selects from the inputs of an elementwise expression, so that only the picked rows of the
/// expression are computed. `shape` is that of the result.
fn select_from_inputs(
    rows: &Value,
    indices: &Value,
    shape: &[usize],
    picking: Picking,
) -> Option<Value> {
    let mut has_selected: bool = false;
    let selected: Option<Value> = rows.with_changed_inputs(shape, |input: &Value| {
        // The state of a fold is no element, and has no piece that could look it up.
        if !input.dtype().is_scalar() {
            return None;
        }
        if input.map.moves(0) {
            has_selected = true;
            return select_rows(input, indices, picking).ok();
        }
        // All rows of this input are equal, so any of them will do.
        let steps = input.map.steps.iter().copied();
        let map: IndexMap = IndexMap::new(shape, input.map.offsets.clone(), steps);
        Some(input.with_map(map))
    });
    // At least one selection must remain, since that is what checks the indices.
    selected.filter(|_| has_selected)
}

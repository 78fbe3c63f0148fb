//! Serves an accumulator. The device folds each chunk to a few `f64`s, and the host merges those
//! in chunk order, so the bits of the result do not depend on timing.

use super::chunk::{DeviceChunk, task_launch};
use crate::Result;
use crate::backend::{Address, Launch};
use crate::plan::{Chunk, Folding, Lengths, Plan};
use ndstream_kernels::builtin::pieces::Type;
use ndstream_kernels::builtin::reduce::{Fold, REDUCE_F32, REDUCE_F64, Reduce};
use std::ops::Range;

pub(super) fn folding(plan: &Plan, chunk: &Chunk) -> Folding {
    let strides = plan.accumulator.as_ref().map_or(&[][..], |(_, strides)| strides);
    Folding::of(&plan.tiling, &chunk.lengths, strides)
}

/// The workspace holds two buffers for the passes to alternate between, and then the values.
pub(super) fn buffers(chunk: &DeviceChunk<'_>, most: Folding) -> [Address; 3] {
    [0, 1, 2].map(|k| chunk.workspace() + k * most.partial_bytes())
}

/// Folds the values that are `left`, and returns the addresses of the partial results.
///
/// # Safety
/// The stream must have such values, of the float type `of`, at `values` by then. `buffers` must
/// have room for what a first pass leaves of them.
pub(super) unsafe fn enqueue_passes(
    chunk: &DeviceChunk<'_>,
    buffers: [Address; 3],
    mut left: Folding,
    (mut values, of): (Address, Type),
    fold: Fold,
) -> Result<Range<Address>> {
    let mut kernel = if of == Type::F32 { REDUCE_F32 } else { REDUCE_F64 };
    let passes = if of == Type::F64 && left.is_few() { 0 } else { left.passes() };
    for pass in 0..passes {
        let Folding { inner, len, outer } = left;
        let totals = buffers[pass % 2];
        left = left.after_pass();
        let task = Reduce {
            values: values as *const u8,
            totals: totals as *mut f64,
            outer,
            len,
            inner,
            parts: left.len,
            fold,
        };
        let launch =
            task_launch(chunk.tracker.device(), kernel, task, left.count(), Launch::BLOCK)?;
        // SAFETY: the pass reads what the one before wrote, and writes the other buffer.
        unsafe { chunk.launch(launch)? };
        values = totals;
        kernel = REDUCE_F64;
    }
    Ok(values..values + left.count() * size_of::<f64>())
}

/// Merges a chunk's partial results into the accumulator's `totals`.
pub(super) fn merge(plan: &Plan, chunk: &Chunk, partials: &[f64], totals: &mut [f64], fold: Fold) {
    let Some((start, strides)) = &plan.accumulator else { return };
    let Folding { inner, outer, .. } = folding(plan, chunk);
    let parts = partials.len() / (inner * outer);

    // This walks the chunk's kept axes like an odometer, in the order of the results.
    let kept = || plan.tiling.axes.iter().enumerate().filter(|&(_, &axis)| strides[axis] != 0);
    let mut index = Lengths::default();
    let mut offset = start + plan.tiling.offset(chunk, strides);
    for plane in partials.chunks(parts * inner) {
        for first in 0..inner {
            let total = &mut totals[offset as usize / size_of::<f64>()];
            let own_parts = plane[first..].iter().step_by(inner);
            *total = own_parts.fold(*total, |total, &part| fold.apply(total, part));
            for (place, &axis) in kept() {
                index[place] += 1;
                offset += strides[axis];
                if index[place] < chunk.lengths[place] {
                    break;
                }
                index[place] = 0;
                offset -= strides[axis] * chunk.lengths[place] as isize;
            }
        }
    }
}

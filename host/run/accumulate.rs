//! Serves an accumulator. The device folds each chunk to a few `f64`s, and the host merges those
//! in chunk order, so the bits of the result do not depend on timing.

use super::chunk::{DeviceChunk, task_launch};
use crate::Result;
use crate::backend::{Address, Launch};
use crate::job::FloatType;
use crate::plan::{Chunk, Folding, Lengths, Plan};
use ndstream_kernels::builtin::reduce::{Fold, REDUCE_F32, REDUCE_F64, Reduce};

fn folding(plan: &Plan, chunk: &Chunk) -> Folding {
    let strides = plan.accumulator.as_ref().map_or(&[][..], |(_, strides)| strides);
    Folding::of(&plan.tiling, &chunk.lengths, strides)
}

/// The workspace holds two buffers for the passes to alternate between, and then the values.
fn buffers(chunk: &DeviceChunk<'_>) -> [Address; 3] {
    let bytes = folding(chunk.plan, chunk.chunk).partial_bytes();
    [0, 1, 2].map(|k| chunk.workspace() + k * bytes)
}

/// Where a program may put the chunk's values.
pub(super) fn room_for_values(chunk: &DeviceChunk<'_>) -> Address {
    buffers(chunk)[2]
}

/// Folds the values, and returns the bytes of partial results at the start of the workspace.
///
/// # Safety
/// The stream must have the chunk's values, of type `float`, at `values` by then.
pub(super) unsafe fn enqueue_passes(
    chunk: &DeviceChunk<'_>,
    mut values: Address,
    float: FloatType,
    fold: Fold,
) -> Result<usize> {
    let buffers = buffers(chunk);
    let mut left = folding(chunk.plan, chunk.chunk);
    let mut kernel = match float {
        FloatType::F32 => REDUCE_F32,
        FloatType::F64 => REDUCE_F64,
    };
    // Counting down makes the last pass write the first buffer.
    for pass in (0..left.passes()).rev() {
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
    Ok(left.count() * size_of::<f64>())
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

//! One pass of a reduction.
//!
//! Each thread folds every `parts`-th value in order, in `f64`. There are no atomics, so the bits
//! of the result depend on the shape alone.

use super::{real::Real, task::task_kernel};
use crate::loops::{thread_count, thread_index};

/// How two values combine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u64)]
pub enum Fold {
    /// Their sum.
    Sum,
    /// The smaller, or NaN if either is.
    Min,
    /// The larger, or NaN if either is.
    Max,
}

impl Fold {
    /// The result for no values.
    #[inline(always)]
    pub fn identity(self) -> f64 {
        match self {
            Self::Sum => 0.0,
            Self::Min => f64::INFINITY,
            Self::Max => f64::NEG_INFINITY,
        }
    }

    /// Takes `value` into `total`.
    #[inline(always)]
    pub fn apply(self, total: f64, value: f64) -> f64 {
        match self {
            Self::Sum => total + value,
            Self::Min if value < total || value.is_nan() => value,
            Self::Max if value > total || value.is_nan() => value,
            Self::Min | Self::Max => total,
        }
    }
}

/// Folds `[outer, len, inner]` values into `[outer, parts, inner]`, both row-major.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Reduce {
    /// The values, of the kernel's type.
    pub values: *const u8,
    /// Room for the totals, apart from the values.
    pub totals: *mut f64,
    /// The length before the folded axis.
    pub outer: usize,
    /// The length of the folded axis.
    pub len: usize,
    /// The length after it.
    pub inner: usize,
    /// What is left of the folded axis: from 1 to `len`.
    pub parts: usize,
    /// The operation.
    pub fold: Fold,
}

#[inline(always)]
unsafe fn fold_strided<T: Real>(
    values: *const T,
    mut index: usize,
    stop: usize,
    step: usize,
    fold: Fold,
) -> f64 {
    let mut total = fold.identity();
    // SAFETY: every index that is read is below `stop`.
    unsafe {
        // Four loads in flight hide most of the memory's latency.
        while index + 3 * step < stop {
            let at = values.add(index);
            let (a, b, c, d) = (*at, *at.add(step), *at.add(2 * step), *at.add(3 * step));
            total = fold.apply(fold.apply(total, a.widen()), b.widen());
            total = fold.apply(fold.apply(total, c.widen()), d.widen());
            index += 4 * step;
        }
        while index < stop {
            total = fold.apply(total, (*values.add(index)).widen());
            index += step;
        }
    }
    total
}

#[cfg_attr(not(target_os = "cuda"), allow(dead_code))]
#[inline(always)]
unsafe fn reduce_on_gpu<T: Real>(task: &Reduce) {
    let (read, written) = (task.len * task.inner, (task.parts * task.inner).max(1));
    let mut index = thread_index();
    while index < task.outer * written {
        // SAFETY: the values are one outer step's, and this total belongs to this thread.
        unsafe {
            let values = task.values.cast::<T>().add(index / written * read);
            let first = index % written;
            *task.totals.add(index) = match task.fold {
                Fold::Sum => fold_strided(values, first, read, written, Fold::Sum),
                Fold::Min => fold_strided(values, first, read, written, Fold::Min),
                Fold::Max => fold_strided(values, first, read, written, Fold::Max),
            };
        }
        index += thread_count();
    }
}

/// The same order for each total as on the GPU, but walking through memory forwards.
#[cfg(not(target_os = "cuda"))]
unsafe fn reduce_on_cpu<T: Real>(task: &Reduce) {
    let (read, written) = (task.len * task.inner, task.parts * task.inner);
    // SAFETY: the task describes two separate, initialised buffers of these lengths.
    let (values, totals) = unsafe {
        (
            core::slice::from_raw_parts(task.values.cast::<T>(), task.outer * read),
            core::slice::from_raw_parts_mut(task.totals, task.outer * written),
        )
    };
    totals.fill(task.fold.identity());
    crate::loops::with_widest_simd(
        #[inline(always)]
        || {
            for (values, totals) in values.chunks(read).zip(totals.chunks_mut(written)) {
                for round in values.chunks(written) {
                    for (total, value) in totals.iter_mut().zip(round) {
                        *total = task.fold.apply(*total, value.widen());
                    }
                }
            }
        },
    );
}

task_kernel!(REDUCE_F32, reduce_f32, Reduce, reduce_on_gpu::<f32>, reduce_on_cpu::<f32>);
task_kernel!(REDUCE_F64, reduce_f64, Reduce, reduce_on_gpu::<f64>, reduce_on_cpu::<f64>);

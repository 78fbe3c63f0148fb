//! Kernels that only move bytes, so they serve every element type.
//!
//! The link carries each array in the order that it has in the host's memory. Transposing,
//! reversing and broadcasting happen here, on the device, which has time to spare.

use super::task::task_kernel;
use crate::lanes::for_each_lane;
use crate::loops::{thread_count, thread_index};

/// The most axes that one [`Rearrange`] walks.
pub const MAX_AXES: usize = 16;

/// One axis of a strided copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Axis {
    /// Steps along it.
    pub len: usize,
    /// Bytes that a step moves in the source.
    pub from: isize,
    /// Bytes that a step moves in the target.
    pub to: isize,
}

/// Copies a box of elements between two strided layouts that do not overlap.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Rearrange {
    /// The source's element at index zero.
    pub from: *const u8,
    /// The target's element at index zero.
    pub to: *mut u8,
    /// Innermost first. Those past `rank` are ignored.
    pub axes: [Axis; MAX_AXES],
    /// Axes in use.
    pub rank: usize,
    /// The product of their lengths, below 2^32.
    pub len: usize,
    /// Bytes in an element.
    pub size: usize,
    /// 1, 4 or 8: divides `size`, both addresses and every stride.
    pub word: usize,
}

/// Writes one word at regular intervals.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Fill {
    /// The first word.
    pub to: *mut u8,
    /// How many words.
    pub len: usize,
    /// Bytes from one to the next.
    pub stride: usize,
    /// 1, 4 or 8: the bytes in a word. It divides the address and the stride.
    pub word: usize,
    /// The word, in the low bytes.
    pub value: u64,
}

#[inline(always)]
unsafe fn copy_element(from: *const u8, to: *mut u8, size: usize, word: usize) {
    let mut done = 0;
    while done < size {
        // SAFETY: both elements have `size` bytes, and are aligned to `word`.
        unsafe {
            match word {
                8 => *to.add(done).cast::<u64>() = *from.add(done).cast::<u64>(),
                4 => *to.add(done).cast::<u32>() = *from.add(done).cast::<u32>(),
                _ => *to.add(done) = *from.add(done),
            }
        }
        done += word;
    }
}

#[cfg_attr(not(target_os = "cuda"), allow(dead_code))]
#[inline(always)]
unsafe fn rearrange_on_gpu(task: &Rearrange) {
    let mut index = thread_index();
    while index < task.len {
        let (mut from, mut to, mut rest) = (task.from, task.to, index as u32);
        for_each_lane::<MAX_AXES>(
            #[inline(always)]
            |k| {
                if k < task.rank {
                    let len = (task.axes[k].len as u32).max(1);
                    let step = (rest % len) as isize;
                    from = from.wrapping_offset(step * task.axes[k].from);
                    to = to.wrapping_offset(step * task.axes[k].to);
                    rest /= len;
                }
            },
        );
        // SAFETY: both point to the element with this index, which no other thread has.
        unsafe { copy_element(from, to, task.size, task.word) };
        index += thread_count();
    }
}

#[cfg(not(target_os = "cuda"))]
unsafe fn rearrange_on_cpu(task: &Rearrange) {
    // SAFETY: the task describes two valid layouts.
    unsafe { super::strided::copy(task.from, task.to, &task.axes[..task.rank], task.size) }
}

#[inline(always)]
unsafe fn fill_from(task: &Fill, mut index: usize, step: usize) {
    while index < task.len {
        // SAFETY: the word is inside the target and aligned.
        unsafe {
            let to = task.to.add(index * task.stride);
            match task.word {
                8 => *to.cast::<u64>() = task.value,
                4 => *to.cast::<u32>() = task.value as u32,
                _ => *to = task.value as u8,
            }
        }
        index += step;
    }
}

#[cfg_attr(not(target_os = "cuda"), allow(dead_code))]
#[inline(always)]
unsafe fn fill_on_gpu(task: &Fill) {
    // SAFETY: the threads take different words.
    unsafe { fill_from(task, thread_index(), thread_count()) }
}

#[cfg(not(target_os = "cuda"))]
unsafe fn fill_on_cpu(task: &Fill) {
    // SAFETY: the task describes a valid target.
    unsafe { fill_from(task, 0, 1) }
}

task_kernel!(REARRANGE, rearrange, Rearrange, rearrange_on_gpu, rearrange_on_cpu);
task_kernel!(FILL, fill, Fill, fill_on_gpu, fill_on_cpu);

//! A chunk that has reached the device, and the means to enqueue work on it.

use super::arena::Lease;
use crate::backend::{Address, Command, Launch, Parameters};
use crate::compile::Placed;
use crate::plan::{Chunk, DevicePlan, Plan};
use crate::runtime::device::builtin;
use crate::runtime::device::tracker::Tracker;
use crate::{Device, Result};
use ndstream_kernels::__private::Definition;
use std::sync::Arc;

pub(super) struct DeviceChunk<'a> {
    pub plan: &'a Plan,
    pub device_plan: &'a DevicePlan,
    pub chunk: &'a Chunk,
    pub number: usize,
    pub tracker: &'a Arc<Tracker>,
    /// For each streamed port, the address of the chunk's elements, if those are dense.
    pub arrays: &'a [Address],
    /// For each streamed port, where the device holds the chunk's part, in any layout.
    pub placed: &'a [Placed],
    /// The job's device memory, which starts with its constants.
    pub ring: &'a Lease<'a>,
    /// The address of this slot's part of that.
    pub slot: Address,
}

impl DeviceChunk<'_> {
    /// Where the chunk's values are folded for the accumulator.
    pub fn workspace(&self) -> Address {
        self.slot + self.device_plan.slot.workspace
    }

    /// # Safety
    /// As for `Backend::enqueue`.
    pub unsafe fn launch(&self, launch: Launch) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { enqueue(self.tracker, self.device_plan, &Command::Launch(launch)) }
    }
}

/// # Safety
/// As for `Backend::enqueue`.
pub(super) unsafe fn enqueue(
    tracker: &Tracker,
    device_plan: &DevicePlan,
    command: &Command,
) -> Result<()> {
    let (backend, stream) = tracker.enter()?;
    // A feeder with one slot has nothing to do meanwhile, so the CPU device may use its thread.
    let would_wait = device_plan.schedule.streams == device_plan.schedule.feeders;
    // SAFETY: the caller's promise.
    unsafe {
        if would_wait {
            backend.enqueue_or_run(stream, command)
        } else {
            backend.enqueue(stream, command)
        }
    }
}

/// A launch of a built-in kernel that takes one task, with `threads` threads.
pub(super) fn task_launch<T: Copy>(
    device: &Device,
    kernel: Definition,
    task: T,
    threads: usize,
    block: u32,
) -> Result<Launch> {
    let parameters = Parameters::of(task)?;
    let function = device.function(&builtin::with_ptx(kernel), &parameters)?;
    Ok(Launch::line(function, threads, block, parameters))
}

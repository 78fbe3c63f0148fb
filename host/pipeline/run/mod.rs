//! Runs a plan. The loop is [`work`], one chunk's journey is in [`slot`], and the threads are in [`crew`].

mod bell;
mod crew;
mod execute;
mod fork;
mod pool;
mod queue;
mod ring;
mod slot;
mod stage;
mod stopwatch;
mod uncached;

pub(crate) use pool::Pool;
pub(crate) use ring::Ring;

use super::plan::{Chunk, Demands, Plan, Share};
use crate::backend::{Address, Launch, Op, Parameters};
use crate::runtime::lane::Lane;
use crate::runtime::region::Region;
use crate::{Device, Result, kernels};
use ndstream_kernels::__private::Definition;
use queue::Queue;
use slot::Slot;
use std::sync::Arc;

/// What a job does to each chunk once it is on the device.
pub(crate) trait Compute: Sync {
    /// For timelines.
    fn name(&self) -> &'static str;

    fn demands(&self) -> Demands<'_>;

    /// Loads its kernels, so that a bad one is refused before anything is written.
    fn load(&self, device: &Device) -> Result<()>;

    /// Enqueues the chunk's kernels, and returns the bytes of results that a reduction leaves at
    /// the start of the workspace.
    ///
    /// # Safety
    /// `step` must describe a chunk of the operands that this computation was made for.
    unsafe fn enqueue(&self, step: &Step<'_>) -> Result<usize>;

    /// Takes a reduction's results, chunk after chunk in order.
    fn collect(&self, _plan: &Plan, _chunk: &Chunk, _results: &[f64]) {}
}

/// A chunk on the device.
pub(crate) struct Step<'a> {
    pub plan: &'a Plan,
    pub chunk: &'a Chunk,
    pub number: usize,
    pub lane: &'a Arc<Lane>,
    share: &'a Share,
    /// For each operand, the chunk's elements, dense.
    pub arrays: &'a [Address],
    pub ring: &'a Arc<Region>,
    /// The bytes of `ring` that are this slot's.
    pub slot: std::ops::Range<usize>,
    pub workspace: Address,
}

impl Step<'_> {
    pub fn constants(&self) -> Address {
        self.ring.address
    }

    /// The most threads for a kernel that can loop.
    pub fn most_in_grid(&self) -> usize {
        self.share.most_in_grid()
    }

    /// # Safety
    /// As for `Backend::enqueue`.
    pub unsafe fn launch(&self, launch: Launch) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { enqueue(self.lane, self.share, &Op::Launch(launch)) }
    }
}

/// # Safety
/// As for `Backend::enqueue`.
unsafe fn enqueue(lane: &Lane, share: &Share, op: &Op) -> Result<()> {
    let (backend, stream) = lane.enter()?;
    // A feeder with one slot has nothing to do meanwhile.
    let would_wait = share.streams == share.feeders;
    // SAFETY: the caller's promise.
    unsafe {
        if would_wait { backend.enqueue_or_run(stream, op) } else { backend.enqueue(stream, op) }
    }
}

/// A launch of a built-in kernel that takes one task, with `threads` threads.
pub(crate) fn task_launch<T: Copy>(
    device: &Device,
    kernel: Definition,
    task: T,
    threads: usize,
    block: u32,
) -> Result<Launch> {
    let parameters = Parameters::of(task)?;
    let function = device.function(&kernels::builtin(kernel), &parameters)?;
    Ok(Launch::line(function, threads, block, parameters))
}

/// What all of a job's feeders share.
struct Job<'a> {
    compute: &'a dyn Compute,
    queue: &'a Queue<'a>,
    progress: Option<&'a (dyn Fn(usize, usize) + Send + Sync)>,
}

/// What one slot has done.
#[derive(Default)]
struct Tally {
    units: usize,
    elements: usize,
    staged: usize,
    uploaded: usize,
    downloaded: usize,
}

/// One feeder's loop. It goes round its slots, and refills each as soon as it is free, so while
/// it waits for or copies one, its others are on the link or on the GPU.
fn work(job: &Job<'_>, slots: &mut [Slot<'_>]) {
    let mut idle_in_a_row = 0;
    for turn in (0..slots.len()).cycle() {
        let slot = &mut slots[turn];
        let finished = slot.finish(job);
        let refilled =
            finished.and_then(|()| match job.queue.take(slot.pace(), slot.tally.units) {
                Some((number, chunk)) => slot.start(job, number, chunk).map(|()| true),
                None => Ok(false),
            });
        // After an error the other slots still finish their chunks, which are then valid.
        let refilled = refilled.unwrap_or_else(|error| {
            job.queue.stop(Some(error));
            slot.abandon();
            false
        });
        idle_in_a_row = if refilled { 0 } else { idle_in_a_row + 1 };
        if idle_in_a_row == slots.len() {
            return;
        }
    }
}

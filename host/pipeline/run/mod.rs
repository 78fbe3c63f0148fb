//! Runs a plan. The loop is [`work`]; one chunk's journey is in [`slot`].

mod bell;
mod fork;
mod pool;
mod queue;
mod ring;
mod slot;
mod stage;
mod stopwatch;
mod streaming;

pub(crate) use pool::Pool;
pub(crate) use ring::Ring;

use super::operand::{Operand, job_shape};
use super::plan::{Chunk, Demands, Plan};
use super::{Pipeline, Report};
use crate::backend::{Address, DeviceInfo, Launch, Op, Parameters};
use crate::runtime::lane::Lane;
use crate::runtime::recorder::Origin;
use crate::runtime::region::{Region, Reservation};
use crate::sync::lock;
use crate::timeline::Timeline;
use crate::{Device, Error, Result, kernels};
use ndstream_kernels::__private::Definition;
use queue::Queue;
use slot::Slot;
use std::sync::{Arc, Mutex};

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
}

/// # Safety
/// As for `Backend::enqueue`.
pub(crate) unsafe fn enqueue(lane: &Lane, op: &Op) -> Result<()> {
    let (backend, stream) = lane.enter()?;
    // SAFETY: the caller's promise.
    unsafe { backend.enqueue(stream, op) }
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

/// What all of a job's workers share.
struct Job<'a> {
    compute: &'a dyn Compute,
    queue: Queue<'a>,
    progress: Option<&'a (dyn Fn(usize, usize) + Send + Sync)>,
}

/// What one slot has done.
#[derive(Default)]
struct Tally {
    elements: usize,
    staged: usize,
    uploaded: usize,
    downloaded: usize,
}

/// One worker's loop. It goes round its slots, and refills each as soon as it is free, so while
/// it waits for or copies one, its others are on the link or on the GPU.
fn work(job: &Job<'_>, slots: &mut [Slot<'_>]) {
    let mut idle_in_a_row = 0;
    for turn in (0..slots.len()).cycle() {
        let slot = &mut slots[turn];
        let finished = slot.finish(job);
        let refilled = finished.and_then(|()| match job.queue.take(slot.units_in_chunk()) {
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

/// Stops the other workers, unless this one gets to its end and forgets it. `thread::panicking`
/// would not do: it is also true throughout a job that a destructor runs.
struct StopOnPanic<'a, 'plan>(&'a Queue<'plan>);

impl Drop for StopOnPanic<'_, '_> {
    fn drop(&mut self) {
        self.0.stop(None);
    }
}

impl Pipeline {
    /// Runs `compute` over `operands`, and returns when no stream touches them any more.
    ///
    /// # Safety
    /// The operands' arrays must be borrowed for the whole call, and be those that `compute` expects.
    pub(super) unsafe fn execute(
        &mut self,
        operands: &[Operand],
        compute: &dyn Compute,
    ) -> Result<()> {
        self.report = Report { elements_by_device: vec![0; self.rings.len()], ..Report::default() };
        self.timeline = None;
        let (shape, demands) = (job_shape(operands)?, compute.demands());
        let layouts =
            operands.iter().map(|operand| operand.strides_over(&shape)).collect::<Result<_>>()?;
        let taking_part = self.rings_for(operands, &demands)?;
        let devices: Vec<&DeviceInfo> =
            taking_part.iter().map(|&ring| self.rings[ring].device.info()).collect();
        let recorded: Option<Vec<DeviceInfo>> =
            self.settings.record.then(|| devices.iter().copied().cloned().collect());
        taking_part.iter().try_for_each(|&ring| compute.load(&self.rings[ring].device))?;
        if shape.contains(&0) {
            self.timeline = recorded.map(|devices| Timeline::new(devices, Vec::new()));
            return Ok(());
        }

        let plan = Plan::new(&shape, operands, layouts, &demands, &self.settings, &devices)?;
        let on_device = operands.iter().filter_map(|operand| operand.on_device.clone());
        let _reserved: Vec<Reservation> =
            on_device.map(Reservation::take).collect::<Result<_>>()?;
        let mut origins = Vec::new();
        for (&ring, share) in taking_part.iter().zip(&plan.shares) {
            let ring = &mut self.rings[ring];
            ring.prepare(share, self.settings.record)?;
            // SAFETY: the caller's promise.
            self.report.uploaded_bytes +=
                unsafe { ring.upload_constants(share, demands.constants)? };
            origins.extend(self.settings.record.then(|| Origin::now(&ring.lanes[0])).transpose()?);
        }

        let job =
            Job { compute, queue: Queue::new(&plan), progress: self.settings.progress.as_deref() };
        let shares = plan.shares.iter().enumerate();
        let workers: Vec<(usize, usize)> = shares
            .flat_map(|(device, share)| (0..share.threads).map(move |thread| (device, thread)))
            .collect();
        let (rings, gathered) = (&self.rings, Mutex::new((&mut self.report, Vec::new())));
        self.pool.run(workers.len(), &|worker| {
            let ((device, thread), stop) = (workers[worker], StopOnPanic(&job.queue));
            let (ring, share) = (&rings[taking_part[device]], &plan.shares[device]);
            let own = (thread..share.streams).step_by(share.threads);
            // SAFETY: no other worker has these slots, the ring is prepared, and the caller vouches for the rest.
            let mut slots: Vec<Slot<'_>> = own
                .map(|index| unsafe { Slot::new(ring, &plan, &origins, device, index) })
                .collect();
            work(&job, &mut slots);
            std::mem::forget(stop);

            let (report, spans) = &mut *lock(&gathered);
            for Slot { tally, stopwatch, .. } in &mut slots {
                report.elements_by_device[taking_part[device]] += tally.elements;
                report.staged_bytes += tally.staged;
                report.uploaded_bytes += tally.uploaded;
                report.downloaded_bytes += tally.downloaded;
                spans.append(&mut stopwatch.spans);
            }
        })?;

        let spans = std::mem::take(&mut lock(&gathered).1);
        self.timeline = recorded.map(|devices| Timeline::new(devices, spans));
        self.report.streams = plan.shares.iter().map(|share| share.streams).sum();
        (self.report.threads, self.report.chunk_size) = (workers.len(), plan.chunk_size());
        self.report.chunks = job.queue.outcome()?;
        Ok(())
    }

    /// The devices that can reach all operands. A reduction takes one, so that its bits do not vary.
    fn rings_for(&self, operands: &[Operand], demands: &Demands<'_>) -> Result<Vec<usize>> {
        let homes = || {
            operands
                .iter()
                .filter_map(|operand| operand.on_device.as_ref())
                .map(|access| &access.region.device)
        };
        let able = (0..self.rings.len())
            .filter(|&ring| homes().all(|home| *home == self.rings[ring].device));
        let rings: Vec<usize> =
            able.take(if demands.reduction.is_some() { 1 } else { usize::MAX }).collect();
        if rings.is_empty() { Err(Error::WrongDevice { what: "array" }) } else { Ok(rings) }
    }
}

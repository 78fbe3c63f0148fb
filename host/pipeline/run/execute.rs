//! A job from call to return: choose its plan, prepare the rings, set the threads to work.

use super::crew::Crew;
use super::queue::Queue;
use super::slot::Slot;
use super::{Compute, Job, work};
use crate::backend::DeviceInfo;
use crate::pipeline::operand::{Operand, job_shape};
use crate::pipeline::plan::{Demands, Plan, Share};
use crate::pipeline::trials::Kind;
use crate::pipeline::{Pipeline, Report};
use crate::runtime::recorder::Origin;
use crate::runtime::region::Reservation;
use crate::sync::lock;
use crate::timeline::{Span, Timeline};
use crate::{Error, Result};
use std::sync::Mutex;
use std::time::Instant;

/// Stops the other feeders, unless this one gets to its end and forgets it. `thread::panicking`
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
    pub(in crate::pipeline) unsafe fn execute(
        &mut self,
        operands: &[Operand],
        compute: &dyn Compute,
    ) -> Result<()> {
        self.report = Report { elements_by_device: vec![0; self.rings.len()], ..Report::default() };
        self.timeline = None;
        let (shape, demands) = (job_shape(operands)?, compute.demands());
        let layouts =
            || operands.iter().map(|operand| operand.strides_over(&shape)).collect::<Result<_>>();
        let (checked, taking_part) = (layouts()?, self.rings_for(operands, &demands)?);
        let devices: Vec<&DeviceInfo> =
            taking_part.iter().map(|&ring| self.rings[ring].device.info()).collect();
        let recorded: Option<Vec<DeviceInfo>> =
            self.settings.record.then(|| devices.iter().copied().cloned().collect());
        taking_part.iter().try_for_each(|&ring| compute.load(&self.rings[ring].device))?;
        if shape.contains(&0) {
            self.timeline = recorded.map(|devices| Timeline::new(devices, Vec::new()));
            return Ok(());
        }

        let plan_with = |layouts: Vec<Vec<isize>>, zero_copy: bool| {
            Plan::new(&shape, operands, layouts, &demands, &self.settings, &devices, zero_copy)
        };
        let plan = plan_with(checked, false)?;
        // A timeline should show the copies.
        let trial = Kind::of(&plan, compute.name(), &demands).filter(|_| !self.settings.record);
        let zero_copy = trial.is_some_and(|kind| self.trials.wants_zero_copy(kind));
        let plan = if zero_copy { plan_with(layouts()?, true).unwrap_or(plan) } else { plan };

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

        let (began, queue) = (Instant::now(), Queue::new(&plan));
        // SAFETY: the rings are prepared, and the caller vouches for the rest.
        let spans =
            unsafe { self.run_threads(&plan, &queue, &taking_part, &origins, operands, compute)? };
        self.timeline = recorded.map(|devices| Timeline::new(devices, spans));
        self.report.chunks = queue.outcome()?;
        if let Some(kind) = trial {
            let time = began.elapsed().as_secs_f64() / plan.tiling.elements() as f64;
            self.trials.note(kind, self.report.zero_copy, time);
        }
        Ok(())
    }

    /// Empties `queue`, fills in the report, and returns what was recorded.
    ///
    /// # Safety
    /// As for `execute`, and the rings that are `taking_part` must be prepared for `plan`.
    unsafe fn run_threads(
        &mut self,
        plan: &Plan,
        queue: &Queue<'_>,
        taking_part: &[usize],
        origins: &[Origin],
        operands: &[Operand],
        compute: &dyn Compute,
    ) -> Result<Vec<Span>> {
        let shares = plan.shares.iter().enumerate();
        let feeders: Vec<(usize, usize)> = shares
            .flat_map(|(device, share)| (0..share.feeders).map(move |feeder| (device, feeder)))
            .collect();
        let helpers: usize = plan.shares.iter().map(|share| share.helpers).sum();
        let crew = Crew::new(feeders.len(), helpers, operands);
        let job = Job { compute, queue, progress: self.settings.progress.as_deref() };

        let (rings, gathered) = (&self.rings, Mutex::new((&mut self.report, Vec::new())));
        self.pool.run(feeders.len() + helpers, &|thread| {
            // Threads begin in order, so no helper waits for a feeder that has yet to get one.
            let Some(&(device, first)) = feeders.get(thread) else { return crew.help() };
            let (feeder, stop) = (crew.enlist(), StopOnPanic(queue));
            let (ring, share) = (&rings[taking_part[device]], &plan.shares[device]);
            let own = (first..share.streams).step_by(share.feeders);
            // SAFETY: no other feeder has these slots, and the caller vouches for the rest.
            let mut slots: Vec<Slot<'_>> = own
                .map(|index| unsafe { Slot::new(ring, plan, &feeder, origins, device, index) })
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
        self.report.zero_copy = plan.shares.iter().any(Share::is_zero_copy);
        self.report.streams = plan.shares.iter().map(|share| share.streams).sum();
        (self.report.threads, self.report.chunk_size) =
            (feeders.len() + helpers, plan.chunk_size());
        Ok(spans)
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

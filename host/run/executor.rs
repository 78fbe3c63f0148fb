//! A job from call to return: choose its plan, prepare the rings, and set the threads to work.

use super::feed::feed;
use super::program;
use super::queue::ChunkQueue;
use super::report::Report;
use super::ring::Ring;
use super::slot::{OnProgress, Run, Slot};
use super::tuner::{Kind, TransportTuner};
use crate::backend::DeviceInfo;
use crate::backend::cpu::cores;
use crate::job::{Job, Operand, Port, Program};
use crate::plan::{Machine, Plan, Settings, Transport};
use crate::runtime::device::recorder::TimeZero;
use crate::runtime::memory::region::Reservation;
use crate::sync::lock;
use crate::threads::{Pool, Team};
use crate::timeline::{Span, Timeline};
use crate::{Device, Error, Result};
use std::sync::Mutex;
use std::time::Instant;

/// Who watches a job. Neither changes its results.
#[derive(Default)]
pub(crate) struct Observers {
    pub record: bool,
    pub progress: Option<Box<OnProgress>>,
}

/// All that lasts from one job to the next.
pub(crate) struct Executor {
    settings: Settings,
    pub observers: Observers,
    /// One for each device.
    rings: Vec<Ring>,
    pool: Pool,
    tuner: TransportTuner,
    pub report: Report,
    pub timeline: Option<Timeline>,
}

/// Stops the other feeders, unless this one gets to its end and forgets it. `thread::panicking`
/// would not do: it is also true throughout a job that a destructor runs.
struct StopOnPanic<'a, 'plan>(&'a ChunkQueue<'plan>);

impl Drop for StopOnPanic<'_, '_> {
    fn drop(&mut self) {
        self.0.stop(None);
    }
}

impl Executor {
    /// There must be at least one device.
    pub fn new(devices: Vec<Device>, settings: Settings, observers: Observers) -> Self {
        Self {
            settings,
            observers,
            rings: devices.into_iter().map(Ring::new).collect(),
            pool: Pool::default(),
            tuner: TransportTuner::default(),
            report: Report::default(),
            timeline: None,
        }
    }

    pub fn first_device(&self) -> &Device {
        &self.rings[0].device
    }

    /// Runs `program` over `operands`, and returns when no stream touches them any more.
    ///
    /// # Safety
    /// The operands' arrays must be borrowed for the whole call, and be those that `program` expects.
    /// An accumulator must come last, be a row-major host array of `f64` that came by `&mut`, and go
    /// with a formula.
    pub unsafe fn execute(&mut self, operands: Vec<Operand>, program: Program<'_>) -> Result<()> {
        self.report = Report { elements_by_device: vec![0; self.rings.len()], ..Report::default() };
        self.timeline = None;
        let job = Job::new(operands, program)?;
        let taking_part = self.rings_for(&job)?;
        for &ring in &taking_part {
            program::load(&job.program, &self.rings[ring].device)?;
        }
        if job.domain.contains(&0) {
            self.keep_timeline(&taking_part, Vec::new());
            return Ok(());
        }
        let (plan, timed_as) = self.plan(&job, &taking_part)?;

        let on_device = job.ports.iter().filter_map(Port::on_device).cloned();
        let _reserved: Vec<Reservation> =
            on_device.map(Reservation::take).collect::<Result<_>>()?;
        let mut time_zeros = Vec::new();
        for (&ring, device_plan) in taking_part.iter().zip(&plan.devices) {
            let ring = &mut self.rings[ring];
            ring.prepare(device_plan, self.observers.record)?;
            // SAFETY: the caller's promise.
            self.report.uploaded_bytes +=
                unsafe { ring.upload_constants(device_plan, job.program.constants())? };
            if self.observers.record {
                time_zeros.push(TimeZero::now(&ring.trackers[0])?);
            }
        }

        let began = Instant::now();
        let queue = ChunkQueue::new(&plan);
        // SAFETY: the rings are prepared, and the caller vouches for the rest.
        let spans = unsafe { self.run_threads(&job, &plan, &queue, &taking_part, &time_zeros)? };
        self.keep_timeline(&taking_part, spans);
        self.report.chunks = queue.outcome()?;
        if let Some(kind) = timed_as {
            let time = began.elapsed().as_secs_f64() / plan.tiling.elements() as f64;
            self.tuner.note(kind, self.report.zero_copy, time);
        }
        Ok(())
    }

    /// The devices that can reach all ports. A job with an accumulator takes only one, so that its
    /// bits do not vary.
    fn rings_for(&self, job: &Job<'_>) -> Result<Vec<usize>> {
        let reaches_all = |&ring: &usize| {
            let mut on_device = job.ports.iter().filter_map(Port::on_device);
            on_device.all(|access| access.region.device == self.rings[ring].device)
        };
        let most = if job.accumulator().is_some() { 1 } else { usize::MAX };
        let rings: Vec<usize> = (0..self.rings.len()).filter(reaches_all).take(most).collect();
        if rings.is_empty() { Err(Error::WrongDevice { what: "array" }) } else { Ok(rings) }
    }

    /// The plan, and the kind of job that its time should be noted under, if it has a choice of
    /// transport.
    fn plan(&self, job: &Job<'_>, taking_part: &[usize]) -> Result<(Plan, Option<Kind>)> {
        let devices: Vec<&DeviceInfo> =
            taking_part.iter().map(|&ring| self.rings[ring].device.info()).collect();
        let machine = Machine { cores: cores(), devices: &devices };
        let plan_with = |transport: Transport| Plan::new(job, &self.settings, &machine, transport);

        let plan = plan_with(Transport::CopyEngines)?;
        // A recorded job keeps to the copy engines, so that its timeline shows the copies.
        let kind = Kind::of(job, &plan).filter(|_| !self.observers.record);
        if kind.is_some_and(|kind| self.tuner.wants_zero_copy(kind)) {
            return Ok((plan_with(Transport::ZeroCopy).unwrap_or(plan), kind));
        }
        Ok((plan, kind))
    }

    /// Empties `queue`, fills in the report, and returns what was recorded.
    ///
    /// # Safety
    /// As for `execute`, and the rings that are `taking_part` must be prepared for `plan`.
    unsafe fn run_threads(
        &mut self,
        job: &Job<'_>,
        plan: &Plan,
        queue: &ChunkQueue<'_>,
        taking_part: &[usize],
        time_zeros: &[TimeZero],
    ) -> Result<Vec<Span>> {
        let schedules = || plan.devices.iter().map(|device| &device.schedule);
        // Each feeder is a device's number, and the number of its own first slot there.
        let feeders: Vec<(usize, usize)> = schedules()
            .enumerate()
            .flat_map(|(device, schedule)| (0..schedule.feeders).map(move |slot| (device, slot)))
            .collect();
        let helpers: usize = schedules().map(|schedule| schedule.helpers).sum();
        let team = Team::new(feeders.len(), helpers, job.ports.iter().filter_map(Port::unmapped));
        let run =
            Run { job, plan, queue, time_zeros, progress: self.observers.progress.as_deref() };

        let rings = &self.rings;
        let gathered = Mutex::new((&mut self.report, Vec::new()));
        self.pool.run(feeders.len() + helpers, &|thread| {
            // Threads begin in order, so no helper waits for a feeder that has yet to get one.
            let Some(&(device, first)) = feeders.get(thread) else { return team.help() };
            let feeder = team.enlist();
            let stop = StopOnPanic(queue);
            let ring = &rings[taking_part[device]];
            let schedule = &plan.devices[device].schedule;
            let own = (first..schedule.streams).step_by(schedule.feeders);
            // SAFETY: no other feeder has these slots, and the caller vouches for the rest.
            let mut slots: Vec<Slot<'_>> =
                own.map(|index| unsafe { Slot::new(&run, ring, &feeder, device, index) }).collect();
            feed(queue, &mut slots);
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
        self.report.zero_copy =
            plan.devices.iter().any(|device| device.transport == Transport::ZeroCopy);
        self.report.streams = schedules().map(|schedule| schedule.streams).sum();
        self.report.threads = feeders.len() + helpers;
        self.report.chunk_size = plan.chunk_size();
        Ok(spans)
    }

    fn keep_timeline(&mut self, taking_part: &[usize], spans: Vec<Span>) {
        if self.observers.record {
            let devices = taking_part.iter().map(|&ring| self.rings[ring].device.info().clone());
            self.timeline = Some(Timeline::new(devices.collect(), spans));
        }
    }
}

//! Follows a job from call to return: chooses its plan, leases its memory, and sets the threads to
//! work.
//!
//! On each device the job has a *ring*: its slots, in memory that it leases from the engine.
//! *Feeders* are the threads that own slots and call the driver, and *helpers* are threads that
//! only share the feeders' copying. The *transport* is how bytes cross the link: by copy engines,
//! or by a zero-copy kernel. A *value* is a whole array that the engine keeps on a device, such as
//! an evaluation's intermediate result.

use super::arena::IfFull;
use super::device_state::{DeviceState, SLOT_BUDGET_DIVISOR};
use super::feed::feed;
use super::job_stream::JobStream;
use super::nesting::InsideJob;
use super::program;
use super::queue::ChunkQueue;
use super::report::{Outcome, Report};
use super::ring::Ring;
use super::slot::{JobRun, OnProgress, Slot};
use super::tuner::{JobClass, TransportTuner};
use crate::backend::cpu::cores;
use crate::backend::{DeviceInfo, pages};
use crate::chunking::{Machine, Plan, Settings, Transport};
use crate::codegen::{self, Compiled};
use crate::job::{Job, Port};
use crate::runtime::device::recorder::TimeZero;
use crate::runtime::memory::region::{Access, Reservation};
use crate::sync::{OnDrop, lock};
use crate::threads::{Caller, JobThreads, ThreadPool};
use crate::timeline::{Span, Timeline};
use crate::{Device, Error, Result};
use ndstream_kernels::builtin::pieces::Type;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

/// The state of an engine that lasts from one job to the next. Any number of jobs may use it at
/// once. The type is `pub` only because a sealed trait takes it.
pub struct Executor {
    settings: Settings,
    progress: Option<Box<OnProgress>>,
    /// The streams and memory that the engine keeps on each of its devices.
    device_states: Vec<DeviceState>,
    pool: ThreadPool,
    tuner: Mutex<TransportTuner>,
    /// The number of jobs that have begun to move data.
    begun: AtomicUsize,
    /// The number of jobs that have stopped moving data.
    ended: AtomicUsize,
}

/// The settings of one job, which add to the engine's settings.
#[derive(Clone, Copy, Default)]
pub(crate) struct JobOptions {
    /// Whether the job records a timeline.
    pub record: bool,
    /// The job's context, if it is one step of an evaluation. An evaluation keeps to one device.
    pub step: Option<EvalStep>,
}

/// What a job must know of the evaluation of which it is a step.
#[derive(Clone, Copy)]
pub(crate) struct EvalStep {
    /// The index of the evaluation's device among the engine's devices.
    pub device_index: usize,
    /// The bytes of the budget that the evaluation holds.
    pub reserved: usize,
    /// The elements of the earlier steps, and the elements of all steps. With a total of 0, the job
    /// reports no progress.
    pub progress: (usize, usize),
    /// The number of evaluations that are meant to run at the same time.
    pub concurrency: usize,
}

impl JobOptions {
    fn concurrency(self) -> usize {
        self.step.map_or(1, |step| step.concurrency)
    }
}

impl Executor {
    /// Creates an executor. There must be at least one device.
    pub(crate) fn new(
        devices: Vec<Device>,
        settings: Settings,
        progress: Option<Box<OnProgress>>,
    ) -> Self {
        Self {
            device_states: devices
                .into_iter()
                .map(|device| DeviceState::new(device, &settings))
                .collect(),
            settings,
            progress,
            pool: ThreadPool::default(),
            tuner: Mutex::default(),
            begun: AtomicUsize::new(0),
            ended: AtomicUsize::new(0),
        }
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Returns the bytes that each stream of a job is sure to have, even if values take all of the
    /// budget that they may.
    pub(crate) fn least_slot_bytes(&self) -> usize {
        let streams: usize = self.settings.streams.or(self.settings.threads).unwrap_or(1);
        self.settings
            .budget
            .map_or(usize::MAX, |budget: usize| budget / SLOT_BUDGET_DIVISOR / streams)
    }

    pub(crate) fn device_states(&self) -> &[DeviceState] {
        &self.device_states
    }

    /// Returns the index of the device that holds this memory, or 0 if `access` is `None`.
    pub(crate) fn device_index_of(&self, access: Option<&Access>) -> Result<usize> {
        let holds = |device_state: &DeviceState| {
            access.is_none_or(|access| access.region.device == device_state.device)
        };
        self.device_states.iter().position(holds).ok_or(Error::WrongDevice { what: "array" })
    }

    /// Returns whether host arrays must cross a link to the device at this position.
    pub fn has_link(&self, device_index: usize) -> bool {
        self.settings().always_stage
            || !self.device_states[device_index].device.info().shares_host_memory()
    }

    /// Returns the compute capability for which kernels are chosen on the device with this index, if that is a GPU.
    pub(crate) fn capability(&self, device_index: usize) -> Option<(u32, u32)> {
        let own: (u32, u32) =
            self.device_states[device_index].device.info().compute_capability()?;
        Some(own.min(self.settings.most_capability.unwrap_or(own)))
    }

    pub(crate) fn reports_progress(&self) -> bool {
        self.progress.is_some()
    }

    pub(crate) fn first_device(&self) -> &Device {
        &self.device_states[0].device
    }

    /// Returns the outcome of a job that has done nothing yet.
    pub(crate) fn blank_outcome(&self) -> Outcome {
        let elements_by_device = vec![0; self.device_states.len()];
        Outcome { report: Report { elements_by_device, ..Report::default() }, ..Outcome::default() }
    }

    /// Runs `job`, and returns when no stream touches its arrays any more. If there is a
    /// `job_stream`, the job may instead be enqueued there. A job that cannot join the stream first
    /// waits for the jobs on that stream.
    ///
    /// # Safety
    /// The ports' arrays must be the ones that the program expects, and stay borrowed until the job
    /// has ended.
    pub(crate) unsafe fn execute(
        &self,
        job: &Job<'_>,
        options: JobOptions,
        job_stream: Option<&mut JobStream<'_>>,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let (report, has_timeline) = (&mut outcome.report, options.record);
        let taking_part = self.device_indices_for(job, options)?;
        let device_states = || taking_part.iter().map(|&number| &self.device_states[number]);
        let timeline = |spans: Vec<Span>| {
            has_timeline.then(|| {
                Timeline::new(
                    device_states().map(|state| state.device.info().clone()).collect(),
                    spans,
                )
                .light_if(codegen::is_light(job))
                .with_store(job.has_store())
            })
        };
        device_states()
            .try_for_each(|device_state| program::load(&job.program, &device_state.device))?;
        if job.domain.contains(&0) {
            outcome.timeline = timeline(Vec::new());
            return Ok(());
        }
        let devices: Vec<&DeviceInfo> =
            device_states().map(|device_state| device_state.device.info()).collect();
        let (plan, tuner_class) = self.plan(job, &devices, options)?;

        let on_each = || device_states().zip(&plan.devices);
        let compile = |(device_state, device_plan): (&DeviceState, _)| {
            Compiled::new(job, &plan.tiling, device_plan, &device_state.device)
        };
        let mut compiled: Vec<Option<Compiled<'_>>> =
            on_each().map(compile).collect::<Result<_>>()?;
        compiled.iter().flatten().try_for_each(Compiled::compile_ahead)?;

        if let Some(job_stream) = job_stream {
            // The job cannot join the stream on the CPU device, which needs the job's threads, nor
            // if a timeline or a progress callback needs to see the job end.
            let is_watched = has_timeline || self.reports_progress();
            let joins =
                !is_watched && !devices[0].shares_host_memory() && JobStream::accepts(job, &plan);
            if let Some(compiled) = compiled[0].take_if(|_| joins) {
                (report.chunks, report.streams, report.threads, report.chunk_size) =
                    (1, 1, 1, plan.chunk_size());
                report.elements_by_device[taking_part[0]] = plan.tiling.elements();
                // SAFETY: `JobStream::accepts` has returned true for the job, and `execute`
                // requires its arrays to be the expected ones and to stay borrowed until it has
                // ended.
                report.compiled =
                    unsafe { job_stream.enqueue(job, &plan, compiled, self.if_full())? };
                return Ok(());
            }
            job_stream.wait()?;
        }
        let on_device = job.ports.iter().filter_map(Port::on_device).cloned();
        // The slots' streams do not record their accesses, so the job reserves its device arrays,
        // which keeps conflicting work out until the job returns.
        let _reserved: Vec<Reservation> =
            on_device.map(Reservation::take).collect::<Result<_>>()?;
        // The idle blocks of values count against the budget, so they are freed before the slots
        // take their memory. An evaluation has already done that in `DeviceState::reserve`.
        if options.step.is_none() {
            device_states()
                .filter(|state| state.values.has_budget())
                .for_each(|state| _ = state.values.pool.trim(0));
        }
        let (mut rings, mut time_zeros) = (Vec::new(), Vec::new());
        for ((device_state, device_plan), compiled) in on_each().zip(compiled) {
            let ring =
                Ring::new(device_state, &plan.tiling, device_plan, compiled, self.if_full())?;
            // SAFETY: the ring was just made for `device_plan`, and `execute` requires the job's
            // arrays to be borrowed.
            report.uploaded_bytes += unsafe { ring.upload_constants(device_plan, job)? };
            rings.push(ring);
            if has_timeline {
                let streams = device_state.timed_streams(device_plan.stream_plan.streams)?;
                time_zeros.push(TimeZero::now(&streams.each[0].tracker)?);
            }
        }

        // SAFETY: `execute` requires the job's arrays to be borrowed, and no chunk has started.
        unsafe { self.prepare_pages(job) };
        // The pool would have threads for only one job, so it grows for the jobs that run side by
        // side. Each job's caller is one of that job's threads.
        if options.concurrency() > 1 {
            let stream_plans = plan.devices.iter().map(|device| &device.stream_plan);
            let threads: usize =
                stream_plans.map(|streams| streams.feeders + streams.helpers).sum();
            self.pool.grow(((threads - 1) * options.concurrency()).min(cores()))?;
        }
        let (began, earlier_jobs) = (Instant::now(), self.begun.fetch_add(1, Relaxed));
        let began_alone = self.ended.load(Relaxed) == earlier_jobs;
        let _end = OnDrop(|| _ = self.ended.fetch_add(1, Relaxed));
        let queue = ChunkQueue::new(&plan);
        let progress = self.progress.as_ref().map(|on_progress| {
            move |done: usize, total: usize| match options.step {
                Some(EvalStep { progress: (_, 0), .. }) => {}
                Some(EvalStep { progress: (before, all), .. }) => {
                    on_progress(before.saturating_add(done), all)
                }
                None => on_progress(done, total),
            }
        });
        let run = JobRun {
            job,
            plan: &plan,
            queue: &queue,
            time_zeros: &time_zeros,
            progress: progress.as_ref().map(|on_progress| on_progress as _),
        };
        // SAFETY: the rings were made for the plan, and `execute` requires the job's arrays to be
        // the expected ones and to stay borrowed.
        outcome.timeline =
            timeline(unsafe { self.run_threads(&run, &rings, &taking_part, report)? });
        outcome.time_zero = time_zeros.first().map(|zero| zero.instant);
        report.compiled =
            rings.iter().flat_map(|ring| &ring.compiled).map(Compiled::new_kernels).sum();
        report.chunks = queue.outcome()?;
        // The time of a job that shared the link says nothing about its transport.
        if let Some(class) =
            tuner_class.filter(|_| began_alone && self.begun.load(Relaxed) == earlier_jobs + 1)
        {
            let time = began.elapsed().as_secs_f64() / plan.tiling.elements() as f64;
            lock(&self.tuner).note(class, report.zero_copy, time);
        }
        Ok(())
    }

    /// Asks for huge pages in each output that the operating system has not yet backed with
    /// physical pages. `Port::unmapped` names such memory, and has nothing to do with CUDA's mapped
    /// memory. Helpers fault in a write-only output while the job runs, but an output that is also
    /// read needs its pages before the first read.
    ///
    /// # Safety
    /// The job's arrays must be borrowed, and nothing may use them yet.
    unsafe fn prepare_pages(&self, job: &Job<'_>) {
        for port in &job.ports {
            let Some(untouched) = port.unmapped() else { continue };
            pages::prefer_huge(&untouched);
            if port.reads {
                // SAFETY: the port is an output without gaps, so the job's exclusive borrow covers
                // every byte of `untouched`, and nothing uses it yet.
                unsafe { pages::touch(&untouched, self.settings.threads.unwrap_or(cores())) };
            }
        }
    }

    /// Returns the indices of the devices that can reach all ports. A step of an evaluation takes
    /// only one device, so that the bits of its results do not vary.
    fn device_indices_for(&self, job: &Job<'_>, options: JobOptions) -> Result<Vec<usize>> {
        let reaches_all = |&number: &usize| {
            let mut on_device = job.ports.iter().filter_map(Port::on_device);
            on_device.all(|access| access.region.device == self.device_states[number].device)
        };
        let candidates = options
            .step
            .map_or(0..self.device_states.len(), |step| step.device_index..step.device_index + 1);
        let numbers: Vec<usize> = candidates.filter(reaches_all).collect();
        if numbers.is_empty() { Err(Error::WrongDevice { what: "array" }) } else { Ok(numbers) }
    }

    /// Plans a job. If the job has a choice of transport, this also returns the class under which
    /// the tuner notes the job's time. Only such jobs follow the tuner, so a reduction's bits never
    /// depend on timing.
    pub(crate) fn plan(
        &self,
        job: &Job<'_>,
        devices: &[&DeviceInfo],
        options: JobOptions,
    ) -> Result<(Plan, Option<JobClass>)> {
        let machine = Machine { cores: cores(), concurrency: options.concurrency(), devices };
        let device_state = &self.device_states[options.step.map_or(0, |step| step.device_index)];
        let value_bytes =
            device_state.values.persisted() + options.step.map_or(0, |step| step.reserved);
        let budget = self
            .settings
            .budget
            .map(|budget| budget.saturating_sub(value_bytes).max(budget / SLOT_BUDGET_DIVISOR));
        // An evaluation's intermediate values may be wider than any element that the user sees, so
        // a chunk must have room for `Moments`, the state of a variance, and for any wider state that the job has.
        let least = if options.step.is_some() { Type::Moments.size().max(job.widest()) } else { 0 };
        let chunk_size = self.settings.chunk_size.map(|bytes| bytes.max(least));
        let denied_to_slots: usize = self.settings.budget.unwrap_or(0) - budget.unwrap_or(0);
        let settings = Settings { budget, held: denied_to_slots, chunk_size, ..self.settings };
        let plan_with = |transport: Transport| Plan::new(job, &settings, &machine, transport);

        let plan = plan_with(Transport::CopyEngines)?;
        // A recorded job keeps to the copy engines, so that its timeline shows the copies.
        let class = JobClass::of(job, &plan).filter(|_| !options.record);
        if class.is_some_and(|class| lock(&self.tuner).wants_zero_copy(class)) {
            return Ok((plan_with(Transport::ZeroCopy).unwrap_or(plan), class));
        }
        Ok((plan, class))
    }

    /// Returns a number that identifies this executor.
    fn address(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    /// Decides what a job does when memory is short. A job inside another must not wait, because
    /// the outer job may be what holds the memory.
    pub(super) fn if_full(&self) -> IfFull {
        match self.settings.budget {
            None if InsideJob::any() => IfFull::Exceed,
            Some(_) if InsideJob::is(self.address()) => IfFull::GiveUp,
            _ => IfFull::Wait,
        }
    }

    /// Runs all chunks in the queue, fills in the report, and returns the spans that were recorded.
    ///
    /// # Safety
    /// The ports' arrays must be the ones that the program expects, and stay borrowed until this
    /// returns. `rings` must have been made for the run's plan.
    unsafe fn run_threads(
        &self,
        run: &JobRun<'_>,
        rings: &[Ring<'_>],
        taking_part: &[usize],
        report: &mut Report,
    ) -> Result<Vec<Span>> {
        let &JobRun { job, plan, queue, time_zeros, .. } = run;
        let stream_plans = || plan.devices.iter().map(|device| &device.stream_plan);
        // Each feeder is a pair: the index of its device, and the index of its first slot on that
        // device.
        let feeders: Vec<(usize, usize)> = stream_plans()
            .enumerate()
            .flat_map(|(device, stream_plan)| {
                (0..stream_plan.feeders).map(move |slot| (device, slot))
            })
            .collect();
        let helpers: usize = stream_plans().map(|stream_plan| stream_plan.helpers).sum();
        let untouched = job.ports.iter().filter(|port| !port.reads).filter_map(Port::unmapped);
        let job_threads = JobThreads::new(feeders.len(), helpers, untouched);
        report.zero_copy = rings.iter().zip(&plan.devices).any(|(ring, device)| {
            device.transport == Transport::ZeroCopy && ring.device_state.device.info().has_zero_copy
        });
        report.streams = stream_plans().map(|stream_plan| stream_plan.streams).sum();
        report.threads = feeders.len() + helpers;
        report.chunk_size = plan.chunk_size();

        let gathered = Mutex::new((report, Vec::new()));
        let work = |thread: usize| {
            // Threads begin in order, so no helper waits for a feeder that has yet to get a thread.
            let Some(&(device, first_slot)) = feeders.get(thread) else {
                return job_threads.help();
            };
            let feeder = job_threads.register_feeder();
            if thread > 0 && queue.is_over() {
                return;
            }
            let (ring, stream_plan) = (&rings[device], &plan.devices[device].stream_plan);
            let slot_indices = (first_slot..stream_plan.streams).step_by(stream_plan.feeders);
            let streams = if time_zeros.is_empty() {
                ring.device_state.streams(slot_indices.len())
            } else {
                ring.device_state.timed_streams(slot_indices.len())
            };
            let streams = match streams {
                Ok(streams) => streams,
                Err(error) => return queue.stop(Some(error)),
            };
            // SAFETY: no other feeder has these slots or streams, the queue gives out each chunk
            // once, and `run_threads` requires the arrays to stay borrowed.
            let slot =
                |(index, stream)| unsafe { Slot::new(run, ring, stream, &feeder, device, index) };
            let mut slots: Vec<Slot<'_>> = slot_indices.zip(&streams.each).map(slot).collect();

            // A panic stops the other feeders. The guard does not ask `thread::panicking`, because
            // that is also true throughout a job that a destructor runs during a panic.
            let (stop, _inside) = (OnDrop(|| queue.stop(None)), InsideJob::enter(self.address()));
            if let Err(error) = ring.device_state.device.in_context(|| feed(queue, &mut slots)) {
                queue.stop(Some(error));
            }
            std::mem::forget(stop);

            let (report, spans) = &mut *lock(&gathered);
            for Slot { tally, stopwatch, .. } in &mut slots {
                report.elements_by_device[taking_part[device]] += tally.elements;
                report.staged_bytes += tally.staged;
                report.uploaded_bytes += tally.uploaded;
                report.downloaded_bytes += tally.downloaded;
                spans.append(&mut stopwatch.spans);
            }
        };
        // A large job's helpers fill the cores. With a second caller beside them, some thread would
        // be descheduled in the middle of a copy that others wait for. So the second caller sleeps,
        // and leaves its job to the pool. A caller inside another job cannot sleep, because that
        // job may have all of the pool's threads.
        let is_alone = self.begun.load(Relaxed) == self.ended.load(Relaxed) + 1;
        let caller = if is_alone || helpers < cores().div_ceil(2) || InsideJob::any() {
            Caller::Works
        } else {
            Caller::Sleeps
        };
        self.pool.run(feeders.len() + helpers, &work, caller)?;
        Ok(std::mem::take(&mut lock(&gathered).1))
    }
}

//! Carries out a schedule. Each step that moves or computes anything becomes one or more jobs.

use super::file_reads::{Cache, FileRead, file_reads};
use super::file_walks::PartId;
use super::file_writes::FileWriters;
use super::kernel_jobs::{KernelRunner, cells, run_cell};
use super::memory;
use super::plan::{EvalPlan, goals_for};
use super::rehearse::{Circumstances, Finding, Rehearsed};
use super::reuse;
use crate::codegen::{Module, while_compiling};
use crate::fuse::{ArrayId, Goal, PlannedArray, PlannedKernel};
use crate::graph::{Bounds, Checkpoints, IndexMap, Runner, Value, copy_job, elements, placed};
use crate::job::{Job, Operand, with_checks};
use crate::run::{self, Executor, JobOptions, JobStream, Outcome, ReservedBytes};
use crate::schedule::{Limits, Schedule, Step, with_row_folds};
use crate::timeline::Timeline;
use crate::{Error, Result};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// If the device is fuller than it seemed, an evaluation tries again with less room, down to this.
const LEAST_ROOM: usize = 16 << 20;

#[derive(Clone, Copy)]
pub(crate) struct EvalOptions {
    /// Whether the evaluation records a timeline.
    pub record: bool,
    /// Whether the evaluation may return while the device still works on arrays that it owns.
    pub returns_early: bool,
    /// How many evaluations like this one are meant to run side by side.
    pub concurrency: usize,
}

impl EvalOptions {
    pub const PLAIN: Self = Self { record: false, returns_early: false, concurrency: 1 };
}

/// Writes each value to its target.
///
/// # Safety
/// The values' sources must still be borrowed. Each target must have its value's shape and type, and
/// nothing else may use it until this returns.
pub(crate) unsafe fn evaluate(
    executor: &Executor,
    values: &[Value],
    targets: &[Operand],
    options: EvalOptions,
    outcome: &mut Outcome,
) -> Result<()> {
    let goals: Vec<Goal> = goals_for(values, targets);
    let mut most_room: usize = usize::MAX;
    loop {
        let with_less_room = |limits: Limits| Limits { room: limits.room.min(most_room), ..limits };
        let (plan, mut bindings) = reuse::reuse_or_plan(executor, &goals, targets, with_less_room)?;
        let mut own: Option<Rehearsed> = None;
        let rehearsed: &mut Option<Rehearsed> =
            bindings.as_mut().map_or(&mut own, |bindings| &mut bindings.rehearsed);
        // SAFETY: the sources are borrowed, and the plan was made for these targets.
        let result: Result<()> =
            unsafe { carry_out(executor, &plan, rehearsed, targets, options, outcome) };
        let can_use_less: bool =
            executor.settings().budget.is_none() && plan.schedule.peak > LEAST_ROOM;
        match result {
            Err(error) if error.is_out_of_memory() && can_use_less => {
                most_room = plan.schedule.peak / 2
            }
            // How far one job got says nothing about the evaluation's results.
            Err(Error::Interrupted { cause, .. }) => return Err(*cause),
            result => {
                if let Some(bindings) = bindings {
                    reuse::keep(plan.schedule, bindings);
                }
                return result;
            }
        }
    }
}

/// Replays the plan if that is possible, and otherwise runs its jobs one by one. `rehearsed` is what an earlier evaluation
/// with the same schedule has left, if there was one.
///
/// # Safety
/// The sources must be borrowed, and `targets` be those that the plan was made for.
unsafe fn carry_out(
    executor: &Executor,
    plan: &EvalPlan,
    rehearsed: &mut Option<Rehearsed>,
    targets: &[Operand],
    options: EvalOptions,
    outcome: &mut Outcome,
) -> Result<()> {
    let circumstances: Circumstances<'_> = Circumstances {
        executor,
        plan,
        targets,
        is_recorded: options.record,
        concurrency: options.concurrency,
    };
    let modules: Vec<Arc<Module>> = match circumstances.rehearse_unless(rehearsed) {
        // SAFETY: the replay was rehearsed in the same circumstances, whose arrays are borrowed.
        Some(Finding::Replay(replay)) => unsafe {
            *outcome = Outcome::default();
            return circumstances.replay(replay, options.returns_early, &mut outcome.report);
        },
        Some(Finding::Jobs(modules)) => std::mem::take(modules),
        None => Vec::new(),
    };
    let is_gpu: bool = executor.device_states()[plan.device].device.info().is_gpu();
    let joined: Option<Schedule> =
        (!is_gpu).then(|| with_row_folds(&plan.schedule, plan.limits)).flatten();
    let joined: Option<EvalPlan> = joined.map(|schedule: Schedule| EvalPlan { schedule, ..*plan });
    let plan: &EvalPlan = joined.as_ref().unwrap_or(plan);
    let (result, compiled): (Result<()>, usize) = while_compiling(modules.iter(), || {
        let evaluation: Evaluation<'_> = Evaluation::new(executor, plan, options, outcome);
        let stores = plan.schedule.arrays.iter().flat_map(PlannedArray::stores);
        // SAFETY: the sources are borrowed, and the plan was made for these targets.
        with_checks(stores, || unsafe { evaluation.run(targets) })
    });
    outcome.report.compiled += compiled;
    result
}

/// The elements that a step counts for in reports of progress.
fn counted_elements(schedule: &Schedule, step: &Step) -> usize {
    match step {
        Step::Run(kernel, bounds) => schedule.kernels[*kernel].counted_elements(bounds),
        Step::Load(_, bounds) | Step::Spill { bounds, .. } => elements(bounds),
        Step::Pass(_) | Step::Allocate(..) | Step::Free(_) => 0,
    }
}

/// An evaluation that is under way.
///
/// Its `unsafe` methods all rest on the same facts: the sources are borrowed, the targets are its own,
/// and the schedule allocates and writes each box before any step reads it.
struct Evaluation<'a> {
    executor: &'a Executor,
    plan: &'a EvalPlan,
    /// This field is dropped first, so it waits for its jobs while the memory below is still there.
    job_stream: JobStream<'a>,
    reserved: ReservedBytes<'a>,
    /// What each job is told about the evaluation that it is a part of.
    context: run::EvalStep,
    options: EvalOptions,
    outcome: &'a mut Outcome,
    /// Where each array is stored, unless it is a temporary.
    stored: Vec<Option<Operand>>,
    /// The caches through which the pass that is under way reads files.
    files: FxHashMap<PartId, Cache>,
    /// The box that the device holds of each array, and the bytes of that box.
    allocated: Vec<Option<(Operand, usize)>>,
    /// The bytes of all boxes that the device holds.
    held_bytes: usize,
    /// The bytes of boxes that have been freed, but that unfinished jobs may still use.
    retired_bytes: usize,
}

impl<'a> Evaluation<'a> {
    /// Waits until the device has room for the plan, and starts `outcome` afresh.
    fn new(
        executor: &'a Executor,
        plan: &'a EvalPlan,
        options: EvalOptions,
        outcome: &'a mut Outcome,
    ) -> Self {
        let (schedule, device_state) = (&plan.schedule, &executor.device_states()[plan.device]);
        if options.record {
            // The timeline would otherwise show a wait for earlier work.
            device_state.wait_for_detached();
        }
        *outcome = executor.blank_outcome();
        outcome.timeline = options
            .record
            .then(|| Timeline::new(vec![device_state.device.info().clone()], Vec::new()));
        let counts = schedule.steps.iter().map(|step: &Step| counted_elements(schedule, step));
        Self {
            executor,
            plan,
            job_stream: JobStream::new(device_state),
            reserved: device_state.reserve(schedule.peak),
            context: run::EvalStep {
                device_index: plan.device,
                reserved: schedule.peak,
                progress: (0, counts.fold(0, usize::saturating_add)),
                concurrency: options.concurrency,
            },
            options,
            outcome,
            stored: Vec::new(),
            files: FxHashMap::default(),
            allocated: vec![None; schedule.arrays.len()],
            held_bytes: 0,
            retired_bytes: 0,
        }
    }

    /// # Safety
    /// The sources must be borrowed, and `targets` be those that the plan was made for.
    unsafe fn run(mut self, targets: &[Operand]) -> Result<()> {
        let Schedule { arrays, kernels, steps, spilled, .. } = &self.plan.schedule;
        self.stored = arrays
            .iter()
            .map(|array: &PlannedArray| memory::stored(array, targets))
            .collect::<Result<_>>()?;
        for (array, bounds) in spilled {
            self.stored[*array] = Some(memory::in_temporary_file(&arrays[*array], bounds)?);
        }
        let budget: Option<usize> = self.executor.settings().budget;
        let writers: FileWriters = FileWriters::new(arrays, &mut self.stored, budget);
        let mut passes = file_reads(&self.plan.schedule, targets, budget).into_iter();
        for step in steps {
            let done: usize =
                self.context.progress.0.saturating_add(counted_elements(&self.plan.schedule, step));
            match step {
                Step::Pass(_) => {
                    self.files.clear();
                    writers.finish()?;
                    let cache = |(part, read): (PartId, FileRead)| {
                        Some((part, read.cache(self.stored[part.0].as_ref()?.store.as_ref())?))
                    };
                    self.files = passes.next().into_iter().flatten().filter_map(cache).collect();
                }
                Step::Allocate(array, bounds) => self.allocate(*array, bounds)?,
                Step::Free(array) => {
                    let bytes: usize = self.allocated[*array].take().map_or(0, |(_, bytes)| bytes);
                    self.held_bytes -= bytes;
                    self.retired_bytes += bytes;
                }
                // SAFETY: the step before has allocated the box.
                Step::Load(array, bounds) => unsafe { self.load(*array, bounds)? },
                // SAFETY: earlier steps have written what the kernel reads, and allocated its outputs.
                Step::Run(kernel, bounds) => unsafe { self.run_kernel(&kernels[*kernel], bounds)? },
                Step::Spill { from, to, bounds } => {
                    let job: Job<'_> =
                        self.copy_box(*to, self.operand(*from), self.operand(*to), bounds)?;
                    // SAFETY: a kernel has just written the box, and the file was made to hold it.
                    unsafe { self.execute(job)? }
                }
            }
            self.context.progress.0 = done;
        }
        self.files.clear();
        writers.finish()?;
        if self.options.returns_early {
            self.job_stream.leave_running()
        } else {
            self.job_stream.wait()
        }
    }

    fn allocate(&mut self, array: ArrayId, bounds: &Bounds) -> Result<()> {
        let planned: &PlannedArray = &self.plan.schedule.arrays[array];
        let bytes: usize = planned.bytes(bounds);
        let slack: usize =
            if self.executor.settings().budget.is_some() { 0 } else { memory::SLACK };
        if self.job_stream.is_idle()
            || self.held_bytes + self.retired_bytes + bytes > self.plan.schedule.peak + slack
        {
            self.job_stream.wait()?;
            self.retired_bytes = 0;
        }
        let memory = self.reserved.allocate(bytes, self.held_bytes + self.retired_bytes)?;
        self.held_bytes += bytes;
        self.allocated[array] = Some((memory::on_device(planned, bounds, memory), bytes));
        Ok(())
    }

    fn cached(&self, part: PartId) -> Option<&Operand> {
        if let Some(Cache::OfArray(operand)) = self.files.get(&part) { Some(operand) } else { None }
    }

    /// The job that copies a box between two places that hold `array`.
    fn copy_box(
        &self,
        array: ArrayId,
        from: &Operand,
        to: &Operand,
        bounds: &Bounds,
    ) -> Result<Job<'static>> {
        let PlannedArray { shape, dtype, .. } = &self.plan.schedule.arrays[array];
        let all: IndexMap = IndexMap::identity(shape);
        copy_job(*dtype, placed(from, &all, bounds), placed(to, &all, bounds))
    }

    /// Copies a box of a source or of a spilled array to the device.
    ///
    /// # Safety
    /// The box must have been allocated, and its elements exist where the array is stored.
    unsafe fn load(&mut self, array: ArrayId, bounds: &Bounds) -> Result<()> {
        let planned: &PlannedArray = &self.plan.schedule.arrays[array];
        for (number, part) in planned.split_by_part(bounds) {
            let stored: Option<&Operand> =
                planned.parts().nth(number).or(self.stored[array].as_ref());
            let from: &Operand =
                self.cached((array, number)).or(stored).expect("the array is stored");
            let job: Job<'_> = self.copy_box(array, from, self.operand(array), &part)?;
            // SAFETY: `part` lies within both the rows that `from` holds and the allocated box.
            unsafe { self.execute(job)? };
        }
        Ok(())
    }

    /// # Safety
    /// What the kernel reads on `bounds` must have been written, and what it writes be allocated.
    unsafe fn run_kernel(&mut self, kernel: &PlannedKernel, bounds: &Bounds) -> Result<()> {
        cells(self.plan, kernel, bounds).try_for_each(|(cell, kernel)| {
            if let Some(job) = self.checkpoint_job(&kernel, &cell)? {
                // SAFETY: the kernel keeps its checkpoints alive, and the carry has been allocated.
                unsafe { self.execute_uncounted(job)? };
            }
            // SAFETY: each cell lies within `bounds`, and reads only what the whole kernel reads there.
            unsafe { run_cell(self, &kernel, &cell) }
        })
    }

    /// If `bounds` start at a checkpoint of the kernel's scan, the job that copies that to the carry.
    fn checkpoint_job(
        &self,
        kernel: &PlannedKernel,
        bounds: &Bounds,
    ) -> Result<Option<Job<'static>>> {
        let (Some(Checkpoints { starts, carries, .. }), Some(carry)) =
            (kernel.checkpoints.as_deref(), &kernel.carry)
        else {
            return Ok(None);
        };
        let start: usize = bounds[kernel.folded[0]].start;
        let Some(number) = starts.iter().position(|&saved: &usize| saved == start && start > 0)
        else {
            return Ok(None);
        };
        let mut saved: Operand = carries.clone();
        saved.address +=
            number * saved.strides.pop().expect("the checkpoints have an axis") as usize;
        self.copy_box(carry.array, &saved, self.operand(carry.array), &carry.written_box(bounds))
            .map(Some)
    }

    /// # Safety
    /// The job must meet the conditions of [`Runner::execute`].
    unsafe fn execute_with(&mut self, job: Job<'_>, context: run::EvalStep) -> Result<()> {
        let mut outcome: Outcome = self.executor.blank_outcome();
        let job_options: JobOptions =
            JobOptions { record: self.options.record, step: Some(context) };
        // SAFETY: the ports suit the program. A job outlasts this call only if all of its arrays are on
        // the device, and then the job stream keeps those alive.
        let result: Result<()> = unsafe {
            self.executor.execute(&job, job_options, Some(&mut self.job_stream), &mut outcome)
        };
        self.outcome.append(outcome);
        result
    }
}

impl KernelRunner for Evaluation<'_> {
    fn executor(&self) -> &Executor {
        self.executor
    }

    fn cached_view(&self, array: ArrayId) -> Option<&Operand> {
        if let Some(Cache::OfView(view)) = self.files.get(&(array, 0)) { Some(view) } else { None }
    }

    /// An array is in its box on the device if it has one, or else where it is stored.
    fn operand(&self, array: ArrayId) -> &Operand {
        let allocated: Option<&Operand> =
            self.allocated[array].as_ref().map(|(operand, _)| operand);
        allocated
            .or_else(|| self.cached((array, 0)))
            .or(self.stored[array].as_ref())
            .expect("a temporary is allocated before it is used")
    }
}

impl Runner for Evaluation<'_> {
    fn has_link(&self) -> bool {
        self.plan.limits.has_link
    }

    fn capability(&self) -> Option<(u32, u32)> {
        self.executor.capability(self.context.device_index)
    }

    fn staging_bytes(&self) -> usize {
        self.executor.settings().limits()[1]
    }

    unsafe fn execute(&mut self, job: Job<'_>) -> Result<()> {
        let context: run::EvalStep = self.context;
        self.context.progress.0 += job.domain.iter().product::<usize>();
        // SAFETY: this method asks the same of the job as `execute_with` does.
        unsafe { self.execute_with(job, context) }
    }

    unsafe fn execute_uncounted(&mut self, job: Job<'_>) -> Result<()> {
        // A job that is told of a total of 0 reports no progress.
        let context: run::EvalStep = run::EvalStep { progress: (0, 0), ..self.context };
        // SAFETY: this method asks the same of the job as `execute_with` does.
        unsafe { self.execute_with(job, context) }
    }
}

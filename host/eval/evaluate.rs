//! Carries out a schedule. Each step that moves or computes anything becomes one or more jobs.

use super::file_reads::{PartId, file_reads};
use super::memory;
use super::plan::{EvalPlan, goals_for};
use super::reuse;
use crate::fuse::{ArrayId, Goal, KernelKind, KernelPort, PlannedArray, PlannedKernel, Storage};
use crate::graph::{Bounds, Checkpoints, IndexMap, Invocation, Runner, Value};
use crate::graph::{copy_job, elements, placed, written};
use crate::job::{Job, Operand, Program, Role, with_checks};
use crate::run::{self, Executor, JobOptions, JobStream, Outcome, ReservedBytes};
use crate::runtime::memory::layout::row_major_strides;
use crate::schedule::{Limits, Schedule, Step, with_row_folds};
use crate::timeline::Timeline;
use crate::{Error, Result};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// If the device is fuller than it seemed, an evaluation tries again with less room, down to this.
const LEAST_ROOM: usize = 16 << 20;

/// Without a budget, an evaluation may hold this much more than planned, so that it need not wait for
/// the device before it can allocate.
const SLACK: usize = 256 << 20;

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
        let (plan, bindings) = reuse::reuse_or_plan(executor, &goals, targets, with_less_room)?;
        let has_gpu: bool =
            executor.device_states().iter().any(|state| state.device.info().is_gpu());
        let joined: Option<EvalPlan> = (!has_gpu)
            .then(|| with_row_folds(&plan.schedule, plan.limits))
            .flatten()
            .map(|schedule: Schedule| EvalPlan { schedule, ..plan });
        let evaluation: Evaluation<'_> =
            Evaluation::new(executor, joined.as_ref().unwrap_or(&plan), options, outcome);
        let stores = plan.schedule.arrays.iter().flat_map(PlannedArray::stores);
        // SAFETY: the sources are borrowed, and the plan was made for these targets.
        let result: Result<()> = with_checks(stores, || unsafe { evaluation.run(targets) });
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
    schedule: &'a Schedule,
    /// This field is dropped first, so it waits for its jobs while the memory below is still there.
    job_stream: JobStream<'a>,
    reserved: ReservedBytes<'a>,
    has_link: bool,
    /// What each job is told about the evaluation that it is a part of.
    context: run::EvalStep,
    options: EvalOptions,
    outcome: &'a mut Outcome,
    /// Where each array is stored, unless it is a temporary.
    stored: Vec<Option<Operand>>,
    /// The operands through which the pass that is under way reads files. Those have its caches.
    files: FxHashMap<PartId, Operand>,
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
        *outcome = executor.blank_outcome();
        outcome.timeline = options
            .record
            .then(|| Timeline::new(vec![device_state.device.info().clone()], Vec::new()));
        let counts = schedule.steps.iter().map(|step: &Step| counted_elements(schedule, step));
        Self {
            executor,
            schedule,
            job_stream: JobStream::new(device_state),
            reserved: device_state.reserve(schedule.peak),
            has_link: plan.limits.has_link,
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
        let Schedule { arrays, kernels, steps, spilled, .. } = self.schedule;
        for array in arrays {
            self.stored.push(match array.storage {
                Storage::Source(_) => array.parts().next().cloned(),
                Storage::Nowhere => {
                    Some(Operand { strides: vec![1], ..Operand::indices(&array.shape)? })
                }
                Storage::Temporary | Storage::Spilled => None,
                Storage::Result { number, .. } if targets[number].shape[..] == array.shape[..] => {
                    Some(targets[number].clone())
                }
                // The fuser gives a result another shape only if its target is dense.
                Storage::Result { number, .. } => Some(Operand {
                    shape: array.shape.to_vec(),
                    strides: row_major_strides(&array.shape, array.dtype.size()),
                    ..targets[number].clone()
                }),
            });
        }
        for (array, bounds) in spilled {
            self.stored[*array] = Some(memory::in_temporary_file(&arrays[*array], bounds)?);
        }
        let budget: Option<usize> = self.executor.settings().budget;
        let mut passes = file_reads(self.schedule, targets, budget).into_iter();
        for step in steps {
            let done: usize =
                self.context.progress.0.saturating_add(counted_elements(self.schedule, step));
            match step {
                Step::Pass(_) => {
                    let reads = passes.next().into_iter().flatten();
                    self.files = reads.map(|(part, read)| (part, read.into_operand())).collect();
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
        if self.options.returns_early {
            self.job_stream.leave_running()
        } else {
            self.job_stream.wait()
        }
    }

    fn allocate(&mut self, array: ArrayId, bounds: &Bounds) -> Result<()> {
        let planned: &PlannedArray = &self.schedule.arrays[array];
        let bytes: usize = planned.bytes(bounds);
        let slack: usize = if self.executor.settings().budget.is_some() { 0 } else { SLACK };
        if self.job_stream.is_idle()
            || self.held_bytes + self.retired_bytes + bytes > self.schedule.peak + slack
        {
            self.job_stream.wait()?;
            self.retired_bytes = 0;
        }
        let memory = self.reserved.allocate(bytes, self.held_bytes + self.retired_bytes)?;
        self.held_bytes += bytes;
        self.allocated[array] = Some((memory::on_device(planned, bounds, memory), bytes));
        Ok(())
    }

    /// Where kernels find an array now: in its box on the device if it has one, or else where it is stored.
    fn operand(&self, array: ArrayId) -> &Operand {
        let allocated: Option<&Operand> =
            self.allocated[array].as_ref().map(|(operand, _)| operand);
        allocated
            .or_else(|| self.files.get(&(array, 0)))
            .or(self.stored[array].as_ref())
            .expect("a temporary is allocated before it is used")
    }

    /// The job that copies a box between two places that hold `array`.
    fn copy_box(
        &self,
        array: ArrayId,
        from: &Operand,
        to: &Operand,
        bounds: &Bounds,
    ) -> Result<Job<'static>> {
        let PlannedArray { shape, dtype, .. } = &self.schedule.arrays[array];
        let all: IndexMap = IndexMap::identity(shape);
        copy_job(*dtype, placed(from, &all, bounds), placed(to, &all, bounds))
    }

    /// Copies a box of a source or of a spilled array to the device.
    ///
    /// # Safety
    /// The box must have been allocated, and its elements exist where the array is stored.
    unsafe fn load(&mut self, array: ArrayId, bounds: &Bounds) -> Result<()> {
        let parts: Vec<(Range<usize>, Operand)> = match self.schedule.arrays[array].source() {
            Some(source) => source.parts.clone(),
            None => self.stored[array].iter().map(|file| (0..usize::MAX, file.clone())).collect(),
        };
        for (number, (rows, from)) in parts.iter().enumerate() {
            let from: &Operand = self.files.get(&(array, number)).unwrap_or(from);
            let mut part: Bounds = bounds.clone();
            if let Some(range) = part.first_mut() {
                *range = range.start.max(rows.start)..range.end.min(rows.end);
            }
            let job: Job<'_> = self.copy_box(array, from, self.operand(array), &part)?;
            // SAFETY: `part` lies within both the rows that `from` holds and the allocated box.
            unsafe { self.execute(job)? };
        }
        Ok(())
    }

    /// The operand through which a kernel reads an input when it runs on `bounds`.
    fn input(&self, kernel: &PlannedKernel, input: &KernelPort, bounds: &Bounds) -> Operand {
        let (array, reach): (&Operand, Bounds) =
            (self.operand(input.array), kernel.reach(input, bounds));
        match input.role.clone() {
            Role::Table { len, .. } => {
                let table: Operand = placed(array, &input.map, &reach);
                Operand { role: Role::Table { len, stride: table.strides[0] }, ..table }
            }
            // The job sees only the box, and must be told how far the array goes on around it.
            Role::Window { reach: halo, wraps, .. } => {
                let margin = |(inner, outer): (&Range<usize>, &Range<usize>)| {
                    [inner.start - outer.start, outer.end - inner.end]
                };
                let margins: Vec<[usize; 2]> =
                    bounds.iter().zip(&reach).rev().map(margin).collect();
                placed(array, &input.map, bounds).used_as(Role::Window {
                    reach: halo,
                    wraps,
                    margins,
                })
            }
            role => placed(array, &input.map, &reach).used_as(role),
        }
    }

    /// The operand through which a kernel writes an output or its carry when it runs on `bounds`.
    fn output(&self, output: &KernelPort, bounds: &Bounds) -> Operand {
        written(placed(self.operand(output.array), &output.map, &output.with_core_axes(bounds)))
    }

    /// # Safety
    /// What the kernel reads on `bounds` must have been written, and what it writes be allocated.
    unsafe fn run_kernel(&mut self, kernel: &PlannedKernel, bounds: &Bounds) -> Result<()> {
        if kernel.has_concatenations() {
            // SAFETY: each cell lies within `bounds`, and reads only what the whole kernel reads there.
            let run = |(cell, kernel): (Bounds, PlannedKernel)| unsafe {
                self.run_kernel(&kernel, &cell)
            };
            return kernel.cells(bounds.clone()).try_for_each(run);
        }
        let mut operands: Vec<Operand> =
            kernel.inputs.iter().map(|port| self.input(kernel, port, bounds)).collect();
        let outputs = kernel.outputs.iter().map(|port: &KernelPort| self.output(port, bounds));
        let continues: bool = kernel.folded.iter().any(|&axis: &usize| bounds[axis].start > 0);
        if let KernelKind::Call { operation, .. } = &kernel.kind {
            let invocation: Invocation<'_> = Invocation {
                bounds,
                continues,
                folded: &kernel.folded,
                formula: kernel.formula(),
                epilogue: kernel.epilogue().map(|epilogue| epilogue.result),
                inputs: operands.split_off(kernel.dataflow_inputs()),
                formula_inputs: operands,
                outputs: outputs.collect(),
            };
            // SAFETY: the operands are boxes of the arrays that the operation was called with, and the
            // schedule has put each where the operation asks for it.
            return unsafe { operation.run(invocation, self) };
        }

        let accumulator =
            |operand: Operand| Operand { reads: true, ..operand.used_as(Role::Accumulator(None)) };
        let accumulates: bool = matches!(kernel.kind, KernelKind::Accumulate);
        operands
            .extend(outputs.map(|output| if accumulates { accumulator(output) } else { output }));
        if let Some(carry) = &kernel.carry {
            operands.push(accumulator(self.output(carry, bounds)));
            if let Some(job) = self.checkpoint_job(kernel, carry, bounds)? {
                // SAFETY: the kernel keeps its checkpoints alive, and the carry has been allocated.
                unsafe { self.execute_uncounted(job)? };
            }
        }
        let domain: Vec<usize> = bounds.iter().map(Range::len).collect();
        let job: Job<'_> = Job {
            name: kernel.name(),
            folded: kernel.folded[..].into(),
            continues,
            ..Job::over(domain, operands, Program::Formula(kernel.formula()))?
        };
        // SAFETY: the ports are the kernel's inputs, outputs and carry, in the order of its formula.
        unsafe { self.execute(job) }
    }

    /// If `bounds` start at a checkpoint of the kernel's scan, the job that copies that to the carry.
    fn checkpoint_job(
        &self,
        kernel: &PlannedKernel,
        carry: &KernelPort,
        bounds: &Bounds,
    ) -> Result<Option<Job<'static>>> {
        let Some(Checkpoints { starts, carries, .. }) = kernel.checkpoints.as_deref() else {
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

impl Runner for Evaluation<'_> {
    fn has_link(&self) -> bool {
        self.has_link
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

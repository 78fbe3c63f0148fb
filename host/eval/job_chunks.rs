//! Finds the chunks into which the jobs of a schedule will be cut, without running them.
//!
//! What a job reads and writes in a file depends on the shape of its chunks. So `explain` hands each job that touches a
//! file to the planner that will cut it, with stand-ins for the arrays that do not exist yet.

use super::file_reads::{Cache, FileRead, PartId};
use super::kernel_jobs::{KernelRunner, run_cell};
use super::memory;
use super::outline::Recorder;
use super::plan::EvalPlan;
use super::walk::JobChunk;
use crate::chunking::{Path, Route};
use crate::fuse::{ArrayId, KernelKind, PlannedArray, PlannedKernel, Storage};
use crate::graph::{Bounds, IndexMap, Runner, copy_job, placed, whole};
use crate::job::{Job, Operand, Request, Store};
use crate::run::{EvalStep, Executor, JobOptions};
use crate::runtime::memory::region::Region;
use crate::schedule::{Schedule, Step};
use crate::{Error, Result};
use rustc_hash::FxHashMap;
use std::mem::{Discriminant, discriminant};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

/// The steps of one pass that have the same kind, the same kernel or array, and boxes of one shape, are cut alike.
type StepKey = (Discriminant<Step>, usize, Vec<usize>);

/// Returns a chunk for each step of the plan, whose passes read files as `reads` say. There is none for a step that touches no
/// file, that has several jobs, or whose operation goes to its files itself.
pub(super) fn job_chunks(
    executor: &Executor,
    plan: &EvalPlan,
    targets: &[Operand],
    reads: &[Vec<(PartId, FileRead)>],
) -> Result<Vec<Option<Rc<JobChunk>>>> {
    let Schedule { arrays, steps, spilled, .. } = &plan.schedule;
    let stand_in = |array: &PlannedArray| match array.storage {
        Storage::Result { .. } if targets.is_empty() => {
            Ok(Some(memory::dense(array, &whole(&array.shape), 0)))
        }
        _ => memory::stored(array, targets),
    };
    let mut run: DryRun<'_> = DryRun {
        executor,
        plan,
        stored: arrays.iter().map(stand_in).collect::<Result<_>>()?,
        caches: FxHashMap::default(),
        allocated: vec![None; arrays.len()],
        planned: Vec::new(),
    };
    for (array, bounds) in spilled {
        let layout: Operand = memory::dense(&arrays[*array], bounds, 0);
        run.stored[*array] = Some(Operand { store: Some(Arc::new(NoFile)), ..layout });
    }
    let nothing: Arc<Region> =
        Arc::new(Region::empty(&executor.device_states()[plan.device].device));
    let mut known: FxHashMap<StepKey, Option<Rc<JobChunk>>> = FxHashMap::default();
    let mut passes = reads.iter();
    let chunk_of = |step: &Step| {
        match step {
            Step::Pass(_) => {
                let cache = |(part, read): &(PartId, FileRead)| {
                    Some((*part, read.cache(run.stored[part.0].as_ref()?.store.as_ref())?))
                };
                run.caches = passes.next().into_iter().flatten().filter_map(cache).collect();
                known.clear();
            }
            Step::Allocate(array, bounds) => {
                let layout: Operand = memory::dense(&arrays[*array], bounds, 0);
                run.allocated[*array] = Some(memory::held_in(&nothing, layout));
            }
            Step::Free(array) => run.allocated[*array] = None,
            Step::Load(subject, bounds)
            | Step::Run(subject, bounds)
            | Step::Spill { to: subject, bounds, .. } => {
                let lens: Vec<usize> = bounds.iter().map(Range::len).collect();
                let key: StepKey = (discriminant(step), *subject, lens.clone());
                let find = || run.chunk_of(step, &lens).map(Rc::new);
                return known.entry(key).or_insert_with(find).clone();
            }
        }
        None
    };
    Ok(steps.iter().map(chunk_of).collect())
}

/// Stands for the file of a spilled array.
struct NoFile;

impl Store for NoFile {
    fn read(&self, _: Request<'_>, _: &mut [u8]) -> Result<()> {
        Err(Error::invalid("array", "it has yet to be computed"))
    }
}

/// Plans jobs in place of running them.
struct DryRun<'a> {
    executor: &'a Executor,
    plan: &'a EvalPlan,
    /// Where each array is stored, unless it is a temporary.
    stored: Vec<Option<Operand>>,
    /// The caches of the pass that is under way.
    caches: FxHashMap<PartId, Cache>,
    /// The box that the device would hold of each array.
    allocated: Vec<Option<Operand>>,
    /// The domain and the chunk of each job of the latest step that touches a file.
    planned: Vec<(Vec<usize>, JobChunk)>,
}

impl DryRun<'_> {
    /// Returns the chunk of a step whose box has these `lens`. If a job cannot be planned, the evaluation will say why.
    fn chunk_of(&mut self, step: &Step, lens: &[usize]) -> Option<JobChunk> {
        let plan: &EvalPlan = self.plan;
        self.planned.clear();
        match step {
            Step::Load(array, bounds) if !plan.schedule.arrays[*array].is_in_parts() => {
                let job: Job<'_> =
                    self.copy(*array, self.in_file(*array)?, self.operand(*array), bounds)?;
                self.add(&job).ok()?
            }
            Step::Spill { from, to, bounds } => {
                let job: Job<'_> =
                    self.copy(*to, self.operand(*from), self.operand(*to), bounds)?;
                self.add(&job).ok()?
            }
            Step::Run(number, bounds) if only_starts_jobs(&plan.schedule.kernels[*number]) => {
                // SAFETY: a dry run runs no job, and the kernel touches no array itself.
                unsafe { run_cell(self, &plan.schedule.kernels[*number], bounds).ok()? }
            }
            _ => {}
        }
        // An operation's job may have further axes, for the core axes of its arrays.
        let (domain, mut chunk): (Vec<usize>, JobChunk) = self.planned.pop()?;
        chunk.sides.truncate(lens.len());
        (self.planned.is_empty() && domain.starts_with(lens)).then_some(chunk)
    }

    fn copy(
        &self,
        array: ArrayId,
        from: &Operand,
        to: &Operand,
        bounds: &Bounds,
    ) -> Option<Job<'static>> {
        let PlannedArray { shape, dtype, .. } = &self.plan.schedule.arrays[array];
        let all: IndexMap = IndexMap::identity(shape);
        copy_job(*dtype, placed(from, &all, bounds), placed(to, &all, bounds)).ok()
    }

    /// Returns the array's cache if it has one, and otherwise the place where it is stored.
    fn in_file(&self, array: ArrayId) -> Option<&Operand> {
        match self.caches.get(&(array, 0)) {
            Some(Cache::OfArray(operand)) => Some(operand),
            _ => self.stored[array].as_ref(),
        }
    }

    fn add(&mut self, job: &Job<'_>) -> Result<()> {
        if !job.has_store() || job.domain.contains(&0) {
            return Ok(());
        }
        let EvalPlan { schedule, device, .. } = self.plan;
        let step: EvalStep = EvalStep {
            device_index: *device,
            reserved: schedule.peak,
            progress: (0, 0),
            concurrency: 1,
        };
        let info = self.executor.device_states()[*device].device.info();
        let options: JobOptions = JobOptions { record: false, step: Some(step) };
        let (plan, _) = self.executor.plan(job, &[info], options)?;
        let paths = plan.devices[0].paths.iter();
        let chunk: JobChunk = JobChunk {
            sides: plan.tiling.sides_in_domain(),
            is_resident: paths.map(|path: &Path| path.route == Route::Resident).collect(),
        };
        self.planned.push((job.domain.clone(), chunk));
        Ok(())
    }
}

/// Whether a run of the kernel has a single cell, and does nothing but hand jobs to its runner.
fn only_starts_jobs(kernel: &PlannedKernel) -> bool {
    match &kernel.kind {
        _ if kernel.has_concatenations() => false,
        KernelKind::Call { operation, .. } => {
            operation.describe_for_replay(&mut Recorder::with_capacity(0))
        }
        _ => true,
    }
}

impl KernelRunner for DryRun<'_> {
    fn executor(&self) -> &Executor {
        self.executor
    }

    fn cached_view(&self, array: ArrayId) -> Option<&Operand> {
        if let Some(Cache::OfView(view)) = self.caches.get(&(array, 0)) { Some(view) } else { None }
    }

    fn operand(&self, array: ArrayId) -> &Operand {
        let place: Option<&Operand> = self.allocated[array].as_ref().or(self.in_file(array));
        place.expect("a temporary is allocated before it is used")
    }
}

impl Runner for DryRun<'_> {
    fn has_link(&self) -> bool {
        self.plan.limits.has_link
    }

    fn capability(&self) -> Option<(u32, u32)> {
        self.executor.capability(self.plan.device)
    }

    fn staging_bytes(&self) -> usize {
        self.executor.settings().limits()[1]
    }

    unsafe fn execute(&mut self, job: Job<'_>) -> Result<()> {
        self.add(&job)
    }

    unsafe fn execute_uncounted(&mut self, job: Job<'_>) -> Result<()> {
        self.add(&job)
    }
}

//! Goes through a schedule for `explain`, and plans each job that touches a file without running it.
//!
//! What a job reads and writes in a file depends on the shape and the order of its chunks. So each job goes to the planner that
//! will cut it, with stand-ins for the arrays that do not exist yet. Its requests then go to [counted files](CountedFile).

use super::file_reads::{Cache, FileRead};
use super::file_walks::{FileWalks, PartId, file_walks};
use super::file_writes::{CellChunks, JobChunk};
use super::kernel_jobs::{KernelRunner, cells, run_cell};
use super::memory;
use super::plan::EvalPlan;
use super::read_traffic::CountedFile;
use crate::files::{PickTraffic, Traffic};
use crate::fuse::{ArrayId, KernelKind, KernelPort, PlannedArray, PlannedKernel, Storage};
use crate::graph::{Bounds, IndexMap, Runner, copy_job, placed, whole};
use crate::job::{Job, Operand, Request, Store};
use crate::run::{EvalStep, Executor, JobOptions, for_each_request};
use crate::runtime::memory::region::Region;
use crate::schedule::{Schedule, Step, pick_traffic};
use crate::{Error, Result};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::mem::{Discriminant, discriminant};
use std::ops::Range;
use std::sync::Arc;

/// The steps of one pass that have the same kind, the same kernel or array, and boxes of one shape, are cut alike.
type StepKey = (Discriminant<Step>, usize, Vec<usize>);

/// What a dry run has found.
#[derive(Default)]
pub(super) struct Findings {
    /// The chunks of each step.
    pub chunks: Vec<CellChunks>,
    /// For each pass, the traffic of each array that it reads from a file.
    pub reads: Vec<Vec<(ArrayId, Traffic)>>,
}

pub(super) fn dry_run(
    executor: &Executor,
    plan: &EvalPlan,
    targets: &[Operand],
) -> Result<Findings> {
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
        files: BTreeMap::new(),
        allocated: vec![None; arrays.len()],
        nothing: Arc::new(Region::empty(&executor.device_states()[plan.device].device)),
        known: FxHashMap::default(),
        planned: Vec::new(),
    };
    for (array, bounds) in spilled {
        let layout: Operand = memory::dense(&arrays[*array], bounds, 0);
        run.stored[*array] = Some(Operand { store: Some(Arc::new(NoFile)), ..layout });
    }
    let mut findings: Findings = Findings::default();
    let mut walks = file_walks(&plan.schedule, targets, plan.limits.budget).into_iter();
    for pass in steps.chunk_by(|_, next: &Step| !matches!(next, Step::Pass(_))) {
        if let Step::Pass(_) = pass[0] {
            run.begin_pass(walks.next().unwrap_or_default());
        }
        findings.chunks.extend(pass.iter().map(|step: &Step| run.take(step)));
        if let Step::Pass(_) = pass[0] {
            findings.reads.push(run.traffic());
        }
    }
    Ok(findings)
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
    /// The files that the pass under way reads.
    files: BTreeMap<PartId, CountedFile>,
    /// The box that the device would hold of each array.
    allocated: Vec<Option<Operand>>,
    /// The memory in which those boxes seem to lie.
    nothing: Arc<Region>,
    /// The chunks of the pass's steps so far.
    known: FxHashMap<StepKey, CellChunks>,
    /// The domain and the chunk of each job of the latest cell that writes a file.
    planned: Vec<(Vec<usize>, JobChunk)>,
}

impl DryRun<'_> {
    fn begin_pass(&mut self, walks: Vec<(PartId, FileWalks)>) {
        let (budget, files): (Option<usize>, usize) = (self.plan.limits.budget, walks.len());
        let counted = |(part, walks): (PartId, FileWalks)| {
            let read: FileRead = FileRead::new(&walks, budget, files);
            (part, CountedFile::new(self.stored_part(part), walks, &read))
        };
        self.files = walks.into_iter().map(counted).collect();
        self.known.clear();
    }

    /// Whether the pass has too many requests to count them all.
    fn has_stopped(&self) -> bool {
        self.files.values().any(CountedFile::has_stopped)
    }

    fn traffic(&self) -> Vec<(ArrayId, Traffic)> {
        let has_stopped: bool = self.has_stopped();
        self.files.iter().map(|(&(array, _), file)| (array, file.traffic(has_stopped))).collect()
    }

    /// Takes one step, and returns its chunks.
    fn take(&mut self, step: &Step) -> CellChunks {
        let Schedule { arrays, kernels, .. } = &self.plan.schedule;
        let (subject, bounds, reads_file): (usize, &Bounds, bool) = match *step {
            Step::Pass(_) => return CellChunks::default(),
            Step::Allocate(array, ref bounds) => {
                let layout: Operand = memory::dense(&arrays[array], bounds, 0);
                self.allocated[array] = Some(memory::held_in(&self.nothing, layout));
                return CellChunks::default();
            }
            Step::Free(array) => {
                self.allocated[array] = None;
                return CellChunks::default();
            }
            Step::Load(array, ref bounds) => (array, bounds, arrays[array].is_in_store()),
            Step::Spill { to, ref bounds, .. } => (to, bounds, false),
            Step::Run(number, ref bounds) => (
                number,
                bounds,
                kernels[number].inputs.iter().any(|port| self.is_read_from_file(port.array)),
            ),
        };
        // The cells of a concatenation differ from slab to slab.
        let has_cells: bool =
            matches!(step, Step::Run(..)) && kernels[subject].has_concatenations();
        let can_reuse: bool = !has_cells && (!reads_file || self.has_stopped());
        let key: StepKey = (discriminant(step), subject, bounds.iter().map(Range::len).collect());
        if let Some(chunks) = self.known.get(&key).filter(|_| can_reuse) {
            return chunks.clone();
        }
        let chunks: CellChunks = self.plan_jobs(step).into();
        self.known.insert(key, chunks.clone());
        chunks
    }

    fn plan_jobs(&mut self, step: &Step) -> Vec<Option<JobChunk>> {
        let Schedule { arrays, kernels, .. } = &self.plan.schedule;
        let copy = |array: ArrayId, from: &Operand, to: &Operand, bounds: &Bounds| {
            let all: IndexMap = IndexMap::identity(&arrays[array].shape);
            copy_job(arrays[array].dtype, placed(from, &all, bounds), placed(to, &all, bounds))
        };
        let mut chunks: Vec<Option<JobChunk>> = Vec::new();
        match *step {
            Step::Load(array, ref bounds) => {
                for (number, piece) in arrays[array].split_by_part(bounds) {
                    chunks.push(self.chunk_of(&piece, |run: &mut Self| {
                        let part: PartId = (array, number);
                        let from: &Operand = run.counted(part).unwrap_or(run.stored_part(part));
                        run.add(&copy(array, from, run.operand(array), &piece)?)
                    }));
                }
            }
            Step::Spill { from, to, ref bounds } => chunks.push(self.chunk_of(bounds, |run| {
                run.add(&copy(to, run.operand(from), run.operand(to), bounds)?)
            })),
            Step::Run(number, ref bounds) => {
                for (cell, kernel) in cells(self.plan, &kernels[number], bounds) {
                    chunks.push(self.chunk_of(&cell, |run: &mut Self| match &kernel.kind {
                        KernelKind::Call { operation, .. } if !operation.can_run_dry() => {
                            run.guess(&kernel, &cell)
                        }
                        // SAFETY: a dry run runs no job, and the kernel touches no array itself.
                        _ => unsafe { run_cell(run, &kernel, &cell) },
                    }));
                }
            }
            _ => {}
        }
        chunks
    }

    /// Has `plan` add the jobs for a `cell`, and returns the chunk of those that write a file, if they are alike.
    fn chunk_of(
        &mut self,
        cell: &Bounds,
        plan: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Option<JobChunk> {
        self.planned.clear();
        // This fails if a counter stops, or if a job cannot be planned. The evaluation will say why it cannot.
        let is_planned: bool = plan(self).is_ok() || self.has_stopped();
        let lens: Vec<usize> = cell.iter().map(Range::len).collect();
        // An operation's job may have further axes, for the core axes of its arrays.
        let has_cell = |domain: &[usize]| domain.starts_with(&lens);
        // An operation on the host has a job for each few matrices of each output, and the first stands for all.
        let matrices: usize = self.planned.iter().filter_map(|(domain, _)| domain.first()).sum();
        let share_out_cell: bool = matches!(lens[..], [len] if matrices.is_multiple_of(len));
        let (domain, JobChunk(sides)) = self.planned.first().filter(|_| is_planned)?;
        let are_alike: bool = share_out_cell || (self.planned.len() == 1 && has_cell(domain));
        sides.get(..lens.len()).filter(|_| are_alike).map(|sides: &[usize]| JobChunk(sides.into()))
    }

    /// Guesses the requests of an operation that cannot be run dry.
    fn guess(&mut self, kernel: &PlannedKernel, bounds: &Bounds) -> Result<()> {
        let staging_bytes: usize = self.staging_bytes();
        let first: Option<&KernelPort> =
            kernel.inputs.first().filter(|port| self.is_read_from_file(port.array));
        let picked: Option<PickTraffic> = first.and_then(|port| {
            pick_traffic(kernel, self.stored_part((port.array, 0)), bounds, self.plan.limits.budget)
        });
        for (input, port) in kernel.inputs.iter().enumerate() {
            if self.is_read_from_file(port.array)
                && let Some(file) = self.files.get_mut(&(port.array, 0))
            {
                // A gather from a file reads its indices again for each band.
                let times: usize =
                    picked.filter(|_| input > 0).map_or(1, |picked| picked.reads_of_indices);
                (0..times).try_for_each(|_| file.guess((kernel, input), bounds, staging_bytes))?;
            }
        }
        Ok(())
    }

    fn is_read_from_file(&self, array: ArrayId) -> bool {
        self.allocated[array].is_none() && self.files.contains_key(&(array, 0))
    }

    fn stored_part(&self, (array, part): PartId) -> &Operand {
        let of_source: Option<&Operand> = self.plan.schedule.arrays[array].parts().nth(part);
        of_source.or(self.stored[array].as_ref()).expect("the array is no temporary")
    }

    fn counted(&self, part: PartId) -> Option<&Operand> {
        if let Cache::OfArray(operand) = &self.files.get(&part)?.operand {
            Some(operand)
        } else {
            None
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
        if job.writes_store() {
            self.planned.push((job.domain.clone(), JobChunk(plan.tiling.sides_in_domain())));
        }
        for_each_request(job, &plan, |store: &dyn Store, request: Request<'_>| {
            let file: Option<&CountedFile> = self.files.values().find(|file| file.is(store));
            file.map_or(Ok(()), |file: &CountedFile| file.count(request))
        })
    }
}

impl KernelRunner for DryRun<'_> {
    fn executor(&self) -> &Executor {
        self.executor
    }

    fn cached_view(&self, array: ArrayId) -> Option<&Operand> {
        if let Cache::OfView(view) = &self.files.get(&(array, 0))?.operand {
            Some(view)
        } else {
            None
        }
    }

    fn operand(&self, array: ArrayId) -> &Operand {
        let place: Option<&Operand> = self.allocated[array].as_ref().or(self.counted((array, 0)));
        place.or(self.stored[array].as_ref()).expect("a temporary is allocated before it is used")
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

    fn is_dry(&self) -> bool {
        true
    }

    unsafe fn execute(&mut self, job: Job<'_>) -> Result<()> {
        self.add(&job)
    }

    unsafe fn execute_uncounted(&mut self, job: Job<'_>) -> Result<()> {
        self.add(&job)
    }
}

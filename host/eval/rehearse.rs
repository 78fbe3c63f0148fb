//! Goes through a schedule on a GPU before it runs, with stand-ins for its arrays.
//!
//! The [`Rehearsal`] finds the kernels to compile. If the device holds all but small sources, it mostly gives a [`Replay`] too,
//! which then runs in place of the jobs, in this evaluation and in those that reuse the schedule.

use super::kernel_jobs::{KernelRunner, cells, run_cell};
use super::memory;
use super::outline::Recorder;
use super::plan::EvalPlan;
use crate::backend::Address;
use crate::chunking::ALIGNMENT;
use crate::codegen::Module;
use crate::fuse::{ArrayId, KernelKind, PlannedArray, PlannedKernel, Storage};
use crate::graph::{Bounds, Runner, SourceArray, elements, whole, written, zeroed_memory};
use crate::job::{Job, Operand};
use crate::run::{EvalStep, Executor, Rehearsal, Replay, ReplayInputs, Report, stand_in_address};
use crate::runtime::memory::region::{Access, Region};
use crate::schedule::{Schedule, Step};
use crate::{Device, Error, Result};
use ndstream_kernels::builtin::movement::Axis;
use ndstream_kernels::builtin::strided;
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::sync::Arc;

/// A replay's kernels write results for the host straight to pinned memory, if those have at most this many bytes.
const MOST_BYTES_FOR_HOST: usize = 64 << 10;
/// A replay uploads sources of up to this many bytes in all, such as a filter's weights or a transform's roots of unity.
const MOST_UPLOADED_BYTES: usize = 256 << 10;
/// The cells of an elementwise kernel run side by side if it has this many elements. That hides the narrow cells behind the
/// large one, but costs the host a microsecond for each.
const LEAST_ELEMENTS_SIDE_BY_SIDE: usize = 1 << 21;

/// All that an evaluation's launches depend on.
pub(super) struct Circumstances<'a> {
    pub executor: &'a Executor,
    pub plan: &'a EvalPlan,
    pub targets: &'a [Operand],
    pub is_recorded: bool,
    pub concurrency: usize,
}

/// The outcome of a rehearsal.
pub(super) struct Rehearsed {
    /// What the schedule leaves open of the circumstances, but for addresses and constants.
    key: (Device, Vec<u8>),
    finding: Finding,
}

pub(super) enum Finding {
    Replay(Box<PlannedReplay>),
    /// The evaluation must run as jobs, which are likely to need these modules.
    Jobs(Vec<Arc<Module>>),
}

/// A replay, with the memory that it needs. Its arrays have the numbers that they have in the schedule.
pub(super) struct PlannedReplay {
    replay: Replay,
    memory: ReplayMemory,
}

#[derive(Default)]
struct ReplayMemory {
    /// The temporaries that get a block of the device's memory, each with its bytes. The others reuse one of these blocks.
    blocks: Vec<(ArrayId, usize)>,
    /// The results for the host, each with its bytes. They lie without gaps in pinned memory.
    pinned: Vec<(ArrayId, usize)>,
    /// The sources on the host, each with its offset in the one block that they are uploaded to, and that block's bytes.
    uploads: Vec<(ArrayId, usize)>,
    uploaded_bytes: usize,
}

/// Takes the jobs of a schedule into a rehearsal.
struct Rehearser<'a> {
    circumstances: &'a Circumstances<'a>,
    rehearsal: Rehearsal<'a>,
    /// The stand-in of each array.
    operands: Vec<Option<Operand>>,
    memory: ReplayMemory,
    /// For each word of constants in the formula of the kernel that is being rehearsed, its position among all constants.
    constants: Vec<Option<usize>>,
    /// Whether that kernel's launches may run side by side.
    is_independent: bool,
}

impl Circumstances<'_> {
    fn device(&self) -> &Device {
        &self.executor.device_states()[self.plan.device].device
    }

    /// Where a source or a result is.
    fn place_of<'s>(&'s self, array: &'s PlannedArray) -> Option<&'s Operand> {
        match array.storage {
            Storage::Result { number, .. } => Some(&self.targets[number]),
            _ => array.parts().next(),
        }
    }

    /// Rehearses the schedule if that is worthwhile, unless the rehearsal that is `known` was in the same circumstances.
    pub fn rehearse_unless<'k>(&self, known: &'k mut Option<Rehearsed>) -> Option<&'k mut Finding> {
        // The CPU device compiles nothing, and a schedule with slabs runs long enough without a head start.
        if !self.device().info().is_gpu() || !self.plan.schedule.is_first_choice {
            return None;
        }
        // No two batches have the same schedule. A batch's address is also that of the first batch's first row, which may be
        // further away than a stand-in reaches.
        if !self
            .plan
            .schedule
            .arrays
            .iter()
            .filter_map(PlannedArray::source)
            .all(SourceArray::has_all_rows)
        {
            return None;
        }
        let key: (Device, Vec<u8>) = (self.device().clone(), self.key());
        known.take_if(|known: &mut Rehearsed| known.key != key);
        let rehearse = || {
            // If the rehearsal fails, the jobs will meet the same error, and report it.
            Rehearsed { key, finding: self.rehearse().unwrap_or(Finding::Jobs(Vec::new())) }
        };
        Some(&mut known.get_or_insert_with(rehearse).finding)
    }

    fn key(&self) -> Vec<u8> {
        let (mut recorder, Schedule { arrays, .. }) =
            (Recorder::with_capacity(512), &self.plan.schedule);
        (self.executor.settings(), self.executor.device_states().len(), self.plan.device)
            .hash(&mut recorder);
        (self.is_watched(), self.concurrency).hash(&mut recorder);
        for operand in arrays.iter().filter_map(|array: &PlannedArray| self.place_of(array)) {
            let alignment: Option<usize> =
                operand.on_device.as_ref().map(|_| operand.address % ALIGNMENT);
            (alignment, &operand.strides).hash(&mut recorder);
        }
        recorder.into_bytes()
    }

    /// Whether something must see each job end.
    fn is_watched(&self) -> bool {
        self.is_recorded || self.executor.reports_progress()
    }

    /// Whether the arrays and the kernels suit a replay. A budget rules one out, since a replay holds all of its memory at once.
    fn allows_replay(&self) -> bool {
        let Schedule { arrays, kernels, .. } = &self.plan.schedule;
        let (mut from_host, mut for_host): (usize, usize) = (0, 0);
        for array in arrays.iter().filter(|array| array.is_on_host() || array.is_in_parts()) {
            let bytes: &mut usize = match array.storage {
                Storage::Result { is_in_file: false, .. } => &mut for_host,
                Storage::Source(_) if !array.is_in_store() && !array.is_in_parts() => {
                    &mut from_host
                }
                _ => return false,
            };
            *bytes = bytes.saturating_add(array.bytes(&whole(&array.shape)));
        }
        // If all arrays are small and on the host, their jobs use them in place, which is quicker than an upload.
        let uses_device: bool = arrays
            .iter()
            .filter_map(|array: &PlannedArray| self.place_of(array))
            .any(|place: &Operand| place.on_device.is_some());
        let (info, settings) = (self.device().info(), self.executor.settings());
        let may_cross: bool = info.has_zero_copy && !settings.always_stage;
        for_host <= if may_cross { MOST_BYTES_FOR_HOST } else { 0 }
            && from_host <= if may_cross && uses_device { MOST_UPLOADED_BYTES } else { 0 }
            && kernels.iter().all(is_replayable)
            && !(self.is_watched() || info.shares_host_memory() || settings.budget.is_some())
    }

    fn rehearse(&self) -> Result<Finding> {
        let Schedule { arrays, kernels, steps, peak, .. } = &self.plan.schedule;
        let step: EvalStep = EvalStep {
            device_index: self.plan.device,
            reserved: *peak,
            progress: (0, 0),
            concurrency: self.concurrency,
        };
        let mut rehearser: Rehearser<'_> = Rehearser {
            circumstances: self,
            rehearsal: Rehearsal::new(self.executor, step),
            operands: Vec::with_capacity(arrays.len()),
            memory: ReplayMemory::default(),
            constants: Vec::new(),
            is_independent: false,
        };
        rehearser.add_stored_arrays(self.allows_replay())?;
        let mut first_constants: Vec<usize> = vec![0];
        kernels.iter().for_each(|kernel| {
            first_constants
                .push(first_constants[first_constants.len() - 1] + kernel.constants.len())
        });
        // The block of each temporary, and the blocks that are free again.
        let mut blocks: Vec<Option<(ArrayId, usize)>> = vec![None; arrays.len()];
        let mut free: Vec<(ArrayId, usize)> = Vec::new();
        for step in steps {
            match step {
                Step::Pass(_) => {}
                Step::Allocate(array, _) | Step::Load(array, _)
                    if rehearser.memory.is_uploaded(*array) => {}
                Step::Allocate(array, bounds) => {
                    let bytes: usize = arrays[*array].bytes(bounds);
                    let reused: Option<usize> =
                        free.iter().rposition(|&(_, own_bytes)| own_bytes == bytes);
                    let block: (ArrayId, usize) =
                        reused.map_or((*array, bytes), |at: usize| free.remove(at));
                    rehearser.memory.blocks.extend(reused.is_none().then_some(block));
                    blocks[*array] = Some(block);
                    rehearser.operands[*array] = Some(self.on_device(memory::dense(
                        &arrays[*array],
                        bounds,
                        stand_in(block.0, 0)?,
                    )));
                }
                Step::Free(array) => free.extend(blocks[*array].take()),
                Step::Load(..) | Step::Spill { .. } => rehearser.rehearsal.give_up_replay(),
                Step::Run(kernel, bounds) => {
                    rehearser.add_run(&kernels[*kernel], first_constants[*kernel], bounds)?
                }
            }
        }
        let Rehearser { mut rehearsal, memory, .. } = rehearser;
        if memory.blocks.iter().map(|&(_, bytes)| bytes).sum::<usize>() > peak + memory::SLACK {
            rehearsal.give_up_replay();
        }
        Ok(match rehearsal.is_complete() {
            true => {
                Finding::Replay(Box::new(PlannedReplay { replay: rehearsal.into_replay(), memory }))
            }
            false => Finding::Jobs(rehearsal.modules()),
        })
    }

    /// The operand, marked as one that the device holds. No memory stands behind it.
    fn on_device(&self, operand: Operand) -> Operand {
        memory::held_in(&Arc::new(Region::empty(self.device())), operand)
    }

    /// # Safety
    /// The replay must have been rehearsed in the same circumstances. The sources must be borrowed, and nothing else may use
    /// the targets.
    pub unsafe fn replay(
        &self,
        planned: &mut PlannedReplay,
        returns_early: bool,
        report: &mut Report,
    ) -> Result<()> {
        let (Schedule { arrays, kernels, peak, .. }, PlannedReplay { replay, memory }) =
            (&self.plan.schedule, planned);
        let mut packed: Vec<u128> = zeroed_memory(memory.uploaded_bytes)?;
        for &(number, offset) in &memory.uploads {
            let source: &Operand = self.place_of(&arrays[number]).expect("a source has a place");
            let first: Address = packed.as_mut_ptr() as Address + offset;
            // SAFETY: the source is borrowed, and `packed` has room for all of it from that offset on.
            unsafe {
                copy_on_host(source, &memory::dense(&arrays[number], &whole(&source.shape), first))
            };
        }
        let mut inputs: ReplayInputs<'_> = ReplayInputs {
            addresses: vec![0; arrays.len()],
            accesses: Vec::with_capacity(arrays.len() + 1),
            constants: kernels
                .iter()
                .flat_map(|kernel| &kernel.constants)
                .flat_map(|&(_, bits)| bits)
                .collect(),
            pinned: &memory.pinned,
            upload: (bytemuck::cast_slice(&packed), 0),
            returns_early,
        };
        for (number, array) in arrays.iter().enumerate() {
            if let Some(Operand { address, on_device: Some(access), .. }) = self.place_of(array) {
                inputs.addresses[number] = *address;
                inputs.accesses.push(Access {
                    writes: matches!(array.storage, Storage::Result { .. }),
                    ..access.clone()
                });
            }
        }
        let reserved = self.executor.device_states()[self.plan.device].reserve(*peak);
        let mut allocate = |bytes: usize| -> Result<Address> {
            let block: Arc<Region> = Arc::new(reserved.allocate(bytes, 0)?);
            inputs.accesses.push(Access::whole(&block, true));
            Ok(block.address)
        };
        for &(number, bytes) in &memory.blocks {
            inputs.addresses[number] = allocate(bytes)?;
        }
        if memory.uploaded_bytes > 0 {
            inputs.upload.1 = allocate(memory.uploaded_bytes)?;
        }
        for &(number, offset) in &memory.uploads {
            inputs.addresses[number] = inputs.upload.1 + offset;
        }
        let copy_to_target = |position: usize, first: Address| {
            let result: &PlannedArray = &arrays[memory.pinned[position].0];
            let target: &Operand = self.place_of(result).expect("a result has a target");
            // SAFETY: the kernels have written the whole result from `first` on, and the target is ours.
            unsafe { copy_on_host(&memory::dense(result, &whole(&result.shape), first), target) }
        };
        // SAFETY: the key has the settings, the device, and the strides and the alignment of each source and target. The
        // blocks are as large and as aligned as the rehearsal took them to be.
        unsafe { replay.run(self.executor, inputs, report, copy_to_target) }
    }
}

impl ReplayMemory {
    fn is_uploaded(&self, array: ArrayId) -> bool {
        self.uploads.iter().any(|&(uploaded, _): &(ArrayId, usize)| uploaded == array)
    }
}

/// Whether all that a kernel does is to hand jobs to its runner, and those depend on nothing but its arrays and constants.
fn is_replayable(kernel: &PlannedKernel) -> bool {
    match &kernel.kind {
        KernelKind::Call { operation, .. } => {
            operation.describe_for_replay(&mut Recorder::with_capacity(0))
        }
        _ => kernel.checkpoints.is_none(),
    }
}

/// # Safety
/// The operands must be host memory of one shape and one type. `from` must be readable, and nothing else may use `to`.
unsafe fn copy_on_host(from: &Operand, to: &Operand) {
    let axis = |k: usize| Axis { len: to.shape[k], from: from.strides[k], to: to.strides[k] };
    let axes: Vec<Axis> = (0..to.shape.len()).rev().map(axis).collect();
    // SAFETY: the axes visit each element of both operands once.
    unsafe { strided::copy(from.address as *const u8, to.address as *mut u8, &axes, to.size) }
}

fn stand_in(array: ArrayId, real: Address) -> Result<Address> {
    stand_in_address(array, real)
        .ok_or_else(|| Error::invalid("array", "it has too many parts to rehearse"))
}

impl Rehearser<'_> {
    /// Finds the stand-ins of the sources and the results. Those on the host keep their own operands, unless a replay is to
    /// upload or write them.
    fn add_stored_arrays(&mut self, allows_replay: bool) -> Result<()> {
        let Circumstances { plan, targets, .. } = self.circumstances;
        if !allows_replay {
            self.rehearsal.give_up_replay();
        }
        for (number, array) in plan.schedule.arrays.iter().enumerate() {
            self.operands.push(match memory::stored(array, targets)? {
                Some(real) if real.on_device.is_some() => {
                    Some(Operand { address: stand_in(number, real.address)?, ..real })
                }
                Some(_) if allows_replay && matches!(array.storage, Storage::Result { .. }) => {
                    let bounds: Bounds = whole(&array.shape);
                    let pinned: Operand = memory::dense(array, &bounds, stand_in(number, 0)?);
                    self.memory.pinned.push((number, array.bytes(&bounds)));
                    Some(written(self.circumstances.on_device(pinned)))
                }
                Some(_) if allows_replay && array.is_on_host() => {
                    let bounds: Bounds = whole(&array.shape);
                    self.memory.uploads.push((number, self.memory.uploaded_bytes));
                    self.memory.uploaded_bytes += array.bytes(&bounds).next_multiple_of(ALIGNMENT);
                    Some(self.circumstances.on_device(memory::dense(
                        array,
                        &bounds,
                        stand_in(number, 0)?,
                    )))
                }
                other => other,
            });
        }
        Ok(())
    }

    /// Rehearses a kernel whose constants follow `first_constant` others.
    fn add_run(
        &mut self,
        kernel: &PlannedKernel,
        first_constant: usize,
        bounds: &Bounds,
    ) -> Result<()> {
        if !is_replayable(kernel) {
            self.rehearsal.give_up_replay();
            return Ok(());
        }
        self.is_independent = matches!(kernel.kind, KernelKind::Map)
            && elements(bounds) >= LEAST_ELEMENTS_SIDE_BY_SIDE;
        let numbers: FxHashMap<u64, usize> =
            kernel.constants.iter().map(|&(id, _)| id).zip(first_constant..).collect();
        for (bounds, cell) in cells(self.circumstances.plan, kernel, bounds) {
            // Each constant has two words among a replay's constants.
            let position = |(constant, word): (usize, usize)| {
                (word < 2).then(|| 2 * numbers[&cell.constants[constant].0] + word)
            };
            self.constants = cell.words_of_constants().map(position).collect();
            // SAFETY: a rehearser runs no job, and the operation has said that it touches no array itself.
            unsafe { run_cell(self, &cell, &bounds)? };
        }
        self.rehearsal.end_stage();
        Ok(())
    }
}

impl KernelRunner for Rehearser<'_> {
    fn executor(&self) -> &Executor {
        self.circumstances.executor
    }

    fn cached_view(&self, _: ArrayId) -> Option<&Operand> {
        None
    }

    fn operand(&self, array: ArrayId) -> &Operand {
        self.operands[array].as_ref().expect("a temporary is allocated before it is used")
    }
}

impl Runner for Rehearser<'_> {
    fn has_link(&self) -> bool {
        self.circumstances.plan.limits.has_link
    }

    fn capability(&self) -> Option<(u32, u32)> {
        self.executor().capability(self.circumstances.plan.device)
    }

    fn staging_bytes(&self) -> usize {
        self.executor().settings().limits()[1]
    }

    unsafe fn execute(&mut self, job: Job<'_>) -> Result<()> {
        self.rehearsal.add(&job, &self.constants, self.is_independent)
    }

    unsafe fn execute_uncounted(&mut self, job: Job<'_>) -> Result<()> {
        self.rehearsal.add(&job, &self.constants, self.is_independent)
    }
}

//! Works out the launches of an evaluation's jobs on a GPU, without running any.
//!
//! A rehearsal names all kernels, so that they can be compiled side by side. If every job is just launches on arrays
//! that the device holds, it also gives a [`Replay`].
//!
//! The jobs' arrays have *stand-in* addresses, whose high bits are the array's number. So each address in a launch tells
//! which array it points into, and how far.

use super::executor::{EvalStep, Executor, JobOptions};
use super::job_stream::JobStream;
use super::part::placed_whole;
use super::replay::{Origin, Patch, Replay, ReplayedLaunch};
use crate::Result;
use crate::backend::{Address, Command};
use crate::chunking::ALIGNMENT;
use crate::codegen::{ChunkArguments, Compiled, Enqueue, InUse, JoinedLaunch, Module, Placed};
use crate::job::{Dataflow, Job};
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

/// A stand-in address has this many bits within its array. The bit [`IS_STAND_IN`] sets it apart from real addresses.
const BITS_IN_ARRAY: u32 = 44;
const IS_STAND_IN: Address = 1 << 61;
/// These two numbers stand for the memory of the jobs' partial states, and for that of their faults.
const WORKSPACE: usize = (1 << 16) - 1;
const FAULTS: usize = WORKSPACE - 1;

/// The stand-in for the address `real` of the array with this number. Both are aligned alike. There is none if the
/// arrays are too many.
pub(crate) fn stand_in_address(array: usize, real: Address) -> Option<Address> {
    (array < FAULTS).then(|| start_of(array) + real % ALIGNMENT)
}

/// An array starts in the middle of its range, since its strides may be negative.
fn start_of(array: usize) -> Address {
    IS_STAND_IN | array << BITS_IN_ARRAY | 1 << (BITS_IN_ARRAY - 1)
}

pub(crate) struct Rehearsal<'a> {
    executor: &'a Executor,
    step: EvalStep,
    replay: Replay,
    /// Whether the launches so far are all that their jobs do.
    is_complete: bool,
}

/// A stream that only lists the launches that it is given.
#[derive(Default)]
struct Listing(RefCell<Vec<JoinedLaunch>>);

impl<'a> Rehearsal<'a> {
    pub fn new(executor: &'a Executor, step: EvalStep) -> Self {
        Self { executor, step, replay: Replay::new(executor, step.device_index), is_complete: true }
    }

    /// Notes that the evaluation does more than the jobs that are added.
    pub fn give_up_replay(&mut self) {
        self.is_complete = false;
    }

    /// Adds the launches of a job.
    ///
    /// `constants` gives, for each of the job's first words of constants, its position among those of the replay's
    /// inputs. If the job `is_independent`, its launches need not follow each other, nor those since the last
    /// [`end_stage`](Self::end_stage).
    pub fn add(
        &mut self,
        job: &Job<'_>,
        constants: &[Option<usize>],
        is_independent: bool,
    ) -> Result<()> {
        if job.domain.contains(&0) {
            return Ok(());
        }
        let device = &self.executor.device_states()[self.step.device_index].device;
        let options: JobOptions = JobOptions { record: false, step: Some(self.step) };
        let (plan, _) = self.executor.plan(job, &[device.info()], options)?;
        let Some(compiled) = Compiled::new(job, &plan.tiling, &plan.devices[0], device)? else {
            self.give_up_replay();
            return Ok(());
        };
        let Replay { faults, workspace_bytes, report, .. } = &mut self.replay;
        // Under a watchdog, a loop's limit decides how the job is cut, and a replay may get another limit.
        let depends_on_constants: bool =
            device.info().has_watchdog() && job.program.dataflow().is_some_and(Dataflow::has_loop);
        self.is_complete &=
            JobStream::accepts(job, &plan) && faults.has_room_for(job) && !depends_on_constants;
        let ports: Vec<Placed> =
            placed_whole(job, &plan, |len: usize| start_of(FAULTS) + faults.add(len));
        let bytes: usize = plan.devices[0].slot.partials.len();
        *workspace_bytes = bytes.max(*workspace_bytes);
        (report.chunks, report.streams, report.threads) = (report.chunks + 1, 1, 1);
        report.chunk_size = plan.chunk_size().max(report.chunk_size);
        report.elements_by_device[self.step.device_index] += plan.tiling.elements();

        let arguments: ChunkArguments<'_> = ChunkArguments {
            lengths: &plan.tiling.largest().lengths,
            ports: &ports,
            constants_address: 0,
            most_threads: usize::MAX,
            partials: start_of(WORKSPACE)..start_of(WORKSPACE) + bytes,
            continues: job.continues,
        };
        let listing: Listing = Listing::default();
        // SAFETY: the listing runs nothing, so no memory is touched.
        unsafe { compiled.enqueue(&arguments, &listing)? };
        for launch in listing.0.into_inner() {
            let patches: Option<Vec<Patch>> = patches_for(&launch, constants);
            self.is_complete &= patches.is_some();
            self.replay.launches.push(ReplayedLaunch {
                launch,
                patches: patches.unwrap_or_default(),
                ends_stage: !is_independent,
            });
        }
        Ok(())
    }

    /// Makes the next launches follow all that have been added.
    pub fn end_stage(&mut self) {
        self.replay
            .launches
            .last_mut()
            .into_iter()
            .for_each(|last: &mut ReplayedLaunch| last.ends_stage = true);
    }

    /// Whether the launches are all that the evaluation does.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub fn modules(&self) -> Vec<Arc<Module>> {
        self.replay.modules().cloned().collect()
    }

    /// The rehearsal must be complete.
    pub fn into_replay(self) -> Replay {
        assert!(self.is_complete);
        self.replay
    }
}

/// What must be filled in before a launch can run. It is `None` if the launch has an address that is no stand-in.
fn patches_for(launch: &JoinedLaunch, constants: &[Option<usize>]) -> Option<Vec<Patch>> {
    let (addresses, constant_words): (Vec<usize>, Range<usize>) = launch.addresses_and_constants();
    let mut patches: Vec<Patch> = Vec::new();
    // A port that a launch does not use has the address 0.
    for word in addresses.into_iter().filter(|&word: &usize| launch.words[word] != 0) {
        let address: Address = launch.words[word] as Address;
        let array: usize = Some(address.checked_sub(IS_STAND_IN)? >> BITS_IN_ARRAY)
            .filter(|&array: &usize| array <= WORKSPACE)?;
        let origin: Origin = match array {
            WORKSPACE => Origin::Workspace,
            FAULTS => Origin::Faults,
            _ => Origin::Array(array),
        };
        patches.push(Patch { word, origin, offset: address.wrapping_sub(start_of(array)) as u64 });
    }
    for (word, position) in constant_words.zip(constants) {
        patches.extend(position.map(|position: usize| Patch {
            word,
            origin: Origin::Constant(position),
            offset: 0,
        }));
    }
    Some(patches)
}

impl Enqueue for Listing {
    unsafe fn now(&self, _: Command) -> Result<()> {
        unreachable!("on a GPU, a compiled job only launches joined kernels")
    }

    unsafe fn launch(&self, launch: JoinedLaunch, _: &InUse) -> Result<()> {
        self.0.borrow_mut().push(launch);
        Ok(())
    }

    fn in_turn(&self, act: &dyn Fn() -> Result<()>) -> Result<()> {
        act()
    }
}

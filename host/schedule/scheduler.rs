//! Orders the kernels into passes, and fits each pass into the device's memory.
//!
//! If everything fits, each kernel runs once, and a host array that several kernels read is loaded
//! first. If not, the smaller arrays are kept, and the others are computed slab by slab in each pass
//! that needs them. So the size of the data changes the time, and never the program.

use super::keeping::{Group, Keeping};
use super::limits::Limits;
use super::needs::Needs;
use super::picks::{picking_of, picks_again_and_again, slowness_of_picking};
use super::slabs::{Cut, KernelRun, Pass, count_slabs};
use super::spilling::{Obstacle, Spilling};
use super::steps::{Allocations, Schedule, Step, allocations, peak, with_frees};
use crate::Result;
use crate::fuse::{ArrayId, Fused, KernelKind, KernelPort, PlannedArray, PlannedKernel, Storage};
use crate::graph::{Bounds, Reading, elements};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};

/// A pass has at most this many targets, and a kernel looks among as many for one to merge with. That keeps
/// the time for scheduling linear in the number of kernels.
const MOST_TARGETS: usize = 32;

/// A temporary is spilled if its slabs overlap so much that computing them all takes this many times
/// the work of computing and using it once.
const MOST_RECOMPUTATION: usize = 4;

/// A temporary that is computed from a file is spilled sooner: once its slabs would read that over so many times as
/// much as they would read of the spilled array.
const MOST_FILE_READS: usize = 2;

/// If a pass that cannot run has more kernels to rerun than this, it is cut in the middle. Spilling one
/// array at a time would take as many attempts as it has kernels.
const LONG_PASS: usize = 16;

pub(crate) fn schedule(mut fused: Fused, limits: Limits) -> Result<Schedule> {
    let (mut spilling, mut is_first_choice): (Spilling, bool) = (Spilling::default(), true);
    loop {
        let needs: Needs = Needs::new(&fused);
        needs.check_rows(&fused)?;
        let attempt = |keeps_all: bool| Scheduler::new(&fused, &needs, limits, keeps_all).run();
        let in_slabs = |_| {
            is_first_choice = false;
            attempt(false)
        };
        let obstacles: Vec<Obstacle> = match attempt(true).or_else(in_slabs) {
            Ok((kernels, steps, peak)) => {
                let is_spilled = |&(array, _): &(ArrayId, _)| {
                    matches!(fused.arrays[array].storage, Storage::Spilled)
                };
                let spilled = needs.arrays.into_iter().enumerate().filter(is_spilled);
                let spilled =
                    spilled.filter_map(|(array, bounds)| Some((array, bounds?))).collect();
                return Ok(Schedule {
                    arrays: fused.arrays,
                    kernels,
                    steps,
                    spilled,
                    peak,
                    is_first_choice,
                });
            }
            Err(obstacles) => obstacles,
        };
        if !spilling.remove(&mut fused, obstacles) {
            return Err(limits.no_room());
        }
    }
}

/// One attempt at a schedule.
struct Scheduler<'a> {
    arrays: &'a [PlannedArray],
    /// The kernels, of which some have absorbed others by the time that the passes are made.
    kernels: Vec<PlannedKernel>,
    needs: &'a Needs,
    keeping: Keeping<'a>,
    limits: Limits,
    /// Whether the attempt keeps every array whole, and so has no slabs.
    keeps_all: bool,
    /// For each temporary that is computed again for each slab, the number of its kernel.
    rerun_writers: FxHashMap<ArrayId, usize>,
}

/// The host arrays that some runs would rather find on the device.
#[derive(Default)]
struct Loads {
    /// The runs cannot do without loading these.
    required: Vec<ArrayId>,
    /// These would cross the link less often if they were loaded.
    useful: Vec<ArrayId>,
}

impl<'a> Scheduler<'a> {
    fn new(fused: &'a Fused, needs: &'a Needs, limits: Limits, keeps_all: bool) -> Self {
        Self {
            arrays: &fused.arrays,
            kernels: fused.kernels.clone(),
            needs,
            keeping: Keeping::new(fused, needs),
            limits,
            keeps_all,
            rerun_writers: FxHashMap::default(),
        }
    }

    /// The final kernels, the steps and their peak of memory, or else what stands in the way.
    fn run(mut self) -> Result<(Vec<PlannedKernel>, Vec<Step>, usize), Vec<Obstacle>> {
        self.keep_temporaries();
        let levels: Vec<Vec<usize>> = self.targets_by_level();
        self.keep_loads(&levels);

        let kept_bytes: Vec<usize> =
            if self.keeps_all { Vec::new() } else { self.keeping.bytes_by_level() };
        let (mut passes, mut obstacles): (Vec<(Pass<'_>, Vec<Cut>)>, Vec<Obstacle>) =
            Default::default();
        for (level, targets) in levels.iter().enumerate() {
            if self.keeps_all {
                passes.push((self.pass(targets), Vec::new()));
                continue;
            }
            let room: usize = self.limits.room.saturating_sub(kept_bytes[level]);
            for targets in targets.chunks(MOST_TARGETS) {
                // Targets that do not fit together may fit one at a time.
                let fitted: Vec<Result<_, Obstacle>> = match self.fit(targets, room) {
                    Err(_) if targets.len() > 1 => {
                        targets.chunks(1).map(|one| self.fit(one, room)).collect()
                    }
                    together => vec![together],
                };
                for pass in fitted {
                    pass.map_or_else(|obstacle| obstacles.push(obstacle), |pass| passes.push(pass));
                }
            }
        }
        if !obstacles.is_empty() {
            return Err(obstacles);
        }
        let steps: Vec<Step> = with_frees(self.steps_for(passes), &self.kernels);
        match peak(&steps, self.arrays) {
            peak if peak <= self.limits.room => Ok((self.kernels, steps, peak)),
            _ => Err(vec![Obstacle::TooLarge(allocations(&steps, self.arrays))]),
        }
    }

    /// The bytes that kept arrays may take, as so many quarters of the room. Slabs have the rest.
    fn share(&self, quarters: usize) -> usize {
        if self.keeps_all { usize::MAX } else { self.limits.room / 4 * quarters }
    }

    /// Chooses the carries and the temporaries to keep, in up to half of the room.
    fn keep_temporaries(&mut self) {
        let carries =
            self.kernels.iter().filter_map(|kernel: &PlannedKernel| kernel.carry.as_ref());
        let carries = carries.map(|carry: &KernelPort| Group::from_slice(&[carry.array]));
        self.keeping.keep_smallest(carries, self.share(2));
        let outputs: Vec<Group> =
            self.kernels.iter().map(|kernel| self.keeping.temporaries(kernel).collect()).collect();
        self.keeping.keep_smallest(outputs.into_iter(), self.share(2));
        for (number, kernel) in self.kernels.iter().enumerate() {
            if self.keeping.is_rerun(kernel) {
                self.rerun_writers.extend(kernel.products().map(|array: ArrayId| (array, number)));
            }
        }
    }

    /// Chooses the host arrays to load once and keep, until all that is kept takes three quarters.
    fn keep_loads(&mut self, levels: &[Vec<usize>]) {
        let runs =
            levels.iter().flat_map(|targets: &Vec<usize>| self.pass(targets).typical_runs(&[]));
        let Loads { required, useful } = self.loads(&runs.collect::<Vec<KernelRun>>());
        let groups =
            required.into_iter().chain(useful).map(|array: ArrayId| Group::from_slice(&[array]));
        self.keeping.keep_smallest(groups, self.share(3));
    }

    /// The numbers of the targets of each level. Targets over the same box become one kernel, and so
    /// share their reads.
    fn targets_by_level(&mut self) -> Vec<Vec<usize>> {
        let mut levels: Vec<Vec<usize>> = Vec::new();
        for (number, level) in self.keeping.levels().into_iter().enumerate() {
            let kernel: &PlannedKernel = &self.kernels[number];
            if self.keeping.is_rerun(kernel) || elements(&self.needs.kernels[number]) == 0 {
                continue;
            }
            levels.resize(levels.len().max(level + 1), Vec::new());
            let targets: &mut Vec<usize> = &mut levels[level];
            let can_merge = |&other: &usize| {
                self.needs.kernels[other] == self.needs.kernels[number]
                    && self.kernels[other].can_absorb(kernel)
                    && self.limits.excess(&[&self.kernels[other], kernel], self.arrays).is_none()
            };
            let latest: &[usize] = &targets[targets.len().saturating_sub(MOST_TARGETS)..];
            match latest.iter().copied().find(can_merge) {
                Some(earlier) => {
                    let (before, rest) = self.kernels.split_at_mut(number);
                    before[earlier].absorb(&rest[0]);
                }
                None => targets.push(number),
            }
        }
        levels
    }

    /// The pass that computes `targets`, without any loads yet.
    fn pass(&self, targets: &[usize]) -> Pass<'_> {
        let mut rerun: BTreeSet<usize> = BTreeSet::new();
        let mut unvisited: Vec<usize> = targets.to_vec();
        while let Some(number) = unvisited.pop() {
            let inputs = self.kernels[number].inputs.iter();
            let writers =
                inputs.filter_map(|input: &KernelPort| self.rerun_writers.get(&input.array));
            unvisited.extend(writers.filter(|&&writer: &&usize| rerun.insert(writer)));
        }
        Pass {
            arrays: self.arrays,
            kernels: &self.kernels,
            is_kept: &self.keeping.is_kept,
            targets: targets.iter().map(|&k: &usize| (k, self.needs.kernels[k].clone())).collect(),
            rerun: rerun.into_iter().collect(),
            loads: BTreeSet::new(),
        }
    }

    /// The arrays, of those that are not kept, that `runs` should find on the device.
    fn loads(&self, runs: &[KernelRun]) -> Loads {
        /// What the runs read of one array.
        #[derive(Default)]
        struct Reads {
            bounds: Option<Bounds>,
            /// What it would cost to stream the array into each run, in elements over the link.
            streamed: usize,
            must_be_on_device: bool,
            is_picked: bool,
        }
        let crosses_link = |array: &PlannedArray| self.limits.has_link && array.is_on_host();
        let mut all: BTreeMap<ArrayId, Reads> = BTreeMap::new();
        for (number, bounds) in runs {
            let kernel: &PlannedKernel = &self.kernels[*number];
            for (position, input) in kernel.inputs.iter().enumerate() {
                let array: &PlannedArray = &self.arrays[input.array];
                let is_far: bool =
                    crosses_link(array) || array.is_in_store() || array.is_in_parts();
                if is_far && !self.keeping.is_kept[input.array] {
                    let (reads, reading) =
                        (all.entry(input.array).or_default(), kernel.reading(position));
                    let weight: usize = match reading {
                        Reading::Picked(picking) => slowness_of_picking(picking, array, bounds),
                        Reading::OnHost => 0,
                        _ => 1,
                    };
                    let cost: usize = kernel.elements_read(position, bounds).saturating_mul(weight);
                    reads.streamed = reads.streamed.saturating_add(cost);
                    reads.must_be_on_device |= reading == Reading::OnDevice;
                    reads.is_picked |= reading.picking().is_some();
                    kernel.add_read_box(input, bounds, &mut reads.bounds);
                }
            }
        }
        // Decoding an array again costs more than keeping it, with a link or without.
        let is_slow_to_read = |array: &PlannedArray| {
            crosses_link(array) || array.parts().any(|part| part.stored_chunk().is_some())
        };
        let mut loads: Loads = Loads::default();
        for (array, reads) in all {
            let loaded: usize = reads.bounds.as_deref().map_or(0, elements);
            // Streaming overlaps with the kernels, which is worth a quarter more traffic. Picking does not.
            let margin: usize = if reads.is_picked { 0 } else { loaded / 4 };
            if reads.must_be_on_device || self.arrays[array].is_in_parts() {
                loads.required.push(array);
            } else if is_slow_to_read(&self.arrays[array]) && reads.streamed > loaded + margin {
                loads.useful.push(array);
            }
        }
        loads
    }

    /// The pass for `targets`, and the cuts with which it takes no more than `room`.
    fn fit(&self, targets: &[usize], room: usize) -> Result<(Pass<'_>, Vec<Cut>), Obstacle> {
        let mut pass: Pass<'_> = self.pass(targets);
        let Loads { required, useful } = self.loads(&pass.typical_runs(&[]));
        let mut optional: BTreeSet<ArrayId> = useful.into_iter().collect();
        loop {
            pass.loads = required.iter().chain(&optional).copied().collect();
            let cuts: Vec<Cut> = match pass.cuts(room) {
                Ok(cuts) => cuts,
                Err(sizes) if drop_largest(&mut optional, &sizes) => continue,
                Err(sizes) => return Err(self.halved(&pass).unwrap_or(Obstacle::TooLarge(sizes))),
            };
            if count_slabs(&cuts) == 1 {
                return Ok((pass, cuts));
            }
            // A load that pays for the whole pass may not pay for a slab, which reads less of its box.
            let runs: Vec<KernelRun> = pass.typical_runs(&cuts);
            let still_useful: BTreeSet<ArrayId> = self.loads(&runs).useful.into_iter().collect();
            if !optional.is_subset(&still_useful) {
                optional.retain(|array: &ArrayId| still_useful.contains(array));
                continue;
            }
            // No load is worth slabs that cut across the rows of a file that they write.
            if !optional.is_empty() && pass.writes_short_runs(&cuts) {
                optional.clear();
                continue;
            }
            if let Some(arrays) = self.spills_for_picks(&pass, &runs, count_slabs(&cuts)) {
                return Err(Obstacle::MustSpill(arrays));
            }
            if let Some(array) = self.operation_for_own_pass(&runs, count_slabs(&cuts), room) {
                return Err(Obstacle::MustSpill(vec![array]));
            }
            return match self.most_recomputed(&runs, count_slabs(&cuts)) {
                Some(array) => Err(self.halved(&pass).unwrap_or(Obstacle::MustSpill(vec![array]))),
                None => Ok((pass, cuts)),
            };
        }
    }

    /// If each of `slabs` slabs with about these `runs` would pick from all over a file, the temporaries to spill so that
    /// one run has all indices. Those are the picked rows, or if they are stored already, the indices.
    fn spills_for_picks(
        &self,
        pass: &Pass<'_>,
        runs: &[KernelRun],
        slabs: usize,
    ) -> Option<Vec<ArrayId>> {
        let read = runs.iter().flat_map(|(number, _)| &self.kernels[*number].inputs);
        let files: BTreeSet<ArrayId> = read
            .map(|port| port.array)
            .filter(|&k: &ArrayId| self.arrays[k].is_in_store())
            .collect();
        let is_loaded = |port: &KernelPort| {
            self.keeping.is_kept[port.array] || pass.loads.contains(&port.array)
        };
        let spills = |(number, bounds): &KernelRun| {
            let kernel: &PlannedKernel = &self.kernels[*number];
            let boxes: (&Bounds, &Bounds, usize) = (&self.needs.kernels[*number], bounds, slabs);
            if kernel.inputs.first().is_none_or(is_loaded) || picking_of(kernel).is_none() {
                return None;
            }
            let arrays = kernel.products().chain(kernel.inputs.iter().map(|port| port.array));
            let rerun: Vec<ArrayId> =
                arrays.filter(|array: &ArrayId| self.rerun_writers.contains_key(array)).collect();
            let bytes = |&k: &ArrayId| Some(self.arrays[k].bytes(self.needs.arrays[k].as_ref()?));
            let spilled: usize = rerun.iter().filter_map(bytes).fold(0, usize::saturating_add);
            let caches: (Option<usize>, usize) = (self.limits.budget, files.len());
            rerun
                .first()
                .copied()
                .filter(|_| picks_again_and_again(kernel, self.arrays, boxes, caches, spilled))
        };
        Some(Vec::from_iter(runs.iter().filter_map(spills))).filter(|arrays| !arrays.is_empty())
    }

    /// The output of a rerun operation that would read far less of files in a pass of its own. Only there can the axes
    /// along which it merges be cut, so that a slab of a product need not hold whole rows and columns of the factors.
    fn operation_for_own_pass(
        &self,
        runs: &[KernelRun],
        slabs: usize,
        room: usize,
    ) -> Option<ArrayId> {
        let from_files = |runs: &[KernelRun], slabs: usize| {
            let in_run = |(number, bounds): &KernelRun| {
                let kernel: &PlannedKernel = &self.kernels[*number];
                let arrays = kernel.inputs.iter().map(|port| port.array).enumerate();
                let is_file = |k: ArrayId| self.arrays[k].is_in_store() && !self.keeping.is_kept[k];
                let bytes = arrays.filter(|&(_, array)| is_file(array)).map(|(input, array)| {
                    kernel
                        .elements_read(input, bounds)
                        .saturating_mul(self.arrays[array].dtype.size())
                });
                bytes.fold(0, usize::saturating_add)
            };
            runs.iter().map(in_run).fold(0, usize::saturating_add).saturating_mul(slabs)
        };
        runs.iter().find_map(|(number, _): &KernelRun| {
            let kernel: &PlannedKernel = &self.kernels[*number];
            let is_merged: bool =
                matches!(kernel.kind, KernelKind::Call { .. }) && !kernel.folded.is_empty();
            let output: ArrayId =
                kernel.products().find(|k| is_merged && self.rerun_writers.contains_key(k))?;
            let mut own: Pass<'_> = self.pass(&[*number]);
            let is_own = |(k, _): &&KernelRun| k == number || own.rerun.contains(k);
            let now: usize =
                from_files(&Vec::from_iter(runs.iter().filter(is_own).cloned()), slabs);
            let whole_runs: Vec<KernelRun> = own.typical_runs(&[]);
            if now / MOST_FILE_READS <= from_files(&whole_runs, 1) {
                return None;
            }
            own.loads = self.loads(&whole_runs).required.into_iter().collect();
            let cuts: Vec<Cut> = own.cuts(room).ok()?;
            // The spilled output is written once and read once.
            let spill: usize =
                self.arrays[output].bytes(self.needs.arrays[output].as_ref()?).saturating_mul(2);
            let by_itself: usize = from_files(&own.typical_runs(&cuts), count_slabs(&cuts));
            (now / MOST_FILE_READS >= by_itself.saturating_add(spill)).then_some(output)
        })
    }

    /// The latest temporary that `slabs` slabs, each with about these `runs`, compute far too often.
    fn most_recomputed(&self, runs: &[KernelRun], slabs: usize) -> Option<ArrayId> {
        // A temporary that is used many times over, as a product's factor is, may be computed as often.
        // The work of each array's readers is that of one run, and that of all slabs.
        let mut work_of_readers: FxHashMap<ArrayId, (usize, usize)> = FxHashMap::default();
        for (number, bounds) in runs.iter().rev() {
            let kernel: &PlannedKernel = &self.kernels[*number];
            let once: usize = kernel.counted_elements(&self.needs.kernels[*number]);
            let in_slabs: usize = kernel.counted_elements(bounds).saturating_mul(slabs);
            let mut temporaries =
                self.keeping.temporaries(kernel).filter(|_| self.keeping.is_rerun(kernel));
            if let Some((array, &(readers, readers_in_slabs))) =
                temporaries.find_map(|k| Some((k, work_of_readers.get(&k)?)))
            {
                let is_in_file = |port: &KernelPort| self.arrays[port.array].is_in_store();
                let rereads_file: bool = kernel.inputs.iter().any(is_in_file)
                    && in_slabs / MOST_FILE_READS > once.max(readers_in_slabs);
                if rereads_file || in_slabs / MOST_RECOMPUTATION > once.saturating_add(readers) {
                    return Some(array);
                }
            }
            for input in &kernel.inputs {
                let work: &mut (usize, usize) = work_of_readers.entry(input.array).or_default();
                *work = (once.max(work.0), in_slabs.max(work.1));
            }
        }
        None
    }

    /// For a long pass, the demand to spill all that its second half reads of its first.
    fn halved(&self, pass: &Pass<'_>) -> Option<Obstacle> {
        if pass.rerun.len() <= LONG_PASS {
            return None;
        }
        let (first, second): (&[usize], &[usize]) = pass.rerun.split_at(pass.rerun.len() / 2);
        let written: FxHashSet<ArrayId> =
            first.iter().flat_map(|&k| self.kernels[k].products()).collect();
        let readers = second.iter().chain(pass.targets.iter().map(|(target, _)| target));
        let read =
            readers.flat_map(|&number: &usize| &self.kernels[number].inputs).map(|port| port.array);
        let spilled: BTreeSet<ArrayId> =
            read.filter(|array: &ArrayId| written.contains(array)).collect();
        Some(Obstacle::MustSpill(spilled.into_iter().collect()))
    }

    /// The steps of all passes. Each kept array is allocated, and loaded, before its first pass.
    fn steps_for(&self, passes: Vec<(Pass<'_>, Vec<Cut>)>) -> Vec<Step> {
        let mut steps: Vec<Step> = Vec::new();
        let mut is_missing: Vec<bool> = self.keeping.is_kept.clone();
        for (pass, cuts) in passes {
            steps.push(Step::Pass(count_slabs(&cuts)));
            let kernels = pass.rerun.iter().chain(pass.targets.iter().map(|(target, _)| target));
            for &KernelPort { array, .. } in kernels.flat_map(|&k: &usize| self.kernels[k].ports())
            {
                if let (true, Some(bounds)) =
                    (std::mem::take(&mut is_missing[array]), &self.needs.arrays[array])
                {
                    steps.push(Step::Allocate(array, bounds.clone()));
                    if !self.arrays[array].is_temporary() {
                        steps.push(Step::Load(array, bounds.clone()));
                    }
                }
            }
            pass.add_steps(&cuts, &mut steps);
        }
        steps
    }
}

/// Gives up the largest of the `optional` loads among a slab's allocations, or the largest quarter if
/// they are many. Returns whether there was any.
fn drop_largest(optional: &mut BTreeSet<ArrayId>, sizes: &Allocations) -> bool {
    let count: usize = optional.len().div_ceil(4);
    let largest_first = sizes.iter().rev().map(|(_, array)| array);
    largest_first.filter(|array: &&ArrayId| optional.remove(array)).take(count).count() > 0
}

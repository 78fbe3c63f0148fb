//! Cuts a pass into slabs, so that arrays which do not fit are computed and used a part at a time.
//!
//! The *targets* of a pass are its kernels whose outputs are kept. For each slab of the targets, the
//! pass works backwards to the box that each other kernel must compute, and then runs them all forwards.

use super::needs::bounds_for;
use super::steps::{Allocations, Step, allocations, is_written_to_file, peak, with_frees};
use crate::chunking::LEAST_RUN_IN_FILE;
use crate::fuse::{ArrayId, KernelKind, KernelPort, PlannedArray, PlannedKernel};
use crate::graph::{Bounds, elements};
use crate::job::Role;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::Range;

/// A step above this length is a power of two. Slabs then have aligned rows, and do not cut through the
/// blocks of a sort.
const LEAST_ALIGNED_STEP: usize = 64;
/// A budget that would need more slabs than this is refused.
const MOST_SLABS: usize = 1 << 20;
/// Another cut than the best is taken if it saves this much of the memory that it would without halos and fixed
/// arrays: to write a file in its order, or at least in long runs.
const EVEN_ENOUGH_FOR_ORDER: f64 = 0.9;
const EVEN_ENOUGH_FOR_RUNS: f64 = 0.5;

/// The number of a kernel, and a box of its domain to run it on.
pub(super) type KernelRun = (usize, Bounds);

/// The box that each kernel last ran on, by the kernel's number. A scan can go on from its end.
type LastRuns = FxHashMap<usize, Bounds>;

pub(super) struct Pass<'a> {
    pub arrays: &'a [PlannedArray],
    pub kernels: &'a [PlannedKernel],
    /// Whether the device holds each array from one slab to the next.
    pub is_kept: &'a [bool],
    /// Each target, with all that it must compute.
    pub targets: Vec<KernelRun>,
    /// The numbers of the kernels that are run again for each slab, in order.
    pub rerun: Vec<usize>,
    /// The arrays of which each slab loads a box.
    pub loads: BTreeSet<ArrayId>,
}

/// A length that all targets share, and the steps in which it is cut.
#[derive(Clone)]
pub(super) struct Cut {
    /// The axis that has this length in each target.
    axes: Vec<usize>,
    len: usize,
    step: usize,
}

impl Cut {
    fn count(&self) -> usize {
        self.len.div_ceil(self.step)
    }

    fn halved(&self) -> Self {
        let half: usize = self.step.div_ceil(2);
        let step: usize = if half > LEAST_ALIGNED_STEP { half.next_power_of_two() } else { half };
        Self { step, ..self.clone() }
    }
}

/// The number of slabs that `cuts` make. The position along the first cut changes fastest.
pub(super) fn count_slabs(cuts: &[Cut]) -> usize {
    cuts.iter().map(Cut::count).fold(1, usize::saturating_mul)
}

/// The product of the steps of `cuts`, with which a slab's elements grow.
fn slab_len(cuts: &[Cut]) -> f64 {
    cuts.iter().map(|cut: &Cut| cut.step as f64).product()
}

impl Pass<'_> {
    /// The runs of one slab in the middle of the pass, which stands for all of them.
    pub fn typical_runs(&self, cuts: &[Cut]) -> Vec<KernelRun> {
        let (middle, mut last_runs): (usize, LastRuns) =
            (count_slabs(cuts) / 2, LastRuns::default());
        if middle > 0 {
            // The slab before brings the scans to their place.
            self.runs(cuts, middle - 1, &mut last_runs);
        }
        self.runs(cuts, middle, &mut last_runs).0
    }

    /// The runs of one slab in their order, and the box that they read of each array.
    fn runs(
        &self,
        cuts: &[Cut],
        mut slab: usize,
        last_runs: &mut LastRuns,
    ) -> (Vec<KernelRun>, FxHashMap<ArrayId, Option<Bounds>>) {
        let mut runs: Vec<KernelRun> = self.targets.clone();
        for cut in cuts {
            let start: usize = slab % cut.count() * cut.step;
            slab /= cut.count();
            for ((_, bounds), &axis) in runs.iter_mut().zip(&cut.axes) {
                let first: usize = bounds[axis].start;
                bounds[axis] = first + start..first + cut.len.min(start + cut.step);
            }
        }
        let mut read: FxHashMap<ArrayId, Option<Bounds>> = FxHashMap::default();
        if self.rerun.is_empty() && self.loads.is_empty() {
            return (runs, read);
        }
        let note_reads = |read: &mut FxHashMap<ArrayId, Option<Bounds>>,
                          (number, bounds): &KernelRun| {
            let kernel: &PlannedKernel = &self.kernels[*number];
            for input in &kernel.inputs {
                kernel.add_read_box(input, bounds, read.entry(input.array).or_default());
            }
        };
        runs.iter().for_each(|run: &KernelRun| note_reads(&mut read, run));
        runs.reverse();
        for &number in self.rerun.iter().rev() {
            let wanted = |array: ArrayId| read.get(&array).cloned().flatten();
            if let Some(bounds) = bounds_for(&self.kernels[number], wanted, last_runs.get(&number))
            {
                last_runs.insert(number, bounds.clone());
                runs.push((number, bounds));
                note_reads(&mut read, &runs[runs.len() - 1]);
            }
        }
        runs.reverse();
        (runs, read)
    }

    /// A scan's carry, if there is room only for the carry of one slab's lanes.
    fn slab_carry<'k>(&self, kernel: &'k PlannedKernel) -> Option<&'k KernelPort> {
        kernel.carry.as_ref().filter(|carry: &&KernelPort| !self.is_kept[carry.array])
    }

    /// Adds the steps of all slabs to `steps`.
    pub fn add_steps(&self, cuts: &[Cut], steps: &mut Vec<Step>) {
        let mut last_runs: LastRuns = LastRuns::default();
        (0..count_slabs(cuts))
            .for_each(|slab: usize| self.add_slab(cuts, slab, &mut last_runs, steps));
    }

    fn add_slab(&self, cuts: &[Cut], slab: usize, last_runs: &mut LastRuns, steps: &mut Vec<Step>) {
        let (runs, mut read) = self.runs(cuts, slab, last_runs);
        for (number, bounds) in runs {
            let kernel: &PlannedKernel = &self.kernels[number];
            for input in
                kernel.inputs_within(&bounds).filter(|input| self.loads.contains(&input.array))
            {
                if let Some(wanted) = read.remove(&input.array).flatten() {
                    steps.push(Step::Allocate(input.array, wanted.clone()));
                    steps.push(Step::Load(input.array, wanted));
                }
            }
            let starts_lanes: bool = kernel.folded.iter().all(|&axis| bounds[axis].start == 0);
            let ends_lanes: bool = kernel.folded.iter().all(|&k| bounds[k].end == kernel.domain[k]);

            // An output that is merged along the lanes lives from their start to their end.
            let is_new = |output: &&KernelPort| {
                self.arrays[output.array].is_temporary()
                    && !self.is_kept[output.array]
                    && (starts_lanes || !kernel.writes_on_device())
            };
            let allocate =
                |port: &KernelPort| Step::Allocate(port.array, port.written_box(&bounds));
            steps.extend(kernel.outputs.iter().filter(is_new).map(allocate));
            if let Some(carry) = self.slab_carry(kernel) {
                let mut checkpoints = kernel.checkpoints.iter().flat_map(|all| &all.starts);
                if starts_lanes || checkpoints.any(|&start| start == bounds[kernel.folded[0]].start)
                {
                    steps.push(allocate(carry));
                }
            }
            if elements(&bounds) > 0 {
                steps.push(Step::Run(number, bounds.clone()));
            }
            for (&to, output) in kernel.spills.iter().zip(&kernel.outputs).filter(|_| ends_lanes) {
                steps.push(Step::Spill {
                    from: output.array,
                    to,
                    bounds: output.written_box(&bounds),
                });
            }
        }
        steps.extend(self.loads.iter().map(|&array: &ArrayId| Step::Free(array)));
    }

    /// The most bytes that any slab holds at once, and the allocations of that slab.
    fn measure(&self, cuts: &[Cut]) -> (usize, Allocations) {
        let is_scan =
            |&number: &usize| matches!(self.kernels[number].kind, KernelKind::Scan { .. });
        let has_scan: bool = self.rerun.iter().any(is_scan);
        let samples: Vec<usize> = sample_slabs(cuts);
        let mut worst: (usize, Allocations) = (0, Vec::new());
        let mut last_runs: LastRuns = LastRuns::default();
        for (position, &slab) in samples.iter().enumerate() {
            let mut steps: Vec<Step> = Vec::new();
            self.add_slab(cuts, slab, &mut last_runs, &mut steps);
            // After a jump, a scan starts afresh. Such a slab only brings the scans to their place.
            if has_scan && position > 0 && samples[position - 1] + 1 != slab {
                continue;
            }
            // A carry takes memory in every slab, also in those in which its lanes do not start.
            let carry_for = |step: &Step| {
                let Step::Run(number, bounds) = step else { return None };
                let carry: &KernelPort = self.slab_carry(&self.kernels[*number])?;
                Some(Step::Allocate(carry.array, carry.written_box(bounds)))
            };
            let carries: Vec<Step> = steps.iter().filter_map(carry_for).collect();
            let mut steps: Vec<Step> = with_frees(steps, self.kernels);
            let held: usize = peak(&steps, self.arrays).saturating_add(peak(&carries, self.arrays));
            if held > worst.0 {
                steps.extend(carries);
                worst = (held, allocations(&steps, self.arrays));
            }
        }
        worst
    }

    /// Cuts with which each slab fits in `room`. If there are none, the error has the allocations of
    /// the smallest slab that was found.
    pub fn cuts(&self, room: usize) -> Result<Vec<Cut>, Allocations> {
        let total = |sizes: &Allocations| {
            sizes.iter().map(|&(bytes, _)| bytes).fold(0, usize::saturating_add)
        };
        let mut cuts: Vec<Cut> = self.possible_cuts();
        let (mut held, mut sizes): (usize, Allocations) = self.measure(&cuts);
        while held > room {
            let with_halved = |position: usize| {
                let mut cuts: Vec<Cut> = cuts.clone();
                cuts[position] = cuts[position].halved();
                cuts
            };
            let finer = (0..cuts.len())
                .filter(|&position: &usize| cuts[position].step > 1)
                .map(with_halved);
            let finer = finer.filter(|cuts: &Vec<Cut>| count_slabs(cuts) <= MOST_SLABS);
            let measured = finer.map(|cuts: Vec<Cut>| (self.measure(&cuts), cuts));
            // Of equally good cuts the outermost wins, because it leaves the longest runs in memory.
            let mut choices: Vec<((usize, Allocations), Vec<Cut>)> = measured.rev().collect();
            choices.retain(|((_, finer), _)| total(finer) < total(&sizes));
            choices.sort_by_key(|((_, finer), _)| total(finer));
            if choices.is_empty() {
                return Err(sizes);
            }
            // A cut is *even* to the degree that the memory shrinks with the slab.
            let evenness = |((_, smaller), finer): &((usize, Allocations), Vec<Cut>)| {
                let gain: f64 = 1.0 - total(smaller) as f64 / total(&sizes) as f64;
                gain / (1.0 - slab_len(finer) / slab_len(&cuts))
            };
            // Slabs that follow each other in a file leave the fewest of its chunks unfinished.
            let is_outermost = |finer: &[Cut]| {
                let outermost: Option<usize> = cuts.iter().rposition(|cut: &Cut| cut.step > 1);
                outermost.is_some_and(|position: usize| finer[position].step < cuts[position].step)
            };
            let follows_file = |choice: &((usize, Allocations), Vec<Cut>)| {
                self.writes_file()
                    && is_outermost(&choice.1)
                    && evenness(choice) >= EVEN_ENOUGH_FOR_ORDER
            };
            let best: usize = choices.iter().position(follows_file).unwrap_or(0);
            let keeps_long_runs = |choice: &((usize, Allocations), Vec<Cut>)| {
                evenness(choice) >= EVEN_ENOUGH_FOR_RUNS && !self.writes_short_runs(&choice.1)
            };
            let other: Option<usize> = match self.writes_short_runs(&choices[best].1) {
                true => choices.iter().position(keeps_long_runs),
                false => None,
            };
            ((held, sizes), cuts) = choices.swap_remove(other.unwrap_or(best));
        }
        Ok(cuts)
    }

    fn writes_file(&self) -> bool {
        let mut outputs =
            self.targets.iter().flat_map(|(number, _)| &self.kernels[*number].outputs);
        outputs.any(|output: &KernelPort| is_written_to_file(&self.arrays[output.array]))
    }

    /// Whether these `cuts` make a target write its file in short runs of bytes, each of which is a system call.
    pub fn writes_short_runs(&self, cuts: &[Cut]) -> bool {
        let is_short = |output: &KernelPort, (all, slab): (&Bounds, &Bounds)| {
            let array: &PlannedArray = &self.arrays[output.array];
            if !is_written_to_file(array) {
                return false;
            }
            let (all, written): (Bounds, Bounds) =
                (output.with_core_axes(all), output.with_core_axes(slab));
            let axes = || (0..written.len()).filter(|&axis: &usize| output.map.moves(axis));
            let cut = axes().filter(|&axis: &usize| written[axis].len() < all[axis].len());
            let Some(stride) = cut.map(|axis: usize| self.stride(output, axis)).min() else {
                return false;
            };
            let in_run = axes().filter(|&axis: &usize| self.stride(output, axis) <= stride);
            let run: usize = in_run.map(|axis: usize| written[axis].len()).product();
            run < output.map.distinct_elements(&written).min(LEAST_RUN_IN_FILE / array.dtype.size())
        };
        self.targets.iter().enumerate().any(|(target, (number, all)): (usize, &KernelRun)| {
            let mut slab: Bounds = all.clone();
            for cut in cuts {
                let range: &mut Range<usize> = &mut slab[cut.axes[target]];
                range.end = range.start + cut.step;
            }
            self.kernels[*number]
                .outputs
                .iter()
                .any(|output: &KernelPort| is_short(output, (all, &slab)))
        })
    }

    /// How far a step along an `axis` of a port's view leads in its array, as the array's own strides count.
    fn stride(&self, port: &KernelPort, axis: usize) -> usize {
        let (moved, step): (usize, isize) = port.map.steps[axis];
        self.arrays[port.array].strides[moved].saturating_mul(step.unsigned_abs())
    }

    /// The lengths that could be cut, each still in one step.
    fn possible_cuts(&self) -> Vec<Cut> {
        let axes: Vec<Vec<usize>> =
            self.targets.iter().map(|run| self.cuttable_axes(run)).collect();
        let shared_cut = |&axis: &usize| {
            let len: usize = self.targets[0].1[axis].len();
            let same_length = |((_, bounds), axes): (&KernelRun, &Vec<usize>)| {
                axes.iter().copied().find(|&other: &usize| bounds[other].len() == len)
            };
            let others = self.targets.iter().zip(&axes).skip(1).map(same_length);
            let axes: Option<Vec<usize>> = [Some(axis)].into_iter().chain(others).collect();
            Some(Cut { axes: axes?, len, step: len })
        };
        let cuts = axes[0].iter().filter_map(shared_cut);
        // Several targets are cut only along the longest axis that they share.
        match self.targets.len() {
            1 => cuts.collect(),
            _ => cuts.max_by_key(|cut: &Cut| cut.len).into_iter().collect(),
        }
    }

    /// The axes along which a run can be cut. The folded ones come first, because a state that is
    /// carried on needs the slabs of its lane in a row. The others follow in their order in memory, or in the file that
    /// the kernel writes, so that each slab is a long run there.
    fn cuttable_axes(&self, (number, bounds): &KernelRun) -> Vec<usize> {
        let kernel: &PlannedKernel = &self.kernels[*number];
        let is_file = |port: &&KernelPort| is_written_to_file(&self.arrays[port.array]);
        let leading: &[KernelPort] =
            kernel.outputs.iter().find(is_file).map_or(&kernel.inputs, std::slice::from_ref);
        let largest_stride = |axis: usize| {
            let moves = |port: &&KernelPort| {
                !matches!(port.role, Role::Table { .. }) && port.map.moves(axis)
            };
            leading.iter().filter(moves).map(|port: &KernelPort| self.stride(port, axis)).max()
        };
        let can_cut = |&axis: &usize| kernel.can_cut(axis) && bounds[axis].len() > 1;
        let mut axes: Vec<usize> = (0..bounds.len()).filter(can_cut).collect();
        axes.sort_by_key(|&axis: &usize| (!kernel.folded.contains(&axis), largest_stride(axis)));
        axes
    }
}

/// The numbers of the slabs that may be the largest, in order. Those lie at the ends of each cut.
fn sample_slabs(cuts: &[Cut]) -> Vec<usize> {
    let (mut samples, mut slabs): (Vec<usize>, usize) = (vec![0, 1], 1);
    for cut in cuts {
        samples.extend([2, 1].map(|back: usize| cut.count().saturating_sub(back) * slabs));
        slabs *= cut.count();
    }
    samples.extend([3, 2, 1].map(|back: usize| slabs.saturating_sub(back)));
    samples.retain(|&slab: &usize| slab < slabs);
    samples.sort_unstable();
    samples.dedup();
    samples
}

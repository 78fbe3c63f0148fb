//! An evaluation as a list of steps, and the device memory that those take.

use crate::backend::Address;
use crate::fuse::{ArrayId, KernelPort, PlannedArray, PlannedKernel, Storage};
use crate::graph::{Bounds, PerAxis};
use crate::job::Operand;
use rustc_hash::FxHashMap;

#[derive(Clone)]
pub(crate) enum Step {
    /// A pass of so many slabs begins.
    Pass(usize),
    /// Makes room on the device for a box of an array.
    Allocate(ArrayId, Bounds),
    /// Copies a box of an array to the room that it has on the device. Kernels then read it there.
    Load(ArrayId, Bounds),
    /// Runs the kernel with this number on a box of its domain.
    Run(usize, Bounds),
    /// Copies a box of an array on the device to the spilled array that stands for it.
    Spill {
        from: ArrayId,
        to: ArrayId,
        bounds: Bounds,
    },
    Free(ArrayId),
}

pub(crate) struct Schedule {
    pub arrays: Vec<PlannedArray>,
    pub kernels: Vec<PlannedKernel>,
    pub steps: Vec<Step>,
    /// Each spilled array, with the box of it that is written.
    pub spilled: Vec<(ArrayId, Bounds)>,
    /// The most bytes that the steps hold on the device at once.
    pub peak: usize,
    /// Whether the steps are those that unlimited room would give.
    pub is_first_choice: bool,
}

impl Schedule {
    pub fn spilled_bytes(&self) -> usize {
        let bytes = |(array, bounds): &(ArrayId, Bounds)| self.arrays[*array].bytes(bounds);
        self.spilled.iter().map(bytes).fold(0, usize::saturating_add)
    }
}

/// Whether an array is a result that goes to a file, or is spilled.
pub(crate) fn is_written_to_file(array: &PlannedArray) -> bool {
    matches!(array.storage, Storage::Spilled | Storage::Result { is_in_file: true, .. })
}

/// The operand for an array of which the memory at `first` holds the box `bounds` without gaps.
pub(crate) fn dense(array: &PlannedArray, bounds: &Bounds, first: Address) -> Operand {
    let mut innermost_first: PerAxis<usize> = (0..bounds.len()).rev().collect();
    // Subtracting 1 wraps a stride of 0 round, which puts an axis without a preference outermost.
    innermost_first.sort_by_key(|&axis: &usize| array.strides[axis].wrapping_sub(1));
    let mut strides: Vec<isize> = vec![0; bounds.len()];
    let (mut step, mut address): (usize, Address) = (array.dtype.size(), first);
    for axis in innermost_first {
        strides[axis] = step as isize;
        address = address.wrapping_sub(bounds[axis].start.wrapping_mul(step));
        step *= bounds[axis].len();
    }
    Operand::new(address, array.shape.to_vec(), strides, array.dtype.size())
}

/// The same steps, with each allocation freed right after the last step that uses it.
pub(super) fn with_frees(steps: Vec<Step>, kernels: &[PlannedKernel]) -> Vec<Step> {
    // The steps are walked backwards. So the first use of an array that the walk meets is the last use
    // of the allocation that it meets next.
    let mut last_uses: FxHashMap<ArrayId, usize> = FxHashMap::default();
    let mut frees: Vec<(usize, ArrayId)> = Vec::new();
    for (position, step) in steps.iter().enumerate().rev() {
        let mut note_use = |array: ArrayId| _ = last_uses.entry(array).or_insert(position);
        match *step {
            Step::Pass(_) => {}
            Step::Load(array, _) | Step::Spill { from: array, .. } => note_use(array),
            Step::Run(kernel, ref bounds) => {
                let kernel: &PlannedKernel = &kernels[kernel];
                let ports =
                    kernel.inputs_within(bounds).chain(&kernel.outputs).chain(&kernel.carry);
                ports.for_each(|port: &KernelPort| note_use(port.array))
            }
            Step::Allocate(array, _) => {
                frees.push((last_uses.remove(&array).unwrap_or(position), array))
            }
            // A slab ends with a free of each array that it loads. Later uses read the array where it
            // came from, and so must not keep the slab's copy alive.
            Step::Free(array) => _ = last_uses.remove(&array),
        }
    }
    frees.sort_unstable();
    let mut all: Vec<Step> = Vec::with_capacity(steps.len() + frees.len());
    let mut frees = frees.into_iter().peekable();
    for (position, step) in steps.into_iter().enumerate() {
        if !matches!(step, Step::Free(_)) {
            all.push(step);
        }
        while let Some((_, array)) = frees.next_if(|&(after, _)| after == position) {
            all.push(Step::Free(array));
        }
    }
    all
}

/// The most bytes that `steps` hold at once.
pub(super) fn peak(steps: &[Step], arrays: &[PlannedArray]) -> usize {
    let mut sizes: FxHashMap<ArrayId, usize> = FxHashMap::default();
    let (mut held, mut peak): (usize, usize) = (0, 0);
    for step in steps {
        match step {
            Step::Allocate(array, bounds) => {
                let bytes: usize = arrays[*array].bytes(bounds);
                sizes.insert(*array, bytes);
                held = held.saturating_add(bytes);
                peak = peak.max(held);
            }
            Step::Free(array) => held = held.saturating_sub(sizes[array]),
            _ => {}
        }
    }
    peak
}

/// The bytes and the array of some allocations, with the largest last.
pub(super) type Allocations = Vec<(usize, ArrayId)>;

pub(super) fn allocations(steps: &[Step], arrays: &[PlannedArray]) -> Allocations {
    let allocation = |step: &Step| match step {
        Step::Allocate(array, bounds) => Some((arrays[*array].bytes(bounds), *array)),
        _ => None,
    };
    let mut all: Allocations = steps.iter().filter_map(allocation).collect();
    all.sort_unstable();
    all
}

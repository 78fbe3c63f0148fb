//! An evaluation as a list of steps, and the memory that they take.

use super::kernel::{Array, ArrayId, Home, Kernel};
use super::map::{Region, unite};

pub(super) enum Step {
    /// Makes room on the device for a box of an array.
    Allocate(ArrayId, Region),
    /// Copies a box of an array from its home to that room. Kernels then read it there.
    Load(ArrayId, Region),
    /// Runs the kernel with this number on a box of its domain.
    Run(usize, Region),
    /// Copies a box of a kernel's output to where it is spilled.
    Drain(usize, Region),
    Free(ArrayId),
    /// A pass of so many slabs begins.
    Pass(usize),
}

pub(super) struct Schedule {
    pub arrays: Vec<Array>,
    pub kernels: Vec<Kernel>,
    pub steps: Vec<Step>,
    /// The most bytes that it holds on the device at once.
    pub peak: usize,
}

impl Schedule {
    /// The box around all that is written of a spilled array.
    pub fn spilled(&self, array: ArrayId) -> Region {
        let mut written = None;
        for step in &self.steps {
            match step {
                Step::Drain(kernel, region) if self.kernels[*kernel].drain == Some(array) => {
                    unite(&mut written, region.clone())
                }
                Step::Run(kernel, region) => {
                    let ports =
                        self.kernels[*kernel].outputs.iter().filter(|own| own.array == array);
                    ports.for_each(|port| unite(&mut written, port.map.image(region)))
                }
                _ => {}
            }
        }
        written.unwrap_or_else(|| self.arrays[array].shape.iter().map(|_| 0..0).collect())
    }

    pub fn spilled_bytes(&self) -> usize {
        let all = self.arrays.iter().enumerate();
        let spilled = all.filter(|(_, array)| matches!(array.home, Home::Spilled));
        spilled
            .map(|(number, array)| array.bytes(&self.spilled(number)))
            .fold(0, usize::saturating_add)
    }
}

/// Frees each allocation after the last step that uses it.
pub(super) fn with_frees(steps: Vec<Step>, kernels: &[Kernel], arrays: usize) -> Vec<Step> {
    // Going backwards, `last_use` is where each array is next used, and was not yet allocated.
    let mut last_use: Vec<Option<usize>> = vec![None; arrays];
    let mut frees: Vec<(usize, ArrayId)> = Vec::new();
    for (at, step) in steps.iter().enumerate().rev() {
        match *step {
            Step::Allocate(array, _) => frees.push((last_use[array].take().unwrap_or(at), array)),
            Step::Load(array, _) => _ = last_use[array].get_or_insert(at),
            Step::Run(kernel, _) | Step::Drain(kernel, _) => {
                let Kernel { inputs, outputs, .. } = &kernels[kernel];
                let read = inputs.iter().filter(|_| matches!(step, Step::Run(..)));
                read.chain(outputs).for_each(|port| _ = last_use[port.array].get_or_insert(at));
            }
            // A slab's load has been freed here, since later passes may read the array at its home.
            Step::Free(array) => last_use[array] = None,
            Step::Pass(_) => {}
        }
    }
    frees.sort_unstable();
    let (mut all, mut frees) =
        (Vec::with_capacity(steps.len() + frees.len()), frees.into_iter().peekable());
    for (at, step) in steps.into_iter().enumerate() {
        all.extend(Some(step).filter(|step| !matches!(step, Step::Free(_))));
        while let Some((_, array)) = frees.next_if(|&(after, _)| after == at) {
            all.push(Step::Free(array));
        }
    }
    all
}

/// The most bytes that `steps` hold at once.
pub(super) fn peak(steps: &[Step], arrays: &[Array]) -> usize {
    let (mut held, mut now, mut peak) = (vec![0; arrays.len()], 0_usize, 0);
    for step in steps {
        match step {
            Step::Allocate(array, region) => {
                held[*array] = arrays[*array].bytes(region);
                now = now.saturating_add(held[*array]);
                peak = peak.max(now);
            }
            Step::Free(array) => now = now.saturating_sub(held[*array]),
            _ => {}
        }
    }
    peak
}

/// The bytes and the array of each allocation, the largest last.
pub(super) fn allocations(steps: &[Step], arrays: &[Array]) -> Vec<(usize, ArrayId)> {
    let size = |step: &Step| match step {
        Step::Allocate(array, region) => Some((arrays[*array].bytes(region), *array)),
        _ => None,
    };
    let mut sizes: Vec<(usize, ArrayId)> = steps.iter().filter_map(size).collect();
    sizes.sort_unstable();
    sizes
}

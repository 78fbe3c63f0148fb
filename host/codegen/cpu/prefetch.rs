//! Fetches the next block's memory while this block is computed.
//!
//! Only a block's first and last steps touch the arrays. If the memory worked only then, the memory's
//! time would add to the arithmetic's time. So each long step prefetches a share of the bytes that
//! follow the block in each array, which are most likely the next block's.

use super::access::{ElementBlock, LaunchWords};
use super::block_plan::BlockPlan;
use super::steps::{Action, BlockStep};
use ndstream_kernels::builtin::prefetch::Upcoming;
use smallvec::SmallVec;

pub(super) struct Prefetcher {
    /// Each port in which a block is contiguous, with the bytes of its elements.
    ports: SmallVec<[(usize, usize); 4]>,
    /// The number of a block's long steps.
    shares: usize,
    /// What is left to fetch of each of those ports.
    left: SmallVec<[Upcoming; 4]>,
}

impl Prefetcher {
    pub fn new(plan: &BlockPlan<'_>, launch: &LaunchWords<'_>) -> Self {
        let [rows, width]: [usize; 2] = plan.shape;
        let mut ports: SmallVec<[(usize, usize); 4]> = SmallVec::new();
        for step in plan.steps.iter().filter(|step: &&BlockStep<'_>| step.size > 0) {
            if let Action::Load { port, .. } | Action::View(port) | Action::Store(port) =
                step.action
                && launch.stride(port, 0) == step.size as isize
                && launch.axes_of(port) == launch.long_axes()
                && (rows == 1 || launch.stride(port, 1) == (width * step.size) as isize)
                && !ports.contains(&(port, step.size))
            {
                ports.push((port, step.size));
            }
        }
        let shares: usize =
            plan.steps.iter().filter(|step: &&BlockStep<'_>| plan.is_long(step)).count();
        Self { ports, shares: shares.max(1), left: SmallVec::new() }
    }

    /// Aims at the bytes after `block`.
    pub fn start(&mut self, block: &ElementBlock<'_>) {
        self.left.clear();
        self.left.extend(self.ports.iter().map(|&(port, size): &(usize, usize)| Upcoming {
            first: block.in_port(port).first.wrapping_add(block.len() * size),
            pace: (size * Upcoming::PERIOD).div_ceil(self.shares),
        }));
    }

    /// Prefetches the share of a step over `len` elements.
    pub fn fetch_share(&mut self, len: usize) {
        for left in &mut self.left {
            left.fetch(len);
            *left = left.after(len);
        }
    }

    /// Returns the first array's share, for a loop that prefetches as it goes. Such a loop may have
    /// a long block, whose share of the other arrays would stall the core if it were fetched at once.
    pub fn take_share(&mut self, len: usize) -> Option<Upcoming> {
        let share: Option<Upcoming> = self.left.first().copied();
        self.left.iter_mut().for_each(|left: &mut Upcoming| *left = left.after(len));
        share
    }
}

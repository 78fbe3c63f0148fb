//! The settings and the machine on which a plan depends.

use super::tuning::{DEVICE_BUDGET, PINNED_BUDGET};
use crate::backend::DeviceInfo;

/// The user's choices. The planner decides whatever is `None`.
#[derive(Clone, Copy, Default, Hash)]
pub(crate) struct Settings {
    pub streams: Option<usize>,
    pub threads: Option<usize>,
    pub chunk_size: Option<usize>,
    pub budget: Option<usize>,
    /// The bytes of the user's budget that lazy arrays hold while one job runs. In that job's
    /// settings, `budget` is only the rest.
    pub held: usize,
    /// Whether every host array is staged through pinned memory, even if a shorter route is open.
    pub always_stage: bool,
    /// The highest compute capability whose instructions kernels may use.
    pub most_capability: Option<(u32, u32)>,
    /// Whether a product of floats that is then added or subtracted is rounded only once.
    pub fuses_multiply_adds: bool,
}

impl Settings {
    /// Returns the most device memory, and the most pinned memory, to hold on each device.
    pub fn limits(&self) -> [usize; 2] {
        let pinned = match self.budget {
            Some(budget) if self.has_fixed_chunking() => budget,
            budget => budget.unwrap_or(usize::MAX).min(PINNED_BUDGET),
        };
        [self.budget.unwrap_or(DEVICE_BUDGET), pinned]
    }

    /// Whether the user has fixed how the work is cut up.
    pub(super) fn has_fixed_chunking(&self) -> bool {
        self.chunk_size.is_some() || self.streams.is_some()
    }
}

/// The hardware on which a job will run.
pub(crate) struct Machine<'a> {
    /// The host's cores.
    pub cores: usize,
    /// The number of similar jobs that run at the same time, as the jobs of batches do.
    pub concurrency: usize,
    pub devices: &'a [&'a DeviceInfo],
}

//! What a plan depends on, beside its job.

use crate::backend::DeviceInfo;

/// The user's choices. The planner makes those that are left out.
#[derive(Default)]
pub(crate) struct Settings {
    pub streams: Option<usize>,
    pub threads: Option<usize>,
    pub chunk_size: Option<usize>,
    pub budget: Option<usize>,
    pub always_stage: bool,
}

impl Settings {
    /// Whether the user has fixed how the work is cut up.
    pub(super) fn has_own_schedule(&self) -> bool {
        self.chunk_size.is_some() || self.streams.is_some()
    }
}

/// What the job will run on.
pub(crate) struct Machine<'a> {
    /// The host's cores.
    pub cores: usize,
    pub devices: &'a [&'a DeviceInfo],
}

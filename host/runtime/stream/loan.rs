//! What a scope has lent to streams and threads, and must get back before it ends.

use crate::runtime::device::callback::Payload;
use crate::runtime::device::recorder::Recorder;
use crate::runtime::device::tracker::Tracker;
use crate::sync::lock;
use crate::{Error, Result};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};

pub(crate) enum Failure {
    Error(Error),
    Panic(Payload),
}

/// What a scope must settle when it ends.
#[derive(Default)]
pub(crate) struct Loan {
    pub(super) ended: RwLock<bool>,
    pub(super) trackers: Mutex<Vec<Arc<Tracker>>>,
    /// Each job's failure, until someone joins it.
    pub(super) failures: Mutex<Vec<Arc<Mutex<Option<Failure>>>>>,
    pub recorder: Option<Recorder>,
}

impl Loan {
    /// Holds off the scope's end while something is enqueued. A callback could have carried one of
    /// its streams to another thread.
    pub fn keep_open(&self) -> Result<RwLockReadGuard<'_, bool>> {
        let ended = self.ended.read().unwrap_or_else(PoisonError::into_inner);
        if *ended { Err(Error::ScopeEnded) } else { Ok(ended) }
    }

    /// Drains every stream, whatever fails, and lists what did.
    pub(super) fn settle(&self) -> Vec<Failure> {
        *self.ended.write().unwrap_or_else(PoisonError::into_inner) = true;
        let trackers = std::mem::take(&mut *lock(&self.trackers));
        let mut failures: Vec<Failure> = trackers
            .iter()
            .filter_map(|tracker| tracker.drain().err())
            .map(Failure::Error)
            .collect();
        failures.extend(
            trackers
                .iter()
                .filter_map(|tracker| tracker.device().panics().take(Some(&tracker.clock)))
                .map(Failure::Panic),
        );
        failures.extend(lock(&self.failures).iter().filter_map(|failure| lock(failure).take()));
        failures
    }
}

//! How far a stream has been filled, and how far it has run.

use std::sync::atomic::AtomicU64;

/// Counts a stream's operations. Its address is also the stream's identity, since the driver's
/// per-thread handle is one value for many streams.
#[derive(Default)]
pub(crate) struct Clock {
    pub(super) enqueued: AtomicU64,
    pub(super) finished: AtomicU64,
}

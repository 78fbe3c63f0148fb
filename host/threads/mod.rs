//! The host's threads. A [`ThreadPool`] keeps threads between jobs, and [`JobThreads`] shares one
//! job's copying among them. [`InOrder`] has the threads that each evaluate a batch.

#[cfg(all(feature = "mpi", target_os = "linux"))]
mod affinity;
mod event_count;
mod fork_join;
mod in_order;
mod job_threads;
mod pool;
mod primitives;

#[cfg(all(feature = "mpi", target_os = "linux"))]
pub(crate) use affinity::undo_default_binding;
pub(crate) use fork_join::Caller;
pub(crate) use in_order::InOrder;
pub(crate) use job_threads::{Feeder, JobThreads};
pub(crate) use pool::ThreadPool;
pub(crate) use primitives::spin_until;

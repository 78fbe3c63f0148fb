//! Evaluation: plans a graph for an engine's device, and carries the plan out as a list of jobs.
//!
//! ```text
//! values ──fuse──▶ kernels ──schedule──▶ steps ──evaluate──▶ jobs
//! ```
//!
//! [`plan`] takes the first two arrows, and [`evaluate`](mod@evaluate) the last. A graph like an earlier one
//! skips the first two, as [`reuse`] describes. On a GPU it may skip the last too, as [`rehearse`] does.

mod array_files;
mod aside;
mod bands;
mod dry_run;
mod evaluate;
mod explain;
mod file_reads;
mod file_walks;
mod file_writes;
mod host_buffer;
mod kernel_jobs;
mod memory;
mod outline;
mod oversized;
mod persist;
mod plan;
mod plan_text;
mod read_traffic;
mod rehearse;
mod reuse;
mod walk;

pub(crate) use aside::set_aside;
pub(crate) use evaluate::{EvalOptions, evaluate};
pub use explain::Explanation;
pub(crate) use explain::explain;
pub(crate) use host_buffer::HostBuffer;
pub(crate) use oversized::execute_or_split;
pub(crate) use persist::persist;
#[cfg(feature = "mpi")]
pub(crate) use plan::{goals_on_host, kernels_for};

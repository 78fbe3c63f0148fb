//! Runs a dataflow on the CPU device, which compiles nothing.
//!
//! [`blocks`] computes a block of elements at a time, in the buffers of a [`workspace`]. It uses
//! [`access`] to reach the chunk's arrays, and [`while_loop`] for a closure's loops. A dataflow that
//! folds is first cut into [`phases`], each of which runs in that way. So do the formulas that are fused into
//! an operation's own kernel, which is [`strided`]. A [`product_sum`] reads its arrays with no buffers.

mod access;
mod blocks;
mod phases;
mod product_sum;
mod strided;
mod while_loop;
mod workspace;

pub(super) use blocks::{BLOCKS_KERNEL, BlockRunner};
pub(super) use phases::{PHASES_KERNEL, PhaseRunner};
pub(super) use strided::{STRIDED_KERNEL, StridedTasks};

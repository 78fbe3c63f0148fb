//! Runs a dataflow on the CPU device, which compiles nothing.
//!
//! [`blocks`] computes a block of elements at a time. For each launch, [`steps`] lists what a block must
//! do, from the [`axes`] along which each term changes and the [`fused_loops`] that suit its folds.
//! [`block_plan`] then gives the steps their buffers in a [`workspace`]. The steps reach the chunk's arrays
//! through [`access`], [`prefetch`] the next block's, and leave a closure's loops to [`while_loop`].
//!
//! A dataflow that folds is cut into [`phases`], each of which runs in that way. So do the formulas that
//! are fused into an operation's own kernel, which is [`strided`].

mod access;
mod axes;
mod block_plan;
mod blocks;
mod fused_loops;
mod phases;
mod prefetch;
mod steps;
mod strided;
mod while_loop;
mod workspace;

pub(super) use blocks::{BLOCKS_KERNEL, BlockRunner};
pub(super) use phases::{PHASES_KERNEL, PhaseRunner};
pub(super) use strided::{STRIDED_KERNEL, StridedTasks};

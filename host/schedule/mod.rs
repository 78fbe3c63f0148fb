//! Scheduling: orders an evaluation's kernels, and fits their arrays into the device's memory. It is a
//! pure function, and [`schedule`] is the way in.
//!
//! A *pass* is a set of kernels that go over the data together. If the arrays between them do not fit,
//! the pass is cut into *slabs*, and those arrays are computed and used one slab at a time.

mod keeping;
mod limits;
mod needs;
mod picks;
mod row_folds;
mod scheduler;
mod slabs;
mod spilling;
mod steps;

pub(crate) use limits::{Excess, Limits};
#[cfg(feature = "mpi")]
pub(crate) use needs::Needs;
pub(crate) use picks::{pick_layout, pick_traffic};
pub(crate) use row_folds::with_row_folds;
pub(crate) use scheduler::schedule;
pub(crate) use steps::{Schedule, Step, dense, is_written_to_file};

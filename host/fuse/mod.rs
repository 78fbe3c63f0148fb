//! Fusion: decides which values of a graph are stored, and makes one kernel of all that lies between
//! stored values. It is a pure function, and [`fuse`] is the way in.

mod array;
mod calls;
mod cells;
mod draft;
mod epilogues;
mod finishing;
mod fuser;
mod kernel;
mod rules;
mod shared_cells;
mod site;
mod terms;

pub(crate) use array::{ArrayId, PlannedArray, Storage};
pub(crate) use fuser::{Goal, fuse};
pub(crate) use kernel::{Epilogue, Fused, KernelKind, KernelPort, PlannedKernel};
pub(crate) use rules::FusionRules;

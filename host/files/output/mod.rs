//! Writes arrays so that each appears whole or not at all, and destroys nothing but what it replaces.

pub(super) mod access;
#[cfg(feature = "mpi")]
pub(super) mod cluster_output;
pub(super) mod create;
pub(super) mod destination;
pub(super) mod draft;
pub(super) mod options;
#[cfg(feature = "mpi")]
mod rank_part;
pub(super) mod replacement;

//! Joins pieces into the PTX of a GPU's kernels.
//!
//! A [`module`](mod@module) holds a [`map_kernel`] or two, or a [`fold_kernel`]. Both kinds get each
//! element's values from [`terms`], which uses [`tile`] for loads and addresses, [`picked_rows`] for
//! a table's rows, and [`operations`] for arithmetic and loops. A kernel that folds also needs [`fold_thread`] to find its work,
//! [`combine`] to fold and scan, and [`bins`] to add by label. An operation's own kernel is a [`tiled_kernel`].
//! Only [`writer`] emits text.

mod bins;
mod combine;
mod fold_kernel;
mod fold_thread;
mod map_kernel;
mod module;
mod operations;
mod picked_rows;
mod terms;
mod tile;
mod tiled_fold;
mod tiled_kernel;
mod writer;

pub(super) use module::{entries, module};
pub(super) use tiled_kernel::{TILED_ENTRY, TiledVariant};
#[cfg(test)]
pub(super) use writer::{PtxWriter, Register};

//! Makes a closure's graph runnable on a device.
//!
//! For a GPU, [`lower`] and [`tile`] choose the pieces that compute some elements, [`writer`] joins
//! their [`template`]s into PTX, [`cache`] has the driver compile that once, and [`launches`] covers
//! a chunk with its two kernels.
//! For the CPU, [`blocks`] calls each piece's loop on blocks that fit in the cache. Both read the
//! same [`task`].
//!
//! A job that folds follows a [`recipe`] of [`sweep`]s, whose nodes come in [`stages`]. For a GPU,
//! [`team`] shares the work out and [`lower_sweep`] chooses the pieces. The CPU runs [`phases`].

mod blocks;
mod cache;
mod form;
mod gather;
mod kernel;
mod launches;
mod lower;
mod lower_sweep;
mod phases;
mod product;
mod recipe;
#[cfg(test)]
mod samples;
mod stages;
mod sweep;
mod task;
mod team;
mod template;
mod tile;
mod writer;

pub(crate) use kernel::Compiled;
#[cfg(test)]
pub(crate) use samples::{every_piece, ptx_for};
pub(crate) use task::{Enqueue, Placed, Work};

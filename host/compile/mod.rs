//! Makes a closure's graph runnable on a device.
//!
//! For a GPU, [`lower`] and [`loads`] choose the pieces that compute a group of elements,
//! [`writer`] joins their [`template`]s into PTX, and [`cache`] has the driver compile that once.
//! For the CPU, [`blocks`] calls each piece's loop on blocks that fit in the cache. Both read the
//! same [`task`].

mod blocks;
mod cache;
mod form;
mod gather;
mod group;
mod kernel;
mod loads;
mod lower;
#[cfg(test)]
mod samples;
mod task;
mod template;
mod writer;

pub(crate) use kernel::Compiled;
#[cfg(test)]
pub(crate) use samples::{every_piece, ptx_for};
pub(crate) use task::Placed;

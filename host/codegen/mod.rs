//! Makes a job's dataflow runnable on a device. A *dataflow* is the expression graph that a kernel
//! computes for each element, and a *term* is one node of that graph. A *formula* is a dataflow
//! with the constants that its closure captured.
//!
//! A job is [`compiled`] once, and then has a [`launch`] or a few for each chunk. For a GPU, [`ptx`]
//! joins the [`template`]s of the pieces into kernels, and [`cache`] has the driver compile each of
//! those once. On the CPU device, [`cpu`] calls each piece's loop on blocks that fit in the cache.
//!
//! Both devices share the rest: the [`variant`] of a kernel, the [`parameters`] of a launch, and the
//! [`stages`] in which a dataflow with folds is computed.

// Each module uses only those after it.
#[cfg(test)]
mod samples;

mod compiled;

mod launch;

mod cache;

mod cpu;
mod ptx;

mod parameters;
mod sharing;
mod stages;

mod variant;

mod template;

pub(crate) use cache::{InUse, Module, while_compiling};
pub(crate) use compiled::Compiled;
pub(crate) use launch::{Enqueue, JoinedLaunch, reads_for_bins};
pub(crate) use parameters::{ChunkArguments, Placed, fits_launch};
#[cfg(all(test, feature = "check"))]
pub(crate) use samples::piece_names;
#[cfg(test)]
pub(crate) use samples::{every_piece, every_tiled_piece, ptx_for};
pub(crate) use variant::is_light;
#[cfg(feature = "check")]
pub(crate) use variant::{VECTOR_BYTES, copies_that_fit};

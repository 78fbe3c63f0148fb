//! Works out the launches that compute one chunk.
//!
//! [`elementwise`] covers the chunk of a job that folds nothing. Any other is a [`fold_job`], which
//! launches kernels that [`fold`], or a [`strided`] kernel. On a GPU, [`threads`] shares the lanes of
//! a fold among the threads. All launches go to a [`stream`].

mod elementwise;
mod fold;
mod fold_job;
mod stream;
mod strided;
mod threads;

pub(super) use elementwise::cover;
pub(super) use fold_job::FoldJob;
pub(crate) use stream::{Enqueue, JoinedLaunch};
pub(crate) use threads::reads_for_bins;

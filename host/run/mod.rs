//! Carries out a job. [`executor`] plans it and starts the threads, [`feed`] is each thread's loop,
//! and [`slot`] is one chunk's journey.

mod accumulate;
mod chunk;
mod executor;
mod feed;
mod program;
mod queue;
mod report;
mod ring;
mod slot;
mod stage;
mod stopwatch;
mod tuner;
mod uncached;

pub(crate) use executor::{Executor, Observers};
pub use report::Report;

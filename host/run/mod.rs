//! Carries out a job. [`executor`] plans it and starts the threads, [`feed`] is each thread's loop,
//! and [`slot`] is one chunk's journey.

mod arena;
mod burst;
mod chunk;
mod executor;
mod feed;
mod nesting;
mod part;
mod program;
mod queue;
mod report;
mod ring;
mod slot;
mod stage;
mod station;
mod stopwatch;
mod tuner;
mod uncached;
mod values;

pub(crate) use burst::Burst;
pub(crate) use executor::{Executor, Step, Terms};
pub(crate) use report::Outcome;
pub use report::Report;
pub(crate) use slot::OnProgress;
pub(crate) use values::Reserved;

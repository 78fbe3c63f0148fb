//! Carries out a job. [`executor`] plans the job and starts the threads, [`feed`] is each thread's
//! loop, and [`slot`] takes one chunk through its steps.
//!
//! A job's slots on one device are its *ring*, because chunks go round them as in a ring buffer.

mod arena;
mod chunk;
mod device_state;
mod executor;
mod faults;
mod feed;
mod job_stream;
mod nesting;
mod part;
mod program;
mod queue;
mod rehearsal;
mod replay;
mod report;
mod requests;
mod ring;
mod slot;
mod stage;
mod stopwatch;
mod tuner;
mod value_memory;

pub(crate) use executor::{EvalStep, Executor, JobOptions};
pub(crate) use job_stream::JobStream;
pub(crate) use rehearsal::{Rehearsal, stand_in_address};
pub(crate) use replay::{Replay, ReplayInputs};
pub(crate) use report::Outcome;
pub use report::Report;
pub(crate) use requests::for_each_request;
pub(crate) use slot::OnProgress;
pub(crate) use value_memory::ReservedBytes;

//! The run with no arguments: one job on several schedules, then a whole algorithm.

mod algorithm;
mod schedules;
mod timing;
mod tour;

pub use tour::{LEN, run};

//! Runs the suite's trials, and gathers what they find.

use super::checker::Checker;
use super::suite::{self, Trial};
use crate::{Device, Error, Result};
use fastrand::Rng;
use std::time::{Duration, Instant};

/// A run of the suite, or of a sample of it.
///
/// The suite has the built-in jobs, every pair of operations whose types fit, loops, and 20,000
/// random programs. Each program runs at every width of tile, and each pair also inside reductions,
/// scans and sums by label.
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing is checked until `run` is called"]
pub struct Check {
    time: Option<Duration>,
    seed: u64,
    part: usize,
    parts: usize,
}

/// What a [`Check`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CheckReport {
    /// The arrays of results that were compared.
    pub results: usize,
    /// The share of the whole suite that ran, from 0 to 1.
    pub share: f64,
    /// A line for each result that was wrong, and for each job that failed. It is empty if all is
    /// well.
    pub differences: Vec<String>,
}

impl Check {
    /// The whole suite.
    pub fn all() -> Self {
        Self { time: None, seed: 0, part: 0, parts: 1 }
    }

    /// As much of the suite as can be started within `time`, and at least one trial.
    pub fn sample(time: Duration) -> Self {
        Self { time: Some(time), ..Self::all() }
    }

    /// Chooses the sample, the random programs and all data. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Deals the suite out into so many `parts`, and keeps the one with this `number`, counted from 0.
    ///
    /// Most of the time goes into compiling, and a part compiles only one kernel at a
    /// time. To use all cores, give each part to a process of its own.
    pub fn part(self, number: usize, parts: usize) -> Self {
        Self { part: number, parts, ..self }
    }

    /// Compares `device` with the CPU device, and tells `progress` what share of the run is over.
    pub fn run(&self, device: &Device, mut progress: impl FnMut(f64)) -> Result<CheckReport> {
        let Self { time, seed, part, parts } = *self;
        if part >= parts {
            let problem: String = format!("there is no part {part} of {parts}; count from 0");
            return Err(Error::invalid("part of the suite", problem));
        }
        let began: Instant = Instant::now();
        let trials: Vec<Trial> = suite::all(&mut Rng::with_seed(seed));
        let (mut checker, mut done): (Checker, usize) = (Checker::new(device)?, 0);
        for (number, trial) in trials.iter().enumerate().skip(part).step_by(parts) {
            // A trial's data depend on its number, and not on the part that has it.
            let mut rng: Rng = Rng::with_seed(seed.rotate_left(32) ^ number as u64);
            if let Err(error) = trial.run(&mut checker, &mut rng) {
                checker.differences.push(format!("{} failed: {error}", trial.describe()));
                // A failed kernel can leave a GPU unusable, and every later job would report the same.
                if !matches!(error, Error::BadKernel { .. }) {
                    break;
                }
            }
            done += 1;
            let by_trials: f64 = (number + parts) as f64 / trials.len() as f64;
            let by_time: f64 = time.map_or(0.0, |time| began.elapsed().div_duration_f64(time));
            progress(by_trials.max(by_time).min(1.0));
            if by_time >= 1.0 {
                break;
            }
        }
        let Checker { results, differences, .. } = checker;
        Ok(CheckReport { results, share: done as f64 / trials.len() as f64, differences })
    }
}

//! Learns which of two *transports*, or ways across the link, is faster for the large jobs that an
//! engine repeats.
//!
//! Copy engines can move the data, or the kernel can read and write host memory itself. Copy
//! engines win on a quiet link or with a heavy kernel, and zero-copy wins on a host whose memory is
//! busy. No property of the machine tells which, so the engine times both. Both give the same bits.

use crate::chunking::{Plan, Route};
use crate::job::Job;

/// The number of classes of job that an engine remembers.
const CLASSES: usize = 16;
/// If a job's time changes by this factor, the work itself has changed, for example by another
/// `iter`.
const OTHER_WORK: f64 = 2.0;
/// The share of the time that may go into trying the slower transport again now and then.
const RETRYING: f64 = 0.005;
const MOST_BETWEEN_RETRIES: f64 = 100.0;
/// The moving mean covers about this many comparisons.
const REMEMBERED: u32 = 8;

/// Identifies jobs that should take about as long for each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct JobClass {
    kernel: &'static str,
    /// The number of terms in the job's closure, which tells most closures apart.
    terms: usize,
    size_log2: u32,
    /// The bytes of each element that lie in ordinary memory, and in pinned memory.
    bytes: (usize, usize),
}

impl JobClass {
    /// Returns a job's class, or `None` if its plan leaves no choice of transport.
    pub fn of(job: &Job<'_>, plan: &Plan) -> Option<Self> {
        let device = plan.devices.iter().find(|device| device.has_choice_of_transport)?;
        let bytes = |route: Route| {
            device.paths.iter().filter(|path| path.route == route).map(|path| path.size).sum()
        };
        Some(Self {
            kernel: job.name,
            terms: job.program.dataflow().map_or(0, |dataflow| dataflow.terms.len()),
            size_log2: plan.tiling.elements().ilog2(),
            bytes: (bytes(Route::Staged), bytes(Route::Direct)),
        })
    }
}

#[derive(Default)]
pub(super) struct TransportTuner(Vec<(JobClass, Timings)>);

/// The timings of one class of job. The machine's speed drifts by more than the transports differ,
/// so only consecutive jobs are compared.
#[derive(Default)]
struct Timings {
    /// Whether the last job was zero-copy, and its time for an element.
    last: Option<(bool, f64)>,
    /// The logarithm of the copy engines' time over zero-copy's time, as a moving mean. It is
    /// positive if zero-copy is faster.
    log_speedup: f64,
    comparisons: u32,
    /// Whether the last comparison went against the mean. The comparison is then repeated soon.
    upset: bool,
    /// The number of jobs in a row that took the last job's transport.
    streak: u32,
}

impl Timings {
    fn wants_zero_copy(&self) -> bool {
        let Some((last, _)) = self.last else { return false };
        if self.comparisons == 0 {
            return !last;
        }
        let is_faster = self.log_speedup > 0.0;
        // A close comparison is repeated often at first, when its outcome may be luck.
        let least = f64::from(self.comparisons.min(16));
        let between =
            (self.log_speedup.abs().exp_m1() / RETRYING).clamp(least, MOST_BETWEEN_RETRIES);
        let retries =
            last == is_faster && f64::from(self.streak) >= if self.upset { 2.0 } else { between };
        is_faster != retries
    }

    fn note(&mut self, zero_copy: bool, time: f64) {
        match self.last {
            Some((last, earlier)) if last != zero_copy => {
                let log_speedup = if zero_copy { earlier / time } else { time / earlier }.ln();
                (self.comparisons, self.streak) = (self.comparisons.saturating_add(1), 0);
                self.log_speedup +=
                    (log_speedup - self.log_speedup) / f64::from(self.comparisons.min(REMEMBERED));
                self.upset = log_speedup * self.log_speedup < 0.0;
            }
            Some((_, earlier)) if earlier.max(time) > OTHER_WORK * earlier.min(time) => {
                self.comparisons = 0
            }
            _ => {}
        }
        (self.last, self.streak) = (Some((zero_copy, time)), self.streak.saturating_add(1));
    }
}

impl TransportTuner {
    pub fn wants_zero_copy(&self, class: JobClass) -> bool {
        self.0.iter().any(|(known, timings)| *known == class && timings.wants_zero_copy())
    }

    /// Notes the `time` for each element of a job that has succeeded.
    pub fn note(&mut self, class: JobClass, zero_copy: bool, time: f64) {
        match self.0.iter_mut().find(|known| known.0 == class) {
            Some((_, timings)) => timings.note(zero_copy, time.max(f64::MIN_POSITIVE)),
            // The first job meets cold caches and page faults, so its time says little.
            None => {
                self.0.truncate(CLASSES - 1);
                self.0.insert(0, (class, Timings::default()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLASS: JobClass = JobClass { kernel: "add", terms: 0, size_log2: 25, bytes: (8, 0) };

    /// Returns whether each of `jobs` jobs is zero-copy, if copy engines and zero-copy need these
    /// times.
    fn transports(tuner: &mut TransportTuner, times: [f64; 2], jobs: usize) -> Vec<bool> {
        let job = |_| {
            let zero_copy = tuner.wants_zero_copy(CLASS);
            tuner.note(CLASS, zero_copy, times[usize::from(zero_copy)]);
            zero_copy
        };
        (0..jobs).map(job).collect()
    }

    #[test]
    fn copy_engines_go_first_and_each_kind_learns_for_itself() {
        let mut tuner = TransportTuner::default();
        assert_eq!(transports(&mut tuner, [1.2, 1.0], 5), [false, false, true, true, true]);
        assert!(!tuner.wants_zero_copy(JobClass { size_log2: 26, ..CLASS }));
        (0..100).for_each(|size_log2| tuner.note(JobClass { size_log2, ..CLASS }, false, 1.0));
        assert_eq!(tuner.0.len(), CLASSES);
    }

    #[test]
    fn it_follows_the_faster_transport_as_the_machine_or_the_work_changes() {
        let mut tuner = TransportTuner::default();
        for times in [[1.0, 1.08], [1.3, 1.1], [1.0, 1.1], [20.0, 30.0], [1.2, 1.0], [1.0, 1.0]] {
            let taken = transports(&mut tuner, times, 400);
            let total: f64 = taken.iter().map(|&zero_copy| times[usize::from(zero_copy)]).sum();
            assert!(total <= 1.02 * 400.0 * times[0].min(times[1]), "{times:?}: {total}");
        }
    }

    #[test]
    fn a_small_advantage_is_found_under_drift_and_noise() {
        for seed in 0..20 {
            let mut tuner = TransportTuner::default();
            let mut rng = fastrand::Rng::with_seed(seed);
            let job = |job: u32| {
                let drift = 1.0 + 0.2 * (f64::from(job) / 15.0).sin();
                let times = [1.04, 1.0].map(|time| time * drift * (1.0 + 0.08 * rng.f64()));
                transports(&mut tuner, times, 1)[0]
            };
            assert!((0..200).map(job).filter(|&zero_copy| zero_copy).count() >= 150, "{seed}");
        }
    }
}

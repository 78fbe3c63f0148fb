//! The engine itself. The other files of this folder give it its jobs.

use crate::job::{Job, Port, Store, with_checks};
use crate::run::{Executor, Outcome, Report};
use crate::timeline::Timeline;
use crate::{Device, Result};
use std::cell::RefCell;
use std::fmt;
use std::sync::{Arc, Weak};

/// Runs closures and kernels over arrays in chunks, so that one chunk uploads while another computes
/// and a third downloads.
///
/// It takes views of any dimension and layout, in ordinary, pinned or device memory. Inputs
/// broadcast as in NumPy. Each call blocks until its results are in place; see
/// [`Scope::start`](crate::Scope::start) to do other work meanwhile.
///
/// It owns streams, threads and staging memory, which grow to what its jobs need and no further
/// than its budget. Make one and share it: clones are the same engine, and any number of threads may
/// call it at once. Their jobs overlap as far as the budget goes, and otherwise wait their turn.
/// So a hook or a progress report may start a job, but must not wait for another thread's.
///
/// ```
/// use ndstream::{Device, Engine, ndarray::array};
/// use std::sync::LazyLock;
///
/// static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::new(&Device::best().unwrap()).unwrap());
///
/// let squares = std::thread::spawn(|| ENGINE.map(&array![3, 4], |x| x * x));
/// assert_eq!(ENGINE.process(&array![1.0, 2.0], 2.0, 1.0)?, array![3.0, 5.0]);
/// assert_eq!(squares.join().unwrap()?, array![9, 16]);
/// # Ok::<(), ndstream::Error>(())
/// ```
#[derive(Clone)]
pub struct Engine {
    pub(super) executor: Arc<Executor>,
    pub(super) record: bool,
    /// How many evaluations are meant to run side by side through this handle.
    pub(super) concurrency: usize,
}

thread_local! {
    /// This thread's last job, and the engine that ran it.
    static LAST: RefCell<Option<(Weak<Executor>, Outcome)>> = const { RefCell::new(None) };
}

impl Engine {
    /// The engine's device, or the first of several.
    pub fn device(&self) -> &Device {
        self.executor.first_device()
    }

    /// How the calling thread's last job was carried out, if that ran on this engine.
    pub fn last_run(&self) -> Option<Report> {
        self.with_last(|last| Some(last.as_ref()?.1.report.clone()))
    }

    /// The same engine, with the recording of [timelines](Self::timeline) switched on or off for the
    /// jobs that go through the new handle.
    pub fn recording(&self, record: bool) -> Self {
        Self { record, ..self.clone() }
    }

    /// What ran when in the calling thread's last job, if that ran on this engine and was recorded.
    pub fn timeline(&self) -> Option<Timeline> {
        self.with_last(|last| last.as_ref()?.1.timeline.clone())
    }

    pub(super) fn take_last(&self) -> Option<Outcome> {
        self.with_last(|last| Some(last.take()?.1))
    }

    fn with_last<T>(
        &self,
        read: impl FnOnce(&mut Option<(Weak<Executor>, Outcome)>) -> Option<T>,
    ) -> Option<T> {
        // A job may run in the destructor of another thread-local, when `LAST` has gone.
        let found = LAST.try_with(|last| {
            let last = &mut *last.borrow_mut();
            let is_ours = last.as_ref()?.0.as_ptr() == Arc::as_ptr(&self.executor);
            is_ours.then(|| read(last))?
        });
        found.ok()?
    }

    /// Runs the job, if it could be made.
    ///
    /// # Safety
    /// The job's arrays must stay borrowed until this returns, and have the types that its program expects.
    pub(super) unsafe fn execute(&self, job: Result<Job<'_>>) -> Result<()> {
        let mut outcome: Outcome = self.executor.blank_outcome();
        let result: Result<()> = job.and_then(|mut job: Job<'_>| {
            let stores: Vec<Arc<dyn Store>> =
                job.ports.iter().filter_map(Port::shared_store).collect();
            // SAFETY: this function requires that the job's arrays are borrowed, and fit its program.
            let run = || unsafe {
                crate::eval::execute_or_split(&self.executor, &mut job, self.record, &mut outcome)
            };
            with_checks(stores.iter().map(|store: &Arc<dyn Store>| &**store), run)
        });
        self.set_last(outcome);
        result
    }

    pub(super) fn set_last(&self, outcome: Outcome) {
        let _ = LAST.try_with(|last| last.replace(Some((Arc::downgrade(&self.executor), outcome))));
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("device", self.device()).finish_non_exhaustive()
    }
}

//! Worker threads that sleep between jobs.
//!
//! They are not rayon's: a rayon thread that waits takes on other tasks meanwhile, and one of those
//! might want the pipeline that it is already inside.

use super::event_count::EventCount;
use super::fork_join::{ForkJoin, Task};
use crate::{Error, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

#[derive(Default)]
pub(crate) struct Pool {
    threads: Vec<JoinHandle<()>>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    fork: ForkJoin,
    offered: EventCount,
    closed: AtomicBool,
}

impl Shared {
    fn serve(&self) {
        while !self.closed.load(SeqCst) {
            self.fork.take_part();
            self.offered.wait_until(|| self.fork.untaken() > 0 || self.closed.load(SeqCst));
        }
    }
}

impl Pool {
    /// Calls `task` with each number below `workers`, with a thread ready for each. Number 0 is the
    /// caller's, which takes more if it ends before the others have woken.
    pub fn run(&mut self, workers: usize, task: Task<'_>) -> Result<()> {
        while self.threads.len() + 1 < workers {
            let shared = Arc::clone(&self.shared);
            let builder =
                thread::Builder::new().name(format!("ndstream-{}", self.threads.len() + 1));
            self.threads.push(builder.spawn(move || shared.serve()).map_err(Error::no_thread)?);
        }
        // SAFETY: only this method offers on the fork, and it has `&mut self`.
        unsafe { self.shared.fork.run(workers, task, &self.shared.offered) };
        Ok(())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.closed.store(true, SeqCst);
        self.shared.offered.notify(usize::MAX);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::threads::event_count::WATCH;
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::Barrier;
    use std::sync::atomic::AtomicUsize;

    #[test]
    fn every_worker_runs_once_and_all_at_once_whether_they_were_awake_or_asleep() {
        let mut pool = Pool::default();
        for round in 0..600 {
            let workers = 1 + round * 5 % 7;
            let (together, calls) = (Barrier::new(workers), [0; 7].map(AtomicUsize::new));
            let task = |worker: usize| {
                calls[worker].fetch_add(1, SeqCst);
                together.wait();
            };
            pool.run(workers, &task).unwrap();
            assert_eq!(
                calls.map(AtomicUsize::into_inner),
                std::array::from_fn(|k| usize::from(k < workers))
            );
            thread::sleep(WATCH * (round % 4) as u32 / 2);
        }
    }

    #[test]
    fn a_panic_arrives_after_the_other_workers_have_ended() {
        let mut pool = Pool::default();
        let ended = AtomicUsize::new(0);
        let task = |worker: usize| {
            assert!(worker >= 2, "one of the first two");
            thread::sleep(WATCH * 10);
            ended.fetch_add(1, SeqCst);
        };
        let panic = catch_unwind(AssertUnwindSafe(|| pool.run(5, &task))).unwrap_err();
        assert_eq!((panic.downcast_ref(), ended.load(SeqCst)), (Some(&"one of the first two"), 3));
        pool.run(5, &|_| ()).unwrap();
    }
}

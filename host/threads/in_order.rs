//! Runs a few tasks at a time, each on a thread of its own, and gives their results in order.

use crate::{Error, Result};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

type Task<R> = Box<dyn FnOnce() -> R + Send>;

/// Dropping it waits for the tasks that have been pushed.
pub(crate) struct InOrder<R> {
    /// They take the tasks in turn. Each starts with its first.
    workers: Vec<Worker<R>>,
    depth: usize,
    pushed: usize,
    popped: usize,
}

struct Worker<R> {
    tasks: Sender<Task<R>>,
    results: Receiver<thread::Result<R>>,
    thread: JoinHandle<()>,
}

impl<R: Send + 'static> InOrder<R> {
    pub fn new(depth: usize) -> Self {
        Self { workers: Vec::new(), depth, pushed: 0, popped: 0 }
    }

    pub fn is_full(&self) -> bool {
        self.pushed - self.popped == self.depth
    }

    /// It must not be full.
    pub fn push(&mut self, task: impl FnOnce() -> R + Send + 'static) -> Result<()> {
        let turn = self.pushed % self.depth;
        if turn == self.workers.len() {
            let ((tasks, waiting), (done, results)) = (mpsc::channel::<Task<R>>(), mpsc::channel());
            let work = move || {
                waiting.iter().for_each(|task| _ = done.send(catch_unwind(AssertUnwindSafe(task))))
            };
            let thread = thread::Builder::new().name("ndstream-batch".into()).spawn(work);
            self.workers.push(Worker { tasks, results, thread: thread.map_err(Error::no_thread)? });
        }
        self.workers[turn].tasks.send(Box::new(task)).expect("a worker outlives its channel");
        self.pushed += 1;
        Ok(())
    }

    /// Waits for the oldest task, if there is any. Its panic goes on in this thread.
    pub fn pop(&mut self) -> Option<R> {
        let worker =
            self.workers.get(self.popped % self.depth).filter(|_| self.popped < self.pushed)?;
        self.popped += 1;
        let result = worker.results.recv().expect("a worker outlives its channel");
        Some(result.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}

impl<R> Drop for InOrder<R> {
    fn drop(&mut self) {
        // All are joined before any result is dropped, since that could panic.
        let ended = self.workers.drain(..).map(|Worker { tasks, results, thread }| {
            drop(tasks);
            (thread.join(), results)
        });
        drop(ended.collect::<Vec<_>>());
    }
}

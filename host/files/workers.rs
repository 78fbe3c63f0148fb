//! Runs file work on all cores, where no job's threads are there to do it.

use crate::backend::cpu::cores;
use crate::sync::lock;
use std::sync::Mutex;
use std::thread::{self, Scope, ScopedJoinHandle};

/// Calls `work` for each task, on all cores. Each thread has a buffer that it passes to every call.
pub(crate) fn on_all_cores<T, E: Send>(
    tasks: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(T, &mut Vec<u8>) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let threads: usize = cores().min(tasks.len());
    let tasks: Mutex<_> = Mutex::new(tasks);
    let take_tasks = || {
        let mut buffer: Vec<u8> = Vec::new();
        std::iter::from_fn(|| lock(&tasks).next()).try_for_each(|task: T| work(task, &mut buffer))
    };
    thread::scope(|scope: &Scope<'_, '_>| {
        // If the system refuses a thread, the other threads take its share.
        let others: Vec<ScopedJoinHandle<'_, Result<(), E>>> = (1..threads)
            .flat_map(|_| thread::Builder::new().spawn_scoped(scope, take_tasks))
            .collect();
        let joined = others.into_iter().map(|other: ScopedJoinHandle<'_, Result<(), E>>| {
            other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        joined.fold(take_tasks(), Result::and)
    })
}

//! The threads of one job. A few of them, the *feeders*, own the slots and call the driver. The
//! others, the *helpers*, only share the feeders' copying.
//!
//! The link is fastest with few, large chunks. But one thread takes far longer to gather a large
//! chunk than the link takes to move it. So all threads gather each chunk together.

use super::event_count::EventCount;
use super::fork_join::{Caller, ForkJoin, PartFn};
use crate::backend::{Address, pages};
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// The state that a job's feeders and helpers share.
pub(crate) struct JobThreads {
    /// One `ForkJoin` for each feeder, or none if there are no helpers.
    forks: Vec<ForkJoin>,
    /// The number of feeders that have called `register_feeder`.
    registered: AtomicUsize,
    /// The number of feeders that have yet to end.
    feeding: AtomicUsize,
    offered: EventCount,
    /// The huge pages of each new output, which helpers map before they start copying.
    new_pages: Vec<Range<usize>>,
    /// The number of pages of each new output that helpers have begun to map.
    pages_taken: AtomicUsize,
}

/// A feeder's handle for sharing work with the helpers. The helpers stop when all such handles are
/// dropped.
pub(crate) struct Feeder<'a> {
    threads: &'a JobThreads,
    fork: Option<&'a ForkJoin>,
    not_sync: PhantomData<Cell<()>>,
}

impl JobThreads {
    /// Prepares for a job. `untouched` is the memory of each new output, which has no physical
    /// pages yet. Idle helpers map those pages ahead of their use.
    pub fn new(
        feeders: usize,
        helpers: usize,
        untouched: impl Iterator<Item = Range<Address>>,
    ) -> Self {
        let forks = if helpers == 0 { 0 } else { feeders };
        // Idle threads map these pages. Otherwise threads that scatter into one huge page would each clear one, which
        // doubles the time.
        let new = untouched.filter(|_| helpers > 0);
        Self {
            forks: std::iter::repeat_with(ForkJoin::default).take(forks).collect(),
            registered: AtomicUsize::new(0),
            feeding: AtomicUsize::new(feeders),
            offered: EventCount::default(),
            new_pages: new.map(|extent| pages::huge_inside(&extent)).collect(),
            pages_taken: AtomicUsize::new(0),
        }
    }

    /// Returns the calling feeder's handle. Each feeder calls this once.
    pub fn register_feeder(&self) -> Feeder<'_> {
        let fork = self.forks.get(self.registered.fetch_add(1, SeqCst));
        Feeder { threads: self, fork, not_sync: PhantomData }
    }

    /// Runs a helper until all feeders have ended.
    pub fn help(&self) {
        let is_over = || self.feeding.load(SeqCst) == 0;
        // Pages are mapped first, because threads that scatter into one unmapped huge page would
        // each clear a page for it.
        while !is_over() && self.map_next_pages() {}
        while !is_over() {
            // Helpers prefer the copy that is nearest its end, so that chunks reach the link one by
            // one, and not all together and late.
            let offers = self.forks.iter().map(|fork| (fork, fork.untaken()));
            match offers.filter(|&(_, untaken)| untaken > 0).min_by_key(|&(_, untaken)| untaken) {
                Some((fork, _)) => drop(fork.take_part()),
                None => self
                    .offered
                    .wait_until(|| is_over() || self.forks.iter().any(|fork| fork.untaken() > 0)),
            }
        }
    }

    /// Maps the next huge page of each new output, and returns false if none was left.
    fn map_next_pages(&self) -> bool {
        let next = self.pages_taken.fetch_add(1, SeqCst);
        let pages = self.new_pages.iter().filter_map(|pages| pages.clone().nth(next));
        pages.map(pages::map_now).count() > 0
    }
}

impl Feeder<'_> {
    /// Calls `task` with each number below `parts`, on this thread and on the helpers that are free.
    pub fn share_out(&self, parts: usize, task: PartFn<'_>) {
        match self.fork {
            // SAFETY: only this feeder has the fork. A feeder is not `Sync`, so neither another
            // thread nor the task can call `share_out` meanwhile.
            Some(fork) => unsafe { fork.run(parts, task, &self.threads.offered, Caller::Works) },
            None => (0..parts).for_each(task),
        }
    }
}

impl Drop for Feeder<'_> {
    fn drop(&mut self) {
        if self.threads.feeding.fetch_sub(1, SeqCst) == 1 {
            self.threads.offered.notify(usize::MAX);
        }
    }
}

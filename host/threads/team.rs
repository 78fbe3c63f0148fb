//! A job's threads. A few *feeders* own the slots and call the driver. *Helpers* share their copying.
//!
//! The link wants few, large chunks. But one thread takes far longer to gather a large chunk than
//! the link takes to move it. So all threads gather each chunk together.

use super::event_count::EventCount;
use super::fork_join::{Caller, ForkJoin, Task};
use crate::backend::{Address, pages};
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub(crate) struct Team {
    /// One for each feeder, if there are helpers.
    forks: Vec<ForkJoin>,
    enlisted: AtomicUsize,
    /// Feeders that have yet to end.
    feeding: AtomicUsize,
    offered: EventCount,
    /// The huge pages of each new output, and how many of each helpers have taken.
    new_pages: Vec<Range<usize>>,
    pages_taken: AtomicUsize,
}

/// One feeder's call on the helpers. They stop when all of these are dropped.
pub(crate) struct Feeder<'a> {
    team: &'a Team,
    fork: Option<&'a ForkJoin>,
    not_sync: PhantomData<Cell<()>>,
}

impl Team {
    /// `unmapped` is the memory of each new output, which idle helpers map ahead of its use.
    pub fn new(
        feeders: usize,
        helpers: usize,
        unmapped: impl Iterator<Item = Range<Address>>,
    ) -> Self {
        let forks = if helpers == 0 { 0 } else { feeders };
        let new = unmapped.filter(|_| helpers > 0);
        Self {
            forks: std::iter::repeat_with(ForkJoin::default).take(forks).collect(),
            enlisted: AtomicUsize::new(0),
            feeding: AtomicUsize::new(feeders),
            offered: EventCount::default(),
            new_pages: new.map(|extent| pages::huge_inside(&extent)).collect(),
            pages_taken: AtomicUsize::new(0),
        }
    }

    /// Each feeder calls this once.
    pub fn enlist(&self) -> Feeder<'_> {
        let fork = self.forks.get(self.enlisted.fetch_add(1, SeqCst));
        Feeder { team: self, fork, not_sync: PhantomData }
    }

    /// A helper's loop.
    pub fn help(&self) {
        let is_over = || self.feeding.load(SeqCst) == 0;
        // Threads that scatter into one unmapped huge page would each clear a page for it.
        while !is_over() && self.map_next_pages() {}
        while !is_over() {
            // Staying with the copy that is nearest its end gets chunks to the link one by one,
            // not all together and late.
            let offers = self.forks.iter().map(|fork| (fork, fork.untaken()));
            match offers.filter(|&(_, untaken)| untaken > 0).min_by_key(|&(_, untaken)| untaken) {
                Some((fork, _)) => drop(fork.take_part()),
                None => self
                    .offered
                    .wait_until(|| is_over() || self.forks.iter().any(|fork| fork.untaken() > 0)),
            }
        }
    }

    /// False if none was left.
    fn map_next_pages(&self) -> bool {
        let next = self.pages_taken.fetch_add(1, SeqCst);
        let pages = self.new_pages.iter().filter_map(|pages| pages.clone().nth(next));
        pages.map(pages::map_now).count() > 0
    }
}

impl Feeder<'_> {
    /// Calls `task` with each number below `parts`, on this thread and on the helpers that are free.
    pub fn share_out(&self, parts: usize, task: Task<'_>) {
        match self.fork {
            // SAFETY: the fork is this feeder's alone. A feeder is not `Sync`, so neither another
            // thread nor the task can call this meanwhile.
            Some(fork) => unsafe { fork.run(parts, task, &self.team.offered, Caller::Works) },
            None => (0..parts).for_each(task),
        }
    }
}

impl Drop for Feeder<'_> {
    fn drop(&mut self) {
        if self.team.feeding.fetch_sub(1, SeqCst) == 1 {
            self.team.offered.notify(usize::MAX);
        }
    }
}

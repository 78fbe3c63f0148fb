//! One thread offers the parts of a task, any thread takes some, and the first waits for them all.
//!
//! Taking a part needs no lock. A dozen threads come for one at the same moment, and a lock would
//! put most of them to sleep for longer than the part takes.

use super::event_count::EventCount;
use super::primitives::{AtomicPtr, AtomicUsize, Mutex, Payload, lock};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::SeqCst;

/// Does the part with the given number.
pub(crate) type Task<'a> = &'a (dyn Fn(usize) + Sync);

/// What the thread that offers a task does meanwhile.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Caller {
    Works,
    Sleeps,
}

struct Offer<'a> {
    task: Task<'a>,
    parts: usize,
}

/// On cache lines of its own, since idle threads keep reading it.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct ForkJoin {
    /// On the offering thread's stack, while any part is unfinished.
    offer: AtomicPtr<Offer<'static>>,
    untaken: AtomicUsize,
    unfinished: AtomicUsize,
    joined: EventCount,
    first_panic: Mutex<Option<Payload>>,
}

impl ForkJoin {
    /// Calls `task` with each number below `parts`, and wakes `takers` for help. Parts begin in
    /// order. If this thread works, 0 is its own, and so are those that no one else takes.
    ///
    /// # Safety
    /// Only one call may be in progress on this fork.
    pub unsafe fn run(&self, parts: usize, task: Task<'_>, takers: &EventCount, caller: Caller) {
        if parts <= 1 {
            return (0..parts).for_each(task);
        }
        let offer = Offer { task, parts };
        self.offer.store((&raw const offer).cast_mut().cast(), SeqCst);
        self.unfinished.store(parts, SeqCst);
        let untaken = parts - usize::from(caller == Caller::Works);
        self.untaken.store(untaken, SeqCst);
        takers.notify(untaken);

        if caller == Caller::Works {
            self.keep_panic(task, 0);
            self.unfinished.fetch_sub(1, SeqCst);
            while self.take_part() {}
        }
        self.joined.wait_until(|| self.unfinished.load(SeqCst) == 0);
        let panic = lock(&self.first_panic).take();
        if let Some(payload) = panic {
            resume_unwind(payload);
        }
    }

    pub fn untaken(&self) -> usize {
        self.untaken.load(SeqCst)
    }

    /// Does one part, if any is left.
    pub fn take_part(&self) -> bool {
        let Ok(untaken) = self.untaken.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1))
        else {
            return false;
        };
        // SAFETY: `run` stored it before it offered this part, and waits until the part is finished.
        let &Offer { task, parts } = unsafe { &*self.offer.load(SeqCst) };
        self.keep_panic(task, parts - untaken);
        if self.unfinished.fetch_sub(1, SeqCst) == 1 {
            self.joined.notify(1);
        }
        true
    }

    fn keep_panic(&self, task: Task<'_>, part: usize) {
        if let Err(payload) = catch_unwind(AssertUnwindSafe(|| task(part))) {
            match &mut *lock(&self.first_panic) {
                none @ None => *none = Some(payload),
                // Its destructor could panic in turn, before `run` has waited.
                Some(_) => std::mem::forget(payload),
            }
        }
    }
}

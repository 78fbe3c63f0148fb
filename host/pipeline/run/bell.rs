//! Waiting that watches for a moment, and then sleeps.

use crate::pipeline::plan::tuning::WATCH;
use crate::sync::{lock, wait_until};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::time::Instant;

/// What is waited for must be atomics, written and read with `SeqCst`. Then either the waiter sees
/// the change, or the ringer sees the sleeper.
#[derive(Default)]
pub(super) struct Bell {
    sleepers: AtomicUsize,
    bed: Mutex<()>,
    rung: Condvar,
}

impl Bell {
    pub fn wait_until(&self, ready: impl Fn() -> bool) {
        if watch(&ready) {
            return;
        }
        let bed = lock(&self.bed);
        self.sleepers.fetch_add(1, SeqCst);
        drop(wait_until(&self.rung, bed, |()| ready()));
        self.sleepers.fetch_sub(1, SeqCst);
    }

    /// Wakes up to `wanted` sleepers. With none asleep it costs one read.
    pub fn ring(&self, wanted: usize) {
        let sleepers = self.sleepers.load(SeqCst);
        if sleepers == 0 {
            return;
        }
        drop(lock(&self.bed));
        if wanted >= sleepers {
            self.rung.notify_all();
        } else {
            (0..wanted).for_each(|_| self.rung.notify_one());
        }
    }
}

/// Whether `ready` came true soon.
fn watch(ready: &impl Fn() -> bool) -> bool {
    let mut began: Option<Instant> = None;
    loop {
        for _ in 0..32 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if began.get_or_insert_with(Instant::now).elapsed() >= WATCH {
            return false;
        }
        // The awaited thread may need this core.
        std::thread::yield_now();
    }
}

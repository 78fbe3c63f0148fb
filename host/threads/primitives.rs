//! The primitives from which `EventCount` and `ForkJoin` are built. `tests/loom` compiles those two
//! with a model of each primitive, and tries every order in which the threads can run.

pub(super) use crate::runtime::device::callback::Payload;
pub(super) use crate::sync::{lock, wait_until};
pub(super) use std::sync::atomic::{AtomicPtr, AtomicUsize};
pub(super) use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

/// The time for which an idle thread polls for work before it sleeps. Waking takes about as long.
pub(super) const SPIN_TIME: Duration = Duration::from_micros(100);

/// Polls `ready` for up to `SPIN_TIME`, and returns whether it came true.
pub(crate) fn spin_until(ready: &impl Fn() -> bool) -> bool {
    let mut began: Option<Instant> = None;
    loop {
        for _ in 0..32 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if began.get_or_insert_with(Instant::now).elapsed() >= SPIN_TIME {
            return false;
        }
        // The awaited thread may need this core.
        std::thread::yield_now();
    }
}

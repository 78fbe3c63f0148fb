//! What the hand-over between threads is built from. `tests/loom` compiles that with a model of
//! each in its place, and tries every order in which the threads can run.

pub(super) use crate::runtime::device::callback::Payload;
pub(super) use crate::sync::{lock, wait_until};
pub(super) use std::sync::atomic::{AtomicPtr, AtomicUsize};
pub(super) use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

/// A thread without work watches for more this long before it sleeps. Waking takes about as long.
pub(super) const WATCH: Duration = Duration::from_micros(100);

/// Whether `ready` came true soon.
pub(super) fn watch(ready: &impl Fn() -> bool) -> bool {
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

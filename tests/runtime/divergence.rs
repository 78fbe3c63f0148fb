//! Cooperative kernels with mistakes, which the CPU device must show and not hang on.

use crate::common::shaken;
use crate::harness::watched;
use ndstream::ndstream_kernels::prelude::*;
use ndstream::param::{SliceMut, Value};
use ndstream::{Device, DeviceArray, Kernel, LaunchOptions, Result};
use std::sync::atomic::Ordering;

#[cooperative(block = 64)]
fn returns_early(block: Block, out: &[AtomicU32], first: usize) {
    if block.thread_in_grid() >= first {
        return;
    }
    block.sync();
    out[0].fetch_add(1, Ordering::Relaxed);
}

#[cooperative(block = 64)]
fn waits_in_two_places(block: Block, out: &[AtomicU32], first: usize) {
    if block.thread() < first {
        block.sync();
    } else {
        out[0].store(block.reduce(1, u32::max), Ordering::Relaxed);
    }
}

#[cooperative(block = 64)]
fn shuffles_in_a_branch(block: Block, out: &[AtomicU32], first: usize) {
    if block.thread() < first {
        out[0].store(block.warp().shuffle(1, 0), Ordering::Relaxed);
    }
    block.sync();
}

#[cooperative(block = 64)]
fn panics_while_others_wait(block: Block, out: &[AtomicU32], first: usize) {
    struct WaitsAtTheEnd<'a>(Block<'a>);
    impl Drop for WaitsAtTheEnd<'_> {
        fn drop(&mut self) {
            self.0.sync();
        }
    }
    let _guard = WaitsAtTheEnd(block);
    out[block.thread() / first].store(1, Ordering::Relaxed);
    block.sync();
}

#[cooperative(block = 64)]
fn forgets_the_barrier(block: Block, out: &[AtomicU32], first: usize, #[shared] flag: &AtomicU32) {
    if block.thread() == first {
        flag.store(1, Ordering::Relaxed);
    }
    out[0].fetch_add(flag.load(Ordering::Relaxed), Ordering::Relaxed);
}

type Mistake = Kernel<(SliceMut<u32>, Value<usize>)>;

/// Two blocks, in which the threads from `first` on behave differently.
fn run(device: Device, kernel: Mistake, first: usize) -> Result<u32> {
    watched(kernel.name().into(), move || {
        let mut out = DeviceArray::zeros(&device, 1)?;
        device.stream()?.launch_with(kernel, LaunchOptions::new().grid(2), (&mut out, first))?;
        Ok(out.to_array()?[0])
    })
}

#[track_caller]
fn assert_stops(kernel: Mistake, first: usize, phrases: &[&str]) {
    let error = run(Device::cpu(), kernel, first).unwrap_err();
    let says_all = phrases.iter().all(|phrase| error.to_string().contains(phrase));
    assert!(error.is_sticky() && says_all, "{error}");
}

#[test]
fn a_barrier_that_some_threads_skip_is_an_error_with_its_line() {
    let waiting = "waits at the barrier at tests/runtime/divergence.rs:15:";
    assert_stops(RETURNS_EARLY, 70, &["block 1, thread 0", waiting, "thread 6 has returned"]);
    assert_stops(RETURNS_EARLY, 32, &["block 0, thread 0", waiting, "thread 32 has returned"]);
    assert_stops(WAITS_IN_TWO_PLACES, 32, &["divergence.rs:22:", "thread 32", "divergence.rs:24:"]);
    assert_eq!(run(Device::cpu(), RETURNS_EARLY, 64).unwrap(), 64, "a whole block may return");
}

#[test]
fn a_shuffle_needs_its_whole_warp_and_no_other() {
    let phrases = ["thread 32 waits for its warp", "thread 40 waits at the barrier"];
    assert_stops(SHUFFLES_IN_A_BRANCH, 40, &phrases);
    assert_eq!(run(Device::cpu(), SHUFFLES_IN_A_BRANCH, 32).unwrap(), 1);
}

#[test]
fn a_panic_ends_the_threads_that_wait() {
    assert_stops(PANICS_WHILE_OTHERS_WAIT, 50, &["a kernel panicked: index out of bounds"]);
}

#[test]
fn seeds_show_a_missing_barrier_that_the_usual_order_hides() {
    assert_eq!(run(Device::cpu(), FORGETS_THE_BARRIER, 0).unwrap(), 128);
    assert!((0..4).any(|seed| run(shaken(seed), FORGETS_THE_BARRIER, 0).unwrap() != 128));
}

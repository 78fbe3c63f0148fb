//! What the CPU device's streams share: its engines, and whether a kernel has crashed it.

use super::grid::{Grid, Stacks};
use super::options::CpuOptions;
use crate::backend::{Command, Direction, Launch, Transfer};
use crate::sync::{lock, wait_until};
use crate::{Error, Result};
use ndstream_kernels::__private::{CpuFunction, Parameters};
use std::collections::BTreeMap;
use std::mem::transmute;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::{Duration, Instant};

pub(super) struct Machine {
    pub options: CpuOptions,
    kernels: Engine,
    /// For uploads and for downloads, when a link is simulated.
    copies: [Engine; 2],
    stacks: Stacks,
    /// Why the first kernel to crash did.
    crash: OnceLock<String>,
}

impl Machine {
    pub fn new(options: CpuOptions, cores: usize) -> Self {
        let kernels = Engine::new(options.concurrent_kernels.unwrap_or(cores.max(2)));
        let copies = [Engine::new(1), Engine::new(1)];
        Self { options, kernels, copies, stacks: Stacks::default(), crash: OnceLock::new() }
    }

    /// A panic in a kernel is to this device what a trap is to a GPU.
    pub fn status(&self, operation: &'static str) -> Result<()> {
        match self.crash.get() {
            Some(text) => Err(Error::from_driver(operation, 719, "CUDA_ERROR_LAUNCH_FAILED", text)),
            None => Ok(()),
        }
    }

    /// # Safety
    /// As for `Backend::enqueue`, and it is the operation's turn.
    pub unsafe fn run(&self, command: &Command, priority: i32) {
        if self.crash.get().is_some() {
            return;
        }
        match command {
            // SAFETY: the caller's promise.
            Command::Copy(copy) => self.over_link(copy, || unsafe { copy_rows(copy) }),
            // SAFETY: the caller's promise.
            &Command::Set { to, byte, bytes } => unsafe {
                (to as *mut u8).write_bytes(byte, bytes)
            },
            Command::Launch(launch) => self.kernels.hold(priority, || {
                // SAFETY: the caller's promise.
                if let Err(cause) = unsafe { self.launch(launch) } {
                    self.crash.get_or_init(|| cause);
                }
            }),
            Command::Host(function) => function(),
        }
    }

    /// Runs a whole grid, and says why if it crashed.
    ///
    /// # Safety
    /// As for `run`.
    unsafe fn launch(&self, launch: &Launch) -> Result<(), String> {
        let grid = Grid::new(launch, &self.stacks, self.options.seed);
        let values = &launch.parameters.pointers();
        // SAFETY: `load` made the id from such a function, and the caller vouches for its arguments.
        let outcome = catch_unwind(AssertUnwindSafe(|| unsafe {
            let function = transmute::<*const (), CpuFunction>(launch.function.0 as *const ());
            function(Parameters { values, scheduler: &grid });
        }));
        outcome.map_err(|panic| {
            let text = panic.downcast_ref::<&str>().copied();
            let text = text.or(panic.downcast_ref::<String>().map(String::as_str));
            format!("a kernel panicked: {}", text.unwrap_or("no message"))
        })?;
        grid.outcome()
    }

    fn over_link(&self, copy: &Transfer, work: impl FnOnce()) {
        let Some(link) = self.options.link.filter(|_| copy.direction != Direction::Within) else {
            return work();
        };
        let engine = usize::from(copy.direction == Direction::Down) % link.engines;
        let slowdown = if copy.is_pageable() { 2.0 } else { 1.0 };
        let takes = Duration::from_secs_f64(slowdown * copy.bytes() as f64 / link.bytes_per_second);
        self.copies[engine].hold(0, || {
            let start = Instant::now();
            work();
            std::thread::sleep(takes.saturating_sub(start.elapsed()));
        });
    }
}

/// # Safety
/// As for `Machine::run`.
unsafe fn copy_rows(copy: &Transfer) {
    for row in 0..copy.rows {
        let (from, to) = (copy.from + row * copy.from_pitch, copy.to + row * copy.to_pitch);
        // SAFETY: the transfer describes two valid ranges.
        unsafe { std::ptr::copy(from as *const u8, to as *mut u8, copy.width) };
    }
}

/// Admits a limited number of streams at a time: by priority, then in order of arrival.
struct Engine(Mutex<Line>);

struct Line {
    free: usize,
    arrivals: u64,
    /// Each waits on a variable of its own, so that a free place wakes only the first.
    waiting: BTreeMap<(i32, u64), Arc<Condvar>>,
}

impl Engine {
    fn new(places: usize) -> Self {
        Self(Mutex::new(Line { free: places, arrivals: 0, waiting: BTreeMap::new() }))
    }

    /// `work` must not unwind.
    fn hold(&self, priority: i32, work: impl FnOnce()) {
        let mut line = lock(&self.0);
        if line.free == 0 || !line.waiting.is_empty() {
            line.arrivals += 1;
            let ticket = (priority, line.arrivals);
            let called = Arc::new(Condvar::new());
            line.waiting.insert(ticket, Arc::clone(&called));
            line = wait_until(&called, line, |line| {
                line.free > 0 && line.waiting.keys().next() == Some(&ticket)
            });
            line.waiting.remove(&ticket);
        }
        line.free -= 1;
        line.call_next();
        drop(line);
        work();
        let mut line = lock(&self.0);
        line.free += 1;
        line.call_next();
    }
}

impl Line {
    fn call_next(&self) {
        if let Some(first) = self.waiting.values().next().filter(|_| self.free > 0) {
            first.notify_one();
        }
    }
}

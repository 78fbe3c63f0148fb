//! The one queue that all slots, of all devices, pull their chunks from.
//!
//! The queue counts in *units*, which are the thin slices of the domain that `chunking/tiling.rs`
//! defines. A chunk is a run of consecutive units.

use crate::chunking::{Chunk, ChunkSizer, JobProgress, Plan};
use crate::error::{ElementState, PartialOutput};
use crate::sync::{lock, wait_until};
use crate::threads::spin_until;
use crate::{Error, Result};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};

pub(super) struct ChunkQueue<'a> {
    plan: &'a Plan,
    units: usize,
    state: Mutex<ChunkQueueState>,
    /// The number of chunks that have had their turn to update the accumulators. It changes only while
    /// `state` is locked, and is atomic so that a thread can poll it.
    turns: AtomicUsize,
    advanced: Condvar,
}

#[derive(Default)]
struct ChunkQueueState {
    /// The first unit that has not been handed out.
    next_unit: usize,
    chunks: usize,
    /// The units of each chunk that has been handed out and not finished.
    in_flight: Vec<Range<usize>>,
    elements_done: usize,
    /// The most units that one slot has finished.
    most_by_slot: usize,
    stopped: bool,
    error: Option<Error>,
}

impl<'a> ChunkQueue<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let in_flight =
            Vec::with_capacity(plan.devices.iter().map(|device| device.stream_plan.streams).sum());
        let state = Mutex::new(ChunkQueueState { in_flight, ..ChunkQueueState::default() });
        Self {
            plan,
            units: plan.tiling.units(),
            state,
            turns: AtomicUsize::new(0),
            advanced: Condvar::new(),
        }
    }

    /// Returns the next chunk and its number, for a slot that has finished `done_by_slot` units.
    pub fn take(&self, sizer: &ChunkSizer, done_by_slot: usize) -> Option<(usize, Chunk)> {
        let mut state = lock(&self.state);
        let begun = state.next_unit;
        let left = self.units - state.next_unit;
        if state.stopped || left == 0 {
            return None;
        }
        let units = sizer.next(JobProgress {
            begun,
            left,
            done_by_slot,
            most_by_slot: state.most_by_slot,
        })?;
        let chunk = self.plan.tiling.chunk(begun, units);
        state.in_flight.push(chunk.units.clone());
        state.next_unit = chunk.units.end;
        state.chunks += 1;
        Some((state.chunks - 1, chunk))
    }

    /// Whether no chunk is left to take.
    pub fn is_over(&self) -> bool {
        let state = lock(&self.state);
        state.stopped || state.next_unit == self.units
    }

    /// Calls `act` for chunk `number` once all earlier chunks have had their turn, so that results
    /// do not depend on timing.
    pub fn in_turn(&self, number: usize, act: impl FnOnce() -> Result<()>) -> Result<()> {
        // Waking a thread takes longer than a turn, and each later chunk would wait for that too.
        spin_until(&|| self.turns.load(Relaxed) == number);
        let is_next =
            |state: &mut ChunkQueueState| state.stopped || self.turns.load(Relaxed) == number;
        let state = wait_until(&self.advanced, lock(&self.state), is_next);
        if state.stopped {
            // If there is no error, another thread has panicked, and the caller will see the panic
            // and not this placeholder error.
            return Err(state.error.clone().unwrap_or(Error::ScopeEnded));
        }
        drop(state);
        act()?;
        let state = lock(&self.state);
        self.turns.fetch_add(1, Relaxed);
        drop(state);
        self.advanced.notify_all();
        Ok(())
    }

    /// Notes that `chunk` is finished, and returns how many of the job's elements are done.
    /// `done_by_slot` counts all units that the chunk's slot has finished.
    pub fn finish(&self, chunk: &Chunk, done_by_slot: usize) -> usize {
        let mut state = lock(&self.state);
        state.most_by_slot = state.most_by_slot.max(done_by_slot);
        state.in_flight.retain(|units| *units != chunk.units);
        state.elements_done += chunk.len();
        state.elements_done
    }

    /// Hands out no more chunks. The first error is kept.
    pub fn stop(&self, error: Option<Error>) {
        let mut state = lock(&self.state);
        state.stopped = true;
        state.error = state.error.take().or(error);
        self.advanced.notify_all();
    }

    /// Returns the number of chunks, or an error that says how far the job got.
    pub fn outcome(&self) -> Result<usize> {
        let ChunkQueueState { next_unit, chunks, in_flight, elements_done, error, .. } =
            std::mem::take(&mut *lock(&self.state));
        match error {
            None => Ok(chunks),
            Some(cause) => {
                let tiling = self.plan.tiling.clone();
                let total = tiling.elements();
                let state_at = Arc::new(move |index: &[usize]| {
                    Some(match tiling.unit_of(index)? {
                        unit if unit >= next_unit => ElementState::Untouched,
                        unit if in_flight.iter().any(|units| units.contains(&unit)) => {
                            ElementState::Unknown
                        }
                        _ => ElementState::Valid,
                    })
                });
                let output = PartialOutput { valid: elements_done, total, state_at };
                Err(Error::Interrupted { cause: Box::new(cause), output: Box::new(output) })
            }
        }
    }
}

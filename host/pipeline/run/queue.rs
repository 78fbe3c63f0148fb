//! The one queue that all slots, of all devices, pull their chunks from.

use crate::pipeline::PartialOutput;
use crate::pipeline::plan::{Chunk, Pace, Plan, Progress};
use crate::sync::{lock, wait_until};
use crate::{Error, Result};
use std::ops::Range;
use std::sync::{Condvar, Mutex};

pub(super) struct Queue<'a> {
    plan: &'a Plan,
    units: usize,
    state: Mutex<State>,
    advanced: Condvar,
}

#[derive(Default)]
struct State {
    next_unit: usize,
    chunks: usize,
    in_flight: Vec<Range<usize>>,
    elements_done: usize,
    /// The most units that one slot has finished.
    most_by_slot: usize,
    stopped: bool,
    error: Option<Error>,
}

impl<'a> Queue<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let in_flight = Vec::with_capacity(plan.shares.iter().map(|share| share.streams).sum());
        let state = Mutex::new(State { in_flight, ..State::default() });
        Self { plan, units: plan.tiling.units(), state, advanced: Condvar::new() }
    }

    /// The next chunk and its number, for a slot that has finished `own` units.
    pub fn take(&self, pace: &Pace, own: usize) -> Option<(usize, Chunk)> {
        let mut state = lock(&self.state);
        let (begun, left) = (state.next_unit, self.units - state.next_unit);
        if state.stopped || left == 0 {
            return None;
        }
        let units = pace.next(Progress { begun, left, own, most_by_slot: state.most_by_slot })?;
        let chunk = self.plan.tiling.chunk(begun, units);
        state.in_flight.push(chunk.units.clone());
        (state.next_unit, state.chunks) = (chunk.units.end, state.chunks + 1);
        Some((state.chunks - 1, chunk))
    }

    /// Waits until all earlier chunks are finished. False if the job has stopped.
    pub fn wait_for_turn(&self, chunk: &Chunk) -> bool {
        let is_next =
            |state: &mut State| state.stopped || state.in_flight.first() == Some(&chunk.units);
        !wait_until(&self.advanced, lock(&self.state), is_next).stopped
    }

    /// `own` is all the units that the chunk's slot has finished. Returns the elements done so far.
    pub fn finish(&self, chunk: &Chunk, own: usize) -> usize {
        let mut state = lock(&self.state);
        state.most_by_slot = state.most_by_slot.max(own);
        state.in_flight.retain(|units| *units != chunk.units);
        state.elements_done += chunk.len();
        if self.plan.totals.is_some() {
            self.advanced.notify_all();
        }
        state.elements_done
    }

    /// Hands out no more chunks. The first error is kept.
    pub fn stop(&self, error: Option<Error>) {
        let mut state = lock(&self.state);
        (state.stopped, state.error) = (true, state.error.take().or(error));
        self.advanced.notify_all();
    }

    /// The number of chunks, or how far the job got.
    pub fn outcome(&self) -> Result<usize> {
        let State { next_unit, chunks, in_flight, elements_done, error, .. } =
            std::mem::take(&mut *lock(&self.state));
        match error {
            None => Ok(chunks),
            // A reduction has no output that could be partly valid.
            Some(cause) if self.plan.totals.is_some() => Err(cause),
            Some(cause) => {
                let output = PartialOutput {
                    tiling: self.plan.tiling.clone(),
                    valid: elements_done,
                    begun: next_unit,
                    in_flight,
                };
                Err(Error::Interrupted { cause: Box::new(cause), output: Box::new(output) })
            }
        }
    }
}

//! The streams, events and graphs of one CPU device, by handle.

use super::capture::{CapturedCommand, Captures, Frontier};
use super::queue::{CommandQueue, Item, Position, Takeover, Timestamp};
use crate::backend::{EventId, ExecId, GraphId, StreamId, StreamKind};
use rustc_hash::FxHashMap;
use std::sync::Arc;

pub(super) struct CpuStream {
    pub queue: Arc<CommandQueue>,
    pub kind: StreamKind,
}

impl CpuStream {
    /// Returns whether the two streams synchronize implicitly. The legacy default stream does so
    /// with every stream but the non-blocking ones.
    fn synchronizes_with(&self, other: &Self) -> bool {
        let blocks =
            |kind: StreamKind| !matches!(kind, StreamKind::Created { blocking: false, .. });
        let (ours, theirs) = (self.kind == StreamKind::Legacy, other.kind == StreamKind::Legacy);
        (ours && blocks(other.kind)) || (theirs && blocks(self.kind))
    }
}

#[derive(Default)]
pub(super) struct CpuEvent {
    pub timed: bool,
    /// The number of times that the event has been recorded.
    pub records: u64,
    /// The point in a stream at which the event was last recorded.
    pub position: Option<Position>,
    /// The point in a capture, if the last record was captured and not run.
    pub captured: Option<Frontier>,
    /// When a stream reached the event. The stream's thread writes the time, so it is shared.
    pub timestamp: Arc<Timestamp>,
}

#[derive(Default)]
pub(super) struct Objects {
    handles: usize,
    pub streams: FxHashMap<StreamId, CpuStream>,
    /// The streams that have been destroyed with work left, which the device and the legacy stream
    /// must still wait for.
    retired: Vec<CpuStream>,
    pub events: FxHashMap<EventId, CpuEvent>,
    pub graphs: FxHashMap<GraphId, Arc<Vec<CapturedCommand>>>,
    pub execs: FxHashMap<ExecId, Arc<Vec<CapturedCommand>>>,
    pub captures: Captures,
}

impl Objects {
    pub fn new_handle(&mut self) -> usize {
        self.handles += 1;
        self.handles
    }

    /// Adds a stream. In CUDA a default stream outlives its handles, so a new default stream first
    /// waits for the work that was left on earlier streams of its kind.
    pub fn adopt(&mut self, id: StreamId, stream: CpuStream) {
        if !matches!(stream.kind, StreamKind::Created { .. }) {
            for earlier in self.all_streams().filter(|earlier| earlier.kind == stream.kind) {
                // SAFETY: a wait touches no memory.
                unsafe { stream.queue.push(Item::Wait(earlier.queue.end())) };
            }
        }
        self.streams.insert(id, stream);
    }

    /// Destroys a stream. Its thread still finishes the queued work.
    pub fn retire(&mut self, stream: StreamId) {
        self.retired.extend(self.streams.remove(&stream).inspect(|stream| stream.queue.close()));
        self.retired.retain(|stream| !stream.queue.end().is_reached());
    }

    fn all_streams(&self) -> impl Iterator<Item = &CpuStream> {
        self.streams.values().chain(&self.retired)
    }

    pub fn all_ends(&self) -> Vec<Position> {
        self.all_streams().map(|stream| stream.queue.end()).collect()
    }

    /// Enqueues the waits that implicit synchronization with the legacy stream requires.
    fn add_implicit_waits(&self, stream: StreamId) {
        let stream = &self.streams[&stream];
        for other in self
            .all_streams()
            .filter(|other| other.kind != stream.kind && stream.synchronizes_with(other))
        {
            let end = other.queue.end();
            if !end.is_reached() {
                // SAFETY: a wait touches no memory.
                unsafe { stream.queue.push(Item::Wait(end)) };
            }
        }
    }

    /// Returns the end of the stream's queue, which comes after the stream's implicit waits.
    pub fn synchronized_end(&self, stream: StreamId) -> Position {
        self.add_implicit_waits(stream);
        self.streams[&stream].queue.end()
    }

    /// Lets the calling thread run the stream's next command itself, if the stream is idle.
    pub fn take_over(&self, stream: StreamId) -> Option<Takeover> {
        self.add_implicit_waits(stream);
        self.streams[&stream].queue.take_over()
    }

    /// Appends `item` to a stream, after the waits of implicit synchronization.
    ///
    /// # Safety
    /// If the item is a command or a replay, its memory must stay valid and free of conflicting use
    /// until it has run.
    pub unsafe fn push(&self, stream: StreamId, item: Item) -> Position {
        self.add_implicit_waits(stream);
        // SAFETY: this function requires the item's memory to stay valid and free of conflicting
        // use until the item has run, which is all that the queue requires.
        unsafe { self.streams[&stream].queue.push(item) }
    }
}

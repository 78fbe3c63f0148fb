//! The streams, events and graphs of one CPU device, by handle.

use super::capture::{Captures, Frontier, Node};
use super::queue::{CommandQueue, Item, Position, Stamp, Takeover};
use crate::backend::{EventId, ExecId, GraphId, StreamId, StreamKind};
use std::collections::HashMap;
use std::sync::Arc;

pub(super) struct Stream {
    pub queue: Arc<CommandQueue>,
    pub kind: StreamKind,
}

impl Stream {
    /// The legacy default stream takes turns with every stream but the non-blocking ones.
    fn takes_turns_with(&self, other: &Self) -> bool {
        let blocks =
            |kind: StreamKind| !matches!(kind, StreamKind::Created { blocking: false, .. });
        let (ours, theirs) = (self.kind == StreamKind::Legacy, other.kind == StreamKind::Legacy);
        (ours && blocks(other.kind)) || (theirs && blocks(self.kind))
    }
}

#[derive(Default)]
pub(super) struct Event {
    pub timed: bool,
    pub records: u64,
    pub position: Option<Position>,
    pub captured: Option<Frontier>,
    pub stamp: Arc<Stamp>,
}

#[derive(Default)]
pub(super) struct Objects {
    handles: usize,
    pub streams: HashMap<StreamId, Stream>,
    /// Destroyed, but with work left that the device and the legacy stream must wait for.
    retired: Vec<Stream>,
    pub events: HashMap<EventId, Event>,
    pub graphs: HashMap<GraphId, Arc<Vec<Node>>>,
    pub execs: HashMap<ExecId, Arc<Vec<Node>>>,
    pub captures: Captures,
}

impl Objects {
    pub fn new_handle(&mut self) -> usize {
        self.handles += 1;
        self.handles
    }

    /// A default stream outlives its handles, so a new one follows the work left by the last.
    pub fn adopt(&mut self, id: StreamId, stream: Stream) {
        if !matches!(stream.kind, StreamKind::Created { .. }) {
            for earlier in self.all_streams().filter(|earlier| earlier.kind == stream.kind) {
                // SAFETY: a wait touches no memory.
                unsafe { stream.queue.push(Item::Wait(earlier.queue.end())) };
            }
        }
        self.streams.insert(id, stream);
    }

    pub fn retire(&mut self, stream: StreamId) {
        self.retired.extend(self.streams.remove(&stream).inspect(|stream| stream.queue.close()));
        self.retired.retain(|stream| !stream.queue.end().is_reached());
    }

    fn all_streams(&self) -> impl Iterator<Item = &Stream> {
        self.streams.values().chain(&self.retired)
    }

    pub fn all_ends(&self) -> Vec<Position> {
        self.all_streams().map(|stream| stream.queue.end()).collect()
    }

    /// The end of a stream, once it follows what the legacy stream's rule makes it follow.
    pub fn end_of(&self, stream: StreamId) -> Position {
        let stream = &self.streams[&stream];
        for other in self
            .all_streams()
            .filter(|other| other.kind != stream.kind && stream.takes_turns_with(other))
        {
            let end = other.queue.end();
            if !end.is_reached() {
                // SAFETY: a wait touches no memory.
                unsafe { stream.queue.push(Item::Wait(end)) };
            }
        }
        stream.queue.end()
    }

    pub fn take_over(&self, stream: StreamId) -> Option<Takeover> {
        self.end_of(stream);
        self.streams[&stream].queue.take_over()
    }

    /// # Safety
    /// As for `CommandQueue::push`.
    pub unsafe fn push(&self, stream: StreamId, item: Item) -> Position {
        self.end_of(stream);
        // SAFETY: the caller's promise.
        unsafe { self.streams[&stream].queue.push(item) }
    }
}

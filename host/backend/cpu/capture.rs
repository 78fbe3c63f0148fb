//! Stream capture on the CPU device, with the driver's rules for what a capture forbids.

use crate::backend::{CaptureMode, Command, StreamId};
use crate::{Error, Result};
use rustc_hash::FxHashMap;
use std::thread::{self, ThreadId};

/// A node of a graph on the CPU device.
#[derive(Clone)]
pub(super) struct CapturedCommand {
    pub command: Command,
    /// The indices of the nodes that must run before this one.
    pub after: Vec<usize>,
}

/// The point that a stream or an event has reached in a capture.
#[derive(Clone)]
pub(super) struct Frontier {
    /// The stream on which the capture began, which identifies the capture.
    origin: StreamId,
    /// The nodes on which the next captured command will depend.
    nodes: Vec<usize>,
}

#[cfg(test)]
impl Frontier {
    pub fn without_nodes(&self) -> Self {
        Self { origin: self.origin, nodes: Vec::new() }
    }
}

/// A capture that has begun and has not ended.
struct OpenCapture {
    mode: CaptureMode,
    thread: ThreadId,
    nodes: Vec<CapturedCommand>,
    /// Whether the capture can still succeed. A forbidden call invalidates it.
    valid: bool,
}

/// All open captures of one device.
#[derive(Default)]
pub(super) struct Captures {
    by_origin: FxHashMap<StreamId, OpenCapture>,
    frontiers: FxHashMap<StreamId, Frontier>,
}

impl Captures {
    pub fn begin(&mut self, origin: StreamId, mode: CaptureMode) {
        self.by_origin.insert(
            origin,
            OpenCapture { mode, thread: thread::current().id(), nodes: Vec::new(), valid: true },
        );
        self.frontiers.insert(origin, Frontier { origin, nodes: Vec::new() });
    }

    pub fn frontier(&self, stream: StreamId) -> Option<&Frontier> {
        self.frontiers.get(&stream)
    }

    pub fn last_node(&self, stream: StreamId) -> Result<usize> {
        self.frontier(stream)
            .and_then(|frontier| frontier.nodes.last().copied())
            .ok_or_else(invalidated)
    }

    /// If `stream` is capturing, adds `command` to its graph and returns true.
    pub fn take(&mut self, stream: StreamId, command: &Command) -> Result<bool> {
        let Some(frontier) = self.frontiers.get_mut(&stream) else { return Ok(false) };
        let capture = self
            .by_origin
            .get_mut(&frontier.origin)
            .filter(|capture| capture.valid)
            .ok_or_else(invalidated)?;
        let after = std::mem::replace(&mut frontier.nodes, vec![capture.nodes.len()]);
        capture.nodes.push(CapturedCommand { command: command.clone(), after });
        Ok(true)
    }

    /// Makes `stream` wait for a captured event. The stream thereby joins the event's capture.
    pub fn follow(&mut self, stream: StreamId, event: &Frontier) {
        let frontier = self
            .frontiers
            .entry(stream)
            .or_insert(Frontier { origin: event.origin, nodes: Vec::new() });
        frontier.nodes.extend(&event.nodes);
        frontier.nodes.sort_unstable();
        frontier.nodes.dedup();
    }

    pub fn end(&mut self, origin: StreamId) -> Result<Vec<CapturedCommand>> {
        self.frontiers.retain(|_, frontier| frontier.origin != origin);
        self.by_origin
            .remove(&origin)
            .filter(|capture| capture.valid)
            .map(|capture| capture.nodes)
            .ok_or_else(invalidated)
    }

    /// Fails if the mode of an open capture forbids this thread to allocate.
    pub fn permit_allocation(&mut self, operation: &'static str) -> Result<()> {
        let this_thread = thread::current().id();
        self.refuse_if(operation, |capture| match capture.mode {
            CaptureMode::Global => true,
            CaptureMode::ThreadLocal => capture.thread == this_thread,
            CaptureMode::Relaxed => false,
        })
    }

    /// Fails if any capture is open, because no mode allows a wait for the whole device.
    pub fn permit_device_wait(&mut self, operation: &'static str) -> Result<()> {
        self.refuse_if(operation, |_| true)
    }

    /// Invalidates each capture that `forbids` the call, as the driver does, and fails if there is
    /// one.
    fn refuse_if(
        &mut self,
        operation: &'static str,
        forbids: impl Fn(&OpenCapture) -> bool,
    ) -> Result<()> {
        let mut outcome = Ok(());
        for capture in self.by_origin.values_mut().filter(|capture| forbids(capture)) {
            capture.valid = false;
            let name = "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED";
            outcome = Err(Error::from_driver(operation, 900, name, "a graph is being captured"));
        }
        outcome
    }
}

fn invalidated() -> Error {
    let name = "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED";
    Error::from_driver("capture a graph", 901, name, "an earlier call spoiled the capture")
}

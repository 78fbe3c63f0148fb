//! Stream capture on the CPU device, with the driver's rules for what a capture forbids.

use crate::backend::{CaptureMode, Command, StreamId};
use crate::{Error, Result};
use std::collections::HashMap;
use std::thread::{self, ThreadId};

#[derive(Clone)]
pub(super) struct Node {
    pub command: Command,
    /// The nodes that must run first.
    pub after: Vec<usize>,
}

/// A place in a capture: its first stream, and the nodes that the next one will follow.
#[derive(Clone)]
pub(super) struct Frontier {
    origin: StreamId,
    nodes: Vec<usize>,
}

#[cfg(test)]
impl Frontier {
    pub fn without_nodes(&self) -> Self {
        Self { origin: self.origin, nodes: Vec::new() }
    }
}

struct Capture {
    mode: CaptureMode,
    thread: ThreadId,
    nodes: Vec<Node>,
    valid: bool,
}

#[derive(Default)]
pub(super) struct Captures {
    by_origin: HashMap<StreamId, Capture>,
    frontiers: HashMap<StreamId, Frontier>,
}

impl Captures {
    pub fn begin(&mut self, origin: StreamId, mode: CaptureMode) {
        self.by_origin.insert(
            origin,
            Capture { mode, thread: thread::current().id(), nodes: Vec::new(), valid: true },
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

    /// Adds `command` to the graph and returns true, if `stream` is capturing.
    pub fn take(&mut self, stream: StreamId, command: &Command) -> Result<bool> {
        let Some(frontier) = self.frontiers.get_mut(&stream) else { return Ok(false) };
        let capture = self
            .by_origin
            .get_mut(&frontier.origin)
            .filter(|capture| capture.valid)
            .ok_or_else(invalidated)?;
        let after = std::mem::replace(&mut frontier.nodes, vec![capture.nodes.len()]);
        capture.nodes.push(Node { command: command.clone(), after });
        Ok(true)
    }

    /// `stream` waits for a captured event, and so takes part in that capture.
    pub fn follow(&mut self, stream: StreamId, event: &Frontier) {
        let own = self
            .frontiers
            .entry(stream)
            .or_insert(Frontier { origin: event.origin, nodes: Vec::new() });
        own.nodes.extend(&event.nodes);
        own.nodes.sort_unstable();
        own.nodes.dedup();
    }

    pub fn end(&mut self, origin: StreamId) -> Result<Vec<Node>> {
        self.frontiers.retain(|_, frontier| frontier.origin != origin);
        self.by_origin
            .remove(&origin)
            .filter(|capture| capture.valid)
            .map(|capture| capture.nodes)
            .ok_or_else(invalidated)
    }

    pub fn permit_allocation(&mut self, operation: &'static str) -> Result<()> {
        let this_thread = thread::current().id();
        self.refuse_if(operation, |capture| match capture.mode {
            CaptureMode::Global => true,
            CaptureMode::ThreadLocal => capture.thread == this_thread,
            CaptureMode::Relaxed => false,
        })
    }

    pub fn permit_device_wait(&mut self, operation: &'static str) -> Result<()> {
        self.refuse_if(operation, |_| true)
    }

    fn refuse_if(
        &mut self,
        operation: &'static str,
        forbids: impl Fn(&Capture) -> bool,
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

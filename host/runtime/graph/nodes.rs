//! What we know about each node of a graph.

use crate::backend::{Command, Direction, HostFunction, NodeId};
use crate::runtime::device::clock::Clock;
use crate::runtime::device::handle::Device;
use crate::runtime::device::label::Label;
use crate::runtime::launch::options::LaunchOptions;
use crate::runtime::launch::work::Work;
use crate::runtime::memory::region::Accesses;
use crate::{Error, Result};
use ndstream_kernels::Kernel;
use std::fmt;
use std::sync::{Arc, Mutex};

#[derive(Clone)]
pub(super) struct Node {
    pub id: NodeId,
    pub kind: Kind,
    pub label: Label,
    pub accesses: Accesses,
    pub callback: Option<Callback>,
    /// The nodes that it directly follows, in the order of the joins: an update pairs nodes by it.
    pub after: Vec<usize>,
    pub branch: usize,
    /// For each branch, one more than the index of the last node there that it follows or is.
    pub past: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Copy(Direction),
    Set,
    Launch,
    Host,
}

impl Kind {
    pub fn of(command: &Command) -> Self {
        match command {
            Command::Copy(copy) => Self::Copy(copy.direction),
            Command::Set { .. } => Self::Set,
            Command::Launch(_) => Self::Launch,
            Command::Host(_) => Self::Host,
        }
    }
}

#[derive(Clone)]
pub(super) struct Callback {
    /// The driver holds only its address.
    pub _function: HostFunction,
    /// The stream of the latest replay, which is told of a panic.
    pub stream: Arc<Mutex<Arc<Clock>>>,
}

/// Whether a node at `past` runs after `node`, which has this `index`.
pub(super) fn follows(past: &[usize], index: usize, node: &Node) -> bool {
    past.get(node.branch).is_some_and(|&reached| reached > index)
}

/// Checks that `work` can be node number `index`. `unordered` has the nodes that may run at the same
/// time, but for any that cannot race with it.
pub(super) fn admit(
    device: &Device,
    work: &Work,
    index: usize,
    nodes: &[Node],
    unordered: impl Iterator<Item = usize>,
) -> Result<()> {
    if work.is_empty() {
        return Err(Error::invalid(
            "graph node",
            "a graph cannot copy or fill zero elements; leave it out",
        ));
    }
    for access in &work.accesses {
        device.require_same(&access.region.device, "array")?;
        if access.region.transient {
            return Err(Error::Unsupported {
                what: "capturing an engine's chunk",
                cure: "launch on the chunk's stream",
            });
        }
        access.region.set_in_graph();
    }
    let conflicts = |node: &Node| {
        node.accesses.iter().any(|a| work.accesses.iter().any(|b| a.conflicts_with(b)))
    };
    match unordered.filter(|&other| conflicts(&nodes[other])).min() {
        Some(other) => Err(Error::Race { first: other.min(index), second: other.max(index) }),
        None => Ok(()),
    }
}

/// A node's place: the serial number of its graph, and its index there.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub graph: u64,
    pub index: usize,
}

/// A captured copy, whose arrays can be changed in a [`GraphExec`](crate::GraphExec).
#[derive(Clone, Copy, Debug)]
pub struct CopyNode(pub(super) Place);

/// A captured launch, whose arguments can be changed in a [`GraphExec`](crate::GraphExec).
pub struct KernelNode<S> {
    pub(super) place: Place,
    pub(super) kernel: Kernel<S>,
    pub(super) options: LaunchOptions,
}

impl<S> fmt::Debug for KernelNode<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KernelNode")
            .field("index", &self.place.index)
            .field("kernel", &self.kernel)
            .finish()
    }
}

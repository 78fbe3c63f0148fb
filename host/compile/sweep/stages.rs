//! When each node of a graph that folds can be computed.
//!
//! A softmax has three stages, as each needs all of the lane from the one before: the maximum, the
//! sum of the exponentials, and the quotients.

use crate::job::{Graph, Node, NodeId};

pub(crate) struct Stages {
    /// For each node, the number of folds that come before it, one after another.
    pub stage: Vec<usize>,
    /// Whether it changes along a lane.
    pub varies: Vec<bool>,
}

impl Stages {
    /// `ports` says the same of each port.
    pub fn new(graph: &Graph, ports: &[bool]) -> Self {
        let mut all = Self { stage: Vec::new(), varies: Vec::new() };
        for (node, _) in &graph.nodes {
            let latest = node.operands().iter().map(|&id| all.stage[id]).max().unwrap_or(0);
            let (stage, varies) = match node {
                Node::Read(read) => (0, ports[read.port]),
                Node::Index { port } => (0, ports[*port]),
                Node::Fold(..) => (latest + 1, false),
                Node::Scan(..) | Node::Count(_) | Node::Scatter(_) => (latest, true),
                _ => (latest, node.operands().iter().any(|&id| all.varies[id])),
            };
            all.stage.push(stage);
            all.varies.push(varies);
        }
        all
    }

    pub fn count(&self) -> usize {
        1 + self.stage.iter().max().unwrap_or(&0)
    }

    /// The folds that the pass over the lane in `stage` makes.
    pub fn folds(&self, graph: &Graph, stage: usize) -> Vec<NodeId> {
        let is_due = |&id: &NodeId| {
            self.stage[id] == stage + 1 && matches!(graph.nodes[id].0, Node::Fold(..))
        };
        (0..graph.nodes.len()).filter(is_due).collect()
    }

    /// The results of `stage`: those that are stored for each element, and those for each lane.
    pub fn results(
        &self,
        graph: &Graph,
        ports: &[bool],
        stage: usize,
    ) -> [Vec<(NodeId, usize)>; 2] {
        let due = graph.results.iter().filter(|&&(node, _)| self.stage[node] == stage);
        let (each, once) = due.partition(|&&(node, port)| self.varies[node] || ports[port]);
        [each, once]
    }
}

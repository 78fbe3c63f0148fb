//! A graph's *outline*: all that planning looks at, as bytes that can be compared.
//!
//! The outline leaves out what only the jobs need: where the sources lie, the values of the constants, and the
//! operations that cannot be replayed. Graphs with equal outlines therefore get the same schedule, but for those.

use crate::fuse::Goal;
use crate::graph::{Node, NodeKind, Operation, SourceArray, Value, nodes_below};
use crate::job::Operand;
use std::hash::{Hash, Hasher};
use std::mem::discriminant;
use std::sync::Arc;

/// Larger graphs have no outline. Few of them come twice, and their schedules would take much memory.
const MOST_NODES: usize = 4096;
const MOST_SOURCES: usize = 64;

pub(super) struct Outline {
    /// The graph's nodes, each after its operands.
    pub nodes: Vec<Arc<Node>>,
    pub bytes: Vec<u8>,
}

/// Keeps all that is hashed, so that no two outlines can collide.
pub(super) struct Recorder(Vec<u8>);

impl Recorder {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    /// Records a few lengths. Hashing them as a slice would call `memcpy`, which takes longer.
    fn write_lengths(&mut self, lengths: &[usize]) {
        self.write_usize(lengths.len());
        lengths.iter().for_each(|&len: &usize| self.write_usize(len));
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

impl Hasher for Recorder {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("the bytes themselves are compared")
    }
}

impl Outline {
    /// The outline, unless the graph is large, or reads anything but whole arrays in memory.
    pub fn new(goals: &[Goal]) -> Option<Self> {
        let values: Vec<Value> = goals.iter().map(|goal: &Goal| goal.value.clone()).collect();
        let outline: Self = Self { nodes: nodes_below(&values), bytes: Vec::new() };
        if outline.nodes.len() > MOST_NODES {
            return None;
        }
        let (mut recorder, mut sources): (Recorder, Vec<&Operand>) =
            (Recorder::with_capacity(128 * outline.nodes.len()), Vec::new());
        goals.len().hash(&mut recorder);
        for Goal { value, is_on_host, strides_in_file, is_dense_on_device } in goals {
            strides_in_file.hash(&mut recorder);
            (outline.position(value.node.id), &value.map, is_on_host, is_dense_on_device)
                .hash(&mut recorder);
        }
        let ids: Vec<u64> = outline.nodes.iter().map(|node: &Arc<Node>| node.id).collect();
        for (position, node) in outline.nodes.iter().enumerate() {
            (discriminant(&node.kind), node.dtype, node.operands.len()).hash(&mut recorder);
            recorder.write_lengths(&node.shape);
            for operand in &node.operands {
                recorder.write_usize(distance_back(&ids[..position], operand.node.id));
                record_map(operand, &mut recorder);
            }
            record_kind(node, &mut sources, &mut recorder)?;
        }
        Some(Self { bytes: recorder.0, ..outline })
    }

    /// The position of the node with this `id`, if the graph has it.
    pub fn position(&self, id: u64) -> Option<usize> {
        self.nodes.binary_search_by_key(&id, |node: &Arc<Node>| node.id).ok()
    }
}

/// How many of the rising `ids` follow `id`, which is among them. Most operands are made just before their users.
fn distance_back(ids: &[u64], id: u64) -> usize {
    let nearby: Option<usize> = ids.iter().rev().take(8).position(|&other: &u64| other == id);
    nearby.unwrap_or_else(|| ids.len() - ids.partition_point(|&other: &u64| other <= id))
}

/// Records an operand's map, without what its node's shape implies.
fn record_map(operand: &Value, recorder: &mut Recorder) {
    let (is_whole, has_axes): (bool, bool) = (operand.is_whole(), !operand.node.shape.is_empty());
    is_whole.hash(recorder);
    match (is_whole, has_axes) {
        (true, _) => {}
        (false, false) => recorder.write_lengths(operand.shape()),
        (false, true) => operand.map.hash(recorder),
    }
}

/// Records what is particular to the node's kind. `sources` has the arrays of all earlier sources.
fn record_kind<'a>(
    node: &'a Node,
    sources: &mut Vec<&'a Operand>,
    recorder: &mut Recorder,
) -> Option<()> {
    use NodeKind::*;
    match &node.kind {
        Source(source @ SourceArray { is_persisted_in_place, .. }) => {
            let array: &Operand = source
                .single_part()
                .filter(|array| array.store.is_none() && sources.len() < MOST_SOURCES)?;
            // Sources that are the same array are read once.
            let same: Option<usize> =
                sources.iter().position(|earlier: &&Operand| earlier.is_same_input(array));
            (same, &array.strides, array.on_device.is_some(), is_persisted_in_place).hash(recorder);
            sources.push(array);
        }
        Call(operation) => record_operation(&**operation, node.operands.len(), recorder),
        Apply(piece) => piece.hash(recorder),
        Loop(body, result) => (body, result).hash(recorder),
        Neighbour(steps, rule) => (steps, rule).hash(recorder),
        Table(field) => field.hash(recorder),
        Fault(number) | Concatenation(number) => number.hash(recorder),
        Fold { fold, is_short } | Scan { fold, is_short, checkpoints: None } => {
            (fold, is_short).hash(recorder)
        }
        Scan { checkpoints: Some(_), .. } => return None,
        Output { number, follows_inputs } => (number, follows_inputs).hash(recorder),
        Constant(_) | Counter | Flatten | Stored | Reduced | Stencil | ForEachRow => {}
    }
    Some(())
}

/// Records the operation's answers to what fusion and scheduling ask when everything fits in memory. Other answers
/// are not needed, because only such schedules are kept.
fn record_operation(operation: &dyn Operation, inputs: usize, recorder: &mut Recorder) {
    let writing = operation.writing();
    (discriminant(&writing), writing.merged_axes(), operation.outputs()).hash(recorder);
    (0..inputs).for_each(|input: usize| operation.reading(input).hash(recorder));
    // A schedule's replay holds the operation's launches, so those must be the same too.
    operation.describe_for_replay(recorder).hash(recorder);
}

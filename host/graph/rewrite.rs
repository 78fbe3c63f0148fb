//! Walks a graph, and makes copies of it in which some nodes are replaced.

use super::bounds::PerAxis;
use super::node::{Node, Value};
use rustc_hash::FxHashMap;
use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::sync::Arc;

/// A value that is compared by its node's id.
struct ById<'a>(&'a Value);

impl Ord for ById<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.node.id.cmp(&other.0.node.id)
    }
}

impl PartialOrd for ById<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ById<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ById<'_> {}

/// The nodes that `values` use, each after its operands.
pub(crate) fn nodes_below(values: &[Value]) -> Vec<Arc<Node>> {
    // A node's users all have greater ids, so all of its entries are in the heap by the time that the first comes out.
    let mut waiting: BinaryHeap<ById<'_>> = values.iter().map(ById).collect();
    let mut nodes: Vec<Arc<Node>> = Vec::with_capacity(64);
    while let Some(ById(Value { node, .. })) = waiting.pop() {
        if nodes.last().is_none_or(|last: &Arc<Node>| last.id != node.id) {
            node.operands.iter().for_each(|operand: &Value| waiting.push(ById(operand)));
            nodes.push(Arc::clone(node));
        }
    }
    nodes.reverse();
    nodes
}

/// `values`, with each node replaced whose id is in `replacements`. A replacement must have the
/// shape and the type of its node.
pub(crate) fn replaced(values: &[Value], mut replacements: FxHashMap<u64, Value>) -> Vec<Value> {
    rewritten(values, |node: &Node, _: &[Value]| replacements.remove(&node.id))
}

/// `values`, with each node replaced for which `replace` gives a value of the node's shape and type.
/// `replace` is called with each node, and with what the node's operands have become.
pub(crate) fn rewritten(
    values: &[Value],
    mut replace: impl FnMut(&Node, &[Value]) -> Option<Value>,
) -> Vec<Value> {
    let updated = |changed: &FxHashMap<u64, Value>, old: &Value| match changed.get(&old.node.id) {
        Some(new) => new.view(&old.map),
        None => old.clone(),
    };
    let mut changed: FxHashMap<u64, Value> = FxHashMap::default();
    for node in nodes_below(values) {
        let operands: PerAxis<Value> =
            node.operands.iter().map(|old: &Value| updated(&changed, old)).collect();
        let has_new_operand: bool =
            node.operands.iter().any(|old: &Value| changed.contains_key(&old.node.id));
        let new: Option<Value> = replace(&node, &operands).or_else(|| {
            has_new_operand
                .then(|| Value::new(&node.shape, node.dtype, node.kind.clone(), operands))
        });
        changed.extend(new.map(|new: Value| (node.id, new)));
    }
    values.iter().map(|old: &Value| updated(&changed, old)).collect()
}

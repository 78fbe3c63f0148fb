//! Finds the folds that are better done for each index of a tiny axis, such as the three coordinates of a point.
//!
//! Such folds come from work on all pairs, where two small arrays broadcast to a large one that is never stored.

use crate::graph::{IndexMap, NodeKind, Value, whole};

/// Lanes of up to this many elements are written out, one step after another.
const MOST_STEPS: usize = 8;
/// A value is *broadcast* if it has this many times the elements of each array that it reads.
const LEAST_GROWTH: usize = 8;
/// A kept axis of up to this length gets a fold for each index, if those would share a value of this cost.
const MOST_FOLDS: usize = 4;
const LEAST_SHARED_COST: u32 = 8;
/// A fold with fewer elements than this takes less time than its launch, however it is done.
pub(super) const LEAST_ELEMENTS: usize = 1 << 16;
/// The search looks at no more than this many nodes.
const MOST_NODES: usize = 128;

/// Whether the fold along the last axis of `lanes` should be elementwise steps. Its results would otherwise be stored,
/// and they outnumber the elements that they are computed from.
pub(super) fn is_better_in_steps(lanes: &Value) -> bool {
    let is_small = |value: &Value| match value.node.kind {
        NodeKind::Apply(_) | NodeKind::Reduced => true,
        _ => value.map.distinct_elements(&whole(value.shape())) <= lanes.map.len() / LEAST_GROWTH,
    };
    lanes.shape().last().is_some_and(|&len: &usize| len <= MOST_STEPS)
        && lanes.map.len() >= LEAST_ELEMENTS
        && !lanes.is_pending()
        && search(lanes, |value: &Value| !is_small(value)) == Some(false)
}

/// One of the first `kept` axes of `lanes` that is tiny, and along which a costly value repeats. With a fold for each index,
/// one kernel does them all, and computes that value once.
pub(super) fn axis_to_split(lanes: &Value, kept: usize) -> Option<usize> {
    let is_worthwhile: bool = lanes.map.len() >= LEAST_ELEMENTS && !lanes.is_pending();
    (0..kept)
        .filter(|&axis: &usize| is_worthwhile && (2..=MOST_FOLDS).contains(&lanes.shape()[axis]))
        .find(|&axis: &usize| {
            let is_shared = |value: &Value| {
                matches!(value.node.kind, NodeKind::Apply(_))
                    && value.node.cost >= LEAST_SHARED_COST
                    && value.map.repeated_axes().eq([axis])
            };
            search(lanes, is_shared) == Some(true)
        })
}

/// The elements of `lanes` that have this index along its last axis.
pub(super) fn at_step(lanes: &Value, index: usize) -> Value {
    let last: usize = lanes.shape().len() - 1;
    let without_last: IndexMap =
        IndexMap::picking(&lanes.shape()[..last], last + 1, (0..last).map(Some));
    lanes.part(last, index..index + 1).view(&without_last)
}

/// Whether `root` or any value that it is computed from elementwise `is_wanted`, as seen over the shape of `root`. It is
/// `None` if there are too many to tell.
fn search(root: &Value, is_wanted: impl Fn(&Value) -> bool) -> Option<bool> {
    let mut unvisited: Vec<Value> = vec![root.clone()];
    for _ in 0..MOST_NODES {
        let Some(value) = unvisited.pop() else { return Some(false) };
        if is_wanted(&value) {
            return Some(true);
        }
        // Whether a fold ends in a `Reduced` depends on its layout, on which the ranks of a cluster may disagree.
        if let NodeKind::Apply(_) | NodeKind::Reduced = value.node.kind {
            unvisited
                .extend(value.node.operands.iter().map(|operand: &Value| operand.view(&value.map)));
        }
    }
    None
}

//! Finds the values that are better stored than folded at once, because their arrays lie in different orders.
//!
//! A fold's threads all go along one axis. In `(a + a.t()).sum()` they would use a small part of each line that they fetch
//! of one array. An elementwise kernel has square tiles, and so reads both arrays at the memory's speed.

use crate::graph::{NodeKind, PerAxis, Value};

/// Arrays with fewer elements than this stay in the cache, where the order of the reads matters little.
const LEAST_ELEMENTS: usize = 1 << 22;
/// Along a shorter axis than this, a warp uses all of the lines that it fetches, whatever the order.
const LEAST_SIDE: usize = 32;
/// The search looks at no more than this many nodes.
const MOST_NODES: usize = 64;

/// Whether `value` is computed elementwise from two values as large as itself that lie across each other, and from no
/// array on the host or in a file.
pub(super) fn has_crossed_arrays(value: &Value) -> bool {
    let len: usize = value.map.len();
    if len < LEAST_ELEMENTS || value.shape().len() < 2 || !value.is_all_here() {
        return false;
    }
    let (mut unvisited, mut is_crossed): (Vec<&Value>, bool) = (vec![value], false);
    for _ in 0..MOST_NODES {
        let Some(Value { node, .. }) = unvisited.pop() else { return is_crossed };
        match &node.kind {
            NodeKind::Apply(_) if node.shape.iter().product::<usize>() >= len => {
                let mut axes = node.operands.iter().filter_map(innermost_axis);
                is_crossed |=
                    axes.next().is_some_and(|first: usize| axes.any(|other: usize| other != first));
                unvisited.extend(&node.operands);
            }
            // The link or the file sets the speed for such an array.
            NodeKind::Source(source)
                if source.parts.iter().any(|(_, part)| part.on_device.is_none()) =>
            {
                return false;
            }
            _ => {}
        }
    }
    false
}

/// The axis along which a value's elements lie closest, if that is long and the value is not broadcast.
fn innermost_axis(value: &Value) -> Option<usize> {
    let (shape, strides): (&[usize], PerAxis<usize>) = (value.shape(), value.strides());
    let axis: usize = (0..shape.len())
        .filter(|&axis: &usize| shape[axis] > 1)
        .min_by_key(|&axis: &usize| strides[axis])?;
    (strides[axis] > 0 && shape[axis] >= LEAST_SIDE).then_some(axis)
}

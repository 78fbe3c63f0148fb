//! Finds the names that a value's axes have in the files that the value is computed from.

use super::node::{Node, NodeKind, Value};
use crate::job::NamedAxis;
use crate::runtime::memory::layout::row_major_strides;
use rustc_hash::FxHashSet;

/// The shape of an array in a file, and the name of each of its axes.
type Named<'a> = (&'a [usize], &'a [Option<NamedAxis>]);

/// A line of elements in a node: the axis that it moves along, and the elements that one step passes.
type Line<'a> = (&'a Node, usize, isize);

impl Value {
    /// Returns a name for each axis that runs along the whole of a named axis of a source, in its order.
    /// An axis has none if it is sliced, reversed, sorted or joined, or if its sources disagree.
    pub(crate) fn dimension_names(&self) -> Vec<Option<NamedAxis>> {
        let shape: &[usize] = self.shape();
        let mut sources: Vec<Named<'_>> = Vec::new();
        let mut names: Vec<Option<&NamedAxis>> = Vec::new();
        for (axis, &len) in shape.iter().enumerate() {
            let found: Vec<(Named<'_>, usize)> = sources_along(self, axis, len);
            sources.extend(found.iter().map(|&(source, _)| source));
            let name: Option<&NamedAxis> =
                only(found.iter().flat_map(|&((_, names), k)| &names[k]));
            names.push(name.filter(|new: &&NamedAxis| is_unused(new, &names)));
        }
        // No step tells where an axis of one element comes from. If a source has as many such axes as the value,
        // they lend their names in order. That cannot mislabel: all of that source has one coordinate along each.
        sources.extend(named(&self.node));
        let short = |shape: &[usize]| {
            Vec::from_iter((0..shape.len()).filter(|&axis: &usize| shape[axis] <= 1))
        };
        let short_axes: Vec<usize> = short(shape);
        for (position, &axis) in short_axes.iter().enumerate() {
            let axis_in = |&(lengths, _): &Named<'_>| {
                let its_short_axes: Vec<usize> =
                    Some(short(lengths)).filter(|all| all.len() == short_axes.len())?;
                Some(its_short_axes[position]).filter(|&its: &usize| lengths[its] == shape[axis])
            };
            let found = sources.iter().filter_map(|source| source.1[axis_in(source)?].as_ref());
            names[axis] = only(found).filter(|new: &&NamedAxis| is_unused(new, &names));
        }
        names.into_iter().map(Option::<&NamedAxis>::cloned).collect()
    }
}

/// Returns the name on which all of `names` agree, if there is one.
fn only<'a>(mut names: impl Iterator<Item = &'a NamedAxis>) -> Option<&'a NamedAxis> {
    names
        .next()
        .filter(|first: &&NamedAxis| names.all(|other: &NamedAxis| other.name == first.name))
}

fn is_unused(new: &NamedAxis, names: &[Option<&NamedAxis>]) -> bool {
    names.iter().flatten().all(|used: &&NamedAxis| used.name != new.name)
}

fn named(node: &Node) -> Option<Named<'_>> {
    let (_, operand) = node.source()?.parts.last()?;
    Some((&node.shape, operand.dimensions.as_deref()?))
}

/// Follows an `axis` of `len` elements down the graph. Returns each source with names, and its axis, that
/// it runs along from end to end.
fn sources_along(value: &Value, axis: usize, len: usize) -> Vec<(Named<'_>, usize)> {
    let mut waiting: Vec<Line<'_>> = Vec::from_iter(through_view(value, (axis, 1), len));
    let mut seen: FxHashSet<(u64, usize, isize)> = FxHashSet::default();
    let mut found: Vec<(Named<'_>, usize)> = Vec::new();
    while let Some((node, axis, step)) = waiting.pop() {
        if !seen.insert((node.id, axis, step)) {
            continue;
        }
        let operands = node.operands.iter();
        match node.kind {
            NodeKind::Source(_) if step == 1 && node.shape[axis] == len => {
                found.extend(named(node).map(|source: Named<'_>| (source, axis)))
            }
            NodeKind::Concatenation(joined) if joined == axis => {}
            NodeKind::Flatten => waiting.extend(operands.filter_map(|array: &Value| {
                let strides: Vec<isize> = row_major_strides(array.shape(), 1);
                let is_along = |&k: &usize| array.shape()[k] > 1 && strides[k] <= step.abs();
                let axis: usize =
                    (0..strides.len()).find(is_along).filter(|&k| step % strides[k] == 0)?;
                through_view(array, (axis, step / strides[axis]), len)
            })),
            // An output's axes after those of its call's domain are core axes, which the operation makes.
            NodeKind::Output { .. } => waiting.extend(operands.filter_map(|call: &Value| {
                let merged: usize = call.node.operation()?.writing().merged_axes();
                (axis + merged < call.shape().len()).then_some((&*call.node, axis, step))
            })),
            _ => waiting.extend(
                operands
                    .filter(|operand: &&Value| operand.shape().get(axis) == Some(&node.shape[axis]))
                    .filter_map(|operand: &Value| through_view(operand, (axis, step), len)),
            ),
        }
    }
    found
}

/// Returns the line in a view's node of `len` elements that lie `step` apart along the view's `axis`.
fn through_view(view: &Value, (axis, step): (usize, isize), len: usize) -> Option<Line<'_>> {
    let (moved, times): (usize, isize) = view.map.steps[axis];
    let fits: bool = len > 1 && (len - 1) * step.unsigned_abs() < view.shape()[axis];
    (times != 0 && fits).then_some((&view.node, moved, step * times))
}

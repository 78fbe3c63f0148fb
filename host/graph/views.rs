//! Slices, transpositions and reshapes: what gives the same elements other indices.

use super::bounds::PerAxis;
use super::index_map::{IndexMap, check_axis};
use super::node::{NodeKind, Value, check_shape};
use crate::job::Operand;
use crate::runtime::memory::layout::Layout;
use crate::{Error, Result};
use ndarray::SliceInfoElem;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// [`Value::with_changed_inputs`] rebuilds at most this many nodes, so that it takes bounded time.
const MOST_REBUILT: usize = 4096;

impl Value {
    pub(crate) fn slice(&self, slices: &[SliceInfoElem]) -> Result<Self> {
        IndexMap::slicing(self.shape(), slices).map(|map: IndexMap| self.view(&map))
    }

    /// The view of `range` along one axis. Both must exist.
    pub(crate) fn part(&self, axis: usize, range: Range<usize>) -> Self {
        let mut shape: PerAxis<usize> = self.shape().into();
        shape[axis] = range.len();
        let mut map: IndexMap = IndexMap::identity(&shape);
        map.offsets[axis] = if range.is_empty() { 0 } else { range.start };
        self.view(&map)
    }

    pub(crate) fn permuted(&self, order: &[usize]) -> Result<Self> {
        IndexMap::permuting(self.shape(), order).map(|map: IndexMap| self.view(&map))
    }

    /// The view with the axis `from` moved to the position `to`.
    pub(crate) fn moved(&self, from: usize, to: usize) -> Result<Self> {
        check_axis(from.max(to), self.shape())?;
        let mut order: PerAxis<usize> = (0..self.shape().len()).collect();
        order.remove(from);
        order.insert(to, from);
        self.permuted(&order)
    }

    /// The view with a new axis of length 1 at the position `new`.
    pub(crate) fn with_axis(&self, new: usize) -> Result<Self> {
        let shape: Vec<usize> = Layout::row_major(self.shape()).with_axis(new)?.shape;
        let old_axis = |axis: usize| (axis != new).then(|| axis - usize::from(axis > new));
        let rank: usize = self.shape().len();
        Ok(self.view(&IndexMap::picking(&shape, rank, (0..=rank).map(old_axis))))
    }

    /// The elements in row-major order, in another shape.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        check_shape(shape)?;
        if shape.iter().product::<usize>() != self.map.len() {
            return Err(Error::shapes(self.shape(), shape, "`reshape` needs as many elements"));
        }
        if shape.contains(&0) {
            return Ok(Self::zeros(shape, self.dtype()));
        }
        if let Some(map) = IndexMap::splitting(self.shape(), shape) {
            return Ok(self.view(&map));
        }
        // If strides alone can reshape every input of an elementwise expression, nothing is stored.
        let rebuilt: Option<Self> =
            self.with_changed_inputs(shape, |input: &Self| input.restrided(shape));
        Ok(rebuilt.unwrap_or_else(|| self.stored_row_major(shape)))
    }

    /// A stored copy of the elements in row-major order, seen as `shape`, which has as many.
    pub(crate) fn stored_row_major(&self, shape: &[usize]) -> Self {
        let line: Self =
            Self::new(&[self.map.len()], self.dtype(), NodeKind::Flatten, [self.clone()]);
        line.view(&IndexMap::flat(shape))
    }

    /// The result of [`reshaped`](Self::reshaped), if other strides alone can give it.
    fn restrided(&self, shape: &[usize]) -> Option<Self> {
        let new_strides = |strides: Vec<isize>| {
            let layout: Layout = Layout { offset: 0, shape: self.shape().to_vec(), strides };
            layout.reshaped(shape).ok().map(|layout: Layout| layout.strides)
        };
        if self.node.shape.len() <= 1 {
            let steps: Vec<isize> =
                new_strides(self.map.steps.iter().map(|step| step.1).collect())?;
            let steps = steps.into_iter().map(|step: isize| (0, step));
            let map: IndexMap = IndexMap::new(shape, self.map.offsets.clone(), steps);
            return Some(self.with_map(map));
        }
        let (operand, source) = self.as_operand()?;
        let strides: Vec<isize> = new_strides(operand.strides.clone())?;
        let operand: Operand = Operand { shape: shape.to_vec(), strides, ..operand };
        Some(Self::owning(operand, self.dtype(), source.owner.clone()))
    }

    /// The same elementwise expression over `shape`, applied to what `change` makes of each of its
    /// inputs. The result is `None` if `change` refuses an input, or if the expression is very long.
    pub(crate) fn with_changed_inputs(
        &self,
        shape: &[usize],
        mut change: impl FnMut(&Self) -> Option<Self>,
    ) -> Option<Self> {
        // For each node's id, this holds each old view of the node with what that has become.
        let mut rebuilt: BTreeMap<u64, Vec<(Arc<IndexMap>, Self)>> = BTreeMap::new();
        for value in self.elementwise_views()?.into_iter().rev() {
            let new: Self = match value.node.kind {
                NodeKind::Apply(piece) => {
                    let new_for = |old: &Self| {
                        let mut views = rebuilt[&old.node.id].iter();
                        views.find_map(|(map, new)| (*map == old.map).then_some(new))
                    };
                    let operands: Option<Vec<&Self>> =
                        value.elementwise_operands().iter().map(new_for).collect();
                    Self::applying(piece, shape, &operands?)
                }
                _ => change(&value)?,
            };
            rebuilt.entry(value.node.id).or_default().push((value.map, new));
        }
        Some(rebuilt.remove(&self.node.id)?.pop()?.1)
    }

    /// Each different view that this value's elementwise expression has of its nodes and its inputs.
    /// A view comes before the views of its operands.
    fn elementwise_views(&self) -> Option<Vec<Self>> {
        let mut waiting: BTreeMap<u64, Vec<Self>> =
            BTreeMap::from([(self.node.id, vec![self.clone()])]);
        let mut found: Vec<Self> = Vec::new();
        while let Some((_, views)) = waiting.pop_last() {
            for operand in views.iter().flat_map(Self::elementwise_operands) {
                let known: &mut Vec<Self> = waiting.entry(operand.node.id).or_default();
                if known.iter().all(|view: &Self| view.map != operand.map) {
                    known.push(operand);
                }
            }
            found.extend(views);
            if found.len() > MOST_REBUILT {
                return None;
            }
        }
        Some(found)
    }

    /// The operands as this view sees them, if the node is elementwise.
    fn elementwise_operands(&self) -> Vec<Self> {
        let NodeKind::Apply(_) = self.node.kind else { return Vec::new() };
        self.node.operands.iter().map(|operand: &Self| operand.view(&self.map)).collect()
    }
}

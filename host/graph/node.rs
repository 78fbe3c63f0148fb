//! The nodes of the graph. A node never changes, and is shared by all arrays that use it.

use super::bounds::PerAxis;
use super::index_map::IndexMap;
use super::operation::Operation;
use super::shared_maps;
use super::source::{Checkpoints, RowsHere, SourceArray};
use crate::job::{FoldId, LoopBody, PieceId, TableField};
use crate::runtime::memory::element::bytes_for;
use crate::runtime::memory::layout::row_major_strides;
use crate::{Error, Result};
use ndstream_kernels::__private::EdgeRule;
use ndstream_kernels::builtin::pieces::Type;
use smallvec::SmallVec;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The cost of a fold, a scan or a loop, counted in elementwise operations.
const COST_OF_FOLD: u32 = 8;

/// A view of a node. The type is `pub` only because sealed traits return it.
#[derive(Clone)]
pub struct Value {
    pub(crate) node: Arc<Node>,
    /// A map is large, and values are moved and copied often, so they share it.
    pub(crate) map: Arc<IndexMap>,
}

/// Few nodes have more operands than fit here without an allocation.
type Operands = SmallVec<[Value; 3]>;

pub(crate) struct Node {
    /// A node's id is greater than the ids of its operands. So a walk in the order of the ids needs
    /// no recursion.
    pub id: u64,
    pub shape: PerAxis<usize>,
    pub dtype: Type,
    pub kind: NodeKind,
    pub operands: Operands,
    /// The strides that would suit the node's elements in memory, taken from its largest source. Only
    /// their order matters.
    pub strides: PerAxis<usize>,
    /// About how many operations it takes to compute one element from stored arrays.
    pub cost: u32,
    /// The latest fold or scan below this node that one kernel could compute along with it.
    pub fusable: Option<Arc<Fusable>>,
    /// If the node is made from batches that have yet to come, the length that stands for their rows.
    pub pending_rows: Option<usize>,
    /// Whether the node is made from a source of which only some rows are here.
    pub lacks_rows: bool,
}

#[derive(Clone)]
pub(crate) enum NodeKind {
    /// A number, with the bits that it has in memory.
    Constant([u64; 2]),
    Source(SourceArray),
    /// The numbers from 0 up, along the node's one axis.
    Counter,
    /// An elementwise function of operands that have the node's shape.
    Apply(PieceId),
    /// The result with this number of a loop that each element runs. The operands are the loop's, and
    /// have the node's shape. A kernel that needs several results of one loop runs that loop once.
    Loop(Arc<LoopBody>, usize),
    /// The neighbour in the first operand that is so many steps away along each axis. The second
    /// operand, if there is one, is the constant that lies past the edge.
    Neighbour(PerAxis<isize>, EdgeRule),
    /// A fact about the operand, which is a table.
    Table(TableField),
    /// The address at which a kernel notes an index that is not below this length.
    Fault(usize),
    /// The state after all elements of each lane. The operand has the node's axes, and then those that
    /// are folded. Lanes are *short* if a chunk can hold them whole.
    Fold {
        fold: FoldId,
        is_short: bool,
    },
    /// The state before each element of the operand, along the last axis.
    Scan {
        fold: FoldId,
        is_short: bool,
        checkpoints: Option<Arc<Checkpoints>>,
    },
    /// A call of an operation. The node's shape is the operation's domain, and its operands are the
    /// inputs. It has no elements itself, and only `Output` nodes use it.
    Call(Arc<dyn Operation>),
    /// The output with this number of the operand, which is a call.
    Output {
        number: usize,
        follows_inputs: bool,
    },
    /// The first operand, and then the second, along this axis. They are the concatenation's two *sides*.
    Concatenation(usize),
    /// The operand, stored in row-major order as one axis.
    Flatten,
    /// The operand, stored as an array.
    Stored,
    /// The operand, which is the finished result of a short fold or of a scan. If anything of that must
    /// be stored, this is the cheapest place.
    Reduced,
    /// The operand, which reads neighbours, and so can be fused only into a kernel with the same axes.
    Stencil,
    /// The first operand, for each row of the batches that the second operand is made from.
    ForEachRow,
}

/// A fold or a scan, as a node that uses its result sees it.
#[derive(Clone)]
pub(crate) struct Fusable {
    /// The id of the fold's or the scan's node.
    pub id: u64,
    /// The map from the axes of the using node to those of the fold or the scan.
    pub map: IndexMap,
    pub lanes: LaneShape,
}

#[derive(Clone)]
pub(crate) enum LaneShape {
    /// The lengths of the folded axes.
    Fold(PerAxis<usize>),
    Scan {
        shape: PerAxis<usize>,
        is_short: bool,
    },
}

impl Value {
    /// The whole of a new node.
    pub(crate) fn new(
        shape: &[usize],
        dtype: Type,
        kind: NodeKind,
        operands: impl IntoIterator<Item = Self>,
    ) -> Self {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let operands: Operands = operands.into_iter().collect();
        let id: u64 = IDS.fetch_add(1, Relaxed);
        let pending_rows: Option<usize> = match kind {
            NodeKind::Source(SourceArray { rows: RowsHere::Pending, .. }) => Some(shape[0]),
            _ => operands.iter().find_map(|operand: &Self| operand.node.pending_rows),
        };
        let lacks_rows: bool = match &kind {
            NodeKind::Source(source) => !source.has_all_rows(),
            _ => operands.iter().any(|operand: &Self| operand.node.lacks_rows),
        };
        let node: Node = Node {
            id,
            shape: PerAxis::from_slice(shape),
            dtype,
            strides: kind.strides(shape, &operands),
            cost: kind.cost(&operands),
            fusable: kind.fusable(id, shape, &operands),
            pending_rows,
            lacks_rows,
            kind,
            operands,
        };
        Self { node: Arc::new(node), map: shared_maps::identity(shape) }
    }

    /// Gives a node that has just been made other strides than its operands suggest.
    pub(crate) fn with_strides(mut self, strides: PerAxis<usize>) -> Self {
        Arc::get_mut(&mut self.node).expect("nothing else has the node yet").strides = strides;
        self
    }

    /// The whole of an existing node.
    pub(crate) fn from_node(node: &Arc<Node>) -> Self {
        Self { node: Arc::clone(node), map: shared_maps::identity(&node.shape) }
    }

    /// The view `map` of this value's node.
    pub(crate) fn with_map(&self, map: IndexMap) -> Self {
        Self { node: Arc::clone(&self.node), map: Arc::new(map) }
    }

    /// Whether the value has all of its node's elements, in their own places.
    pub(crate) fn is_whole(&self) -> bool {
        let IndexMap { shape, steps, .. } = &*self.map;
        let is_in_place = |axis: usize| shape[axis] == 1 || steps[axis] == (axis, 1);
        self.map.has_shape(&self.node.shape)
            && self.map.offsets.iter().all(|&offset: &usize| offset == 0)
            && (0..shape.len()).all(is_in_place)
    }

    /// A node of the same shape and type, with this value as its operand.
    pub(crate) fn wrapped(self, kind: NodeKind) -> Self {
        Self::new(&Arc::clone(&self.map).shape, self.dtype(), kind, [self])
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.map.shape
    }

    pub(crate) fn dtype(&self) -> Type {
        self.node.dtype
    }

    /// Whether the value is made from batches that have yet to come.
    pub(crate) fn is_pending(&self) -> bool {
        self.node.pending_rows.is_some()
    }

    /// Whether this process can read all that the value is made from, which it cannot with batches or with other ranks' slabs.
    pub(crate) fn is_all_here(&self) -> bool {
        !(self.is_pending() || self.node.lacks_rows)
    }

    /// The axis that has the rows of batches that have yet to come.
    pub(crate) fn pending_axis(&self) -> Option<usize> {
        let rows: usize = self.node.pending_rows?;
        self.shape().iter().position(|&len: &usize| len >= rows)
    }

    /// The view `map` of this value.
    pub(crate) fn view(&self, map: &IndexMap) -> Self {
        self.with_map(map.then(&self.map))
    }

    /// The value repeated to fill `shape`, to which its own shape must broadcast.
    pub(crate) fn stretched(&self, shape: &[usize]) -> Self {
        if self.map.has_shape(shape) {
            return self.clone();
        }
        if self.node.shape.is_empty() {
            return Self { node: Arc::clone(&self.node), map: shared_maps::leading(shape, 0) };
        }
        let map: Option<IndexMap> = IndexMap::broadcasting(self.shape(), shape);
        self.view(&map.expect("the shapes have been checked"))
    }

    /// The value repeated to fill `shape`, or an error that quotes `rule`.
    pub(crate) fn broadcast(&self, shape: &[usize], rule: &'static str) -> Result<Self> {
        check_shape(shape)?;
        match IndexMap::broadcasting(self.shape(), shape) {
            Some(map) => Ok(self.view(&map)),
            None => Err(Error::shapes(shape, self.shape(), rule)),
        }
    }

    /// The strides that would suit the value's elements in memory. Only their order matters.
    pub(crate) fn strides(&self) -> PerAxis<usize> {
        self.map.steps.iter().map(|&step: &(usize, isize)| self.stride_for(step)).collect()
    }

    /// The stride of an axis of the view that has this step in the map.
    fn stride_for(&self, (axis, step): (usize, isize)) -> usize {
        if step == 0 { 0 } else { self.node.strides[axis].saturating_mul(step.unsigned_abs()) }
    }

    /// The node's fusable fold or scan, as this view sees it.
    pub(crate) fn fusable(&self) -> Option<Arc<Fusable>> {
        let fusable: &Arc<Fusable> = self.node.fusable.as_ref()?;
        if self.is_whole() {
            return Some(Arc::clone(fusable));
        }
        let Fusable { id, map, lanes } = &**fusable;
        Some(Arc::new(Fusable { id: *id, map: self.map.then(map), lanes: lanes.clone() }))
    }
}

impl Node {
    pub fn source(&self) -> Option<&SourceArray> {
        if let NodeKind::Source(source) = &self.kind { Some(source) } else { None }
    }

    pub fn operation(&self) -> Option<&Arc<dyn Operation>> {
        if let NodeKind::Call(operation) = &self.kind { Some(operation) } else { None }
    }
}

impl NodeKind {
    fn fusable(&self, id: u64, shape: &[usize], operands: &[Value]) -> Option<Arc<Fusable>> {
        let lanes: LaneShape = match *self {
            Self::Apply(_) | Self::Loop(..) | Self::Reduced => {
                let id_below =
                    |operand: &&Value| operand.node.fusable.as_ref().map(|below| below.id);
                return operands.iter().max_by_key(id_below)?.fusable();
            }
            Self::Fold { is_short: true, .. } => {
                LaneShape::Fold(operands[0].shape()[shape.len()..].into())
            }
            Self::Scan { is_short, .. } => {
                LaneShape::Scan { shape: PerAxis::from_slice(shape), is_short }
            }
            _ => return None,
        };
        Some(Arc::new(Fusable { id, map: IndexMap::identity(shape), lanes }))
    }

    fn cost(&self, operands: &[Value]) -> u32 {
        match self {
            Self::Apply(_) | Self::Reduced | Self::Stencil => operands
                .iter()
                .map(|operand: &Value| operand.node.cost)
                .fold(1, u32::saturating_add),
            Self::Fold { .. } | Self::Scan { .. } | Self::Loop(..) => COST_OF_FOLD,
            Self::Concatenation(_) => {
                operands.iter().map(|side: &Value| side.node.cost).fold(1, u32::max)
            }
            _ => 0,
        }
    }

    fn strides(&self, shape: &[usize], operands: &[Value]) -> PerAxis<usize> {
        let magnitudes = |strides: &[isize]| strides.iter().map(|k| k.unsigned_abs()).collect();
        match self {
            Self::Source(source) => magnitudes(&source.parts[0].1.strides),
            Self::Constant(_) | Self::Counter => PerAxis::from_elem(0, shape.len()),
            // The operand that repeats along the fewest axes sets the order.
            Self::Apply(_)
            | Self::Loop(..)
            | Self::Neighbour(..)
            | Self::Concatenation(_)
            | Self::Fold { .. }
            | Self::Scan { .. }
            | Self::Call(_)
            | Self::Output { follows_inputs: true, .. }
            | Self::Stored
            | Self::Reduced
            | Self::Stencil => {
                let moving_axes = |operand: &&Value| {
                    let steps = operand.map.steps.iter().take(shape.len());
                    steps.filter(|&&step| operand.stride_for(step) != 0).count()
                };
                let mut strides: PerAxis<usize> = PerAxis::from_elem(0, shape.len());
                if let Some(fullest) = operands.iter().rev().max_by_key(moving_axes) {
                    for (stride, &step) in strides.iter_mut().zip(&fullest.map.steps) {
                        *stride = fullest.stride_for(step);
                    }
                }
                strides
            }
            Self::Table(_)
            | Self::Fault(_)
            | Self::Output { follows_inputs: false, .. }
            | Self::Flatten
            | Self::ForEachRow => {
                let mut strides: PerAxis<usize> = magnitudes(&row_major_strides(shape, 1));
                for (stride, _) in strides.iter_mut().zip(shape).filter(|(_, len)| **len <= 1) {
                    *stride = 0;
                }
                strides
            }
        }
    }
}

/// Checks that an array of this shape could exist, so that no count of its elements overflows.
pub(crate) fn check_shape(shape: &[usize]) -> Result<()> {
    bytes_for::<u8>(&ndarray::IxDyn(shape)).map(drop)
}

impl Drop for Node {
    /// Drops the nodes that only this one uses in a loop. A long chain would overflow the stack if
    /// each node dropped the next.
    fn drop(&mut self) {
        let mut orphans: SmallVec<[Arc<Self>; 8]> = SmallVec::new();
        let adopt_from = |node: &mut Self, orphans: &mut SmallVec<[Arc<Self>; 8]>| {
            while let Some(operand) = node.operands.pop() {
                orphans.push(operand.node);
            }
        };
        adopt_from(self, &mut orphans);
        while let Some(orphan) = orphans.pop() {
            if let Some(mut node) = Arc::into_inner(orphan) {
                adopt_from(&mut node, &mut orphans);
            }
        }
    }
}

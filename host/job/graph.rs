//! A closure as data: typed operations, each on the values of earlier ones.

use ndstream_kernels::__private::EdgeRule;
use ndstream_kernels::builtin::pieces::{MAX_OPERANDS, Piece, Type};
use ndstream_kernels::builtin::reduce::Fold;
use smallvec::SmallVec;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

/// A node's place in its graph.
pub(crate) type NodeId = usize;

/// It holds no number that the closure captured. So closures that differ only in those have equal
/// graphs, and share a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Graph {
    /// Each with the type of its value.
    pub nodes: Vec<(Node, Type)>,
    /// Each result's node, and the port that it goes to.
    pub results: Vec<(NodeId, usize)>,
    /// If this is set, the one result is an `f64`, and is folded as it is computed. Only partial
    /// totals go to its port.
    pub fold: Option<Fold>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    /// The job's constant that starts at this word.
    Constant(usize),
    Read(Read),
    /// What a port in the role of an index counts.
    Index {
        port: usize,
    },
    /// An `i64` that describes a port in the role of a table.
    Table {
        port: usize,
        field: TableField,
    },
    /// Operands past the piece's own are 0.
    Apply {
        piece: PieceId,
        operands: [NodeId; MAX_OPERANDS],
    },
}

/// An element of a port, or one of its neighbours.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Read {
    pub port: usize,
    /// How far away it is along each axis, from the last axis backwards. It never ends in 0, so it
    /// is empty for the element itself.
    pub steps: SmallVec<[isize; 3]>,
    pub rule: EdgeRule,
    /// The constant that lies past the edge, if that is the rule.
    pub outside: Option<NodeId>,
}

/// In the order of their words in a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TableField {
    First,
    Stride,
    Len,
    /// The address at which a bad index is noted.
    Fault,
}

/// A piece, compared by its address.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PieceId(pub &'static Piece);

impl Graph {
    pub fn reads(&self) -> impl Iterator<Item = (NodeId, &Read)> {
        self.nodes.iter().enumerate().filter_map(|(id, (node, _))| match node {
            Node::Read(read) => Some((id, read)),
            _ => None,
        })
    }

    pub fn pieces(&self) -> impl Iterator<Item = &'static Piece> {
        self.nodes.iter().filter_map(|(node, _)| match node {
            Node::Apply { piece, .. } => Some(piece.0),
            _ => None,
        })
    }

    /// The results whose every value goes to their port. A graph that folds has none.
    pub fn stored(&self) -> impl Iterator<Item = (NodeId, usize)> {
        self.results.iter().copied().filter(|_| self.fold.is_none())
    }

    pub fn type_of(&self, node: NodeId) -> Type {
        self.nodes[node].1
    }
}

impl Node {
    /// The nodes whose values it needs.
    pub fn operands(&self) -> &[NodeId] {
        match self {
            Self::Apply { piece, operands } => &operands[..piece.operands.len()],
            Self::Read(read) => read.outside.as_slice(),
            Self::Constant(_) | Self::Index { .. } | Self::Table { .. } => &[],
        }
    }

    pub fn operands_mut(&mut self) -> &mut [NodeId] {
        match self {
            Self::Apply { piece, operands } => &mut operands[..piece.operands.len()],
            Self::Read(read) => read.outside.as_mut_slice(),
            Self::Constant(_) | Self::Index { .. } | Self::Table { .. } => &mut [],
        }
    }
}

impl Deref for PieceId {
    type Target = Piece;

    fn deref(&self) -> &Piece {
        self.0
    }
}

impl PartialEq for PieceId {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for PieceId {}

impl Hash for PieceId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

//! The arrays that the kernels of an evaluation read and write.

use crate::graph::{Bounds, Node, PerAxis, SourceArray, elements};
use crate::job::{Operand, Store};
use crate::runtime::memory::layout::row_major_strides;
use ndstream_kernels::builtin::pieces::Type;
use std::ops::Range;
use std::sync::Arc;

/// An array's position in the list of an evaluation's arrays.
pub(crate) type ArrayId = usize;

#[derive(Clone)]
pub(crate) struct PlannedArray {
    pub shape: PerAxis<usize>,
    pub dtype: Type,
    /// When the array gets memory, its axes lie there in the order of these strides.
    pub strides: PerAxis<usize>,
    pub storage: Storage,
}

/// Where an array's elements are kept.
#[derive(Clone)]
pub(crate) enum Storage {
    /// The array exists already, as this node's source.
    Source(Arc<Node>),
    /// The array has no memory. It is a counter, or only a length to check indices against.
    Nowhere,
    /// The array is on the device, from the kernel that writes it until the last kernel that reads it.
    Temporary,
    /// The array is a temporary that is kept in a file, because the device has no room for it.
    Spilled,
    /// The array is the evaluation's result with this number.
    Result { number: usize, is_on_host: bool, is_in_file: bool },
}

impl PlannedArray {
    /// A temporary array in row-major order.
    pub fn row_major(shape: &[usize], dtype: Type) -> Self {
        let strides = row_major_strides(shape, 1).into_iter().map(isize::unsigned_abs);
        Self { shape: shape.into(), dtype, strides: strides.collect(), storage: Storage::Temporary }
    }

    /// An array with the shape, the type and the strides of `node`.
    pub fn for_node(node: &Node, storage: Storage) -> Self {
        Self {
            shape: node.shape.clone(),
            dtype: node.dtype,
            strides: node.strides.clone(),
            storage,
        }
    }

    pub fn source(&self) -> Option<&SourceArray> {
        if let Storage::Source(node) = &self.storage { node.source() } else { None }
    }

    /// The places that hold the array, if it is a source.
    pub fn parts(&self) -> impl Iterator<Item = &Operand> + Clone {
        self.source().into_iter().flat_map(|source| &source.parts).map(|(_, operand)| operand)
    }

    /// Cuts a box of the array along its parts. Each piece that has elements comes with the number of its part.
    pub fn split_by_part(&self, bounds: &Bounds) -> Vec<(usize, Bounds)> {
        let rows_of =
            |source: &SourceArray| source.parts.iter().map(|(rows, _)| rows.clone()).collect();
        let parts: Vec<Range<usize>> = self.source().map_or(vec![0..usize::MAX; 1], rows_of);
        let piece = |rows: Range<usize>| {
            let mut piece: Bounds = bounds.clone();
            if let Some(range) = piece.first_mut() {
                *range = range.start.max(rows.start)..range.end.min(rows.end);
            }
            piece
        };
        parts.into_iter().map(piece).enumerate().filter(|(_, piece)| elements(piece) > 0).collect()
    }

    /// The file that holds the array or its first part, if it is a source in a file.
    pub fn source_file(&self) -> Option<&Operand> {
        self.parts().next().filter(|part: &&Operand| part.store.is_some())
    }

    /// The stores that hold the array, if it is a source in a file.
    pub fn stores(&self) -> impl Iterator<Item = &dyn Store> + Clone {
        self.parts().filter_map(|part: &Operand| part.store.as_deref())
    }

    pub fn is_temporary(&self) -> bool {
        matches!(self.storage, Storage::Temporary)
    }

    /// Whether any of the array is in host memory or in a file.
    pub fn is_on_host(&self) -> bool {
        match self.storage {
            Storage::Result { is_on_host, .. } => is_on_host,
            Storage::Spilled => true,
            Storage::Nowhere | Storage::Temporary => false,
            Storage::Source(_) => {
                !self.source().is_some_and(|source: &SourceArray| source.is_persisted_in_place)
                    && self.parts().any(|part: &Operand| part.on_device.is_none())
            }
        }
    }

    /// Whether any of the array is in a file, where not even the CPU device's kernels can reach it.
    pub fn is_in_store(&self) -> bool {
        matches!(self.storage, Storage::Spilled) || self.stores().next().is_some()
    }

    /// Whether the array is a source that lies in several places.
    pub fn is_in_parts(&self) -> bool {
        self.parts().count() > 1
    }

    /// The bytes of a box of the array.
    pub fn bytes(&self, bounds: &Bounds) -> usize {
        elements(bounds).saturating_mul(self.dtype.size())
    }
}

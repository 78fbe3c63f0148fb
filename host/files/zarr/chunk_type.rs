//! The shape and the element type of a decoded chunk.

use crate::files::dtype::Dtype;

/// Describes the row-major array that a chunk decodes to.
#[derive(Clone)]
pub(super) struct ChunkType {
    pub shape: Vec<usize>,
    pub dtype: Dtype,
    /// The bytes of the element that fills a missing chunk.
    pub fill: Vec<u8>,
}

impl ChunkType {
    pub fn bytes(&self) -> usize {
        self.shape.iter().copied().fold(self.dtype.size(), usize::saturating_mul)
    }
}

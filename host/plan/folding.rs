//! The passes that fold a chunk's values for an accumulator, and the memory that they need.

use super::route::ALIGNMENT;
use super::tiling::{Lengths, Tiling};
use crate::backend::Launch;
use ndstream_kernels::__private::WARP_LANES;

/// The values that one thread folds in one pass.
const FAN_IN: usize = 64;
/// The host folds this many partial results faster than another pass can be launched.
const HOST_FOLDS: usize = 1024;

/// A block of a kernel that folds its own values should have this many, to repay its last steps.
const ELEMENTS_IN_BLOCK: usize = 8192;
const MOST_BLOCKS: usize = 8192;
pub(crate) const WARPS_IN_BLOCK: usize = Launch::BLOCK as usize / WARP_LANES;

/// A chunk seen as three axes, of which the middle one is folded.
#[derive(Clone, Copy)]
pub(crate) struct Folding {
    pub inner: usize,
    pub len: usize,
    pub outer: usize,
}

impl Folding {
    /// The folded axes are those along which the totals do not move: one, or all.
    pub fn of(tiling: &Tiling, lengths: &Lengths, totals: &[isize]) -> Self {
        // A stencil may keep an axis of length 1 anywhere, and nothing moves along that.
        let is_folded =
            |&place: &usize| totals[tiling.axes[place]] == 0 && tiling.whole_len(place) > 1;
        let start = (0..tiling.axes.len()).find(is_folded).unwrap_or(0);
        let stop = (0..tiling.axes.len()).rfind(is_folded).map_or(0, |place| place + 1);
        Self {
            inner: lengths[..start].iter().product(),
            len: lengths[start..stop].iter().product(),
            outer: lengths[stop..].iter().product(),
        }
    }

    /// The most partial totals that a kernel leaves if it folds `elements` values itself. That is one
    /// for each warp, in whole blocks, of which no GPU needs more to be kept busy.
    pub fn of_warps(elements: usize) -> Self {
        let blocks = (elements / ELEMENTS_IN_BLOCK).clamp(1, MOST_BLOCKS);
        Self::flat(blocks * WARPS_IN_BLOCK)
    }

    pub fn flat(len: usize) -> Self {
        Self { inner: 1, len, outer: 1 }
    }

    pub fn after_pass(self) -> Self {
        Self { len: self.len.div_ceil(FAN_IN), ..self }
    }

    pub fn count(self) -> usize {
        self.inner * self.len * self.outer
    }

    /// The passes that leave few enough partial results for the host.
    pub fn passes(self) -> usize {
        let is_enough = |left: &Self| left.len == 1 || left.is_few();
        let next = |left: &Self| (!is_enough(left)).then(|| left.after_pass());
        std::iter::successors(Some(self.after_pass()), next).count()
    }

    /// The device needs two buffers for the passes to alternate between, and then room for the
    /// chunk's values, each of `size` bytes.
    pub fn workspace_bytes(self, size: usize) -> usize {
        2 * self.partial_bytes() + self.count() * size
    }

    /// Whether the host can take these values as they are, if they are `f64`.
    pub fn is_few(self) -> bool {
        self.count() <= HOST_FOLDS
    }

    /// The room for what reaches the host, from this chunk or a smaller one.
    pub fn result_bytes(self) -> usize {
        self.partial_bytes().max(self.count().min(HOST_FOLDS) * size_of::<f64>())
    }

    /// The room for what the first pass leaves.
    pub fn partial_bytes(self) -> usize {
        (self.after_pass().count() * size_of::<f64>()).next_multiple_of(ALIGNMENT)
    }
}

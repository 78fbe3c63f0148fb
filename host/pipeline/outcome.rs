//! What a job leaves behind: a report, or an account of how far it got.

use super::plan::Tiling;
use std::fmt;
use std::ops::Range;

/// How a job was carried out. See [`Pipeline::last_run`](crate::Pipeline::last_run).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The chunks that it was cut into.
    pub chunks: usize,
    /// The most bytes of one array in a chunk.
    pub chunk_size: usize,
    /// The streams that it used.
    pub streams: usize,
    /// The host threads that it used.
    pub threads: usize,
    /// Bytes that host threads copied into or out of pinned memory.
    pub staged_bytes: usize,
    /// Bytes that crossed the link to a device.
    pub uploaded_bytes: usize,
    /// Bytes that came back.
    pub downloaded_bytes: usize,
    /// Whether kernels read and wrote pinned memory across the link, in place of copy engines.
    pub zero_copy: bool,
    /// The elements that each of the pipeline's devices computed.
    pub elements_by_device: Vec<usize>,
}

/// Which elements of a failed job's outputs hold their results.
///
/// Chunks that were never begun are untouched. Only the few that were in flight may be partly written.
#[derive(Clone, Debug)]
pub struct PartialOutput {
    pub(super) tiling: Tiling,
    pub(super) valid: usize,
    /// The units before this one were handed out.
    pub(super) begun: usize,
    pub(super) in_flight: Vec<Range<usize>>,
}

impl PartialOutput {
    /// How many elements of each output are valid.
    pub fn valid(&self) -> usize {
        self.valid
    }

    /// How many there are in all.
    pub fn total(&self) -> usize {
        self.tiling.elements()
    }

    /// Whether the element at `index` holds its result.
    pub fn is_valid(&self, index: &[usize]) -> bool {
        let finished = |unit: usize| {
            unit < self.begun && !self.in_flight.iter().any(|units| units.contains(&unit))
        };
        self.tiling.unit_of(index).is_some_and(finished)
    }

    /// Whether the element at `index` is certain to be as it was before the job.
    pub fn is_untouched(&self, index: &[usize]) -> bool {
        self.tiling.unit_of(index).is_some_and(|unit| unit >= self.begun)
    }
}

impl fmt::Display for PartialOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} output elements are valid", self.valid, self.total())
    }
}

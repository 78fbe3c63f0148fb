//! What a job that has ended says about itself.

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

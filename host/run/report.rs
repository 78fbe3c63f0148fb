//! What a job that has ended says about itself.

/// How a job was carried out. See [`Engine::last_run`](crate::Engine::last_run).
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
    /// The elements that each of the engine's devices computed.
    pub elements_by_device: Vec<usize>,
    /// The kernels that had to be compiled for it. A closure is compiled on its first use on a GPU.
    pub compiled: usize,
}

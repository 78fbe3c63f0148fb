//! The memory that holds the value of each term for one block of elements.

/// The unit of scratch memory. A vector that lies across two cache lines takes twice as long to store.
#[repr(align(64))]
pub(super) struct CacheLine(#[allow(dead_code, reason = "it is used through pointers")] [u8; 64]);

impl CacheLine {
    /// An empty vector with room for so many bytes.
    pub fn room_for(bytes: usize) -> Vec<Self> {
        Vec::with_capacity(bytes.div_ceil(size_of::<Self>()))
    }
}

/// The memory in which a block's buffers lie.
#[derive(Clone, Copy)]
pub(super) struct Workspace {
    pub first: *mut u8,
    /// The elements that each buffer has room for. It is a multiple of 64, which aligns all buffers.
    pub capacity: usize,
}

/// One buffer of a workspace.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct TermBuffer {
    /// The bytes that the buffers before this one have for each element.
    offset: usize,
    /// The bytes of an element.
    pub size: usize,
}

impl TermBuffer {
    /// Adds a buffer to a workspace that has `bytes` for each element so far.
    pub fn allocate(bytes: &mut usize, size: usize) -> Self {
        *bytes += size;
        Self { offset: *bytes - size, size }
    }

    pub fn address(self, workspace: Workspace) -> *mut u8 {
        workspace.first.wrapping_add(self.offset * workspace.capacity)
    }
}

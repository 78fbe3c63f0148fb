//! The limits on a block's shape and memory, checked when a kernel is compiled.

use super::words::Words;
use core::mem::{align_of, size_of};
use core::sync::atomic::AtomicU32;

/// The threads in a warp.
pub const WARP_LANES: usize = 32;

const MAX_THREADS: usize = 1024;

/// Where a block's warps leave their results for each other. It is indexed by word and then by
/// warp, so that the lanes that read one word of every warp use different memory banks.
pub type Scratch = [[AtomicU32; MAX_THREADS / WARP_LANES]; size_of::<Words>() / size_of::<u32>()];

/// What a kernel's own static and dynamic shared memory may take together.
pub const MAX_COOPERATIVE_SHARED_BYTES: usize = (48 << 10) - size_of::<Scratch>();

/// What both kinds of shared memory are aligned to.
pub const SHARED_ALIGNMENT: usize = 16;

/// Checks the shape that a kernel asks for.
pub const fn block_shape([x, y, z]: [usize; 3]) -> [u32; 3] {
    let threads = x * y * z;
    assert!(
        threads > 0 && threads <= MAX_THREADS && threads % WARP_LANES == 0 && z <= 64,
        "a block has 32 to 1024 threads, in multiples of 32, and at most 64 along z"
    );
    [x as u32, y as u32, z as u32]
}

/// The room that a kernel's static shared memory `T` takes ahead of its dynamic elements `D`.
pub const fn static_shared_bytes<T, D>() -> usize {
    assert!(
        align_of::<T>() <= SHARED_ALIGNMENT && align_of::<D>() <= SHARED_ALIGNMENT,
        "shared memory is aligned to 16 bytes: use a type that asks for no more"
    );
    assert!(size_of::<D>() > 0, "the elements of dynamic shared memory must have a size");
    assert!(
        size_of::<T>() <= MAX_COOPERATIVE_SHARED_BYTES,
        "a block has 47 KiB of shared memory: make the `#[shared]` arrays smaller"
    );
    (size_of::<T>() + SHARED_ALIGNMENT - 1) / SHARED_ALIGNMENT * SHARED_ALIGNMENT
}

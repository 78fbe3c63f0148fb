//! Kernels whose threads work together.
//!
//! `Block` and `Warp` are written once, on top of a `Thread` that each processor supplies.

mod block;
#[cfg(doctest)]
mod compile_fail;
mod layout;
mod memory;
#[cfg_attr(target_os = "cuda", path = "on_gpu.rs")]
#[cfg_attr(not(target_os = "cuda"), path = "on_cpu.rs")]
pub mod thread;
mod warp;
mod words;

// Clippy sees the GPU's side too, though only the kernel compiler builds it.
#[cfg(clippy)]
#[allow(dead_code, clashing_extern_declarations)]
mod on_gpu;

pub use block::{block, Block};
pub use layout::{block_shape, static_shared_bytes, MAX_COOPERATIVE_SHARED_BYTES, WARP_LANES};
pub use memory::{dynamic_shared, static_shared, RacyCell, SharedMemory, Writable};
pub use warp::Warp;

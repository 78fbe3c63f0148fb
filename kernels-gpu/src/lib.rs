//! The GPU side of ndstream: write a plain function over elements, get a kernel.
//!
//! ```
//! use ndstream_kernels::prelude::*;
//!
//! # const PTX: &str = "";
//! #[elementwise]
//! pub fn saxpy(x: &f32, y: &f32, a: f32) -> f32 {
//!     a * x + y
//! }
//! # fn main() { assert_eq!(saxpy(&2.0, &1.0, 3.0), 7.0); }
//! ```
//!
//! [`macro@elementwise`] keeps the function, and adds a `#[kernel]` entry point with 16-byte
//! accesses, a CPU loop, and the typed [`Kernel`] handle `SAXPY`, which `ndstream` launches. The
//! handle takes its PTX from a `const PTX: &str` in the root of your crate.
//!
//! | In the function | In the handle | The caller passes |
//! |---|---|---|
//! | `x: &T` | [`In<T>`](param::In) | an array to read |
//! | `x: &mut T` | [`InOut<T>`](param::InOut) | an array to update |
//! | `x: T` | [`Value<T>`](param::Value) | one value |
//! | `x: Lookup<'_, T>` | [`Table<T>`](param::Table) | an array to read at any index |
//! | `x: Neighbours<'_, T, AXES, H>` | [`Stencil<T, AXES, H>`](param::Stencil) | an array to read with its neighbours along every axis |
//! | `-> T`, `-> (T, U)` | [`Out<T>`](param::Out) for each | arrays to overwrite, last |
//!
//! Every `T` is [`Pod`](bytemuck::Pod). A function with a `const N: usize` takes and returns
//! `[T; N]` in place of each array's `T`. It then sees several elements at once, and so can share
//! one loop between them. It must treat each on its own, since `N` depends on the processor.
//!
//! # Threads that work together
//!
//! [`macro@cooperative`] makes a kernel from the function that each thread of a block runs. Its
//! first parameter is the [`Block`], which has barriers, reductions and scans.
//!
//! ```
//! use core::sync::atomic::Ordering::Relaxed;
//! use ndstream_kernels::prelude::*;
//!
//! # const PTX: &str = "";
//! #[cooperative(block = 256)]
//! pub fn histogram(block: Block, bytes: &[u8], counts: &[AtomicU32], #[shared] local: &[AtomicU32; 256]) {
//!     for k in block.grid_stride(bytes.len()) {
//!         local[usize::from(bytes[k])].fetch_add(1, Relaxed);
//!     }
//!     block.sync();
//!     let bin = block.thread();
//!     counts[bin].fetch_add(local[bin].load(Relaxed), Relaxed);
//! }
//! # fn main() { assert_eq!(HISTOGRAM.name(), "histogram_kernel"); }
//! ```
//!
//! `block` is a number of threads, or `[x, y]` or `[x, y, z]`. Their product is a multiple of 32,
//! up to 1024.
//!
//! | In the function | In the handle | The caller passes |
//! |---|---|---|
//! | `x: &[T]` | [`Slice<T>`](param::Slice) | an array to read |
//! | `x: &[AtomicU32]`, `x: &[RacyCell<T>]` | [`SliceMut<u32>`](param::SliceMut), `SliceMut<T>` | an array to write |
//! | `x: T` | [`Value<T>`](param::Value) | one value |
//! | `#[shared] x: &M` | | nothing |
//! | `#[shared] x: &[M]`, at most once | | its size, as the launch's `shared_bytes` |
//!
//! `M` is an atomic, a [`RacyCell`], or an array of `M`. Each block has its own shared memory, up
//! to 47 KiB in all, in which atomics start at zero.
//!
//! # Two compilers
//!
//! This crate and yours are compiled twice: by stable Rust for the CPU, and by
//! `rustc_codegen_nvvm`, which is Rust 1.63 without `std`, for the GPU.
#![cfg_attr(
    target_os = "cuda",
    no_std,
    feature(asm_experimental_arch, link_llvm_intrinsics, register_attr, repr_simd),
    register_attr(nvvm_internal)
)]
#![warn(missing_docs, unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

// The macro's output names this crate, here as in a user's crate.
extern crate self as ndstream_kernels;

// Clippy sees the GPU's modules too, though only the kernel compiler builds them.
#[cfg(all(feature = "pieces", any(target_os = "cuda", clippy)))]
#[macro_use]
#[allow(dead_code)] // Each of the three modules of PTX uses only part of it.
mod tiled;

mod atomic;
#[cfg(feature = "builtin")]
#[doc(hidden)]
pub mod builtin;
mod cooperative;
mod edge;
mod fault;
mod handle;
mod lanes;
mod lookup;
mod loops;
mod math;
mod neighbours;
pub mod param;
#[cfg(feature = "pieces")]
#[allow(dead_code)] // Each of the three modules of PTX uses only part of it.
mod registers;
#[cfg(all(any(feature = "sm_80", feature = "sm_90"), any(target_os = "cuda", clippy)))]
mod tensor_cores;

pub use atomic::{AtomicF32, AtomicF64};
pub use bytemuck;
pub use cooperative::{Block, RacyCell, SharedMemory, Warp, Writable};
pub use cuda_std;
pub use half;
pub use handle::Kernel;
pub use lookup::Lookup;
pub use math::Erf;
pub use ndstream_macros::{cooperative, elementwise};
pub use neighbours::Neighbours;

/// What a kernel crate needs in scope.
pub mod prelude {
    pub use crate::{AtomicF32, AtomicF64, Block, Erf, Lookup, Neighbours, RacyCell, Warp};
    pub use core::sync::atomic::{AtomicI32, AtomicI64, AtomicU32, AtomicU64};
    // `sqrt`, `exp` and the rest of what `std` gives `f32` and `f64`.
    pub use cuda_std::GpuFloat;
    pub use half::{bf16, f16};
    pub use ndstream_macros::{cooperative, elementwise};
}

/// These items serve the macros' output and `ndstream`. They may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::cooperative::{
        block, block_shape, thread, MAX_COOPERATIVE_SHARED_BYTES, WARP_LANES,
    };
    pub use crate::cooperative::{dynamic_shared, static_shared, static_shared_bytes};
    pub use crate::edge::EdgeRule;
    pub use crate::fault::Fault;
    pub use crate::handle::{cooperative, elementwise, stamp};
    pub use crate::handle::{CpuFunction, Definition, Origin, Parameters};
    pub use crate::lanes::{blank, cpu_lanes, for_each_lane, gpu_lanes, is_aligned, load, store};
    pub use crate::lookup::RawTable;
    #[cfg(not(target_os = "cuda"))]
    pub use crate::loops::{cpu_loop, with_widest_simd};
    pub use crate::loops::{grid_stride_loop, LoopBody};
    pub use crate::neighbours::{RawStencil, StencilAxis};
    pub use cuda_std::{address_space, kernel};
}

/// `ndstream` attaches the built-in kernels' PTX, once its build script has found it fresh.
#[cfg(all(feature = "builtin", not(target_os = "cuda")))]
const PTX: &str = "";

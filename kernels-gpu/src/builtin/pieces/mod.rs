//! The pieces that closures are made of.
//!
//! Each is a small Rust function. For a GPU the host joins their PTX into one kernel, and on the
//! CPU it calls a loop over each in turn. [`table`] lists the operations, and [`folds`] the
//! reductions. The rest is what a GPU needs around them: `skeleton` has the loops, `access` the
//! loads and stores, and `collective` what threads do together. The `tiled` modules are whole
//! kernels, into whose loads and stores the host joins other pieces. Only the CPU has `fold_loops`,
//! `fused_folds`, `bin_loops` and `equal_bins`.

#[macro_use]
mod piece;

// Clippy sees the GPU's modules too, though only the kernel compiler builds them.
#[cfg(any(target_os = "cuda", clippy))]
mod access;
#[cfg(not(target_os = "cuda"))]
mod bin_loops;
mod branchless;
#[cfg(any(target_os = "cuda", clippy))]
mod collective;
mod complex;
#[cfg(not(target_os = "cuda"))]
mod equal_bins;
mod floats;
#[cfg(not(target_os = "cuda"))]
mod fold_loops;
pub mod folds;
#[cfg(not(target_os = "cuda"))]
pub mod fused_folds;
pub mod philox;
mod scaled;
mod shortlist;
#[cfg(any(target_os = "cuda", clippy))]
mod skeleton;
mod states;
pub mod table;
#[cfg(any(target_os = "cuda", clippy))]
mod tiled_fourier;
#[cfg(any(target_os = "cuda", clippy))]
mod tiled_product;
mod trigonometry;
mod types;

#[cfg(not(target_os = "cuda"))]
pub use bin_loops::BinsBlock;
#[cfg(not(target_os = "cuda"))]
pub use equal_bins::EqualBins;
#[cfg(not(target_os = "cuda"))]
pub use fold_loops::{FoldBlock, Rectangle};
pub use num_complex::Complex;
#[cfg(not(target_os = "cuda"))]
pub use piece::{Operation, Piece, MAX_OPERANDS};
pub use shortlist::SHORTLIST_LEN;
pub use types::{Type, Typed};

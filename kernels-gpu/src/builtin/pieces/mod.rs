//! The pieces that closures are made of.
//!
//! Each is a small Rust function. For a GPU the host joins their PTX into one kernel, and on the
//! CPU it calls a loop over each in turn. [`table`] lists the operations, and [`folds`] the
//! reductions. The rest is what a GPU needs around them: `skeleton` has the loops, `access` the
//! loads and stores, and `collective` what threads do together. The `tiled` modules are whole
//! kernels, into whose loads and stores the host joins other pieces.

#[macro_use]
mod piece;

// Clippy sees the GPU's modules too, though only the kernel compiler builds them.
#[cfg(any(target_os = "cuda", clippy))]
mod access;
#[cfg(any(target_os = "cuda", clippy))]
mod collective;
mod complex;
mod floats;
pub mod folds;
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
mod types;

pub use num_complex::Complex;
#[cfg(not(target_os = "cuda"))]
pub use piece::{Operation, Piece, MAX_OPERANDS};
pub use shortlist::SHORTLIST_LEN;
#[cfg(not(target_os = "cuda"))]
pub(crate) use states::SIDE_BY_SIDE;
pub use types::{Type, Typed};

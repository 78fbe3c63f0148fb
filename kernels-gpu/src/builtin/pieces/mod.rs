//! The pieces that closures are made of.
//!
//! Each is a small Rust function. For a GPU the host joins their PTX into one kernel, and on the
//! CPU it calls a loop over each in turn. [`table`] lists the operations. The rest is what a GPU
//! needs around them: `skeleton` has the loops, and `access` the loads and stores.

#[macro_use]
mod piece;

// Clippy sees this and `skeleton` too, though only the kernel compiler builds them.
#[cfg(any(target_os = "cuda", clippy))]
mod access;
mod complex;
mod floats;
pub mod philox;
#[cfg(any(target_os = "cuda", clippy))]
mod skeleton;
pub mod table;
mod types;

pub use num_complex::Complex;
#[cfg(not(target_os = "cuda"))]
pub use piece::{Operation, Piece, MAX_OPERANDS};
pub use types::{Type, Typed};

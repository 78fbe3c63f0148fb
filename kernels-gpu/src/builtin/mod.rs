//! The kernels that `ndstream` ships. Only that crate uses this module, which may change freely.

pub mod arithmetic;
pub mod movement;
pub mod pieces;
pub mod real;
pub mod reduce;
#[cfg(not(target_os = "cuda"))]
pub mod strided;
mod task;

//! The kernels that `ndstream` ships. Only that crate uses this module, which may change freely.

pub mod arithmetic;
mod entry;
pub mod factorise;
pub mod fourier;
pub mod movement;
pub mod nonzero;
pub mod order;
pub mod pieces;
pub mod product;
#[cfg(not(target_os = "cuda"))]
pub mod product_sums;
pub mod real;
pub mod sort;
#[cfg(not(target_os = "cuda"))]
pub mod strided;

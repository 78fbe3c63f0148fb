//! The kernels that `ndstream` ships. Only that crate uses this module, which may change freely.

pub mod arithmetic;
#[cfg(not(target_os = "cuda"))]
pub mod cpu_product;
mod entry;
pub mod factorise;
pub mod fourier;
pub mod movement;
pub mod nonzero;
pub mod order;
pub mod pieces;
#[cfg(not(target_os = "cuda"))]
pub mod prefetch;
pub mod product;
pub mod real;
pub mod sort;
#[cfg(not(target_os = "cuda"))]
pub mod strided;

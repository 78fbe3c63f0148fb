//! Lazy arrays against ndarray on the CPU. `NDSTREAM_DEVICE` picks the device.
#![allow(clippy::reversed_empty_ranges, reason = "in `s![1..-1]`, the end counts from the last")]

mod all_pairs;
mod batches;
mod bins;
mod budgets;
#[cfg(feature = "mpi")]
mod cluster;
#[path = "../common/mod.rs"]
mod common;
mod cpu_loops;
mod crossed_files;
mod elementwise;
mod file_checks;
mod files;
mod fourier;
mod groups;
mod joined_files;
mod joining;
mod library;
mod limits;
mod linalg;
mod loops;
mod mistakes;
mod multiply_add;
mod numbers;
mod order;
mod planning;
mod plans;
mod product_folds;
mod products;
mod programs;
#[cfg(feature = "mpi")]
mod ranks;
mod reach;
mod reductions;
mod replays;
mod reuse;
mod saving;
mod shifted_slices;
mod support;
mod tensor_cores;
mod twin_moves;
mod twins;
mod untyped;
mod user_kernels;
mod windows;
#[cfg(feature = "zarr")]
mod zarr;
#[cfg(feature = "zarr")]
mod zarr_attributes;
#[cfg(feature = "zarr")]
mod zarr_checks;

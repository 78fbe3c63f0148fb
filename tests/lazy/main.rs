//! Lazy arrays against ndarray on the CPU. `NDSTREAM_DEVICE` picks the device.

mod bins;
#[path = "../common/mod.rs"]
mod common;
mod elementwise;
mod mistakes;
mod planning;
mod products;
mod programs;
mod reductions;
mod support;

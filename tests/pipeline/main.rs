//! The pipeline against ndarray on the CPU. `NDSTREAM_DEVICE` picks the device.

mod allocations;
mod arithmetic;
#[path = "../common/mod.rs"]
mod common;
mod custom;
mod extremes;
mod failing;
mod formulas;
mod helpers;
mod layouts;
mod names;
mod reductions;
mod released;
mod routes;
mod settings;

/// The kernels that this suite declares run on the CPU device only.
const PTX: &str = "";

//! The CUDA device, on `cust`.
//!
//! `cust`'s wrappers serve for devices and the context. Its streams drop the non-blocking flag and
//! its `wait_event` destroys the event, and it has no graphs or IPC, so those use `cust::sys`.

mod context;
mod device;
mod libraries;
mod loader;
mod modules;
mod pinned;
mod symbols;
mod work;

pub(crate) use device::{Cuda, count};

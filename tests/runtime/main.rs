//! Streams, memory, events, graphs, callbacks and futures, on both devices. See `harness`.
//!
//! Under `compute-sanitizer`, skip `failing::` (errors on purpose), `timing::` and `stress::`.

#[path = "../common/mod.rs"]
mod common;
mod harness;

mod callbacks;
mod cooperative;
mod copies;
mod divergence;
mod events;
mod failing;
mod futures;
mod graph_updates;
mod graphs;
#[cfg(feature = "cuda")]
mod interop;
mod ipc;
mod kernels;
mod memory;
mod ordering;
mod scopes;
mod streams;
mod stress;
mod timing;

/// The kernels that this suite declares are for the CPU device only.
const PTX: &str = "";

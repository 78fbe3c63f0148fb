//! Streams, events, memory, kernels and graphs, and the rules that make them safe.
//!
//! 1. Ordinary host memory is borrowed only inside a scope, which drains its streams ([`scope`]).
//! 2. Other memory remembers the work that uses it, and later work waits for that ([`region`]).
//! 3. Callbacks cannot reach the driver ([`callback`]).
//! 4. A launch is checked against its kernel's signature ([`launch`]), and that against the PTX ([`ptx`]).

pub(crate) mod array;
pub(crate) mod callback;
pub(crate) mod choice;
#[cfg(doctest)]
mod compile_fail;
pub(crate) mod device;
pub(crate) mod element;
pub(crate) mod enqueue;
pub(crate) mod event;
pub(crate) mod future;
pub(crate) mod graph;
pub(crate) mod host;
pub(crate) mod interop;
pub(crate) mod ipc;
pub(crate) mod lane;
pub(crate) mod launch;
pub(crate) mod owned;
pub(crate) mod pages;
pub(crate) mod pinned;
pub(crate) mod ptx;
#[cfg(test)]
mod race_tests;
pub(crate) mod recorder;
pub(crate) mod region;
pub(crate) mod scope;
pub(crate) mod shared;
pub(crate) mod slice;
pub(crate) mod stream;
pub(crate) mod work;

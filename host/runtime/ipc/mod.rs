//! Sharing device memory and events with another process.

mod exchange;
mod handle;

pub use handle::{EventHandle, MemoryHandle};

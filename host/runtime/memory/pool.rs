//! Device memory that is kept when its array is dropped, for the next array of that size.
//!
//! The driver takes longer to allocate and free a large array than a kernel takes to fill it.

use super::region::{Recycler, Region};
use crate::backend::Memory;
use crate::sync::lock;
use crate::{Device, Result};
use std::sync::{Arc, Mutex};

/// The most idle blocks that are kept. With this many, a search stays short beside a launch.
const MOST_BLOCKS: usize = 64;

pub(crate) struct MemoryPool {
    device: Device,
    /// The most bytes that are kept idle.
    most_idle: usize,
    /// The idle blocks, in the order in which they came back.
    idle: Mutex<Vec<Region>>,
}

impl MemoryPool {
    pub fn new(device: Device, most_idle: usize) -> Self {
        Self { device, most_idle, idle: Mutex::default() }
    }

    /// Returns a block of `bytes` with arbitrary contents, which comes back to the pool when it is
    /// dropped. Earlier work may still use it, and has its records in it. This also frees idle blocks until at
    /// most `trim_to` bytes are idle.
    pub fn take(self: &Arc<Self>, bytes: usize, trim_to: usize) -> Result<Region> {
        let mut idle = lock(&self.idle);
        let kept = idle.iter().rposition(|block| block.bytes == bytes).map(|at| idle.remove(at));
        drop(idle);
        self.trim(trim_to);
        let allocate = || Region::allocate(&self.device, Memory::Device, bytes, None);
        let mut region = match kept.map_or_else(allocate, Ok) {
            Err(error) if error.is_out_of_memory() && self.trim(0) => allocate()?,
            outcome => outcome?,
        };
        region.pool = Some(Arc::<Self>::downgrade(self));
        Ok(region)
    }

    /// Frees the oldest blocks until no more than `bytes` are idle. Returns whether it freed any.
    pub fn trim(&self, bytes: usize) -> bool {
        let mut idle = lock(&self.idle);
        let mut total = 0;
        let newest = idle.iter().rev().take(MOST_BLOCKS).take_while(|block| {
            total += block.bytes;
            total <= bytes
        });
        let too_many = idle.len() - newest.count();
        let freed: Vec<Region> = idle.drain(..too_many).collect();
        // Freeing may wait for the device, so the lock is released before `freed` is dropped.
        drop(idle);
        !freed.is_empty()
    }
}

impl Recycler for MemoryPool {
    fn give_back(&self, block: Region) {
        if block.bytes <= self.most_idle {
            lock(&self.idle).push(block);
            self.trim(self.most_idle);
        }
    }
}

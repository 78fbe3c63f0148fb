//! Makes pinned memory. The context must be bound.
//!
//! The driver's own allocator clears small pages on one thread, at under 2 GB/s. So large blocks
//! are mapped here, and the driver only pins them.

use super::loader::check;
use crate::Result;
use crate::backend::mapping::Mapping;
use crate::backend::{Address, USUAL_RING, pages};
use crate::sync::lock;
use cust::sys;
use std::collections::HashMap;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::thread::{self, JoinHandle};

/// Pinned for every GPU, and mapped into their address space.
const PORTABLE_AND_MAPPED: u32 = 0x1 | 0x2;

pub(super) struct PinnedAllocator {
    /// Whether kernels can reach memory that was pinned in place by the host's own address.
    can_map: bool,
    /// The first engine's ring, which a thread maps while the driver makes its context.
    first_ring: Mutex<Option<JoinHandle<Option<Mapping>>>>,
    mappings: Mutex<HashMap<Address, Mapping>>,
}

impl PinnedAllocator {
    pub fn new(can_map: bool) -> Self {
        // It keeps to a few threads, since there is time, and their faults delay the driver's.
        let map = || Mapping::on_threads(USUAL_RING, 2);
        let first_ring = can_map.then(|| thread::Builder::new().spawn(map).ok()).flatten();
        Self { can_map, first_ring: Mutex::new(first_ring), mappings: Mutex::default() }
    }

    /// Zeroed memory.
    pub fn allocate(&self, bytes: usize) -> Result<Address> {
        const OPERATION: &str = "allocate pinned memory";
        if let Some(mapping) = self.map(bytes) {
            let (start, len) = (mapping.memory.start, mapping.memory.len());
            pages::keep_from_children(&mapping.memory);
            // SAFETY: the mapping is kept until `free` has unpinned it.
            let status = unsafe { sys::cuMemHostRegister_v2(start as _, len, PORTABLE_AND_MAPPED) };
            // Some hosts let the driver pin only memory of its own.
            if check(OPERATION, status).is_ok() {
                lock(&self.mappings).insert(start, mapping);
                return Ok(start);
            }
        }
        let mut host = null_mut();
        // SAFETY: the call only fills the address.
        check(OPERATION, unsafe { sys::cuMemHostAlloc(&mut host, bytes, PORTABLE_AND_MAPPED) })?;
        // SAFETY: the allocation is new, and has `bytes` bytes.
        unsafe { host.cast::<u8>().write_bytes(0, bytes) };
        Ok(host as Address)
    }

    fn map(&self, bytes: usize) -> Option<Mapping> {
        let prepared = lock(&self.first_ring).take_if(|_| bytes == USUAL_RING);
        match prepared {
            Some(thread) => thread.join().ok()?,
            None => self.can_map.then(|| Mapping::new(bytes))?,
        }
    }

    /// # Safety
    /// It came from `allocate`, and nothing uses it any more.
    pub unsafe fn free(&self, address: Address) -> sys::CUresult {
        let Some(mapping) = lock(&self.mappings).remove(&address) else {
            // SAFETY: the caller's promise.
            return unsafe { sys::cuMemFreeHost(address as _) };
        };
        // SAFETY: likewise.
        let status = unsafe { sys::cuMemHostUnregister(address as _) };
        // While the driver still knows these addresses, nothing else may get them.
        if status != sys::CUresult::CUDA_SUCCESS {
            std::mem::forget(mapping);
        }
        status
    }
}

//! What a pipeline keeps on one device from job to job: streams, and the memory of their slots.

use crate::backend::{Command, Direction, EventFlags, EventId, Memory, Transfer};
use crate::plan::DevicePlan;
use crate::runtime::device::owned::Owned;
use crate::runtime::device::tracker::Tracker;
use crate::runtime::memory::region::Region;
use crate::{Device, Result};
use ndstream_kernels::builtin::strided;
use std::sync::Arc;

/// Both memories hold the job's constants, then one slot for each stream.
pub(super) struct Ring {
    pub device: Device,
    pub trackers: Vec<Arc<Tracker>>,
    /// For each stream, the ends of its upload, kernel and download.
    pub events: Vec<[Owned<EventId>; 3]>,
    pub on_device: Arc<Region>,
    pub pinned: Arc<Region>,
    /// The constants that the device holds, so that a repeated closure is uploaded once.
    uploaded: Vec<u8>,
}

impl Ring {
    pub fn new(device: Device) -> Self {
        let on_device = Arc::new(Region::empty(&device));
        let pinned = Arc::new(Region::empty(&device));
        Self {
            device,
            trackers: Vec::new(),
            events: Vec::new(),
            on_device,
            pinned,
            uploaded: Vec::new(),
        }
    }

    /// Does all of a job's allocating, so that its loop has none to do.
    pub fn prepare(&mut self, device_plan: &DevicePlan, record: bool) -> Result<()> {
        while self.trackers.len() < device_plan.schedule.streams {
            self.trackers.push(Tracker::plain(&self.device)?);
        }
        while record && self.events.len() < device_plan.schedule.streams {
            let event = || Owned::event(&self.device, EventFlags::default());
            self.events.push([event()?, event()?, event()?]);
        }
        let (device_bytes, pinned_bytes) = device_plan.memory();
        if self.on_device.bytes < device_bytes {
            self.uploaded.clear();
        }
        grow(&mut self.on_device, Memory::Device, device_bytes)?;
        grow(&mut self.pinned, Memory::Pinned, pinned_bytes)
    }

    /// Uploads `constants` and the resident arrays, and returns how many bytes that took.
    ///
    /// # Safety
    /// The residents' arrays must be readable, and the ring prepared for `device_plan`.
    pub unsafe fn upload_constants(
        &mut self,
        device_plan: &DevicePlan,
        constants: &[u8],
    ) -> Result<usize> {
        if device_plan.constants.residents.is_empty() && self.uploaded == constants {
            return Ok(0);
        }
        self.uploaded.clear();
        if device_plan.constants.bytes == 0 {
            return Ok(0);
        }
        let start = self.pinned.address as *mut u8;
        let tracker = &self.trackers[0];
        let (backend, stream) = tracker.enter()?;
        let upload = Transfer::flat(
            Direction::Up,
            self.pinned.address,
            self.on_device.address,
            device_plan.constants.bytes,
        );
        // SAFETY: the ring is idle and has room, and the drain follows at once.
        let enqueued = unsafe {
            start.copy_from_nonoverlapping(constants.as_ptr(), constants.len());
            for resident in &device_plan.constants.residents {
                strided::copy(
                    resident.from as *const u8,
                    start.add(resident.offset),
                    &resident.axes,
                    resident.size,
                );
            }
            backend.enqueue(stream, &Command::Copy(upload))
        };
        enqueued.and(tracker.drain())?;
        self.uploaded.extend_from_slice(constants);
        Ok(device_plan.constants.bytes)
    }
}

/// Frees before it allocates, so that the budget holds in between.
fn grow(region: &mut Arc<Region>, memory: Memory, bytes: usize) -> Result<()> {
    if region.bytes < bytes {
        let device = region.device.clone();
        *region = Arc::new(Region::empty(&device));
        let mut larger = Region::allocate(&device, memory, bytes, None)?;
        larger.transient = true;
        *region = Arc::new(larger);
    }
    Ok(())
}

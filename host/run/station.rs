//! What an engine keeps on one device from job to job: streams, and the memory of their slots.

use super::arena::Arena;
use crate::backend::{EventFlags, EventId, Memory};
use crate::runtime::device::owned::Owned;
use crate::runtime::device::tracker::Tracker;
use crate::sync::lock;
use crate::{Device, Result};
use std::sync::{Arc, Mutex};

pub(super) struct Station {
    pub device: Device,
    pub on_device: Arena,
    pub pinned: Arena,
    idle: Mutex<Vec<SlotStream>>,
}

pub(super) struct SlotStream {
    pub tracker: Arc<Tracker>,
    /// For the ends of its upload, kernel and download. They are made when a job is first recorded.
    pub events: Vec<Owned<EventId>>,
}

/// Streams that one thread has to itself. They must be idle again when this is dropped.
pub(super) struct Streams<'a> {
    station: &'a Station,
    pub each: Vec<SlotStream>,
}

impl Station {
    pub fn new(device: Device, [on_device, pinned]: [usize; 2]) -> Self {
        Self {
            on_device: Arena::new(device.clone(), Memory::Device, on_device),
            pinned: Arena::new(device.clone(), Memory::Pinned, pinned),
            idle: Mutex::default(),
            device,
        }
    }

    /// Threads take streams only as they start to feed. So many jobs at once need no more streams
    /// than there are threads to drive them.
    pub fn streams(&self, count: usize, record: bool) -> Result<Streams<'_>> {
        let mut idle = lock(&self.idle);
        let kept = idle.len().saturating_sub(count);
        let mut streams = Streams { station: self, each: idle.drain(kept..).collect() };
        drop(idle);
        while streams.each.len() < count {
            streams
                .each
                .push(SlotStream { tracker: Tracker::plain(&self.device)?, events: Vec::new() });
        }
        for stream in &mut streams.each {
            while record && stream.events.len() < 3 {
                stream.events.push(Owned::event(&self.device, EventFlags::default())?);
            }
        }
        Ok(streams)
    }
}

impl Drop for Streams<'_> {
    fn drop(&mut self) {
        lock(&self.station.idle).append(&mut self.each);
    }
}

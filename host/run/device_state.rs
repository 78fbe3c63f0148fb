//! The resources that an engine keeps on one device from job to job: streams, the memory of their
//! slots, and the memory of values.
//!
//! A *value* is a whole array that the engine keeps on the device, such as an evaluation's
//! intermediate result. An *arena* is the device memory or the pinned memory of which jobs lease
//! parts for their slots.

use super::arena::Arena;
use super::nesting::InsideJob;
use super::value_memory::{ReservedBytes, ValueMemory};
use crate::backend::{DEFAULT_PINNED_BYTES, EventFlags, EventId, Memory};
use crate::chunking::Settings;
use crate::codegen::Module;
use crate::runtime::device::owned::Owned;
use crate::runtime::device::tracker::Tracker;
use crate::sync::lock;
use crate::{Device, Result};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};

/// The slots of jobs always have the budget divided by this number. Values may take the rest.
pub(super) const SLOT_BUDGET_DIVISOR: usize = 4;

/// A timed stream has one event each for the end of a chunk's upload, kernel and download.
const EVENTS_FOR_TIMELINE: usize = 3;

/// When jobs that were left running hold this many modules, they are waited for.
const MOST_DETACHED_MODULES: usize = 256;

pub(crate) struct DeviceState {
    pub device: Device,
    pub(super) on_device: Arena,
    pub(super) pinned: Arena,
    pub values: Arc<ValueMemory>,
    /// The streams that no job is using.
    idle: Mutex<Vec<SlotStream>>,
    running: Mutex<DetachedJobs>,
}

/// What jobs that were left running may still need. Dropping this waits for those jobs.
#[derive(Default)]
struct DetachedJobs {
    streams: Vec<Arc<Tracker>>,
    /// The jobs' modules, by their addresses.
    modules: FxHashMap<usize, Arc<Module>>,
}

impl Drop for DetachedJobs {
    fn drop(&mut self) {
        // An error here is sticky, so the next call on the device reports it.
        self.streams.iter().for_each(|tracker: &Arc<Tracker>| drop(tracker.drain()));
    }
}

pub(super) struct SlotStream {
    pub tracker: Arc<Tracker>,
    /// The events that time a chunk. The list is empty until a job records a timeline.
    pub events: Vec<Owned<EventId>>,
}

/// Streams that one thread has to itself. When this is dropped they must be idle again, except for
/// the work of [`DetachedJobs`].
pub(super) struct Streams<'a> {
    device_state: &'a DeviceState,
    pub each: Vec<SlotStream>,
}

impl DeviceState {
    pub(super) fn new(device: Device, settings: &Settings) -> Self {
        let [on_device, pinned] = settings.limits();
        let for_values =
            settings.budget.map(|budget| budget - budget.div_ceil(SLOT_BUDGET_DIVISOR));
        // Under a budget the device's arena does not grow ahead, because values need the memory
        // that slots do not.
        let (is_gpu, has_budget) = (device.info().is_gpu(), settings.budget.is_some());
        // The pinned arena grows ahead only if one block then covers its whole limit. A block of
        // part of the limit would leave jobs less room than separate blocks would.
        let pins_all = is_gpu && pinned <= DEFAULT_PINNED_BYTES;
        Self {
            values: Arc::new(ValueMemory::new(&device, for_values)),
            on_device: Arena::new(device.clone(), Memory::Device, on_device, is_gpu && !has_budget),
            pinned: Arena::new(device.clone(), Memory::Pinned, pinned, pins_all),
            idle: Mutex::default(),
            running: Mutex::default(),
            device,
        }
    }

    /// Makes room for an evaluation's values, which need up to `bytes` at once.
    pub fn reserve(&self, bytes: usize) -> ReservedBytes<'_> {
        let reserved = self.values.reserve(bytes, !InsideJob::any());
        if self.values.has_budget() {
            self.values.pool.trim(bytes);
            self.on_device.leave_free(self.values.persisted() + bytes);
        }
        reserved
    }

    /// Keeps the `modules` of jobs that are left running on a stream.
    pub(super) fn detach(&self, stream: &Arc<Tracker>, modules: &[Arc<Module>]) {
        let mut running = lock(&self.running);
        if !running.streams.iter().any(|known: &Arc<Tracker>| Arc::ptr_eq(known, stream)) {
            running.streams.push(Arc::clone(stream));
        }
        for module in modules {
            running.modules.entry(Arc::as_ptr(module).addr()).or_insert_with(|| Arc::clone(module));
        }
        if running.modules.len() > MOST_DETACHED_MODULES {
            drop(running);
            self.wait_for_detached();
        }
    }

    /// Waits for the jobs that were left running.
    pub fn wait_for_detached(&self) {
        // The lock is released before the wait, so that other threads do not wait too.
        let running: DetachedJobs = std::mem::take(&mut lock(&self.running));
        drop(running);
    }

    /// Lends `count` streams. Threads take streams only as they start to feed, so many jobs at once
    /// need no more streams than there are threads to drive them.
    pub(super) fn streams(&self, count: usize) -> Result<Streams<'_>> {
        let mut idle = lock(&self.idle);
        let kept = idle.len().saturating_sub(count);
        let mut streams = Streams { device_state: self, each: idle.drain(kept..).collect() };
        drop(idle);
        while streams.each.len() < count {
            streams
                .each
                .push(SlotStream { tracker: Tracker::plain(&self.device)?, events: Vec::new() });
        }
        Ok(streams)
    }

    /// Lends `count` streams, each with the events that a timeline needs.
    pub(super) fn timed_streams(&self, count: usize) -> Result<Streams<'_>> {
        let mut streams = self.streams(count)?;
        for stream in &mut streams.each {
            while stream.events.len() < EVENTS_FOR_TIMELINE {
                stream.events.push(Owned::event(&self.device, EventFlags::default())?);
            }
        }
        Ok(streams)
    }
}

impl Drop for Streams<'_> {
    fn drop(&mut self) {
        lock(&self.device_state.idle).append(&mut self.each);
    }
}

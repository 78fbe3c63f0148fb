//! Memory that remembers the work that uses it.
//!
//! `&mut` orders the enqueueing, not the execution. So each allocation, called a *region*, lists
//! the byte ranges that unfinished work reads or writes. A read waits for earlier writes; a write,
//! and the free, wait for everything. Disjoint parts never wait for each other, and `mem::forget`
//! loses no record.
//!
//! A *record* here is an entry of that list, not the recording of an event. It names its command by
//! the *tracker*, which follows one stream's progress, and by the command's number on that stream,
//! its *tick*.

use crate::backend::pinned_ranges::{self, Pinning};
use crate::backend::{Address, Backend, Memory, StreamId};
use crate::runtime::device::handle::Device;
use crate::runtime::device::tracker::{Mark, Tracker};
use crate::sync::lock;
use crate::{Error, Result};
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

/// When a region has this many records, the records of one stream are merged. Merging may add
/// waits, but it bounds the search.
const MAX_USES: usize = 256;

/// Says who owns a region's memory, which decides what happens when the region is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    /// This library allocated the memory, and frees it.
    Us(Memory),
    /// The memory came from a stream-ordered allocation, and is freed.
    Pool,
    /// Another process allocated the memory, so it is only closed.
    OtherProcess,
    /// The memory is borrowed, or has been freed in stream order, so nothing is done.
    Nobody,
}

/// Takes back a dropped region's memory for reuse, in place of its being freed.
pub(super) trait Recycler: Send + Sync {
    /// Receives the memory as a new region, which has the records of any work that still uses it.
    fn give_back(&self, block: Region);
}

/// An allocation, with the record of the unfinished work that uses it.
pub(crate) struct Region {
    pub device: Device,
    pub address: Address,
    pub bytes: usize,
    /// Whether the region is an engine's chunk buffer. An engine reuses such memory without
    /// recording the accesses here, so no graph may keep the region.
    pub transient: bool,
    /// The pool that takes the memory back when the region is dropped, if the pool still exists.
    pub(super) pool: Option<Weak<dyn Recycler>>,
    state: Mutex<RegionState>,
}

struct RegionState {
    owner: Owner,
    in_graph: bool,
    uses: Vec<PendingAccess>,
    /// The bytes of each `Reservation`, and whether it writes them.
    reserved: Vec<(Range<usize>, bool)>,
}

/// An access by a command that has been enqueued, and may not have finished.
struct PendingAccess {
    bytes: Range<usize>,
    writes: bool,
    mark: Mark,
}

/// A read or write that a command is about to make on part of a region.
#[derive(Clone)]
pub(crate) struct Access {
    pub region: Arc<Region>,
    pub bytes: Range<usize>,
    pub writes: bool,
}

/// The accesses of one command. They are stored inline, because a command should cost little more
/// than its driver call.
pub(crate) type Accesses = SmallVec<[Access; 3]>;

impl Access {
    pub fn whole(region: &Arc<Region>, writes: bool) -> Self {
        // The range has at least one byte, so that an empty region still orders its users. A
        // graph's replays rely on that.
        Self { region: Arc::clone(region), bytes: 0..region.bytes.max(1), writes }
    }

    pub fn address(&self) -> Address {
        self.region.address + self.bytes.start
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.region, &other.region) && self.clashes(&other.bytes, other.writes)
    }

    fn clashes(&self, bytes: &Range<usize>, writes: bool) -> bool {
        (self.writes || writes) && self.bytes.start.max(bytes.start) < self.bytes.end.min(bytes.end)
    }
}

impl Region {
    /// Allocates a region. Host memory is zeroed, but a GPU's memory is not.
    pub fn allocate(
        device: &Device,
        memory: Memory,
        bytes: usize,
        stream: Option<StreamId>,
    ) -> Result<Self> {
        let backend = device.backend()?;
        if bytes == 0 {
            return Ok(Self::empty(device));
        }
        let address = backend.allocate(memory, bytes, stream)?;
        counter(device, memory).fetch_add(bytes, Relaxed);
        if memory == Memory::Pinned {
            pinned_ranges::insert(
                address,
                bytes,
                Pinning { by_driver: device.info().is_gpu(), mapped: true },
            );
        }
        Ok(Self::over(
            device,
            address,
            bytes,
            if stream.is_some() { Owner::Pool } else { Owner::Us(memory) },
        ))
    }

    /// Returns a region of no bytes, at an address that is aligned for any empty view.
    pub fn empty(device: &Device) -> Self {
        Self::over(device, crate::runtime::memory::element::MAX_ALIGNMENT, 0, Owner::Nobody)
    }

    /// Makes a region for memory that already exists.
    pub fn over(device: &Device, address: Address, bytes: usize, owner: Owner) -> Self {
        let state = RegionState { owner, in_graph: false, uses: Vec::new(), reserved: Vec::new() };
        Self {
            device: device.clone(),
            address,
            bytes,
            transient: false,
            pool: None,
            state: Mutex::new(state),
        }
    }

    pub fn owner(&self) -> Owner {
        lock(&self.state).owner
    }

    /// Notes that a graph uses the region. A graph can do so without borrowing the array.
    pub fn set_in_graph(&self) {
        lock(&self.state).in_graph = true;
    }

    pub fn is_in_graph(&self) -> bool {
        lock(&self.state).in_graph
    }

    /// Drops the records of finished work, each of which keeps its stream alive.
    pub fn forget_finished(&self) {
        lock(&self.state).uses.retain(|earlier| !earlier.mark.is_known_finished());
    }

    /// Notes that a stream will free the memory.
    pub fn disown(&self) {
        lock(&self.state).owner = Owner::Nobody;
        counter(&self.device, Memory::Device).fetch_sub(self.bytes, Relaxed);
    }
}

/// The host's claim on part of a region. While it lives, work that would conflict with it is
/// refused.
pub(crate) struct Reservation(Access);

impl Reservation {
    /// Claims the bytes of `access`, and waits for the conflicting work that is already enqueued.
    pub fn take(access: Access) -> Result<Self> {
        access.region.device.backend()?;
        let mut state = lock(&access.region.state);
        state.require_unreserved(&access)?;
        state.reserved.push((access.bytes.clone(), access.writes));
        drop(state);
        let reservation = Self(access);
        wait_for(&reservation.0)?;
        Ok(reservation)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let reserved = &mut lock(&self.0.region.state).reserved;
        let claim = (self.0.bytes.clone(), self.0.writes);
        if let Some(position) = reserved.iter().position(|entry| *entry == claim) {
            reserved.swap_remove(position);
        }
    }
}

impl RegionState {
    fn require_unreserved(&self, access: &Access) -> Result<()> {
        let busy = self.reserved.iter().any(|(bytes, writes)| access.clashes(bytes, *writes));
        if busy { Err(Error::HostBusy) } else { Ok(()) }
    }

    fn conflicts<'a>(&'a self, access: &'a Access) -> impl Iterator<Item = &'a Mark> {
        self.uses
            .iter()
            .filter(|earlier| access.clashes(&earlier.bytes, earlier.writes))
            .map(|earlier| &earlier.mark)
    }

    /// Records that the command with this `tick` on `tracker` makes `access`.
    fn note(&mut self, access: &Access, tracker: &Arc<Tracker>, tick: u64) {
        // In the usual case, one stream repeats an access, and only the tick of its record needs to
        // change.
        if self.uses.iter().all(|earlier| earlier.mark.is_on(tracker))
            && let Some(same) = self
                .uses
                .iter_mut()
                .find(|earlier| earlier.writes == access.writes && earlier.bytes == access.bytes)
        {
            return same.mark.advance_to(tick);
        }
        // An earlier record can go if the new access covers its bytes and is ordered after it,
        // because a wait for the new access then includes the earlier one.
        self.uses.retain(|earlier| {
            let covered =
                access.bytes.start <= earlier.bytes.start && earlier.bytes.end <= access.bytes.end;
            let superseded =
                covered && (access.writes || (!earlier.writes && earlier.mark.is_on(tracker)));
            !superseded && !earlier.mark.is_known_finished()
        });
        let mut new = PendingAccess {
            bytes: access.bytes.clone(),
            writes: access.writes,
            mark: tracker.mark(tick),
        };
        if self.uses.len() >= MAX_USES {
            for merged in self.uses.extract_if(.., |earlier| {
                earlier.mark.is_on(tracker) && earlier.writes == access.writes
            }) {
                new.bytes =
                    new.bytes.start.min(merged.bytes.start)..new.bytes.end.max(merged.bytes.end);
            }
        }
        self.uses.push(new);
    }
}

/// Waits on the host for the work that `access` conflicts with.
pub(crate) fn wait_for(access: &Access) -> Result<()> {
    let marks: Vec<Mark> = lock(&access.region.state).conflicts(access).cloned().collect();
    // Every wait is made, even after one has failed.
    marks.iter().map(Mark::wait).fold(Ok(()), Result::and)
}

/// Resumes a callback's panic from the streams whose work `access` conflicts with.
pub(crate) fn resume_panics(access: &Access) {
    let marks: Vec<Mark> = lock(&access.region.state).conflicts(access).cloned().collect();
    marks.iter().for_each(Mark::resume_panic);
}

/// Runs `enqueue` once `tracker` follows all work that conflicts with `accesses`, and records them.
pub(crate) fn submit(
    tracker: &Arc<Tracker>,
    accesses: &[Access],
    enqueue: impl FnOnce(&dyn Backend, StreamId) -> Result<()>,
) -> Result<()> {
    let (backend, stream) = tracker.enter()?;

    // The locks make checking, enqueueing and recording one step. Address order avoids deadlock.
    let mut sorted: SmallVec<[&Access; 8]> = SmallVec::new();
    accesses.iter().for_each(|access| sorted.push(access));
    sorted.sort_unstable_by_key(|access| Arc::as_ptr(&access.region));
    let mut locked: SmallVec<[(&[&Access], MutexGuard<'_, RegionState>); 4]> = SmallVec::new();
    for group in sorted.chunk_by(|a, b| Arc::ptr_eq(&a.region, &b.region)) {
        locked.push((group, lock(&group[0].region.state)));
    }

    for (group, state) in &locked {
        tracker.device().require_same(&group[0].region.device, "array")?;
        for access in *group {
            state.require_unreserved(access)?;
            state
                .conflicts(access)
                .filter(|mark| !mark.is_on(tracker))
                .try_for_each(|mark| tracker.follow(mark))?;
        }
    }
    // A failed call may have enqueued part of its work, so its accesses are recorded too.
    let enqueued = tracker.in_turn(|| enqueue(backend, stream));
    let (tick, ticked) = tracker.tick(&enqueued);
    for (group, state) in &mut locked {
        group.iter().for_each(|access| state.note(access, tracker, tick));
    }
    enqueued.and(ticked)
}

fn counter(device: &Device, memory: Memory) -> &AtomicUsize {
    match memory {
        Memory::Device => &device.live().device_bytes,
        Memory::Pinned => &device.live().pinned_bytes,
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let mut state = lock(&self.state);
        let address = self.address;
        let bytes = self.bytes;
        let owner = state.owner;
        let mut uses = std::mem::take(&mut state.uses);
        if owner == Owner::Nobody {
            return;
        }
        let pool = self.pool.take();
        self.device.release(move |device, backend| {
            let pool: Option<Arc<dyn Recycler>> = pool.and_then(|pool| pool.upgrade());
            // The block's next user will follow the engine's own work, so a loop that drops its last state need not
            // wait for the device. A user's stream is waited for, or the idle block would keep that stream alive.
            let is_passed_on =
                |earlier: &PendingAccess| pool.is_some() && earlier.mark.is_on_own_stream();
            for earlier in uses.extract_if(.., |earlier: &mut PendingAccess| !is_passed_on(earlier))
            {
                device.report_later(earlier.mark.wait());
            }
            if let Some(pool) = pool {
                let block: Self = Self::over(device, address, bytes, Owner::Us(Memory::Device));
                lock(&block.state).uses = uses;
                return pool.give_back(block);
            }
            let memory = match (owner, backend.as_gpu()) {
                // SAFETY: all work on the memory has ended, and this was the last way to reach it.
                (Owner::OtherProcess, Some(gpu)) => return unsafe { gpu.close_memory(address) },
                (Owner::Us(memory), _) => memory,
                _ => Memory::Device,
            };
            if memory == Memory::Pinned {
                pinned_ranges::remove(address);
            }
            // SAFETY: all work on the memory has been waited for above, and the dropped region was
            // the last way to reach it.
            device.report_later(unsafe { backend.free(memory, address, bytes, None) });
            counter(device, memory).fetch_sub(bytes, Relaxed);
        });
    }
}

//! The device memory that an engine has for whole values: new arrays, the arrays that pass between
//! the jobs of an evaluation, and persisted arrays.

use crate::runtime::memory::pool::MemoryPool;
use crate::runtime::memory::region::Region;
use crate::sync::{lock, wait_until};
use crate::{Device, Result};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

/// The bytes that the CPU device's evaluations may hold if there is no budget.
const ON_CPU: usize = 1 << 30;

pub(crate) struct ValueMemory {
    pub(super) pool: Arc<MemoryPool>,
    /// The most bytes that evaluations and persisted values hold together.
    limit: usize,
    has_budget: bool,
    /// Whether persisted values count towards the limit. On the CPU device without a budget, they
    /// are like any other array and do not.
    counts_persisted: bool,
    persisted: AtomicUsize,
    reserved: Mutex<usize>,
    /// How many evaluations are waiting for room.
    waiting: AtomicUsize,
    released: Condvar,
}

/// The bytes of the limit that one evaluation has reserved. Dropping this releases them.
pub(crate) struct ReservedBytes<'a>(&'a ValueMemory, usize);

/// The bytes of the limit that one persisted value takes. Dropping this releases them.
pub(crate) struct PersistedBytes(Arc<ValueMemory>, usize);

impl ValueMemory {
    pub(super) fn new(device: &Device, budget: Option<usize>) -> Self {
        let memory = device.info().memory();
        let limit = budget.unwrap_or(memory.map_or(ON_CPU, |memory| memory / 4 * 3));
        // The idle memory is capped, because other programs and libraries cannot use it.
        let most_idle = budget.unwrap_or(memory.map_or(ON_CPU, |memory| memory / 8));
        Self {
            pool: Arc::new(MemoryPool::new(device.clone(), most_idle)),
            limit,
            has_budget: budget.is_some(),
            counts_persisted: budget.or(memory).is_some(),
            persisted: AtomicUsize::new(0),
            reserved: Mutex::new(0),
            waiting: AtomicUsize::new(0),
            released: Condvar::new(),
        }
    }

    pub fn has_budget(&self) -> bool {
        self.has_budget
    }

    pub fn persisted(&self) -> usize {
        self.persisted.load(Relaxed)
    }

    /// Returns the bytes that an operation may take if it cuts its work into parts while the graph is
    /// built. The figure does not depend on what the device holds, so all ranks build the same graph.
    /// It leaves room for persisted values and for the operations before and after it.
    pub fn part_bytes(&self) -> usize {
        self.limit / if self.has_budget { 8 } else { 2 }
    }

    /// Returns the most bytes that one evaluation may hold.
    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.persisted())
    }

    /// Allocates memory for an array that the caller will own.
    pub fn allocate(&self, bytes: usize) -> Result<Region> {
        self.pool.take(bytes, usize::MAX)
    }

    /// Reserves `bytes` for an evaluation. If `may_wait` is set, it first waits until other
    /// evaluations leave room.
    pub(super) fn reserve(&self, bytes: usize, may_wait: bool) -> ReservedBytes<'_> {
        // A thread inside a job may not wait, since it might wait for its own reservation. And an evaluation
        // that is alone has nothing to wait for.
        let fits = |reserved: &mut usize| {
            !may_wait || bytes == 0 || *reserved == 0 || *reserved + bytes <= self.room()
        };
        let reserved: MutexGuard<'_, usize> = lock(&self.reserved);
        self.waiting.fetch_add(1, Relaxed);
        let mut reserved: MutexGuard<'_, usize> = wait_until(&self.released, reserved, fits);
        self.waiting.fetch_sub(1, Relaxed);
        *reserved += bytes;
        ReservedBytes(self, bytes)
    }

    /// Claims room for as many of `rows` as fit, and returns the claim and that number of rows.
    ///
    /// Large values may take three quarters of the limit, which leaves room for evaluations. Small ones, such
    /// as the weights that a loop updates, may bring that to seven eighths.
    pub fn persist(self: &Arc<Self>, rows: usize, row_bytes: usize) -> (PersistedBytes, usize) {
        if !self.counts_persisted || row_bytes == 0 {
            return (PersistedBytes(Arc::clone(self), 0), rows);
        }
        let is_small = rows * row_bytes <= self.limit / 16;
        let most = self.limit / 8 * if is_small { 7 } else { 6 };
        let fitting = |claimed: usize| rows.min(most.saturating_sub(claimed) / row_bytes);
        let claim = |claimed: usize| Some(claimed + fitting(claimed) * row_bytes);
        let (Ok(claimed) | Err(claimed)) = self.persisted.fetch_update(Relaxed, Relaxed, claim);
        (PersistedBytes(Arc::clone(self), fitting(claimed) * row_bytes), fitting(claimed))
    }
}

impl ReservedBytes<'_> {
    /// Allocates memory for a value, while the evaluation holds `live_bytes` of other values.
    pub fn allocate(&self, bytes: usize, live_bytes: usize) -> Result<Region> {
        let Self(values, reserved) = *self;
        // Slots get whatever no evaluation has reserved, so idle blocks must fit in this
        // evaluation's reservation.
        let most_idle = if values.has_budget {
            reserved.saturating_sub(live_bytes + bytes)
        } else {
            usize::MAX
        };
        values.pool.take(bytes, most_idle)
    }
}

impl Drop for ReservedBytes<'_> {
    fn drop(&mut self) {
        let mut reserved: MutexGuard<'_, usize> = lock(&self.0.reserved);
        *reserved -= self.1;
        // A notification is a system call even if no thread waits, which would slow a small evaluation.
        if self.0.waiting.load(Relaxed) > 0 {
            self.0.released.notify_all();
        }
    }
}

impl Drop for PersistedBytes {
    fn drop(&mut self) {
        self.0.persisted.fetch_sub(self.1, Relaxed);
    }
}

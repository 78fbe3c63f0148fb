//! The defaults. docs/performance.md has the measurements behind them.

use crate::backend::cpu::cores;
use std::sync::LazyLock;
use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

pub(super) const DEVICE_BUDGET: usize = 256 * MIB;
pub(super) const PINNED_BUDGET: usize = 128 * MIB;

/// Broadcast arrays up to this size together stay on the device for the whole job.
pub(super) const RESIDENT_BYTES: usize = 32 * MIB;
/// A larger one is uploaded once for this many uses.
pub(super) const BROADCAST_REUSE: usize = 32;

/// A budget shrinks chunks to this before it takes streams away.
pub(super) const SMALL_CHUNK: usize = 64 * KIB;

/// The smallest chunk is this fraction of the largest.
pub(super) const UNITS_IN_CHUNK: usize = 32;

/// An output of this size would not stay in the cache anyway.
pub(super) const STREAMED_BYTES: usize = 32 * MIB;

/// Up to this size of an array, a kernel that reads and writes pinned memory across the link beats
/// the copy engines, which take two more driver calls and a start of their own for each chunk.
pub(super) const MAPPED_BYTES: usize = 16 * MIB;

/// A thread without work watches for more this long before it sleeps. Waking takes about as long.
pub(crate) const WATCH: Duration = Duration::from_micros(100);

/// What limits a device in a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Regime {
    /// Threads copy this many arrays through the ring.
    Staged { arrays: usize },
    /// Copy engines do all the moving. `even` if as many arrays go up as come down.
    Direct { even: bool },
    /// The GPU reaches everything where it lies. `buffered` if chunks pass through its slots.
    OnGpu { buffered: bool },
    /// The same for the CPU device.
    OnCpu { buffered: bool },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Schedule {
    pub chunk_size: usize,
    pub threads: usize,
    pub streams_in_thread: usize,
}

/// One schedule for each device. `bytes` is the size of one array.
pub(super) fn schedules(regimes: &[Regime], bytes: usize) -> Vec<Schedule> {
    let count = |is: fn(&Regime) -> bool| regimes.iter().copied().filter(is).count();
    let sharing = count(|regime| matches!(regime, Regime::Staged { .. } | Regime::OnCpu { .. }));
    let others = count(|regime| !matches!(regime, Regime::OnCpu { .. }));
    let cores = (cores() / sharing.max(1)).max(1);
    let part = |parts: usize, least: usize, most: usize| {
        (bytes / parts).clamp(least, most).next_power_of_two()
    };

    let schedule = |regime: &Regime| {
        let (chunk_size, threads, streams_in_thread) = match *regime {
            // A chunk costs the driver about 15 µs, on one thread at a time, so chunks should be
            // large. But a ring that leaves the cache costs a second trip through memory.
            Regime::Staged { arrays } => {
                let threads = cores.min(16);
                let fits = |chunk: usize, streams: usize| {
                    chunk * arrays * streams * threads <= cache_for_ring()
                };
                match part(2 * threads, 128 * KIB, MIB) {
                    _ if bytes >= 512 * MIB && fits(2 * MIB, 2) => (2 * MIB, threads, 2),
                    chunk => (chunk, threads, if fits(chunk, 3) { 3 } else { 2 }),
                }
            }
            // Devices that share a job should finish together.
            Regime::Direct { .. } if regimes.len() > 1 => (part(8, 512 * KIB, 4 * MIB), 1, 3),
            // The last download trails by one chunk, and each chunk costs as much as 128 KiB more.
            // The geometric mean balances the two. A direction with time to spare catches up.
            Regime::Direct { even } => {
                let balanced = 1 << ((bytes.ilog2() + (128 * KIB).ilog2()) / 2);
                ((balanced * if even { 1 } else { 2 }).clamp(512 * KIB, 32 * MIB), 1, 3)
            }
            // A buffered chunk stays in the GPU's L2 cache between its kernels.
            Regime::OnGpu { buffered } => (if buffered { 16 * MIB } else { usize::MAX }, 1, 2),
            // Beside a GPU, a core takes small pieces one at a time, and one is left to feed the GPU.
            Regime::OnCpu { .. } if others > 0 => {
                (128 * KIB, cores.saturating_sub(others).max(1), 1)
            }
            Regime::OnCpu { buffered: true } => (256 * KIB, cores, 2),
            Regime::OnCpu { buffered: false } => (part(4 * cores, 256 * KIB, 4 * MIB), cores, 2),
        };
        Schedule { chunk_size, threads, streams_in_thread }
    };
    regimes.iter().map(schedule).collect()
}

/// Half of the last-level cache, where the system tells its size.
fn cache_for_ring() -> usize {
    static BYTES: LazyLock<Option<usize>> = LazyLock::new(|| {
        let size =
            std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index3/size").ok()?;
        Some(size.trim().strip_suffix('K')?.parse::<usize>().ok()? * KIB)
    });
    (BYTES.unwrap_or(0) / 2).min(PINNED_BUDGET)
}

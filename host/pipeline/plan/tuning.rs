//! The defaults. docs/performance.md has the measurements behind them.

use super::Problem;
use crate::backend::cpu::cores;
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
pub(super) const UNITS_IN_CHUNK: usize = 256;

/// An array of this size is not in the cache, and would not stay there.
pub(super) const UNCACHED_BYTES: usize = 32 * MIB;

/// Up to this size of an array, a kernel that reads and writes pinned memory across the link beats
/// the copy engines, which take two more driver calls and a start of their own for each chunk.
/// Beyond it, `trials` decides.
pub(super) const ZERO_COPY_BYTES: usize = 16 * MIB;

/// Such a kernel's threads on each multiprocessor. With a thread for every element, all would
/// read and then all would write, and the link would carry one way at a time.
pub(super) const ZERO_COPY_THREADS: usize = 512;

/// Threads share a copy in parts of these sizes. Smaller ones are not worth fetching from another
/// core, and with larger ones the rest wait for the last.
pub(super) const LEAST_PART: usize = 32 * KIB;
pub(super) const MOST_PART: usize = 128 * KIB;

/// A thread without work watches for more this long before it sleeps. Waking takes about as long.
pub(crate) const WATCH: Duration = Duration::from_micros(100);

/// What limits a device in a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Regime {
    /// Threads make this many `copies` of each chunk, into the ring and out of it. `zero_copy` if
    /// kernels use the ring directly.
    Staged { copies: usize, zero_copy: bool },
    /// Copy engines do all the moving. `even` if as many arrays go up as come down.
    Direct { even: bool },
    /// The GPU reaches everything where it lies. `buffered` if chunks pass through its slots.
    OnGpu { buffered: bool, zero_copy: bool },
    /// The same for the CPU device.
    OnCpu { buffered: bool },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Schedule {
    pub chunk_size: usize,
    /// The size that chunks taper to.
    pub smallest: usize,
    pub threads: usize,
    /// Those of the threads that have streams.
    pub feeders: usize,
    pub streams_in_feeder: usize,
}

/// One schedule for each device.
pub(super) fn schedules(regimes: &[Regime], problem: &Problem<'_>) -> Vec<Schedule> {
    let &Problem { bytes, settings, demands, .. } = problem;
    let count = |is: fn(&Regime) -> bool| regimes.iter().copied().filter(is).count();
    let sharing = count(|regime| matches!(regime, Regime::Staged { .. } | Regime::OnCpu { .. }));
    let gpus = count(|regime| !matches!(regime, Regime::OnCpu { .. }));
    let cores = (cores() / sharing.max(1)).max(1);
    let part = |parts: usize, least: usize, most: usize| {
        (bytes / parts).clamp(least, most).next_power_of_two()
    };
    let unhelped =
        |chunk_size: usize, smallest: usize, threads: usize, streams_in_feeder: usize| {
            let threads = settings.threads.unwrap_or(threads);
            Schedule { chunk_size, smallest, threads, feeders: threads, streams_in_feeder }
        };

    let schedule = |regime: &Regime| match *regime {
        // A hook may do work of its own on the host, so every thread calls it, on equal chunks.
        Regime::Staged { .. } if demands.in_slots => {
            let chunk_size = part(2 * cores.min(16), 128 * KIB, MIB);
            unhelped(chunk_size, chunk_size, cores.min(16), 2)
        }
        Regime::Staged { copies, zero_copy } => {
            let threads = settings.threads.unwrap_or(cores.min(16));
            // About 1 MiB of copying for each thread. A smaller ring stays in the cores' own caches,
            // where a copy engine reaches it at half speed. A larger one leaves the shared cache.
            let (smallest, largest) = if zero_copy { (256 * KIB, 4 * MIB) } else { (MIB, 8 * MIB) };
            let chunk_size =
                part(8, 512 * KIB, 1 << (threads * MIB / copies).clamp(MIB, largest).ilog2());
            // Three, so that helpers have work while two call the driver. Smaller chunks of the
            // user's own need more in flight.
            let smaller =
                settings.chunk_size.map_or(1, |own| (chunk_size.max(4 * MIB) / own).max(1));
            Schedule {
                chunk_size,
                smallest,
                threads,
                feeders: threads.min(3 * smaller),
                streams_in_feeder: 2,
            }
        }
        // Devices that share a job should finish together.
        Regime::Direct { .. } if regimes.len() > 1 => {
            unhelped(part(8, 512 * KIB, 4 * MIB), 256 * KIB, 1, 3)
        }
        // The last download trails by one chunk, and each chunk costs as much as 128 KiB more.
        // The geometric mean balances the two. A direction with time to spare catches up.
        Regime::Direct { even } => {
            let balanced = 1 << ((bytes.ilog2() + (128 * KIB).ilog2()) / 2);
            let chunk_size = (balanced * if even { 1 } else { 2 }).clamp(512 * KIB, 32 * MIB);
            unhelped(chunk_size, (chunk_size / 8).max(512 * KIB), 1, 3)
        }
        // A buffered chunk stays in the GPU's L2 cache between its kernels.
        Regime::OnGpu { buffered: true, .. } => unhelped(16 * MIB, 16 * MIB, 1, 2),
        // No launch should last for seconds, which a desktop's watchdog would end.
        Regime::OnGpu { zero_copy: true, .. } => unhelped(128 * MIB, 128 * MIB, 1, 1),
        Regime::OnGpu { .. } => unhelped(usize::MAX, usize::MAX, 1, 2),
        // A core is left to feed each GPU. The others begin with a crumb, which shows their speed.
        Regime::OnCpu { buffered } if gpus > 0 => unhelped(
            if buffered { 256 * KIB } else { MIB },
            16 * KIB,
            cores.saturating_sub(gpus).max(1),
            1,
        ),
        Regime::OnCpu { buffered: true } => unhelped(256 * KIB, 256 * KIB, cores, 1),
        Regime::OnCpu { buffered: false } => {
            unhelped(part(4 * cores, 256 * KIB, 4 * MIB), 128 * KIB, cores, 1)
        }
    };
    regimes.iter().map(schedule).collect()
}

//! The chunk size, threads and streams that suit each kind of job.
//!
//! *Feeders* are the threads that own streams and call the driver, and *helpers* are threads that
//! only share the feeders' copying. A *hook* is a caller's function that enqueues any work for each
//! chunk.

use super::problem::Problem;
use super::route::Transport::{self, ZeroCopy};
use super::tuning::{
    KIB, LEAST_STORED_STREAMS, MIB, SMALL_STORED_CHUNK, STORED_CHUNK_SIZE, UNCACHED_BYTES,
};

/// The resource that limits a device's speed in a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bottleneck {
    /// Host threads are the limit. They make this many `copies` of each chunk, into and out of
    /// pinned memory.
    Staged { copies: usize },
    /// Host threads read or write a store, which takes far longer than all else that happens to a
    /// chunk.
    Stored { is_gpu: bool },
    /// Copy engines do all the moving. `even` says whether as many arrays go up as come down.
    Direct { even: bool },
    /// The GPU reaches every array where it lies. `buffered` says whether chunks pass through a
    /// slot's memory.
    OnGpu { buffered: bool },
    /// The CPU device reaches every array where it lies. `buffered` says whether chunks pass
    /// through a slot's memory.
    OnCpu { buffered: bool },
}

/// The settings that suit a device's bottleneck, before they are fitted to the budget.
#[derive(Clone, Copy, Debug)]
pub(super) struct Defaults {
    pub chunk_size: usize,
    /// The size to which chunks shrink at the start and the end of a job.
    pub smallest: usize,
    pub threads: usize,
    /// The number of threads that own streams. The others only help to copy.
    pub feeders: usize,
    pub streams_in_feeder: usize,
}

/// Returns the defaults for each device.
pub(super) fn defaults(
    bottlenecks: &[(Bottleneck, Transport)],
    problem: &Problem<'_>,
) -> Vec<Defaults> {
    let &Problem { bytes, settings, job, machine, .. } = problem;
    let count =
        |is: fn(&Bottleneck) -> bool| bottlenecks.iter().map(|pair| pair.0).filter(is).count();
    let sharing = count(|bottleneck| {
        matches!(
            bottleneck,
            Bottleneck::Staged { .. } | Bottleneck::Stored { .. } | Bottleneck::OnCpu { .. }
        )
    });
    let gpus = count(|bottleneck| !matches!(bottleneck, Bottleneck::OnCpu { .. }));
    let cores = (machine.cores / sharing.max(1)).max(1);
    // A short job spends much of its time starting and ending. Concurrent jobs hide that time for
    // each other, if each leaves threads to the rest. A long job keeps the link busy by itself.
    let concurrency = if bytes < UNCACHED_BYTES { machine.concurrency } else { 1 };
    // This gives a chunk size that is about one of `parts` parts of an array, within the bounds.
    let part = |parts: usize, least: usize, most: usize| {
        (bytes / parts).clamp(least, most).next_power_of_two()
    };
    let without_helpers =
        |chunk_size: usize, smallest: usize, threads: usize, streams_in_feeder: usize| {
            let threads = settings.threads.unwrap_or(threads);
            Defaults { chunk_size, smallest, threads, feeders: threads, streams_in_feeder }
        };

    let for_device = |&(bottleneck, transport): &(Bottleneck, Transport)| match bottleneck {
        // A hook may also do work on the host, so every thread calls the hook, on equal chunks.
        Bottleneck::Staged { .. } if job.program.is_hook() => {
            let chunk_size = part(2 * cores.min(16), 128 * KIB, MIB);
            without_helpers(chunk_size, chunk_size, cores.min(16), 2)
        }
        // Few chunks are enough here, and they leave the driver time for the concurrent jobs.
        Bottleneck::Staged { .. } if concurrency > 1 => {
            let threads = settings.threads.unwrap_or(cores.min(16).div_ceil(concurrency));
            let chunk_size = part(2, 512 * KIB, 2 * MIB);
            let feeders = threads.min(2);
            Defaults {
                chunk_size,
                smallest: chunk_size,
                threads,
                feeders,
                streams_in_feeder: 2 / feeders,
            }
        }
        Bottleneck::Staged { copies } => {
            // A core copies only about 5 GB/s, so 8 threads take up to twice as long as 16. They share each
            // chunk, because a chunk costs the driver about 15 µs, on one thread at a time.
            let threads = settings.threads.unwrap_or(cores.min(16));
            // Each thread gets about 1 MiB of a chunk to copy. Smaller slots stay in the cores'
            // private caches, where a copy engine reaches them at half speed. Larger slots do not
            // fit in the shared cache, and at 16 MiB a job takes 1.6 times as long.
            let (smallest, largest) =
                if transport == ZeroCopy { (256 * KIB, 4 * MIB) } else { (MIB, 8 * MIB) };
            let chunk_size =
                part(8, 512 * KIB, 1 << (threads * MIB / copies).clamp(MIB, largest).ilog2());
            // There are three feeders, so that helpers have work while two feeders call the driver.
            // One feeder takes over 1.5 times as long, and more feeders or streams gain nothing.
            // If the user has set smaller chunks, more of them must be in flight.
            let smaller = settings
                .chunk_size
                .map_or(1, |size_set| (chunk_size.max(4 * MIB) / size_set).max(1));
            Defaults {
                chunk_size,
                smallest,
                threads,
                feeders: threads.min(3 * smaller),
                streams_in_feeder: 2,
            }
        }
        // Each thread takes its chunk from start to end, so some threads compute while others wait
        // for the disk. A chunk is no smaller than the store's chunk, or threads would wait for one
        // decoder.
        Bottleneck::Stored { is_gpu } => {
            let threads = cores.max(LEAST_STORED_STREAMS);
            let (threads, most) =
                if is_gpu { (threads.min(16), STORED_CHUNK_SIZE) } else { (threads, MIB) };
            let chunk_size =
                part(threads, SMALL_STORED_CHUNK, most).max(problem.stored_chunk_bytes());
            let chunk_size =
                if is_gpu { chunk_size } else { chunk_size.max(problem.folding_chunk_bytes()) };
            without_helpers(chunk_size, chunk_size, threads, 1)
        }
        // Devices that share a job should finish together.
        Bottleneck::Direct { .. } if bottlenecks.len() > 1 => {
            without_helpers(part(8, 512 * KIB, 4 * MIB), 256 * KIB, 1, 3)
        }
        // The last download trails by one chunk, and each chunk has an overhead that equals 128 KiB
        // of copying. The geometric mean of the job's size and that overhead balances the two
        // costs. If one direction has less to move, it has time to catch up, so chunks can be
        // larger.
        Bottleneck::Direct { even } => {
            let balanced = 1 << ((bytes.ilog2() + (128 * KIB).ilog2()) / 2);
            let chunk_size = (balanced * if even { 1 } else { 2 }).clamp(512 * KIB, 32 * MIB);
            without_helpers(chunk_size, (chunk_size / 8).max(512 * KIB), 1, 3)
        }
        // A buffered chunk stays in the GPU's L2 cache between its kernels.
        Bottleneck::OnGpu { buffered: true } => without_helpers(16 * MIB, 16 * MIB, 1, 2),
        Bottleneck::OnGpu { .. } if transport == ZeroCopy => {
            without_helpers(128 * MIB, 128 * MIB, 1, 1)
        }
        Bottleneck::OnGpu { .. } => without_helpers(usize::MAX, usize::MAX, 1, 2),
        // One core is left to feed each GPU. The other cores begin with a tiny chunk, which shows
        // their speed.
        Bottleneck::OnCpu { buffered } if gpus > 0 => without_helpers(
            if buffered { 256 * KIB } else { MIB },
            16 * KIB,
            cores.saturating_sub(gpus).max(1),
            1,
        ),
        Bottleneck::OnCpu { buffered: true } => without_helpers(256 * KIB, 256 * KIB, cores, 1),
        Bottleneck::OnCpu { buffered: false } => {
            without_helpers(part(4 * cores, 256 * KIB, 4 * MIB), 128 * KIB, cores, 1)
        }
    };
    bottlenecks.iter().map(for_device).collect()
}

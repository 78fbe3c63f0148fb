//! The planner's constants. The figures here and in `defaults.rs` are from H100 and H200 hosts with 16 cores.

pub(super) const KIB: usize = 1 << 10;
pub(super) const MIB: usize = 1 << 20;

/// The memory that an engine's jobs may hold on each device, unless the user sets a budget.
pub(super) const DEVICE_BUDGET: usize = 256 * MIB;
pub(super) const PINNED_BUDGET: usize = crate::backend::DEFAULT_PINNED_BYTES;

/// Broadcast arrays stay on the device for the whole job if together they have at most this size.
pub(super) const RESIDENT_BYTES: usize = 32 * MIB;
/// A broadcast array that is too large to stay should be used this many times for each upload.
pub(super) const BROADCAST_REUSE: usize = 32;

/// A chunk should have this many elements of a lane, so that its states are few beside its
/// elements.
pub(super) const LANE_IN_CHUNK: usize = 256;
/// On the CPU, a block holds whole lanes if those are rows of up to this many elements.
pub(crate) const LONGEST_ROW_IN_BLOCK: usize = 4096;
/// A GPU cuts a long lane into parts, whose partial states take at most this many bytes in all.
pub(super) const PARTIAL_BYTES: usize = 32 * MIB;
/// The most parts of a lane for each multiprocessor. More never help.
pub(super) const PARTS_IN_PROCESSOR: usize = 64;

/// The most operations of a closure in one launch under a display's watchdog. The watchdog ends a
/// launch after about two seconds, and a slow GPU does this many in under one second.
pub(super) const WATCHED_OPERATIONS: usize = 1 << 30;
/// A GPU computes this many elements all at once, so a launch of fewer would end no sooner, however
/// long a closure's loop is.
pub(super) const WATCHED_LEAST_ELEMENTS: usize = 1 << 12;
/// The most elements in a launch of a user's kernel under a watchdog. Nothing tells how heavy such
/// a kernel is, but with this limit each element may take a million operations.
pub(super) const WATCHED_ELEMENTS: usize = 1 << 20;

/// A stencil's chunk should be this many times as long as its halo, which is uploaded again with
/// the chunks on either side. The halo then adds 3% for each axis that is cut.
pub(super) const SIDE_OVER_HALO: usize = 64;
/// A stencil's chunk gets rows of this length before it grows along other axes. Threads copy
/// shorter rows at half the speed.
pub(super) const LEAST_ROW: usize = 1024;

/// The chunk size of a GPU's job on a store, unless the store's own chunks are larger.
pub(crate) const STORED_CHUNK_SIZE: usize = 2 * MIB;
/// A job on a store starts with at least this many streams, so that some threads compute while others wait for the disk.
pub(crate) const LEAST_STORED_STREAMS: usize = 3;
/// To meet a user's budget, such a job gives up all other streams once its chunks have at most this size.
pub(crate) const SMALL_STORED_CHUNK: usize = 256 * KIB;
/// On the CPU, a chunk of a store should have this many elements of a lane, if it then has at most these bytes.
pub(super) const LANE_IN_STORED_CHUNK: usize = 16;
pub(super) const MOST_FOLDING_CHUNK: usize = 16 * MIB;
/// A file without chunks should be read and written in runs of this many bytes. Each run is a system call.
pub(crate) const LEAST_RUN_IN_FILE: usize = 32 * KIB;
/// A stencil over such a file should have chunks this many times as long as its reach, since each reads its own halo.
pub(crate) const SIDE_OVER_REACH_IN_FILE: usize = 8;
/// The shortest run that aligning with a store's chunks may leave to an array in memory.
pub(super) const LEAST_RUN_IN_MEMORY: usize = 256;
/// A chunk is aligned with a store's chunks despite short runs in memory, if it would otherwise need more
/// than this many bytes of decoded chunks at once.
pub(super) const MOST_DECODED: usize = 256 * MIB;

/// To meet a user's budget, a job gives up all streams but one before its halo becomes this many
/// times as large as its chunk.
pub(super) const MOST_HALO: usize = 16;

/// To meet a budget, chunks shrink to this size before streams are given up.
pub(super) const SMALL_CHUNK: usize = 64 * KIB;

/// The number of slices, called units, in the largest chunk. The smallest chunk is one unit.
pub(super) const UNITS_IN_CHUNK: usize = 256;

/// An array of this size or more is not in the host's cache, and would not stay there.
pub(super) const UNCACHED_BYTES: usize = 32 * MIB;

/// Up to this size of an array, a kernel that reads and writes pinned memory across the link beats
/// the copy engines, which need two more driver calls and their own start-up time for each chunk.
/// For larger arrays, `run/tuner.rs` times both transports: under a light kernel zero-copy ranges from 15% slower
/// to 20% faster, with the load on the host. Using both at once gains nothing.
pub(super) const ZERO_COPY_BYTES: usize = 16 * MIB;

/// The threads of a zero-copy kernel on each multiprocessor. With a thread for every element, all
/// threads would read and then all would write, and the link would carry data one way at a time.
/// This saves up to 28% at 4 MiB. With 64 threads a light kernel would gain 4% more, but a heavy one would starve.
pub(super) const ZERO_COPY_THREADS: usize = 512;

/// The smallest share of a copy that a thread takes. A smaller share is not worth fetching from
/// another core.
pub(super) const LEAST_SHARE: usize = 32 * KIB;
/// The largest share of a copy. With larger shares, the other threads would wait for the last one.
pub(super) const MOST_SHARE: usize = 128 * KIB;

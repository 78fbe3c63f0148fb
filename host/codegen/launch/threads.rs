//! Shares a chunk's lanes among a GPU's threads.
//!
//! Several threads share each lane, and a long lane is also cut into *parts*, whose states are merged
//! later. Where lanes lie side by side in memory, neighbouring threads take a *group* of neighbouring
//! lanes, so that their loads coalesce.
//!
//! A *lane* here is the elements that fold into one result. Only `WARP_LANES`, the number of
//! threads in a warp, uses the word as CUDA does.

use crate::backend::Launch;
use crate::chunking::Lengths;
use crate::codegen::variant::{Binning, FoldVariant, VECTOR_BYTES};
use ndstream_kernels::__private::WARP_LANES;

const BLOCK: usize = Launch::BLOCK as usize;
const THREADS_IN_PROCESSOR: usize = 2048;
/// A kernel over long lanes has this many blocks on each multiprocessor, all at once. More would only
/// make more states to combine. Other kernels are compiled so that at least as many blocks fit.
const BLOCKS_IN_PROCESSOR: usize = 3;
/// A dataflow with more instructions than this is bound by arithmetic.
const HEAVY: usize = 96;

/// A heavy dataflow gets this many times as many threads.
const HEAVY_THREAD_FACTOR: usize = 8;
/// With this many loads in flight, a thread hides the memory's latency.
const UNROLL: usize = 4;
/// A dataflow of at most this many instructions and arrays keeps twice as many loads in flight.
const LIGHT: usize = 12;
const LIGHT_READS: usize = 2;
/// The most tiles that a thread keeps in registers, and the most bytes. With more, the registers spill.
const MOST_TILES_IN_REGISTERS: usize = 8;
const MOST_HELD_BYTES: usize = 192;
/// Neighbouring threads should read this many bytes at once.
const COALESCED_BYTES: usize = 64;
/// A kernel has a copy of its dataflow for each element that a thread takes at once. The copies are
/// limited to this many instructions in all, so that the kernel compiles quickly.
const MOST_INSTRUCTIONS: usize = 1400;
/// A part should have this many iterations of the loop, to repay the combining of its threads'
/// states.
const ITERATIONS_IN_PART: usize = 2;
/// The shared memory that any GPU gives a block, for each of its warps.
const BIN_BYTES: usize = (48 << 10) / (BLOCK / WARP_LANES);

/// Integers whose labels would need more ranges than this are added with atomics.
const MOST_EXACT_RANGES: usize = 2;

/// For how many neighbouring lanes, up to `lanes`, and for how many of `labels`, a warp has bins of
/// `size` bytes in shared memory.
fn bins_in_warp(labels: usize, mut lanes: usize, size: usize) -> (usize, usize) {
    while lanes > 4 && (labels + 1) * lanes * size > BIN_BYTES {
        lanes /= 2;
    }
    // One row of bins is spare.
    (lanes, labels.min(BIN_BYTES / (lanes * size) - 1))
}

/// How often a GPU reads the elements that it adds to `labels` bins of `size` bytes, if neighbours in
/// memory belong to `lanes` different lanes. Sums that are `exact` may be added in any order.
pub(crate) fn reads_for_bins(labels: usize, lanes: usize, size: usize, is_exact: bool) -> usize {
    let lanes_per_group: usize = lanes.next_power_of_two().min(WARP_LANES);
    let ranges: usize = labels.div_ceil(bins_in_warp(labels, lanes_per_group, size).1);
    if is_exact && ranges > MOST_EXACT_RANGES { 1 } else { ranges }
}

/// Into how few parts to cut lanes that have `threads` for each part, so that the last wave of `at_once` threads is nearly full.
fn parts_for_full_waves(threads: usize, at_once: usize) -> usize {
    let is_nearly_full =
        |parts: &usize| 10 * parts * threads >= 9 * (parts * threads).next_multiple_of(at_once);
    let least: usize = (at_once / threads).max(1);
    (least..least + 8).find(is_nearly_full).unwrap_or(least)
}

/// What the layout of a kernel's threads depends on.
#[derive(Clone, Copy)]
pub(crate) struct Workload {
    pub pattern: FoldPattern,
    /// The bytes of the widest element that changes along a lane, if tiles are possible.
    pub widest: Option<usize>,
    pub instructions: usize,
    /// The number of loads for each element.
    pub reads: usize,
    pub processors: usize,
    /// The most parts that there is room for.
    pub most_parts: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FoldPattern {
    /// The threads of one block take each lane whole, and go over it this many times. Each element
    /// has so many bytes from one time to the next. One of those times may be a scan.
    Whole { stages: usize, held_bytes: usize, scans: bool },
    /// Each part of a lane is folded into a state.
    Fold,
    /// Each part of a lane is folded, and later scanned by the same threads.
    Scan,
    /// The states of the parts are merged.
    Merge,
    /// The elements are added by label. The `labels` each have a bin of `size` bytes in shared
    /// memory.
    Scatter { labels: usize, size: usize, is_exact: bool },
}

/// Which threads take which tiles. All lengths are counted in tiles.
#[derive(Clone)]
pub(crate) struct ThreadLayout {
    /// The part of the layout that is compiled into the kernel, as are the tile's `columns`.
    pub variant: FoldVariant,
    pub columns: usize,
    pub lanes: usize,
    /// The length of a lane.
    pub len: usize,
    pub parts: usize,
    pub part_len: usize,
    /// A warp has bins for this many labels at once, and `ranges` counts the runs of that length
    /// which cover all labels.
    pub labels_in_range: usize,
    pub ranges: usize,
    pub shared_bytes: usize,
}

impl ThreadLayout {
    /// `variant` says which axes are kept and which folded.
    pub fn new(variant: FoldVariant, lengths: &Lengths, workload: Workload) -> Self {
        let Workload { pattern, processors, .. } = workload;
        // Neighbours in memory belong to different lanes if the innermost axis is a kept one.
        let is_across_lanes = variant
            .kept
            .first()
            .is_some_and(|kept| variant.folded.first().is_none_or(|folded| kept < folded));
        let copies = (MOST_INSTRUCTIONS / workload.instructions.max(1)).max(1);
        let most_columns = match (workload.widest, is_across_lanes, pattern) {
            (None, ..) | (_, true, FoldPattern::Scatter { .. }) => 1,
            (Some(widest), true, _) => (VECTOR_BYTES / widest).clamp(1, 4),
            (Some(widest), false, _) => (VECTOR_BYTES / widest).max(1),
        };
        let columns: usize = 1 << most_columns.min(copies).ilog2().min(lengths[0].trailing_zeros());
        let tiles = |axes: &[usize]| -> usize {
            axes.iter().map(|&axis| lengths[axis] / if axis == 0 { columns } else { 1 }).product()
        };
        let (lanes, len, most_unroll) =
            (tiles(&variant.kept), tiles(&variant.folded), copies / columns);
        let lanes_per_group = if is_across_lanes {
            tiles(&variant.kept[..1]).next_power_of_two().min(WARP_LANES)
        } else {
            1
        };
        let is_light = workload.instructions <= LIGHT
            && workload.reads <= LIGHT_READS
            && columns <= 4
            && pattern != FoldPattern::Scan;
        let unroll =
            (UNROLL << usize::from(columns == 1) << usize::from(is_light)).min(most_unroll);
        let variant = FoldVariant { unroll, lanes_per_group, threads_per_lane: 1, ..variant };
        let shared_bytes = BLOCK * size_of::<u64>();
        let mut layout = Self {
            variant,
            columns,
            lanes,
            len,
            parts: 1,
            part_len: 0,
            labels_in_range: 0,
            ranges: 1,
            shared_bytes,
        };

        let coalesced =
            COALESCED_BYTES / (columns * workload.widest.unwrap_or(4)).min(COALESCED_BYTES);
        let is_heavy = workload.instructions > HEAVY && pattern == FoldPattern::Fold;
        let at_once = processors
            * BLOCKS_IN_PROCESSOR
            * BLOCK
            * if is_heavy { HEAVY_THREAD_FACTOR } else { 1 };
        match pattern {
            // Threads that shared a scan's lane would lie in different warps, and wait for each other at every step.
            FoldPattern::Whole { scans: true, .. }
                if lanes_per_group == WARP_LANES && lanes >= processors * BLOCK / 4 =>
            {
                layout.fit_in_registers(unroll, false);
            }
            FoldPattern::Whole { stages, held_bytes, .. } => {
                layout.widen_lanes(processors * THREADS_IN_PROCESSOR, coalesced, 4);
                let held: usize = (MOST_HELD_BYTES / (held_bytes * columns).max(1))
                    .clamp(1, MOST_TILES_IN_REGISTERS);
                layout.fit_in_registers(
                    most_unroll.min(if stages > 1 { held } else { unroll }),
                    stages > 1,
                );
            }
            FoldPattern::Merge => {
                layout.variant.unroll = 2;
                layout.widen_lanes(at_once, 1, 1);
                // A lone lane takes a whole block however few its parts are, so that one kernel serves chunks of all sizes.
                if lanes == 1 && len > 1 {
                    layout.variant.threads_per_lane = BLOCK;
                }
            }
            FoldPattern::Fold => layout.widen_lanes(at_once, coalesced, lanes_per_group),
            // Within a warp, the steps of a scan need no barrier.
            FoldPattern::Scan => {
                layout.variant.threads_per_lane = WARP_LANES / lanes_per_group;
                layout.variant.unroll = unroll
                    .min(if is_across_lanes && lanes_per_group < WARP_LANES { 2 } else { unroll });
            }
            FoldPattern::Scatter { labels, size, is_exact } => {
                layout.plan_bins(labels, size, is_exact, workload.most_parts)
            }
        }

        let iteration = layout.variant.threads_per_lane * layout.variant.unroll;
        if !matches!(pattern, FoldPattern::Whole { .. } | FoldPattern::Merge) {
            let most_parts = if layout.variant.binning == Some(Binning::Atomic) {
                usize::MAX
            } else {
                workload.most_parts
            };
            // Arithmetic, unlike memory, is left unused on each multiprocessor that has no block.
            let wanted: usize =
                match pattern == FoldPattern::Fold && workload.instructions > 2 * LIGHT {
                    true => parts_for_full_waves(layout.threads(), at_once),
                    false => at_once / layout.threads(),
                };
            layout.parts =
                wanted.min(len / (iteration * ITERATIONS_IN_PART)).min(most_parts).max(1);
        }
        let is_small = workload.instructions * columns * layout.variant.unroll <= MOST_INSTRUCTIONS;
        layout.variant.blocks =
            (is_small && !is_heavy && pattern != FoldPattern::Merge).then_some(BLOCKS_IN_PROCESSOR);
        layout.part_len = len.div_ceil(layout.parts).next_multiple_of(iteration);
        layout.parts = len.div_ceil(layout.part_len);
        layout
    }

    /// Gives each lane enough threads that `coalesced` of them read neighbouring tiles, and that
    /// there are nearly `threads` in all. A group may shrink to `least_group` for that.
    fn widen_lanes(&mut self, threads: usize, coalesced: usize, least_group: usize) {
        let variant = &mut self.variant;
        let useful = self.len.div_ceil(variant.unroll).next_power_of_two();
        let wanted = useful.min(1 << (threads / self.lanes).max(1).ilog2());
        while variant.lanes_per_group > least_group && wanted / 2 > BLOCK / variant.lanes_per_group
        {
            variant.lanes_per_group /= 2;
        }
        variant.threads_per_lane = wanted
            .max(
                (coalesced / variant.lanes_per_group)
                    .min(self.len.div_ceil(UNROLL).next_power_of_two()),
            )
            .min(BLOCK / variant.lanes_per_group);
    }

    /// Does without a loop if `most_tiles` tiles for each thread cover a lane. If `may_grow` is
    /// set, a lane gets more threads so that they do cover it.
    fn fit_in_registers(&mut self, most_tiles: usize, may_grow: bool) {
        let (variant, needed) =
            (&mut self.variant, self.len.div_ceil(most_tiles).next_power_of_two());
        if may_grow && needed * variant.lanes_per_group <= BLOCK {
            variant.threads_per_lane = variant.threads_per_lane.max(needed);
        }
        if needed <= variant.threads_per_lane {
            (variant.unroll, variant.holds_lane) =
                (self.len.div_ceil(variant.threads_per_lane), true);
            variant.has_rest = !self.len.is_multiple_of(variant.threads_per_lane);
        } else if may_grow {
            // With a whole block for each, so few lanes are under way that the cache has them for the next pass.
            variant.threads_per_lane = BLOCK / variant.lanes_per_group;
        }
    }

    fn plan_bins(&mut self, labels: usize, size: usize, is_exact: bool, most_parts: usize) {
        let variant = &mut self.variant;
        (variant.lanes_per_group, self.labels_in_range) =
            bins_in_warp(labels, variant.lanes_per_group, size);
        variant.threads_per_lane = WARP_LANES / variant.lanes_per_group;
        self.ranges = labels.div_ceil(self.labels_in_range);
        self.shared_bytes =
            BLOCK / WARP_LANES * (self.labels_in_range + 1) * variant.lanes_per_group * size;
        variant.binning = Some(Binning::InWarp { adds: most_parts == 0 });
        // Each range reads all elements again. Integers need not, as any order gives their sum.
        if is_exact && (self.ranges > MOST_EXACT_RANGES || most_parts == 0) {
            (self.labels_in_range, self.ranges, self.shared_bytes) = (labels, 1, 0);
            variant.binning = Some(Binning::Atomic);
        }
    }

    pub fn groups(&self) -> usize {
        self.lanes.div_ceil(self.variant.lanes_per_group)
    }

    pub fn threads(&self) -> usize {
        self.groups()
            * self.variant.lanes_per_group
            * self.variant.threads_per_lane
            * self.ranges
            * self.parts
    }
}

//! Shares a chunk's lanes among a GPU's threads. The kernel crate's `team` has the terms.

use super::form::{Binning, SweepForm, VECTOR_BYTES};
use crate::backend::Launch;
use crate::plan::Lengths;
use ndstream_kernels::__private::WARP_LANES;

const BLOCK: usize = Launch::BLOCK as usize;
const THREADS_IN_PROCESSOR: usize = 2048;
/// With this many loads in flight, a thread hides the memory's latency.
const DEPTH: usize = 4;
/// The most tiles that a thread keeps in registers.
const MOST_HELD: usize = 8;
/// A kernel has a copy of its graph for each element that a thread takes at once.
const MOST_INSTRUCTIONS: usize = 1400;
/// A part should have this many trips of the loop, to repay the combining of its threads' states.
const TRIPS_IN_PART: usize = 4;
/// The shared memory that any GPU gives a block, for each of its warps.
const BIN_BYTES: usize = (48 << 10) / (BLOCK / WARP_LANES);

/// What a sweep does, as far as its threads care.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub kind: Kind,
    /// The bytes of the widest element that changes along a lane, if tiles are possible.
    pub widest: Option<usize>,
    pub instructions: usize,
    pub processors: usize,
    /// The most parts that there is room for.
    pub room: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Each lane is done by one team, in so many stages.
    Whole {
        stages: usize,
    },
    Fold,
    Scan,
    Merge,
    /// There are so many `labels`, whose bins have `size` bytes in shared memory.
    Scatter {
        labels: usize,
        size: usize,
        is_exact: bool,
    },
}

/// Lengths count tiles.
#[derive(Clone, Copy)]
pub(super) struct Teams {
    pub columns: usize,
    pub depth: usize,
    pub holds_lane: bool,
    pub lanes: usize,
    pub len: usize,
    /// The lanes in a group, and the threads in a team.
    pub group: usize,
    pub team: usize,
    pub parts: usize,
    pub span: usize,
    pub binning: Option<Binning>,
    pub labels_in_range: usize,
    pub ranges: usize,
    pub shared_bytes: usize,
}

impl Teams {
    pub fn new(axes: &SweepForm, lengths: &Lengths, demand: Demand) -> Self {
        let Demand { kind, processors, .. } = demand;
        // Whether neighbours in memory belong to different lanes.
        let across = axes
            .kept
            .first()
            .is_some_and(|kept| axes.folded.first().is_none_or(|folded| kept < folded));
        let copies = (MOST_INSTRUCTIONS / demand.instructions.max(1)).max(1);
        let most_columns = match (demand.widest, across, kind) {
            (None, ..) | (_, true, Kind::Scatter { .. }) => 1,
            (Some(widest), true, _) => (VECTOR_BYTES / widest).clamp(1, 4),
            (Some(widest), false, _) => (VECTOR_BYTES / widest).max(1),
        };
        let columns: usize = 1 << most_columns.min(copies).ilog2().min(lengths[0].trailing_zeros());
        let tiles = |places: &[usize]| -> usize {
            places
                .iter()
                .map(|&place| lengths[place] / if place == 0 { columns } else { 1 })
                .product()
        };
        let (lanes, len, most_depth) = (tiles(&axes.kept), tiles(&axes.folded), copies / columns);
        let mut teams = Self {
            columns,
            depth: (if columns == 1 { 2 * DEPTH } else { DEPTH }).min(most_depth),
            holds_lane: false,
            lanes,
            len,
            group: if across {
                tiles(&axes.kept[..1]).next_power_of_two().min(WARP_LANES)
            } else {
                1
            },
            team: 1,
            parts: 1,
            span: 0,
            binning: None,
            labels_in_range: 0,
            ranges: 1,
            shared_bytes: BLOCK * size_of::<u64>(),
        };

        let full = processors * THREADS_IN_PROCESSOR;
        let wanted = match kind {
            Kind::Whole { stages } => {
                teams.seat(full, 4);
                teams.hold(
                    most_depth.min(if stages > 1 { MOST_HELD } else { teams.depth }),
                    stages > 1,
                );
                0
            }
            Kind::Merge => {
                teams.depth = DEPTH;
                teams.seat(full, 1);
                0
            }
            // Twice as many as fit, so that the last blocks leave no processor idle for long.
            Kind::Fold => {
                teams.seat(full, teams.group);
                2 * full
            }
            // Within a warp, each step of a scan needs no barrier.
            Kind::Scan => {
                teams.group = teams.group.min(WARP_LANES / 2);
                teams.team = WARP_LANES / teams.group;
                full / 2
            }
            Kind::Scatter { labels, size, is_exact } => {
                teams.bin(labels, size, is_exact, demand.room);
                full
            }
        };
        let trip = teams.team * teams.depth;
        let room = if teams.binning == Some(Binning::Atomic) { usize::MAX } else { demand.room };
        let threads = lanes.next_multiple_of(teams.group) * teams.team * teams.ranges;
        let parts = (wanted / threads).min(len / (trip * TRIPS_IN_PART)).min(room).max(1);
        teams.span = len.div_ceil(parts).next_multiple_of(trip);
        teams.parts = len.div_ceil(teams.span);
        teams
    }

    /// Makes teams large enough to read whole cache lines, and to fill the GPU. A group may shrink
    /// to `least_group` for that.
    fn seat(&mut self, full: usize, least_group: usize) {
        let useful = self.len.div_ceil(self.depth).next_power_of_two();
        let wanted = full.div_ceil(self.lanes).next_power_of_two().min(useful);
        while self.group > least_group && wanted / 4 > BLOCK / self.group {
            self.group /= 2;
        }
        self.team = wanted.max(WARP_LANES / self.group).min(useful).min(BLOCK / self.group);
    }

    /// Does without a loop if `most_held` tiles for each thread cover a lane. The team `may_grow` for it.
    fn hold(&mut self, most_held: usize, may_grow: bool) {
        let needed = self.len.div_ceil(most_held).next_power_of_two();
        if may_grow && needed * self.group <= BLOCK {
            self.team = self.team.max(needed);
        }
        if needed <= self.team {
            (self.depth, self.holds_lane) = (self.len.div_ceil(self.team), true);
        }
    }

    fn bin(&mut self, labels: usize, size: usize, is_exact: bool, room: usize) {
        while self.group > 4 && labels * self.group * size > BIN_BYTES {
            self.group /= 2;
        }
        self.team = WARP_LANES / self.group;
        self.labels_in_range = labels.min(BIN_BYTES / (self.group * size));
        self.ranges = labels.div_ceil(self.labels_in_range);
        self.shared_bytes = BLOCK / WARP_LANES * self.labels_in_range * self.group * size;
        self.binning = Some(Binning::InWarp { apart: self.team == 1, adds: room == 0 });
        // Each range reads all elements again. Integers need not, as any order gives their sum.
        if is_exact && (self.ranges > 2 || room == 0) {
            (self.labels_in_range, self.ranges, self.shared_bytes) = (labels, 1, 0);
            self.binning = Some(Binning::Atomic);
        }
    }

    pub fn groups(&self) -> usize {
        self.lanes.div_ceil(self.group)
    }

    pub fn threads(&self) -> usize {
        self.groups() * self.group * self.team * self.ranges * self.parts
    }
}

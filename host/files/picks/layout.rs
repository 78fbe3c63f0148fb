//! How the picks from an array in a file are cut up, and what reading them costs.
//!
//! The picks run along the array's first axis. One request reads within a *cell*, which has whole chunks or long runs
//! of the file, and a *layer* is the cells at one range of that axis. The other axes are cut into *bands*, each of which
//! is picked from by itself. A *region* is as many layers of a band as memory holds. The type `Region` is just any box.

use super::buckets::{Sorting, width_for};
use crate::files::chunked::{Region, Selection, Steps};
use crate::files::flat::{MOST_GAP, bytes_read, reads_for};
use crate::job::Operand;
use std::ops::{Range, RangeInclusive};

/// The host packs at most these bytes at once, and at most a quarter of a job's staging memory.
const MOST_PACKED: usize = 16 << 20;
/// A region takes a quarter of the staging memory, within these bounds. The buckets take as much again.
const REGION_BYTES: RangeInclusive<usize> = 4 << 20..=32 << 20;
/// A cell has up to these bytes, unless one chunk has more.
const CELL_BYTES: usize = 1 << 20;
/// In a file without chunks, a cell has runs of at least these bytes.
const LEAST_RUN: usize = 16 << 10;
/// Each band reads the indices again, so its rows have at least these bytes if a region can hold that.
const LEAST_ROW: usize = 512;
/// A file may be read so many times before distributing the picks pays.
const MOST_READS: usize = 2;

/// Returns how many rows of `row_bytes` the host packs at once, if a job may stage `staging_bytes`.
pub(crate) fn rows_in_part(row_bytes: usize, staging_bytes: usize) -> usize {
    (MOST_PACKED.min(staging_bytes / 4) / row_bytes.saturating_add(size_of::<i64>())).max(1)
}

pub(crate) struct PickLayout {
    shape: Vec<usize>,
    size: usize,
    pub(super) picks: usize,
    cell: Vec<usize>,
    /// For each axis, how far the first cell starts before the array does, so that cells end where chunks do.
    lead: Vec<usize>,
    /// The shape of a band's rows, after a first axis of length 1.
    band: Vec<usize>,
    bands: usize,
    row_bytes: usize,
    pub(super) rows_in_part: usize,
    rows_in_region: usize,
    /// The bytes that a region may take, unless one layer has more.
    memory: usize,
    has_chunks: bool,
    /// Picks in one layer that are no further apart than this are read together, with the rows between them.
    most_apart: usize,
    /// The bytes that are read for one row of a band.
    row_read: usize,
    /// The same bytes, if each read counts as at least a page. They decide whether distributing the picks pays.
    row_cost: usize,
    /// The bytes that are read for all of a band.
    pub(super) band_read: usize,
}

/// About how many bytes it takes to read picks that are spread evenly.
#[derive(Clone, Copy, Default)]
pub(crate) struct PickTraffic {
    /// The bytes that are read from the array, once decoded.
    pub read: usize,
    /// The bytes that are written to temporary files, and read back.
    pub spilled: usize,
    /// How often the indices are read.
    pub reads_of_indices: usize,
    /// Whether the picks are read part by part. If not, each band is read once for all of them.
    pub is_direct: bool,
}

impl PickLayout {
    /// The layout for so many `picks` along the first axis of `array`, if a job may stage `staging_bytes`.
    pub fn new(array: &Operand, picks: usize, staging_bytes: usize) -> Self {
        let memory: usize = (staging_bytes / 4).clamp(*REGION_BYTES.start(), *REGION_BYTES.end());
        Self::within(array, picks, staging_bytes, memory)
    }

    /// [`new`](Self::new), with regions of `memory` bytes.
    pub(super) fn within(
        array: &Operand,
        picks: usize,
        staging_bytes: usize,
        memory: usize,
    ) -> Self {
        let shape: Vec<usize> = array.shape.iter().map(|&len: &usize| len.max(1)).collect();
        let array: Operand = Operand { shape: shape.clone(), ..array.clone() };
        let bytes = |sides: &[usize]| sides.iter().copied().fold(array.size, usize::saturating_mul);
        let one_row: Operand = Operand { shape: [&[1], &shape[1..]].concat(), ..array.clone() };
        let cell_bytes: usize = CELL_BYTES.min(memory);

        let chunk: Option<Vec<usize>> = array.stored_chunk();
        let runs = || array.grown(vec![1; shape.len()], LEAST_RUN.min(cell_bytes));
        let grain: Vec<usize> = chunk.clone().unwrap_or_else(runs);
        let row: Vec<usize> = one_row.grown([&[1], &grain[1..]].concat(), cell_bytes / grain[0]);
        let layer: usize = match chunk {
            Some(_) => grain[0],
            None => shape[0].min(cell_bytes / bytes(&row)).max(1),
        };
        let lead = |axis: usize| {
            let store = array.store.as_deref().filter(|_| grain[axis] < shape[axis]);
            let left = store.and_then(|store| store.steps_left(array.address, array.strides[axis]));
            left.map_or(0, |left: usize| grain[axis].saturating_sub(left))
        };

        // A band is as wide as it can be while all picks are still one part.
        let for_one_part: usize = MOST_PACKED.min(staging_bytes / 4) / picks.max(1);
        let wanted: usize = for_one_part.saturating_sub(size_of::<i64>());
        let band: Vec<usize> =
            one_row.grown(row.clone(), wanted.max(LEAST_ROW.min(memory / layer)));
        let row_bytes: usize = bytes(&band);
        let all: Vec<usize> = [&shape[..1], &band[1..]].concat();
        let (band_read, row_read, row_cost, most_apart): (usize, usize, usize, usize) = match chunk
        {
            Some(_) => {
                let layer_bytes: usize = row_bytes.saturating_mul(layer);
                (bytes(&all), layer_bytes, layer_bytes, usize::MAX)
            }
            None => {
                let (reads, each): (usize, usize) =
                    reads_for(&array.requested_axes(&band), array.size);
                (
                    bytes_read(&array.requested_axes(&all), array.size),
                    reads.saturating_mul(each),
                    reads.saturating_mul(each.max(MOST_GAP)),
                    MOST_GAP / array.strides[0].unsigned_abs().max(1),
                )
            }
        };
        let bands = shape.iter().zip(&band).skip(1).map(|(len, &side)| len.div_ceil(side));
        Self {
            size: array.size,
            picks,
            cell: [&[layer], &row[1..]].concat(),
            lead: (0..shape.len()).map(lead).collect(),
            bands: bands.fold(1, usize::saturating_mul),
            band,
            row_bytes,
            rows_in_part: rows_in_part(row_bytes, staging_bytes),
            rows_in_region: (memory / row_bytes / layer).max(1) * layer,
            memory,
            has_chunks: chunk.is_some(),
            most_apart,
            row_read,
            row_cost,
            band_read,
            shape,
        }
    }

    /// Returns the range along `axis`, of about `len` and clipped to `within`, that holds `index`.
    fn piece_at(
        &self,
        axis: usize,
        len: usize,
        within: &Range<usize>,
        index: usize,
    ) -> Range<usize> {
        if len >= self.shape[axis] {
            return within.clone();
        }
        let before: usize = (index + self.lead[axis]) % len;
        index.saturating_sub(before).max(within.start)..within.end.min(index + len - before)
    }

    /// Returns the sides of the boxes in which the result is delivered: a part of the picks, and a band.
    pub fn delivered(&self) -> Vec<usize> {
        [&[self.rows_in_part.min(self.picks)], &self.band[1..]].concat()
    }

    /// Returns the box of each band, which has all of the first axis.
    pub(super) fn bands(&self) -> impl Iterator<Item = Region> + use<> {
        let all: Region = self.shape.iter().map(|&len: &usize| 0..len).collect();
        let sides: Vec<usize> = [&self.shape[..1], &self.band[1..]].concat();
        self.split(&all, &sides).into_iter().map(|(band, _)| band)
    }

    /// Returns the range of each region along the first axis.
    pub(super) fn regions(&self) -> impl Iterator<Item = Range<usize>> {
        let all: Range<usize> = 0..self.shape[0];
        let region_at = move |index: usize| self.piece_at(0, self.rows_in_region, &all, index);
        Steps::over(0..self.shape[0]).pieces(region_at).map(|(region, _)| region)
    }

    /// Cuts a box into cells. Each comes with its place in a row-major copy of the box.
    pub(super) fn cells(&self, all: &[Range<usize>]) -> Vec<(Region, Selection)> {
        self.split(all, &self.cell)
    }

    fn split(&self, all: &[Range<usize>], sides: &[usize]) -> Vec<(Region, Selection)> {
        let piece_at = |axis: usize, at: usize| self.piece_at(axis, sides[axis], &all[axis], at);
        Selection::all_of(all, self.size).split(piece_at)
    }

    pub(super) fn layers(&self) -> usize {
        (self.shape[0] + self.lead[0]).div_ceil(self.cell[0])
    }

    pub(super) fn are_in_one_layer(&self, low: usize, high: usize) -> bool {
        (low + self.lead[0]) / self.cell[0] == (high + self.lead[0]) / self.cell[0]
    }

    /// Whether the rows at these indices are read together.
    pub(super) fn are_near(&self, low: usize, high: usize) -> bool {
        high - low <= self.most_apart && self.are_in_one_layer(low, high)
    }

    /// Returns about what it costs to read a band's rows from the index `low` to `high` together.
    pub(super) fn cost(&self, low: usize, high: usize) -> usize {
        let step: usize = if self.has_chunks { 0 } else { self.band_read / self.shape[0] };
        self.row_cost.saturating_add((high - low).saturating_mul(step))
    }

    /// Whether reading so many `picks` at this `cost` is no worse than passing their rows through buckets.
    pub(super) fn is_cheap(&self, cost: usize, picks: usize) -> bool {
        cost / MOST_READS <= picks.saturating_mul(self.row_bytes)
    }

    fn parts(&self) -> usize {
        self.picks.div_ceil(self.rows_in_part)
    }

    /// Whether the parts are so few that each may go over the file. A chunk should be decoded only once.
    pub(super) fn has_few_parts(&self) -> bool {
        self.parts() <= if self.has_chunks { 1 } else { MOST_READS }
    }

    /// Whether a later part may want a chunk again after a cache has had to drop it. The caches hold two regions
    /// between them, so this allows for a pass that reads up to four files.
    pub(super) fn outlasts_cache(&self) -> bool {
        self.parts() > 1 && self.band_read > self.memory / 2
    }

    pub(super) fn is_one_region(&self) -> bool {
        self.rows_in_region >= self.shape[0]
    }

    /// The buckets for the picks' positions. A pick's key is its index plus [`lead`](Self::lead).
    pub(super) fn by_region(&self) -> Sorting {
        Sorting {
            keys: 0..self.shape[0] + self.lead[0],
            keys_in_bucket: self.rows_in_region,
            payload: width_for(self.picks),
            memory: self.memory / 2,
        }
    }

    pub(super) fn lead(&self) -> usize {
        self.lead[0]
    }

    /// The buckets for rows of `row_bytes`. A row's key is its position, which is at least `first`.
    pub(super) fn by_part(&self, first: usize, row_bytes: usize) -> Sorting {
        Sorting {
            keys: first..self.picks,
            keys_in_bucket: self.rows_in_part,
            payload: row_bytes,
            memory: self.memory / 2,
        }
    }

    /// Scales the bytes for a full band up to the whole array, whose last bands may be narrower.
    fn for_all_bands(&self, bytes: usize) -> usize {
        let sides = self.shape.iter().zip(&self.band).skip(1);
        let bands: f64 = sides.map(|(&len, &side)| len as f64 / side as f64).product();
        (bytes as f64 * bands).round() as usize
    }

    /// Returns the bytes that one part of so many scattered `picks` reads of a band, if a row by itself takes `alone`.
    fn scattered_bytes(&self, picks: usize, alone: usize) -> usize {
        // The gaps between random picks follow an exponential distribution. This share of the rows lies in short ones.
        let reach: f64 = picks as f64 * self.most_apart as f64 / self.shape[0] as f64;
        let in_gaps: f64 = if self.has_chunks { 0.0 } else { 1.0 - (1.0 + reach) * (-reach).exp() };
        let gaps: usize = (in_gaps * self.band_read as f64) as usize;
        picks.saturating_mul(alone).saturating_add(gaps).min(self.band_read)
    }

    /// Returns the traffic for all picks. `rises` says whether their indices rise, or are in no order.
    pub fn traffic(&self, rises: bool) -> PickTraffic {
        let in_part: usize = if rises { self.picks } else { self.picks.min(self.rows_in_part) };
        let (parts, rest): (usize, usize) = (self.picks / in_part, self.picks % in_part);
        let in_parts = |alone: usize| {
            let full: usize = parts.saturating_mul(self.scattered_bytes(in_part, alone));
            full.saturating_add(self.scattered_bytes(rest, alone))
        };
        let is_direct: bool = self.has_few_parts()
            || in_parts(self.row_cost) <= self.band_read
            || self.is_cheap(self.scattered_bytes(in_part, self.row_cost), in_part);
        let spilled: usize = match is_direct || self.is_one_region() {
            true => 0,
            false => (self.by_region().spilled_bytes(self.picks).saturating_mul(self.bands))
                .saturating_add(
                    self.for_all_bands(self.by_part(0, self.row_bytes).spilled_bytes(self.picks)),
                ),
        };
        let read: usize = if is_direct { in_parts(self.row_read) } else { self.band_read };
        PickTraffic {
            read: self.for_all_bands(read),
            spilled,
            reads_of_indices: if self.parts() > 1 { self.bands } else { 1 },
            is_direct,
        }
    }
}

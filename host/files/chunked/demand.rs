//! What one pass reads of an array in a file.

use super::selection::{Region, Selection, Steps, piece_of};
use crate::files::flat::bytes_read;
use crate::job::Operand;
use std::ops::Range;

/// Past this many views, counting the wanted elements of each chunk would cost more than it saves.
const MOST_VIEWS: usize = 64;

/// The bytes of the chunks that an array without any is given. They are runs in the order of its file.
const RUN_BYTES: usize = 256 << 10;

/// A merge reads at least these bytes of a run at a time.
const LEAST_CHUNK_OF_RUN: usize = 4 << 10;
/// A merge's cache holds this many chunks for each run, since the search for a block's end reads ahead of the copying.
const CHUNKS_FOR_RUN: usize = 4;

/// Returns how many runs a merge may read side by side through a cache of `capacity`.
pub(crate) fn most_merged_runs(capacity: usize) -> usize {
    capacity / CHUNKS_FOR_RUN / LEAST_CHUNK_OF_RUN
}

/// An array in a store, and the views of it that a pass reads.
#[derive(Clone)]
pub(crate) struct Demand {
    pub source: Operand,
    /// The usual shape of the source's chunks.
    pub chunk: Vec<usize>,
    /// The box around all views.
    pub region: Region,
    /// Whether the pass reads each element of each view once. If not, it may read any of them any number
    /// of times, as a stencil or a gather does.
    pub is_exact: bool,
    /// Whether a chunk that is wanted again goes to a spill file. If not, it is read from the source again.
    pub(super) may_spill: bool,
    /// The indices of each view along each axis.
    views: Vec<Vec<Steps>>,
}

impl Demand {
    /// There must be at least one view.
    pub fn new(source: &Operand, mut views: Vec<Vec<Steps>>, mut is_exact: bool) -> Self {
        let around = |axis: usize| {
            let spans = views.iter().map(|view: &Vec<Steps>| view[axis].span());
            let unite = |a: Range<usize>, b: Range<usize>| a.start.min(b.start)..a.end.max(b.end);
            spans.reduce(unite).expect("there is a view")
        };
        let region: Region = (0..source.shape.len()).map(around).collect();
        if views.len() > MOST_VIEWS {
            (views, is_exact) = (vec![region.iter().cloned().map(Steps::over).collect()], false);
        }
        let run = || source.grown(vec![1; source.shape.len()], RUN_BYTES);
        let chunk: Vec<usize> = source.stored_chunk().unwrap_or_else(run);
        Self { source: source.clone(), chunk, region, is_exact, may_spill: true, views }
    }

    /// The demand of a pass that goes forwards through so many `runs` of a file without chunks, side by side. The
    /// chunks are so small that a cache of `capacity` holds a few for each run.
    pub fn in_runs(self, runs: usize, capacity: usize) -> Self {
        let bytes: usize = (capacity / CHUNKS_FOR_RUN / runs).clamp(LEAST_CHUNK_OF_RUN, RUN_BYTES);
        let chunk: Vec<usize> = self.source.grown(vec![1; self.chunk.len()], bytes);
        Self { chunk, may_spill: false, ..self }
    }

    /// Returns the range along `axis` of the source's chunk that holds `index`.
    pub fn chunk_at(&self, axis: usize, index: usize) -> Range<usize> {
        let stride: usize = self.source.strides[axis].unsigned_abs();
        let uneven = self.source.store.as_deref().and_then(|store| store.chunk_at(stride, index));
        uneven.unwrap_or_else(|| piece_of(&(0..self.source.shape[axis]), self.chunk[axis], index))
    }

    /// Returns the part of `range`, along `axis`, that lies in the region.
    pub fn clipped(&self, axis: usize, range: Range<usize>) -> Range<usize> {
        range.start.max(self.region[axis].start)..range.end.min(self.region[axis].end)
    }

    /// Whether one of the views has all elements of `selection`.
    pub(super) fn covers(&self, selection: &Selection) -> bool {
        let covers = |view: &Vec<Steps>| {
            view.iter().zip(&selection.along).all(|(all, (some, _))| all.contain(*some))
        };
        self.views.iter().any(covers)
    }

    /// Returns how many elements of `region` the views have. One that is in two views counts twice.
    pub fn wanted_in(&self, region: &[Range<usize>]) -> usize {
        let count = |view: &Vec<Steps>| {
            view.iter().zip(region).map(|(steps, range)| steps.count_in(range)).product::<usize>()
        };
        self.views.iter().map(count).fold(0, usize::saturating_add)
    }

    /// Returns the bytes of the source's elements in `region`.
    pub fn bytes_of(&self, region: &[Range<usize>]) -> usize {
        region.iter().map(Range::len).fold(self.source.size, usize::saturating_mul)
    }

    /// Returns the bytes of the chunks that the views touch, once decoded. The second figure counts a chunk again for
    /// each further view that touches it.
    pub fn touched_bytes(&self) -> (usize, usize) {
        self.bytes_of_chunks(|_| None)
    }

    /// Returns the bytes that decoding each touched chunk once gives.
    pub fn decoded_bytes(&self) -> usize {
        self.bytes_of_chunks(|axis: usize| self.padded_side(axis)).0
    }

    /// Returns the bytes that reading a selection from the source takes: its chunks, or else its runs and their short gaps.
    pub(super) fn bytes_to_read(&self, selection: &Selection) -> usize {
        let source: &Operand = &self.source;
        let along = selection.along.iter().enumerate();
        if source.stored_chunk().is_none() {
            let axis = |(axis, (steps, _)): (usize, &(Steps, usize))| {
                (steps.len, source.strides[axis] * steps.step as isize)
            };
            let (shape, strides): (Vec<usize>, Vec<isize>) = along.map(axis).unzip();
            let view: Operand = Operand::new(0, shape, strides, source.size);
            return bytes_read(&view.requested_axes(&view.shape), source.size);
        }
        let decoded_along = |(axis, (steps, _)): (usize, &(Steps, usize))| {
            let padded: Option<usize> = self.padded_side(axis);
            let chunks = steps.pieces(|index: usize| self.chunk_at(axis, index));
            chunks.map(|(chunk, _)| padded.unwrap_or(chunk.len())).sum::<usize>()
        };
        along.map(decoded_along).fold(source.size, usize::saturating_mul)
    }

    /// Returns the side of every stored chunk along `axis`, if a chunk at the array's edge is padded to that.
    fn padded_side(&self, axis: usize) -> Option<usize> {
        let stride: usize = self.source.strides[axis].unsigned_abs();
        let store = self.source.store.as_deref();
        store.filter(|store| store.chunk_at(stride, 0).is_none())?.steps_in_chunk(stride)
    }

    /// As `touched_bytes`. If `full_side` gives a length for an axis, each chunk counts as that long.
    fn bytes_of_chunks(&self, full_side: impl Fn(usize) -> Option<usize>) -> (usize, usize) {
        let touched_along = |axis: usize, steps: Steps| match steps.step > self.chunk[axis] {
            true => steps.len.saturating_mul(full_side(axis).unwrap_or(self.chunk[axis])),
            false => {
                let span: Range<usize> = steps.span();
                let len: usize =
                    self.chunk_at(axis, span.end - 1).end - self.chunk_at(axis, span.start).start;
                full_side(axis).map_or(len, |side: usize| len.next_multiple_of(side.max(1)))
            }
        };
        let touched = |view: &[Steps]| {
            let sides = view.iter().enumerate().map(|(axis, &steps)| touched_along(axis, steps));
            sides.fold(self.source.size, usize::saturating_mul)
        };
        let all: Vec<Steps> = self.region.iter().cloned().map(Steps::over).collect();
        // Views that overlap share their chunks.
        let each = self.views.iter().map(|view: &Vec<Steps>| touched(view));
        let each: usize = each.fold(0, usize::saturating_add);
        (each.min(touched(&all)), each)
    }
}

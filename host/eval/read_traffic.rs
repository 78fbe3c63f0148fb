//! Counts, for `explain`, the bytes that a pass moves to read one file.
//!
//! A [dry run](super::dry_run) makes the requests of the pass's jobs. Some operations go to their files themselves, in ways
//! that depend on the data, so their requests are guessed here.

use super::bands::boxes_of;
use super::file_reads::{Cache, FileRead};
use super::file_walks::FileWalks;
use super::walk::Walk;
use crate::Result;
use crate::chunking::STORED_CHUNK_SIZE;
use crate::files::{PickLayout, Traffic, TrafficCounter, forecast_picks};
use crate::fuse::{KernelPort, PlannedKernel};
use crate::graph::{Bounds, IndexMap, Picking, picked_rows, placed, whole};
use crate::job::{Operand, Request, Store};
use std::num::Saturating;
use std::ops::Range;
use std::sync::Arc;

/// An array in a file, as one pass of a dry run reads it.
pub(super) struct CountedFile {
    /// The counted operand. It takes the place of the file's cache, also if there would be none.
    pub operand: Cache,
    counter: Arc<TrafficCounter>,
    walks: FileWalks,
    has_cache: bool,
    /// Whether any of the requests has been guessed.
    is_guessed: bool,
}

impl CountedFile {
    pub fn new(file: &Operand, walks: FileWalks, read: &FileRead) -> Self {
        let counter: Arc<TrafficCounter> = Arc::default();
        let operand: Cache = read.counted(file, &counter);
        Self { operand, counter, walks, has_cache: read.has_cache(), is_guessed: false }
    }

    fn store(&self) -> &dyn Store {
        let (Cache::OfArray(operand) | Cache::OfView(operand)) = &self.operand;
        operand.store.as_deref().expect("a counted operand has a store")
    }

    /// Whether a request of `store` is one of this file.
    pub fn is(&self, store: &dyn Store) -> bool {
        std::ptr::addr_eq(self.store(), store)
    }

    pub fn has_stopped(&self) -> bool {
        self.counter.has_stopped()
    }

    pub fn count(&self, request: Request<'_>) -> Result<()> {
        self.store().read(request, &mut [])
    }

    /// Guesses the requests for this file, if it is the input with this number of an operation that runs on `bounds`.
    /// A job may stage `staging_bytes`.
    pub fn guess(
        &mut self,
        (kernel, input): (&PlannedKernel, usize),
        bounds: &Bounds,
        staging_bytes: usize,
    ) -> Result<()> {
        self.is_guessed = true;
        let port: &KernelPort = &kernel.inputs[input];
        let (array, map): (&Operand, &IndexMap) = match &self.operand {
            Cache::OfArray(array) => (array, &port.map),
            Cache::OfView(view) => (view, &IndexMap::identity(&port.map.shape)),
        };
        let view: Operand = placed(array, map, &kernel.reach(port, bounds));
        let count_box = |array: &Operand, bounds: &[Range<usize>]| {
            placed(array, &IndexMap::identity(&array.shape), bounds)
                .with_request(|all| self.count(all))
        };
        match kernel.reading(input).picking() {
            _ if view.shape.contains(&0) => Ok(()),
            // A merge reads each element once, as a copy would. If it runs again on a box, the cache may still have that.
            Some(Picking::Runs(_)) => {
                count_box(&view, &[0..view.shape[0], 0..1, bounds[1].clone()])
            }
            // The walks know what picks cost without a cache.
            Some(_) if !self.has_cache => Ok(()),
            Some(picking) => {
                let rows: Operand = picked_rows(view);
                let layout: PickLayout = PickLayout::new(&rows, bounds[0].len(), staging_bytes);
                let positions: (usize, usize) = (bounds[0].start, kernel.domain[0]);
                let rise: bool = picking == Picking::Rising;
                forecast_picks(&rows, &layout, positions, rise, |cell| count_box(&rows, cell))
            }
            None => {
                let view: Operand = view.without_repeats();
                let least: Vec<usize> = view.stored_chunk().unwrap_or(vec![1; view.shape.len()]);
                let sides: Vec<usize> = view.grown(least, STORED_CHUNK_SIZE);
                boxes_of(&whole(&view.shape), &sides).try_for_each(|part| count_box(&view, &part))
            }
        }
    }

    /// Returns the traffic of the whole pass. If its dry run `has_stopped` early, the rest is estimated.
    pub fn traffic(&self, has_stopped: bool) -> Traffic {
        let mut traffic: Traffic = self.counter.traffic();
        if has_stopped {
            traffic = self.extended(traffic);
        } else if !self.has_cache {
            traffic.read += self.walks.sum(|walk: &Walk| walk.picked_bytes.unwrap_or(0));
        }
        let in_buckets: usize = self.walks.sum(|walk: &Walk| walk.bytes_in_buckets);
        traffic.reordered += in_buckets;
        traffic.read_back += in_buckets;
        Traffic { is_estimate: has_stopped || self.is_guessed, ..traffic }
    }

    /// Extends the traffic of the pass's `start` to its end. A cache is taken to decode each chunk once, and to go on
    /// spilling the same share of them.
    fn extended(&self, start: Traffic) -> Traffic {
        let (walks, size): (&FileWalks, usize) = (&self.walks, self.walks.demand.source.size);
        let requested: usize = walks
            .sum(|walk: &Walk| walk.picked_bytes.unwrap_or(walk.elements.saturating_mul(size)));
        let only_picks: bool = !walks.any(|walk: &Walk| walk.picked_bytes.is_none());
        let read: usize = start.read.0.max(match self.has_cache {
            false => walks.uncached_bytes(),
            true if only_picks => walks.demand.decoded_bytes().min(requested),
            true => walks.demand.decoded_bytes(),
        });
        let scaled = |bytes: Saturating<usize>, all: usize, so_far: Saturating<usize>| {
            Saturating((bytes.0 as f64 * all as f64 / so_far.0.max(1) as f64) as usize).max(bytes)
        };
        Traffic {
            requested: Saturating(requested),
            read: Saturating(read),
            reordered: scaled(start.reordered, read, start.read),
            read_back: scaled(start.read_back, requested, start.requested),
            ..start
        }
    }
}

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
use crate::files::{PickLayout, PickTraffic, Traffic, TrafficCounter, forecast_picks};
use crate::fuse::PlannedKernel;
use crate::graph::{Bounds, IndexMap, Picking, elements, placed, whole};
use crate::job::{Operand, Request, Store};
use crate::schedule::picked_rows;
use std::num::Saturating;
use std::ops::Range;
use std::sync::Arc;

/// An array in a file, as one pass of a dry run reads it.
pub(super) struct CountedFile {
    /// The counted operand, which stands for the file and its cache.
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

    /// Whether counting has taken too long, and has been given up.
    pub fn is_full(&self) -> bool {
        self.counter.is_full()
    }

    pub fn count(&self, request: Request<'_>) -> Result<()> {
        self.store().read(request, &mut [])
    }

    /// Guesses the requests for this file, if it is the input with this number of an operation that runs on `bounds`.
    /// A job may stage `staging_bytes`. If the operation picks by indices, `picked` is what that costs without a cache.
    pub fn guess(
        &mut self,
        (kernel, input): (&PlannedKernel, usize),
        bounds: &Bounds,
        staging_bytes: usize,
        picked: Option<PickTraffic>,
    ) -> Result<()> {
        self.is_guessed = true;
        let port = &kernel.inputs[input];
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
            // A merge reads each element once.
            Some(Picking::Runs(_)) => self.add(elements(bounds).saturating_mul(view.size), 0),
            Some(picking) => {
                let picked: PickTraffic = picked.expect("the operation picks by indices");
                self.add(if self.has_cache { 0 } else { picked.read }, picked.spilled)?;
                if !self.has_cache {
                    return Ok(());
                }
                let rows: Operand = picked_rows(view);
                let layout: PickLayout = PickLayout::new(&rows, bounds[0].len(), staging_bytes);
                let (positions, rise) =
                    ((bounds[0].start, kernel.domain[0]), picking == Picking::Rising);
                forecast_picks(&rows, &layout, positions, rise, |cell| count_box(&rows, cell))
            }
            None => {
                let distinct =
                    |(&len, &stride): (&usize, &isize)| if stride == 0 { 1 } else { len };
                let shape: Vec<usize> =
                    view.shape.iter().zip(&view.strides).map(distinct).collect();
                let view: Operand = Operand { shape, ..view };
                let least: Vec<usize> = view.stored_chunk().unwrap_or(vec![1; view.shape.len()]);
                let sides: Vec<usize> = view.grown(least, STORED_CHUNK_SIZE);
                boxes_of(&whole(&view.shape), &sides).try_for_each(|part| count_box(&view, &part))
            }
        }
    }

    /// Counts bytes that are `read` of the file, and bytes that go through temporary files `in_buckets`.
    fn add(&self, read: usize, in_buckets: usize) -> Result<()> {
        self.counter.count(|traffic: &mut Traffic| {
            traffic.requested += read;
            traffic.read += read;
            traffic.reordered += in_buckets;
            traffic.read_back += in_buckets;
        })
    }

    /// Returns the traffic of the whole pass, and whether that is only an estimate. If the dry run `has_stopped` early,
    /// the rest of the pass is taken to be like its start.
    pub fn traffic(&self, has_stopped: bool) -> (Traffic, bool) {
        let counted: Traffic = self.counter.traffic();
        if !has_stopped {
            return (counted, self.is_guessed);
        }
        let (walks, size): (&FileWalks, usize) = (&self.walks, self.walks.demand.source.size);
        let requested: usize = walks
            .sum(|walk: &Walk| walk.picked_bytes.unwrap_or(walk.elements.saturating_mul(size)));
        let read: usize = counted.read.0.max(match self.has_cache {
            false => walks.uncached_bytes(),
            true if walks.any(|walk: &Walk| walk.picked_bytes.is_none()) => {
                walks.demand.decoded_bytes()
            }
            true => walks.demand.decoded_bytes().min(requested),
        });
        let scaled = |bytes: Saturating<usize>, all: usize, so_far: Saturating<usize>| {
            Saturating((bytes.0 as f64 * all as f64 / so_far.0.max(1) as f64) as usize).max(bytes)
        };
        let reordered: Saturating<usize> = scaled(counted.reordered, read, counted.read);
        let read_back: Saturating<usize> = scaled(counted.read_back, requested, counted.requested);
        (
            Traffic {
                requested: Saturating(requested),
                read: Saturating(read),
                reordered,
                read_back,
            },
            true,
        )
    }
}

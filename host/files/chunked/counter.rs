//! Counts the bytes that reading a file would move, without reading it.
//!
//! A *counted* operand stands for an array in a file. If that would have a cache, so has the operand, and the cache decides
//! just as it will in an evaluation. Its requests need no buffer, since no element is moved.

use super::cache::with_mover;
use super::demand::Demand;
use super::mover::{Contents, Mover, Part, TakeChunk};
use super::selection::{Region, Selection};
use super::spill::Spilled;
use crate::files::flat::bytes_read;
use crate::job::{Operand, Request, Store};
use crate::sync::lock;
use crate::{Error, Result};
use std::num::Saturating;
use std::sync::{Arc, Mutex};

/// A counter stops after so many moves, which take about a second. A *move* is one step of one chunk or one request.
const MOST_MOVES: usize = 1 << 19;

/// The bytes that one pass moves to read one array in a file.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traffic {
    /// The bytes that the pass asks for.
    pub requested: Saturating<usize>,
    /// The bytes that are read of the array, once decoded.
    pub read: Saturating<usize>,
    /// The bytes that are written to temporary files, to be reordered there.
    pub reordered: Saturating<usize>,
    /// The bytes that are read from those.
    pub read_back: Saturating<usize>,
    /// Whether these are only estimates, because the requests depend on the data or are too many to count.
    pub is_estimate: bool,
}

/// The traffic so far, and the number of moves that it has taken.
#[derive(Default)]
pub(crate) struct TrafficCounter(Mutex<(Traffic, usize)>);

impl TrafficCounter {
    /// Returns a counted operand for the demand's source, with a cache of `capacity`.
    pub fn cached(self: &Arc<Self>, demand: Demand, capacity: usize) -> Operand {
        let uncached: Operand = self.uncached(&demand.source);
        with_mover(demand, capacity, self.clone()).unwrap_or(uncached)
    }

    /// Returns a counted operand for a `file` that has neither chunks nor a cache.
    pub fn uncached(self: &Arc<Self>, file: &Operand) -> Operand {
        Operand { store: Some(self.clone()), ..file.clone() }
    }

    pub fn traffic(&self) -> Traffic {
        lock(&self.0).0
    }

    /// Whether the counter has stopped, and so has only the traffic of the pass's start.
    pub fn has_stopped(&self) -> bool {
        lock(&self.0).1 > MOST_MOVES
    }

    /// Counts some `new` moves, which `change` adds to the traffic. Once the counter has stopped this fails, which ends
    /// the request and its job.
    fn count(&self, new: usize, change: impl FnOnce(&mut Traffic)) -> Result<()> {
        let (traffic, moves): &mut (Traffic, usize) = &mut lock(&self.0);
        change(traffic);
        *moves += new;
        match *moves > MOST_MOVES {
            true => Err(Error::invalid("array", "it takes too many reads to count them all")),
            false => Ok(()),
        }
    }
}

/// A counter is itself the store of a file without a cache.
impl Store for TrafficCounter {
    fn read(&self, Request { axes, size, .. }: Request<'_>, _: &mut [u8]) -> Result<()> {
        self.count(1, |traffic: &mut Traffic| {
            traffic.requested += axes.iter().map(|axis| axis.len).fold(size, usize::saturating_mul);
            traffic.read += bytes_read(axes, size);
        })
    }
}

impl Mover for TrafficCounter {
    fn read_uncached(&self, demand: &Demand, wanted: &Selection, _: &mut [u8]) -> Result<()> {
        let read: usize = demand.bytes_to_read(wanted);
        let chunks: usize =
            read.div_ceil(demand.chunk.iter().product::<usize>() * demand.source.size);
        self.count(chunks, |traffic: &mut Traffic| {
            traffic.requested += wanted.len() * demand.source.size;
            traffic.read += read;
        })
    }

    fn decode(&self, demand: &Demand, chunk: &Region) -> Result<Contents> {
        let all: Selection = Selection::all_of(chunk, demand.source.size);
        self.count(1, |traffic: &mut Traffic| traffic.read += demand.bytes_to_read(&all))?;
        Ok(Contents::InMemory(Arc::default()))
    }

    fn copy_out(
        &self,
        demand: &Demand,
        from: &Contents,
        (_, part): &Part,
        _: &mut [u8],
    ) -> Result<()> {
        self.count(1, |traffic: &mut Traffic| {
            traffic.requested += part.len() * demand.source.size;
            traffic.read_back += bytes_from_spill(from, part);
        })
    }

    fn spill(
        &self,
        demand: &Demand,
        (chunk, _): (&Region, &[u8]),
        request: &Selection,
    ) -> Result<Contents> {
        self.count(1, |traffic: &mut Traffic| traffic.reordered += demand.bytes_of(chunk))?;
        Ok(Contents::Spilled(Arc::new(Spilled::new(chunk, demand.source.size, request, 0))))
    }

    fn spill_block(
        &self,
        demand: &Demand,
        (block, chunks): (&Region, &[Part]),
        take: TakeChunk<'_>,
        request: &Selection,
    ) -> Result<Contents> {
        for (chunk, all) in chunks {
            match take(chunk) {
                Some(kept) => {
                    self.count(1, |traffic| traffic.read_back += bytes_from_spill(&kept, all))?
                }
                None => drop(self.decode(demand, chunk)?),
            }
        }
        self.spill(demand, (block, &[]), request)
    }
}

fn bytes_from_spill(contents: &Contents, selection: &Selection) -> usize {
    match contents {
        Contents::InMemory(_) => 0,
        Contents::Spilled(spilled) => spilled.bytes_to_read(selection),
    }
}

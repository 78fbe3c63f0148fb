//! Moves a cache's elements between the source, memory, the spill file and the requests, as the cache tells it to.

use super::demand::Demand;
use super::selection::{Region, Selection};
use super::spill::{SpillFile, Spilled};
use crate::Result;
use crate::files::workers::on_all_cores;
use crate::job::zeroed_bytes;
use crate::sync::lock;
use std::sync::{Arc, Mutex};

/// A part of a request, with the region of the chunk or the block that holds it.
pub(super) type Part = (Region, Selection);

/// Removes a chunk from the cache, and returns its contents if it was there.
pub(super) type TakeChunk<'a> = &'a (dyn Fn(&Region) -> Option<Contents> + Sync);

/// Where a cache has the elements of a chunk or a block.
#[derive(Clone)]
pub(super) enum Contents {
    /// The elements, in row-major order.
    InMemory(Arc<Vec<u8>>),
    Spilled(Arc<Spilled>),
}

/// All that a cache does with elements. They are those of the demand's source, and `packed` is a request's buffer.
pub(super) trait Mover: Send + Sync {
    /// Reads a selection straight from the source.
    fn read_uncached(&self, demand: &Demand, wanted: &Selection, packed: &mut [u8]) -> Result<()>;

    /// Reads a chunk from the source into memory.
    fn decode(&self, demand: &Demand, chunk: &Region) -> Result<Contents>;

    /// Gives a request its part of some contents.
    fn copy_out(
        &self,
        demand: &Demand,
        from: &Contents,
        part: &Part,
        packed: &mut [u8],
    ) -> Result<()>;

    /// Writes a chunk's elements to the spill file, in tiles that suit `request`.
    fn spill(
        &self,
        demand: &Demand,
        chunk: (&Region, &[u8]),
        request: &Selection,
    ) -> Result<Contents>;

    /// The same for a block with these chunks. Those that `take` does not give are read from the source.
    fn spill_block(
        &self,
        demand: &Demand,
        block: (&Region, &[Part]),
        take: TakeChunk<'_>,
        request: &Selection,
    ) -> Result<Contents>;
}

/// The mover that really copies elements.
#[derive(Default)]
pub(super) struct Copier {
    file: SpillFile,
    /// The memory in which a block is put together. Its lock lets only one thread do that at a time.
    block_memory: Mutex<Vec<u8>>,
}

impl Mover for Copier {
    fn read_uncached(&self, demand: &Demand, wanted: &Selection, packed: &mut [u8]) -> Result<()> {
        wanted.read_from(&demand.source, packed)
    }

    fn decode(&self, demand: &Demand, chunk: &Region) -> Result<Contents> {
        let mut elements: Vec<u8> = zeroed_bytes(demand.bytes_of(chunk))?;
        Selection::all_of(chunk, demand.source.size).read_from(&demand.source, &mut elements)?;
        Ok(Contents::InMemory(Arc::new(elements)))
    }

    fn copy_out(
        &self,
        demand: &Demand,
        from: &Contents,
        (region, part): &Part,
        packed: &mut [u8],
    ) -> Result<()> {
        match from {
            Contents::Spilled(spilled) => self.file.read(spilled, part, packed),
            Contents::InMemory(elements) => {
                part.copy_from((region, elements), demand.source.size, packed);
                Ok(())
            }
        }
    }

    fn spill(
        &self,
        _: &Demand,
        (chunk, elements): (&Region, &[u8]),
        request: &Selection,
    ) -> Result<Contents> {
        Ok(Contents::Spilled(Arc::new(self.file.write(chunk, elements, request)?)))
    }

    fn spill_block(
        &self,
        demand: &Demand,
        (block, chunks): (&Region, &[Part]),
        take: TakeChunk<'_>,
        request: &Selection,
    ) -> Result<Contents> {
        let (size, bytes): (usize, usize) = (demand.source.size, demand.bytes_of(block));
        let memory: &mut Vec<u8> = &mut lock(&self.block_memory);
        if memory.len() < bytes {
            *memory = zeroed_bytes(bytes)?;
        }
        let elements: Mutex<&mut [u8]> = Mutex::new(&mut memory[..bytes]);
        on_all_cores(chunks.iter(), |(chunk, in_block): &Part, decoded: &mut Vec<u8>| {
            decoded.resize(demand.bytes_of(chunk), 0);
            let all: Part = (chunk.clone(), Selection::all_of(chunk, size));
            match take(chunk) {
                Some(contents) => self.copy_out(demand, &contents, &all, decoded)?,
                None => self.read_uncached(demand, &all.1, decoded)?,
            }
            in_block.copy_from((chunk, decoded), size, &mut lock(&elements));
            Result::Ok(())
        })?;
        self.spill(demand, (block, &memory[..bytes]), request)
    }
}

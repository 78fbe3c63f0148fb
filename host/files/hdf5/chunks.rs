//! Finds and decodes the chunks of a dataset.

use super::filters::Filters;
use crate::Result;
use crate::files::changes::WatchedFile;
use crate::files::chunked::{
    ChunkDecoder, ChunkGrid, Compression, Region, Selection, wrong_size, zeroed,
};
use crate::files::dtype::Dtype;
use crate::files::position::Positioned;
use hdf5_reader::btree_v1::{BTreeV1Key, collect_btree_v1_leaves_storage};
use hdf5_reader::chunk_index::{self, ChunkEntry};
use hdf5_reader::extensible_array::collect_extensible_array_chunk_entries_storage;
use hdf5_reader::fixed_array::collect_fixed_array_chunk_entries_storage;
use hdf5_reader::messages::layout::{ChunkIndexing, DataLayout};
use hdf5_reader::{Dataset, Hdf5File};
use rustc_hash::FxHashMap;
use std::io;
use std::sync::OnceLock;
use std::time::Instant;

/// The chunks that are in the file, by their coordinates in the grid.
type Index = FxHashMap<Vec<usize>, ChunkEntry>;

pub(super) struct Hdf5Chunks {
    pub file: WatchedFile,
    pub parsed: Hdf5File,
    pub dataset: Dataset,
    /// A dataset without chunks is here too if it has no elements in the file, or has them in its header.
    pub layout: DataLayout,
    /// Its shape may exceed the dataset's, along an unlimited dimension of netCDF.
    pub grid: ChunkGrid,
    pub filters: Filters,
    pub dtype: Dtype,
    pub is_swapped: bool,
    /// The index is read when the first chunk is, so that opening is quick.
    pub index: OnceLock<Result<Index, String>>,
}

impl ChunkDecoder for Hdf5Chunks {
    fn grid(&self) -> &ChunkGrid {
        &self.grid
    }

    fn decode(&self, chunk: &[usize]) -> io::Result<Option<Vec<u8>>> {
        let mut elements: Vec<u8> = match &self.layout {
            DataLayout::Compact { data } => data.clone(),
            _ => {
                let index = self.index.get_or_init(|| self.read_index()).as_ref();
                let index: &Index = index
                    .map_err(|how| io::Error::other(format!("the index is damaged ({how})")))?;
                let Some(entry) = index.get(chunk) else { return Ok(None) };
                self.read_chunk(entry)?
            }
        };
        if elements.len() != self.grid.chunk_bytes() {
            return Err(wrong_size());
        }
        self.dtype.make_valid(&mut elements, self.is_swapped);
        self.fill_past_the_end(chunk, &mut elements);
        Ok(Some(elements))
    }

    fn check_unchanged(&self, _: Instant) -> Result<()> {
        self.file.check()
    }
}

impl Hdf5Chunks {
    fn read_chunk(&self, entry: &ChunkEntry) -> io::Result<Vec<u8>> {
        let most: usize = Compression::bound(self.grid.chunk_bytes());
        // An index gives no size to a chunk without filters.
        let len: u64 = if entry.size == 0 { self.grid.chunk_bytes() as u64 } else { entry.size };
        let start: u64 = entry.address.saturating_add(self.parsed.superblock().base_address);
        if len > most as u64 || start.saturating_add(len) > self.file.len() {
            return Err(wrong_size());
        }
        let mut bytes: Vec<u8> = zeroed(len as usize)?;
        self.file.file.read_bytes(start, &mut bytes)?;
        self.filters.decode(bytes, entry.filter_mask, self.dtype.size(), most)
    }

    /// Overwrites what a chunk has past the dataset's end, where the array goes on.
    fn fill_past_the_end(&self, chunk: &[usize], elements: &mut [u8]) {
        let sides: &[usize] = &self.grid.chunk;
        for (axis, &stored) in self.dataset.shape().iter().enumerate() {
            let inside: usize = (stored as usize).saturating_sub(chunk[axis] * sides[axis]);
            if inside < sides[axis] && self.grid.addresses.shape[axis] > stored as usize {
                let whole: Region = sides.iter().map(|&len: &usize| 0..len).collect();
                let cut = |k: usize, at: usize| match (k == axis, at < inside) {
                    (true, true) => 0..inside,
                    _ => at..usize::MAX,
                };
                let mut parts = Selection::all_of(&whole, self.dtype.size()).split(cut);
                let (_, outside): (Region, Selection) = parts.pop().expect("a chunk has elements");
                self.grid.unpack(&(whole, outside), None, elements);
            }
        }
    }

    fn read_index(&self) -> Result<Index, String> {
        let mut index: Index = Index::default();
        for mut entry in self.entries().map_err(|error| error.to_string())? {
            let offsets: Vec<u64> = std::mem::take(&mut entry.offsets);
            let place = |(&offset, &len): (&u64, &usize)| {
                (offset as usize).is_multiple_of(len).then_some(offset as usize / len)
            };
            let chunk: Option<Vec<usize>> =
                offsets.iter().zip(&self.grid.chunk).map(place).collect();
            if chunk.is_none_or(|chunk: Vec<usize>| index.insert(chunk, entry).is_some()) {
                return Err("two chunks overlap".into());
            }
        }
        Ok(index)
    }

    /// Lists the chunks, from whichever of HDF5's six kinds of index the dataset has.
    fn entries(&self) -> hdf5_reader::error::Result<Vec<ChunkEntry>> {
        let (storage, superblock) = (self.parsed.storage(), self.parsed.superblock());
        let (offsets, lengths): (u8, u8) = (superblock.offset_size, superblock.length_size);
        let (at, indexing): (u64, &Option<ChunkIndexing>) = match &self.layout {
            DataLayout::Chunked { address, chunk_indexing, .. }
                if is_allocated(*address, &self.parsed) =>
            {
                (*address, chunk_indexing)
            }
            _ => return Ok(Vec::new()),
        };
        let chunk: &[u32] = &self.dataset.chunks().unwrap_or_default();
        let (shape, rank): (&[u64], usize) = (self.dataset.shape(), chunk.len());
        // An index that is an array numbers the chunks of the largest shape that the dataset may grow to.
        let largest: &[u64] = self.dataset.max_dims().unwrap_or(shape);
        match indexing {
            None => {
                let leaves: Vec<(BTreeV1Key, u64)> = collect_btree_v1_leaves_storage(
                    storage,
                    at,
                    offsets,
                    lengths,
                    Some(rank as u32),
                    chunk,
                    None,
                )?;
                let entry = |(key, address): (BTreeV1Key, u64)| match key {
                    BTreeV1Key::RawData { chunk_size, filter_mask, offsets } => {
                        Ok(ChunkEntry { address, size: chunk_size.into(), filter_mask, offsets })
                    }
                    BTreeV1Key::Group { .. } => {
                        Err(hdf5_reader::error::Error::InvalidBTreeSignature)
                    }
                };
                leaves.into_iter().map(entry).collect()
            }
            Some(ChunkIndexing::SingleChunk { filtered_size, filters }) => {
                Ok(vec![chunk_index::single_chunk_entry(at, *filtered_size, *filters, rank)])
            }
            Some(ChunkIndexing::Implicit) => {
                let size: usize = self.dtype.size();
                chunk_index::collect_implicit_chunk_entries(
                    at,
                    largest,
                    chunk,
                    size,
                    None,
                    storage.len(),
                )
            }
            Some(ChunkIndexing::FixedArray { .. }) => collect_fixed_array_chunk_entries_storage(
                storage, at, offsets, lengths, largest, chunk, None,
            ),
            Some(ChunkIndexing::ExtensibleArray { .. }) => {
                collect_extensible_array_chunk_entries_storage(
                    storage,
                    at,
                    offsets,
                    lengths,
                    shape,
                    Some(largest),
                    chunk,
                    None,
                )
            }
            Some(ChunkIndexing::BTreeV2) => chunk_index::collect_v2_chunk_entries_storage(
                storage,
                at,
                offsets,
                lengths,
                rank as u32,
                chunk,
                None,
            ),
        }
    }
}

/// Whether an address points anywhere. A dataset gets one when its first element is written.
pub(super) fn is_allocated(address: u64, file: &Hdf5File) -> bool {
    !hdf5_reader::io::Cursor::is_undefined_offset(address, file.superblock().offset_size)
}

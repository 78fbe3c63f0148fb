//! Reads boxes of a Zarr array. A chunk that has none of a box's elements is not touched.

use super::cache::{Cache, Entry};
use super::grid::{Grid, Overlap};
use super::{Array, one_thread};
use crate::files::dtype::Dtype;
use crate::job::{Request, Store, copy_box};
use crate::{Error, Result};
use same_file::Handle;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use zarrs::array::{ArrayBytes, ArrayPartialDecoderTraits, ArraySubset};

/// It has read the shard's index, and decodes any chunk of that.
type Shard = Arc<dyn ArrayPartialDecoderTraits>;

pub(super) struct Reader {
    pub array: Array,
    /// The array's own folder, and what that was when it was opened.
    pub folder: (PathBuf, Handle),
    /// It is for messages.
    pub name: PathBuf,
    pub dtype: Dtype,
    /// For a sharded array, its chunks are those inside the shards.
    pub grid: Grid,
    pub decoded: Cache<Arc<Vec<u8>>>,
    /// For a sharded array, the shape of a shard, and those whose index has been read.
    pub shards: Option<(Vec<usize>, Cache<Shard>)>,
}

impl Reader {
    /// A chunk's elements inside the array, in row-major order. A missing one has the fill value.
    pub fn decode(&self, chunk: &[usize]) -> Result<Vec<u8>> {
        let covered = self.grid.covered(chunk);
        let decoded = self.retrieve(chunk, &covered);
        // If the folder has gone, or holds another array, its chunks would pass for missing ones.
        if !Handle::from_path(&self.folder.0).is_ok_and(|now| now == self.folder.1) {
            return Err(Error::file(&self.name, "it has been replaced or removed; open it again"));
        }
        let mut bytes = decoded?;
        if bytes.len() != covered.iter().map(Range::len).product::<usize>() * self.grid.size {
            return Err(self.damaged(chunk, "it has another size than the metadata say"));
        }
        self.dtype.mend(&mut bytes, false);
        Ok(bytes)
    }

    fn retrieve(&self, chunk: &[usize], covered: &[Range<usize>]) -> Result<Vec<u8>> {
        let owned = |bytes: ArrayBytes<'_>| {
            bytes.into_fixed().map(|own| own.into_owned()).map_err(|how| self.damaged(chunk, how))
        };
        let Some((shape, opened)) = &self.shards else {
            let subset =
                ArraySubset::from(covered.iter().map(|own| own.start as u64..own.end as u64));
            let decoded = self.array.retrieve_array_subset_opt(&subset, &one_thread());
            return owned(decoded.map_err(|how| self.damaged(chunk, how))?);
        };
        let shard: Vec<usize> =
            covered.iter().zip(shape).map(|(own, len)| own.start / len).collect();
        let decoder = opened.entry(&shard, 0).get_or_make(|| {
            let shard: Vec<u64> = shard.iter().map(|&place| place as u64).collect();
            self.array
                .partial_decoder_opt(&shard, &one_thread())
                .map_err(|how| self.damaged(chunk, how))
        })?;
        let inside = covered
            .iter()
            .zip(shape)
            .map(|(own, len)| (own.start % len) as u64..(own.start % len + own.len()) as u64);
        let decoded = decoder.partial_decode(&ArraySubset::from(inside), &one_thread());
        owned(decoded.map_err(|how| self.damaged(chunk, how))?)
    }

    fn damaged(&self, chunk: &[usize], how: impl std::fmt::Display) -> Error {
        Error::file(
            &self.name,
            format!("its chunk {chunk:?} is unreadable: {how}; save or copy it again"),
        )
    }

    /// Copies an overlap from its decoded chunk.
    pub fn unpack(&self, overlap: &Overlap, decoded: &[u8], packed: &mut [u8]) {
        let shape: Vec<usize> = self.grid.covered(&overlap.chunk).iter().map(Range::len).collect();
        let (first, axes) = overlap.in_chunk(&shape, self.grid.size);
        copy_box(&decoded[first..], &mut packed[overlap.in_packed..], &axes, self.grid.size);
    }
}

impl Store for Reader {
    fn read(&self, request: Request<'_>, packed: &mut [u8]) -> Result<()> {
        let (overlaps, mut busy) = (self.grid.overlaps(request), Vec::new());
        let shared = |overlap: &Overlap, entry: &Entry<_>, packed: &mut [u8]| {
            let decoded = entry.get_or_make(|| self.decode(&overlap.chunk).map(Arc::new));
            decoded.map(|decoded| self.unpack(overlap, &decoded, packed))
        };
        for overlap in &overlaps {
            if overlap.is_whole(&self.grid) {
                self.unpack(overlap, &self.decode(&overlap.chunk)?, packed);
                continue;
            }
            // A thread passes over what another is decoding. So threads that need the same chunks
            // share the work.
            match self.decoded.entry(&overlap.chunk, overlaps.len()) {
                entry if entry.is_busy() => busy.push((overlap, entry)),
                entry => shared(overlap, &entry, packed)?,
            }
        }
        busy.iter().try_for_each(|(overlap, entry)| shared(overlap, entry, packed))
    }

    fn write(&self, _: Request<'_>, _: &[u8]) -> Result<()> {
        unreachable!("an opened array is never a target")
    }

    fn steps_in_chunk(&self, stride: usize) -> Option<usize> {
        Some(self.grid.steps_in_chunk(stride))
    }

    fn verbs(&self) -> [&'static str; 2] {
        ["decode", "encode"]
    }
}

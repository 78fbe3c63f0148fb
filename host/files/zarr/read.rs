//! Reads boxes of a Zarr array. A chunk that has none of a box's elements is not touched.

use super::cache::Cache;
use super::grid::{Grid, Overlap};
use super::{Array, one_thread};
use crate::files::dtype::Dtype;
use crate::job::{Request, Store, copy_box};
use crate::sync::lock;
use crate::{Error, Result};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use zarrs::array::{ArrayBytes, ArraySubset};

pub(super) struct Reader {
    pub array: Array,
    /// The array's own folder.
    pub folder: PathBuf,
    /// It is for messages.
    pub name: PathBuf,
    pub dtype: Dtype,
    /// For a sharded array, its chunks are those inside the shards.
    pub grid: Grid,
    pub cache: Cache,
}

impl Reader {
    /// A chunk's elements inside the array, in row-major order. A missing one has the fill value.
    pub fn decode(&self, chunk: &[usize]) -> Result<Vec<u8>> {
        let covered = self.grid.covered(chunk);
        let ranges: Vec<Range<u64>> =
            covered.iter().map(|own| own.start as u64..own.end as u64).collect();
        let damaged = |how: &dyn std::fmt::Display| {
            let problem =
                format!("its chunk {chunk:?} is unreadable: {how}; save or copy it again");
            Error::file(&self.name, problem)
        };
        let subset = ArraySubset::new_with_ranges(&ranges);
        let decoded: ArrayBytes<'static> = self
            .array
            .retrieve_array_subset_opt(&subset, &one_thread())
            .map_err(|how| damaged(&how))?;
        // Without this, all chunks of an array that has been removed would pass for missing ones.
        std::fs::metadata(&self.folder).map_err(|error| Error::reading(&self.name, error))?;
        let mut bytes = decoded.into_fixed().map_err(|how| damaged(&how))?.into_owned();
        if bytes.len() != covered.iter().map(Range::len).product::<usize>() * self.grid.size {
            return Err(damaged(&"it has another size than the metadata say"));
        }
        self.dtype.mend(&mut bytes, false);
        Ok(bytes)
    }

    /// Copies an overlap from its decoded chunk.
    pub fn unpack(&self, overlap: &Overlap, decoded: &[u8], packed: &mut [u8]) {
        let shape: Vec<usize> = self.grid.covered(&overlap.chunk).iter().map(Range::len).collect();
        let (first, axes) = overlap.in_chunk(&shape, self.grid.size);
        copy_box(&decoded[first..], &mut packed[overlap.in_packed..], &axes, self.grid.size);
    }

    fn cached(&self, slot: &mut Option<Arc<Vec<u8>>>, chunk: &[usize]) -> Result<Arc<Vec<u8>>> {
        let decoded = slot.take().map_or_else(|| self.decode(chunk).map(Arc::new), Ok)?;
        Ok(Arc::clone(slot.insert(decoded)))
    }
}

impl Store for Reader {
    fn read(&self, request: Request<'_>, packed: &mut [u8]) -> Result<()> {
        let (overlaps, mut busy) = (self.grid.overlaps(request), Vec::new());
        for overlap in &overlaps {
            if overlap.is_whole(&self.grid) {
                self.unpack(overlap, &self.decode(&overlap.chunk)?, packed);
                continue;
            }
            // A thread passes over what another is decoding. So threads that need the same chunks
            // share the work.
            let entry = self.cache.entry(&overlap.chunk, overlaps.len());
            let decoded =
                entry.try_lock().ok().map(|mut slot| self.cached(&mut slot, &overlap.chunk));
            match decoded {
                Some(decoded) => self.unpack(overlap, &decoded?, packed),
                None => busy.push((overlap, entry)),
            }
        }
        for (overlap, entry) in busy {
            let decoded = self.cached(&mut lock(&entry), &overlap.chunk)?;
            self.unpack(overlap, &decoded, packed);
        }
        Ok(())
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

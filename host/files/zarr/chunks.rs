//! Finds the file that holds each chunk of an array, and decodes the chunk's elements.
//!
//! In this folder a *chunk* is one of Zarr's stored chunks, not a job's chunk. A *shard* is a file
//! that holds several chunks.

use super::chunk_type::ChunkType;
use super::codecs::{Codecs, Sharding};
use super::location::{FilePart, Location};
use super::metadata::{damaged, dtype_in};
use super::shard::ShardLayout;
use crate::files::archive::Archive;
use crate::files::chunked::{Addresses, ChunkGrid};
use crate::files::dtype::Dtype;
use crate::sync::lock;
use crate::{Error, Result};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::io;
use std::num::NonZeroU64;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};
use zarrs::array::{Array, ArrayCreateError, ArrayError, ArrayMetadata};

/// An encoded chunk may be this much larger than its codecs need, for example because of a name in
/// a gzip header.
const SLACK: usize = 64 << 10;
/// The decoded indices of shards are all forgotten once they have this many bytes.
const MOST_INDEX_BYTES: usize = 16 << 20;

pub(super) struct Chunks {
    pub location: Location,
    pub dtype: Dtype,
    /// The grid of chunks. In a sharded array, these are the inner chunks of the shards.
    pub grid: ChunkGrid,
    /// The array as `zarrs` sees it, without its codecs. It gives the names of the files.
    array: Array<()>,
    /// The codecs of a whole file.
    codecs: Codecs,
    /// The number of chunks that one file holds along each axis.
    in_file: Vec<usize>,
    /// The decoded indices of shards, by the numbers of their files.
    indices: Mutex<FxHashMap<usize, Arc<Vec<u8>>>>,
}

/// Has `zarrs` check all of the metadata but the codecs.
fn without_codecs(metadata: &Value, dtype: Dtype, name: &Path) -> Result<Array<()>> {
    if metadata["chunk_grid"]["name"].as_str().is_some_and(|kind: &str| kind != "regular") {
        return Err(damaged(name, "its chunks differ in shape"));
    }
    let mut metadata: Value = metadata.clone();
    if metadata["zarr_format"] == 2 {
        (metadata["filters"], metadata["compressor"]) = (Value::Null, Value::Null);
        // Without a fill value, zarr-python reads a missing chunk as zeroes.
        if metadata["fill_value"].is_null() && dtype.is_complex() {
            metadata["fill_value"] = json!([0.0, 0.0]);
        }
    } else {
        metadata["codecs"] = json!([{"name": "bytes", "configuration": {"endian": "little"}}]);
    }
    let metadata: ArrayMetadata =
        serde_json::from_value(metadata).map_err(|how: serde_json::Error| damaged(name, how))?;
    if matches!(&metadata, ArrayMetadata::V3(v3) if v3.additional_fields.values().any(|field| field.must_understand()))
    {
        return Err(damaged(name, "they need an extension"));
    }
    Array::new_with_metadata(Arc::new(()), "/", metadata)
        .map_err(|how: ArrayCreateError| damaged(name, how))
}

impl Chunks {
    pub fn new(location: Location, metadata: &Value, name: &Path) -> Result<Self> {
        let dtype: Dtype =
            dtype_in(metadata).map_err(|problem: String| Error::file(name, problem))?;
        let array: Array<()> = without_codecs(metadata, dtype, name)?;
        let shape: Vec<usize> = array.shape().iter().map(|&len: &u64| len as usize).collect();
        Addresses::new(&shape, dtype.size(), name)?;
        let outer: Vec<usize> = (array.chunk_shape(&vec![0; shape.len()]))
            .map_err(|how: ArrayError| damaged(name, how))?
            .iter()
            .map(|len: &NonZeroU64| len.get() as usize)
            .collect();
        let file: ChunkType =
            ChunkType { shape: outer, dtype, fill: array.fill_value().as_ne_bytes().into() };
        let codecs: Codecs =
            Codecs::of_array(metadata, file.clone()).map_err(|how: String| damaged(name, how))?;
        let (chunk, in_file): (Vec<usize>, Vec<usize>) = match codecs.only_sharding() {
            Some(Sharding { layout, .. }) => (layout.chunk.clone(), layout.counts.clone()),
            None => (file.shape, vec![1; shape.len()]),
        };
        let grid: ChunkGrid = ChunkGrid::new(name, (&shape, dtype), chunk, file.fill)?;
        Ok(Self { location, dtype, grid, array, codecs, in_file, indices: Mutex::default() })
    }

    pub fn codec_names(&self) -> Vec<String> {
        self.codecs.names.clone()
    }

    /// Returns the number of files that the array has if none is missing.
    pub fn files(&self) -> usize {
        (0..self.in_file.len()).map(|axis: usize| self.files_along(axis)).product()
    }

    /// Returns the number of files along an axis.
    fn files_along(&self, axis: usize) -> usize {
        self.grid.addresses.shape[axis].div_ceil(self.grid.chunk[axis]).div_ceil(self.in_file[axis])
    }

    /// Returns the row-major number of the file that holds a chunk.
    pub fn file_of(&self, chunk: &[usize]) -> usize {
        (0..chunk.len()).fold(0, |number: usize, axis: usize| {
            number * self.files_along(axis) + chunk[axis] / self.in_file[axis]
        })
    }

    /// Returns the key of the file whose row-major number is `file`.
    pub fn key_of(&self, mut file: usize) -> String {
        let mut place: Vec<u64> = vec![0; self.in_file.len()];
        for (axis, index) in place.iter_mut().enumerate().rev() {
            *index = (file % self.files_along(axis)) as u64;
            file /= self.files_along(axis);
        }
        self.array.chunk_key(&place).as_str().into()
    }

    /// Returns a whole chunk's elements in row-major order, or `None` if the chunk is missing.
    pub fn decode(&self, chunk: &[usize]) -> io::Result<Option<Vec<u8>>> {
        let number: usize = self.file_of(chunk);
        let key: String = self.key_of(number);
        let most = |codecs: &Codecs| codecs.encoded.most.saturating_add(SLACK);
        let missing =
            || self.location.archive().map_or(Ok(()), Archive::check_names).map(|()| None);
        let Some(sharding) = self.codecs.only_sharding() else {
            let bytes: Option<Vec<u8>> = self.location.read(&key, most(&self.codecs))?;
            return bytes
                .map_or_else(missing, |bytes: Vec<u8>| self.codecs.decode(bytes).map(Some));
        };
        let Some(shard): Option<FilePart> = self.location.open(&key)? else { return missing() };
        let decode =
            |range: Range<u64>, codecs: &Codecs| codecs.decode(shard.read(range, most(codecs))?);
        let known: Option<Arc<Vec<u8>>> = lock(&self.indices).get(&number).cloned();
        let index: Arc<Vec<u8>> = match known {
            Some(index) => index,
            None => {
                let index: Arc<Vec<u8>> =
                    Arc::new(decode(sharding.index_range(shard.len)?, &sharding.index_codecs)?);
                let indices: &mut FxHashMap<usize, Arc<Vec<u8>>> = &mut lock(&self.indices);
                if indices.len() * index.len() >= MOST_INDEX_BYTES {
                    indices.clear();
                }
                indices.insert(number, Arc::clone(&index));
                index
            }
        };
        let in_shard: usize = (chunk.iter().zip(&self.in_file))
            .fold(0, |number: usize, (place, count)| number * count + place % count);
        let range: Option<Range<u64>> = ShardLayout::chunk_range(&index, in_shard, shard.len)?;
        range.map(|range: Range<u64>| decode(range, &sharding.codecs)).transpose()
    }
}

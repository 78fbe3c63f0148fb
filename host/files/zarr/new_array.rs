//! The metadata of an array that ndstream writes: little-endian chunks, compressed by Zstandard, with a checksum.

use super::attributes::DIMENSIONS;
use super::metadata::Version;
use crate::files::chunked::{ChunkGrid, row_major_chunk};
use crate::files::dtype::Dtype;
use crate::files::output::options::SaveOptions;
use crate::{Error, Result};
use serde_json::{Map, Value, json};
use std::path::Path;
use std::sync::Arc;
use zarrs::array::codec::{Crc32cCodec, ZstdCodec};
use zarrs::array::{ArrayBuilder, ArrayCreateError, ArrayMetadataV3, FillValue};

/// The most bytes in a Zarr chunk, unless the user chooses. A job's chunks have this size too.
const CHUNK_BYTES: usize = 2 << 20;
/// The quickest of the usual compression levels. Arrays of numbers gain little from a higher one.
pub(super) const ZSTD_LEVEL: i32 = 1;

/// The metadata files of an array or a group, each with its name.
pub(super) type MetadataFiles = Vec<(&'static str, Value)>;

pub(super) struct NewArray {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub options: SaveOptions,
    /// The contents of `zarr.json` or `.zarray`, without attributes and names.
    metadata: Value,
}

impl NewArray {
    /// If several ranks write the array, each will take about `rows_per_writer` rows of the first axis.
    pub fn new(
        path: &Path,
        (dtype, shape): (Dtype, &[usize]),
        options: &SaveOptions,
        version: Version,
        rows_per_writer: usize,
    ) -> Result<Self> {
        if dtype == Dtype::Bf16 {
            return Err(Error::file(
                path,
                "zarr-python has no bfloat16; cast the array to float32",
            ));
        }
        options.check(shape)?;
        let chunk: Vec<usize> = match &options.chunks {
            Some(chosen) => {
                chosen.iter().zip(shape).map(|(&side, &len)| side.min(len.max(1))).collect()
            }
            None => {
                let mut share: Vec<usize> = shape.into();
                share
                    .iter_mut()
                    .take(1)
                    .for_each(|rows: &mut usize| *rows = rows_per_writer.min(*rows));
                row_major_chunk(&share, CHUNK_BYTES / dtype.size())
            }
        };
        let zero: Vec<u8> = vec![0; dtype.size()];
        ChunkGrid::new(path, (shape, dtype), chunk.clone(), zero.clone())?;
        let metadata: Value = match version {
            // xarray would take any fill value for a mask, so there is none, and every chunk is written.
            Version::Two => json!({
                "zarr_format": 2, "shape": shape, "chunks": chunk, "order": "C", "fill_value": null,
                "dtype": format!("{}{}", if dtype.size() == 1 { '|' } else { '<' }, dtype.code()),
                "filters": null, "compressor": {"id": "zstd", "level": ZSTD_LEVEL},
            }),
            Version::Three => {
                let [shape, chunk]: [Vec<u64>; 2] = [shape, &chunk].map(|lengths: &[usize]| {
                    lengths.iter().map(|&len: &usize| len as u64).collect()
                });
                let metadata: ArrayMetadataV3 =
                    ArrayBuilder::new(shape, chunk, format!("\"{dtype}\""), FillValue::new(zero))
                        .bytes_to_bytes_codecs(vec![
                            Arc::new(ZstdCodec::new(ZSTD_LEVEL, false)),
                            Arc::new(Crc32cCodec::new()),
                        ])
                        .build_metadata()
                        .map_err(|how: ArrayCreateError| Error::file(path, how))?;
                serde_json::to_value(metadata).expect("metadata are JSON")
            }
        };
        Ok(Self { dtype, shape: shape.into(), options: options.clone(), metadata })
    }

    /// Returns the array's metadata files, with these attributes and this name for each axis.
    pub fn files(
        &self,
        mut attributes: Map<String, Value>,
        names: &[Option<String>],
    ) -> MetadataFiles {
        let mut metadata: Value = self.metadata.clone();
        if metadata["zarr_format"] == 2 {
            attributes.insert(DIMENSIONS.into(), json!(names));
            return vec![(".zarray", metadata), (".zattrs", attributes.into())];
        }
        if !attributes.is_empty() {
            metadata["attributes"] = attributes.into();
        }
        if names.iter().any(Option::is_some) {
            metadata["dimension_names"] = json!(names);
        }
        vec![("zarr.json", metadata)]
    }
}

//! The codecs, which turn a chunk's stored bytes into its elements as zarr-python does.
//!
//! A chunk is always decoded whole, so every checksum in it is compared. A codec that is not in
//! [`Codecs::codec_named`] is refused by its name.

use super::chunk_type::ChunkType;
use super::filters::{Filter, unpack_bits};
use super::metadata::counts_in;
use super::shard::ShardLayout;
use crate::files::chunked::{Compression, unshuffled, with_room, wrong_size, zeroed};
use crate::files::dtype::Dtype;
use crate::files::npy::descr;
use crate::job::copy_box;
use crate::runtime::memory::layout::row_major_strides;
use ndstream_kernels::builtin::movement::Axis;
use serde_json::{Value, json};
use std::io;
use std::ops::Range;

const CHECKSUM_BYTES: usize = 4;

enum Codec {
    /// The stored array has the shape `stored`, and its axis `k` is axis `order[k]` of the decoded
    /// array.
    Transpose {
        stored: Vec<usize>,
        order: Vec<usize>,
        size: usize,
    },
    Bytes {
        dtype: Dtype,
        is_swapped: bool,
    },
    Sharding(Box<Sharding>),
    Filter(Filter),
    /// `BitRound` only clears the last bits of floats, which need not be undone.
    Unchanged,
    PackBits,
    Shuffle {
        size: usize,
    },
    Compression(Compression),
    /// A checksum of 32 bits, in little-endian order, before or after the bytes.
    Checksum {
        of: fn(&[u8]) -> u32,
        is_at_start: bool,
    },
}

/// The number of bytes that pass between two codecs, which is either exact or an upper bound.
#[derive(Clone, Copy)]
pub(super) struct EncodedSize {
    pub most: usize,
    pub is_exact: bool,
}

/// A chain of codecs.
pub(super) struct Codecs {
    /// The codecs in the order of encoding, each with the size of the bytes that it decodes to.
    steps: Vec<(Codec, EncodedSize)>,
    /// Their names, without those of the codecs that only lay the elements out.
    pub names: Vec<String>,
    /// The size of the bytes that the whole chain encodes to.
    pub encoded: EncodedSize,
}

/// The sharding codec, which holds further codecs for the chunks and the index inside a shard.
pub(super) struct Sharding {
    pub layout: ShardLayout,
    /// The codecs of each inner chunk.
    pub codecs: Codecs,
    pub index_codecs: Codecs,
}

impl Sharding {
    fn parse(configuration: &Value, shard: ChunkType) -> Result<Self, String> {
        let layout: ShardLayout = ShardLayout::parse(configuration, shard)?;
        let index_codecs: Codecs =
            Codecs::of_list(&configuration["index_codecs"], layout.index_type())?;
        if !index_codecs.encoded.is_exact {
            return Err("the index of a shard is compressed".into());
        }
        let codecs: Codecs = Codecs::of_list(&configuration["codecs"], layout.chunk_type())?;
        Ok(Self { layout, codecs, index_codecs })
    }

    /// Returns the most bytes that a whole shard may have. It allows for as many unused bytes
    /// between the chunks as the chunks themselves take.
    fn most_bytes(&self) -> usize {
        let chunks: usize = self.layout.counts.iter().product();
        self.codecs
            .encoded
            .most
            .saturating_mul(2 * chunks)
            .saturating_add(self.index_codecs.encoded.most)
    }

    /// Returns where the index is in a shard of `len` bytes.
    pub fn index_range(&self, len: u64) -> io::Result<Range<u64>> {
        self.layout.index_range(self.index_codecs.encoded.most as u64, len)
    }

    /// Decodes a whole shard. This is needed when other codecs or shards surround the shard.
    fn decode(&self, shard: &[u8]) -> io::Result<Vec<u8>> {
        let decode_range = |codecs: &Codecs, range: Range<u64>| -> io::Result<Vec<u8>> {
            let mut copy: Vec<u8> = with_room((range.end - range.start) as usize)?;
            copy.extend_from_slice(&shard[range.start as usize..range.end as usize]);
            codecs.decode(copy)
        };
        let len: u64 = shard.len() as u64;
        let index: Vec<u8> = decode_range(&self.index_codecs, self.index_range(len)?)?;
        self.layout.assemble(&index, len, |range: Range<u64>| decode_range(&self.codecs, range))
    }
}

impl Codecs {
    /// Reads the codecs from the metadata of an array of either version. The error says what cannot
    /// be used.
    pub fn of_array(metadata: &Value, chunk: ChunkType) -> Result<Self, String> {
        let Some(code) = metadata["dtype"].as_str().filter(|_| metadata["zarr_format"] == 2) else {
            return Self::of_list(&metadata["codecs"], chunk);
        };
        let is_big: bool = descr::parse(code)?.1 != cfg!(target_endian = "big");
        let reversed: Vec<usize> = (0..chunk.shape.len()).rev().collect();
        let [transpose, bytes]: [Value; 2] = [
            json!({"id": "transpose", "order": reversed}),
            json!({"id": "bytes", "endian": if is_big { "big" } else { "little" }}),
        ];
        let all = (metadata["order"] == "F").then_some(&transpose).into_iter().chain([&bytes]);
        let all = all.chain(metadata["filters"].as_array().into_iter().flatten());
        let all =
            all.chain(Some(&metadata["compressor"]).filter(|codec: &&Value| !codec.is_null()));
        Self::new(all.map(|codec: &Value| (&codec["id"], codec)), chunk)
    }

    /// Reads a list of codecs as version 3 writes it.
    pub fn of_list(list: &Value, chunk: ChunkType) -> Result<Self, String> {
        let all = list
            .as_array()
            .into_iter()
            .flatten()
            .map(|codec: &Value| (codec.get("name").unwrap_or(codec), &codec["configuration"]));
        Self::new(all, chunk)
    }

    fn new<'a>(
        names_and_configurations: impl Iterator<Item = (&'a Value, &'a Value)>,
        mut chunk: ChunkType,
    ) -> Result<Self, String> {
        let encoded: EncodedSize = EncodedSize { most: chunk.bytes(), is_exact: true };
        let mut codecs: Self = Self { steps: Vec::new(), names: Vec::new(), encoded };
        for (name, configuration) in names_and_configurations {
            let name: &str = name.as_str().unwrap_or_default();
            let codec: Codec = codecs.codec_named(name, configuration, &mut chunk)?.ok_or_else(|| {
                format!("the codec {name:.40?} is not supported with these settings, or in this place")
            })?;
            let decoded: EncodedSize = codecs.encoded;
            codecs.encoded = codec.encoded_size(decoded);
            let short: &str = name.strip_prefix("numcodecs.").unwrap_or(name);
            match &codec {
                Codec::Bytes { .. } | Codec::Transpose { .. } => {}
                Codec::Sharding(inner) => {
                    codecs.names.extend([&inner.codecs.names[..], &["sharding".into()]].concat())
                }
                _ => codecs.names.push(short.into()),
            }
            codecs.steps.push((codec, decoded));
        }
        if codecs.gives_bytes() { Ok(codecs) } else { Err("they lack the codec \"bytes\"".into()) }
    }

    fn has(&self, is_wanted: fn(&Codec) -> bool) -> bool {
        self.steps.iter().any(|(codec, _): &(Codec, EncodedSize)| is_wanted(codec))
    }

    /// Whether the codecs so far have turned the array into bytes.
    fn gives_bytes(&self) -> bool {
        self.has(|codec: &Codec| matches!(codec, Codec::Bytes { .. } | Codec::Sharding(_)))
    }

    /// Parses the next codec of the chain, and changes `chunk` to the type that the codec encodes
    /// to. Returns `None` for a codec that is known, but cannot be used with these settings or in
    /// this place.
    fn codec_named(
        &self,
        name: &str,
        configuration: &Value,
        chunk: &mut ChunkType,
    ) -> Result<Option<Codec>, String> {
        let takes_bytes: bool = self.gives_bytes();
        // In version 3, zarr-python garbles the results of a filter unless that
        // meets row-major elements in the machine's byte order. So other combinations are refused.
        let is_filtered: bool = self.has(|codec: &Codec| matches!(codec, Codec::Filter(_)));
        let is_transposed: bool =
            self.has(|codec: &Codec| matches!(codec, Codec::Transpose { .. }));
        let compression = |kind: Compression| takes_bytes.then_some(Codec::Compression(kind));
        let checksum = |of: fn(&[u8]) -> u32, usual_place: &str| {
            let is_at_start: bool =
                configuration["location"].as_str().unwrap_or(usual_place) == "start";
            takes_bytes.then_some(Codec::Checksum { of, is_at_start })
        };
        Ok(match name.strip_prefix("numcodecs.").unwrap_or(name) {
            "transpose" | "bytes" | "sharding_indexed" if takes_bytes => None,
            "transpose" | "sharding_indexed" if is_filtered => None,
            "transpose" => transpose(configuration, chunk),
            "bytes" => {
                let is_swapped: Option<bool> = match configuration["endian"].as_str() {
                    _ if chunk.dtype.size() == 1 => Some(false),
                    Some("big") => Some(cfg!(target_endian = "little")),
                    Some("little") => Some(cfg!(target_endian = "big")),
                    _ => None,
                };
                is_swapped
                    .filter(|&is_swapped: &bool| !(is_swapped && is_filtered))
                    .map(|is_swapped: bool| Codec::Bytes { dtype: chunk.dtype, is_swapped })
            }
            "sharding_indexed" => {
                Some(Codec::Sharding(Box::new(Sharding::parse(configuration, chunk.clone())?)))
            }
            name @ ("astype" | "delta" | "fixedscaleoffset" | "quantize") => {
                match Filter::parse(name, configuration, chunk.dtype) {
                    Some(filter) if takes_bytes => Some(Codec::Filter(filter)),
                    Some(filter @ Filter { encoded: (stored, false), .. })
                        if filter.decoded == (chunk.dtype, false) && !is_transposed =>
                    {
                        chunk.dtype = stored;
                        Some(Codec::Filter(filter))
                    }
                    _ => None,
                }
            }
            "bitround" => Some(Codec::Unchanged),
            "packbits" if takes_bytes => Some(Codec::PackBits),
            "packbits" => (chunk.dtype == Dtype::Bool && !is_transposed).then(|| {
                *chunk = ChunkType {
                    shape: vec![1 + chunk.bytes().div_ceil(8)],
                    dtype: Dtype::U8,
                    fill: vec![0],
                };
                Codec::PackBits
            }),
            "shuffle" => (configuration["elementsize"].as_u64())
                .filter(|_| takes_bytes)
                .map(|size: u64| Codec::Shuffle { size: size.max(1) as usize }),
            "blosc" => compression(Compression::Blosc),
            "gzip" => compression(Compression::Gzip),
            "zlib" => compression(Compression::Zlib),
            "zstd" => compression(Compression::Zstd),
            "bz2" => compression(Compression::Bzip2),
            "lz4" => compression(Compression::Lz4),
            "lzma" => lzma(configuration).and_then(compression),
            "adler32" => checksum(|bytes: &[u8]| simd_adler32::adler32(&bytes), "start"),
            "crc32" => checksum(crc32fast::hash, "start"),
            "crc32c" => checksum(crc32c::crc32c, "end"),
            "fletcher32" => checksum(hdf5_core::fletcher32, "end"),
            _ => return Err(format!("the codec or filter {name:.40?} is not supported")),
        })
    }

    /// Returns the sharding codec if it is the only codec. Each chunk of a shard can then be read
    /// by itself.
    pub fn only_sharding(&self) -> Option<&Sharding> {
        if let [(Codec::Sharding(sharding), _)] = &self.steps[..] { Some(sharding) } else { None }
    }

    /// Decodes a whole chunk, and returns its elements in row-major order.
    pub fn decode(&self, mut bytes: Vec<u8>) -> io::Result<Vec<u8>> {
        for (codec, size) in self.steps.iter().rev() {
            bytes = codec.decode(bytes, size.most)?;
            if bytes.len() > size.most || (size.is_exact && bytes.len() < size.most) {
                return Err(wrong_size());
            }
        }
        Ok(bytes)
    }
}

fn transpose(configuration: &Value, chunk: &mut ChunkType) -> Option<Codec> {
    let order: Vec<usize> = counts_in(&configuration["order"])?;
    let rank: usize = chunk.shape.len();
    if order.len() != rank || !(0..rank).all(|axis: usize| order.contains(&axis)) {
        return None;
    }
    chunk.shape = order.iter().map(|&axis: &usize| chunk.shape[axis]).collect();
    Some(Codec::Transpose { stored: chunk.shape.clone(), order, size: chunk.dtype.size() })
}

/// Reads the settings of Python's `lzma` module, which names formats and filters by numbers.
fn lzma(configuration: &Value) -> Option<Compression> {
    const DELTA: u64 = 3;
    const LZMA2: u64 = 33;
    match (
        configuration["format"].as_u64().unwrap_or(1),
        configuration["filters"].as_array().map(Vec::as_slice),
    ) {
        (1, _) => Some(Compression::Xz),
        (2, _) => Some(Compression::Lzma),
        (3, Some([only])) if only["id"] == LZMA2 => Some(Compression::RawLzma2 { delta: None }),
        (3, Some([first, last])) if first["id"] == DELTA && last["id"] == LZMA2 => {
            let distance: u64 = first["dist"].as_u64().unwrap_or(1);
            (1..=256)
                .contains(&distance)
                .then_some(Compression::RawLzma2 { delta: Some(distance as usize) })
        }
        _ => None,
    }
}

impl Codec {
    fn encoded_size(&self, decoded: EncodedSize) -> EncodedSize {
        let most: usize = decoded.most;
        match self {
            Self::Transpose { .. }
            | Self::Bytes { .. }
            | Self::Shuffle { .. }
            | Self::Unchanged => decoded,
            Self::PackBits => EncodedSize { most: 1 + most.div_ceil(8), ..decoded },
            Self::Sharding(sharding) => {
                EncodedSize { most: sharding.most_bytes(), is_exact: false }
            }
            Self::Filter(Filter { decoded: (from, _), encoded: (to, _), .. }) => {
                EncodedSize { most: (most / from.size()).saturating_mul(to.size()), ..decoded }
            }
            Self::Compression(_) => EncodedSize { most: Compression::bound(most), is_exact: false },
            Self::Checksum { .. } => {
                EncodedSize { most: most.saturating_add(CHECKSUM_BYTES), ..decoded }
            }
        }
    }

    fn decode(&self, mut bytes: Vec<u8>, most: usize) -> io::Result<Vec<u8>> {
        match *self {
            Self::Transpose { ref stored, ref order, size } => {
                let mut decoded: Vec<usize> = stored.clone();
                order
                    .iter()
                    .zip(stored)
                    .for_each(|(&axis, &len): (&usize, &usize)| decoded[axis] = len);
                let (from, to): (Vec<isize>, Vec<isize>) =
                    (row_major_strides(stored, size), row_major_strides(&decoded, size));
                let mut axes: Vec<Axis> = (0..order.len())
                    .map(|k: usize| Axis { len: stored[k], from: from[k], to: to[order[k]] })
                    .filter(|axis: &Axis| axis.len > 1)
                    .collect();
                axes.sort_by_key(|axis: &Axis| axis.to);
                let mut moved: Vec<u8> = zeroed(bytes.len())?;
                copy_box(&bytes, &mut moved, &axes, size);
                Ok(moved)
            }
            Self::Bytes { dtype, is_swapped } => {
                dtype.make_valid(&mut bytes, is_swapped);
                Ok(bytes)
            }
            Self::Sharding(ref sharding) => sharding.decode(&bytes),
            Self::Filter(ref filter) => filter.decode(bytes),
            Self::Unchanged => Ok(bytes),
            Self::PackBits => unpack_bits(&bytes),
            Self::Shuffle { size } if bytes.len().is_multiple_of(size) => unshuffled(&bytes, size),
            Self::Shuffle { .. } => Err(wrong_size()),
            Self::Compression(compression) => compression.decompress(&bytes, most),
            Self::Checksum { of, is_at_start } => {
                let len: usize = bytes.len().checked_sub(CHECKSUM_BYTES).ok_or_else(wrong_size)?;
                let at: usize = if is_at_start { 0 } else { len };
                let checksum: Vec<u8> = bytes.drain(at..at + CHECKSUM_BYTES).collect();
                if checksum != of(&bytes).to_le_bytes() {
                    return Err(io::Error::other("its checksum is wrong"));
                }
                Ok(bytes)
            }
        }
    }
}

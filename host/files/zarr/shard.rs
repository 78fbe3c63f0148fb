//! The layout of a shard, which is one file with several encoded chunks and an index that says
//! where each chunk is.

use super::chunk_type::ChunkType;
use super::metadata::counts_in;
use crate::files::chunked::{wrong_size, zeroed};
use crate::files::dtype::Dtype;
use crate::job::copy_box;
use crate::runtime::memory::layout::row_major_strides;
use ndstream_kernels::builtin::movement::Axis;
use serde_json::Value;
use std::io;
use std::ops::Range;

const MOST_CHUNKS: usize = 1 << 24;
/// The index has an offset and a length for each chunk. For a missing chunk, both have this value.
const MISSING: u64 = u64::MAX;

pub(super) struct ShardLayout {
    shard: ChunkType,
    /// The shape of an inner chunk.
    pub chunk: Vec<usize>,
    /// The number of inner chunks along each axis of a shard.
    pub counts: Vec<usize>,
    is_index_at_start: bool,
}

impl ShardLayout {
    pub fn parse(configuration: &Value, shard: ChunkType) -> Result<Self, String> {
        let divides = |chunk: &Vec<usize>| {
            chunk.len() == shard.shape.len()
                && shard
                    .shape
                    .iter()
                    .zip(chunk)
                    .all(|(len, &side): (&usize, &usize)| len.is_multiple_of(side))
        };
        let chunk: Vec<usize> = (counts_in(&configuration["chunk_shape"]).filter(divides))
            .ok_or("its chunks do not divide its shards")?;
        let counts: Vec<usize> = shard
            .shape
            .iter()
            .zip(&chunk)
            .map(|(len, side): (&usize, &usize)| len / side)
            .collect();
        if counts.iter().copied().fold(1, usize::saturating_mul) > MOST_CHUNKS {
            return Err("a shard has over 2^24 chunks".into());
        }
        let is_index_at_start: bool = configuration["index_location"] == "start";
        Ok(Self { shard, chunk, counts, is_index_at_start })
    }

    /// Returns the type of the decoded index, which is itself an array.
    pub fn index_type(&self) -> ChunkType {
        ChunkType {
            shape: [&self.counts[..], &[2]].concat(),
            dtype: Dtype::U64,
            fill: MISSING.to_ne_bytes().into(),
        }
    }

    /// Returns the type of a decoded inner chunk.
    pub fn chunk_type(&self) -> ChunkType {
        ChunkType { shape: self.chunk.clone(), ..self.shard.clone() }
    }

    /// Returns where an encoded index of `bytes` bytes is in a shard of `len` bytes.
    pub fn index_range(&self, bytes: u64, len: u64) -> io::Result<Range<u64>> {
        let rest: u64 = len.checked_sub(bytes).ok_or_else(wrong_size)?;
        Ok(if self.is_index_at_start { 0..bytes } else { rest..len })
    }

    /// Looks up the byte range of the chunk with this row-major `number` in the decoded `index` of
    /// a shard of `len` bytes. Returns `None` if the chunk is missing.
    pub fn chunk_range(index: &[u8], number: usize, len: u64) -> io::Result<Option<Range<u64>>> {
        let [offset, bytes]: [u64; 2] = bytemuck::pod_read_unaligned(&index[16 * number..][..16]);
        match offset.checked_add(bytes) {
            _ if [offset, bytes] == [MISSING; 2] => Ok(None),
            Some(end) if end <= len => Ok(Some(offset..end)),
            _ => Err(io::Error::other("its shard's index points past the shard's end")),
        }
    }

    /// Returns the elements of a whole shard of `len` bytes. `decode_chunk` decodes the chunk in a
    /// byte range that the decoded `index` lists.
    pub fn assemble(
        &self,
        index: &[u8],
        len: u64,
        decode_chunk: impl Fn(Range<u64>) -> io::Result<Vec<u8>>,
    ) -> io::Result<Vec<u8>> {
        let size: usize = self.shard.dtype.size();
        let (from, to): (Vec<isize>, Vec<isize>) =
            (row_major_strides(&self.chunk, size), row_major_strides(&self.shard.shape, size));
        let mut elements: Vec<u8> = zeroed(self.shard.bytes())?;
        for number in 0..self.counts.iter().product() {
            let decoded: Option<Vec<u8>> =
                Self::chunk_range(index, number, len)?.map(&decode_chunk).transpose()?;
            let (mut axes, mut first, mut rest): (Vec<Axis>, usize, usize) =
                (Vec::new(), 0, number);
            for (axis, &len) in self.chunk.iter().enumerate().rev() {
                first += rest % self.counts[axis] * len * to[axis] as usize;
                rest /= self.counts[axis];
                let from: isize = if decoded.is_some() { from[axis] } else { 0 };
                axes.extend((len > 1).then_some(Axis { len, from, to: to[axis] }));
            }
            copy_box(
                decoded.as_ref().unwrap_or(&self.shard.fill),
                &mut elements[first..],
                &axes,
                size,
            );
        }
        Ok(elements)
    }
}

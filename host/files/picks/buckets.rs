//! Sorts records of one length into buckets by their keys, through a temporary file if memory cannot hold them.
//!
//! Each bucket fills a *block* in memory, and then appends that to the file. A block ends with the place of the
//! bucket's block before it, so memory holds no list that grows with the records. If memory has no room for a block
//! of each bucket, neighbouring buckets share one, and their records are sorted again when they are read.

use crate::Result;
use crate::files::flat::FlatStore;
use crate::job::{Request, Store};
use std::ops::Range;

/// A block has at least these bytes, so that the file is written and read in long runs.
const LEAST_BLOCK: usize = 8 << 10;

/// The offset and the length of a block in the file. A length of 0 stands for no block.
type Link = [usize; 2];

/// What a set of buckets is for.
#[derive(Clone)]
pub(super) struct Sorting {
    /// The range that holds all keys.
    pub keys: Range<usize>,
    /// How many keys each bucket has.
    pub keys_in_bucket: usize,
    /// The bytes that follow the key in each record.
    pub payload: usize,
    /// The bytes that all blocks may take in memory.
    pub memory: usize,
}

/// Returns the bytes that hold any number below `end`.
pub(super) fn width_for(end: usize) -> usize {
    (end.max(1).ilog2() / 8 + 1) as usize
}

/// Returns the number whose lowest bytes these are, in little-endian order.
pub(super) fn number_in(bytes: &[u8]) -> usize {
    let mut all: [u8; 8] = [0; 8];
    all[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(all) as usize
}

impl Sorting {
    fn record_bytes(&self) -> usize {
        width_for(self.keys.end) + self.payload
    }

    /// Returns how many keys share a block.
    fn keys_in_block(&self) -> usize {
        // A record that fills a block by itself never waits in memory.
        if self.record_bytes() >= LEAST_BLOCK {
            return self.keys_in_bucket;
        }
        let buckets: usize = self.keys.len().div_ceil(self.keys_in_bucket);
        self.keys_in_bucket * buckets.div_ceil((self.memory / LEAST_BLOCK).max(2))
    }

    /// Returns about how many bytes go through temporary files for so many `records`, if their keys are spread evenly.
    pub fn spilled_bytes(&self, records: usize) -> usize {
        let (bytes, shared): (usize, usize) =
            (records.saturating_mul(self.record_bytes()), self.keys_in_block());
        if bytes <= self.memory {
            return 0;
        } else if shared == self.keys_in_bucket {
            // The buckets fill their blocks at the same pace, and what is left in their last blocks stays in memory.
            return bytes - bytes % self.memory.max(1);
        }
        let groups: usize = self.keys.len().div_ceil(shared);
        let last: Self = Self { keys: self.keys.end - shared..self.keys.end, ..self.clone() };
        bytes.saturating_add(last.spilled_bytes(records / groups).saturating_mul(groups))
    }
}

pub(super) struct Buckets {
    sorting: Sorting,
    key_bytes: usize,
    keys_in_block: usize,
    /// The bytes at which a block is full.
    full: usize,
    /// The block that each bucket is filling, and the one that it wrote last.
    blocks: Vec<(Vec<u8>, Link)>,
    file: Option<FlatStore>,
    file_len: usize,
}

/// The records of one bucket.
pub(super) struct Bucket<'a> {
    pub keys: Range<usize>,
    owner: &'a Buckets,
    number: usize,
}

impl Buckets {
    pub fn new(sorting: Sorting) -> Self {
        let keys_in_block: usize = sorting.keys_in_block();
        let count: usize = sorting.keys.len().div_ceil(keys_in_block);
        Self {
            key_bytes: width_for(sorting.keys.end),
            keys_in_block,
            full: (sorting.memory / count).max(1).next_multiple_of(sorting.record_bytes()),
            blocks: vec![Default::default(); count],
            file: None,
            file_len: 0,
            sorting,
        }
    }

    pub fn push(&mut self, key: usize, payload: &[u8]) -> Result<()> {
        let number: usize = (key - self.sorting.keys.start) / self.keys_in_block;
        let block: &mut Vec<u8> = &mut self.blocks[number].0;
        if block.is_empty() {
            block.reserve_exact(self.full + size_of::<Link>());
        }
        block.extend_from_slice(&(key as u64).to_le_bytes()[..self.key_bytes]);
        block.extend_from_slice(payload);
        if block.len() < self.full { Ok(()) } else { self.write_block(number) }
    }

    fn write_block(&mut self, number: usize) -> Result<()> {
        let file: &FlatStore = match &mut self.file {
            Some(file) => file,
            none => none.insert(FlatStore::nameless(&std::env::temp_dir())?),
        };
        let (mut block, before): (Vec<u8>, Link) = std::mem::take(&mut self.blocks[number]);
        block.extend_from_slice(bytemuck::bytes_of(&before));
        let (first, size): (usize, usize) = (self.file_len, block.len());
        (self.blocks[number].1, self.file_len) = ([first, size], first + size);
        file.write(Request { first, axes: &[], size }, &block)
    }

    /// Calls `visit` for each bucket that has any records, in the order of their keys.
    pub fn drain(mut self, visit: &mut dyn FnMut(Bucket<'_>) -> Result<()>) -> Result<()> {
        let is_shared: bool = self.keys_in_block > self.sorting.keys_in_bucket;
        for number in 0..self.blocks.len() {
            // The next round of sorting needs the memory.
            if is_shared && self.file.is_some() && !self.blocks[number].0.is_empty() {
                self.write_block(number)?;
            }
        }
        for (number, (block, [_, written])) in self.blocks.iter().enumerate() {
            if block.is_empty() && *written == 0 {
                continue;
            }
            let first: usize = self.sorting.keys.start + number * self.keys_in_block;
            let keys: Range<usize> = first..self.sorting.keys.end.min(first + self.keys_in_block);
            let bucket: Bucket<'_> = Bucket { keys: keys.clone(), owner: &self, number };
            if !is_shared {
                visit(bucket)?;
                continue;
            }
            let mut finer: Self = Self::new(Sorting { keys, ..self.sorting.clone() });
            bucket.for_each(|key: usize, payload: &[u8]| finer.push(key, payload))?;
            finer.drain(visit)?;
        }
        Ok(())
    }
}

impl Bucket<'_> {
    /// Calls `visit` with the key and the payload of each record, in any order.
    pub fn for_each(&self, mut visit: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
        let Buckets { sorting, key_bytes, blocks, file, .. } = self.owner;
        let mut visit_all = |records: &[u8]| {
            records.chunks_exact(sorting.record_bytes()).try_for_each(|record: &[u8]| {
                visit(number_in(&record[..*key_bytes]), &record[*key_bytes..])
            })
        };
        visit_all(&blocks[self.number].0)?;
        let (mut link, mut block): (Link, Vec<u8>) = (blocks[self.number].1, Vec::new());
        while let (Some(file), [first, size @ (1..)]) = (file, link) {
            block.resize(size, 0);
            file.read(Request { first, axes: &[], size }, &mut block)?;
            let (records, before): (&[u8], &[u8]) = block.split_at(size - size_of::<Link>());
            visit_all(records)?;
            link = bytemuck::pod_read_unaligned(before);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_record_comes_back_in_its_bucket() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let (end, payload) = (random.usize(1..70_000), [0, 3, 9000][random.usize(..3)]);
            let keys_in_bucket = random.usize(end / 300 + 1..=end.min(end / 10 + 1));
            let memory = 1 << random.usize(4..18);
            let mut buckets =
                Buckets::new(Sorting { keys: 0..end, keys_in_bucket, payload, memory });
            let mut expected = Vec::from_iter(
                (0..random.usize(..300))
                    .map(|_| (random.usize(..end), vec![random.u8(..); payload])),
            );
            expected.iter().for_each(|(key, payload)| buckets.push(*key, payload).unwrap());
            let mut found = Vec::new();
            let mut visit = |bucket: Bucket<'_>| {
                let first = bucket.keys.start / keys_in_bucket * keys_in_bucket;
                assert_eq!(bucket.keys, first..end.min(first + keys_in_bucket));
                bucket.for_each(|key, payload| {
                    assert!(bucket.keys.contains(&key));
                    found.push((key, payload.to_vec()));
                    Ok(())
                })
            };
            buckets.drain(&mut visit).unwrap();
            found.sort();
            expected.sort();
            assert!(found == expected);
        }
    }
}

//! The CRC-32 of a stored member, put together from the reads that a job makes anyway.
//!
//! The checksums of two adjacent runs of bytes can be combined into the checksum of both. So
//! threads may read in any order, and only the bytes that no thread has read need reading at the
//! end.

use super::BLOCK;
use crate::files::position::Positioned;
use crate::files::workers::on_all_cores;
use crate::sync::lock;
use crc32fast::Hasher;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

/// Reads shorter than this are not recorded, and are repeated at the end, because many scattered
/// runs would take much memory.
const LEAST_RUN: usize = 16 << 10;

/// A member of an archive that adds each read to its checksum.
pub(super) struct Checksummed {
    file: Arc<File>,
    /// The member's byte range in the file.
    member: Range<u64>,
    runs: Mutex<Runs>,
    /// The lock that lets only one thread at a time read the missing bytes.
    finishing: Mutex<()>,
}

/// The end and the checksum of each run of bytes, by the run's start. Runs neither overlap nor
/// touch.
#[derive(Default)]
struct Runs(BTreeMap<u64, (u64, Hasher)>);

impl Runs {
    /// The parts of `range` that no run covers.
    fn gaps(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let mut gaps: Vec<Range<u64>> = Vec::new();
        let mut end: u64 = range.end;
        for (&run_start, &(run_end, _)) in self.0.range(..range.end).rev() {
            if run_end <= range.start {
                break;
            }
            gaps.push(run_end..end);
            end = run_start;
        }
        gaps.push(range.start..end);
        gaps.retain(|gap: &Range<u64>| !gap.is_empty());
        gaps.reverse();
        gaps
    }

    /// Adds a run, unless another thread has covered some of it meanwhile.
    fn add(&mut self, range: Range<u64>, mut checksum: Hasher) {
        if self.gaps(range.clone()).first() != Some(&range) {
            return;
        }
        let mut end: u64 = range.end;
        if let Some((next_end, next)) = self.0.remove(&end) {
            checksum.combine(&next);
            end = next_end;
        }
        match self.0.range_mut(..range.start).next_back() {
            Some((_, (last_end, last))) if *last_end == range.start => {
                last.combine(&checksum);
                *last_end = end;
            }
            _ => _ = self.0.insert(range.start, (end, checksum)),
        }
    }
}

impl Checksummed {
    pub fn new(file: Arc<File>, member: Range<u64>) -> Self {
        Self { file, member, runs: Mutex::default(), finishing: Mutex::default() }
    }

    /// Adds the `bytes` at `offset` to the checksum, except for any that it covers already.
    fn note(&self, offset: u64, bytes: &[u8]) {
        let gaps: Vec<Range<u64>> = lock(&self.runs).gaps(offset..offset + bytes.len() as u64);
        for gap in gaps {
            let mut checksum: Hasher = Hasher::new();
            checksum.update(&bytes[(gap.start - offset) as usize..(gap.end - offset) as usize]);
            lock(&self.runs).add(gap, checksum);
        }
    }

    /// Reads whatever has not been read, and returns the checksum of the whole member.
    pub fn finish(&self) -> io::Result<u32> {
        let _turn: MutexGuard<'_, ()> = lock(&self.finishing);
        // This is a loop, because `Runs::add` drops a block if a job has read some of it at the
        // same time.
        loop {
            let runs: MutexGuard<'_, Runs> = lock(&self.runs);
            let gaps: Vec<Range<u64>> = runs.gaps(self.member.clone());
            if gaps.is_empty() {
                return Ok(runs
                    .0
                    .get(&self.member.start)
                    .map_or(0, |(_, all): &(u64, Hasher)| all.clone().finalize()));
            }
            drop(runs);
            let cut = |Range { start, end }: Range<u64>| {
                (start..end).step_by(BLOCK).map(move |at: u64| at..end.min(at + BLOCK as u64))
            };
            let blocks: Vec<Range<u64>> = gaps.into_iter().flat_map(cut).collect();
            on_all_cores(blocks.into_iter(), |block: Range<u64>, bytes: &mut Vec<u8>| {
                bytes.resize((block.end - block.start) as usize, 0);
                self.file.read_bytes(block.start, bytes).map(|()| self.note(block.start, bytes))
            })?;
        }
    }
}

impl Positioned for Checksummed {
    fn read_bytes(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.file.read_bytes(offset, bytes)?;
        if bytes.len() >= LEAST_RUN {
            self.note(offset, bytes);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_in_any_order_and_with_any_overlap_give_the_checksum_of_the_whole() {
        let (mut rng, mut data) = (fastrand::Rng::with_seed(1), vec![0; 1_500_000]);
        rng.fill(&mut data);
        let file = Arc::new(tempfile::tempfile().unwrap());
        file.write_bytes(0, &data).unwrap();
        for reads in [0, 1, 5, 40, 200] {
            let member = Checksummed::new(Arc::clone(&file), 77..1_400_000);
            for _ in 0..reads {
                let mut bytes = vec![0; rng.usize(..100_000)];
                member
                    .read_bytes(rng.u64(77..=1_400_000 - bytes.len() as u64), &mut bytes)
                    .unwrap();
            }
            assert_eq!(member.finish().unwrap(), crc32fast::hash(&data[77..1_400_000]));
        }
    }

    #[test]
    fn what_a_job_has_read_is_not_read_again() {
        let (file, mut data) = (Arc::new(tempfile::tempfile().unwrap()), vec![0; 4 * LEAST_RUN]);
        fastrand::Rng::with_seed(2).fill(&mut data);
        file.write_bytes(0, &data).unwrap();
        let member = Checksummed::new(Arc::clone(&file), 0..data.len() as u64);
        for run in [2, 0, 3, 1] {
            member.read_bytes(run * LEAST_RUN as u64, &mut [0; LEAST_RUN]).unwrap();
        }
        file.set_len(0).unwrap();
        assert_eq!(member.finish().unwrap(), crc32fast::hash(&data));
    }
}

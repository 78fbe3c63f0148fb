//! One rank's part of a file that all ranks write.
//!
//! An NFS client may write a whole cached page back when only some of it has changed. If two
//! machines wrote parts of one page, one machine could undo the other's work. A rank therefore
//! writes only the blocks that lie wholly in its part. It keeps the two ends of its part in memory,
//! and finally rank 0 writes the ends of all ranks.

use crate::files::position::Positioned;
use crate::ranks::Ranks;
use crate::sync::lock;
use std::fs::File;
use std::io;
use std::iter::{empty, once};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

/// The size of a block. It is a multiple of any page size, and of the groups of pages that Linux
/// caches as one on x86.
const BLOCK: u64 = 2 << 20;

pub(in crate::files) struct RankPart {
    file: Arc<File>,
    /// The whole blocks in this rank's part.
    middle: Range<u64>,
    /// The bytes of the part that come before the whole blocks, and the bytes that come after them.
    ends: [End; 2],
}

struct End {
    range: Range<u64>,
    bytes: Mutex<Vec<u8>>,
}

impl RankPart {
    /// Gives access to the byte range `part` of `file`. No other bytes may be read or written.
    pub fn new(file: Arc<File>, part: Range<u64>) -> Self {
        let start: u64 = part.start.next_multiple_of(BLOCK).min(part.end);
        let end: u64 = (part.end - part.end % BLOCK).max(start);
        let ends: [End; 2] = [part.start..start, end..part.end].map(|range: Range<u64>| End {
            bytes: Mutex::new(vec![0; (range.end - range.start) as usize]),
            range,
        });
        Self { file, middle: start..end, ends }
    }

    pub fn file(&self) -> Arc<File> {
        Arc::clone(&self.file)
    }

    /// Brings this rank's part to the disk. All ranks must call this together, and each takes part
    /// in every exchange even after a failure.
    pub fn finish(&self, ranks: &Ranks) -> io::Result<()> {
        let mut outcome: io::Result<()> = self.file.sync_all();
        for End { range, bytes } in &self.ends {
            let [starts, ends]: [Vec<u64>; 2] =
                [range.start, range.end].map(|offset: u64| ranks.gather_numbers(offset));
            let mut bytes: MutexGuard<'_, Vec<u8>> = lock(bytes);
            if ranks.rank() != 0 {
                ranks.exchange(once((0, &bytes[..])), empty());
                continue;
            }
            for rank in 0..ranks.count() {
                if rank != 0 {
                    bytes.resize((ends[rank] - starts[rank]) as usize, 0);
                    ranks.exchange(empty(), once((rank, &mut bytes[..])));
                }
                outcome = outcome.and_then(|()| self.file.write_bytes(starts[rank], &bytes));
            }
        }
        outcome.and_then(|()| self.file.sync_all())
    }
}

/// Returns which of `len` bytes at `offset` lie in `range`, and the offset in `range` of the first
/// such byte.
fn overlap(offset: u64, len: usize, range: &Range<u64>) -> Option<(Range<usize>, usize)> {
    let (start, end): (u64, u64) = (offset.max(range.start), range.end.min(offset + len as u64));
    let inside = || (start - offset) as usize..(end - offset) as usize;
    (start < end).then(|| (inside(), (start - range.start) as usize))
}

impl Positioned for RankPart {
    fn read_bytes(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        for end in &self.ends {
            if let Some((inside, at)) = overlap(offset, bytes.len(), &end.range) {
                bytes[inside.clone()].copy_from_slice(&lock(&end.bytes)[at..][..inside.len()]);
            }
        }
        let Some((inside, at)) = overlap(offset, bytes.len(), &self.middle) else { return Ok(()) };
        self.file.read_bytes(self.middle.start + at as u64, &mut bytes[inside])
    }

    fn write_bytes(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        for end in &self.ends {
            if let Some((inside, at)) = overlap(offset, bytes.len(), &end.range) {
                lock(&end.bytes)[at..][..inside.len()].copy_from_slice(&bytes[inside]);
            }
        }
        let Some((inside, at)) = overlap(offset, bytes.len(), &self.middle) else { return Ok(()) };
        self.file.write_bytes(self.middle.start + at as u64, &bytes[inside])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_touches_no_block_that_it_shares() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (part, blocks) in [
            (128..3 * BLOCK + 5, BLOCK..3 * BLOCK),
            (BLOCK..2 * BLOCK, BLOCK..2 * BLOCK),
            (BLOCK - 9..BLOCK + 9, 0..0),
            (700..900, 0..0),
        ] {
            let file = Arc::new(tempfile::tempfile().unwrap());
            file.set_len(4 * BLOCK).unwrap();
            let rank_part = RankPart::new(Arc::clone(&file), part.clone());
            let mut data = vec![0; (part.end - part.start) as usize];
            rng.fill(&mut data);
            for (piece, offset) in data.chunks(700_001).zip(part.clone().step_by(700_001)) {
                rank_part.write_bytes(offset, piece).unwrap();
            }

            let (mut again, mut on_disk) = (vec![0; data.len()], vec![0; 4 * BLOCK as usize]);
            rank_part.read_bytes(part.start, &mut again).unwrap();
            assert!(again == data);
            let mut expected = on_disk.clone();
            if let Some((inside, _)) = overlap(part.start, data.len(), &blocks) {
                expected[blocks.start as usize..blocks.end as usize].copy_from_slice(&data[inside]);
            }
            file.read_bytes(0, &mut on_disk).unwrap();
            assert!(on_disk == expected, "{part:?}");
        }
    }
}

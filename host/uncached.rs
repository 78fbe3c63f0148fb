//! Copies of arrays that are too large for the cache.
//!
//! One core moves only about 5 GB/s of such memory, so these loops set the speed of staging. The
//! processor's prefetcher stops at the end of each 4 KiB page, so the loops prefetch across pages
//! themselves. That and streaming stores save up to a quarter of a scatter. In a gather, streaming stores cost up to
//! 40%. AVX-512 gains nothing.

/// The bytes of the shortest row that these loops suit. A shorter row is mostly partial cache lines.
pub(crate) const LONG_ROW: usize = 1024;

/// The kind of instruction that writes the target.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WriteMode {
    Cached,
    /// Non-temporal stores, which bypass the cache. An ordinary store first reads the line that it
    /// will overwrite, and then keeps that line in the cache, where it displaces the slots' memory.
    Streaming,
}

/// The start of the first row, and the bytes from each row's start to the next one's.
pub(crate) type PitchedRows<Pointer> = (Pointer, usize);

/// Copies `rows` of `width` bytes.
///
/// # Safety
/// All of the rows must be readable in the source and writable in the target, and none overlap.
pub(crate) unsafe fn copy(
    from: PitchedRows<*const u8>,
    to: PitchedRows<*mut u8>,
    width: usize,
    rows: usize,
    write_mode: WriteMode,
) {
    let starts =
        (0..rows).map(|row| (from.0.wrapping_add(row * from.1), to.0.wrapping_add(row * to.1)));
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2, and this function requires all rows to be valid and not
        // to overlap.
        return unsafe { with_avx2(starts, width, write_mode) };
    }
    // Only the AVX2 loop has a choice of stores, so other targets would warn of an unused argument.
    let _ = write_mode;
    // SAFETY: this function requires all rows to be valid at both ends, and not to overlap.
    starts.for_each(|(from, to)| unsafe { to.copy_from_nonoverlapping(from, width) });
}

/// Copies `width` bytes for each pair in `starts`, and prefetches a page ahead.
///
/// # Safety
/// The processor must have AVX2. Each row must be valid at both ends, and no rows may overlap.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn with_avx2(
    starts: impl Iterator<Item = (*const u8, *mut u8)>,
    width: usize,
    write_mode: WriteMode,
) {
    use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch, _mm_sfence};
    use std::arch::x86_64::{_mm256_loadu_si256, _mm256_store_si256, _mm256_stream_si256};
    const LINE: usize = 64;
    const AHEAD: usize = 4096;

    let mut starts = starts.peekable();
    while let Some((from, to)) = starts.next() {
        let next_row = starts.peek().copied();
        let head = to.align_offset(LINE).min(width);
        let tail = width - (width - head) % LINE;
        // SAFETY: the three parts cover the row, and the middle one is aligned in the target. A
        // prefetch never faults.
        unsafe {
            to.copy_from_nonoverlapping(from, head);
            for line in (head..tail).step_by(LINE) {
                let ahead = line + AHEAD.min(width);
                let (coming, at) = if ahead < width {
                    (Some((from, to)), ahead)
                } else {
                    (next_row, ahead - width)
                };
                if let Some((from, to)) = coming {
                    _mm_prefetch::<_MM_HINT_T1>(from.wrapping_add(at).cast());
                    if write_mode == WriteMode::Cached {
                        _mm_prefetch::<_MM_HINT_T1>(to.wrapping_add(at).cast());
                    }
                }
                for half in [line, line + LINE / 2] {
                    let bytes = _mm256_loadu_si256(from.add(half).cast());
                    match write_mode {
                        WriteMode::Cached => _mm256_store_si256(to.add(half).cast(), bytes),
                        WriteMode::Streaming => _mm256_stream_si256(to.add(half).cast(), bytes),
                    }
                }
            }
            to.add(tail).copy_from_nonoverlapping(from.add(tail), width - tail);
        }
    }
    // Streaming stores are not ordered with later stores until this fence.
    _mm_sfence();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_land_whole_at_any_alignment_and_the_gaps_are_left() {
        let source: Vec<u8> = (0..16_000).map(|k| (k % 251) as u8).collect();
        let cases = (0..70).flat_map(|start| [5, 64, 200, 5000].map(|width| (start, width)));
        for ((start, width), write_mode) in
            cases.flat_map(|case| [(case, WriteMode::Cached), (case, WriteMode::Streaming)])
        {
            let (mut found, mut expected) = ([255_u8; 16_000], [255_u8; 16_000]);
            let (from_pitch, to_pitch) = (width + 7, width + 30);
            for row in 0..3 {
                expected[start + row * to_pitch..][..width]
                    .copy_from_slice(&source[row * from_pitch..][..width]);
            }
            // SAFETY: three rows fit in both buffers.
            unsafe {
                copy(
                    (source.as_ptr(), from_pitch),
                    (found[start..].as_mut_ptr(), to_pitch),
                    width,
                    3,
                    write_mode,
                )
            };
            assert_eq!(found, expected);
        }
    }
}

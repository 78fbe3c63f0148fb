//! A stable radix sort of rows, which takes one byte of the keys in each pass, from the lowest up.
//!
//! A block sorts a *tile* of elements by one byte in shared memory. Rows that fit in a tile go through
//! all passes there. A longer row takes a launch for each pass, in which each tile learns from the tiles
//! before it where its elements go. That is the *onesweep* method of Adinets and Merrill (2022).
//!
//! Each element may carry a *payload* of 32-bit words, such as its index. A launch moves one of those
//! words, and takes the number of them in an element as the payload's `stride`. It is 0 if there are none.
#![allow(clippy::too_many_arguments)]

use super::order::{Order, Word};
use crate::cooperative::WARP_LANES;
use crate::lanes::for_each_lane;
use crate::{cooperative, Block, RacyCell};
use bytemuck::Pod;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// The number of values that a byte can have. A block has a thread for each.
pub const DIGITS: usize = 256;
/// The number of elements that each thread holds.
const ITEMS: usize = 16;
/// The number of elements in a tile.
pub const TILE: usize = DIGITS * ITEMS;
/// A block that counts digits takes this many elements.
pub const COUNTED_BY_BLOCK: usize = 16 * TILE;
const WARPS: usize = DIGITS / WARP_LANES;

// A tile publishes a status for each digit. Its top bits say what the rest has counted.
const COUNTS_TILE: u32 = 1 << 30;
const COUNTS_ROW_SO_FAR: u32 = 1 << 31;
/// A row must be shorter than this, so that a count fits in a status.
pub const LONGEST_ROW: usize = COUNTS_TILE as usize;

/// A thread asks for the statuses of this many earlier tiles together, so that it waits for memory once.
const LOOKS: usize = 4;

/// Each warp's count of each digit.
type Counters = [[RacyCell<u32>; DIGITS]; WARPS];

/// Calls `$body` for each of a thread's items. The calls are written out, so arrays stay in registers.
macro_rules! each_item {
    (|$item:ident| $body:expr) => {
        for_each_lane::<ITEMS>(
            #[inline(always)]
            |$item| $body,
        )
    };
}

/// The position in the tile of a thread's item. Each warp holds a run, and its lanes hold neighbours.
///
/// The compiler can see no unused bits in this sum. So it keeps one register for all of a thread's
/// positions, and adds a constant for each item. It would otherwise keep one for each.
#[inline(always)]
fn position(block: Block<'_>, item: usize) -> u32 {
    let thread: u32 = block.thread() as u32 % DIGITS as u32;
    thread
        + thread / WARP_LANES as u32 * ((ITEMS - 1) * WARP_LANES) as u32
        + (item * WARP_LANES) as u32
}

/// Whether a thread's item is among the first `len` of the tile.
#[inline(always)]
fn is_element(block: Block<'_>, item: usize, len: usize) -> bool {
    ((item * WARP_LANES) as i32) < len as i32 - position(block, 0) as i32
}

/// Reads a thread's item from the `cells` of a tile.
///
/// # Safety
/// The block must have written the cell, and no write may race with this.
#[inline(always)]
unsafe fn item_in<T: Pod>(block: Block<'_>, cells: &[RacyCell<T>; TILE], item: usize) -> T {
    // SAFETY: every position lies in the tile, and the caller vouches for the cell.
    unsafe { cells.get_unchecked(position(block, 0) as usize + item % ITEMS * WARP_LANES).get() }
}

/// The element at `index`, or the last one. Indexing would cost a GPU a branch for each item.
#[inline(always)]
fn clamped<T>(elements: &[T], index: u32) -> &T {
    assert!(!elements.is_empty());
    // SAFETY: the index is at most that of the last element.
    unsafe { elements.get_unchecked(index.min((elements.len() - 1) as u32) as usize) }
}

/// The elements from `start` on, as far as an index of 32 bits reaches.
#[inline(always)]
fn reachable_from<T>(elements: &[T], start: usize) -> &[T] {
    assert!(start < elements.len());
    &elements[start..][..(elements.len() - start).min(u32::MAX as usize)]
}

/// Replaces each item's digit by the item's position in the tile once that is sorted stably. Returns how
/// many items have the digit that is this thread's number, and the position of the first of them.
/// `on_count` gets that count as soon as it is known.
///
/// # Safety
/// The whole block must call this, and use `counters` for nothing else. No thread may be using `buffer`.
#[inline(always)]
unsafe fn rank<W: Word>(
    block: Block<'_>,
    items: &mut [u32; ITEMS],
    counters: &Counters,
    buffer: &[RacyCell<W>; TILE],
    on_count: impl FnOnce(u32),
) -> (u32, u32) {
    let (warp, digit_of_thread) = (block.warp(), block.thread());
    let of_warp: &[RacyCell<u32>; DIGITS] = &counters[warp.index() % WARPS];
    // SAFETY: the buffer is free, and has room for a word for each digit and warp. Until the block's
    // first barrier, only this warp uses its words and its counters. Its lanes clear different ones,
    // only the last lane with a digit writes that digit's counter, and a barrier of the warp lies between
    // each write and each read. Between the block's barriers, each thread uses only the counters of its
    // own digit. After them, a warp only reads its own counters.
    unsafe {
        let words: *mut u32 = (buffer.as_ptr() as *mut u32).add(warp.index() % WARPS * DIGITS);
        for_each_lane::<WARPS>(
            #[inline(always)]
            |k| {
                of_warp[k * WARP_LANES + warp.lane()].set(0);
                words.add(k * WARP_LANES + warp.lane()).write(0);
            },
        );
        warp.sync();
        // Each lane sets its bit in its digit's word, and so finds the lanes that have the same digit.
        // That takes a sixth of the instructions of a vote on each bit of the digits.
        let lanes_by_digit: &[AtomicU32; DIGITS] = &*words.cast();
        let mut earlier: [u32; ITEMS] = [0; ITEMS];
        each_item!(|item| {
            let digit: usize = items[item] as usize % DIGITS;
            lanes_by_digit[digit].fetch_or(1 << warp.lane(), Relaxed);
            warp.sync();
            let peers: u32 = lanes_by_digit[digit].load(Relaxed);
            earlier[item] = of_warp[digit].get() + (peers & ((1 << warp.lane()) - 1)).count_ones();
            warp.sync();
            if peers >> warp.lane() == 1 {
                of_warp[digit].set(earlier[item] + 1);
                lanes_by_digit[digit].store(0, Relaxed);
            }
            warp.sync();
        });
        block.sync();

        let mut before_warp: [u32; WARPS] = [0; WARPS];
        let mut count: u32 = 0;
        for_each_lane::<WARPS>(
            #[inline(always)]
            |k| {
                before_warp[k] = count;
                count += counters[k][digit_of_thread].get();
            },
        );
        on_count(count);
        let start: u32 = block.exclusive_scan(0, count, |a: u32, b: u32| a + b);
        for_each_lane::<WARPS>(
            #[inline(always)]
            |k| counters[k][digit_of_thread].set(start + before_warp[k]),
        );
        block.sync();

        each_item!(
            |item| items[item] = of_warp[items[item] as usize % DIGITS].get() + earlier[item]
        );
        warp.sync();
        (count, start)
    }
}

/// Writes each of the thread's `values` to the cell of `buffer` that is its target, and returns the cells.
///
/// # Safety
/// The targets must be those that [`rank`] has given. `buffer` must have room for a tile of `T`, and other
/// threads may do nothing else with it until the block's next barrier.
#[inline(always)]
unsafe fn scatter<'a, T: Pod, W: Word>(
    values: &[T; ITEMS],
    targets: &[u32; ITEMS],
    buffer: &'a [RacyCell<W>; TILE],
) -> &'a [RacyCell<T>; TILE] {
    // SAFETY: the buffer has room for a tile of `T`. The targets are a permutation of the tile, so each
    // cell is written by one thread.
    unsafe {
        let cells: &[RacyCell<T>; TILE] = &*(buffer as *const [RacyCell<W>; TILE]).cast();
        each_item!(|item| cells[targets[item] as usize % TILE].set(values[item]));
        cells
    }
}

/// Moves each of the block's `values` to the item whose position is in `targets`.
///
/// # Safety
/// The whole block must call this, as [`scatter`] requires.
#[inline(always)]
unsafe fn permute<T: Pod, W: Word>(
    block: Block<'_>,
    values: &mut [T; ITEMS],
    targets: &[u32; ITEMS],
    buffer: &[RacyCell<W>; TILE],
) {
    // SAFETY: all cells are written. A barrier lies between the writes and the reads, and after those.
    unsafe {
        let cells: &[RacyCell<T>; TILE] = scatter(values, targets, buffer);
        block.sync();
        each_item!(|item| values[item] = item_in(block, cells, item));
        block.sync();
    }
}

/// Loads the thread's items from every `stride`th of `elements`. Past their end, it takes the last again.
#[inline(always)]
fn load<T: Pod>(block: Block<'_>, elements: &[T], stride: u32) -> [T; ITEMS] {
    let mut values: [T; ITEMS] = [T::zeroed(); ITEMS];
    each_item!(|item| values[item] = *clamped(elements, position(block, item) * stride));
    values
}

/// Calls `visit` with each of this thread's items whose position is below `len`.
#[inline(always)]
fn each_element(block: Block<'_>, len: usize, mut visit: impl FnMut(usize)) {
    each_item!(|item| if is_element(block, item, len) {
        visit(item)
    });
}

/// Where in the row the elements of this `tile` go that have this thread's digit. `statuses` starts with
/// those of the row's first tile, which publishes nothing but its count of the row so far.
#[inline(always)]
fn look_back(block: Block<'_>, statuses: &[AtomicU32], tile: u32) -> u32 {
    let (mut uncounted, mut before): (u32, u32) = (tile, 0);
    while uncounted > 0 {
        let mut seen: [u32; LOOKS] = [0; LOOKS];
        for_each_lane::<LOOKS>(
            #[inline(always)]
            |look| {
                let earlier: u32 = uncounted.saturating_sub(1 + look as u32);
                let index: u32 = earlier * DIGITS as u32 + block.thread() as u32;
                seen[look] = clamped(statuses, index).load(Relaxed);
            },
        );
        // An earlier tile has started, and publishes its own count without waiting for any other.
        let mut is_needed: bool = true;
        for_each_lane::<LOOKS>(
            #[inline(always)]
            |look| {
                is_needed &= (uncounted > 0) & (seen[look] >= COUNTS_TILE);
                if is_needed {
                    before += seen[look] % COUNTS_TILE;
                    uncounted = if seen[look] >= COUNTS_ROW_SO_FAR { 0 } else { uncounted - 1 };
                }
            },
        );
    }
    before
}

macro_rules! kernels {
    ($word:ident, $atomic:ident, $bytes:literal, $sort_tiles:ident, $count_digits:ident, $sort_pass:ident) => {
        /// Sorts rows of a given length, of which each block takes a given number, up to 256.
        #[cooperative(block = 256)]
        pub fn $sort_tiles(
            block: Block,
            keys: &[$word],
            payload: &[u32],
            sorted_keys: &[$atomic],
            sorted_payload: &[AtomicU32],
            stride: u32,
            len_and_rows: [u32; 2],
            order: Order,
            #[shared] counters: &Counters,
            #[shared] buffer: &[RacyCell<$word>; TILE],
        ) {
            let [len, rows_in_tile]: [u32; 2] = len_and_rows;
            let first: usize = block.index() * (len * rows_in_tile) as usize;
            let count: usize = (keys.len() - first).min((len * rows_in_tile) as usize).min(TILE);
            let (keys, sorted_keys) = (&keys[first..][..count], &sorted_keys[first..][..count]);
            // Only each element's key and its origin, which is its first position, go through the passes.
            // The positions past the elements get the greatest key, and so stay at the end.
            let mut ordered: [$word; ITEMS] = load(block, keys, 1);
            let mut origins: [u32; ITEMS] = [0; ITEMS];
            each_item!(|item| {
                let key: $word = order.key(ordered[item]);
                ordered[item] = if is_element(block, item, count) { key } else { $word::MAX };
                origins[item] = position(block, item);
            });

            // A last pass, whose digit is the row's number, brings the elements of each row together.
            let has_rows: bool = rows_in_tile > 1;
            // Below 4,096, a product with this reciprocal of 24 bits and a shift make an exact division.
            let reciprocal: u32 = (1 << 24) / len.max(1) + 1;
            let row_of = |origin: u32| ((u64::from(origin) * u64::from(reciprocal)) >> 24) as u32;
            let mut pass: u32 = 0;
            while pass < $bytes + u32::from(has_rows) {
                let mut targets: [u32; ITEMS] = [0; ITEMS];
                if pass < $bytes {
                    each_item!(|item| targets[item] = ordered[item].byte(pass));
                } else {
                    each_item!(|item| targets[item] = row_of(origins[item]).min(255));
                }
                // SAFETY: the conditions are the same in all threads, the shared memory has no other
                // use, and the buffer's words are at least as long as the origins.
                unsafe {
                    rank(block, &mut targets, counters, buffer, |_| {});
                    permute(block, &mut origins, &targets, buffer);
                    if pass + 1 < $bytes {
                        permute(block, &mut ordered, &targets, buffer);
                    }
                }
                pass += 1;
            }

            let mut values: [$word; ITEMS] = [0; ITEMS];
            each_item!(|item| values[item] = *clamped(keys, origins[item]));
            each_element(block, count, |item: usize| {
                clamped(sorted_keys, position(block, item)).store(values[item], Relaxed)
            });
            if stride > 0 {
                let start: usize = first * stride as usize;
                let (payload, sorted_payload) =
                    (reachable_from(payload, start), reachable_from(sorted_payload, start));
                let mut words: [u32; ITEMS] = [0; ITEMS];
                each_item!(|item| words[item] = *clamped(payload, origins[item] * stride));
                each_element(block, count, |item: usize| {
                    let index: u32 = position(block, item) * stride;
                    clamped(sorted_payload, index).store(words[item], Relaxed)
                });
            }
        }

        /// Counts how often each digit occurs in each byte of the keys of each row of `len` elements.
        #[cooperative(block = 256)]
        pub fn $count_digits(
            block: Block,
            keys: &[$word],
            counts: &[AtomicU32],
            len: usize,
            order: Order,
            #[shared] in_block: &[[AtomicU32; DIGITS]; $bytes],
        ) {
            let blocks_in_row: usize = (len + COUNTED_BY_BLOCK - 1) / COUNTED_BY_BLOCK;
            let (row, part) = (block.index() / blocks_in_row, block.index() % blocks_in_row);
            let end: usize = len.min((part + 1) * COUNTED_BY_BLOCK);
            for tile in keys[row * len..][part * COUNTED_BY_BLOCK..end].chunks(TILE) {
                let values: [$word; ITEMS] = load(block, tile, 1);
                each_element(block, tile.len(), |item: usize| {
                    let key: $word = order.key(values[item]);
                    for_each_lane::<$bytes>(
                        #[inline(always)]
                        |byte| {
                            _ = in_block[byte][key.byte(byte as u32) as usize].fetch_add(1, Relaxed)
                        },
                    );
                });
            }
            block.sync();
            for (byte, of_byte) in in_block.iter().enumerate() {
                let count: u32 = of_byte[block.thread()].load(Relaxed);
                counts[(row * $bytes + byte) * DIGITS + block.thread()].fetch_add(count, Relaxed);
            }
        }

        /// Sorts rows of `len` elements by one byte of their keys. `statuses` must be zeroes: `DIGITS`
        /// words for the next tile's number, and as many for each tile. There must be a block for each tile.
        #[cooperative(block = 256)]
        pub fn $sort_pass(
            block: Block,
            keys: &[$word],
            payload: &[u32],
            sorted_keys: &[$atomic],
            sorted_payload: &[AtomicU32],
            stride: u32,
            counts: &[u32],
            statuses: &[AtomicU32],
            len_and_byte: [u32; 2],
            order: Order,
            #[shared] counters: &Counters,
            #[shared] buffer: &[RacyCell<$word>; TILE],
            #[shared] shifts: &[RacyCell<u32>; DIGITS],
        ) {
            let [len, byte]: [u32; 2] = len_and_byte;
            // Tiles are handed out in the order in which blocks start, so none waits for one that has not.
            let ticket: u32 =
                if block.thread() == 0 { statuses[0].fetch_add(1, Relaxed) } else { 0 };
            let tile: u32 = block.reduce(ticket, u32::max);
            let tiles_in_row: u32 = ((len + TILE as u32 - 1) / TILE as u32).max(1);
            let (row, tile_in_row): (usize, u32) =
                ((tile / tiles_in_row) as usize, tile % tiles_in_row);
            let (len, first): (usize, usize) = (len as usize, tile_in_row as usize * TILE);
            let count: usize = (len - first).min(TILE);
            let statuses: &[AtomicU32] = &statuses[DIGITS * (1 + tile - tile_in_row) as usize..];
            let status: &AtomicU32 = &statuses[DIGITS * tile_in_row as usize + block.thread()];

            let values: [$word; ITEMS] = load(block, &keys[row * len + first..][..count], 1);
            // The positions past the elements get the greatest digit, and so stay at the end.
            let mut targets: [u32; ITEMS] = [0; ITEMS];
            each_item!(|item| {
                let digit: u32 = order.key(values[item]).byte(byte);
                targets[item] = if is_element(block, item, count) { digit } else { 255 };
            });
            let publish = |in_tile: u32| {
                if tile_in_row > 0 {
                    status.store(COUNTS_TILE | in_tile, Relaxed)
                }
            };
            let (in_tile, start_in_tile) =
                // SAFETY: all threads get here, and the shared memory has not been used yet.
                unsafe { rank(block, &mut targets, counters, buffer, publish) };
            // SAFETY: the targets are those of `rank`, and the buffer is not read before the barrier below.
            let in_order: &[RacyCell<$word>; TILE] = unsafe { scatter(&values, &targets, buffer) };

            // The elements that have one digit now lie together, and all move by the same distance.
            let start: u32 = if tile_in_row == 0 {
                let in_row: u32 = counts[(row * $bytes + byte as usize) * DIGITS + block.thread()];
                block.exclusive_scan(0, in_row, |a: u32, b: u32| a + b)
            } else {
                look_back(block, statuses, tile_in_row)
            };
            status.store(COUNTS_ROW_SO_FAR | (start + in_tile), Relaxed);
            // SAFETY: each thread writes the cell that has its number, before the barrier.
            unsafe { shifts[block.thread()].set(start.wrapping_sub(start_in_tile)) };
            let mut words: [u32; ITEMS] = [0; ITEMS];
            if stride > 0 {
                words = load(
                    block,
                    reachable_from(payload, (row * len + first) * stride as usize),
                    stride,
                );
            }
            block.sync();

            let mut places: [u32; ITEMS] = [0; ITEMS];
            let sorted_keys: &[$atomic] = &sorted_keys[row * len..][..len];
            each_item!(|item| {
                // SAFETY: all of these cells were written before the barrier, and are only read now.
                let value: $word = unsafe { item_in(block, in_order, item) };
                // SAFETY: the same holds for the shifts.
                let shift: u32 = unsafe { shifts[order.key(value).byte(byte) as usize].get() };
                places[item] = shift.wrapping_add(position(block, item));
                let place: &$atomic = clamped(sorted_keys, places[item]);
                if is_element(block, item, count) {
                    place.store(value, Relaxed);
                }
            });

            if stride > 0 {
                block.sync();
                // SAFETY: all threads get here, and have read their keys. The targets are those of
                // `rank`, and the buffer's words are at least as long as these.
                unsafe { permute(block, &mut words, &targets, buffer) };
                let sorted_payload: &[AtomicU32] =
                    reachable_from(sorted_payload, row * len * stride as usize);
                each_element(block, count, |item: usize| {
                    clamped(sorted_payload, places[item].wrapping_mul(stride))
                        .store(words[item], Relaxed)
                });
            }
        }
    };
}

kernels!(u32, AtomicU32, 4, sort_tiles_32, count_digits_32, sort_pass_32);
kernels!(u64, AtomicU64, 8, sort_tiles_64, count_digits_64, sort_pass_64);

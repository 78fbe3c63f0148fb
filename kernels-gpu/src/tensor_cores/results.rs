//! Takes a tile's sums out of their fragments.

use super::method::{group_and_member, warp_corner, Method, Sums};
use super::method::{DOWN, FRAGMENT, HEIGHT, WARP_HEIGHT};
use crate::tiled::product::Tile;
use crate::tiled::{shared, this_block, Pair, THREADS};
use core::mem::size_of;
use core::ops::Add;
use cuda_std::thread::thread_idx_x;

/// The launch has this much shared memory, which holds two panels of each factor.
const SHARED_BYTES: usize = 96 << 10;
/// Each row of the result is followed by this many unused sums in shared memory, so that rows use different banks.
const PADDING: usize = 8;

/// Stores or folds the tile's sums. They go through shared memory, so that neighbouring threads store neighbouring
/// columns, and so that a loop can take them four at a time. The result's formula is then compiled in four times, and
/// not once for each sum that a thread holds.
///
/// # Safety
/// The whole block must call it, with a valid result and [`SHARED_BYTES`] of shared memory.
#[inline(always)]
pub(super) unsafe fn store<M: Method>(tile: &Tile<M::Factor, M::Sum>, sums: &Sums<M::Sum>) {
    let pitch: usize = M::WIDTH + PADDING;
    let at = |row: u32, column: u32| {
        shared::<M::Sum>().wrapping_add((row * pitch as u32 + column) as usize)
    };
    // The rows take turns in two rounds if they do not all fit.
    let in_round: u32 =
        if HEIGHT * pitch * size_of::<M::Sum>() <= SHARED_BYTES { HEIGHT } else { WARP_HEIGHT }
            as u32;
    let ([warp_top, warp_side], (group, member)) = (warp_corner::<M>(), group_and_member());
    let (mut top, rows): (u32, u32) = (0, tile.lines_left(0).min(HEIGHT as u64) as u32);
    while top < rows {
        this_block().sync();
        if warp_top.wrapping_sub(top) < in_round {
            unrolled!(i < DOWN, {
                unrolled!(j < M::ACROSS, {
                    let [a, b, c, d]: [M::Sum; 4] = sums[i][j];
                    let row: u32 = warp_top - top + group + (i * FRAGMENT[0]) as u32;
                    let column: u32 = warp_side + 2 * member + (j * FRAGMENT[1]) as u32;
                    // SAFETY: the pairs lie in shared memory, are aligned, and are this thread's alone. All
                    // threads have finished reading there.
                    unsafe {
                        *at(row, column).cast() = Pair(a, b);
                        *at(row + 8, column).cast() = Pair(c, d);
                    }
                })
            });
        }
        this_block().sync();
        if tile.folds() {
            // SAFETY: the sums were written before the barrier. The host makes rows the lanes only if all fit.
            unsafe { tile.fold(top, [in_round as usize, M::WIDTH], pitch) };
        } else {
            let in_row: u32 = M::WIDTH as u32 / 4;
            let (mut row, column): (u32, u32) = (thread_idx_x() / in_row, thread_idx_x() % in_row);
            while row < (rows - top).min(in_round) {
                // SAFETY: the sums were written before the barrier, and no other thread takes the same ones.
                unsafe {
                    let sum = |k: u32| *at(row, column + k * in_row);
                    tile.store(
                        [top + row, column],
                        in_row as usize,
                        [sum(0), sum(1), sum(2), sum(3)],
                        Add::add,
                    );
                }
                row += THREADS as u32 / in_row;
            }
        }
        top += in_round;
        if in_round == HEIGHT as u32 {
            break;
        }
    }
    if tile.folds() {
        // The block's next tile must not overwrite sums that are still being read.
        this_block().sync();
    }
}

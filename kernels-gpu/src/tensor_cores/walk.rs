//! The loop over a tile's panels, and the store of its result.

use super::loader::{Element, Loader};
use super::panel::Panel;
use crate::cooperative::WARP_LANES;
use crate::tiled::product::Tile;
use crate::tiled::{shared, this_block, Pair, Passable, THREADS};
use bytemuck::{Pod, Zeroable};
use core::mem::size_of;
use core::ops::Add;
use cuda_std::thread::thread_idx_x;

/// The rows of a tile. Its warps lie in two rows of four.
pub(super) const HEIGHT: usize = 128;
const WARPS_ACROSS: usize = 4;
const WARP_HEIGHT: usize = 64;

/// A fragment of the result has these rows and columns.
pub(super) const FRAGMENT: [usize; 2] = [16, 8];
/// A warp has this many rows of fragments, and at most this many columns of them.
pub(super) const DOWN: usize = WARP_HEIGHT / FRAGMENT[0];
const MOST_ACROSS: usize = 8;

/// Each row of the result is followed by this many unused sums in shared memory, so that rows use different banks.
const PADDING: usize = 8;

/// A thread's four elements of each fragment in one of its warp's rows of fragments.
pub(super) type FragmentRow<S> = [[S; 4]; MOST_ACROSS];
pub(super) type Sums<S> = [FragmentRow<S>; DOWN];

pub(super) type Loaders<M> = [Loader<<M as Method>::Factor>; 2];

/// How factors of one type are multiplied.
pub(super) trait Method {
    type Factor: Element;
    type Sum: Pod + Passable + Add<Output = Self::Sum>;

    /// The columns of a tile.
    const WIDTH: usize;
    /// The number of a warp's columns of fragments.
    const ACROSS: usize = Self::WIDTH / WARPS_ACROSS / FRAGMENT[1];
    /// The bytes of shared memory for each element of a panel.
    const STORED_BYTES: usize = size_of::<Self::Factor>();

    /// Stores what the loaders have fetched, has them `fetch` the next panels, and waits until the whole block has
    /// stored. Returns whether the panels hold plain copies of the factors.
    ///
    /// # Safety
    /// The whole block must call it, and no thread be reading the panels.
    #[inline(always)]
    unsafe fn store(
        loaders: &mut Loaders<Self>,
        panels: [Panel; 2],
        fetch: impl FnOnce(&mut Loaders<Self>),
    ) -> bool {
        // SAFETY: no thread is reading the panels.
        unrolled!(factor < 2, unsafe { loaders[factor].store(panels[factor]) });
        // After the barrier, the assembler would put some loads off until the multiplications have ended.
        fetch(loaders);
        this_block().sync();
        true
    }

    /// Adds the warp's part of the panels' product to `sums`.
    ///
    /// # Safety
    /// The whole block must call it, after [`store`](Self::store) has filled the panels and returned `are_copies`.
    unsafe fn multiply(panels: [Panel; 2], are_copies: bool, sums: &mut Sums<Self::Sum>);
}

/// The first row and the first column of this warp's part of the tile.
#[inline(always)]
pub(super) fn warp_corner<M: Method>() -> [u32; 2] {
    let warp: usize = thread_idx_x() as usize / WARP_LANES;
    let (down, across): (usize, usize) = (warp / WARPS_ACROSS, warp % WARPS_ACROSS);
    [(down * WARP_HEIGHT) as u32, (across * M::WIDTH / WARPS_ACROSS) as u32]
}

/// The thread's *group* of four in its warp, and its number in that group. Of a fragment of the result, it has the
/// rows `group` and `group + 8`, and the columns `2 * member` and `2 * member + 1`.
#[inline(always)]
pub(super) fn group_and_member() -> (u32, u32) {
    (thread_idx_x() % WARP_LANES as u32 / 4, thread_idx_x() % 4)
}

/// The block computes its `tile`. The two flags say whether each factor runs along the inner axis in memory.
///
/// # Safety
/// The tile's matrices must be valid. The launch must have shared memory for two panels of each factor, and as
/// much as half of the tile's sums take with their padding.
#[inline(always)]
pub(super) unsafe fn multiply<M: Method, const LEFT_IS_INNER: bool, const RIGHT_IS_INNER: bool>(
    tile: Tile<M::Factor, M::Sum>,
) {
    let loader = |factor: usize, lines: usize, is_inner: bool| {
        let lines: [u64; 2] = [lines as u64, tile.lines_left(factor)];
        Loader::new(tile.factors[factor], lines, is_inner, tile.has_vectors(factor))
    };
    let mut loaders: Loaders<M> =
        [loader(0, HEIGHT, LEFT_IS_INNER), loader(1, M::WIDTH, RIGHT_IS_INNER)];
    let depth: u32 = Loader::<M::Factor>::DEPTH;
    let bytes = |lines: usize| (lines * M::STORED_BYTES) as u32 * depth;
    let mut sums: Sums<M::Sum> = [[[M::Sum::zeroed(); 4]; MOST_ACROSS]; DOWN];
    let (mut steps, mut start): (u32, u32) = (tile.steps, 0);
    // SAFETY: the loaders are told how many steps are left, and the whole block takes the same branches. Threads
    // fill one pair of panels while the slowest still read the other, so one barrier for each pair is enough.
    unsafe {
        fetch::<M>(&tile, &mut loaders, steps);
        while steps > 0 {
            unrolled!(factor < 2, {
                if tile.has_formula(factor) {
                    loaders[factor].apply_formula(factor, tile.panel_corner(factor, steps), steps);
                }
            });
            let panels: [Panel; 2] =
                [loaders[0].panel(start), loaders[1].panel(start + bytes(HEIGHT))];
            steps = steps.saturating_sub(depth);
            let are_copies: bool = M::store(
                &mut loaders,
                panels,
                #[inline(always)]
                |loaders| fetch::<M>(&tile, loaders, steps),
            );
            M::multiply(panels, are_copies, &mut sums);
            start ^= bytes(HEIGHT + M::WIDTH);
        }
        store::<M>(&tile, &sums);
    }
}

/// # Safety
/// The loaders must be the tile's, and its part have these `steps` left.
#[inline(always)]
unsafe fn fetch<M: Method>(tile: &Tile<M::Factor, M::Sum>, loaders: &mut Loaders<M>, steps: u32) {
    // SAFETY: the factors have these steps left.
    unrolled!(factor < 2, unsafe { loaders[factor].fetch(tile.steps_to_load(factor, steps)) });
}

/// Stores the tile, half of its rows at a time. The sums go through shared memory, so that neighbouring threads
/// store neighbouring columns, and a loop with four copies of the result's formula serves them all.
///
/// # Safety
/// The whole block must call it, under the conditions of [`multiply`].
#[inline(always)]
unsafe fn store<M: Method>(tile: &Tile<M::Factor, M::Sum>, sums: &Sums<M::Sum>) {
    let at = |row: u32, column: u32| {
        shared::<M::Sum>().wrapping_add((row * (M::WIDTH + PADDING) as u32 + column) as usize)
    };
    let ([warp_top, warp_side], (group, member)) = (warp_corner::<M>(), group_and_member());
    let in_row: u32 = M::WIDTH as u32 / 4;
    // The loop ends at the last row that exists. That also keeps the compiler from making copies of its body.
    let mut top: u32 = 0;
    let rows: u32 = tile.lines_left(0).min(HEIGHT as u64) as u32;
    while top < rows {
        this_block().sync();
        if warp_top == top {
            unrolled!(i < DOWN, {
                unrolled!(j < M::ACROSS, {
                    let [a, b, c, d]: [M::Sum; 4] = sums[i][j];
                    let row: u32 = group + (i * FRAGMENT[0]) as u32;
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
        let (mut row, column): (u32, u32) = (thread_idx_x() / in_row, thread_idx_x() % in_row);
        while row < (rows - top).min(WARP_HEIGHT as u32) {
            // SAFETY: the sums were written before the barrier, and no other thread takes the same ones.
            unsafe {
                let sum = |k: u32| *at(row, column + k * in_row);
                let four: [M::Sum; 4] = [sum(0), sum(1), sum(2), sum(3)];
                tile.store([top + row, column], in_row as usize, four, Add::add);
            }
            row += THREADS as u32 / in_row;
        }
        top += WARP_HEIGHT as u32;
    }
}

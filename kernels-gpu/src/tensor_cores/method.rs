//! How a tile is shared among warps and threads, and what each type of factor must supply.

use super::loader::{Element, Vector};
use super::panel::{Panel, Position};
use crate::cooperative::WARP_LANES;
use crate::tiled::{Passable, Quad};
use bytemuck::Pod;
use core::mem::size_of;
use core::ops::Add;
use cuda_std::thread::thread_idx_x;

/// The rows of a tile. Its warps lie in two rows of four.
pub(super) const HEIGHT: usize = 128;
const WARPS_ACROSS: usize = 4;
pub(super) const WARP_HEIGHT: usize = 64;

/// A fragment of the result has these rows and columns.
pub(super) const FRAGMENT: [usize; 2] = [16, 8];
/// A warp has this many rows of fragments, and at most this many columns of them.
pub(super) const DOWN: usize = WARP_HEIGHT / FRAGMENT[0];
const MOST_ACROSS: usize = 8;

/// A thread's four elements of each fragment in one of its warp's rows of fragments.
pub(super) type FragmentRow<S> = [[S; 4]; MOST_ACROSS];
pub(super) type Sums<S> = [FragmentRow<S>; DOWN];

/// How factors of one type are multiplied.
pub(super) trait Method: Sized {
    type Factor: Element;
    type Sum: Pod + Passable + Add<Output = Self::Sum>;

    /// The columns of a tile.
    const WIDTH: usize;
    /// The number of a warp's columns of fragments.
    const ACROSS: usize = Self::WIDTH / WARPS_ACROSS / FRAGMENT[1];
    /// The bytes of shared memory for each element of a panel.
    const STORED_BYTES: usize = size_of::<Self::Factor>();
    /// A panel is multiplied in this many *phases*, after each of which a share of the next panel is stored.
    const PHASES: usize;
    /// Whether [`store`](Self::store) may decline a vector.
    const DECLINES: bool = false;
    /// The method that then takes over. It must decline nothing, and have the same width.
    type Fallback: Method<Factor = Self::Factor, Sum = Self::Sum>;

    /// Stores a vector at the sum of two positions in a panel. Returns whether the method can multiply it.
    ///
    /// # Safety
    /// No other thread may use that place in the panel.
    #[inline(always)]
    unsafe fn store(
        Vector([a, b, c, d]): Vector,
        panel: Panel,
        position: Position,
        distance: Position,
    ) -> bool {
        // SAFETY: the vector lies in the panel, and is this thread's alone.
        unsafe { *panel.at(position, distance) = Quad(a, b, c, d) };
        true
    }

    /// Adds one phase of the warp's part of the panels' product to `sums`.
    ///
    /// # Safety
    /// The whole block must call it, on panels that [`store`](Self::store) has filled before a barrier.
    unsafe fn multiply(panels: [Panel; 2], phase: usize, sums: &mut Sums<Self::Sum>);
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

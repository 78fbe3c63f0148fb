//! The CPU's loops that take a rectangle of values into the states of their lanes.
//!
//! The loops get each value from a closure. So the same loops serve a fold by itself, and a
//! [fused fold](super::fused_folds), which computes its values on the way.

#![allow(clippy::incompatible_msrv)] // Only `ndstream` builds this, with a newer Rust.

use super::shortlist::{Entry, Shortlist};
use super::states::Moments;
use crate::builtin::prefetch::Upcoming;
use crate::builtin::real::Real;
use core::hint::black_box;
use core::mem::size_of;

/// A long row is folded into this many independent states, because a loop over one state does not
/// vectorise.
const SIDE_BY_SIDE: usize = 16;
/// A shorter row would not repay the merging of those states.
const LONG_ROW: usize = 4 * SIDE_BY_SIDE;
/// Rows are folded in groups of this many. If each column has a state, they share one load and one store
/// of it. If each short row has one, a vector spans the rows.
const ROWS_AT_ONCE: usize = 8;

/// A rectangle of elements in memory.
#[derive(Clone, Copy)]
pub struct Rectangle {
    /// The first element.
    pub first: *mut u8,
    /// The bytes to the next element in a row.
    pub along: isize,
    /// The bytes to the next row.
    pub down: isize,
}

impl Rectangle {
    /// The address of an element.
    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *mut u8 {
        self.first.wrapping_offset(row as isize * self.down + column as isize * self.along)
    }

    /// A function that reads the element in a given column of `row`.
    ///
    /// # Safety
    /// The row must hold `T` without gaps, and the function be called only for its columns.
    #[inline(always)]
    pub(super) unsafe fn row<T>(self, row: usize) -> impl Fn(usize) -> T + Copy {
        let first: *const T = self.at(row, 0).cast();
        // SAFETY: the function is called only for the row's columns.
        move |column: usize| unsafe { first.add(column).read_unaligned() }
    }
}

/// A rectangle of values, and their states.
pub struct FoldBlock {
    /// The number of values in a row.
    pub width: usize,
    /// The number of rows.
    pub rows: usize,
    /// The values, whose rows have no gaps.
    pub values: Rectangle,
    /// The second operand of a fused fold that has one. Other folds ignore it.
    pub others: Rectangle,
    /// Each value's state. A stride of 0 makes many values share one.
    pub states: Rectangle,
    /// A scan stores the state before each value here, row by row. For a reduction the pointer is null.
    pub before: *mut u8,
    /// The memory to prefetch meanwhile.
    pub upcoming: Upcoming,
}

/// A row whose values all go to one state. The quicker ways to fold one need it to be long.
#[derive(Clone, Copy)]
pub(super) struct Row<F> {
    pub len: usize,
    /// The function that gives the value in a column.
    pub value: F,
    pub upcoming: Upcoming,
}

impl<V, F: Fn(usize) -> V + Copy> Row<F> {
    /// Takes the values from the column `start` on into `state`, one after another.
    #[inline(always)]
    fn in_order<S>(self, start: usize, mut state: S, step: impl Fn(S, V) -> S) -> S {
        for column in start..self.len {
            state = step(state, (self.value)(column));
        }
        state
    }

    /// Calls `act` with the first column of each whole round of `N` values, and returns the column
    /// after the last round.
    #[inline(always)]
    fn for_each_round<const N: usize>(self, mut act: impl FnMut(usize)) -> usize {
        let mut upcoming: Upcoming = self.upcoming;
        for round in 0..self.len / N {
            for _ in 0..N / Upcoming::PERIOD {
                upcoming.fetch_period();
            }
            act(round * N);
        }
        self.len / N * N
    }

    /// The independent states of all values in whole rounds.
    #[inline(always)]
    fn side_by_side<S: Copy>(self, identity: S, step: impl Fn(S, V) -> S) -> [S; SIDE_BY_SIDE] {
        let mut states: [S; SIDE_BY_SIDE] = [identity; SIDE_BY_SIDE];
        self.for_each_round::<SIDE_BY_SIDE>(
            #[inline(always)]
            |start: usize| {
                for (k, state) in states.iter_mut().enumerate() {
                    *state = step(*state, (self.value)(start + k));
                }
            },
        );
        states
    }
}

/// Merges a number of states that is a power of two, one half into the other.
#[inline(always)]
fn merged<S: Copy, const N: usize>(states: [S; N], merge: impl Fn(S, S) -> S) -> S {
    // If the compiler saw the merging, it would shape the loop before by it, and use short vectors.
    merged_in_halves(black_box(states), merge)
}

#[inline(always)]
fn merged_in_halves<S: Copy, const N: usize>(mut states: [S; N], merge: impl Fn(S, S) -> S) -> S {
    for half in [16, 8, 4, 2, 1] {
        for k in 0..if half < N { half } else { 0 } {
            states[k] = merge(states[k], states[k + half]);
        }
    }
    states[0]
}

impl<T: Real, F: Fn(usize) -> T + Copy> Row<F> {
    /// The minimum, unless the row may have a NaN.
    #[inline(always)]
    pub fn least(self) -> Option<T> {
        self.extreme(|x: T, least: T| x < least)
    }

    /// The maximum, unless the row may have a NaN.
    #[inline(always)]
    pub fn greatest(self) -> Option<T> {
        self.extreme(|x: T, greatest: T| x > greatest)
    }

    /// A comparison that ignores NaN is one instruction. A sum beside it shows whether there was any.
    #[inline(always)]
    fn extreme(self, beats: impl Fn(T, T) -> bool) -> Option<T> {
        const ROUND: usize = 2 * SIDE_BY_SIDE;
        let better = |best: T, x: T| if beats(x, best) { x } else { best };
        let [mut bests, mut sums]: [[T; ROUND]; 2] = [[(self.value)(0); ROUND], [T::ZERO; ROUND]];
        let rest: usize = self.for_each_round::<ROUND>(
            #[inline(always)]
            |start: usize| {
                for k in 0..ROUND {
                    let x: T = (self.value)(start + k);
                    (bests[k], sums[k]) = (better(bests[k], x), sums[k] + x);
                }
            },
        );
        let best: T = self.in_order(rest, merged(bests, better), better);
        (!self.in_order(rest, merged(sums, T::add), T::add).is_not_a_number()).then_some(best)
    }
}

impl<F: Fn(usize) -> f64 + Copy> Row<F> {
    /// The moments of the row. All values share one origin, so the loop keeps only the two sums.
    #[inline(always)]
    pub fn moments(self) -> Option<Moments> {
        let origin: f64 = (self.value)(0);
        let [mut sums, mut squares]: [[f64; SIDE_BY_SIDE]; 2] = [[0.0; SIDE_BY_SIDE]; 2];
        let rest: usize = self.for_each_round::<SIDE_BY_SIDE>(
            #[inline(always)]
            |start: usize| {
                for k in 0..SIDE_BY_SIDE {
                    let distance: f64 = (self.value)(start + k) - origin;
                    sums[k] += distance;
                    squares[k] += distance * distance;
                }
            },
        );
        let add = |a: f64, b: f64| a + b;
        let (sum, squares): (f64, f64) = (merged(sums, add), merged(squares, add));
        let most: Moments = Moments { count: rest as f64, origin, sum, squares };
        Some(self.in_order(rest, most, Moments::with_more))
    }

    /// The moments of the row, unless their squares come near to overflow.
    #[inline(always)]
    pub fn moments_within_range(self) -> Option<Moments> {
        self.moments().filter(|moments: &Moments| !moments.is_near_overflow())
    }

    /// The sum of the row, unless the magnitude of a value reaches `limit`.
    #[inline(always)]
    pub fn sum_below(self, limit: f64) -> Option<f64> {
        let larger = |largest: f64, x: f64| if x.abs() > largest { x.abs() } else { largest };
        let [mut sums, mut largest]: [[f64; SIDE_BY_SIDE]; 2] = [[0.0; SIDE_BY_SIDE]; 2];
        let rest: usize = self.for_each_round::<SIDE_BY_SIDE>(
            #[inline(always)]
            |start: usize| {
                for k in 0..SIDE_BY_SIDE {
                    let x: f64 = (self.value)(start + k);
                    (sums[k], largest[k]) = (sums[k] + x, larger(largest[k], x));
                }
            },
        );
        let add = |a: f64, b: f64| a + b;
        let sum: f64 = self.in_order(rest, merged(sums, add), add);
        (self.in_order(rest, merged(largest, larger), larger) < limit).then_some(sum)
    }
}

impl<F: Fn(usize) -> Entry + Copy> Row<F> {
    /// The shortlist of the row. Several lists side by side would each have to fill up first.
    #[inline(always)]
    pub fn shortlist(self) -> Option<Shortlist> {
        Some(self.in_order(0, Shortlist::NONE, Shortlist::with))
    }
}

/// Folds a block that is no scan. `row_at` gives the function that computes a row's values.
/// `fold_row` may take a long row into a state in a quicker way than `step` and `merge` do.
///
/// # Safety
/// The block's states must be valid and of the type `S`, and apart from all that `row_at` reads.
#[inline(always)]
pub(super) unsafe fn fold_block<S: Copy, V, F: Fn(usize) -> V + Copy>(
    block: &FoldBlock,
    row_at: impl Fn(usize) -> F,
    identity: S,
    step: impl Fn(S, V) -> S + Copy,
    merge: impl Fn(S, S) -> S + Copy,
    fold_row: impl Fn(S, Row<F>) -> Option<S>,
) {
    let &FoldBlock { width, rows, states, upcoming, .. } = block;
    let is_dense: bool = states.along == size_of::<S>() as isize;
    // SAFETY: the states lie as each arm asks.
    let done: usize = unsafe {
        match (states.along, states.down) {
            (_, 0) if is_dense => fold_columns(block, &row_at, step),
            (0, _) if width >= LONG_ROW => {
                return fold_long_rows(block, row_at, identity, step, merge, fold_row)
            }
            (0, down) if down != 0 => fold_short_rows(block, &row_at, step),
            _ => 0,
        }
    };
    for number in done..rows {
        let row: Row<F> =
            Row { len: width, value: row_at(number), upcoming: upcoming.after(number * width) };
        let first: *mut S = states.at(number, 0).cast();
        row.upcoming.fetch(width);
        // SAFETY: the row and every column lie inside the block, whose states are valid.
        unsafe {
            if is_dense {
                for column in 0..width {
                    *first.add(column) = step(*first.add(column), (row.value)(column));
                }
            } else if states.along != 0 {
                for column in 0..width {
                    let state: *mut S = states.at(number, column).cast();
                    *state = step(*state, (row.value)(column));
                }
            } else {
                *first = row.in_order(0, *first, step);
            }
        }
    }
}

/// # Safety
/// This asks the same as [`fold_block`], and that the values in a row share one state.
#[inline(always)]
unsafe fn fold_long_rows<S: Copy, V, F: Fn(usize) -> V + Copy>(
    &FoldBlock { width, rows, states, upcoming, .. }: &FoldBlock,
    row_at: impl Fn(usize) -> F,
    identity: S,
    step: impl Fn(S, V) -> S + Copy,
    merge: impl Fn(S, S) -> S + Copy,
    fold_row: impl Fn(S, Row<F>) -> Option<S>,
) {
    // Merging a row's states is a chain of steps that wait for each other, and the next row would wait
    // too. So the states of a few rows are merged together, after those rows.
    let mut unmerged: [Option<[S; SIDE_BY_SIDE]>; ROWS_AT_ONCE] = [None; ROWS_AT_ONCE];
    for top in (0..rows).step_by(ROWS_AT_ONCE) {
        // SAFETY: the rows lie inside the block, whose states are valid.
        unsafe {
            for (number, unmerged) in (top..rows).zip(&mut unmerged) {
                let upcoming: Upcoming = upcoming.after(number * width);
                let row: Row<F> = Row { len: width, value: row_at(number), upcoming };
                let state: *mut S = states.at(number, 0).cast();
                *state = match fold_row(*state, row) {
                    Some(state) => state,
                    None => {
                        *unmerged = Some(row.side_by_side(identity, step));
                        row.in_order(width - width % SIDE_BY_SIDE, *state, step)
                    }
                };
            }
            for (number, unmerged) in (top..rows).zip(black_box(&mut unmerged)) {
                if let Some(partial) = unmerged.take() {
                    let state: *mut S = states.at(number, 0).cast();
                    *state = merge(*state, merged_in_halves(partial, merge));
                }
            }
        }
    }
}

/// Folds whole groups of rows, and returns the number of their rows.
///
/// # Safety
/// This asks the same as [`fold_block`], and that all rows share one row of states without gaps.
#[inline(always)]
unsafe fn fold_columns<S: Copy, V, F: Fn(usize) -> V>(
    &FoldBlock { width, rows, states, upcoming, .. }: &FoldBlock,
    row_at: impl Fn(usize) -> F,
    step: impl Fn(S, V) -> S,
) -> usize {
    for top in (0..rows / ROWS_AT_ONCE).map(|group: usize| group * ROWS_AT_ONCE) {
        let (first, mut upcoming): (*mut S, Upcoming) =
            (states.first.cast(), upcoming.after(top * width));
        // The states of a strip of columns stay in registers, and their steps do not wait for each other.
        for left in (0..width / SIDE_BY_SIDE).map(|strip: usize| strip * SIDE_BY_SIDE) {
            // SAFETY: the strip lies inside the block, whose states have no gaps.
            let place: &mut [S; SIDE_BY_SIDE] = unsafe { &mut *first.add(left).cast() };
            let mut strip: [S; SIDE_BY_SIDE] = *place;
            for value in (top..top + ROWS_AT_ONCE).map(&row_at) {
                upcoming.fetch_period();
                for (k, state) in strip.iter_mut().enumerate() {
                    *state = step(*state, value(left + k));
                }
            }
            *place = strip;
        }
        upcoming.fetch(ROWS_AT_ONCE * (width % SIDE_BY_SIDE));
        let values: [F; ROWS_AT_ONCE] = core::array::from_fn(|k: usize| row_at(top + k));
        for column in width - width % SIDE_BY_SIDE..width {
            // SAFETY: the column lies inside the block, whose states have no gaps.
            let state: &mut S = unsafe { &mut *first.add(column) };
            let mut next: S = *state;
            for value in &values {
                next = step(next, value(column));
            }
            *state = next;
        }
    }
    rows - rows % ROWS_AT_ONCE
}

/// Folds whole groups of rows, and returns the number of their rows.
///
/// # Safety
/// This asks the same as [`fold_block`], and that each row has one state of its own.
#[inline(always)]
unsafe fn fold_short_rows<S: Copy, V, F: Fn(usize) -> V>(
    &FoldBlock { width, rows, states, upcoming, .. }: &FoldBlock,
    row_at: impl Fn(usize) -> F,
    step: impl Fn(S, V) -> S,
) -> usize {
    for top in (0..rows / ROWS_AT_ONCE).map(|group: usize| group * ROWS_AT_ONCE) {
        upcoming.after(top * width).fetch(ROWS_AT_ONCE * width);
        let state = |k: usize| states.at(top + k, 0).cast::<S>();
        // SAFETY: these rows lie inside the block, whose states are valid.
        unsafe {
            let mut group: [S; ROWS_AT_ONCE] = core::array::from_fn(|k: usize| *state(k));
            for column in 0..width {
                for (k, own) in group.iter_mut().enumerate() {
                    *own = step(*own, row_at(top + k)(column));
                }
            }
            let group: [S; ROWS_AT_ONCE] = black_box(group);
            (0..ROWS_AT_ONCE).for_each(|k: usize| *state(k) = group[k]);
        }
    }
    rows - rows % ROWS_AT_ONCE
}

/// Folds a block's values in order, and stores the state before each.
///
/// # Safety
/// The block must describe valid values of `V`, and states and a buffer of `S`, none of which overlap.
#[inline(always)]
pub(super) unsafe fn scan_block<S: Copy, V>(block: &FoldBlock, step: impl Fn(S, V) -> S) {
    let &FoldBlock { width, rows, values, states, before, upcoming, .. } = block;
    for number in 0..rows {
        // SAFETY: the row and every column lie inside the block.
        unsafe {
            let upcoming: Upcoming = upcoming.after(number * width);
            let row: Row<_> = Row { len: width, value: values.row::<V>(number), upcoming };
            let before: *mut S = before.cast::<S>().add(number * width);
            let take = |state: &mut S, column: usize| {
                before.add(column).write(*state);
                *state = step(*state, (row.value)(column));
            };
            if states.along != 0 {
                upcoming.fetch(width);
                (0..width).for_each(|k: usize| take(&mut *states.at(number, k).cast(), k));
                continue;
            }
            let mut state: S = *states.at(number, 0).cast();
            let rest: usize = row.for_each_round::<{ Upcoming::PERIOD }>(
                #[inline(always)]
                |start: usize| {
                    (0..Upcoming::PERIOD).for_each(|k: usize| take(&mut state, start + k))
                },
            );
            (rest..width).for_each(|column: usize| take(&mut state, column));
            *states.at(number, 0).cast() = state;
        }
    }
}

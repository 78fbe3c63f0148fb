//! What all kernels of the matrix product share: their arguments, and how they store their results.
//!
//! A *line* is a row of the left factor, or a column of the right. A *step* is an index along the inner axis.

use super::{shared, Passable, Quad, THREADS};
use cuda_std::thread::{block_idx_y, thread_idx_x};

/// The number of the result among the three matrices. The left and the right factor are 0 and 1.
const RESULT: usize = 2;
/// `through_formula` marks a numbered *place*, at which the host inserts code. A kernel that folds has eight more
/// than the matrices' three. The first four compute the values to fold, and the next four take those into the
/// thread's state.
const FIRST_VALUE_PLACE: usize = 3;
const FIRST_UPDATE_PLACE: usize = 7;

/// The values of [`Uses::folding`].
const NOT_FOLDING: u64 = 0;
const ROWS_ARE_LANES: u64 = 1;

#[derive(Clone, Copy)]
pub(crate) struct Matrix<T> {
    pub first: *mut T,
    /// The elements from one index to the next, along each axis. A factor's lines are its first axis.
    pub strides: [isize; 2],
}

impl<T> Matrix<T> {
    /// The part of the matrix that starts at this position.
    #[inline(always)]
    pub fn starting_at(self, [i, j]: [u64; 2]) -> Self {
        let distance: isize = i as isize * self.strides[0] + j as isize * self.strides[1];
        Self { first: self.first.wrapping_offset(distance), ..self }
    }
}

/// What the kernel does with each of the three matrices, as a bit for each. The host passes constants, so the
/// driver leaves out the code for all else.
#[derive(Clone, Copy)]
pub(crate) struct Uses {
    /// The matrices that the kernel itself loads or stores. Its formula does that for any other.
    pub moved: u64,
    /// The matrices that have a formula.
    pub formulas: u64,
    /// The factors that consist of whole, aligned vectors of 16 bytes.
    pub vectors: u64,
    /// This field is 0 if the results are stored, 1 if each row is folded into a state, and 2 if each column is. A
    /// row or a column that is folded is a *lane*, as in ndarray.
    pub folding: u64,
}

/// One block's share of a product, whose factors hold `F` and whose result holds `S`.
///
/// The grid's second axis cuts the inner axis into *parts*, each of which has a separate result.
#[derive(Clone, Copy)]
pub(crate) struct Tile<F, S> {
    /// Each factor, from the tile's first line and the part's first step on.
    pub factors: [Matrix<F>; 2],
    /// The number of the part's steps.
    pub steps: u32,
    result: Matrix<S>,
    /// The rows and the columns of the whole result.
    lengths: [u64; 2],
    /// The tile's first row and column.
    corner: [u64; 2],
    /// The step after the part's last.
    end: u64,
    /// Whether the product is added to what the result holds.
    adds: bool,
    uses: Uses,
}

impl<F: Copy, S: Passable> Tile<F, S> {
    /// The tile with this `number`, among those with this height and width. A part has `span` steps, which
    /// must be under 2^32, and its result lies `part_stride` elements after that of the part before.
    #[inline(always)]
    pub fn new(
        (left, right, result): (Matrix<F>, Matrix<F>, Matrix<S>),
        [rows, columns, inner, span, part_stride]: [u64; 5],
        ([height, width], number): ([usize; 2], u32),
        adds: bool,
        uses: Uses,
    ) -> Self {
        let tiles_in_row: u32 = (((columns + width as u64 - 1) / width as u64) as u32).max(1);
        let top: u64 = u64::from(number / tiles_in_row) * height as u64;
        let side: u64 = u64::from(number % tiles_in_row) * width as u64;
        let start: u64 = u64::from(block_idx_y()) * span;
        let steps: u32 = span.min(inner - start) as u32;
        let first: *mut S =
            result.first.wrapping_add(block_idx_y() as usize * part_stride as usize);
        Self {
            factors: [left.starting_at([top, start]), right.starting_at([side, start])],
            steps,
            result: Matrix { first, ..result },
            lengths: [rows, columns],
            corner: [top, side],
            end: start + u64::from(steps),
            adds,
            uses,
        }
    }

    /// The number of a factor's lines from the tile's first one on.
    #[inline(always)]
    pub fn lines_left(&self, factor: usize) -> u64 {
        self.lengths[factor] - self.corner[factor]
    }

    /// Whether the kernel itself loads or stores this matrix.
    #[inline(always)]
    pub fn moves(&self, matrix: usize) -> bool {
        self.uses.moved >> matrix & 1 == 1
    }

    #[inline(always)]
    pub fn has_formula(&self, matrix: usize) -> bool {
        self.uses.formulas >> matrix & 1 == 1
    }

    #[inline(always)]
    pub fn has_vectors(&self, factor: usize) -> bool {
        self.uses.vectors >> factor & 1 == 1
    }

    /// The line and the step at which a factor's panel starts, if the part has these `steps` left.
    #[inline(always)]
    pub fn panel_corner(&self, factor: usize, steps: u32) -> [u64; 2] {
        [self.corner[factor], self.end - u64::from(steps)]
    }

    #[inline(always)]
    pub fn folds(&self) -> bool {
        self.uses.folding != NOT_FOLDING
    }

    /// Folds the sums that lie in shared memory, in rows that are `pitch` apart. They are this height and width of
    /// the tile, from its row `top` on. A thread takes only the lane whose number is its own, modulo the number
    /// of lanes, so that it needs only one state.
    ///
    /// # Safety
    /// The sums must have been written before a barrier, and `pitch` be a multiple of 4. If the rows are the lanes,
    /// they must be all of the tile's.
    #[inline(always)]
    pub unsafe fn fold(&self, top: u32, lengths: [usize; 2], pitch: usize) {
        let by_rows: bool = self.uses.folding == ROWS_ARE_LANES;
        let turned = |[a, b]: [u32; 2]| if by_rows { [a, b] } else { [b, a] };
        let [lanes, _]: [u32; 2] = turned([lengths[0] as u32, lengths[1] as u32]);
        let [lanes_inside, len]: [u32; 2] = turned([
            (self.lines_left(0) - u64::from(top)).min(lengths[0] as u64) as u32,
            self.lines_left(1).min(lengths[1] as u64) as u32,
        ]);
        let (lane, shift): (u32, u32) = (thread_idx_x() & (lanes - 1), lanes.trailing_zeros());
        let mut first: u32 = 4 * (thread_idx_x() >> shift);
        while (lane < lanes_inside) & (first < len) {
            let at = |k: u32| {
                let [row, column]: [u32; 2] = turned([lane, first + k]);
                shared::<S>().wrapping_add((row * pitch as u32 + column) as usize)
            };
            // SAFETY: the four sums lie among those in shared memory, and four in a row are aligned.
            let four: [S; 4] = unsafe {
                if by_rows {
                    (*at(0).cast::<Quad<S>>()).parts()
                } else {
                    [*at(0), *at(1), *at(2), *at(3)]
                }
            };
            // The first result stands in for one that does not exist. The formula may load from other arrays, and a
            // branch around it would make each such load wait for the one before.
            unrolled!(k < 4, {
                let exists: bool = first + (k as u32) < len;
                let [row, column]: [u32; 2] =
                    turned([lane, if exists { first + k as u32 } else { first }]);
                let position: [u64; 2] =
                    [self.corner[0] + u64::from(top + row), self.corner[1] + u64::from(column)];
                (if exists { four[k] } else { four[0] })
                    .through_formula(FIRST_VALUE_PLACE + k, position);
            });
            unrolled!(k < 4, {
                if first + (k as u32) < len {
                    four[k].through_formula(FIRST_UPDATE_PLACE + k, self.corner);
                }
            });
            first += 4 * (THREADS as u32 >> shift);
        }
    }

    /// Passes four sums through the result's formula, and stores them. They lie in one row, `apart` columns
    /// apart, from this position in the tile on. Those outside the result are dropped.
    ///
    /// # Safety
    /// The result must be valid, and no other thread may store these elements.
    #[inline(always)]
    pub unsafe fn store(
        &self,
        [row, column]: [u32; 2],
        apart: usize,
        mut four: [S; 4],
        plus: impl Fn(S, S) -> S,
    ) {
        let [row, column]: [u64; 2] =
            [self.corner[0] + u64::from(row), self.corner[1] + u64::from(column)];
        let room: u32 = if row < self.lengths[0] {
            self.lengths[1].saturating_sub(column).min(u32::MAX.into()) as u32
        } else {
            0
        };
        let exists = |k: usize| ((k * apart) as u32) < room;
        if !exists(0) {
            return;
        }
        if self.has_formula(RESULT) {
            // The first sum stands in for one that does not exist. The formula may load from other arrays, and a
            // branch around it would make each such load wait for the one before.
            let sums: [S; 4] = four;
            unrolled!(k < 4, {
                let (sum, distance): (S, u64) =
                    if exists(k) { (sums[k], (k * apart) as u64) } else { (sums[0], 0) };
                four[k] = sum.through_formula(RESULT, [row, column + distance]);
            });
        }
        if !self.moves(RESULT) {
            return;
        }
        let (to, stride): (*mut S, isize) =
            (self.result.starting_at([row, column]).first, self.result.strides[1]);
        let at = |k: usize| to.wrapping_offset((k * apart) as isize * stride);
        let is_aligned: bool = to as usize % core::mem::size_of::<Quad<S>>() == 0;
        // SAFETY: only elements that exist are read and written, and a vector only at an aligned address.
        unsafe {
            if self.adds {
                unrolled!(
                    k < 4,
                    if exists(k) {
                        four[k] = plus(*at(k), four[k])
                    }
                );
            }
            if (apart == 1) & (stride == 1) & exists(3) & is_aligned {
                return *to.cast() = Quad(four[0], four[1], four[2], four[3]);
            }
            unrolled!(
                k < 4,
                if exists(k) {
                    *at(k) = four[k]
                }
            );
        }
    }
}

/// Makes a piece of a function that multiplies a [`Tile`] with the given height and width.
macro_rules! export_product {
    ($name:expr, $lengths:expr, $multiply:expr) => {
        export_product!(
            @with $name, $lengths, $multiply,
            a a_line a_step b b_line b_step c c_row c_column rows columns inner span part_stride adds
            number moved formulas vectors folding
        );
    };
    (@with $name:expr, $lengths:expr, $multiply:expr, $($word:ident)*) => {
        const _: () = {
            use crate::tiled::product::{tile_of_words, Tile};

            #[allow(dead_code, clippy::too_many_arguments)]
            #[cfg_attr(target_os = "cuda", export_name = concat!("piece_", $name), nvvm_internal(used))]
            pub unsafe extern "C" fn piece($($word: u64),*) {
                let tile: Tile<_, _> = tile_of_words($lengths, [$(crate::registers::whole_64($word)),*]);
                // SAFETY: the host passes matrices of these lengths, and the shared memory that the kernel needs.
                unsafe { $multiply(tile) }
            }
        };
    };
}

/// Reads a piece's arguments, which [`export_product`] names.
#[inline(always)]
pub(crate) fn tile_of_words<F: Copy, S: Passable>(
    lengths: [usize; 2],
    words: [u64; 20],
) -> Tile<F, S> {
    #[inline(always)]
    fn matrix<T>(words: &[u64]) -> Matrix<T> {
        Matrix { first: words[0] as *mut T, strides: [words[1] as isize, words[2] as isize] }
    }
    let [.., rows, columns, inner, span, part_stride, adds, number, moved, formulas, vectors, folding] =
        words;
    Tile::new(
        (matrix(&words[..3]), matrix(&words[3..6]), matrix(&words[6..9])),
        [rows, columns, inner, span, part_stride],
        (lengths, number as u32),
        adds != 0,
        Uses { moved, formulas, vectors, folding },
    )
}

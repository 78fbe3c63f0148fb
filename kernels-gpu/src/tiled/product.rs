//! What all kernels of the matrix product share: their arguments, and how they store their results.
//!
//! A *line* is a row of the left factor, or a column of the right. A *step* is an index along the inner axis.

use super::{Passable, Quad};
use cuda_std::thread::block_idx_y;

/// The number of the result among the three matrices. The left and the right factor are 0 and 1.
const RESULT: usize = 2;

#[derive(Clone, Copy)]
pub(crate) struct Matrix<T> {
    pub first: *mut T,
    /// The elements from one index to the next, along each axis. A factor's lines are its first axis.
    pub strides: [isize; 2],
}

impl<T> Matrix<T> {
    /// The part of the matrix that starts at this position.
    #[inline(always)]
    fn starting_at(self, [i, j]: [u64; 2]) -> Self {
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

    /// How many of a factor's remaining `steps` the kernel itself must load.
    #[inline(always)]
    pub fn steps_to_load(&self, factor: usize, steps: u32) -> u32 {
        if self.uses.moved >> factor & 1 == 1 {
            steps
        } else {
            0
        }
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
        if (row >= self.lengths[0]) | (column >= self.lengths[1]) {
            return;
        }
        let exists = |k: usize| ((k * apart) as u64) < self.lengths[1] - column;
        if self.has_formula(RESULT) {
            unrolled!(k < 4, {
                if exists(k) {
                    four[k] = four[k].through_formula(RESULT, [row, column + (k * apart) as u64]);
                }
            });
        }
        if self.uses.moved >> RESULT & 1 == 0 {
            return;
        }
        let (to, stride): (*mut S, isize) =
            (self.result.starting_at([row, column]).first, self.result.strides[1]);
        let is_aligned: bool = to as usize % core::mem::size_of::<Quad<S>>() == 0;
        // SAFETY: only elements that exist are written, and a vector only at an aligned address.
        unsafe {
            if (apart == 1) & (stride == 1) & exists(3) & is_aligned & !self.adds {
                return *to.cast() = Quad(four[0], four[1], four[2], four[3]);
            }
            unrolled!(k < 4, {
                if exists(k) {
                    let to: *mut S = to.offset((k * apart) as isize * stride);
                    *to = if self.adds { plus(*to, four[k]) } else { four[k] };
                }
            });
        }
    }
}

/// Makes a piece of a function that multiplies a [`Tile`] with the given height and width.
macro_rules! export_product {
    ($name:expr, $lengths:expr, $multiply:expr) => {
        export_product!(
            @with $name, $lengths, $multiply,
            a a_line a_step b b_line b_step c c_row c_column rows columns inner span part_stride adds
            number moved formulas vectors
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
    words: [u64; 19],
) -> Tile<F, S> {
    #[inline(always)]
    fn matrix<T>(words: &[u64]) -> Matrix<T> {
        Matrix { first: words[0] as *mut T, strides: [words[1] as isize, words[2] as isize] }
    }
    let [.., rows, columns, inner, span, part_stride, adds, number, moved, formulas, vectors] =
        words;
    Tile::new(
        (matrix(&words[..3]), matrix(&words[3..6]), matrix(&words[6..9])),
        [rows, columns, inner, span, part_stride],
        (lengths, number as u32),
        adds != 0,
        Uses { moved, formulas, vectors },
    )
}

//! The CPU device's matrix product.
//!
//! A *tile* of the result stays in registers while it takes [`DEPTH`] steps along the inner axis. For
//! those steps it needs a *strip* of a few rows of the left factor, and a *panel* of a few columns of
//! the right one. A group of panels is copied to a buffer that fits the second cache. Then each strip
//! stays in the first cache while it meets all of those panels.

use super::prefetch::UpcomingRows;
use super::product::Factor;
use crate::loops::with_widest_simd;
use core::mem::size_of;

/// The rows of a tile. With two vectors in each row, the sums take 12 of AVX2's 16 registers.
const ROWS: usize = 6;
/// The steps along the inner axis that a tile takes at once.
pub const DEPTH: usize = 256;
/// The panels in a group.
const PANELS: usize = 16;
/// A strip that meets no more panels than this is read where it lies, and the processor's own
/// prefetching keeps up with it.
const FEW_PANELS: usize = 2;

/// The strides of a copied strip, which depend on the order of the left factor.
const BY_ROWS: [isize; 2] = [DEPTH as isize, 1];
const BY_COLUMNS: [isize; 2] = [1, ROWS as isize];

/// A matrix product. Each matrix is its first element, and the elements in a step along each axis.
#[derive(Clone, Copy)]
pub struct Product {
    /// The left factor, the right factor and the result.
    pub matrices: [(usize, [isize; 2]); 3],
    /// The rows, the columns, and the length of the inner axis, which is not 0.
    pub lengths: [usize; 3],
    /// Whether the product is added to what the result holds.
    pub adds: bool,
}

#[derive(Clone, Copy)]
struct Matrix<T> {
    first: *mut T,
    /// The elements to the next row, and to the next column.
    down: isize,
    along: isize,
}

/// One step of a panel, which fills a cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line<T, const COLUMNS: usize>([T; COLUMNS]);

impl<T> Matrix<T> {
    #[inline(always)]
    fn at(&self, row: usize, column: usize) -> *mut T {
        self.first.wrapping_offset(row as isize * self.down + column as isize * self.along)
    }

    /// The part of the matrix that starts at this position.
    #[inline(always)]
    fn starting_at(&self, row: usize, column: usize) -> Self {
        Self { first: self.at(row, column), ..*self }
    }

    /// Prepares to prefetch so many rows and columns in `shares`, if the rows have no gaps.
    #[inline(always)]
    fn upcoming(&self, [rows, columns]: [usize; 2], shares: usize) -> UpcomingRows {
        let (rows, size): (usize, usize) = (if self.along == 1 { rows } else { 0 }, size_of::<T>());
        UpcomingRows::new(
            self.first.cast(),
            [rows, columns * size],
            self.down * size as isize,
            shares,
        )
    }

    #[inline(always)]
    fn with_strides(&self, [down, along]: [isize; 2]) -> Self {
        Self { first: self.first, down, along }
    }
}

impl Product {
    /// # Safety
    /// The matrices must hold `T`, and nothing else may use the result.
    pub unsafe fn on_cpu<T: Factor>(&self) {
        with_widest_simd(
            #[inline(always)]
            // SAFETY: both arms pass on the caller's matrices.
            || unsafe {
                match size_of::<T>() {
                    4 => self.multiply::<T, 16>(),
                    _ => self.multiply::<T, 8>(),
                }
            },
        );
    }

    /// # Safety
    /// This asks the same as [`Product::on_cpu`].
    #[inline(always)]
    unsafe fn multiply<T: Factor, const COLUMNS: usize>(&self) {
        let [rows, columns, inner]: [usize; 3] = self.lengths;
        let [a, b, c]: [Matrix<T>; 3] = self.matrices.map(|(first, [down, along])| Matrix {
            first: first as *mut T,
            down,
            along,
        });
        let mut panels: Vec<Line<T, COLUMNS>> = Vec::new();
        let mut strip_buffer: [T; ROWS * DEPTH] = [T::ZERO; ROWS * DEPTH];
        for side in (0..columns).step_by(PANELS * COLUMNS) {
            let width: usize = (columns - side).min(PANELS * COLUMNS);
            let is_wide: bool = width > FEW_PANELS * COLUMNS;
            for start in (0..inner).step_by(DEPTH) {
                let depth: usize = DEPTH.min(inner - start);
                let next_depth: usize = DEPTH.min(inner - start - depth);
                // SAFETY: this part lies inside the right factor.
                unsafe { copy_panels(b.starting_at(start, side), [depth, width], &mut panels) };
                let (tiles_in_row, strips): (usize, usize) =
                    (panels.len() / depth, (rows + ROWS - 1) / ROWS);
                let mut next_panels: UpcomingRows = b
                    .starting_at(start + depth, side)
                    .upcoming([next_depth, width], tiles_in_row * strips);
                for top in (0..rows).step_by(ROWS) {
                    let height: usize = ROWS.min(rows - top);
                    let mut strip: Matrix<T> = a.starting_at(top, start);
                    if height < ROWS || is_wide {
                        // SAFETY: the strip lies inside the left factor.
                        strip = unsafe { copy_strip(strip, [height, depth], &mut strip_buffer) };
                    }
                    let mut next_strip: Option<UpcomingRows> =
                        is_wide.then(|| match ROWS.min(rows - top - height) {
                            0 => a
                                .starting_at(0, start + depth)
                                .upcoming([ROWS, next_depth], tiles_in_row),
                            below => a
                                .starting_at(top + ROWS, start)
                                .upcoming([below, depth], tiles_in_row),
                        });
                    for (panel, left) in panels.chunks_exact(depth).zip((0..).step_by(COLUMNS)) {
                        let tile: Matrix<T> = c.starting_at(top, side + left);
                        let shape: [usize; 2] = [height, COLUMNS.min(width - left)];
                        next_panels.fetch_share();
                        if let Some(next_strip) = &mut next_strip {
                            next_strip.fetch_share();
                            tile.upcoming(shape, 1).fetch_share();
                        }
                        // SAFETY: the strip has all of its rows, and the tile lies inside the result.
                        unsafe {
                            store_tile(
                                multiply_tile(strip, panel),
                                tile,
                                shape,
                                self.adds || start > 0,
                            )
                        };
                    }
                }
            }
        }
    }
}

/// Fills `panels` with a part of the right factor, one panel after another.
///
/// # Safety
/// The matrix must have so many rows and columns.
#[inline(always)]
unsafe fn copy_panels<T: Factor, const COLUMNS: usize>(
    from: Matrix<T>,
    [depth, width]: [usize; 2],
    panels: &mut Vec<Line<T, COLUMNS>>,
) {
    panels.resize((width + COLUMNS - 1) / COLUMNS * depth, Line([T::ZERO; COLUMNS]));
    let whole: usize = if from.along == 1 { width / COLUMNS } else { 0 };
    for step in 0..depth {
        for panel in 0..whole {
            // SAFETY: these elements lie next to each other in a row of the matrix.
            panels[panel * depth + step].0 = unsafe { *from.at(step, panel * COLUMNS).cast() };
        }
    }
    for (number, panel) in panels.chunks_exact_mut(depth).enumerate().skip(whole) {
        for (step, line) in panel.iter_mut().enumerate() {
            for (to, column) in line.0.iter_mut().zip(number * COLUMNS..width) {
                // SAFETY: the element is inside the matrix.
                *to = unsafe { *from.at(step, column) };
            }
        }
    }
}

/// Copies a strip to `buffer` in the order that it has in memory, and returns the copy. That has all
/// [`ROWS`], of which those past `height` hold any numbers.
///
/// # Safety
/// The matrix must have so many rows and columns.
#[inline(always)]
unsafe fn copy_strip<T: Factor>(
    from: Matrix<T>,
    [height, depth]: [usize; 2],
    buffer: &mut [T; ROWS * DEPTH],
) -> Matrix<T> {
    let first: *mut T = buffer.as_mut_ptr();
    let [down, along]: [isize; 2] = if from.along == 1 { BY_ROWS } else { BY_COLUMNS };
    let to: Matrix<T> = Matrix { first, down, along };
    // SAFETY: each arm reads only the strip's elements, and the buffer has room for a whole strip.
    unsafe {
        if from.along == 1 {
            for row in 0..height {
                to.at(row, 0).copy_from_nonoverlapping(from.at(row, 0), depth);
            }
        } else if from.down == 1 && height == ROWS {
            for step in 0..depth {
                to.at(0, step).copy_from_nonoverlapping(from.at(0, step), ROWS);
            }
        } else {
            for step in 0..depth {
                (0..height).for_each(|row: usize| *to.at(row, step) = *from.at(row, step));
            }
        }
    }
    to
}

/// # Safety
/// The strip must have [`ROWS`] rows, and a column for each line of the panel.
#[inline(always)]
unsafe fn multiply_tile<T: Factor, const COLUMNS: usize>(
    strip: Matrix<T>,
    panel: &[Line<T, COLUMNS>],
) -> [[T; COLUMNS]; ROWS] {
    // With constant strides, the loop needs no arithmetic for its addresses, so each arm restates them.
    // SAFETY: every arm passes on the caller's strip unchanged.
    unsafe {
        match [strip.down, strip.along] {
            BY_ROWS => sums_of_tile(strip.with_strides(BY_ROWS), panel),
            BY_COLUMNS => sums_of_tile(strip.with_strides(BY_COLUMNS), panel),
            _ => sums_of_tile(strip, panel),
        }
    }
}

/// # Safety
/// This asks the same as [`multiply_tile`].
#[inline(always)]
unsafe fn sums_of_tile<T: Factor, const COLUMNS: usize>(
    strip: Matrix<T>,
    panel: &[Line<T, COLUMNS>],
) -> [[T; COLUMNS]; ROWS] {
    let mut sums: [[T; COLUMNS]; ROWS] = [[T::ZERO; COLUMNS]; ROWS];
    for (step, Line(line)) in panel.iter().enumerate() {
        // The compiler would not unroll a loop over the rows, and so keep the sums in memory.
        macro_rules! for_rows {
            ($($row:literal)*) => {$(
                // SAFETY: the element is inside the strip.
                let x: T = unsafe { *strip.at($row, step) };
                for (sum, &y) in sums[$row].iter_mut().zip(line) {
                    *sum = sum.plus_product(x, y);
                }
            )*};
        }
        for_rows!(0 1 2 3 4 5);
    }
    sums
}

/// # Safety
/// The matrix must have so many rows and columns, which nothing else uses.
#[inline(always)]
unsafe fn store_tile<T: Factor, const COLUMNS: usize>(
    sums: [[T; COLUMNS]; ROWS],
    to: Matrix<T>,
    [height, width]: [usize; 2],
    adds: bool,
) {
    for (row, sums) in sums.iter().enumerate().take(height) {
        // SAFETY: the elements are inside the matrix, and in the first arm next to each other.
        unsafe {
            if width == COLUMNS && to.along == 1 {
                let (line, mut sums): (*mut [T; COLUMNS], [T; COLUMNS]) =
                    (to.at(row, 0).cast(), *sums);
                if adds {
                    sums.iter_mut()
                        .zip(*line)
                        .for_each(|(sum, old): (&mut T, T)| *sum = old.plus(*sum));
                }
                *line = sums;
            } else {
                for (column, &sum) in sums[..width].iter().enumerate() {
                    let element: *mut T = to.at(row, column);
                    *element = if adds { (*element).plus(sum) } else { sum };
                }
            }
        }
    }
}

//! Sums of products of `f32` on the CPU, which is what a matrix times a vector comes to.
//!
//! The CPU device runs one operation at a time over a block. For this sum that would be a copy of the
//! broadcast factor, a product, a conversion and a fold, where one loop keeps up with the memory. The
//! loops here add in the order of the fold `sum`, so both ways give the same bits.

use super::pieces::SIDE_BY_SIDE;
use crate::loops::with_widest_simd;

/// A rectangle of `T` in memory.
#[derive(Clone, Copy)]
pub struct Rectangle<T> {
    /// The first element, which need not be aligned.
    pub first: *mut T,
    /// The bytes to the next element in a row.
    pub along: isize,
    /// The bytes to the next row.
    pub down: isize,
}

impl<T> Rectangle<T> {
    #[inline(always)]
    fn at(&self, row: usize, column: usize) -> *mut T {
        let bytes: isize = row as isize * self.down + column as isize * self.along;
        self.first.cast::<u8>().wrapping_offset(bytes).cast()
    }
}

/// Adds the product of each pair of elements of `a` and `b` to its element of `sums`. The rectangles have
/// `rows` rows of `width` elements, and a stride of 0 in `sums` makes many products share one sum.
///
/// # Safety
/// All elements of `a` and `b` must be readable, and those of `sums` writable and apart from them.
pub unsafe fn add_products(
    [a, b]: [Rectangle<f32>; 2],
    sums: Rectangle<f64>,
    [rows, width]: [usize; 2],
) {
    let (a, b) = if a.along == 0 { (b, a) } else { (a, b) };
    with_widest_simd(
        #[inline(always)]
        move || {
            // The compiler vectorises only loops whose strides are constants, so each arm restates them.
            macro_rules! for_strides {
                ($([$a:literal, $b:literal, $sums:literal]),*) => {
                    match [a.along, b.along, sums.along] {
                        $([$a, $b, $sums] => add_rows(
                            [Rectangle { along: $a, ..a }, Rectangle { along: $b, ..b }],
                            Rectangle { along: $sums, ..sums },
                            [rows, width],
                        ),)*
                        _ => add_rows([a, b], sums, [rows, width]),
                    }
                };
            }
            // SAFETY: every arm passes on the caller's rectangles unchanged.
            unsafe { for_strides!([4, 4, 0], [4, 0, 0], [4, 4, 8], [4, 0, 8]) }
        },
    );
}

/// # Safety
/// This asks the same as [`add_products`].
#[inline(always)]
unsafe fn add_rows([a, b]: [Rectangle<f32>; 2], sums: Rectangle<f64>, [rows, width]: [usize; 2]) {
    for row in 0..rows {
        // SAFETY: each column that is asked for lies in this row of the rectangles.
        unsafe {
            // The compiler cannot tell that no store changes a repeated factor, so that is read just once.
            let repeated: f32 = b.at(row, 0).read_unaligned();
            let product = |column: usize| {
                let factor: f32 =
                    if b.along == 0 { repeated } else { b.at(row, column).read_unaligned() };
                f64::from(a.at(row, column).read_unaligned() * factor)
            };
            if sums.along == 0 {
                *sums.at(row, 0) = sum_of_row(*sums.at(row, 0), width, product);
            } else {
                (0..width).for_each(|column: usize| *sums.at(row, column) += product(column));
            }
        }
    }
}

/// The sum of `start` and the first `width` terms.
#[inline(always)]
fn sum_of_row(start: f64, width: usize, term: impl Fn(usize) -> f64) -> f64 {
    if width < 4 * SIDE_BY_SIDE {
        return (0..width).fold(start, |sum: f64, column: usize| sum + term(column));
    }
    let rounds: usize = width / SIDE_BY_SIDE;
    let rest: f64 = (rounds * SIDE_BY_SIDE..width).fold(start, |sum: f64, k: usize| sum + term(k));
    let mut sums: [f64; SIDE_BY_SIDE] = [0.0; SIDE_BY_SIDE];
    for round in 0..rounds {
        (0..SIDE_BY_SIDE).for_each(|k: usize| sums[k] += term(round * SIDE_BY_SIDE + k));
    }
    for half in [8, 4, 2, 1] {
        (0..half).for_each(|k: usize| sums[k] += sums[k + half]);
    }
    rest + sums[0]
}

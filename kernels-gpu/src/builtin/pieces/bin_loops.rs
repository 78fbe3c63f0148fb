//! The CPU's loops that add a block of elements to bins.

use super::equal_bins::EqualBins;
use super::fold_loops::Rectangle;
use crate::loops::with_widest_simd;
use core::mem::size_of;

/// A loop that computes its own labels keeps this many at a time.
const STRIP: usize = 128;

/// A rectangle of labels, and the bins that they name.
#[derive(Clone, Copy)]
pub struct BinsBlock {
    /// The rows and the columns.
    pub shape: [usize; 2],
    /// The labels, which are `i64`. A row has no gaps, or repeats one label.
    pub labels: Rectangle,
    /// The label of the first bin.
    pub first_label: u64,
    /// The number of bins. A label that has none is left out.
    pub len: u64,
    /// The first bin of each element's lane.
    pub first_bins: Rectangle,
    /// The bytes from one bin of a lane to the next.
    pub next: isize,
}

impl BinsBlock {
    /// Adds 1 to each label's bin.
    ///
    /// # Safety
    /// The labels must be readable, and the bins be writable `u64`s that lie apart from all else.
    pub unsafe fn count(self) {
        // SAFETY: the bins hold `u64`.
        unsafe { self.update::<i64, _>(|bin: u64, _, _| bin + 1) }
    }

    /// Counts elements of `f32` in equal `bins`. The block has the elements in place of the labels.
    ///
    /// # Safety
    /// This asks the same as [`count`](Self::count), and that the elements' rows have no gaps.
    pub unsafe fn count_in(self, bins: EqualBins) {
        with_widest_simd(
            #[inline(always)]
            move || {
                // The compiler must see that no store changes the bins, so they are copied.
                let (bins, mut strip): (EqualBins, [i32; STRIP]) = (bins, [0; STRIP]);
                for row in 0..self.shape[0] {
                    for left in (0..self.shape[1]).step_by(STRIP) {
                        let len: usize = STRIP.min(self.shape[1] - left);
                        // SAFETY: the strip lies inside the block, and its labels are `i32`.
                        unsafe {
                            let elements: &[f32] =
                                core::slice::from_raw_parts(self.labels.at(row, left).cast(), len);
                            bins.label(elements, &mut strip[..len]);
                            let labels: Rectangle =
                                Rectangle { first: strip.as_mut_ptr().cast(), along: 4, down: 0 };
                            let first_bins: Rectangle = Rectangle {
                                first: self.first_bins.at(row, left),
                                ..self.first_bins
                            };
                            Self { shape: [1, len], labels, first_bins, ..self }
                                .update::<i32, u64>(|bin: u64, _, _| bin + 1);
                        }
                    }
                }
            },
        );
    }

    /// Adds each value to its label's bin, and wraps.
    ///
    /// # Safety
    /// This asks the same as [`count`](Self::count), and for a `u64` for each label, in rows without gaps.
    pub unsafe fn add_integers(self, values: Rectangle) {
        // SAFETY: the bins and the values hold `u64`.
        unsafe {
            self.update::<i64, _>(move |bin: u64, row: usize, column: usize| {
                bin.wrapping_add(values.row(row)(column))
            })
        }
    }

    /// Adds each value to its label's bin.
    ///
    /// # Safety
    /// This asks the same as [`add_integers`](Self::add_integers), with bins and values of `f64`.
    pub unsafe fn add_floats(self, values: Rectangle) {
        // SAFETY: the bins and the values hold `f64`.
        unsafe {
            self.update::<i64, _>(move |bin: f64, row: usize, column: usize| {
                bin + values.row::<f64>(row)(column)
            })
        }
    }

    /// `updated` gives a bin's next value, for the element in a row and a column.
    ///
    /// # Safety
    /// The labels must be readable values of `L`, and the bins be writable values of `T`.
    #[inline(always)]
    unsafe fn update<L: Copy + Into<i64>, T: Copy>(
        self,
        updated: impl Fn(T, usize, usize) -> T + Copy,
    ) {
        with_widest_simd(
            #[inline(always)]
            move || {
                // The compiler must see that no store changes these, so they are copied.
                let (
                    Self { shape: [rows, width], labels, first_label, len, first_bins, next },
                    updated,
                ) = (self, updated);
                for row in 0..rows {
                    // SAFETY: each element lies inside the block, and only a bin that exists is touched.
                    unsafe {
                        let offset_for = |label: L| {
                            let bin: u64 = (label.into() as u64).wrapping_sub(first_label);
                            (bin < len).then(|| bin as isize * next)
                        };
                        let update = |bin: *mut T, column: usize| *bin = updated(*bin, row, column);
                        if labels.along == 0 && first_bins.along == size_of::<T>() as isize {
                            // A row with one label goes to one row of bins, which is a loop that vectorises.
                            if let Some(offset) = offset_for(*labels.at(row, 0).cast()) {
                                let bins: *mut T = first_bins.at(row, 0).offset(offset).cast();
                                (0..width)
                                    .for_each(|column: usize| update(bins.add(column), column));
                            }
                        } else if labels.along != 0
                            && first_bins.along == 0
                            && next == size_of::<T>() as isize
                        {
                            let (label, bins) =
                                (labels.row::<L>(row), first_bins.at(row, 0).cast::<T>());
                            let take = |column: usize| {
                                let bin: u64 =
                                    (label(column).into() as u64).wrapping_sub(first_label);
                                if bin < len {
                                    update(bins.add(bin as usize), column);
                                }
                            };
                            // The loop's own branch would cost as much as the one for each element.
                            for start in (0..width / 8).map(|group: usize| 8 * group) {
                                (0..8).for_each(|k: usize| take(start + k));
                            }
                            (width - width % 8..width).for_each(take);
                        } else {
                            for column in 0..width {
                                if let Some(offset) = offset_for(*labels.at(row, column).cast()) {
                                    update(
                                        first_bins.at(row, column).offset(offset).cast(),
                                        column,
                                    );
                                }
                            }
                        }
                    }
                }
            },
        );
    }
}

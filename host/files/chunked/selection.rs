//! Evenly spaced elements of an array, and how they are cut along the boxes that hold them.

use crate::Result;
use crate::job::{Operand, copy_box, fetch_into};
use crate::runtime::memory::layout::row_major_strides;
use ndstream_kernels::builtin::movement::Axis;
use std::ops::Range;

/// A box of an array, as a range of indices along each axis.
pub(crate) type Region = Vec<Range<usize>>;

/// Returns the lengths of a region's sides.
pub(super) fn shape_of(region: &[Range<usize>]) -> Vec<usize> {
    region.iter().map(Range::len).collect()
}

/// The `len` indices along one axis that start at `first` and lie `step` apart. There is at least one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Steps {
    pub first: usize,
    pub step: usize,
    pub len: usize,
}

impl Steps {
    /// Returns every index of `range`, which must not be empty.
    pub fn over(range: Range<usize>) -> Self {
        Self { first: range.start, step: 1, len: range.len() }
    }

    /// Returns the range from the first index to the last.
    pub fn span(self) -> Range<usize> {
        self.first..self.first + (self.len - 1) * self.step + 1
    }

    /// Returns how many of the indices lie before `end`.
    fn count_before(self, end: usize) -> usize {
        end.saturating_sub(self.first).div_ceil(self.step).min(self.len)
    }

    pub fn count_in(self, range: &Range<usize>) -> usize {
        self.count_before(range.end) - self.count_before(range.start)
    }

    /// Whether these indices include all of `some`.
    pub fn contain(self, some: Self) -> bool {
        (self.first <= some.first && some.span().end <= self.span().end)
            && (some.first - self.first).is_multiple_of(self.step)
            && (some.len == 1 || some.step.is_multiple_of(self.step))
    }

    /// Returns each piece of the axis that holds some of the indices, with the number of indices before
    /// it. `piece_at` gives the piece that holds an index.
    pub fn pieces(
        self,
        piece_at: impl Fn(usize) -> Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, usize)> {
        let mut done: usize = 0;
        std::iter::from_fn(move || {
            let piece: Range<usize> =
                (done < self.len).then(|| piece_at(self.first + done * self.step))?;
            let before: usize = std::mem::replace(&mut done, self.count_before(piece.end));
            Some((piece, before))
        })
    }
}

/// Elements of an array, and their places in a *packed* copy, which is the buffer of a request.
#[derive(Clone)]
pub(in crate::files) struct Selection {
    /// For each axis, the indices, and the bytes that one step moves in the packed copy.
    pub along: Vec<(Steps, usize)>,
    /// The offset of the first element in the packed copy.
    pub in_packed: usize,
}

impl Selection {
    /// Selects all of `region`, for a row-major copy whose elements have `size` bytes.
    pub fn all_of(region: &[Range<usize>], size: usize) -> Self {
        let strides: Vec<isize> = row_major_strides(&shape_of(region), size);
        let along = region.iter().cloned().map(Steps::over).zip(strides);
        let along = along.map(|(steps, stride): (Steps, isize)| (steps, stride as usize));
        Self { along: along.collect(), in_packed: 0 }
    }

    pub fn len(&self) -> usize {
        self.along.iter().map(|(steps, _)| steps.len).product()
    }

    /// Cuts the selection along a grid, and returns each part with the box of the grid that holds it,
    /// in row-major order. `piece_at` takes an axis and an index, and gives that box's range.
    pub fn split(&self, piece_at: impl Fn(usize, usize) -> Range<usize>) -> Vec<(Region, Self)> {
        let mut parts: Vec<(Region, Self)> = vec![(vec![0..0; self.along.len()], self.clone())];
        for (axis, &(steps, stride)) in self.along.iter().enumerate() {
            let pieces: Vec<(Range<usize>, usize)> =
                steps.pieces(|index: usize| piece_at(axis, index)).collect();
            let cut = |whole: (Region, Self)| {
                std::iter::repeat_n(whole, pieces.len()).zip(&pieces).map(
                    move |((mut region, mut part), (piece, before))| {
                        let first: usize = steps.first + before * steps.step;
                        part.along[axis].0 = Steps { first, len: steps.count_in(piece), ..steps };
                        part.in_packed += before * stride;
                        region[axis] = piece.clone();
                        (region, part)
                    },
                )
            };
            parts = parts.into_iter().flat_map(cut).collect();
        }
        parts
    }

    /// For a row-major copy of `region`, whose elements have `size` bytes: returns the offset of the first
    /// selected element, and the axes for copying the selection from there to the packed copy.
    pub fn moves_from(&self, region: &[Range<usize>], size: usize) -> (usize, Vec<Axis>) {
        let origin = region.iter().map(|range: &Range<usize>| range.start);
        let (first, axes): (isize, Vec<Axis>) =
            self.moves(origin.zip(row_major_strides(&shape_of(region), size)));
        let mut merged: Vec<Axis> = Vec::new();
        for axis in axes {
            let continues = |last: &Axis| {
                (last.from * last.len as isize, last.to * last.len as isize) == (axis.from, axis.to)
            };
            match merged.last_mut() {
                Some(last) if continues(last) => last.len *= axis.len,
                _ => merged.push(axis),
            }
        }
        (first as usize, merged)
    }

    /// As `moves_from`, for an array that has this first index and this stride along each axis.
    fn moves(&self, array: impl Iterator<Item = (usize, isize)>) -> (isize, Vec<Axis>) {
        let (mut first, mut axes): (isize, Vec<Axis>) = (0, Vec::new());
        for (&(steps, to), (origin, stride)) in self.along.iter().zip(array) {
            first += (steps.first - origin) as isize * stride;
            if steps.len > 1 {
                let from: isize = steps.step as isize * stride;
                axes.push(Axis { len: steps.len, from, to: to as isize });
            }
        }
        axes.reverse();
        (first, axes)
    }

    /// Copies the selection into `packed` from `elements`, which are a row-major copy of `region`.
    pub fn copy_from(
        &self,
        (region, elements): (&[Range<usize>], &[u8]),
        size: usize,
        packed: &mut [u8],
    ) {
        let (first, axes): (usize, Vec<Axis>) = self.moves_from(region, size);
        copy_box(&elements[first..], &mut packed[self.in_packed..], &axes, size);
    }

    /// Reads the selection into `packed` from `array`, which must be in a store.
    pub fn read_from(&self, array: &Operand, packed: &mut [u8]) -> Result<()> {
        let (first, axes): (isize, Vec<Axis>) =
            self.moves(array.strides.iter().map(|&stride: &isize| (0, stride)));
        let store = array.store.as_deref().expect("the array is in a store");
        let from: usize = array.address.wrapping_add_signed(first);
        fetch_into(store, from, &mut packed[self.in_packed..], &axes, array.size)
    }
}

/// Returns the piece that holds `index`, if `range` is cut into pieces of `len` from its start.
pub(in crate::files) fn piece_of(range: &Range<usize>, len: usize, index: usize) -> Range<usize> {
    let start: usize = index - (index - range.start) % len;
    start..range.end.min(start.saturating_add(len))
}

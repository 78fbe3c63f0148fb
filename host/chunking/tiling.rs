//! Cuts the index space into chunks, each a box.
//!
//! Chunks are counted in *units*, which are thin slices along the first axis that is cut. A chunk
//! is a run of units, so it can be smaller at the start and end of a job, or for a slower device.

use super::space::{AxisMapping, Space};
use ndstream_kernels::builtin::movement::MAX_AXES;
use std::ops::Range;

/// A box's length along each of [`Tiling::axes`]. The entries past those axes are 1.
pub(crate) type Lengths = [usize; MAX_AXES];

/// A port's preference for the shape of a chunk. It lists axes that the chunk should span, each up
/// to a length, the most wanted first.
pub(super) type ShapeWish = Vec<(usize, usize)>;

/// The division of a job's space into chunks.
#[derive(Clone, Debug)]
pub(crate) struct Tiling {
    /// The length of the space along each axis.
    lengths: Vec<usize>,
    /// The largest chunk's length along each axis.
    extents: Vec<usize>,
    /// A unit's length along each axis.
    unit: Vec<usize>,
    /// The axis along which a chunk may hold several units.
    stretch: usize,
    /// The axes of the space that a chunk spans, innermost first. A position in this list is called
    /// a *place*, and indexes a chunk's [`Lengths`] and strides.
    pub axes: Vec<usize>,
    /// The axes along which the job folds.
    folded: Vec<usize>,
    mappings: Vec<AxisMapping>,
}

#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    pub units: Range<usize>,
    pub lengths: Lengths,
}

impl Chunk {
    pub fn len(&self) -> usize {
        self.lengths.iter().product()
    }
}

/// Returns the box of at most `elements` elements and `most_axes` axes that best serves the wishes.
/// The box is never smaller than the initial `extents`, even if those exceed the limits.
///
/// The search keeps doubling an axis for whichever wish has the shortest run. Arrays whose layouts
/// agree get one long run, and a transposed array makes the box square.
pub(super) fn extents_for(
    lengths: &[usize],
    mut extents: Vec<usize>,
    wishes: &[ShapeWish],
    elements: usize,
    most_axes: usize,
) -> Vec<usize> {
    if let ([len], [extent]) = (lengths, &mut extents[..]) {
        *extent = elements.clamp(*extent, *len);
        return extents;
    }
    loop {
        let size = extents.iter().product::<usize>();
        let spanned = extents.iter().filter(|&&extent| extent > 1).count();
        let growth = |wish: &ShapeWish| {
            let unmet = wish.iter().position(|&(axis, limit)| extents[axis] < limit)?;
            let (axis, limit) = wish[unmet];
            let grown =
                extents[axis].saturating_mul(2).min(limit).min(elements / (size / extents[axis]));
            let run: usize = wish[..=unmet].iter().map(|&(axis, _)| extents[axis]).product();
            (grown > extents[axis] && (extents[axis] > 1 || spanned < most_axes))
                .then_some((run, axis, grown))
        };
        match wishes.iter().filter_map(growth).min() {
            Some((_, axis, grown)) => extents[axis] = grown,
            None => return extents,
        }
    }
}

impl Tiling {
    /// Makes the tiling whose largest chunk has `extents` and up to `units` units. `axes` must
    /// include every axis whose extent is above 1.
    pub(super) fn new(
        space: &Space,
        extents: Vec<usize>,
        axes: Vec<usize>,
        units: usize,
        folded: Vec<usize>,
    ) -> Self {
        let stretch = (0..extents.len())
            .find(|&axis| extents[axis] < space.lengths[axis])
            .unwrap_or(extents.len() - 1);
        let mut unit = extents.clone();
        // Slicing a square box would shorten some array's runs.
        if axes.last() == Some(&stretch) && extents[stretch] < space.lengths[stretch] {
            unit[stretch] = (extents[stretch] / units).max(1);
        }
        Self {
            lengths: space.lengths.clone(),
            extents,
            unit,
            stretch,
            axes,
            folded,
            mappings: space.mappings.clone(),
        }
    }

    pub fn elements(&self) -> usize {
        self.lengths.iter().product()
    }

    /// Returns the number of units along an axis.
    fn count(&self, axis: usize) -> usize {
        self.lengths[axis].div_ceil(self.unit[axis])
    }

    pub fn units(&self) -> usize {
        (0..self.lengths.len()).map(|axis| self.count(axis)).product()
    }

    pub fn units_in_chunk(&self) -> usize {
        self.extents[self.stretch] / self.unit[self.stretch]
    }

    /// Returns the length of the whole space along one of a chunk's axes.
    pub fn known_len(&self, place: usize) -> usize {
        self.lengths[self.axes[place]]
    }

    /// Returns the place of an axis of the domain, if chunks span that axis. `from_last` counts the
    /// domain's axes backwards, from 0 for the last.
    pub fn place_of(&self, from_last: usize) -> Option<usize> {
        let mapping = self.mappings.iter().rev().nth(from_last)?;
        self.axes.iter().position(|&axis| axis == mapping.axis)
    }

    /// Returns a mask with a bit for each place whose axis is folded.
    pub fn folded_places(&self) -> u32 {
        let folded = self.axes.iter().enumerate().filter(|(_, axis)| self.folded.contains(axis));
        folded.map(|(place, _)| 1 << place).sum()
    }

    /// Returns whether a lane is spread over several chunks.
    pub fn cuts_lanes(&self) -> bool {
        self.folded.iter().any(|&axis| self.is_cut(axis))
    }

    /// Returns whether no earlier chunk has any of this chunk's lanes.
    pub fn starts_lanes(&self, chunk: &Chunk) -> bool {
        let mut corner = self.corner(chunk.units.start).enumerate();
        corner.all(|(axis, index)| index == 0 || !self.folded.contains(&axis))
    }

    /// Returns whether the axis is divided among several chunks.
    pub fn is_cut(&self, axis: usize) -> bool {
        self.extents[axis] < self.lengths[axis]
    }

    /// Returns a box that every chunk fits in.
    pub fn largest(&self) -> Chunk {
        Chunk { units: 0..self.units_in_chunk(), lengths: self.box_of(|axis| self.extents[axis]) }
    }

    /// Returns about how long the largest chunk is along each axis of the job's domain.
    pub fn sides_in_domain(&self) -> Vec<usize> {
        let side = |mapping: &AxisMapping| {
            (self.extents[mapping.axis] / mapping.weight.max(1)).min(mapping.len).max(1)
        };
        self.mappings.iter().map(side).collect()
    }

    fn box_of(&self, len: impl Fn(usize) -> usize) -> Lengths {
        std::array::from_fn(|k| self.axes.get(k).map_or(1, |&axis| len(axis)))
    }

    /// Returns the index along each axis at which a unit starts.
    pub fn corner(&self, unit: usize) -> impl Iterator<Item = usize> {
        (0..self.lengths.len()).scan(unit, |rest, axis| {
            let step = *rest % self.count(axis);
            *rest /= self.count(axis);
            Some(step * self.unit[axis])
        })
    }

    /// Returns the offset in bytes of the chunk's first element, in a layout with these strides.
    pub fn offset(&self, chunk: &Chunk, strides: &[isize]) -> isize {
        self.corner(chunk.units.start)
            .zip(strides)
            .map(|(index, stride)| index as isize * stride)
            .sum()
    }

    /// Returns the index at which a chunk starts along one of its axes.
    pub fn start(&self, chunk: &Chunk, place: usize) -> usize {
        self.corner(chunk.units.start).nth(self.axes[place]).unwrap_or(0)
    }

    /// Returns how many elements come before the chunk, if the axes are in row-major order.
    pub fn row_major_start(&self, chunk: &Chunk) -> usize {
        let steps = self.corner(chunk.units.start).zip(&self.lengths);
        steps.fold((0, 1), |(start, weight), (index, len)| (start + index * weight, weight * len)).0
    }

    /// Returns the chunk that starts at unit `first` and has up to `wanted` units.
    pub fn chunk(&self, first: usize, wanted: usize) -> Chunk {
        let left_in_row = self.count(self.stretch) - first % self.count(self.stretch);
        let units = wanted.min(self.units_in_chunk()).min(left_in_row);
        let len = |axis: usize| {
            let start = self.corner(first).nth(axis).unwrap_or(0);
            (self.unit[axis] * if axis == self.stretch { units } else { 1 })
                .min(self.lengths[axis] - start)
        };
        Chunk { units: first..first + units, lengths: self.box_of(len) }
    }

    /// Returns the unit that holds the element at `index` of the domain.
    pub fn unit_of(&self, index: &[usize]) -> Option<usize> {
        if index.len() != self.mappings.len() {
            return None;
        }
        let mut position = vec![0; self.lengths.len()];
        for (&step, mapping) in index.iter().zip(&self.mappings) {
            let from_end = (mapping.len - 1).checked_sub(step)?;
            position[mapping.axis] +=
                mapping.weight * if mapping.reversed { from_end } else { step };
        }
        Some(
            (0..self.lengths.len())
                .rev()
                .fold(0, |unit, axis| unit * self.count(axis) + position[axis] / self.unit[axis]),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agreeing_layouts_get_whole_rows_and_a_transposed_one_gets_squares() {
        let (rows, columns) = (vec![(0, 4096), (1, 4096)], vec![(1, 4096), (0, 4096)]);
        let extents = |wishes: &[ShapeWish]| {
            extents_for(&[4096, 4096], vec![1; 2], wishes, 1 << 16, MAX_AXES)
        };
        assert_eq!(extents(&[rows.clone(), rows.clone()]), [4096, 16]);
        assert_eq!(extents(&[rows, columns]), [256, 256]);
    }

    #[test]
    fn a_chunk_spans_no_more_axes_than_the_device_can_walk() {
        let extents = extents_for(
            &[2; 20],
            vec![1; 20],
            &[(0..20).map(|axis| (axis, 2)).collect()],
            usize::MAX,
            MAX_AXES,
        );
        assert_eq!(extents.iter().product::<usize>(), 1 << MAX_AXES);
    }
}

//! A view, as a map from the view's indices to those of the array that it looks at.

use super::bounds::{Bounds, PerAxis, elements, whole};
use crate::runtime::memory::layout::{Layout, row_major_strides};
use crate::{Error, Result};
use ndarray::SliceInfoElem;
use std::ops::Range;

/// The array's axis that one of the view's axes moves along, and by how many elements in a step.
type Movement = (usize, isize);

/// The movement of an axis along which the view repeats, or has only one element.
const STILL: Movement = (0, 0);

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct IndexMap {
    /// The shape of the view.
    pub shape: PerAxis<usize>,
    /// The array's index of the view's first element. If only a part of the view is used, as with a side
    /// of a concatenation, that may lie before the array, and has then wrapped around.
    pub offsets: PerAxis<usize>,
    /// What a step along each of the view's axes does in the array.
    pub steps: PerAxis<Movement>,
}

/// Planning copies many maps, and `SmallVec`'s own `clone` goes element by element.
impl Clone for IndexMap {
    fn clone(&self) -> Self {
        Self {
            shape: PerAxis::from_slice(&self.shape),
            offsets: PerAxis::from_slice(&self.offsets),
            steps: PerAxis::from_slice(&self.steps),
        }
    }
}

impl IndexMap {
    pub fn new(
        shape: &[usize],
        offsets: PerAxis<usize>,
        steps: impl IntoIterator<Item = Movement>,
    ) -> Self {
        // Equal views must have equal maps, so all axes that cannot move are written alike.
        let normalised = |(step, &len): (Movement, &usize)| {
            if len > 1 && step.1 != 0 { step } else { STILL }
        };
        let mut map: Self =
            Self { shape: PerAxis::from_slice(shape), offsets, steps: PerAxis::new() };
        // Every node makes such maps, and `collect` would take several times as long.
        steps.into_iter().zip(shape).for_each(|step| map.steps.push(normalised(step)));
        map
    }

    pub fn identity(shape: &[usize]) -> Self {
        Self::leading(shape, shape.len())
    }

    /// The view of an array that has only the first `rank` axes of `shape`, and repeats along the rest.
    pub fn leading(shape: &[usize], rank: usize) -> Self {
        let axes = (0..shape.len()).map(|axis: usize| (axis < rank).then_some(axis));
        Self::picking(shape, rank, axes)
    }

    /// The view of an array of `rank` axes whose axis `k` walks the array's axis `axes[k]` from the
    /// start, or repeats where that is `None`.
    pub fn picking(
        shape: &[usize],
        rank: usize,
        axes: impl IntoIterator<Item = Option<usize>>,
    ) -> Self {
        let steps = axes.into_iter().map(|axis: Option<usize>| axis.map_or(STILL, |k| (k, 1)));
        Self::new(shape, PerAxis::from_elem(0, rank), steps)
    }

    /// The view that reads an array of one axis as `shape`, in row-major order.
    pub fn flat(shape: &[usize]) -> Self {
        let steps = row_major_strides(shape, 1).into_iter().map(|step: isize| (0, step));
        Self::new(shape, PerAxis::from_elem(0, 1), steps)
    }

    /// The number of elements in the view.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether the view has this shape. For so few lengths, a loop is quicker than `==`, which calls `memcmp`.
    pub fn has_shape(&self, shape: &[usize]) -> bool {
        self.shape.iter().eq(shape)
    }

    /// The map that results if the array of this view is itself the view `inner`.
    pub fn then(&self, inner: &Self) -> Self {
        let mut offsets: PerAxis<usize> = PerAxis::from_slice(&inner.offsets);
        for (&offset, &(axis, step)) in self.offsets.iter().zip(&inner.steps) {
            if step != 0 {
                offsets[axis] = offsets[axis].wrapping_add_signed(offset as isize * step);
            }
        }
        let combined = |&(axis, step): &Movement| match step {
            0 => STILL,
            _ => (inner.steps[axis].0, inner.steps[axis].1 * step),
        };
        Self::new(&self.shape, offsets, self.steps.iter().map(combined))
    }

    /// Whether a step along the view's `axis` leads to another element of the array.
    pub fn moves(&self, axis: usize) -> bool {
        self.steps[axis] != STILL
    }

    /// The axes, longer than 1, along which the view repeats.
    pub fn repeated_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.shape.len()).filter(|&axis: &usize| self.shape[axis] > 1 && !self.moves(axis))
    }

    /// The first of the view's axes that moves along the array's `axis`.
    pub fn along(&self, axis: usize) -> Option<usize> {
        self.steps.iter().position(|&step: &Movement| step != STILL && step.0 == axis)
    }

    /// Whether the view has each element of an array of `shape` once, and at most reorders the axes.
    pub fn is_permutation_of(&self, shape: &[usize]) -> bool {
        let is_whole = |(&(axis, step), &len): (&Movement, &usize)| {
            len == 1 || (step == 1 && len == shape[axis])
        };
        self.len() == shape.iter().product::<usize>()
            && self.steps.iter().zip(&self.shape).all(is_whole)
    }

    /// The box around the array's elements that the view has within `bounds`.
    pub fn image(&self, bounds: &[Range<usize>]) -> Bounds {
        if elements(bounds) == 0 {
            return self.offsets.iter().map(|_| 0..0).collect();
        }
        let mut image: Bounds =
            self.offsets.iter().map(|&at: &usize| at..at.wrapping_add(1)).collect();
        for (range, &(axis, step)) in bounds.iter().zip(&self.steps) {
            if step != 0 {
                let first: isize = range.start as isize * step;
                let last: isize = (range.end - 1) as isize * step;
                let Range { start, end } = image[axis];
                image[axis] = start.wrapping_add_signed(first.min(last))
                    ..end.wrapping_add_signed(first.max(last));
            }
        }
        image
    }

    /// A box of the view whose image holds the array's box `wanted`. The map must be one that a kernel
    /// writes through: it has no offsets, and no negative steps.
    pub fn preimage(&self, wanted: &[Range<usize>]) -> Bounds {
        let mut bounds: Bounds = whole(&self.shape);
        for (axis, range) in wanted.iter().enumerate() {
            let moving =
                (0..self.shape.len()).filter(|&k: &usize| self.moves(k) && self.steps[k].0 == axis);
            if let Some(outermost) = moving.max_by_key(|&k: &usize| self.steps[k].1) {
                let step: usize = self.steps[outermost].1 as usize;
                bounds[outermost] = range.start / step..range.end.div_ceil(step);
            }
        }
        bounds
    }

    /// The number of different elements that the view has within `bounds`.
    pub fn distinct_elements(&self, bounds: &[Range<usize>]) -> usize {
        let count = |(axis, range): (usize, &Range<usize>)| {
            if self.moves(axis) { range.len() } else { range.len().min(1) }
        };
        bounds.iter().enumerate().map(count).product()
    }

    /// The view that stretches an array of the shape `from` over the shape `to`, if NumPy's rules
    /// of broadcasting allow that.
    pub fn broadcasting(from: &[usize], to: &[usize]) -> Option<Self> {
        let added: usize = to.len().checked_sub(from.len())?;
        let fits = |(&old, &new): (&usize, &usize)| old == 1 || old == new;
        let source_axis =
            |axis: usize| axis.checked_sub(added).filter(|&old: &usize| from[old] > 1);
        let can_stretch: bool = from.iter().zip(&to[added..]).all(fits);
        can_stretch.then(|| Self::picking(to, from.len(), (0..to.len()).map(source_axis)))
    }

    /// The view that ndarray's `s![..]` describes, of an array of `shape`.
    pub fn slicing(shape: &[usize], slices: &[SliceInfoElem]) -> Result<Self> {
        let lengths: Vec<usize> = Layout::row_major(shape).slice(slices)?.shape;
        let (mut offsets, mut steps): (PerAxis<usize>, PerAxis<Movement>) = Default::default();
        for &slice in slices {
            if slice.is_new_axis() {
                steps.push(STILL);
                continue;
            }
            let axis: usize = offsets.len();
            let sliced: Layout = Layout::row_major(&[shape[axis]]).slice(&[slice])?;
            offsets.push(sliced.offset);
            steps.extend(sliced.strides.first().map(|&step: &isize| (axis, step)));
        }
        Ok(Self::new(&lengths, offsets, steps))
    }

    /// The view whose axis `k` is the array's axis `order[k]`.
    pub fn permuting(shape: &[usize], order: &[usize]) -> Result<Self> {
        let lengths: Vec<usize> = Layout::row_major(shape).permuted(order)?.shape;
        Ok(Self::picking(&lengths, shape.len(), order.iter().copied().map(Some)))
    }

    /// The view that reads an array of the shape `from` in row-major order as the shape `to`, if that
    /// only splits axes. Both shapes must have the same number of elements, which is not 0.
    pub fn splitting(from: &[usize], to: &[usize]) -> Option<Self> {
        let mut long_axes = from.iter().copied().enumerate().filter(|&(_, len)| len > 1);
        // `left` is the part of the length of `axis` that no new axis has taken yet.
        let (mut axis, mut left): (usize, usize) = (0, 1);
        let step = |&len: &usize| {
            if len > 1 && left == 1 {
                (axis, left) = long_axes.next()?;
            }
            left = usize::is_multiple_of(left, len).then(|| left / len)?;
            Some((axis, left as isize))
        };
        let steps: PerAxis<Movement> = to.iter().map(step).collect::<Option<_>>()?;
        Some(Self::new(to, PerAxis::from_elem(0, from.len()), steps))
    }
}

pub(crate) fn check_axis(axis: usize, shape: &[usize]) -> Result<()> {
    let problem = || Error::invalid("axis", format!("{axis} is not an axis of shape {shape:?}"));
    if axis < shape.len() { Ok(()) } else { Err(problem()) }
}

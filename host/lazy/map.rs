//! A view, as a map from its indices to those of the array that it looks at.

use crate::runtime::memory::layout::{Layout, row_major_strides};
use crate::{Error, Result};
use ndarray::SliceInfoElem;
use smallvec::SmallVec;
use std::ops::Range;

/// One for each axis.
pub(crate) type Axes<T> = SmallVec<[T; 4]>;

/// A box of indices.
pub(super) type Region = Axes<Range<usize>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Map {
    pub shape: Axes<usize>,
    /// Where index zero lies, along each of the array's axes.
    pub offsets: Axes<usize>,
    /// For each of its own axes, the array's axis that it moves along and by how much. Where it
    /// repeats, or has one element, that is [`STILL`].
    pub steps: Axes<(usize, isize)>,
}

pub(super) const STILL: (usize, isize) = (0, 0);

pub(super) fn whole(shape: &[usize]) -> Region {
    shape.iter().map(|&len| 0..len).collect()
}

pub(super) fn elements(region: &[Range<usize>]) -> usize {
    region.iter().fold(1, |count, range| count.saturating_mul(range.len()))
}

/// Grows `region` until it holds `more`.
pub(super) fn unite(region: &mut Option<Region>, more: Region) {
    let Some(region) = region else { return *region = Some(more) };
    for (own, more) in region.iter_mut().zip(more) {
        *own = own.start.min(more.start)..own.end.max(more.end);
    }
}

impl Map {
    pub fn new(
        shape: &[usize],
        offsets: Axes<usize>,
        steps: impl IntoIterator<Item = (usize, isize)>,
    ) -> Self {
        let moves = |(step, &len): ((usize, isize), &usize)| {
            if len > 1 && step.1 != 0 { step } else { STILL }
        };
        Self {
            shape: shape.into(),
            offsets,
            steps: steps.into_iter().zip(shape).map(moves).collect(),
        }
    }

    pub fn identity(shape: &[usize]) -> Self {
        Self::picking(shape, shape.len(), (0..shape.len()).map(Some))
    }

    /// Each of its axes walks one of the array's `rank` axes from the start, or none.
    pub fn picking(
        shape: &[usize],
        rank: usize,
        axes: impl IntoIterator<Item = Option<usize>>,
    ) -> Self {
        let steps = axes.into_iter().map(|axis| axis.map_or(STILL, |axis| (axis, 1)));
        Self::new(shape, Axes::from_elem(0, rank), steps)
    }

    /// Onto an array of one axis, in row-major order.
    pub fn flat(shape: &[usize]) -> Self {
        Self::new(
            shape,
            Axes::from_elem(0, 1),
            row_major_strides(shape, 1).into_iter().map(|step| (0, step)),
        )
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// This view of the view `inner`.
    pub fn then(&self, inner: &Self) -> Self {
        let mut offsets = inner.offsets.clone();
        for (&own, &(axis, step)) in
            self.offsets.iter().zip(&inner.steps).filter(|(_, step)| step.1 != 0)
        {
            offsets[axis] = offsets[axis].wrapping_add_signed(own as isize * step);
        }
        let step = |&(own, by): &(usize, isize)| match by {
            0 => STILL,
            _ => (inner.steps[own].0, inner.steps[own].1 * by),
        };
        Self::new(&self.shape, offsets, self.steps.iter().map(step))
    }

    pub fn moves(&self, axis: usize) -> bool {
        self.steps[axis] != STILL
    }

    /// The axes, longer than 1, along which it repeats.
    pub fn repeated_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.shape.len()).filter(|&axis| self.shape[axis] > 1 && !self.moves(axis))
    }

    /// Its own axis that moves along the array's `axis`.
    pub fn along(&self, axis: usize) -> Option<usize> {
        self.steps.iter().position(|&step| step != STILL && step.0 == axis)
    }

    /// Whether it has each element of an array of `shape` once, and only puts the axes in another order.
    pub fn is_permutation_of(&self, shape: &[usize]) -> bool {
        let is_whole = |(&(axis, step), &len): (&(usize, isize), &usize)| {
            len == 1 || (step == 1 && len == shape[axis])
        };
        self.len() == shape.iter().product::<usize>()
            && self.steps.iter().zip(&self.shape).all(is_whole)
    }

    /// The box around the array's elements that `region` of the view has.
    pub(super) fn image(&self, region: &[Range<usize>]) -> Region {
        let is_empty = elements(region) == 0;
        let mut image: Region =
            self.offsets.iter().map(|&at| if is_empty { 0..0 } else { at..at + 1 }).collect();
        for (own, &(axis, step)) in
            region.iter().zip(&self.steps).filter(|(_, step)| step.1 != 0 && !is_empty)
        {
            let (a, b) = (own.start as isize * step, (own.end - 1) as isize * step);
            let range = &mut image[axis];
            *range =
                range.start.wrapping_add_signed(a.min(b))..range.end.wrapping_add_signed(a.max(b));
        }
        image
    }

    /// A box of the view whose image holds `region`. The map must be an identity or flat, with any
    /// more axes that are still.
    pub(super) fn preimage(&self, region: &[Range<usize>]) -> Region {
        let mut own = whole(&self.shape);
        for (axis, wanted) in region.iter().enumerate() {
            if let Some(outermost) = self.along(axis) {
                let step = self.steps[outermost].1 as usize;
                own[outermost] = wanted.start / step..wanted.end.div_ceil(step);
            }
        }
        own
    }

    /// The view that stretches an array of `own` shape over `shape`, if there is one.
    pub fn broadcasting(own: &[usize], shape: &[usize]) -> Option<Self> {
        let missing = shape.len().checked_sub(own.len())?;
        let fits = own.iter().zip(&shape[missing..]).all(|(&own, &len)| own == 1 || own == len);
        let axes =
            (0..shape.len()).map(|axis| axis.checked_sub(missing).filter(|&axis| own[axis] > 1));
        fits.then(|| Self::picking(shape, own.len(), axes))
    }

    /// The view that ndarray's `s![..]` describes, of an array of `shape`.
    pub fn slicing(shape: &[usize], elements: &[SliceInfoElem]) -> Result<Self> {
        let lengths = Layout::row_major(shape).slice(elements)?.shape;
        let (mut offsets, mut steps) = (Axes::new(), Axes::new());
        for &element in elements {
            if element.is_new_axis() {
                steps.push(STILL);
                continue;
            }
            let axis = offsets.len();
            let own = Layout::row_major(&[shape[axis]]).slice(&[element])?;
            offsets.push(own.offset);
            steps.extend(own.strides.first().map(|&step| (axis, step)));
        }
        Ok(Self::new(&lengths, offsets, steps))
    }

    /// The view whose axis `k` is the array's axis `order[k]`.
    pub fn permuting(shape: &[usize], order: &[usize]) -> Result<Self> {
        let lengths = Layout::row_major(shape).permuted(order)?.shape;
        Ok(Self::picking(&lengths, shape.len(), order.iter().copied().map(Some)))
    }

    /// The view that reads an array of `own` shape in row-major order as `shape`, if that only splits
    /// its axes. Both must have as many elements, and some.
    pub fn splitting(own: &[usize], shape: &[usize]) -> Option<Self> {
        let mut axes = own.iter().enumerate().filter(|(_, len)| **len > 1);
        let (mut axis, mut left) = (0, 1);
        let step = |&len: &usize| {
            if len > 1 && left == 1 {
                (axis, left) = axes.next().map(|(axis, &len)| (axis, len))?;
            }
            left = usize::is_multiple_of(left, len).then(|| left / len)?;
            Some((axis, left as isize))
        };
        let steps: Axes<(usize, isize)> = shape.iter().map(step).collect::<Option<_>>()?;
        Some(Self::new(shape, Axes::from_elem(0, own.len()), steps))
    }
}

pub(crate) fn check_axis(axis: usize, shape: &[usize]) -> Result<()> {
    let problem = || Error::invalid("axis", format!("{axis} is not an axis of shape {shape:?}"));
    if axis < shape.len() { Ok(()) } else { Err(problem()) }
}

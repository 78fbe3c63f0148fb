//! A job's index space, made as simple as its arrays' layouts allow.

use crate::job::Order;

/// Says where one axis of the job's domain has gone in the space.
#[derive(Clone, Copy, Debug)]
pub(super) struct AxisMapping {
    pub len: usize,
    /// The axis of the space into which the domain's axis was merged.
    pub axis: usize,
    /// The steps along `axis` for each step along the domain's axis. It is 0 if the axis was
    /// dropped.
    pub weight: usize,
    pub reversed: bool,
}

/// A job's domain with its axes reordered and merged. A *layout* is one port's strides over it.
///
/// Axes are listed innermost first, and there is at least one.
#[derive(Debug)]
pub(crate) struct Space {
    pub lengths: Vec<usize>,
    /// For each layout, the stride in bytes along each axis.
    pub strides: Vec<Vec<isize>>,
    /// For each layout, the offset in bytes from the domain's first element to the space's first
    /// element. The two differ where an axis was reversed.
    pub offsets: Vec<isize>,
    /// The mapping of each axis of the domain.
    pub(super) mappings: Vec<AxisMapping>,
}

impl Space {
    /// Simplifies `shape` as ndarray's `Zip` does. It walks forwards in the order of the `leading`
    /// strides, and merges axes that every layout steps through evenly. No length may be zero.
    ///
    /// An axis that is `fixed`, such as one that a stencil steps along, stays as it is. A `folded`
    /// axis merges only with other folded axes.
    pub fn new(
        shape: &[usize],
        layouts: &[&[isize]],
        leading: &[isize],
        order: Order,
        fixed: impl Fn(usize) -> bool,
        folded: &[usize],
    ) -> Self {
        let mut axes: Vec<usize> =
            (0..shape.len()).rev().filter(|&axis| shape[axis] > 1 || fixed(axis)).collect();
        if order == Order::Any {
            // Subtracting 1 wraps a broadcast axis round to the outside.
            axes.sort_by_key(|&axis| leading[axis].unsigned_abs().wrapping_sub(1));
        }

        let mut space = Self {
            lengths: Vec::new(),
            strides: vec![Vec::new(); layouts.len()],
            offsets: vec![0; layouts.len()],
            mappings: shape
                .iter()
                .map(|&len| AxisMapping { len, axis: 0, weight: 0, reversed: false })
                .collect(),
        };
        let (mut inner_stays, mut inner_is_folded) = (false, false);
        for axis in axes {
            let len = shape[axis];
            let reversed = order == Order::Any && leading[axis] < 0 && !fixed(axis);
            let stride = |layout: usize| {
                if reversed { -layouts[layout][axis] } else { layouts[layout][axis] }
            };
            if reversed {
                (0..layouts.len()).for_each(|layout| {
                    space.offsets[layout] -= stride(layout) * (len as isize - 1)
                });
            }
            let continues = |&inner: &usize| {
                (0..layouts.len()).all(|layout| {
                    space.strides[layout][inner].checked_mul(space.lengths[inner] as isize)
                        == Some(stride(layout))
                })
            };
            let merged = space
                .lengths
                .len()
                .checked_sub(1)
                .filter(|_| {
                    !fixed(axis) && !inner_stays && inner_is_folded == folded.contains(&axis)
                })
                .filter(continues);
            (inner_stays, inner_is_folded) = (fixed(axis), folded.contains(&axis));
            let ours = merged.unwrap_or_else(|| space.push_axis(stride));
            space.mappings[axis] =
                AxisMapping { len, axis: ours, weight: space.lengths[ours], reversed };
            space.lengths[ours] *= len;
        }
        if space.lengths.is_empty() {
            space.push_axis(|_| 0);
        }
        space
    }

    fn push_axis(&mut self, stride: impl Fn(usize) -> isize) -> usize {
        self.strides
            .iter_mut()
            .enumerate()
            .for_each(|(layout, strides)| strides.push(stride(layout)));
        self.lengths.push(1);
        self.lengths.len() - 1
    }

    /// Returns the axis of the space that holds an axis of the domain, or `None` if that axis was
    /// dropped for having length 1.
    pub(super) fn axis_of(&self, domain_axis: usize) -> Option<usize> {
        Some(self.mappings[domain_axis])
            .filter(|mapping| mapping.weight > 0)
            .map(|mapping| mapping.axis)
    }

    /// Returns the axes that a layout steps along, in that layout's memory order.
    pub fn memory_order(&self, layout: usize) -> Vec<usize> {
        let strides = &self.strides[layout];
        let mut axes: Vec<usize> =
            (0..self.lengths.len()).filter(|&axis| strides[axis] != 0).collect();
        axes.sort_by_key(|&axis| strides[axis].unsigned_abs());
        axes
    }

    /// Returns the axes along which a layout repeats.
    pub fn broadcast_axes(&self, layout: usize) -> impl Iterator<Item = usize> {
        (0..self.lengths.len())
            .filter(move |&axis| self.strides[layout][axis] == 0 && self.lengths[axis] > 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layouts_that_agree_become_one_forward_axis() {
        let reversed_columns = [-4, -12];
        let space = Space::new(
            &[3, 5],
            &[&reversed_columns, &reversed_columns],
            &reversed_columns,
            Order::Any,
            |_| false,
            &[],
        );
        assert_eq!(
            (space.lengths, space.strides, space.offsets),
            (vec![15], vec![vec![4]; 2], vec![-56; 2])
        );
    }

    #[test]
    fn a_transposed_operand_or_a_stencil_keeps_the_axes_apart() {
        let lengths = |shape: &[usize], layouts: &[&[isize]], order: Order, window: usize| {
            Space::new(shape, layouts, layouts[0], order, |axis| axis == window, &[]).lengths
        };
        assert_eq!(lengths(&[3, 5], &[&[20, 4], &[4, 12]], Order::Any, 9), [5, 3]);
        assert_eq!(lengths(&[3, 2, 5], &[&[40, 20, 4]], Order::Any, 2), [5, 6]);
        assert_eq!(lengths(&[3, 1, 5], &[&[20, 20, 4]], Order::Any, 1), [5, 1, 3]);
    }
}

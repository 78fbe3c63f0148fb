//! Gives the elements of an array addresses from which their indices can be told again.
//!
//! The addresses are those of a row-major array that is twice as long along each axis. No view
//! steps evenly over such gaps, so the planner never merges two axes, and each stride belongs to
//! one axis.

use super::selection::{Selection, Steps};
use crate::job::{Operand, Request, Store};
use crate::{Error, Result};
use ndstream_kernels::builtin::movement::Axis;
use std::path::Path;
use std::sync::Arc;

/// The most axes that NumPy allows.
const MOST_AXES: usize = 64;

#[derive(Clone)]
pub(in crate::files) struct Addresses {
    pub shape: Vec<usize>,
    /// The bytes of an element.
    pub size: usize,
    /// The stride along each axis, which is 0 unless the axis has several elements.
    strides: Vec<usize>,
}

impl Addresses {
    /// Fails if the doubled array would need more addresses than there are. `name` is for the message.
    pub fn new(shape: &[usize], size: usize, name: &Path) -> Result<Self> {
        if shape.len() > MOST_AXES {
            return Err(Error::file(name, "it has over 64 axes; save it with fewer"));
        }
        let mut strides: Vec<usize> = vec![0; shape.len()];
        let mut stride: usize = size;
        for axis in (0..shape.len()).rev().filter(|&axis: &usize| shape[axis] > 1) {
            strides[axis] = stride;
            stride = stride.saturating_mul(shape[axis]).saturating_mul(2);
        }
        if isize::try_from(stride).is_err() {
            let limit: &str = "its bytes, doubled for each axis, must be under 2^63";
            let problem: String =
                format!("the shape {shape:?} is too large: {limit}; use fewer or shorter axes");
            return Err(Error::file(name, problem));
        }
        Ok(Self { shape: shape.into(), size, strides })
    }

    /// Returns the whole array as an operand in `store`.
    pub fn operand(&self, store: Arc<dyn Store>) -> Operand {
        // A stride of 0 would mean a broadcast, which an empty axis is not.
        let stride = |(&stride, &len): (&usize, &usize)| if len == 0 { 1 } else { stride as isize };
        let strides: Vec<isize> = self.strides.iter().zip(&self.shape).map(stride).collect();
        Operand { store: Some(store), ..Operand::new(0, self.shape.clone(), strides, self.size) }
    }

    /// Returns the axis that `stride` moves along, and by how many elements.
    pub fn step_of(&self, stride: usize) -> Option<(usize, usize)> {
        let is_within = |&axis_stride: &usize| axis_stride != 0 && axis_stride <= stride;
        let axis: usize = self.strides.iter().position(is_within)?;
        Some((axis, stride / self.strides[axis]))
    }

    /// Returns the index of the element at `address` along `axis`, which must have several elements.
    pub fn index_of(&self, address: usize, axis: usize) -> usize {
        address / self.strides[axis] % (2 * self.shape[axis])
    }

    /// Returns how many steps of `stride` a chunk of the shape `chunk` spans.
    pub fn steps_in(&self, chunk: &[usize], stride: usize) -> usize {
        self.step_of(stride).map_or(1, |(axis, step): (usize, usize)| chunk[axis] / step)
    }

    /// Returns the elements that a request asks for. That is one selection, unless the request
    /// steps along an axis of the array in two ways, as a reshaped view does.
    pub fn selections(&self, Request { first, axes, .. }: Request<'_>) -> Vec<Selection> {
        let mut all: Vec<Selection> = Vec::new();
        self.add_selections(first, axes, 0, &mut all);
        all
    }

    fn add_selections(
        &self,
        first: usize,
        axes: &[Axis],
        in_packed: usize,
        all: &mut Vec<Selection>,
    ) {
        let axis_of = |requested: &Axis| {
            self.step_of(requested.from as usize).expect("a view steps along an axis")
        };
        let moving = || axes.iter().enumerate().filter(|(_, requested)| requested.len > 1);
        let shares_axis = |&(k, one): &(usize, &Axis)| {
            moving()
                .any(|(other, two): (usize, &Axis)| other != k && axis_of(one).0 == axis_of(two).0)
        };
        // Each step along the shortest such axis is a selection of its own.
        if let Some((k, shortest)) = moving().filter(shares_axis).min_by_key(|(_, axis)| axis.len) {
            let others: Vec<Axis> = [&axes[..k], &axes[k + 1..]].concat();
            let [from, to]: [usize; 2] = [shortest.from as usize, shortest.to as usize];
            return (0..shortest.len).for_each(|taken: usize| {
                self.add_selections(first + taken * from, &others, in_packed + taken * to, all)
            });
        }
        let mut rest: usize = first;
        let start_along = |&stride: &usize| {
            let index: usize = rest.checked_div(stride).unwrap_or(0);
            rest -= index * stride;
            (Steps::over(index..index + 1), 0)
        };
        let mut along: Vec<(Steps, usize)> = self.strides.iter().map(start_along).collect();
        for (_, requested) in moving() {
            let (axis, step): (usize, usize) = axis_of(requested);
            along[axis] =
                (Steps { step, len: requested.len, ..along[axis].0 }, requested.to as usize);
        }
        all.push(Selection { along, in_packed });
    }
}

//! Operands for boxes of arrays.
//!
//! The operand for a whole array always has the address of the array's index zero, even if its memory
//! holds only a box that starts further on. So a box is found in the same way wherever the array is.

use super::index_map::IndexMap;
use crate::backend::Address;
use crate::job::{Dataflow, Formula, Job, Operand, Program, Term};
use crate::{Error, Result};
use ndstream_kernels::builtin::pieces::Type;
use std::ops::Range;

/// The operand for the box `bounds` of the view `map` of `array`.
pub(crate) fn placed(array: &Operand, map: &IndexMap, bounds: &[Range<usize>]) -> Operand {
    let stride = |&(axis, step): &(usize, isize)| {
        if step == 0 { 0 } else { array.strides[axis].wrapping_mul(step) }
    };
    let strides: Vec<isize> = map.steps.iter().map(stride).collect();
    let to_view = map.offsets.iter().copied().zip(&array.strides);
    let to_box = bounds.iter().map(|range: &Range<usize>| range.start).zip(&strides);
    let advance = |address: Address, (steps, &stride): (usize, &isize)| {
        address.wrapping_add_signed((steps as isize).wrapping_mul(stride))
    };
    let address: Address = to_view.chain(to_box).fold(array.address, advance);
    let shape: Vec<usize> = bounds.iter().map(Range::len).collect();
    Operand { address, shape, strides, dimensions: None, ..array.clone() }
}

/// The part of a source array of `shape` that `operand` is, if that holds just the array's `rows`.
pub(crate) fn shifted(
    operand: Operand,
    rows: Range<usize>,
    shape: &[usize],
) -> (Range<usize>, Operand) {
    let before: isize = (rows.start as isize).wrapping_mul(operand.strides[0]);
    let address: Address = operand.address.wrapping_add_signed(before.wrapping_neg());
    (rows, Operand { address, shape: shape.into(), ..operand })
}

/// The same operand, marked as one that a job overwrites.
pub(crate) fn written(mut operand: Operand) -> Operand {
    operand.on_device.iter_mut().for_each(|access| access.writes = true);
    Operand { reads: false, writes: true, ..operand }
}

/// The job that copies elements of `dtype` between two operands of one shape.
pub(crate) fn copy_job(dtype: Type, from: Operand, to: Operand) -> Result<Job<'static>> {
    let dataflow: Dataflow =
        Dataflow { terms: vec![(Term::read(0), dtype)], results: vec![(0, 1)] };
    let formula: Formula = Formula { dataflow, constants: Vec::new() };
    Job::new(vec![from, written(to)], Program::Formula(formula))
}

/// Host memory of at least `bytes`, which is aligned for elements of any type.
pub(crate) fn zeroed_memory(bytes: usize) -> Result<Vec<u128>> {
    let words: usize = bytes.div_ceil(size_of::<u128>());
    bytemuck::allocation::try_zeroed_vec(words).map_err(|()| Error::System {
        what: "memory for a value",
        problem: format!("{bytes} bytes are too many; evaluate it in parts"),
    })
}

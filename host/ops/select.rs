//! Picks rows of an array by their indices.
//!
//! The domain is the result's shape. The array's first axis is a core axis, since any index may be
//! asked for. Rows that the device can reach are looked up there. Of other arrays, the host packs the
//! rows that are picked, so that no other row crosses the link.

use crate::backend::Address;
use crate::files::{PickLayout, Picks, read_picks, rows_in_part};
use crate::graph::{
    Bounds, IndexMap, PerAxis, Value, copy_job, elements, picked_rows, placed, whole, zeroed_memory,
};
use crate::graph::{Invocation, Operation, Output, Picking, Reading, Runner, Writing};
use crate::job::{Dataflow, Formula, Job, Operand, Program, Role, TableField, Term, TermId};
use crate::job::{fetch, piece_for};
use crate::runtime::memory::layout::row_major_strides;
use crate::{Error, Result};
use ndstream_kernels::builtin::movement::Axis;
use ndstream_kernels::builtin::pieces::{self, Type, table};
use std::hash::Hasher;
use std::ops::Range;

struct Select {
    dtype: Type,
    /// How many indices there are, in all invocations together.
    picks: usize,
    picking: Picking,
}

/// The rows of `array` at `indices`, which is one axis of `i64`. The array must have an axis.
pub(crate) fn select_rows(array: &Value, indices: &Value, picking: Picking) -> Result<Value> {
    let (rows, rank): (usize, usize) = (array.shape()[0], array.shape().len());
    let domain: Vec<usize> = [indices.shape(), &array.shape()[1..]].concat();
    let axes = [None].into_iter().chain((1..rank).map(Some)).chain([Some(0)]);
    let inputs: [Value; 2] = [
        array.view(&IndexMap::picking(&[&domain[..], &[rows]].concat(), rank, axes)),
        indices.view(&IndexMap::leading(&domain, 1)),
    ];
    Ok(Value::call(Select { dtype: array.dtype(), picks: domain[0], picking }, &domain, inputs)?
        .remove(0))
}

impl Operation for Select {
    fn name(&self) -> &'static str {
        "select"
    }

    fn reading(&self, input: usize) -> Reading {
        if input == 0 { Reading::Picked(self.picking) } else { Reading::Streamed(Role::Elements) }
    }

    fn outputs(&self) -> Vec<Output> {
        vec![Output::plain(self.dtype)]
    }

    fn writing(&self) -> Writing {
        Writing::Anywhere
    }

    fn reads_on_gpu(&self, _input: usize, _lengths: &[usize]) -> usize {
        1
    }

    fn counted_elements(&self, lengths: &[usize]) -> usize {
        lengths.iter().product()
    }

    fn can_run_dry(&self) -> bool {
        false
    }

    fn describe_for_replay(&self, _hasher: &mut dyn Hasher) -> bool {
        false
    }

    unsafe fn run(&self, invocation: Invocation<'_>, runner: &mut dyn Runner) -> Result<()> {
        let Invocation { mut inputs, mut outputs, .. } = invocation;
        let (indices, output): (Operand, Operand) = (inputs.remove(1), outputs.remove(0));
        let array: Operand = picked_rows(inputs.remove(0));
        if array.store.is_some() || (array.on_device.is_none() && runner.has_link()) {
            let mut on_host: OnHost<'_> =
                OnHost { select: self, array: &array, indices, output, runner };
            return on_host.pack();
        }
        let job: Job<'_> = self.look_up_job(array, indices, output)?;
        // SAFETY: the table's memory holds all rows, and kernels read it where it lies. So each offset
        // within a row stays inside the array, and the formula checks each index.
        unsafe { runner.execute(job) }
    }
}

impl Select {
    /// The job that looks each element up in a table of the rows' first elements, after it has moved
    /// that table by the element's offset within its row.
    fn look_up_job(
        &self,
        array: Operand,
        indices: Operand,
        output: Operand,
    ) -> Result<Job<'static>> {
        let strides: Vec<isize> = [&[0], &array.strides[1..]].concat();
        let offsets: Operand = Operand { strides, ..Operand::indices(&output.shape)? };
        let (shape, strides) = (array.shape[..1].to_vec(), array.strides[..1].to_vec());
        let table: Operand = Operand { shape, strides, ..array }.into_table()?;

        let mut dataflow: Dataflow = Dataflow::default();
        let [first, stride, len, fault]: [TermId; 4] =
            [TableField::First, TableField::Stride, TableField::Len, TableField::Fault]
                .map(|field: TableField| dataflow.push(Term::Table { port: 0, field }, Type::I64));
        let index: TermId = dataflow.push(Term::read(1), Type::I64);
        let offset: TermId = dataflow.push(Term::Index { port: 2 }, Type::I64);
        let zero: TermId = dataflow.push(Term::Constant(0), self.dtype);
        let mut apply = |function: pieces::Operation, dtype: Type, operands: &[TermId]| {
            let piece = piece_for(function, dtype).expect("every type of element has this piece");
            dataflow.push(Term::apply(piece, operands), piece.result)
        };
        let index: TermId = apply(table::check_index(), Type::I64, &[index, len, fault]);
        let first: TermId = apply(table::add(), Type::I64, &[first, offset]);
        let found: TermId = apply(table::look_up(), self.dtype, &[index, len, first, stride, zero]);
        dataflow.results.push((found, 3));

        let program: Program<'_> = Program::Formula(Formula { dataflow, constants: vec![0; 2] });
        Ok(Job { name: self.name(), ..Job::new(vec![table, indices, offsets, output], program)? })
    }
}

/// An invocation whose rows the host packs.
///
/// Only `Select::run` makes one, so its `unsafe` blocks all rest on the same facts: `array` is readable on the host,
/// `indices` are readable, and `output` is writable.
struct OnHost<'a> {
    select: &'a Select,
    array: &'a Operand,
    indices: Operand,
    output: Operand,
    runner: &'a mut dyn Runner,
}

impl OnHost<'_> {
    /// Fetches a part of the indices, packs their rows, copies those to the output, and so on.
    fn pack(&mut self) -> Result<()> {
        let (array, picks, staging_bytes): (&Operand, usize, usize) =
            (self.array, self.output.shape[0], self.runner.staging_bytes());
        if array.store.is_some() {
            let layout: PickLayout = PickLayout::new(array, picks, staging_bytes);
            return read_picks(array, &layout, picks < self.select.picks, self);
        }
        let strides: Vec<isize> = row_major_strides(&self.output.shape, array.size);
        let row_bytes: usize = array.shape[1..].iter().product::<usize>() * array.size;
        let along = |k: usize| Axis { len: array.shape[k], from: array.strides[k], to: strides[k] };
        let axes: PerAxis<Axis> = (1..array.shape.len()).rev().map(along).collect();
        let rows_at_once: usize = rows_in_part(row_bytes, staging_bytes);
        for start in (0..picks).step_by(rows_at_once) {
            let mut part: Bounds = whole(&self.output.shape);
            part[0] = start..picks.min(start + rows_at_once);
            let indices: Vec<usize> = self.indices(part[0].clone())?;
            self.deliver(&part, &mut |packed: &mut [u8]| {
                packed.chunks_exact_mut(row_bytes).zip(&indices).try_for_each(|(to, &index)| {
                    let from: Address =
                        array.address.wrapping_add_signed(index as isize * array.strides[0]);
                    // SAFETY: the index lies within the array, and `to` has room for a row.
                    unsafe { fetch(None, (from, to.as_mut_ptr() as Address), &axes, array.size) }
                })
            })?;
        }
        Ok(())
    }
}

impl Picks for OnHost<'_> {
    fn indices(&mut self, positions: Range<usize>) -> Result<Vec<usize>> {
        let shape: &[usize] = &self.output.shape;
        let first_column: IndexMap = IndexMap::picking(&shape[..1], shape.len(), [Some(0)]);
        let mut picked: Vec<i64> = vec![0; positions.len()];
        let from: Operand = placed(&self.indices, &first_column, &[positions]);
        let on_host: Operand = row_major(picked.as_mut_ptr() as Address, &from.shape, 8);
        // SAFETY: the vector has room for the part's indices, and outlives the job.
        unsafe { self.runner.execute_uncounted(copy_job(Type::I64, from, on_host)?)? };
        let len: usize = self.array.shape[0];
        match picked.iter().find(|&&index: &&i64| index as u64 >= len as u64) {
            Some(&index) => Err(Error::BadIndex { index, len }),
            None => Ok(picked.into_iter().map(|index: i64| index as usize).collect()),
        }
    }

    fn deliver(
        &mut self,
        bounds: &[Range<usize>],
        fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let to: Operand = placed(&self.output, &IndexMap::identity(&self.output.shape), bounds);
        let bytes: usize = elements(bounds) * to.size;
        let mut memory: Vec<u128> = zeroed_memory(bytes)?;
        fill(&mut bytemuck::cast_slice_mut(&mut memory)[..bytes])?;
        let packed: Operand = row_major(memory.as_mut_ptr() as Address, &to.shape, to.size);
        let job: Job<'_> =
            Job { name: self.select.name(), ..copy_job(self.select.dtype, packed, to)? };
        // SAFETY: `memory` outlives the job, and the box is a part of the output.
        unsafe { self.runner.execute(job) }
    }
}

/// The operand for host memory at `first` that holds elements of `size` bytes in row-major order.
fn row_major(first: Address, shape: &[usize], size: usize) -> Operand {
    Operand::new(first, shape.to_vec(), row_major_strides(shape, size), size)
}

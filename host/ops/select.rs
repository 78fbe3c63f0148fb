//! Picks rows of an array by their indices.
//!
//! The domain is the result's shape. The array's first axis is a core axis, since any index may be
//! asked for. Rows that the device can reach are looked up there. Of other arrays, the host packs the
//! rows that are picked, so that no other row crosses the link.

use crate::backend::Address;
use crate::files::on_all_cores;
use crate::graph::{Bounds, Invocation, Operation, Output, Reading, Runner, Writing};
use crate::graph::{IndexMap, PerAxis, Value, copy_job, placed, whole, zeroed_memory};
use crate::job::{Dataflow, Formula, Job, Operand, Program, Role, TableField, Term, TermId};
use crate::job::{fetch, piece_for};
use crate::runtime::memory::layout::row_major_strides;
use crate::{Error, Result};
use ndstream_kernels::builtin::movement::Axis;
use ndstream_kernels::builtin::pieces::{self, Type, table};
use std::hash::Hasher;

/// The host packs at most these bytes at once, and at most a quarter of a job's staging memory.
const MOST_PACKED: usize = 16 << 20;

/// One more read of a file takes as long as copying these bytes, so rows that lie no further apart
/// are read together.
pub(crate) const MOST_SKIPPED: usize = 4 << 10;
/// One read of several rows spans at most these bytes.
const MOST_SPANNED: usize = 1 << 20;
/// The picks from an array in chunks are shared among threads in this many parts.
const STRETCHES: usize = 64;

struct Select {
    dtype: Type,
    /// How many indices there are, in all invocations together.
    picks: usize,
}

/// The rows of `array` at `indices`, which is one axis of `i64`. The array must have an axis.
pub(crate) fn select_rows(array: &Value, indices: &Value) -> Result<Value> {
    let (rows, rank): (usize, usize) = (array.shape()[0], array.shape().len());
    let domain: Vec<usize> = [indices.shape(), &array.shape()[1..]].concat();
    let axes = [None].into_iter().chain((1..rank).map(Some)).chain([Some(0)]);
    let inputs: [Value; 2] = [
        array.view(&IndexMap::picking(&[&domain[..], &[rows]].concat(), rank, axes)),
        indices.view(&IndexMap::leading(&domain, 1)),
    ];
    Ok(Value::call(Select { dtype: array.dtype(), picks: domain[0] }, &domain, inputs)?.remove(0))
}

impl Operation for Select {
    fn name(&self) -> &'static str {
        "select"
    }

    fn reading(&self, input: usize) -> Reading {
        if input == 0 { Reading::Picked } else { Reading::Streamed(Role::Elements) }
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

    fn describe_for_replay(&self, _hasher: &mut dyn Hasher) -> bool {
        false
    }

    unsafe fn run(&self, invocation: Invocation<'_>, runner: &mut dyn Runner) -> Result<()> {
        let Invocation { mut inputs, mut outputs, .. } = invocation;
        let (indices, mut array, output) = (inputs.remove(1), inputs.remove(0), outputs.remove(0));
        // The core axis, which is last, takes the place of the indices' axis again.
        array.shape.swap_remove(0);
        array.strides.swap_remove(0);
        if array.store.is_some() || (array.on_device.is_none() && runner.has_link()) {
            // SAFETY: the array is on the host, and the operands are those of a valid invocation.
            return unsafe { self.pack_on_host(&array, &indices, &output, runner) };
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

    /// Fetches a part of the indices, packs their rows, copies those to the output, and so on.
    ///
    /// # Safety
    /// `array` must be readable on the host, `indices` be readable, and `output` writable.
    unsafe fn pack_on_host(
        &self,
        array: &Operand,
        indices: &Operand,
        output: &Operand,
        runner: &mut dyn Runner,
    ) -> Result<()> {
        let size: usize = self.dtype.size();
        let row_bytes: usize = output.shape[1..].iter().product::<usize>() * size;
        let rows_at_once: usize = rows_in_part(row_bytes, runner.staging_bytes());
        let first_column: IndexMap =
            IndexMap::picking(&output.shape[..1], output.shape.len(), [Some(0)]);

        for start in (0..output.shape[0]).step_by(rows_at_once) {
            let mut part: Bounds = whole(&output.shape);
            part[0] = start..output.shape[0].min(start + rows_at_once);
            let from: Operand = placed(indices, &first_column, &part[..1]);
            let to: Operand = placed(output, &IndexMap::identity(&output.shape), &part);

            let mut picked: Vec<i64> = vec![0; part[0].len()];
            let on_host: Operand = row_major(picked.as_mut_ptr() as Address, &from.shape, 8);
            // SAFETY: the vector has room for the part's indices, and outlives the job.
            unsafe { runner.execute_uncounted(copy_job(Type::I64, from, on_host)?)? };

            // One part reads its rows in order, but other parts will want the same chunks of a file.
            if picked.len() < self.picks && !picked.is_sorted() {
                array.store.iter().for_each(|store| store.expect_scattered_reads());
            }

            let mut memory: Vec<u128> = zeroed_memory(picked.len() * row_bytes)?;
            let packed: Operand = row_major(memory.as_mut_ptr() as Address, &to.shape, size);
            // SAFETY: the array is readable on the host, and `memory` has a row for each index.
            unsafe { pack_rows(array, &picked, &packed)? };
            // SAFETY: `memory` outlives the job, and `to` is a part of the writable output.
            unsafe {
                runner.execute(Job { name: self.name(), ..copy_job(self.dtype, packed, to)? })?
            };
        }
        Ok(())
    }
}

/// How many rows of `row_bytes` the host packs at once, if a job may stage `staging_bytes`.
pub(crate) fn rows_in_part(row_bytes: usize, staging_bytes: usize) -> usize {
    (MOST_PACKED.min(staging_bytes / 4) / (row_bytes + size_of::<i64>())).max(1)
}

/// The operand for host memory at `first` that holds elements of `size` bytes in row-major order.
fn row_major(first: Address, shape: &[usize], size: usize) -> Operand {
    Operand::new(first, shape.to_vec(), row_major_strides(shape, size), size)
}

/// The index of a row, and the address that the row is copied to.
type Pick = (i64, Address);

/// Copies the rows of `array` at `indices` to the rows of `packed`, in order.
///
/// # Safety
/// `array` must be readable on the host. `packed` must be writable memory in row-major order, with one
/// row of the same shape for each index.
unsafe fn pack_rows(array: &Operand, indices: &[i64], packed: &Operand) -> Result<()> {
    let len: usize = array.shape[0];
    if let Some(&index) = indices.iter().find(|&&index: &&i64| index as u64 >= len as u64) {
        return Err(Error::BadIndex { index, len });
    }
    let row_bytes: usize = packed.strides[0] as usize;
    let along = |axis: usize| Axis {
        len: packed.shape[axis],
        from: array.strides[axis],
        to: packed.strides[axis],
    };
    let copy_rows = |first: i64, count: usize, to: Address| {
        let from: Address = array.address.wrapping_add_signed(first as isize * array.strides[0]);
        let mut axes: PerAxis<Axis> = (1..packed.shape.len()).rev().map(along).collect();
        axes.extend((count > 1).then(|| Axis { len: count, ..along(0) }));
        // SAFETY: all indices are inside `array`, and each call below has room of its own for its rows at `to`.
        unsafe { fetch(array.store.as_deref(), (from, to), &axes, array.size) }
    };

    let mut picks = indices.iter().copied().zip((packed.address..).step_by(row_bytes));
    if array.store.is_none() {
        return picks.try_for_each(|(index, to): Pick| copy_rows(index, 1, to));
    }
    // A file is read in order, and rows that lie near each other are read in one go.
    let mut picks: Vec<Pick> = picks.collect();
    picks.sort_unstable();
    let (most_apart, most_rows): (usize, usize) =
        (MOST_SKIPPED / row_bytes, (MOST_SPANNED / row_bytes).max(1));
    let are_near = |&(a, _): &Pick, &(b, _): &Pick| {
        (b - a) as usize <= most_apart && a as usize / most_rows == b as usize / most_rows
    };
    let copy_near = |near: &[Pick], span: &mut Vec<u8>| {
        if let [(index, to)] = *near {
            return copy_rows(index, 1, to);
        }
        let first: i64 = near[0].0;
        let count: usize = (near[near.len() - 1].0 - first) as usize + 1;
        span.resize(count * row_bytes, 0);
        copy_rows(first, count, span.as_mut_ptr() as Address)?;
        for &(index, to) in near {
            let row: &[u8] = &span[(index - first) as usize * row_bytes..][..row_bytes];
            // SAFETY: `to` is the start of one of the rows of `packed`, which lies apart from the span.
            unsafe { (to as *mut u8).copy_from_nonoverlapping(row.as_ptr(), row_bytes) };
        }
        Ok(())
    };
    // Each thread takes a long stretch of the picks, so that threads decode different chunks.
    let is_decoded: bool = array.stored_chunk().is_some();
    let stretch: usize = picks.len().div_ceil(if is_decoded { STRETCHES } else { 1 });
    on_all_cores(picks.chunks(stretch), |picks: &[Pick], span: &mut Vec<u8>| {
        picks.chunk_by(are_near).try_for_each(|near: &[Pick]| copy_near(near, span))
    })
}

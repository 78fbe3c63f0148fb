//! A function that launches kernels on whole rows, as an operation. The function may be a user's, or
//! that of an operation such as the sort.
//!
//! The domain is the first axis. All other axes are core axes, so that no row is ever cut. The kernels
//! take plain slices, so every array is on the device in row-major order.

use crate::backend::Address;
use crate::graph::{Invocation, Operation, Output, Reading, Runner, Writing};
use crate::graph::{Value, copy_job};
use crate::job::{HookChunk, Job, Operand, Program};
use crate::runtime::device::label::Label;
use crate::runtime::memory::layout::row_major_strides;
use crate::runtime::memory::region::{Access, Region};
use crate::runtime::memory::slice::{DeviceSlice, DeviceSliceMut};
use crate::runtime::stream::handle::Stream;
use crate::timeline::Stage;
use crate::{Element, Error, Result};
use ndstream_kernels::builtin::pieces::Type;
use std::hash::Hasher;
use std::ops::Range;
use std::sync::Arc;

/// An input of the function.
pub(crate) enum RowInput {
    /// The function gets the rows that it is to compute.
    Rows(Value),
    /// The function gets all of the array, whichever rows it computes.
    Whole(Value),
}

/// The elements of one array that a call of the function gets.
pub(crate) struct RowArray<'a> {
    pub region: &'a Arc<Region>,
    /// The bytes from the start of the region to the first element.
    pub offset: usize,
    pub bytes: usize,
}

impl<'a> RowArray<'a> {
    /// The array's bytes as elements of `T`, which must be aligned no more strictly than its own.
    pub fn slice<T: Element>(&self) -> DeviceSlice<'a, T> {
        DeviceSlice::new(self.region, self.offset, self.bytes / size_of::<T>(), 1)
    }

    /// [`slice`](Self::slice), for an output.
    pub fn slice_mut<T: Element>(&self) -> DeviceSliceMut<'a, T> {
        DeviceSliceMut(self.slice())
    }

    /// The elements of an input on the CPU device, once all work that writes them has ended.
    pub(super) fn input_on_cpu<T: Element>(&self, stream: &Stream<'_>) -> Result<*const [T]> {
        self.on_cpu(stream, false).map(<*mut [T]>::cast_const)
    }

    /// The elements of an output on the CPU device, once all work that uses them has ended.
    pub(super) fn output_on_cpu<T: Element>(&self, stream: &Stream<'_>) -> Result<*mut [T]> {
        self.on_cpu(stream, true)
    }

    fn on_cpu<T: Element>(&self, stream: &Stream<'_>, writes: bool) -> Result<*mut [T]> {
        assert!(!stream.device().info().is_gpu());
        follow(stream, &[self.slice::<u8>().access(writes)])?;
        stream.synchronize()?;
        let elements: DeviceSlice<'_, T> = self.slice();
        Ok(std::ptr::slice_from_raw_parts_mut(elements.address() as *mut T, elements.len()))
    }
}

/// Makes `stream` wait for all work that conflicts with `accesses`, by enqueueing an empty command.
fn follow(stream: &Stream<'_>, accesses: &[Access]) -> Result<()> {
    stream.submit(accesses, Label::new(Stage::Callback, "wait", 0), |_, _| Ok(())).map(drop)
}

/// The function. It takes a stream, the numbers of some rows, and those rows of each input and then of
/// each output. The outputs start with any bytes.
pub(crate) type RowWork =
    Box<dyn Fn(Stream<'static>, Range<usize>, &[RowArray<'_>]) -> Result<()> + Send + Sync>;

/// Makes the error for a row, from its number and the code that the function has written for it.
pub(super) type RowError = Box<dyn Fn(usize, u32) -> Error + Send + Sync>;

struct RowKernel {
    name: &'static str,
    work: RowWork,
    /// For each input, whether the function gets all of it.
    is_whole: Vec<bool>,
    outputs: Vec<Output>,
    error: Option<RowError>,
}

/// The arrays that `work` writes. The core axes of each of `outputs` are the shape of its rows.
pub(crate) fn run_on_rows(
    name: &'static str,
    inputs: &[RowInput],
    outputs: Vec<Output>,
    work: RowWork,
) -> Result<Vec<Value>> {
    run_on_rows_checked(name, inputs, outputs, work, None)
}

/// [`run_on_rows`], for a function that can fail on a row. With an `error`, the last output is a `u32` for each
/// row, and the evaluation fails at the first that is not 0.
pub(super) fn run_on_rows_checked(
    name: &'static str,
    inputs: &[RowInput],
    outputs: Vec<Output>,
    work: RowWork,
    error: Option<RowError>,
) -> Result<Vec<Value>> {
    let domain: [usize; 1] = [count_rows(inputs)?];
    let is_empty = |shape: &[usize]| shape.contains(&0);
    let has_empty_input: bool = inputs.iter().any(|input: &RowInput| match input {
        RowInput::Rows(value) => is_empty(&value.shape()[1..]),
        RowInput::Whole(value) => is_empty(value.shape()),
    });
    if has_empty_input || outputs.iter().any(|output: &Output| is_empty(&output.core)) {
        let problem: &str = "a row or a table has no elements; leave such an array out";
        return Err(Error::invalid("array", problem));
    }
    let over_domain = |input: &RowInput| match input {
        RowInput::Rows(value) => dense_on_device(value),
        RowInput::Whole(value) => dense_on_device(value).whole_for_each(&domain),
    };
    let is_whole = inputs.iter().map(|input: &RowInput| matches!(input, RowInput::Whole(_)));
    let operation: RowKernel =
        RowKernel { name, work, is_whole: is_whole.collect(), outputs, error };
    Value::call(operation, &domain, inputs.iter().map(over_domain))
}

/// The length of the first axis, which all inputs that are not tables must share.
fn count_rows(inputs: &[RowInput]) -> Result<usize> {
    let mut shapes = inputs.iter().filter_map(|input: &RowInput| match input {
        RowInput::Rows(value) => Some(value.shape()),
        RowInput::Whole(_) => None,
    });
    let Some(first @ &[rows, ..]) = shapes.next() else {
        let problem: &str = "`lazy_rows` needs an input that has rows; pass one with an axis";
        return Err(Error::invalid("array", problem));
    };
    match shapes.find(|shape: &&[usize]| shape.first() != Some(&rows)) {
        Some(other) => {
            Err(Error::shapes(first, other, "`lazy_rows` needs as many rows in each input"))
        }
        None => Ok(rows),
    }
}

/// The value itself if the device will have it in row-major order, and otherwise such a copy of it.
fn dense_on_device(value: &Value) -> Value {
    let shape: &[usize] = value.shape();
    let long_axes = || (0..shape.len()).filter(|&axis: &usize| shape[axis] > 1);
    let is_dense: bool = match value.as_operand() {
        Some((operand, _)) => {
            let dense: Vec<isize> = row_major_strides(shape, operand.size);
            operand.on_device.is_some() && long_axes().all(|k| operand.strides[k] == dense[k])
        }
        None if value.node.source().is_some() => false,
        // Any other node is stored for the call, without gaps and in the order of its strides.
        None if value.node.shape.iter().filter(|&&len: &&usize| len > 1).count() <= 1 => {
            let dense: Vec<isize> = row_major_strides(shape, 1);
            long_axes().all(|axis: usize| value.map.steps[axis].1 == dense[axis])
        }
        None => {
            let strides = || long_axes().map(|axis: usize| value.node.strides[axis]);
            value.is_whole() && strides().chain([0]).is_sorted_by(|outer, inner| outer > inner)
        }
    };
    if is_dense { value.clone() } else { value.stored_row_major(shape) }
}

impl Operation for RowKernel {
    fn name(&self) -> &'static str {
        self.name
    }

    fn reading(&self, _input: usize) -> Reading {
        Reading::OnDevice
    }

    fn outputs(&self) -> Vec<Output> {
        self.outputs.clone()
    }

    fn writing(&self) -> Writing {
        Writing::OnDevice
    }

    /// Only the function knows how often its kernels read a row.
    fn reads_on_gpu(&self, _input: usize, _lengths: &[usize]) -> usize {
        1
    }

    fn counted_elements(&self, lengths: &[usize]) -> usize {
        lengths[0]
    }

    fn can_run_dry(&self) -> bool {
        false
    }

    fn describe_for_replay(&self, _hasher: &mut dyn Hasher) -> bool {
        false
    }

    unsafe fn run(&self, invocation: Invocation<'_>, runner: &mut dyn Runner) -> Result<()> {
        let Invocation { bounds, inputs, outputs, .. } = &invocation;
        let first_row: usize = bounds[0].start;
        // The job has no arrays. It only shares the rows out, and gives each share a stream.
        let hook = |chunk: HookChunk<'_>| {
            let (stream, rows) = (Stream::owning(Arc::clone(chunk.tracker)), chunk.elements);
            let mut arrays: Vec<RowArray<'_>> = Vec::new();
            for (input, &is_whole) in inputs.iter().zip(&self.is_whole) {
                arrays.push(rows_in(input, if is_whole { 0..1 } else { rows.clone() }));
            }
            arrays.extend(outputs.iter().map(|output: &Operand| rows_in(output, rows.clone())));
            (self.work)(stream.clone(), first_row + rows.start..first_row + rows.end, &arrays)?;
            // The function may have used streams of its own, and the job ends only with its outputs.
            let written =
                arrays[inputs.len()..].iter().map(|output| output.slice::<u8>().access(false));
            follow(&stream, &Vec::from_iter(written))
        };
        let rows: Operand = Operand::indices(&invocation.lengths())?;
        let job: Job<'_> = Job { name: self.name(), ..Job::new(vec![rows], Program::Hook(&hook))? };
        // SAFETY: the job's one port has no memory. The hook reaches the arrays only through device
        // slices, whose uses are tracked, and each chunk writes rows that no other chunk has.
        unsafe { runner.execute(job)? };

        let Some(error) = &self.error else { return Ok(()) };
        let mut codes: Vec<u32> = vec![0; bounds[0].len()];
        let on_host: Operand =
            Operand::new(codes.as_mut_ptr() as Address, vec![codes.len()], vec![4], 4);
        let written: Operand =
            Operand { reads: true, ..outputs[outputs.len() - 1].clone().read_only() };
        // SAFETY: the last output has a code for each row, and the vector has room for them and outlives the job.
        unsafe { runner.execute_uncounted(copy_job(Type::U32, written, on_host)?)? };
        (first_row..)
            .zip(codes)
            .find(|&(_, code)| code != 0)
            .map_or(Ok(()), |(row, code)| Err(error(row, code)))
    }
}

/// Some rows of an operand that is on the device in row-major order.
fn rows_in(operand: &Operand, rows: Range<usize>) -> RowArray<'_> {
    let region: &Arc<Region> = &operand.on_device.as_ref().expect("it is on the device").region;
    let row_len: usize = operand.shape[1..].iter().product();
    let offset: usize = operand.address - region.address + rows.start * row_len * operand.size;
    let bytes: usize = rows.len() * row_len * operand.size;
    // The function's kernels may touch all of a slice, so it must not reach past its memory.
    assert!(offset + bytes <= region.bytes);
    RowArray { region, offset, bytes }
}

//! Factorises each matrix of a stack on the host, as a step of the graph. `dense.rs` has the mathematics.
//!
//! The domain is the stack's one axis. The matrices are fetched from wherever they are, a few at a time,
//! and the results are sent to wherever they are needed.

use super::dense::HostMethod;
use super::factorise::Stack;
use crate::backend::Address;
use crate::graph::{Bounds, IndexMap, Value, copy_job, placed, whole, zeroed_memory};
use crate::graph::{Invocation, Operation, Output, Reading, Runner, Writing};
use crate::job::Operand;
use crate::runtime::memory::layout::row_major_strides;
use crate::{Error, MatrixDefect, Result};
use ndstream_kernels::builtin::pieces::Type;
use rayon::prelude::*;
use std::hash::Hasher;
use std::ops::Range;

/// The host holds matrices of up to these bytes at once, or else one.
const MOST_BYTES: usize = 64 << 20;

struct OnHost {
    method: HostMethod,
    /// The shapes of one matrix's results.
    shapes: Vec<Vec<usize>>,
    stack: Stack,
}

/// The results of `method` for each matrix along the first axis of `inputs`, which hold `f64` and are not empty.
pub(crate) fn factorise_on_host(
    method: HostMethod,
    inputs: &[&Value],
    stack: &Stack,
) -> Result<Vec<Value>> {
    if !cfg!(feature = "linalg") {
        let what: &str = "without the feature `linalg`, a factorisation on the host";
        return Err(Error::Unsupported { what, cure: "build ndstream with `--features linalg`" });
    }
    let &[count, rows, columns] = inputs[inputs.len() - 1].shape() else {
        unreachable!("these are stacks of matrices")
    };
    let operation: OnHost =
        OnHost { method, shapes: method.shapes(rows, columns), stack: stack.clone() };
    Value::call(operation, &[count], inputs.iter().map(|&input: &&Value| input.clone()))
}

/// Some matrices of an operand, in the host's memory and in row-major order.
struct Buffer {
    memory: Vec<u128>,
    /// Those matrices where they really are.
    far: Operand,
}

impl Buffer {
    /// The buffer for a dry run has no memory.
    fn new(operand: &Operand, matrices: Range<usize>, is_dry: bool) -> Result<Self> {
        let mut bounds: Bounds = whole(&operand.shape);
        bounds[0] = matrices;
        let far: Operand = placed(operand, &IndexMap::identity(&operand.shape), &bounds);
        let bytes: usize = far.shape.iter().product::<usize>().saturating_mul(far.size);
        Ok(Self { memory: zeroed_memory(if is_dry { 0 } else { bytes })?, far })
    }

    fn near(&mut self) -> Operand {
        let Operand { ref shape, size, .. } = self.far;
        Operand::new(
            self.memory.as_mut_ptr() as Address,
            shape.clone(),
            row_major_strides(shape, size),
            size,
        )
    }

    fn matrices(&mut self) -> impl Iterator<Item = &mut [f64]> {
        bytemuck::cast_slice_mut(&mut self.memory).chunks_mut(self.far.shape[1..].iter().product())
    }
}

impl OnHost {
    /// Computes the results of `count` matrices on all cores. The first has the number `first` in the stack.
    fn compute(
        &self,
        first: usize,
        count: usize,
        inputs: &mut [Buffer],
        outputs: &mut [Buffer],
    ) -> Result<()> {
        let (rows, given): (usize, usize) = (inputs[0].far.shape[1], inputs.len());
        let mut all: Vec<Vec<&mut [f64]>> = (0..count).map(|_| Vec::new()).collect();
        for buffer in inputs.iter_mut().chain(outputs) {
            all.iter_mut().zip(buffer.matrices()).for_each(|(arrays, matrix)| arrays.push(matrix));
        }
        let defect_of = |(number, mut arrays): (usize, Vec<&mut [f64]>)| {
            let (inputs, results) = arrays.split_at_mut(given);
            let defect: MatrixDefect = self.method.compute(rows, inputs, results).err()?;
            Some(self.stack.error(first + number, defect))
        };
        all.into_par_iter().enumerate().find_map_first(defect_of).map_or(Ok(()), Err)
    }
}

impl Operation for OnHost {
    fn name(&self) -> &'static str {
        self.method.name()
    }

    fn reading(&self, _input: usize) -> Reading {
        Reading::OnHost
    }

    fn outputs(&self) -> Vec<Output> {
        self.shapes
            .iter()
            .map(|shape: &Vec<usize>| Output { core: shape[..].into(), ..Output::plain(Type::F64) })
            .collect()
    }

    fn writing(&self) -> Writing {
        Writing::Anywhere
    }

    fn reads_on_gpu(&self, _input: usize, _lengths: &[usize]) -> usize {
        1
    }

    fn counted_elements(&self, lengths: &[usize]) -> usize {
        lengths[0].saturating_mul(
            self.shapes.iter().map(|shape: &Vec<usize>| shape.iter().product::<usize>()).sum(),
        )
    }

    fn can_run_dry(&self) -> bool {
        true
    }

    fn describe_for_replay(&self, _hasher: &mut dyn Hasher) -> bool {
        false
    }

    unsafe fn run(
        &self,
        Invocation { bounds, inputs, outputs, .. }: Invocation<'_>,
        runner: &mut dyn Runner,
    ) -> Result<()> {
        let bytes = |operand: &Operand| {
            operand.shape[1..].iter().product::<usize>().saturating_mul(operand.size)
        };
        let for_matrix: usize =
            inputs.iter().chain(&outputs).map(bytes).fold(0, usize::saturating_add);
        let fitting: usize = (MOST_BYTES.min(runner.staging_bytes()) / for_matrix).max(1);
        // A step takes whole chunks of a file if it can, since the parts of a chunk must wait in a temporary file.
        let in_chunk = outputs.iter().filter_map(|output| output.stored_chunk()?.first().copied());
        let unit: usize = in_chunk.filter(|side| (1..=fitting).contains(side)).max().unwrap_or(1);
        let (count, step): (usize, usize) = (bounds[0].len(), fitting - fitting % unit);
        let is_dry: bool = runner.is_dry();
        for first in (0..count).step_by(step) {
            let matrices: Range<usize> = first..count.min(first + step);
            let buffers = |operands: &[Operand]| {
                operands
                    .iter()
                    .map(|operand| Buffer::new(operand, matrices.clone(), is_dry))
                    .collect::<Result<Vec<Buffer>>>()
            };
            let (mut inputs, mut outputs): (Vec<Buffer>, Vec<Buffer>) =
                (buffers(&inputs)?, buffers(&outputs)?);
            for buffer in &mut inputs {
                // SAFETY: the matrices are a part of a valid input, and the buffer has room for them if the job is to run.
                unsafe {
                    runner.execute_uncounted(copy_job(
                        Type::F64,
                        buffer.far.clone(),
                        buffer.near(),
                    )?)?
                };
            }
            if !is_dry {
                self.compute(bounds[0].start + first, matrices.len(), &mut inputs, &mut outputs)?;
            }
            for buffer in &mut outputs {
                // SAFETY: the buffer outlives the job, and its matrices are a part of a writable output.
                unsafe { runner.execute(copy_job(Type::F64, buffer.near(), buffer.far.clone())?)? };
            }
        }
        Ok(())
    }
}

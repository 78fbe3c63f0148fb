//! Reductions. The device folds each chunk to a few `f64`s, and the host takes those in chunk order.

use super::map::{Closure, Evaluator, read_only};
use crate::backend::{Address, Launch};
use crate::formula::Program;
use crate::formula::sealed::Kernels;
use crate::pipeline::operand::{Operand, dimension, job_shape, row_major_strides};
use crate::pipeline::plan::{ALIGNMENT, Chunk, Demands, Lens, Plan, Reducing, Tiling};
use crate::pipeline::run::{Compute, Step, task_launch};
use crate::pipeline::{Input, Pipeline};
use crate::runtime::host::zeroed_array;
use crate::sync::lock;
use crate::{Device, Error, Expr, Float, Result};
use ndarray::{Array, ArrayD, Axis, Dimension, IxDyn};
use ndstream_kernels::__private::Definition;
use ndstream_kernels::builtin::reduce::{Fold, Reduce};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Mutex;

/// The values that one thread folds in one pass.
const FAN_IN: usize = 64;
/// The host folds this many partial results faster than another pass can be launched.
const HOST_FOLDS: usize = 1024;

/// An expression over arrays, waiting to be reduced. See [`Pipeline::reduce`].
///
/// Values are added in `f64`, in an order that the shapes, the kinds of memory and the settings fix.
/// So the same input gives the same bits on every run. Any NaN makes the result NaN.
#[must_use = "nothing is computed until a method such as `sum` is called"]
pub struct Reduction<'a, T, D> {
    pipeline: &'a mut Pipeline,
    /// The operands are borrowed for `'a`.
    expression: Result<(Program, Vec<Operand>)>,
    result: PhantomData<(T, D)>,
}

impl Pipeline {
    /// Reduces what `closure` gives for each element, with no intermediate array. The arguments
    /// are as for [`map`](Self::map).
    ///
    /// ```
    /// use ndstream::ndarray::{Axis, array};
    ///
    /// let mut pipeline = ndstream::Pipeline::new(&ndstream::Device::best()?)?;
    /// let (x, y) = (array![[1.0, 2.0], [3.0, 4.0]], array![1.0, 1.0]);
    /// assert_eq!(pipeline.reduce((&x, &y), |x, y| (x - y).powi(2)).mean()?, 3.5);
    /// assert_eq!(pipeline.reduce(&x, |x| x).sum_axis(Axis(0))?, array![4.0, 6.0]);
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn reduce<'a, T, I, F>(&'a mut self, inputs: I, closure: F) -> Reduction<'a, T, I::Dim>
    where
        T: Float,
        I: Closure<F, Expr<T>, Elem = T> + 'a,
    {
        let expression = I::record(closure).and_then(|program| Ok((program, read_only(inputs)?)));
        Reduction { pipeline: self, expression, result: PhantomData }
    }

    /// The sum of the elements, or 0 for none. [`reduce`](Self::reduce) has the other reductions.
    pub fn sum<T: Float>(&mut self, x: impl Input<Elem = T>) -> Result<T> {
        self.reduce(x, |x| x).sum()
    }

    /// The sum of the products of two arrays of one shape, or 0 if they are empty.
    pub fn dot<T: Float, D: Dimension>(
        &mut self,
        x: impl Input<Elem = T, Dim = D>,
        y: impl Input<Elem = T, Dim = D>,
    ) -> Result<T> {
        let reduction = self.reduce((x, y), |x, y| x * y);
        match reduction.expression.as_ref().map(|(_, operands)| &operands[..]) {
            Ok([x, y]) if x.shape != y.shape => {
                Err(Error::shapes(&x.shape, &y.shape, "a dot product needs equal shapes"))
            }
            _ => reduction.sum(),
        }
    }
}

impl<T: Float, D: Dimension> Reduction<'_, T, D> {
    /// The sum, or 0 for no elements.
    pub fn sum(self) -> Result<T> {
        self.fold_all(Fold::Sum).map(|(sum, _)| T::narrow(sum))
    }

    /// The mean, or [`Error::Empty`].
    pub fn mean(self) -> Result<T> {
        self.fold_some(Fold::Sum, "mean").map(|(sum, count)| T::narrow(sum / count as f64))
    }

    /// The smallest value, or [`Error::Empty`].
    pub fn min(self) -> Result<T> {
        self.fold_some(Fold::Min, "minimum").map(|(min, _)| T::narrow(min))
    }

    /// The largest value, or [`Error::Empty`].
    pub fn max(self) -> Result<T> {
        self.fold_some(Fold::Max, "maximum").map(|(max, _)| T::narrow(max))
    }

    /// The sums along `axis`, on the host. They are 0 if that axis is empty.
    pub fn sum_axis(self, Axis(axis): Axis) -> Result<Array<T, D::Smaller>> {
        let (program, operands) = self.expression?;
        let mut shape = job_shape(&operands)?;
        if axis >= shape.len() {
            return Err(Error::invalid(
                "axis",
                format!("{axis} is not an axis of shape {shape:?}"),
            ));
        }
        shape.remove(axis);
        let mut strides = row_major_strides(&shape, 1);
        strides.insert(axis, 0);

        let (mut totals, mut sums): (ArrayD<f64>, _) =
            (zeroed_array(IxDyn(&shape))?, zeroed_array(dimension(&shape))?);
        run::<T>(
            self.pipeline,
            &program,
            &operands,
            Fold::Sum,
            strides,
            totals.as_slice_mut().unwrap_or_default(),
        )?;
        sums.iter_mut().zip(&totals).for_each(|(sum, &total)| *sum = T::narrow(total));
        Ok(sums)
    }

    /// The total, and the number of elements.
    fn fold_all(self, fold: Fold) -> Result<(f64, usize)> {
        let (program, operands) = self.expression?;
        let (shape, mut total) = (job_shape(&operands)?, [fold.identity()]);
        run::<T>(self.pipeline, &program, &operands, fold, vec![0; shape.len()], &mut total)?;
        Ok((total[0], shape.iter().product()))
    }

    fn fold_some(self, fold: Fold, reduction: &'static str) -> Result<(f64, usize)> {
        Some(self.fold_all(fold)?).filter(|&(_, count)| count > 0).ok_or(Error::Empty { reduction })
    }
}

impl<T, D> fmt::Debug for Reduction<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reduction").finish_non_exhaustive()
    }
}

/// `operands` come from a `Reduction`.
fn run<T: Float>(
    pipeline: &mut Pipeline,
    program: &Program,
    operands: &[Operand],
    fold: Fold,
    strides: Vec<isize>,
    totals: &mut [f64],
) -> Result<()> {
    let evaluator = Evaluator::new::<T>(program, operands.len());
    let compute =
        Folding { evaluator, kernel: T::REDUCE, fold, strides, totals: Mutex::new(totals) };
    // SAFETY: the `Reduction`'s lifetime holds the borrows of the operands, which are the program's.
    unsafe { pipeline.execute(operands, &compute) }
}

/// A chunk seen as three axes, of which the middle one is folded.
#[derive(Clone, Copy)]
struct Block {
    inner: usize,
    len: usize,
    outer: usize,
}

impl Block {
    /// The folded axes are those along which the totals do not move: one, or all.
    fn of(tiling: &Tiling, lens: &Lens, totals: &[isize]) -> Self {
        let is_folded = |&axis: &usize| totals[axis] == 0;
        let start = tiling.axes.iter().position(is_folded).unwrap_or(0);
        let stop = start + tiling.axes.iter().filter(|axis| is_folded(axis)).count();
        Self {
            inner: lens[..start].iter().product(),
            len: lens[start..stop].iter().product(),
            outer: lens[stop..].iter().product(),
        }
    }

    fn after_pass(self) -> Self {
        Self { len: self.len.div_ceil(FAN_IN), ..self }
    }

    fn count(self) -> usize {
        self.inner * self.len * self.outer
    }

    /// The room for what the first pass leaves.
    fn partial_bytes(self) -> usize {
        (self.after_pass().count() * size_of::<f64>()).next_multiple_of(ALIGNMENT)
    }
}

/// Two buffers for the passes to alternate between, then the expression's values.
fn workspace(tiling: &Tiling, totals: &[isize], size: usize) -> (usize, usize) {
    let block = Block::of(tiling, &tiling.largest().lens, totals);
    (2 * block.partial_bytes() + block.count() * size, block.partial_bytes())
}

struct Folding<'a> {
    evaluator: Evaluator<'a>,
    kernel: Definition,
    fold: Fold,
    strides: Vec<isize>,
    totals: Mutex<&'a mut [f64]>,
}

fn totals_strides(plan: &Plan) -> &[isize] {
    plan.totals.as_ref().map_or(&[], |(_, strides)| strides)
}

impl Compute for Folding<'_> {
    fn name(&self) -> &'static str {
        "reduce"
    }

    fn demands(&self) -> Demands<'_> {
        Demands {
            reduction: Some(Reducing { strides: self.strides.clone(), workspace }),
            ..self.evaluator.demands()
        }
    }

    fn load(&self, device: &Device) -> Result<()> {
        self.evaluator.load(device)
    }

    unsafe fn enqueue(&self, step: &Step<'_>) -> Result<usize> {
        let mut block = Block::of(&step.plan.tiling, &step.chunk.lens, totals_strides(step.plan));
        let buffers: [Address; 3] = [0, 1, 2].map(|k| step.workspace + k * block.partial_bytes());
        let program = self.evaluator.program;
        // With no instructions the expression is one of the inputs, whose slots are their numbers.
        let mut values = if program.instructions.is_empty() {
            step.arrays[program.output_slots[0]]
        } else {
            buffers[2]
        };
        if !program.instructions.is_empty() {
            // SAFETY: the step holds the inputs, and the workspace has room for the chunk's values.
            unsafe { self.evaluator.enqueue(step, &[values])? };
        }

        let is_enough = |block: &Block| block.len == 1 || block.count() <= HOST_FOLDS;
        let passes = std::iter::successors(Some(block.after_pass()), |left| {
            (!is_enough(left)).then(|| left.after_pass())
        })
        .count();
        let mut kernel = self.kernel;
        // The last pass writes the first buffer.
        for pass in (0..passes).rev() {
            let (Block { inner, len, outer }, totals) = (block, buffers[pass % 2]);
            block = block.after_pass();
            let task = Reduce {
                values: values as *const u8,
                totals: totals as *mut f64,
                outer,
                len,
                inner,
                parts: block.len,
                fold: self.fold,
            };
            let launch =
                task_launch(step.lane.device(), kernel, task, block.count(), Launch::BLOCK)?;
            // SAFETY: the pass reads what the one before wrote, and writes the other buffer.
            unsafe { step.launch(launch)? };
            (values, kernel) = (totals, f64::REDUCE);
        }
        Ok(block.count() * size_of::<f64>())
    }

    fn collect(&self, plan: &Plan, chunk: &Chunk, results: &[f64]) {
        let Some((origin, strides)) = &plan.totals else { return };
        let (tiling, mut totals) = (&plan.tiling, lock(&self.totals));
        let (block, first) =
            (Block::of(tiling, &chunk.lens, strides), origin + tiling.offset(chunk, strides));
        let parts = results.len() / (block.inner * block.outer);

        // Walks the chunk's kept axes like an odometer, in the order of the results.
        let kept = || tiling.axes.iter().enumerate().filter(|&(_, &axis)| strides[axis] != 0);
        let (mut index, mut position): (Lens, isize) = (Lens::default(), first);
        for plane in results.chunks(parts * block.inner) {
            for inner in 0..block.inner {
                let total = &mut totals[position as usize];
                *total = plane[inner..]
                    .iter()
                    .step_by(block.inner)
                    .fold(*total, |total, &part| self.fold.apply(total, part));
                for (place, &axis) in kept() {
                    (index[place], position) = (index[place] + 1, position + strides[axis]);
                    if index[place] < chunk.lens[place] {
                        break;
                    }
                    (index[place], position) =
                        (0, position - strides[axis] * chunk.lens[place] as isize);
                }
            }
        }
    }
}

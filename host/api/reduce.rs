//! Reductions: a closure whose values go to an accumulator.

use super::map::{Closure, read_only};
use super::operand::{Describe, Input, dimension};
use super::pipeline::Pipeline;
use crate::job::{Bytecode, Formula, Operand, Program, Role, domain_of};
use crate::runtime::memory::host::zeroed_array;
use crate::{Error, Expr, Float, Result};
use ndarray::{Array, ArrayD, ArrayViewMutD, Axis, Dimension, IxDyn, arr0};
use ndstream_kernels::builtin::reduce::Fold;
use std::fmt;
use std::marker::PhantomData;

/// An expression over arrays, waiting to be reduced. See [`Pipeline::reduce`].
///
/// Values are added in `f64`, in an order that the shapes, the kinds of memory and the settings fix.
/// So the same input gives the same bits on every run. Any NaN makes the result NaN.
#[must_use = "nothing is computed until a method such as `sum` is called"]
pub struct Reduction<'a, T, D> {
    pipeline: &'a mut Pipeline,
    /// The operands are borrowed for `'a`.
    expression: Result<(Bytecode, Vec<Operand>)>,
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
        let expression = I::record(closure).and_then(|code| Ok((code, read_only(inputs)?)));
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
        let mut shape = self.domain()?;
        if axis >= shape.len() {
            return Err(Error::invalid(
                "axis",
                format!("{axis} is not an axis of shape {shape:?}"),
            ));
        }
        shape.remove(axis);
        let mut totals: ArrayD<f64> = zeroed_array(IxDyn(&shape))?;
        let mut sums = zeroed_array(dimension(&shape))?;
        self.accumulate(totals.view_mut().insert_axis(Axis(axis)), Fold::Sum)?;
        sums.iter_mut().zip(&totals).for_each(|(sum, &total)| *sum = T::narrow(total));
        Ok(sums)
    }

    /// The total, and the number of elements.
    fn fold_all(self, fold: Fold) -> Result<(f64, usize)> {
        let count = self.domain()?.iter().product();
        let mut total = arr0(fold.identity());
        self.accumulate(total.view_mut().into_dyn(), fold)?;
        Ok((total.into_scalar(), count))
    }

    fn domain(&self) -> Result<Vec<usize>> {
        domain_of(&self.expression.as_ref().map_err(Error::clone)?.1)
    }

    /// Merges the values into `totals`, which is row-major, and broadcast along the axes to reduce.
    fn accumulate(self, totals: ArrayViewMutD<'_, f64>, fold: Fold) -> Result<()> {
        assert!(totals.is_standard_layout());
        let (code, mut operands) = self.expression?;
        let formula = Formula { code, inputs: operands.len(), float: T::FORMULA_TYPE };
        // The host merges into the totals, and the program itself never touches them.
        let totals = Operand { reads: false, writes: false, ..totals.describe()? };
        operands.push(totals.used_as(Role::Accumulator(fold)));
        // SAFETY: `self` holds the borrows of the formula's inputs, and this call that of the totals.
        unsafe { self.pipeline.executor.execute(operands, Program::Formula(formula)) }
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

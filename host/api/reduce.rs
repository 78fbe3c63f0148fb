//! Reductions: a closure whose values go to an accumulator.

use super::closure::{Formula, record};
use super::engine::Engine;
use super::operand::{Describe, Input, dimension};
use crate::expr::Recording;
use crate::run::Outcome;
use crate::runtime::memory::host::zeroed_array;
use crate::{Error, Expr, Float, Result};
use ndarray::{Array, ArrayD, ArrayViewMutD, Axis, Dimension, IxDyn, arr0};
use ndstream_kernels::builtin::reduce::Fold;
use std::fmt;
use std::marker::PhantomData;

/// An expression over arrays, waiting to be reduced. See [`Engine::reduce`].
///
/// Values are added in `f64`, in an order that the shapes, the kinds of memory and the settings fix.
/// So the same input gives the same bits on every run. Any NaN makes the result NaN.
#[must_use = "nothing is computed until a method such as `sum` is called"]
pub struct Reduction<'a, T, D> {
    engine: &'a Engine,
    /// Where a pipeline keeps its last job's report.
    last: Option<&'a mut Outcome>,
    /// Its inputs are borrowed for `'a`.
    recording: Result<Recording>,
    result: PhantomData<(T, D)>,
}

impl Engine {
    /// Reduces what `closure` gives for each element, with no intermediate array. The arguments
    /// are as for [`map`](Self::map), and the closure returns an `f32` or an `f64`.
    ///
    /// ```
    /// use ndstream::ndarray::{Axis, array};
    ///
    /// let engine = ndstream::Engine::new(&ndstream::Device::best()?)?;
    /// let (x, y) = (array![[1.0, 2.0], [3.0, 4.0]], array![1.0, 1.0]);
    /// assert_eq!(engine.reduce((&x, &y), |x, y| (x - y).powi(2)).mean()?, 3.5);
    /// assert_eq!(engine.reduce(&x, |x| x).sum_axis(Axis(0))?, array![4.0, 6.0]);
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn reduce<'a, T, I, F>(&'a self, inputs: I, closure: F) -> Reduction<'a, T, I::Axes>
    where
        T: Float,
        I: Formula<F, Expr<T>> + 'a,
    {
        Reduction::new(self, None, record(inputs, closure))
    }

    /// The sum of the elements, or 0 for none. [`reduce`](Self::reduce) has the other reductions.
    pub fn sum<T: Float>(&self, x: impl Input<Elem = T>) -> Result<T> {
        self.reduce(x, |x| x).sum()
    }

    /// The sum of the products of two arrays of one shape, or 0 if they are empty.
    pub fn dot<T: Float, D: Dimension>(
        &self,
        x: impl Input<Elem = T, Dim = D>,
        y: impl Input<Elem = T, Dim = D>,
    ) -> Result<T> {
        let recording = record((x, y), |x, y| x * y)?;
        match &recording.inputs[..] {
            [x, y] if x.shape != y.shape => {
                Err(Error::shapes(&x.shape, &y.shape, "a dot product needs equal shapes"))
            }
            _ => Reduction::<T, D>::new(self, None, Ok(recording)).sum(),
        }
    }
}

impl<'a, T: Float, D: Dimension> Reduction<'a, T, D> {
    /// The recording's result must be a `T`, and its inputs be borrowed for `'a`.
    pub(super) fn new(
        engine: &'a Engine,
        last: Option<&'a mut Outcome>,
        recording: Result<Recording>,
    ) -> Self {
        Self { engine, last, recording: recording.map(Recording::read_only), result: PhantomData }
    }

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
        self.recording.as_ref().map_err(Error::clone)?.shape()
    }

    /// Merges the values into `totals`, which is row-major, and broadcast along the axes to reduce.
    fn accumulate(self, totals: ArrayViewMutD<'_, f64>, fold: Fold) -> Result<()> {
        assert!(totals.is_standard_layout());
        let job = self.recording?.into_reduction(totals.describe()?, fold);
        // SAFETY: `self` holds the borrows of the closure's inputs, and this call that of the totals.
        let result = unsafe { self.engine.execute(job) };
        if let Some(last) = self.last {
            *last = self.engine.take_last().unwrap_or_default();
        }
        result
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

//! Sliding windows, convolutions and recurrences of lazy arrays.

use super::array::{IntoLazy, Lazy};
use super::joining::untyped_edge;
use crate::expr::{Inexact, Numeric, Ordered, Scalar, Summable};
use crate::{Edge, PlainNumber};
use ndarray::{Axis, Dimension, Ix1, Ix2};

impl<'a, T: Scalar, D: Dimension> Lazy<'a, T, D> {
    /// The windows of `len` elements along `axis`, one for every `step` elements, as a view. The windows
    /// take the place of `axis`, and their elements lie along a new last axis.
    pub fn axis_windows(&self, axis: Axis, len: usize, step: usize) -> Lazy<'a, T, D::Larger> {
        Lazy::typed(self.untyped.axis_windows(axis, len, step))
    }
}

impl<'a, T: Scalar> Lazy<'a, T, Ix1> {
    /// The windows of `len` elements, one for every `step` elements, as the rows of a view.
    pub fn windows(&self, len: usize, step: usize) -> Lazy<'a, T, Ix2> {
        self.axis_windows(Axis(0), len, step)
    }
}

impl<'a, T: Summable, D: Dimension> Lazy<'a, T, D> {
    /// The sum of each window of `len` elements along `axis`, which gets shorter by `len - 1`.
    ///
    /// As for the other rolling reductions, a longer window soon costs no more, and a NaN or a huge element
    /// affects only the windows that hold it.
    ///
    /// ```
    /// use ndstream::{Device, Engine, ndarray::{Axis, array}};
    ///
    /// let x = Engine::new(&Device::best()?)?.lazy_owned(array![1.0, 5.0, 3.0, 1.0]);
    /// assert_eq!(x.rolling_sum(Axis(0), 2).eval()?, array![6.0, 8.0, 4.0]);
    /// assert_eq!(x.rolling_max(Axis(0), 2).eval()?, array![5.0, 5.0, 3.0]);
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn rolling_sum(&self, axis: Axis, len: usize) -> Lazy<'a, T::Total, D> {
        Lazy::typed(self.untyped.rolling_sum(axis, len))
    }

    /// The mean of each window of `len` elements along `axis`.
    pub fn rolling_mean(&self, axis: Axis, len: usize) -> Lazy<'a, T::Mean, D> {
        Lazy::typed(self.untyped.rolling_mean(axis, len))
    }
}

impl<'a, T: Ordered, D: Dimension> Lazy<'a, T, D> {
    /// The variance of each window of `len` elements along `axis`, whose divisor is `ddof` less than `len`.
    pub fn rolling_var(&self, axis: Axis, len: usize, ddof: f64) -> Lazy<'a, T::Mean, D> {
        Lazy::typed(self.untyped.rolling_var(axis, len, ddof))
    }

    /// The smallest element of each window of `len` elements along `axis`, or NaN if it has one.
    pub fn rolling_min(&self, axis: Axis, len: usize) -> Self {
        Lazy::typed(self.untyped.rolling_min(axis, len))
    }

    /// The largest element of each window of `len` elements along `axis`, or NaN if it has one.
    pub fn rolling_max(&self, axis: Axis, len: usize) -> Self {
        Lazy::typed(self.untyped.rolling_max(axis, len))
    }
}

impl<'a, T: Numeric + Into<PlainNumber>, D: Dimension> Lazy<'a, T, D> {
    /// For each element, the sum of its neighbours along `axis` times `weights`, whose middle one meets
    /// the element itself. `edge` says what lies past the ends. It is SciPy's `ndimage.correlate1d`.
    ///
    /// ```
    /// use ndstream::{Device, Edge, Engine, ndarray::{Axis, array}};
    ///
    /// let x = Engine::new(&Device::best()?)?.lazy_owned(array![1, 4, 9]);
    /// assert_eq!(x.correlate(Axis(0), array![-1, 0, 1], Edge::Nearest).eval()?, array![3, 8, 5]);
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn correlate(
        &self,
        axis: Axis,
        weights: impl IntoLazy<'a, T, Axes = Ix1>,
        edge: Edge<T>,
    ) -> Self {
        Lazy::typed(self.untyped.correlate(axis, &self.operand(weights), untyped_edge(edge)))
    }

    /// [`correlate`](Self::correlate) with the weights reversed. It is SciPy's `ndimage.convolve1d`.
    pub fn convolve(
        &self,
        axis: Axis,
        weights: impl IntoLazy<'a, T, Axes = Ix1>,
        edge: Edge<T>,
    ) -> Self {
        Lazy::typed(self.untyped.convolve(axis, &self.operand(weights), untyped_edge(edge)))
    }
}

impl<'a, T: Numeric, D: Dimension> Lazy<'a, T, D> {
    /// The `y` for which `y[i] = factor[i] * y[i - 1] + self[i]` along `axis`, and `y[0] = self[0]`. The
    /// factors broadcast to this array's shape. Floats are computed in 64 bits, and rounded once.
    pub fn recurrence(&self, axis: Axis, factor: impl IntoLazy<'a, T>) -> Self {
        Lazy::typed(self.untyped.recurrence(axis, self.operand(factor)))
    }
}

impl<'a, T: Inexact, D: Dimension> Lazy<'a, T, D> {
    /// The exponential moving average along `axis`: `y[i] = (1 - alpha) * y[i - 1] + alpha * self[i]`,
    /// from `y[0] = self[0]`. `alpha` is from 0 to 1.
    pub fn exponential_average(&self, axis: Axis, alpha: f64) -> Self {
        Lazy::typed(self.untyped.exponential_average(axis, alpha))
    }
}

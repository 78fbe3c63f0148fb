//! Sorts, quantiles and searches of lazy arrays. As in NumPy, NaN is greater than every number, and -0
//! equals 0. Every sort is stable, and its lanes may be longer than the device's memory.

use super::array::{IntoLazy, Lazy};
use crate::Dtype;
use crate::api::untyped::array::DynLazy;
use crate::api::untyped::axes::Axes;
use crate::api::untyped::order::search::Unique;
use crate::composed::Nan;
use crate::expr::Ordered;
use ndarray::{Axis, Dimension, Ix0, Ix1};

impl<'a, T: Ordered, D: Dimension> Lazy<'a, T, D> {
    /// Each lane along `axis` in ascending order, with any NaN last.
    ///
    /// ```
    /// use ndstream::{Device, Engine, ndarray::{Axis, array}};
    ///
    /// let x = Engine::new(&Device::best()?)?.lazy_owned(array![30_i32, 10, 20, 10]);
    /// assert_eq!(x.sort(Axis(0)).eval()?, array![10, 10, 20, 30]);
    /// assert_eq!(x.argsort(Axis(0)).eval()?, array![1, 3, 2, 0]);
    /// assert_eq!(x.engine().eval(x.largest(Axis(0), 2))?, (array![30, 20], array![0, 2]));
    /// assert_eq!(x.median().eval_scalar()?, 15.0);
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn sort(&self, axis: Axis) -> Self {
        Lazy::typed(self.untyped.sort(axis))
    }

    /// Each lane along `axis` in descending order. Equal elements keep their order.
    pub fn sort_descending(&self, axis: Axis) -> Self {
        Lazy::typed(self.untyped.sort_descending(axis))
    }

    /// The indices that [`sort`](Self::sort) takes the elements from. Equal elements keep their order.
    pub fn argsort(&self, axis: Axis) -> Lazy<'a, i64, D> {
        Lazy::typed(self.untyped.argsort(axis))
    }

    /// The indices that [`sort_descending`](Self::sort_descending) takes the elements from.
    pub fn argsort_descending(&self, axis: Axis) -> Lazy<'a, i64, D> {
        Lazy::typed(self.untyped.argsort_descending(axis))
    }

    /// The `k` smallest elements of each lane along `axis` in ascending order, and their indices.
    pub fn smallest(&self, axis: Axis, k: usize) -> (Self, Lazy<'a, i64, D>) {
        let (values, indices): (DynLazy<'a>, DynLazy<'a>) = self.untyped.smallest(axis, k);
        (Lazy::typed(values), Lazy::typed(indices))
    }

    /// The `k` largest elements of each lane along `axis` in descending order, and their indices.
    pub fn largest(&self, axis: Axis, k: usize) -> (Self, Lazy<'a, i64, D>) {
        let (values, indices): (DynLazy<'a>, DynLazy<'a>) = self.untyped.largest(axis, k);
        (Lazy::typed(values), Lazy::typed(indices))
    }

    /// Whether each element equals one of `candidates`. As with `==`, NaN equals nothing.
    pub fn isin(&self, candidates: impl IntoLazy<'a, T>) -> Lazy<'a, bool, D> {
        Lazy::typed(self.untyped.isin(&self.operand(candidates)))
    }

    /// The distinct elements in ascending order. All NaN count as one. The result's length depends on the
    /// elements, so they are sorted immediately, and kept.
    pub fn unique(&self) -> Lazy<'a, T, Ix1> {
        Lazy::typed(self.untyped.unique())
    }

    /// [`unique`](Self::unique), and how often each of those elements occurs.
    pub fn unique_counts(&self) -> (Lazy<'a, T, Ix1>, Lazy<'a, i64, Ix1>) {
        let (values, counts) = self.untyped.unique_counts();
        (Lazy::typed(values), Lazy::typed(counts))
    }

    /// [`unique`](Self::unique), with the counts and the indices of the values.
    ///
    /// ```
    /// use ndstream::{Device, Engine, ndarray::array};
    ///
    /// let engine = Engine::new(&Device::best()?)?;
    /// let unique = engine.lazy_owned(array![7, 3, 7, 7]).unique_all();
    /// let found = engine.eval((&unique.values, &unique.counts, &unique.inverse))?;
    /// assert_eq!(found, (array![3, 7], array![1, 3], array![1, 0, 1, 1]));
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn unique_all(&self) -> Unique<Lazy<'a, T, Ix1>, Lazy<'a, i64, Ix1>, Lazy<'a, i64, D>> {
        let Unique { values, counts, first_indices, inverse } = self.untyped.unique_all(true);
        Unique {
            values: Lazy::typed(values),
            counts: Lazy::typed(counts),
            first_indices: Lazy::typed(first_indices),
            inverse: Lazy::typed(inverse),
        }
    }

    /// The distinct slices along `axis`, such as a matrix's rows, in the order of a dictionary. The
    /// counts and the indices are those of slices. A slice may have up to 1,024 elements.
    pub fn unique_axis(&self, axis: Axis) -> Unique<Self, Lazy<'a, i64, Ix1>> {
        let Unique { values, counts, first_indices, inverse } = self.untyped.unique_axis(axis);
        let [counts, first_indices, inverse] = [counts, first_indices, inverse].map(Lazy::typed);
        Unique { values: Lazy::typed(values), counts, first_indices, inverse }
    }
}

impl<'a, T: Ordered> Lazy<'a, T, Ix1> {
    /// For each of `values`, how many elements of this array are less. The array must be sorted.
    pub fn searchsorted<V: IntoLazy<'a, T>>(&self, values: V) -> Lazy<'a, i64, V::Axes> {
        Lazy::typed(self.untyped.searchsorted(&self.operand(values)))
    }

    /// [`searchsorted`](Self::searchsorted), but the elements that are equal count too.
    pub fn searchsorted_right<V: IntoLazy<'a, T>>(&self, values: V) -> Lazy<'a, i64, V::Axes> {
        Lazy::typed(self.untyped.searchsorted_right(&self.operand(values)))
    }
}

/// Defines a median and quantiles over all axes and over some, for one way to treat NaN.
macro_rules! quantiles {
    ($nan:ident, $rule:literal, $median:ident, $median_axis:ident, $quantile:ident, $quantile_axis:ident, $quantiles_axis:ident) => {
        impl<'a, T: Ordered, D: Dimension> Lazy<'a, T, D> {
            #[doc = concat!("The middle element, or the mean of the two in the middle. ", $rule)]
            pub fn $median(&self) -> Lazy<'a, T::Mean, Ix0> {
                self.$median_axis(..)
            }

            #[doc = concat!("[`", stringify!($median), "`](Self::", stringify!($median), ") over some [`Axes`].")]
            pub fn $median_axis<A: Axes<D>>(&self, axes: A) -> Lazy<'a, T::Mean, A::Left> {
                self.$quantile_axis(axes, 0.5)
            }

            #[doc = concat!("The value below which the share `q`, from 0 to 1, of the elements lies. ", $rule)]
            /// Between two elements it is interpolated linearly.
            pub fn $quantile(&self, q: f64) -> Lazy<'a, T::Mean, Ix0> {
                self.$quantile_axis(.., q)
            }

            #[doc = concat!("[`", stringify!($quantile), "`](Self::", stringify!($quantile), ") over some [`Axes`].")]
            pub fn $quantile_axis<A: Axes<D>>(&self, axes: A, q: f64) -> Lazy<'a, T::Mean, A::Left> {
                Lazy::typed(self.untyped.one_quantile(&axes.along(), q, Nan::$nan))
            }

            /// Several quantiles along a new first axis. They share their work.
            pub fn $quantiles_axis<A: Axes<D>>(&self, axes: A, shares: &[f64]) -> Lazy<'a, T::Mean, <A::Left as Dimension>::Larger> {
                Lazy::typed(self.untyped.quantiles(&axes.along(), shares, Nan::$nan).astype(Dtype::of::<T::Mean>()))
            }
        }
    };
}

quantiles!(
    Spreads,
    "It is NaN if any element is.",
    median,
    median_axis,
    quantile,
    quantile_axis,
    quantiles_axis
);
quantiles!(
    Skipped,
    "It leaves out NaN.",
    nanmedian,
    nanmedian_axis,
    nanquantile,
    nanquantile_axis,
    nanquantiles_axis
);

//! Norms, traces and cross products.

use crate::api::untyped::array::DynLazy;
use crate::api::untyped::axes::Axes;
use crate::api::untyped::reductions::Reducer;
use crate::composed::{Along, Nan};
use crate::{Dtype, DtypeKind, Error};
use ndarray::{Axis, IxDyn};

/// A way to measure a matrix. Each names the `ord` that NumPy has for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixNorm {
    /// The root of the sum of the squares: `'fro'`.
    Frobenius,
    /// The sum of the singular values: `'nuc'`.
    Nuclear,
    /// The largest singular value: `2`.
    Spectral,
    /// The smallest singular value: `-2`.
    LeastSingularValue,
    /// The largest sum of a column's magnitudes: `1`.
    GreatestColumn,
    /// The smallest such sum: `-1`.
    LeastColumn,
    /// The largest sum of a row's magnitudes: `inf`.
    GreatestRow,
    /// The smallest such sum: `-inf`.
    LeastRow,
}

impl<'a> DynLazy<'a> {
    /// [`Lazy::vector_norm`](crate::Lazy::vector_norm) for any dtype.
    pub fn vector_norm(&self, axes: impl Axes<IxDyn>, order: f64) -> Self {
        self.norm_along(&axes.along(), order)
    }

    /// The powers are taken in `float64`, where those of any narrower float have room.
    pub(crate) fn norm_along(&self, along: &Along, order: f64) -> Self {
        self.compose(|dtype: Dtype, shape: &[usize]| {
            let magnitudes: Self = self.astype(Dtype::promote(&[dtype, Dtype::F64])).abs();
            let reduce =
                |terms: &Self, reducer: Reducer| terms.reduce(along, reducer, Nan::Spreads);
            let norm: Self = match order {
                0.0 => reduce(self, Reducer::Count),
                1.0 => reduce(&magnitudes, Reducer::Sum),
                2.0 => reduce(&magnitudes.square(), Reducer::Sum).sqrt(),
                // The largest of no magnitudes is 0.
                f64::INFINITY => reduce(
                    &magnitudes,
                    if shape.contains(&0) { Reducer::Sum } else { Reducer::Max },
                ),
                f64::NEG_INFINITY => reduce(&magnitudes, Reducer::Min),
                _ => reduce(&magnitudes.power(order), Reducer::Sum).power(1.0 / order),
            };
            Ok(norm.astype(dtype.mean().real_part()))
        })
    }

    /// [`Lazy::matrix_norm`](crate::Lazy::matrix_norm) for any dtype. The norms of singular values take only real ones.
    pub fn matrix_norm(&self, norm: MatrixNorm) -> Self {
        self.compose(|_, _| {
            let [down, across]: [Axis; 2] = self.last_two_axes("matrix_norm")?;
            let (lines, order): (Self, f64) = match norm {
                MatrixNorm::Frobenius => return Ok(self.vector_norm([down, across], 2.0)),
                MatrixNorm::Nuclear => (self.svdvals(), 1.0),
                MatrixNorm::Spectral => (self.svdvals(), f64::INFINITY),
                MatrixNorm::LeastSingularValue => (self.svdvals(), f64::NEG_INFINITY),
                MatrixNorm::GreatestColumn => (self.vector_norm(down, 1.0), f64::INFINITY),
                MatrixNorm::LeastColumn => (self.vector_norm(down, 1.0), f64::NEG_INFINITY),
                MatrixNorm::GreatestRow => (self.vector_norm(across, 1.0), f64::INFINITY),
                MatrixNorm::LeastRow => (self.vector_norm(across, 1.0), f64::NEG_INFINITY),
            };
            Ok(lines.vector_norm(down, order))
        })
    }

    /// The sum of each matrix's diagonal at `offset`, in the dtype of [`sum`](Self::sum).
    pub fn trace(&self, offset: isize) -> Self {
        self.compose(|_, _| Ok(self.diagonal(offset).sum_axis(self.last_two_axes("trace")?[0])))
    }

    /// The cross products of the vectors of three elements along the last axis. Any other axes broadcast.
    pub fn cross(&self, other: &Self) -> Self {
        self.compose(|dtype: Dtype, shape: &[usize]| {
            let other_shape: &[usize] = other.value()?.shape();
            if shape.last() != Some(&3) || other_shape.last() != Some(&3) {
                return Err(Error::shapes(
                    shape,
                    other_shape,
                    "`cross` needs last axes of length 3",
                ));
            } else if dtype.kind() == DtypeKind::Bool && other.dtype()? == dtype {
                return Err(Error::operand(
                    "bools have no cross product; convert them with `astype`",
                ));
            }
            let [a, b]: [[Self; 3]; 2] =
                [(self, shape), (other, other_shape)].map(|(array, shape)| {
                    [0, 1, 2].map(|k: usize| array.part(Axis(shape.len() - 1), k..k + 1))
                });
            let component = |(j, k): (usize, usize)| &a[j] * &b[k] - &a[k] * &b[j];
            let last: Axis = Axis(shape.len().max(other_shape.len()) - 1);
            Ok(Self::joined(last, [(1, 2), (2, 0), (0, 1)].map(component)))
        })
    }
}

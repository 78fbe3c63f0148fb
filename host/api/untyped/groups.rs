//! Means and extremes by label. The sums and the counts are in `bins.rs`.

use super::array::DynLazy;
use crate::composed::comparable;
use crate::graph::Value;
use crate::ops::Direction::Ascending;
use crate::{Dtype, PlainNumber, Result};
use ndarray::Axis;

impl DynLazy<'_> {
    /// For each label below `bins`, the mean of the rows that have it, or NaN if none does.
    pub fn scatter_mean(&self, labels: &Self, bins: usize) -> Self {
        self.compose(|dtype: Dtype, _| {
            // The sum of short floats could overflow where their mean does not.
            let wide: Dtype = Dtype::promote(&[dtype.mean(), Dtype::F32]);
            let sums: Self =
                self.astype(wide).scatter_sums(labels, bins, Dtype::promote(&[wide, Dtype::F64]));
            Ok((&sums / self.beside_rows(labels.bincount(bins))?).astype(dtype.mean()))
        })
    }

    /// For each label below `bins`, the smallest of the rows that have it, or NaN if one is. Where no row
    /// has the label, it is the dtype's greatest value, which for floats is infinity.
    pub fn scatter_min(&self, labels: &Self, bins: usize) -> Self {
        self.compose(|dtype: Dtype, _| {
            let [is_used, least, greatest]: [Self; 3] =
                self.ends_by_label(labels, bins, "scatter_min")?;
            Ok(is_used.if_else(least.minimum(greatest), limits(dtype)[1]))
        })
    }

    /// For each label below `bins`, the largest of the rows that have it, or NaN if one is. Where no row
    /// has the label, it is the dtype's lowest value, which for floats is minus infinity.
    pub fn scatter_max(&self, labels: &Self, bins: usize) -> Self {
        self.compose(|dtype: Dtype, _| {
            let [is_used, _, greatest]: [Self; 3] =
                self.ends_by_label(labels, bins, "scatter_max")?;
            Ok(is_used.if_else(greatest, limits(dtype)[0]))
        })
    }

    /// Whether each label is used, and the first and the last of its values once those are sorted.
    fn ends_by_label(&self, labels: &Self, bins: usize, function: &str) -> Result<[Self; 3]> {
        self.check_real(function)?;
        let (rows, dtype): (usize, Dtype) = (self.known_len(Axis(0), function)?, self.dtype()?);
        // A sum by these labels has the shape of the result, and checks that they suit this array.
        let shape: Vec<usize> = self.scatter_add(labels, bins).shape()?.to_vec();
        let counts: Self = labels.bincount(bins);
        let is_used: Self = self.beside_rows(counts.greater(0))?;
        if rows == 0 {
            let any: Self = Self::scalar(self.engine(), false, dtype).broadcast(shape);
            return Ok([is_used, any.clone(), any]);
        }
        // The second sort is stable, so it leaves the values of each label in order.
        let labels: Self = self.beside_rows(labels.astype(Dtype::I64))?.broadcast(self.shape()?);
        let wide: Self = self.then(|value: &Value| value.cast(comparable(value.dtype())));
        let (values, labels) = wide.sort_carrying(Axis(0), Ascending, Some(&labels))?;
        let (_, values) = labels.expect("the sort has carried them").sort_carrying(
            Axis(0),
            Ascending,
            Some(&values),
        )?;
        let (values, ends): (Self, Self) =
            (values.expect("the sort has carried them"), counts.cumsum(Axis(0)));
        let at = |places: Self| {
            values.select_rising(Axis(0), &places.maximum(0).minimum(rows - 1)).astype(dtype)
        };
        Ok([is_used, at(&ends - counts), at(ends - 1)])
    }

    /// A vector, with so many axes of length 1 that each of its elements meets one row of this array.
    pub(super) fn beside_rows(&self, vector: Self) -> Result<Self> {
        Ok((1..self.ndim()?)
            .map(Axis)
            .fold(vector, |vector: Self, axis: Axis| vector.insert_axis(axis)))
    }
}

/// The lowest and the greatest value of a real dtype.
fn limits(dtype: Dtype) -> [PlainNumber; 2] {
    match dtype.integer_range() {
        Some(range) => [(*range.start()).into(), (*range.end()).into()],
        None if dtype == Dtype::Bool => [false.into(), true.into()],
        None => [f64::NEG_INFINITY.into(), f64::INFINITY.into()],
    }
}

//! Picks elements by arrays of indices. An index that does not exist makes the evaluation fail with
//! [`Error::BadIndex`].

use crate::api::untyped::array::{DynLazy, broadcasting_rule};
use crate::graph::{IndexMap, Picking, Value, check_axis, common_shape};
use crate::{Dtype, DtypeKind, Error, Result};
use ndarray::Axis;

impl DynLazy<'_> {
    /// The slices along `axis` at `indices`, which are integers along one axis. An index that does not
    /// exist makes the evaluation fail with [`Error::BadIndex`].
    pub fn select(&self, axis: Axis, indices: &Self) -> Self {
        self.select_with(axis, indices, Picking::Scattered)
    }

    /// [`select`](Self::select), for indices that are known to rise. A file is then read without any spill.
    pub(crate) fn select_rising(&self, axis: Axis, indices: &Self) -> Self {
        self.select_with(axis, indices, Picking::Rising)
    }

    fn select_with(&self, Axis(axis): Axis, indices: &Self, picking: Picking) -> Self {
        self.then(|value: &Value| {
            let indices: &Value = indices.as_index_list("select")?;
            check_axis(axis, value.shape())?;
            let mut shape: Vec<usize> = value.shape().to_vec();
            let len: usize = std::mem::replace(&mut shape[axis], indices.map.len());
            let picks: usize = shape.iter().copied().fold(1, usize::saturating_mul);
            if picks == 0 || !value.suits_as_table(picks, self.part_bytes()) {
                return value.select(axis, indices, picking);
            }
            let along = (0..shape.len()).map(|other: usize| (other == axis).then_some(0));
            let picked: Value = indices.checked(len)?.view(&IndexMap::picking(&shape, 1, along));
            value.gather(&with_other_axes(&shape, axis, picked), &shape, self.part_bytes())
        })
    }

    /// NumPy's `take`. It is [`select`](Self::select) for indices of any shape, whose axes replace `axis`.
    /// A negative index counts from the end.
    pub fn take(&self, axis: Axis, indices: &Self) -> Self {
        self.compose(|_, shape: &[usize]| {
            let from_start: Self = indices.as_indices(self.known_len(axis, "take")?, "take")?;
            let result_shape: Vec<usize> =
                [&shape[..axis.0], indices.value()?.shape(), &shape[axis.0 + 1..]].concat();
            Ok(self.select(axis, &from_start.flatten()).reshape(result_shape))
        })
    }

    /// NumPy's `x[i, j]`: the elements whose first indices are in `indices`, which broadcast to one shape.
    /// Any further axes of this array follow that shape. A negative index counts from the end.
    pub fn gather(&self, indices: &[Self]) -> Self {
        self.then(|value: &Value| {
            let lengths: &[usize] = self.known_shape("gather")?;
            let Some(rest) = lengths.get(indices.len()..) else {
                let (given, ndim): (usize, usize) = (indices.len(), lengths.len());
                return Err(Error::operand(format!(
                    "there are {given} indices for {ndim} axes; give fewer"
                )));
            };
            let checked =
                |(indices, &len): (&Self, &usize)| indices.as_indices(len, "gather")?.into_value();
            let indices: Vec<Value> =
                indices.iter().zip(lengths).map(checked).collect::<Result<_>>()?;
            let picked =
                common_shape(indices.iter().map(Value::shape), broadcasting_rule!("gather"))?;
            let shape: Vec<usize> = [&picked, rest].concat();
            let leading: IndexMap = IndexMap::leading(&shape, picked.len());
            let first =
                indices.iter().map(|indices: &Value| indices.stretched(&picked).view(&leading));
            let others =
                (picked.len()..shape.len()).map(|axis: usize| Value::index_along(&shape, axis));
            value.gather(&Vec::from_iter(first.chain(others)), &shape, self.part_bytes())
        })
    }

    /// NumPy's `take_along_axis`: from each lane along `axis`, the elements at that lane's `indices`. Those
    /// have as many axes as this array, and the two broadcast along the other axes.
    pub fn take_along_axis(&self, axis: Axis, indices: &Self) -> Self {
        self.then(|value: &Value| {
            let mut lanes: Vec<usize> = self.known_shape("take_along_axis")?.to_vec();
            let indices: Value =
                indices.as_indices(self.len_of(axis)?, "take_along_axis")?.into_value()?;
            if indices.shape().len() != lanes.len() {
                return Err(Error::shapes(
                    &lanes,
                    indices.shape(),
                    "`take_along_axis` needs as many axes in both",
                ));
            }
            lanes[axis.0] = indices.shape()[axis.0];
            let shape = common_shape(
                [&lanes, indices.shape()].into_iter(),
                broadcasting_rule!("take_along_axis"),
            )?;
            let gather = if axis.0 > 0 { Value::gather_in_rows } else { Value::gather };
            gather(value, &with_other_axes(&lanes, axis.0, indices), &shape, self.part_bytes())
        })
    }

    /// This array as `int64` indices from the start of an axis of `len`, which the evaluation checks.
    pub(crate) fn as_indices(&self, len: usize, function: &str) -> Result<Self> {
        self.check_integers(function)?;
        if len == 0 && self.value()?.map.len() > 0 {
            return Err(Error::operand(
                "there is nothing to take from an axis of length 0; use a slice",
            ));
        }
        // An index before the start stays as it is, so that the error shows what the caller gave.
        let signed: Self = self.astype(Dtype::I64);
        let is_from_end: Self = signed.less(0) & signed.greater_equal(-(len as i128));
        Ok(is_from_end.if_else(&signed + len, &signed).then(|indices: &Value| indices.checked(len)))
    }

    /// Each element's index along `axis` of `shape`, on this array's engine.
    pub(crate) fn index_along(&self, shape: &[usize], Axis(axis): Axis) -> Self {
        self.then(|_| Ok(Value::index_along(shape, axis)))
    }

    /// Checks that this array can serve `function` as indices or labels.
    pub(crate) fn check_integers(&self, function: &str) -> Result<()> {
        match self.dtype()? {
            dtype if dtype.kind() <= DtypeKind::Integer => Ok(()),
            dtype => Err(Error::operand(format!(
                "`{function}` needs integers as indices, not {dtype}; convert them with `astype`"
            ))),
        }
    }

    /// This array's value, if it has integers along one axis.
    pub(crate) fn as_index_list(&self, function: &str) -> Result<&Value> {
        self.check_integers(function)?;
        match self.ndim()? {
            1 => self.value(),
            ndim => Err(Error::operand(format!(
                "`{function}` needs indices along one axis, not {ndim}; `flatten` them"
            ))),
        }
    }
}

/// Indices for each axis of `shape`: `picked` along `axis`, and each element's own along the others.
fn with_other_axes(shape: &[usize], axis: usize, picked: Value) -> Vec<Value> {
    let for_axis = |other: usize| {
        if other == axis { picked.clone() } else { Value::index_along(shape, other) }
    };
    (0..shape.len()).map(for_axis).collect()
}

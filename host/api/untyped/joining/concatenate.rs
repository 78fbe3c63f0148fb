//! Arrays side by side, and an array beside itself.

use crate::api::untyped::array::DynLazy;
use crate::graph::Value;
use crate::{Dtype, Error, Result};
use ndarray::Axis;
use std::ops::Range;

/// `tile` concatenates up to this many copies, which needs no memory. It stores a result of more copies.
const MOST_JOINED_COPIES: usize = 8;
/// `repeat` stores a result of up to this many copies. With more, the array is small beside the result, so
/// each slice is looked up in it.
const MOST_STORED_REPEATS: usize = 64;
/// Counts are added as `f64`, which holds every integer below this.
const MOST_REPEATED: f64 = (1_u64 << 53) as f64;
/// The highest order of a difference. The work for each element grows with its square.
const MOST_DIFFERENCES: usize = 1024;

impl DynLazy<'_> {
    /// The `arrays` one after another along `axis`, in the dtype to which they promote. It is an error
    /// if there are none.
    pub fn concatenate(axis: Axis, arrays: &[Self]) -> Result<Self> {
        let first: &Self = arrays
            .first()
            .ok_or_else(|| Error::operand("there are no arrays to join; give at least one"))?;
        Ok(first.then(|_| {
            let dtypes: Vec<Dtype> = arrays.iter().map(Self::dtype).collect::<Result<_>>()?;
            let dtype: Dtype = Dtype::promote(&dtypes);
            let part = |array: &Self| {
                array.known_len(axis, "concatenate").and(array.astype(dtype).into_value())
            };
            Value::concatenated(axis.0, &arrays.iter().map(part).collect::<Result<Vec<Value>>>()?)
        }))
    }

    /// The `arrays`, which have one shape, along a new `axis`. It is an error if there are none.
    pub fn stack(axis: Axis, arrays: &[Self]) -> Result<Self> {
        let with_axis = |array: &Self| {
            array.compose(|_, shape: &[usize]| match arrays[0].value()?.shape() {
                first if first == shape => Ok(array.insert_axis(axis)),
                first => Err(Error::shapes(first, shape, "`stack` needs arrays of one shape")),
            })
        };
        Self::concatenate(axis, &Vec::from_iter(arrays.iter().map(with_axis)))
    }

    /// [`concatenate`](Self::concatenate) for a number of arrays that is known not to be 0.
    pub(crate) fn joined<const N: usize>(axis: Axis, arrays: [Self; N]) -> Self {
        Self::attempt(arrays[0].engine(), || Self::concatenate(axis, &arrays))
    }

    /// The view of a `range` of `axis`, both of which must exist.
    pub(crate) fn part(&self, Axis(axis): Axis, range: Range<usize>) -> Self {
        self.then(|value: &Value| Ok(value.part(axis, range)))
    }

    /// Each slice along `axis`, without that axis.
    pub fn unstack(&self, axis: Axis) -> Result<impl ExactSizeIterator<Item = Self>> {
        Ok((0..self.known_len(axis, "unstack")?)
            .map(move |index: usize| self.index_axis(axis, index)))
    }

    /// The elements moved `shift` places up along `axis`. Those that leave at one end come in at the other.
    pub fn roll(&self, axis: Axis, shift: isize) -> Self {
        self.compose(|_, _| {
            let len: usize = self.known_len(axis, "roll")?;
            let seam: usize = len - shift.rem_euclid(len.max(1) as isize) as usize;
            Ok(Self::joined(axis, [self.part(axis, seam..len), self.part(axis, 0..seam)]))
        })
    }

    /// The whole array so many `times` in a row along `axis`.
    pub fn tile(&self, axis: Axis, times: usize) -> Self {
        self.compose(|_, _| match (self.known_len(axis, "tile")?, times) {
            (_, 1..=MOST_JOINED_COPIES) => Self::concatenate(axis, &vec![self.clone(); times]),
            _ => Ok(self.with_copies(axis, axis, times)),
        })
    }

    /// Each slice along `axis` so many `times` in a row.
    pub fn repeat(&self, axis: Axis, times: usize) -> Self {
        self.compose(|_, _| {
            let len: usize = self.known_len(axis, "repeat")?;
            Ok(match times <= MOST_STORED_REPEATS || len == 0 {
                true => self.with_copies(axis, Axis(axis.0 + 1), times),
                false => {
                    let places: Self = Self::counting(self.engine(), len.saturating_mul(times));
                    self.select_rising(axis, &places.floor_divide(times))
                }
            })
        })
    }

    /// Lays copies along the `new` axis, and merges that with `axis`, which is next to it.
    fn with_copies(&self, Axis(axis): Axis, new: Axis, times: usize) -> Self {
        self.compose(|_, shape: &[usize]| {
            let (mut copies, mut merged): (Vec<usize>, Vec<usize>) =
                (shape.to_vec(), shape.to_vec());
            copies.insert(new.0, times);
            merged[axis] = merged[axis].saturating_mul(times);
            Ok(self.insert_axis(new).broadcast(copies).reshape(merged))
        })
    }

    /// Each slice along `axis` as often as `counts` says. The sum of those is computed immediately.
    pub fn repeat_each(&self, axis: Axis, counts: &Self) -> Self {
        self.compose(|_, _| {
            let len: usize = self.known_len(axis, "repeat")?;
            counts.check_integers("repeat")?;
            let counts: Self = counts.astype(Dtype::I64).broadcast(len);
            // A sum of floats cannot wrap. A negative count becomes NaN, so that the same sum finds it.
            let total: f64 = counts.less(0).if_else(f64::NAN, &counts).sum().item_now()?.real();
            if total.is_nan() {
                return Err(Error::operand(
                    "`repeat` takes no negative counts; use 0 to leave a slice out",
                ));
            }
            if total >= MOST_REPEATED {
                return Err(Error::operand(
                    "`repeat` gives fewer than 2^53 slices; lower the counts",
                ));
            }
            let places: Self = Self::counting(self.engine(), total as usize);
            Ok(self.select_rising(axis, &counts.cumsum(Axis(0)).searchsorted_right(&places)))
        })
    }

    /// The differences of neighbours along `axis`, taken `n` times. For bools they are `!=`.
    pub fn diff(&self, n: usize, axis: Axis) -> Self {
        self.compose(|dtype: Dtype, _| {
            let len: usize = self.known_len(axis, "diff")?;
            if n >= len {
                return Ok(self.part(axis, 0..0));
            } else if n > MOST_DIFFERENCES {
                return Err(Error::operand(format!(
                    "`diff` takes up to {MOST_DIFFERENCES} differences, not {n}; take fewer"
                )));
            }
            Ok((len - n..len).rev().fold(self.clone(), |x: Self, last: usize| {
                let (later, earlier): (Self, Self) =
                    (x.part(axis, 1..last + 1), x.part(axis, 0..last));
                if dtype == Dtype::Bool { later.not_equal(earlier) } else { later - earlier }
            }))
        })
    }

    /// One grid for each of the `coordinates`. Grid `k` has the values of `coordinates[k]` along axis `k`, and
    /// repeats them along the others. That is NumPy's `meshgrid` with `indexing="ij"`. The grids take no memory.
    pub fn meshgrid(coordinates: &[Self]) -> Vec<Self> {
        let grid = |(axis, line): (usize, &Self)| {
            line.compose(|_, _| {
                let shape: Vec<usize> = coordinates.iter().map(Self::len).collect::<Result<_>>()?;
                let mut along: Vec<usize> = vec![1; shape.len()];
                along[axis] = shape[axis];
                Ok(line.reshape(along).broadcast(shape))
            })
        };
        coordinates.iter().enumerate().map(grid).collect()
    }
}

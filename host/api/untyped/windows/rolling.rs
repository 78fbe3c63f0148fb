//! Windows that slide along an axis, and reductions of each.
//!
//! A short window is a stencil. For a long one the reductions follow van Herk, Gil and Werman, whose cost does not grow with
//! the window. The axis is cut into blocks as long as a window, so each window is the end of one block and the start of the
//! next. A scan of each block from either side then gives both parts of every window. Nothing is ever subtracted, so a huge
//! element or a NaN affects only the windows that hold it.

use crate::api::untyped::array::DynLazy;
use crate::graph::{IndexMap, NodeKind, Value, check_shape};
use crate::{Dtype, DtypeKind, Edge, Error, Result};
use ndarray::Axis;
use ndstream_kernels::__private::EdgeRule;

/// A window of up to this many elements is a stencil, which takes one kernel in place of several scans. The CPU device goes over a block
/// once for each neighbour, and so has a lower limit.
const MOST_IN_STENCIL: usize = 32;
const MOST_IN_STENCIL_ON_CPU: usize = 12;

/// A function that scans along an axis, and the function of two arrays that it repeats.
type Reduction<'a> =
    (fn(&DynLazy<'a>, Axis) -> DynLazy<'a>, fn(&DynLazy<'a>, &DynLazy<'a>) -> DynLazy<'a>);

/// The elements of all windows.
enum Windows<'a> {
    /// For each place in a window, the element that each window has there.
    Neighbours(Vec<DynLazy<'a>>),
    Blocks {
        /// The blocks in which windows start.
        starting: DynLazy<'a>,
        /// For each of those, its last element and then all but the last of the next block.
        following: DynLazy<'a>,
        /// The axis along which each block lies, which is the last.
        within: Axis,
    },
}

impl<'a> Windows<'a> {
    /// Makes the same change to each element.
    fn map(&self, change: impl Fn(&DynLazy<'a>) -> DynLazy<'a>) -> Self {
        match self {
            Self::Neighbours(all) => Self::Neighbours(all.iter().map(change).collect()),
            &Self::Blocks { ref starting, ref following, within } => {
                Self::Blocks { starting: change(starting), following: change(following), within }
            }
        }
    }

    /// One element of each window.
    fn any_element(&self) -> DynLazy<'a> {
        match self {
            Self::Neighbours(all) => all[0].clone(),
            // All windows that start in a block hold its last element.
            Self::Blocks { following, within, .. } => following.part(*within, 0..1),
        }
    }

    /// The reduction of each window. With blocks, it takes the element that both of them have twice.
    fn reduced(&self, (scan, combine): Reduction<'a>) -> DynLazy<'a> {
        match self {
            Self::Neighbours(all) => {
                all[1..].iter().fold(all[0].clone(), |earlier, next| combine(&earlier, next))
            }
            &Self::Blocks { ref starting, ref following, within } => combine(
                &scan(&starting.flip(within), within).flip(within),
                &scan(following, within),
            ),
        }
    }

    /// The sum of each window, whose elements must have the dtype of a sum.
    fn sums(&self) -> Result<DynLazy<'a>> {
        let sum: Reduction<'a> = (DynLazy::cumsum, |a, b| a + b);
        let &Self::Blocks { ref starting, ref following, within } = self else {
            return Ok(self.reduced(sum));
        };
        let is_shared: DynLazy<'a> =
            following.index_along(following.value()?.shape(), within).equal(0);
        let following: DynLazy<'a> = is_shared.if_else(false, following);
        Ok(Self::Blocks { starting: starting.clone(), following, within }.reduced(sum))
    }
}

impl<'a> DynLazy<'a> {
    /// The windows of `len` elements along `axis`, one for every `step` elements, as a view. The windows
    /// take the place of `axis`, and their elements lie along a new last axis.
    pub fn axis_windows(&self, axis: Axis, len: usize, step: usize) -> Self {
        self.then(|value: &Value| {
            let count: usize = self.count_windows(axis, len, "windows")?;
            if step == 0 {
                return Err(Error::operand("windows cannot have a step of 0; give 1 to take each"));
            }
            let mut shape: Vec<usize> = [value.shape(), &[len]].concat();
            shape[axis.0] = count.div_ceil(step);
            check_shape(&shape)?;
            let along =
                |other: usize| (other, if other == axis.0 { step.min(count) as isize } else { 1 });
            let steps = (0..value.shape().len()).map(along).chain([(axis.0, 1)]);
            Ok(value.view(&IndexMap::new(&shape, value.shape().iter().map(|_| 0).collect(), steps)))
        })
    }

    /// The sum of each window of `len` elements along `axis`, in the dtype of [`sum`](Self::sum). The axis
    /// gets shorter by `len - 1`.
    pub fn rolling_sum(&self, axis: Axis, len: usize) -> Self {
        self.rolling(axis, len, |windows: Windows<'a>, dtype: Dtype| {
            Ok(windows
                .map(|x: &Self| x.astype(dtype.total()).widened())
                .sums()?
                .astype(dtype.total()))
        })
    }

    /// The mean of each window of `len` elements along `axis`.
    pub fn rolling_mean(&self, axis: Axis, len: usize) -> Self {
        self.rolling(axis, len, |windows: Windows<'a>, dtype: Dtype| {
            Ok((windows.map(|x: &Self| x.astype(dtype.mean()).widened()).sums()? / len)
                .astype(dtype.mean()))
        })
    }

    /// The variance of each window of `len` elements along `axis`, whose divisor is `ddof` less than `len`.
    /// It is NaN unless that is positive.
    pub fn rolling_var(&self, axis: Axis, len: usize, ddof: f64) -> Self {
        self.rolling(axis, len, |windows: Windows<'a>, dtype: Dtype| {
            self.check_real("rolling_var")?;
            // Distances from an element of the same window keep their digits.
            let origin: Self = windows.any_element();
            let distances: Windows<'a> = windows.map(|x: &Self| x.distance_from(&origin, dtype));
            let (sum, squares): (Self, Self) =
                (distances.sums()?, distances.map(Self::square).sums()?);
            let divisor: f64 = if len as f64 > ddof { len as f64 - ddof } else { f64::NAN };
            let overflows: Self = squares.isinf() & sum.isfinite();
            let spread: Self = overflows.if_else(&squares, &squares - &sum * (&sum / len));
            Ok((spread.maximum(0) / divisor).astype(dtype.mean()))
        })
    }

    /// The smallest element of each window of `len` elements along `axis`, or NaN if it has one.
    pub fn rolling_min(&self, axis: Axis, len: usize) -> Self {
        self.rolling(axis, len, |windows: Windows<'a>, _| {
            self.check_real("rolling_min")?;
            Ok(windows.reduced((Self::cummin, |a, b| a.minimum(b))))
        })
    }

    /// The largest element of each window of `len` elements along `axis`, or NaN if it has one.
    pub fn rolling_max(&self, axis: Axis, len: usize) -> Self {
        self.rolling(axis, len, |windows: Windows<'a>, _| {
            self.check_real("rolling_max")?;
            Ok(windows.reduced((Self::cummax, |a, b| a.maximum(b))))
        })
    }

    /// What `reduce` makes of each window of `len` elements along `axis`.
    fn rolling(
        &self,
        axis: Axis,
        len: usize,
        reduce: impl FnOnce(Windows<'a>, Dtype) -> Result<Self>,
    ) -> Self {
        self.compose(|dtype: Dtype, shape: &[usize]| {
            let (count, last): (usize, Axis) =
                (self.count_windows(axis, len, "a rolling reduction")?, Axis(shape.len() - 1));
            let suits_gpu: bool = self.room().suits_gpu();
            if len <= if suits_gpu { MOST_IN_STENCIL } else { MOST_IN_STENCIL_ON_CPU } {
                // Each result lies at its window's middle, so that the stencil reaches the least far.
                let (x, middle): (Value, usize) = (self.stored().into_value()?, len / 2);
                let neighbour = |place: usize| {
                    let step: isize = place as isize - middle as isize;
                    self.then(|_| Ok(x.neighbour_along(axis.0, step, EdgeRule::Nearest, None)))
                };
                let results: Self =
                    reduce(Windows::Neighbours((0..len).map(neighbour).collect()), dtype)?
                        .then(|results: &Value| Ok(results.clone().wrapped(NodeKind::Stencil)));
                return Ok(results.part(axis, middle..middle + count));
            }
            let covered: usize = count.next_multiple_of(len);
            let mut widths: Vec<[usize; 2]> = vec![[0, 0]; shape.len()];
            widths[last.0][1] = covered - count;
            let lanes: Self = self.move_axis(axis, last).pad(&widths, Edge::Constant(false.into()));
            let others: &[usize] = &lanes.value()?.shape()[..last.0];
            let blocks_from = |start: usize| {
                lanes
                    .part(last, start..start + covered)
                    .reshape([others, &[covered / len, len]].concat())
            };
            let blocks: Windows<'a> = Windows::Blocks {
                starting: blocks_from(0),
                following: blocks_from(len - 1),
                within: Axis(shape.len()),
            };
            let results: Self = reduce(blocks, dtype)?.reshape([others, &[covered]].concat());
            Ok(results.part(last, 0..count).move_axis(last, axis))
        })
    }

    /// How many windows of `len` elements there are along `axis`.
    fn count_windows(&self, axis: Axis, len: usize, function: &str) -> Result<usize> {
        match self.known_len(axis, function)? {
            all if (1..=all).contains(&len) => Ok(all - len + 1),
            all => Err(Error::operand(format!(
                "an axis of {all} elements has no windows of {len}; give a length from 1 to {all}"
            ))),
        }
    }

    /// Floats in 64 bits, in which they are added. Integers stay as they are.
    pub(super) fn widened(&self) -> Self {
        self.compose(|dtype: Dtype, _| {
            Ok(if dtype.kind() < DtypeKind::Float {
                self.clone()
            } else {
                self.astype(Dtype::promote(&[dtype, Dtype::F64]))
            })
        })
    }

    /// `self - origin` as a `float64`. Both have the real `dtype`.
    fn distance_from(&self, origin: &Self, dtype: Dtype) -> Self {
        if dtype.kind() != DtypeKind::Integer || dtype.size() < 8 {
            return self.astype(Dtype::F64) - origin;
        }
        // A `float64` would round the longest integers, but the distance of any two fits a `uint64`.
        let distance: Self =
            (self.maximum(origin) - self.minimum(origin)).astype(Dtype::U64).astype(Dtype::F64);
        self.less(origin).if_else(-&distance, &distance)
    }
}

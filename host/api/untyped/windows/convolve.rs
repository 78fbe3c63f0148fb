//! Weighted sums of each element's neighbours along one axis.

use super::by_transforms::MOST_DIRECT_WEIGHTS;
use crate::api::untyped::array::DynLazy;
use crate::graph::{NodeKind, Value};
use crate::{Dtype, Edge, Error, PlainNumber, Result};
use ndarray::Axis;
use ndstream_kernels::__private::EdgeRule;
use ndstream_kernels::builtin::pieces::{Operation, table};

/// Up to this many weights make a stencil, whose threads share their neighbours in registers.
const MOST_IN_STENCIL: usize = 64;
/// On a GPU, more weights make several stencils for an array of this many elements. A smaller one would not repay their compiling.
const LEAST_ELEMENTS: usize = 1 << 20;

impl DynLazy<'_> {
    /// For each element, the sum of its neighbours along `axis` times `weights`, whose middle one meets
    /// the element itself. `edge` says what lies past the ends. It is SciPy's `ndimage.correlate1d`.
    pub fn correlate(&self, axis: Axis, weights: &Self, edge: Edge<PlainNumber>) -> Self {
        self.compose(|_, _| self.weighted_sums(axis, weights, edge, count_weights(weights)? / 2))
    }

    /// [`correlate`](Self::correlate) with the weights reversed. It is SciPy's `ndimage.convolve1d`.
    pub fn convolve(&self, axis: Axis, weights: &Self, edge: Edge<PlainNumber>) -> Self {
        self.compose(|_, _| {
            self.weighted_sums(
                axis,
                &weights.flip(Axis(0)),
                edge,
                (count_weights(weights)? - 1) / 2,
            )
        })
    }

    /// The correlation in which the weight with the number `centre` meets each element itself.
    fn weighted_sums(
        &self,
        axis: Axis,
        weights: &Self,
        edge: Edge<PlainNumber>,
        centre: usize,
    ) -> Result<Self> {
        let (len, count): (usize, usize) = (self.known_len(axis, "convolve")?, weights.len()?);
        let dtype: Dtype = Dtype::promote(&[self.dtype()?, weights.dtype()?]);
        if self.value()?.map.len() == 0 {
            return Ok(self.astype(dtype));
        }
        let (x, weights): (Self, Self) =
            (self.astype(dtype.computed_in()), weights.astype(dtype.computed_in()));
        if count > MOST_IN_STENCIL.min(len) {
            let mut widths: Vec<[usize; 2]> = vec![[0, 0]; self.ndim()?];
            widths[axis.0] = [centre, count - 1 - centre];
            let padded: Self = x.pad(&widths, edge);
            if padded.suits_transforms(axis, &weights)? {
                return Ok(padded.correlate_by_transforms(axis, &weights)?.astype(dtype));
            }
            if count <= MOST_DIRECT_WEIGHTS
                && len >= count
                && self.room().suits_gpu()
                && x.value()?.map.len() >= LEAST_ELEMENTS
            {
                return Ok(padded.stored().correlate_in_groups(axis, &weights)?.astype(dtype));
            }
            let terms: Self = padded.stored().axis_windows(axis, count, 1) * weights;
            return Ok(terms.sum_axis(Axis(widths.len())).astype(dtype));
        }
        let (rule, outside): (EdgeRule, Option<Value>) = match edge {
            Edge::Constant(number) => (
                EdgeRule::Constant,
                Some(Self::scalar(x.engine(), number, x.dtype()?).into_value()?),
            ),
            Edge::Nearest => (EdgeRule::Nearest, None),
            Edge::Reflect => (EdgeRule::Reflect, None),
            Edge::Wrap => (EdgeRule::Wrap, None),
        };
        let (x, weights): (Value, Vec<Value>) =
            (x.stored().into_value()?, weights.stored().value()?.elements(self.part_bytes())?);
        let [times, plus]: [Operation; 2] = match dtype {
            Dtype::Bool => [table::bitand(), table::bitor()],
            _ => [table::mul(), table::add()],
        };
        let term = |number: usize| {
            let step: isize = number as isize - centre as isize;
            let neighbour: Value =
                x.neighbour_along(axis.0, step, rule, outside.as_ref()).stretched(x.shape());
            Value::apply(times, x.dtype(), &[&neighbour, &weights[number]])
        };
        let sums: Value = (1..count)
            .map(term)
            .fold(term(0), |sum: Value, term: Value| Value::apply(plus, x.dtype(), &[&sum, &term]));
        Ok(Self::new(self.engine(), Ok(sums))
            .astype(dtype)
            .then(|sums: &Value| Ok(sums.clone().wrapped(NodeKind::Stencil))))
    }

    /// The sum of each whole window along `axis` times `weights`, from one stencil for each group of those.
    fn correlate_in_groups(&self, axis: Axis, weights: &Self) -> Result<Self> {
        let count: usize = weights.len()?;
        let (windows, group): (usize, usize) =
            (self.len_of(axis)? - count + 1, count.div_ceil(count.div_ceil(MOST_IN_STENCIL)));
        let middle: usize = group / 2;
        // All stencils have one shape, so each kernel adds its share to the sums so far, and few arrays are held at once.
        let share = |first: usize| -> Result<Self> {
            let (own, start): (Self, usize) =
                (weights.part(Axis(0), first..count.min(first + group)), first.min(count - group));
            let reached: Self = self.part(axis, start..start + windows + group - 1);
            reached.weighted_sums(axis, &own, Edge::Nearest, middle - (first - start))
        };
        let add_share = |sums: Self, first: usize| share(first).map(|share| sums.stored() + share);
        let sums: Self = (group..count).step_by(group).try_fold(share(0)?, add_share)?;
        Ok(sums.stored().part(axis, middle..middle + windows))
    }
}

fn count_weights(weights: &DynLazy<'_>) -> Result<usize> {
    match *weights.known_shape("convolve")? {
        [count] if count > 0 => Ok(count),
        _ => Err(Error::operand(
            "the weights need one axis, with at least one element; `flatten` them",
        )),
    }
}

//! Counting and adding by label, and counting by interval.

use super::array::DynLazy;
use super::number::PlainNumber;
use super::operand::{DynOperand, result_type};
use super::ufunc::not_for_complex;
use crate::expr::DynExpr;
use crate::graph::Value;
use crate::{Dtype, DtypeKind, Error, Result};
use ndarray::{Axis, s};

/// Each edge of a histogram is checked before any counting, and with this many that is still quick.
const MAX_BINS: usize = 1 << 24;

impl<'a> DynLazy<'a> {
    /// How often each integer below `bins` occurs. Any other makes the evaluation fail with
    /// [`Error::BadIndex`].
    pub fn bincount(&self, bins: usize) -> Self {
        self.then(|labels: &Value| {
            self.check_integers("bincount").and_then(|()| labels.bincount(bins))
        })
    }

    /// The fewest bins that hold these labels: one more than the greatest, which is computed immediately.
    pub fn bins_needed(&self) -> Result<usize> {
        self.check_integers("bincount")?;
        if self.is_empty()? {
            return Ok(0);
        }
        // Seen as unsigned, a negative label is the greatest, so one pass finds both.
        match self.astype(Dtype::U64).max().item_now()?.integer().map(isize::try_from) {
            Some(Ok(greatest)) => Ok(greatest as usize + 1),
            _ => Err(Error::operand("`bincount` takes no negative labels; subtract their `min`")),
        }
    }

    /// For each label below `bins`, the sum of the rows that have it, in the dtype of [`sum`](Self::sum).
    pub fn scatter_add(&self, labels: &Self, bins: usize) -> Self {
        self.compose(|dtype: Dtype, _| Ok(self.scatter_sums(labels, bins, dtype.total())))
    }

    /// [`scatter_add`](Self::scatter_add), with the sums as `dtype`.
    pub(super) fn scatter_sums(&self, labels: &Self, bins: usize, dtype: Dtype) -> Self {
        self.compose(|from: Dtype, _| {
            if from.kind() == DtypeKind::Complex {
                let [real, imaginary]: [Self; 2] = [self.real(), self.imag()]
                    .map(|part: Self| part.scatter_sums(labels, bins, dtype.real_part()));
                return Ok(Self::elementwise(&[&real, &imaginary], "", &|parts: &[DynExpr]| {
                    DynExpr::from_parts(parts[0], parts[1])
                }));
            }
            let labels: &Value = labels.as_index_list("scatter_add")?;
            Ok(self
                .then(|rows: &Value| rows.sums_by(labels, bins, dtype.in_kernels(), self.room())))
        })
    }

    /// How many elements fall between each two of `edges`, which must not fall. That is checked immediately.
    /// With `weights` of this array's shape, it is the sum of their weights.
    ///
    /// As in NumPy, a bin has its lower edge, and the last its upper edge too.
    pub fn histogram_between(&self, edges: &Self, weights: Option<&Self>) -> Self {
        self.compose(|_, _| {
            let is_rising = || edges.slice(s![1..]).greater_equal(edges.slice(s![..-1])).all().item_now();
            let bins: usize = match *edges.known_shape("histogram")? {
                [len] if len >= 2 && is_rising()?.is_true() => len - 1,
                _ => return Err(Error::operand("a histogram needs two or more edges along one axis that never fall; sort them")),
            };
            let bin: Self = edges.searchsorted_right(self) - 1;
            let is_inside: Self = bin.greater_equal(0) & self.less_equal(edges.index_axis(Axis(0), bins));
            is_inside.totals_in_bins(bin.minimum(bins - 1), bins, weights)
        })
    }

    /// For each `bin` below `bins`, the count or the sum of the `weights` of the elements where this mask is true.
    fn totals_in_bins(&self, bin: Self, bins: usize, weights: Option<&Self>) -> Result<Self> {
        // What lies outside goes to one more bin, which is dropped.
        let labels: Self = self.if_else(bin, bins);
        let totals: Self = match weights {
            None => labels.bincount(bins + 1),
            Some(weights) if weights.value()?.shape() == self.value()?.shape() => {
                weights.flatten().scatter_add(&labels.flatten(), bins + 1).astype(weights.dtype()?)
            }
            Some(weights) => {
                let rule: &str = "a histogram needs a weight for each element";
                return Err(Error::shapes(self.value()?.shape(), weights.value()?.shape(), rule));
            }
        };
        Ok(totals.slice(s![..bins]))
    }

    /// NumPy's `histogram`: the counts in up to 2^24 equal bins, and the edges of those.
    ///
    /// The ends of the `range` are computed immediately, and so is a check that the edges differ. With no
    /// range, the ends are the least and the greatest element. With `weights` of this array's shape, each
    /// bin has the sum of its elements' weights.
    pub fn histogram(
        &self,
        bins: usize,
        range: Option<[DynOperand<'a>; 2]>,
        weights: Option<&Self>,
    ) -> (Self, Self) {
        Self::attempt_all(self.engine(), || self.counts_and_edges(bins, range, weights)).into()
    }

    /// NumPy rounds the edges in ways that depend on the dtypes of the range's ends. The kernel of
    /// `Lazy::histogram` knows only ends that are `f64`, so the bins are found here.
    fn counts_and_edges(
        &self,
        bins: usize,
        range: Option<[DynOperand<'a>; 2]>,
        weights: Option<&Self>,
    ) -> Result<[Self; 2]> {
        let values: Self = match self.dtype()? {
            Dtype::Bool => self.astype(Dtype::U8),
            dtype if dtype.kind() == DtypeKind::Complex => {
                return Err(not_for_complex("histogram", dtype));
            }
            _ => self.clone(),
        };
        if !(1..=MAX_BINS).contains(&bins) {
            return Err(Error::operand(format!(
                "a histogram cannot have {bins} bins; give a number from 1 to {MAX_BINS}"
            )));
        }
        let ends: [DynOperand<'a>; 2] = values.histogram_ends(range)?;
        let [low, high]: &[DynOperand<'a>; 2] = &ends;
        let dtype: Dtype = result_type(&[(&values).into(), low.clone(), high.clone(), 0.0.into()])?;
        let lower_edge = |bin: &Self| bin.points_between(&ends, bins).astype(dtype);
        let upper_edge = |bin: &Self| lower_edge(&(bin + 1));
        let each_bin: Self = Self::counting(self.engine(), bins);
        if !lower_edge(&each_bin).less(upper_edge(&each_bin)).all().item_now()?.is_true() {
            return Err(Error::operand(format!(
                "{dtype} cannot tell the edges of {bins} bins apart; use fewer, or a wider range"
            )));
        }

        // The guess can be one off, so the element is then compared with the edges of that bin.
        let x: Self = values.astype(dtype);
        let [from, to]: [Self; 2] =
            [low, high].map(|end: &DynOperand<'a>| end.to_array(self.engine(), Dtype::F64));
        let guess: Self = ((&x - &from) / (to - &from) * bins).astype(Dtype::I64).minimum(bins - 1);
        let bin: Self = &guess - x.less(lower_edge(&guess));
        let bin: Self = (&bin + x.greater_equal(upper_edge(&bin))).maximum(0).minimum(bins - 1);

        let is_inside: Self = values.greater_equal(low.clone()) & values.less_equal(high.clone());
        Ok([
            is_inside.totals_in_bins(bin, bins, weights)?,
            lower_edge(&Self::counting(self.engine(), bins + 1)),
        ])
    }

    /// The ends of a histogram's range as constants, so that those which depend on the data are computed
    /// only once. An array keeps its dtype, which decides how the edges are rounded.
    fn histogram_ends(&self, range: Option<[DynOperand<'a>; 2]>) -> Result<[DynOperand<'a>; 2]> {
        let [low, high]: [DynOperand<'a>; 2] = match range {
            Some(ends) => ends,
            None if self.is_empty()? => [0.into(), 1.into()],
            None => [self.min().into(), self.max().into()],
        };
        let computed = |end: DynOperand<'a>| -> Result<(f64, DynOperand<'a>)> {
            let (number, constant): (PlainNumber, DynOperand<'a>) = match &end {
                DynOperand::Number(number) => (*number, end),
                DynOperand::Array(array) => {
                    let number: PlainNumber = array.item_now()?;
                    (number, Self::scalar(self.engine(), number, array.dtype()?).into())
                }
            };
            number.check_fits(Dtype::F64).map(|()| (number.real(), constant))
        };
        let ((first, low), (last, high)) = (computed(low)?, computed(high)?);
        if !(first.is_finite() && last.is_finite() && first <= last) {
            return Err(Error::operand(format!(
                "there are no bins from {first} to {last}; give a finite `range`, the lower end first"
            )));
        }
        // As in NumPy, a range with no width grows by a half on each side.
        let widened = |end: DynOperand<'a>, by: f64| -> DynOperand<'a> {
            match end {
                _ if first < last => end,
                DynOperand::Number(_) => (first + by).into(),
                DynOperand::Array(array) => (array + by).into(),
            }
        };
        Ok([widened(low, -0.5), widened(high, 0.5)])
    }
}

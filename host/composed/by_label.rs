//! `bincount`, `histogram` and `scatter_add`, which all add to bins.

use super::dot::Room;
use super::exact_sums::{MOST_TERMS, bins_for_group, terms_by_label};
use super::grouping::{by_size, parts, together};
use super::reduce::{Along, Lanes, Nan, comparable, wide};
use super::sorted_sums::{can_add_sorted, sums_of_sorted};
use crate::codegen::reads_for_bins;
use crate::expr::{Numeric, convert};
use crate::graph::{NodeKind, Value, check_shape};
use crate::half::{bf16, f16};
use crate::ops::{count_labels, sum_by_label};
use crate::{Error, Result};
use ndstream_kernels::builtin::pieces::{Type, table};

/// Floats are added as exact digits if adding them as floats would read them more often than this.
const MOST_READS: usize = 4;
/// Each bin of an exact sum must be cleared and read. Sorting a row's label takes as long as that does for about this many,
/// and the launches of a sort as long as for the second number.
const BINS_FOR_SORTED_ROW: usize = 10;
const BINS_FOR_SORT: usize = 1 << 24;

impl Value {
    /// The labels as `i64`. The evaluation fails if any label is not below `len`.
    pub(crate) fn checked(&self, len: usize) -> Result<Self> {
        let fault = Self::new(&[], Type::I64, NodeKind::Fault(len), []);
        let len = Self::constant_i64(len as i64);
        Ok(Self::apply(table::check_index(), Type::I64, &[&self.cast(Type::I64)?, &len, &fault]))
    }

    /// How often each of `bins` labels occurs.
    pub(crate) fn bincount(&self, bins: usize) -> Result<Self> {
        count_labels(&self.checked(bins)?, bins, self.shape().len())?.cast(Type::I64)
    }

    /// How many elements fall in each of `bins` equal parts of a range.
    pub(crate) fn histogram(&self, bins: usize, [low, high]: [f64; 2]) -> Result<Self> {
        let Some(last) = i32::try_from(bins).ok().and_then(|bins| (bins > 0).then_some(bins - 1))
        else {
            return Err(Error::invalid(
                "number of bins",
                format!("{bins} is not from 1 to 2^31 - 1"),
            ));
        };
        let (width, scale) = ((high - low) / bins as f64, bins as f64 / (high - low));
        if !(width > 0.0 && width.is_finite() && scale.is_finite()) {
            let problem = format!(
                "{low}..={high} has no width to share; give finite bounds, the lower first"
            );
            return Err(Error::invalid("range", problem));
        }
        // As in NumPy, the edges are rounded to the precision of the elements.
        let (dtype, round, largest): (Type, fn(f64) -> f64, f64) = match self.dtype() {
            Type::F16 => (Type::F16, rounded::<f16>, f16::MAX.into()),
            Type::Bf16 => (Type::Bf16, rounded::<bf16>, bf16::MAX.into()),
            Type::F32 => (Type::F32, rounded::<f32>, f32::MAX.into()),
            _ => (Type::F64, rounded::<f64>, f64::MAX),
        };
        let x: Self = self.cast(dtype)?;
        let [last, outside]: [Self; 2] =
            [last, -1].map(|bin: i32| Self::constant(Type::I32, [(bin as u32).into(), 0]));
        let mut bin = Self::apply(
            table::bin_of(),
            dtype,
            &[
                &x,
                &Value::constant_f64(low),
                &Value::constant_f64(width),
                &Value::constant_f64(scale),
                &last,
            ],
        );
        // A bound that rounds to infinity must not let infinite elements in.
        let bounds: [f64; 2] = [round(low).max(-largest), round(high).min(largest)];
        let x: Self = x.cast(comparable(dtype))?;
        for (compare, bound) in [table::ge(), table::le()].into_iter().zip(bounds) {
            let bound: Self = match x.dtype() {
                Type::F32 => Self::constant(Type::F32, [(bound as f32).to_bits().into(), 0]),
                _ => Value::constant_f64(bound),
            };
            let is_inside: Self = Self::apply(compare, x.dtype(), &[&x, &bound]);
            bin = Self::apply(table::select(), Type::I32, &[&is_inside, &bin, &outside]);
        }
        count_labels(&bin.cast(Type::I64)?, bins, self.shape().len())?.cast(Type::I64)
    }

    /// The sums of the rows that have each of `bins` labels.
    pub(crate) fn sums_by(
        &self,
        labels: &Self,
        bins: usize,
        to: Type,
        room: Room<'_>,
    ) -> Result<Self> {
        if self.shape().first() != Some(&labels.map.len()) {
            return Err(Error::shapes(
                self.shape(),
                labels.shape(),
                "`scatter_add` needs one label for each row",
            ));
        }
        let dtype: Type = wide(self.dtype());
        let values: Self = self.moved(0, self.shape().len() - 1)?;
        let (row_labels, labels): (&Self, Self) =
            (labels, labels.stretched(values.shape()).checked(bins)?);
        let (terms, lanes): (usize, usize) = (self.shape()[0], self.shape()[1..].iter().product());
        let has_doubles: bool = self.dtype() == Type::F64;
        let float_bins: usize = bins.saturating_mul(if has_doubles { 2 } else { 1 });
        let reads: usize = match dtype == Type::F64 && lanes > 0 && bins > 0 {
            true => reads_for_bins(float_bins, lanes, dtype.size(), false),
            false => 1,
        };
        // Exact sums have many bins for each group, and those must not cost more than the reads would.
        let exact_bins: usize =
            bins.saturating_mul(bins_for_group(comparable(self.dtype()), terms));
        if reads > MOST_READS && exact_bins < terms.saturating_mul(reads) && terms <= MOST_TERMS {
            let sort_pays: bool = exact_bins.saturating_mul(lanes)
                >= terms.saturating_mul(BINS_FOR_SORTED_ROW).max(BINS_FOR_SORT);
            if sort_pays && can_add_sorted(row_labels, self, bins, room) {
                return sums_of_sorted(row_labels, self, bins, to, room);
            }
            let terms: Self =
                terms_by_label(&labels, &values.cast(comparable(self.dtype()))?, bins)?;
            return Lanes::new(
                &terms,
                &Along { axes: Some(vec![0]), keeps: false },
                room.settings,
            )?
            .sum(Nan::Spreads, to);
        }
        if has_doubles {
            return sums_of_doubles(&labels, &values, bins)?.cast(to);
        }
        // Signed integers have the same sums as their bits do.
        let bin_type: Type = if dtype == Type::I64 { Type::U64 } else { dtype };
        sum_by_label(&labels, &values.cast(dtype)?.cast(bin_type)?, bins)?.cast(to)
    }
}

/// The sums of `f64` values by their `labels`. Threads add a bin's values in groups, which could overflow although
/// the whole sum does not. So each label has a second bin, in which its huge values are added, scaled down.
fn sums_of_doubles(labels: &Value, values: &Value, bins: usize) -> Result<Value> {
    check_shape(&[2, bins])?;
    let [ordinary, huge]: [Value; 2] = parts(&by_size(values));
    let is_huge: Value = Value::apply(table::ne(), Type::F64, &[&huge, &Value::constant_f64(0.0)]);
    let second: Value =
        Value::apply(table::add(), Type::I64, &[labels, &Value::constant_i64(bins as i64)]);
    let labels: Value = Value::apply(table::select(), Type::I64, &[&is_huge, &second, labels]);
    let terms: Value = Value::apply(table::select(), Type::F64, &[&is_huge, &huge, &ordinary]);
    let sums: Value = sum_by_label(&labels, &terms, 2 * bins)?;
    Ok(together([sums.part(0, 0..bins), sums.part(0, bins..2 * bins)]))
}

/// The nearest `T` to `x`.
fn rounded<T: Numeric>(x: f64) -> f64 {
    convert::<T, f64>(convert::<f64, T>(x))
}

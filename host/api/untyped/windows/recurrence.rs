//! First-order linear recurrences, in which each result is a multiple of the one before, plus a term.
//!
//! Two steps of such a recurrence are one step of another, which is half as long and gives every second
//! result. The results in between then take one step each. So the work is linear, and all of it parallel.

use crate::api::untyped::array::DynLazy;
use crate::api::untyped::operand::{DynOperand, result_type};
use crate::expr::DynExpr;
use crate::{Dtype, DtypeKind, Error, Result};
use ndarray::{Axis, Slice};
use ndstream_kernels::builtin::pieces::Type;

impl<'a> DynLazy<'a> {
    /// The `y` for which `y[i] = factor[i] * y[i - 1] + self[i]` along `axis`, and `y[0] = self[0]`. The
    /// factors broadcast to this array's shape. Floats are computed in 64 bits, and rounded once.
    pub fn recurrence(&self, axis: Axis, factor: impl Into<DynOperand<'a>>) -> Self {
        self.compose(|_, shape: &[usize]| {
            self.known_len(axis, "recurrence")?;
            let factor: DynOperand<'a> = factor.into();
            let dtype: Dtype = result_type(&[self.into(), factor.clone()])?;
            let terms: Self = self.astype(dtype).widened();
            let factors: Self = factor.to_array(self.engine(), terms.dtype()?);
            let all: Self = factors.broadcast(shape);
            // A single factor stays a single number, so that its powers take no memory.
            let factors: Self =
                if factors.ndim()? == 0 { all.value().map(|_| factors)? } else { all };
            Ok(solve(&Factors { mantissas: factors, exponents: None }, &terms, axis)?.astype(dtype))
        })
    }

    /// The exponential moving average along `axis`: `y[i] = (1 - alpha) * y[i - 1] + alpha * self[i]`,
    /// from `y[0] = self[0]`. `alpha` is from 0 to 1.
    pub fn exponential_average(&self, axis: Axis, alpha: f64) -> Self {
        self.compose(|dtype: Dtype, shape: &[usize]| {
            self.known_len(axis, "exponential_average")?;
            if !(0.0..=1.0).contains(&alpha) {
                return Err(Error::operand(format!(
                    "an average cannot have the weight {alpha}; give one from 0 to 1"
                )));
            }
            let x: Self = self.astype(dtype.mean()).widened();
            let terms: Self = self.index_along(shape, axis).equal(0).if_else(&x, &x * alpha);
            Ok(terms.recurrence(axis, 1.0 - alpha).astype(dtype.mean()))
        })
    }
}

/// The factors of a recurrence. They have the shape of its terms, or no axes.
///
/// A product of many floats may overflow or underflow where no result does. So a product keeps its
/// exponent apart: each factor is its mantissa times 2 to the power of its `int64` exponent.
#[derive(Clone)]
struct Factors<'a> {
    mantissas: DynLazy<'a>,
    exponents: Option<DynLazy<'a>>,
}

impl<'a> Factors<'a> {
    /// The same factors, with mantissas that are below 1 and not far below it.
    fn normalised(&self) -> Self {
        let exponent = |x: &[DynExpr]| (x[0].to_bits().cast(Type::I64) >> 52.0) - 1022.0;
        let shifts: DynLazy<'a> = DynLazy::elementwise(&[&self.mantissas.abs()], "", &exponent);
        let exponents: DynLazy<'a> =
            self.exponents.as_ref().map_or(shifts.clone(), |own| own + &shifts);
        Self {
            mantissas: times_power_of_two(&self.mantissas, &-shifts),
            exponents: Some(exponents),
        }
    }

    /// The products of these factors and `others`, which an evaluation computes once.
    fn product(&self, others: &Self) -> Result<Self> {
        if !matches!(self.mantissas.dtype()?.kind(), DtypeKind::Float | DtypeKind::Complex) {
            return Ok(Self {
                mantissas: (&self.mantissas * &others.mantissas).stored(),
                exponents: None,
            });
        }
        let (left, right): (Self, Self) = (self.normalised(), others.normalised());
        let exponents =
            left.exponents.zip(right.exponents).map(|(left, right)| (left + right).stored());
        Ok(Self { mantissas: (left.mantissas * right.mantissas).stored(), exponents })
    }

    /// Each factor times an element of `values`.
    fn times(&self, values: DynLazy<'a>) -> DynLazy<'a> {
        let products: DynLazy<'a> = &self.mantissas * values;
        self.exponents
            .as_ref()
            .map_or(products.clone(), |exponents| times_power_of_two(&products, exponents))
    }
}

/// `values` of 64 bits, or with parts of 64 bits, times 2 to the power of `exponents`.
fn times_power_of_two<'a>(values: &DynLazy<'a>, exponents: &DynLazy<'a>) -> DynLazy<'a> {
    // A quarter of this exponent is in the range of an `f64`, and the whole takes every number out of it.
    const MOST: i64 = 2200;
    let power = |exponents: DynLazy<'a>| {
        let from_bits = |x: &[DynExpr]| ((x[0] + 1023.0) << 52.0).cast(Type::U64).with_float_bits();
        DynLazy::elementwise(&[&exponents], "", &from_bits)
    };
    let exponents: DynLazy<'a> = exponents.maximum(-MOST).minimum(MOST);
    let quarter: DynLazy<'a> = &exponents >> 2;
    let (large, rest): (DynLazy<'a>, DynLazy<'a>) =
        (power(quarter.clone()), power(exponents - quarter * 3));
    values * &large * &large * &large * rest
}

/// The recurrence along `axis`. That stays in its place, so that slabs follow the order of a file.
fn solve<'a>(factors: &Factors<'a>, terms: &DynLazy<'a>, axis: Axis) -> Result<DynLazy<'a>> {
    let (shape, len): (&[usize], usize) = (terms.value()?.shape(), terms.len_of(axis)?);
    if len <= 1 {
        return Ok(terms.clone());
    }
    let (pairs, is_single): (usize, bool) = (len / 2, factors.mantissas.ndim()? == 0);
    let every_second = |x: &DynLazy<'a>, start: usize, count: usize| {
        x.slice_axis(axis, Slice::new(start as isize, None, 2)).part(axis, 0..count)
    };
    let factors_at = |start: usize, count: usize| {
        let picked =
            |x: &DynLazy<'a>| if is_single { x.clone() } else { every_second(x, start, count) };
        Factors {
            mantissas: picked(&factors.mantissas),
            exponents: factors.exponents.as_ref().map(picked),
        }
    };
    let step =
        |factors: Factors<'a>, before: DynLazy<'a>, term: DynLazy<'a>| factors.times(before) + term;

    let pair_factors: Factors<'a> = factors_at(1, pairs).product(&factors_at(0, pairs))?;
    let pair_terms =
        step(factors_at(1, pairs), every_second(terms, 0, pairs), every_second(terms, 1, pairs));
    let odd: DynLazy<'a> = solve(&pair_factors, &pair_terms.stored(), axis)?;
    let later: usize = (len - 1) / 2;
    let later_even =
        step(factors_at(2, later), odd.part(axis, 0..later), every_second(terms, 2, later));
    let even: DynLazy<'a> = DynLazy::joined(axis, [terms.part(axis, 0..1), later_even]);
    let in_pairs: DynLazy<'a> =
        DynLazy::stack(Axis(axis.0 + 1), &[even.part(axis, 0..pairs), odd])?;
    let paired: DynLazy<'a> =
        in_pairs.reshape([&shape[..axis.0], &[2 * pairs], &shape[axis.0 + 1..]].concat());
    Ok(DynLazy::joined(axis, [paired, even.part(axis, pairs..later + 1)]))
}

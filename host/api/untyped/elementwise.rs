//! The elementwise functions that are not ufuncs.

use super::array::{DynLazy, broadcasting_rule};
use super::formulas::next_float;
use super::number::PlainNumber;
use super::operand::{DynOperand, result_type};
use super::ufunc::not_for_complex;
use super::ufuncs::rows;
use crate::expr::DynExpr;
use crate::graph::{Value, apply_named};
use crate::{Dtype, DtypeKind, Error};
use ndstream_kernels::builtin::pieces::Type;

impl<'a> DynLazy<'a> {
    /// Each element as `dtype`. It is [`Lazy::cast`](crate::Lazy::cast), except that a float which an
    /// integer of under 64 bits cannot hold wraps, as in NumPy.
    pub fn astype(&self, dtype: Dtype) -> Self {
        self.compose(|from: Dtype, _| {
            let is_small_integer: bool = dtype.kind() == DtypeKind::Integer && dtype.size() < 8;
            Ok(match from.kind() >= DtypeKind::Float && is_small_integer {
                true => self.cast(Dtype::I64).cast(dtype),
                false => self.cast(dtype),
            })
        })
    }

    /// Each element as `dtype`, as Rust's `as` gives it.
    pub(crate) fn cast(&self, dtype: Dtype) -> Self {
        self.then(|value: &Value| value.cast(dtype.in_kernels()))
    }

    /// `yes` where the element is not 0, else `no`. It is NumPy's `where`.
    pub fn if_else(&self, yes: impl Into<DynOperand<'a>>, no: impl Into<DynOperand<'a>>) -> Self {
        self.choose_between(&[yes.into(), no.into()])
    }

    fn choose_between(&self, arms: &[DynOperand<'a>; 2]) -> Self {
        self.compose(|_, _| {
            let dtype: Dtype = result_type(arms)?;
            let [yes, no]: [Self; 2] = arms.each_ref().map(|arm: &DynOperand<'a>| match *arm {
                // Unlike the ufuncs, NumPy's `where` lets a plain integer wrap.
                DynOperand::Number(integer @ PlainNumber::Int(_))
                    if dtype.kind() == DtypeKind::Integer =>
                {
                    Self::scalar(self.engine(), integer, integer.dtype()).astype(dtype)
                }
                _ => arm.to_array(self.engine(), dtype),
            });
            Ok(self.astype(Dtype::Bool).then(|condition: &Value| {
                apply_named(
                    ("if_else", Type::Bool, dtype.in_kernels()),
                    &[condition, yes.value()?, no.value()?],
                    broadcasting_rule!("where` or `if_else"),
                    |elements: &[DynExpr]| elements[0].if_else(elements[1], elements[2]),
                )
            }))
        })
    }

    /// The nearest values from `low` to `high`. Either limit may be left out.
    pub fn clip(&self, mut low: Option<DynOperand<'a>>, mut high: Option<DynOperand<'a>>) -> Self {
        use {DynOperand::Number, PlainNumber::Int};
        self.compose(|dtype: Dtype, _| {
            // A plain limit that no element can pass need not fit the dtype.
            if let Some(range) = dtype.integer_range() {
                low.take_if(|low: &mut DynOperand<'a>| matches!(*low, Number(Int(low)) if low <= *range.start()));
                high.take_if(|high: &mut DynOperand<'a>| matches!(*high, Number(Int(high)) if high >= *range.end()));
            }
            let operands: Vec<DynOperand<'a>> =
                [Some(self.into()), low.clone(), high.clone()].into_iter().flatten().collect();
            let common: Dtype = result_type(&operands)?;
            if common.kind() == DtypeKind::Complex {
                return Err(not_for_complex("clip", common));
            }
            let raised: Self =
                low.into_iter().fold(self.astype(common), |x: Self, low: DynOperand<'a>| x.maximum(low));
            Ok(high.into_iter().fold(raised, |x: Self, high: DynOperand<'a>| x.minimum(high)))
        })
    }

    /// Each element rounded to so many `decimals`, which may be negative. Halves go to the even neighbour.
    pub fn round(&self, decimals: i32) -> Self {
        // NumPy scales, rounds and scales back, in the array's own dtype.
        let scale: f64 = 10_f64.powf(decimals.unsigned_abs().into());
        self.compose(|dtype: Dtype, _| {
            Ok(match dtype.kind() {
                DtypeKind::Integer if decimals >= 0 => self.clone(),
                _ if decimals == 0 => self.rint(),
                DtypeKind::Bool => {
                    let problem: &str =
                        "bools have no decimals to round; convert them with `astype`";
                    return Err(Error::operand(problem));
                }
                DtypeKind::Complex => Self::elementwise(
                    &[&self.real().round(decimals), &self.imag().round(decimals)],
                    "",
                    &|parts: &[DynExpr]| DynExpr::from_parts(parts[0], parts[1]),
                ),
                _ if decimals > 0 => ((self * scale).rint() / scale).astype(dtype),
                _ => ((self / scale).rint() * scale).astype(dtype),
            })
        })
    }

    /// The next float after each element in the direction of `towards`.
    pub fn nextafter(&self, towards: impl Into<DynOperand<'a>>) -> Self {
        let towards: DynOperand<'a> = towards.into();
        self.compose(|_, _| {
            // The ufunc `copysign` takes the same dtypes, and chooses the same float for them.
            let dtype: Dtype =
                self.copysign(towards.clone()).dtype().map_err(|error: Error| match error {
                    Error::BadOperand { .. } => {
                        Error::operand("`nextafter` takes only real numbers; use it on each part")
                    }
                    other => other,
                })?;
            let operands: [Self; 2] = [self.astype(dtype), towards.to_array(self.engine(), dtype)];
            let next = |operands: &[DynExpr]| next_float(operands[0], operands[1]);
            Ok(Self::elementwise(&operands.each_ref(), broadcasting_rule!("nextafter"), &next))
        })
    }

    /// The array with `replacement` for each NaN.
    pub fn replace_nan(&self, replacement: impl Into<PlainNumber>) -> Self {
        self.compose(|dtype: Dtype, _| {
            Ok(match dtype.kind() {
                DtypeKind::Bool | DtypeKind::Integer => self.clone(),
                _ => self.isnan().if_else(Self::scalar(self.engine(), replacement, dtype), self),
            })
        })
    }

    /// The real parts.
    pub fn real(&self) -> Self {
        self.compose(|dtype: Dtype, _| Ok(self.astype(dtype.real_part())))
    }

    /// The imaginary parts, which are 0 for a real dtype.
    pub fn imag(&self) -> Self {
        self.compose(|dtype: Dtype, _| {
            Ok(Self::elementwise(&[self], "", &|z: &[DynExpr]| match dtype.kind() {
                DtypeKind::Complex => z[0].im(),
                _ => z[0].same_type(0.0),
            }))
        })
    }

    /// The angles of complex numbers in radians, from -π to π.
    pub fn angle(&self) -> Self {
        self.compose(|dtype: Dtype, _| {
            let y: DynOperand<'a> =
                if dtype.kind() == DtypeKind::Complex { self.imag().into() } else { 0.into() };
            Ok(rows::arctan2.apply(self.engine(), &[y, self.real().into()]))
        })
    }
}

//! How NumPy chooses the dtype in which an elementwise function, a *ufunc*, computes.
//!
//! A ufunc has a formula for each of some kinds of dtype, and takes the smallest such dtype that can
//! hold its operands. That is why the root of an `int8` is a `float16`.

use super::array::DynLazy;
use super::number::PlainNumber;
use super::operand::{DynOperand, required_dtypes, result_type};
use crate::expr::DynExpr;
use crate::graph::{FormulaName, PerAxis, Value, apply_named};
use crate::{Dtype, DtypeKind, Engine, Error, Result};
use ndstream_kernels::builtin::pieces::{Type, table};
use std::cmp::Ordering;
use std::fmt;
use std::ops::RangeInclusive;

/// One of NumPy's elementwise functions, for a program that chooses it at run time. Each is also the
/// method of [`DynLazy`] that has its name.
///
/// ```
/// use ndstream::{Device, Engine, PlainNumber, Ufunc};
///
/// let engine = Engine::new(&Device::best()?)?;
/// let hypot = Ufunc::named("hypot").unwrap();
/// assert_eq!(hypot.apply(&engine, &[3.into(), 4.into()]).item()?, PlainNumber::Float(5.0));
/// # Ok::<(), ndstream::Error>(())
/// ```
pub struct Ufunc {
    pub(super) name: &'static str,
    pub(super) arity: usize,
    /// This explains the error if the operands' shapes do not broadcast.
    pub(super) shape_rule: &'static str,
    pub(super) exception: Option<Exception>,
    pub(super) formulas: &'static [(&'static [DtypeKind], ElementFormula)],
}

/// What a ufunc does to one element of each operand. All of those have one dtype.
pub(super) type ElementFormula = fn(&[DynExpr]) -> DynExpr;

/// The ways in which a ufunc departs from the usual choice of a dtype.
#[derive(Clone, Copy)]
pub(super) enum Exception {
    /// The ufunc refuses bools, and suggests this cure.
    NoBools(&'static str),
    /// Integers are divided as `float64`.
    Division,
    /// The ufunc computes in 64-bit floats.
    Double,
    /// Only the truth of each operand counts.
    Logical,
    /// Integers are compared exactly, whatever their dtypes. The function tells which orders give true.
    Comparison(fn(Ordering) -> bool),
    /// Integers have no negative powers, and some exponents have a quicker formula.
    Power,
}

impl Ufunc {
    /// NumPy's name for the function.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The number of operands: 1 or 2.
    pub fn arity(&self) -> usize {
        self.arity
    }

    /// The function's result for `operands`, which broadcast to one shape.
    pub fn apply<'a>(&self, engine: &Engine, operands: &[DynOperand<'a>]) -> DynLazy<'a> {
        DynLazy::attempt(engine, || {
            if operands.len() != self.arity {
                let (name, arity, given): (&str, usize, usize) =
                    (self.name, self.arity, operands.len());
                return Err(Error::operand(format!(
                    "`{name}` takes {arity} operands, not {given}"
                )));
            }
            let (dtype, formula): (Dtype, ElementFormula) = self.choose_formula(operands)?;
            let special: Option<DynLazy<'a>> = match self.exception {
                Some(Exception::Comparison(holds)) => {
                    self.compare_integers(engine, holds, operands)?
                }
                Some(Exception::Power) => special_power(engine, dtype, operands)?,
                _ => None,
            };
            Ok(special.unwrap_or_else(|| self.record(engine, dtype, formula, operands)))
        })
    }

    /// Converts the operands to `dtype`, and applies the formula. The floats of 16 bits go through the
    /// whole formula as `float32`, so that they are rounded once.
    fn record<'a>(
        &self,
        engine: &Engine,
        dtype: Dtype,
        formula: ElementFormula,
        operands: &[DynOperand<'a>],
    ) -> DynLazy<'a> {
        let wide: Type = dtype.computed_in().in_kernels();
        let arrays: PerAxis<DynLazy<'a>> = operands
            .iter()
            .map(|operand: &DynOperand<'a>| operand.to_array(engine, dtype))
            .collect();
        arrays[0].then(|_| {
            let values: PerAxis<&Value> =
                arrays.iter().map(DynLazy::value).collect::<Result<_>>()?;
            let name: FormulaName = (self.name, dtype.in_kernels(), wide);
            apply_named(name, &values, self.shape_rule, |elements: &[DynExpr]| {
                let widened: Vec<DynExpr> =
                    elements.iter().map(|x: &DynExpr| x.cast(wide)).collect();
                let result: DynExpr = formula(&widened);
                if result.dtype() == wide { result.cast(dtype.in_kernels()) } else { result }
            })
        })
    }

    fn choose_formula(&self, operands: &[DynOperand<'_>]) -> Result<(Dtype, ElementFormula)> {
        let (name, mut dtypes): (&str, Vec<Dtype>) = (self.name, required_dtypes(operands)?);
        let common: Dtype = Dtype::promote(&dtypes);
        match self.exception {
            Some(Exception::NoBools(cure)) if common == Dtype::Bool => {
                return Err(Error::operand(format!("`{name}` does not take bools; {cure}")));
            }
            Some(Exception::Division) if common.kind() < DtypeKind::Float => {
                dtypes.push(Dtype::F64)
            }
            Some(Exception::Double) => dtypes.push(Dtype::F64),
            Some(Exception::Logical) => dtypes = vec![Dtype::Bool],
            _ => {}
        }
        let formula_for = |dtype: Dtype| -> Option<(Dtype, ElementFormula)> {
            let mut formulas = self.formulas.iter();
            formulas.find_map(|&(kinds, formula)| {
                kinds.contains(&dtype.kind()).then_some((dtype, formula))
            })
        };
        let are_integers: bool = dtypes.iter().all(|dtype: &Dtype| dtype.kind() < DtypeKind::Float);
        Dtype::holding(&dtypes).find_map(formula_for).ok_or_else(|| match common.kind() {
            DtypeKind::Complex => not_for_complex(name, common),
            _ if are_integers => Error::operand(format!(
                "`{name}` finds no integer dtype that holds both operands; give them one with `astype`"
            )),
            _ => Error::operand(format!(
                "`{name}` takes integers and bools, not {common}; convert the operands with `astype`"
            )),
        })
    }

    /// The comparison of two integers, if no integer dtype holds both.
    fn compare_integers<'a>(
        &self,
        engine: &Engine,
        holds: fn(Ordering) -> bool,
        operands: &[DynOperand<'a>],
    ) -> Result<Option<DynLazy<'a>>> {
        use {DynOperand::*, PlainNumber::Int};
        let outcome = |a: i128, b: i128| DynLazy::scalar(engine, holds(a.cmp(&b)), Dtype::Bool);
        let range: Option<RangeInclusive<i128>> = result_type(operands)?.integer_range();
        let is_outside = |integer: &i128| {
            range.as_ref().is_some_and(|range: &RangeInclusive<i128>| !range.contains(integer))
        };
        // Every element lies on the same side of a number outside its dtype as 0 does.
        Ok(Some(match operands {
            [Number(Int(a)), Number(Int(b))] => outcome(*a, *b),
            [Number(Int(a)), other] if is_outside(a) => spread_over(outcome(*a, 0), other),
            [other, Number(Int(b))] if is_outside(b) => spread_over(outcome(0, *b), other),
            // Only `uint64` and a signed dtype promote to a float.
            [Array(a), Array(b)]
                if range.is_none()
                    && a.dtype()?.kind().max(b.dtype()?.kind()) == DtypeKind::Integer =>
            {
                let (signed, if_negative): (&DynLazy<'a>, DynLazy<'a>) = match a.dtype()? {
                    Dtype::U64 => (b, outcome(0, -1)),
                    _ => (a, outcome(-1, 0)),
                };
                let unsigned: [DynOperand<'a>; 2] =
                    [a, b].map(|array: &DynLazy<'a>| array.astype(Dtype::U64).into());
                signed.less(0).if_else(if_negative, self.apply(engine, &unsigned))
            }
            _ => return Ok(None),
        }))
    }
}

impl fmt::Debug for Ufunc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ufunc").field(&self.name).finish()
    }
}

/// The error for a function that complex numbers lack, mostly because they have no order.
pub(super) fn not_for_complex(function: &str, dtype: Dtype) -> Error {
    Error::operand(format!(
        "lazy arrays have no `{function}` of {dtype}; take the `real` or the `abs`"
    ))
}

/// The one `bool` of `outcome`, for each element of `operand`.
fn spread_over<'a>(outcome: DynLazy<'a>, operand: &DynOperand<'a>) -> DynLazy<'a> {
    let DynOperand::Array(array) = operand else { return outcome };
    DynLazy::elementwise(&[&outcome, array], "", &|elements: &[DynExpr]| elements[0])
}

/// Refuses the powers that NumPy refuses, and takes its short cuts, which are quicker and round less.
fn special_power<'a>(
    engine: &Engine,
    dtype: Dtype,
    operands: &[DynOperand<'a>],
) -> Result<Option<DynLazy<'a>>> {
    let [base, exponent] = operands else { return Ok(None) };
    if dtype.kind() == DtypeKind::Integer {
        let is_signed: bool = exponent
            .dtype()?
            .integer_range()
            .is_some_and(|range: RangeInclusive<i128>| range.contains(&-1));
        let lowest: PlainNumber = match exponent {
            DynOperand::Number(number) => *number,
            DynOperand::Array(array) if is_signed && !array.is_empty()? => {
                array.min().item_now()?
            }
            DynOperand::Array(_) => return Ok(None),
        };
        if lowest.real() < 0.0 && !base.to_array(engine, dtype).value()?.shape().contains(&0) {
            return Err(Error::operand(
                "integers have no negative powers; make the base or the exponent a float",
            ));
        }
        return Ok(None);
    }
    let DynOperand::Number(exponent @ (PlainNumber::Int(_) | PlainNumber::Float(_))) = exponent
    else {
        return Ok(None);
    };
    let base: DynLazy<'a> = base.to_array(engine, dtype);
    Ok(match exponent.real() {
        2.0 => Some(base.square()),
        0.5 => Some(base.sqrt()),
        -1.0 => Some(base.reciprocal()),
        n if dtype.kind() == DtypeKind::Complex && n.fract() == 0.0 && n.abs() < 100.0 => {
            Some(DynLazy::elementwise(&[&base], "", &|z: &[DynExpr]| {
                DynExpr::apply(table::powi(), &[z[0], DynExpr::constant(n as i32)])
            }))
        }
        _ => None,
    })
}

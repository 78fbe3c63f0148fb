//! How NumPy chooses the dtype in which an elementwise function, a *ufunc*, computes.
//!
//! A ufunc has a *loop* for each of some dtypes, and takes the first that can hold its operands.
//! That is why the root of an `int8` is a `float16`. Plain numbers are *weak*: they adapt to the
//! arrays, as NumPy's NEP 50 describes.

use super::array::{Array, common_shape};
use super::creation::constant;
use super::dtype::{self, Kind};
use super::elementwise;
use super::mistake::{Result, refuse};
use super::number::Number;
use super::reductions::extreme_now;
use super::syntax::Comparison;
use super::ufuncs::{LESS, RECIPROCAL, SQRT, SQUARE};
use crate::dtypes::with_type;
use ndstream::{Dtype, Engine};

#[derive(Clone)]
pub enum Operand {
    Weak(Number),
    Strong(Array),
}

/// It takes operands of its own dtype.
pub type Loop = fn(&[Array]) -> Result<Array>;

pub struct Ufunc {
    pub name: &'static str,
    pub arity: usize,
    pub rule: Rule,
    pub loops: fn(Dtype) -> Option<Loop>,
}

/// The exceptions to the usual choice of a loop.
#[derive(Clone, Copy)]
pub enum Rule {
    Usual,
    /// It refuses bools, with this cure.
    NoBools(&'static str),
    /// Integers are divided as `float64`.
    Division,
    /// It computes in 64-bit floats.
    Double,
    /// Only the truth of each operand counts.
    Logical,
    /// Integers are compared exactly, whatever their dtypes.
    Compares(Comparison),
    Power,
}

impl From<&Array> for Operand {
    fn from(array: &Array) -> Self {
        Self::Strong(array.clone())
    }
}

impl From<i128> for Operand {
    fn from(int: i128) -> Self {
        Self::Weak(Number::Int(int))
    }
}

impl From<f64> for Operand {
    fn from(float: f64) -> Self {
        Self::Weak(Number::Float(float))
    }
}

impl Operand {
    pub fn shape(&self) -> &[usize] {
        if let Self::Strong(array) = self { array.shape() } else { &[] }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Weak(number) => number.kind(),
            Self::Strong(array) => array.kind(),
        }
    }

    pub fn astype(&self, engine: &Engine, dtype: Dtype) -> Result<Array> {
        match self {
            Self::Weak(number) => constant(engine, *number, dtype),
            Self::Strong(array) => array.astype(dtype),
        }
    }
}

/// The dtypes that a result must hold. A weak number adds one only if it is of a higher kind than
/// every array.
fn dtypes_of(operands: &[Operand]) -> Vec<Dtype> {
    let arrays = operands.iter().filter(|own| matches!(own, Operand::Strong(_)));
    let highest = arrays.map(Operand::kind).max();
    let demand = |operand: &Operand| match operand {
        Operand::Strong(array) => Some(array.dtype()),
        Operand::Weak(number) if Some(number.kind()) <= highest => None,
        Operand::Weak(Number::Complex(_)) if highest == Some(Kind::Float) => Some(Dtype::C64),
        Operand::Weak(Number::Int(_)) if operands.len() > 1 => Some(Dtype::I64),
        Operand::Weak(number) => Some(number.dtype()),
    };
    operands.iter().filter_map(demand).collect()
}

pub fn result_type(operands: &[Operand]) -> Dtype {
    dtype::promote(&dtypes_of(operands))
}

pub fn result_shape(operands: &[Operand]) -> Result<Vec<usize>> {
    operands.iter().try_fold(Vec::new(), |shape, own| common_shape(&shape, own.shape()))
}

impl Ufunc {
    pub fn apply(&self, engine: &Engine, operands: &[Operand]) -> Result<Array> {
        let shape = result_shape(operands)?;
        let (dtype, run) = self.choose(operands)?;
        let special = match self.rule {
            Rule::Compares(comparison) => self.compare_integers(engine, comparison, operands)?,
            Rule::Power => special_power(engine, dtype, operands)?,
            _ => None,
        };
        if let Some(result) = special {
            return result.broadcast(&shape);
        }
        let working = dtype::working(dtype);
        let convert = |operand: &Operand| operand.astype(engine, dtype)?.astype(working);
        let result = run(&operands.iter().map(convert).collect::<Result<Vec<Array>>>()?)?;
        if result.dtype() == working { result.astype(dtype) } else { Ok(result) }
    }

    fn choose(&self, operands: &[Operand]) -> Result<(Dtype, Loop)> {
        let (name, mut dtypes) = (self.name, dtypes_of(operands));
        let common = dtype::promote(&dtypes);
        match self.rule {
            Rule::NoBools(cure) if common == Dtype::Bool => {
                refuse!("`{name}` does not take bools; {cure}")
            }
            Rule::Division if dtype::kind(common) < Kind::Float => dtypes.push(Dtype::F64),
            Rule::Double => dtypes.push(Dtype::F64),
            Rule::Logical => dtypes = vec![Dtype::Bool],
            _ => {}
        }
        let found = dtype::all()
            .filter(|&to| dtypes.iter().all(|&from| dtype::can_cast(from, to)))
            .find_map(|dtype| Some((dtype, (self.loops)(dtype::working(dtype))?)));
        match found {
            Some(found) => Ok(found),
            None if dtype::kind(common) == Kind::Complex => {
                refuse!("lazy arrays have no `{name}` of {common}; take the `real` or the `abs`")
            }
            None if operands.iter().all(|own| own.kind() < Kind::Float) => refuse!(
                "`{name}` finds no integer dtype that holds both operands; give them one with `astype`"
            ),
            None if name == "bitwise_xor" => {
                refuse!("`^` is the exclusive or of integers; for a power, write `**`")
            }
            None => refuse!(
                "`{name}` takes integers and bools, not {common}; put each comparison in \
                parentheses, or use `astype`"
            ),
        }
    }

    /// The comparison of two integers that no integer dtype holds both of.
    fn compare_integers(
        &self,
        engine: &Engine,
        comparison: Comparison,
        operands: &[Operand],
    ) -> Result<Option<Array>> {
        let always =
            |a: i128, b: i128| constant(engine, Number::Bool(comparison.holds(a, b)), Dtype::Bool);
        let range = dtype::range(result_type(operands));
        let is_outside = |int: &i128| range.as_ref().is_some_and(|range| !range.contains(int));
        use {Number::Int, Operand::*};
        // Every element lies on the same side of a number outside its dtype as 0 does.
        match operands {
            [Weak(Int(a)), Weak(Int(b))] => always(*a, *b),
            [Weak(Int(a)), _] if is_outside(a) => always(*a, 0),
            [_, Weak(Int(b))] if is_outside(b) => always(0, *b),
            [Strong(a), Strong(b)]
                if range.is_none() && a.kind().max(b.kind()) == Kind::Integer =>
            {
                let (signed, if_negative) =
                    if a.dtype() == Dtype::U64 { (b, always(0, -1)?) } else { (a, always(-1, 0)?) };
                let otherwise = a.astype(Dtype::U64)?.with(self, &b.astype(Dtype::U64)?)?;
                elementwise::choose(&signed.with(&LESS, 0)?, &if_negative, &otherwise)
            }
            _ => return Ok(None),
        }
        .map(Some)
    }
}

/// Refuses what NumPy refuses, and takes its short cuts, which are quicker and round less.
fn special_power(engine: &Engine, dtype: Dtype, operands: &[Operand]) -> Result<Option<Array>> {
    let [base, exponent] = operands else { return Ok(None) };
    if dtype::kind(dtype) == Kind::Integer {
        let is_signed = |dtype| dtype::range(dtype).is_some_and(|range| range.contains(&-1));
        let lowest = match exponent {
            Operand::Weak(number) => *number,
            Operand::Strong(array) if is_signed(array.dtype()) && array.size() > 0 => {
                extreme_now(array, false)?
            }
            Operand::Strong(_) => return Ok(None),
        };
        if lowest.real() < 0.0 && !result_shape(operands)?.contains(&0) {
            refuse!("integers have no negative powers; make the base or the exponent a float");
        }
        return Ok(None);
    }
    let Operand::Weak(exponent @ (Number::Int(_) | Number::Float(_))) = exponent else {
        return Ok(None);
    };
    let base = base.astype(engine, dtype)?;
    match exponent.real() {
        2.0 => base.map(&SQUARE).map(Some),
        0.5 => base.map(&SQRT).map(Some),
        -1.0 => base.map(&RECIPROCAL).map(Some),
        n if n.fract() == 0.0 && n.abs() < 100.0 => {
            with_type!(dtype, T in complexes => Array::new(base.typed::<T>().powi(n as i32)))
                .transpose()
        }
        _ => Ok(None),
    }
}

/// Short forms, for the functions that are made of ufuncs.
impl Array {
    pub fn map(&self, ufunc: &Ufunc) -> Result<Self> {
        ufunc.apply(self.engine(), &[self.into()])
    }

    pub fn with(&self, ufunc: &Ufunc, other: impl Into<Operand>) -> Result<Self> {
        ufunc.apply(self.engine(), &[self.into(), other.into()])
    }
}

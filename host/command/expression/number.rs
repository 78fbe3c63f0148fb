//! Python's own numbers. Operators fold them as Python does, so `1 / 3` is still a plain number,
//! which takes the dtype of the array that it meets.

use super::dtype::{self, Kind};
use super::mistake::{Mistake, Result, refuse};
use super::syntax::{Binary, Comparison, Unary};
use ndstream::traits::Scalar;
use ndstream::{Complex, Dtype, Expr};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Bool(bool),
    /// Python's have no limit. With one, no power can take long.
    Int(i128),
    Float(f64),
    Complex(Complex<f64>),
}

pub fn too_large() -> Mistake {
    Mistake::new("this integer needs more than 128 bits; write a float, such as `1e40`")
}

impl Number {
    /// The dtype that it has when no array decides.
    pub fn dtype(self) -> Dtype {
        match self {
            Self::Bool(_) => Dtype::Bool,
            Self::Int(int) if int > i64::MAX.into() => Dtype::U64,
            Self::Int(_) => Dtype::I64,
            Self::Float(_) => Dtype::F64,
            Self::Complex(_) => Dtype::C128,
        }
    }

    pub fn kind(self) -> Kind {
        dtype::kind(self.dtype())
    }

    pub fn integer(self) -> Option<i128> {
        match self {
            Self::Bool(truth) => Some(truth.into()),
            Self::Int(int) => Some(int),
            _ => None,
        }
    }

    pub fn complex(self) -> Complex<f64> {
        match self {
            Self::Bool(truth) => f64::from(truth).into(),
            Self::Int(int) => (int as f64).into(),
            Self::Float(float) => float.into(),
            Self::Complex(complex) => complex,
        }
    }

    pub fn real(self) -> f64 {
        self.complex().re
    }

    pub fn is_true(self) -> bool {
        self.complex() != Complex::ZERO
    }

    /// NumPy refuses to wrap a plain number into an integer dtype, or to drop its imaginary part.
    pub fn check_fits(self, dtype: Dtype) -> Result<()> {
        if self.kind() == Kind::Complex && !matches!(dtype::kind(dtype), Kind::Complex | Kind::Bool)
        {
            refuse!("a complex number does not fit {dtype}; take its `real` or its `abs`");
        }
        let Some(range) = dtype::range(dtype) else { return Ok(()) };
        if self.real().is_nan() || !range.contains(&self.integer().unwrap_or(self.real() as i128)) {
            let number = self.integer().map_or(format!("{:?}", self.real()), |int| int.to_string());
            let (low, high) = range.into_inner();
            refuse!(
                "{number} does not fit {dtype}, which holds {low} to {high}; use a wider dtype, as \
                in `x.astype(float64)`"
            );
        }
        Ok(())
    }

    /// The number as a constant of a closure. An integer that does not fit wraps.
    pub fn constant<T: Scalar>(self) -> Expr<T> {
        match (self.integer(), dtype::kind(Dtype::of::<T>())) {
            (Some(int), Kind::Integer) => Expr::from(int as u64).cast(),
            _ => Expr::from(self.complex()).cast(),
        }
    }

    pub fn unary(self, operator: Unary) -> Result<Self> {
        Ok(match (operator, self.integer(), self) {
            (Unary::Plus, Some(int), _) => Self::Int(int),
            (Unary::Plus, None, _) => self,
            (Unary::Minus, Some(int), _) => Self::Int(int.checked_neg().ok_or_else(too_large)?),
            (Unary::Minus, None, Self::Complex(complex)) => Self::Complex(-complex),
            (Unary::Minus, None, _) => Self::Float(-self.real()),
            (Unary::Invert, Some(int), _) => Self::Int(!int),
            (Unary::Invert, None, _) => refuse!("`~` takes integers; for the negative, write `-`"),
        })
    }

    pub fn binary(self, operator: Binary, other: Self) -> Result<Self> {
        use Binary::*;
        let divides_by_zero = match operator {
            Divide | FloorDivide | Remainder => !other.is_true(),
            Power => !self.is_true() && (other.real() < 0.0 || other.complex().im != 0.0),
            _ => false,
        };
        if divides_by_zero {
            refuse!("this divides a plain number by zero; write `inf` or `nan` if you mean that");
        }
        let kind = self.kind().max(other.kind());
        match (operator, self.integer().zip(other.integer())) {
            (Compare(comparison), _) => self.compare(comparison, other).map(Self::Bool),
            (Matmul, _) => refuse!("`@` takes arrays; multiply numbers with `*`"),
            (And | Or | Xor, Some((a, b))) if kind == Kind::Bool => {
                Ok(Self::Bool(of_integers(a, operator, b)?.is_true()))
            }
            (_, Some((a, b))) => of_integers(a, operator, b),
            (Xor, _) => refuse!("`^` is the exclusive or of integers; for a power, write `**`"),
            _ if kind == Kind::Complex => of_complexes(self.complex(), operator, other.complex()),
            _ => of_floats(self.real(), operator, other.real()),
        }
    }

    fn compare(self, comparison: Comparison, other: Self) -> Result<bool> {
        if self.kind().max(other.kind()) == Kind::Complex {
            let (a, b) = (self.complex(), other.complex());
            return match comparison {
                Comparison::Equal | Comparison::NotEqual => Ok(comparison.holds(a == b, true)),
                _ => refuse!("complex numbers have no order; compare their `abs` or their `real`"),
            };
        }
        // Where an integer rounds to the same float, its own digits break the tie.
        let exact = |own: Self| (own.real(), own.integer().unwrap_or(own.real() as i128));
        Ok(comparison.holds(exact(self), exact(other)))
    }
}

fn of_integers(a: i128, operator: Binary, b: i128) -> Result<Number> {
    use Binary::*;
    // Rust rounds a quotient towards 0, and Python rounds it down.
    let is_rounded_up = || a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
    let result = match operator {
        Add => a.checked_add(b),
        Subtract => a.checked_sub(b),
        Multiply => a.checked_mul(b),
        FloorDivide => a.checked_div(b).map(|quotient| quotient - i128::from(is_rounded_up())),
        Remainder => Some(a.wrapping_rem(b) + if is_rounded_up() { b } else { 0 }),
        // Past 128 only the exponent's parity matters: to 0, 1 and -1, and all else overflows.
        Power if b >= 0 => a.checked_pow(b.min(128 + b % 2) as u32),
        And => Some(a & b),
        Or => Some(a | b),
        Xor => Some(a ^ b),
        ShiftLeft | ShiftRight if b < 0 => refuse!("the shift is negative; shift the other way"),
        ShiftLeft => Some(a << b.min(127)).filter(|shifted| shifted >> b.min(127) == a && b < 128),
        ShiftRight => Some(a >> b.min(127)),
        _ => return of_floats(a as f64, operator, b as f64),
    };
    result.map(Number::Int).ok_or_else(too_large)
}

fn of_floats(a: f64, operator: Binary, b: f64) -> Result<Number> {
    use Binary::*;
    let is_rounded_up = a % b != 0.0 && (a % b < 0.0) != (b < 0.0);
    let are_finite = a.is_finite() && b.is_finite();
    Ok(Number::Float(match operator {
        Add => a + b,
        Subtract => a - b,
        Multiply => a * b,
        Divide => a / b,
        FloorDivide => ((a - a % b) / b - f64::from(is_rounded_up)).round().copysign(a / b),
        Remainder => (a % b + if is_rounded_up { b } else { 0.0 }).copysign(b),
        Power if are_finite && a < 0.0 && b.fract() != 0.0 => {
            return of_complexes(a.into(), Power, b.into());
        }
        Power if are_finite && a.powf(b).is_infinite() => {
            refuse!("this power is too large for a float; write `inf` if you mean that")
        }
        Power => a.powf(b),
        _ => refuse!("this operator takes integers; put each comparison in parentheses"),
    }))
}

fn of_complexes(a: Complex<f64>, operator: Binary, b: Complex<f64>) -> Result<Number> {
    Ok(Number::Complex(match operator {
        Binary::Add => a + b,
        Binary::Subtract => a - b,
        Binary::Multiply => a * b,
        Binary::Divide => a.fdiv(b),
        // Multiplying is exact where a logarithm is not, so that `1j ** 2` is just -1.
        Binary::Power if b.im == 0.0 && b.re.fract() == 0.0 && b.re.abs() <= 100.0 => {
            a.powi(b.re as i32)
        }
        Binary::Power => a.powc(b),
        _ => refuse!("this operator takes no complex numbers; take their `real` or their `abs`"),
    }))
}

//! What a part of an expression can stand for, and how each is read as an argument.

use super::array::{Array, check_axes};
use super::creation::constant;
use super::dtype::{self, Kind};
use super::mistake::{Mistake, Result, did_you_mean, refuse};
use super::number::Number;
use super::ufunc::Operand;
use crate::setup::shape_text;
use ndstream::ndarray::ArrayView1;
use ndstream::traits::Scalar;
use ndstream::{Dtype, Engine};

#[derive(Clone)]
pub enum Value {
    Number(Number),
    Array(Array),
    /// A tuple or a list. They differ only as an index.
    Sequence {
        items: Vec<Value>,
        is_tuple: bool,
    },
    /// The start, the stop and the step.
    Slice([Option<i128>; 3]),
    Dtype(Dtype),
    Text(String),
    Ellipsis,
    None,
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        Self::Array(array)
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Number(Number::Int(count as i128))
    }
}

impl Value {
    pub fn tuple(items: impl IntoIterator<Item: Into<Self>>) -> Self {
        Self::Sequence { items: items.into_iter().map(Into::into).collect(), is_tuple: true }
    }

    /// The mistake of finding this in place of what was `expected`.
    pub fn is_not(&self, expected: &str) -> Mistake {
        let found = match self {
            Self::Number(Number::Bool(_)) => "a bool".into(),
            Self::Number(Number::Int(_)) => "an integer".into(),
            Self::Number(Number::Float(_)) => "a float".into(),
            Self::Number(Number::Complex(_)) => "a complex number".into(),
            Self::Array(array) => {
                format!(
                    "an array of {} with the shape {}",
                    array.dtype(),
                    shape_text(array.shape())
                )
            }
            Self::Sequence { is_tuple, .. } => if *is_tuple { "a tuple" } else { "a list" }.into(),
            Self::Slice(_) => "a slice".into(),
            Self::Dtype(dtype) => format!("the dtype {dtype}"),
            Self::Text(_) => "a string".into(),
            Self::Ellipsis => "`...`".into(),
            Self::None => "`None`".into(),
        };
        Mistake::new(format!("expected {expected}, not {found}"))
    }

    /// A sequence's items, or else the value alone.
    pub fn items(&self) -> &[Self] {
        if let Self::Sequence { items, .. } = self { items } else { std::slice::from_ref(self) }
    }

    /// A plain number stays one, so that it can take the dtype of the other operands.
    pub fn operand(&self, engine: &Engine) -> Result<Operand> {
        match self {
            Self::Number(number) => Ok(Operand::Weak(*number)),
            _ => self.array(engine).map(Operand::Strong),
        }
    }

    /// NumPy's `asarray`.
    pub fn array(&self, engine: &Engine) -> Result<Array> {
        self.array_of(engine, None)
    }

    pub fn array_of(&self, engine: &Engine, dtype: Option<Dtype>) -> Result<Array> {
        match self {
            Self::Array(array) => array.astype(dtype.unwrap_or(array.dtype())),
            Self::Number(number) => constant(engine, *number, dtype.unwrap_or(number.dtype())),
            Self::Sequence { .. } => self.table(engine, dtype),
            _ => Err(self.is_not("an array or a number")),
        }
    }

    /// The array that nested lists of numbers spell out.
    fn table(&self, engine: &Engine, dtype: Option<Dtype>) -> Result<Array> {
        let (mut shape, mut level) = (Vec::new(), vec![self]);
        while let Some(Self::Sequence { items: first, .. }) = level.first() {
            let is_alike = |row: &&Self| matches!(row, Self::Sequence { items, .. } if items.len() == first.len());
            if !level.iter().all(is_alike) {
                refuse!("the rows of this list differ in length; give them all the same");
            }
            shape.push(first.len());
            level = level.into_iter().flat_map(Self::items).collect();
        }
        let number = |item: &&Self| match item {
            Self::Number(number) => Ok(*number),
            Self::Array(_) => {
                refuse!(
                    "lazy arrays cannot be stacked; take one at a time, as in `histogram(x)[0]`"
                )
            }
            _ => Err(item.is_not("a number in this list")),
        };
        let numbers: Vec<Number> = level.iter().map(number).collect::<Result<_>>()?;
        let own: Vec<Dtype> = numbers.iter().map(|number| number.dtype()).collect();
        let dtype = dtype.unwrap_or(if own.is_empty() { Dtype::F64 } else { dtype::promote(&own) });
        numbers.iter().try_for_each(|number| number.check_fits(dtype))?;
        let flat = match dtype::kind(dtype) {
            Kind::Integer => {
                leaked(engine, &numbers, |own| own.integer().unwrap_or(own.real() as i128) as u64)
            }
            _ => leaked(engine, &numbers, Number::complex),
        };
        flat?.astype(dtype)?.reshape(&shape)
    }

    /// A plain number, or the element of an array with no axes, which is computed now.
    pub fn number(&self) -> Result<Number> {
        match self {
            Self::Number(number) => Ok(*number),
            Self::Array(array) if array.ndim() == 0 => array.item(),
            _ => Err(self.is_not("a number")),
        }
    }

    pub fn real(&self) -> Result<f64> {
        match self.number()? {
            Number::Complex(_) => Err(self.is_not("a real number")),
            number => Ok(number.real()),
        }
    }

    pub fn integer(&self) -> Result<i128> {
        let is_single = matches!(self, Self::Number(_))
            || matches!(self, Self::Array(array) if array.ndim() == 0);
        match is_single.then(|| self.number()).transpose()? {
            Some(Number::Int(int)) => Ok(int),
            Some(Number::Float(_)) => Err(self.is_not("an integer, such as `//` or `int` gives")),
            _ => Err(self.is_not("an integer")),
        }
    }

    pub fn flag(&self) -> Result<bool> {
        match self {
            Self::Number(number) => Ok(number.is_true()),
            _ => Err(self.is_not("`True` or `False`")),
        }
    }

    pub fn length(&self) -> Result<usize> {
        let len = self.integer()?;
        match isize::try_from(len).map(usize::try_from) {
            Ok(Ok(len)) => Ok(len),
            _ => refuse!("{len} cannot be a length; give one from 0 to {}", isize::MAX),
        }
    }

    pub fn shape(&self) -> Result<Vec<usize>> {
        check_axes(self.items().len())?;
        self.items().iter().map(Self::length).collect()
    }

    /// One of `ndim` axes. A negative one counts from the last.
    pub fn axis(&self, ndim: usize) -> Result<usize> {
        let (axis, count) = (self.integer()?, ndim as i128);
        match axis {
            _ if (-count..count).contains(&axis) => Ok(axis.rem_euclid(count) as usize),
            _ if ndim == 0 => refuse!("there is no axis {axis} in a single number; leave it out"),
            _ => refuse!("there is no axis {axis}; give one from -{count} to {}", count - 1),
        }
    }

    pub fn axes(&self, ndim: usize) -> Result<Vec<usize>> {
        let mut axes = Vec::new();
        for item in self.items() {
            let axis = item.axis(ndim)?;
            if axes.contains(&axis) {
                refuse!("the axis {axis} is given twice; name each once");
            }
            axes.push(axis);
        }
        Ok(axes)
    }

    pub fn dtype(&self) -> Result<Dtype> {
        match self {
            Self::Dtype(dtype) => Ok(*dtype),
            Self::Text(text) => dtype::from_text(text).ok_or_else(|| {
                let all = || format!("use {}", Vec::from_iter(dtype::usual_names()).join(", "));
                let cure = did_you_mean(text, dtype::usual_names()).unwrap_or_else(all);
                Mistake::new(format!("{text:?} is not a dtype of lazy arrays; {cure}"))
            }),
            _ => Err(self.is_not("a dtype such as `float32`")),
        }
    }
}

/// A lazy array borrows its elements. These few are needed until the command ends, so they are leaked.
fn leaked<T: Scalar>(engine: &Engine, numbers: &[Number], read: fn(Number) -> T) -> Result<Array> {
    let elements: &[T] = Vec::leak(numbers.iter().copied().map(read).collect());
    Array::new(engine.lazy(ArrayView1::from(elements)))
}

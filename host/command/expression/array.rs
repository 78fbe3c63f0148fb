//! A lazy array whose element type is known only at run time.

use super::dtype::{self, Kind};
use super::mistake::{Result, refuse};
use super::number::Number;
use crate::dtypes::any_type;
use crate::setup::shape_text;
use ndstream::ndarray::{Axis, Dimension, IxDyn, SliceInfoElem};
use ndstream::traits::Scalar;
use ndstream::{Complex, Dtype, Engine, Lazy};
use std::any::Any;
use std::rc::Rc;

/// NumPy's limit.
pub const MAX_AXES: usize = 64;

#[derive(Clone)]
pub struct Array {
    dtype: Dtype,
    shape: Vec<usize>,
    engine: Engine,
    /// A `Lazy<'static, T, IxDyn>`, whose `T` is the Rust type of the dtype.
    lazy: Rc<dyn Any>,
}

/// Methods that do the same to the lazy array whatever its type.
macro_rules! views {
    ($($name:ident($($parameter:ident: $type:ty),*) = |$lazy:ident| $view:expr;)*) => {$(
        pub fn $name(&self $(, $parameter: $type)*) -> Result<Self> {
            any_type!(self.dtype, T => {
                let $lazy = self.typed::<T>();
                Self::new($view)
            })
        }
    )*};
}

impl Array {
    /// A lazy array would keep its mistake until it is evaluated. This reports it at once, while
    /// its place in the expression is known.
    pub fn new<T: Scalar, D: Dimension>(lazy: Lazy<'static, T, D>) -> Result<Self> {
        let (shape, engine) = (lazy.shape()?.to_vec(), lazy.engine().clone());
        check_axes(shape.len())?;
        Ok(Self { dtype: Dtype::of::<T>(), shape, engine, lazy: Rc::new(lazy.into_dyn()) })
    }

    /// `T` must be the Rust type of the dtype, as `any_type!` gives it.
    pub fn typed<T: Scalar>(&self) -> &Lazy<'static, T, IxDyn> {
        self.lazy.downcast_ref().expect("the caller has matched on the dtype")
    }

    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    pub fn kind(&self) -> Kind {
        dtype::kind(self.dtype)
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn ndim(&self) -> usize {
        self.shape.len()
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    views! {
        slice(elements: &[SliceInfoElem]) = |lazy| lazy.slice(elements);
        permute(order: &[usize]) = |lazy| lazy.permuted_axes(order);
        reshape(shape: &[usize]) = |lazy| lazy.reshape(shape);
        broadcast(shape: &[usize]) = |lazy| lazy.broadcast(shape);
        select(axis: usize, indices: &Self) = |lazy| lazy.select(Axis(axis), indices.typed::<i64>().flatten());
    }

    pub fn ravel(&self) -> Result<Self> {
        self.reshape(&[self.size()])
    }

    pub fn astype(&self, to: Dtype) -> Result<Self> {
        if self.dtype == to {
            return Ok(self.clone());
        }
        // Rust would saturate a float that a small integer cannot hold. NumPy lets it wrap.
        if self.kind() >= Kind::Float && dtype::kind(to) == Kind::Integer && to.size() < 8 {
            return self.astype(Dtype::I64)?.astype(to);
        }
        any_type!(self.dtype, T => any_type!(to, U => Self::new(self.typed::<T>().cast::<U>())))
    }

    /// Computes the only element now, for what a shape or a check depends on.
    pub fn item(&self) -> Result<Number> {
        fn only<T: Scalar>(array: &Array) -> Result<T> {
            let array = array.astype(Dtype::of::<T>())?;
            Ok(array.typed::<T>().reshape(()).eval_scalar()?)
        }
        Ok(match self.kind() {
            Kind::Bool => Number::Bool(only(self)?),
            Kind::Integer if self.dtype == Dtype::U64 => Number::Int(only::<u64>(self)?.into()),
            Kind::Integer => Number::Int(only::<i64>(self)?.into()),
            Kind::Float => Number::Float(only(self)?),
            Kind::Complex => Number::Complex(only::<Complex<f64>>(self)?),
        })
    }
}

pub fn check_axes(ndim: usize) -> Result<()> {
    if ndim > MAX_AXES {
        refuse!("this would have {ndim} axes, and an array has up to {MAX_AXES}; use fewer");
    }
    Ok(())
}

/// The shape to which both stretch.
pub fn common_shape(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let (mut common, shorter) = if a.len() < b.len() { (b.to_vec(), a) } else { (a.to_vec(), b) };
    for (known, &len) in common.iter_mut().rev().zip(shorter.iter().rev()) {
        if *known == 1 {
            *known = len;
        } else if len != 1 && len != *known {
            refuse!(
                "the shapes {} and {} do not broadcast; counted from the last axis, lengths must be \
                equal or 1, and `keepdims=True` or `[:, None]` gives an axis of 1",
                shape_text(a),
                shape_text(b)
            );
        }
    }
    Ok(common)
}

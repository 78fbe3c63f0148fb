//! The element types of closures.

use crate::Element;
use crate::job::FloatType;
use ndstream_kernels::builtin::real::Real;

/// The types that closures compute in: `f32` and `f64`.
pub trait Float: Element + sealed::Typed {}

mod sealed {
    pub trait Typed: super::Real {
        const FORMULA_TYPE: super::FloatType;
    }
}

impl Float for f32 {}

impl sealed::Typed for f32 {
    const FORMULA_TYPE: FloatType = FloatType::F32;
}

impl Float for f64 {}

impl sealed::Typed for f64 {
    const FORMULA_TYPE: FloatType = FloatType::F64;
}

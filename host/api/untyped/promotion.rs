//! NumPy's rules for which dtype holds which values.

use crate::Dtype::{self, *};
use crate::DtypeKind;
use crate::expr::Scalar;
use std::ops::RangeInclusive;

impl Dtype {
    /// The dtype of a Rust type.
    pub fn of<T: Scalar>() -> Self {
        Self::from_kernels(T::TYPE)
    }

    /// The values of an integer dtype, or `None` for any other.
    pub fn integer_range(self) -> Option<RangeInclusive<i128>> {
        let bits: usize = 8 * self.size();
        match self {
            I8 | I16 | I32 | I64 => Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
            U8 | U16 | U32 | U64 => Some(0..=(1 << bits) - 1),
            _ => None,
        }
    }

    /// The dtype of a complex number's parts. Any other dtype gives itself.
    pub fn real_part(self) -> Self {
        match self {
            C64 => F32,
            C128 => F64,
            real => real,
        }
    }

    /// Whether NumPy calls the cast "safe". Such a cast loses nothing, except that 64-bit integers may
    /// become `float64`.
    pub fn can_cast(self, to: Self) -> bool {
        match (self.integer_range(), to.integer_range()) {
            _ if self == to || self == Bool => true,
            _ if self.kind() > to.kind() => false,
            (Some(from), Some(to)) => to.contains(from.start()) && to.contains(from.end()),
            _ => {
                let (from, to): (Self, Self) = (self.real_part(), to.real_part());
                to == F64 || from == to || from.size() < to.size()
            }
        }
    }

    /// The smallest dtype to which all of `dtypes` can be cast safely. It is NumPy's `result_type`.
    ///
    /// ```
    /// use ndstream::Dtype;
    ///
    /// assert_eq!(Dtype::promote(&[Dtype::I8, Dtype::U8]), Dtype::I16);
    /// assert_eq!(Dtype::promote(&[Dtype::I32, Dtype::F32]), Dtype::F64);
    /// ```
    pub fn promote(dtypes: &[Self]) -> Self {
        match dtypes {
            // The search takes as long as building a node, and most operands have one dtype.
            [first, rest @ ..] if rest.iter().all(|other: &Self| other == first) => *first,
            _ => Self::holding(dtypes).next().unwrap_or(C128),
        }
    }

    /// The dtypes to which all of `dtypes` can be cast safely, the smallest first.
    pub(super) fn holding(dtypes: &[Self]) -> impl Iterator<Item = Self> {
        Self::all().filter(|&to: &Self| dtypes.iter().all(|from: &Self| from.can_cast(to)))
    }

    /// The dtype in which NumPy computes. It is `float32` for the floats of 16 bits.
    pub(crate) fn computed_in(self) -> Self {
        if matches!(self, F16 | Bf16) { F32 } else { self }
    }

    /// The dtype of a sum or a product. It must match `Summable::Total`, which is the same for Rust's types.
    pub(super) fn total(self) -> Self {
        match self {
            Bool | I8 | I16 | I32 => I64,
            U8 | U16 | U32 => U64,
            other => other,
        }
    }

    /// The dtype of a mean. It must match `Summable::Mean`, which is the same for Rust's types.
    pub(super) fn mean(self) -> Self {
        if self.kind() < DtypeKind::Float { F64 } else { self }
    }
}

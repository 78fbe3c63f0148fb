//! The values that a closure computes with.

use super::float::Float;
use super::tape::{self, Value};
use ndstream_kernels::builtin::formula::Op;
use std::iter::{Product, Sum};
use std::marker::PhantomData;
use std::ops;

/// One element, inside a closure given to [`Pipeline::map`](crate::Pipeline::map) or
/// [`Pipeline::reduce`](crate::Pipeline::reduce).
///
/// The closure runs once, on the host, and what it does with these is recorded. So Rust's loops and
/// functions work, but `if` cannot see an element: use [`Mask::select`]. Wherever an `Expr` is
/// taken, a plain number will do.
///
/// A closure may have 4,096 operations, after repeated and unused ones are dropped, and keep 40
/// values alive at once. Arithmetic, `mul_add` and `sqrt` give the same bits as Rust's own on every
/// device. The other functions may differ in the last bits.
///
/// ```
/// use ndstream::{Device, Expr, Pipeline, ndarray::array};
///
/// fn leaky(x: Expr<f32>) -> Expr<f32> {
///     x.gt(0.0).select(x, 0.5 * x)
/// }
///
/// let y = Pipeline::new(&Device::best()?)?.map(&array![-8.0, 3.0], |x| (0..2).fold(x, |x, _| leaky(x)))?;
/// assert_eq!(y, array![-2.0, 3.0]);
/// # Ok::<(), ndstream::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Expr<T> {
    pub(super) value: Value,
    /// It means something only on the thread that records it.
    element: PhantomData<*const T>,
}

/// The outcome of comparing [`Expr`]s. Combine masks with `&`, `|` and `!`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Mask<T>(Expr<T>);

impl<T: Float> From<T> for Expr<T> {
    fn from(number: T) -> Self {
        Self::of(Value::Constant(number.to_word()))
    }
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident($($other:ident),*) = $op:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(self $(, $other: impl Into<Self>)*) -> Self {
            Self::apply(Op::$op, &[self.value $(, $other.into().value)*])
        }
    )*};
}

macro_rules! comparisons {
    ($($name:ident = $op:ident, $symbol:literal;)*) => {$(
        #[doc = concat!("`self ", $symbol, " other`, which is false if either is NaN.")]
        pub fn $name(self, other: impl Into<Self>) -> Mask<T> {
            Mask(Self::apply(Op::$op, &[self.value, other.into().value]))
        }
    )*};
}

impl<T: Float> Expr<T> {
    pub(super) fn of(value: Value) -> Self {
        Self { value, element: PhantomData }
    }

    fn apply(op: Op, operands: &[Value]) -> Self {
        Self::of(tape::apply::<T>(op, operands))
    }

    functions! {
        /// `self * a + b`, rounded once.
        mul_add(a, b) = MulAdd;
        /// The smaller. If one is NaN, the other.
        min(other) = Min;
        /// The larger. If one is NaN, the other.
        max(other) = Max;
        /// `self` to the power `n`.
        powf(n) = Pow;
        /// The absolute value.
        abs() = Abs;
        /// The largest integer that is not above `self`.
        floor() = Floor;
        /// The square root.
        sqrt() = Sqrt;
        /// `e` to the power `self`.
        exp() = Exp;
        /// The natural logarithm.
        ln() = Ln;
        /// The sine of an angle in radians.
        sin() = Sin;
        /// The cosine of an angle in radians.
        cos() = Cos;
        /// The hyperbolic tangent.
        tanh() = Tanh;
        /// The error function.
        erf() = Erf;
    }

    comparisons! {
        lt = Less, "<";
        le = LessOrEqual, "<=";
        gt = Greater, ">";
        ge = GreaterOrEqual, ">=";
        eq = Equal, "==";
    }

    /// `self != other`, which is true if either is NaN.
    pub fn ne(self, other: impl Into<Self>) -> Mask<T> {
        !self.eq(other)
    }

    /// Whether it is NaN.
    pub fn is_nan(self) -> Mask<T> {
        self.ne(self)
    }

    /// The smallest integer that is not below `self`.
    pub fn ceil(self) -> Self {
        -(-self).floor()
    }

    /// `1 / self`.
    pub fn recip(self) -> Self {
        Self::from(T::ONE) / self
    }

    /// `self` to the power `n`, by repeated squaring.
    pub fn powi(self, n: i32) -> Self {
        let squares = std::iter::successors(Some(self), |&square| Some(square * square));
        let factors =
            (0..i32::BITS).zip(squares).filter(|&(bit, _)| n.unsigned_abs() >> bit & 1 == 1);
        let power: Self = factors.map(|(_, square)| square).product();
        if n < 0 { power.recip() } else { power }
    }

    /// The nearest value from `low` to `high`. NaN stays NaN.
    pub fn clamp(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        let (low, high) = (low.into(), high.into());
        self.lt(low).select(low, self.gt(high).select(high, self))
    }
}

impl<T: Float> Mask<T> {
    /// `yes` where the mask holds, else `no`. Both are computed.
    pub fn select(self, yes: impl Into<Expr<T>>, no: impl Into<Expr<T>>) -> Expr<T> {
        Expr::apply(Op::Select, &[self.0.value, yes.into().value, no.into().value])
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $assign_trait:ident $assign:ident;)*) => {$(
        impl<T: Float, R: Into<Expr<T>>> ops::$trait<R> for Expr<T> {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                Self::apply(Op::$trait, &[self.value, other.into().value])
            }
        }

        impl<T: Float, R: Into<Expr<T>>> ops::$assign_trait<R> for Expr<T> {
            fn $assign(&mut self, other: R) {
                *self = ops::$trait::$method(*self, other);
            }
        }

        operators!(@number_first f32 $trait $method);
        operators!(@number_first f64 $trait $method);
    )*};
    (@number_first $float:ident $trait:ident $method:ident) => {
        impl ops::$trait<Expr<$float>> for $float {
            type Output = Expr<$float>;

            fn $method(self, other: Expr<$float>) -> Expr<$float> {
                ops::$trait::$method(Expr::from(self), other)
            }
        }
    };
}

operators! {
    Add add AddAssign add_assign;
    Sub sub SubAssign sub_assign;
    Mul mul MulAssign mul_assign;
    Div div DivAssign div_assign;
}

impl<T: Float> ops::Neg for Expr<T> {
    type Output = Self;

    fn neg(self) -> Self {
        Self::apply(Op::Neg, &[self.value])
    }
}

impl<T: Float> Sum for Expr<T> {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.reduce(ops::Add::add).unwrap_or(T::ZERO.into())
    }
}

impl<T: Float> Product for Expr<T> {
    fn product<I: Iterator<Item = Self>>(factors: I) -> Self {
        factors.reduce(ops::Mul::mul).unwrap_or(T::ONE.into())
    }
}

impl<T: Float> ops::BitAnd for Mask<T> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }
}

impl<T: Float> ops::BitOr for Mask<T> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }
}

impl<T: Float> ops::Not for Mask<T> {
    type Output = Self;

    fn not(self) -> Self {
        Self(Expr::from(T::ONE) - self.0)
    }
}

//! The elementwise operators and methods of [`Lazy`].
//!
//! The kernel crate has a *table of operations*, with one row for each, such as `sqrt`. The macros here
//! make a method of each row, as others do for [`Expr`]. So arrays and closures compute the same.

use super::array::{IntoLazy, Lazy};
use crate::api::untyped::array::{DynLazy, broadcasting_rule};
use crate::expr::{Bits, Floating, Inexact, Integer, Numeric, Ordered, Scalar};
use crate::graph::{PerAxis, Value, apply_operation};
use crate::{Complex, Dtype, Expr, Float, Result};
use ndarray::{DimMax, Dimension};
use ndstream_kernels::builtin::pieces::{Operation, table};
use ndstream_kernels::half::{bf16, f16};
use std::ops;

/// The axes of what two arrays broadcast to.
type Max<D, E> = <D as DimMax<E>>::Output;
type MaxOfThree<D, E, F> = Max<Max<D, E>, F>;

/// Applies `operation` to each element of `operands`. If their shapes do not broadcast, the error quotes
/// `rule`, which says what shapes the caller takes.
fn apply<'a>(operation: Operation, rule: &'static str, operands: &[&DynLazy<'a>]) -> DynLazy<'a> {
    operands[0].then(|_| {
        let values: PerAxis<&Value> =
            operands.iter().map(|operand: &&DynLazy<'a>| operand.value()).collect::<Result<_>>()?;
        apply_operation(operation, &values, rule)
    })
}

impl<'a, T: Scalar, D: Dimension> Lazy<'a, T, D> {
    /// Each element as a `U`, as [`Expr::cast`] gives it.
    pub fn cast<U: Scalar>(&self) -> Lazy<'a, U, D> {
        Lazy::typed(self.untyped.cast(Dtype::of::<U>()))
    }
}

macro_rules! methods {
    ($($class:ident {$(
        $(#[$doc:meta])*
        $name:ident($first:ident: T $(, $other:ident: $type:ty)*) -> $result:ident $bodies:tt
    )*})*) => {$(
        impl<'a, T: $class, D: Dimension> Lazy<'a, T, D> {$(
            methods!(@name $name [$(#[$doc])*] $result $($other: $type),*);
        )*}
    )*};
    // An array's `min` and `max` are reductions. So these two rows get the names of NumPy's functions
    // that likewise skip NaN.
    (@name min $($rest:tt)*) => { methods!(@method fmin min $($rest)*); };
    (@name max $($rest:tt)*) => { methods!(@method fmax max $($rest)*); };
    (@name $name:ident $($rest:tt)*) => { methods!(@method $name $name $($rest)*); };
    (@method $name:ident $row:ident [$($doc:tt)*] $result:ident) => {
        $($doc)*
        pub fn $name(&self) -> Lazy<'a, $result, D> {
            Lazy::typed(apply(table::$row(), "", &[&self.untyped]))
        }
    };
    (@method $name:ident $row:ident [$($doc:tt)*] $result:ident $a:ident: $type:ty) => {
        $($doc)*
        pub fn $name<A: IntoLazy<'a, $type>>(&self, $a: A) -> Lazy<'a, $result, Max<D, A::Axes>>
        where
            D: DimMax<A::Axes>,
        {
            let operands: [&DynLazy<'a>; 2] = [&self.untyped, &self.operand($a)];
            Lazy::typed(apply(table::$row(), broadcasting_rule!(stringify!($name)), &operands))
        }
    };
    (@method $name:ident $row:ident [$($doc:tt)*] $result:ident $a:ident: $type:ty, $b:ident: $same:ty) => {
        $($doc)*
        pub fn $name<A, B>(&self, $a: A, $b: B) -> Lazy<'a, $result, MaxOfThree<D, A::Axes, B::Axes>>
        where
            A: IntoLazy<'a, T>,
            B: IntoLazy<'a, T>,
            D: DimMax<A::Axes>,
            Max<D, A::Axes>: DimMax<B::Axes>,
        {
            let operands: [&DynLazy<'a>; 3] = [&self.untyped, &self.operand($a), &self.operand($b)];
            Lazy::typed(apply(table::$row(), broadcasting_rule!(stringify!($name)), &operands))
        }
    };
}

ndstream_kernels::for_each_method!(methods);

impl<'a, T: Inexact, D: Dimension> Lazy<'a, T, D> {
    /// Each element to the power `n`.
    pub fn powi(&self, n: i32) -> Self {
        self.mapv(|x: Expr<T>| x.powi(n))
    }
}

impl<'a, T: Ordered, D: Dimension> Lazy<'a, T, D> {
    /// The smaller of each element and `other`. Unlike [`fmin`](Self::fmin), it gives NaN if either is NaN.
    pub fn minimum<A: IntoLazy<'a, T>>(&self, other: A) -> Lazy<'a, T, Max<D, A::Axes>>
    where
        D: DimMax<A::Axes>,
    {
        Lazy::typed(self.untyped.minimum(self.operand(other)))
    }

    /// The larger of each element and `other`. Unlike [`fmax`](Self::fmax), it gives NaN if either is NaN.
    pub fn maximum<A: IntoLazy<'a, T>>(&self, other: A) -> Lazy<'a, T, Max<D, A::Axes>>
    where
        D: DimMax<A::Axes>,
    {
        Lazy::typed(self.untyped.maximum(self.operand(other)))
    }
}

impl<'a, D: Dimension> Lazy<'a, bool, D> {
    /// `yes` where the element is true, else `no`. It is NumPy's `where`.
    ///
    /// ```
    /// use ndstream::{Device, Engine, ndarray::array};
    ///
    /// let (engine, x) = (Engine::new(&Device::best()?)?, array![-2.0, 3.0]);
    /// let x = engine.lazy(&x);
    /// assert_eq!(x.gt(0.0).if_else(&x, 0.5 * &x).eval()?, array![-1.0, 3.0]);
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn if_else<T, A, B>(&self, yes: A, no: B) -> Lazy<'a, T, MaxOfThree<D, A::Axes, B::Axes>>
    where
        T: Scalar,
        A: IntoLazy<'a, T>,
        B: IntoLazy<'a, T>,
        D: DimMax<A::Axes>,
        Max<D, A::Axes>: DimMax<B::Axes>,
    {
        Lazy::typed(self.untyped.if_else(self.operand(yes), self.operand(no)))
    }
}

macro_rules! complex_methods {
    ($($(#[$doc:meta])* $name:ident -> $result:ty;)*) => {
        impl<'a, T: Float, D: Dimension> Lazy<'a, Complex<T>, D>
        where
            Complex<T>: Scalar,
        {$(
            $(#[$doc])*
            pub fn $name(&self) -> Lazy<'a, $result, D> {
                self.mapv(Expr::$name)
            }
        )*}
    };
}

complex_methods! {
    /// The real parts.
    re -> T;
    /// The imaginary parts.
    im -> T;
    /// The conjugates.
    conj -> Complex<T>;
    /// The distances from 0.
    norm -> T;
    /// The squares of the distances from 0.
    norm_sqr -> T;
    /// The angles in radians, from -π to π.
    arg -> T;
}

macro_rules! operators {
    ($($class:ident $types:tt: $($trait:ident $method:ident $sign:literal $assign_trait:ident $assign:ident),*;)*) => {$($(
        impl<'a, T: $class, D: Dimension + DimMax<R::Axes>, R: IntoLazy<'a, T>> ops::$trait<R> for &Lazy<'a, T, D> {
            type Output = Lazy<'a, T, Max<D, R::Axes>>;

            fn $method(self, other: R) -> Self::Output {
                let operands: [&DynLazy<'a>; 2] = [&self.untyped, &self.operand(other)];
                Lazy::typed(apply(table::$method(), broadcasting_rule!($sign), &operands))
            }
        }

        impl<'a, T: $class, D: Dimension + DimMax<R::Axes>, R: IntoLazy<'a, T>> ops::$trait<R> for Lazy<'a, T, D> {
            type Output = Lazy<'a, T, Max<D, R::Axes>>;

            fn $method(self, other: R) -> Self::Output {
                ops::$trait::$method(&self, other)
            }
        }

        impl<'a, T: $class, D, R: IntoLazy<'a, T>> ops::$assign_trait<R> for Lazy<'a, T, D>
        where
            D: Dimension + DimMax<R::Axes, Output = D>,
        {
            fn $assign(&mut self, other: R) {
                *self = ops::$trait::$method(&*self, other);
            }
        }

        // Rust does not let this crate implement `k * x` for a generic number `k`, so users write
        // `&lit(k) * x`. The left side is a reference, because a second implementation for `Expr` itself
        // would keep Rust from inferring the type of `a + 2 * b` in a closure.
        impl<'a, T: $class, D: Dimension> ops::$trait<&Lazy<'a, T, D>> for &Expr<T> {
            type Output = Lazy<'a, T, D>;

            fn $method(self, array: &Lazy<'a, T, D>) -> Self::Output {
                Lazy::typed(apply(table::$method(), "", &[&array.operand::<T>(*self), &array.untyped]))
            }
        }

        impl<'a, T: $class, D: Dimension> ops::$trait<Lazy<'a, T, D>> for &Expr<T> {
            type Output = Lazy<'a, T, D>;

            fn $method(self, array: Lazy<'a, T, D>) -> Self::Output {
                ops::$trait::$method(self, &array)
            }
        }

        operators!(@number_first $trait $method $types);
    )*)*};
    (@number_first $trait:ident $method:ident [$($type:ty),*]) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, D: Dimension> ops::$trait<&Lazy<'a, $type, D>> for $type {
            type Output = Lazy<'a, $type, D>;

            fn $method(self, other: &Lazy<'a, $type, D>) -> Self::Output {
                ops::$trait::$method(&Expr::from(self), other)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<'a, D: Dimension> ops::$trait<Lazy<'a, $type, D>> for $type {
            type Output = Lazy<'a, $type, D>;

            fn $method(self, other: Lazy<'a, $type, D>) -> Self::Output {
                ops::$trait::$method(self, &other)
            }
        }
    )*};
}

operators! {
    Numeric [i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, Complex<f32>, Complex<f64>]:
        Add add "+" AddAssign add_assign,
        Sub sub "-" SubAssign sub_assign,
        Mul mul "*" MulAssign mul_assign,
        Div div "/" DivAssign div_assign;
    Ordered [i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64]:
        Rem rem "%" RemAssign rem_assign;
    Bits [i8, i16, i32, i64, u8, u16, u32, u64, bool]:
        BitAnd bitand "&" BitAndAssign bitand_assign,
        BitOr bitor "|" BitOrAssign bitor_assign,
        BitXor bitxor "^" BitXorAssign bitxor_assign;
    Integer [i8, i16, i32, i64, u8, u16, u32, u64]:
        Shl shl "<<" ShlAssign shl_assign,
        Shr shr ">>" ShrAssign shr_assign;
}

macro_rules! unary {
    ($($class:ident $trait:ident $method:ident),*) => {$(
        impl<'a, T: $class, D: Dimension> ops::$trait for &Lazy<'a, T, D> {
            type Output = Lazy<'a, T, D>;

            fn $method(self) -> Self::Output {
                Lazy::typed(apply(table::$method(), "", &[&self.untyped]))
            }
        }

        impl<T: $class, D: Dimension> ops::$trait for Lazy<'_, T, D> {
            type Output = Self;

            fn $method(self) -> Self {
                ops::$trait::$method(&self)
            }
        }
    )*};
}

unary!(Numeric Neg neg, Bits Not not);

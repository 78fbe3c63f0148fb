//! The operators of [`Lazy`], and the methods that come from the table of operations. Each is the
//! closure that does the same to an [`Expr`].

use super::array::{IntoLazy, Lazy};
use crate::expr::{Bits, Floating, Inexact, Integer, Numeric, Ordered, Scalar};
use crate::{Complex, Expr, Float};
use ndarray::{DimMax, Dimension};
use ndstream_kernels::half::{bf16, f16};
use std::ops;

/// The axes of what two arrays broadcast to.
type Max<D, E> = <D as DimMax<E>>::Output;
type MaxOfThree<D, E, F> = Max<Max<D, E>, F>;

/// The error for an operation whose arrays do not broadcast.
macro_rules! rule {
    ($operation:expr) => {
        concat!("`", $operation, "` needs lengths that are equal or 1, counted from the last axis")
    };
}

impl<'a, T: Scalar, D: Dimension> Lazy<'a, T, D> {
    fn lifted<U: Scalar, R: IntoLazy<'a, U>>(&self, other: R) -> Lazy<'a, U, R::Axes> {
        Lazy::new(&self.engine, other.lift())
    }

    /// Each element as a `U`, as [`Expr::cast`] gives it.
    pub fn cast<U: Scalar>(&self) -> Lazy<'a, U, D> {
        self.then(|value| value.cast(U::TYPE))
    }
}

macro_rules! methods {
    ($($class:ident {$(
        $(#[$doc:meta])*
        $name:ident($own:ident: T $(, $other:ident: $type:ty)*) -> $result:ident $bodies:tt
    )*})*) => {$(
        impl<'a, T: $class, D: Dimension> Lazy<'a, T, D> {$(
            methods!(@name $name [$(#[$doc])*] $result $($other: $type),*);
        )*}
    )*};
    // `min` and `max` are the reductions. These two skip NaN, as NumPy's of their new names do.
    (@name min $($rest:tt)*) => { methods!(@method fmin min $($rest)*); };
    (@name max $($rest:tt)*) => { methods!(@method fmax max $($rest)*); };
    (@name $name:ident $($rest:tt)*) => { methods!(@method $name $name $($rest)*); };
    (@method $name:ident $on_expr:ident [$($doc:tt)*] $result:ident) => {
        $($doc)*
        pub fn $name(&self) -> Lazy<'a, $result, D> {
            self.mapv(Expr::$on_expr)
        }
    };
    (@method $name:ident $on_expr:ident [$($doc:tt)*] $result:ident $a:ident: $type:ty) => {
        $($doc)*
        pub fn $name<A: IntoLazy<'a, $type>>(&self, $a: A) -> Lazy<'a, $result, Max<D, A::Axes>>
        where
            D: DimMax<A::Axes>,
        {
            let inputs = (self, &self.lifted::<$type, A>($a));
            self.engine.operation(rule!(stringify!($name)), inputs, |x: Expr<T>, a: Expr<$type>| x.$on_expr(a))
        }
    };
    (@method $name:ident $on_expr:ident [$($doc:tt)*] $result:ident $a:ident: $type:ty, $b:ident: $same:ty) => {
        $($doc)*
        pub fn $name<A, B>(&self, $a: A, $b: B) -> Lazy<'a, $result, MaxOfThree<D, A::Axes, B::Axes>>
        where
            A: IntoLazy<'a, T>,
            B: IntoLazy<'a, T>,
            D: DimMax<A::Axes>,
            Max<D, A::Axes>: DimMax<B::Axes>,
        {
            let inputs = (self, &self.lifted::<T, A>($a), &self.lifted::<T, B>($b));
            self.engine.operation(rule!(stringify!($name)), inputs, |x: Expr<T>, a: Expr<T>, b: Expr<T>| x.$on_expr(a, b))
        }
    };
}

ndstream_kernels::for_each_method!(methods);

impl<'a, T: Inexact, D: Dimension> Lazy<'a, T, D> {
    /// Each element to the power `n`.
    pub fn powi(&self, n: i32) -> Self {
        self.mapv(|x| x.powi(n))
    }
}

impl<'a, D: Dimension> Lazy<'a, bool, D> {
    /// `yes` where it is true, else `no`. It is NumPy's `where`.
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
        let inputs = (self, &self.lifted::<T, A>(yes), &self.lifted::<T, B>(no));
        self.engine.operation(
            rule!("if_else"),
            inputs,
            |mask: Expr<bool>, yes: Expr<T>, no: Expr<T>| mask.select::<T>(yes, no),
        )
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
    /// Their squares.
    norm_sqr -> T;
    /// The angles in radians, from -π to π.
    arg -> T;
}

macro_rules! operators {
    ($($class:ident $types:tt: $($trait:ident $method:ident $sign:literal $assign_trait:ident $assign:ident),*;)*) => {$($(
        impl<'a, T: $class, D: Dimension + DimMax<R::Axes>, R: IntoLazy<'a, T>> ops::$trait<R> for &Lazy<'a, T, D> {
            type Output = Lazy<'a, T, Max<D, R::Axes>>;

            fn $method(self, other: R) -> Self::Output {
                let inputs = (self, &self.lifted::<T, R>(other));
                self.engine.operation(rule!($sign), inputs, |x: Expr<T>, y: Expr<T>| ops::$trait::$method(x, y))
            }
        }

        impl<'a, T: $class, D: Dimension + DimMax<R::Axes>, R: IntoLazy<'a, T>> ops::$trait<R> for Lazy<'a, T, D> {
            type Output = Lazy<'a, T, Max<D, R::Axes>>;

            fn $method(self, other: R) -> Self::Output {
                ops::$trait::$method(&self, other)
            }
        }

        impl<'a, T: $class, D: Dimension + DimMax<R::Axes, Output = D>, R: IntoLazy<'a, T>> ops::$assign_trait<R> for Lazy<'a, T, D> {
            fn $assign(&mut self, other: R) {
                *self = ops::$trait::$method(&*self, other);
            }
        }

        operators!(@number_first $trait $method $types);
    )*)*};
    (@number_first $trait:ident $method:ident [$($type:ty),*]) => {$(
        impl<'a, D: Dimension> ops::$trait<&Lazy<'a, $type, D>> for $type {
            type Output = Lazy<'a, $type, D>;

            fn $method(self, other: &Lazy<'a, $type, D>) -> Self::Output {
                other.mapv(|x| ops::$trait::$method(self, x))
            }
        }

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
                self.mapv(ops::$trait::$method)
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

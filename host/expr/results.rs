//! The forms in which a closure returns its values.

use super::float::Float;
use super::value::Expr;

/// What a closure returns: an [`Expr`], or a tuple of two or three.
pub trait Results<T>: sealed::Unpack<T> {
    /// The same form, with an `X` for each value.
    type Each<X>;

    #[doc(hidden)]
    fn pack<X>(values: Vec<X>) -> Option<Self::Each<X>>;
}

mod sealed {
    use super::*;

    pub trait Unpack<T> {
        fn unpack(self) -> Vec<Expr<T>>;
    }
}

macro_rules! results {
    ($($result:ty, $each:ty, $pattern:tt, [$($value:ident),*];)*) => {$(
        impl<T: Float> sealed::Unpack<T> for $result {
            fn unpack(self) -> Vec<Expr<T>> {
                let $pattern = self;
                vec![$($value),*]
            }
        }

        impl<T: Float> Results<T> for $result {
            type Each<X> = $each;

            fn pack<X>(values: Vec<X>) -> Option<$each> {
                values.try_into().ok().map(|[$($value),*]: [X; [$(stringify!($value)),*].len()]| $pattern)
            }
        }
    )*};
}

results! {
    Expr<T>, X, a, [a];
    (Expr<T>, Expr<T>), (X, X), (a, b), [a, b];
    (Expr<T>, Expr<T>, Expr<T>), (X, X, X), (a, b, c), [a, b, c];
}

//! The forms in which a closure returns its values.

use super::mask::Mask;
use super::scalar::{Float, Scalar};
use super::tape::Value;
use super::value::Expr;
use crate::Result;
pub(crate) use sealed::Unpack;

/// One result of a closure: an [`Expr`] or a [`Mask`].
pub trait Symbol: Unpack {
    /// The elements of the array that it makes.
    type Value: Scalar;
}

/// What the closure of a [`Pipeline`](crate::Pipeline) returns: an [`Expr`], or a tuple of two or three.
#[diagnostic::on_unimplemented(
    message = "the closure of a `Pipeline` returns one to three `Expr<{T}>`, not `{Self}`",
    note = "that of an `Engine` returns up to eight values of any types"
)]
pub trait Results<T>: Unpack {
    /// The same form, with an `X` for each value.
    type Each<X>;

    #[doc(hidden)]
    fn each<X>(make: impl FnMut() -> Result<X>) -> Result<Self::Each<X>>;
}

mod sealed {
    pub trait Unpack {
        fn unpack(self, values: &mut Vec<super::Value>);
    }
}

impl<T: Scalar> Symbol for Expr<T> {
    type Value = T;
}

impl<T: Scalar> Unpack for Expr<T> {
    fn unpack(self, values: &mut Vec<Value>) {
        values.push(self.value);
    }
}

impl<T: Scalar> Symbol for Mask<T> {
    type Value = bool;
}

impl<T: Scalar> Unpack for Mask<T> {
    fn unpack(self, values: &mut Vec<Value>) {
        self.cast::<bool>().unpack(values);
    }
}

macro_rules! unpack_tuple {
    ($($symbol:ident $unused:ident $position:tt)*) => {
        impl<$($symbol: Symbol),*> Unpack for ($($symbol,)*) {
            fn unpack(self, values: &mut Vec<Value>) {
                $(self.$position.unpack(values);)*
            }
        }
    };
}
crate::tuples::for_each_tuple!(unpack_tuple, up to 8);

macro_rules! results {
    ($($result:ty, $each:ty, |$make:ident| $all:expr;)*) => {$(
        impl<T: Float> Results<T> for $result {
            type Each<X> = $each;

            fn each<X>(mut $make: impl FnMut() -> Result<X>) -> Result<$each> {
                $all
            }
        }
    )*};
}

results! {
    Expr<T>, X, |make| make();
    (Expr<T>, Expr<T>), (X, X), |make| Ok((make()?, make()?));
    (Expr<T>, Expr<T>, Expr<T>), (X, X, X), |make| Ok((make()?, make()?, make()?));
}

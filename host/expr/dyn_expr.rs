//! A value in a closure whose type is known only at run time. A formula that is written with these
//! serves every type, and is compiled once.

use super::cast::{cast, operate, zero};
use super::lookup::look_up;
use super::results::Unpack;
use super::scalar::Scalar;
use super::tape::{self, InputId, Origin, Value};
use super::value::Expr;
use super::while_loop::record_loop;
use crate::job::Term;
use ndstream_kernels::builtin::pieces::{Operation, Type, table};
use std::ops;

/// An [`Expr`] whose type is data. It has the same operators and methods, but the compiler cannot check
/// their operands: recording one for a type that it does not take is a bug, and panics.
#[derive(Clone, Copy)]
pub(crate) struct DynExpr(Value);

/// A further operand of a [`DynExpr`]: another one, or an `f64`, which takes the type of the first.
pub(crate) trait OtherOperand {
    fn beside(self, first: DynExpr) -> DynExpr;
}

impl OtherOperand for DynExpr {
    fn beside(self, _: DynExpr) -> DynExpr {
        self
    }
}

impl OtherOperand for f64 {
    fn beside(self, first: DynExpr) -> DynExpr {
        first.same_type(self)
    }
}

impl<T> From<Expr<T>> for DynExpr {
    fn from(expr: Expr<T>) -> Self {
        Self(expr.value)
    }
}

impl Unpack for DynExpr {
    fn unpack(self, values: &mut Vec<Value>) {
        values.push(self.0);
    }
}

impl<const N: usize> Unpack for [DynExpr; N] {
    fn unpack(self, values: &mut Vec<Value>) {
        values.extend(self.map(|result: DynExpr| result.0));
    }
}

impl DynExpr {
    /// The element of an input that holds `dtype`.
    pub fn element(input: InputId, dtype: Type) -> Self {
        Self(tape::record(dtype, |tape: &mut tape::Tape| Term::read(tape.number_of(input))))
    }

    /// The element at this `i64` index of an input that is a table of `dtype`, or 0 if the index is outside it.
    pub fn looked_up_in(self, input: InputId, dtype: Type) -> Self {
        Self(look_up(input, self.0, zero(dtype)))
    }

    /// The last state of a [`while_loop`](crate::while_loop), whose `body` gives the condition and the next state.
    pub fn while_loop<const N: usize>(
        start: [Self; N],
        limit: u32,
        body: impl FnOnce([Self; N]) -> (Self, [Self; N]),
    ) -> [Self; N] {
        let state_of = |values: &[Value]| std::array::from_fn(|k: usize| Self(values[k]));
        let (last, _) = record_loop(&start.map(|x: Self| x.0), limit, |values: &[Value]| {
            let (condition, next): (Self, [Self; N]) = body(state_of(values));
            (condition.0, next.iter().map(|x: &Self| x.0).collect())
        });
        state_of(&last)
    }

    pub fn constant<T: Scalar>(number: T) -> Self {
        Expr::from(number).into()
    }

    /// `number` as a constant of this value's type.
    pub fn same_type(self, number: f64) -> Self {
        Self::constant(number).cast(self.dtype())
    }

    pub fn dtype(self) -> Type {
        self.0.dtype
    }

    /// The number as it lies in memory, if the value is a constant.
    pub fn constant_bits(self) -> Option<[u64; 2]> {
        if let Origin::Constant(bits) = self.0.origin { Some(bits) } else { None }
    }

    pub fn cast(self, to: Type) -> Self {
        Self(cast(self.0, to))
    }

    /// Records a row of the table of operations, for the type of the first operand.
    pub fn apply(operation: Operation, operands: &[Self]) -> Self {
        let values: Vec<Value> = operands.iter().map(|operand: &Self| operand.0).collect();
        Self(operate(operation, values[0].dtype, &values))
    }

    /// `yes` where this `bool` is true, else `no`.
    pub fn if_else(self, yes: Self, no: Self) -> Self {
        Self(operate(table::select(), yes.dtype(), &[self.0, yes.0, no.0]))
    }

    /// The bits of an `f32` or an `f64`, as an unsigned integer.
    pub fn to_bits(self) -> Self {
        match self.dtype() {
            Type::F32 => Self::apply(table::bits_of_f32(), &[self, Self::constant(0_u32)]),
            _ => Self::apply(table::bits_of_f64(), &[self, Self::constant(0_u64)]),
        }
    }

    /// The float that has the bits of this `u32` or `u64`.
    pub fn with_float_bits(self) -> Self {
        let float: Operation =
            if self.dtype() == Type::U32 { table::f32_of_bits() } else { table::f64_of_bits() };
        Self::apply(float, &[self, self.same_type(0.0)])
    }

    pub fn from_parts(re: Self, im: Self) -> Self {
        Self::apply(table::from_parts(), &[re, im])
    }

    pub fn re(self) -> Self {
        Self::apply(table::re(), &[self])
    }

    pub fn im(self) -> Self {
        Self::apply(table::im(), &[self])
    }
}

macro_rules! methods {
    ($($class:ident {$(
        $(#[$doc:meta])*
        $name:ident($first:ident: T $(, $other:ident: $type:ty)*) -> $result:ident $bodies:tt
    )*})*) => {
        #[allow(dead_code, reason = "every row of the table gives a method, used or not")]
        impl DynExpr {$($(
            pub fn $name(self $(, $other: impl OtherOperand)*) -> Self {
                Self::apply(table::$name(), &[self $(, $other.beside(self))*])
            }
        )*)*}
    };
}

ndstream_kernels::for_each_method!(methods);

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<R: OtherOperand> ops::$trait<R> for DynExpr {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                Self::apply(table::$method(), &[self, other.beside(self)])
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div, Rem rem, Shl shl, Shr shr);
operators!(BitAnd bitand, BitOr bitor, BitXor bitxor);

impl ops::Neg for DynExpr {
    type Output = Self;

    fn neg(self) -> Self {
        Self::apply(table::neg(), &[self])
    }
}

impl ops::Not for DynExpr {
    type Output = Self;

    fn not(self) -> Self {
        Self::apply(table::not(), &[self])
    }
}

//! Reading a table at an index that the closure computes.

use super::cast::{operate, zero};
use super::scalar::{Integer, Scalar};
use super::tape::{self, InputId, Value};
use super::value::Expr;
use crate::job::{TableField, Term};
use ndstream_kernels::builtin::pieces::{Type, table};
use std::marker::PhantomData;

/// A [`Table`](crate::Table), inside a closure.
#[derive(Clone, Copy, Debug)]
pub struct Lookup<T> {
    input: InputId,
    element: PhantomData<*const T>,
}

impl<T: Scalar> Lookup<T> {
    pub(crate) fn new(input: InputId) -> Self {
        Self { input, element: PhantomData }
    }

    /// The element at `index`. An index outside the table ends the job with
    /// [`Error::BadIndex`](crate::Error::BadIndex), even if `if_else` then drops the value.
    pub fn at<I: Integer>(self, index: Expr<I>) -> Expr<T> {
        let operands =
            [index.cast::<i64>().value, self.len().value, field_of(self.input, TableField::Fault)];
        let checked: Expr<i64> = Expr::<i64>::operate(table::check_index(), &operands);
        self.at_or(checked, Expr::of(zero(T::TYPE)))
    }

    /// The element at `index`, or `otherwise` for an index outside the table.
    pub fn at_or<I: Integer>(self, index: Expr<I>, otherwise: impl Into<Expr<T>>) -> Expr<T> {
        Expr::of(look_up(self.input, index.cast::<i64>().value, otherwise.into().value))
    }

    /// The number of elements.
    pub fn len(self) -> Expr<i64> {
        Expr::of(field_of(self.input, TableField::Len))
    }
}

/// The element at an `i64` index of the table `input`, or `otherwise`, which has the table's type.
pub(super) fn look_up(input: InputId, index: Value, otherwise: Value) -> Value {
    let [len, first, stride]: [Value; 3] = [TableField::Len, TableField::First, TableField::Stride]
        .map(|field: TableField| field_of(input, field));
    operate(table::look_up(), otherwise.dtype, &[index, len, first, stride, otherwise])
}

fn field_of(input: InputId, field: TableField) -> Value {
    tape::record(Type::I64, |tape| Term::Table { port: tape.number_of(input), field })
}

//! Turns a user's closure into bytecode.

use super::compile::compile;
use super::float::Float;
use super::results::Results;
use super::tape::with_new_tape;
use super::value::Expr;
use crate::Result;
use crate::job::Bytecode;

/// Calls `closure` on symbolic inputs, and compiles what it did.
pub(crate) fn record<T: Float, R: Results<T>>(
    inputs: usize,
    closure: impl FnOnce(&[Expr<T>]) -> R,
) -> Result<Bytecode> {
    let (nodes, outputs) = with_new_tape(inputs, |values| {
        let symbols: Vec<Expr<T>> = values.into_iter().map(Expr::of).collect();
        closure(&symbols).unpack().iter().map(|result| result.value).collect()
    })?;
    compile(inputs, &nodes, &outputs)
}

//! The language of `ndstream eval`: NumPy's expressions, turned into lazy arrays.
//!
//! [`parse`] makes a tree of the text, and [`evaluate`] walks it as Python would. Lazy arrays follow
//! Rust's rules and know their element type at compile time, so most of this module supplies NumPy's
//! rules for types that are known only once the files are open.

mod array;
mod bins;
mod call;
mod creation;
mod dtype;
mod elementwise;
mod evaluator;
mod formulas;
#[cfg(test)]
mod fuzz;
mod indexing;
mod mistake;
mod names;
mod number;
mod operators;
mod parser;
mod products;
mod reductions;
mod shapes;
mod syntax;
mod tokens;
mod ufunc;
mod ufuncs;
mod value;

pub use array::Array;
pub use evaluator::{Inputs, evaluate};
pub use mistake::Mistake;
pub use names::callable;
pub use parser::parse;
pub use tokens::is_name;

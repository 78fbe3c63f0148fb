//! Closures as programs: [`value`] gives the symbolic values, [`tape`] records what the closure does
//! with them, and [`compile`] turns that into instructions for the formula kernel.

mod compile;
mod float;
mod record;
mod results;
mod tape;
mod value;

pub use float::Float;
pub(crate) use record::record;
pub use results::Results;
pub use value::{Expr, Mask};

//! Closures as programs. [`value`] and [`mask`] are the symbolic values that a closure computes
//! with, [`tape`] records what it does with them, and [`recording`] turns that into a job's dataflow.
//! [`mod@while_loop`] records the one construct that is not unrolled.

mod cast;
mod complex;
mod composed;
mod dyn_expr;
mod index;
mod lookup;
mod mask;
mod neighbours;
mod operators;
mod random;
mod recording;
mod results;
mod scalar;
mod tape;
#[cfg(feature = "check")]
pub(crate) mod untyped;
mod value;
mod while_loop;

pub(crate) use dyn_expr::DynExpr;
pub use index::{Index, Indices};
pub use lookup::Lookup;
pub use mask::{Arms, Mask};
pub use neighbours::Neighbours;
pub use operators::IntoExpr;
pub use random::Random;
pub(crate) use recording::{InputList, Recording};
pub use results::Symbol;
pub(crate) use results::Unpack;
pub use scalar::IntoF64;
pub use scalar::{Bits, Float, Floating, Inexact, Integer, Numeric, Ordered, Scalar, Summable};
pub(crate) use tape::InputId;
pub(crate) use value::convert;
pub use value::{Expr, lit};
#[cfg(feature = "check")]
pub(crate) use while_loop::record_loop;
pub use while_loop::{LoopState, while_loop};

//! `Pipeline` and its methods. Each turns its typed arguments into operands and a program.

mod builder;
mod builtin;
mod hook;
mod kernel;
pub mod kernels;
mod map;
mod operand;
mod pipeline;
mod reduce;

pub use builder::PipelineBuilder;
pub use hook::{ChunkContext, Overwrite, Views};
pub use kernel::Operands;
pub use map::{Closure, Inputs, Outputs};
pub use operand::{Input, Output};
pub use pipeline::Pipeline;
pub use reduce::Reduction;

//! A job as a plain value: a domain to cut into chunks, a port for each array, and a program.
//!
//! The methods of `Pipeline` make one, `plan` reads it, and `run` carries it out.

mod description;
mod operand;
mod port;
mod program;

pub(crate) use description::{Job, Order};
#[cfg(test)]
pub(crate) use operand::row_major_strides;
pub(crate) use operand::{Operand, Role, domain_of};
pub(crate) use port::{Place, Port};
pub(crate) use program::{Bytecode, FloatType, Formula, HookChunk, KernelCall, Program};

//! The whole of a job, and what follows from its parts.

use super::operand::{Operand, Role, domain_of};
use super::port::Port;
use super::program::Program;
use crate::Result;
use ndstream_kernels::builtin::reduce::Fold;

/// How freely the elements may be visited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// In any order, so the memory's own is taken.
    Any,
    /// Each chunk is a run of elements in row-major order.
    RowMajor,
    /// Each chunk is a run of whole steps along the first axis.
    Rows,
}

/// It holds addresses and no borrows, so its arrays must stay borrowed while it runs.
pub(crate) struct Job<'a> {
    /// The shape that is cut into chunks.
    pub domain: Vec<usize>,
    /// An accumulator, if there is one, comes last.
    pub ports: Vec<Port>,
    pub program: Program<'a>,
}

impl<'a> Job<'a> {
    /// Checks that the operands' shapes fit together.
    pub fn new(operands: Vec<Operand>, program: Program<'a>) -> Result<Self> {
        let domain = domain_of(&operands)?;
        let ports = operands.into_iter().map(|operand| Port::new(operand, &domain));
        let ports = ports.collect::<Result<_>>()?;
        Ok(Self { domain, ports, program })
    }

    /// What timelines call it.
    pub fn name(&self) -> &'static str {
        if self.accumulator().is_some() { "reduce" } else { self.program.name() }
    }

    /// The ports whose elements the program itself reads or writes: all but an accumulator.
    pub fn streamed(&self) -> &[Port] {
        &self.ports[..self.ports.len() - usize::from(self.accumulator().is_some())]
    }

    /// The accumulator, and how values merge into it.
    pub fn accumulator(&self) -> Option<(&Port, Fold)> {
        let last = self.ports.last()?;
        if let Role::Accumulator(fold) = last.role { Some((last, fold)) } else { None }
    }

    pub fn order(&self) -> Order {
        if self.program.is_hook() {
            Order::RowMajor
        } else if self.ports.iter().any(|port| port.halo().is_some()) {
            Order::Rows
        } else {
            Order::Any
        }
    }
}

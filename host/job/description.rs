//! The whole of a job, and what follows from its parts.

use super::operand::{Operand, domain_of};
use super::port::Port;
use super::program::Program;
use super::role::Role;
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
        Self::over(domain_of(&operands)?, operands, program)
    }

    /// A job whose operands broadcast to `domain`.
    pub fn over(domain: Vec<usize>, operands: Vec<Operand>, program: Program<'a>) -> Result<Self> {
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

    /// Whether any port is a window that reaches along an axis of the domain.
    pub fn has_window_along(&self, axis: usize) -> bool {
        self.ports.iter().any(|port| port.role.reach(self.domain.len() - 1 - axis) > 0)
    }

    /// The bytes of the widest element that a chunk holds.
    pub fn widest(&self) -> usize {
        let held = self.streamed().iter().filter(|port| port.role.follows_chunks());
        let results = self
            .program
            .graph()
            .into_iter()
            .flat_map(|graph| graph.stored().map(|(node, _)| graph.type_of(node).size()));
        // Without any array, chunks are cut as they would be for `f32`.
        held.map(|port| port.size).chain(results).max().unwrap_or(size_of::<f32>())
    }

    pub fn order(&self) -> Order {
        if self.program.is_hook() {
            Order::RowMajor
        } else if self.ports.iter().any(|port| matches!(port.role, Role::Rows(_))) {
            Order::Rows
        } else {
            Order::Any
        }
    }
}

//! The type `Job`, and the facts that follow from a job's ports and program.

use super::dataflow::Term;
use super::operand::{Operand, domain_of};
use super::port::Port;
use super::program::Program;
use super::role::{Role, StateRow};
use crate::Result;
use smallvec::SmallVec;

/// How freely the elements may be visited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// Any order will do, so the planner takes the order in which the arrays lie in memory.
    Any,
    /// Each chunk is a run of elements in row-major order.
    RowMajor,
}

/// One call of an engine, as data. A job holds addresses and not borrows, so its arrays must stay
/// borrowed while it runs.
pub(crate) struct Job<'a> {
    /// The name that timelines give the job's program.
    pub name: &'static str,
    /// The shape that is cut into chunks.
    pub domain: Vec<usize>,
    pub ports: Vec<Port>,
    pub program: Program<'a>,
    /// The axes along which the program combines elements. Only a job with an accumulator may be
    /// cut along them.
    pub folded: SmallVec<[usize; 2]>,
    /// Whether the accumulators hold what an earlier job left. If not, they are overwritten.
    pub continues: bool,
}

impl<'a> Job<'a> {
    /// Makes a job over the shape of its outputs, and checks that the operands' shapes fit
    /// together.
    pub fn new(operands: Vec<Operand>, program: Program<'a>) -> Result<Self> {
        Self::over(domain_of(&operands)?, operands, program)
    }

    /// Makes a job whose operands broadcast to `domain`.
    pub fn over(domain: Vec<usize>, operands: Vec<Operand>, program: Program<'a>) -> Result<Self> {
        let ports = operands.into_iter().map(|operand| Port::new(operand, &domain));
        let ports = ports.collect::<Result<_>>()?;
        let name: &'static str = match &program {
            Program::Formula(_) | Program::Strided(_) => "map",
            Program::Kernel(call) => call.kernel.entry,
            Program::Hook(_) => "hook",
        };
        Ok(Self { name, domain, ports, program, folded: SmallVec::new(), continues: false })
    }

    /// Returns the accumulators, each with the number of its port.
    pub fn accumulators(&self) -> impl Iterator<Item = (usize, &Port)> {
        self.ports.iter().enumerate().filter(|(_, port)| matches!(port.role, Role::Accumulator(_)))
    }

    pub fn has_store(&self) -> bool {
        self.ports.iter().any(|port| port.store().is_some())
    }

    pub fn writes_store(&self) -> bool {
        self.ports.iter().any(|port: &Port| port.writes && port.store().is_some())
    }

    pub fn accumulates(&self) -> bool {
        !self.folded.is_empty() && self.accumulators().next().is_some()
    }

    /// Returns the row of states that each lane has in the accumulator, if a lane has several
    /// states.
    pub fn state_row(&self) -> Option<StateRow> {
        self.ports.iter().find_map(|port| match port.role {
            Role::Accumulator(row) => row,
            _ => None,
        })
    }

    pub fn scans(&self) -> bool {
        let terms = self
            .program
            .dataflow()
            .filter(|_| !self.folded.is_empty())
            .map(|dataflow| &dataflow.terms);
        terms.into_iter().flatten().any(|(term, _)| matches!(term, Term::Scan(..)))
    }

    /// Whether any port is a window that reaches along an axis of the domain.
    pub fn has_window_along(&self, axis: usize) -> bool {
        self.ports.iter().any(|port| port.role.reach(self.domain.len() - 1 - axis) > 0)
    }

    /// Returns the size in bytes of the widest element that a chunk holds.
    pub fn widest(&self) -> usize {
        // A port that has one element for a whole lane adds little to a chunk, so it is left out.
        let spans = |port: &Port| {
            self.folded.is_empty() || self.folded.iter().any(|&axis| port.strides[axis] != 0)
        };
        let held = self.ports.iter().filter(|port| port.role.follows_chunks() && spans(port));
        // Without any array, chunks are cut as they would be for `f32`.
        held.map(|port| port.size).max().unwrap_or(size_of::<f32>())
    }

    /// Returns how many elements of the domain share one element of the largest array that a chunk holds.
    pub fn uses_of_element(&self) -> usize {
        if let Program::Strided(kernel) = self.program {
            kernel.uses_of_element(&self.domain)
        } else {
            1
        }
    }

    pub fn order(&self) -> Order {
        if self.program.is_hook() { Order::RowMajor } else { Order::Any }
    }
}

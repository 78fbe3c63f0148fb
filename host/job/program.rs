//! What a job does to each chunk.

use crate::Result;
use crate::backend::{Address, Parameters};
use crate::runtime::device::tracker::Tracker;
use crate::runtime::memory::region::Region;
use ndstream_kernels::__private::Definition;
use ndstream_kernels::builtin::formula::Instruction;
use std::ops::Range;
use std::sync::Arc;

#[allow(clippy::large_enum_variant, reason = "a box would cost an allocation for each job")]
pub(crate) enum Program<'a> {
    /// A recorded closure.
    Formula(Formula),
    /// An `#[elementwise]` kernel.
    Kernel(KernelCall),
    /// The caller's own function, which enqueues whatever it likes.
    Hook(&'a (dyn Fn(HookChunk<'_>) -> Result<()> + Sync)),
}

/// It reads the first `inputs` ports. Its results go, in order, to the ports that are written, or
/// to the accumulator.
pub(crate) struct Formula {
    pub code: Bytecode,
    pub inputs: usize,
    pub float: FloatType,
}

/// A closure, compiled for the formula kernel. It is `pub` only because sealed traits return it.
pub struct Bytecode {
    pub(crate) instructions: Vec<Instruction>,
    /// The kernel's slot that holds each result at the end.
    pub(crate) output_slots: Vec<usize>,
    pub(crate) slots: usize,
}

/// The type that a formula computes in. It is `pub` only because a sealed trait names it.
#[derive(Clone, Copy)]
pub enum FloatType {
    F32,
    F64,
}

/// A launch whose addresses and length are filled in for each chunk.
pub(crate) struct KernelCall {
    pub kernel: Definition,
    /// The elements that one GPU thread handles.
    pub lanes: usize,
    pub parameters: Parameters,
    /// The position of each port among the parameters, and last that of the chunk's length.
    pub positions: Vec<usize>,
}

/// What a hook is told about its chunk.
pub(crate) struct HookChunk<'a> {
    pub tracker: &'a Arc<Tracker>,
    pub number: usize,
    /// The chunk's elements in the whole arrays, counted in row-major order.
    pub elements: Range<usize>,
    /// The device memory that holds the chunk, and the address of each port's part in it.
    pub region: &'a Arc<Region>,
    pub addresses: &'a [Address],
}

impl Program<'_> {
    /// What timelines call it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Formula(_) => "map",
            Self::Kernel(call) => call.kernel.entry,
            Self::Hook(_) => "hook",
        }
    }

    /// The bytes that it needs on the device for the whole job.
    pub fn constants(&self) -> &[u8] {
        match self {
            Self::Formula(formula) => bytemuck::cast_slice(&formula.code.instructions),
            Self::Kernel(_) | Self::Hook(_) => &[],
        }
    }

    /// Whether it is the caller's own function. That gets device slices, so all arrays must pass
    /// through the pipeline's own memory.
    pub fn is_hook(&self) -> bool {
        matches!(self, Self::Hook(_))
    }
}

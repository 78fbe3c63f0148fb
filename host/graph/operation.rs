//! The interface of every operation that is neither elementwise, nor a fold, nor a scan.
//!
//! An operation describes how its arrays lie over its *domain*, as NumPy's generalised ufuncs do.
//! Evaluation may cut the domain into any boxes, and run the operation on each. That is all it takes
//! to work under a budget, on files, on batches and across ranks.
//!
//! | Array | Its axes |
//! |---|---|
//! | an input | the domain's, along any of which it may repeat, and then its core axes |
//! | an output | the domain's, without those that are merged, and then its core axes |
//!
//! A *core axis* belongs to one array, and is never cut: a row that is sorted is one, and so is a table.
//! A *merged axis* is one of the domain's last, along which partial results are combined, as along the
//! inner axis of a matrix product. docs/architecture.md lists the steps of adding one.

use super::bounds::{Bounds, PerAxis};
use crate::Result;
use crate::job::{Formula, Job, Operand, Role, TermId};
use ndstream_kernels::builtin::pieces::Type;
use ndstream_kernels::builtin::pieces::folds::Fold;
use std::hash::Hasher;

/// No method has a default, so that an operation cannot compile with a question unanswered.
pub(crate) trait Operation: Send + Sync {
    /// What `explain` and timelines call the operation.
    fn name(&self) -> &'static str;

    /// How the operation reads its input with this number.
    fn reading(&self, input: usize) -> Reading;

    /// The arrays that the operation writes. One that nothing reads serves as scratch memory: it
    /// counts towards the budget, and lives only while the operation runs.
    fn outputs(&self) -> Vec<Output>;

    /// Where the operation can write its outputs, and whether it merges them along any axes.
    fn writing(&self) -> Writing;

    /// How often a GPU reads each element of an input, in a box of the domain with these `lengths`.
    fn reads_on_gpu(&self, input: usize, lengths: &[usize]) -> usize;

    /// The elements of all jobs that `run` counts as progress, in a box with these `lengths`.
    fn counted_elements(&self, lengths: &[usize]) -> usize;

    /// Whether [`run`](Self::run) touches no array if its runner [is dry](Runner::is_dry), but still hands it the same jobs.
    /// It may then be called with stand-ins for the arrays, as `explain` does.
    fn can_run_dry(&self) -> bool;

    /// Gives `hasher` all of the operation that its jobs depend on, and returns true, if [`run`](Self::run) can be
    /// rehearsed and replayed.
    ///
    /// Such a `run` only starts jobs. If those have constants, they start
    /// with those of the invocation's formula, and nothing else depends on their values.
    fn describe_for_replay(&self, hasher: &mut dyn Hasher) -> bool;

    /// Computes one box of the domain, by handing jobs to `runner`. The box is never empty.
    ///
    /// # Safety
    /// The invocation's operands must be valid memory or stores, which lie where
    /// [`reading`](Self::reading) and [`writing`](Self::writing) allow. They must have the types and
    /// the core axes that the operation was called with, and nothing else may use the outputs.
    unsafe fn run(&self, invocation: Invocation<'_>, runner: &mut dyn Runner) -> Result<()>;
}

/// How an operation reads one of its inputs.
#[derive(Clone, PartialEq, Hash)]
pub(crate) enum Reading {
    /// The input is never stored. The operation gets the formula that computes its elements, and builds
    /// its kernel around that. Such an input has no core axes.
    Fused,
    /// As for `Fused`, but the kernel has a copy of the formula for each of its loads. So only the last few
    /// operations are fused, and what they read is stored. The input may have core axes. The formula's
    /// arrays are streamed, unless they must be loaded `on_device` first.
    AtLoads { on_device: bool },
    /// The input is an array anywhere: on the device, on the host or in a file. The operation's jobs
    /// stream it in the given role, which is `Elements` or a `Window`.
    Streamed(Role),
    /// The input is loaded onto the device first.
    OnDevice,
    /// The input is an array anywhere. For each element of the domain, the operation picks just one
    /// element along the core axes, so loading the input pays only if much of it is picked.
    Picked(Picking),
    /// The input is an array anywhere, which the operation brings to the host. It makes its outputs there too.
    OnHost,
}

impl Reading {
    /// Whether the operation gets a formula in place of an array.
    pub fn is_fused(&self) -> bool {
        matches!(self, Self::Fused | Self::AtLoads { .. })
    }

    /// The order in which the operation picks, if it does.
    pub fn picking(&self) -> Option<Picking> {
        if let Self::Picked(picking) = *self { Some(picking) } else { None }
    }
}

/// The order in which an operation picks along an input's one core axis. It decides how a file is read, and never a result.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(crate) enum Picking {
    /// The operation picks at any indices, which are its next input, and lie along the domain's first axis.
    Scattered,
    /// The same, but the indices are known to go through the array about in order.
    Rising,
    /// The operation goes forwards through so many stretches of the array side by side, and takes each element once.
    Runs(usize),
}

/// Turns the view that an operation picks from back into an array of rows: its core axis, which is last, takes the
/// place of the indices' axis.
pub(crate) fn picked_rows(mut view: Operand) -> Operand {
    view.shape.swap_remove(0);
    view.strides.swap_remove(0);
    view
}

/// Where an operation can write its outputs.
#[derive(Clone, Copy)]
pub(crate) enum Writing {
    /// The operation's jobs stream the outputs to wherever they are, which may be the host or a file.
    Anywhere,
    /// The outputs must be on the device.
    OnDevice,
    /// The outputs must be on the device, and are combined along the domain's last `axes`. The results
    /// for two parts of those axes are merged by the one of `folds` that takes the output's type.
    Merged { axes: usize, folds: &'static [Fold] },
}

impl Writing {
    /// The number of the domain's last axes along which the outputs are merged.
    pub fn merged_axes(self) -> usize {
        match self {
            Self::Anywhere | Self::OnDevice => 0,
            Self::Merged { axes, .. } => axes,
        }
    }
}

/// One array that an operation writes.
#[derive(Clone, Hash)]
pub(crate) struct Output {
    pub dtype: Type,
    /// The lengths of its core axes.
    pub core: PerAxis<usize>,
    /// Whether its axes should lie in memory in the order that the inputs have. If not, it is row-major.
    pub follows_inputs: bool,
    /// Whether elementwise work on the output can be fused in as an *epilogue*. The operation then gets the
    /// whole of its merged axes, and streams the epilogue's arrays and its result wherever they are.
    pub takes_epilogue: bool,
    /// The epilogue may end in a fold along one of this many last axes. The operation then accumulates its states.
    pub foldable_axes: usize,
}

impl Output {
    /// A row-major output without core axes.
    pub fn plain(dtype: Type) -> Self {
        Self {
            dtype,
            core: PerAxis::new(),
            follows_inputs: false,
            takes_epilogue: false,
            foldable_axes: 0,
        }
    }
}

/// The arguments for running an operation on one box of its domain.
///
/// An operand has the axes of the box, and then its array's core axes. Its stride is 0 along an axis
/// of the box that the array does not have.
pub(crate) struct Invocation<'a> {
    /// The box, in the indices of the whole domain.
    pub bounds: &'a Bounds,
    /// Whether the outputs hold results for earlier parts of the `folded` axes. If so, the operation
    /// must merge its results with those, instead of overwriting them.
    pub continues: bool,
    /// The axes of the domain that are merged, after the one along which the epilogue folds, if it does.
    pub folded: &'a [usize],
    /// The formula whose results are the fused inputs, in order.
    pub formula: Formula,
    /// If an epilogue has been fused in, the formula's term that is written in place of the output. In the
    /// formula, `Term::Argument` stands for the operation's own result.
    pub epilogue: Option<TermId>,
    /// The arrays that the formula reads, by the numbers of its ports.
    pub formula_inputs: Vec<Operand>,
    /// The inputs that are not fused, in order.
    pub inputs: Vec<Operand>,
    pub outputs: Vec<Operand>,
}

impl Invocation<'_> {
    /// The length of the box along each axis.
    pub fn lengths(&self) -> Vec<usize> {
        self.bounds.iter().map(ExactSizeIterator::len).collect()
    }
}

/// The evaluation, as a running operation sees it. Jobs take effect in the order of the calls.
pub(crate) trait Runner {
    /// Whether an array in host memory must cross a link before a kernel can read it.
    fn has_link(&self) -> bool;

    /// The compute capability for which kernels are to be chosen, if the device is a GPU.
    fn capability(&self) -> Option<(u32, u32)>;

    /// The most bytes of host memory that a job may use for staging.
    fn staging_bytes(&self) -> usize;

    /// Whether this runner only plans its jobs, and so touches none of their memory.
    fn is_dry(&self) -> bool {
        false
    }

    /// Runs `job`, and counts its elements as progress.
    ///
    /// # Safety
    /// The job's ports must be what its program expects. Unless the runner is dry, those in host memory must be valid
    /// until this returns, and those on the device must carry their `Access`, which keeps the memory alive.
    unsafe fn execute(&mut self, job: Job<'_>) -> Result<()>;

    /// Runs a job that only prepares for another, and so does not count as progress.
    ///
    /// # Safety
    /// The job must meet the conditions of [`execute`](Self::execute).
    unsafe fn execute_uncounted(&mut self, job: Job<'_>) -> Result<()>;
}

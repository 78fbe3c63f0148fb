//! Runs a closure on the CPU, a block of elements at a time.
//!
//! Each piece's loop runs over the whole block before the next begins. So the loops are vectorised,
//! their calls cost little, and the values between them stay in the core's cache.
//!
//! A *block* here is a run of elements, not CUDA's block of threads. A *term* is one node of the
//! closure's expression graph, which is its *dataflow*.

use super::access::{ElementBlock, LaunchWords, copy, count, dense, is_dense, store};
use super::axes::Axes;
use super::block_plan::BlockPlan;
use super::prefetch::Prefetcher;
use super::steps::{Action, BlockStep, States};
use super::workspace::{CacheLine, Workspace};
use crate::codegen::parameters::{self, ParameterLayout};
use crate::codegen::variant::KernelVariant;
use crate::job::{Dataflow, FoldId};
use ndstream_kernels::__private::{Definition, Origin, Parameters};
use ndstream_kernels::builtin::pieces::{BinsBlock, FoldBlock, MAX_OPERANDS, Rectangle, Type};
use ndstream_kernels::builtin::prefetch::Upcoming;
use smallvec::SmallVec;
use std::ptr::null_mut;

/// The CPU device's kernel for any elementwise dataflow. Its parameters name a [`BlockRunner`].
pub(crate) static BLOCKS_KERNEL: Definition = Definition {
    ptx: "",
    entry: "closure",
    on_cpu: Some(run),
    block: None,
    origin: Origin::Foreign,
};

/// A dataflow, and the means to read the words of its launches.
pub(crate) struct BlockRunner<'a> {
    dataflow: Dataflow,
    constants: &'a [u64],
    pub variant: KernelVariant,
    layout: ParameterLayout,
}

/// The state of one launch.
struct Progress<'a> {
    launch: &'a LaunchWords<'a>,
    plan: &'a BlockPlan<'a>,
    workspace: Workspace,
    /// Where each step's value lies.
    values: Vec<Rectangle>,
    prefetcher: Prefetcher,
}

impl<'a> BlockRunner<'a> {
    /// If a result is a fold, its port holds the fold's states. So does the port of the last result
    /// that names a scan.
    pub fn new(dataflow: Dataflow, constants: &'a [u64], variant: KernelVariant) -> Self {
        Self { dataflow, constants, layout: ParameterLayout::new(&variant), variant }
    }

    /// # Safety
    /// `words` must describe valid memory, of which nothing else uses what the closure writes.
    pub unsafe fn run(&self, words: &[u64]) {
        let launch: &LaunchWords<'_> =
            &LaunchWords { words, layout: &self.layout, variant: &self.variant };
        let plan: &BlockPlan<'_> = &BlockPlan::new(&self.dataflow, self.constants, launch);
        let capacity: usize = (plan.shape[0] * plan.shape[1]).next_multiple_of(64);
        let mut memory: Vec<CacheLine> = CacheLine::room_for(plan.bytes * capacity);
        let mut progress: Progress<'_> = Progress {
            launch,
            plan,
            workspace: Workspace { first: memory.as_mut_ptr().cast(), capacity },
            values: vec![repeated(null_mut()); plan.steps.len()],
            prefetcher: Prefetcher::new(plan, launch),
        };
        let timing = |step: &BlockStep<'_>| (plan.outdated_along(step), plan.is_long(step));
        let timings: Vec<(Option<Axes>, bool)> = plan.steps.iter().map(timing).collect();
        launch.for_each_block(plan.shape, |block: &ElementBlock<'_>, moved: Option<Axes>| {
            progress.prefetcher.start(block);
            for (id, (step, &(outdated_along, is_long))) in
                plan.steps.iter().zip(&timings).enumerate()
            {
                if moved.zip(outdated_along).is_some_and(|(moved, axes)| !moved.meets(axes)) {
                    continue;
                }
                if is_long && !matches!(step.action, Action::Fold(..)) {
                    progress.prefetcher.fetch_share(block.len());
                }
                // SAFETY: the words describe valid arrays, and the block lies inside them. Each
                // operand has been computed for this block, or is the same as for the one before.
                progress.values[id] = unsafe { progress.take(step, block) };
            }
        });
    }
}

impl Progress<'_> {
    /// Takes one step, and returns where its value lies.
    ///
    /// # Safety
    /// The launch must describe valid memory that contains `block`, and the step's operands be up to date.
    #[inline(always)]
    unsafe fn take(&mut self, step: &BlockStep<'_>, block: &ElementBlock<'_>) -> Rectangle {
        let (shape, size): ([usize; 2], usize) = (step.axes.shape_in(block.shape), step.size);
        let own: Rectangle = dense(step.buffer.address(self.workspace), shape, size);
        let operand = |number: usize| self.values[step.operands[number]];
        // SAFETY: each buffer has room for the largest block, and is not used for another step until its
        // value's last use is past. Every operand has the type that its user takes, as the tape has checked.
        // Those of a piece or a loop have been spread to its own shape, and so have no gaps.
        unsafe {
            match step.action {
                Action::Constant(words) => return repeated(words.as_ptr().cast_mut().cast()),
                Action::Identity(fold) => fill_with_identity(fold, own, shape),
                Action::View(port) => return block.in_port(port),
                Action::Load { port, in_place } => {
                    let from: Rectangle = block.in_port(port);
                    if in_place && is_dense(from, shape, size) {
                        return Rectangle { first: from.first, ..own };
                    }
                    copy(from, own, shape, size);
                }
                Action::LoadNeighbours(read, ref steps) => {
                    let outside: Option<*const u8> =
                        read.outside.map(|_| operand(0).first.cast_const());
                    let first: *const u8 =
                        self.launch.load_neighbours(block, read, steps, outside, size, own.first);
                    return Rectangle { first: first.cast_mut(), ..own };
                }
                Action::Count(port) => count(block.in_port(port), own.first.cast(), shape),
                Action::Spread => return self.spread(step, block),
                Action::Apply { piece, port } => {
                    let in_port: Option<Rectangle> = port.map(|port: usize| block.in_port(port));
                    let to: Rectangle =
                        in_port.filter(|&to: &Rectangle| is_dense(to, shape, size)).unwrap_or(own);
                    let mut operands: [*const u8; MAX_OPERANDS] = [std::ptr::null(); MAX_OPERANDS];
                    for (address, &id) in operands.iter_mut().zip(&step.operands) {
                        *address = self.values[id].first;
                    }
                    (piece.on_cpu)(shape[0] * shape[1], &operands, to.first);
                    return Rectangle { first: to.first, ..own };
                }
                Action::Loop(ref runner) => {
                    let operands: SmallVec<[*const u8; 16]> = (0..step.operands.len())
                        .map(|number: usize| operand(number).first.cast_const())
                        .collect();
                    runner.run(shape[0] * shape[1], &operands, self.workspace);
                }
                Action::LoopResult => {}
                Action::Fold(run, states) => {
                    let (values, others) = (operand(0), operand(step.operands.len() - 1));
                    let (states, before): (Rectangle, *mut u8) = match states {
                        States::InPort(port) => (block.in_port(port), null_mut()),
                        States::Scanned(port) => (block.in_port(port), own.first),
                        States::OfRows(fold) => {
                            fill_with_identity(fold, own, shape);
                            (own, null_mut())
                        }
                    };
                    let upcoming: Upcoming = self
                        .prefetcher
                        .take_share(block.len())
                        .unwrap_or(Upcoming { first: values.first, pace: 0 });
                    // Rows that follow each other and share one state make one long row, which vectorises.
                    let is_one_row: bool = block.shape[1] > 1
                        && [values, others]
                            .iter()
                            .all(|own: &Rectangle| own.down == block.shape[1] as isize * own.along)
                        && [states.along, states.down] == [0, 0];
                    let [rows, width]: [usize; 2] =
                        if is_one_row { [1, block.len()] } else { block.shape };
                    run(&FoldBlock { width, rows, values, others, states, before, upcoming });
                }
                Action::AddToBins(port, dtype) => {
                    let bins: BinsBlock = self.launch.bins(block, port, operand(0));
                    match (step.operands.len(), dtype) {
                        (1, _) => bins.count(),
                        (_, Type::U64) => bins.add_integers(operand(1)),
                        _ => bins.add_floats(operand(1)),
                    }
                }
                Action::CountInBins(port, bins) => {
                    self.launch.bins(block, port, operand(0)).count_in(bins)
                }
                // A result may have been computed in its place.
                Action::Store(port) if block.in_port(port).first == operand(0).first => {}
                Action::Store(port) => {
                    let axes: Axes = self.plan.steps[step.operands[0]].axes;
                    store(operand(0), block.in_port(port), axes.shape_in(block.shape), size);
                }
            }
        }
        own
    }

    /// # Safety
    /// The step's operand must be up to date.
    unsafe fn spread(&self, step: &BlockStep<'_>, block: &ElementBlock<'_>) -> Rectangle {
        let (from, axes): (Rectangle, Axes) =
            (self.values[step.operands[0]], self.plan.steps[step.operands[0]].axes);
        let first: *mut u8 = step.buffer.address(self.workspace);
        // Later blocks use these copies too, and may be larger than this one along the new axes.
        let largest: [usize; 2] = match (axes.meets(Axes::ROWS), axes.meets(Axes::COLUMNS)) {
            (true, _) => block.shape,
            (false, true) => [self.plan.shape[0], block.shape[1]],
            (false, false) => self.plan.shape,
        };
        let shape: [usize; 2] = step.axes.shape_in(largest);
        if shape == axes.shape_in(largest) && !axes.meets(Axes::ROWS) {
            return from;
        }
        let to: Rectangle = dense(first, shape, step.size);
        // SAFETY: the operand has a stride of 0 along the new axes, and the buffer has room for the largest block.
        unsafe { copy(from, to, shape, step.size) };
        to
    }
}

/// The rectangle all of whose elements are the one at `first`.
fn repeated(first: *mut u8) -> Rectangle {
    Rectangle { first, along: 0, down: 0 }
}

/// # Safety
/// `states` must be writable, and have this `shape` and the type of the fold's states.
unsafe fn fill_with_identity(fold: FoldId, states: Rectangle, shape: [usize; 2]) {
    let mut identity: [u64; Type::MOST_WORDS] = (fold.identity)();
    // SAFETY: the words hold one state, which is all that is read.
    unsafe { copy(repeated(identity.as_mut_ptr().cast()), states, shape, fold.step.result.size()) }
}

/// # Safety
/// The parameter must be words that `Compiled::enqueue` made, whose runner and arrays are still
/// alive.
unsafe fn run(parameters: Parameters<'_>) {
    let words: *const u64 = parameters.values[0].cast();
    // SAFETY: the address word names a live runner, and the words have that runner's layout.
    unsafe {
        let blocks = &*(*words.add(parameters::ADDRESS) as *const BlockRunner<'_>);
        blocks.run(std::slice::from_raw_parts(words, blocks.layout.words));
    }
}

//! Gives the steps of a launch their buffers, and chooses the shape of its blocks.

use super::access::LaunchWords;
use super::axes::Axes;
use super::steps::{Action, BlockStep, States, StepId, steps_for};
use super::workspace::TermBuffer;
use crate::job::Dataflow;

/// All that a block reads and writes should fit in the first-level cache, within these lengths.
const CACHE_BYTES: usize = 28 << 10;
const BLOCK_LENGTHS: (usize, usize) = (128, 1024);
/// A fold ends each row with a sum across its vectors, and prefetches as it goes. So a block in which
/// only folds go over all elements may have this many.
const LONGEST_FOR_FOLDS: usize = 4096;
/// A core stalls if it prefetches much more than this many bytes at once, as each long step does with its share of the
/// next block. So a light closure gets short blocks.
const MOST_PREFETCHED: usize = 2 << 10;
/// A loop's elements stop one by one, and its calls would soon have too few. So a block with a loop
/// may take this many times the bytes.
const MORE_FOR_LOOPS: usize = 4;
/// With a transposed array, a block is this wide, so that the block uses whole cache lines of the
/// transposed array too.
const NARROW: usize = 32;
/// If each column has a state, a block has at least this many rows, which share the loads of the states.
const ROWS_FOR_COLUMN_FOLDS: usize = 8;
/// In rows that are shorter than this, the values for each row take a good part of the cache too.
const SHORT_ROW: usize = 8;

pub(super) struct BlockPlan<'a> {
    pub steps: Vec<BlockStep<'a>>,
    /// The rows and the columns of the largest block.
    pub shape: [usize; 2],
    /// The bytes of all buffers, for each element that they have room for.
    pub bytes: usize,
    /// The axes along which a block of this launch can have several elements.
    spanned: Axes,
}

impl<'a> BlockPlan<'a> {
    pub fn new(dataflow: &'a Dataflow, constants: &'a [u64], launch: &'a LaunchWords<'a>) -> Self {
        let mut bytes: usize = 0;
        let steps: Vec<BlockStep<'a>> = steps_for(dataflow, constants, launch, &mut bytes);
        let spanned: Axes = launch.long_axes() & Axes::IN_BLOCK;
        let mut plan: Self = Self { steps, shape: [1, 1], bytes, spanned };
        let cached_bytes: usize = bytes + plan.assign_buffers(launch.length(0) < SHORT_ROW);
        let room: usize = CACHE_BYTES * if bytes == 0 { 1 } else { MORE_FOR_LOOPS };
        let mut long_steps = plan.steps.iter().filter(|step: &&BlockStep<'_>| plan.is_long(step));
        let only_folds: bool =
            long_steps.all(|step: &BlockStep<'_>| matches!(step.action, Action::Fold(..)));
        let longest: usize = match only_folds {
            true => LONGEST_FOR_FOLDS,
            false => plan.longest_to_prefetch(launch).clamp(2 * BLOCK_LENGTHS.0, BLOCK_LENGTHS.1),
        };
        let len: usize = (room / cached_bytes.max(1)).clamp(BLOCK_LENGTHS.0, longest);
        plan.shape = plan.shape_for(len - len % BLOCK_LENGTHS.0, launch);
        plan
    }

    /// The most elements in a block whose steps each prefetch little. It limits only plain work on contiguous arrays.
    fn longest_to_prefetch(&self, launch: &LaunchWords<'_>) -> usize {
        let (mut streamed_bytes, mut long_steps): (usize, usize) = (0, 0);
        for step in &self.steps {
            match step.action {
                Action::Load { .. } | Action::Store(_) if !self.fills_block(step) => {}
                Action::Load { port, .. } | Action::Store(port)
                    if launch.stride(port, 0) == step.size as isize =>
                {
                    streamed_bytes += step.size
                }
                Action::Constant(_) | Action::Count(_) | Action::Spread | Action::Apply { .. } => {
                    long_steps += usize::from(self.is_long(step))
                }
                _ => return usize::MAX,
            }
        }
        (MOST_PREFETCHED * long_steps).checked_div(streamed_bytes).unwrap_or(usize::MAX)
    }

    /// Whether the step's value has an element for each of a block's.
    fn fills_block(&self, step: &BlockStep<'_>) -> bool {
        step.axes & Axes::IN_BLOCK == self.spanned
    }

    /// Whether the step computes something for all elements of every block, and so has time to prefetch.
    pub fn is_long(&self, step: &BlockStep<'_>) -> bool {
        match step.action {
            Action::Fold(..) | Action::AddToBins(..) => true,
            Action::Apply { .. } | Action::Loop(_) | Action::Spread => {
                self.outdated_along(step).is_none()
            }
            _ => false,
        }
    }

    /// The axes along which a move to another block outdates the step's value, or `None` if every
    /// block must take the step.
    pub fn outdated_along(&self, step: &BlockStep<'_>) -> Option<Axes> {
        match step.action {
            // The copies of a single element, or of a single row, serve blocks of any height.
            Action::Spread => Some(self.steps[step.operands[0]].axes)
                .filter(|axes: &Axes| !axes.meets(Axes::ROWS)),
            _ => (!self.fills_block(step)).then_some(step.axes),
        }
    }

    /// Returns the bytes that a block keeps in the cache for each of its elements.
    fn assign_buffers(&mut self, has_short_rows: bool) -> usize {
        let mut last_use: Vec<StepId> = vec![StepId::MAX; self.steps.len()];
        for (id, step) in self.steps.iter().enumerate() {
            step.operands.iter().for_each(|&operand: &StepId| last_use[operand] = id);
        }
        let (mut free, mut cached_bytes): (Vec<TermBuffer>, usize) = (Vec::new(), 0);
        let mut is_reusable: Vec<bool> = vec![false; self.steps.len()];
        for id in 0..self.steps.len() {
            let step: &BlockStep<'_> = &self.steps[id];
            let (size, is_kept): (usize, bool) = (step.size, self.outdated_along(step).is_some());
            let is_large: bool =
                self.fills_block(step) || (has_short_rows && step.axes.meets(Axes::ROWS));
            let mut count_in_cache = || cached_bytes += if is_large { size } else { 0 };
            match step.action {
                Action::View(_) => count_in_cache(),
                Action::Constant(_)
                | Action::Loop(_)
                | Action::LoopResult
                | Action::Fold(_, States::InPort(_))
                | Action::AddToBins(..)
                | Action::CountInBins(..)
                | Action::Store(_) => {}
                _ => {
                    is_reusable[id] = !is_kept;
                    let suits = |buffer: &TermBuffer| buffer.size == size && !is_kept;
                    self.steps[id].buffer = match free.iter().rposition(suits) {
                        Some(position) => free.remove(position),
                        None => {
                            count_in_cache();
                            TermBuffer::allocate(&mut self.bytes, size)
                        }
                    };
                }
            }
            // Operands are freed only now, as a loop whose result overlaps them is not vectorised.
            for &operand in &self.steps[id].operands {
                if last_use[operand] == id && std::mem::take(&mut is_reusable[operand]) {
                    free.push(self.steps[operand].buffer);
                }
            }
        }
        cached_bytes
    }

    /// The rows and the columns of a block of about `len` elements.
    fn shape_for(&self, len: usize, launch: &LaunchWords<'_>) -> [usize; 2] {
        let (columns, rows): (usize, usize) = (launch.length(0), launch.length(1));
        let strides =
            |port: usize| [0, 1].map(|axis: usize| launch.stride(port, axis).unsigned_abs());
        let is_transposed =
            |port: usize| matches!(strides(port), [along, down @ (1..)] if down < along);
        let widest = |step: &BlockStep<'_>| match step.action {
            _ if rows == 1 => len,
            Action::Load { port, .. } | Action::Store(port) if is_transposed(port) => NARROW,
            Action::LoadNeighbours(read, _) if is_transposed(read.port) => NARROW,
            Action::Fold(_, States::InPort(port)) if matches!(strides(port), [(1..), 0]) => {
                (len / ROWS_FOR_COLUMN_FOLDS).max(BLOCK_LENGTHS.0)
            }
            _ => len,
        };
        let folds_rows =
            |step: &BlockStep<'_>| matches!(step.action, Action::Fold(_, States::OfRows(_)));
        let width: usize = match self.steps.iter().any(folds_rows) {
            true => columns,
            false => self.steps.iter().map(widest).fold(columns, usize::min),
        };
        // The loops for folds take rows in groups of a power of two.
        [(1 << (len / width).max(1).ilog2()).min(rows), width]
    }
}

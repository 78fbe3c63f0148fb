//! Turns a dataflow into the steps that each block of one launch takes.
//!
//! The launch's strides tell along which axes each term changes, and a term is computed only along
//! those. So a mean for each row has one element for each row of a block, and a row of weights is
//! loaded once for all blocks. A term is *spread* over further axes only for an operation that needs
//! it beside a term which changes along them.

use super::access::LaunchWords;
use super::axes::Axes;
use super::fused_loops::{FoldLoop, equal_bins};
use super::while_loop::LoopRunner;
use super::workspace::TermBuffer;
use crate::codegen::variant::PortVariant;
use crate::job::{Dataflow, FoldId, Read, Term, TermId};
use ndstream_kernels::builtin::pieces::{EqualBins, FoldBlock, Piece, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A step's position in its list. It also names the value that the step gives.
pub(super) type StepId = usize;

pub(super) struct BlockStep<'a> {
    pub action: Action<'a>,
    pub operands: SmallVec<[StepId; 5]>,
    /// The axes along which the step's value changes.
    pub axes: Axes,
    /// The bytes of one of the value's elements.
    pub size: usize,
    /// The buffer for the value, which the steps of a loop's results have from the start.
    pub buffer: TermBuffer,
}

pub(super) enum Action<'a> {
    /// Gives the one element that lies in these words.
    Constant(&'a [u64]),
    /// Gives the state of a fold before any value.
    Identity(FoldId),
    /// Gives a port's elements without gaps. If they lie so already, it may leave them `in_place`.
    Load {
        port: usize,
        in_place: bool,
    },
    /// Gives the neighbours that lie so many steps away along the chunk's axes.
    LoadNeighbours(&'a Read, Vec<isize>),
    /// Gives a port's elements where they lie, for a loop that follows strides.
    View(usize),
    /// Gives the numbers of an index port.
    Count(usize),
    /// Repeats its operand along further axes.
    Spread,
    /// Applies a piece. If the block is contiguous in the `port`, the results go straight there.
    Apply {
        piece: &'static Piece,
        port: Option<usize>,
    },
    Loop(Box<LoopRunner>),
    /// Gives a result that a loop has left in this step's buffer.
    LoopResult,
    /// Runs a fold's loop.
    Fold(unsafe fn(&FoldBlock), States),
    /// Adds to the bins in a port. The operands are the labels, and the values if there are any.
    AddToBins(usize, Type),
    /// Counts the elements of its operand in the bins in a port.
    CountInBins(usize, EqualBins),
    Store(usize),
}

/// Where a fold keeps its states.
#[derive(Clone, Copy)]
pub(super) enum States {
    InPort(usize),
    /// The states are in this port, and the step gives the one before each element.
    Scanned(usize),
    /// The step gives a state for each row, which starts as this fold's identity.
    OfRows(FoldId),
}

/// The list of steps while it grows.
struct StepList<'a> {
    dataflow: &'a Dataflow,
    constants: &'a [u64],
    launch: &'a LaunchWords<'a>,
    steps: Vec<BlockStep<'a>>,
    /// The step of each term that has one.
    of_term: Vec<StepId>,
    /// The steps that several terms may share.
    spreads: FxHashMap<(StepId, Axes), StepId>,
    views: FxHashMap<usize, StepId>,
    equal_constants: FxHashMap<(&'a [u64], usize), StepId>,
}

/// The steps in their order. The buffers of loops are added to a workspace that has `bytes` for each
/// element so far.
///
/// If a result is a fold or a scan, its port holds the states. Of several results that name one scan,
/// only the last is meant so.
pub(super) fn steps_for<'a>(
    dataflow: &'a Dataflow,
    constants: &'a [u64],
    launch: &'a LaunchWords<'a>,
    bytes: &mut usize,
) -> Vec<BlockStep<'a>> {
    let mut list: StepList<'a> = StepList {
        dataflow,
        constants,
        launch,
        steps: Vec::with_capacity(2 * dataflow.terms.len()),
        of_term: vec![StepId::MAX; dataflow.terms.len()],
        spreads: FxHashMap::default(),
        views: FxHashMap::default(),
        equal_constants: FxHashMap::default(),
    };
    for (id, is_needed) in list.needed_terms().into_iter().enumerate() {
        if is_needed && !is_sink(&dataflow.terms[id].0) {
            list.of_term[id] = list.add_term(id, bytes);
        }
    }
    // The results come last, so that an array which is updated in place has been read by then.
    (0..dataflow.results.len()).for_each(|number: usize| list.add_result(number));
    list.steps
}

/// Whether the term only updates a port, and has no value.
fn is_sink(term: &Term) -> bool {
    matches!(term, Term::Fold(..)) || term.scatters()
}

impl<'a> StepList<'a> {
    /// Whether each term must be computed. One that a fused loop computes or reads by itself need not be.
    fn needed_terms(&self) -> Vec<bool> {
        let mut is_needed: Vec<bool> = vec![false; self.dataflow.terms.len()];
        self.dataflow.results.iter().for_each(|&(term, _)| is_needed[term] = true);
        for (id, (term, _)) in self.dataflow.terms.iter().enumerate().rev() {
            if !is_needed[id] {
                continue;
            }
            match self.operands_with_strides(term) {
                Some(operands) => {
                    let computed = operands
                        .into_iter()
                        .flatten()
                        .filter(|&k: &TermId| self.viewed_port(k).is_none());
                    computed.for_each(|operand: TermId| is_needed[operand] = true)
                }
                None => {
                    term.operands().iter().for_each(|&operand: &TermId| is_needed[operand] = true)
                }
            }
        }
        is_needed
    }

    /// The terms that the loop for `term` takes, if that loop follows their strides.
    fn operands_with_strides(&self, term: &Term) -> Option<[Option<TermId>; 2]> {
        if let Term::Count(labels) = *term {
            return Some([Some(equal_bins(self.dataflow, self.constants, labels)?.0), None]);
        }
        let FoldLoop { values, others, .. } = self.fold_loop(term)?;
        // Only the loop for ranks knows an index port, whose addresses are its values.
        let is_index = |id: TermId| matches!(self.dataflow.terms[id].0, Term::Index { .. });
        Some([Some(values), others.filter(|&id: &TermId| !is_index(id))])
    }

    fn fold_loop(&self, term: &Term) -> Option<FoldLoop> {
        match *term {
            Term::Fold(fold, values) | Term::RowFold(fold, values) => {
                Some(FoldLoop::fused(self.dataflow, fold, values))
            }
            Term::Scan(fold, [_, values]) => Some(FoldLoop::plain(fold, values)),
            _ => None,
        }
    }

    /// The port of a term that only reads one, if its rows have no gaps and nothing overwrites them.
    fn viewed_port(&self, id: TermId) -> Option<usize> {
        let (Term::Read(Read { port, .. }), dtype) = self.dataflow.terms[id] else { return None };
        let is_plain: bool = matches!(self.launch.variant.ports[port], PortVariant::Elements(_));
        let has_no_gaps: bool = self.launch.stride(port, 0) == dtype.size() as isize;
        (is_plain && has_no_gaps && !self.is_written(port)).then_some(port)
    }

    fn is_written(&self, port: usize) -> bool {
        self.dataflow.results.iter().any(|&(_, written)| written == port)
    }

    /// The position of the last result that names the term `id`.
    fn last_result_of(&self, id: TermId) -> Option<usize> {
        self.dataflow.results.iter().rposition(|&(term, _)| term == id)
    }

    fn push(&mut self, action: Action<'a>, operands: &[StepId], axes: Axes, size: usize) -> StepId {
        let buffer: TermBuffer = TermBuffer::default();
        self.steps.push(BlockStep { action, operands: operands.into(), axes, size, buffer });
        self.steps.len() - 1
    }

    /// The step that gives the value of `step` along at least those of the `axes` that a block spans.
    fn spread(&mut self, step: StepId, axes: Axes) -> StepId {
        let BlockStep { axes: own, size, .. } = self.steps[step];
        let axes: Axes = own | (axes & Axes::IN_BLOCK);
        if axes == own {
            return step;
        }
        if !self.spreads.contains_key(&(step, axes)) {
            let spread: StepId = self.push(Action::Spread, &[step], axes, size);
            self.spreads.insert((step, axes), spread);
        }
        self.spreads[&(step, axes)]
    }

    /// The steps of `terms`, all spread over the same axes, and the axes along which any of them changes.
    fn spread_alike(&mut self, terms: &[TermId]) -> (SmallVec<[StepId; 5]>, Axes) {
        let axes_of = |&term: &TermId| self.steps[self.of_term[term]].axes;
        let axes: Axes =
            terms.iter().map(axes_of).fold(Axes::NONE, |all: Axes, own: Axes| all | own);
        (terms.iter().map(|&term: &TermId| self.spread(self.of_term[term], axes)).collect(), axes)
    }

    fn view(&mut self, port: usize, size: usize) -> StepId {
        if !self.views.contains_key(&port) {
            let view: StepId = self.push(Action::View(port), &[], self.launch.axes_of(port), size);
            self.views.insert(port, view);
        }
        self.views[&port]
    }

    /// The step of a term, for a loop that follows strides.
    fn viewed_or_computed(&mut self, id: TermId) -> StepId {
        match self.viewed_port(id) {
            Some(port) => self.view(port, self.dataflow.type_of(id).size()),
            None => self.of_term[id],
        }
    }

    fn constant(&mut self, words: &'a [u64], size: usize) -> StepId {
        let bits: &[u64] = &words[..size.div_ceil(size_of::<u64>())];
        if !self.equal_constants.contains_key(&(bits, size)) {
            let constant: StepId = self.push(Action::Constant(bits), &[], Axes::NONE, size);
            self.equal_constants.insert((bits, size), constant);
        }
        self.equal_constants[&(bits, size)]
    }

    /// Adds the step of a term that has a value, after any that prepare its operands.
    fn add_term(&mut self, id: TermId, bytes: &mut usize) -> StepId {
        let (dataflow, launch): (&'a Dataflow, &'a LaunchWords<'a>) = (self.dataflow, self.launch);
        let (term, size): (&'a Term, usize) = (&dataflow.terms[id].0, dataflow.type_of(id).size());
        match *term {
            Term::Constant(word) => self.constant(&self.constants[word..], size),
            Term::Table { port, field } => {
                self.constant(&launch.words[launch.layout.table(port, field)..], size)
            }
            Term::Identity(fold) => self.push(Action::Identity(fold), &[], Axes::NONE, size),
            Term::Read(ref read) if launch.variant.ports[read.port].is_window() => {
                let outside: Option<StepId> =
                    read.outside.map(|constant: TermId| self.of_term[constant]);
                let action: Action<'a> =
                    Action::LoadNeighbours(read, launch.variant.steps(&read.steps));
                self.push(action, outside.as_slice(), launch.long_axes(), size)
            }
            Term::Read(Read { port, .. }) => {
                let action: Action<'a> = Action::Load { port, in_place: !self.is_written(port) };
                self.push(action, &[], launch.axes_of(port), size)
            }
            Term::Index { port } => self.push(Action::Count(port), &[], launch.axes_of(port), size),
            Term::Apply { piece, .. } => {
                let (operands, axes): (SmallVec<[StepId; 5]>, Axes) =
                    self.spread_alike(term.operands());
                // The old values of an array that is also read may yet be needed.
                let is_only_written =
                    |&port: &usize| dataflow.reads().all(|(_, read)| read.port != port);
                let port: Option<usize> =
                    (self.last_result_of(id).map(|number: usize| dataflow.results[number].1))
                        .filter(|&port: &usize| launch.axes_of(port) == axes)
                        .filter(is_only_written);
                self.push(Action::Apply { piece: piece.0, port }, &operands, axes, size)
            }
            Term::Loop(ref body, ref operands) => {
                let (operands, axes): (SmallVec<[StepId; 5]>, Axes) = self.spread_alike(operands);
                self.push(Action::Loop(Box::new(LoopRunner::new(body, bytes))), &operands, axes, 0)
            }
            Term::LoopResult(source, number) => {
                let source: &BlockStep<'a> = &self.steps[self.of_term[source]];
                let Action::Loop(runner) = &source.action else {
                    unreachable!("the term is a loop")
                };
                let (buffer, axes): (TermBuffer, Axes) = (runner.results[number], source.axes);
                let step: StepId = self.push(Action::LoopResult, &[], axes, size);
                self.steps[step].buffer = buffer;
                step
            }
            Term::Scan(..) => {
                let result: usize =
                    self.last_result_of(id).expect("a scan has a port for its states");
                self.add_fold(id, States::Scanned(dataflow.results[result].1), launch.long_axes())
            }
            Term::RowFold(fold, _) => self.add_fold(
                id,
                States::OfRows(fold),
                launch.long_axes() & (Axes::ROWS | Axes::PLANES),
            ),
            _ => unreachable!("a job has no other term with a value"),
        }
    }

    fn add_fold(&mut self, id: TermId, states: States, axes: Axes) -> StepId {
        let (term, dtype): &(Term, Type) = &self.dataflow.terms[id];
        let FoldLoop { run, values, others } = self.fold_loop(term).expect("the term folds");
        let mut operands: SmallVec<[StepId; 2]> =
            SmallVec::from_slice(&[self.viewed_or_computed(values)]);
        match others.map(|id: TermId| (id, &self.dataflow.terms[id].0)) {
            Some((_, &Term::Index { port })) => operands.push(self.view(port, 0)),
            Some((factor, _)) => {
                // Only the second factor may be the same all along a row.
                operands.push(self.viewed_or_computed(factor));
                operands.sort_by_key(|&step: &StepId| !self.steps[step].axes.meets(Axes::COLUMNS));
            }
            None => {}
        }
        operands[0] = self.spread(operands[0], self.launch.long_axes() & Axes::COLUMNS);
        self.push(Action::Fold(run, states), &operands, axes, dtype.size())
    }

    fn add_result(&mut self, number: usize) {
        let (id, port): (TermId, usize) = self.dataflow.results[number];
        let (&(ref term, dtype), all): (&(Term, Type), Axes) =
            (&self.dataflow.terms[id], self.launch.long_axes());
        match *term {
            Term::Scan(..) if self.last_result_of(id) == Some(number) => {}
            Term::Fold(..) => _ = self.add_fold(id, States::InPort(port), all),
            Term::Count(labels) => match equal_bins(self.dataflow, self.constants, labels) {
                Some((elements, bins)) => {
                    let elements: StepId = self.viewed_or_computed(elements);
                    let elements: StepId = self.spread(elements, all & Axes::COLUMNS);
                    self.push(Action::CountInBins(port, bins), &[elements], all, 0);
                }
                None => {
                    _ = self.push(Action::AddToBins(port, dtype), &[self.of_term[labels]], all, 0)
                }
            },
            Term::Scatter([labels, values]) => {
                let operands: [StepId; 2] =
                    [self.of_term[labels], self.spread(self.of_term[values], all & Axes::COLUMNS)];
                self.push(Action::AddToBins(port, dtype), &operands, all, 0);
            }
            _ => {
                let value: StepId = self.spread(self.of_term[id], self.launch.axes_of(port));
                self.push(Action::Store(port), &[value], all, dtype.size());
            }
        }
    }
}

//! Runs a dataflow that folds on the CPU, as *phases*: plain dataflows, each of which goes once
//! over the lanes or over all elements. What a later phase needs waits in scratch memory, which the
//! core's cache holds.
//!
//! If each lane is one short row, a block holds whole lanes, and the dataflow needs no phases.

use super::blocks::BlockRunner;
use super::workspace::CacheLine;
use crate::chunking::LONGEST_ROW_IN_BLOCK;
use crate::codegen::parameters::{self, FoldWord, ParameterLayout};
use crate::codegen::stages::Stages;
use crate::codegen::variant::{KernelVariant, PortVariant, Spacing};
use crate::job::{Dataflow, Term, TermId};
use ndstream_kernels::__private::{Definition, Origin, Parameters};

/// The CPU device's kernel for any dataflow that folds. Its parameters name a [`PhaseRunner`].
pub(crate) static PHASES_KERNEL: Definition =
    Definition { ptx: "", entry: "fold", on_cpu: Some(run), block: None, origin: Origin::Foreign };

pub(crate) struct PhaseRunner<'a> {
    /// The phases in order, each with whether it goes over all elements, and not just over the lanes.
    phases: Vec<(BlockRunner<'a>, bool)>,
    scratch: Vec<ScratchArray>,
    /// The whole dataflow, for the launches whose lanes are short rows, if it can run on those.
    by_rows: Option<BlockRunner<'a>>,
    /// Whether the dataflow also folds across its lanes.
    has_row_fold: bool,
    variant: KernelVariant,
    layout: ParameterLayout,
}

/// An array in which a value waits for a later phase.
struct ScratchArray {
    port: usize,
    size: usize,
    /// Whether the array has a value for each element, and not just for each lane.
    varies: bool,
}

impl<'a> PhaseRunner<'a> {
    /// Adds the ports of the scratch memory to `variant`.
    pub fn new(dataflow: &Dataflow, constants: &'a [u64], variant: &mut KernelVariant) -> Self {
        let ports = variant.folding.as_ref().expect("the dataflow folds").varies.clone();
        let (stages, terms) = (Stages::new(dataflow, &ports), &dataflow.terms);
        // Each stage has a phase for the lanes, and then one for the elements.
        let phase = |id: TermId| 2 * stages.stage[id] + usize::from(stages.varies[id]);
        let mut results: Vec<Vec<(TermId, usize)>> = vec![Vec::new(); 2 * stages.count()];
        let mut uses: Vec<(TermId, usize)> = Vec::new();
        for &(term, port) in &dataflow.results {
            let when = phase(term) | usize::from(ports[port]);
            results[when].push((term, port));
            uses.push((term, when));
        }
        for (id, (term, _)) in terms.iter().enumerate() {
            let when = phase(id) - usize::from(matches!(term, Term::Fold(..)));
            uses.extend(term.operands().iter().map(|&operand| (operand, when)));
        }

        // `states` is where a fold or a scan keeps its state, and `saved` where a term's value waits.
        let (mut states, mut saved) = (vec![None; terms.len()], vec![None; terms.len()]);
        let (mut scratch, mut whole) = (Vec::new(), dataflow.clone());
        let mut new_port = |id: TermId, varies: bool| {
            scratch.push(ScratchArray {
                port: variant.ports.len(),
                size: dataflow.type_of(id).size(),
                varies,
            });
            variant.ports.push(PortVariant::Elements(Spacing::Repeated));
            variant.ports.len() - 1
        };
        for (id, (term, dtype)) in terms.iter().enumerate() {
            match *term {
                Term::Fold(fold, _) => {
                    let port = *saved[id].insert(new_port(id, false));
                    results[phase(id) - 2].push((whole.push(Term::Identity(fold), *dtype), port));
                    results[phase(id) - 1].push((id, port));
                }
                Term::Scan(_, [start, _]) => {
                    let port = *states[id].insert(new_port(id, false));
                    results[phase(id) - 1].push((start, port));
                    uses.push((start, phase(id) - 1));
                }
                _ => {}
            }
        }
        for (id, when) in uses {
            let is_computed =
                matches!(terms[id].0, Term::Apply { .. } | Term::LoopResult(..) | Term::Scan(..));
            if is_computed && when != phase(id) && saved[id].is_none() {
                results[phase(id)].push((id, *saved[id].insert(new_port(id, stages.varies[id]))));
            }
        }

        let blocks = |(when, results): (usize, &Vec<(TermId, usize)>)| {
            let is_ready =
                |id: TermId| phase(id) < when + usize::from(matches!(terms[id].0, Term::Fold(..)));
            let mut results = results.clone();
            // A scan's result names the port of its state, and stores nothing.
            results.extend(
                (0..terms.len())
                    .filter(|&id| phase(id) == when)
                    .filter_map(|id| Some((id, states[id]?))),
            );
            let part = whole.extract(&results, |id| {
                Some(Term::read((*saved.get(id)?).filter(|_| is_ready(id))?))
            });
            (BlockRunner::new(part, constants, variant.clone()), when % 2 == 1)
        };
        let phases = results
            .iter()
            .enumerate()
            .filter(|(_, results)| !results.is_empty())
            .map(blocks)
            .collect();
        let has_row_fold: bool = dataflow.has_row_fold();
        let needs_phases: bool = has_row_fold
            || terms.iter().any(|(term, _)| matches!(term, Term::Scan(..)) || term.scatters());
        let by_rows: Option<BlockRunner<'a>> = (!needs_phases)
            .then(|| BlockRunner::new(dataflow.with_row_folds(), constants, variant.clone()));
        let layout: ParameterLayout = ParameterLayout::new(variant);
        Self { phases, scratch, by_rows, has_row_fold, variant: variant.clone(), layout }
    }

    /// # Safety
    /// `words` must describe valid memory, of which nothing else uses what the dataflow writes.
    unsafe fn run(&self, words: &[u64]) {
        let (layout, rank) = (&self.layout, self.variant.rank);
        let folded = words[layout.fold_word(FoldWord::Folded)];
        let len = |axis: usize, varies: bool| {
            if varies || folded >> axis & 1 == 0 { words[layout.length(axis)] } else { 1 }
        };

        let is_along_rows = |axis: usize| (len(axis, false) < len(axis, true)) == (axis == 0);
        if let Some(by_rows) = &self.by_rows
            && (0..rank).all(is_along_rows)
            && len(0, true) <= LONGEST_ROW_IN_BLOCK as u64
        {
            // SAFETY: the words describe the chunk's arrays, and this dataflow uses no scratch memory.
            return unsafe { by_rows.run(words) };
        }

        let (mut words, mut bytes) = (words.to_vec(), 0);
        for &ScratchArray { port, size, varies } in &self.scratch {
            let mut step = size as u64;
            for axis in (0..rank).filter(|&axis| len(axis, varies) > 1) {
                words[layout.stride(port, axis)] = step;
                step *= len(axis, varies);
            }
            words[layout.first(port)] = bytes;
            bytes += step.next_multiple_of(size_of::<CacheLine>() as u64);
        }
        let mut memory: Vec<CacheLine> = CacheLine::room_for(bytes as usize);
        self.scratch
            .iter()
            .for_each(|scratch| words[layout.first(scratch.port)] += memory.as_mut_ptr() as u64);

        // Without the axes of length 1, the lanes fill whole blocks.
        let mut axes: Vec<usize> = (0..rank).collect();
        axes.sort_by_key(|&axis| len(axis, false) == 1);
        let lanes: Vec<u64> = self.reordered(&words, &axes, |axis: usize| len(axis, false));
        // A fold across the lanes needs them side by side in the rows of its blocks.
        if self.has_row_fold {
            words = self.reordered(&words, &axes, |axis: usize| len(axis, true));
        }

        for (blocks, varies) in &self.phases {
            // SAFETY: the words describe the chunk's arrays and the scratch memory, which outlives
            // the loop. A phase reads only the scratch that an earlier one wrote.
            unsafe { blocks.run(if *varies { &words } else { &lanes }) };
        }
    }

    /// The words for the same arrays with their `axes` in another order, and with the lengths that `len` gives.
    fn reordered(&self, words: &[u64], axes: &[usize], len: impl Fn(usize) -> u64) -> Vec<u64> {
        let (layout, mut reordered): (&ParameterLayout, Vec<u64>) = (&self.layout, words.to_vec());
        for (to, &from) in axes.iter().enumerate() {
            reordered[layout.length(to)] = len(from);
            for (port, variant) in self.variant.ports.iter().enumerate() {
                if *variant != PortVariant::Table {
                    reordered[layout.stride(port, to)] = words[layout.stride(port, from)];
                }
            }
        }
        reordered[parameters::PLANES] = axes[2..].iter().map(|&axis: &usize| len(axis)).product();
        reordered
    }
}

/// # Safety
/// The parameter must be words that `FoldLauncher::launch` made, whose runner and arrays are still
/// alive.
unsafe fn run(parameters: Parameters<'_>) {
    let words: *const u64 = parameters.values[0].cast();
    // SAFETY: the address word names a live runner, and the words have that runner's layout.
    unsafe {
        let phases = &*(*words.add(parameters::ADDRESS) as *const PhaseRunner<'_>);
        phases.run(std::slice::from_raw_parts(words, phases.layout.words));
    }
}

//! Chooses the pieces of a kernel that folds, scans or adds to bins. In each stage, a thread does
//! this:
//!
//! ```text
//! compute what the lane shares ─▶ for each tile: load, compute, fold or store ─▶ combine the states
//! ```

use super::bins::WarpBins;
use super::combine::RunningFold;
use super::fold_thread::{FoldThread, LaneTile, TileRow};
use super::terms::{identity, loads_first, value};
use super::writer::{PtxWriter, Register, Registers};
use crate::codegen::parameters::ParameterLayout;
use crate::codegen::stages::Stages;
use crate::codegen::variant::{FoldVariant, KernelVariant};
use crate::job::{Dataflow, Term, TermId, is_index_check};

struct FoldKernel<'a> {
    dataflow: &'a Dataflow,
    stages: Stages,
    thread: &'a FoldThread<'a>,
    bins: Option<WarpBins<'a>>,
}

pub(super) fn fold_kernel(
    writer: &mut PtxWriter,
    dataflow: &Dataflow,
    variant: &KernelVariant,
    folding: &FoldVariant,
    layout: &ParameterLayout,
) {
    let thread = &FoldThread::new(writer, variant, folding, layout);
    let kernel = FoldKernel {
        dataflow,
        stages: Stages::new(dataflow, &folding.varies),
        thread,
        bins: WarpBins::new(thread, writer, dataflow),
    };
    // A lane's first thread stores what belongs to the whole lane.
    let zero = writer.number(0, 64);
    let is_there = Some(writer.one("eq_u64", &[thread.thread_in_lane, zero]));
    let mut lane = LaneTile {
        position: thread.position.clone(),
        is_there,
        values: vec![TileRow::new(); dataflow.terms.len()],
    };
    for stage in 0..kernel.stages.count() {
        let is_due = |id: TermId| kernel.stages.stage[id] == stage && !kernel.stages.varies[id];
        kernel.compute(writer, std::slice::from_mut(&mut lane), is_due);
        let [each, once] = kernel.stages.results(dataflow, &folding.varies, stage);
        kernel.store(writer, &lane, &once, thread.lanes_in_tile());
        let folds = kernel.stages.folds(dataflow, stage);
        if !(each.is_empty() && folds.is_empty()) {
            kernel.pass(writer, &mut lane, &folds, &each);
        }
    }
    kernel.bins.inspect(|bins| bins.flush(writer));
}

impl FoldKernel<'_> {
    /// Computes the terms that are `wanted` and not yet known, for all `lane_tiles`.
    fn compute(
        &self,
        writer: &mut PtxWriter,
        lane_tiles: &mut [LaneTile],
        wanted: impl Fn(TermId) -> bool,
    ) {
        for id in loads_first(self.dataflow).into_iter().filter(|&id| wanted(id)) {
            for LaneTile { position, values, is_there } in
                lane_tiles.iter_mut().filter(|lane_tile| lane_tile.values[id].is_empty())
            {
                let guard: Option<(TermId, Register)> = self.guarded_operand(id).zip(*is_there);
                let mut tile = self.thread.tile(writer, position);
                let column = |column: usize| {
                    let guarded: Option<(TermId, Registers)> = guard.map(|(operand, is_there)| {
                        let own: &Registers = &values[operand][column];
                        let zero: Register = tile.writer.number(0, own[0].bits);
                        (operand, tile.writer.select(is_there, own, &[zero]))
                    });
                    value(&mut tile, self.dataflow, id, [column, 0], |operand: TermId| {
                        match &guarded {
                            Some((term, registers)) if *term == operand => registers.clone(),
                            _ => values[operand][column].clone(),
                        }
                    })
                };
                values[id] = (0..self.thread.variant.tile[0]).map(column).collect();
            }
        }
    }

    /// A tile past the lane's end repeats the last one, but a scan gives it values that no element has. Those
    /// must not be reported as bad indices. So there, this operand of the term is 0: an index, or a loop's limit.
    fn guarded_operand(&self, id: TermId) -> Option<TermId> {
        let operand: TermId = match &self.dataflow.terms[id].0 {
            Term::Apply { piece, operands } if is_index_check(piece) => operands[0],
            Term::Loop(body, operands) => operands[body.states()],
            _ => return None,
        };
        self.dataflow.terms[..id]
            .iter()
            .any(|(term, _)| matches!(term, Term::Scan(..)))
            .then_some(operand)
    }

    fn store(
        &self,
        writer: &mut PtxWriter,
        lane_tile: &LaneTile,
        results: &[(TermId, usize)],
        columns: usize,
    ) {
        if results.is_empty() {
            return;
        }
        let is_stored = lane_tile.is_there.map_or(self.thread.is_real, |is_there| {
            writer.one("bitand_bool", &[is_there, self.thread.is_real])
        });
        writer.around("when", &[is_stored], |writer, _| {
            let mut tile = self.thread.tile(writer, &lane_tile.position);
            for &(term, port) in results {
                tile.store(port, self.dataflow.type_of(term), &lane_tile.values[term][..columns]);
            }
        });
    }

    /// Marks the terms that `roots` need.
    fn needed(&self, roots: impl IntoIterator<Item = TermId>) -> Vec<bool> {
        let mut is_needed = vec![false; self.dataflow.terms.len()];
        roots.into_iter().for_each(|root| is_needed[root] = true);
        for (id, (term, _)) in self.dataflow.terms.iter().enumerate().rev() {
            if is_needed[id] && self.stages.varies[id] {
                term.operands().iter().for_each(|&operand| is_needed[operand] = true);
            }
        }
        is_needed
    }

    /// Joins one pass along the lane, which stores `results`, and gives `lane` the values of `folds`.
    fn pass(
        &self,
        writer: &mut PtxWriter,
        lane: &mut LaneTile,
        folds: &[TermId],
        results: &[(TermId, usize)],
    ) {
        let (terms, columns) = (&self.dataflow.terms, self.thread.variant.tile[0]);
        let (scatters, stores): (Vec<_>, Vec<_>) =
            results.iter().partition(|(term, _)| terms[*term].0.scatters());
        let inputs = folds
            .iter()
            .chain(scatters.iter().map(|(term, _)| term))
            .flat_map(|&id| terms[id].0.operands());
        let is_needed = self.needed(inputs.copied().chain(stores.iter().map(|&(term, _)| term)));

        // A fold's states start from nothing, and a scan's from its first operand.
        let mut running: Vec<RunningFold> = Vec::new();
        for (id, (term, _)) in terms.iter().enumerate() {
            let (fold, operand, start) = match *term {
                Term::Fold(fold, operand) if folds.contains(&id) => {
                    (fold, operand, vec![identity(writer, fold); columns])
                }
                Term::Scan(fold, [start, operand]) if is_needed[id] => {
                    (fold, operand, lane.values[start].clone())
                }
                _ => continue,
            };
            let states = start[..self.thread.lanes_in_tile()]
                .iter()
                .map(|state| writer.variable(state))
                .collect();
            running.push(RunningFold { term: id, operand, fold, states });
        }

        self.thread.walk(writer, |writer, tiles| {
            let lane_tile =
                |(position, is_there)| LaneTile { position, is_there, values: lane.values.clone() };
            let mut lane_tiles: Vec<LaneTile> = tiles.into_iter().map(lane_tile).collect();
            for fold in &running {
                let for_operand = self.needed([fold.operand]);
                self.compute(writer, &mut lane_tiles, |id| {
                    for_operand[id] || (is_needed[id] && matches!(terms[id].0, Term::Read(_)))
                });
                match folds.contains(&fold.term) {
                    true => fold.fold(writer, &lane_tiles),
                    false => fold.scan(self.thread, writer, &mut lane_tiles),
                }
            }
            self.compute(writer, &mut lane_tiles, |id| is_needed[id]);
            for lane_tile in &lane_tiles {
                self.store(writer, lane_tile, &stores, columns);
                self.bins.as_ref().inspect(|bins| bins.add(writer, lane_tile));
            }
        });
        for fold in running.iter().filter(|fold| folds.contains(&fold.term)) {
            lane.values[fold.term] =
                fold.totals(self.thread, writer).into_iter().cycle().take(columns).collect();
        }
    }
}

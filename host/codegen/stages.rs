//! Works out when each term of a dataflow that folds can be computed. A *dataflow* is a kernel's
//! expression graph, a *term* is one of its nodes, and a *stage* is one pass over a lane.
//!
//! A softmax has three stages, as each needs all of the lane from the one before: the maximum, the
//! sum of the exponentials, and the quotients.

use crate::job::{Dataflow, Term, TermId};

pub(crate) struct Stages {
    /// For each term, the number of folds that come before it, one after another.
    pub stage: Vec<usize>,
    /// For each term, whether its value changes along a lane.
    pub varies: Vec<bool>,
}

impl Stages {
    /// `ports` says of each port whether its elements change along a lane.
    pub fn new(dataflow: &Dataflow, ports: &[bool]) -> Self {
        let mut all = Self { stage: Vec::new(), varies: Vec::new() };
        for (term, _) in &dataflow.terms {
            let latest = term.operands().iter().map(|&id| all.stage[id]).max().unwrap_or(0);
            let (stage, varies) = match term {
                Term::Read(read) => (0, ports[read.port]),
                Term::Index { port } => (0, ports[*port]),
                Term::Fold(..) => (latest + 1, false),
                Term::Scan(..) | Term::Count(_) | Term::Scatter(_) => (latest, true),
                _ => (latest, term.operands().iter().any(|&id| all.varies[id])),
            };
            all.stage.push(stage);
            all.varies.push(varies);
        }
        all
    }

    pub fn count(&self) -> usize {
        1 + self.stage.iter().max().unwrap_or(&0)
    }

    /// The most bytes that an element has from one stage to the next, if a thread keeps them.
    pub fn held_bytes(&self, dataflow: &Dataflow) -> usize {
        let mut last_use: Vec<usize> = self.stage.clone();
        for (id, (term, _)) in dataflow.terms.iter().enumerate().filter(|&(id, _)| self.varies[id])
        {
            term.operands().iter().for_each(|&operand: &TermId| {
                last_use[operand] = last_use[operand].max(self.stage[id])
            });
        }
        let held_after = |stage: usize| {
            let is_held =
                |&id: &TermId| self.varies[id] && (self.stage[id]..last_use[id]).contains(&stage);
            (0..dataflow.terms.len())
                .filter(is_held)
                .map(|id: TermId| dataflow.type_of(id).size())
                .sum()
        };
        (0..self.count()).map(held_after).max().unwrap_or(0)
    }

    /// The folds that the pass over the lane in `stage` makes.
    pub fn folds(&self, dataflow: &Dataflow, stage: usize) -> Vec<TermId> {
        let is_due = |&id: &TermId| {
            self.stage[id] == stage + 1 && matches!(dataflow.terms[id].0, Term::Fold(..))
        };
        (0..dataflow.terms.len()).filter(is_due).collect()
    }

    /// The results of `stage`: those that are stored for each element, and those for each lane.
    pub fn results(
        &self,
        dataflow: &Dataflow,
        ports: &[bool],
        stage: usize,
    ) -> [Vec<(TermId, usize)>; 2] {
        let due = dataflow.results.iter().filter(|&&(term, _)| self.stage[term] == stage);
        let (each, once) = due.partition(|&&(term, port)| self.varies[term] || ports[port]);
        [each, once]
    }
}

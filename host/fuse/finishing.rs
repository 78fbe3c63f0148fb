//! Separates a kernel that folds whole lanes into the fold itself, and what it then does with each lane's state.

use super::array::{ArrayId, PlannedArray};
use super::kernel::{KernelKind, KernelPort, PlannedKernel};
use crate::graph::{IndexMap, PerAxis};
use crate::job::{Role, Term, TermId};

/// The two kernels that do the work of one.
pub(super) struct FoldAndFinish {
    /// This kernel accumulates the `states`.
    pub fold: PlannedKernel,
    pub states: PlannedArray,
    /// This kernel is elementwise, and turns the states into the results.
    pub finish: PlannedKernel,
}

impl PlannedKernel {
    /// Separates a kernel that has one fold along one axis, and one result for each lane. The states are to be
    /// the array with this `id`.
    pub(super) fn fold_and_finish(&self, id: ArrayId) -> Option<FoldAndFinish> {
        let is_fold = |&id: &TermId| matches!(self.dataflow.terms[id].0, Term::Fold(..));
        let folds: Vec<TermId> = (0..self.dataflow.terms.len()).filter(is_fold).collect();
        let (&[axis], &[term]) = (&self.folded[..], &folds[..]) else { return None };
        let mut shape: PerAxis<usize> = self.domain.clone();
        shape.remove(axis);
        let axes =
            (0..self.domain.len()).map(|k: usize| (k != axis).then(|| k - usize::from(k > axis)));
        let port: KernelPort =
            KernelPort::elements(id, IndexMap::picking(&self.domain, shape.len(), axes));

        let fold: Self = Self {
            kind: KernelKind::Accumulate,
            outputs: vec![port.clone()],
            dataflow: self.dataflow.extract(&[(term, 0)], |_| None),
            ..self.clone()
        };
        let read_states = |id: TermId| (id == term).then(|| Term::read(self.inputs.len()));
        let mut finish: Self = Self {
            kind: KernelKind::Map,
            folded: PerAxis::new(),
            inputs: self.inputs.iter().cloned().chain([port]).collect(),
            dataflow: self.dataflow.extract(&self.dataflow.results, read_states),
            ..self.clone()
        }
        .without_unused_inputs();
        finish.domain[axis] = 1;
        for port in finish.inputs.iter_mut().chain(&mut finish.outputs) {
            match port.role {
                Role::Table { .. } => {}
                _ if port.map.moves(axis) => return None,
                _ => port.map.shape[axis] = 1,
            }
        }
        let states: PlannedArray = PlannedArray::row_major(&shape, self.dataflow.type_of(term));
        Some(FoldAndFinish { fold: fold.without_unused_inputs(), states, finish })
    }

    fn without_unused_inputs(mut self) -> Self {
        let all: Vec<KernelPort> = std::mem::take(&mut self.inputs);
        let mut numbers: Vec<Option<usize>> = vec![None; all.len()];
        for port in self.dataflow.terms.iter_mut().filter_map(|(term, _)| term.port_mut()) {
            *port = *numbers[*port].get_or_insert_with(|| {
                self.inputs.push(all[*port].clone());
                self.inputs.len() - 1
            });
        }
        self
    }
}

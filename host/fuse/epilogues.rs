//! Moves elementwise work into the operation whose output it reads, as that operation's *epilogue*.
//!
//! The operation then hands each result to that work, and stores only what comes of it. The work may end
//! in a fold, such as the minimum of each row of a product.

use super::array::{ArrayId, Storage};
use super::finishing::FoldAndFinish;
use super::kernel::{Epilogue, Fused, KernelKind, KernelPort, PlannedKernel};
use crate::graph::IndexMap;
use crate::job::{Role, Term, TermId};

/// An operation's kernel has a copy of its epilogue for each result of a thread, so that must be short.
const MOST_TERMS: usize = 64;
const MOST_INPUTS: usize = 12;

/// The position of a kernel, and the number of one of its inputs.
type Reader = (usize, usize);

impl Fused {
    pub(super) fn fuse_epilogues(&mut self) {
        if !self.kernels.iter().any(takes_epilogue) {
            return;
        }
        let mut readers: Vec<Vec<Reader>> = vec![Vec::new(); self.arrays.len()];
        for (position, kernel) in self.kernels.iter().enumerate() {
            kernel
                .inputs
                .iter()
                .enumerate()
                .for_each(|(input, port)| readers[port.array].push((position, input)));
        }
        let mut is_moved: Vec<bool> = vec![false; self.kernels.len()];
        let mut finishes: Vec<Option<PlannedKernel>> = vec![None; self.kernels.len()];
        // Of two operations that one kernel reads, the later takes that kernel. So the earlier has ended by then.
        for position in (0..self.kernels.len()).rev() {
            let call: &PlannedKernel = &self.kernels[position];
            let output: ArrayId = call.outputs[0].array;
            let [(reader, input)] = readers[output][..] else { continue };
            if !(takes_epilogue(call) && self.is_epilogue(&self.kernels[reader], input)) {
                continue;
            }
            // The call moves to its reader's place, where all that the epilogue reads has been computed.
            let work: &PlannedKernel = &self.kernels[reader];
            self.kernels[reader] = match work.kind {
                KernelKind::Map => with_epilogue(call, work, output),
                _ if !can_fold(call, work, input) => continue,
                KernelKind::WholeLanes => {
                    let Some(FoldAndFinish { fold, states, finish }) =
                        work.fold_and_finish(self.arrays.len())
                    else {
                        continue;
                    };
                    self.arrays.push(states);
                    finishes[reader] = Some(finish);
                    with_epilogue(call, &fold, output)
                }
                _ => with_epilogue(call, work, output),
            };
            self.arrays[output].storage = Storage::Nowhere;
            is_moved[position] = true;
        }
        let all = std::mem::take(&mut self.kernels).into_iter().zip(is_moved).zip(finishes);
        let staying = all.filter(|((_, is_moved), _)| !is_moved);
        self.kernels =
            staying.flat_map(|((kernel, _), finish)| [kernel].into_iter().chain(finish)).collect();
    }

    /// Whether `kernel` is short, and takes each element of its `input` with this number once.
    fn is_epilogue(&self, kernel: &PlannedKernel, input: usize) -> bool {
        let is_plain = |port: &KernelPort| port.region.is_none() && !port.role.is_window();
        matches!(kernel.kind, KernelKind::Map | KernelKind::WholeLanes | KernelKind::Accumulate)
            && kernel.inputs.len() <= MOST_INPUTS
            && kernel.dataflow.terms.len() <= MOST_TERMS
            && !(kernel.dataflow.has_loop() || kernel.has_concatenations())
            && kernel.inputs.iter().all(is_plain)
            && kernel.inputs[input].role == Role::Elements
            && kernel.inputs[input]
                .map
                .is_permutation_of(&self.arrays[kernel.inputs[input].array].shape)
    }
}

fn takes_epilogue(kernel: &PlannedKernel) -> bool {
    let KernelKind::Call { operation, epilogue: None, .. } = &kernel.kind else { return false };
    matches!(&operation.outputs()[..], [only] if only.takes_epilogue)
}

/// Whether the operation of `call` can fold along the lanes of `work`, whose `input` is the call's output.
fn can_fold(call: &PlannedKernel, work: &PlannedKernel, input: usize) -> bool {
    let (KernelKind::Call { operation, .. }, &[axis]) = (&call.kind, &work.folded[..]) else {
        return false;
    };
    let read: &IndexMap = &work.inputs[input].map;
    read.moves(axis)
        && read.steps[axis].0 + operation.outputs()[0].foldable_axes >= read.offsets.len()
}

/// The kernel that does the work of `call`, and then that of `map`, which reads the call's `output`.
fn with_epilogue(call: &PlannedKernel, map: &PlannedKernel, output: ArrayId) -> PlannedKernel {
    let input: usize =
        map.inputs.iter().position(|port: &KernelPort| port.array == output).expect("it is read");
    // This leads from the call's domain to its output, and from there back to the domain of `map`.
    let (written, read): (&IndexMap, &IndexMap) = (&call.outputs[0].map, &map.inputs[input].map);
    let axes = || (0..read.offsets.len()).map(|axis: usize| read.along(axis));
    let shape: Vec<usize> =
        axes().map(|axis: Option<usize>| axis.map_or(1, |axis: usize| map.domain[axis])).collect();
    let to_map: IndexMap = written.then(&IndexMap::picking(&shape, map.domain.len(), axes()));
    let moved = |port: &KernelPort| match port.role {
        Role::Table { .. } => port.clone(),
        _ => KernelPort { map: to_map.then(&port.map), ..port.clone() },
    };

    let mut kernel: PlannedKernel =
        PlannedKernel { outputs: vec![moved(&map.outputs[0])], ..call.clone() };
    let (first_input, first_term): (usize, TermId) =
        (call.dataflow_inputs(), call.dataflow.terms.len());
    let others = map.inputs.iter().enumerate().filter(|&(number, _)| number != input);
    kernel.inputs.splice(first_input..first_input, others.map(|(_, port)| moved(port)));
    kernel.constants.extend_from_slice(&map.constants);
    for (mut term, dtype) in map.dataflow.terms.iter().cloned() {
        term.operands_mut().iter_mut().for_each(|id: &mut TermId| *id += first_term);
        match term.port_mut() {
            Some(port) if *port == input => term = Term::Argument(0),
            Some(port) => *port = first_input + *port - usize::from(*port > input),
            None => {}
        }
        if let Term::Constant(number) = &mut term {
            *number += call.constants.len();
        }
        kernel.dataflow.push(term, dtype);
    }
    let folded_axis: Option<usize> =
        map.folded.first().and_then(|&axis: &usize| to_map.along(axis));
    kernel.folded.insert_many(0, folded_axis);
    if let KernelKind::Call { epilogue, .. } = &mut kernel.kind {
        *epilogue = Some(Epilogue {
            first_input,
            result: first_term + map.dataflow.results[0].0,
            folded_axis,
        });
    }
    kernel
}

//! The part of fusion that starts the kernel for a call of an operation.

use super::array::{ArrayId, PlannedArray, Storage};
use super::draft::KernelDraft;
use super::fuser::{Fuser, Need, Usage, Used};
use super::kernel::{KernelKind, KernelPort, PlannedKernel};
use super::site::Site;
use crate::graph::{IndexMap, Node, Operation, Output, PerAxis, Reading, Value, Writing};
use crate::job::{Role, TermId};
use std::sync::Arc;

impl Fuser {
    /// Starts the kernel for the node `call`, all of whose outputs have been visited.
    pub fn start_call(&mut self, call: &Node, operation: &Arc<dyn Operation>) {
        let (domain, inputs): (&[usize], &[Value]) = (&call.shape, &call.operands);
        let kept: usize = domain.len() - operation.writing().merged_axes();
        let outputs: Vec<KernelPort> = self.place_outputs(call, &**operation, kept);
        let is_array = |&input: &usize| !operation.reading(input).is_fused();
        let operands: PerAxis<usize> = (0..inputs.len()).filter(is_array).collect();
        let kind: KernelKind =
            KernelKind::Call { operation: Arc::clone(operation), operands, epilogue: None };
        let kernel: usize =
            self.start(PlannedKernel::new(kind, domain, kept..domain.len()), kept, outputs);

        // Nothing is computed again along an axis that no input moves along. So until the kernel is
        // finished, its dataflow takes such an axis to have a length of 1.
        let moved_length = |axis: usize| {
            if inputs.iter().any(|input: &Value| input.map.moves(axis)) { domain[axis] } else { 1 }
        };
        for (number, input) in inputs.iter().enumerate() {
            let role: Role = match operation.reading(number) {
                Reading::Streamed(role) => role,
                Reading::OnDevice | Reading::Picked(_) | Reading::OnHost => Role::Elements,
                reading @ (Reading::Fused | Reading::AtLoads { .. }) => {
                    // An operation that takes a formula at its loads has chosen to repeat it along the other
                    // inputs' axes.
                    let own_length =
                        |(axis, &len): (usize, &usize)| if input.map.moves(axis) { len } else { 1 };
                    let lengths: PerAxis<usize> = match reading {
                        Reading::Fused => (0..domain.len()).map(moved_length).collect(),
                        _ => input.shape().iter().enumerate().map(own_length).collect(),
                    };
                    self.drafts[kernel].is_at_loads |= reading != Reading::Fused;
                    let result: TermId = self
                        .need_term(input, &Site::everywhere(kernel, IndexMap::identity(&lengths)));
                    self.drafts[kernel].results.push(result);
                    continue;
                }
            };
            let operands: &mut Vec<KernelPort> = &mut self.drafts[kernel].operands;
            let need: Need = Need::Operand(operands.len());
            // The array is filled in when the input's node is visited.
            operands
                .push(KernelPort { role, ..KernelPort::elements(0, IndexMap::clone(&input.map)) });
            self.add_usage(
                &input.node,
                Usage { site: Site::everywhere(kernel, IndexMap::clone(&input.map)), need },
            );
        }
    }

    /// Finds an array for each output of a call whose first `kept` axes are not merged.
    fn place_outputs(
        &mut self,
        call: &Node,
        operation: &dyn Operation,
        kept: usize,
    ) -> Vec<KernelPort> {
        let used: Vec<(usize, Used)> = self.outputs.remove(&call.id).unwrap_or_default();
        // If each used output would only be copied to a result, the operation writes those itself.
        let writes_results: bool = used.iter().all(|(_, (node, uses))| match operation.writing() {
            Writing::Anywhere => self
                .result_copied_from(uses)
                .is_some_and(|(_, map)| *map == IndexMap::identity(&node.shape)),
            Writing::OnDevice => self.is_dense_result(node, uses),
            Writing::Merged { .. } => false,
        });
        let outputs: Vec<Output> = operation.outputs();
        let mut arrays: Vec<Option<ArrayId>> = vec![None; outputs.len()];
        for (number, (node, uses)) in used {
            arrays[number] = Some(if writes_results {
                self.take_over_result(&node, &uses)
            } else {
                let array: ArrayId =
                    self.add_array(PlannedArray::for_node(&node, Storage::Temporary));
                self.read_from(array, uses);
                array
            });
        }
        let port = |(Output { dtype, core, .. }, array): (Output, Option<ArrayId>)| {
            let shape: Vec<usize> = [&call.shape[..kept], &core].concat();
            let array: ArrayId =
                array.unwrap_or_else(|| self.add_array(PlannedArray::row_major(&shape, dtype)));
            let merged = (kept..call.shape.len()).map(|_| None);
            let axes = (0..kept).map(Some).chain(merged).chain((kept..shape.len()).map(Some));
            let view: Vec<usize> = [&call.shape[..], &core].concat();
            KernelPort::elements(array, IndexMap::picking(&view, shape.len(), axes))
        };
        outputs.into_iter().zip(arrays).map(port).collect()
    }

    /// Whether the only use of `node` is to be copied to a dense result, in the order of its own elements.
    pub fn is_dense_result(&self, node: &Arc<Node>, uses: &[Usage]) -> bool {
        self.result_copied_from(uses).is_some_and(|(result, map): (ArrayId, &IndexMap)| {
            self.dense_results.contains(&result) && is_reshape(node, map)
        })
    }

    /// Drops the kernel that would copy `node` to a result, and returns that result, for the node to be written to.
    pub fn take_over_result(&mut self, node: &Node, uses: &[Usage]) -> ArrayId {
        let copy: &mut KernelDraft = &mut self.drafts[uses[0].site.kernel];
        copy.is_dropped = true;
        let result: ArrayId = copy.kernel.outputs[0].array;
        // A dense result has the same bytes in every shape, so it takes that of the node.
        if self.arrays[result].shape != node.shape {
            let storage: Storage = self.arrays[result].storage.clone();
            self.arrays[result] = PlannedArray::for_node(node, storage);
        }
        result
    }

    /// If the only one of a node's `uses` is to be copied to a result, that result, and the view of the node
    /// that is copied.
    fn result_copied_from<'a>(&self, uses: &'a [Usage]) -> Option<(ArrayId, &'a IndexMap)> {
        let [Usage { site: Site { kernel, map, .. }, need: Need::Term(_) }] = uses else {
            return None;
        };
        let KernelDraft { kernel, numbered, .. } = &self.drafts[*kernel];
        let array: ArrayId = kernel.outputs[0].array;
        let is_result: bool = matches!(self.arrays[array].storage, Storage::Result { .. });
        (matches!(kernel.kind, KernelKind::Map) && *numbered == 1 && is_result)
            .then_some((array, map))
    }
}

/// Whether `map` shows all elements of `node` in their row-major order.
fn is_reshape(node: &Arc<Node>, map: &IndexMap) -> bool {
    let reshaped = Value::from_node(node).reshaped(&map.shape);
    reshaped.is_ok_and(|view: Value| Arc::ptr_eq(&view.node, node) && *view.map == *map)
}

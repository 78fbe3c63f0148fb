//! Turns nodes into kernels.
//!
//! The fuser walks from the results towards the sources, so when it comes to a node it knows all *uses*
//! of that node. It then either computes the node inside each kernel that uses it, or stores the node
//! in an array, for which it starts a new kernel.

use super::array::{ArrayId, PlannedArray, Storage};
use super::draft::{Found, KernelDraft, empty_kernel_for};
use super::kernel::{Fused, KernelKind, KernelPort, PlannedKernel};
use super::rules::{FusionRules, MOST_CONCATENATIONS, MOST_REDUCTIONS, MOST_TERMS_AT_LOADS};
use super::site::{Sides, Site};
use crate::backend::Address;
use crate::graph::{Fusable, IndexMap, Node, NodeKind, PerAxis, SourceArray, Value};
use crate::job::{Operand, Role, Term, TermId};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A broadcast value is stored, instead of being computed again for each repeat, if it repeats this
/// often, costs this many operations, and its kernel has enough elements to repay another job.
const LEAST_REPEATS: usize = 8;
const LEAST_COST: u32 = 3;
const LEAST_ELEMENTS: usize = 1 << 16;

/// A value of that cost is also stored if more kernels than this would each compute it. In a loop that
/// persists nothing, every step's kernels would otherwise repeat all earlier updates of the state.
const MOST_KERNELS: usize = 16;

/// A concatenation is stored if one kernel uses it at more sites than this, or through more views, as a stencil
/// on a padded array does. Each view has its seams elsewhere, and each cell must be compiled.
const MOST_CONCATENATION_SITES: usize = 8;
const MOST_CONCATENATION_VIEWS: usize = 2;

/// A value that an evaluation is to compute.
#[derive(Clone)]
pub(crate) struct Goal {
    pub value: Value,
    /// Whether the value goes to the host or a file. If not, it stays on the device.
    pub is_on_host: bool,
    /// If the target is a file, its strides. Only their order matters.
    pub strides_in_file: Option<PerAxis<usize>>,
    /// Whether the value goes to memory on the device that is in row-major order, without gaps.
    pub is_dense_on_device: bool,
}

/// One kernel's use of a node.
pub(super) struct Usage {
    pub site: Site,
    pub need: Need,
}

#[derive(Clone, Copy)]
pub(super) enum Need {
    /// The kernel needs the node's elements, as its term with this number.
    Term(TermId),
    /// The kernel's dataflow needs the node as an array, for its input with this number.
    Input(usize),
    /// The kernel's operation needs the node as an array, for the draft's operand with this number.
    Operand(usize),
}

/// A node that is known to be used, with the uses that have been found so far, ordered by kernel.
pub(super) type Used = (Arc<Node>, Vec<Usage>);

#[derive(Default)]
pub(super) struct Fuser {
    pub rules: FusionRules,
    pub arrays: Vec<PlannedArray>,
    /// The results that lie on the device in row-major order, without gaps.
    pub dense_results: FxHashSet<ArrayId>,
    /// The source arrays by their addresses, so that an array that was made lazy twice is found again.
    sources: FxHashMap<Address, SmallVec<[ArrayId; 1]>>,
    /// For each length that indices are checked against, the table for their faults. All such checks share it.
    pub faults: FxHashMap<usize, ArrayId>,
    /// Each kernel comes before the kernels whose outputs it reads.
    pub drafts: Vec<KernelDraft>,
    /// The nodes that have yet to be visited, by their ids.
    waiting: BTreeMap<u64, Used>,
    /// The ids of those of them that a `Stored` node wants as an array.
    wanted_as_arrays: FxHashSet<u64>,
    /// The `Flatten` nodes that wait for their operand's turn, by that operand's id. Only then are all equal ones known.
    flattenings: FxHashMap<u64, Vec<Used>>,
    /// The outputs that are used of each call that has yet to be visited, by the call's id.
    pub outputs: FxHashMap<u64, Vec<(usize, Used)>>,
}

pub(crate) fn fuse(goals: &[Goal], rules: FusionRules) -> Fused {
    let mut fuser: Fuser = Fuser { rules, ..Fuser::default() };
    for (number, goal) in goals.iter().enumerate() {
        let Goal { value, is_on_host, strides_in_file, is_dense_on_device } = goal;
        if value.map.len() > 0 {
            let array: ArrayId = fuser.add_array(PlannedArray {
                shape: value.shape().into(),
                dtype: value.dtype(),
                strides: strides_in_file.clone().unwrap_or_else(|| value.strides()),
                storage: Storage::Result {
                    number,
                    is_on_host: *is_on_host,
                    is_in_file: strides_in_file.is_some(),
                },
            });
            fuser.dense_results.extend(is_dense_on_device.then_some(array));
            fuser.start_copy(value, array, &IndexMap::identity(value.shape()));
        }
    }
    while let Some(&id) = fuser.waiting.keys().next_back() {
        fuser.store_flattenings_of(id);
        let (node, uses): Used = fuser.waiting.remove(&id).expect("the node waits");
        fuser.visit(node, uses);
    }
    let drafts = fuser.drafts.into_iter().rev().filter(|draft: &KernelDraft| !draft.is_dropped);
    let mut fused: Fused =
        Fused { arrays: fuser.arrays, kernels: drafts.map(KernelDraft::finish).collect() };
    if rules.allows_epilogues() {
        fused.fuse_epilogues();
    }
    fused
}

impl Fuser {
    pub fn add_array(&mut self, array: PlannedArray) -> ArrayId {
        self.arrays.push(array);
        self.arrays.len() - 1
    }

    /// The array for a source node. Nodes that read the same memory in the same way share one, so that
    /// it is uploaded once.
    fn source_array(&mut self, node: &Arc<Node>, source: &SourceArray) -> ArrayId {
        if let Some(operand) = source.single_part() {
            let is_same = |&known: &ArrayId| {
                let array: &PlannedArray = &self.arrays[known];
                array.dtype == node.dtype
                    && array.parts().all(|part: &Operand| part.is_same_input(operand))
            };
            let known: &mut SmallVec<[ArrayId; 1]> =
                self.sources.entry(operand.address).or_default();
            // Only the latest few are compared, since all files have the same address.
            if let Some(same) = known.iter().rev().take(16).copied().find(is_same) {
                return same;
            }
            known.push(self.arrays.len());
        }
        self.add_array(PlannedArray::for_node(node, Storage::Source(Arc::clone(node))))
    }

    fn visit(&mut self, node: Arc<Node>, uses: Vec<Usage>) {
        // A reduction counts even if it is then stored, so that the kernel ends where it has too many.
        if let (NodeKind::Reduced, [usage]) = (&node.kind, &uses[..]) {
            let draft: &mut KernelDraft = &mut self.drafts[usage.site.kernel];
            draft.reductions += usize::from(matches!(draft.kernel.kind, KernelKind::WholeLanes));
        }
        let needs_array: bool = self.wanted_as_arrays.remove(&node.id)
            || uses.iter().any(|usage| !matches!(usage.need, Need::Term(_)));
        match &node.kind {
            NodeKind::Source(source) => {
                let array: ArrayId = self.source_array(&node, source);
                self.read_from(array, uses);
            }
            NodeKind::Counter if !needs_array => {
                let array: ArrayId =
                    self.add_array(PlannedArray::for_node(&node, Storage::Nowhere));
                self.read_from(array, uses);
            }
            // All outputs of a call are dealt with together, when the call's turn comes.
            &NodeKind::Output { number, .. } => {
                let call: u64 = node.operands[0].node.id;
                self.uses_of(&node.operands[0].node);
                self.outputs.entry(call).or_default().push((number, (node, uses)));
            }
            NodeKind::Call(operation) => self.start_call(&node, operation),
            // The operand itself is stored, so that one array serves all of its uses, and nothing is copied.
            NodeKind::Stored if node.operands[0].is_whole() && node.operands[0].node.cost > 0 => {
                let operand: &Arc<Node> = &node.operands[0].node;
                self.wanted_as_arrays.insert(operand.id);
                uses.into_iter().for_each(|usage: Usage| self.add_usage(operand, usage));
            }
            NodeKind::Flatten if self.is_dense_result(&node, &uses) => {
                let result: ArrayId = self.take_over_result(&node, &uses);
                self.start_storing(&node, result);
            }
            NodeKind::Flatten => {
                let operand: u64 = node.operands[0].node.id;
                self.uses_of(&node.operands[0].node);
                self.flattenings.entry(operand).or_default().push((node, uses));
            }
            _ if needs_array || self.must_store(&node, &uses) => self.store(&node, uses),
            _ => {
                let was_counted_as_array: bool = self.rules.caution > 0 && node.cost > 0;
                for Usage { site, need } in uses {
                    let Need::Term(number) = need else { unreachable!("no use needs an array") };
                    let draft: &mut KernelDraft = &mut self.drafts[site.kernel];
                    draft.arrays -= usize::from(was_counted_as_array);
                    draft.concatenations += usize::from(
                        matches!(node.kind, NodeKind::Concatenation(_)) && !site.is_side,
                    );
                    self.compute(&node, &Site { is_side: false, ..site }, number);
                }
            }
        }
    }

    /// Starts the kernel that writes `node` to a temporary, from which its `uses` read it.
    fn store(&mut self, node: &Arc<Node>, uses: Vec<Usage>) {
        let array: ArrayId = self.add_array(PlannedArray::for_node(node, Storage::Temporary));
        self.read_from(array, uses);
        self.start_storing(node, array);
    }

    /// Stores each view that is flattened of the node with this `id`, once. Each gather from a computed array flattens that anew.
    fn store_flattenings_of(&mut self, id: u64) {
        let mut by_view: Vec<Used> = Vec::new();
        let mut positions: FxHashMap<Arc<IndexMap>, usize> = FxHashMap::default();
        for (node, uses) in self.flattenings.remove(&id).into_iter().flatten() {
            match *positions.entry(Arc::clone(&node.operands[0].map)).or_insert(by_view.len()) {
                known if known < by_view.len() => by_view[known].1.extend(uses),
                _ => by_view.push((node, uses)),
            }
        }
        by_view.into_iter().for_each(|(node, uses): Used| self.store(&node, uses));
    }

    /// Whether `node` cannot be computed inside the kernels that use it, or should not be.
    fn must_store(&self, node: &Node, uses: &[Usage]) -> bool {
        let any_use = |test: &dyn Fn(&KernelDraft, &Site) -> bool| {
            uses.iter().any(|usage: &Usage| test(&self.drafts[usage.site.kernel], &usage.site))
        };
        let can_fuse = |draft: &KernelDraft, site: &Site| {
            let fits = |fusable: &Fusable| draft.can_fuse(fusable, &site.map);
            site.region.is_none() && node.fusable.as_deref().is_some_and(fits)
        };
        let is_full = |draft: &KernelDraft| {
            (draft.is_at_loads
                && (draft.numbered > MOST_TERMS_AT_LOADS
                    || matches!(node.kind, NodeKind::Loop(..))))
                || self.rules.is_full(
                    draft.numbered + draft.terms_in_loops,
                    draft.arrays,
                    draft.reductions,
                )
        };
        match node.kind {
            NodeKind::Stored => true,
            NodeKind::Fold { .. } => any_use(&|draft, site| !can_fuse(draft, site)),
            NodeKind::Reduced => {
                let has_enough =
                    |draft: &KernelDraft| draft.has_scan || draft.reductions > MOST_REDUCTIONS;
                uses.len() > 1
                    || any_use(&|draft, site| !can_fuse(draft, site) || has_enough(draft))
            }
            // An operation may drop axes of its domain, and a stencil's steps would then go astray. A
            // stencil that wraps around cannot run in cells.
            NodeKind::Stencil => any_use(&|draft, site| {
                matches!(draft.kernel.kind, KernelKind::Call { .. })
                    || draft.concatenations > 0
                    || site.region.is_some()
                    || !site.map.is_permutation_of(&node.shape)
            }),
            NodeKind::Apply(_) | NodeKind::Loop(..)
                if node.cost >= LEAST_COST
                    && uses.chunk_by(|a, b| a.site.kernel == b.site.kernel).count()
                        > MOST_KERNELS =>
            {
                true
            }
            NodeKind::Apply(_) | NodeKind::Loop(..) => any_use(&|draft, site| {
                let (repeats, all_uses): (usize, usize) = site.repeats_and_uses();
                let is_wasteful: bool = repeats >= LEAST_REPEATS
                    && node.cost >= LEAST_COST
                    && all_uses >= LEAST_ELEMENTS;
                is_full(draft) || (is_wasteful && !can_fuse(draft, site))
            }),
            NodeKind::Concatenation(axis) => {
                let has_too_many = |uses: &[Usage]| {
                    let is_new_view = |&k: &usize| {
                        uses[..k].iter().all(|earlier| earlier.site.map != uses[k].site.map)
                    };
                    uses.len() > MOST_CONCATENATION_SITES
                        || (0..uses.len()).filter(is_new_view).count() > MOST_CONCATENATION_VIEWS
                };
                uses.chunk_by(|a, b| a.site.kernel == b.site.kernel).any(has_too_many)
                    || any_use(&|draft, site| {
                        let can_cut: bool = match site.sides(axis, node.operands[0].shape()[axis]) {
                            Sides::One(_) => true,
                            Sides::Both { axis, .. } => draft.can_have_seam_along(axis),
                            Sides::Mixed => false,
                        };
                        let has_enough: bool =
                            draft.concatenations >= MOST_CONCATENATIONS && !site.is_side;
                        !(can_cut && draft.can_run_in_cells()) || has_enough || is_full(draft)
                    })
            }
            _ => false,
        }
    }

    /// Has each of `uses` read its node from `array`.
    pub fn read_from(&mut self, array: ArrayId, uses: Vec<Usage>) {
        let PlannedArray { dtype, ref storage, .. } = self.arrays[array];
        for Usage { site, need } in uses {
            let draft: &mut KernelDraft = &mut self.drafts[site.kernel];
            match need {
                Need::Input(number) => draft.kernel.inputs[number].array = array,
                Need::Operand(number) => draft.operands[number].array = array,
                Need::Term(number) => {
                    let term: Term = match storage {
                        Storage::Nowhere => {
                            Term::Index { port: draft.add_input(array, site, Role::Index) }
                        }
                        _ => Term::read(draft.add_input(array, site, Role::Elements)),
                    };
                    draft.found.push((number, Found::Term(term), dtype));
                }
            }
        }
    }

    /// Adds a draft for a kernel that stores a value of `rank` axes, and returns the draft's position.
    pub fn start(&mut self, kernel: PlannedKernel, rank: usize, outputs: Vec<KernelPort>) -> usize {
        self.drafts.push(KernelDraft::new(PlannedKernel { outputs, ..kernel }, rank));
        self.drafts.len() - 1
    }

    /// Starts the kernel that computes `node` and writes it to `array`.
    fn start_storing(&mut self, node: &Arc<Node>, array: ArrayId) {
        let rank: usize = node.shape.len();
        let kernel: PlannedKernel = match (&node.kind, &node.operands[..]) {
            (NodeKind::Stored, [value]) => {
                return self.start_copy(value, array, &IndexMap::identity(&node.shape));
            }
            (NodeKind::Flatten, [value]) => {
                return self.start_copy(value, array, &IndexMap::flat(value.shape()));
            }
            (NodeKind::Fold { is_short, .. }, [lanes]) if !is_short || self.rules.cuts_lanes => {
                PlannedKernel::new(KernelKind::Accumulate, lanes.shape(), rank..lanes.shape().len())
            }
            _ => empty_kernel_for(&Value::from_node(node), self.rules.cuts_lanes),
        };
        let map: IndexMap = IndexMap::leading(&kernel.domain, rank);
        let kernel: usize =
            self.start(kernel, rank, vec![KernelPort::elements(array, map.clone())]);
        let result: TermId = self.drafts[kernel].next_number();
        self.drafts[kernel].results.push(result);
        self.compute(node, &Site::everywhere(kernel, map), result);
    }

    /// Starts a kernel that writes `value` to the view `target` of `array`.
    fn start_copy(&mut self, value: &Value, array: ArrayId, target: &IndexMap) {
        let rank: usize = value.shape().len();
        let kernel: PlannedKernel = empty_kernel_for(value, self.rules.cuts_lanes);
        let map: IndexMap = IndexMap::leading(&kernel.domain, rank);
        let kernel: usize =
            self.start(kernel, rank, vec![KernelPort::elements(array, map.then(target))]);
        let result: TermId = self.need_term(value, &Site::everywhere(kernel, map));
        self.drafts[kernel].results.push(result);
    }

    /// The uses of `node` that have been found so far. The node is then sure to be visited.
    pub fn uses_of(&mut self, node: &Arc<Node>) -> &mut Vec<Usage> {
        &mut self
            .waiting
            .entry(node.id)
            .or_insert_with(|| (Arc::clone(node), Vec::with_capacity(1)))
            .1
    }

    pub fn add_usage(&mut self, node: &Arc<Node>, usage: Usage) {
        let uses: &mut Vec<Usage> = self.uses_of(node);
        uses.insert(
            uses.partition_point(|known: &Usage| known.site.kernel <= usage.site.kernel),
            usage,
        );
    }
}

//! The part of fusion that computes a node inside a kernel, as terms of that kernel's dataflow.

use super::array::{ArrayId, PlannedArray, Storage};
use super::draft::{Found, KernelDraft};
use super::fuser::{Fuser, Need, Usage};
use super::kernel::KernelPort;
use super::site::{Sides, Site};
use crate::graph::{Fusable, IndexMap, LaneShape, Node, NodeKind, PerAxis, Value};
use crate::job::{FoldId, Read, Role, TableField, Term, TermId};
use ndstream_kernels::__private::EdgeRule;
use ndstream_kernels::builtin::pieces::Type;
use smallvec::SmallVec;
use std::sync::Arc;

impl Fuser {
    /// The number of a kernel's term for `value`, which the kernel uses at `site`.
    pub fn need_term(&mut self, value: &Value, site: &Site) -> TermId {
        let (kernel, site): (usize, Site) = (site.kernel, site.behind(value));
        let uses: &[Usage] = self.uses_of(&value.node);
        let first: usize = uses.partition_point(|usage: &Usage| usage.site.kernel < kernel);
        for usage in uses[first..].iter().take_while(|usage: &&Usage| usage.site.kernel == kernel) {
            match usage.need {
                Need::Term(number)
                    if usage.site.map == site.map && usage.site.region == site.region =>
                {
                    return number;
                }
                _ => {}
            }
        }
        let counts_as_array: bool = match value.node.kind {
            NodeKind::Constant(_) => false,
            _ if self.rules.caution > 0 => true,
            // The reads of a stencil or of a table mostly share one array.
            NodeKind::Neighbour(..) | NodeKind::Table(_) => false,
            // A cell reads the arrays of only one side of a concatenation.
            _ => value.node.cost == 0 && site.region.is_none(),
        };
        self.drafts[kernel].arrays += usize::from(counts_as_array);
        let number: TermId = self.drafts[kernel].next_number();
        self.add_usage(&value.node, Usage { site, need: Need::Term(number) });
        number
    }

    /// The number of a new input of a kernel's dataflow, for which `value` must be an array.
    fn need_input(&mut self, value: &Value, site: &Site, role: Role) -> usize {
        let site: Site = site.behind(value);
        // The array is filled in when the value's node is visited.
        let input: usize = self.drafts[site.kernel].add_input(0, site.clone(), role);
        self.add_usage(&value.node, Usage { site, need: Need::Input(input) });
        input
    }

    /// Computes `node` as the term `number` of the kernel that uses it at `site`.
    pub fn compute(&mut self, node: &Node, site: &Site, number: TermId) {
        let (kernel, operands): (usize, &[Value]) = (site.kernel, &node.operands);
        let table_site = |len: usize| Site { map: IndexMap::identity(&[len]), ..site.clone() };
        let term: Term = match node.kind {
            NodeKind::Constant(bits) => {
                let constants: &mut Vec<(u64, [u64; 2])> =
                    &mut self.drafts[kernel].kernel.constants;
                constants.push((node.id, bits));
                Term::Constant(constants.len() - 1)
            }
            NodeKind::Counter => {
                let array: ArrayId = self.add_array(PlannedArray::for_node(node, Storage::Nowhere));
                Term::Index {
                    port: self.drafts[kernel].add_input(array, site.clone(), Role::Index),
                }
            }
            NodeKind::Apply(piece) => {
                let ids: PerAxis<TermId> =
                    operands.iter().map(|operand: &Value| self.need_term(operand, site)).collect();
                Term::apply(piece.0, &ids)
            }
            // Each result brings a copy of its loop, and `KernelDraft::finish` merges the equal copies.
            NodeKind::Loop(ref body, result) => {
                let ids: Vec<TermId> =
                    operands.iter().map(|operand: &Value| self.need_term(operand, site)).collect();
                let draft: &mut KernelDraft = &mut self.drafts[kernel];
                let whole_loop: TermId = draft.next_number();
                draft.terms_in_loops += body.size();
                return draft.found.extend([
                    (number, Found::Term(Term::LoopResult(whole_loop, result)), node.dtype),
                    (whole_loop, Found::Term(Term::Loop(Arc::clone(body), ids)), Type::U32),
                ]);
            }
            NodeKind::Reduced | NodeKind::Stencil | NodeKind::ForEachRow => {
                self.drafts[kernel].has_stencil |= matches!(node.kind, NodeKind::Stencil);
                self.drafts[kernel].has_scan |= matches!(
                    node.fusable.as_deref(),
                    Some(Fusable { lanes: LaneShape::Scan { .. }, .. })
                );
                let same: TermId = self.need_term(&operands[0], site);
                return self.drafts[kernel].found.push((number, Found::Alias(same), node.dtype));
            }
            NodeKind::Concatenation(axis) => {
                let found: Found = self.concatenation(operands, axis, site);
                return self.drafts[kernel].found.push((number, found, node.dtype));
            }
            NodeKind::Neighbour(ref steps, rule) => self.neighbour(node, site, steps, rule),
            NodeKind::Table(field) => {
                let len: usize = operands[0].shape()[0];
                let port: usize =
                    self.need_input(&operands[0], &table_site(len), Role::Table { len, stride: 0 });
                Term::Table { port, field }
            }
            // A fault belongs to a table, so this is a table that has a length and no memory.
            NodeKind::Fault(len) => {
                let table = PlannedArray {
                    storage: Storage::Nowhere,
                    ..PlannedArray::row_major(&[len], Type::U8)
                };
                let array: ArrayId = *self.faults.entry(len).or_insert_with(|| {
                    self.arrays.push(table);
                    self.arrays.len() - 1
                });
                let role: Role = Role::Table { len, stride: 0 };
                let port: usize = self.drafts[kernel].add_input(array, table_site(len), role);
                Term::Table { port, field: TableField::Fault }
            }
            NodeKind::Fold { fold, .. } => {
                // The kernel's folded axes move along the further axes that the fold's operand has.
                let mut lanes: Site = site.clone();
                for &axis in &self.drafts[kernel].kernel.folded {
                    lanes.map.steps[axis] = (lanes.map.offsets.len(), 1);
                    lanes.map.offsets.push(0);
                }
                Term::Fold(fold, self.need_term(&operands[0], &lanes))
            }
            NodeKind::Scan { fold, is_short, ref checkpoints } => {
                self.drafts[kernel].kernel.checkpoints = checkpoints.clone();
                return self.scan(node, site, number, (fold, is_short));
            }
            NodeKind::Source(_)
            | NodeKind::Call(_)
            | NodeKind::Output { .. }
            | NodeKind::Flatten
            | NodeKind::Stored => unreachable!("such a node is always an array"),
        };
        self.drafts[kernel].found.push((number, Found::Term(term), node.dtype));
    }

    /// What the concatenation of the two `sides` along `axis` is to the kernel that uses it at `site`.
    fn concatenation(&mut self, sides: &[Value], axis: usize, site: &Site) -> Found {
        let starts: [usize; 2] = [0, sides[0].shape()[axis]];
        match site.sides(axis, starts[1]) {
            Sides::One(side) => {
                Found::Alias(self.need_term(&sides[side], &site.side(axis, starts[side])))
            }
            Sides::Both { axis: kernel_axis, at, first } => {
                let seen: std::ops::Range<usize> = site.bounds()[kernel_axis].clone();
                let parts = [(first, seen.start..at), (1 - first, at..seen.end)];
                let terms: [TermId; 2] = parts.map(|(side, range)| {
                    let mut site: Site = site.side(axis, starts[side]);
                    site.region.iter_mut().for_each(|region| region[kernel_axis] = range.clone());
                    self.need_term(&sides[side], &site)
                });
                Found::Term(Term::Concatenation { axis: kernel_axis, at, sides: terms })
            }
            Sides::Mixed => unreachable!("such a concatenation is stored"),
        }
    }

    /// The term that reads the neighbour `node`, which lies `steps` away along the node's own axes.
    fn neighbour(&mut self, node: &Node, site: &Site, steps: &[isize], rule: EdgeRule) -> Term {
        let map: &IndexMap = &site.map;
        // A term counts its steps along the kernel's axes, from the last one backwards.
        let along = |axis: usize| if map.moves(axis) { steps[map.steps[axis].0] } else { 0 };
        let mut steps: SmallVec<[isize; 3]> = (0..map.shape.len()).rev().map(along).collect();
        while steps.last() == Some(&0) {
            steps.pop();
        }
        let mut role: Role = Role::Elements;
        role.widen(&steps, rule == EdgeRule::Wrap);
        let outside: Option<TermId> =
            node.operands.get(1).map(|constant: &Value| self.need_term(constant, site));
        let port: usize = self.need_input(&node.operands[0], site, role);
        Term::Read(Read { port, steps, rule, outside })
    }

    /// Computes the scan `node` as the term `number` of a kernel. Long lanes get an array for the carry.
    fn scan(&mut self, node: &Node, site: &Site, number: TermId, (fold, is_short): (FoldId, bool)) {
        let (kernel, values): (usize, TermId) =
            (site.kernel, self.need_term(&node.operands[0], site));
        let draft: &mut KernelDraft = &mut self.drafts[kernel];
        let start: TermId = draft.next_number();
        draft.has_scan = true;
        draft.found.push((number, Found::Term(Term::Scan(fold, [start, values])), node.dtype));
        draft.found.push((start, Found::Term(Term::Identity(fold)), node.dtype));
        if !is_short {
            let kept: usize = node.shape.len() - 1;
            let array: ArrayId = self.add_array(PlannedArray {
                shape: node.shape[..kept].into(),
                dtype: node.dtype,
                strides: node.strides[..kept].into(),
                storage: Storage::Temporary,
            });
            let map: IndexMap = site.map.then(&IndexMap::leading(&node.shape, kept));
            self.drafts[kernel].kernel.carry = Some(KernelPort {
                role: Role::Accumulator(None),
                ..KernelPort::elements(array, map)
            });
        }
    }
}

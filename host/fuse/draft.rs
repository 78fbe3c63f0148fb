//! A kernel whose terms are still being found, from its results backwards.

use super::array::ArrayId;
use super::kernel::{KernelKind, KernelPort, PlannedKernel};
use super::site::Site;
use crate::graph::{Fusable, IndexMap, LaneShape, PerAxis, Value};
use crate::job::{Role, Term, TermId};
use ndstream_kernels::builtin::pieces::Type;
use std::sync::Arc;

/// A term gets its number when it is first needed, which is before it is known. So these numbers are
/// not yet positions in a dataflow.
pub(super) struct KernelDraft {
    /// The kernel, without its dataflow.
    pub kernel: PlannedKernel,
    /// The terms that have been found, with their numbers. Each comes before its operands.
    pub found: Vec<(TermId, Found, Type)>,
    /// How many terms have been given a number.
    pub numbered: usize,
    /// The terms in the bodies of the kernel's loops, which get no numbers.
    pub terms_in_loops: usize,
    /// The numbers of the terms that are the dataflow's results.
    pub results: PerAxis<TermId>,
    /// The inputs of an operation that it takes as arrays.
    pub operands: Vec<KernelPort>,
    /// About how many arrays the kernel will read.
    pub arrays: usize,
    /// The number of reductions of short lanes that only this kernel uses.
    pub reductions: usize,
    /// The number of concatenations that the kernel computes, without those that are a side of another.
    pub concatenations: usize,
    /// The number of axes of the value that the kernel stores. Any further axes are only folded.
    pub rank: usize,
    pub has_scan: bool,
    pub has_stencil: bool,
    /// Whether the terms go into an operation's loads.
    pub is_at_loads: bool,
    /// Whether the kernel is a copy that has turned out to be needless.
    pub is_dropped: bool,
}

/// What a numbered term has turned out to be.
pub(super) enum Found {
    Term(Term),
    /// The same as the term with this number.
    Alias(TermId),
}

/// An empty kernel for `value`, whose folded axes suit the latest fold or scan below that value.
/// If the fusion `cuts_lanes`, the kernel takes in no fold.
pub(super) fn empty_kernel_for(value: &Value, cuts_lanes: bool) -> PlannedKernel {
    let shape: &[usize] = value.shape();
    let suited = |Fusable { map, lanes, .. }: Fusable| match lanes {
        LaneShape::Scan { shape: scanned, is_short } => {
            let axis: usize = map.along(scanned.len() - 1)?;
            let kernel = || PlannedKernel::new(KernelKind::Scan { is_short }, shape, [axis]);
            map.is_permutation_of(&scanned).then(kernel)
        }
        LaneShape::Fold(_) if cuts_lanes => None,
        // The value has one element for each lane, so the lanes' axes are added to the domain.
        LaneShape::Fold(lengths) if map.repeated_axes().next().is_none() => {
            let domain: Vec<usize> = [shape, &lengths].concat();
            Some(PlannedKernel::new(KernelKind::WholeLanes, &domain, shape.len()..domain.len()))
        }
        // The fold's result goes back to each element of its lane, as in a softmax.
        LaneShape::Fold(lengths) => {
            let kernel = || PlannedKernel::new(KernelKind::WholeLanes, shape, map.repeated_axes());
            map.repeated_axes().map(|axis: usize| shape[axis]).eq(lengths).then(kernel)
        }
    };
    value
        .fusable()
        .map(Arc::unwrap_or_clone)
        .and_then(suited)
        .unwrap_or_else(|| PlannedKernel::new(KernelKind::Map, shape, []))
}

impl KernelDraft {
    pub fn new(kernel: PlannedKernel, rank: usize) -> Self {
        Self {
            kernel,
            found: Vec::new(),
            numbered: 0,
            terms_in_loops: 0,
            results: PerAxis::new(),
            operands: Vec::new(),
            arrays: 0,
            reductions: 0,
            concatenations: 0,
            rank,
            has_scan: false,
            has_stencil: false,
            is_at_loads: false,
            is_dropped: false,
        }
    }

    /// The number for a new term.
    pub fn next_number(&mut self) -> TermId {
        self.numbered += 1;
        self.numbered - 1
    }

    /// Adds an input for the dataflow, and returns its number. Equal inputs are merged in the end.
    pub fn add_input(&mut self, array: ArrayId, site: Site, role: Role) -> usize {
        self.kernel.inputs.push(KernelPort { array, map: site.map, role, region: site.region });
        self.kernel.inputs.len() - 1
    }

    /// Whether the kernel can run as several jobs, one for each cell that its concatenations make.
    pub fn can_run_in_cells(&self) -> bool {
        !self.has_stencil && !matches!(self.kernel.kind, KernelKind::Call { .. })
    }

    /// Whether two cells can meet along `axis`. Only a kernel that merges states can cut its lanes so.
    pub fn can_have_seam_along(&self, axis: usize) -> bool {
        matches!(self.kernel.kind, KernelKind::Accumulate) || !self.kernel.folded.contains(&axis)
    }

    /// Whether the kernel can compute the fold or the scan of a node that it sees through `map`.
    pub fn can_fuse(&self, fusable: &Fusable, map: &IndexMap) -> bool {
        let PlannedKernel { kind, domain, folded, .. } = &self.kernel;
        let map: IndexMap = map.then(&fusable.map);
        match (&fusable.lanes, kind) {
            (LaneShape::Fold(lengths), KernelKind::WholeLanes) => {
                map.repeated_axes().eq(folded.iter().copied())
                    && folded.iter().map(|&axis: &usize| &domain[axis]).eq(lengths)
            }
            (LaneShape::Scan { shape, is_short }, KernelKind::Scan { is_short: is_also_short }) => {
                is_short == is_also_short
                    && map.is_permutation_of(shape)
                    && map.along(shape.len() - 1) == Some(folded[0])
            }
            _ => false,
        }
    }

    /// The finished kernel, in which each term comes after its operands and nothing is done twice.
    pub fn finish(self) -> PlannedKernel {
        let Self { kernel: mut raw, found, numbered, results, operands, rank, .. } = self;
        let mut ids: Vec<TermId> = vec![0; numbered];
        raw.dataflow.terms.reserve(found.len());
        for (number, found, dtype) in found.into_iter().rev() {
            ids[number] = match found {
                Found::Alias(other) => ids[other],
                Found::Term(mut term) => {
                    term.operands_mut().iter_mut().for_each(|id: &mut TermId| *id = ids[*id]);
                    raw.dataflow.push(term, dtype)
                }
            };
        }
        raw.dataflow.results =
            results.iter().map(|&number: &TermId| ids[number]).zip(0..).collect();

        let former_rank: usize = raw.domain.len();
        // The fold that the kernel was made for may have been stored for another kernel's sake.
        let combines = |(term, _): &(Term, Type)| matches!(term, Term::Fold(..) | Term::Scan(..));
        if matches!(raw.kind, KernelKind::WholeLanes | KernelKind::Scan { .. })
            && !raw.dataflow.terms.iter().any(combines)
            && !raw.has_stencil()
        {
            raw.domain.truncate(rank);
            (raw.kind, raw.folded) = (KernelKind::Map, PerAxis::new());
            raw.outputs.iter_mut().for_each(|output| fit_to(&raw.domain, former_rank, output));
        }
        raw.inputs
            .iter_mut()
            .for_each(|input: &mut KernelPort| fit_to(&raw.domain, former_rank, input));

        // An empty kernel that absorbs the raw one gets each input, constant and term only once.
        let folded = raw.folded.iter().copied();
        let mut kernel: PlannedKernel = PlannedKernel::new(raw.kind.clone(), &raw.domain, folded);
        kernel.absorb(&raw);
        kernel.inputs.extend(operands);
        PlannedKernel { carry: raw.carry, checkpoints: raw.checkpoints, ..kernel }
    }
}

/// Gives a port of a dataflow the kernel's final domain, in place of one of `former_rank` axes. The
/// port must not move along any axis that this drops or lengthens. It keeps any core axes.
fn fit_to(domain: &[usize], former_rank: usize, port: &mut KernelPort) {
    port.region.iter_mut().for_each(|region| region.truncate(domain.len()));
    if !matches!(port.role, Role::Table { .. }) {
        port.map.shape.drain(domain.len()..former_rank);
        port.map.steps.drain(domain.len()..former_rank);
        port.map.shape[..domain.len()].copy_from_slice(domain);
    }
}

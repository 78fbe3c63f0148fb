//! What fusion gives: kernels, each of which can run on any box of its domain.

use super::array::{ArrayId, PlannedArray};
use crate::graph::{Bounds, Checkpoints, IndexMap, Operation, PerAxis, Reading, Writing};
use crate::graph::{elements, unite, whole};
use crate::job::{Dataflow, Formula, Role, Term, TermId};
use ndstream_kernels::builtin::pieces::Type;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

/// Two kernels are merged only up to these sizes, because a larger one runs out of registers. More terms are allowed
/// if the kernels share most of them.
pub(super) const MOST_MERGED_PORTS: usize = 20;
pub(super) const MOST_MERGED_TERMS: usize = 512;

pub(crate) struct Fused {
    pub arrays: Vec<PlannedArray>,
    /// Each kernel comes after the kernels whose outputs it reads.
    pub kernels: Vec<PlannedKernel>,
}

/// An array as a kernel sees it.
#[derive(Clone, PartialEq)]
pub(crate) struct KernelPort {
    pub array: ArrayId,
    /// The map to the array from the kernel's domain, which any core axes follow. For a table of a
    /// dataflow, the map is from the table's axis alone.
    pub map: IndexMap,
    pub role: Role,
    /// If the port belongs to one side of a concatenation, the box of the domain in which the kernel reads it.
    pub region: Option<Bounds>,
}

#[derive(Clone)]
pub(crate) enum KernelKind {
    /// The kernel is elementwise.
    Map,
    /// The kernel folds whole lanes, and may use the results at once.
    WholeLanes,
    /// The kernel folds any part of its lanes, and merges the states into its outputs.
    Accumulate,
    Scan {
        is_short: bool,
    },
    /// The kernel is a call of an operation. Its dataflow computes the operation's fused inputs.
    Call {
        operation: Arc<dyn Operation>,
        /// For each of the kernel's last inputs, which input of the operation it is.
        operands: PerAxis<usize>,
        epilogue: Option<Epilogue>,
    },
}

/// The part of a call's dataflow that works on the operation's result.
#[derive(Clone, Copy)]
pub(crate) struct Epilogue {
    /// The dataflow's inputs from this one on are the epilogue's.
    pub first_input: usize,
    /// The term that goes to the kernel's output.
    pub result: TermId,
    /// The axis along which that term folds, if it does.
    pub folded_axis: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct PlannedKernel {
    pub kind: KernelKind,
    pub domain: PerAxis<usize>,
    /// The axes of the domain along which the kernel combines elements.
    pub folded: PerAxis<usize>,
    pub inputs: Vec<KernelPort>,
    pub outputs: Vec<KernelPort>,
    /// The state that a scan of long lanes carries from one part of a lane to the next.
    pub carry: Option<KernelPort>,
    /// The saved states from which the kernel's scan can resume.
    pub checkpoints: Option<Arc<Checkpoints>>,
    /// The dataflow's ports are positions in `inputs`, its constants positions in `constants`, and its
    /// results go to positions in `outputs`.
    pub dataflow: Dataflow,
    /// The id of each constant's node, and the constant's bits.
    pub constants: Vec<(u64, [u64; 2])>,
    /// If the kernel must write on the device but its outputs are spilled, the array to which each
    /// output is then copied. Otherwise the list is empty.
    pub spills: Vec<ArrayId>,
}

impl KernelPort {
    /// A port that has each element of `array` at the indices that `map` gives.
    pub fn elements(array: ArrayId, map: IndexMap) -> Self {
        Self { array, map, role: Role::Elements, region: None }
    }

    /// The part of a box of the kernel's domain in which the kernel uses the port, if there is any.
    pub fn used_within(&self, bounds: &Bounds) -> Option<Bounds> {
        let mut used: Bounds = bounds.clone();
        for (range, region) in used.iter_mut().zip(self.region.iter().flatten()) {
            *range = range.start.max(region.start)..range.end.min(region.end);
        }
        (elements(&used) > 0).then_some(used)
    }

    /// A box of the kernel's domain, extended by the whole of the port's core axes.
    pub fn with_core_axes(&self, bounds: &[Range<usize>]) -> Bounds {
        bounds.iter().cloned().chain(whole(&self.map.shape[bounds.len()..])).collect()
    }

    /// The box of the array that a kernel writes through this port, when it runs on `bounds`.
    pub fn written_box(&self, bounds: &Bounds) -> Bounds {
        self.map.image(&self.with_core_axes(bounds))
    }
}

impl PlannedKernel {
    pub fn new(
        kind: KernelKind,
        domain: &[usize],
        folded: impl IntoIterator<Item = usize>,
    ) -> Self {
        Self {
            kind,
            domain: domain.into(),
            folded: folded.into_iter().collect(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            carry: None,
            checkpoints: None,
            dataflow: Dataflow::default(),
            constants: Vec::new(),
            spills: Vec::new(),
        }
    }

    /// The kernel that copies between two arrays with the shape and the type of `like`.
    pub fn copying(from: ArrayId, to: ArrayId, like: &PlannedArray) -> Self {
        let port = |array: ArrayId| KernelPort::elements(array, IndexMap::identity(&like.shape));
        Self {
            inputs: vec![port(from)],
            outputs: vec![port(to)],
            dataflow: Dataflow { terms: vec![(Term::read(0), like.dtype)], results: vec![(0, 0)] },
            ..Self::new(KernelKind::Map, &like.shape, [])
        }
    }

    /// What `explain` and timelines call the kernel.
    pub fn name(&self) -> &'static str {
        match &self.kind {
            KernelKind::Map => "map",
            KernelKind::WholeLanes | KernelKind::Accumulate => "reduce",
            KernelKind::Scan { .. } => "scan",
            KernelKind::Call { operation, .. } => operation.name(),
        }
    }

    /// The inputs, the outputs and the carry.
    pub fn ports(&self) -> impl Iterator<Item = &KernelPort> + Clone {
        self.inputs.iter().chain(&self.outputs).chain(&self.carry)
    }

    /// The inputs that the kernel reads when it runs on `bounds`.
    pub fn inputs_within(&self, bounds: &Bounds) -> impl Iterator<Item = &KernelPort> {
        let is_read =
            |input: &&KernelPort| input.region.is_none() || input.used_within(bounds).is_some();
        self.inputs.iter().filter(is_read)
    }

    /// The arrays in which other kernels find this kernel's outputs.
    pub fn products(&self) -> impl Iterator<Item = ArrayId> + Clone {
        let outputs = self.outputs.iter().enumerate();
        outputs.map(|(number, port)| self.spills.get(number).copied().unwrap_or(port.array))
    }

    /// Whether the kernel cannot stream its outputs to the host or to a file.
    pub fn writes_on_device(&self) -> bool {
        match &self.kind {
            KernelKind::Map | KernelKind::WholeLanes | KernelKind::Scan { .. } => false,
            KernelKind::Accumulate => true,
            KernelKind::Call { operation, epilogue, .. } => epilogue
                .map_or(!matches!(operation.writing(), Writing::Anywhere), |epilogue: Epilogue| {
                    epilogue.folded_axis.is_some()
                }),
        }
    }

    /// The number of inputs that the dataflow reads. Those after them go to an operation as arrays.
    pub fn dataflow_inputs(&self) -> usize {
        match &self.kind {
            KernelKind::Call { operands, .. } => self.inputs.len() - operands.len(),
            _ => self.inputs.len(),
        }
    }

    pub fn epilogue(&self) -> Option<Epilogue> {
        if let KernelKind::Call { epilogue, .. } = self.kind { epilogue } else { None }
    }

    /// Which input of the kernel's operation its own `input` is, or serves to compute. An epilogue's serves none.
    pub fn operation_input(&self, input: usize) -> Option<usize> {
        let KernelKind::Call { operation, operands, epilogue } = &self.kind else { return None };
        if let Some(position) = input.checked_sub(self.dataflow_inputs()) {
            return Some(operands[position]);
        } else if epilogue.is_some_and(|epilogue: Epilogue| input >= epilogue.first_input) {
            return None;
        }
        let reads_it = |&(_, result): &(usize, &(TermId, usize))| {
            let mut terms = self.dataflow.extract(&[*result], |_| None).terms.into_iter();
            terms
                .any(|(mut term, _)| term.port_mut().is_some_and(|port: &mut usize| *port == input))
        };
        let fused = (0..operands.len() + self.dataflow.results.len())
            .filter(|&k: &usize| operation.reading(k).is_fused());
        fused.zip(&self.dataflow.results).find(reads_it).map(|(number, _)| number)
    }

    /// How the kernel reads the input with this number.
    pub fn reading(&self, input: usize) -> Reading {
        let streamed = || Reading::Streamed(self.inputs[input].role.clone());
        let KernelKind::Call { operation, operands, .. } = &self.kind else { return streamed() };
        // Finding the fused input that an array serves takes time, and only matters if that is read at loads.
        let is_loaded = |k: usize| operation.reading(k) == Reading::AtLoads { on_device: true };
        if input < self.dataflow_inputs()
            && !(0..operands.len() + self.dataflow.results.len()).any(is_loaded)
        {
            return streamed();
        }
        match self.operation_input(input).map(|number: usize| operation.reading(number)) {
            Some(Reading::AtLoads { on_device: true }) => Reading::OnDevice,
            Some(reading) if !reading.is_fused() => reading,
            _ => streamed(),
        }
    }

    /// Whether each chunk must hold all of `axis`, because the kernel folds whole lanes along it.
    pub fn has_whole_lanes_along(&self, axis: usize) -> bool {
        matches!(self.kind, KernelKind::WholeLanes | KernelKind::Scan { is_short: true })
            && self.folded.contains(&axis)
    }

    /// Whether the kernel can run on a part of `axis`.
    pub fn can_cut(&self, axis: usize) -> bool {
        let wraps_around = |port: &KernelPort| {
            matches!(port.role, Role::Window { wraps: true, .. })
                && port.role.reach(self.domain.len() - 1 - axis) > 0
        };
        let needs_whole_sums: bool = self.folded.contains(&axis)
            && self.epilogue().is_some_and(|epilogue: Epilogue| epilogue.folded_axis != Some(axis));
        !(needs_whole_sums
            || self.has_whole_lanes_along(axis)
            || self.inputs.iter().any(wraps_around))
    }

    /// What the kernel may read of an input when it runs on `bounds`, as a box of the input's view.
    pub fn reach(&self, input: &KernelPort, bounds: &Bounds) -> Bounds {
        if let Role::Table { .. } = input.role {
            return whole(&input.map.shape);
        }
        let mut reach: Bounds = input.with_core_axes(bounds);
        for (from_last, (range, &len)) in reach.iter_mut().zip(&self.domain).rev().enumerate() {
            let halo: usize = input.role.reach(from_last);
            *range = range.start.saturating_sub(halo)..len.min(range.end + halo);
        }
        reach
    }

    /// Grows `read` by the box of an input's array that the kernel may read when it runs on `bounds`.
    pub fn add_read_box(&self, input: &KernelPort, bounds: &Bounds, read: &mut Option<Bounds>) {
        if let Some(used) = input.used_within(bounds) {
            unite(read, input.map.image(&self.reach(input, &used)));
        }
    }

    /// How many elements the kernel fetches of the input with this number, when it runs on `bounds`.
    pub fn elements_read(&self, input: usize, bounds: &Bounds) -> usize {
        let port: &KernelPort = &self.inputs[input];
        port.used_within(bounds).map_or(0, |used: Bounds| match self.reading(input) {
            Reading::Picked(_) => elements(&used),
            _ => port.map.distinct_elements(&self.reach(port, &used)),
        })
    }

    /// The elements that a run on `bounds` counts for in reports of progress.
    pub fn counted_elements(&self, bounds: &Bounds) -> usize {
        match &self.kind {
            KernelKind::Call { operation, .. } => operation
                .counted_elements(&bounds.iter().map(Range::len).collect::<PerAxis<usize>>()),
            _ => elements(bounds),
        }
    }

    /// Whether the kernel reads any input through a stencil's window.
    pub fn has_stencil(&self) -> bool {
        self.inputs.iter().any(|input: &KernelPort| input.role.is_window())
    }

    /// Whether one kernel could do the work of this one and of `other`.
    pub fn can_absorb(&self, other: &Self) -> bool {
        use KernelKind::{Accumulate, Map, WholeLanes};
        matches!(
            (&self.kind, &other.kind),
            (Map, Map) | (WholeLanes, WholeLanes) | (Accumulate, Accumulate)
        ) && (&self.domain, &self.folded) == (&other.domain, &other.folded)
            && self.spills.is_empty()
            && other.spills.is_empty()
            && self.ports().count() + other.ports().count() <= MOST_MERGED_PORTS
            && !((self.has_concatenations() && other.has_stencil())
                || (other.has_concatenations() && self.has_stencil()))
            && (self.terms() + other.terms() <= MOST_MERGED_TERMS
                || self.shares_most_terms_with(other))
    }

    /// The number of the dataflow's terms, with those in the bodies of its loops.
    pub(super) fn terms(&self) -> usize {
        self.dataflow.sum_over_terms(|_| 1)
    }

    /// Whether three quarters of the shorter kernel's terms are in the longer one too, as with the results of a recurrence.
    /// One kernel for both is then hardly longer, and does about half of the work.
    fn shares_most_terms_with(&self, other: &Self) -> bool {
        let mut merged: Self = self.clone();
        merged.absorb(other);
        let shared: usize = self.terms() + other.terms() - merged.terms();
        4 * shared >= 3 * self.terms().min(other.terms())
    }

    /// Takes on the work of `other`. What both read or compute is then done once.
    pub fn absorb(&mut self, other: &Self) {
        let ports: Vec<usize> = other.inputs.iter().map(|input| self.input_for(input)).collect();
        let more_terms: usize = other.dataflow.terms.len();
        self.dataflow.terms.reserve(more_terms);
        let mut known_terms: FxHashMap<Term, TermId> = FxHashMap::default();
        known_terms.reserve(self.dataflow.terms.len() + more_terms);
        known_terms.extend(self.dataflow.terms.iter().map(|(term, _)| term.clone()).zip(0..));
        let mut known_constants: FxHashMap<u64, usize> =
            self.constants.iter().map(|&(id, _)| id).zip(0..).collect();
        let mut new_ids: Vec<TermId> = Vec::with_capacity(more_terms);
        for (mut term, dtype) in other.dataflow.terms.iter().cloned() {
            term.operands_mut().iter_mut().for_each(|id: &mut TermId| *id = new_ids[*id]);
            term.port_mut().into_iter().for_each(|port: &mut usize| *port = ports[*port]);
            if let Term::Constant(number) = &mut term {
                let constant @ (id, _): (u64, [u64; 2]) = other.constants[*number];
                *number = *known_constants.entry(id).or_insert_with(|| {
                    self.constants.push(constant);
                    self.constants.len() - 1
                });
            }
            let add = |term: &Term| self.dataflow.push(term.clone(), dtype);
            new_ids.push(*known_terms.entry(term).or_insert_with_key(add));
        }
        let first_output: usize = self.outputs.len();
        let moved = |&(id, output): &(TermId, usize)| (new_ids[id], first_output + output);
        self.dataflow.results.extend(other.dataflow.results.iter().map(moved));
        self.outputs.extend_from_slice(&other.outputs);
    }

    /// The number of an input that can serve as `wanted`, which is added if there is none. One halo
    /// serves all stencils of an array.
    fn input_for(&mut self, wanted: &KernelPort) -> usize {
        use Role::{Elements, Window};
        let serves = |input: &KernelPort| {
            let role_fits = || match (&input.role, &wanted.role) {
                (Window { wraps, .. }, Window { wraps: also_wraps, .. }) => wraps == also_wraps,
                (Window { .. }, Elements) | (Elements, Window { .. }) => true,
                (role, wanted_role) => role == wanted_role,
            };
            input.array == wanted.array
                && input.region == wanted.region
                && input.map == wanted.map
                && role_fits()
        };
        let Some(number) = self.inputs.iter().position(serves) else {
            self.inputs.push(wanted.clone());
            return self.inputs.len() - 1;
        };
        if let Window { reach, wraps, .. } = &wanted.role {
            let steps: PerAxis<isize> = reach.iter().map(|&reach: &usize| reach as isize).collect();
            self.inputs[number].role.widen(&steps, *wraps);
        }
        number
    }

    /// For each 64-bit word of the constants of the kernel's formula, the position of its constant in `constants`, and its
    /// own position in that constant.
    pub fn words_of_constants(&self) -> impl Iterator<Item = (usize, usize)> {
        self.dataflow.terms.iter().flat_map(|(term, dtype): &(Term, Type)| {
            let (number, words): (usize, usize) = match *term {
                Term::Constant(number) => (number, dtype.size().div_ceil(size_of::<u64>())),
                _ => (0, 0),
            };
            (0..words).map(move |word: usize| (number, word))
        })
    }

    /// The number of those words.
    pub fn constant_words(&self) -> usize {
        self.words_of_constants().count()
    }

    /// The formula for a job whose ports are the kernel's inputs, and then its outputs.
    pub fn formula(&self) -> Formula {
        let mut dataflow: Dataflow = self.dataflow.clone();
        let mut next_word: usize = 0;
        for (term, dtype) in &mut dataflow.terms {
            if let Term::Constant(number) = term {
                *number = next_word;
                next_word += dtype.size().div_ceil(size_of::<u64>());
            }
        }
        // The states of some folds have more words, of which a constant sets only two.
        let bits = |(number, word): (usize, usize)| {
            self.constants[number].1.get(word).copied().unwrap_or(0)
        };
        let constants: Vec<u64> = self.words_of_constants().map(bits).collect();
        dataflow.results.iter_mut().for_each(|(_, port)| *port += self.inputs.len());
        Formula { dataflow, constants }
    }
}

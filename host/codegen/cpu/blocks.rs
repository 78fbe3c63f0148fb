//! Runs a closure on the CPU, a block of elements at a time.
//!
//! Each piece's loop runs over the whole block before the next begins. So the loops are vectorised,
//! their calls cost little, and the values between them stay in the core's cache.
//!
//! A *block* here is a run of elements, not CUDA's block of threads. A *term* is one node of the
//! closure's expression graph, which is its *dataflow*.

use super::access::{ElementBlock, LaunchWords, Prefetch, repeat};
use super::product_sum::ProductSum;
use super::while_loop::LoopRunner;
use super::workspace::{TermBuffer, Workspace};
use crate::codegen::parameters::{self, ParameterLayout};
use crate::codegen::variant::KernelVariant;
use crate::job::{Dataflow, Term, TermId};
use ndstream_kernels::__private::{Definition, Origin, Parameters};
use ndstream_kernels::builtin::pieces::{MAX_OPERANDS, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A block's buffers together should fit in the first-level cache, within these lengths.
const CACHE_BYTES: usize = 24 << 10;
const BLOCK_LENGTHS: (usize, usize) = (128, 1024);
/// A loop's elements stop one by one, and its calls would soon have too few. So a block with a loop
/// may take this many times the bytes.
const MORE_FOR_LOOPS: usize = 4;
/// A block without buffers need not fit any cache, so it has this many times the rows.
const MORE_WITHOUT_BUFFERS: usize = 32;
/// With a transposed array, a block is this wide, so that the block uses whole cache lines of the
/// transposed array too.
const NARROW: usize = 32;

/// The CPU device's kernel for any elementwise dataflow. Its parameters name a [`BlockRunner`].
pub(crate) static BLOCKS_KERNEL: Definition = Definition {
    ptx: "",
    entry: "closure",
    on_cpu: Some(run),
    block: None,
    origin: Origin::Foreign,
};

/// A dataflow, with a buffer assigned to each of its terms.
pub(crate) struct BlockRunner<'a> {
    dataflow: Dataflow,
    constants: &'a [u64],
    pub variant: KernelVariant,
    layout: ParameterLayout,
    /// The most elements in a block.
    len: usize,
    /// The bytes of all buffers, for each element of a block.
    bytes: usize,
    /// The buffer of each term.
    buffers: Vec<TermBuffer>,
    loops: FxHashMap<TermId, LoopRunner>,
    /// For each result, the sum of products that it is, if that needs none of the other terms.
    product_sums: Vec<Option<ProductSum>>,
    /// The terms that are the same in every block, and so are computed once. Equal constants are
    /// listed once.
    uniform: Vec<TermId>,
    /// The terms that are computed for each block, in order.
    varying: Vec<(TermId, Shortcut)>,
}

/// How a term can do without its buffer, where the block is contiguous.
enum Shortcut {
    None,
    /// The term is a read with these steps along the chunk's axes, and may be used `in_place`.
    Read {
        steps: Vec<isize>,
        in_place: bool,
    },
    /// The term is computed straight into this port.
    Write(usize),
    /// The term is a scan, whose states are in this port.
    Scan(usize),
}

impl<'a> BlockRunner<'a> {
    /// `words` holds the constants, and `largest` is the most elements in a chunk. If a result is a
    /// fold, its port holds the fold's states. So does the port of the last result that names a scan.
    pub fn new(
        mut dataflow: Dataflow,
        words: &'a [u64],
        variant: KernelVariant,
        largest: usize,
    ) -> Self {
        let mut shortcuts: Vec<Shortcut> = Vec::with_capacity(dataflow.terms.len());
        for id in 0..dataflow.terms.len() {
            shortcuts.push(Shortcut::for_term(&mut dataflow, &variant, id));
        }
        let find = |&(term, _): &(TermId, usize)| ProductSum::find(&dataflow, &variant, term);
        let product_sums: Vec<Option<ProductSum>> = dataflow.results.iter().map(find).collect();
        let is_needed: Vec<bool> = needed_terms(&dataflow, &product_sums);
        let mut last_use: Vec<TermId> = (0..dataflow.terms.len()).collect();
        for (id, (term, _)) in dataflow.terms.iter().enumerate() {
            term.operands().iter().for_each(|&operand| last_use[operand] = id);
        }
        dataflow.results.iter().for_each(|&(result, _)| last_use[result] = usize::MAX);
        let is_sink = |term: &Term| matches!(term, Term::Fold(..)) || term.scatters();
        for (term, _) in dataflow.terms.iter().filter(|(term, _)| is_sink(term)) {
            term.operands().iter().for_each(|&operand| last_use[operand] = usize::MAX);
        }

        let (mut buffers, mut bytes) = (Vec::with_capacity(dataflow.terms.len()), 0);
        let (mut uniform, mut varying) = (Vec::new(), Vec::new());
        let mut constants: FxHashMap<(&[u64], usize), TermBuffer> = FxHashMap::default();
        let mut loops: FxHashMap<TermId, LoopRunner> = FxHashMap::default();
        let mut free: Vec<TermBuffer> = Vec::new();
        for (id, ((term, dtype), shortcut)) in dataflow.terms.iter().zip(shortcuts).enumerate() {
            if !is_needed[id] {
                buffers.push(TermBuffer::default());
                continue;
            }
            let size = dtype.size();
            let mut fresh = || TermBuffer::allocate(&mut bytes, size);
            let mut fresh_uniform = || {
                uniform.push(id);
                fresh()
            };
            buffers.push(match *term {
                Term::Constant(word) => {
                    let bits = &words[word..][..size.div_ceil(8)];
                    *constants.entry((bits, size)).or_insert_with(fresh_uniform)
                }
                Term::Table { .. } | Term::Identity(_) => fresh_uniform(),
                Term::Loop(ref body, _) => {
                    varying.push((id, shortcut));
                    loops.insert(id, LoopRunner::new(body, &mut bytes));
                    TermBuffer::default()
                }
                Term::LoopResult(source, number) => loops[&source].results[number],
                _ if is_sink(term) => TermBuffer::default(),
                _ => {
                    varying.push((id, shortcut));
                    let reused = free.iter().rposition(|buffer: &TermBuffer| buffer.size == size);
                    reused.map_or_else(fresh, |at| free.remove(at))
                }
            });
            // Operands are freed only now, as a loop whose result overlaps them is not vectorised.
            for &operand in term.operands() {
                let keeps_buffer: bool = matches!(
                    dataflow.terms[operand].0,
                    Term::Constant(_)
                        | Term::Table { .. }
                        | Term::Identity(_)
                        | Term::Loop(..)
                        | Term::LoopResult(..)
                );
                if !keeps_buffer && last_use[operand] == id {
                    last_use[operand] = usize::MAX;
                    free.push(buffers[operand]);
                }
            }
        }
        let room: usize = CACHE_BYTES * if loops.is_empty() { 1 } else { MORE_FOR_LOOPS };
        let fitting: usize =
            1 << (room / bytes.max(1)).clamp(BLOCK_LENGTHS.0, BLOCK_LENGTHS.1).ilog2();
        // A multiple of 64 keeps every buffer on a cache line.
        let len = fitting.min(largest.next_multiple_of(64));
        Self {
            dataflow,
            constants: words,
            layout: ParameterLayout::new(&variant),
            variant,
            len,
            bytes,
            buffers,
            loops,
            product_sums,
            uniform,
            varying,
        }
    }

    /// # Safety
    /// `words` must describe valid memory, of which nothing else uses what the closure writes.
    pub unsafe fn run(&self, words: &[u64]) {
        #[derive(Clone, Copy)]
        #[repr(align(64))]
        struct CacheLine(#[allow(dead_code, reason = "it is used through pointers")] [u8; 64]);

        let (dataflow, launch) =
            (&self.dataflow, &LaunchWords { words, layout: &self.layout, variant: &self.variant });
        let mut memory = vec![CacheLine([0; 64]); self.bytes * self.len / 64];
        let workspace: Workspace =
            Workspace { first: memory.as_mut_ptr().cast(), capacity: self.len };
        let buffer = |term: TermId| self.buffers[term].address(workspace);
        let mut values: Vec<*const u8> =
            (0..dataflow.terms.len()).map(|term| buffer(term).cast_const()).collect();
        for &term in &self.uniform {
            let identity;
            let value: &[u64] = match dataflow.terms[term].0 {
                Term::Table { port, field } => &launch.words[self.layout.table(port, field)..],
                Term::Constant(word) => &self.constants[word..],
                Term::Identity(fold) => {
                    identity = (fold.identity)();
                    &identity
                }
                _ => continue,
            };
            // SAFETY: the words hold one value of the term's type, and its buffer has room for a
            // block.
            unsafe {
                repeat(value.as_ptr().cast(), buffer(term), self.len, dataflow.type_of(term).size())
            };
        }

        let is_strided = self.variant.has_strided_port();
        let width = if is_strided && self.variant.rank > 1 { NARROW } else { self.len };
        let len: usize = self.len * if self.bytes == 0 { MORE_WITHOUT_BUFFERS } else { 1 };
        launch.for_each_block(width, len, |block| {
            // SAFETY: the words describe valid arrays, and the block lies inside them. Each buffer
            // holds a block of its term's type, and is not used for another term until that one's
            // last use is past.
            unsafe {
                self.compute(launch, block, &mut values, workspace);
                for (&(term, port), product_sum) in dataflow.results.iter().zip(&self.product_sums)
                {
                    if let Some(product_sum) = product_sum {
                        product_sum.add(launch, block, port);
                        continue;
                    }
                    let dtype = dataflow.type_of(term);
                    match dataflow.terms[term].0 {
                        Term::Fold(fold, value) => {
                            launch.fold(block, port, fold, values[value], std::ptr::null_mut())
                        }
                        Term::Count(label) => {
                            launch.scatter(block, port, values[label], |_, bin: &mut u64| *bin += 1)
                        }
                        Term::Scatter([label, value]) if dtype == Type::U64 => {
                            let add = |k: usize, bin: &mut u64| {
                                *bin = bin.wrapping_add(*values[value].cast::<u64>().add(k))
                            };
                            launch.scatter(block, port, values[label], add)
                        }
                        Term::Scatter([label, value]) => {
                            let add = |k: usize, bin: &mut f64| {
                                *bin += *values[value].cast::<f64>().add(k)
                            };
                            launch.scatter(block, port, values[label], add)
                        }
                        _ => launch.store(block, port, values[term], dtype.size()),
                    }
                }
            }
        });
    }

    /// Points `values` at each term's values for one block.
    ///
    /// # Safety
    /// `launch` must describe valid memory that contains `block`, and `workspace` must have all
    /// buffers.
    unsafe fn compute(
        &self,
        launch: &LaunchWords<'_>,
        block: &ElementBlock,
        values: &mut [*const u8],
        workspace: Workspace,
    ) {
        let prefetches: SmallVec<[Prefetch; 4]> =
            launch.prefetches(block, self.varying.len()).collect();
        for (step, &(id, ref shortcut)) in self.varying.iter().enumerate() {
            prefetches.iter().for_each(|prefetch: &Prefetch| prefetch.fetch(step));
            let (term, dtype) = &self.dataflow.terms[id];
            let mut to = self.buffers[id].address(workspace);
            // SAFETY: each buffer has room for the block, which is not empty. Every operand has been
            // computed, and has the type that its user takes, as the tape has checked.
            values[id] = unsafe {
                match (term, shortcut) {
                    (Term::Read(read), Shortcut::Read { steps, in_place }) => {
                        let outside = read.outside.map(|constant| values[constant]);
                        launch.load(block, read, steps, outside, dtype.size(), to, *in_place)
                    }
                    (&Term::Index { port }, _) => launch.count(block, port, to.cast()),
                    (Term::Apply { piece, operands }, _) => {
                        if let &Shortcut::Write(port) = shortcut {
                            to = launch.contiguous(block, port, dtype.size()).unwrap_or(to);
                        }
                        let operands: [*const u8; MAX_OPERANDS] =
                            operands.map(|operand| values[operand]);
                        (piece.on_cpu)(block.len(), &operands, to);
                        to
                    }
                    (Term::Loop(_, operands), _) => {
                        let operands: SmallVec<[*const u8; 16]> =
                            operands.iter().map(|&operand: &TermId| values[operand]).collect();
                        self.loops[&id].run(block.len(), &operands, workspace);
                        to
                    }
                    (&Term::Scan(fold, [_, value]), &Shortcut::Scan(port)) => {
                        launch.fold(block, port, fold, values[value], to);
                        to
                    }
                    _ => to,
                }
            };
        }
    }
}

/// Whether each term must be computed. Those that serve only the results' `product_sums` need not be.
fn needed_terms(dataflow: &Dataflow, product_sums: &[Option<ProductSum>]) -> Vec<bool> {
    // A scan is no result any more, and yet must keep its state up to date.
    let is_scan = |(term, _): &(Term, Type)| matches!(term, Term::Scan(..));
    let mut is_needed: Vec<bool> = dataflow.terms.iter().map(is_scan).collect();
    for (&(term, _), product_sum) in dataflow.results.iter().zip(product_sums) {
        is_needed[term] |= product_sum.is_none();
    }
    for (id, (term, _)) in dataflow.terms.iter().enumerate().rev() {
        if is_needed[id] {
            term.operands().iter().for_each(|&operand: &TermId| is_needed[operand] = true);
        }
    }
    is_needed
}

impl Shortcut {
    /// The shortcut of the term `id`. An array that is both read and written gets none, since its old
    /// values may yet be needed. A scan's result is removed, because it only names the states' port.
    fn for_term(dataflow: &mut Dataflow, variant: &KernelVariant, id: TermId) -> Self {
        let result = dataflow.results.iter().rposition(|&(term, _)| term == id);
        match (&dataflow.terms[id].0, result) {
            (Term::Read(read), _) => Self::Read {
                steps: variant.steps(&read.steps),
                in_place: dataflow.results.iter().all(|&(_, port)| port != read.port),
            },
            (Term::Scan(..), Some(result)) => Self::Scan(dataflow.results.remove(result).1),
            (_, Some(result))
                if dataflow.reads().all(|(_, read)| read.port != dataflow.results[result].1) =>
            {
                Self::Write(dataflow.results[result].1)
            }
            _ => Self::None,
        }
    }
}

/// # Safety
/// The parameter must be words that `Compiled::enqueue` made, whose runner and arrays are still
/// alive.
unsafe fn run(parameters: Parameters<'_>) {
    let words: *const u64 = parameters.values[0].cast();
    // SAFETY: the address word names a live runner, and the words have that runner's layout.
    unsafe {
        let blocks = &*(*words.add(parameters::ADDRESS) as *const BlockRunner<'_>);
        blocks.run(std::slice::from_raw_parts(words, blocks.layout.words));
    }
}

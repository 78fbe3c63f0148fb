//! Runs a closure on the CPU, a block of elements at a time.
//!
//! Each piece's loop runs over the whole block before the next begins. So the loops are vectorised,
//! their calls cost little, and the values between them stay in the core's cache.

use super::form::Form;
use super::gather::{Ahead, Block, Task};
use super::task::{self, TaskLayout};
use crate::job::{Formula, Job, Node, NodeId};
use ndstream_kernels::__private::{Definition, Origin, Parameters, with_widest_simd};
use ndstream_kernels::builtin::pieces::MAX_OPERANDS;
use ndstream_kernels::builtin::reduce::Fold;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A block's buffers together should fit in the first-level cache, within these lengths.
const CACHE_BYTES: usize = 24 << 10;
const BLOCK_LENGTHS: (usize, usize) = (128, 1024);
/// With a transposed array, a block is this wide, so that it uses whole cache lines of that too.
const NARROW: usize = 32;

/// Its one parameter is a task, whose address is that of the [`Blocks`].
pub(super) static KERNEL: Definition = Definition {
    ptx: "",
    entry: "closure",
    on_cpu: Some(run),
    block: None,
    origin: Origin::Foreign,
};

pub(super) struct Blocks<'a> {
    formula: &'a Formula,
    pub form: Form,
    layout: TaskLayout,
    /// The most elements in a block.
    len: usize,
    /// The bytes of all buffers, for each element of a block.
    bytes: usize,
    /// The same for the buffers before each node's.
    buffers: Vec<usize>,
    /// The nodes that are the same in every block, one for each buffer, and then the others.
    uniform: Vec<NodeId>,
    varying: Vec<(NodeId, Shortcut)>,
}

/// How a node can do without its buffer, where the block is contiguous.
enum Shortcut {
    None,
    /// It is read where it lies. These are its steps along the chunk's axes.
    Read {
        steps: Vec<isize>,
        in_place: bool,
    },
    /// It is computed straight into this port.
    Write(usize),
}

impl<'a> Blocks<'a> {
    /// `largest` is the most elements in a chunk.
    pub fn new(
        job: &Job<'_>,
        formula: &'a Formula,
        form: Form,
        layout: TaskLayout,
        largest: usize,
    ) -> Self {
        let graph = &formula.graph;
        let mut last_use: Vec<NodeId> = (0..graph.nodes.len()).collect();
        for (id, (node, _)) in graph.nodes.iter().enumerate() {
            node.operands().iter().for_each(|&operand| last_use[operand] = id);
        }
        graph.results.iter().for_each(|&(result, _)| last_use[result] = usize::MAX);

        let (mut buffers, mut bytes) = (Vec::with_capacity(graph.nodes.len()), 0);
        let (mut uniform, mut varying) = (Vec::new(), Vec::new());
        let mut constants: FxHashMap<(&[u64], usize), usize> = FxHashMap::default();
        // Each is a buffer, and the size of its elements.
        let mut free: Vec<(usize, usize)> = Vec::new();
        for (id, (node, of)) in graph.nodes.iter().enumerate() {
            let size = of.size();
            let mut fresh = || {
                bytes += size;
                bytes - size
            };
            let mut fresh_uniform = || {
                uniform.push(id);
                fresh()
            };
            buffers.push(match *node {
                Node::Constant(word) => {
                    let bits = &formula.constants[word..][..size.div_ceil(8)];
                    *constants.entry((bits, size)).or_insert_with(fresh_uniform)
                }
                Node::Table { .. } => fresh_uniform(),
                _ => {
                    varying.push((id, Shortcut::of(job, formula, &form, id)));
                    let reused = free.iter().rposition(|&(_, own)| own == size);
                    reused.map_or_else(fresh, |at| free.remove(at).0)
                }
            });
            // Operands are freed only now, as a loop whose result overlaps them is not vectorised.
            for &operand in node.operands() {
                let is_uniform =
                    matches!(graph.nodes[operand].0, Node::Constant(_) | Node::Table { .. });
                if !is_uniform && last_use[operand] == id {
                    last_use[operand] = usize::MAX;
                    free.push((buffers[operand], graph.type_of(operand).size()));
                }
            }
        }
        let fitting: usize =
            1 << (CACHE_BYTES / bytes).clamp(BLOCK_LENGTHS.0, BLOCK_LENGTHS.1).ilog2();
        // A multiple of 64 keeps every buffer on a cache line.
        let len = fitting.min(largest.next_multiple_of(64));
        Self { formula, form, layout, len, bytes, buffers, uniform, varying }
    }

    /// # Safety
    /// `task` must describe valid memory, of which nothing else uses what the closure writes.
    unsafe fn run(&self, task: &Task<'_>) {
        #[derive(Clone, Copy)]
        #[repr(align(64))]
        struct Line(#[allow(dead_code, reason = "it is used through pointers")] [u8; 64]);

        let graph = &self.formula.graph;
        let mut memory = vec![Line([0; 64]); self.bytes * self.len / 64];
        let memory: *mut u8 = memory.as_mut_ptr().cast();
        let buffer = |node: NodeId| memory.wrapping_add(self.buffers[node] * self.len);
        let mut values: Vec<*const u8> =
            (0..graph.nodes.len()).map(|node| buffer(node).cast_const()).collect();
        for &node in &self.uniform {
            let value: &[u64] = match graph.nodes[node].0 {
                Node::Table { port, field } => &task.words[self.layout.table(port, field)..],
                Node::Constant(word) => &self.formula.constants[word..],
                _ => continue,
            };
            // SAFETY: the words hold one value of the node's type, and its buffer has room for a block.
            unsafe {
                super::gather::repeat(
                    value.as_ptr().cast(),
                    buffer(node),
                    self.len,
                    graph.type_of(node).size(),
                )
            };
        }

        let is_strided = self.form.has_strided_port();
        let width = if is_strided && self.form.rank > 1 { NARROW } else { self.len };
        let mut total = graph.fold.map_or(0.0, Fold::identity);
        for block in task.blocks(width, self.len) {
            // SAFETY: the caller's promise. Each buffer holds a block of its node's type, and is not
            // used for another node until that one's last use is past.
            unsafe {
                self.compute(task, &block, &mut values, buffer);
                for &(node, port) in &graph.results {
                    match graph.fold {
                        Some(fold) => {
                            let values =
                                std::slice::from_raw_parts(values[node].cast(), block.len());
                            total = fold.apply(total, fold_all(values, fold));
                        }
                        None => task.store(&block, port, values[node], graph.type_of(node).size()),
                    }
                }
            }
        }
        if graph.fold.is_some() {
            let partial = task.words[self.layout.first(graph.results[0].1)] as *mut f64;
            // SAFETY: the port of a graph that folds has room for at least one total.
            unsafe { partial.write(total) };
        }
    }

    /// Points `values` at each node's values for one block.
    ///
    /// # Safety
    /// As for `run`, and `buffer` must give each node's buffer.
    unsafe fn compute(
        &self,
        task: &Task<'_>,
        block: &Block,
        values: &mut [*const u8],
        buffer: impl Fn(NodeId) -> *mut u8,
    ) {
        let ahead: SmallVec<[Ahead; 4]> = task.ahead(block).collect();
        for (step, &(id, ref shortcut)) in self.varying.iter().enumerate() {
            ahead.iter().for_each(|ahead| ahead.fetch(step, self.varying.len()));
            let (node, of) = &self.formula.graph.nodes[id];
            let mut to = buffer(id);
            // SAFETY: the caller's promise. A piece's operands have its types, which the tape has checked.
            values[id] = unsafe {
                match (node, shortcut) {
                    (Node::Read(read), Shortcut::Read { steps, in_place }) => {
                        let outside = read.outside.map(|constant| values[constant]);
                        task.load(block, read, steps, outside, of.size(), to, *in_place)
                    }
                    (&Node::Index { port }, _) => task.count(block, port, to.cast()),
                    (Node::Apply { piece, operands }, _) => {
                        if let &Shortcut::Write(port) = shortcut {
                            to = task.contiguous(block, port, of.size()).unwrap_or(to);
                        }
                        let operands: [*const u8; MAX_OPERANDS] =
                            operands.map(|operand| values[operand]);
                        (piece.on_cpu)(block.len(), &operands, to);
                        to
                    }
                    _ => to,
                }
            };
        }
    }
}

impl Shortcut {
    /// An array that is updated takes neither shortcut, since its old values may yet be needed.
    fn of(job: &Job<'_>, formula: &Formula, form: &Form, id: NodeId) -> Self {
        let graph = &formula.graph;
        if let Node::Read(read) = &graph.nodes[id].0 {
            return Self::Read {
                steps: form.steps(&read.steps),
                in_place: !job.ports[read.port].writes,
            };
        }
        let result = graph.stored().find(|&(node, port)| node == id && !job.ports[port].reads);
        result.map_or(Self::None, |(_, port)| Self::Write(port))
    }
}

/// # Safety
/// The parameter must be a task that `Compiled::launch` made, which is still alive.
unsafe fn run(parameters: Parameters<'_>) {
    let words: *const u64 = parameters.values[0].cast();
    // SAFETY: the caller's promise.
    unsafe {
        let blocks = &*(*words.add(task::ADDRESS) as *const Blocks<'_>);
        let words = std::slice::from_raw_parts(words, blocks.layout.words);
        blocks.run(&Task { words, layout: &blocks.layout, form: &blocks.form });
    }
}

/// Folds several totals side by side, which can be vectorised where a single one cannot.
fn fold_all(values: &[f64], fold: Fold) -> f64 {
    let mut totals = [fold.identity(); 16];
    let (rounds, rest) = values.as_chunks::<16>();
    with_widest_simd(
        #[inline(always)]
        || {
            let mut by = |fold: Fold| {
                for round in rounds {
                    totals = std::array::from_fn(|k| fold.apply(totals[k], round[k]));
                }
            };
            match fold {
                Fold::Sum => by(Fold::Sum),
                Fold::Min => by(Fold::Min),
                Fold::Max => by(Fold::Max),
            }
        },
    );
    totals.iter().chain(rest).fold(fold.identity(), |total, &value| fold.apply(total, value))
}

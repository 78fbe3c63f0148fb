//! Runs a closure on the CPU, a block of elements at a time.
//!
//! Each piece's loop runs over the whole block before the next begins. So the loops are vectorised,
//! their calls cost little, and the values between them stay in the core's cache.

use super::form::Form;
use super::gather::{Ahead, Block, Task};
use super::task::{self, TaskLayout};
use crate::job::{Graph, Node, NodeId};
use ndstream_kernels::__private::{Definition, Origin, Parameters};
use ndstream_kernels::builtin::pieces::{MAX_OPERANDS, Type};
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
    graph: Graph,
    constants: &'a [u64],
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
    /// It is a scan, whose states are in this port.
    Scan(usize),
}

impl<'a> Blocks<'a> {
    /// `largest` is the most elements in a chunk. The port of a fold's result holds its states, as
    /// does that of a scan's last.
    pub fn new(mut graph: Graph, words: &'a [u64], form: Form, largest: usize) -> Self {
        let mut shortcuts: Vec<Shortcut> = Vec::with_capacity(graph.nodes.len());
        for id in 0..graph.nodes.len() {
            shortcuts.push(Shortcut::of(&mut graph, &form, id));
        }
        let mut last_use: Vec<NodeId> = (0..graph.nodes.len()).collect();
        for (id, (node, _)) in graph.nodes.iter().enumerate() {
            node.operands().iter().for_each(|&operand| last_use[operand] = id);
        }
        graph.results.iter().for_each(|&(result, _)| last_use[result] = usize::MAX);
        let is_sink = |node: &Node| matches!(node, Node::Fold(..)) || node.scatters();
        for (node, _) in graph.nodes.iter().filter(|(node, _)| is_sink(node)) {
            node.operands().iter().for_each(|&operand| last_use[operand] = usize::MAX);
        }

        let (mut buffers, mut bytes) = (Vec::with_capacity(graph.nodes.len()), 0);
        let (mut uniform, mut varying) = (Vec::new(), Vec::new());
        let mut constants: FxHashMap<(&[u64], usize), usize> = FxHashMap::default();
        // Each is a buffer, and the size of its elements.
        let mut free: Vec<(usize, usize)> = Vec::new();
        for (id, ((node, of), shortcut)) in graph.nodes.iter().zip(shortcuts).enumerate() {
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
                    let bits = &words[word..][..size.div_ceil(8)];
                    *constants.entry((bits, size)).or_insert_with(fresh_uniform)
                }
                Node::Table { .. } | Node::Identity(_) => fresh_uniform(),
                _ if is_sink(node) => 0,
                _ => {
                    varying.push((id, shortcut));
                    let reused = free.iter().rposition(|&(_, own)| own == size);
                    reused.map_or_else(fresh, |at| free.remove(at).0)
                }
            });
            // Operands are freed only now, as a loop whose result overlaps them is not vectorised.
            for &operand in node.operands() {
                let is_uniform = matches!(
                    graph.nodes[operand].0,
                    Node::Constant(_) | Node::Table { .. } | Node::Identity(_)
                );
                if !is_uniform && last_use[operand] == id {
                    last_use[operand] = usize::MAX;
                    free.push((buffers[operand], graph.type_of(operand).size()));
                }
            }
        }
        let fitting: usize =
            1 << (CACHE_BYTES / bytes.max(1)).clamp(BLOCK_LENGTHS.0, BLOCK_LENGTHS.1).ilog2();
        // A multiple of 64 keeps every buffer on a cache line.
        let len = fitting.min(largest.next_multiple_of(64));
        Self {
            graph,
            constants: words,
            layout: TaskLayout::new(&form),
            form,
            len,
            bytes,
            buffers,
            uniform,
            varying,
        }
    }

    /// # Safety
    /// `words` must describe valid memory, of which nothing else uses what the closure writes.
    pub unsafe fn run(&self, words: &[u64]) {
        #[derive(Clone, Copy)]
        #[repr(align(64))]
        struct Line(#[allow(dead_code, reason = "it is used through pointers")] [u8; 64]);

        let (graph, task) = (&self.graph, &Task { words, layout: &self.layout, form: &self.form });
        let mut memory = vec![Line([0; 64]); self.bytes * self.len / 64];
        let memory: *mut u8 = memory.as_mut_ptr().cast();
        let buffer = |node: NodeId| memory.wrapping_add(self.buffers[node] * self.len);
        let mut values: Vec<*const u8> =
            (0..graph.nodes.len()).map(|node| buffer(node).cast_const()).collect();
        for &node in &self.uniform {
            let identity;
            let value: &[u64] = match graph.nodes[node].0 {
                Node::Table { port, field } => &task.words[self.layout.table(port, field)..],
                Node::Constant(word) => &self.constants[word..],
                Node::Identity(fold) => {
                    identity = (fold.identity)();
                    &identity
                }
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
        task.for_each_block(width, self.len, |block| {
            // SAFETY: the caller's promise. Each buffer holds a block of its node's type, and is not
            // used for another node until that one's last use is past.
            unsafe {
                self.compute(task, block, &mut values, buffer);
                for &(node, port) in &graph.results {
                    let of = graph.type_of(node);
                    match graph.nodes[node].0 {
                        Node::Fold(fold, value) => {
                            task.fold(block, port, fold, values[value], std::ptr::null_mut())
                        }
                        Node::Count(label) => {
                            task.scatter(block, port, values[label], |_, bin: &mut u64| *bin += 1)
                        }
                        Node::Scatter([label, value]) if of == Type::U64 => {
                            let add = |k: usize, bin: &mut u64| {
                                *bin = bin.wrapping_add(*values[value].cast::<u64>().add(k))
                            };
                            task.scatter(block, port, values[label], add)
                        }
                        Node::Scatter([label, value]) => {
                            let add = |k: usize, bin: &mut f64| {
                                *bin += *values[value].cast::<f64>().add(k)
                            };
                            task.scatter(block, port, values[label], add)
                        }
                        _ => task.store(block, port, values[node], of.size()),
                    }
                }
            }
        });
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
        let ahead: SmallVec<[Ahead; 4]> = task.ahead(block, self.varying.len()).collect();
        for (step, &(id, ref shortcut)) in self.varying.iter().enumerate() {
            ahead.iter().for_each(|ahead| ahead.fetch(step));
            let (node, of) = &self.graph.nodes[id];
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
                    (&Node::Scan(fold, [_, value]), &Shortcut::Scan(port)) => {
                        task.fold(block, port, fold, values[value], to);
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
    fn of(graph: &mut Graph, form: &Form, id: NodeId) -> Self {
        let own = graph.results.iter().rposition(|&(node, _)| node == id);
        match (&graph.nodes[id].0, own) {
            (Node::Read(read), _) => Self::Read {
                steps: form.steps(&read.steps),
                in_place: graph.results.iter().all(|&(_, port)| port != read.port),
            },
            (Node::Scan(..), Some(own)) => Self::Scan(graph.results.remove(own).1),
            (_, Some(own)) if graph.reads().all(|(_, read)| read.port != graph.results[own].1) => {
                Self::Write(graph.results[own].1)
            }
            _ => Self::None,
        }
    }
}

/// # Safety
/// The parameter must be a task that `Compiled::enqueue` made, which is still alive.
unsafe fn run(parameters: Parameters<'_>) {
    let words: *const u64 = parameters.values[0].cast();
    // SAFETY: the caller's promise.
    unsafe {
        let blocks = &*(*words.add(task::ADDRESS) as *const Blocks<'_>);
        blocks.run(std::slice::from_raw_parts(words, blocks.layout.words));
    }
}

//! Chooses the pieces of a closure's kernels. For each of its tiles, a thread does this:
//!
//! ```text
//! load from each input ─▶ for each element, the graph's pieces ─▶ store the results
//! ```

use super::form::{Form, instructions};
use super::sweep;
use super::task::{self, TaskLayout};
use super::tile::{Cell, Tile};
use super::writer::{Register, Registers, Writer};
use crate::job::{FoldId, Graph, Node, NodeId};
use ndstream_kernels::builtin::pieces::Type;
use rustc_hash::FxHashSet;

/// The names of the two kernels. [`launches`](super::launches) says what each is for.
const SINGLES: &str = "closure_singles";
const TILES: &str = "closure_tiles";

/// In a graph of more instructions than a pair's first number, pieces of more than its second are called.
/// The driver would take minutes over thousands of copies of `powf`.
const CALLS: [(usize, usize); 2] = [(8000, 24), (1500, 80)];

/// The PTX of a graph's kernels.
pub(super) fn module(graph: &Graph, form: &Form) -> String {
    let layout = TaskLayout::new(form);
    let instructions = instructions(graph);
    let calls = CALLS.iter().find(|&&(most, _)| instructions > most);
    let mut writer = Writer::new(calls.map_or(usize::MAX, |&(_, longest_copied)| longest_copied));
    for &name in entries(form) {
        match &form.sweep {
            Some(axes) => sweep::kernel(&mut writer, graph, form, axes, &layout),
            None => kernel(&mut writer, graph, form, &layout, name == TILES),
        }
        writer.end_kernel(name, layout.words, form.sweep.as_ref().and_then(|axes| axes.blocks));
    }
    writer.finish()
}

/// The names of those kernels.
pub(super) fn entries(form: &Form) -> &'static [&'static str] {
    match form.sweep {
        Some(_) => &["closure_sweep"],
        None => &[SINGLES, TILES][..1 + usize::from(form.has_tiles())],
    }
}

fn kernel(writer: &mut Writer, graph: &Graph, form: &Form, layout: &TaskLayout, is_inside: bool) {
    let (shape, lengths): (&str, &[usize]) = match form.rank {
        1 => ("line", &[layout.length(0)]),
        _ => ("box", &[layout.length(0), layout.length(1), task::PLANES]),
    };
    let skeleton = format!("{}_in_{shape}", if form.loops { "each" } else { "one" });
    let lengths: Vec<Register> =
        lengths.iter().map(|word| writer.parameter(8 * word, 64)).collect();
    writer.around(&skeleton, &lengths, |writer, place| {
        let mut tile = Tile::new(writer, form, layout, is_inside, place);
        let cells = compute(&mut tile, graph);
        for &(node, port) in &graph.results {
            let values: Vec<Registers> = cells.iter().map(|values| values[node].clone()).collect();
            for (row, values) in values.chunks(tile.shape[0]).enumerate() {
                tile.store(port, graph.type_of(node), row, values);
            }
        }
    });
}

/// For each cell of the tile, the registers of each node.
fn compute(tile: &mut Tile<'_>, graph: &Graph) -> Vec<Vec<Registers>> {
    let cells = tile.cells();
    let mut all = vec![vec![Registers::new(); graph.nodes.len()]; cells.len()];
    for id in loads_first(graph) {
        for (&cell, values) in cells.iter().zip(&mut all) {
            values[id] = value(tile, graph, id, cell, |operand| values[operand].clone());
        }
    }
    all
}

/// The nodes in an order in which all loads are in flight together.
pub(super) fn loads_first(graph: &Graph) -> Vec<NodeId> {
    let early: FxHashSet<NodeId> =
        graph.reads().flat_map(|(id, read)| read.outside.into_iter().chain([id])).collect();
    let mut nodes: Vec<NodeId> = (0..graph.nodes.len()).collect();
    nodes.sort_by_key(|id| !early.contains(id));
    nodes
}

/// A cell's value of a node that needs no other thread. `known` gives those of its operands.
pub(super) fn value(
    tile: &mut Tile<'_>,
    graph: &Graph,
    id: NodeId,
    cell: Cell,
    known: impl Fn(NodeId) -> Registers,
) -> Registers {
    let (node, of) = (&graph.nodes[id].0, graph.type_of(id));
    let operands: Vec<Register> = node.operands().iter().copied().flat_map(known).collect();
    match *node {
        Node::Constant(word) => constant(tile, word, of),
        Node::Read(ref read) => tile.load(read, of, cell, &operands),
        Node::Index { port } => Registers::from_elem(tile.index(port, cell), 1),
        Node::Table { port, field } => {
            Registers::from_elem(tile.word(tile.layout.table(port, field)), 1)
        }
        Node::Apply { piece, .. } => tile.writer.compute(piece.name, &operands),
        Node::Identity(fold) => identity(tile.writer, fold),
        Node::Fold(..) | Node::Scan(..) | Node::Count(_) | Node::Scatter(_) => {
            unreachable!("only a sweep combines elements")
        }
    }
}

/// Each part of a state has a word to itself, since no state has several narrow ones.
pub(super) fn identity(writer: &mut Writer, fold: FoldId) -> Registers {
    let (parts, size) = fold.step.result.parts();
    (fold.identity)()[..parts].iter().map(|&word| writer.number(word, 8 * size)).collect()
}

fn constant(tile: &mut Tile<'_>, word: usize, of: Type) -> Registers {
    if !tile.form.has_constants_in_launch {
        let constants = tile.word(task::ADDRESS);
        let address = tile.plus(constants, 8 * word as isize);
        return tile.load_parts(address, of);
    }
    let (first, size) = (8 * tile.layout.constant(word), of.parts().1.max(4));
    (0..of.parts().0).map(|part| tile.writer.parameter(first + part * size, 8 * size)).collect()
}

//! Chooses the pieces of a closure's kernels. For each of its tiles, a thread does this:
//!
//! ```text
//! load from each input ─▶ for each element, the graph's pieces ─▶ store or fold the results
//! ```

use super::form::{Form, instructions};
use super::task::{self, TaskLayout};
use super::tile::Tile;
use super::writer::{Register, Registers, Writer};
use crate::job::{Graph, Node, NodeId};
use ndstream_kernels::builtin::pieces::Type;
use ndstream_kernels::builtin::reduce::Fold;
use rustc_hash::FxHashSet;

/// The names of the two kernels. [`launches`](super::launches) says what each is for.
pub(super) const SINGLES: &str = "closure_singles";
pub(super) const TILES: &str = "closure_tiles";

/// In a graph of more instructions than a pair's first number, pieces of more than its second are called.
/// The driver would take minutes over thousands of copies of `powf`.
const CALLS: [(usize, usize); 2] = [(8000, 24), (1500, 80)];

/// The PTX of a graph's kernels.
pub(super) fn module(graph: &Graph, form: &Form) -> String {
    let layout = TaskLayout::new(form);
    let instructions = instructions(graph);
    let calls = CALLS.iter().find(|&&(most, _)| instructions > most);
    let mut writer = Writer::new(calls.map_or(usize::MAX, |&(_, longest_copied)| longest_copied));
    kernel(&mut writer, graph, form, &layout, false);
    writer.end_kernel(SINGLES, layout.words);
    if form.has_tiles() {
        kernel(&mut writer, graph, form, &layout, true);
        writer.end_kernel(TILES, layout.words);
    }
    writer.finish()
}

fn kernel(writer: &mut Writer, graph: &Graph, form: &Form, layout: &TaskLayout, is_inside: bool) {
    let folding = graph.fold.map(|fold| {
        let (total, identity) = (writer.register(64), writer.number(fold.identity().to_bits(), 64));
        writer.assign(total, identity);
        (total, name_of(fold))
    });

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
            if let Some((total, fold)) = folding {
                let piece = format!("fold_{fold}");
                let fold = |total: Register, value: &Registers| {
                    tile.writer.perform(&piece, &[total, value[0]])[0]
                };
                let folded = values.iter().fold(total, fold);
                tile.writer.assign(total, folded);
                continue;
            }
            for (row, values) in values.chunks(tile.shape[0]).enumerate() {
                tile.store(port, graph.type_of(node), row, values);
            }
        }
    });

    if let Some((total, fold)) = folding {
        let partials = writer.parameter(8 * layout.first(graph.results[0].1), 64);
        writer.perform(&format!("fold_warp_{fold}"), &[partials, total]);
    }
}

/// For each cell of the tile, the registers of each node.
fn compute(tile: &mut Tile<'_>, graph: &Graph) -> Vec<Vec<Registers>> {
    let cells = tile.cells();
    let mut all = vec![vec![Registers::new(); graph.nodes.len()]; cells.len()];
    // All loads come first, so that they are in flight together.
    let mut nodes: Vec<_> = graph.nodes.iter().enumerate().collect();
    let early: FxHashSet<NodeId> =
        graph.reads().flat_map(|(id, read)| read.outside.into_iter().chain([id])).collect();
    nodes.sort_by_key(|(id, _)| !early.contains(id));
    for (id, &(ref node, of)) in nodes {
        for (&cell, values) in cells.iter().zip(&mut all) {
            let operands = node.operands().iter().flat_map(|&operand| values[operand].clone());
            let operands: Vec<Register> = operands.collect();
            values[id] = match *node {
                Node::Constant(word) => constant(tile, word, of),
                Node::Read(ref read) => tile.load(read, of, cell, &operands),
                Node::Index { port } => Registers::from_elem(tile.index(port, cell), 1),
                Node::Table { port, field } => {
                    Registers::from_elem(tile.word(tile.layout.table(port, field)), 1)
                }
                Node::Apply { piece, .. } => tile.writer.compute(piece.name, &operands),
            };
        }
    }
    all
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

fn name_of(fold: Fold) -> &'static str {
    match fold {
        Fold::Sum => "sum",
        Fold::Min => "min",
        Fold::Max => "max",
    }
}

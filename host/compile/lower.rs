//! Chooses the pieces of a closure's kernel. For each group of elements, a thread does this:
//!
//! ```text
//! load the group from each input ─▶ for each lane, the graph's pieces ─▶ store or fold the results
//! ```

use super::form::{Form, Spacing, instructions};
use super::group::Group;
use super::loads::{load_reads, vector_access};
use super::task::{self, TaskLayout};
use super::writer::{Register, Registers, Writer};
use crate::job::{Graph, Node, NodeId};
use ndstream_kernels::__private::EdgeRule;
use ndstream_kernels::builtin::pieces::Type;
use ndstream_kernels::builtin::reduce::Fold;

/// In a graph of more instructions than the first number, pieces of more than the second are called.
/// The driver would take minutes over thousands of copies of `powf`.
const CALLS_FROM: (usize, usize) = (8000, 24);

/// The PTX of a graph's kernel.
pub(super) fn kernel(graph: &Graph, form: &Form) -> String {
    let layout = TaskLayout::new(form);
    let is_long = instructions(graph) > CALLS_FROM.0;
    let mut writer = Writer::new(if is_long { CALLS_FROM.1 } else { usize::MAX });
    let total = graph.fold.map(|fold| {
        let (total, identity) = (writer.register(64), writer.number(fold.identity().to_bits(), 64));
        writer.assign(total, identity);
        (total, fold)
    });

    let (skeleton, lengths): (&str, &[usize]) = match form.rank {
        1 => ("each_in_line", &[task::GROUPS]),
        _ => ("each_in_box", &[task::GROUPS, layout.length(1), task::PLANES]),
    };
    let lengths: Vec<Register> =
        lengths.iter().map(|word| writer.parameter(8 * word, 64)).collect();
    writer.around(skeleton, &lengths, |writer, _, place| {
        let group = Group::new(writer, form, &layout, place);
        let lanes = compute(writer, graph, &group);
        match total {
            Some((total, fold)) => {
                fold_lanes(writer, &group, &lanes, graph.results[0].0, total, fold)
            }
            None => store_results(writer, graph, &group, &lanes),
        }
    });

    if let Some((total, fold)) = total {
        let partials = writer.parameter(8 * layout.first(graph.results[0].1), 64);
        writer.perform(&format!("fold_warp_{}", name_of(fold)), &[partials, total]);
    }
    writer.finish(layout.words)
}

/// For each lane, the registers of each node.
type Lanes = Vec<Vec<Registers>>;

fn compute(writer: &mut Writer, graph: &Graph, group: &Group<'_>) -> Lanes {
    let mut lanes: Lanes = vec![vec![Registers::new(); graph.nodes.len()]; group.form.lanes];
    load_reads(writer, graph, group, &mut lanes);
    for (id, &(ref node, of)) in graph.nodes.iter().enumerate() {
        for (lane, values) in lanes.iter_mut().enumerate() {
            let operands = node.operands().iter().flat_map(|&operand| values[operand].clone());
            let operands: Vec<Register> = operands.collect();
            values[id] = match *node {
                Node::Constant(word) => constant(writer, group, word, of),
                Node::Read(ref read) if read.outside.is_some() => {
                    let inside = group.is_inside(writer, read, lane);
                    select(writer, of, inside, &values[id], &operands)
                }
                Node::Read(_) => continue,
                Node::Index { port } => Registers::from_elem(group.address(writer, port, lane), 1),
                Node::Table { port, field } => {
                    Registers::from_elem(group.word(writer, group.layout.table(port, field)), 1)
                }
                Node::Apply { piece, .. } => writer.compute(piece.name, &operands),
            };
        }
    }
    lanes
}

fn constant(writer: &mut Writer, group: &Group<'_>, word: usize, of: Type) -> Registers {
    let (parts, size) = of.parts();
    let size = size.max(4);
    let part = |part: usize| {
        if group.form.has_constants_in_launch {
            return writer.parameter(8 * group.layout.constant(word) + part * size, 8 * size);
        }
        let constants = group.word(writer, task::ADDRESS);
        let address = group.plus(writer, constants, (8 * word + part * size) as isize);
        writer.compute(&format!("load_1x{size}"), &[address])[0]
    };
    (0..parts).map(part).collect()
}

/// Chooses register by register, which serves every type.
fn select(
    writer: &mut Writer,
    of: Type,
    mask: Register,
    yes: &[Register],
    no: &[Register],
) -> Registers {
    let piece = if of.parts().1 == 8 { "select_u64" } else { "select_u32" };
    yes.iter().zip(no).map(|(&yes, &no)| writer.compute(piece, &[mask, yes, no])[0]).collect()
}

fn name_of(fold: Fold) -> &'static str {
    match fold {
        Fold::Sum => "sum",
        Fold::Min => "min",
        Fold::Max => "max",
    }
}

fn fold_lanes(
    writer: &mut Writer,
    group: &Group<'_>,
    lanes: &Lanes,
    node: NodeId,
    total: Register,
    fold: Fold,
) {
    let piece = format!("fold_{}", name_of(fold));
    let take = |writer: &mut Writer, lane: usize| {
        let folded = writer.perform(&piece, &[total, lanes[lane][node][0]]);
        writer.assign(total, folded[0]);
    };
    group.either(writer, |writer| (0..lanes.len()).for_each(|lane| take(writer, lane)), take);
}

fn store_results(writer: &mut Writer, graph: &Graph, group: &Group<'_>, lanes: &Lanes) {
    let store_lane = |writer: &mut Writer, (node, port): (NodeId, usize), lane: usize| {
        let (size, address) = (graph.type_of(node).parts().1, group.address(writer, port, lane));
        for (part, &value) in lanes[lane][node].iter().enumerate() {
            let address = group.plus(writer, address, (part * size) as isize);
            writer.perform(&format!("store_1x{size}"), &[address, value]);
        }
    };
    let store_whole = |writer: &mut Writer, (node, port): (NodeId, usize)| {
        if group.form.ports[port].spacing() != Spacing::Contiguous {
            return (0..lanes.len()).for_each(|lane| store_lane(writer, (node, port), lane));
        }
        let of = graph.type_of(node);
        let parts: Vec<Register> = lanes.iter().flat_map(|lane| lane[node].clone()).collect();
        let (shape, in_word) = vector_access(of, lanes.len());
        let row = group.row(writer, port, &[], EdgeRule::Nearest);
        let mut operands = vec![group.vector_address(writer, port, row, 0, of)];
        for parts in parts.chunks(in_word) {
            let insert = |word: Register, (k, &part): (usize, &Register)| {
                let shift = writer.number((8 * k * of.size()) as u64, 32);
                writer.compute("insert", &[word, part, shift])[0]
            };
            operands.push(parts.iter().enumerate().skip(1).fold(parts[0], insert));
        }
        writer.perform(&format!("store_{shape}"), &operands);
    };
    let results = || graph.results.iter().copied();
    group.either(
        writer,
        |writer| results().for_each(|result| store_whole(writer, result)),
        |writer, lane| results().for_each(|result| store_lane(writer, result, lane)),
    );
}

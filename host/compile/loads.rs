//! Chooses the pieces that load a group's elements, and a stencil's neighbours.
//!
//! The reads of one row of one array are loaded together, so that lanes share their neighbours. A
//! whole group takes wide loads. One at the end of a row, or at an array's edge, goes element by
//! element.

use super::form::{Spacing, VECTOR_BYTES};
use super::group::Group;
use super::writer::{Register, Registers, Writer};
use crate::job::Graph;
use ndstream_kernels::__private::EdgeRule;
use ndstream_kernels::builtin::pieces::Type;
use std::collections::BTreeMap;

/// What a group needs from one row.
struct Row {
    port: usize,
    /// The steps that lead to it. The first, which is along the row, is 0.
    steps: Vec<isize>,
    /// The rule for those, and for the columns.
    rule: EdgeRule,
    of: Type,
    /// Where each element goes, by its distance from the group's first.
    columns: BTreeMap<isize, Registers>,
}

/// Loads every read of the graph, and puts its registers among each lane's nodes.
pub(super) fn load_reads(
    writer: &mut Writer,
    graph: &Graph,
    group: &Group<'_>,
    lanes: &mut [Vec<Registers>],
) {
    let mut rows: Vec<Row> = Vec::new();
    // The element itself comes last, as it suits any rule and can share a neighbour's row.
    let (own, neighbours): (Vec<_>, Vec<_>) =
        graph.reads().partition(|(_, read)| read.steps.is_empty());
    for (node, read) in neighbours.into_iter().chain(own) {
        let mut steps = group.form.steps(&read.steps);
        let (along_row, of) = (std::mem::take(&mut steps[0]), graph.type_of(node));
        let is_its = |row: &Row| {
            (row.port, &row.steps) == (read.port, &steps)
                && (row.rule == read.rule || read.steps.is_empty())
        };
        let number = rows.iter().position(is_its).unwrap_or_else(|| {
            rows.push(Row {
                port: read.port,
                steps,
                rule: read.rule,
                of,
                columns: BTreeMap::new(),
            });
            rows.len() - 1
        });
        let is_repeated = group.form.ports[read.port].spacing() == Spacing::Repeated;
        for (lane, values) in lanes.iter_mut().enumerate() {
            let column = if is_repeated { 0 } else { along_row + lane as isize };
            let (parts, size) = of.parts();
            let fresh = || (0..parts).map(|_| writer.register(8 * size.max(4))).collect();
            values[node] = rows[number].columns.entry(column).or_insert_with(fresh).clone();
        }
    }

    // Rows that are whole under the same condition share a branch, so their loads are in flight together.
    let mut branches: BTreeMap<Option<(usize, isize, isize)>, Vec<&Row>> = BTreeMap::new();
    for row in &rows {
        if lanes.len() > 1 && group.form.ports[row.port].spacing() == Spacing::Contiguous {
            branches.entry(row.overhang(lanes.len() as isize)).or_default().push(row);
        } else {
            row.load_singly(writer, group);
        }
    }
    for (overhang, rows) in branches {
        let mut is_whole = group.is_whole(writer);
        for (port, column) in
            overhang.iter().flat_map(|&(port, low, high)| [(port, low), (port, high)])
        {
            let is_held = group.is_within(writer, port, 0, column);
            is_whole = writer.compute("bitand_bool", &[is_whole, is_held])[0];
        }
        // Both arms need these, so they are worked out before the branch.
        rows.iter().for_each(|row| _ = row.start(writer, group));
        writer.around("either", &[is_whole], |writer, hole, _| match hole {
            'a' => load_vectors(writer, group, &rows),
            _ => rows.iter().for_each(|row| row.load_singly(writer, group)),
        });
    }
}

/// The access that moves a whole group, as in the names of the pieces, and the numbers that share
/// each of its registers.
pub(super) fn vector_access(of: Type, lanes: usize) -> (String, usize) {
    let (bytes, part) = (of.size() * lanes, of.parts().1);
    debug_assert!(bytes <= VECTOR_BYTES);
    let register = part.max(4).min(bytes);
    (format!("{}x{register}", bytes / register), register / part)
}

fn load_vectors(writer: &mut Writer, group: &Group<'_>, rows: &[&Row]) {
    let lanes = group.form.lanes as isize;
    let load = |writer: &mut Writer, row: &Row, column: isize| {
        let start = row.start(writer, group);
        let address = group.vector_address(
            writer,
            row.port,
            start,
            column - column.rem_euclid(lanes),
            row.of,
        );
        writer.compute(&format!("load_{}", vector_access(row.of, lanes as usize).0), &[address])
    };
    // All loads start before the first is unpacked, which waits for it.
    let elements =
        || rows.iter().flat_map(|&row| row.columns.iter().map(move |element| (row, element)));
    elements().for_each(|(row, (&column, _))| drop(load(writer, row, column)));
    for (row, (&column, registers)) in elements() {
        let (words, in_word) = (load(writer, row, column), vector_access(row.of, lanes as usize).1);
        for (part, &register) in registers.iter().enumerate() {
            let number = column.rem_euclid(lanes) as usize * registers.len() + part;
            let mut value = words[number / in_word];
            if in_word > 1 {
                let bits = 8 * row.of.size();
                let shift = writer.number((number % in_word * bits) as u64, 32);
                let mask = writer.number((1 << bits) - 1, 32);
                value = writer.compute("extract", &[value, shift, mask])[0];
            }
            writer.assign(register, value);
        }
    }
}

impl Row {
    fn start(&self, writer: &mut Writer, group: &Group<'_>) -> Register {
        group.row(writer, self.port, &self.steps, self.rule)
    }

    /// Its port, and the first and last column that wide loads would touch, if those leave the group.
    fn overhang(&self, lanes: isize) -> Option<(usize, isize, isize)> {
        let low = self.columns.keys().next()?.div_euclid(lanes) * lanes;
        let high = self.columns.keys().next_back()?.div_euclid(lanes) * lanes + lanes - 1;
        (low < 0 || high >= lanes).then_some((self.port, low, high))
    }

    fn load_singly(&self, writer: &mut Writer, group: &Group<'_>) {
        let size = self.of.parts().1;
        for (&column, registers) in &self.columns {
            let address = if group.form.ports[self.port].is_window() {
                let start = self.start(writer, group);
                group.window_address(writer, self.port, start, column, self.rule)
            } else {
                group.address(writer, self.port, column as usize)
            };
            for (part, &register) in registers.iter().enumerate() {
                let address = group.plus(writer, address, (part * size) as isize);
                let value = writer.compute(&format!("load_1x{size}"), &[address]);
                writer.assign(register, value[0]);
            }
        }
    }
}

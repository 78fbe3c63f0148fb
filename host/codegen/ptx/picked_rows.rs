//! Looks a tile's elements up together, where they are neighbours in their table.
//!
//! In `table[i]`, an element's position is `i * row_len + column`. Only the column changes along a tile's row, so the
//! positions there follow each other. One piece then takes several of them, mostly with one load.

use super::tile::{Cell, Tile};
use super::writer::{Register, Registers};
use crate::codegen::variant::VECTOR_BYTES;
use crate::job::{Dataflow, Term, TermId, piece_for};
use ndstream_kernels::builtin::pieces::{Operation, Type, table};

/// A position has a summand for each of a table's axes. A sum with more than these is not taken apart.
const MOST_SUMMANDS: usize = 8;

/// A cell's value of the term `id`, if that is a look-up at such positions. `known` gives the cell's values of earlier terms.
pub(super) fn looked_up_in_vector(
    tile: &mut Tile<'_>,
    dataflow: &Dataflow,
    id: TermId,
    [column, row]: Cell,
    known: &impl Fn(TermId) -> Registers,
) -> Option<Register> {
    let (1, size @ (4 | 8)) = dataflow.type_of(id).parts() else { return None };
    let lanes: usize = VECTOR_BYTES / size;
    let (&position, table) = operands_of(table::look_up(), dataflow, id)?.split_first()?;
    let mut offsets: Vec<TermId> = summands(dataflow, position);
    let counts_columns = |(number, &term): (usize, &TermId)| match dataflow.terms[term].0 {
        Term::Index { port } if tile.variant.ports[port].fixed_stride() == Some(1) => {
            Some((number, port))
        }
        _ => None,
    };
    let (number, columns): (usize, usize) = offsets.iter().enumerate().find_map(counts_columns)?;
    offsets.remove(number);
    let is_shared: Vec<bool> = shared_by_row(tile, &dataflow.terms[..id]);
    if !tile.shape[0].is_multiple_of(lanes)
        || !offsets.iter().chain(table).all(|&term| is_shared[term])
    {
        return None;
    }

    // All cells of a vector join the same pieces with the same operands, so the kernel has them once.
    let first_column: Register = tile.index(columns, [column - column % lanes, row]);
    let add = |sum: Register, &term: &TermId| tile.writer.one("add_i64", &[sum, known(term)[0]]);
    let mut operands: Vec<Register> = vec![offsets.iter().fold(first_column, add)];
    operands.extend(table.iter().map(|&term: &TermId| known(term)[0]));
    Some(tile.writer.compute(&format!("look_up_{lanes}x{size}"), &operands)[column % lanes])
}

/// The operands of the term `id`, if it applies `operation`.
fn operands_of(operation: Operation, dataflow: &Dataflow, id: TermId) -> Option<&[TermId]> {
    let (term, dtype): &(Term, Type) = &dataflow.terms[id];
    std::ptr::eq(term.piece()?, piece_for(operation, *dtype)?).then(|| term.operands())
}

/// The terms whose sum is the term `id`.
fn summands(dataflow: &Dataflow, id: TermId) -> Vec<TermId> {
    let (mut unvisited, mut found): (Vec<TermId>, Vec<TermId>) = (vec![id], Vec::new());
    while let Some(id) = unvisited.pop() {
        match operands_of(table::add(), dataflow, id) {
            Some(operands) if unvisited.len() + found.len() < MOST_SUMMANDS => {
                unvisited.extend(operands)
            }
            _ => found.push(id),
        }
    }
    found
}

/// For each of `terms`, whether it is known to have one value along a row of the tile.
fn shared_by_row(tile: &Tile<'_>, terms: &[(Term, Type)]) -> Vec<bool> {
    let is_repeated = |port: usize| tile.variant.ports[port].fixed_stride() == Some(0);
    let mut is_shared: Vec<bool> = Vec::with_capacity(terms.len());
    for (term, _) in terms {
        is_shared.push(match term {
            Term::Constant(_) | Term::Table { .. } => true,
            Term::Index { port } => is_repeated(*port),
            Term::Read(read) => read.steps.is_empty() && is_repeated(read.port),
            Term::Apply { .. } => {
                term.operands().iter().all(|&operand: &TermId| is_shared[operand])
            }
            _ => false,
        });
    }
    is_shared
}

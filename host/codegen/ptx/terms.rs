//! Chooses the pieces that give one element's value of a term.

use super::operations::operation;
use super::picked_rows::looked_up_in_vector;
use super::tile::{Cell, Tile};
use super::writer::{PtxWriter, Registers};
use crate::codegen::parameters;
use crate::job::{Dataflow, FoldId, Term, TermId};
use ndstream_kernels::builtin::pieces::Type;
use rustc_hash::FxHashSet;

/// The terms in an order in which all loads are in flight together.
pub(super) fn loads_first(dataflow: &Dataflow) -> Vec<TermId> {
    let early: FxHashSet<TermId> =
        dataflow.reads().flat_map(|(id, read)| read.outside.into_iter().chain([id])).collect();
    let mut terms: Vec<TermId> = (0..dataflow.terms.len()).collect();
    terms.sort_by_key(|id| !early.contains(id));
    terms
}

/// A cell's value of a term that needs no other thread. `known` gives the values of its operands.
pub(super) fn value(
    tile: &mut Tile<'_>,
    dataflow: &Dataflow,
    id: TermId,
    cell: Cell,
    known: impl Fn(TermId) -> Registers,
) -> Registers {
    let (term, dtype) = (&dataflow.terms[id].0, dataflow.type_of(id));
    match *term {
        Term::Constant(word) => constant(tile, word, dtype),
        Term::Read(ref read) => {
            tile.load(read, dtype, cell, &read.outside.map(known).unwrap_or_default())
        }
        Term::Index { port } => Registers::from_elem(tile.index(port, cell), 1),
        Term::Table { port, field } => {
            Registers::from_elem(tile.word(tile.layout.table(port, field)), 1)
        }
        Term::Apply { .. } | Term::Loop(..) | Term::LoopResult(..) => {
            match looked_up_in_vector(tile, dataflow, id, cell, &known) {
                Some(element) => Registers::from_elem(element, 1),
                None => operation(tile.writer, &dataflow.terms, id, &known),
            }
        }
        Term::Argument(_) => unreachable!("only a loop's body has arguments"),
        Term::Concatenation { .. } => unreachable!("a job has only one side of each concatenation"),
        Term::RowFold(..) => unreachable!("only the CPU device folds the rows of a block"),
        Term::Identity(fold) => identity(tile.writer, fold),
        Term::Fold(..) | Term::Scan(..) | Term::Count(_) | Term::Scatter(_) => {
            unreachable!("only a kernel that folds combines elements")
        }
    }
}

/// The state of `fold` before any value. Each of its parts has a word to itself, since no state has
/// several narrow parts.
pub(super) fn identity(writer: &mut PtxWriter, fold: FoldId) -> Registers {
    let (parts, size) = fold.step.result.parts();
    (fold.identity)()[..parts].iter().map(|&word| writer.number(word, 8 * size)).collect()
}

fn constant(tile: &mut Tile<'_>, word: usize, dtype: Type) -> Registers {
    if !tile.variant.has_constants_in_launch {
        let constants = tile.word(parameters::ADDRESS);
        let address = tile.writer.plus(constants, 8 * word as isize);
        return tile.writer.load_parts(address, dtype);
    }
    let (first, size) = (8 * tile.layout.constant(word), dtype.parts().1.max(4));
    (0..dtype.parts().0).map(|part| tile.writer.parameter(first + part * size, 8 * size)).collect()
}

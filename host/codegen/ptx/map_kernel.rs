//! Chooses the pieces of a kernel that folds nothing. For each of its tiles, a thread does this:
//!
//! ```text
//! load from each input ─▶ for each element, the dataflow's pieces ─▶ store the results
//! ```

use super::terms::{loads_first, value};
use super::tile::Tile;
use super::writer::{PtxWriter, Register, Registers};
use crate::codegen::parameters::{self, ParameterLayout};
use crate::codegen::variant::KernelVariant;
use crate::job::Dataflow;

/// Joins the kernel that takes whole tiles inside a chunk if `is_inside`, and else single elements.
pub(super) fn map_kernel(
    writer: &mut PtxWriter,
    dataflow: &Dataflow,
    variant: &KernelVariant,
    layout: &ParameterLayout,
    is_inside: bool,
) {
    let (shape, lengths): (&str, &[usize]) = match variant.rank {
        1 => ("line", &[layout.length(0)]),
        _ => ("box", &[layout.length(0), layout.length(1), parameters::PLANES]),
    };
    let skeleton = format!("{}_in_{shape}", if variant.is_grid_stride { "each" } else { "one" });
    let lengths: Vec<Register> =
        lengths.iter().map(|word| writer.parameter(8 * word, 64)).collect();
    writer.around(&skeleton, &lengths, |writer, coordinates| {
        let mut tile = Tile::new(writer, variant, layout, is_inside, coordinates);
        let cells = compute(&mut tile, dataflow);
        for &(term, port) in &dataflow.results {
            let values: Vec<Registers> = cells.iter().map(|values| values[term].clone()).collect();
            tile.store(port, dataflow.type_of(term), &values);
        }
    });
}

/// For each cell of the tile, the registers of each term.
fn compute(tile: &mut Tile<'_>, dataflow: &Dataflow) -> Vec<Vec<Registers>> {
    let cells = tile.cells();
    let mut all = vec![vec![Registers::new(); dataflow.terms.len()]; cells.len()];
    for id in loads_first(dataflow) {
        for (&cell, values) in cells.iter().zip(&mut all) {
            values[id] = value(tile, dataflow, id, cell, |operand| values[operand].clone());
        }
    }
    all
}

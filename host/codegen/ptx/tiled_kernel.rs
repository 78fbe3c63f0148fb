//! Joins the pieces of an operation's own kernel, with the formulas that are fused into them.

use super::terms::{loads_first, value};
use super::tile::Tile;
use super::tiled_fold::FoldOfTiles;
use super::writer::{PtxWriter, Register, Registers};
use crate::codegen::parameters::ParameterLayout;
use crate::codegen::variant::KernelVariant;
use crate::job::{Argument, Dataflow, FormulaSite, KERNEL_VALUE, Term, TermId, TiledKernel};

/// The name of such a kernel in its module.
pub(crate) const TILED_ENTRY: &str = "tiled";

/// All that tells two such kernels apart.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct TiledVariant {
    pub kernel: TiledKernel,
    pub dataflows: Vec<Dataflow>,
    /// The ports. The variant's axes are the job's, after a first one of length 1.
    pub variant: KernelVariant,
    /// The words of the launch that are compiled in, each with its value.
    pub fixed_words: Vec<(usize, u64)>,
    /// The number of the launch's words. The number of tiles and the varying arguments follow the variant's.
    pub words: usize,
}

impl TiledVariant {
    /// The PTX of the kernel's module.
    pub fn module(&self) -> String {
        let (mut writer, layout): (PtxWriter, ParameterLayout) =
            (PtxWriter::new(usize::MAX), ParameterLayout::new(&self.variant));
        self.fixed_words
            .iter()
            .for_each(|&(word, value): &(usize, u64)| writer.fix_parameter(8 * word, value));
        let (tile_number, position): (Register, Vec<Register>) =
            self.place_of_block(&mut writer, &layout);
        let block: Block<'_> = Block { variant: self, layout: &layout, position };
        match &self.kernel.fold {
            None => block.join_pieces(&mut writer, tile_number, None),
            Some(plan) => {
                let dataflow: &Dataflow = &self.dataflows[plan.site.formula];
                let numbers = plan
                    .numbers
                    .map(|number: Argument| block.argument(&mut writer, number, tile_number));
                let fold: FoldOfTiles<'_> =
                    FoldOfTiles::new(&mut writer, plan, dataflow, numbers, tile_number);
                fold.walk(&mut writer, |writer: &mut PtxWriter, number: Register| {
                    block.join_pieces(writer, number, Some(&fold))
                });
                let axis: usize = plan.site.axes[usize::from(!plan.lanes_are_rows)];
                let lanes: Register = writer.parameter(8 * layout.length(1 + axis), 64);
                let address = |writer: &mut PtxWriter, lane: Register| {
                    block.tile(writer, &[axis], &[lane]).index(dataflow.results[0].1, [0, 0])
                };
                fold.store(&mut writer, lanes, address);
            }
        }
        writer.end_kernel(TILED_ENTRY, self.words, Some(self.kernel.blocks_in_processor));
        writer.finish()
    }

    /// The number of the block's tile, and its index along each of the variant's axes. That is 0 for all but
    /// the outer ones.
    fn place_of_block(
        &self,
        writer: &mut PtxWriter,
        layout: &ParameterLayout,
    ) -> (Register, Vec<Register>) {
        let mut position: Vec<Register> = vec![writer.number(0, 64); self.variant.rank];
        let mut rest: Register = writer.one("tiled_block_number", &[]);
        let Some((&outermost, others)) = self.kernel.outer_axes.split_first() else {
            return (rest, position);
        };
        let mut take_remainder = |word: usize| {
            let len: Register = writer.parameter(8 * word, 64);
            let quotient: Register = writer.one("quotient", &[rest, len]);
            let passed: Register = writer.one("mul_i64", &[quotient, len]);
            writer.one("sub_i64", &[std::mem::replace(&mut rest, quotient), passed])
        };
        let tile_number: Register = take_remainder(layout.words);
        others
            .iter()
            .rev()
            .for_each(|&axis: &usize| position[1 + axis] = take_remainder(layout.length(1 + axis)));
        position[1 + outermost] = rest;
        (tile_number, position)
    }
}

/// What a block's pieces are joined with.
struct Block<'a> {
    variant: &'a TiledVariant,
    layout: &'a ParameterLayout,
    /// The block's index along each of the variant's axes.
    position: Vec<Register>,
}

impl Block<'_> {
    /// The one element that has the block's position, but for these `indices` along some of the job's `axes`.
    fn tile<'w>(
        &'w self,
        writer: &'w mut PtxWriter,
        axes: &[usize],
        indices: &[Register],
    ) -> Tile<'w> {
        let mut position: Vec<Register> = self.position.clone();
        axes.iter().zip(indices).for_each(|(&axis, &index)| position[1 + axis] = index);
        Tile::at(writer, &self.variant.variant, self.layout, &position)
    }

    fn argument(
        &self,
        writer: &mut PtxWriter,
        argument: Argument,
        tile_number: Register,
    ) -> Register {
        match argument {
            Argument::Fixed(number) => writer.number(number as u64, 64),
            Argument::Varying(number) => writer.parameter(8 * (self.layout.words + 1 + number), 64),
            Argument::Tile => tile_number,
            Argument::First(port) if self.variant.variant.ports[port].spacing().is_none() => {
                writer.parameter(8 * self.layout.first(port), 64)
            }
            Argument::First(port) => self.tile(writer, &[], &[]).index(port, [0, 0]),
        }
    }

    /// Joins the kernel's pieces for one tile.
    fn join_pieces(
        &self,
        writer: &mut PtxWriter,
        tile_number: Register,
        fold: Option<&FoldOfTiles<'_>>,
    ) {
        let sites: &[Option<FormulaSite>] = &self.variant.kernel.formulas;
        let fill = |writer: &mut PtxWriter, number: usize, registers: &[Register]| match (
            sites.get(number),
            fold,
        ) {
            (Some(&Some(site)), _) => self.join_formula(writer, site, registers),
            (None, Some(fold)) => {
                fold.fill_place(writer, number - sites.len(), |writer: &mut PtxWriter| {
                    self.compute(writer, fold.plan.site, registers, fold.operand)
                })
            }
            _ => {}
        };
        for (piece, arguments) in &self.variant.kernel.pieces {
            let register = |&argument: &Argument| self.argument(writer, argument, tile_number);
            let operands: Vec<Register> = arguments.iter().map(register).collect();
            writer.with_formulas(piece, &operands, fill);
        }
    }

    /// Joins a formula for one element. The place's `registers` have the element's position, and then the kernel's
    /// value, which is replaced by what the formula hands back.
    fn join_formula(&self, writer: &mut PtxWriter, site: FormulaSite, registers: &[Register]) {
        let dataflow: &Dataflow = &self.variant.dataflows[site.formula];
        let (result, port): (TermId, usize) = dataflow.results[0];
        let value: Registers = self.compute(writer, site, registers, result);
        if Some(port) == site.returned {
            writer.assign(&registers[2..], &value);
        } else {
            self.tile(writer, &site.axes, registers).store(
                port,
                dataflow.type_of(result),
                &[value],
            );
        }
    }

    /// Joins a formula's terms up to `last`, and returns the value of that one.
    fn compute(
        &self,
        writer: &mut PtxWriter,
        site: FormulaSite,
        registers: &[Register],
        last: TermId,
    ) -> Registers {
        let (dataflow, mut tile) =
            (&self.variant.dataflows[site.formula], self.tile(writer, &site.axes, registers));
        let mut values: Vec<Registers> = vec![Registers::new(); last + 1];
        for id in loads_first(dataflow).into_iter().filter(|&id: &TermId| id <= last) {
            values[id] = match &dataflow.terms[id] {
                (Term::Read(read), dtype) if Some(read.port) == site.passed => {
                    tile.writer.variable(&registers[2..][..dtype.parts().0])
                }
                // The formula of an input reads only arrays that the kernel never writes. Told so, the driver loads a
                // product's means or scales once, and not for each panel.
                (Term::Read(read), dtype)
                    if site.returned == Some(KERNEL_VALUE)
                        && read.steps.is_empty()
                        && matches!(dtype.parts(), (1, 2 | 4 | 8)) =>
                {
                    let address: Register = tile.index(read.port, [0, 0]);
                    tile.writer.compute(&format!("read_only_1x{}", dtype.size()), &[address])
                }
                _ => value(&mut tile, dataflow, id, [0, 0], |operand| values[operand].clone()),
            };
        }
        values.swap_remove(last)
    }
}

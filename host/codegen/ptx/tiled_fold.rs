//! Chooses the pieces with which an operation's own kernel folds its results, instead of storing them.
//!
//! A block walks through the tiles of one part of some lanes. Each thread keeps the state of one lane, and in the
//! end the threads that share a lane combine their states.

use super::combine::combined;
use super::fold_thread::divide;
use super::terms::identity;
use super::writer::{PtxWriter, Register, Registers};
use crate::backend::Launch;
use crate::job::{Dataflow, FoldId, TermId, TiledFold};

/// The kernel computes this many values before it takes them into the state, so that their loads overlap.
const VALUES_AT_ONCE: usize = 4;

/// A thread's fold that is under way.
pub(super) struct FoldOfTiles<'a> {
    pub plan: &'a TiledFold,
    fold: FoldId,
    /// The term whose values are folded.
    pub operand: TermId,
    state: Registers,
    values: Vec<Registers>,
    /// The launch's values that `plan` names.
    numbers: [Register; 5],
    /// The number of the block's part, and of its tile across the lanes.
    part: Register,
    across: Register,
}

impl<'a> FoldOfTiles<'a> {
    /// `block` is the block's number among those with its index along the outer axes.
    pub fn new(
        writer: &mut PtxWriter,
        plan: &'a TiledFold,
        dataflow: &Dataflow,
        numbers: [Register; 5],
        block: Register,
    ) -> Self {
        let (fold, operand): (FoldId, TermId) = dataflow.result_fold().expect("the formula folds");
        let (parts, size): (usize, usize) = dataflow.type_of(operand).parts();
        let (nothing, blank) =
            (identity(writer, fold), vec![writer.number(0, 8 * size.max(4)); parts]);
        let values: Vec<Registers> = (0..VALUES_AT_ONCE).map(|_| writer.variable(&blank)).collect();
        let (part, across): (Register, Register) = divide(writer, block, numbers[0]);
        Self {
            plan,
            fold,
            operand,
            state: writer.variable(&nothing),
            values,
            numbers,
            part,
            across,
        }
    }

    /// Writes the loop over the block's tiles. `work` writes the loop's body, and is given the register that holds
    /// the tile's number.
    pub fn walk(&self, writer: &mut PtxWriter, mut work: impl FnMut(&mut PtxWriter, Register)) {
        let [tiles_across, tiles_along, tiles_in_part, ..] = self.numbers;
        let first: Register = writer.one("mul_u64", &[self.part, tiles_in_part]);
        let end: Register = writer.one("add_u64", &[first, tiles_in_part]);
        let steps: [Register; 3] =
            [first, writer.one("min_u64", &[end, tiles_along]), writer.number(1, 64)];
        writer.around("each_step", &steps, |writer: &mut PtxWriter, along: &[Register]| {
            let [column, row, in_row]: [Register; 3] = match self.plan.lanes_are_rows {
                true => [along[0], self.across, tiles_along],
                false => [self.across, along[0], tiles_across],
            };
            let number: Register = writer.one("step", &[column, row, in_row]);
            work(writer, number)
        });
    }

    /// Writes the code for one of the eight places that the kernel crate's `Tile::fold` marks. At the first four,
    /// `compute` writes the code that computes a value. At the next four, those values are taken into the state.
    pub fn fill_place(
        &self,
        writer: &mut PtxWriter,
        number: usize,
        compute: impl FnOnce(&mut PtxWriter) -> Registers,
    ) {
        let value: &Registers = &self.values[number % VALUES_AT_ONCE];
        if number < VALUES_AT_ONCE {
            let computed: Registers = compute(writer);
            writer.assign(value, &computed);
        } else {
            let next: Registers =
                writer.perform(self.fold.step.name, &[&self.state[..], value].concat());
            writer.assign(&self.state, &next);
        }
    }

    /// Combines the states of each lane, and stores them. `lanes` is their number. `locate` gives the
    /// address of a lane's state in the first part.
    pub fn store(
        &self,
        writer: &mut PtxWriter,
        lanes: Register,
        locate: impl Fn(&mut PtxWriter, Register) -> Register,
    ) {
        let [tiles_across, _, _, part_bytes, continues] = self.numbers;
        let (in_tile, sharing): (usize, usize) =
            (self.plan.lanes_in_tile, Launch::BLOCK as usize / self.plan.lanes_in_tile);
        let distances: Vec<Register> = (0..sharing.ilog2())
            .map(|round: u32| writer.number((in_tile << round) as u64, 64))
            .collect();
        let state: Registers = writer.variable(&self.state);
        let total: Registers = combined(writer, self.fold, vec![state], &distances).remove(0);

        let [lane_bits, thread_bits, zero] = [in_tile.ilog2(), sharing.ilog2(), 0]
            .map(|number: u32| writer.number(number.into(), 64));
        let position: Registers =
            writer.compute("thread_position", &[lane_bits, thread_bits, tiles_across]);
        let conditions = [
            writer.one("lt_u64", &[position[0], lanes]),
            writer.one("eq_u64", &[position[1], zero]),
        ];
        let stores: Register = writer.one("bitand_bool", &conditions);
        writer.around("when", &[stores], |writer: &mut PtxWriter, _| {
            let in_first_part: Register = locate(writer, position[0]);
            let address: Register = writer.one("step", &[in_first_part, self.part, part_bytes]);
            let (result, continues) =
                (writer.variable(&total), writer.one("ne_u64", &[continues, zero]));
            writer.around("when", &[continues], |writer: &mut PtxWriter, _| {
                let earlier: Registers = writer.load_parts(address, self.fold.step.result);
                let merged: Registers = writer
                    .perform(self.fold.0.merger().step.name, &[earlier, total.clone()].concat());
                writer.assign(&result, &merged);
            });
            writer.store_parts(address, self.fold.step.result, &result);
        });
    }
}

//! Chooses the pieces with which a thread of a kernel that folds finds its lane, and its tiles in
//! that lane.
//!
//! A *lane* is the elements that fold into one result, not a thread of a warp. A *tile* is a few
//! neighbouring elements that one thread loads together.

use super::tile::Tile;
use super::writer::{PtxWriter, Register, Registers};
use crate::codegen::parameters::{FoldWord, ParameterLayout};
use crate::codegen::variant::{FoldVariant, KernelVariant};

/// One term's registers, for each column of a tile.
pub(super) type TileRow = Vec<Registers>;

/// One of the tiles that a thread takes in an iteration of its loop, and what is known of it so far.
pub(super) struct LaneTile {
    pub position: Vec<Register>,
    /// Whether the tile lies inside the lane. It is `None` if that is certain.
    pub is_there: Option<Register>,
    /// The registers of each term. A row is empty until its term is needed.
    pub values: Vec<TileRow>,
}

/// Where a thread works. Every thread must reach every shuffle and barrier. So a thread that has no
/// lane computes the last one again, and stores nothing.
pub(super) struct FoldThread<'a> {
    pub variant: &'a KernelVariant,
    pub folding: &'a FoldVariant,
    layout: &'a ParameterLayout,
    /// The position of the lane's first element along each axis. The last axis counts the lane's
    /// parts.
    pub position: Vec<Register>,
    /// Whether that lane and that part really belong to this thread.
    pub is_real: Register,
    /// The thread's number among those that share the lane.
    pub thread_in_lane: Register,
    /// The lane's number in its group of neighbouring lanes.
    pub lane_in_group: Register,
    /// The range of labels that the thread has bins for.
    pub range: Register,
}

/// The nearest number to `index` that is below `len`, and whether that is `index` itself.
fn clamped(writer: &mut PtxWriter, index: Register, len: Register) -> (Register, Register) {
    let one = writer.number(1, 64);
    let (last, is_below) =
        (writer.one("sub_u64", &[len, one]), writer.one("lt_u64", &[index, len]));
    (writer.one("select_u64", &[is_below, index, last]), is_below)
}

pub(super) fn divide(
    writer: &mut PtxWriter,
    number: Register,
    by: Register,
) -> (Register, Register) {
    let quotient = writer.one("quotient", &[number, by]);
    let passed = writer.one("mul_u64", &[quotient, by]);
    (quotient, writer.one("sub_u64", &[number, passed]))
}

impl<'a> FoldThread<'a> {
    pub fn new(
        writer: &mut PtxWriter,
        variant: &'a KernelVariant,
        folding: &'a FoldVariant,
        layout: &'a ParameterLayout,
    ) -> Self {
        use FoldWord::*;
        let [groups, lanes, parts, ranges] = [Groups, Lanes, Parts, Ranges]
            .map(|word| writer.parameter(8 * layout.fold_word(word), 64));
        let [group_bits, thread_bits] = [folding.lanes_per_group, folding.threads_per_lane]
            .map(|count| writer.number(count.ilog2().into(), 64));
        let (found, zero) = (
            writer.compute("thread_position", &[group_bits, thread_bits, groups]),
            writer.number(0, 64),
        );
        let (part, range) = if folding.binning.is_some() {
            divide(writer, found[2], ranges)
        } else {
            (found[2], zero)
        };
        let ((lane, has_lane), (part, has_part)) =
            (clamped(writer, found[0], lanes), clamped(writer, part, parts));
        let is_real = writer.one("bitand_bool", &[has_lane, has_part]);
        let mut position = vec![zero; variant.rank];
        position[variant.rank - 1] = if folding.holds_lane { zero } else { part };
        let mut thread: Self = Self {
            variant,
            folding,
            layout,
            position,
            is_real,
            thread_in_lane: found[1],
            lane_in_group: found[3],
            range,
        };
        thread.position = thread.locate(writer, &folding.kept, lane);
        thread
    }

    pub fn word(&self, writer: &mut PtxWriter, word: FoldWord) -> Register {
        writer.parameter(8 * self.layout.fold_word(word), 64)
    }

    pub fn tile<'w>(&'w self, writer: &'w mut PtxWriter, position: &[Register]) -> Tile<'w> {
        Tile::at(writer, self.variant, self.layout, position)
    }

    pub fn lanes_in_tile(&self) -> usize {
        if self.folding.kept.first() == Some(&0) { self.variant.tile[0] } else { 1 }
    }

    /// The thread's position, moved along `axes` to the tile that has this `number` among them.
    fn locate(
        &self,
        writer: &mut PtxWriter,
        axes: &[usize],
        mut number: Register,
    ) -> Vec<Register> {
        let mut position = self.position.clone();
        for &axis in axes {
            position[axis] = number;
            if Some(&axis) != axes.last() {
                let len = writer.parameter(8 * self.layout.length(axis), 64);
                (number, position[axis]) = divide(writer, number, len);
            }
            if axis == 0 {
                let columns = writer.number(self.variant.tile[0] as u64, 64);
                position[0] = writer.one("mul_u64", &[position[0], columns]);
            }
        }
        position
    }

    /// The position of one of the thread's tiles. From the lane's tile `start` on, the lane's
    /// threads take one tile each in every `row`. If the tile `may_miss` the lane's end, the second
    /// result says whether it exists.
    fn tile_in_lane(
        &self,
        writer: &mut PtxWriter,
        start: Register,
        row: usize,
        may_miss: bool,
    ) -> (Vec<Register>, Option<Register>) {
        let (in_first_row, passed) = (
            writer.one("add_u64", &[start, self.thread_in_lane]),
            writer.number((row * self.folding.threads_per_lane) as u64, 64),
        );
        let (number, len) =
            (writer.one("add_u64", &[in_first_row, passed]), self.word(writer, FoldWord::Len));
        let (number, is_there) =
            if may_miss { clamped(writer, number, len) } else { (number, number) };
        (self.locate(writer, &self.folding.folded, number), may_miss.then_some(is_there))
    }

    /// Joins the loop over the thread's part of the lane. `iteration` joins the loop's body, for
    /// tiles as [`tile_in_lane`](Self::tile_in_lane) gives them.
    pub fn walk(
        &self,
        writer: &mut PtxWriter,
        mut iteration: impl FnMut(&mut PtxWriter, Vec<(Vec<Register>, Option<Register>)>),
    ) {
        let &FoldVariant { unroll, threads_per_lane, holds_lane, has_rest, .. } = self.folding;
        let mut take = |writer: &mut PtxWriter,
                        start: Register,
                        rows: usize,
                        last_may_miss: bool| {
            let tiles = (0..rows)
                .map(|row| self.tile_in_lane(writer, start, row, last_may_miss && row + 1 == rows))
                .collect();
            iteration(writer, tiles);
        };
        if holds_lane {
            let zero = writer.number(0, 64);
            return take(writer, zero, unroll, has_rest);
        }
        // The unrolled iterations need no test for the lane's end. The remaining tiles go a row at
        // a time, each with that test.
        let [part_len, len, whole] =
            [FoldWord::PartLen, FoldWord::Len, FoldWord::InWholeIterations]
                .map(|word| self.word(writer, word));
        let start = writer.one("mul_u64", &[self.position[self.variant.rank - 1], part_len]);
        let end = writer.one("add_u64", &[start, part_len]);
        let iterations = [
            start,
            writer.one("min_u64", &[end, whole]),
            writer.number((threads_per_lane * unroll) as u64, 64),
        ];
        writer.around("each_step", &iterations, |writer, at| take(writer, at[0], unroll, false));
        let rest = [
            writer.one("max_u64", &[start, whole]),
            writer.one("min_u64", &[end, len]),
            writer.number(threads_per_lane as u64, 64),
        ];
        writer.around("each_step", &rest, |writer, at| take(writer, at[0], 1, true));
    }
}

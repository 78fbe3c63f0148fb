//! Chooses the pieces with which a thread folds or scans its tiles, and then combines its state
//! with the states of the other threads that share its lane.

use super::fold_thread::{FoldThread, LaneTile, TileRow};
use super::terms::identity;
use super::writer::{PtxWriter, Register, Registers};
use crate::job::{FoldId, TermId};

/// A fold or a scan that is under way, with a state for each lane of the thread's tiles.
pub(super) struct RunningFold {
    pub term: TermId,
    pub operand: TermId,
    pub fold: FoldId,
    pub states: TileRow,
}

fn apply(writer: &mut PtxWriter, piece: &str, state: &[Register], value: &[Register]) -> Registers {
    writer.compute(piece, &[state, value].concat())
}

/// The `value` of the thread whose number differs in the bit `distance`.
fn exchange(writer: &mut PtxWriter, value: &[Register], distance: Register) -> Registers {
    let part =
        |&part: &Register| writer.perform(&format!("exchange_{}", part.bits), &[part, distance])[0];
    value.iter().map(part).collect()
}

/// In each round a thread pairs up with another of its lane, twice as far away as in the last round.
fn distances(thread: &FoldThread<'_>, writer: &mut PtxWriter) -> Vec<Register> {
    (0..thread.folding.threads_per_lane.ilog2())
        .map(|round| writer.number((thread.folding.lanes_per_group << round) as u64, 64))
        .collect()
}

/// Each of `states`, merged with those of the threads whose numbers differ in the bits `distances`.
pub(super) fn combined(
    writer: &mut PtxWriter,
    fold: FoldId,
    mut states: TileRow,
    distances: &[Register],
) -> TileRow {
    for &distance in distances {
        for state in &mut states {
            let other: Registers = exchange(writer, state, distance);
            *state = apply(writer, fold.0.merger().step.name, state, &other);
        }
    }
    states
}

impl RunningFold {
    /// The values of a tile that belong to one of its lanes.
    fn values<'v>(&self, tile: &'v LaneTile, lane: usize) -> &'v [Registers] {
        let row = &tile.values[self.operand];
        if self.states.len() == 1 { row } else { &row[lane..=lane] }
    }

    /// Takes the tiles into the states.
    pub fn fold(&self, writer: &mut PtxWriter, tiles: &[LaneTile]) {
        for (lane, state) in self.states.iter().enumerate() {
            let (mut total, mut piece) = (writer.variable(state), self.fold.step.name);
            for tile in tiles {
                let mut taken = total.clone();
                for value in self.values(tile, lane) {
                    taken = apply(writer, piece, &taken, value);
                    piece = self.fold.0.later_step().name;
                }
                total = tile
                    .is_there
                    .map_or(taken.clone(), |is_there| writer.select(is_there, &taken, &total));
            }
            writer.assign(state, &total);
        }
    }

    /// Combines the states of all threads of the lane. Each of them gets the result.
    pub fn totals(&self, thread: &FoldThread<'_>, writer: &mut PtxWriter) -> TileRow {
        let states: TileRow = self.states.iter().map(|state| writer.variable(state)).collect();
        let distances: Vec<Register> = distances(thread, writer);
        combined(writer, self.fold, states, &distances)
    }

    /// Gives the term the state before each element, and moves the states past the tiles of all
    /// threads. A tile that lies past the lane's end comes last, and so changes no other.
    pub fn scan(&self, thread: &FoldThread<'_>, writer: &mut PtxWriter, tiles: &mut [LaneTile]) {
        let step = |writer: &mut PtxWriter, state: &[Register], value: &[Register]| {
            apply(writer, self.fold.step.name, state, value)
        };
        // For each tile and lane, a pair holds the total of the earlier threads, and the total of
        // all threads.
        let mut pairs: Vec<(Registers, Registers)> = Vec::new();
        for (tile, lane) in
            tiles.iter().flat_map(|tile| (0..self.states.len()).map(move |lane| (tile, lane)))
        {
            let values = self.values(tile, lane);
            let in_tile = values[1..]
                .iter()
                .fold(values[0].clone(), |total, value| step(writer, &total, value));
            pairs.push((identity(writer, self.fold), in_tile));
        }
        for distance in distances(thread, writer) {
            for (earlier, total) in &mut pairs {
                let other = exchange(writer, total, distance);
                let more = step(writer, &other, earlier);
                let pick = |(&more, &unchanged): (&Register, &Register)| {
                    writer
                        .one(&format!("if_later_{}", unchanged.bits), &[distance, more, unchanged])
                };
                *earlier = more.iter().zip(&*earlier).map(pick).collect();
                *total = step(writer, total, &other);
            }
        }
        let mut carries: TileRow = self.states.iter().map(|state| writer.variable(state)).collect();
        for (tile, pairs) in tiles.iter_mut().zip(pairs.chunks(self.states.len())) {
            let mut row = TileRow::new();
            for (lane, (carry, (earlier, total))) in carries.iter_mut().zip(pairs).enumerate() {
                let mut state = step(writer, carry, earlier);
                for value in self.values(tile, lane) {
                    row.push(state.clone());
                    state = step(writer, &state, value);
                }
                *carry = step(writer, carry, total);
            }
            tile.values[self.term] = row;
        }
        self.states.iter().zip(carries).for_each(|(state, carry)| writer.assign(state, &carry));
    }
}

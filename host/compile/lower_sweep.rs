//! Chooses the pieces of a *sweep*: a kernel that combines the elements of each lane. In each stage,
//! a thread does this:
//!
//! ```text
//! what the whole lane shares ─▶ for each of its tiles: load, compute, fold or store ─▶ combine the team's states
//! ```
//!
//! Every thread takes every step, since the team needs it. One that has no element reads the last
//! one again, and drops what it computes.

use super::form::{Binning, Form, SweepForm};
use super::lower::{identity, loads_first, value};
use super::stages::Stages;
use super::task::{SweepWord, TaskLayout};
use super::tile::Tile;
use super::writer::{Register, Registers, Writer};
use crate::job::{FoldId, Graph, Node, NodeId};
use ndstream_kernels::builtin::pieces::Type;

/// One node's registers, for each column of a tile.
type Row = Vec<Registers>;

struct Sweep<'a> {
    graph: &'a Graph,
    form: &'a Form,
    axes: &'a SweepForm,
    layout: &'a TaskLayout,
    stages: Stages,
    seat: Seat,
}

/// Where a thread works.
struct Seat {
    /// That of its lane's first element, and last its part.
    position: Vec<Register>,
    /// Whether that lane and that part exist.
    is_real: Register,
    member: Register,
    /// The threads in its team, the lanes in its group, and its own lane's place among those.
    team: Register,
    group: Register,
    in_group: Register,
    /// The range of labels that it has bins for.
    range: Register,
}

/// One of the tiles that a thread takes at once.
struct Visit {
    position: Vec<Register>,
    is_real: Register,
    /// For each node. It is empty until that is needed.
    values: Vec<Row>,
}

pub(super) fn kernel(
    writer: &mut Writer,
    graph: &Graph,
    form: &Form,
    axes: &SweepForm,
    layout: &TaskLayout,
) {
    let (stages, seat) = (Stages::new(graph, &axes.varies), Seat::new(writer, form, axes, layout));
    let sweep = Sweep { graph, form, axes, layout, stages, seat };
    let zero = writer.number(0, 64);
    let is_first = writer.one("eq_u64", &[sweep.seat.member, zero]);
    let mut lane = Visit {
        position: sweep.seat.position.clone(),
        is_real: writer.one("bitand_bool", &[sweep.seat.is_real, is_first]),
        values: vec![Row::new(); graph.nodes.len()],
    };
    sweep.clear_bins(writer);
    for stage in 0..sweep.stages.count() {
        let is_due = |id: NodeId| sweep.stages.stage[id] == stage && !sweep.stages.varies[id];
        sweep.compute(writer, std::slice::from_mut(&mut lane), is_due);
        let [each, once] = sweep.stages.results(graph, &axes.varies, stage);
        sweep.store(writer, &lane, &once, sweep.lanes_in_tile());
        let folds = sweep.stages.folds(graph, stage);
        if !(each.is_empty() && folds.is_empty()) {
            sweep.pass(writer, &mut lane, &folds, &each);
        }
    }
    sweep.flush_bins(writer);
}

fn word(writer: &mut Writer, layout: &TaskLayout, word: SweepWord) -> Register {
    writer.parameter(8 * layout.sweep(word), 64)
}

/// `index`, or the last below `len`, and whether it was below that.
fn limited(writer: &mut Writer, index: Register, len: Register) -> (Register, Register) {
    let one = writer.number(1, 64);
    let (last, is_real) = (writer.one("sub_u64", &[len, one]), writer.one("lt_u64", &[index, len]));
    (writer.one("select_u64", &[is_real, index, last]), is_real)
}

fn divide(writer: &mut Writer, number: Register, by: Register) -> (Register, Register) {
    let quotient = writer.one("quotient", &[number, by]);
    let passed = writer.one("mul_u64", &[quotient, by]);
    (quotient, writer.one("sub_u64", &[number, passed]))
}

/// Sets `position` along `places` to that of the tile with this `number`.
fn locate(
    writer: &mut Writer,
    form: &Form,
    layout: &TaskLayout,
    places: &[usize],
    mut number: Register,
    position: &mut [Register],
) {
    for &place in places {
        position[place] = number;
        if Some(&place) != places.last() {
            let len = writer.parameter(8 * layout.length(place), 64);
            (number, position[place]) = divide(writer, number, len);
        }
        if place == 0 {
            let columns = writer.number(form.tile[0] as u64, 64);
            position[0] = writer.one("mul_u64", &[position[0], columns]);
        }
    }
}

impl Seat {
    fn new(writer: &mut Writer, form: &Form, axes: &SweepForm, layout: &TaskLayout) -> Self {
        use SweepWord::*;
        let [group_bits, team_bits, groups, lanes, parts, ranges] =
            [GroupBits, TeamBits, Groups, Lanes, Parts, Ranges]
                .map(|own| word(writer, layout, own));
        let seat = writer.compute("seat", &[group_bits, team_bits, groups]);
        let (zero, one) = (writer.number(0, 64), writer.number(1, 64));
        let (part, range) =
            if axes.binning.is_some() { divide(writer, seat[2], ranges) } else { (seat[2], zero) };
        let ((lane, has_lane), (part, has_part)) =
            (limited(writer, seat[0], lanes), limited(writer, part, parts));
        let mut position = vec![zero; form.rank];
        position[form.rank - 1] = part;
        locate(writer, form, layout, &axes.kept, lane, &mut position);
        Self {
            position,
            is_real: writer.one("bitand_bool", &[has_lane, has_part]),
            member: seat[1],
            team: writer.one("shl_u64", &[one, team_bits]),
            group: writer.one("shl_u64", &[one, group_bits]),
            in_group: seat[3],
            range,
        }
    }
}

impl Sweep<'_> {
    fn lanes_in_tile(&self) -> usize {
        if self.axes.kept.first() == Some(&0) { self.form.tile[0] } else { 1 }
    }

    /// Computes the nodes that are `wanted` and not yet known, for all `visits`.
    fn compute(&self, writer: &mut Writer, visits: &mut [Visit], wanted: impl Fn(NodeId) -> bool) {
        for id in loads_first(self.graph).into_iter().filter(|&id| wanted(id)) {
            for Visit { position, values, .. } in
                visits.iter_mut().filter(|visit| visit.values[id].is_empty())
            {
                let mut tile = Tile::at(writer, self.form, self.layout, position);
                let column = |column: usize| {
                    value(&mut tile, self.graph, id, [column, 0], |operand| {
                        values[operand][column].clone()
                    })
                };
                values[id] = (0..self.form.tile[0]).map(column).collect();
            }
        }
    }

    fn store(
        &self,
        writer: &mut Writer,
        visit: &Visit,
        results: &[(NodeId, usize)],
        columns: usize,
    ) {
        if !results.is_empty() {
            writer.around("when", &[visit.is_real], |writer, _| {
                let mut tile = Tile::at(writer, self.form, self.layout, &visit.position);
                for &(node, port) in results {
                    tile.store(port, self.graph.type_of(node), 0, &visit.values[node][..columns]);
                }
            });
        }
    }

    /// Marks the nodes that `roots` need.
    fn needed(&self, roots: impl Iterator<Item = NodeId>) -> Vec<bool> {
        let mut is_needed = vec![false; self.graph.nodes.len()];
        roots.for_each(|root| is_needed[root] = true);
        for (id, (node, _)) in self.graph.nodes.iter().enumerate().rev() {
            if is_needed[id] && self.stages.varies[id] {
                node.operands().iter().for_each(|&operand| is_needed[operand] = true);
            }
        }
        is_needed
    }

    /// Goes along the lane once. It stores `results`, and gives `lane` the values of `folds`.
    fn pass(
        &self,
        writer: &mut Writer,
        lane: &mut Visit,
        folds: &[NodeId],
        results: &[(NodeId, usize)],
    ) {
        let nodes = &self.graph.nodes;
        let (scatters, stores): (Vec<_>, Vec<_>) =
            results.iter().partition(|(node, _)| nodes[*node].0.scatters());
        let inputs = folds
            .iter()
            .chain(scatters.iter().map(|(node, _)| node))
            .flat_map(|&id| nodes[id].0.operands());
        let is_needed = self.needed(inputs.copied().chain(stores.iter().map(|&(node, _)| node)));

        // A fold's states start from nothing, and a scan's from its first operand.
        let mut states: Vec<(NodeId, FoldId, Row)> = Vec::new();
        for (id, (node, _)) in nodes.iter().enumerate() {
            let (fold, start) = match *node {
                Node::Fold(fold, _) if folds.contains(&id) => {
                    (fold, vec![identity(writer, fold); self.form.tile[0]])
                }
                Node::Scan(fold, [start, _]) if is_needed[id] => (fold, lane.values[start].clone()),
                _ => continue,
            };
            states.push((
                id,
                fold,
                start[..self.lanes_in_tile()].iter().map(|own| writer.variable(own)).collect(),
            ));
        }

        let trip = |writer: &mut Writer, start: &[Register]| {
            let mut visits = self.visits(writer, lane, start[0]);
            for (id, fold, states) in &states {
                let operand = *nodes[*id].0.operands().last().expect("it takes values");
                let for_operand = self.needed([operand].into_iter());
                let is_load = |id: NodeId| matches!(nodes[id].0, Node::Read(_));
                self.compute(writer, &mut visits, |id| {
                    for_operand[id] || (is_needed[id] && is_load(id))
                });
                match nodes[*id].0 {
                    Node::Scan(..) => self.scan(writer, &mut visits, *id, operand, *fold, states),
                    _ => self.fold(writer, &visits, operand, *fold, states),
                }
            }
            self.compute(writer, &mut visits, |id| is_needed[id]);
            for visit in &visits {
                self.store(writer, visit, &stores, self.form.tile[0]);
                scatters.iter().for_each(|&(node, port)| self.scatter(writer, visit, node, port));
            }
        };
        if self.axes.holds_lane {
            let zero = writer.number(0, 64);
            trip(writer, &[zero]);
        } else {
            let (span, depth) = (
                word(writer, self.layout, SweepWord::Span),
                writer.number(self.axes.depth as u64, 64),
            );
            let start = writer.one("mul_u64", &[self.seat.position[self.form.rank - 1], span]);
            let range = [
                start,
                writer.one("add_u64", &[start, span]),
                writer.one("mul_u64", &[self.seat.team, depth]),
            ];
            writer.around("each_step", &range, trip);
        }

        states.retain(|(id, ..)| folds.contains(id));
        if !states.is_empty() {
            self.each_partner(writer, |writer, distance| {
                for (_, fold, states) in &states {
                    for state in states {
                        let other = exchange(writer, state, distance);
                        let merged = writer
                            .perform(fold.0.merger().step.name, &[&state[..], &other].concat());
                        writer.assign(state, &merged);
                    }
                }
            });
        }
        for (id, _, states) in states {
            let totals: Row = states.iter().map(|state| writer.variable(state)).collect();
            lane.values[id] = totals.into_iter().cycle().take(self.form.tile[0]).collect();
        }
    }

    /// The thread's tiles in the trip that begins at the lane's tile `start`.
    fn visits(&self, writer: &mut Writer, lane: &Visit, start: Register) -> Vec<Visit> {
        let len = word(writer, self.layout, SweepWord::Len);
        let mut number = writer.one("add_u64", &[start, self.seat.member]);
        let visit = |_| {
            let ((own, is_real), mut position) =
                (limited(writer, number, len), lane.position.clone());
            locate(writer, self.form, self.layout, &self.axes.folded, own, &mut position);
            number = writer.one("add_u64", &[number, self.seat.team]);
            let is_real = writer.one("bitand_bool", &[is_real, self.seat.is_real]);
            Visit { position, is_real, values: lane.values.clone() }
        };
        (0..self.axes.depth).map(visit).collect()
    }

    /// In each round a thread pairs up with another of its team, twice as far away as the last.
    fn each_partner(&self, writer: &mut Writer, mut round: impl FnMut(&mut Writer, Register)) {
        let end = writer.one("mul_u64", &[self.seat.group, self.seat.team]);
        writer.around("each_doubling", &[self.seat.group, end], |writer, distance| {
            round(writer, distance[0])
        });
    }

    /// The values of `row` that belong to one of the tile's lanes.
    fn of_lane<'r>(&self, row: &'r Row, lane: usize) -> &'r [Registers] {
        if self.lanes_in_tile() == 1 { row } else { &row[lane..=lane] }
    }

    fn fold(
        &self,
        writer: &mut Writer,
        visits: &[Visit],
        operand: NodeId,
        fold: FoldId,
        states: &Row,
    ) {
        for (lane, state) in states.iter().enumerate() {
            let mut total = writer.variable(state);
            for visit in visits {
                let values = self.of_lane(&visit.values[operand], lane);
                let taken = values
                    .iter()
                    .fold(total.clone(), |total, value| step(writer, fold, &total, value));
                total = writer.select(visit.is_real, &taken, &total);
            }
            writer.assign(state, &total);
        }
    }

    /// Gives node `id` the state before each element, and moves the `carries` past the team's tiles.
    fn scan(
        &self,
        writer: &mut Writer,
        visits: &mut [Visit],
        id: NodeId,
        operand: NodeId,
        fold: FoldId,
        carries: &Row,
    ) {
        // For each tile and lane: the total of the earlier members, and that of all.
        let mut pairs: Vec<(Registers, Registers)> = Vec::new();
        for visit in &*visits {
            for lane in 0..carries.len() {
                let (values, nothing) =
                    (self.of_lane(&visit.values[operand], lane), identity(writer, fold));
                let own = values[1..]
                    .iter()
                    .fold(values[0].clone(), |total, value| step(writer, fold, &total, value));
                pairs.push((writer.variable(&nothing), writer.variable(&own)));
            }
        }
        self.each_partner(writer, |writer, distance| {
            let is_later = writer.one("is_later", &[distance]);
            for (earlier, total) in &pairs {
                let other = exchange(writer, total, distance);
                let (more, all) =
                    (step(writer, fold, &other, earlier), step(writer, fold, total, &other));
                let more = writer.select(is_later, &more, earlier);
                writer.assign(earlier, &more);
                writer.assign(total, &all);
            }
        });
        for (visit, pairs) in visits.iter_mut().zip(pairs.chunks(carries.len())) {
            let mut row = Row::new();
            for (lane, (carry, (earlier, total))) in carries.iter().zip(pairs).enumerate() {
                let start = writer.variable(carry);
                let mut state = step(writer, fold, &start, earlier);
                for value in self.of_lane(&visit.values[operand], lane) {
                    row.push(state.clone());
                    state = step(writer, fold, &state, value);
                }
                let end = step(writer, fold, &start, total);
                writer.assign(carry, &end);
            }
            visit.values[id] = row;
        }
    }

    /// The first of the thread's labels, counted from the job's first, and how many it has.
    fn labels(&self, writer: &mut Writer) -> (Register, Register) {
        let [all, most] =
            [SweepWord::Labels, SweepWord::LabelsInRange].map(|own| word(writer, self.layout, own));
        let first = writer.one("mul_u64", &[self.seat.range, most]);
        let left = writer.one("sub_u64", &[all, first]);
        (first, writer.one("min_u64", &[left, most]))
    }

    /// The bins of a warp, and the place among them of this lane's `label`.
    fn bin(&self, writer: &mut Writer, label: Register) -> [Register; 2] {
        let labels = word(writer, self.layout, SweepWord::LabelsInRange);
        let bin = writer.one("step", &[self.seat.in_group, label, self.seat.group]);
        [writer.one("mul_u64", &[labels, self.seat.group]), bin]
    }

    /// The address of this lane's bin for `label` in a port.
    fn address(&self, writer: &mut Writer, port: usize, label: Register) -> Register {
        let mut position = self.seat.position.clone();
        position[self.form.rank - 2] = label;
        Tile::at(writer, self.form, self.layout, &position).index(port, [0, 0])
    }

    fn counts(&self) -> bool {
        matches!(self.graph.nodes[self.graph.results[0].0].0, Node::Count(_))
    }

    fn clear_bins(&self, writer: &mut Writer) {
        if let Some(Binning::InWarp { .. }) = self.axes.binning {
            let [bins, _] = self.bin(writer, self.seat.member);
            let words_in_bin = writer.number(if self.counts() { 1 } else { 2 }, 64);
            let words = writer.one("mul_u64", &[bins, words_in_bin]);
            writer.perform("clear_bins", &[words]);
        }
    }

    fn scatter(&self, writer: &mut Writer, visit: &Visit, id: NodeId, port: usize) {
        let ((own_first, len), first) =
            (self.labels(writer), word(writer, self.layout, SweepWord::FirstLabel));
        let (first, one) = (writer.one("add_u64", &[first, own_first]), writer.number(1, 64));
        let operands = self.graph.nodes[id].0.operands();
        for column in 0..self.form.tile[0] {
            let label = writer.one("sub_u64", &[visit.values[operands[0]][column][0], first]);
            let value = operands.get(1).map_or(one, |&operand| visit.values[operand][column][0]);
            let is_own = writer.one("lt_u64", &[label, len]);
            let (is_wanted, [bins, bin]) =
                (writer.one("bitand_bool", &[is_own, visit.is_real]), self.bin(writer, label));
            let piece = match (self.axes.binning, self.graph.type_of(id)) {
                (Some(Binning::Atomic), _) => {
                    let address = self.address(writer, port, label);
                    writer.around("when", &[is_wanted], |writer, _| {
                        drop(writer.perform("add_atomically", &[address, value]))
                    });
                    continue;
                }
                _ if self.counts() => "count_in_bin",
                (_, Type::U64) => "add_to_bin_u64",
                (Some(Binning::InWarp { apart: true, .. }), _) => "add_to_own_bin_f64",
                _ => "add_to_bin_f64",
            };
            writer.perform(piece, &[bins, bin, is_wanted, value][..2 + operands.len()]);
        }
    }

    fn flush_bins(&self, writer: &mut Writer) {
        let Some(Binning::InWarp { adds, .. }) = self.axes.binning else { return };
        let (first, len) = self.labels(writer);
        writer.perform("sync_warp", &[]);
        writer.around("when", &[self.seat.is_real], |writer, _| {
            writer.around(
                "each_step",
                &[self.seat.member, len, self.seat.team],
                |writer, label| {
                    let bin = self.bin(writer, label[0]);
                    let mut total = writer
                        .perform(if self.counts() { "read_count" } else { "read_bin" }, &bin)[0];
                    let label = writer.one("add_u64", &[first, label[0]]);
                    let address = self.address(writer, self.graph.results[0].1, label);
                    if adds {
                        let earlier = writer.one("load_1x8", &[address]);
                        total = writer.one("add_f64", &[earlier, total]);
                    }
                    writer.perform("store_1x8", &[address, total]);
                },
            );
        });
    }
}

fn step(writer: &mut Writer, fold: FoldId, state: &[Register], value: &[Register]) -> Registers {
    writer.compute(fold.step.name, &[state, value].concat())
}

/// The `value` of the thread whose number differs in the bit `distance`.
fn exchange(writer: &mut Writer, value: &[Register], distance: Register) -> Registers {
    value
        .iter()
        .map(|&part| writer.perform(&format!("exchange_{}", part.bits), &[part, distance])[0])
        .collect()
}

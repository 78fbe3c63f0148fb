//! Where a GPU thread's group of elements lies in each array.

use super::form::{Form, Spacing};
use super::task::{self, TaskLayout};
use super::writer::{Register, Writer};
use crate::job::Read;
use ndstream_kernels::__private::EdgeRule;
use ndstream_kernels::builtin::pieces::Type;

/// Its methods join the pieces that work out an address or a test.
pub(super) struct Group<'a> {
    pub form: &'a Form,
    pub layout: &'a TaskLayout,
    /// The group's number in its row.
    number: Register,
    /// The position of its first element along each of the chunk's axes.
    position: Vec<Register>,
}

impl<'a> Group<'a> {
    /// `place` is what the loop gives its hole.
    pub fn new(
        writer: &mut Writer,
        form: &'a Form,
        layout: &'a TaskLayout,
        place: &[Register],
    ) -> Self {
        let lanes = writer.number(form.lanes as u64, 64);
        let mut position = vec![writer.compute("mul_i64", &[place[0], lanes])[0]];
        position.extend(&place[1..form.rank.min(3)]);
        // A grid has three axes, so its last stands for all that remain.
        for axis in 2..form.rank - 1 {
            let (rest, len) = (position[axis], writer.parameter(8 * layout.length(axis), 64));
            let outer = writer.compute("quotient", &[rest, len])[0];
            let passed = writer.compute("mul_i64", &[outer, len])[0];
            position[axis] = writer.compute("sub_i64", &[rest, passed])[0];
            position.push(outer);
        }
        Self { form, layout, number: place[0], position }
    }

    pub fn word(&self, writer: &mut Writer, word: usize) -> Register {
        writer.parameter(8 * word, 64)
    }

    pub fn plus(&self, writer: &mut Writer, value: Register, number: isize) -> Register {
        if number == 0 {
            return value;
        }
        let number = writer.number(number as u64, 64);
        writer.compute("add_i64", &[value, number])[0]
    }

    /// Whether it has all its lanes, and is aligned for wide accesses.
    pub fn is_whole(&self, writer: &mut Writer) -> Register {
        let whole_groups = self.word(writer, task::WHOLE_GROUPS);
        writer.compute("is_within", &[self.number, whole_groups])[0]
    }

    /// Joins `whole` for a group that is, and otherwise `single` for each lane that is in the row.
    pub fn either(
        &self,
        writer: &mut Writer,
        whole: impl Fn(&mut Writer),
        single: impl Fn(&mut Writer, usize),
    ) {
        if self.form.lanes == 1 {
            return single(writer, 0);
        }
        let is_whole = self.is_whole(writer);
        writer.around("either", &[is_whole], |writer, hole, _| {
            if hole == 'a' {
                return whole(writer);
            }
            single(writer, 0);
            for lane in 1..self.form.lanes {
                let column = self.plus(writer, self.position[0], lane as isize);
                let len = self.word(writer, self.layout.length(0));
                let is_in_row = writer.compute("is_within", &[column, len]);
                writer.around("when", &is_in_row, |writer, _, _| single(writer, lane));
            }
        });
    }

    /// The address of a lane's element, in a port that is not a window. A lane past the row's end
    /// repeats the last element, so that it loads and computes nothing that is not real.
    pub fn address(&self, writer: &mut Writer, port: usize, lane: usize) -> Register {
        let row = self.row(writer, port, &[], EdgeRule::Nearest);
        if self.form.ports[port].spacing() == Spacing::Repeated {
            return row;
        }
        let mut column = self.plus(writer, self.position[0], lane as isize);
        if lane > 0 {
            let len = self.word(writer, self.layout.length(0));
            let last = self.plus(writer, len, -1);
            column = writer.compute("min_i64", &[column, last])[0];
        }
        self.step(writer, row, column, port, 0)
    }

    /// The address of a window's element that is `column` past the group's first, in `row`.
    pub fn window_address(
        &self,
        writer: &mut Writer,
        port: usize,
        row: Register,
        column: isize,
        rule: EdgeRule,
    ) -> Register {
        let column = self.resolved(writer, port, 0, column, rule);
        self.step(writer, row, column, port, 0)
    }

    /// The address of the element `column` past the group's first, in a contiguous `row`.
    pub fn vector_address(
        &self,
        writer: &mut Writer,
        port: usize,
        row: Register,
        column: isize,
        of: Type,
    ) -> Register {
        let (first, size) = (self.in_box(writer, port, 0, 0), writer.number(of.size() as u64, 64));
        let address = writer.compute("step", &[row, first, size])[0];
        self.plus(writer, address, column * of.size() as isize)
    }

    /// The start of the row that is `steps` away. The step along the row itself is ignored.
    pub fn row(
        &self,
        writer: &mut Writer,
        port: usize,
        steps: &[isize],
        rule: EdgeRule,
    ) -> Register {
        let first = self.word(writer, self.layout.first(port));
        // The outer axes come first, as more rows share those.
        (1..self.form.rank).rev().fold(first, |address, place| {
            let position = match steps.get(place) {
                None | Some(0) => self.in_box(writer, port, place, 0),
                Some(&step) => self.resolved(writer, port, place, step, rule),
            };
            self.step(writer, address, position, port, place)
        })
    }

    /// Whether a lane's neighbour lies within the array.
    pub fn is_inside(&self, writer: &mut Writer, read: &Read, lane: usize) -> Register {
        let steps = self.form.steps(&read.steps).into_iter().enumerate().rev();
        let always = writer.number(1, 32);
        steps.filter(|&(_, step)| step != 0).fold(always, |so_far, (place, step)| {
            let step = if place == 0 { step + lane as isize } else { step };
            let is_within = self.is_within(writer, read.port, place, step);
            writer.compute("bitand_bool", &[so_far, is_within])[0]
        })
    }

    /// Whether a window's box holds the position that is `step` from the group's.
    pub fn is_within(
        &self,
        writer: &mut Writer,
        port: usize,
        place: usize,
        step: isize,
    ) -> Register {
        let position = self.in_box(writer, port, place, step);
        let held = self.word(writer, self.layout.held(port, place));
        writer.compute("is_within", &[position, held])[0]
    }

    /// The position `step` from the group's, counted from the port's first element.
    fn in_box(&self, writer: &mut Writer, port: usize, place: usize, step: isize) -> Register {
        let mut position = self.position[place];
        if self.form.ports[port].is_window() {
            let start = self.word(writer, self.layout.start(port, place));
            position = writer.compute("add_i64", &[position, start])[0];
        }
        self.plus(writer, position, step)
    }

    /// The same, brought into a window's box by the edge rule.
    fn resolved(
        &self,
        writer: &mut Writer,
        port: usize,
        place: usize,
        step: isize,
        rule: EdgeRule,
    ) -> Register {
        let piece = match rule {
            EdgeRule::Nearest | EdgeRule::Constant => "nearest",
            EdgeRule::Reflect => "reflect",
            EdgeRule::Wrap => "wrap",
        };
        let position = self.in_box(writer, port, place, step);
        let held = self.word(writer, self.layout.held(port, place));
        writer.compute(piece, &[position, held])[0]
    }

    fn step(
        &self,
        writer: &mut Writer,
        from: Register,
        steps: Register,
        port: usize,
        place: usize,
    ) -> Register {
        let stride = self.word(writer, self.layout.stride(port, place));
        writer.compute("step", &[from, steps, stride])[0]
    }
}

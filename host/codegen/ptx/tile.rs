//! Chooses the pieces that find, load and store the elements of a GPU thread's tile.
//!
//! Asking twice for an address or an element joins its pieces once. So the elements of a *tile*,
//! which one thread computes together, share the loads of their neighbours.

use super::writer::{PtxWriter, Register, Registers};
use crate::codegen::parameters::ParameterLayout;
use crate::codegen::variant::{KernelVariant, PortVariant, Shift, Spacing};
use crate::job::Read;
use ndstream_kernels::__private::EdgeRule;
use ndstream_kernels::builtin::pieces::Type;

/// An element's column and row in its tile.
pub(super) type Cell = [usize; 2];

pub(super) struct Tile<'a> {
    pub writer: &'a mut PtxWriter,
    pub variant: &'a KernelVariant,
    pub layout: &'a ParameterLayout,
    /// Whether the tile is aligned, and all rows that it reads exist. If not, it is a single element.
    is_inside: bool,
    /// The number of the tile's columns and rows.
    pub shape: [usize; 2],
    /// The position of the tile's first element along each axis.
    position: Vec<Register>,
}

impl<'a> Tile<'a> {
    /// The tile at the `coordinates` that the skeleton gives its hole, which are counted in tiles.
    pub fn new(
        writer: &'a mut PtxWriter,
        variant: &'a KernelVariant,
        layout: &'a ParameterLayout,
        is_inside: bool,
        coordinates: &[Register],
    ) -> Self {
        let shape = if is_inside { variant.tile } else { [1, 1] };
        let position = coordinates[..variant.rank.min(3)].to_vec();
        let mut tile = Self { writer, variant, layout, is_inside, shape, position };
        for (axis, &len) in shape.iter().enumerate().take(variant.rank) {
            let len = tile.number(len as isize);
            tile.position[axis] = tile.writer.one("mul_i64", &[tile.position[axis], len]);
        }
        // A grid has three axes, so its last stands for all that remain.
        for axis in 2..variant.rank - 1 {
            let (rest, len) = (tile.position[axis], tile.word(layout.length(axis)));
            let outer = tile.writer.one("quotient", &[rest, len]);
            let passed = tile.writer.one("mul_i64", &[outer, len]);
            tile.position[axis] = tile.writer.one("sub_i64", &[rest, passed]);
            tile.position.push(outer);
        }
        tile
    }

    /// A tile whose position the caller has worked out.
    pub fn at(
        writer: &'a mut PtxWriter,
        variant: &'a KernelVariant,
        layout: &'a ParameterLayout,
        position: &[Register],
    ) -> Self {
        let is_inside = !variant.ports.iter().any(|port| port.is_window());
        Self {
            writer,
            variant,
            layout,
            is_inside,
            shape: variant.tile,
            position: position.to_vec(),
        }
    }

    pub fn cells(&self) -> Vec<Cell> {
        (0..self.shape[1])
            .flat_map(|row| (0..self.shape[0]).map(move |column| [column, row]))
            .collect()
    }

    pub fn word(&mut self, word: usize) -> Register {
        self.writer.parameter(8 * word, 64)
    }

    /// A cell's value of an index, or its address in any other port.
    pub fn index(&mut self, port: usize, cell: Cell) -> Register {
        self.address(port, &self.steps(cell, &[]))
    }

    /// A cell's element or neighbour. `outside` is the constant past the edge, if there is one.
    pub fn load(
        &mut self,
        read: &Read,
        dtype: Type,
        cell: Cell,
        outside: &[Register],
    ) -> Registers {
        let mut steps = self.steps(cell, &read.steps);
        let shift: Option<&Shift> =
            self.variant.shifts.iter().find(|shift: &&Shift| shift.port == read.port);
        if let Some(shift) = shift.filter(|_| self.is_inside) {
            steps.iter_mut().zip(&shift.steps).for_each(|(step, more)| *step += more);
            let is_in_row: bool =
                shift.has_whole_rows && (0..self.shape[0] as isize).contains(&steps[0]);
            return self.load_at(shift.base, dtype, steps, is_in_row);
        }
        let is_uncertain = |axis: usize| match self.is_inside {
            true => {
                axis == 0
                    && self.variant.side_reach == 0
                    && !(0..self.shape[0] as isize).contains(&steps[0])
            }
            false => steps[axis] != 0,
        };
        let uncertain: Vec<usize> =
            (0..steps.len()).rev().filter(|&axis| is_uncertain(axis)).collect();
        if !uncertain.is_empty() {
            return self.load_at_edge(read, dtype, steps, &uncertain, outside);
        }
        self.load_at(read.port, dtype, steps, true)
    }

    /// The element that is `steps` from the tile's first one. Only if it `may_be_wide` is it taken from a wide load.
    fn load_at(
        &mut self,
        port: usize,
        dtype: Type,
        mut steps: Vec<isize>,
        may_be_wide: bool,
    ) -> Registers {
        let Some(axis) = self.axis_of_vectors(port).filter(|_| may_be_wide) else {
            let address = self.address(port, &steps);
            return self.writer.load_parts(address, dtype);
        };
        let in_vector: usize = steps[axis].rem_euclid(self.shape[axis] as isize) as usize;
        steps[axis] -= in_vector as isize;
        let (address, (access, in_word)) =
            (self.address(port, &steps), self.vector_access(dtype, axis));
        let words = self.writer.compute(&format!("load_{access}"), &[address]);
        let (parts, bits) = (dtype.parts().0, 8 * dtype.size() as u64);
        let part = |number: usize| {
            if in_word == 1 {
                return words[number];
            }
            let shift = self.writer.number((number % in_word) as u64 * bits, 32);
            let mask = self.writer.number((1 << bits) - 1, 32);
            self.writer.one("extract", &[words[number / in_word], shift, mask])
        };
        (in_vector * parts..(in_vector + 1) * parts).map(part).collect()
    }

    /// Stores the `values` of the tile's first cells, which must be whole rows if the port takes wide accesses.
    pub fn store(&mut self, port: usize, dtype: Type, values: &[Registers]) {
        let cells = self.cells().into_iter().zip(values);
        let Some(axis) = self.axis_of_vectors(port) else {
            for (cell, value) in cells {
                let address: Register = self.address(port, &self.steps(cell, &[]));
                self.writer.store_parts(address, dtype, value);
            }
            return;
        };
        for (first, _) in cells.clone().filter(|(cell, _)| cell[axis] == 0) {
            let in_line = cells.clone().filter(|(cell, _)| cell[1 - axis] == first[1 - axis]);
            let line: Vec<Register> = in_line.flat_map(|(_, value)| value).copied().collect();
            self.store_vector(port, dtype, first, axis, &line);
        }
    }

    /// Stores the cells from `first` on along `axis`, whose parts are the registers `line`, in one access.
    fn store_vector(
        &mut self,
        port: usize,
        dtype: Type,
        first: Cell,
        axis: usize,
        line: &[Register],
    ) {
        let (access, in_word) = self.vector_access(dtype, axis);
        let mut operands = vec![self.address(port, &self.steps(first, &[]))];
        for parts in line.chunks(in_word) {
            let insert = |word: Register, (k, &part): (usize, &Register)| {
                let shift = self.writer.number((8 * k * dtype.size()) as u64, 32);
                self.writer.one("insert", &[word, part, shift])
            };
            operands.push(parts.iter().enumerate().skip(1).fold(parts[0], insert));
        }
        self.writer.perform(&format!("store_{access}"), &operands);
    }

    /// A neighbour that may lie past the edge along the axes `uncertain`, where the rule says what
    /// to read instead.
    fn load_at_edge(
        &mut self,
        read: &Read,
        dtype: Type,
        mut steps: Vec<isize>,
        uncertain: &[usize],
        outside: &[Register],
    ) -> Registers {
        let rule = match read.rule {
            EdgeRule::Nearest | EdgeRule::Constant => "nearest",
            EdgeRule::Reflect => "reflect",
            EdgeRule::Wrap => "wrap",
        };
        let wanted: Vec<isize> =
            uncertain.iter().map(|&axis| std::mem::take(&mut steps[axis])).collect();
        let mut address = self.address(read.port, &steps);
        let mut exists = self.writer.number(1, 32);
        for (&axis, step) in uncertain.iter().zip(wanted) {
            let (centre, box_len) =
                (self.in_box(read.port, axis), self.word(self.layout.box_length(read.port, axis)));
            let position = self.writer.plus(centre, step);
            if !outside.is_empty() {
                let is_within = self.writer.one("is_within", &[position, box_len]);
                exists = self.writer.one("bitand_bool", &[exists, is_within]);
            }
            let resolved = self.writer.one(rule, &[position, box_len]);
            let step = self.writer.one("sub_i64", &[resolved, centre]);
            address = self.step(address, step, read.port, axis);
        }
        let found = self.writer.load_parts(address, dtype);
        if outside.is_empty() {
            return found;
        }
        self.writer.select(exists, &found, outside)
    }

    /// The steps along each axis from the tile's first element to a neighbour of `cell`.
    fn steps(&self, cell: Cell, from_last: &[isize]) -> Vec<isize> {
        let mut steps = self.variant.steps(from_last);
        steps.iter_mut().zip(cell).for_each(|(step, in_tile)| *step += in_tile as isize);
        steps
    }

    /// The address that is `steps` from the tile's first element. The outer axes come first, as
    /// more elements share the steps along outer axes.
    fn address(&mut self, port: usize, steps: &[isize]) -> Register {
        let mut address = self.word(self.layout.first(port));
        for axis in (0..self.variant.rank).rev() {
            let position = self.in_box(port, axis);
            address = self.step(address, position, port, axis);
        }
        for (axis, &step) in steps.iter().enumerate().rev().filter(|&(_, &step)| step != 0) {
            let step = self.number(step);
            address = self.step(address, step, port, axis);
        }
        address
    }

    /// The tile's position, counted from the port's first element.
    fn in_box(&mut self, port: usize, axis: usize) -> Register {
        if !self.variant.ports[port].is_window() {
            return self.position[axis];
        }
        let start = self.word(self.layout.start(port, axis));
        self.writer.one("add_i64", &[self.position[axis], start])
    }

    fn step(&mut self, from: Register, steps: Register, port: usize, axis: usize) -> Register {
        let variant: PortVariant = self.variant.ports[port];
        let stride = match (axis, variant.fixed_stride(), variant.spacing()) {
            (0, Some(0), _) => return from,
            (0, Some(size), _) | (1, _, Some(Spacing::Transposed(size))) => {
                self.number(size as isize)
            }
            _ => self.word(self.layout.stride(port, axis)),
        };
        self.writer.one("step", &[from, steps, stride])
    }

    /// The axis along which the tile makes wide accesses to a port, if it makes any.
    fn axis_of_vectors(&self, port: usize) -> Option<usize> {
        match self.variant.ports[port].spacing().filter(|_| self.is_inside)? {
            Spacing::Vectors(_) => Some(0),
            Spacing::Transposed(_) => Some(1),
            _ => None,
        }
    }

    /// The access that moves the tile's elements along `axis`, as in the names of the pieces, and the numbers that
    /// share each of its registers.
    fn vector_access(&self, dtype: Type, axis: usize) -> (String, usize) {
        let (bytes, part) = (dtype.size() * self.shape[axis], dtype.parts().1);
        let register = part.max(4).min(bytes);
        (format!("{}x{register}", bytes / register), register / part)
    }

    fn number(&mut self, number: isize) -> Register {
        self.writer.number(number as u64, 64)
    }
}

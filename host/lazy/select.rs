//! Runs `select`. Rows that the device can reach are looked up there. Of the others, the host packs
//! those that are picked, so that no other row crosses the link.

use super::evaluate::Evaluation;
use super::kernel::{Array, Kernel};
use super::map::{Map, Region, whole};
use super::place::{self, placed, written};
use crate::job::{Formula, Graph, Job, Node, Operand, Program, TableField, fetch, piece_for};
use crate::{Error, Result};
use ndstream_kernels::builtin::movement::Axis;
use ndstream_kernels::builtin::pieces::{Type, table};

/// The host packs no more than this at once, nor more than its part of a budget.
const MOST_PACKED: usize = 16 << 20;

impl Evaluation<'_> {
    /// # Safety
    /// As for `execute`.
    pub(super) unsafe fn select(&mut self, kernel: &Kernel, region: &Region) -> Result<()> {
        let [rows, indices] =
            [0, 1].map(|number| self.input(kernel, &kernel.inputs[number], region));
        let output = &kernel.outputs[0];
        let (to, of) = (
            placed(self.memory(output.array), &output.map, region),
            self.schedule.arrays[output.array].of,
        );
        if rows.store.is_some() || (rows.on_device.is_none() && self.has_link) {
            // SAFETY: the caller's promise.
            return unsafe { self.pack(&rows, &indices, &to, of) };
        }

        // The table is the first of each row. An index adds the bytes to the element within it.
        let strides = [0].into_iter().chain(rows.strides[1..].iter().copied()).collect();
        let within = Operand { strides, ..Operand::indices(&to.shape)? };
        let table = Operand {
            shape: rows.shape[..1].to_vec(),
            strides: rows.strides[..1].to_vec(),
            ..rows
        };
        let mut graph = Graph::default();
        let fields = [TableField::First, TableField::Stride, TableField::Len, TableField::Fault];
        let [first, stride, len, fault] =
            fields.map(|field| graph.push(Node::Table { port: 0, field }, Type::I64));
        let [index, offset] =
            [Node::read(1), Node::Index { port: 2 }].map(|node| graph.push(node, Type::I64));
        let zero = graph.push(Node::Constant(0), of);
        let mut apply = |operation, of: Type, operands: &[usize]| {
            let piece = piece_for(operation, of).expect("every element has it");
            graph.push(Node::apply(piece, operands), piece.result)
        };
        let (index, first) = (
            apply(table::check_index(), Type::I64, &[index, len, fault]),
            apply(table::add(), Type::I64, &[first, offset]),
        );
        let found = apply(table::look_up(), of, &[index, len, first, stride, zero]);
        graph.results.push((found, 3));
        let job = Job::new(
            vec![table, indices, within, written(to)],
            Program::Formula(Formula { graph, constants: vec![0; 2] }),
        )?;
        // SAFETY: the caller's promise. The table's memory has all rows, and is used where it lies.
        unsafe { self.execute(job, true) }
    }

    /// # Safety
    /// As for `execute`, and `rows` must be on the host.
    unsafe fn pack(
        &mut self,
        rows: &Operand,
        indices: &Operand,
        to: &Operand,
        of: Type,
    ) -> Result<()> {
        let row_bytes = to.shape[1..].iter().product::<usize>() * of.size();
        let at_once = (MOST_PACKED.min(self.executor.settings().limits()[1] / 4)
            / (row_bytes + size_of::<i64>()))
        .max(1);
        let (all, firsts) =
            (Map::identity(&to.shape), Map::picking(&to.shape[..1], to.shape.len(), [Some(0)]));
        for start in (0..to.shape[0]).step_by(at_once) {
            let mut part = whole(&to.shape);
            part[0] = start..to.shape[0].min(start + at_once);
            let mut picked = vec![0_i64; part[0].len()];
            let on_host =
                Operand::new(picked.as_mut_ptr() as usize, vec![picked.len()], vec![8], 8);
            // SAFETY: the caller's promise, and the vector has room for the part.
            unsafe {
                self.transfer(Type::I64, placed(indices, &firsts, &part[..1]), on_host, false)?
            };

            let (packed, _memory) = place::on_host(&Array::row_major(&to.shape, of), &part)?;
            let packed = placed(&packed, &all, &part);
            let along = |axis: usize| Axis {
                len: to.shape[axis],
                from: rows.strides[axis],
                to: packed.strides[axis],
            };
            let axes: Vec<Axis> = (1..to.shape.len()).rev().map(along).collect();
            for (k, &index) in picked.iter().enumerate() {
                if index as u64 >= rows.shape[0] as u64 {
                    return Err(Error::BadIndex { index, len: rows.shape[0] });
                }
                let from = rows.address.wrapping_add_signed(index as isize * rows.strides[0]);
                let to = packed.address + k * row_bytes;
                // SAFETY: the caller's promise. The row exists, and the packed copy has room for it.
                unsafe { fetch(rows.store.as_deref(), (from, to), &axes, of.size())? };
            }
            // SAFETY: the caller's promise, and the packed copy is still there.
            unsafe { self.transfer(of, packed, placed(to, &all, &part), true)? };
        }
        Ok(())
    }
}

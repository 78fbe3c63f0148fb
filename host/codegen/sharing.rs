//! Fits a GPU thread's tile to arrays on the device that do not line up with each other.
//!
//! | The arrays are | The tile |
//! |---|---|
//! | slices of one lazy array, or inputs of one closure, a few elements apart, as in `a[2:] + a[:-2]` | loads each element once for all of them |
//! | aligned differently | makes wide accesses to those that are aligned as the result is, or as a stencil's input |
//! | transposed | is square, and makes wide accesses down their columns |
//! | strided, as the columns of a table of points are | is narrow, so that a warp's access touches few lines of the cache |
//! | made of rows of a few elements | is a column, so that no second kernel must take the rows' ends |

use super::variant::{KernelVariant, PortVariant, STENCIL_ROWS, Shift, Spacing, VECTOR_BYTES};
use crate::chunking::{DevicePlan, Lengths, Path, Strides, Tiling};
use crate::job::{Job, Port, Role};
use smallvec::SmallVec;
use std::sync::Arc;

/// Slices that are further apart than this share too few elements within a tile.
const MOST_STEPS: isize = 4;
/// A tile's loads should fit in this many bytes of registers, even if they shared nothing.
const MOST_LOADED_BYTES: usize = 512;
/// The most columns and rows of a tile that transposes.
const SQUARE_SIDE: usize = 4;

/// Neighbouring threads should access a strided array at most this many bytes apart.
const MOST_THREAD_STRIDE: usize = 32;
/// In a row of up to this many elements, the end that whole tiles leave over shares its lines of the cache with them.
const SHORT_ROW: usize = 15;

/// A port that is on the device, where its address is known before any chunk is.
struct KnownPort<'a> {
    number: usize,
    port: &'a Port,
    /// The address of the port's first element.
    first: usize,
    strides: Strides,
}

impl KernelVariant {
    /// The variant for an elementwise job on a GPU.
    pub(super) fn sharing_loads(
        mut self,
        job: &Job<'_>,
        tiling: &Tiling,
        device_plan: &DevicePlan,
    ) -> Self {
        if tiling.axes.is_empty() {
            return self;
        }
        let is_in_memory = |role: &Role| *role == Role::Elements || role.is_window();
        let known = job.ports.iter().zip(&device_plan.paths).enumerate();
        let known: SmallVec<[KnownPort<'_>; 4]> = known
            .filter(|(_, (port, _))| is_in_memory(&port.role) && port.on_device().is_some())
            .map(|(number, (port, path)): (usize, (&Port, &Path))| KnownPort {
                number,
                port,
                first: path.base,
                strides: path.strides_in(tiling),
            })
            .collect();
        // A stencil's tile shares its loads already, and its many loads need the wide accesses more than its one store does.
        if self.ports.iter().any(|port: &PortVariant| port.is_window()) {
            let window = known.iter().find(|known: &&KnownPort<'_>| known.port.role.is_window());
            window.into_iter().for_each(|window: &KnownPort<'_>| self.align_with(window, &known));
            return self;
        }
        let lengths: Lengths = tiling.largest().lengths;
        self.transpose(&known, &lengths);
        self.align(&known, &lengths);
        self.narrow(&known, &lengths);
        self.find_shifts(&known, &lengths);
        self
    }

    fn set_spacing(&mut self, known: &KnownPort<'_>, spacing: Spacing) {
        self.ports[known.number] = PortVariant::new(&known.port.role, || spacing);
    }

    fn spacing_of(&self, known: &KnownPort<'_>) -> Option<Spacing> {
        self.ports[known.number].spacing()
    }

    /// Makes the tile square if a port runs down its columns.
    fn transpose(&mut self, known: &[KnownPort<'_>], lengths: &Lengths) {
        let rows: usize = self.tile[0].min(SQUARE_SIDE).min(1 << lengths[1].ilog2());
        for known in known {
            let size: usize = known.port.size;
            let others = (0..self.rank).filter(|&axis: &usize| axis != 1);
            let bits: usize = others
                .fold(known.first, |bits: usize, axis: usize| bits | known.strides[axis] as usize);
            if rows > 1
                && self.spacing_of(known) == Some(Spacing::Strided)
                && known.strides[1] == size as isize
            {
                self.tile = [self.tile[0].min(SQUARE_SIDE), rows];
                if bits.is_multiple_of(size * rows) {
                    self.set_spacing(known, Spacing::Transposed(size));
                }
            }
        }
    }

    /// Gives up the wide accesses to the ports that are aligned in other columns than the `leader` is, if that has any.
    fn align_with(&mut self, leader: &KnownPort<'_>, known: &[KnownPort<'_>]) {
        let columns: usize = self.tile[0];
        let column = |known: &KnownPort<'_>| known.first / known.port.size % columns;
        for other in known.iter().filter(|other: &&KnownPort<'_>| column(other) != column(leader)) {
            if let [Some(Spacing::Vectors(_)), Some(Spacing::Vectors(size))] =
                [leader, other].map(|port: &KnownPort<'_>| self.spacing_of(port))
            {
                self.set_spacing(other, Spacing::Ragged(size));
            }
        }
    }

    /// Fits the tile to the result's alignment.
    fn align(&mut self, known: &[KnownPort<'_>], lengths: &Lengths) {
        let Some(result) = known.iter().find(|known: &&KnownPort<'_>| known.port.writes) else {
            return;
        };
        self.align_with(result, known);
        // Narrow stores coalesce only if neighbouring threads have neighbouring elements. So the tile is a column.
        let [columns, rows]: [usize; 2] = self.tile;
        if matches!(self.spacing_of(result), Some(Spacing::Ragged(_)))
            && rows == 1
            && columns * result.port.size == VECTOR_BYTES
            && columns <= STENCIL_ROWS
            && lengths[1] >= columns
        {
            self.tile = [1, columns];
        }
    }

    /// Takes columns off a tile of one row, if a port is strided or the rows are short.
    fn narrow(&mut self, known: &[KnownPort<'_>], lengths: &Lengths) {
        let [columns, 1]: [usize; 2] = self.tile else { return };
        if self.rank > 1 && lengths[0] <= SHORT_ROW && !lengths[0].is_multiple_of(columns) {
            self.tile = [1, columns.min(STENCIL_ROWS).min(1 << lengths[1].ilog2())];
            return;
        }
        let strided = known.iter().filter(|known| self.spacing_of(known) == Some(Spacing::Strided));
        let steps = strided.map(|known: &KnownPort<'_>| known.strides[0].unsigned_abs());
        let widest: usize = steps.max().unwrap_or(1).max(1);
        self.tile[0] = columns.min(1 << (MOST_THREAD_STRIDE / widest).max(1).ilog2());
    }

    /// Finds the inputs that are shifts of others, and gives the tile rows that can share them.
    fn find_shifts(&mut self, known: &[KnownPort<'_>], lengths: &Lengths) {
        let is_along_row = |known: &&KnownPort<'_>| {
            !known.port.writes
                && matches!(self.spacing_of(known), Some(Spacing::Vectors(_) | Spacing::Ragged(_)))
        };
        let mut inputs: SmallVec<[&KnownPort<'_>; 8]> = known.iter().filter(is_along_row).collect();
        // The inputs with wide accesses come first, and so become the bases.
        inputs.sort_by_key(|input: &&KnownPort<'_>| {
            matches!(self.spacing_of(input), Some(Spacing::Ragged(_)))
        });
        let mut bases: SmallVec<[&KnownPort<'_>; 8]> = SmallVec::new();
        for &input in &inputs {
            let shift_from = |base: &&KnownPort<'_>| {
                let steps: SmallVec<[isize; 4]> = steps_between(base, input, self.rank)?;
                Some(Shift { port: input.number, base: base.number, steps, has_whole_rows: false })
            };
            match bases.iter().find_map(shift_from) {
                Some(shift) => {
                    self.shifts.push(shift);
                    self.set_spacing(input, Spacing::Ragged(input.port.size));
                }
                None => bases.push(input),
            }
        }
        for number in 0..self.shifts.len() {
            let Shift { base, steps, .. } = &self.shifts[number];
            let has_these_rows = |other: &Shift| {
                other.base == *base && other.steps[0] == 0 && other.steps[1..] == steps[1..]
            };
            self.shifts[number].has_whole_rows = steps[1..].iter().all(|&step: &isize| step == 0)
                || self.shifts.iter().any(has_these_rows);
        }
        if self.tile[1] == 1
            && self
                .shifts
                .iter()
                .any(|shift: &Shift| shift.steps.get(1).is_some_and(|&step| step != 0))
        {
            let row_bytes: usize = inputs.iter().map(|input| input.port.size * self.tile[0]).sum();
            self.tile[1] =
                1 << (MOST_LOADED_BYTES / row_bytes).clamp(1, STENCIL_ROWS).min(lengths[1]).ilog2();
        }
    }
}

/// The steps along each of `rank` axes that lead from an element of `base` to that of `other`, if there are such.
fn steps_between(
    base: &KnownPort<'_>,
    other: &KnownPort<'_>,
    rank: usize,
) -> Option<SmallVec<[isize; 4]>> {
    // The strides along all axes must agree, or the steps would differ from chunk to chunk.
    let is_alike: bool =
        Arc::ptr_eq(&base.port.on_device()?.region, &other.port.on_device()?.region)
            && (base.port.size, &base.port.strides) == (other.port.size, &other.port.strides);
    let mut axes: SmallVec<[usize; 4]> =
        (0..rank).filter(|&axis: &usize| is_alike && base.strides[axis] != 0).collect();
    axes.sort_by_key(|&axis: &usize| std::cmp::Reverse(base.strides[axis].unsigned_abs()));
    let (mut steps, mut bytes): (SmallVec<[isize; 4]>, isize) =
        (SmallVec::from_elem(0, rank), other.first.wrapping_sub(base.first) as isize);
    for axis in axes {
        let nearest: f64 = (bytes as f64 / base.strides[axis] as f64).round();
        steps[axis] = (nearest as isize).clamp(-MOST_STEPS, MOST_STEPS);
        bytes -= steps[axis] * base.strides[axis];
    }
    (is_alike && bytes == 0).then_some(steps)
}

//! A closure's one launch parameter: an array of words that says where a chunk's arrays are.
//!
//! ```text
//! the program or constants | groups, whole groups, planes | lengths | each port | the constants
//! ```

use super::form::{Form, PortForm, Spacing, VECTOR_BYTES};
use crate::backend::Address;
use crate::job::TableField;
use crate::plan::{Lengths, Strides};
use smallvec::SmallVec;

/// The CPU's program, or a GPU's constants if the launch does not carry them.
pub(super) const ADDRESS: usize = 0;
/// The groups in a row.
pub(super) const GROUPS: usize = 1;
/// How many of those have all their lanes, and are aligned for wide accesses.
pub(super) const WHOLE_GROUPS: usize = 2;
/// The product of the lengths past the second.
pub(super) const PLANES: usize = 3;
const LENGTHS: usize = 4;

/// Every GPU takes 4 KiB of parameters.
pub(super) const MOST_WORDS: usize = 512;

pub(super) type Words = SmallVec<[u64; 64]>;

/// Where a device holds one port's part of a chunk.
#[derive(Clone, Copy, Default)]
pub(crate) struct Placed {
    /// The first element of the chunk. For a window, it is that of the box around the chunk.
    pub first: Address,
    /// For a table, the first is between its elements.
    pub strides: Strides,
    /// For a window, the box's lengths. For a table, the first is its length.
    pub held: Lengths,
    /// For a window, where in the box the chunk starts.
    pub starts: Lengths,
    /// Where a bad index is noted.
    pub fault: Address,
}

/// The number of each word.
#[derive(Clone)]
pub(super) struct TaskLayout {
    rank: usize,
    /// Where each port's words start, and last where the constants do.
    starts: Vec<usize>,
    pub words: usize,
}

impl TaskLayout {
    pub fn new(form: &Form) -> Self {
        let rank = form.rank;
        let mut starts = Vec::with_capacity(form.ports.len() + 1);
        let end = form.ports.iter().fold(LENGTHS + rank, |start, port| {
            starts.push(start);
            start
                + match port {
                    PortForm::Elements(_) => 1 + rank,
                    PortForm::Window(_) => 1 + 3 * rank,
                    PortForm::Table => 4,
                }
        });
        starts.push(end);
        let words = end + if form.has_constants_in_launch { form.constant_words } else { 0 };
        Self { rank, starts, words }
    }

    pub fn length(&self, place: usize) -> usize {
        LENGTHS + place
    }

    pub fn first(&self, port: usize) -> usize {
        self.starts[port]
    }

    pub fn stride(&self, port: usize, place: usize) -> usize {
        self.starts[port] + 1 + place
    }

    pub fn held(&self, port: usize, place: usize) -> usize {
        self.stride(port, place) + self.rank
    }

    pub fn start(&self, port: usize, place: usize) -> usize {
        self.stride(port, place) + 2 * self.rank
    }

    pub fn table(&self, port: usize, field: TableField) -> usize {
        self.starts[port] + field as usize
    }

    pub fn constant(&self, word: usize) -> usize {
        self.starts[self.starts.len() - 1] + word
    }
}

/// All of a task but its constants. `sizes` has the bytes of an element of each port that is loaded
/// or stored, and 0 for the others.
pub(super) fn words(
    form: &Form,
    sizes: &[usize],
    address: Address,
    lengths: &Lengths,
    ports: &[Placed],
) -> Words {
    let &Form { rank, lanes, .. } = form;
    let is_aligned = |((port, &size), placed): ((&PortForm, &usize), &Placed)| {
        let first = placed.first.wrapping_add(placed.starts[0] * size);
        let all_bits =
            placed.strides[1..rank].iter().fold(first, |bits, &stride| bits | stride as usize);
        let vector = (size * lanes).clamp(1, VECTOR_BYTES);
        port.spacing() != Spacing::Contiguous || all_bits.is_multiple_of(vector)
    };
    let all_aligned = form.ports.iter().zip(sizes).zip(ports).all(is_aligned);
    let whole_groups = if all_aligned { lengths[0] / lanes } else { 0 };

    let mut words = Words::new();
    let mut add = |numbers: &[usize]| words.extend(numbers.iter().map(|&number| number as u64));
    add(&[address, lengths[0].div_ceil(lanes), whole_groups, lengths[2..].iter().product()]);
    add(&lengths[..rank]);
    for (port, Placed { first, strides, held, starts, fault }) in form.ports.iter().zip(ports) {
        let strides: &[usize] = bytemuck::cast_slice(&strides[..rank]);
        add(&[*first]);
        match port {
            PortForm::Elements(_) => add(strides),
            PortForm::Window(_) => {
                [strides, &held[..rank], &starts[..rank]].into_iter().for_each(&mut add)
            }
            PortForm::Table => add(&[strides[0], held[0], *fault]),
        }
    }
    words
}

//! The one parameter of a dataflow's kernels: an array of words that says where a chunk's arrays are.
//!
//! ```text
//! address | planes | lengths | each port's words | the constants | the words of a fold
//! ```

use super::variant::{KernelVariant, PortVariant, Spacing};
use crate::backend::Address;
use crate::chunking::{Lengths, Strides};
use crate::job::{Formula, Role, TableField};
use crate::{Error, Result};
use smallvec::SmallVec;
use std::ops::Range;

/// On the CPU this word has the address of the runner. On a GPU it has the address of the
/// constants, if the launch does not carry them.
pub(super) const ADDRESS: usize = 0;
/// This word has the product of all lengths but the first two.
pub(super) const PLANES: usize = 1;
/// The lengths start at this word. They are counted in tiles.
const LENGTHS: usize = 2;

/// Every GPU takes 4 KiB of parameters.
const MOST_WORDS: usize = 512;

pub(crate) type Words = SmallVec<[u64; 64]>;

/// Where a device holds one port's part of a chunk.
#[derive(Clone, Copy, Default)]
pub(crate) struct Placed {
    /// The address of the chunk's first element. For a stencil, this is the first element of the
    /// box that includes the halo.
    pub first: Address,
    /// The bytes of a step along each axis. A table uses only the first stride.
    pub strides: Strides,
    /// For a stencil, the lengths of the box. For a table, the first is the table's length.
    pub box_lengths: Lengths,
    /// For a stencil, where in the box the chunk starts.
    pub starts: Lengths,
    /// The address of the `Fault` in which the kernel notes a bad index, or 0 if the port has none.
    pub fault: Address,
}

impl Placed {
    /// A buffer without gaps for a box of `lengths`, with the first axis innermost.
    pub fn dense(first: Address, lengths: &Lengths, size: usize) -> Self {
        let (mut placed, mut step): (Self, usize) = (Self { first, ..Self::default() }, size);
        for (stride, &len) in placed.strides.iter_mut().zip(lengths).filter(|(_, len)| **len > 1) {
            *stride = step as isize;
            step *= len;
        }
        placed
    }

    /// The address of the chunk's element at `index`.
    pub(super) fn address(&self, index: &[usize]) -> Address {
        let steps = index.iter().zip(&self.starts).zip(&self.strides);
        steps.fold(self.first, |address, ((index, start), stride)| {
            address.wrapping_add_signed((index + start) as isize * stride)
        })
    }
}

/// All that a launch must know about one chunk.
#[derive(Clone)]
pub(crate) struct ChunkArguments<'a> {
    pub lengths: &'a Lengths,
    pub ports: &'a [Placed],
    /// The address on the device of the closure's constants, if the launch does not carry them.
    pub constants_address: Address,
    /// A grid should have no more threads than this.
    pub most_threads: usize,
    /// Device memory for the chunk's states.
    pub partials: Range<Address>,
    /// Whether the accumulators hold states of the chunk's lanes already.
    pub continues: bool,
}

/// The words that end the parameters of a kernel that folds. The CPU reads only the first three.
#[derive(Clone, Copy)]
pub(crate) enum FoldWord {
    /// The label of the first bin, and the number of bins.
    FirstLabel,
    Labels,
    /// A bit for each folded axis.
    Folded,
    /// The number of lanes, the length of a lane, and the length of a part, all counted in tiles.
    Lanes,
    Len,
    PartLen,
    Parts,
    /// The tiles of a lane that whole iterations of the unrolled loop cover.
    InWholeIterations,
    /// The number of groups of neighbouring lanes.
    Groups,
    /// The labels whose bins a warp has at once, and how many such ranges there are.
    LabelsInRange,
    Ranges,
}

const FOLD_WORDS: usize = FoldWord::Ranges as usize + 1;

fn port_words(port: PortVariant, rank: usize) -> usize {
    match port {
        PortVariant::Elements(_) | PortVariant::Index(_) => 1 + rank,
        PortVariant::Window(_) => 1 + 3 * rank,
        PortVariant::Table => 4,
    }
}

/// Whether a job's parameters are sure to fit in a launch. Its chunks span up to `axes` axes, its
/// ports have these `roles`, and it has up to `constants` words of constants. A job that folds also
/// has a number of `buffers` of states.
pub(crate) fn fits_launch<'a>(
    axes: usize,
    roles: impl Iterator<Item = &'a Role>,
    constants: usize,
    buffers: Option<usize>,
) -> bool {
    // A job that folds has two more axes, a port for each buffer, and one port that says whether the
    // accumulators hold states already.
    let rank: usize = axes.max(1) + buffers.map_or(0, |_| 2);
    let for_fold: usize = buffers.map_or(0, |buffers: usize| {
        (buffers + 1) * port_words(PortVariant::Index(Spacing::Strided), rank) + FOLD_WORDS
    });
    let variant = |role: &Role| PortVariant::new(role, || Spacing::Strided);
    let ports: usize = roles.map(|role: &Role| port_words(variant(role), rank)).sum();
    LENGTHS + rank + ports + constants.min(Formula::MOST_CONSTANTS_IN_LAUNCH) + for_fold
        <= MOST_WORDS
}

/// Where each word lies in the array.
#[derive(Clone)]
pub(crate) struct ParameterLayout {
    rank: usize,
    /// Where each port's words start, and last where the constants do.
    starts: Vec<usize>,
    pub words: usize,
}

impl ParameterLayout {
    pub fn new(variant: &KernelVariant) -> Self {
        let rank = variant.rank;
        let mut starts = Vec::with_capacity(variant.ports.len() + 1);
        let end = variant.ports.iter().fold(LENGTHS + rank, |start, port| {
            starts.push(start);
            start + port_words(*port, rank)
        });
        starts.push(end);
        let words = end + if variant.has_constants_in_launch { variant.constant_words } else { 0 };
        Self { rank, starts, words: words + variant.folding.as_ref().map_or(0, |_| FOLD_WORDS) }
    }

    /// Refuses more words than a launch can take. Fusion keeps its kernels within that limit, and a
    /// closure that is refused here is then evaluated as lazy arrays.
    pub fn check(&self) -> Result<()> {
        let cure = "make the arrays row-major with `as_standard_layout`";
        let too_long = Error::Unsupported { what: "a closure with so many strided axes", cure };
        if self.words > MOST_WORDS { Err(too_long) } else { Ok(()) }
    }

    pub fn length(&self, axis: usize) -> usize {
        LENGTHS + axis
    }

    pub fn first(&self, port: usize) -> usize {
        self.starts[port]
    }

    pub fn stride(&self, port: usize, axis: usize) -> usize {
        self.starts[port] + 1 + axis
    }

    pub fn box_length(&self, port: usize, axis: usize) -> usize {
        self.stride(port, axis) + self.rank
    }

    pub fn start(&self, port: usize, axis: usize) -> usize {
        self.stride(port, axis) + 2 * self.rank
    }

    pub fn table(&self, port: usize, field: TableField) -> usize {
        self.starts[port] + field as usize
    }

    pub fn fold_word(&self, word: FoldWord) -> usize {
        self.words - FOLD_WORDS + word as usize
    }

    pub fn constant(&self, word: usize) -> usize {
        self.starts[self.starts.len() - 1] + word
    }
}

/// The parameters for a box of the chunk that starts at `corner`, and has `lengths` tiles.
pub(super) fn words(
    variant: &KernelVariant,
    chunk: &ChunkArguments<'_>,
    constants: &[u64],
    address: Address,
    corner: &Lengths,
    lengths: &Lengths,
) -> Words {
    let rank = variant.rank;
    let mut words = Words::new();
    let mut add = |numbers: &[usize]| words.extend(numbers.iter().map(|&number| number as u64));
    add(&[address, lengths[2..].iter().product()]);
    add(&lengths[..rank]);
    for (port, placed) in variant.ports.iter().zip(chunk.ports) {
        let strides: &[usize] = bytemuck::cast_slice(&placed.strides[..rank]);
        match port {
            PortVariant::Elements(_) | PortVariant::Index(_) => {
                add(&[placed.address(&corner[..rank])]);
                add(strides);
            }
            PortVariant::Window(_) => {
                let starts: Lengths = std::array::from_fn(|k| placed.starts[k] + corner[k]);
                [&[placed.first], strides, &placed.box_lengths[..rank], &starts[..rank]]
                    .into_iter()
                    .for_each(&mut add)
            }
            PortVariant::Table => {
                add(&[placed.first, strides[0], placed.box_lengths[0], placed.fault])
            }
        }
    }
    if variant.has_constants_in_launch {
        words.extend_from_slice(constants);
    }
    if variant.folding.is_some() {
        words.extend([0; FOLD_WORDS]);
    }
    words
}

//! Covers a chunk with launches of a closure's two kernels.
//!
//! ```text
//! ┌───────────────────────┐
//! │        singles        │   The inside takes whole, aligned tiles, whose neighbouring rows all
//! ├───────────────────┬───┤   exist. So its kernel has wide accesses, and tests only for the ends
//! │       tiles       │   │   of a row.
//! ├───────────────────┴───┤
//! │        singles        │   Each border is a launch of the other kernel, which takes single
//! └───────────────────────┘   elements, and applies the edge rule along every axis.
//! ```
//!
//! A stencil that reaches far along a row has a border on both sides, and its tiles test for nothing.

use super::stream::JoinedLaunch;
use crate::Result;
use crate::backend::Launch;
use crate::chunking::Lengths;
use crate::codegen::cache::Module;
use crate::codegen::parameters::{self, ChunkArguments, Placed};
use crate::codegen::variant::{KernelVariant, MOST_IN_GRID, Spacing};
use crate::job::{Dataflow, Formula};
use smallvec::SmallVec;
use std::sync::Arc;

/// A border's launch takes about as long as tiles save on this many elements. They save more the further a stencil reaches.
const ELEMENTS_FOR_LAUNCH: usize = 1 << 19;

/// The positions of the two kernels in their module.
const SINGLES: usize = 0;
const TILES: usize = 1;

/// A part of the chunk.
#[derive(Clone, Copy)]
struct SubBox {
    corner: Lengths,
    lengths: Lengths,
}

/// Gives `enqueue` each launch that the chunk needs.
pub(crate) fn cover(
    Formula { dataflow, constants }: &Formula,
    module: &Arc<Module>,
    chunk: &ChunkArguments<'_>,
    mut enqueue: impl FnMut(JoinedLaunch) -> Result<()>,
) -> Result<()> {
    let variant = module.variant();
    let (whole, elements): (SubBox, usize) = (
        SubBox { corner: Lengths::default(), lengths: *chunk.lengths },
        chunk.lengths.iter().product(),
    );
    let split = variant.has_tiles().then(|| inside(dataflow, variant, chunk)).flatten();
    let split = split.map(|inside: SubBox| (inside, borders(whole, &inside, variant.rank)));
    let gain: usize = elements.saturating_mul(variant.side_reach.max(1));
    let split = split.filter(|(_, borders)| borders.len() * ELEMENTS_FOR_LAUNCH <= gain);

    let most_blocks = chunk.most_threads.div_ceil(Launch::BLOCK as usize);
    let mut launch = |entry: usize, sub_box: SubBox, tile: [usize; 2]| {
        let mut lengths = sub_box.lengths;
        (lengths[0], lengths[1]) = (lengths[0] / tile[0], lengths[1] / tile[1]);
        let words = parameters::words(
            variant,
            chunk,
            constants,
            chunk.constants_address,
            &sub_box.corner,
            &lengths,
        );
        let wanted = [lengths[0], lengths[1], words[parameters::PLANES] as usize];
        let (grid, block) = geometry(variant, tile[0], wanted, most_blocks);
        enqueue(JoinedLaunch {
            module: Arc::clone(module),
            entry,
            grid,
            block,
            shared_bytes: 0,
            words,
        })
    };
    let Some((inside, borders)) = split else { return launch(SINGLES, whole, [1, 1]) };
    launch(TILES, inside, variant.tile)?;
    borders.into_iter().try_for_each(|border| launch(SINGLES, border, [1, 1]))
}

/// The largest box that tiles can cover, if there is one.
fn inside(
    dataflow: &Dataflow,
    variant: &KernelVariant,
    chunk: &ChunkArguments<'_>,
) -> Option<SubBox> {
    let (mut corner, mut end) = (Lengths::default(), *chunk.lengths);
    for (_, read) in dataflow.reads().filter(|(_, read)| !read.steps.is_empty()) {
        let Placed { starts, box_lengths, .. } = &chunk.ports[read.port];
        for (&step, &axis) in read
            .steps
            .iter()
            .zip(&variant.stencil_axes)
            .filter(|&(_, &axis)| axis > 0 || variant.side_reach > 0)
        {
            // Along a row, a wide load takes in a whole tile's width around the neighbour.
            let reach: usize =
                step.unsigned_abs().next_multiple_of(if axis == 0 { variant.tile[0] } else { 1 });
            match step < 0 {
                true => corner[axis] = corner[axis].max(reach.saturating_sub(starts[axis])),
                false => {
                    end[axis] =
                        end[axis].min((box_lengths[axis] - starts[axis]).saturating_sub(reach))
                }
            }
        }
    }

    let is_aligned = |corner: &Lengths| {
        variant.ports.iter().zip(chunk.ports).all(|(port, placed)| {
            let (size, along): (usize, usize) = match port.spacing() {
                Some(Spacing::Vectors(size)) => (size, 0),
                Some(Spacing::Transposed(size)) => (size, 1),
                _ => return true,
            };
            let first = placed.address(&corner[..variant.rank]);
            let others = (0..variant.rank).filter(|&axis: &usize| axis != along);
            let bits = others.fold(first, |bits, axis: usize| bits | placed.strides[axis] as usize);
            bits.is_multiple_of(size * variant.tile[along])
        })
    };
    // The search moves `corner` to the first column at which all ports are aligned. If no column is
    // aligned, tiles cannot be used.
    (0..variant.tile[0]).find(|&skipped| {
        corner[0] += usize::from(skipped > 0);
        is_aligned(&corner)
    })?;
    let mut lengths: Lengths = std::array::from_fn(|axis| end[axis].saturating_sub(corner[axis]));
    (0..2).for_each(|axis| lengths[axis] -= lengths[axis] % variant.tile[axis]);
    (!lengths.contains(&0)).then_some(SubBox { corner, lengths })
}

/// Peels the rest off `inside`, from the outermost axis inwards, so that most borders have whole
/// rows.
fn borders(mut left: SubBox, inside: &SubBox, rank: usize) -> SmallVec<[SubBox; 2]> {
    let mut borders = SmallVec::new();
    for axis in (0..rank).rev() {
        let (start, end) = (inside.corner[axis], inside.corner[axis] + inside.lengths[axis]);
        for (first, len) in [(0, start), (end, left.lengths[axis] - end)] {
            (left.corner[axis], left.lengths[axis]) = (first, len);
            borders.extend((len > 0).then_some(left));
        }
        (left.corner[axis], left.lengths[axis]) = (start, end - start);
    }
    borders
}

/// The grid and the block for `wanted` threads along each axis, each of which takes `columns`.
fn geometry(
    variant: &KernelVariant,
    columns: usize,
    wanted: [usize; 3],
    mut most_blocks: usize,
) -> ([u32; 3], [u32; 3]) {
    const THREADS: usize = Launch::BLOCK as usize;
    // A block that covers a rectangle finds a stencil's neighbours, and the rest of each cache line
    // of a transposed array, in its own cache.
    let has_window =
        variant.ports.iter().any(|port| port.is_window()) || variant.has_shifts_between_rows();
    let most_in_block = match (variant.has_strided_port(), has_window) {
        (true, _) => [(32 / columns).clamp(4, 16), THREADS, 64],
        (_, true) if wanted[2] > 1 => [32, 1, 64],
        (_, true) => [32, THREADS, 64],
        _ => [THREADS, THREADS, 64],
    };
    let mut block = [1; 3];
    for limits in [most_in_block, [THREADS, THREADS, 64]] {
        for axis in 0..3 {
            let room = THREADS / block.iter().product::<usize>() * block[axis];
            block[axis] = wanted[axis].min(limits[axis]).min(room).next_power_of_two();
        }
    }
    // A block has whole warps.
    block[0] *= THREADS / block.iter().product::<usize>();

    let grid = [0, 1, 2].map(|axis| {
        let all = wanted[axis].div_ceil(block[axis]);
        let blocks =
            if variant.is_grid_stride { all.min(MOST_IN_GRID[axis]).min(most_blocks) } else { all };
        most_blocks /= blocks;
        blocks as u32
    });
    (grid, block.map(|threads| threads as u32))
}

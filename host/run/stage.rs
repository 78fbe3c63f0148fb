//! Where each array's part of a chunk lies, and the host's copies into and out of the ring.

use super::uncached::{self, Stores};
use crate::backend::Address;
use crate::plan::{ALIGNMENT, Chunk, DevicePlan, Lengths, Packing, Path, Route, Strides, Tiling};
use crate::runtime::launch::work::widest_word;
use crate::threads::Feeder;
use crate::timeline::Stage;
use ndstream_kernels::builtin::movement::{Axis, MAX_AXES, Rearrange};
use ndstream_kernels::builtin::strided;
use std::ops::Range;

/// One array's part of one chunk.
pub(super) struct Piece {
    /// The chunk's box, and for a stencil the halo too.
    pub lengths: Lengths,
    /// The box's first element, in the array.
    pub first: Address,
    /// Elements of the halo that come before the chunk.
    pub halo_before: usize,
    pub packing: Packing,
    /// Where in the slot the packed copy goes.
    pub offset: usize,
}

/// The pieces of a chunk, and which bytes of the slot travel.
#[derive(Default)]
pub(super) struct Pieces {
    pub of: Vec<Piece>,
    pub upload: Range<usize>,
    pub download: Range<usize>,
}

impl Pieces {
    /// `constants` is where resident arrays are.
    pub fn lay_out(
        &mut self,
        device_plan: &DevicePlan,
        tiling: &Tiling,
        chunk: &Chunk,
        constants: Address,
    ) {
        self.of.clear();
        self.of.extend(
            device_plan.paths.iter().map(|path| Piece::new(path, tiling, chunk, constants)),
        );
        self.upload = 0..0;
        self.download = 0..0;
        let mut offset = 0;
        for &port in &device_plan.slot.packed {
            let path = &device_plan.paths[port];
            let piece = &mut self.of[port];
            let end = offset + piece.packing.bytes;
            if path.route == Route::Staged && path.reads {
                self.upload.end = end;
            }
            if path.route == Route::Staged && path.writes {
                self.download =
                    if self.download.is_empty() { offset } else { self.download.start }..end;
            }
            piece.offset = offset;
            offset = end.next_multiple_of(ALIGNMENT);
        }
    }

    pub fn taking<'a>(
        &'a self,
        device_plan: &'a DevicePlan,
        route: Route,
    ) -> impl Iterator<Item = (&'a Path, &'a Piece)> {
        device_plan.paths.iter().zip(&self.of).filter(move |(path, _)| path.route == route)
    }

    /// Gathers or scatters the staged arrays, in parts that the helpers share. Returns the bytes.
    ///
    /// # Safety
    /// The slot at `pinned` must be idle, and nothing else may use this chunk of the outputs.
    pub unsafe fn stage(
        &self,
        device_plan: &DevicePlan,
        pinned: Address,
        stage: Stage,
        feeder: &Feeder<'_>,
    ) -> usize {
        let gathers = stage == Stage::Gather;
        let moving = || {
            self.taking(device_plan, Route::Staged)
                .filter(|(path, _)| if gathers { path.reads } else { path.writes })
        };
        let bytes: usize = moving().map(|(_, piece)| piece.packing.bytes).sum();
        let part_bytes = device_plan.schedule.part_bytes(bytes);
        let stores = device_plan.uncached.then_some(if gathers {
            Stores::Cached
        } else {
            Stores::Streaming
        });
        let copy_part = |mut number: usize| {
            for (path, piece) in moving() {
                let parts = piece.packing.parts(part_bytes);
                if number < parts {
                    let part = piece.packing.part(part_bytes, number);
                    let (array, packed) =
                        (piece.lowest() + part.in_array, pinned + piece.offset + part.in_packed);
                    // SAFETY: the caller's promise. Parts lie inside their piece, and do not overlap.
                    return unsafe {
                        copy(&part.packing, array, packed, path.size, gathers, stores)
                    };
                }
                number -= parts;
            }
        };
        feeder.share_out(
            moving().map(|(_, piece)| piece.packing.parts(part_bytes)).sum(),
            &copy_part,
        );
        bytes
    }
}

impl Piece {
    fn new(path: &Path, tiling: &Tiling, chunk: &Chunk, constants: Address) -> Self {
        let base = if path.route == Route::Resident { constants } else { 0 };
        let mut first = (base + path.base).wrapping_add_signed(tiling.offset(chunk, &path.strides));
        let mut lengths = chunk.lengths;
        let mut halo_before = 0;
        if let Some(halo) = path.halo {
            let (place, (rows, all_rows)) = (tiling.axes.len() - 1, tiling.rows(chunk));
            let (above, below) = (halo.min(rows.start), halo.min(all_rows - rows.end));
            first = first.wrapping_add_signed(-(above as isize) * path.strides[tiling.axes[place]]);
            halo_before = above * (chunk.len() / rows.len());
            lengths[place] += above + below;
        }
        Self { lengths, first, halo_before, packing: path.packing(tiling, &lengths), offset: 0 }
    }

    /// The address of the box's lowest element in the array.
    pub fn lowest(&self) -> Address {
        self.first - self.packing.lead_in_array
    }

    /// Whether its dense copy is the start of the dense copy of the box of `lengths` at `first`.
    pub fn is_start_of(&self, first: Address, lengths: &Lengths, rank: usize) -> bool {
        let outer = rank.saturating_sub(1);
        self.first == first
            && self.lengths[..outer] == lengths[..outer]
            && self.lengths[outer] <= lengths[outer]
    }

    /// The task that makes the dense copy from what the device holds at `held`, or the reverse.
    pub fn rearrangement(
        &self,
        path: &Path,
        rank: usize,
        held: (Address, Strides),
        dense: Address,
        to_dense: bool,
    ) -> Rearrange {
        let (mut axes, mut step) = ([Axis::default(); MAX_AXES], path.size as isize);
        for ((axis, &len), &stride) in axes.iter_mut().zip(&self.lengths).zip(&held.1).take(rank) {
            *axis = if to_dense {
                Axis { len, from: stride, to: step }
            } else {
                Axis { len, from: step, to: stride }
            };
            step *= len as isize;
        }
        let (from, to) = if to_dense { (held.0, dense) } else { (dense, held.0) };
        let word = widest_word(
            held.1.iter().map(|stride| stride.unsigned_abs()).chain([from, to, path.size]),
        );
        let len = self.lengths.iter().product();
        Rearrange {
            from: from as *const u8,
            to: to as *mut u8,
            axes,
            rank,
            len,
            size: path.size,
            word,
        }
    }
}

/// Copies between an array and its packed copy. `stores` is set for an array that is not cached.
///
/// # Safety
/// The packing's elements must be valid at `array`, and its bytes at `packed`, and nothing else may
/// use the end that is written.
unsafe fn copy(
    packing: &Packing,
    array: Address,
    packed: Address,
    size: usize,
    gathers: bool,
    stores: Option<Stores>,
) {
    /// A shorter row is mostly partial cache lines.
    const LONG_ROW: usize = 1024;
    let (from, to) = if gathers { (array, packed) } else { (packed, array) };
    let (from, to) = (from as *const u8, to as *mut u8);
    // SAFETY: the caller's promise.
    unsafe {
        match (packing.as_rows(size), stores) {
            (Some((width, rows, pitch)), Some(stores)) if width >= LONG_ROW => {
                let (from_pitch, to_pitch) = if gathers { (pitch, width) } else { (width, pitch) };
                uncached::copy((from, from_pitch), (to, to_pitch), width, rows, stores)
            }
            _ if gathers => strided::copy(from, to, packing.gather_axes(), size),
            _ => {
                let (axes, rank) = packing.scatter_axes();
                strided::copy(from, to, &axes[..rank], size)
            }
        }
    }
}

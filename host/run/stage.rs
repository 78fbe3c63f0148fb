//! Lays a chunk's parts out in a slot, and copies them into and out of the ring.

use super::part::Part;
use super::uncached::{self, Stores};
use crate::backend::Address;
use crate::plan::{ALIGNMENT, Chunk, DevicePlan, Packing, Path, Route, Tiling};
use crate::threads::Feeder;
use crate::timeline::Stage;
use ndstream_kernels::builtin::strided;
use std::ops::Range;

/// The parts of a chunk, and which bytes of the slot travel.
#[derive(Default)]
pub(super) struct Parts {
    pub of: Vec<Part>,
    pub upload: Range<usize>,
    pub download: Range<usize>,
}

impl Parts {
    /// `constants` is where resident arrays are.
    pub fn lay_out(
        &mut self,
        device_plan: &DevicePlan,
        tiling: &Tiling,
        chunk: &Chunk,
        constants: Address,
    ) {
        self.of.clear();
        self.of
            .extend(device_plan.paths.iter().map(|path| Part::new(path, tiling, chunk, constants)));
        self.upload = 0..0;
        self.download = 0..0;
        let mut offset = 0;
        for &port in &device_plan.slot.packed {
            let path = &device_plan.paths[port];
            let part = &mut self.of[port];
            let end = offset + part.packing.bytes;
            if path.route == Route::Staged && path.reads {
                self.upload.end = end;
            }
            if path.route == Route::Staged && path.writes {
                self.download =
                    if self.download.is_empty() { offset } else { self.download.start }..end;
            }
            part.offset = offset;
            offset = end.next_multiple_of(ALIGNMENT);
        }
    }

    pub fn taking<'a>(
        &'a self,
        device_plan: &'a DevicePlan,
        route: Route,
    ) -> impl Iterator<Item = (&'a Path, &'a Part)> {
        device_plan.paths.iter().zip(&self.of).filter(move |(path, _)| path.route == route)
    }

    /// Gathers or scatters the staged arrays, in shares for the helpers. Returns the bytes.
    ///
    /// # Safety
    /// The slot at `pinned` must be idle, and nothing else may use this chunk of the outputs.
    pub unsafe fn stage(
        &self,
        device_plan: &DevicePlan,
        tiling: &Tiling,
        pinned: Address,
        stage: Stage,
        feeder: &Feeder<'_>,
    ) -> usize {
        let gathers = stage == Stage::Gather;
        let moving = || {
            self.taking(device_plan, Route::Staged)
                .filter(|(path, _)| if gathers { path.reads } else { path.writes })
        };
        let bytes: usize = moving().map(|(_, part)| part.packing.bytes).sum();
        let share_bytes = device_plan.schedule.share_bytes(bytes);
        let stores = device_plan.uncached.then_some(if gathers {
            Stores::Cached
        } else {
            Stores::Streaming
        });
        let copy_share = |mut number: usize| {
            for (path, part) in moving() {
                let shares = part.shares(tiling, share_bytes);
                if number < shares && part.overhangs {
                    // SAFETY: the caller's promise. Each share writes other bytes of the slot.
                    return unsafe { part.gather_wrapped(path, tiling, pinned, number, shares) };
                } else if number < shares {
                    let share = part.packing.share(share_bytes, number);
                    let (array, packed) =
                        (part.lowest() + share.in_array, pinned + part.offset + share.in_packed);
                    // SAFETY: the caller's promise. Shares lie inside their part, and do not overlap.
                    return unsafe {
                        copy(&share.packing, array, packed, path.size, gathers, stores)
                    };
                }
                number -= shares;
            }
        };
        feeder.share_out(
            moving().map(|(_, part)| part.shares(tiling, share_bytes)).sum(),
            &copy_share,
        );
        bytes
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

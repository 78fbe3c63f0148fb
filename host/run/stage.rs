//! Lays out a chunk's parts in a slot, and copies them into and out of the slot's pinned memory.
//!
//! A *part* is one array's elements in a chunk, and its *packed* copy has the array's memory order
//! without the gaps. The *feeder*, which is the thread that owns the slot, cuts the copying into
//! *shares* for other threads to take.

use super::part::Part;
use crate::Result;
use crate::backend::Address;
use crate::chunking::{ALIGNMENT, Chunk, DevicePlan, Packing, Path, Route, Share, Tiling};
use crate::job::{Port, Request, Store};
use crate::threads::Feeder;
use crate::timeline::Stage;
use crate::uncached::{self, LONG_ROW, WriteMode};
use ndstream_kernels::builtin::strided;
use std::ops::Range;
use std::slice::from_raw_parts_mut;
use std::sync::OnceLock;

/// Each port's part of a chunk, and the byte ranges of the slot that are uploaded and downloaded.
#[derive(Default)]
pub(super) struct Parts {
    pub by_port: Vec<Part>,
    pub upload: Range<usize>,
    pub download: Range<usize>,
}

impl Parts {
    /// Computes the parts of `chunk`. `constants` is the address of the job's constants, among
    /// which the resident arrays are.
    pub fn lay_out(
        &mut self,
        device_plan: &DevicePlan,
        tiling: &Tiling,
        chunk: &Chunk,
        constants: Address,
    ) {
        self.by_port.clear();
        self.by_port
            .extend(device_plan.paths.iter().map(|path| Part::new(path, tiling, chunk, constants)));
        self.upload = 0..0;
        self.download = 0..0;
        let mut offset = 0;
        for &port in &device_plan.slot.packed {
            let path = &device_plan.paths[port];
            let part = &mut self.by_port[port];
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

    /// Returns the path and the part of each port that takes `route`.
    pub fn taking<'a>(
        &'a self,
        device_plan: &'a DevicePlan,
        route: Route,
    ) -> impl Iterator<Item = (&'a Path, &'a Part)> {
        device_plan.paths.iter().zip(&self.by_port).filter(move |(path, _)| path.route == route)
    }

    /// Gathers or scatters the staged arrays, in shares that helper threads can take. Returns the
    /// number of bytes.
    ///
    /// # Safety
    /// The slot at `pinned` must be idle, and nothing else may use this chunk of the outputs.
    pub unsafe fn stage(
        &self,
        (ports, device_plan): (&[Port], &DevicePlan),
        tiling: &Tiling,
        pinned: Address,
        stage: Stage,
        feeder: &Feeder<'_>,
    ) -> Result<usize> {
        let gathers = stage == Stage::Gather;
        let moving = || {
            let all = ports.iter().map(Port::store).zip(&device_plan.paths).zip(&self.by_port);
            all.filter(|((_, path), _)| is_staged(path, stage))
        };
        let bytes: usize = moving().map(|(_, part)| part.packing.bytes).sum();
        let share_bytes = device_plan.stream_plan.share_bytes(bytes);
        let write_mode = device_plan.uncached.then_some(if gathers {
            WriteMode::Cached
        } else {
            WriteMode::Streaming
        });
        let copy_share = |mut number: usize| {
            for ((store, path), part) in moving() {
                let shares = part.shares(tiling, share_bytes);
                if number < shares && part.overhangs {
                    let array = (path, store);
                    // SAFETY: `stage` requires the slot to be idle, the job borrows the array, and
                    // each share writes different bytes of the slot.
                    return unsafe { part.gather_wrapped(array, tiling, pinned, number, shares) };
                } else if number < shares {
                    let Share { in_array, in_packed, packing } =
                        part.packing.share(share_bytes, number);
                    let (first, packed) =
                        (part.lowest() + in_array, pinned + part.offset + in_packed);
                    let Some(store) = store else {
                        // SAFETY: `stage` requires the slot to be idle and this chunk of the
                        // outputs to be unused by others. Shares lie inside their part, and do not
                        // overlap.
                        unsafe { copy(&packing, first, packed, path.size, gathers, write_mode) };
                        return Ok(());
                    };
                    // SAFETY: `stage` requires the slot to be idle, and no other share has these
                    // bytes of it.
                    let packed = unsafe { from_raw_parts_mut(packed as *mut u8, packing.bytes) };
                    let request = Request { first, axes: packing.gather_axes(), size: path.size };
                    return match gathers {
                        true => store.read(request, packed),
                        false => store.write(request, packed),
                    };
                }
                number -= shares;
            }
            Ok(())
        };
        let failure = OnceLock::new();
        feeder.share_out(
            moving().map(|(_, part)| part.shares(tiling, share_bytes)).sum(),
            &|number| _ = copy_share(number).map_err(|error| failure.set(error)),
        );
        failure.into_inner().map_or(Ok(bytes), Err)
    }
}

fn is_staged(path: &Path, stage: Stage) -> bool {
    path.route == Route::Staged && if stage == Stage::Gather { path.reads } else { path.writes }
}

/// Returns the name that timelines give a gather or a scatter. If a store takes part, its work is
/// most of the time, so its verb is the name.
pub(super) fn name(ports: &[Port], device_plan: &DevicePlan, stage: Stage) -> &'static str {
    let mut moving =
        ports.iter().zip(&device_plan.paths).filter(|(_, path)| is_staged(path, stage));
    let verbs = moving.find_map(|(port, _)| port.store()).map(Store::verbs);
    verbs.unwrap_or(["gather", "scatter"])[usize::from(stage == Stage::Scatter)]
}

/// Copies between an array and its packed copy. `write_mode` is set for an array that is too large
/// for the cache.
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
    write_mode: Option<WriteMode>,
) {
    let (from, to) = if gathers { (array, packed) } else { (packed, array) };
    let (from, to) = (from as *const u8, to as *mut u8);
    // SAFETY: this function requires the packing's elements to be valid at both ends, and each call
    // below copies just those elements.
    unsafe {
        match (packing.as_rows(size), write_mode) {
            (Some((width, rows, pitch)), Some(write_mode)) if width >= LONG_ROW => {
                let (from_pitch, to_pitch) = if gathers { (pitch, width) } else { (width, pitch) };
                uncached::copy((from, from_pitch), (to, to_pitch), width, rows, write_mode)
            }
            _ if gathers => strided::copy(from, to, packing.gather_axes(), size),
            _ => {
                let (axes, rank) = packing.scatter_axes();
                strided::copy(from, to, &axes[..rank], size)
            }
        }
    }
}

//! What it costs to pick from an array on the host or in a file, and whether slabs would multiply that cost.

use super::steps::dense;
use crate::backend::DEFAULT_PINNED_BYTES;
use crate::files::{PickLayout, PickTraffic, cache_share};
use crate::fuse::{KernelPort, PlannedArray, PlannedKernel, Storage};
use crate::graph::{Bounds, Picking, elements, picked_rows, placed, whole};
use crate::job::Operand;

/// The host picks elements on one thread, which is about this many times slower than the link.
const SLOWER_PICKING: usize = 8;
/// A row of a file with at least these bytes is picked as quickly as it is loaded, so the other rows are never worth loading.
const LONG_ROW_IN_FILE: usize = 4 << 10;
/// Whatever a spill costs, slabs may read only so many times as much of an array as all picks together would.
const MOST_READS: usize = 2;

/// Returns the order in which a kernel picks from its first input, if it does.
pub(super) fn picking_of(kernel: &PlannedKernel) -> Option<Picking> {
    kernel.inputs.first().and_then(|_| kernel.reading(0).picking())
}

/// Returns how many times as long it takes to pick an element of `array` as to load one, for a run on `bounds`.
pub(super) fn slowness_of_picking(
    picking: Picking,
    array: &PlannedArray,
    bounds: &Bounds,
) -> usize {
    let has_long_rows: bool = !matches!(picking, Picking::Runs(_))
        && elements(&bounds[1..]) >= LONG_ROW_IN_FILE / array.dtype.size();
    if array.is_in_store() && has_long_rows { 1 } else { SLOWER_PICKING }
}

/// How a run on `bounds` reads `file`, if the kernel picks from that by indices. The file is its first input.
pub(crate) fn pick_layout(
    kernel: &PlannedKernel,
    file: &Operand,
    bounds: &Bounds,
    budget: Option<usize>,
) -> Option<PickLayout> {
    let rises: bool = match picking_of(kernel)? {
        Picking::Runs(_) => return None,
        picking => picking == Picking::Rising,
    };
    let (port, picks): (&KernelPort, usize) = (&kernel.inputs[0], bounds[0].len());
    let mut rows: Operand = picked_rows(placed(file, &port.map, &port.with_core_axes(bounds)));
    if rises {
        // A part of such indices comes to only a part of the array.
        let share: f64 = picks as f64 / kernel.domain[0] as f64;
        rows.shape[0] = (rows.shape[0] as f64 * share).ceil() as usize;
    }
    let staging_bytes: usize = budget.unwrap_or(usize::MAX).min(DEFAULT_PINNED_BYTES);
    (elements(bounds) > 0).then(|| PickLayout::new(&rows, picks, staging_bytes))
}

/// What that run reads and spills.
pub(crate) fn pick_traffic(
    kernel: &PlannedKernel,
    file: &Operand,
    bounds: &Bounds,
    budget: Option<usize>,
) -> Option<PickTraffic> {
    Some(pick_layout(kernel, file, bounds, budget)?.traffic(picking_of(kernel)? == Picking::Rising))
}

/// Whether a kernel that picks has its array in a file, and would go over that again and again if it ran on `slabs` boxes like `in_slab`
/// in place of `all`. Its pass reads so many `files`, and to run on `all` it would have to spill `spilled` bytes.
pub(super) fn picks_again_and_again(
    kernel: &PlannedKernel,
    arrays: &[PlannedArray],
    (all, in_slab, slabs): (&Bounds, &Bounds, usize),
    (budget, files): (Option<usize>, usize),
    spilled: usize,
) -> bool {
    let port: &KernelPort = &kernel.inputs[0];
    let array: &PlannedArray = &arrays[port.array];
    let file: Operand = match array.source_file() {
        Some(source) => source.clone(),
        _ if matches!(array.storage, Storage::Spilled) => dense(array, &whole(&array.shape), 0),
        _ => return false,
    };
    let fits_in_cache: bool =
        array.bytes(&port.map.image(&port.with_core_axes(all))) <= cache_share(budget, files);
    let read = |bounds: &Bounds| pick_traffic(kernel, &file, bounds, budget).map_or(0, |t| t.read);
    // Rows that are read just as they are picked would only make the same way through a spill.
    let at_once: usize = read(all).max(array.bytes(all));
    let most: usize =
        at_once.saturating_mul(MOST_READS).min(at_once.saturating_add(spilled.saturating_mul(2)));
    !fits_in_cache && read(in_slab).saturating_mul(slabs) > most
}

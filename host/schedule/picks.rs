//! What it costs to pick from an array in a file, and whether slabs would multiply that cost.

use super::steps::dense;
use crate::backend::DEFAULT_PINNED_BYTES;
use crate::files::{PickLayout, PickTraffic, cache_share};
use crate::fuse::{KernelKind, KernelPort, PlannedArray, PlannedKernel, Storage};
use crate::graph::{Bounds, Picking, Reading, elements, placed, whole};
use crate::job::Operand;

/// Whatever a spill costs, slabs may read only so many times as much of an array as all picks together would.
const MOST_READS: usize = 2;

/// The order in which a kernel picks from its input with this number, if it does.
pub(crate) fn picking_of(kernel: &PlannedKernel, input: usize) -> Option<Picking> {
    let KernelKind::Call { operation, .. } = &kernel.kind else { return None };
    operation.picking().filter(|_| kernel.reading(input) == Reading::Picked)
}

/// How a run on `bounds` reads `file`, if the kernel picks from that by indices. The file is its first input.
pub(crate) fn pick_layout(
    kernel: &PlannedKernel,
    file: &Operand,
    bounds: &Bounds,
    budget: Option<usize>,
) -> Option<PickLayout> {
    let rises: bool = match picking_of(kernel, 0)? {
        Picking::Runs(_) => return None,
        picking => picking == Picking::Rising,
    };
    let (port, picks): (&KernelPort, usize) = (&kernel.inputs[0], bounds[0].len());
    let mut rows: Operand = placed(file, &port.map, &port.with_core_axes(bounds));
    rows.shape.swap_remove(0);
    rows.strides.swap_remove(0);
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
    Some(
        pick_layout(kernel, file, bounds, budget)?
            .traffic(picking_of(kernel, 0)? == Picking::Rising),
    )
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
    let file: Operand = match array.parts().next() {
        Some(source) if source.store.is_some() => source.clone(),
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

//! The requests that a job will make of its inputs' stores, without running it.

use super::part::Part;
use crate::Result;
use crate::chunking::{Chunk, DevicePlan, Path, Plan, Route, Share};
use crate::job::{Job, Operand, Request, Store};

/// Calls `read` for each request that `job` makes of a store, in about the order in which its threads will.
pub(crate) fn for_each_request(
    job: &Job<'_>,
    Plan { tiling, devices, .. }: &Plan,
    mut read: impl FnMut(&dyn Store, Request<'_>) -> Result<()>,
) -> Result<()> {
    let device: &DevicePlan = &devices[0];
    let mut streamed: Vec<(&dyn Store, Path)> = Vec::new();
    for (port, path) in job.ports.iter().zip(&device.paths).filter(|(port, _)| port.reads) {
        let Some(store) = port.store() else { continue };
        if path.route == Route::Resident {
            let all: Operand = port.operand(&job.domain);
            all.with_request(|request: Request<'_>| read(store, request))?;
            continue;
        }
        // The little that a stencil reads from the far side is left out.
        let mut path: Path = path.clone();
        path.halo.iter_mut().for_each(|halo| halo.wraps = false);
        streamed.push((store, path));
    }
    let mut unit: usize = 0;
    while unit < tiling.units() && !streamed.is_empty() {
        let chunk: Chunk = tiling.chunk(unit, tiling.units_in_chunk());
        unit = chunk.units.end;
        let parts: Vec<Part> =
            streamed.iter().map(|(_, path)| Part::new(path, tiling, &chunk, 0)).collect();
        let bytes: usize = parts.iter().map(|part: &Part| part.packing.bytes).sum();
        let share_bytes: usize = device.stream_plan.share_bytes(bytes);
        for ((store, path), part) in streamed.iter().zip(&parts) {
            for number in 0..part.packing.shares(share_bytes) {
                let Share { in_array, packing, .. } = part.packing.share(share_bytes, number);
                let first: usize = part.lowest() + in_array;
                read(*store, Request { first, axes: packing.gather_axes(), size: path.size })?;
            }
        }
    }
    Ok(())
}

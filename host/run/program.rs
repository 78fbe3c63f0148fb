//! Enqueues a job's program for one chunk.

use super::accumulate;
use super::chunk::DeviceChunk;
use crate::backend::{Address, Launch};
use crate::compile::{Compiled, Placed, Work};
use crate::job::{Formula, HookChunk, Job, KernelCall, Node, Program, Role};
use crate::plan::{DevicePlan, Folding, Tiling};
use crate::runtime::memory::region::{self, Access};
use crate::sync::OnDrop;
use crate::{Device, LaunchOptions, Result};
use ndstream_kernels::__private::Field;
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::Arc;

/// Loads a user's kernel, so that a bad one is refused before anything is written.
pub(super) fn load(program: &Program<'_>, device: &Device) -> Result<()> {
    let Program::Kernel(call) = program else { return Ok(()) };
    LaunchOptions::new().geometry(&call.kernel, 1)?;
    device.function(&call.kernel, &call.parameters).map(drop)
}

/// `None` if the job has no closure to run.
pub(super) fn compile<'a>(
    job: &'a Job<'_>,
    tiling: &Tiling,
    device_plan: &DevicePlan,
    device: &Device,
) -> Result<Option<Compiled<'a>>> {
    let Program::Formula(formula) = &job.program else { return Ok(None) };
    // The passes of a reduction can read a dense array as it is.
    let is_own_value = matches!(&formula.graph.nodes[..], [(Node::Read(read), _)] if read.steps.is_empty())
        && job.accumulator().is_some()
        && formula.graph.fold.is_none()
        && device_plan.paths[0].arrives_dense(tiling);
    (!is_own_value).then(|| Compiled::new(job, formula, tiling, device_plan, device)).transpose()
}

/// Returns the addresses of the partial results that this leaves for the accumulator.
///
/// # Safety
/// `chunk` must be a chunk of this job, whose ports must be what its program expects. `compiled`
/// must be what [`compile`] gave, and outlive the chunk's work.
pub(super) unsafe fn enqueue(
    job: &Job<'_>,
    compiled: Option<&Compiled<'_>>,
    chunk: &DeviceChunk<'_>,
) -> Result<Range<Address>> {
    // SAFETY: the caller's promise.
    unsafe {
        match &job.program {
            Program::Formula(formula) => enqueue_formula(job, formula, compiled, chunk),
            Program::Kernel(call) => enqueue_kernel(job, call, chunk).map(|()| 0..0),
            Program::Hook(hook) => call_hook(hook, chunk).map(|()| 0..0),
        }
    }
}

/// # Safety
/// As for [`enqueue`].
unsafe fn enqueue_formula(
    job: &Job<'_>,
    Formula { graph, constants }: &Formula,
    compiled: Option<&Compiled<'_>>,
    chunk: &DeviceChunk<'_>,
) -> Result<Range<Address>> {
    let lengths = &chunk.chunk.lengths;
    let evaluate = |compiled: &Compiled<'_>, ports: &[Placed]| {
        let (constants_address, most_threads) =
            (chunk.ring.address, chunk.device_plan.most_in_grid);
        let work = Work { lengths, ports, constants, constants_address, most_threads };
        // SAFETY: the ring starts with the formula's constants, and each port holds the chunk.
        compiled.launch(&work, |launch| unsafe { chunk.launch(launch) })
    };
    let Some((_, fold)) = job.accumulator() else {
        return compiled.map_or(Ok(0), |compiled| evaluate(compiled, chunk.placed)).map(|_| 0..0);
    };

    let of = graph.type_of(graph.results[0].0);
    let mut folding = match graph.fold {
        Some(_) => Folding::of_warps(chunk.chunk.len()),
        None => accumulate::folding(chunk.plan, chunk.chunk),
    };
    let buffers = accumulate::buffers(chunk, folding);
    let mut values = Placed { first: buffers[2], ..Placed::default() };
    match compiled {
        None => values.first = chunk.arrays[0],
        Some(compiled) => {
            (0..lengths.len()).for_each(|place| {
                values.strides[place] = (dense_step(lengths, place) * of.size()) as isize
            });
            let ports: SmallVec<[Placed; 4]> =
                chunk.placed.iter().copied().chain([values]).collect();
            let partials = evaluate(compiled, &ports)?;
            folding = if graph.fold.is_some() { Folding::flat(partials) } else { folding };
        }
    }
    // SAFETY: the stream will have put those values there, and the buffers are for at least as many.
    unsafe { accumulate::enqueue_passes(chunk, buffers, folding, (values.first, of), fold) }
}

/// The elements in a step along one axis of a dense box.
fn dense_step(lengths: &[usize], place: usize) -> usize {
    lengths[..place].iter().product()
}

/// # Safety
/// As for [`enqueue`].
unsafe fn enqueue_kernel(job: &Job<'_>, call: &KernelCall, chunk: &DeviceChunk<'_>) -> Result<()> {
    let (len, lengths, tiling) = (chunk.chunk.len(), &chunk.chunk.lengths, &chunk.plan.tiling);
    let mut parameters = call.parameters.clone();
    for (number, (port, &position)) in job.ports.iter().zip(&call.positions).enumerate() {
        let Placed { first, strides, held, starts, fault } = &chunk.placed[number];
        // Each of these has the same layout for every element type.
        match &port.role {
            Role::Rows(_) => {
                let (own, rows) = tiling.rows(chunk.chunk);
                let first = chunk.arrays[number] as *const u8;
                parameters.set(
                    position,
                    Field { first, first_row: own.start, rows, columns: len / own.len() },
                );
            }
            // These are the fields of `RawTable`.
            Role::Table { .. } => {
                parameters.set(position, [*first, strides[0] as usize, held[0], *fault]);
            }
            // These are the first fields of `RawStencil`.
            Role::Window { reach, .. } => {
                let places =
                    (0..reach.len()).rev().filter_map(|from_last| tiling.place_of(from_last));
                let axes = places.flat_map(|place| {
                    [
                        dense_step(lengths, place),
                        lengths[place],
                        starts[place],
                        held[place],
                        strides[place] as usize,
                    ]
                });
                let words: SmallVec<[u64; 32]> =
                    [*first, *fault].into_iter().chain(axes).map(|word| word as u64).collect();
                parameters.set_start(position, &words);
            }
            _ => parameters.set(position, chunk.arrays[number]),
        }
    }
    parameters.set(call.positions[job.ports.len()], len);
    let function = chunk.tracker.device().function(&call.kernel, &parameters)?;
    let threads = len.div_ceil(call.lanes).min(chunk.device_plan.most_in_grid);
    let block = call.kernel.block.map_or(Launch::BLOCK, |[threads, ..]| threads);
    // SAFETY: the kernel touches `0..len` of each array, its halo and the tables, which the chunk provides.
    unsafe { chunk.launch(Launch::line(function, threads, block, parameters)) }
}

fn call_hook(hook: &dyn Fn(HookChunk<'_>) -> Result<()>, chunk: &DeviceChunk<'_>) -> Result<()> {
    let &DeviceChunk { tracker, number, ring, arrays, .. } = chunk;
    let start = chunk.plan.tiling.row_major_start(chunk.chunk);
    let elements = start..start + chunk.chunk.len();
    let region = ring.region.as_ref().expect("a hook's arrays pass through the ring");

    // The hook may use other streams. Recording a write before and after it makes them wait for
    // the upload, and the download wait for them.
    let offset = chunk.slot - region.address;
    let bytes = offset..offset + chunk.device_plan.slot.device_bytes;
    let slot = [Access { region: Arc::clone(region), bytes, writes: true }];
    region::submit(tracker, &slot, |_, _| Ok(()))?;
    // The slot's own drain would miss what a failed hook has put on other streams.
    let wait = OnDrop(|| drop(region::wait_for(&slot[0])));
    hook(HookChunk { tracker, number, elements, region, addresses: arrays })?;
    region::submit(tracker, &slot, |_, _| Ok(()))?;
    std::mem::forget(wait);
    Ok(())
}

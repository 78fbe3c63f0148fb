//! Enqueues a job's program for one chunk.

use super::accumulate;
use super::chunk::{DeviceChunk, task_launch};
use crate::backend::{Address, Launch};
use crate::job::{FloatType, Formula, HookChunk, Job, KernelCall, Program};
use crate::runtime::memory::region::{self, Access};
use crate::{Device, LaunchOptions, Result};
use ndstream_kernels::__private::Field;
use ndstream_kernels::builtin::formula::{self, FORMULA_F32, FORMULA_F64, MAX_OUTPUTS, SLOT_BYTES};
use std::sync::Arc;

/// Loads the program's kernel, so that a bad one is refused before anything is written.
pub(super) fn load(program: &Program<'_>, device: &Device) -> Result<()> {
    match program {
        Program::Formula(formula) => formula_launch(formula, device, 0, &[], &[], 0).map(drop),
        Program::Kernel(call) => {
            LaunchOptions::new().geometry(&call.kernel, 1)?;
            device.function(&call.kernel, &call.parameters).map(drop)
        }
        Program::Hook(_) => Ok(()),
    }
}

/// Returns the bytes of partial results that this leaves at the start of the workspace.
///
/// # Safety
/// `chunk` must be a chunk of this job, whose ports must be what its program expects.
pub(super) unsafe fn enqueue(job: &Job<'_>, chunk: &DeviceChunk<'_>) -> Result<usize> {
    // SAFETY: the caller's promise.
    unsafe {
        match &job.program {
            Program::Formula(formula) => enqueue_formula(job, formula, chunk),
            Program::Kernel(call) => enqueue_kernel(job, call, chunk).map(|()| 0),
            Program::Hook(hook) => call_hook(hook, chunk).map(|()| 0),
        }
    }
}

/// # Safety
/// As for [`enqueue`].
unsafe fn enqueue_formula(
    job: &Job<'_>,
    formula: &Formula,
    chunk: &DeviceChunk<'_>,
) -> Result<usize> {
    let evaluate = |outputs: &[Address]| {
        let device = chunk.tracker.device();
        let inputs = &chunk.arrays[..formula.inputs];
        let launch = formula_launch(
            formula,
            device,
            chunk.ring.address,
            inputs,
            outputs,
            chunk.chunk.len(),
        )?;
        // SAFETY: the ring starts with the formula's code, and each output has room for the chunk.
        unsafe { chunk.launch(launch) }
    };
    let Some((_, fold)) = job.accumulator() else {
        let mut written = job.ports.iter().zip(chunk.arrays).filter(|(port, _)| port.writes);
        let outputs = [(); MAX_OUTPUTS].map(|()| written.next().map_or(0, |(_, &array)| array));
        return evaluate(&outputs).map(|()| 0);
    };
    // With no instructions the result is one of the inputs, whose slots are their numbers.
    let values = if formula.code.instructions.is_empty() {
        chunk.arrays[formula.code.output_slots[0]]
    } else {
        let room = accumulate::room_for_values(chunk);
        evaluate(&[room]).map(|()| room)?
    };
    // SAFETY: the stream will have put the chunk's values there.
    unsafe { accumulate::enqueue_passes(chunk, values, formula.float, fold) }
}

fn formula_launch(
    formula: &Formula,
    device: &Device,
    code: Address,
    inputs: &[Address],
    outputs: &[Address],
    len: usize,
) -> Result<Launch> {
    /// Small blocks pack a multiprocessor's shared memory more tightly.
    const BLOCK_SHARED_BYTES: usize = 32 << 10;
    let nth = |list: &[usize], k: usize| list.get(k).copied().unwrap_or(0);
    let task = formula::Formula {
        program: code as *const _,
        program_len: formula.code.instructions.len(),
        inputs: std::array::from_fn(|k| nth(inputs, k) as *const u8),
        outputs: std::array::from_fn(|k| nth(outputs, k) as *mut u8),
        output_slots: std::array::from_fn(|k| nth(&formula.code.output_slots, k)),
        len,
    };
    let (kernel, size) = match formula.float {
        FloatType::F32 => (FORMULA_F32, size_of::<f32>()),
        FloatType::F64 => (FORMULA_F64, size_of::<f64>()),
    };
    let thread_bytes = formula.code.slots * SLOT_BYTES;
    let block = [128, 64]
        .into_iter()
        .find(|block| block * thread_bytes <= BLOCK_SHARED_BYTES)
        .unwrap_or(32);
    let launch = task_launch(device, kernel, task, len.div_ceil(SLOT_BYTES / size), block as u32)?;
    Ok(Launch { shared_bytes: (block * thread_bytes) as u32, ..launch })
}

/// # Safety
/// As for [`enqueue`].
unsafe fn enqueue_kernel(job: &Job<'_>, call: &KernelCall, chunk: &DeviceChunk<'_>) -> Result<()> {
    let len = chunk.chunk.len();
    let mut parameters = call.parameters.clone();
    for ((port, &position), &address) in job.ports.iter().zip(&call.positions).zip(chunk.arrays) {
        if port.halo().is_some() {
            let (own, rows) = chunk.plan.tiling.rows(chunk.chunk);
            // A field's layout is the same for every element type.
            let first = address as *const u8;
            parameters.set(
                position,
                Field { first, first_row: own.start, rows, columns: len / own.len() },
            );
        } else {
            parameters.set(position, address);
        }
    }
    parameters.set(call.positions[job.ports.len()], len);
    let function = chunk.tracker.device().function(&call.kernel, &parameters)?;
    let threads = len.div_ceil(call.lanes).min(chunk.device_plan.most_in_grid);
    let block = call.kernel.block.map_or(Launch::BLOCK, |[threads, ..]| threads);
    // SAFETY: the kernel touches `0..len` of each array and the halo, which the chunk provides.
    unsafe { chunk.launch(Launch::line(function, threads, block, parameters)) }
}

/// Waits for what a failed hook has put on other streams, which the slot's own drain would miss.
struct WaitOnFailure<'a>(&'a [Access]);

impl Drop for WaitOnFailure<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|access| drop(region::wait_for(access)));
    }
}

fn call_hook(hook: &dyn Fn(HookChunk<'_>) -> Result<()>, chunk: &DeviceChunk<'_>) -> Result<()> {
    let &DeviceChunk { tracker, number, ring, arrays, .. } = chunk;
    let start = chunk.plan.tiling.row_major_start(chunk.chunk);
    let elements = start..start + chunk.chunk.len();

    // The hook may use other streams. Recording a write before and after it makes them wait for
    // the upload, and the download wait for them.
    let slot = [Access { region: Arc::clone(ring), bytes: chunk.slot.clone(), writes: true }];
    region::submit(tracker, &slot, |_, _| Ok(()))?;
    let wait = WaitOnFailure(&slot);
    hook(HookChunk { tracker, number, elements, region: ring, addresses: arrays })?;
    region::submit(tracker, &slot, |_, _| Ok(()))?;
    std::mem::forget(wait);
    Ok(())
}

//! Gives the files that an evaluation writes long runs, and works out how much must wait in temporary files for that.

use super::memory;
use crate::Result;
use crate::backend::cpu::cores;
use crate::files::{SHORT_WRITE, cache_share, with_long_writes};
use crate::fuse::{ArrayId, KernelKind, KernelPort, PlannedArray, PlannedKernel, Storage};
use crate::graph::{Bounds, Reading, placed, whole};
use crate::job::{Operand, Store};
use crate::schedule::{Schedule, Step, is_written_to_file, pick_layout};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::Arc;

/// A job that writes a file has chunks of at least these bytes, if its memory allows.
const LEAST_REQUEST: usize = 256 << 10;
/// Such a job has at least so many streams, each of which holds a chunk of every array.
const LEAST_STREAMS: usize = 3;

/// The stores through which an evaluation writes its files without chunks. They may put writes off.
pub(super) struct FileWriters(Vec<Arc<dyn Store>>);

impl FileWriters {
    /// Puts such a store before each result and spilled array in `stored`, which has the places of all `arrays`.
    pub fn new(
        arrays: &[PlannedArray],
        stored: &mut [Option<Operand>],
        budget: Option<usize>,
    ) -> Self {
        let is_result = |array: &&PlannedArray| matches!(array.storage, Storage::Result { .. });
        let share: usize = cache_share(budget, arrays.iter().filter(is_result).count());
        let written = arrays.iter().zip(stored).filter(|(array, _)| is_written_to_file(array));
        let flat = (written.filter_map(|(_, place)| place.as_mut()))
            .filter(|file: &&mut Operand| file.stored_chunk().is_none());
        let wrap = |file: &mut Operand| {
            file.store = Some(with_long_writes(file.store.clone()?, file.size, share));
            file.store.clone()
        };
        Self(flat.filter_map(wrap).collect())
    }

    /// Carries out all writes that have been put off.
    pub fn finish(&self) -> Result<()> {
        self.0.iter().try_for_each(|store: &Arc<dyn Store>| store.finish_writes())
    }
}

/// Returns the layout of each array that `schedule` writes to a file. Those of spilled arrays have no stores.
pub(super) fn written_files(
    schedule: &Schedule,
    targets: &[Operand],
) -> FxHashMap<ArrayId, Operand> {
    let result = |(id, array): (ArrayId, &PlannedArray)| match array.storage {
        Storage::Result { number, is_in_file: true, .. } => {
            Some((id, targets.get(number)?.clone()))
        }
        _ => None,
    };
    let spilled =
        |(id, bounds): &(ArrayId, Bounds)| (*id, memory::dense(&schedule.arrays[*id], bounds, 0));
    let results = schedule.arrays.iter().enumerate().filter_map(result);
    results.chain(schedule.spilled.iter().map(spilled)).collect()
}

/// Returns the bytes that wait in temporary files while each pass writes: short runs, and parts of stored
/// chunks. Each figure is a bound, since each job chooses its own chunks, within `memory`.
pub(super) fn waiting_bytes(
    schedule: &Schedule,
    targets: &[Operand],
    memory: usize,
    budget: Option<usize>,
) -> Vec<usize> {
    let files: FxHashMap<ArrayId, Operand> = written_files(schedule, targets);
    let (mut waiting, mut passes): (FxHashSet<ArrayId>, Vec<usize>) = Default::default();
    for step in &schedule.steps {
        let mut add = |kernel: &PlannedKernel, port: &KernelPort, bounds: &Bounds| {
            let Some(file) = files.get(&port.array).filter(|_| !waiting.contains(&port.array))
            else {
                return;
            };
            let first_file: Option<&Operand> = kernel.inputs.first().and_then(|input| {
                let source: Option<&Operand> = schedule.arrays[input.array].parts().next();
                source.filter(|source| source.store.is_some()).or(files.get(&input.array))
            });
            let waits = |bounds: &Bounds| {
                // Picks from a file are written a band at a time.
                let mut bounds: Bounds = bounds.clone();
                if let Some(layout) =
                    first_file.and_then(|source| pick_layout(kernel, source, &bounds, budget))
                {
                    for (range, side) in bounds[1..].iter_mut().zip(layout.band()) {
                        range.end = range.start + side;
                    }
                }
                Write { kernel, port, bounds: &bounds, file }.may_wait(memory)
            };
            let may_wait: bool = match kernel.has_concatenations() {
                true => kernel.cells(bounds.clone()).any(|(cell, _)| waits(&cell)),
                false => waits(bounds),
            };
            if may_wait {
                let array: &PlannedArray = &schedule.arrays[port.array];
                waiting.insert(port.array);
                let bytes: &mut usize = passes.last_mut().expect("a step is part of a pass");
                *bytes = bytes.saturating_add(array.bytes(&whole(&array.shape)));
            }
        };
        match step {
            Step::Pass(_) => passes.push(0),
            Step::Run(number, bounds) => {
                let kernel: &PlannedKernel = &schedule.kernels[*number];
                kernel.outputs.iter().for_each(|port: &KernelPort| add(kernel, port, bounds));
            }
            Step::Spill { from, to, bounds } => {
                let copy: PlannedKernel = PlannedKernel::copying(*from, *to, &schedule.arrays[*to]);
                add(&copy, &copy.outputs[0], bounds);
            }
            _ => {}
        }
    }
    passes
}

/// What a kernel writes to `file` through one port, when it runs on `bounds`.
struct Write<'a> {
    kernel: &'a PlannedKernel,
    port: &'a KernelPort,
    bounds: &'a Bounds,
    file: &'a Operand,
}

impl Write<'_> {
    fn may_wait(&self, memory: usize) -> bool {
        let Self { kernel, port, bounds, file } = *self;
        let view: Operand = placed(file, &port.map, &port.with_core_axes(bounds));
        if view.shape.contains(&0) {
            return false;
        }
        // A stream may hold an array twice, as it is staged and as it is computed.
        let in_chunk: usize = memory / cores().max(LEAST_STREAMS) / (2 * kernel.ports().count());
        let is_call: bool = matches!(kernel.kind, KernelKind::Call { .. });
        let takes_rows: bool = is_call
            && !kernel.inputs.is_empty()
            && matches!(kernel.reading(0), Reading::Picked | Reading::OnHost);
        let least_side = |axis: usize| {
            let is_whole: bool = axis >= bounds.len()
                || (takes_rows && axis > 0)
                || kernel.has_whole_lanes_along(axis);
            if is_whole { view.shape[axis] } else { 1 }
        };
        let least: Vec<usize> = (0..view.shape.len()).map(least_side).collect();

        if let Some(grain) = view.stored_chunk() {
            let sides =
                grain.iter().zip(&least).map(|(&side, &least): (&usize, &usize)| side.max(least));
            let bytes: usize = sides.fold(view.size, usize::saturating_mul);
            return is_call || bytes > in_chunk || !self.has_whole_chunks();
        }
        // An operation's kernel may take as little as one step along any axis of its domain.
        let order: Vec<usize> = view.memory_order();
        if is_call && !takes_rows && order.first().is_some_and(|&axis: &usize| axis < bounds.len())
        {
            return order.iter().filter(|&&axis: &&usize| port.map.moves(axis)).count() > 1;
        }
        let request: Vec<usize> = view.grown(least, in_chunk.min(LEAST_REQUEST));
        let (_, all): (usize, usize) = view.run_and_box_bytes(&request);
        view.gapless_bytes(&request) < all.min(SHORT_WRITE)
    }

    /// Whether the box that is written starts and ends where the file's chunks do.
    fn has_whole_chunks(&self) -> bool {
        let (chunk, written): (Vec<usize>, Bounds) =
            (self.file.stored_chunk().unwrap_or_default(), self.port.written_box(self.bounds));
        let is_aligned = |((range, &side), &len): ((&Range<usize>, &usize), &usize)| {
            range.start.is_multiple_of(side) && (range.end.is_multiple_of(side) || range.end == len)
        };
        written.iter().zip(&chunk).zip(&self.file.shape).all(is_aligned)
    }
}

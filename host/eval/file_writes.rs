//! Gives the files that an evaluation writes long runs, and works out how much must wait in temporary files for that.

use super::array_files::ArrayFiles;
use crate::Result;
use crate::backend::cpu::cores;
use crate::files::{
    MEMORY_FOR_PARTS, PickLayout, cache_share, is_short_write, logged_bytes, with_long_writes,
};
use crate::fuse::{ArrayId, KernelKind, KernelPort, PlannedArray, PlannedKernel, Storage};
use crate::graph::{Bounds, Reading, placed};
use crate::job::{Operand, Store};
use crate::schedule::{Schedule, Step, is_written_to_file, pick_layout};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

/// A job that writes a file has chunks of at least these bytes, if its memory allows.
const LEAST_REQUEST: usize = 256 << 10;
/// Such a job has at least so many streams, each of which holds a chunk of every array.
const LEAST_STREAMS: usize = 3;

/// The chunks along an axis meet a job's requests in a pattern that repeats, so this many stand for all.
const SAMPLED_CHUNKS: usize = 256;
/// A kind of stored chunk with a smaller share than this is left out, so that many axes do not give countless kinds.
const RAREST_KIND: f64 = 1e-3;

/// The stores through which an evaluation writes its files without chunks. They may put writes off.
pub(super) struct FileWriters(Vec<Arc<dyn Store>>);

impl FileWriters {
    /// Puts such a store before each result and spilled array in `stored`, which has the places of all `arrays`.
    pub fn new(
        arrays: &[PlannedArray],
        stored: &mut [Option<Operand>],
        budget: Option<usize>,
    ) -> Self {
        let share: usize = writer_share(arrays, budget);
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

/// Returns the memory in which each file's short runs are put together.
fn writer_share(arrays: &[PlannedArray], budget: Option<usize>) -> usize {
    let is_result = |array: &&PlannedArray| matches!(array.storage, Storage::Result { .. });
    cache_share(budget, arrays.iter().filter(is_result).count())
}

/// The sides of a job's largest chunk, as the planner has chosen them. There is one for each axis of its step's box.
pub(super) struct JobChunk(pub Vec<usize>);

impl JobChunk {
    /// Returns the sides of the job's requests for a `view`, whose core axes they have whole.
    fn request_for(&self, view: &Operand) -> Vec<usize> {
        let side = |(axis, &len): (usize, &usize)| len.min(*self.0.get(axis).unwrap_or(&len));
        view.shape.iter().enumerate().map(side).collect()
    }
}

/// The bytes that one pass takes through temporary files on their way to the files that it writes.
#[derive(Clone, Copy, Default)]
pub(super) struct Waiting {
    pub written: usize,
    /// This exceeds `written` by the padding of stored chunks.
    pub read_back: usize,
}

/// Returns what waits while each pass writes: short runs, and parts of stored chunks. `chunks` has an entry for each
/// step. Where that is `None`, the step's jobs are taken to choose the worst chunks within `memory`.
pub(super) fn waiting_bytes(
    schedule: &Schedule,
    targets: &[Operand],
    chunks: &[Option<Rc<JobChunk>>],
    memory: usize,
    budget: Option<usize>,
) -> Vec<Waiting> {
    let files: ArrayFiles = ArrayFiles::new(schedule, targets);
    // Each file has the bytes that wait, and those of them that are short runs in parts of stored chunks.
    let mut passes: Vec<FxHashMap<ArrayId, [usize; 2]>> = Vec::new();
    for (step, chunk) in schedule.steps.iter().zip(chunks) {
        let mut add = |kernel: &PlannedKernel, port: &KernelPort, bounds: &Bounds| {
            let (Some(file), Some(pass)) = (files.written(port.array), passes.last_mut()) else {
                return;
            };
            let first_file: Option<&Operand> =
                kernel.inputs.first().and_then(|input: &KernelPort| files.of(input.array));
            let write: Write<'_> = Write { kernel, port, bounds, file };
            let picks: Option<PickLayout> =
                first_file.and_then(|source| pick_layout(kernel, source, bounds, budget));
            let shares: [f64; 2] = match (chunk, picks) {
                (Some(chunk), _) => write.waiting_shares(chunk),
                (None, Some(picks)) => write.waiting_shares(&JobChunk(picks.delivered())),
                (None, None) if kernel.has_concatenations() => {
                    let may_wait = |(cell, _)| Write { bounds: &cell, ..write }.may_wait(memory);
                    [kernel.cells(bounds.clone()).any(may_wait).into(), 0.0]
                }
                (None, None) => [write.may_wait(memory).into(), 0.0],
            };
            let count: usize = port.map.distinct_elements(&port.with_core_axes(bounds));
            for (bytes, share) in pass.entry(port.array).or_default().iter_mut().zip(shares) {
                *bytes = bytes.saturating_add((count as f64 * file.size as f64 * share) as usize);
            }
        };
        match step {
            Step::Pass(_) => passes.push(FxHashMap::default()),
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
    let share: usize = writer_share(&schedule.arrays, budget);
    let add = |sum: Waiting, (array, [bytes, short]): (ArrayId, [usize; 2])| {
        let (written, read_back): (usize, usize) = match files.written(array).and_then(padding_of) {
            Some(padding) => {
                let logged: usize = logged_bytes(short, MEMORY_FOR_PARTS);
                (
                    bytes.saturating_add(logged),
                    logged.saturating_add((bytes as f64 * padding) as usize),
                )
            }
            None => (logged_bytes(bytes, share), logged_bytes(bytes, share)),
        };
        Waiting {
            written: sum.written.saturating_add(written),
            read_back: sum.read_back.saturating_add(read_back),
        }
    };
    passes.into_iter().map(|pass| pass.into_iter().fold(Waiting::default(), add)).collect()
}

/// If a file has chunks, returns how many times as large as its array they are together.
fn padding_of(file: &Operand) -> Option<f64> {
    let along = |(&stride, &len): (&isize, &usize)| {
        let side: usize = file.store.as_deref()?.steps_in_chunk(stride.unsigned_abs())?.max(1);
        Some(len.next_multiple_of(side) as f64 / len.max(1) as f64)
    };
    file.stored_chunk().and(file.strides.iter().zip(&file.shape).map(along).product())
}

/// What a kernel writes to `file` through one port, when it runs on `bounds`.
#[derive(Clone, Copy)]
struct Write<'a> {
    kernel: &'a PlannedKernel,
    port: &'a KernelPort,
    bounds: &'a Bounds,
    file: &'a Operand,
}

impl Write<'_> {
    /// Returns the share of the elements that waits, if the job has chunks like `chunk`, and the share that does so in
    /// parts of stored chunks which have short runs.
    fn waiting_shares(&self, chunk: &JobChunk) -> [f64; 2] {
        let Self { port, bounds, file, .. } = *self;
        let view: Operand = placed(file, &port.map, &port.with_core_axes(bounds));
        let request: Vec<usize> = chunk.request_for(&view);
        let Some(stored) = file.stored_chunk() else {
            return [has_short_runs(&view, &request).into(), 0.0];
        };
        let written: Bounds = port.written_box(bounds);
        let side = |axis: usize| {
            let moving = |&k: &usize| port.map.moves(k) && port.map.steps[k].0 == axis;
            (0..request.len()).filter(moving).map(|k: usize| request[k]).product::<usize>()
        };
        let whole_along = |(axis, range): (usize, &Range<usize>)| {
            share_in_whole_chunks(range, side(axis), stored[axis], file.shape[axis])
        };
        let whole: Vec<f64> = written.iter().enumerate().map(whole_along).collect();
        // The stored chunks fall into kinds, by the axes along which they are cut. Each kind has its share, and the sides of its parts.
        let mut kinds: Vec<(f64, Vec<usize>)> = vec![(1.0, stored.clone())];
        for (axis, &uncut) in whole.iter().enumerate() {
            let both = |(share, sides): (f64, Vec<usize>)| {
                // A cut leaves about half of a side.
                let mut cut: Vec<usize> = sides.clone();
                cut[axis] = side(axis).min(stored[axis] / 2).max(1);
                [(share * uncut, sides), (share * (1.0 - uncut), cut)]
            };
            kinds = kinds.into_iter().flat_map(both).filter(|kind| kind.0 >= RAREST_KIND).collect();
        }
        let is_short = |part: &[usize]| part != stored && is_short_part(part, &stored, file.size);
        let short = kinds.iter().filter(|(_, part)| is_short(part)).map(|(share, _)| share);
        [1.0 - whole.iter().product::<f64>(), short.sum()]
    }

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
            && matches!(kernel.reading(0), Reading::Picked(_) | Reading::OnHost);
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
        has_short_runs(&view, &request)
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

/// Whether requests with these `sides` are put off by a file without chunks.
fn has_short_runs(view: &Operand, sides: &[usize]) -> bool {
    is_short_write(view.gapless_bytes(sides), view.run_and_box_bytes(sides).1)
}

/// Whether a `part` of a `stored` chunk has short runs where it waits. There a run goes through all axes that the part has
/// whole, and then along the longest of the others.
fn is_short_part(part: &[usize], stored: &[usize], size: usize) -> bool {
    let (whole, cut): (Vec<_>, Vec<_>) =
        part.iter().zip(stored).partition(|(part, all)| part == all);
    let longest: usize = cut.iter().map(|&(&side, _)| side).max().unwrap_or(1);
    let run: usize = whole.iter().map(|&(&side, _)| side).product::<usize>() * longest * size;
    is_short_write(run, part.iter().product::<usize>() * size)
}

/// Returns the share of `range` that lies in stored chunks which one request has whole. Along this axis, the requests
/// have `side` steps from the start of the range, the chunks have `stored` steps, and the array has `len`.
fn share_in_whole_chunks(range: &Range<usize>, side: usize, stored: usize, len: usize) -> f64 {
    let (mut whole, mut all): (usize, usize) = (0, 0);
    let starts = (range.start - range.start % stored..range.end).step_by(stored);
    for start in starts.take(SAMPLED_CHUNKS) {
        let end: usize = len.min(start + stored);
        let part: Range<usize> = start.max(range.start)..end.min(range.end);
        let request_at = |index: usize| (index - range.start) / side.max(1);
        if part == (start..end) && request_at(start) == request_at(end - 1) {
            whole += part.len();
        }
        all += part.len();
    }
    whole as f64 / all.max(1) as f64
}

//! Gives the files that an evaluation writes long runs, and works out how much must wait in temporary files for that.

use super::array_files::ArrayFiles;
use super::kernel_jobs::cells;
use super::plan::EvalPlan;
use crate::Result;
use crate::backend::cpu::cores;
use crate::chunking::{LEAST_STORED_STREAMS, SMALL_STORED_CHUNK};
use crate::files::{
    MEMORY_FOR_PARTS, PickLayout, cache_share, is_short_write, logged_bytes, with_long_writes,
};
use crate::fuse::{ArrayId, KernelKind, KernelPort, PlannedArray, PlannedKernel, Storage};
use crate::graph::{Bounds, placed};
use crate::job::{Operand, Store};
use crate::schedule::{Step, is_written_to_file, pick_layout};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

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

/// The chunk of each cell of a step. There is none for a cell that writes no file, that has unlike jobs which do, or whose
/// operation cannot be run dry.
pub(super) type CellChunks = Rc<[Option<JobChunk>]>;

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

/// What waits on its way to one file, in bytes or as a share of what is written.
#[derive(Clone, Copy, Default)]
struct Delayed {
    elements: f64,
    /// The same elements, with the padding of their stored chunks.
    padded: f64,
    /// Those of the elements that are short runs even in the place where their stored chunks wait.
    short: f64,
}

/// Returns what waits while each pass writes: short runs, and parts of stored chunks. `chunks` has an entry for each
/// step. A cell without a chunk is taken to choose the worst one within `memory`.
pub(super) fn waiting_bytes(
    plan: &EvalPlan,
    targets: &[Operand],
    chunks: &[CellChunks],
    memory: usize,
) -> Vec<Waiting> {
    let (schedule, budget) = (&plan.schedule, plan.limits.budget);
    let files: ArrayFiles = ArrayFiles::new(schedule, targets);
    let mut passes: Vec<FxHashMap<ArrayId, Delayed>> = Vec::new();
    for (step, chunks) in schedule.steps.iter().zip(chunks) {
        let mut add = |kernel: &PlannedKernel, bounds: &Bounds, chunk: &Option<JobChunk>| {
            for port in &kernel.outputs {
                let Some((file, pass)) = files.written(port.array).zip(passes.last_mut()) else {
                    continue;
                };
                let first_file: Option<&Operand> =
                    kernel.inputs.first().and_then(|input: &KernelPort| files.of(input.array));
                let write: Write<'_> = Write { kernel, port, bounds, file };
                let picks: Option<PickLayout> =
                    first_file.and_then(|source| pick_layout(kernel, source, bounds, budget));
                let shares: Delayed = match (chunk, picks) {
                    (Some(chunk), _) => write.waiting_shares(chunk),
                    (None, Some(picks)) => write.waiting_shares(&JobChunk(picks.delivered())),
                    (None, None) if write.may_wait(memory) => {
                        Delayed { elements: 1.0, padded: padding_of(file), short: 0.0 }
                    }
                    (None, None) => continue,
                };
                let count: usize = port.map.distinct_elements(&port.with_core_axes(bounds));
                let (sum, bytes): (&mut Delayed, f64) =
                    (pass.entry(port.array).or_default(), count as f64 * file.size as f64);
                sum.elements += shares.elements * bytes;
                sum.padded += shares.padded * bytes;
                sum.short += shares.short * bytes;
            }
        };
        match step {
            Step::Pass(_) => passes.push(FxHashMap::default()),
            Step::Run(number, bounds) => {
                let cells = cells(plan, &schedule.kernels[*number], bounds).zip(chunks.iter());
                cells.for_each(|((cell, kernel), chunk)| add(&kernel, &cell, chunk));
            }
            Step::Spill { from, to, bounds } => {
                add(&PlannedKernel::copying(*from, *to, &schedule.arrays[*to]), bounds, &chunks[0])
            }
            _ => {}
        }
    }
    let share: usize = writer_share(&schedule.arrays, budget);
    let add = |sum: Waiting, (array, Delayed { elements, padded, short }): (ArrayId, Delayed)| {
        // The parts of stored chunks wait in a file of their own, and only their short runs go through a log.
        let (logged, written, read_back): (usize, f64, f64) =
            match files.written(array).and_then(Operand::stored_chunk) {
                Some(_) => (logged_bytes(short as usize, MEMORY_FOR_PARTS), elements, padded),
                None => (logged_bytes(elements as usize, share), 0.0, 0.0),
            };
        Waiting {
            written: sum.written.saturating_add(logged).saturating_add(written as usize),
            read_back: sum.read_back.saturating_add(logged).saturating_add(read_back as usize),
        }
    };
    passes.into_iter().map(|pass| pass.into_iter().fold(Waiting::default(), add)).collect()
}

/// Returns the length of a file's chunks along each axis, if it has chunks. It may exceed the array's.
fn padded_chunk(file: &Operand) -> Option<Vec<usize>> {
    let along = |&stride: &isize| {
        Some(file.store.as_deref()?.steps_in_chunk(stride.unsigned_abs())?.max(1))
    };
    file.stored_chunk().and(file.strides.iter().map(along).collect())
}

/// Returns how many times as large as its array a file's chunks are together.
fn padding_of(file: &Operand) -> f64 {
    let along =
        |(side, &len): (usize, &usize)| len.next_multiple_of(side) as f64 / len.max(1) as f64;
    padded_chunk(file).into_iter().flatten().zip(&file.shape).map(along).product()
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
    /// Returns the shares of the elements that wait, if the job has chunks like `chunk`.
    fn waiting_shares(&self, chunk: &JobChunk) -> Delayed {
        let Self { port, bounds, file, .. } = *self;
        let view: Operand = placed(file, &port.map, &port.with_core_axes(bounds));
        let request: Vec<usize> = chunk.request_for(&view);
        let Some((stored, padded)) = file.stored_chunk().zip(padded_chunk(file)) else {
            return Delayed {
                elements: has_short_runs(&view, &request).into(),
                ..Delayed::default()
            };
        };
        let written: Bounds = port.written_box(bounds);
        let side = |axis: usize| {
            let moving = |&k: &usize| port.map.moves(k) && port.map.steps[k].0 == axis;
            (0..request.len()).filter(moving).map(|k: usize| request[k]).product::<usize>()
        };
        let along = |(axis, range): (usize, &Range<usize>)| {
            AxisShares::new(range, side(axis), padded[axis], file.shape[axis])
        };
        let axes: Vec<AxisShares> = written.iter().enumerate().map(along).collect();
        // The stored chunks fall into kinds, by the axes along which they are cut. Each kind has its share, and the sides of its parts.
        let mut kinds: Vec<(f64, Vec<usize>)> = vec![(1.0, stored.clone())];
        for (axis, &AxisShares { uncut, .. }) in axes.iter().enumerate() {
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
        let in_box = |share: fn(&AxisShares) -> f64| axes.iter().map(share).product::<f64>();
        Delayed {
            elements: 1.0 - in_box(|axis| axis.uncut),
            padded: in_box(|axis| axis.padded) - in_box(|axis| axis.padded_uncut),
            short: short.sum(),
        }
    }

    fn may_wait(&self, memory: usize) -> bool {
        let Self { kernel, port, bounds, file } = *self;
        let view: Operand = placed(file, &port.map, &port.with_core_axes(bounds));
        if view.shape.contains(&0) {
            return false;
        }
        // A stream may hold an array twice, as it is staged and as it is computed.
        let in_chunk: usize =
            memory / cores().max(LEAST_STORED_STREAMS) / (2 * kernel.ports().count());
        let is_call: bool = matches!(kernel.kind, KernelKind::Call { .. });
        let takes_rows: bool =
            is_call && !kernel.inputs.is_empty() && kernel.reading(0).picking().is_some();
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
        let request: Vec<usize> = view.grown(least, in_chunk.min(SMALL_STORED_CHUNK));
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

/// How the requests for a range meet the stored chunks along one axis. Each field is a share of the range.
struct AxisShares {
    /// What lies in stored chunks that one request has whole.
    uncut: f64,
    /// The whole range, and its uncut part, if each element also stands for its share of its chunk's padding.
    padded: f64,
    padded_uncut: f64,
}

impl AxisShares {
    /// The requests have `side` steps from the start of `range`, the chunks have `stored` steps, and the array has `len`.
    fn new(range: &Range<usize>, side: usize, stored: usize, len: usize) -> Self {
        let [mut all, mut uncut, mut padded, mut padded_uncut]: [f64; 4] = [0.0; 4];
        let starts = (range.start - range.start % stored..range.end).step_by(stored);
        for start in starts.take(SAMPLED_CHUNKS) {
            let end: usize = len.min(start + stored);
            let part: Range<usize> = start.max(range.start)..end.min(range.end);
            let steps: f64 = part.len() as f64;
            let with_padding: f64 = steps * stored as f64 / (end - start) as f64;
            let request_at = |index: usize| (index - range.start) / side.max(1);
            if part == (start..end) && request_at(start) == request_at(end - 1) {
                (uncut, padded_uncut) = (uncut + steps, padded_uncut + with_padding);
            }
            (all, padded) = (all + steps, padded + with_padding);
        }
        let share = |steps: f64| steps / all.max(1.0);
        Self { uncut: share(uncut), padded: share(padded), padded_uncut: share(padded_uncut) }
    }
}

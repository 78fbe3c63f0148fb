//! Works out what each pass reads of each file, and puts a cache before the files that need one.

use super::walk::{Visits, Walk};
use crate::files::{Demand, cached};
use crate::fuse::{ArrayId, KernelKind, KernelPort, PlannedKernel, Storage};
use crate::graph::{Bounds, IndexMap, Reading, elements, placed, whole};
use crate::job::{Job, Location, Operand, Port};
use crate::schedule::{Schedule, Step};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// The bytes that the caches of one pass hold in all: half of the budget, within these bounds.
const CACHE_BYTES: RangeInclusive<usize> = 8 << 20..=512 << 20;

/// A source array, and the number of one of its parts.
pub(super) type PartId = (ArrayId, usize);

/// What one pass reads of one array in a file.
pub(super) struct FileRead {
    demand: Demand,
    /// The bytes that its cache may hold, or `None` if it needs no cache.
    capacity: Option<usize>,
    /// Whether the pass goes across the array's chunks, so that it will come back to each.
    is_crossed: bool,
    /// The bytes that are read, once decoded.
    pub bytes: usize,
    /// Whether `bytes` is only a bound, because the pass cannot tell beforehand what it will read.
    pub is_bound: bool,
    /// About how many bytes of chunks must be kept at once, in memory or in a temporary file.
    pub unfinished: usize,
    /// The most bytes that wait in a temporary file.
    pub spilled: usize,
}

impl FileRead {
    /// `share` is the memory for the array's cache.
    fn new(source: &Operand, walks: &[Walk], share: usize) -> Self {
        let visits: Visits = walks.iter().map(Walk::visits).max().expect("the array is read");
        let demand: Demand =
            Demand::new(source, walks.iter().map(Walk::view).collect(), visits == Visits::Once);
        if source.stored_chunk().is_none() && !walks.iter().any(|walk| walk.has_short_runs(source))
        {
            let each = walks.iter().map(|walk: &Walk| walk.elements.saturating_mul(source.size));
            let bytes: usize = each.fold(0, usize::saturating_add);
            return Self {
                demand,
                capacity: None,
                is_crossed: false,
                bytes,
                is_bound: false,
                unfinished: 0,
                spilled: 0,
            };
        }
        let unfinished: usize =
            walks.iter().map(|walk: &Walk| walk.unfinished_bytes(&demand)).max().unwrap_or(0);
        let (wanted, is_bound): (usize, bool) =
            (demand.bytes_of(&demand.region), visits == Visits::Unknown);
        let is_crossed: bool = unfinished > share / 2;
        let times: usize = if is_bound && wanted > share && !is_crossed { 2 } else { 1 };
        let spilled: usize = if wanted > share && (is_crossed || is_bound) { wanted } else { 0 };
        let bytes: usize = demand.touched_bytes().saturating_mul(times);
        Self { demand, capacity: Some(share), is_crossed, bytes, is_bound, unfinished, spilled }
    }

    /// Returns the operand through which the pass should read the array.
    pub fn into_operand(self) -> Operand {
        let Some(capacity) = self.capacity else { return self.demand.source };
        let operand: Operand = cached(self.demand, capacity);
        if self.is_crossed {
            operand.store.iter().for_each(|cache| cache.expect_scattered_reads());
        }
        operand
    }
}

/// Returns the memory for each cache of a pass that reads so many `files`.
fn cache_share(budget: Option<usize>, files: usize) -> usize {
    let half: usize = budget.map_or(usize::MAX, |budget: usize| budget / 2);
    half.clamp(*CACHE_BYTES.start(), *CACHE_BYTES.end()) / files.max(1)
}

/// Returns the leader among the files that a kernel or a job writes and reads.
fn leader_of(
    outputs: impl Iterator<Item = Operand>,
    inputs: impl Iterator<Item = Operand>,
) -> Option<Operand> {
    outputs.chain(inputs.filter(|input: &Operand| input.stored_chunk().is_some())).next()
}

/// The walks of one pass, by their files, and then by the kernel and its input. A load has no kernel.
type Walks = BTreeMap<PartId, BTreeMap<Option<(usize, usize)>, Walk>>;

/// Returns what each pass of `schedule` reads from files. The list is empty if no source is in a file.
pub(super) fn file_reads(
    schedule: &Schedule,
    targets: &[Operand],
    budget: Option<usize>,
) -> Vec<Vec<(PartId, FileRead)>> {
    if schedule.arrays.iter().all(|array| array.stores().next().is_none()) {
        return Vec::new();
    }
    let mut passes: Vec<Walks> = Vec::new();
    let mut is_loaded: Vec<bool> = vec![false; schedule.arrays.len()];
    for step in &schedule.steps {
        match (step, passes.last_mut()) {
            (Step::Pass(_), _) => passes.push(Walks::new()),
            (&Step::Free(array), _) => is_loaded[array] = false,
            (Step::Load(array, bounds), Some(walks)) => {
                is_loaded[*array] = true;
                add_load(schedule, *array, bounds, walks);
            }
            (Step::Run(number, bounds), Some(walks)) => {
                let file_of = |port: &KernelPort| {
                    match schedule.arrays[port.array].storage {
                        Storage::Result { number, .. } => targets.get(number),
                        _ => schedule.arrays[port.array]
                            .parts()
                            .next()
                            .filter(|_| !is_loaded[port.array]),
                    }
                    .filter(|operand: &&Operand| operand.store.is_some())
                };
                add_run((*number, &schedule.kernels[*number]), bounds, file_of, walks);
            }
            _ => {}
        }
    }
    let reads = |pass: Walks| {
        let share: usize = cache_share(budget, pass.len());
        let read = |((array, part), walks): (PartId, BTreeMap<_, Walk>)| {
            let source: &Operand = schedule.arrays[array].parts().nth(part).expect("it was read");
            ((array, part), FileRead::new(source, &Vec::from_iter(walks.into_values()), share))
        };
        pass.into_iter().map(read).collect()
    };
    passes.into_iter().map(reads).collect()
}

fn add_load(schedule: &Schedule, array: ArrayId, bounds: &Bounds, walks: &mut Walks) {
    let parts = schedule.arrays[array].source().into_iter().flat_map(|source| &source.parts);
    for (part, (rows, source)) in parts.enumerate().filter(|(_, part)| part.1.store.is_some()) {
        let mut bounds: Bounds = bounds.clone();
        if let Some(range) = bounds.first_mut() {
            *range = range.start.max(rows.start)..range.end.min(rows.end);
        }
        if let count @ 1.. = elements(&bounds) {
            let all: IndexMap = IndexMap::identity(&source.shape);
            let new = || Walk::new(all.clone(), &placed(source, &all, &bounds), None, &[]);
            let walk: &mut Walk =
                walks.entry((array, part)).or_default().entry(None).or_insert_with(new);
            walk.add_step(bounds, count);
        }
    }
}

/// `file_of` gives a port's array if the kernel finds that in a file.
fn add_run<'a>(
    (number, kernel): (usize, &PlannedKernel),
    bounds: &Bounds,
    file_of: impl Fn(&KernelPort) -> Option<&'a Operand>,
    walks: &mut Walks,
) {
    for (input, port) in kernel.inputs.iter().enumerate() {
        let Some((source, used)) = file_of(port).zip(port.used_within(bounds)) else { continue };
        let reach: Bounds = kernel.reach(port, &used);
        if elements(&reach) == 0 {
            continue;
        }
        let new = || {
            let in_domain = |other: &KernelPort| {
                let file: &Operand = file_of(other).filter(|_| other.role.follows_chunks())?;
                Some(placed(
                    file,
                    &other.map,
                    &other.with_core_axes(&reach[..reach.len().min(used.len())]),
                ))
            };
            let leader: Option<Operand> = leader_of(
                kernel.outputs.iter().filter_map(in_domain),
                kernel.inputs.iter().filter_map(in_domain),
            );
            let view: Operand = placed(source, &port.map, &reach).used_as(port.role.clone());
            let is_whole =
                |&axis: &usize| port.role.follows_chunks() && kernel.has_whole_lanes_along(axis);
            let whole_axes: Vec<usize> = (0..used.len()).filter(is_whole).collect();
            let mut walk: Walk = match kernel.reading(input) {
                Reading::Picked => Walk::picking(port.map.clone(), &view),
                _ => Walk::new(port.map.clone(), &view, leader.as_ref(), &whole_axes),
            };
            walk.is_by_operation = matches!(kernel.kind, KernelKind::Call { .. });
            walk
        };
        let of_file = walks.entry((port.array, 0)).or_default();
        let walk: &mut Walk = of_file.entry(Some((number, input))).or_insert_with(new);
        walk.add_step(reach, kernel.elements_read(input, bounds));
    }
}

/// Calls `run` with a job that is no part of an evaluation, while its inputs in files have their caches.
pub(super) fn with_caches<T>(
    job: &mut Job<'_>,
    budget: Option<usize>,
    run: impl FnOnce(&Job<'_>) -> T,
) -> T {
    if !job.has_store() || job.domain.contains(&0) {
        return run(job);
    }
    let is_file = |port: &Port| port.store().is_some() && port.role.follows_chunks();
    let (outputs, inputs): (Vec<usize>, Vec<usize>) = (0..job.ports.len())
        .filter(|&port: &usize| is_file(&job.ports[port]))
        .partition(|&port: &usize| job.ports[port].writes);
    let operand = |&port: &usize| job.ports[port].operand(&job.domain);
    let leader: Option<Operand> =
        leader_of(outputs.iter().map(operand), inputs.iter().map(operand));

    let mut uncached: Vec<(usize, Port)> = Vec::new();
    for &number in &inputs {
        let port: &mut Port = &mut job.ports[number];
        let view: Operand = port.operand(&job.domain).used_as(port.role.clone());
        let distinct = |(&len, &stride): (&usize, &isize)| if stride == 0 { 1 } else { len };
        let shape: Vec<usize> = view.shape.iter().zip(&view.strides).map(distinct).collect();
        let map: IndexMap =
            IndexMap::broadcasting(&shape, &job.domain).expect("only repeats were left out");
        let mut walk: Walk = Walk::new(map, &view, leader.as_ref(), &[]);
        walk.add_step(whole(&job.domain), shape.iter().product());
        let share: usize = cache_share(budget, inputs.len());
        let Operand { address, strides, store, .. } =
            FileRead::new(&Operand { shape, ..view }, &[walk], share).into_operand();
        let location: Location = Location::Stored(store.expect("a cache is a store"));
        let with_cache: Port =
            Port { address, strides, location, role: port.role.clone(), ..*port };
        uncached.push((number, std::mem::replace(port, with_cache)));
    }
    let result: T = run(job);
    uncached.into_iter().for_each(|(number, port): (usize, Port)| job.ports[number] = port);
    result
}

//! Works out what each pass reads of each file, and puts a cache before the files that need one.

use super::file_writes::written_files;
use super::walk::{JobChunk, Visits, Walk};
use crate::chunking::resident_bytes;
use crate::files::{Demand, PickTraffic, cache_share, cached};
use crate::fuse::{ArrayId, KernelKind, KernelPort, PlannedArray, PlannedKernel};
use crate::graph::{Bounds, IndexMap, Picking, elements, placed, whole};
use crate::job::{Job, Location, Operand, Port, Store};
use crate::schedule::{Schedule, Step, pick_traffic, picking_of};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

/// A file without chunks gets a cache if the pass would otherwise read it more than so many times.
const MOST_READS: usize = 2;
/// A stencil gets one once its halos add one part in so many, since its jobs may choose thinner chunks than expected.
const HALO_IN_FILE: usize = 4;

/// A source array, and the number of one of its parts.
pub(super) type PartId = (ArrayId, usize);

/// What one pass reads of one array in a file.
pub(super) struct FileRead {
    demand: Demand,
    /// The bytes that its cache may hold, or `None` if it needs no cache.
    capacity: Option<usize>,
    /// Whether the demand is for the one view that the pass has of the array, and not for the array itself.
    is_of_view: bool,
    /// Whether the pass goes across the array's chunks, so that it will come back to each.
    is_crossed: bool,
    /// About how many bytes of chunks must be kept at once, in memory or in a temporary file.
    pub unfinished: usize,
    pub traffic: Traffic,
}

/// The bytes that one pass moves to read one array in a file.
#[derive(Clone, Copy, Default)]
pub(super) struct Traffic {
    /// The bytes that are read of the array, once decoded.
    pub read: usize,
    /// Whether `read` is only an estimate, because the pass cannot tell beforehand what it will read.
    pub is_estimate: bool,
    /// The bytes that are written to temporary files, to be reordered there.
    pub reordered: usize,
    /// The bytes that are read from those.
    pub read_back: usize,
}

impl FileRead {
    /// The pass reads so many `files`, whose caches share their part of the budget. If the cache has been `chosen`
    /// already, only the traffic is worked out anew.
    fn new(
        source: &Operand,
        walks: &[Walk],
        (budget, files): (Option<usize>, usize),
        chosen: Option<&Self>,
    ) -> Self {
        if let [walk] = walks
            && let Some((walk, view)) = walk.through_own_array(source)
        {
            return Self { is_of_view: true, ..Self::new(&view, &[walk], (budget, files), chosen) };
        }
        let share: usize = cache_share(budget, files);
        let visits: Visits = walks.iter().map(Walk::visits).max().expect("the array is read");
        let demand: Demand =
            Demand::new(source, walks.iter().map(Walk::view).collect(), visits == Visits::Once);
        let (touched, by_each): (usize, usize) = demand.touched_bytes();
        // A chunk that several views share stays until the last of them has come to it.
        let apart =
            walks.iter().skip(1).map(|walk: &Walk| walk.bytes_apart(&walks[0], source.size));
        // The parts of a mask follow each other through the array, so each shares chunks only with the next.
        let follow: bool = walks.iter().all(|walk: &Walk| walk.picking == Some(Picking::Rising));
        let shared: usize =
            if follow { 0 } else { apart.max().unwrap_or(0).min(by_each - touched) };
        let in_layers = walks.iter().map(|walk: &Walk| walk.unfinished_bytes(&demand));
        let in_layers: usize = in_layers.max().unwrap_or(0);
        let unfinished: usize = in_layers.max(shared);
        let is_crossed: bool = chosen.map_or(unfinished > share / 2, |read| read.is_crossed);
        let traffic: Traffic = Traffic {
            is_estimate: visits == Visits::Unknown,
            ..cached_traffic(&demand, walks, share, [in_layers, shared], is_crossed)
        };
        let with_cache: Self = Self {
            demand,
            capacity: Some(share),
            is_of_view: false,
            is_crossed,
            unfinished,
            traffic,
        };
        if let [Walk { picking: Some(Picking::Runs(runs)), .. }] = *walks {
            return Self { demand: with_cache.demand.in_runs(runs, share), ..with_cache };
        }
        let has_cache: Option<bool> = chosen.map(|read: &Self| read.capacity.is_some());
        let has_short_runs = || walks.iter().any(|walk: &Walk| walk.has_short_runs(source));
        if has_cache.unwrap_or_else(|| source.stored_chunk().is_some() || has_short_runs()) {
            return with_cache;
        }

        let read: usize = sum_over(walks, |walk: &Walk| walk.uncached_bytes(source));
        let is_estimate: bool = walks.iter().any(|walk: &Walk| walk.picked.is_some());
        // A cache saves nothing if it must spill what it keeps, since that too is read again.
        let starts_again = |walk: &Walk| walk.goes_round(source.size, share);
        let wanted: usize = with_cache.demand.bytes_of(&with_cache.demand.region);
        let fits: bool = touched.min(wanted) <= share
            || !(is_crossed || is_estimate || walks.iter().any(starts_again));
        let most: usize = match walks.iter().any(Walk::has_halo) {
            true => touched.saturating_add(touched / HALO_IN_FILE),
            false => touched.saturating_mul(MOST_READS),
        };
        // A job holds a small broadcast array itself. A larger one is left where bands do not suit the other files.
        let is_repeated: bool = touched <= share
            && walks.iter().any(|walk: &Walk| walk.repeated_bytes > resident_bytes(budget));
        if has_cache.is_none() && (is_repeated || (fits && read > most)) {
            return with_cache;
        }
        let in_buckets: usize = bytes_in_buckets(walks);
        let traffic: Traffic =
            Traffic { read, is_estimate, reordered: in_buckets, read_back: in_buckets };
        Self { capacity: None, unfinished: 0, traffic, ..with_cache }
    }

    /// Returns the cache through which the pass should read the array, if it needs one. `file` is the store of
    /// a spilled array, which did not exist when the pass was planned.
    pub fn cache(&self, file: Option<&Arc<dyn Store>>) -> Option<Cache> {
        let (capacity, mut demand): (usize, Demand) = (self.capacity?, self.demand.clone());
        demand.source.store = demand.source.store.or(file.cloned());
        let operand: Operand = cached(demand, capacity);
        if self.is_crossed {
            operand.store.iter().for_each(|cache| cache.expect_scattered_reads());
        }
        Some(if self.is_of_view { Cache::OfView(operand) } else { Cache::OfArray(operand) })
    }
}

fn sum_over(walks: &[Walk], bytes: impl Fn(&Walk) -> usize) -> usize {
    walks.iter().map(bytes).fold(0, usize::saturating_add)
}

/// Returns the bytes that distributing the walks' picks takes through temporary files.
fn bytes_in_buckets(walks: &[Walk]) -> usize {
    sum_over(walks, |walk: &Walk| walk.picked.map_or(0, |picked: PickTraffic| picked.spilled))
}

/// Returns the traffic of `walks` that go through a cache of `capacity`. It must keep `in_layers` bytes of chunks that
/// requests cut through, and `shared` bytes until another view comes to them. Unless the cache knows that it
/// `is_crossed`, or knows the demand exactly, it drops a chunk before it ever spills that.
fn cached_traffic(
    demand: &Demand,
    walks: &[Walk],
    capacity: usize,
    [in_layers, shared]: [usize; 2],
    is_crossed: bool,
) -> Traffic {
    let (size, wanted): (usize, usize) = (demand.source.size, demand.bytes_of(&demand.region));
    let requested: usize = sum_over(walks, |walk: &Walk| {
        walk.picked.map_or(walk.elements.saturating_mul(size), |picked: PickTraffic| picked.read)
    });
    let (mut touched, _): (usize, usize) = demand.touched_bytes();
    let mut decoded: usize = demand.decoded_bytes();
    if walks.iter().all(|walk: &Walk| walk.picked.is_some()) && requested < touched {
        (touched, decoded) = (requested, requested);
    }
    let is_scattered = |walk: &Walk| walk.picked.is_some_and(|picked| picked.comes_back);
    let goes_round = |walk: &Walk| walk.goes_round(size, capacity);
    let kept: usize = wanted.min(touched);
    // If one request begins half a cache of chunks, they are spilled in blocks without waiting for the cache to fill.
    let needs_blocks = |walk: &Walk| walk.covered_bytes(demand).min(in_layers) > capacity / 2;
    let overflows: bool = in_layers > capacity
        || walks
            .iter()
            .any(|walk: &Walk| needs_blocks(walk) || walk.left_by_step(demand) > capacity);
    let (read, reordered, read_back): (usize, usize, usize) = match wanted > capacity {
        true if overflows && (is_crossed || demand.is_exact) => (decoded, kept, requested),
        // The first reader of a chunk finds it in memory.
        true if shared > capacity / 2 || walks.iter().any(is_scattered) => {
            (decoded, kept, requested.saturating_sub(kept))
        }
        // Such a cache never learns that a chunk is finished.
        true if is_crossed && !demand.is_exact => (decoded, kept, requested),
        true if overflows => (decoded.saturating_mul(2), kept, requested),
        // The first round drops each chunk, the second spills it, and the others read it back.
        true if walks.iter().any(goes_round) => {
            (decoded.saturating_mul(2), kept, requested.saturating_sub(kept.saturating_mul(2)))
        }
        _ => (decoded, 0, 0),
    };
    let in_buckets: usize = bytes_in_buckets(walks);
    Traffic {
        read,
        is_estimate: false,
        reordered: reordered.saturating_add(in_buckets),
        read_back: read_back.saturating_add(in_buckets),
    }
}

/// An operand that reads a file through a cache.
pub(super) enum Cache {
    OfArray(Operand),
    /// The operand has the axes of the one view that the pass has of the array.
    OfView(Operand),
}

/// Returns the leader among the files that a kernel or a job writes and reads.
fn leader_of(
    outputs: impl Iterator<Item = Operand>,
    inputs: impl Iterator<Item = Operand>,
) -> Option<Operand> {
    let in_chunks = inputs.filter(|input: &Operand| input.stored_chunk().is_some());
    outputs.chain(in_chunks.min_by_key(Operand::is_broadcast)).next()
}

/// The walks of one pass, by their files, and then by the kernel and its input. A load has no kernel.
type Walks = BTreeMap<PartId, BTreeMap<Option<(usize, usize)>, Walk>>;

/// Returns what each pass of `schedule` reads from files. The list is empty if no source is in a file, and nothing is spilled.
pub(super) fn file_reads(
    schedule: &Schedule,
    targets: &[Operand],
    budget: Option<usize>,
) -> Vec<Vec<(PartId, FileRead)>> {
    with_chunks(schedule, targets, budget, &[], &[])
}

/// As `file_reads`, whose `chosen` caches stay as they are. The traffic is that of jobs with these `chunks`, one for each step.
pub(super) fn with_chunks(
    schedule: &Schedule,
    targets: &[Operand],
    budget: Option<usize>,
    chosen: &[Vec<(PartId, FileRead)>],
    chunks: &[Option<Rc<JobChunk>>],
) -> Vec<Vec<(PartId, FileRead)>> {
    if schedule.arrays.iter().all(|array: &PlannedArray| !array.is_in_store()) {
        return Vec::new();
    }
    let written: FxHashMap<ArrayId, Operand> = written_files(schedule, targets);
    let file_of = |(array, part): PartId| match schedule.arrays[array].parts().nth(part) {
        Some(source) => source.store.is_some().then_some(source),
        None => written.get(&array),
    };
    let mut passes: Vec<Walks> = Vec::new();
    let mut is_loaded: Vec<bool> = vec![false; schedule.arrays.len()];
    for (position, step) in schedule.steps.iter().enumerate() {
        let chunk: Option<&JobChunk> = chunks.get(position).and_then(Option::as_deref);
        match (step, passes.last_mut()) {
            (Step::Pass(_), _) => passes.push(Walks::new()),
            (&Step::Free(array), _) => is_loaded[array] = false,
            (Step::Load(array, bounds), Some(walks)) => {
                is_loaded[*array] = true;
                add_load(
                    (*array, &schedule.arrays[*array]),
                    (bounds, chunk),
                    written.get(array),
                    walks,
                );
            }
            (Step::Run(number, bounds), Some(walks)) => {
                let source_of =
                    |port: &KernelPort| file_of((port.array, 0)).filter(|_| !is_loaded[port.array]);
                add_run(
                    (*number, &schedule.kernels[*number]),
                    (bounds, chunk),
                    (source_of, &written),
                    budget,
                    walks,
                );
            }
            _ => {}
        }
    }
    let reads = |(number, pass): (usize, Walks)| {
        let caches: (Option<usize>, usize) = (budget, pass.len());
        let mut chosen = chosen.get(number).into_iter().flatten().map(|(_, read)| read);
        let read = |(part, walks): (PartId, BTreeMap<_, Walk>)| {
            let source: &Operand = file_of(part).expect("it was read");
            let walks: Vec<Walk> = walks.into_values().collect();
            (part, FileRead::new(source, &walks, caches, chosen.next()))
        };
        pass.into_iter().map(read).collect()
    };
    passes.into_iter().enumerate().map(reads).collect()
}

/// Returns the walk through `file` of a kernel's input or of the loads, which `new` starts if there is none.
fn find_or_add(
    walks: &mut Walks,
    file: PartId,
    reader: Option<(usize, usize)>,
    new: impl FnOnce() -> Walk,
) -> &mut Walk {
    let of_file: &mut BTreeMap<_, Walk> = walks.entry(file).or_default();
    if !of_file.contains_key(&reader) {
        let mut walk: Walk = new();
        walk.read_before =
            of_file.values().map(|other: &Walk| other.elements).fold(0, usize::saturating_add);
        of_file.insert(reader, walk);
    }
    of_file.get_mut(&reader).expect("the walk has been added")
}

/// `spilled` is the array's file if it is spilled.
fn add_load(
    (array, planned): (ArrayId, &PlannedArray),
    (bounds, chunk): (&Bounds, Option<&JobChunk>),
    spilled: Option<&Operand>,
    walks: &mut Walks,
) {
    let parts = planned.source().into_iter().flat_map(|source| &source.parts).enumerate();
    let in_files = parts.filter(|(_, (_, source))| source.store.is_some());
    let files = in_files.map(|(part, (rows, source))| (part, rows.clone(), source));
    for (part, rows, source) in files.chain(spilled.map(|file: &Operand| (0, 0..usize::MAX, file)))
    {
        let mut bounds: Bounds = bounds.clone();
        if let Some(range) = bounds.first_mut() {
            *range = range.start.max(rows.start)..range.end.min(rows.end);
        }
        if let count @ 1.. = elements(&bounds) {
            let all: IndexMap = IndexMap::identity(&source.shape);
            let new = || {
                let view: Operand = placed(source, &all, &bounds);
                let mut walk: Walk = Walk::new(all.clone(), &view, None, &[]);
                if let Some(chunk) = chunk {
                    walk.follow(chunk, 0, &view);
                }
                walk
            };
            find_or_add(walks, (array, part), None, new).add_step(bounds, count);
        }
    }
}

/// `source_of` gives a port's array if the kernel reads that from a file.
fn add_run<'a>(
    (number, kernel): (usize, &PlannedKernel),
    (bounds, chunk): (&Bounds, Option<&JobChunk>),
    (source_of, written): (
        impl Fn(&KernelPort) -> Option<&'a Operand>,
        &FxHashMap<ArrayId, Operand>,
    ),
    budget: Option<usize>,
    walks: &mut Walks,
) {
    let picked: Option<PickTraffic> = (kernel.inputs.first().and_then(&source_of))
        .and_then(|file: &Operand| pick_traffic(kernel, file, bounds, budget));
    for (input, port) in kernel.inputs.iter().enumerate() {
        let Some((source, used)) = source_of(port).zip(port.used_within(bounds)) else { continue };
        let reach: Bounds = kernel.reach(port, &used);
        if elements(&reach) == 0 {
            continue;
        }
        let new = || {
            let in_domain = |other: &KernelPort, file: Option<&Operand>| {
                let file: &Operand = file.filter(|_| other.role.follows_chunks())?;
                Some(placed(
                    file,
                    &other.map,
                    &other.with_core_axes(&reach[..reach.len().min(used.len())]),
                ))
            };
            let leader: Option<Operand> = leader_of(
                kernel.outputs.iter().filter_map(|port| in_domain(port, written.get(&port.array))),
                kernel.inputs.iter().filter_map(|port| in_domain(port, source_of(port))),
            );
            let view: Operand = placed(source, &port.map, &reach).used_as(port.role.clone());
            let is_whole = |&axis: &usize| {
                port.role.follows_chunks()
                    && (axis >= used.len() || kernel.has_whole_lanes_along(axis))
            };
            let whole_axes: Vec<usize> = (0..reach.len()).filter(is_whole).collect();
            let start = if matches!(kernel.kind, KernelKind::Call { .. }) {
                Walk::of_operation
            } else {
                Walk::new
            };
            let mut walk: Walk = start(port.map.clone(), &view, leader.as_ref(), &whole_axes);
            if let Some(chunk) = chunk.filter(|_| port.role.follows_chunks()) {
                walk.follow(chunk, input, &view);
            }
            walk.picking = picking_of(kernel, input);
            walk.kernel = port.region.is_none().then_some(number);
            walk
        };
        let walk: &mut Walk = find_or_add(walks, (port.array, 0), Some((number, input)), new);
        let times: usize = picked.filter(|_| input > 0).map_or(1, |picked| picked.reads_of_indices);
        let count: usize = kernel.elements_read(input, bounds).saturating_mul(times);
        match chunk {
            Some(chunk) => walk.add_job(reach, count, chunk, input),
            None => walk.add_step(reach, count),
        }
        picked.into_iter().filter(|_| input == 0).for_each(|picked| walk.add_picks(picked));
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
        let read: FileRead =
            FileRead::new(&Operand { shape, ..view }, &[walk], (budget, inputs.len()), None);
        let Some(Cache::OfArray(Operand { address, strides, store, .. })) = read.cache(None) else {
            continue;
        };
        let location: Location = Location::Stored(store.expect("a cache is a store"));
        let with_cache: Port =
            Port { address, strides, location, role: port.role.clone(), ..*port };
        uncached.push((number, std::mem::replace(port, with_cache)));
    }
    let result: T = run(job);
    uncached.into_iter().for_each(|(number, port): (usize, Port)| job.ports[number] = port);
    result
}

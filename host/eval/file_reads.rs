//! Puts a cache before each file that a pass would otherwise read badly.

use super::file_walks::{FileWalks, PartId, file_walks, leader_of};
use super::walk::Walk;
use crate::chunking::resident_bytes;
use crate::files::{Demand, TrafficCounter, cache_share, cached};
use crate::graph::{IndexMap, Picking, whole};
use crate::job::{Job, Location, Operand, Port, Store};
use crate::schedule::Schedule;
use std::sync::Arc;

/// A file without chunks gets a cache if the pass would otherwise read it more than so many times.
const MOST_READS: usize = 2;
/// A stencil gets one once its halos add one part in so many, since its jobs may choose thinner chunks than expected.
const HALO_IN_FILE: usize = 4;

/// How one pass reads one array in a file.
pub(super) struct FileRead {
    demand: Demand,
    /// Whether the demand is for the one view that the pass has of the array, and not for the array itself.
    is_of_view: bool,
    /// The bytes that its cache may hold, or `None` if it needs no cache.
    capacity: Option<usize>,
    /// Whether the pass goes across the array's chunks, so that it will come back to each.
    is_crossed: bool,
    /// About how many bytes of chunks the cache must keep at once, in memory or in a temporary file.
    pub unfinished: usize,
}

impl FileRead {
    /// The pass reads so many `files`, whose caches share their part of the `budget`.
    pub fn new(file: &FileWalks, budget: Option<usize>, files: usize) -> Self {
        let share: usize = cache_share(budget, files);
        let unfinished: usize = file.unfinished_bytes();
        let is_crossed: bool = unfinished > share / 2;
        let (has_cache, demand): (bool, Demand) = match file.walks[..] {
            [Walk { picking: Some(Picking::Runs(runs)), .. }] => {
                (true, file.demand.clone().in_runs(runs, share))
            }
            _ => (needs_cache(file, budget, share, is_crossed), file.demand.clone()),
        };
        Self {
            demand,
            is_of_view: file.is_of_view,
            capacity: has_cache.then_some(share),
            is_crossed,
            unfinished: if has_cache { unfinished } else { 0 },
        }
    }

    /// Returns the cache through which the pass should read the array, if it needs one. `file` is the store of
    /// a spilled array, which did not exist when the pass was planned.
    pub fn cache(&self, file: Option<&Arc<dyn Store>>) -> Option<Cache> {
        let capacity: usize = self.capacity?;
        Some(self.through(file, |demand: Demand| cached(demand, capacity)))
    }

    pub fn has_cache(&self) -> bool {
        self.capacity.is_some()
    }

    /// As `cache`, but the operand only tells `counter` what it would read, with a cache or without.
    pub fn counted(&self, file: &Operand, counter: &Arc<TrafficCounter>) -> Cache {
        match self.capacity {
            Some(capacity) => {
                self.through(file.store.as_ref(), |demand| counter.cached(demand, capacity))
            }
            None => Cache::OfArray(counter.uncached(file)),
        }
    }

    fn through(
        &self,
        file: Option<&Arc<dyn Store>>,
        cache: impl FnOnce(Demand) -> Operand,
    ) -> Cache {
        let mut demand: Demand = self.demand.clone();
        demand.source.store = demand.source.store.or(file.cloned());
        let operand: Operand = cache(demand);
        if self.is_crossed {
            operand.store.iter().for_each(|cache| cache.expect_scattered_reads());
        }
        if self.is_of_view { Cache::OfView(operand) } else { Cache::OfArray(operand) }
    }
}

/// Whether a cache of `capacity` pays for a file.
fn needs_cache(file: &FileWalks, budget: Option<usize>, capacity: usize, is_crossed: bool) -> bool {
    let (demand, source): (&Demand, &Operand) = (&file.demand, &file.demand.source);
    if source.stored_chunk().is_some() || file.any(|walk: &Walk| walk.has_short_runs(source)) {
        return true;
    }
    let (touched, _): (usize, usize) = demand.touched_bytes();
    // A job holds a small broadcast array itself. A larger one is left where bands do not suit the other files.
    if touched <= capacity && file.any(|walk: &Walk| walk.repeated_bytes > resident_bytes(budget)) {
        return true;
    }
    // A cache saves nothing if it must spill what it keeps, since that too is read again.
    let comes_back =
        |walk: &Walk| walk.picked_bytes.is_some() || walk.goes_round(source.size, capacity);
    let fits: bool = touched.min(demand.bytes_of(&demand.region)) <= capacity
        || !(is_crossed || file.any(comes_back));
    let most: usize = match file.any(Walk::has_halo) {
        true => touched.saturating_add(touched / HALO_IN_FILE),
        false => touched.saturating_mul(MOST_READS),
    };
    fits && file.uncached_bytes() > most
}

/// An operand that reads a file through a cache.
pub(super) enum Cache {
    OfArray(Operand),
    /// The operand has the axes of the one view that the pass has of the array.
    OfView(Operand),
}

/// Returns how each pass of `schedule` reads its files.
pub(super) fn file_reads(
    schedule: &Schedule,
    targets: &[Operand],
    budget: Option<usize>,
) -> Vec<Vec<(PartId, FileRead)>> {
    let reads = |pass: Vec<(PartId, FileWalks)>| {
        let files: usize = pass.len();
        pass.into_iter().map(|(part, walks)| (part, FileRead::new(&walks, budget, files))).collect()
    };
    file_walks(schedule, targets, budget).into_iter().map(reads).collect()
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
        let array: Operand = view.clone().without_repeats();
        let map: IndexMap =
            IndexMap::broadcasting(&array.shape, &job.domain).expect("only repeats were left out");
        let mut walk: Walk = Walk::new(map, &view, leader.as_ref(), &[]);
        walk.add_step(whole(&job.domain), array.shape.iter().product());
        let walks: FileWalks = FileWalks::new(&array, vec![walk]);
        let read: FileRead = FileRead::new(&walks, budget, inputs.len());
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

//! Goes through a schedule, and collects the walks that each pass takes through each file.

use super::array_files::ArrayFiles;
use super::walk::Walk;
use crate::files::{Demand, PickTraffic};
use crate::fuse::{ArrayId, KernelKind, KernelPort, PlannedArray, PlannedKernel};
use crate::graph::{Bounds, IndexMap, Picking, elements, placed};
use crate::job::Operand;
use crate::schedule::{Schedule, Step, pick_traffic};
use std::collections::BTreeMap;

/// A source array, and the number of one of its parts.
pub(super) type PartId = (ArrayId, usize);

/// All walks of one pass through one array in a file.
pub(super) struct FileWalks {
    pub walks: Vec<Walk>,
    pub demand: Demand,
    /// Whether the demand is for the one view that the pass has of the array, and not for the array itself.
    pub is_of_view: bool,
}

impl FileWalks {
    /// There must be at least one walk.
    pub fn new(source: &Operand, walks: Vec<Walk>) -> Self {
        if let [walk] = &walks[..]
            && let Some((walk, view)) = walk.through_own_array(source)
        {
            return Self { is_of_view: true, ..Self::new(&view, vec![walk]) };
        }
        let is_exact: bool = walks.iter().all(Walk::is_exact);
        let demand: Demand = Demand::new(source, walks.iter().map(Walk::view).collect(), is_exact);
        Self { walks, demand, is_of_view: false }
    }

    pub fn any(&self, is_so: impl Fn(&Walk) -> bool) -> bool {
        self.walks.iter().any(is_so)
    }

    pub fn sum(&self, bytes: impl Fn(&Walk) -> usize) -> usize {
        self.walks.iter().map(bytes).fold(0, usize::saturating_add)
    }

    /// Returns about how many bytes the walks read of a file without chunks, if it has no cache.
    pub fn uncached_bytes(&self) -> usize {
        self.sum(|walk: &Walk| walk.uncached_bytes(&self.demand.source))
    }

    /// Returns about how many bytes of chunks a cache must keep at once, in memory or in a temporary file.
    pub fn unfinished_bytes(&self) -> usize {
        let Self { walks, demand, .. } = self;
        let (touched, by_each): (usize, usize) = demand.touched_bytes();
        // A chunk that several views share stays until the last of them has come to it.
        let apart = walks[1..].iter().map(|walk| walk.bytes_apart(&walks[0], demand.source.size));
        // The parts of a mask follow each other through the array, so each shares chunks only with the next.
        let follow: bool = walks.iter().all(|walk: &Walk| walk.picking == Some(Picking::Rising));
        let shared: usize =
            if follow { 0 } else { apart.max().unwrap_or(0).min(by_each - touched) };
        walks.iter().map(|walk: &Walk| walk.unfinished_bytes(demand)).fold(shared, usize::max)
    }
}

/// Returns the leader among the files that a kernel or a job writes and reads.
pub(super) fn leader_of(
    outputs: impl Iterator<Item = Operand>,
    inputs: impl Iterator<Item = Operand>,
) -> Option<Operand> {
    let in_chunks = inputs.filter(|input: &Operand| input.stored_chunk().is_some());
    outputs.chain(in_chunks.min_by_key(Operand::is_broadcast)).next()
}

/// The walks of one pass, by their files, and then by the kernel and its input. A load has no kernel.
type Walks = BTreeMap<PartId, BTreeMap<Option<(usize, usize)>, Walk>>;

/// Returns the walks of each pass of `schedule`. The list is empty if no source is in a file, and nothing is spilled.
pub(super) fn file_walks(
    schedule: &Schedule,
    targets: &[Operand],
    budget: Option<usize>,
) -> Vec<Vec<(PartId, FileWalks)>> {
    let Schedule { arrays, kernels, steps, .. } = schedule;
    if !arrays.iter().any(PlannedArray::is_in_store) {
        return Vec::new();
    }
    let files: ArrayFiles = ArrayFiles::new(schedule, targets);
    let mut passes: Vec<Walks> = Vec::new();
    let mut is_loaded: Vec<bool> = vec![false; arrays.len()];
    for step in steps {
        match (step, passes.last_mut()) {
            (Step::Pass(_), _) => passes.push(Walks::new()),
            (&Step::Free(array), _) => is_loaded[array] = false,
            (&Step::Load(array, ref bounds), Some(walks)) => {
                is_loaded[array] = true;
                add_load((array, &arrays[array]), bounds, files.written(array), walks);
            }
            (&Step::Run(number, ref bounds), Some(walks)) => {
                let kernel: (usize, &PlannedKernel) = (number, &kernels[number]);
                add_run(kernel, bounds, (&files, &is_loaded), budget, walks);
            }
            _ => {}
        }
    }
    let of_file = |((array, part), walks): (PartId, BTreeMap<_, Walk>)| {
        let file: Option<&Operand> = arrays[array].parts().nth(part).or(files.written(array));
        ((array, part), FileWalks::new(file.expect("it was read"), walks.into_values().collect()))
    };
    passes.into_iter().map(|pass: Walks| pass.into_iter().map(of_file).collect()).collect()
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
    bounds: &Bounds,
    spilled: Option<&Operand>,
    walks: &mut Walks,
) {
    for (part, bounds) in planned.split_by_part(bounds) {
        let file: Option<&Operand> = planned.parts().nth(part).filter(|part| part.store.is_some());
        let Some(file) = file.or(spilled) else { continue };
        let (all, count): (IndexMap, usize) = (IndexMap::identity(&file.shape), elements(&bounds));
        let new = || Walk::new(all.clone(), &placed(file, &all, &bounds), None, &[]);
        find_or_add(walks, (array, part), None, new).add_step(bounds, count);
    }
}

/// The kernel reads those arrays from their files that are not loaded.
fn add_run(
    (number, kernel): (usize, &PlannedKernel),
    bounds: &Bounds,
    (files, is_loaded): (&ArrayFiles, &[bool]),
    budget: Option<usize>,
    walks: &mut Walks,
) {
    let source_of = |port: &KernelPort| files.of(port.array).filter(|_| !is_loaded[port.array]);
    let picked: Option<PickTraffic> = (kernel.inputs.first().and_then(source_of))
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
                kernel.outputs.iter().filter_map(|port| in_domain(port, files.written(port.array))),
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
            walk.picking = kernel.reading(input).picking();
            walk.kernel = port.region.is_none().then_some(number);
            walk
        };
        let walk: &mut Walk = find_or_add(walks, (port.array, 0), Some((number, input)), new);
        let times: usize = picked.filter(|_| input > 0).map_or(1, |picked| picked.reads_of_indices);
        let count: usize = kernel.elements_read(input, bounds).saturating_mul(times);
        walk.add_step(reach, count);
        if let Some(PickTraffic { read, spilled, .. }) = picked.filter(|_| input == 0) {
            walk.picked_bytes = Some(walk.picked_bytes.unwrap_or(0).saturating_add(read));
            walk.bytes_in_buckets = walk.bytes_in_buckets.saturating_add(spilled);
        }
    }
}

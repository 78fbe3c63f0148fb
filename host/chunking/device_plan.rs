//! One device's part of a plan: the route by which each array reaches the device, and the memory
//! that those routes need.
//!
//! The *transport* is how bytes cross the link: by copy engines, or by a zero-copy kernel. A *path*
//! is a port's route with its layout. A *hook* is a caller's function that enqueues any work for
//! each chunk, and a *fault* is where a kernel notes a bad index.

use super::defaults::Bottleneck;
use super::problem::Problem;
use super::route::{ALIGNMENT, Path, Route, Transport};
use super::settings::Settings;
use super::space::Space;
use super::stream_plan::StreamPlan;
use super::tiling::Tiling;
use super::tuning;
use crate::backend::{Address, DeviceInfo};
use crate::job::{Location, Program, Role, StateRow};
use ndstream_kernels::__private::Fault;
use ndstream_kernels::builtin::movement::Axis;
use std::ops::Range;

pub(crate) struct DevicePlan {
    /// The path of each of the job's ports.
    pub paths: Vec<Path>,
    pub transport: Transport,
    /// Whether the plan uses the copy engines although zero-copy would work too, and may be faster.
    pub has_choice_of_transport: bool,
    pub constants: Constants,
    pub slot: SlotLayout,
    pub stream_plan: StreamPlan,
    /// Whether the arrays are too large for the host's cache.
    pub uncached: bool,
    /// The most threads in the grid of a kernel that can loop over its elements.
    pub most_grid_threads: usize,
    pub(super) bottleneck: Bottleneck,
}

/// The memory that stays on the device for the whole job: the program's constants, and then the
/// resident arrays.
#[derive(Default)]
pub(crate) struct Constants {
    pub residents: Vec<Resident>,
    pub bytes: usize,
    /// The part of `bytes` that tables take, which a smaller chunk would not reduce.
    pub(super) table_bytes: usize,
}

/// Describes the copy that packs a table, or a small broadcast array, among the constants.
pub(crate) struct Resident {
    pub port: usize,
    pub from: Address,
    pub offset: usize,
    pub axes: Vec<Axis>,
    pub size: usize,
}

/// The layout of one slot's memory. The device memory holds the staged arrays, the direct arrays,
/// the dense copies and the partial states, in that order. The pinned memory holds the staged
/// arrays and the faults.
#[derive(Default)]
pub(crate) struct SlotLayout {
    /// The ports in the order in which they are packed. The staged ports come first: the read-only
    /// ones, then the updated ones, and then the write-only ones. So one upload and one download
    /// carry them all.
    pub packed: Vec<usize>,
    pub device_bytes: usize,
    pub pinned_bytes: usize,
    /// The byte range of the device memory in which a chunk's states wait to be merged into the
    /// accumulators.
    pub partials: Range<usize>,
    /// The offset in the pinned memory of one [`Fault`] for each port, if a kernel can raise a
    /// fault.
    pub faults: Option<usize>,
}

impl DevicePlan {
    /// Chooses the transport, and plans the routes for it.
    pub(super) fn new(problem: &Problem<'_>, tiling: &Tiling, device: &DeviceInfo) -> Self {
        let Problem { job, settings, .. } = problem;
        // The CPU device computes on a store's chunk in the buffer into which the chunk was read.
        let is_direct = device.shares_host_memory() && !settings.always_stage;
        if is_direct && job.has_store() && !job.program.is_hook() {
            return Self::with_transport(problem, tiling, device, Transport::ZeroCopy);
        }
        let is_free = !settings.has_fixed_chunking() && !settings.always_stage;
        let is_simple = !job.program.is_hook() && job.folded.is_empty();
        // Over the link, only a kernel that reads each element once, in order, is fast.
        let is_in_order = |path: &Path| {
            let is_on_device = matches!(path.route, Route::Resident | Route::InPlace);
            (is_on_device || path.arrives_dense(tiling)) && path.halo.is_none()
        };
        let crosses_link = device.has_zero_copy && job.ports.iter().any(|port| port.is_on_host());
        let zero_copy = (problem.has_one_device() && is_free && is_simple && crosses_link)
            .then(|| Self::with_transport(problem, tiling, device, Transport::ZeroCopy))
            .filter(|plan| plan.paths.iter().all(is_in_order) && plan.zero_copy_bytes() != [0; 2]);

        // A job on a store is not timed, because its time says more about the disk than about the
        // link.
        let has_choice_of_transport =
            zero_copy.is_some() && problem.transport != Transport::ZeroCopy && !job.has_store();
        let chosen =
            zero_copy.filter(|plan| plan.transport == problem.transport).unwrap_or_else(|| {
                Self::with_transport(problem, tiling, device, Transport::CopyEngines)
            });
        Self { has_choice_of_transport, ..chosen }
    }

    fn with_transport(
        problem: &Problem<'_>,
        tiling: &Tiling,
        device: &DeviceInfo,
        transport: Transport,
    ) -> Self {
        let mut constants = Constants::default();
        claim(&mut constants.bytes, problem.job.program.constants().len());
        let mut paths: Vec<Path> = (0..problem.job.ports.len())
            .map(|port| path_for(problem, port, tiling, device, transport, &mut constants))
            .collect();
        let mut slot = SlotLayout::new(problem, tiling, &mut paths);
        // A job that folds whole lanes goes over each lane several times. On the CPU its chunks are
        // kept as small as buffered ones, so that a core keeps the lanes in its cache meanwhile.
        // Short rows need no small chunks, since each block holds whole ones.
        let has_short_rows: bool =
            tiling.folded_places() == 1 && tiling.known_len(0) <= tuning::LONGEST_ROW_IN_BLOCK;
        let has_stages =
            !problem.job.folded.is_empty() && !problem.job.accumulates() && !has_short_rows;
        let buffered = slot.device_bytes > 0 || (has_stages && !device.is_gpu());
        let start = claim(&mut slot.device_bytes, partial_bytes(problem, tiling, device));
        slot.partials = start..slot.device_bytes;
        let bottleneck = bottleneck(problem, &paths, device, buffered);

        let uncached = problem.bytes >= tuning::UNCACHED_BYTES;
        // A long launch runs in many waves, whose reads and writes overlap by themselves.
        let is_long = uncached && matches!(bottleneck, Bottleneck::OnGpu { .. });
        let most_grid_threads = match transport {
            Transport::ZeroCopy if !is_long && device.has_zero_copy => {
                device.processors * tuning::ZERO_COPY_THREADS
            }
            _ => usize::MAX,
        };
        Self {
            paths,
            transport,
            has_choice_of_transport: false,
            constants,
            slot,
            stream_plan: StreamPlan::SERIAL,
            uncached,
            most_grid_threads,
            bottleneck,
        }
    }

    /// Returns how many bytes of each element the kernels themselves read, and write, across the
    /// link.
    pub fn zero_copy_bytes(&self) -> [usize; 2] {
        let crosses = |path: &&Path| {
            self.transport == Transport::ZeroCopy
                && matches!(path.route, Route::Mapped | Route::Staged)
        };
        self.paths.iter().filter(crosses).fold([0; 2], |[up, down], path| {
            [up + usize::from(path.reads) * path.size, down + usize::from(path.writes) * path.size]
        })
    }

    /// Returns the bytes of device memory and of pinned memory that the constants and all slots
    /// need.
    pub fn memory(&self) -> (usize, usize) {
        let all_slots = |slot_bytes: usize| {
            slot_bytes.saturating_mul(self.stream_plan.streams).saturating_add(self.constants.bytes)
        };
        (all_slots(self.slot.device_bytes), all_slots(self.slot.pinned_bytes))
    }

    /// If the plan exceeds a limit, returns the bytes that it needs and the bytes that are allowed.
    pub(super) fn excess(&self, settings: &Settings) -> Option<(usize, usize)> {
        let (device, pinned) = self.memory();
        // The default limits grow by the size of the tables, but a user's budget does not.
        let with_tables = |limit: usize| {
            limit
                .saturating_add(self.constants.table_bytes)
                .min(settings.budget.unwrap_or(usize::MAX))
        };
        let [device_limit, pinned_limit] = settings.limits().map(with_tables);
        let limits = [(device, device_limit), (pinned, pinned_limit)];
        limits.into_iter().find(|(needed, allowed)| needed > allowed)
    }
}

/// Picks the shortest route that is open to a port.
fn path_for(
    problem: &Problem<'_>,
    port: usize,
    tiling: &Tiling,
    device: &DeviceInfo,
    transport: Transport,
    constants: &mut Constants,
) -> Path {
    let Problem { space, job, settings, .. } = problem;
    let mut path = Path::new(&job.ports[port], space, port, tiling);
    let pinning = match job.ports[port].location {
        Location::Device(_) | Location::Nowhere => return path.by(Route::InPlace),
        Location::Stored(_) => None,
        _ if settings.always_stage => None,
        _ if device.shares_host_memory() => return path.by(Route::InPlace),
        Location::Pinned(pinning) if pinning.by_driver || !device.is_gpu() => Some(pinning),
        Location::Pinned(_) | Location::Pageable { .. } => None,
    };
    if let Role::Table { len, stride } = job.ports[port].role {
        let (bytes, size) = (len.saturating_mul(path.size), path.size);
        let offset = claim(&mut constants.bytes, bytes);
        constants.table_bytes = constants.table_bytes.saturating_add(bytes);
        let axes = vec![Axis { len, from: stride, to: size as isize }];
        constants.residents.push(Resident { port, from: path.base, offset, axes, size });
        (path.base, path.table_stride) = (offset, size as isize);
        return path.by(Route::Resident);
    }
    let repeats_between_chunks = space.broadcast_axes(port).any(|axis| tiling.is_cut(axis));

    if transport == Transport::ZeroCopy && pinning.is_some_and(|pinning| pinning.mapped) {
        path.by(Route::Mapped)
    } else if repeats_between_chunks && problem.fits_resident(port) {
        let offset = claim(&mut constants.bytes, problem.distinct_bytes(port));
        constants.residents.push(make_resident(&mut path, space, port, offset));
        path.find_order(space, port, tiling);
        path.by(Route::Resident)
    } else if pinning.is_some()
        && !path.halo.is_some_and(|halo| halo.wraps)
        && path.suits_copy_engine(tiling, &path.largest_box(tiling), device)
    {
        path.by(Route::Direct)
    } else {
        path.by(Route::Staged)
    }
}

impl SlotLayout {
    /// Lays out a slot, and gives each path that needs a dense copy an offset for that copy.
    fn new(problem: &Problem<'_>, tiling: &Tiling, paths: &mut [Path]) -> Self {
        let Problem { job, .. } = problem;
        let mut packed: Vec<usize> = (0..paths.len()).filter(|&k| paths[k].is_packed()).collect();
        packed
            .sort_by_key(|&k| (paths[k].route == Route::Direct, paths[k].writes, !paths[k].reads));

        let mut slot = Self::default();
        for path in packed.iter().map(|&k| &paths[k]) {
            let bytes = path.packing(tiling, &path.largest_box(tiling)).bytes;
            claim(&mut slot.device_bytes, bytes);
            claim(&mut slot.pinned_bytes, if path.route == Route::Staged { bytes } else { 0 });
        }
        for (path, port) in paths.iter_mut().zip(&job.ports) {
            let needs_dense = match job.program {
                Program::Formula(_) | Program::Strided(_) => false,
                Program::Kernel(_) => port.role == Role::Elements && !path.arrives_dense(tiling),
                Program::Hook(_) => !path.arrives_dense(tiling) || !path.is_packed(),
            };
            if needs_dense {
                let len: usize = path.largest_box(tiling).iter().product();
                path.dense = Some(claim(&mut slot.device_bytes, len.saturating_mul(path.size)));
            }
        }
        let can_fail = |role: &Role| match role {
            Role::Window { .. } => job.program.dataflow().is_none(),
            other => matches!(other, Role::Table { .. }),
        };
        if job.ports.iter().any(|port| can_fail(&port.role)) {
            slot.faults = Some(claim(&mut slot.pinned_bytes, paths.len() * size_of::<Fault>()));
        }
        Self { packed, ..slot }
    }
}

/// Returns the bytes to set aside for a chunk's partial states. A GPU cuts each lane into as many
/// parts as those bytes allow.
fn partial_bytes(problem: &Problem<'_>, tiling: &Tiling, device: &DeviceInfo) -> usize {
    let Problem { job, settings, .. } = problem;
    if !job.accumulates() {
        return 0;
    }
    let (chunk, folded) = (tiling.largest(), tiling.folded_places());
    let kept = chunk.lengths.iter().enumerate().filter(|(place, _)| folded >> place & 1 == 0);
    let states = kept.map(|(_, len)| len).product::<usize>();
    let states = states.saturating_mul(job.state_row().map_or(1, |row: StateRow| row.len));
    // A scan also needs the state at which each part starts.
    let buffers =
        job.accumulators().flat_map(|(_, port)| [port.size].repeat(1 + usize::from(job.scans())));
    let (count, sizes) = buffers.fold((0, 0), |(count, sizes), size| (count + 1, sizes + size));
    let one_part = states.saturating_mul(sizes);

    let worth = (chunk.len().saturating_mul(problem.widest) / 4)
        .min(tuning::PARTIAL_BYTES)
        .min(settings.limits()[0] / 16);
    let parts = if device.is_gpu() { device.processors * tuning::PARTS_IN_PROCESSOR } else { 1 };
    // Some programs can write to the accumulator themselves, and so need no partial states.
    let least = match job.program {
        Program::Strided(_) if !tiling.cuts_lanes() => 0,
        _ => usize::from(job.state_row().is_none()),
    };
    match (worth / one_part).clamp(least, parts) {
        0 => 0,
        parts => one_part.saturating_mul(parts).saturating_add((count - 1) * ALIGNMENT),
    }
}

/// Claims `bytes` at the end of `used`, and returns their offset.
fn claim(used: &mut usize, bytes: usize) -> usize {
    let padded = bytes.checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX);
    std::mem::replace(used, used.saturating_add(padded))
}

fn bottleneck(
    problem: &Problem<'_>,
    paths: &[Path],
    device: &DeviceInfo,
    buffered: bool,
) -> Bottleneck {
    let taking = |route: Route| paths.iter().filter(move |path| path.route == route);
    let direct = || taking(Route::Direct);
    let copies: usize =
        taking(Route::Staged).map(|path| usize::from(path.reads) + usize::from(path.writes)).sum();
    let mut ports = problem.job.ports.iter().zip(paths);
    if ports.any(|(port, path)| port.store().is_some() && path.route == Route::Staged) {
        Bottleneck::Stored { is_gpu: device.is_gpu() }
    } else if copies > 0 {
        Bottleneck::Staged { copies }
    } else if direct().count() > 0 {
        Bottleneck::Direct {
            even: direct().filter(|path| path.reads).count()
                == direct().filter(|path| path.writes).count(),
        }
    } else if device.shares_host_memory() {
        Bottleneck::OnCpu { buffered }
    } else {
        Bottleneck::OnGpu { buffered }
    }
}

/// Points `path` at a packed copy of the array, at `offset` among the constants.
fn make_resident(path: &mut Path, space: &Space, layout: usize, offset: usize) -> Resident {
    let mut resident =
        Resident { port: layout, from: path.base, offset, axes: Vec::new(), size: path.size };
    let mut step = path.size as isize;
    for axis in space.memory_order(layout) {
        resident.axes.push(Axis { len: space.lengths[axis], from: path.strides[axis], to: step });
        path.strides[axis] = step;
        step *= space.lengths[axis] as isize;
    }
    path.base = offset;
    resident
}

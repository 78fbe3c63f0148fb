//! One device's part of a plan: the routes to it, and the memory that they need.

use super::Problem;
use super::pace::Pace;
use super::route::{Path, Route};
use super::space::Space;
use super::tiling::{Lens, Tiling};
use super::tuning::{self, Regime};
use crate::backend::{Address, DeviceInfo, pinned_ranges};
use crate::pipeline::builder::Settings;
use crate::pipeline::operand::Operand;
use ndstream_kernels::builtin::movement::Axis;

/// Every buffer starts on such a boundary, which suits any element and any access.
pub(crate) const ALIGNMENT: usize = crate::runtime::element::MAX_ALIGNMENT;

/// A slot's device memory holds the staged arrays, the direct ones, the dense copies and the
/// workspace, in that order. Its pinned memory holds the staged arrays and a reduction's results.
pub(crate) struct Share {
    pub paths: Vec<Path>,
    /// Operands in the order in which they are packed. The staged ones come first: those that are
    /// only read, those that are updated, those that are only written. So one upload and one
    /// download carry them all.
    pub packed: Vec<usize>,
    pub residents: Vec<Resident>,
    /// The computation's own constants, then the residents.
    pub constant_bytes: usize,
    /// Whether kernels use the pinned ring directly, with no copy.
    pub mapped: bool,
    /// The bytes of each element that kernels themselves read and write across the link.
    pub kernel_moves: [usize; 2],
    /// Whether copy engines move what kernels could, so that either may be faster.
    pub has_other_route: bool,
    /// Whether the arrays are too large for the host's cache.
    pub uncached: bool,
    pub device_bytes: usize,
    pub pinned_bytes: usize,
    pub workspace: usize,
    pub results: usize,
    pub streams: usize,
    /// Threads that own slots and call the driver.
    pub feeders: usize,
    /// Threads that only share the feeders' copying.
    pub helpers: usize,
    pub pace: Pace,
    pub(super) regime: Regime,
    pub(super) widest: usize,
    processors: usize,
}

/// How to pack a small broadcast array among the constants.
pub(crate) struct Resident {
    pub from: Address,
    pub offset: usize,
    pub axes: Vec<Axis>,
    pub size: usize,
}

/// The largest box that an array brings to a chunk.
pub(super) fn with_halo(path: &Path, space: &Space, tiling: &Tiling) -> Lens {
    let mut lens = tiling.largest().lens;
    if let Some((halo, &axis)) = path.halo.zip(tiling.axes.last()) {
        let rows = &mut lens[tiling.axes.len() - 1];
        *rows = rows.saturating_add(halo.saturating_mul(2)).min(space.lens[axis]);
    }
    lens
}

/// Claims `bytes` at the end of `used`, and returns their offset.
fn claim(used: &mut usize, bytes: usize) -> usize {
    let padded = bytes.checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX);
    std::mem::replace(used, used.saturating_add(padded))
}

impl Share {
    /// `alone` if no other device takes part.
    pub(super) fn new(
        problem: &Problem<'_>,
        tiling: &Tiling,
        device: &DeviceInfo,
        alone: bool,
    ) -> Self {
        let Problem { demands, settings, .. } = problem;
        let is_free =
            settings.chunk_size.is_none() && settings.streams.is_none() && !settings.always_stage;
        let is_simple = !demands.in_slots && demands.reduction.is_none();
        // Over the link, only a kernel that reads each element once, in order, is fast.
        let in_order = |path: &Path| {
            path.route == Route::Resident || (path.dense.is_none() && path.halo.is_none())
        };
        let zero_copy = (alone && is_free && is_simple && device.is_gpu())
            .then(|| Self::routed(problem, tiling, device, true))
            .filter(|share| share.paths.iter().all(in_order));
        let is_wanted = problem.wants_zero_copy || problem.bytes <= tuning::ZERO_COPY_BYTES;
        match zero_copy {
            Some(share) if is_wanted || !share.is_zero_copy() => share,
            other => Self {
                has_other_route: other.is_some(),
                ..Self::routed(problem, tiling, device, false)
            },
        }
    }

    fn routed(problem: &Problem<'_>, tiling: &Tiling, device: &DeviceInfo, mapped: bool) -> Self {
        let Problem { space, operands, demands, settings, .. } = problem;
        let (mut constant_bytes, mut residents) = (0, Vec::new());
        claim(&mut constant_bytes, demands.constants.len());

        let mut paths = Vec::with_capacity(operands.len());
        for (layout, operand) in operands.iter().enumerate() {
            let mut path = Path::new(operand, space, layout, tiling);
            let on_host = operand.on_device.is_none();
            let pinning = on_host.then(|| pinned_ranges::find(operand.extent())).flatten();
            let pinning = pinning.filter(|pinning| {
                !settings.always_stage && (pinning.by_driver || !device.is_gpu())
            });
            let within_reach = (device.shares_host_memory() && !settings.always_stage)
                || pinning.is_some_and(|pinning| mapped && pinning.mapped);

            if !on_host || within_reach {
                path.route = Route::InPlace;
            } else if space.broadcast_axes(layout).any(|axis| tiling.is_cut(axis))
                && problem.fits_resident(layout)
            {
                let offset = claim(&mut constant_bytes, problem.distinct_bytes(layout));
                residents.push(make_resident(&mut path, space, layout, offset));
                path.find_order(space, layout, tiling);
            } else if pinning.is_some()
                && path.suits_copy_engine(tiling, &with_halo(&path, space, tiling), device)
            {
                path.route = Route::Direct;
            }
            paths.push(path);
        }

        let mut packed: Vec<usize> = (0..paths.len())
            .filter(|&k| matches!(paths[k].route, Route::Staged | Route::Direct))
            .collect();
        packed
            .sort_by_key(|&k| (paths[k].route == Route::Direct, paths[k].writes, !paths[k].reads));

        let (mut device_bytes, mut pinned_bytes) = (0, 0);
        for path in packed.iter().map(|&k| &paths[k]) {
            let bytes = path.packing(tiling, &with_halo(path, space, tiling)).bytes;
            claim(&mut device_bytes, bytes);
            claim(&mut pinned_bytes, if path.route == Route::Staged { bytes } else { 0 });
        }
        for path in &mut paths {
            let outside_slot = matches!(path.route, Route::InPlace | Route::Resident);
            if !path.arrives_dense(tiling) || (demands.in_slots && outside_slot) {
                let len: usize = with_halo(path, space, tiling).iter().product();
                path.dense = Some(claim(&mut device_bytes, len.saturating_mul(path.size)));
            }
        }
        let (work, results) = demands.reduction.as_ref().map_or((0, 0), |reduction| {
            (reduction.workspace)(tiling, &space.strides[operands.len()], problem.widest)
        });
        let (workspace, results) =
            (claim(&mut device_bytes, work), claim(&mut pinned_bytes, results));

        let kernel_moves = if mapped { kernel_moves(&paths, operands) } else { [0; 2] };
        let regime = regime(&paths, device, device_bytes > 0, kernel_moves != [0; 2]);
        Self {
            paths,
            packed,
            residents,
            constant_bytes,
            mapped,
            kernel_moves,
            has_other_route: false,
            uncached: problem.bytes >= tuning::UNCACHED_BYTES,
            device_bytes,
            pinned_bytes,
            workspace,
            results,
            streams: 1,
            feeders: 1,
            helpers: 0,
            pace: Pace::ONE_BY_ONE,
            regime,
            widest: problem.widest,
            processors: device.processors,
        }
    }

    /// The most threads in the grid of a kernel that can loop.
    pub fn most_in_grid(&self) -> usize {
        // A long launch runs in many waves, whose reads and writes overlap by themselves.
        let is_long = self.uncached && matches!(self.regime, Regime::OnGpu { .. });
        if self.is_zero_copy() && !is_long {
            self.processors * tuning::ZERO_COPY_THREADS
        } else {
            usize::MAX
        }
    }

    pub fn is_zero_copy(&self) -> bool {
        self.kernel_moves != [0; 2]
    }

    /// The device bytes and the pinned bytes that its ring needs.
    pub fn memory(&self) -> (usize, usize) {
        let ring =
            |slot: usize| slot.saturating_mul(self.streams).saturating_add(self.constant_bytes);
        (ring(self.device_bytes), ring(self.pinned_bytes))
    }

    /// The bytes that it needs and the bytes allowed, if it needs more.
    pub(super) fn excess(&self, settings: &Settings) -> Option<(usize, usize)> {
        let (device, pinned) = self.memory();
        let own_schedule = settings.chunk_size.is_some() || settings.streams.is_some();
        let pinned_budget = match settings.budget {
            Some(budget) if own_schedule => budget,
            budget => budget.unwrap_or(usize::MAX).min(tuning::PINNED_BUDGET),
        };
        let limits =
            [(device, settings.budget.unwrap_or(tuning::DEVICE_BUDGET)), (pinned, pinned_budget)];
        limits.into_iter().find(|(needed, allowed)| needed > allowed)
    }
}

/// The bytes of each element that a kernel reads and writes in host memory, if that is mapped.
fn kernel_moves(paths: &[Path], operands: &[Operand]) -> [usize; 2] {
    let on_host = paths.iter().zip(operands).filter(|(_, operand)| operand.on_device.is_none());
    let reached = on_host.filter(|(path, _)| matches!(path.route, Route::InPlace | Route::Staged));
    reached.fold([0; 2], |[up, down], (path, _)| {
        [up + usize::from(path.reads) * path.size, down + usize::from(path.writes) * path.size]
    })
}

fn regime(paths: &[Path], device: &DeviceInfo, buffered: bool, zero_copy: bool) -> Regime {
    let taking = |route: Route| paths.iter().filter(move |path| path.route == route);
    let direct = || taking(Route::Direct);
    let copies: usize =
        taking(Route::Staged).map(|path| usize::from(path.reads) + usize::from(path.writes)).sum();
    if copies > 0 {
        Regime::Staged { copies, zero_copy }
    } else if direct().count() > 0 {
        Regime::Direct {
            even: direct().filter(|path| path.reads).count()
                == direct().filter(|path| path.writes).count(),
        }
    } else if device.shares_host_memory() {
        Regime::OnCpu { buffered }
    } else {
        Regime::OnGpu { buffered, zero_copy }
    }
}

/// Points `path` at a packed copy of the array, at `offset` among the constants.
fn make_resident(path: &mut Path, space: &Space, layout: usize, offset: usize) -> Resident {
    let mut resident = Resident { from: path.origin, offset, axes: Vec::new(), size: path.size };
    let mut step = path.size as isize;
    for axis in space.memory_order(layout) {
        resident.axes.push(Axis { len: space.lens[axis], from: path.strides[axis], to: step });
        path.strides[axis] = step;
        step *= space.lens[axis] as isize;
    }
    (path.route, path.origin) = (Route::Resident, offset);
    resident
}

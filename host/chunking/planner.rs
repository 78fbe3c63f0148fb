//! Chooses the chunk size and the streams, within the budget.

use super::defaults::{Bottleneck, defaults};
use super::device_plan::DevicePlan;
use super::problem::Problem;
use super::refusal::{BudgetNeeds, over_budget};
use super::route::{Path, Transport};
use super::settings::{Machine, Settings};
use super::stream_plan::StreamPlan;
use super::tiling::Tiling;
use super::tuning::{LEAST_STORED_STREAMS, MOST_HALO, SMALL_CHUNK, SMALL_STORED_CHUNK};
use crate::job::{Job, Port};
use crate::{Error, Result};

/// The most elements in a chunk that is rearranged, halo included. The rearranging kernel counts
/// them in 32 bits.
const MAX_REARRANGED: usize = u32::MAX as usize;

/// The largest chunk size. It is more than any memory has, yet small enough that a slot's sizes add
/// up without overflow.
const MAX_CHUNK: usize = usize::MAX >> 8;

/// The way in which a job is cut into chunks, and in which each device processes them.
pub(crate) struct Plan {
    pub tiling: Tiling,
    pub devices: Vec<DevicePlan>,
    /// The bytes of the widest element.
    widest: usize,
    /// How many elements of the domain share one element of the largest array.
    uses_of_element: usize,
}

impl Plan {
    /// Plans a job, whose domain must not be empty. `transport` applies only where there is a
    /// choice: a small job is zero-copy if it can be, and some jobs cannot be.
    pub fn new(
        job: &Job<'_>,
        settings: &Settings,
        machine: &Machine<'_>,
        transport: Transport,
    ) -> Result<Self> {
        let problem = Problem::new(job, settings, machine, transport)?;
        let plan = Self::within_budget(&problem)?;
        if settings.budget.is_some_and(|budget: usize| plan.memory() > budget) {
            let free: Settings =
                Settings { streams: None, threads: None, chunk_size: None, ..*settings };
            let least: Self = Self::within_budget(&Problem::new(job, &free, machine, transport)?)?;
            let tables = least.devices.iter().map(|device| device.constants.table_bytes);
            let needs: BudgetNeeds = BudgetNeeds {
                as_set: plan.memory(),
                least: least.memory(),
                tables: tables.max().unwrap_or(0),
            };
            return Err(over_budget(settings, needs));
        }
        plan.check_rearranged(settings).map(|()| plan)
    }

    /// The most bytes of one array in a chunk.
    pub fn chunk_size(&self) -> usize {
        (self.tiling.largest().len() / self.uses_of_element).saturating_mul(self.widest)
    }

    /// Returns the most bytes of one kind of memory that the plan needs on any device.
    fn memory(&self) -> usize {
        let needs = self.devices.iter().map(DevicePlan::memory);
        needs.map(|(on_device, pinned): (usize, usize)| on_device.max(pinned)).max().unwrap_or(0)
    }

    /// Starts from the defaults, and gives up chunk size and then streams until the plan fits. If
    /// no plan fits, it returns the smallest.
    fn within_budget(problem: &Problem<'_>) -> Result<Self> {
        let settings = problem.settings;
        // The chunk size depends on the routes, which depend a little on the chunk size. So a first
        // plan with a guessed size finds the routes. A closure on arrays in a GPU's memory is one
        // chunk, so the guess is final for such a job.
        let is_resident =
            problem.machine.devices[0].is_gpu() && !problem.job.ports.iter().any(Port::is_on_host);
        let guess = if is_resident && problem.job.program.dataflow().is_some() {
            usize::MAX
        } else {
            1 << 20
        };
        let mut plan = Self::with_chunk_size(problem, settings.chunk_size.unwrap_or(guess))?;
        let bottlenecks: Vec<(Bottleneck, Transport)> =
            plan.devices.iter().map(|device| (device.bottleneck, device.transport)).collect();
        let mut preferred = defaults(&bottlenecks, problem);
        // A smaller chunk would move more halo than elements.
        let halo = plan.halo_bytes(problem);
        for preferred in &mut preferred {
            (preferred.chunk_size, preferred.smallest) =
                (preferred.chunk_size.max(halo), preferred.smallest.max(halo));
        }
        let largest_preferred = preferred.iter().map(|preferred| preferred.chunk_size).max();
        let mut chunk_size = settings.chunk_size.or(largest_preferred).unwrap_or(0);
        let mut most_streams = usize::MAX;
        loop {
            if settings.chunk_size.is_none() && chunk_size.min(problem.bytes) != plan.chunk_size() {
                plan = Self::with_chunk_size(problem, chunk_size)?;
            }
            for (device, preferred) in plan.devices.iter_mut().zip(&preferred) {
                device.stream_plan = StreamPlan::new(
                    problem,
                    &plan.tiling,
                    device.bottleneck,
                    preferred,
                    most_streams,
                );
            }
            let excess = plan.devices.iter().find_map(|device| device.excess(settings));
            let Some((needed, allowed)) = excess else { return Ok(plan) };

            let streams =
                plan.devices.iter().map(|device| device.stream_plan.streams).max().unwrap_or(1);
            let may_drop_streams =
                settings.streams.is_none() && streams > settings.threads.unwrap_or(1);
            let size = chunk_size.min(plan.chunk_size());
            // A file is read and written less often by a few large chunks than by many small ones.
            // So the traffic under a tight budget does not grow with the number of cores.
            let has_spare_streams: bool = settings.budget.is_some()
                && problem.job.has_store()
                && may_drop_streams
                && streams > LEAST_STORED_STREAMS
                && size <= SMALL_STORED_CHUNK.max(plan.halo_bytes(problem));
            if has_spare_streams {
                most_streams = (streams / 2).max(LEAST_STORED_STREAMS);
                continue;
            }
            // A chunk that is smaller than its halo saves little memory and multiplies the traffic.
            let most_halo =
                size.saturating_mul(if settings.budget.is_some() { MOST_HALO } else { 1 });
            let can_shrink: bool = settings.chunk_size.is_none() && size > problem.widest;
            let may_shrink: bool = can_shrink && plan.halo_bytes(problem) < most_halo;
            // The default limits may be exceeded, but a user's budget holds at any cost in speed.
            let must_shrink: bool = can_shrink
                && !may_drop_streams
                && settings.budget.is_some_and(|budget: usize| plan.memory() > budget);
            if must_shrink || (may_shrink && (size > SMALL_CHUNK || !may_drop_streams)) {
                chunk_size = shrunk(size, allowed as f64 / needed as f64);
            } else if may_drop_streams {
                most_streams = streams / 2;
            } else {
                return Ok(plan);
            }
        }
    }

    /// Returns the most bytes that a halo adds to one array of a chunk, counted in the widest
    /// element as the chunk size is.
    fn halo_bytes(&self, problem: &Problem<'_>) -> usize {
        let paths =
            self.devices.iter().flat_map(|device| device.paths.iter().zip(&problem.job.ports));
        let windows = paths.filter(|(path, port)| path.is_packed() && port.role.is_window());
        let boxes =
            windows.map(|(path, _)| path.largest_box(&self.tiling).iter().product::<usize>());
        boxes
            .max()
            .map_or(0, |most| (most - self.tiling.largest().len()).saturating_mul(self.widest))
    }

    /// Makes a plan with this chunk size, whose streams and threads have yet to be chosen.
    fn with_chunk_size(problem: &Problem<'_>, chunk_size: usize) -> Result<Self> {
        let Problem { machine, .. } = problem;
        let tiling = problem.tiling((chunk_size.min(MAX_CHUNK) / problem.widest).max(1))?;
        let devices =
            machine.devices.iter().map(|info| DevicePlan::new(problem, &tiling, info)).collect();
        Ok(Self {
            tiling,
            devices,
            widest: problem.widest,
            uses_of_element: problem.job.uses_of_element(),
        })
    }

    /// Refuses a chunk that is too large for the rearranging kernel. Only the final plan is
    /// checked, because earlier ones may be far larger until the budget has shrunk them.
    fn check_rearranged(&self, settings: &Settings) -> Result<()> {
        let is_too_long = |path: &Path| {
            let elements: usize = path.largest_box(&self.tiling).iter().product();
            path.dense.is_some() && elements > MAX_REARRANGED
        };
        if self.devices.iter().flat_map(|device| &device.paths).any(is_too_long) {
            let problem = "a strided chunk must have under 2^32 elements; use a smaller one";
            return Err(match settings.chunk_size {
                Some(_) => Error::invalid("chunk size", problem),
                None => Error::Unsupported {
                    what: "a strided chunk whose rows have 2^32 elements",
                    cure: "make the arrays row-major with `as_standard_layout`",
                },
            });
        }
        Ok(())
    }
}

/// Returns a smaller chunk size, for a plan of which only the fraction `fits` is within the budget.
fn shrunk(size: usize, fits: f64) -> usize {
    let smaller = (size as f64 * fits.clamp(0.5, 0.875)) as usize;
    // A round size keeps every chunk aligned.
    if smaller >= 2 * SMALL_CHUNK { smaller / SMALL_CHUNK * SMALL_CHUNK } else { size / 2 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::DeviceInfo;
    use crate::backend::pinned_ranges::Pinning;
    use crate::chunking::route::Route;
    use crate::chunking::tuning::DEVICE_BUDGET;
    use crate::job::Role;
    use crate::job::{Formula, Location, Program, Request, Store};
    use crate::runtime::memory::layout::row_major_strides;
    use crate::{Device, DeviceArray, DeviceSlice};
    use std::sync::Arc;

    /// Makes a job that copies `f32` from one location to another. No array stands behind its
    /// ports.
    fn job(domain: &[usize], locations: [Location; 2]) -> Job<'static> {
        let port = |(location, writes): (Location, bool)| {
            let strides = row_major_strides(domain, 4);
            let role = Role::Elements;
            Port { address: 1 << 40, strides, size: 4, reads: !writes, writes, role, location }
        };
        let program = Program::Formula(Formula::default());
        let ports = locations.into_iter().zip([false, true]).map(port).collect();
        Job {
            name: "map",
            domain: domain.to_vec(),
            ports,
            program,
            folded: Default::default(),
            continues: false,
        }
    }

    fn plan_on_gpu(job: &Job<'_>, cores: usize, transport: Transport) -> DevicePlan {
        let info = DeviceInfo::of_gpu((9, 0), (13, 0));
        let machine = Machine { cores, concurrency: 1, devices: &[&info] };
        Plan::new(job, &Settings::default(), &machine, transport).unwrap().devices.remove(0)
    }

    #[test]
    fn the_threads_follow_the_cores_that_the_planner_is_told_of() {
        let job = job(&[1 << 28], [(); 2].map(|()| Location::Pageable { unmapped: None }));
        for (cores, feeders, helpers) in [(1, 1, 0), (2, 2, 0), (16, 3, 13), (200, 3, 13)] {
            let stream_plan = plan_on_gpu(&job, cores, Transport::CopyEngines).stream_plan;
            assert_eq!(
                (stream_plan.feeders, stream_plan.helpers),
                (feeders, helpers),
                "{cores} cores"
            );
        }
    }

    #[test]
    fn small_jobs_that_run_concurrently_share_the_threads_and_large_ones_take_all() {
        let info = DeviceInfo::of_gpu((9, 0), (13, 0));
        let machine = Machine { cores: 16, concurrency: 4, devices: &[&info] };
        for (len, threads, chunk_size) in [(1 << 20, 4, 2 << 20), (1 << 28, 16, 8 << 20)] {
            let job = job(&[len], [(); 2].map(|()| Location::Pageable { unmapped: None }));
            let plan =
                Plan::new(&job, &Settings::default(), &machine, Transport::CopyEngines).unwrap();
            let stream_plan = &plan.devices[0].stream_plan;
            assert_eq!(
                (stream_plan.feeders + stream_plan.helpers, plan.chunk_size()),
                (threads, chunk_size)
            );
        }
    }

    #[test]
    fn a_tight_budget_gives_a_file_large_chunks_however_many_cores_there_are() {
        struct File;
        impl Store for File {
            fn read(&self, _: Request<'_>, _: &mut [u8]) -> Result<()> {
                unreachable!("the job is only planned")
            }
        }
        let job = job(&[1 << 28], [(); 2].map(|()| Location::Stored(Arc::new(File))));
        let info = DeviceInfo::of_gpu((9, 0), (13, 0));
        let plan = |cores: usize, budget: usize| {
            let machine = Machine { cores, concurrency: 1, devices: &[&info] };
            let settings = Settings { budget: Some(budget), ..Settings::default() };
            let plan = Plan::new(&job, &settings, &machine, Transport::CopyEngines).unwrap();
            assert!(plan.memory() <= budget);
            (plan.chunk_size(), plan.devices[0].stream_plan.streams)
        };
        for budget in [512 << 10, 1 << 20, 2 << 20] {
            let (on_two, on_sixteen) = (plan(2, budget), plan(16, budget));
            assert!(on_sixteen.0 >= on_two.0.min(SMALL_STORED_CHUNK), "{on_two:?} {on_sixteen:?}");
        }
        assert_eq!(plan(16, 16 << 20).1, 16);
    }

    #[test]
    fn a_small_job_is_zero_copy_and_a_large_one_takes_the_transport_that_is_asked_for() {
        use Transport::{CopyEngines, ZeroCopy};
        let choose = |len: usize, asked: Transport| {
            let pinned = Location::Pinned(Pinning { by_driver: true, mapped: true });
            let job = job(&[len], [pinned, Location::Pageable { unmapped: None }]);
            let plan = plan_on_gpu(&job, 16, asked);
            assert_eq!(plan.paths[1].route, Route::Staged);
            (plan.transport, plan.paths[0].route, plan.zero_copy_bytes())
        };
        assert_eq!(choose(1000, CopyEngines), (ZeroCopy, Route::Mapped, [4, 4]));
        assert_eq!(choose(1 << 28, ZeroCopy), (ZeroCopy, Route::Mapped, [4, 4]));
        assert_eq!(choose(1 << 28, CopyEngines), (CopyEngines, Route::Direct, [0, 0]));
    }

    #[test]
    fn under_a_watchdog_a_launch_is_bounded_unless_the_chunk_size_is_the_users_own() {
        let mut info = DeviceInfo::of_gpu((8, 6), (13, 0));
        info.gpu.as_mut().unwrap().has_watchdog = true;
        let machine = Machine { cores: 8, concurrency: 1, devices: &[&info] };
        let stand_in = DeviceArray::<f32>::zeros(&Device::cpu(), 1).unwrap();
        let on_device = || Location::Device(DeviceSlice::from(&stand_in).access(false));
        let longest = |job: &Job<'_>, chunk_size| {
            let settings = Settings { chunk_size, ..Settings::default() };
            let plan = Plan::new(job, &settings, &machine, Transport::CopyEngines).unwrap();
            plan.tiling.largest().len()
        };
        let mut copy = job(&[1 << 33], [on_device(), on_device()]);
        assert_eq!((longest(&copy, None), longest(&copy, Some(usize::MAX))), (1 << 30, 1 << 33));
        copy.program = Program::Hook(&|_| Ok(()));
        assert_eq!(longest(&copy, None), 1 << 20);
    }

    #[test]
    fn a_long_row_broadcasts_over_a_device_array_of_more_than_2_to_the_32_elements() {
        let stand_in = DeviceArray::<f32>::zeros(&Device::cpu(), 1).unwrap();
        let on_device = || Location::Device(DeviceSlice::from(&stand_in).access(false));
        let mut job = job(&[5000, 1 << 20], [on_device(), on_device()]);
        job.ports[0].strides[0] = 0;
        assert!(plan_on_gpu(&job, 16, Transport::CopyEngines).memory().0 <= DEVICE_BUDGET);
    }
}

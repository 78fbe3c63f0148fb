//! Enqueues an evaluation's jobs on one stream without waiting for them, if all their arrays are on
//! the device. The host then plans each job while the device runs the previous one.

use super::arena::{IfFull, Lease};
use super::device_state::{DeviceState, Streams};
use super::faults::Faults;
use super::part::placed_whole;
use crate::Result;
use crate::backend::{Backend, Command, StreamId};
use crate::chunking::Plan;
use crate::codegen::{ChunkArguments, Compiled, Enqueue, Module, Placed};
use crate::job::{Job, Port};
use crate::runtime::memory::region::{self, Access};
use std::sync::Arc;

/// A stream on which the jobs of one evaluation follow each other.
pub(crate) struct JobStream<'a> {
    device_state: &'a DeviceState,
    /// The resources of the jobs that have been enqueued since the last wait, if there are any.
    enqueued_jobs: Option<EnqueuedJobs<'a>>,
}

/// The resources that enqueued jobs need until they have been waited for.
struct EnqueuedJobs<'a> {
    streams: Streams<'a>,
    /// The memory that the jobs use in turn for their partial states.
    workspace: Lease<'a>,
    workspace_bytes: usize,
    faults: Faults,
    /// The pinned memory that the faults are in.
    pinned: Lease<'a>,
    modules: Vec<Arc<Module>>,
    arrays: Vec<Access>,
}

struct OnStream<'a> {
    backend: &'a dyn Backend,
    stream: StreamId,
}

impl<'a> JobStream<'a> {
    pub fn new(device_state: &'a DeviceState) -> Self {
        Self { device_state, enqueued_jobs: None }
    }

    /// Returns whether a job can join the stream. The job must be one chunk, and need nothing from
    /// the host.
    pub(super) fn accepts(job: &Job<'_>, plan: &Plan) -> bool {
        let is_whole = plan.tiling.largest().len() == plan.tiling.elements();
        is_whole
            && plan.devices[0].constants.bytes == 0
            && job.ports.len() <= Faults::MOST
            && !job.ports.iter().any(Port::is_on_host)
    }

    pub fn is_idle(&self) -> bool {
        self.enqueued_jobs.is_none()
    }

    /// Enqueues a job, and returns the number of kernels that had to be compiled for it.
    ///
    /// # Safety
    /// [`accepts`](Self::accepts) must have returned true for the job. Its arrays must be the ones
    /// that its program expects, and stay borrowed until the next [`wait`](Self::wait).
    pub(super) unsafe fn enqueue(
        &mut self,
        job: &Job<'_>,
        plan: &Plan,
        compiled: Compiled<'_>,
        if_full: IfFull,
    ) -> Result<usize> {
        let (device_plan, chunk) = (&plan.devices[0], plan.tiling.largest());
        let bytes = device_plan.slot.partials.len();
        if self.enqueued_jobs.as_ref().is_some_and(|enqueued_jobs| {
            enqueued_jobs.workspace_bytes < bytes || !enqueued_jobs.faults.has_room_for(job)
        }) {
            self.wait()?;
        }
        let enqueued_jobs = match &mut self.enqueued_jobs {
            Some(enqueued_jobs) => enqueued_jobs,
            closed => closed.insert(EnqueuedJobs::new(self.device_state, bytes, if_full)?),
        };

        let EnqueuedJobs { faults, pinned, .. } = enqueued_jobs;
        let ports: Vec<Placed> =
            placed_whole(job, plan, |len: usize| pinned.address + faults.add(len));
        let first = enqueued_jobs.workspace.address;
        let arguments = ChunkArguments {
            lengths: &chunk.lengths,
            ports: &ports,
            constants_address: 0,
            most_threads: usize::MAX,
            partials: first..first + bytes,
            continues: job.continues,
        };
        let (tracker, earlier) =
            (&enqueued_jobs.streams.each[0].tracker, enqueued_jobs.arrays.len());
        enqueued_jobs.arrays.extend(job.ports.iter().filter_map(Port::on_device).cloned());
        // Whoever leases the workspace next then waits for this job.
        enqueued_jobs.arrays.extend(enqueued_jobs.workspace.access(bytes));
        // SAFETY: `enqueue` requires the arrays to be the ones that the program expects. `submit`
        // orders the work with other uses of them, and with their being freed. `self` keeps the
        // kernels until it has waited, or has handed them to the device's state.
        let enqueued =
            region::submit(tracker, &enqueued_jobs.arrays[earlier..], |backend, stream| unsafe {
                compiled.enqueue(&arguments, &OnStream { backend, stream })
            });
        // The CPU device's launches point into `compiled`, so they must finish before it is taken
        // apart.
        let waited =
            if self.device_state.device.info().is_gpu() { Ok(()) } else { tracker.drain() };
        let new_kernels = compiled.new_kernels();
        enqueued_jobs.modules.extend(compiled.into_modules());
        enqueued.and(waited).map(|()| new_kernels)
    }

    /// Returns without waiting for the jobs, if none of them can fail. The host then plans the next
    /// step of a loop while the device computes this one. Whatever uses the jobs' arrays later
    /// waits for them.
    pub fn leave_running(&mut self) -> Result<()> {
        let Some(enqueued_jobs) = self.enqueued_jobs.take_if(|enqueued_jobs| {
            enqueued_jobs.faults.is_empty() && !self.device_state.values.has_budget()
        }) else {
            return self.wait();
        };
        self.device_state.detach(&enqueued_jobs.streams.each[0].tracker, &enqueued_jobs.modules);
        Ok(())
    }

    /// Waits for all jobs, releases their memory, and reports a bad index that any of them met.
    pub fn wait(&mut self) -> Result<()> {
        let Some(enqueued_jobs) = self.enqueued_jobs.take() else { return Ok(()) };
        enqueued_jobs.streams.each[0].tracker.drain()?;
        enqueued_jobs.arrays.iter().for_each(|access| access.region.forget_finished());
        // SAFETY: `EnqueuedJobs::new` has cleared the faults, and the stream has been drained.
        unsafe { enqueued_jobs.faults.check(enqueued_jobs.pinned.address) }
    }
}

impl<'a> EnqueuedJobs<'a> {
    /// Leases the memory in the order in which `Ring::new` does, so that no two jobs can wait for
    /// each other.
    fn new(device_state: &'a DeviceState, bytes: usize, if_full: IfFull) -> Result<Self> {
        // The workspace takes spare memory even if the first job needs none, so that a later job
        // that does need one does not force a wait.
        let bytes = bytes.max(device_state.on_device.spare_bytes());
        let workspace = device_state.on_device.lease(bytes, if_full)?;
        let pinned = device_state.pinned.lease(Faults::BYTES, if_full)?;
        // SAFETY: the lease has room for all faults, and no job has been given it yet.
        unsafe { Faults::clear(pinned.address) };
        Ok(Self {
            streams: device_state.streams(1)?,
            workspace,
            workspace_bytes: bytes,
            faults: Faults::default(),
            pinned,
            modules: Vec::new(),
            arrays: Vec::new(),
        })
    }
}

impl Drop for JobStream<'_> {
    /// Waits for the jobs, because no work may outlive the borrows of the arrays, even after an
    /// error or a panic.
    fn drop(&mut self) {
        drop(self.wait());
    }
}

impl Enqueue for OnStream<'_> {
    unsafe fn now(&self, command: Command) -> Result<()> {
        // SAFETY: `Enqueue::now` requires the command's memory to stay valid and free of
        // conflicting use until the command has run.
        unsafe { self.backend.enqueue(self.stream, &command) }
    }

    fn in_turn(&self, act: &dyn Fn() -> Result<()>) -> Result<()> {
        act()
    }
}

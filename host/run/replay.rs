//! Runs an evaluation from the list of its launches, into which only addresses and constants must be filled.
//!
//! The first run enqueues the launches one by one. Later runs make a CUDA graph of them, update the nodes that have
//! changed, and launch that. An update costs the host a tenth of a launch.
//!
//! The launches are in *stages*. Those of one stage may run at the same time, after all of the stage before.

use super::arena::Lease;
use super::device_state::{DeviceState, Streams};
use super::executor::Executor;
use super::faults::Faults;
use super::report::Report;
use crate::backend::{
    Address, Backend, Command, Direction, ExecId, FunctionId, Gpu, GraphId, Launch, NodeId,
    StreamId, Transfer,
};
use crate::chunking::ALIGNMENT;
use crate::codegen::{InUse, JoinedLaunch, Module, while_compiling};
use crate::runtime::device::owned::Owned;
use crate::runtime::memory::region::{self, Access};
use crate::{Device, Result};
use std::sync::Arc;

/// A graph of fewer launches is no quicker than they are.
const LEAST_NODES: usize = 2;
/// A stage is cut after this many launches, since each gets an edge from all of the stage before.
const WIDEST_STAGE: usize = 16;
/// In a run's pinned memory, the upload follows the faults.
const UPLOAD_START: usize = Faults::BYTES.next_multiple_of(ALIGNMENT);

pub(crate) struct Replay {
    /// This field is dropped first, while the modules of its kernels are still loaded.
    graph: Option<LaunchGraph>,
    /// The position of the device among the engine's devices.
    device_index: usize,
    pub(super) launches: Vec<ReplayedLaunch>,
    pub(super) faults: Faults,
    /// The bytes that the launches use in turn for their partial states.
    pub(super) workspace_bytes: usize,
    pub(super) report: Report,
    /// What the first run has compiled.
    compiled: Option<CompiledLaunches>,
}

pub(super) struct ReplayedLaunch {
    pub launch: JoinedLaunch,
    pub patches: Vec<Patch>,
    pub ends_stage: bool,
}

/// A word of a launch that differs from run to run. It is `offset` more than the value of its `origin`.
pub(super) struct Patch {
    pub word: usize,
    pub origin: Origin,
    pub offset: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Origin {
    /// The address of the array with this number, rounded down to [`ALIGNMENT`].
    Array(usize),
    /// The word at this position among the constants.
    Constant(usize),
    Workspace,
    Faults,
}

struct CompiledLaunches {
    /// The kernel of each launch.
    functions: Vec<FunctionId>,
    modules: Vec<Arc<Module>>,
}

struct LaunchGraph {
    exec: Owned<ExecId>,
    /// The node of each launch. The nodes live as long as their graph does.
    nodes: Vec<NodeId>,
    _graph: Owned<GraphId>,
}

/// What one run of a replay works on.
pub(crate) struct ReplayInputs<'a> {
    /// The address of each array, by the number that its stand-in had.
    pub addresses: Vec<Address>,
    /// What the launches read and write of the device's arrays.
    pub accesses: Vec<Access>,
    pub constants: Vec<u64>,
    /// The arrays that the launches write to pinned memory, each with its number and its bytes.
    pub pinned: &'a [(usize, usize)],
    /// Bytes that must be copied to an address on the device before the launches. The accesses cover that memory too.
    pub upload: (&'a [u8], Address),
    /// Whether the run may return while the device still works.
    pub returns_early: bool,
}

impl Replay {
    pub(super) fn new(executor: &Executor, device_index: usize) -> Self {
        Self {
            device_index,
            launches: Vec::new(),
            faults: Faults::default(),
            workspace_bytes: 0,
            report: executor.blank_outcome().report,
            compiled: None,
            graph: None,
        }
    }

    pub(super) fn modules(&self) -> impl Iterator<Item = &Arc<Module>> {
        self.launches.iter().map(|replayed: &ReplayedLaunch| &replayed.launch.module)
    }

    /// Runs the launches. When they have ended, `take` gets the position and the address of each pinned array.
    ///
    /// # Safety
    /// The executor must have the settings and the device of the rehearsal. The arrays must be laid out and aligned as their
    /// stand-ins were, and the accesses must cover them.
    pub unsafe fn run(
        &mut self,
        executor: &Executor,
        mut inputs: ReplayInputs<'_>,
        report: &mut Report,
        mut take: impl FnMut(usize, Address),
    ) -> Result<()> {
        let device_state: &DeviceState = &executor.device_states()[self.device_index];
        let is_first_run: bool = self.compiled.is_none();
        report.clone_from(&self.report);
        if is_first_run {
            report.compiled = self.compile()?;
        }

        let mut workspace: Address = 0;
        if self.workspace_bytes > 0 {
            // With few different sizes, all replays can use the same few blocks of the pool.
            let memory =
                Arc::new(device_state.values.allocate(self.workspace_bytes.next_power_of_two())?);
            workspace = memory.address;
            inputs.accesses.push(Access::whole(&memory, true));
        }
        let pinned: Option<Lease<'_>> = self.lease_pinned(executor, &mut inputs)?;
        let faults: Address = pinned.as_ref().map_or(0, |lease: &Lease<'_>| lease.address);
        let (uploaded, to): (usize, Address) = (inputs.upload.0.len(), inputs.upload.1);
        let upload: Option<Transfer> = (uploaded > 0)
            .then(|| Transfer::flat(Direction::Up, faults + UPLOAD_START, to, uploaded));
        report.uploaded_bytes += uploaded;
        report.staged_bytes += uploaded;
        let value_of = |origin: Origin| match origin {
            Origin::Array(number) => (inputs.addresses[number] / ALIGNMENT * ALIGNMENT) as u64,
            Origin::Constant(position) => inputs.constants[position],
            Origin::Workspace => workspace as u64,
            Origin::Faults => faults as u64,
        };
        self.fill_in(&device_state.device, value_of)?;
        if !is_first_run && self.graph.is_none() && self.launches.len() >= LEAST_NODES {
            self.graph = Some(self.make_graph(&device_state.device)?);
        }

        let streams: Streams<'_> = device_state.streams(1)?;
        let tracker = &streams.each[0].tracker;
        // SAFETY: the work touches only the arrays and the pinned memory, whose other uses `submit` orders it with. The
        // modules are kept until the stream has been drained.
        let enqueued: Result<()> =
            region::submit(tracker, &inputs.accesses, |backend, stream| unsafe {
                upload.map_or(Ok(()), |upload: Transfer| {
                    backend.enqueue(stream, &Command::Copy(upload))
                })?;
                self.enqueue(backend, stream)
            });
        if enqueued.is_ok()
            && inputs.returns_early
            && self.faults.is_empty()
            && inputs.pinned.is_empty()
        {
            device_state.detach(tracker, &self.compiled().modules);
            return Ok(());
        }
        enqueued.and(tracker.drain())?;
        inputs.accesses.iter().for_each(|access: &Access| access.region.forget_finished());
        // SAFETY: if there are any faults, `lease_pinned` has cleared them, and the stream has been drained.
        unsafe { self.faults.check(faults)? };
        for (position, &(number, bytes)) in inputs.pinned.iter().enumerate() {
            take(position, inputs.addresses[number]);
            (report.downloaded_bytes, report.staged_bytes, report.zero_copy) =
                (report.downloaded_bytes + bytes, report.staged_bytes + bytes, true);
        }
        Ok(())
    }

    /// Compiles the kernels side by side, and returns how many were new.
    fn compile(&mut self) -> Result<usize> {
        let in_use: InUse = InUse::default();
        let function = |ReplayedLaunch { launch, .. }: &ReplayedLaunch| {
            in_use.function(&launch.module, launch.entry)
        };
        let (functions, ahead): (Result<Vec<FunctionId>>, usize) =
            while_compiling(self.modules(), || self.launches.iter().map(function).collect());
        let new: usize = ahead + in_use.new_kernels();
        self.compiled =
            Some(CompiledLaunches { functions: functions?, modules: in_use.into_modules() });
        Ok(new)
    }

    fn compiled(&self) -> &CompiledLaunches {
        self.compiled.as_ref().expect("a run starts by compiling")
    }

    /// Leases the pinned memory, if any is needed. It holds the faults, a copy of the upload, and then the pinned arrays,
    /// which get their addresses.
    fn lease_pinned<'e>(
        &self,
        executor: &'e Executor,
        inputs: &mut ReplayInputs<'_>,
    ) -> Result<Option<Lease<'e>>> {
        let upload: &[u8] = inputs.upload.0;
        if self.faults.is_empty() && inputs.pinned.is_empty() && upload.is_empty() {
            return Ok(None);
        }
        let mut bytes: usize = UPLOAD_START + upload.len().next_multiple_of(ALIGNMENT);
        for &(number, own_bytes) in inputs.pinned {
            inputs.addresses[number] = bytes;
            bytes += own_bytes.next_multiple_of(ALIGNMENT);
        }
        let lease: Lease<'e> =
            executor.device_states()[self.device_index].pinned.lease(bytes, executor.if_full())?;
        inputs
            .pinned
            .iter()
            .for_each(|&(number, _): &(usize, usize)| inputs.addresses[number] += lease.address);
        // SAFETY: the lease starts with room for all faults and for the upload, and no work uses it now.
        unsafe {
            Faults::clear(lease.address);
            ((lease.address + UPLOAD_START) as *mut u8)
                .copy_from_nonoverlapping(upload.as_ptr(), upload.len());
        }
        // The run may return before the upload has ended. With this access, the next job to lease the memory waits for the run.
        inputs.accesses.extend(lease.access(bytes).filter(|_| !upload.is_empty()));
        Ok(Some(lease))
    }

    /// Fills in the launches' words, and updates the graph's node for each launch that changes.
    fn fill_in(&mut self, device: &Device, value_of: impl Fn(Origin) -> u64) -> Result<()> {
        // If an update fails, the graph no longer agrees with the launches, and so must be lost.
        let graph: Option<LaunchGraph> = self.graph.take();
        for number in 0..self.launches.len() {
            let (ReplayedLaunch { launch, patches, .. }, mut has_changed) =
                (&mut self.launches[number], false);
            for &Patch { word, origin, offset } in &*patches {
                let value: u64 = value_of(origin).wrapping_add(offset);
                has_changed |= std::mem::replace(&mut launch.words[word], value) != value;
            }
            if let Some(LaunchGraph { exec, nodes, .. }) = graph.as_ref().filter(|_| has_changed) {
                device.backend()?.update_node(
                    exec.id,
                    nodes[number],
                    &Command::Launch(self.launch(number)),
                )?;
            }
        }
        self.graph = graph;
        Ok(())
    }

    fn launch(&self, number: usize) -> Launch {
        self.launches[number].launch.with(self.compiled().functions[number])
    }

    fn make_graph(&self, device: &Device) -> Result<LaunchGraph> {
        let gpu: &dyn Gpu = device.gpu("a replay")?;
        let graph: Owned<GraphId> = Owned::new(&device.uncounted(), gpu.create_graph()?);
        let (mut nodes, mut stage_before): (Vec<NodeId>, std::ops::Range<usize>) =
            (Vec::new(), 0..0);
        for (number, replayed) in self.launches.iter().enumerate() {
            nodes.push(gpu.add_node(
                graph.id,
                &self.launch(number),
                &nodes[stage_before.clone()],
            )?);
            if replayed.ends_stage || nodes.len() - stage_before.end == WIDEST_STAGE {
                stage_before = stage_before.end..nodes.len();
            }
        }
        let exec: Owned<ExecId> =
            Owned::new(&graph.device, device.backend()?.instantiate(graph.id)?);
        Ok(LaunchGraph { exec, nodes, _graph: graph })
    }

    /// # Safety
    /// The memory that the launches name must stay valid, and free of races, until they have run.
    unsafe fn enqueue(&self, backend: &dyn Backend, stream: StreamId) -> Result<()> {
        // SAFETY: the caller keeps the memory, and the graph's nodes have the same words as the launches.
        unsafe {
            match &self.graph {
                Some(graph) => backend.replay(graph.exec.id, stream),
                None => (0..self.launches.len()).try_for_each(|number: usize| {
                    backend.enqueue(stream, &Command::Launch(self.launch(number)))
                }),
            }
        }
    }
}

//! A GPU as a `Backend`.
//!
//! The calls that destroy or release something run in destructors, so they discard the driver's
//! status. If such a call fails, the object only leaks.

use super::context::{self, PrimaryContext, RelaxedCaptureGuard};
use super::loader::{self, check, check_ready};
use super::pinned::PinnedAllocator;
use super::{modules, work};
use crate::backend::{
    Address, Backend, CaptureMode, Command, DeviceInfo, EventFlags, EventId, ExecId, FunctionId,
    Gpu, GraphId, IpcBytes, Launch, Memory, ModuleId, NodeId, StatusCallback, StreamId, StreamKind,
};
use crate::sync::lock;
use crate::{Error, Result, UpdateRefusal};
use cust::sys::{self, CUstreamCaptureMode};
use ndstream_kernels::__private::Definition;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

/// `cuda.h` has these two handles as macros, so the bindings lack them.
const LEGACY_STREAM: StreamId = StreamId(1);
const PER_THREAD_STREAM: StreamId = StreamId(2);

pub(crate) struct Cuda {
    context: PrimaryContext,
    info: DeviceInfo,
    modules: modules::Modules,
    pinned: PinnedAllocator,
}

impl Cuda {
    /// Opens GPU number `ordinal`. `admit` may refuse the GPU before its context is created.
    pub fn open(ordinal: usize, admit: fn(&DeviceInfo) -> Result<()>) -> Result<Self> {
        use sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM as MAPS;
        let (device, mut info) = context::describe(ordinal)?;
        admit(&info)?;
        let pinned = PinnedAllocator::new(context::has(device, MAPS));
        let context = PrimaryContext::retain(device, &mut info)?;
        context.bind().map(|_bound| modules::load_compiler())?;
        Ok(Self { context, info, modules: modules::Modules::default(), pinned })
    }

    /// Runs one driver call in this GPU's context.
    #[inline]
    fn call(&self, operation: &'static str, call: impl FnOnce() -> sys::CUresult) -> Result<()> {
        let _bound = self.context.bind()?;
        check(operation, call())
    }

    /// Runs one driver call in this GPU's context, in the relaxed mode, so that no capture can
    /// refuse it.
    #[inline]
    fn call_relaxed(
        &self,
        operation: &'static str,
        call: impl FnOnce() -> sys::CUresult,
    ) -> Result<()> {
        self.call(operation, || {
            let _relaxed = RelaxedCaptureGuard::enter();
            call()
        })
    }

    /// Runs a driver call that asks whether work has finished, and returns its answer.
    fn query(&self, operation: &'static str, call: impl FnOnce() -> sys::CUresult) -> Result<bool> {
        let _bound = self.context.bind()?;
        let _relaxed = RelaxedCaptureGuard::enter();
        check_ready(operation, call())
    }

    /// Runs a driver call that creates a handle, so that no capture can refuse it, and returns the
    /// handle.
    fn create<H>(
        &self,
        operation: &'static str,
        call: impl FnOnce(&mut *mut H) -> sys::CUresult,
    ) -> Result<usize> {
        let mut handle = null_mut();
        self.call_relaxed(operation, || call(&mut handle))?;
        Ok(handle as usize)
    }
}

pub(crate) fn count() -> Result<usize> {
    context::count()
}

impl Backend for Cuda {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn wait_for_device(&self) -> Result<()> {
        // SAFETY: the call has no arguments.
        self.call("synchronize the device", || unsafe { sys::cuCtxSynchronize() })
    }

    fn allocate(&self, memory: Memory, bytes: usize, stream: Option<StreamId>) -> Result<Address> {
        if memory == Memory::Pinned {
            let _bound = self.context.bind()?;
            return self.pinned.allocate(bytes);
        }
        const OPERATION: &str = "allocate device memory";
        let mut address = 0;
        match stream {
            // SAFETY: the call only fills the address, and the stream is alive.
            Some(stream) => self.call_relaxed(OPERATION, || unsafe {
                sys::cuMemAllocAsync(&mut address, bytes, stream.0 as _)
            })?,
            // SAFETY: the call only fills the address.
            None => self.call(OPERATION, || unsafe { sys::cuMemAlloc_v2(&mut address, bytes) })?,
        }
        Ok(address as Address)
    }

    unsafe fn free(
        &self,
        memory: Memory,
        address: Address,
        _: usize,
        stream: Option<StreamId>,
    ) -> Result<()> {
        // SAFETY: `free` requires `address` to be an allocation of this kind that nothing uses any
        // more, or will use once `stream` gets here.
        self.call_relaxed("free memory", || unsafe {
            match (memory, stream) {
                (Memory::Pinned, _) => self.pinned.free(address),
                (Memory::Device, Some(stream)) => sys::cuMemFreeAsync(address as _, stream.0 as _),
                (Memory::Device, None) => sys::cuMemFree_v2(address as _),
            }
        })
    }

    unsafe fn register(&self, address: Address, bytes: usize) -> Result<()> {
        const PORTABLE: u32 = 0x1;
        // SAFETY: `register` requires the range to stay allocated until `unregister`.
        self.call_relaxed("pin an array", || unsafe {
            sys::cuMemHostRegister_v2(address as _, bytes, PORTABLE)
        })
    }

    fn unregister(&self, address: Address) {
        // SAFETY: the driver looks the address up, and does not touch the memory.
        let _ = self
            .call_relaxed("unpin an array", || unsafe { sys::cuMemHostUnregister(address as _) });
    }

    fn create_stream(&self, kind: StreamKind) -> Result<StreamId> {
        match kind {
            StreamKind::Legacy => Ok(LEGACY_STREAM),
            StreamKind::PerThread(_) => Ok(PER_THREAD_STREAM),
            StreamKind::Created { blocking, priority } => {
                let flags = u32::from(!blocking);
                // SAFETY: the call only fills the handle.
                self.create("create a stream", |stream| unsafe {
                    sys::cuStreamCreateWithPriority(stream, flags, priority)
                })
                .map(StreamId)
            }
        }
    }

    fn destroy_stream(&self, stream: StreamId) {
        if stream != LEGACY_STREAM && stream != PER_THREAD_STREAM {
            // SAFETY: the handle is alive. Work that is still queued runs to its end.
            let _ = self.call_relaxed("destroy a stream", || unsafe {
                sys::cuStreamDestroy_v2(stream.0 as _)
            });
        }
    }

    fn wait_for_stream(&self, stream: StreamId) -> Result<()> {
        // SAFETY: the handle is alive.
        self.call_relaxed("synchronize a stream", || unsafe {
            sys::cuStreamSynchronize(stream.0 as _)
        })
    }

    fn is_stream_idle(&self, stream: StreamId) -> Result<bool> {
        // SAFETY: the handle is alive.
        self.query("query a stream", || unsafe { sys::cuStreamQuery(stream.0 as _) })
    }

    unsafe fn enqueue(&self, stream: StreamId, command: &Command) -> Result<()> {
        let _bound = self.context.bind()?;
        // SAFETY: the context is bound, and `enqueue` requires the command's memory to stay valid
        // and free of conflicting use until the command has run.
        unsafe { work::enqueue(stream.0 as _, command) }
    }

    fn add_callback(&self, stream: StreamId, callback: StatusCallback) -> Result<()> {
        let _bound = self.context.bind()?;
        work::add_callback(stream.0 as _, callback)
    }

    fn load(&self, kernel: &Definition) -> Result<FunctionId> {
        // The mode is relaxed because a kernel's first launch may be inside a capture.
        let _bound = self.context.bind()?;
        let _relaxed = RelaxedCaptureGuard::enter();
        self.modules.function(kernel)
    }

    fn create_event(&self, flags: EventFlags) -> Result<EventId> {
        let bits = u32::from(flags.blocking_sync)
            | u32::from(flags.untimed) << 1
            | u32::from(flags.interprocess) << 2;
        // SAFETY: the call only fills the handle.
        self.create("create an event", |event| unsafe { sys::cuEventCreate(event, bits) })
            .map(EventId)
    }

    fn destroy_event(&self, event: EventId) {
        // SAFETY: the handle is alive. Waits that are still queued are not affected.
        let _ = self
            .call_relaxed("destroy an event", || unsafe { sys::cuEventDestroy_v2(event.0 as _) });
    }

    fn record(&self, event: EventId, stream: StreamId) -> Result<()> {
        // SAFETY: the handles are alive.
        self.call("record an event", || unsafe { sys::cuEventRecord(event.0 as _, stream.0 as _) })
    }

    fn order_after(&self, stream: StreamId, event: EventId) -> Result<()> {
        // SAFETY: the handles are alive.
        self.call("make a stream wait", || unsafe {
            sys::cuStreamWaitEvent(stream.0 as _, event.0 as _, 0)
        })
    }

    fn wait_for_event(&self, event: EventId) -> Result<()> {
        // SAFETY: the handle is alive.
        self.call_relaxed("synchronize an event", || unsafe {
            sys::cuEventSynchronize(event.0 as _)
        })
    }

    fn is_event_done(&self, event: EventId) -> Result<bool> {
        // SAFETY: the handle is alive.
        self.query("query an event", || unsafe { sys::cuEventQuery(event.0 as _) })
    }

    fn milliseconds_between(&self, start: EventId, stop: EventId) -> Result<f64> {
        let mut milliseconds = 0.0;
        // SAFETY: the handles are alive, and the call only fills the time.
        self.call_relaxed("measure an elapsed time", || unsafe {
            sys::cuEventElapsedTime(&mut milliseconds, start.0 as _, stop.0 as _)
        })?;
        Ok(milliseconds.into())
    }

    fn begin_capture(&self, stream: StreamId, mode: CaptureMode) -> Result<()> {
        let mode = match mode {
            CaptureMode::Global => CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL,
            CaptureMode::ThreadLocal => CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
            CaptureMode::Relaxed => CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED,
        };
        // SAFETY: the handle is alive.
        self.call("begin a capture", || unsafe {
            sys::cuStreamBeginCapture_v2(stream.0 as _, mode)
        })
    }

    fn last_captured(&self, stream: StreamId) -> Result<NodeId> {
        const OPERATION: &str = "find a captured node";
        let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        let mut frontier = null();
        let mut count = 0;
        // SAFETY: the handle is alive, and the call only fills the three outputs.
        self.call(OPERATION, || unsafe {
            sys::cuStreamGetCaptureInfo_v2(
                stream.0 as _,
                &mut status,
                null_mut(),
                null_mut(),
                &mut frontier,
                &mut count,
            )
        })?;
        if count != 1 {
            return Err(loader::describe(
                OPERATION,
                sys::CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED as u32,
            ));
        }
        // SAFETY: the list has one node, and stays valid until the next call on this stream.
        Ok(NodeId(unsafe { *frontier } as usize))
    }

    fn end_capture(&self, stream: StreamId) -> Result<GraphId> {
        let mut graph = null_mut();
        // SAFETY: the stream is alive, and the call only fills the handle.
        self.call("end a capture", || unsafe {
            sys::cuStreamEndCapture(stream.0 as _, &mut graph)
        })?;
        Ok(GraphId(graph as usize))
    }

    fn destroy_graph(&self, graph: GraphId) {
        // SAFETY: the handle is alive.
        let _ =
            self.call_relaxed("destroy a graph", || unsafe { sys::cuGraphDestroy(graph.0 as _) });
    }

    fn instantiate(&self, graph: GraphId) -> Result<ExecId> {
        // SAFETY: the graph is alive, and the call only fills the handle.
        self.create("instantiate a graph", |exec| unsafe {
            sys::cuGraphInstantiateWithFlags(exec, graph.0 as _, 0)
        })
        .map(ExecId)
    }

    fn destroy_exec(&self, exec: ExecId) {
        // SAFETY: the handle is alive.
        let _ = self
            .call_relaxed("destroy a graph", || unsafe { sys::cuGraphExecDestroy(exec.0 as _) });
    }

    unsafe fn replay(&self, exec: ExecId, stream: StreamId) -> Result<()> {
        // SAFETY: the handles are alive, and `replay` requires the memory of every node to stay
        // valid and free of conflicting use until the node has run.
        self.call("replay a graph", || unsafe { sys::cuGraphLaunch(exec.0 as _, stream.0 as _) })
    }

    fn update_node(&self, exec: ExecId, node: NodeId, command: &Command) -> Result<()> {
        let _bound = self.context.bind()?;
        work::update_node(self.context.raw(), exec, node, command)
    }

    fn update_exec(&self, exec: ExecId, graph: GraphId) -> Result<()> {
        let mut node = null_mut();
        let mut reason = 0_u32;
        // SAFETY: the handles are alive. The driver writes the reason into an integer, because
        // newer drivers have reasons that the bindings' enum lacks.
        let updated = self.call("update a graph", || unsafe {
            sys::cuGraphExecUpdate(exec.0 as _, graph.0 as _, &mut node, (&raw mut reason).cast())
        });
        updated.map_err(|error| match reason {
            0 | 1 => error,
            2 => Error::GraphUpdate(UpdateRefusal::TopologyChanged),
            3 => Error::GraphUpdate(UpdateRefusal::NodeKindChanged),
            4 | 7 => Error::GraphUpdate(UpdateRefusal::KernelChanged),
            5 => Error::GraphUpdate(UpdateRefusal::ParametersChanged),
            other => Error::GraphUpdate(UpdateRefusal::Other(other)),
        })
    }

    fn as_gpu(&self) -> Option<&dyn Gpu> {
        Some(self)
    }
}

impl Gpu for Cuda {
    fn raw_context(&self) -> usize {
        self.context.raw() as usize
    }

    fn adopt_thread(&self) -> Result<()> {
        self.context.bind().map(context::ContextGuard::keep_if_first)
    }

    fn in_context(&self, work: &mut dyn FnMut()) -> Result<()> {
        self.context.bind().map(|_bound| work())
    }

    fn outside_captures(&self, work: &mut dyn FnMut()) {
        let _relaxed = RelaxedCaptureGuard::enter();
        work()
    }

    fn load_module(
        &self,
        ptx: &str,
        entries: &[&'static str],
    ) -> Result<(ModuleId, Vec<FunctionId>)> {
        let _bound = self.context.bind()?;
        let _relaxed = RelaxedCaptureGuard::enter();
        self.modules.load(ptx, entries)
    }

    fn allow_shared_bytes(&self, function: FunctionId, bytes: usize) -> Result<()> {
        let _bound = self.context.bind()?;
        let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the context is bound, and the function's module is loaded.
        check("give a kernel more shared memory", unsafe {
            sys::cuFuncSetAttribute(function.0 as _, attribute, bytes as i32)
        })
    }

    unsafe fn unload_module(&self, module: ModuleId) {
        if let Ok(_bound) = self.context.bind() {
            let _relaxed = RelaxedCaptureGuard::enter();
            // SAFETY: the context is bound, and `unload_module` requires that the module's kernels
            // are not running and are not launched again.
            unsafe { self.modules.unload(module) }
        }
    }

    fn create_graph(&self) -> Result<GraphId> {
        // SAFETY: the call only fills the handle.
        self.create("create a graph", |graph| unsafe { sys::cuGraphCreate(graph, 0) }).map(GraphId)
    }

    fn add_node(&self, graph: GraphId, launch: &Launch, after: &[NodeId]) -> Result<NodeId> {
        let after: Vec<sys::CUgraphNode> = after.iter().map(|node: &NodeId| node.0 as _).collect();
        let add = |node: &mut sys::CUgraphNode| {
            // SAFETY: the handles are alive, and the driver copies the description and the parameters.
            work::with_description(launch, |description| unsafe {
                sys::cuGraphAddKernelNode(
                    node,
                    graph.0 as _,
                    after.as_ptr(),
                    after.len(),
                    description,
                )
            })
        };
        self.create("add a graph node", add).map(NodeId)
    }

    fn reserve_stack(&self, bytes: usize) -> Result<()> {
        // Without this lock, two threads that both found the stack too small could leave it at the
        // smaller of their sizes.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = lock(&TURN);
        let limit = sys::CUlimit::CU_LIMIT_STACK_SIZE;
        let mut held = 0;
        // SAFETY: the call only fills `held`.
        self.call("read the stack's size", || unsafe { sys::cuCtxGetLimit(&mut held, limit) })?;
        if held >= bytes {
            return Ok(());
        }
        // SAFETY: the driver waits for running kernels before it moves their stacks.
        self.call("reserve that much stack", || unsafe { sys::cuCtxSetLimit(limit, bytes) })
    }

    fn export_memory(&self, base: Address) -> Result<IpcBytes> {
        let mut handle = sys::CUipcMemHandle { reserved: [0; 64] };
        // SAFETY: the call looks the address up, and only fills the handle.
        self.call("export device memory", || unsafe {
            sys::cuIpcGetMemHandle(&mut handle, base as _)
        })?;
        Ok(bytemuck::cast(handle.reserved))
    }

    unsafe fn open_memory(&self, handle: &IpcBytes) -> Result<Address> {
        const LAZY_PEER_ACCESS: u32 = 0x1;
        let handle = sys::CUipcMemHandle { reserved: bytemuck::cast(*handle) };
        let mut base = 0;
        // SAFETY: `open_memory` requires a genuine handle, whose process keeps the memory until it
        // is closed here.
        self.call("open another process's memory", || unsafe {
            sys::cuIpcOpenMemHandle_v2(&mut base, handle, LAZY_PEER_ACCESS)
        })?;
        Ok(base as Address)
    }

    unsafe fn close_memory(&self, base: Address) {
        // SAFETY: `close_memory` requires that nothing uses the memory any more.
        let _ = self.call_relaxed("close another process's memory", || unsafe {
            sys::cuIpcCloseMemHandle(base as _)
        });
    }

    fn export_event(&self, event: EventId) -> Result<IpcBytes> {
        let mut handle = sys::CUipcEventHandle { reserved: [0; 64] };
        // SAFETY: the event is alive, and the call only fills the handle.
        self.call("export an event", || unsafe {
            sys::cuIpcGetEventHandle(&mut handle, event.0 as _)
        })?;
        Ok(bytemuck::cast(handle.reserved))
    }

    unsafe fn open_event(&self, handle: &IpcBytes) -> Result<EventId> {
        let handle = sys::CUipcEventHandle { reserved: bytemuck::cast(*handle) };
        // SAFETY: `open_event` requires a genuine handle, whose process keeps the event while it is
        // used here.
        self.create("open another process's event", |event| unsafe {
            sys::cuIpcOpenEventHandle(event, handle)
        })
        .map(EventId)
    }
}

//! The traits that the CUDA device and the CPU device implement.

use super::command::{Command, Launch};
use super::info::DeviceInfo;
use super::types::{
    Address, CaptureMode, EventFlags, EventId, ExecId, FunctionId, GraphId, IpcBytes, Memory,
    ModuleId, NodeId, StatusCallback, StreamId, StreamKind,
};
use crate::{Error, Result};
use ndstream_kernels::__private::Definition;
use std::time::Duration;

/// The calls that every device supports. Each handle that is passed in must have come from this
/// device and still be alive, which the runtime's `Owned` handles ensure.
///
/// When a `wait_*` call returns, the awaited work no longer touches memory, even after an error.
pub(crate) trait Backend: Send + Sync {
    fn info(&self) -> &DeviceInfo;
    fn wait_for_device(&self) -> Result<()>;

    /// Allocates `bytes` bytes, which must not be zero. Memory that the host can reach is
    /// initialised. With a stream, the memory exists from that point in the stream on.
    fn allocate(&self, memory: Memory, bytes: usize, stream: Option<StreamId>) -> Result<Address>;
    /// Frees an allocation at once, or with a stream, when the stream gets here.
    ///
    /// # Safety
    /// The arguments must describe an allocation that nothing uses, or that nothing will use once
    /// `stream` gets here.
    unsafe fn free(
        &self,
        memory: Memory,
        address: Address,
        bytes: usize,
        stream: Option<StreamId>,
    ) -> Result<()>;
    /// Pins existing host memory.
    ///
    /// # Safety
    /// The range must stay allocated until `unregister`.
    unsafe fn register(&self, address: Address, bytes: usize) -> Result<()>;
    fn unregister(&self, address: Address);

    fn create_stream(&self, kind: StreamKind) -> Result<StreamId>;
    fn destroy_stream(&self, stream: StreamId);
    fn wait_for_stream(&self, stream: StreamId) -> Result<()>;
    fn is_stream_idle(&self, stream: StreamId) -> Result<bool>;
    /// Appends `command` to `stream`.
    ///
    /// # Safety
    /// The memory that `command` refers to must stay valid and free of conflicting use until the
    /// command has run.
    unsafe fn enqueue(&self, stream: StreamId, command: &Command) -> Result<()>;
    /// Enqueues `command` for a caller that would only wait for it next. The CPU device may run the
    /// command on the calling thread instead.
    ///
    /// # Safety
    /// The memory that `command` refers to must stay valid and free of conflicting use until the
    /// command has run.
    unsafe fn enqueue_or_run(&self, stream: StreamId, command: &Command) -> Result<()> {
        // SAFETY: this function requires the command's memory to stay valid and free of conflicting
        // use, which is all that `enqueue` requires.
        unsafe { self.enqueue(stream, command) }
    }
    fn add_callback(&self, stream: StreamId, callback: StatusCallback) -> Result<()>;
    fn load(&self, kernel: &Definition) -> Result<FunctionId>;

    fn create_event(&self, flags: EventFlags) -> Result<EventId>;
    fn destroy_event(&self, event: EventId);
    fn record(&self, event: EventId, stream: StreamId) -> Result<()>;
    /// Makes later work in `stream` wait for the event's latest record.
    fn order_after(&self, stream: StreamId, event: EventId) -> Result<()>;
    fn wait_for_event(&self, event: EventId) -> Result<()>;
    fn is_event_done(&self, event: EventId) -> Result<bool>;
    /// Returns the time between two events, which is negative if `stop` came first.
    fn milliseconds_between(&self, start: EventId, stop: EventId) -> Result<f64>;

    fn begin_capture(&self, stream: StreamId, mode: CaptureMode) -> Result<()>;
    /// Returns the node that the last `enqueue` on this capturing stream made.
    fn last_captured(&self, stream: StreamId) -> Result<NodeId>;
    /// Ends the capture and returns its graph. The capture is over even if this fails.
    fn end_capture(&self, stream: StreamId) -> Result<GraphId>;
    fn destroy_graph(&self, graph: GraphId);
    fn instantiate(&self, graph: GraphId) -> Result<ExecId>;
    fn destroy_exec(&self, exec: ExecId);
    /// Enqueues all nodes of an instantiated graph.
    ///
    /// # Safety
    /// The memory of every node must stay valid and free of conflicting use until the node has run.
    unsafe fn replay(&self, exec: ExecId, stream: StreamId) -> Result<()>;
    /// Replaces one node's command. `node` must belong to the graph that `exec` was made from, and
    /// `command` must be a copy or a launch, whichever the node is.
    fn update_node(&self, exec: ExecId, node: NodeId, command: &Command) -> Result<()>;
    fn update_exec(&self, exec: ExecId, graph: GraphId) -> Result<()>;

    /// Returns the calls that only a GPU supports, if this device is one.
    fn as_gpu(&self) -> Option<&dyn Gpu> {
        None
    }
    /// Returns how many calls that can fail the CPU device has received.
    fn calls(&self) -> Option<u64> {
        None
    }
    /// Returns how many `order_after` calls the CPU device has received.
    #[cfg(test)]
    fn waits(&self) -> u64 {
        0
    }
}

/// The calls that only a GPU supports: compiling at run time, and sharing with other processes and
/// libraries.
pub(crate) trait Gpu {
    fn raw_context(&self) -> usize;
    /// Makes this GPU's context current and leaves it so, if the thread has no context.
    fn adopt_thread(&self) -> Result<()>;
    /// Runs `work` with this GPU's context current. If the context cannot be bound, `work` does not
    /// run.
    fn in_context(&self, work: &mut dyn FnMut()) -> Result<()>;
    /// Runs `work`, in which no capture refuses this thread's allocations.
    fn outside_captures(&self, work: &mut dyn FnMut());
    /// Compiles a module, and finds each of `entries` in it. `entries` must not be empty.
    fn load_module(
        &self,
        ptx: &str,
        entries: &[&'static str],
    ) -> Result<(ModuleId, Vec<FunctionId>)>;
    /// Lets a kernel's launches have these `bytes` of shared memory, which may be more than the usual 48 KiB.
    fn allow_shared_bytes(&self, function: FunctionId, bytes: usize) -> Result<()>;
    /// # Safety
    /// The module's kernels must not be running, nor be launched again.
    unsafe fn unload_module(&self, module: ModuleId);
    /// Creates an empty graph. Unlike a capture, this involves no stream that other threads could disturb.
    fn create_graph(&self) -> Result<GraphId>;
    /// Adds a launch to a graph, to run after the graph's nodes `after`.
    fn add_node(&self, graph: GraphId, launch: &Launch, after: &[NodeId]) -> Result<NodeId>;
    /// Raises each thread's stack to at least `bytes`.
    fn reserve_stack(&self, bytes: usize) -> Result<()>;
    fn export_memory(&self, base: Address) -> Result<IpcBytes>;
    /// # Safety
    /// The handle came from `export_memory`, in a process that keeps the memory until it is closed.
    unsafe fn open_memory(&self, handle: &IpcBytes) -> Result<Address>;
    /// # Safety
    /// Nothing may use the memory any more.
    unsafe fn close_memory(&self, base: Address);
    fn export_event(&self, event: EventId) -> Result<IpcBytes>;
    /// # Safety
    /// The handle came from `export_event`, in a process that keeps the event while it is used.
    unsafe fn open_event(&self, handle: &IpcBytes) -> Result<EventId>;
}

/// Converts a time from `milliseconds_between` into a duration, and refuses a negative one.
pub(crate) fn duration(milliseconds: f64) -> Result<Duration> {
    Duration::try_from_secs_f64(milliseconds / 1e3)
        .map_err(|_| Error::invalid("events", "the second happened before the first: swap them"))
}

//! Turns a [`Command`] into the driver's calls and structures. The context must be bound.

use super::loader::{check, describe};
use crate::backend::{
    Command, Direction, ExecId, HostFunction, Launch, NodeId, StatusCallback, Transfer,
};
use crate::{Error, Result, UpdateRefusal};
use cust::sys::{self, CUcontext, CUmemorytype, CUresult, CUstream};
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::Arc;

/// # Safety
/// The memory that `command` refers to must stay valid and free of conflicting use until the
/// command has run.
#[inline]
pub(super) unsafe fn enqueue(stream: CUstream, command: &Command) -> Result<()> {
    // SAFETY: this function requires the command's memory to outlast the command. A launch's
    // parameters need not, because the driver copies them.
    unsafe {
        match command {
            Command::Copy(copy) if copy.rows > 1 => {
                check("enqueue a pitched copy", sys::cuMemcpy2DAsync_v2(&pitched(copy), stream))
            }
            &Command::Copy(Transfer { direction, from, to, width, .. }) => match direction {
                Direction::Up => check(
                    "enqueue an upload",
                    sys::cuMemcpyHtoDAsync_v2(to as _, from as _, width, stream),
                ),
                Direction::Down => check(
                    "enqueue a download",
                    sys::cuMemcpyDtoHAsync_v2(to as _, from as _, width, stream),
                ),
                Direction::Within => check(
                    "enqueue a device copy",
                    sys::cuMemcpyDtoDAsync_v2(to as _, from as _, width, stream),
                ),
            },
            &Command::Set { to, byte, bytes } => {
                check("enqueue a fill", sys::cuMemsetD8Async(to as _, byte, bytes, stream))
            }
            Command::Launch(launch) => {
                let ([gx, gy, gz], [bx, by, bz]) = (launch.grid, launch.block);
                let function = launch.function.0 as _;
                let shared = launch.shared_bytes;
                let mut pointers = launch.parameters.pointers();
                let values = pointers.as_mut_ptr().cast();
                let status = sys::cuLaunchKernel(
                    function,
                    gx,
                    gy,
                    gz,
                    bx,
                    by,
                    bz,
                    shared,
                    stream,
                    values,
                    null_mut(),
                );
                check("launch a kernel", status)
            }
            Command::Host(function) => {
                let data = Arc::as_ptr(function).cast_mut().cast();
                check(
                    "enqueue a host function",
                    sys::cuLaunchHostFunc(stream, Some(run_host_function), data),
                )
            }
        }
    }
}

unsafe extern "C" fn run_host_function(data: *mut c_void) {
    type HostClosure = <HostFunction as std::ops::Deref>::Target;
    // SAFETY: the graph's owner keeps the function alive while a replay may run.
    unsafe { (*data.cast::<HostClosure>())() }
}

pub(super) fn add_callback(stream: CUstream, callback: StatusCallback) -> Result<()> {
    /// Runs the callback. The status is an integer, because the driver may pass a code that
    /// `CUresult` lacks.
    unsafe extern "C" fn run(_: CUstream, status: u32, data: *mut c_void) {
        // SAFETY: the driver calls this function once, with the pointer that `add_callback` got
        // from `Box::into_raw`.
        let callback = unsafe { Box::from_raw(data.cast::<StatusCallback>()) };
        callback(if status == 0 {
            Ok(())
        } else {
            Err(describe("finish the stream's work", status))
        });
    }
    type Ours = unsafe extern "C" fn(CUstream, u32, *mut c_void);
    type Theirs = unsafe extern "C" fn(CUstream, CUresult, *mut c_void);

    let data = Box::into_raw(Box::new(callback));
    // SAFETY: the two signatures pass the same bits. If the driver refuses the callback, it never
    // uses `data`, so the box can be freed here.
    unsafe {
        let status = sys::cuStreamAddCallback(
            stream,
            Some(std::mem::transmute::<Ours, Theirs>(run)),
            data.cast(),
            0,
        );
        check("enqueue a callback", status).inspect_err(|_| drop(Box::from_raw(data)))
    }
}

pub(super) fn update_node(
    context: CUcontext,
    exec: ExecId,
    node: NodeId,
    command: &Command,
) -> Result<()> {
    let exec = exec.0 as _;
    let node = node.0 as _;
    let status = match command {
        // SAFETY: the handles are alive, and the driver copies the description.
        Command::Copy(copy) => unsafe {
            sys::cuGraphExecMemcpyNodeSetParams(exec, node, &as_3d(copy), context)
        },
        // SAFETY: the handles are alive, and the driver copies the description and the parameters
        // before it returns.
        Command::Launch(launch) => with_description(launch, |description| unsafe {
            sys::cuGraphExecKernelNodeSetParams(exec, node, description)
        }),
        Command::Set { .. } | Command::Host(_) => {
            return Err(Error::GraphUpdate(UpdateRefusal::NodeKindChanged));
        }
    };
    check("update a graph node", status)
}

/// Calls `call` with the description of `launch` that a graph's node takes.
pub(super) fn with_description(
    launch: &Launch,
    call: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> CUresult,
) -> CUresult {
    let mut pointers = launch.parameters.pointers();
    call(&sys::CUDA_KERNEL_NODE_PARAMS {
        func: launch.function.0 as _,
        gridDimX: launch.grid[0],
        gridDimY: launch.grid[1],
        gridDimZ: launch.grid[2],
        blockDimX: launch.block[0],
        blockDimY: launch.block[1],
        blockDimZ: launch.block[2],
        sharedMemBytes: launch.shared_bytes,
        kernelParams: pointers.as_mut_ptr().cast(),
        extra: null_mut(),
    })
}

/// Returns the memory types of a copy's source and target. They tell the driver which address field
/// to read.
fn memory_types(direction: Direction) -> (CUmemorytype, CUmemorytype) {
    use CUmemorytype::{CU_MEMORYTYPE_DEVICE as DEVICE, CU_MEMORYTYPE_HOST as HOST};
    match direction {
        Direction::Up => (HOST, DEVICE),
        Direction::Down => (DEVICE, HOST),
        Direction::Within => (DEVICE, DEVICE),
    }
}

fn pitched(copy: &Transfer) -> sys::CUDA_MEMCPY2D {
    let (source, target) = memory_types(copy.direction);
    sys::CUDA_MEMCPY2D {
        srcXInBytes: 0,
        srcY: 0,
        srcMemoryType: source,
        srcHost: if copy.direction == Direction::Up { copy.from as _ } else { null() },
        srcDevice: copy.from as _,
        srcArray: null_mut(),
        srcPitch: copy.from_pitch,
        dstXInBytes: 0,
        dstY: 0,
        dstMemoryType: target,
        dstHost: if copy.direction == Direction::Down { copy.to as _ } else { null_mut() },
        dstDevice: copy.to as _,
        dstArray: null_mut(),
        dstPitch: copy.to_pitch,
        WidthInBytes: copy.width,
        Height: copy.rows,
    }
}

/// Describes a contiguous copy in the 3-D form, which is the only form that a graph's copy nodes
/// take.
fn as_3d(copy: &Transfer) -> sys::CUDA_MEMCPY3D {
    let plane = pitched(copy);
    sys::CUDA_MEMCPY3D {
        srcXInBytes: 0,
        srcY: 0,
        srcZ: 0,
        srcLOD: 0,
        srcMemoryType: plane.srcMemoryType,
        srcHost: plane.srcHost,
        srcDevice: plane.srcDevice,
        srcArray: null_mut(),
        reserved0: null_mut(),
        srcPitch: 0,
        srcHeight: 0,
        dstXInBytes: 0,
        dstY: 0,
        dstZ: 0,
        dstLOD: 0,
        dstMemoryType: plane.dstMemoryType,
        dstHost: plane.dstHost,
        dstDevice: plane.dstDevice,
        dstArray: null_mut(),
        reserved1: null_mut(),
        dstPitch: 0,
        dstHeight: 0,
        WidthInBytes: copy.width,
        Height: 1,
        Depth: 1,
    }
}

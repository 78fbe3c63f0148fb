//! `cust` links the driver's functions, so its calls pass through ndstream's definitions of them.

use crate::{LEN, Outcome, succeeds};
use cust::context::{Context, CurrentContext, ResourceLimit};
use cust::memory::DeviceBuffer;
use cust::stream::StreamFlags;
use cust::sys;
use ndstream::{Device, DeviceArray, Stream, kernels};
use std::ptr::null_mut;

pub fn exchange_handles(device: &Device) -> Outcome {
    let context = Context::new(cust::device::Device::get_device(0)?)?;
    assert_eq!(context.as_raw().cast(), device.raw_context()?);

    // ndstream calls none of the driver functions behind these.
    let (free, total) = cust::memory::mem_get_info()?;
    assert!(0 < free && free <= total);
    assert!(CurrentContext::get_resource_limit(ResourceLimit::StackSize)? > 0);

    // Theirs, used by us.
    let buffer = DeviceBuffer::from_slice(&[5_i32; LEN])?;
    CurrentContext::synchronize()?;
    let stream = cust::stream::Stream::new(StreamFlags::DEFAULT, None)?;
    {
        // SAFETY: both are idle, belong to the primary context, and outlive this block's work.
        let (wrapped, mut x) = unsafe {
            (
                Stream::from_raw(device, stream.as_inner().cast())?,
                DeviceArray::<i32>::from_raw(device, buffer.as_device_ptr().as_raw(), LEN)?,
            )
        };
        wrapped.launch(kernels::process_in_place(), (&mut x, 2, 1))?.synchronize()?;
    }
    stream.synchronize()?;
    assert_eq!(buffer.as_host_vec()?, [11; LEN]);

    // Ours, used by them.
    let (mut y, ours) = (DeviceArray::<u16>::zeros(device, LEN)?, device.stream()?);
    succeeds(ours.with_raw(&mut y, |stream, address| {
        // SAFETY: the array holds this many elements.
        unsafe { sys::cuMemsetD16Async(address, 0x0102, LEN, stream.cast()) }
    })?);
    assert_eq!(y.to_array()?.to_vec(), [0x0102; LEN]);
    Ok(())
}

/// A thread without a context has none after our calls, and ours inside `with_raw`.
pub fn leave_no_context_behind(device: &Device) -> Outcome {
    let current = || {
        let mut context = null_mut();
        // SAFETY: the call only fills the handle.
        succeeds(unsafe { sys::cuCtxGetCurrent(&mut context) });
        context
    };
    assert!(current().is_null());
    let mut x = DeviceArray::<i32>::zeros(device, LEN)?;
    assert_eq!(device.stream()?.with_raw(&mut x, |_, _| current())?.cast(), device.raw_context()?);
    assert!(current().is_null());
    x.as_raw()?;
    assert_eq!(current().cast(), device.raw_context()?);
    Ok(())
}

/// A context of someone else's is current again after each of our calls.
pub fn keep_another_context_current(device: &Device) -> Outcome {
    let ordinal = cust::device::Device::get_device(0)?.as_raw();
    let (mut own, mut current) = (null_mut(), null_mut());
    // SAFETY: the call only fills the handle.
    succeeds(unsafe { sys::cuCtxCreate_v2(&mut own, 0, ordinal) });
    let mut x = DeviceArray::<i32>::zeros(device, LEN)?;
    device.stream()?.launch(kernels::process_in_place(), (&mut x, 1, 3))?;
    // SAFETY: the context is alive, and holds nothing of anyone's.
    unsafe {
        succeeds(sys::cuCtxGetCurrent(&mut current));
        succeeds(sys::cuCtxDestroy_v2(own));
    }
    assert_eq!(current, own);
    assert_eq!(x.to_array()?.to_vec(), [3; LEN]);
    Ok(())
}

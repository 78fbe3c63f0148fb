//! Uses ndstream, `cust` and cudarc on one GPU, and exits with 0 if they get along.
//!
//! With `--expect-no-gpu`, it checks instead that a missing driver or GPU is a typed error.

mod beside_cudarc;
mod beside_cust;

use cust::sys::{self, CUresult};
use ndstream::{Device, DeviceArray, DeviceChoice, Error};
use std::process::ExitCode;

type Outcome = Result<(), Box<dyn std::error::Error>>;

const LEN: usize = 1000;

fn main() -> ExitCode {
    let outcome = match std::env::args().nth(1).as_deref() {
        None => with_gpu(),
        Some("--expect-no-gpu") => without_gpu(),
        Some(other) => Err(format!("unknown argument {other}; try --expect-no-gpu").into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn without_gpu() -> Outcome {
    match Device::cuda(0) {
        Err(error @ Error::NoGpu { .. }) => println!("as expected, {error}"),
        other => return Err(format!("expected no GPU, and got {other:?}").into()),
    }
    assert!(cust::init(cust::CudaFlags::empty()).is_err());
    assert!(cust::memory::mem_get_info().is_err());

    let fallback = Device::open(DeviceChoice::Auto)?;
    assert!(!fallback.info().is_gpu());
    assert_eq!(DeviceArray::<u8>::zeros(&fallback, 3)?.to_array()?.to_vec(), [0; 3]);
    Ok(())
}

fn with_gpu() -> Outcome {
    // The libraries come and go around this array, which a reset of the context would destroy.
    let device = Device::cuda(0)?;
    let mut witness = DeviceArray::<i32>::zeros(&device, LEN)?;
    device.stream()?.fill(&mut witness, 42)?;

    beside_cust::leave_no_context_behind(&device)?;
    beside_cust::exchange_handles(&device)?;
    beside_cust::keep_another_context_current(&device)?;
    beside_cudarc::exchange_handles(&device)?;
    assert_eq!(witness.to_array()?.to_vec(), [42; LEN]);

    // Nor does dropping all that is ours release the context, though no one else holds it now.
    drop(witness);
    assert_eq!(device.usage(), Default::default());
    drop(device);
    let (ordinal, mut flags, mut active) = (cust::device::Device::get_device(0)?.as_raw(), 0, 0);
    // SAFETY: the call only fills the two outputs.
    succeeds(unsafe { sys::cuDevicePrimaryCtxGetState(ordinal, &mut flags, &mut active) });
    assert_eq!(active, 1);
    println!("ndstream, cust and cudarc share the primary context");
    Ok(())
}

#[track_caller]
fn succeeds(status: CUresult) {
    assert_eq!(status, CUresult::CUDA_SUCCESS);
}

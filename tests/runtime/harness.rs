//! Runs one scenario on the device under test, under many seeds, and with each call failing in turn.

use crate::common;
use ndstream::ndarray::Array1;
use ndstream::{
    CpuOptions, Device, DeviceArray, DeviceChoice, Error, Result, SharedArray, Stream, kernels,
};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

pub type Scenario = fn(&Device) -> Result<()>;

/// Odd, so that every kernel has a tail.
pub const LEN: usize = 259;
/// What outputs hold before they are written.
pub const POISON: i32 = 0x5a5a_a5a5;
/// Longer than anything takes that is not stuck.
pub const PATIENCE: Duration = Duration::from_secs(30);

const SEEDS: u64 = 16;
const INJECTED: u32 = 999;

/// On the device under test, under many seeds, and with each call failing in turn.
pub fn everywhere(scenario: Scenario) {
    without_failures(scenario);
    with_each_call_failing(scenario);
}

/// For a scenario that cannot be left half way, or makes too many calls to fail each.
pub fn without_failures(scenario: Scenario) {
    once(scenario);
    under_seeds(scenario);
}

/// On the device under test only.
pub fn once(scenario: Scenario) {
    run_on(common::device(), scenario);
}

pub fn on_gpu(scenario: Scenario) {
    run_on(common::gpu(), scenario);
}

/// Like `everywhere`, for a scenario that could disturb, or be disturbed by, others on a GPU.
pub fn isolated(scenario: Scenario) {
    if is_alone() {
        everywhere(scenario);
    }
}

/// Whether the test may go on here. If not, it has passed in a process of its own.
pub fn is_alone() -> bool {
    !common::device().info().is_gpu() || common::in_own_process()
}

pub fn run_on(device: Device, scenario: Scenario) {
    // A GPU is one device for the whole process, and a device-wide wait spoils every capture on it.
    static GPU: Mutex<()> = Mutex::new(());
    let _turn = device.info().is_gpu().then(|| GPU.lock().unwrap_or_else(PoisonError::into_inner));
    watched(device.to_string(), move || without_leaks(&device, scenario).unwrap());
}

pub fn under_seeds(scenario: Scenario) {
    for seed in (0..SEEDS).filter(|_| cpu_is_wanted()) {
        watched(format!("seed {seed}"), move || {
            without_leaks(&common::shaken(seed), scenario).unwrap();
        });
    }
}

fn with_each_call_failing(scenario: Scenario) {
    for call in (0..).take_while(|_| cpu_is_wanted()) {
        let reached = watched(format!("call {call} failing"), move || {
            let device = Device::cpu_with(CpuOptions::new().seed(call).fail_call(call)).unwrap();
            let outcome = without_leaks(&device, scenario);
            let reached = device.cpu_calls().unwrap() > call;
            match outcome {
                Ok(()) => assert!(!reached, "the failure went unnoticed"),
                Err(error) => assert!(is_injected(&error), "{error}"),
            }
            reached
        });
        if !reached {
            return;
        }
    }
}

/// Asking for a GPU by name leaves out the runs that only the CPU device can make.
fn cpu_is_wanted() -> bool {
    !matches!(DeviceChoice::from_env(), Ok(DeviceChoice::Cuda(_)))
}

fn without_leaks(device: &Device, scenario: Scenario) -> Result<()> {
    let before = device.usage();
    let outcome = scenario(device);
    let settled = device.synchronize();
    assert_eq!(device.usage(), before, "something leaked after {outcome:?}");
    outcome.and(settled)
}

/// Fails if `run` hangs, and says which run failed.
pub fn watched<R: Send + 'static>(label: String, run: impl FnOnce() -> R + Send + 'static) -> R {
    let (done, outcome) = mpsc::channel();
    thread::Builder::new().name(label.clone()).spawn(move || done.send(run()).ok()).unwrap();
    outcome.recv_timeout(4 * PATIENCE).unwrap_or_else(|why| match why {
        RecvTimeoutError::Timeout => panic!("it hangs with {label}"),
        RecvTimeoutError::Disconnected => panic!("it fails with {label}"),
    })
}

fn is_injected(error: &Error) -> bool {
    error.driver().is_some_and(|error| error.code() == INJECTED)
}

/// The error of a call that must fail. An injected failure ends the scenario instead.
#[track_caller]
pub fn refusal<T>(outcome: Result<T>) -> Result<Error> {
    match outcome {
        Ok(_) => panic!("the call should have failed"),
        Err(error) if is_injected(&error) => Err(error),
        Err(error) => Ok(error),
    }
}

macro_rules! assert_refused {
    ($call:expr, $pattern:pat) => {{
        let error = $crate::harness::refusal($call)?;
        assert!(matches!(error, $pattern), "{error:?}");
    }};
}
pub(crate) use assert_refused;

#[track_caller]
pub fn driver_code<T>(outcome: Result<T>) -> Result<Option<u32>> {
    Ok(refusal(outcome)?.driver().map(|error| error.code()))
}

/// Panics without printing.
pub fn raise(message: &'static str) -> ! {
    resume_unwind(Box::new(message))
}

/// What `raise` was given inside `work`.
#[track_caller]
pub fn raised_by<R>(work: impl FnOnce() -> R) -> &'static str {
    let payload = catch_unwind(AssertUnwindSafe(work)).err().expect("it should have panicked");
    *payload.downcast().unwrap_or_else(|other| resume_unwind(other))
}

pub fn random(len: usize) -> Vec<i32> {
    std::iter::repeat_with(|| fastrand::i32(..)).take(len).collect()
}

/// What the `process` kernels give.
pub fn processed(values: &[i32], scale: i32, offset: i32) -> Vec<i32> {
    values.iter().map(|x| x.wrapping_mul(scale).wrapping_add(offset)).collect()
}

pub fn on_device(device: &Device, values: &[i32]) -> Result<DeviceArray<i32>> {
    DeviceArray::from_array(device, &Array1::from(values.to_vec()))
}

pub fn poisoned(device: &Device) -> Result<DeviceArray<i32>> {
    on_device(device, &[POISON; LEN])
}

pub fn shared(device: &Device, values: &[i32]) -> Result<SharedArray<'static, i32>> {
    SharedArray::from_array(device, &Array1::from(values.to_vec()))
}

pub fn contents(array: &DeviceArray<i32>) -> Result<Vec<i32>> {
    Ok(array.to_array()?.to_vec())
}

/// Holds a stream up until it is dropped.
///
/// Declare it after all arrays, so that an early return opens it before they wait. On a GPU,
/// allocating, freeing, loading a kernel or running another callback may wait for it too.
pub struct Gate(#[allow(dead_code, reason = "dropping it is the signal")] mpsc::Sender<()>);

impl Gate {
    pub fn on(stream: &Stream<'_>) -> Result<Self> {
        let (key, opened) = mpsc::channel();
        stream.callback(move || {
            let why = opened.recv_timeout(PATIENCE);
            assert_eq!(why, Err(RecvTimeoutError::Disconnected), "the host waited for a shut gate");
        })?;
        Ok(Self(key))
    }
}

/// Runs the `i32` kernels once, so that none has to be loaded behind a gate.
pub fn load_kernels(device: &Device) -> Result<()> {
    if device.info().is_gpu() {
        let (mut a, mut b) = (poisoned(device)?, poisoned(device)?);
        device
            .stream()?
            .fill(&mut a, 1)?
            .launch(kernels::process(), (&a, 1, 1, &mut b))?
            .launch(kernels::process_in_place(), (&mut a, 1, 1))?
            .launch(kernels::add(), (&mut a, &b, 1))?
            .synchronize()?;
    }
    Ok(())
}

/// Makes a GPU's stream late, so that a missing wait shows. Seeds do that on the CPU device.
pub fn delay(stream: &Stream<'_>) -> Result<()> {
    if stream.device().info().is_gpu() {
        stream.callback(|| thread::sleep(Duration::from_millis(10)))?;
    }
    Ok(())
}

#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicUsize>);

impl Counter {
    pub fn add(&self) {
        self.0.fetch_add(1, SeqCst);
    }

    pub fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    /// A closure that counts its calls here, and its drop in `drops`.
    pub fn callback(&self, drops: &Counter) -> impl FnMut() + Send + use<> {
        let (calls, witness) = (self.clone(), CountsDrop(drops.clone()));
        move || {
            let _owned = &witness;
            calls.add();
        }
    }
}

struct CountsDrop(Counter);

impl Drop for CountsDrop {
    fn drop(&mut self) {
        self.0.add();
    }
}

//! Copies of whole arrays: to a device, from it, within it, and into pinned memory.
//!
//! The driver moves ordinary memory through one small buffer, on one thread. So a large copy is a
//! job like any other, on an engine that each GPU keeps for the purpose.

use super::engine::Engine;
use super::kernel::Call;
use super::kernels::{self, Number};
use super::operand::{Describe, dimension};
use crate::backend::{Address, pinned_ranges};
use crate::graph::copy_job;
use crate::job::{Job, Operand};
use crate::run::JobOptions;
use crate::runtime::launch::work::widest_word;
use crate::runtime::memory::host::zeroed_array;
use crate::sync::lock;
use crate::{Device, DeviceArray, DeviceView, Element, PinnedArray, Result, SharedArray, Storable};
use ndarray::{Array, ArrayRef, Dimension};
use ndstream_kernels::builtin::pieces::Type;
use std::sync::Mutex;

/// A smaller copy is over before an engine's threads have woken.
const LARGE: usize = 4 << 20;
/// The pinned memory, and the device memory, that a GPU's copier may hold.
const COPIER_BUDGET: usize = 48 << 20;

impl<T: Storable, D: Dimension> DeviceArray<T, D> {
    /// A copy of `array`, which may have any layout. It blocks until the copy is done.
    pub fn from_array(device: &Device, array: &ArrayRef<T, D>) -> Result<Self> {
        let mut copy = Self::unwritten(device, array.raw_dim())?;
        if wants_engine::<T>(device, array.len()) && !is_pinned_run(device, array) {
            copy_bits::<T>(device, array, &mut copy)?;
        } else {
            let row_major = array.as_standard_layout();
            device.stream()?.scope(|stream| stream.upload(&row_major, &mut copy).map(drop))?;
            copy.region.forget_finished();
        }
        Ok(copy)
    }

    /// A copy in ordinary memory. It waits for the work that writes this array.
    pub fn to_array(&self) -> Result<Array<T, D>> {
        // Another thread may replay a dataflow meanwhile. A stream lets it wait, where a job would refuse it.
        if wants_engine::<T>(self.device(), self.len()) && !self.region.is_in_graph() {
            return self.view().to_array();
        }
        let mut copy = zeroed_array(self.raw_dim())?;
        self.device().stream()?.scope(|stream| stream.download(self, &mut copy).map(drop))?;
        self.region.forget_finished();
        Ok(copy)
    }
}

impl<T: Storable, D: Dimension> DeviceView<'_, T, D> {
    /// A row-major copy on the same device.
    pub fn to_owned(&self) -> Result<DeviceArray<T, D>> {
        let device = &self.elements.access(false).region.device;
        let mut copy = DeviceArray::unwritten(device, dimension::<D>(self.shape()))?;
        copy_bits::<T>(device, self, &mut copy).map(|()| copy)
    }

    /// A row-major copy in ordinary memory.
    pub fn to_array(&self) -> Result<Array<T, D>> {
        let region = self.elements.access(false).region;
        let mut copy = zeroed_array(dimension::<D>(self.shape()))?;
        copy_bits::<T>(&region.device, self, &mut copy)?;
        region.forget_finished();
        Ok(copy)
    }
}

impl<T: Storable, D: Dimension> PinnedArray<T, D> {
    /// A row-major copy of `array`.
    pub fn from_array(device: &Device, array: &ArrayRef<T, D>) -> Result<Self> {
        let mut copy = Self::zeros(device, array.raw_dim())?;
        copy_on_host(array, &mut copy).map(|()| copy)
    }
}

impl<T: Element, D: Dimension> SharedArray<'static, T, D> {
    /// A pinned copy of `array`.
    pub fn from_array(device: &Device, array: &ArrayRef<T, D>) -> Result<Self> {
        let copy = Self::zeros(device, array.raw_dim())?;
        copy_on_host(array, &mut *copy.write()?)?;
        Ok(copy)
    }
}

/// A simulated link would charge an engine's threads for copies that the real one never sees.
fn wants_engine<T>(device: &Device, len: usize) -> bool {
    len.saturating_mul(size_of::<T>()) >= LARGE && !device.info().is_simulated()
}

/// Whether one transfer of a GPU's copy engine can move `array` at the link's speed.
fn is_pinned_run<T, D: Dimension>(device: &Device, array: &ArrayRef<T, D>) -> bool {
    let Some(run) = array.as_slice().map(<[T]>::as_ptr_range) else { return false };
    let pinning = pinned_ranges::find(run.start as Address..run.end as Address);
    device.info().is_gpu() && pinning.is_some_and(|pinning| pinning.by_driver)
}

fn copy_on_host<T: Storable, D: Dimension>(
    from: &ArrayRef<T, D>,
    to: &mut ArrayRef<T, D>,
) -> Result<()> {
    if from.len() * size_of::<T>() >= LARGE {
        return copy_bits::<T>(&Device::cpu(), from, to);
    }
    to.assign(from);
    Ok(())
}

/// Copies between two arrays of `T` that have one shape. The elements are seen as integer words,
/// so no type needs a kernel of its own.
fn copy_bits<T: Storable>(device: &Device, from: impl Describe, to: impl Describe) -> Result<()> {
    let (from, to) = (from.describe()?.read_only(), to.describe()?.write_only());
    let job = match widest_word([align_of::<T>()]) {
        8 => identity::<i64>(from, to, Type::I64),
        4 => identity::<i32>(from, to, Type::I32),
        _ => identity::<u8>(from, to, Type::U8),
    };
    let (job, executor) = (job?, copier(device)?.executor);
    // A capture on any thread would refuse the memory of the engine's ring.
    let outcome = device.outside_captures(|| {
        // SAFETY: both arrays are borrowed until this returns. The target gets the bytes of a `T`.
        unsafe {
            executor.execute(&job, JobOptions::default(), None, &mut executor.blank_outcome())
        }
    });
    // The caller never sees a part of the copy.
    outcome.map_err(|error| error.root_cause().clone())
}

/// The job that copies words of `W`, which is the type `word`.
fn identity<W: Number + From<u8>>(from: Operand, to: Operand, word: Type) -> Result<Job<'static>> {
    let (from, to): (Operand, Operand) =
        (from.in_words(size_of::<W>()), to.in_words(size_of::<W>()));
    // Within a device, a joined kernel follows any strides in one pass. Across the link, the built-in one is as fast, and
    // is compiled already.
    if from.on_device.is_some() && to.on_device.is_some() {
        return copy_job(word, from, to);
    }
    let mut call = Call::new(kernels::process::<W>())?;
    call.array(from)?;
    call.value(W::from(1))?;
    call.value(W::from(0))?;
    call.array(to)?;
    call.into_job()
}

/// A GPU stays open until the process ends, and so does its copier. A CPU device needs no ring.
fn copier(device: &Device) -> Result<Engine> {
    static COPIERS: Mutex<Vec<Engine>> = Mutex::new(Vec::new());
    if !device.info().is_gpu() {
        return Engine::new(device);
    }
    let mut copiers = lock(&COPIERS);
    if let Some(copier) = copiers.iter().find(|copier| copier.device() == device) {
        return Ok(copier.clone());
    }
    let copier = Engine::builder(&device.uncounted()).budget(COPIER_BUDGET).build()?;
    copiers.push(copier.clone());
    Ok(copier)
}

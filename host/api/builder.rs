//! An engine's settings.

use super::engine::Engine;
use crate::chunking::Settings;
use crate::run::{Executor, OnProgress};
use crate::{Device, Error, Result};
use std::fmt;
use std::sync::Arc;

/// Far more than can help: a GPU has at most 32 hardware queues.
const MAX_STREAMS: usize = 1024;

/// Settings for an [`Engine`]. Those that you leave out are chosen for each job.
///
/// ```
/// use ndstream::{Device, Engine};
///
/// let device = Device::best()?;
/// let serial = Engine::builder(&device).streams(1).chunk_size(usize::MAX).build()?;
/// let ping_pong = Engine::builder(&device).streams(2).threads(1).chunk_size(4 << 20).build()?;
/// let frugal = Engine::builder(&device).budget(16 << 20).build()?;
/// assert!(Engine::builder(&device).streams(0).build().is_err());
/// # Ok::<(), ndstream::Error>(())
/// ```
#[must_use]
pub struct Builder {
    devices: Vec<Device>,
    settings: Settings,
    record: bool,
    progress: Option<Box<OnProgress>>,
}

impl Engine {
    /// An engine that chooses its own streams, threads and chunk size for each job.
    pub fn new(device: &Device) -> Result<Self> {
        Self::builder(device).build()
    }

    /// Starts on an engine with settings of your own.
    pub fn builder(device: &Device) -> Builder {
        let (devices, settings) = (vec![device.clone()], Settings::default());
        Builder { devices, settings, record: false, progress: None }
    }
}

impl Builder {
    /// The streams on each device, and so the chunks in flight. With 1, nothing overlaps.
    pub fn streams(mut self, streams: usize) -> Self {
        self.settings.streams = Some(streams);
        self
    }

    /// The host threads that feed each device, the caller's included. If you set the streams too,
    /// each thread needs one.
    pub fn threads(mut self, threads: usize) -> Self {
        self.settings.threads = Some(threads);
        self
    }

    /// The most bytes of one array in a chunk. A stencil's halo comes on top.
    pub fn chunk_size(mut self, bytes: usize) -> Self {
        self.settings.chunk_size = Some(bytes);
        self
    }

    /// The most device memory, and the most pinned memory, to hold on each device, for all jobs together.
    ///
    /// By default it is 256 MiB and 128 MiB, or what a chunk size of your own needs. The values of
    /// [lazy arrays](crate::Lazy) may then take three quarters of a GPU's memory on top. A budget of
    /// your own covers those too.
    pub fn budget(mut self, bytes: usize) -> Self {
        self.settings.budget = Some(bytes);
        self
    }

    /// Copies host arrays through the pinned ring even where there is a shorter route. This is
    /// slower, and lets the CPU device test the route that ordinary memory takes to a GPU.
    pub fn always_stage(mut self, always: bool) -> Self {
        self.settings.always_stage = always;
        self
    }

    /// Chooses kernels as for a GPU of at most this compute capability. With `(7, 0)`, products use no tensor
    /// cores, and so have the bits that they have on such a GPU.
    pub fn max_compute_capability(mut self, capability: (u32, u32)) -> Self {
        self.settings.most_capability = Some(capability);
        self
    }

    /// Computes `a * b + c` and `a * b - c` of `f32` and `f64` as [`mul_add`](f64::mul_add) does, in one instruction and
    /// with one rounding. A long chain of arithmetic then takes as little as half the time.
    ///
    /// Its last bits are no longer those of ndarray. They may also change with the budget, since a product that is stored
    /// is rounded. So is one that is used twice, or that is fused into a matrix product, a transform or a histogram.
    pub fn fused_multiply_add(mut self, fused: bool) -> Self {
        self.settings.fuses_multiply_adds = fused;
        self
    }

    /// Lets another device pull chunks too: a second GPU, or the CPU beside a GPU.
    ///
    /// Which device gets an element then varies from run to run, and `exp`, `sin` and the like may
    /// differ between devices in the last bits. Reductions stay on the first device, and a job with
    /// device arrays stays on theirs.
    pub fn also_on(mut self, device: &Device) -> Self {
        self.devices.push(device.clone());
        self
    }

    /// Records a [timeline](Engine::timeline) of each job.
    pub fn record(mut self, record: bool) -> Self {
        self.record = record;
        self
    }

    /// Calls `report` with the elements done and the total after each chunk, on any of the threads.
    pub fn on_progress(mut self, report: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        self.progress = Some(Box::new(report));
        self
    }

    /// Checks the settings. Streams, threads and memory come with the first job that needs them.
    pub fn build(self) -> Result<Engine> {
        let Settings { streams, threads, chunk_size, budget, .. } = self.settings;
        for (name, count) in [("stream count", streams), ("thread count", threads)] {
            if let Some(count) = count.filter(|count| !(1..=MAX_STREAMS).contains(count)) {
                return Err(Error::invalid(
                    name,
                    format!("{count} is not from 1 to {MAX_STREAMS}"),
                ));
            }
        }
        for (name, bytes) in [("chunk size", chunk_size), ("budget", budget)] {
            if bytes == Some(0) {
                return Err(Error::invalid(
                    name,
                    "0 bytes hold nothing; leave it out for the default",
                ));
            }
        }
        if let Some((threads, streams)) =
            threads.zip(streams).filter(|(threads, streams)| threads > streams)
        {
            let problem =
                format!("{threads} threads cannot share {streams} streams; give each at least one");
            return Err(Error::invalid("thread count", problem));
        }
        let executor = Arc::new(Executor::new(self.devices, self.settings, self.progress));
        Ok(Engine { executor, record: self.record, concurrency: 1 })
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("devices", &self.devices).finish_non_exhaustive()
    }
}

//! The chunked pipeline: [`api`] turns a call into operands and a computation, [`plan`] cuts the
//! work into chunks and picks their routes, and [`run`] moves them through the streams.

mod api;
mod builder;
mod operand;
mod outcome;
mod plan;
mod run;
mod trials;

pub use api::hook::{ChunkContext, Overwrite, Views};
pub use api::kernel::Operands;
pub use api::map::{Closure, Inputs, Outputs};
pub use api::reduce::Reduction;
pub use builder::PipelineBuilder;
pub use operand::{Input, Output};
pub use outcome::{PartialOutput, Report};

use crate::timeline::Timeline;
use crate::{Device, Result};
use std::fmt;

/// Runs kernels over arrays in chunks, so that one chunk uploads while another computes and a
/// third downloads.
///
/// It takes views of any dimension and layout, in ordinary, pinned or device memory. Inputs
/// broadcast as in NumPy. Each call blocks until its results are in place; see
/// [`Scope::start`](crate::Scope::start) to do other work meanwhile.
///
/// It owns streams, threads and staging memory, which grow to what its jobs need and no further
/// than its budget. Make one and reuse it. It can be sent to another thread, and called inside rayon.
///
/// ```
/// use ndstream::{Device, Pipeline, ndarray::array};
///
/// let mut pipeline = Pipeline::new(&Device::best()?)?;
/// let mut a = array![[1.0, 2.0], [3.0, 4.0]];
/// pipeline.add(&mut a, &array![10.0, 20.0], 1)?;
/// assert_eq!(pipeline.process(&a, 2.0, 1.0)?, array![[23.0, 45.0], [27.0, 49.0]]);
/// # Ok::<(), ndstream::Error>(())
/// ```
pub struct Pipeline {
    settings: builder::Settings,
    /// One for each device.
    rings: Vec<run::Ring>,
    pool: run::Pool,
    trials: trials::Trials,
    report: Report,
    timeline: Option<Timeline>,
}

impl Pipeline {
    /// A pipeline that chooses its own streams, threads and chunk size for each job.
    pub fn new(device: &Device) -> Result<Self> {
        Self::builder(device).build()
    }

    /// Starts on a pipeline with settings of your own.
    pub fn builder(device: &Device) -> PipelineBuilder {
        PipelineBuilder::new(device)
    }

    /// Its device, or the first of several.
    pub fn device(&self) -> &Device {
        &self.rings[0].device
    }

    /// How the last job was carried out.
    pub fn last_run(&self) -> &Report {
        &self.report
    }

    /// Switches the recording of [timelines](Self::timeline) on or off. It is off at first.
    pub fn set_recording(&mut self, record: bool) {
        self.settings.record = record;
    }

    /// What ran when in the last job, if it was recorded.
    pub fn timeline(&self) -> Option<&Timeline> {
        self.timeline.as_ref()
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("device", self.device()).finish_non_exhaustive()
    }
}

//! The pipeline itself. The other files of this folder give it its jobs.

use crate::Device;
use crate::run::{Executor, Report};
use crate::timeline::Timeline;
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
    pub(super) executor: Executor,
}

impl Pipeline {
    /// Its device, or the first of several.
    pub fn device(&self) -> &Device {
        self.executor.first_device()
    }

    /// How the last job was carried out.
    pub fn last_run(&self) -> &Report {
        &self.executor.report
    }

    /// Switches the recording of [timelines](Self::timeline) on or off. It is off at first.
    pub fn set_recording(&mut self, record: bool) {
        self.executor.observers.record = record;
    }

    /// What ran when in the last job, if it was recorded.
    pub fn timeline(&self) -> Option<&Timeline> {
        self.executor.timeline.as_ref()
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("device", self.device()).finish_non_exhaustive()
    }
}

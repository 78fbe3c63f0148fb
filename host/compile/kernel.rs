//! A closure that is ready for one device, and its launches for each chunk.

use super::blocks::{self, Blocks};
use super::cache::{self, Module};
use super::form::Form;
use super::launches;
use super::task::{self, TaskLayout, Work};
use crate::backend::{Address, FunctionId, Launch, Parameters};
use crate::job::{Formula, Job};
use crate::plan::{DevicePlan, Lengths, Tiling};
use crate::{Device, Error, Result};
use std::sync::Arc;

/// It must outlive the launches that it makes.
pub(crate) struct Compiled<'a> {
    formula: &'a Formula,
    code: Code<'a>,
    /// Whether the driver had to compile it for this job.
    pub is_new: bool,
}

enum Code<'a> {
    Gpu(Arc<Module>),
    Cpu(FunctionId, Box<Blocks<'a>>),
}

impl<'a> Compiled<'a> {
    pub fn new(
        job: &'a Job<'_>,
        formula: &'a Formula,
        tiling: &Tiling,
        device_plan: &DevicePlan,
        device: &Device,
    ) -> Result<Self> {
        let form = Form::new(job, formula, tiling, device_plan);
        let layout = TaskLayout::new(&form);
        if layout.words > task::MOST_WORDS {
            let cure = "make the arrays row-major with `as_standard_layout`";
            return Err(Error::Unsupported { what: "a closure with so many strided axes", cure });
        }
        if device.info().is_gpu() {
            let (module, is_new) = cache::module(device, &formula.graph, &form)?;
            return Ok(Self { formula, code: Code::Gpu(module), is_new });
        }
        let function = device.function(&blocks::KERNEL, &Parameters::new())?;
        let blocks = Blocks::new(job, formula, form, layout, tiling.largest().len());
        Ok(Self { formula, code: Code::Cpu(function, Box::new(blocks)), is_new: false })
    }

    /// Gives `enqueue` the launches for one chunk. If the graph folds, they leave so many partial totals.
    pub fn launch(
        &self,
        work: &Work<'_>,
        mut enqueue: impl FnMut(Launch) -> Result<()>,
    ) -> Result<usize> {
        match &self.code {
            Code::Gpu(module) => launches::cover(&self.formula.graph, module, work, enqueue),
            Code::Cpu(function, blocks) => {
                let address = std::ptr::from_ref::<Blocks<'_>>(blocks) as Address;
                let words =
                    task::words(&blocks.form, work, address, &Lengths::default(), work.lengths);
                enqueue(Launch::line(*function, 1, 1, Parameters::of_words(&words))).map(|()| 1)
            }
        }
    }
}

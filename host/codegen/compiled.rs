//! A program that is ready for one device, and its launches for each chunk.
//!
//! A *formula* is a recorded closure with its constants, and a *hook* is a caller's function that
//! enqueues any work for each chunk.

use super::cache::{InUse, Module};
use super::cpu::{BLOCKS_KERNEL, BlockRunner};
use super::launch::{Enqueue, FoldJob, JoinedLaunch, cover};
use super::parameters::{self, ChunkArguments, ParameterLayout};
use super::variant::KernelVariant;
use crate::backend::{Address, Command, FunctionId, Launch, Parameters};
use crate::chunking::{DevicePlan, Lengths, Tiling};
use crate::job::{Formula, Job, Program};
use crate::{Device, Result};
use std::sync::Arc;

/// A job's program, made ready for one device. This value must outlive the launches that it makes.
pub(crate) struct Compiled<'a> {
    code: DeviceCode<'a>,
    in_use: InUse,
}

enum DeviceCode<'a> {
    Gpu(&'a Formula, Arc<Module>),
    Cpu(&'a Formula, FunctionId, Box<BlockRunner<'a>>),
    /// The job folds, on either device.
    FoldJob(Box<FoldJob<'a>>),
}

impl<'a> Compiled<'a> {
    /// Returns `None` for a user's kernel or hook, which needs no compiling.
    pub fn new(
        job: &'a Job<'_>,
        tiling: &Tiling,
        device_plan: &DevicePlan,
        device: &Device,
    ) -> Result<Option<Self>> {
        let code = match &job.program {
            Program::Kernel(_) | Program::Hook(_) => return Ok(None),
            Program::Formula(formula) if job.folded.is_empty() => {
                let variant = KernelVariant::new(job, formula, tiling, device_plan);
                ParameterLayout::new(&variant).check()?;
                if device.info().is_gpu() {
                    let variant: KernelVariant = variant.sharing_loads(job, tiling, device_plan);
                    DeviceCode::Gpu(
                        formula,
                        Module::of_dataflow(device, &formula.dataflow, &variant),
                    )
                } else {
                    let function = device.function(&BLOCKS_KERNEL, &Parameters::new())?;
                    let dataflow = formula.dataflow.clone();
                    DeviceCode::Cpu(
                        formula,
                        function,
                        Box::new(BlockRunner::new(dataflow, &formula.constants, variant)),
                    )
                }
            }
            _ => DeviceCode::FoldJob(Box::new(FoldJob::new(job, tiling, device_plan, device)?)),
        };
        Ok(Some(Self { code, in_use: InUse::default() }))
    }

    /// Compiles the kernels that are known before any chunk is. The others are compiled at their first launch.
    pub fn compile_ahead(&self) -> Result<()> {
        let DeviceCode::Gpu(_, module) = &self.code else { return Ok(()) };
        self.in_use.function(module, 0).map(drop)
    }

    /// How many kernels the driver has had to compile for this job.
    pub fn new_kernels(&self) -> usize {
        self.in_use.new_kernels()
    }

    /// Returns the modules, which must stay loaded until a GPU has run the launches.
    pub fn into_modules(self) -> Vec<Arc<Module>> {
        self.in_use.into_modules()
    }

    /// # Safety
    /// `chunk` must be a chunk of the job, which `stream` has brought to the device. Its memory and
    /// `self` must stay alive until the stream has run the launches.
    pub unsafe fn enqueue(&self, chunk: &ChunkArguments<'_>, stream: &dyn Enqueue) -> Result<()> {
        match &self.code {
            DeviceCode::Gpu(formula, module) => {
                // SAFETY: each launch touches only the chunk's memory, which outlives it, and which the
                // stream has filled before.
                let enqueue = |launch: JoinedLaunch| unsafe { stream.launch(launch, &self.in_use) };
                cover(formula, module, chunk, enqueue)
            }
            DeviceCode::Cpu(formula, function, blocks) => {
                let address = std::ptr::from_ref::<BlockRunner<'_>>(blocks) as Address;
                let corner = Lengths::default();
                let words = parameters::words(
                    &blocks.variant,
                    chunk,
                    &formula.constants,
                    address,
                    &corner,
                    chunk.lengths,
                );
                let launch: Launch = Launch::line(*function, 1, 1, Parameters::of_words(&words));
                // SAFETY: the words name the chunk's memory and the runner, which outlive the launch.
                unsafe { stream.now(Command::Launch(launch)) }
            }
            // SAFETY: `chunk` belongs to the job that this was made for, and outlives the launches.
            DeviceCode::FoldJob(fold_job) => unsafe {
                fold_job.enqueue(chunk, stream, &self.in_use)
            },
        }
    }
}

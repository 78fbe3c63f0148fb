//! An engine for one owner, which keeps what its last job reported.

use super::engine::Engine;
use super::hook::{ChunkContext, Views};
use super::kernel::Operands;
use super::kernels::Number;
use super::operand::{Input, Output};
use crate::run::{Outcome, Report};
use crate::timeline::Timeline;
use crate::{Device, Float, Kernel, Result};
use ndarray::Dimension;
use std::fmt;

/// An [`Engine`] with one owner, whose jobs take `&mut self`. In return, its last report and timeline
/// go with it from thread to thread.
///
/// Its closures take up to six arrays of one float type. For any others, use [`engine`](Self::engine).
///
/// ```
/// use ndstream::{Device, Pipeline, ndarray::array};
///
/// let mut pipeline = Pipeline::new(&Device::best()?)?;
/// let mut a = array![[1.0, 2.0], [3.0, 4.0]];
/// pipeline.add(&mut a, &array![10.0, 20.0], 1)?;
/// assert_eq!(pipeline.process(&a, 2.0, 1.0)?, array![[23.0, 45.0], [27.0, 49.0]]);
/// assert_eq!(pipeline.last_run().chunks, 1);
/// # Ok::<(), ndstream::Error>(())
/// ```
pub struct Pipeline {
    pub(super) engine: Engine,
    pub(super) last: Outcome,
}

impl Pipeline {
    /// The engine behind it.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Its device, or the first of several.
    pub fn device(&self) -> &Device {
        self.engine.device()
    }

    /// How the last job was carried out.
    pub fn last_run(&self) -> &Report {
        &self.last.report
    }

    /// Switches the recording of [timelines](Self::timeline) on or off. It is off at first.
    pub fn set_recording(&mut self, record: bool) {
        self.engine.record = record;
    }

    /// What ran when in the last job, if it was recorded.
    pub fn timeline(&self) -> Option<&Timeline> {
        self.last.timeline.as_ref()
    }

    /// See [`Engine::add`].
    pub fn add<T: Number>(
        &mut self,
        a: impl Output<Elem = T>,
        b: impl Input<Elem = T>,
        iter: u32,
    ) -> Result<()> {
        self.job(|engine| engine.add(a, b, iter))
    }

    /// See [`Engine::process`].
    pub fn process<T: Number, I: Input<Elem = T>>(
        &mut self,
        input: I,
        scale: T,
        offset: T,
    ) -> Result<I::New<I::Dim>> {
        self.job(|engine| engine.process(input, scale, offset))
    }

    /// See [`Engine::process_into`].
    pub fn process_into<T: Number>(
        &mut self,
        input: impl Input<Elem = T>,
        output: impl Output<Elem = T>,
        scale: T,
        offset: T,
    ) -> Result<()> {
        self.job(|engine| engine.process_into(input, output, scale, offset))
    }

    /// See [`Engine::process_in_place`].
    pub fn process_in_place<T: Number>(
        &mut self,
        x: impl Output<Elem = T>,
        scale: T,
        offset: T,
    ) -> Result<()> {
        self.job(|engine| engine.process_in_place(x, scale, offset))
    }

    /// See [`Engine::run`].
    pub fn run<S>(&mut self, kernel: Kernel<S>, arguments: impl Operands<S>) -> Result<()> {
        self.job(|engine| engine.run(kernel, arguments))
    }

    /// See [`Engine::for_each_chunk`].
    pub fn for_each_chunk<V: Views>(
        &mut self,
        arrays: V,
        hook: impl for<'chunk> Fn(&ChunkContext, V::Slices<'chunk>) -> Result<()> + Sync,
    ) -> Result<()> {
        self.job(|engine| engine.for_each_chunk(arrays, hook))
    }

    /// See [`Engine::sum`].
    pub fn sum<T: Float>(&mut self, x: impl Input<Elem = T>) -> Result<T> {
        self.job(|engine| engine.sum(x))
    }

    /// See [`Engine::dot`].
    pub fn dot<T: Float, D: Dimension>(
        &mut self,
        x: impl Input<Elem = T, Dim = D>,
        y: impl Input<Elem = T, Dim = D>,
    ) -> Result<T> {
        self.job(|engine| engine.dot(x, y))
    }

    pub(super) fn job<T>(&mut self, run: impl FnOnce(&Engine) -> T) -> T {
        let result = run(&self.engine);
        if let Some(outcome) = self.engine.take_last() {
            self.last = outcome;
        }
        result
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("device", self.device()).finish_non_exhaustive()
    }
}

//! Copying the elements of a device view.

use super::engine::Engine;
use super::operand::{Allocate, Describe, dimension};
use crate::backend::{Command, Direction, Transfer};
use crate::job::{HookChunk, Job, Program};
use crate::{DeviceArray, DeviceView, Result, Storable};
use ndarray::{Array, Dimension};

impl<T: Storable, D: Dimension> DeviceView<'_, T, D> {
    /// A row-major copy on the same device.
    pub fn to_owned(&self) -> Result<DeviceArray<T, D>> {
        let input = self.describe()?;
        let engine = Engine::new(&self.elements.access(false).region.device)?;
        let (copy, output) =
            DeviceArray::allocate(dimension(self.shape()), &input, &engine.executor)?;
        // The engine gives a hook each chunk in row-major order, for elements of any type.
        let hook = |HookChunk { tracker, addresses, elements, .. }: HookChunk<'_>| {
            let bytes = elements.len() * size_of::<T>();
            let transfer = Transfer::flat(Direction::Within, addresses[0], addresses[1], bytes);
            let (backend, stream) = tracker.enter()?;
            // SAFETY: both are the chunk's own buffers, and the stream is drained before they go.
            unsafe { backend.enqueue(stream, &Command::Copy(transfer)) }
        };
        // SAFETY: the view is borrowed and the copy owned until this returns, and both hold `T`.
        unsafe { engine.execute(Job::new(vec![input, output], Program::Hook(&hook)))? };
        Ok(copy)
    }

    /// A row-major copy in ordinary memory.
    pub fn to_array(&self) -> Result<Array<T, D>> {
        self.to_owned()?.to_array()
    }
}

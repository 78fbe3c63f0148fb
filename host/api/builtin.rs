//! `add` and `process`.

use super::engine::Engine;
use super::kernel::Call;
use super::kernels::{self, Number};
use super::operand::{Allocate, Input, Output, dimension};
use crate::Result;

impl Engine {
    /// `a += b`, `iter` times, one addition after another. `b` broadcasts to `a`'s shape.
    ///
    /// ```
    /// use ndstream::ndarray::{array, s};
    ///
    /// let engine = ndstream::Engine::new(&ndstream::Device::best()?)?;
    /// let mut a = array![0, 0, 0, 0];
    /// engine.add(a.slice_mut(s![..;-2]), &array![1, 2], 100)?;
    /// assert_eq!(a, array![0, 200, 0, 100]);
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn add<T: Number>(
        &self,
        a: impl Output<Elem = T>,
        b: impl Input<Elem = T>,
        iter: u32,
    ) -> Result<()> {
        self.run(kernels::add(), (a, b, iter))
    }

    /// A new array of `input * scale + offset`, rounded after each operation. It is on the device
    /// if `input` is.
    pub fn process<T: Number, I: Input<Elem = T>>(
        &self,
        input: I,
        scale: T,
        offset: T,
    ) -> Result<I::New<I::Dim>> {
        let input = input.describe()?.read_only();
        let (array, output) =
            <I::New<I::Dim>>::allocate(dimension(&input.shape), &input, &self.executor)?;
        let mut call = Call::new(kernels::process::<T>())?;
        call.array(input)?;
        call.value(scale)?;
        call.value(offset)?;
        call.array(output)?;
        // SAFETY: those are the kernel's parameters, and both arrays outlive the call.
        unsafe { call.run(self)? };
        Ok(array)
    }

    /// [`process`](Self::process) into `output`, to whose shape `input` broadcasts.
    pub fn process_into<T: Number>(
        &self,
        input: impl Input<Elem = T>,
        output: impl Output<Elem = T>,
        scale: T,
        offset: T,
    ) -> Result<()> {
        self.run(kernels::process(), (input, scale, offset, output))
    }

    /// [`process`](Self::process) in place.
    pub fn process_in_place<T: Number>(
        &self,
        x: impl Output<Elem = T>,
        scale: T,
        offset: T,
    ) -> Result<()> {
        self.run(kernels::process_in_place(), (x, scale, offset))
    }
}

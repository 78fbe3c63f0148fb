//! Running an `#[elementwise]` kernel.

use crate::backend::{Address, Launch, Parameters};
use crate::pipeline::operand::Operand;
use crate::pipeline::plan::{Demands, Order};
use crate::pipeline::run::{Compute, Step};
use crate::pipeline::{Input, Output, Pipeline};
use crate::runtime::launch::for_each_tuple;
use crate::{Device, Element, Error, Kernel, LaunchOptions, Result};
use ndstream_kernels::__private::{Definition, Field, Origin};
use ndstream_kernels::param::{Halo, In, InOut, Out, Value};
pub(super) use sealed::Call;
use sealed::Pass;

/// A tuple of arguments that fits the kernel signature `S`: an [`Input`] for each `In` and `Halo`,
/// an [`Output`] for each `InOut` and `Out`, and a `T` for each `Value<T>`.
#[diagnostic::on_unimplemented(message = "these arguments do not fit the kernel's signature `{S}`")]
pub trait Operands<S>: Pass<S> {}

impl<S, A: Pass<S>> Operands<S> for A {}

mod sealed {
    use super::*;

    #[diagnostic::on_unimplemented(message = "`{Self}` cannot be passed to a kernel as `{P}`")]
    pub trait Pass<P> {
        fn pass(self, call: &mut Call) -> Result<()>;
    }

    /// A launch whose addresses and length are filled in for each chunk.
    pub struct Call {
        pub(super) kernel: Definition,
        pub(super) lanes: usize,
        pub(super) parameters: Parameters,
        pub(super) operands: Vec<Operand>,
        /// Each operand's position among the parameters, then that of `stop`.
        pub(super) positions: Vec<usize>,
    }
}

impl Pipeline {
    /// Runs a kernel made by [`#[elementwise]`](ndstream_kernels) over arrays of any layout.
    ///
    /// `arguments` is a tuple: the function's parameters, then an array for each of its results.
    /// Inputs broadcast to the outputs' shape.
    ///
    /// ```
    /// use ndstream::{Device, Pipeline, kernels, ndarray::array};
    ///
    /// let (x, mut y) = (array![1_u8, 200], array![0, 0]);
    /// Pipeline::new(&Device::best()?)?.run(kernels::process(), (&x, 2, 1, &mut y))?;
    /// assert_eq!(y, array![3, 145]);
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn run<S>(&mut self, kernel: Kernel<S>, arguments: impl Operands<S>) -> Result<()> {
        let mut call = Call::new(kernel)?;
        arguments.pass(&mut call)?;
        // SAFETY: the arguments fit the signature, and their borrows last until this returns.
        unsafe { call.run(self) }
    }
}

impl Call {
    pub(super) fn new<S>(kernel: Kernel<S>) -> Result<Self> {
        let kernel = *kernel.definition();
        let Origin::Elementwise { lanes, .. } = kernel.origin else {
            let cure = "launch it on each chunk with `Pipeline::for_each_chunk`";
            let what = "a cooperative or foreign kernel in `Pipeline::run`";
            return Err(Error::Unsupported { what, cure });
        };
        Ok(Self {
            kernel,
            lanes,
            parameters: Parameters::new(),
            operands: Vec::new(),
            positions: Vec::new(),
        })
    }

    pub(super) fn value<T: Element>(&mut self, value: T) -> Result<()> {
        self.parameters.push(value).map(drop)
    }

    pub(super) fn array(&mut self, operand: Operand) -> Result<()> {
        self.positions.push(match operand.halo {
            Some(_) => self.parameters.push(field(0, 0, 0, 0))?,
            None => self.parameters.push::<Address>(0)?,
        });
        self.operands.push(operand);
        Ok(())
    }

    /// # Safety
    /// The arguments must be those of the kernel's signature, and their arrays still borrowed.
    pub(super) unsafe fn run(mut self, pipeline: &mut Pipeline) -> Result<()> {
        self.value(0_usize)?;
        self.positions.push(self.parameters.push(0_usize)?);
        // SAFETY: the caller's promise.
        unsafe { pipeline.execute(&self.operands, &self) }
    }
}

/// Its layout is the same for every element type.
fn field(first: Address, first_row: usize, rows: usize, columns: usize) -> Field<u8> {
    Field { first: first as *const u8, first_row, rows, columns }
}

impl Compute for Call {
    fn name(&self) -> &'static str {
        self.kernel.entry
    }

    fn demands(&self) -> Demands<'_> {
        Demands::of(if self.operands.iter().any(|operand| operand.halo.is_some()) {
            Order::Rows
        } else {
            Order::Any
        })
    }

    fn load(&self, device: &Device) -> Result<()> {
        LaunchOptions::new().geometry(&self.kernel, 1)?;
        device.function(&self.kernel, &self.parameters).map(drop)
    }

    unsafe fn enqueue(&self, step: &Step<'_>) -> Result<usize> {
        let (mut parameters, len) = (self.parameters.clone(), step.chunk.len());
        for ((operand, &position), &address) in
            self.operands.iter().zip(&self.positions).zip(step.arrays)
        {
            if operand.halo.is_some() {
                let (rows, all_rows) = step.plan.tiling.rows(step.chunk);
                parameters.set(position, field(address, rows.start, all_rows, len / rows.len()));
            } else {
                parameters.set(position, address);
            }
        }
        parameters.set(self.positions[self.operands.len()], len);
        let function = step.lane.device().function(&self.kernel, &parameters)?;
        let launch = Launch::line(
            function,
            len.div_ceil(self.lanes).min(step.most_in_grid()),
            self.kernel.block.map_or(Launch::BLOCK, |[threads, ..]| threads),
            parameters,
        );
        // SAFETY: the kernel touches `0..len` of each array and the halo, which the step provides.
        unsafe { step.launch(launch).map(|()| 0) }
    }
}

impl<T: Element, A: Input<Elem = T>> Pass<In<T>> for A {
    fn pass(self, call: &mut Call) -> Result<()> {
        call.array(self.describe()?.read_only())
    }
}

impl<T: Element, const ROWS: usize, A: Input<Elem = T>> Pass<Halo<T, ROWS>> for A {
    fn pass(self, call: &mut Call) -> Result<()> {
        call.array(Operand { halo: Some(ROWS), ..self.describe()?.read_only() })
    }
}

impl<T: Element, A: Output<Elem = T>> Pass<InOut<T>> for A {
    fn pass(self, call: &mut Call) -> Result<()> {
        call.array(self.describe()?)
    }
}

impl<T: Element, A: Output<Elem = T>> Pass<Out<T>> for A {
    fn pass(self, call: &mut Call) -> Result<()> {
        call.array(self.describe()?.write_only())
    }
}

impl<T: Element> Pass<Value<T>> for T {
    fn pass(self, call: &mut Call) -> Result<()> {
        call.value(self)
    }
}

macro_rules! pass_tuple {
    ($($value:ident $parameter:ident $position:tt)*) => {
        impl<$($parameter, $value: Pass<$parameter>),*> Pass<($($parameter,)*)> for ($($value,)*) {
            fn pass(self, call: &mut Call) -> Result<()> {
                $(self.$position.pass(call)?;)*
                Ok(())
            }
        }
    };
}
for_each_tuple!(pass_tuple);

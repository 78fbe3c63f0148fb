//! Running an `#[elementwise]` kernel.

use super::engine::Engine;
use super::operand::{Input, Output};
use crate::backend::{Address, Parameters};
use crate::job::{Job, KernelCall, Operand, Program, Role};
use crate::runtime::launch::roles::check_axes;
use crate::tuples::for_each_tuple;
use crate::{Element, Error, Kernel, Result, Stencil, Table};
use ndstream_kernels::__private::{EdgeRule, Field, Origin, RawStencil, StencilAxis};
use ndstream_kernels::param::{self, Halo, In, InOut, Out, Value};
pub(super) use sealed::Call;
use sealed::Pass;
use std::ptr::null;

/// A tuple of arguments that fits the kernel signature `S`: an [`Input`] for each `In` and `Halo`,
/// an [`Output`] for each `InOut` and `Out`, a [`Stencil`] or a [`Table`] of an input for each
/// parameter of that name, and a `T` for each `Value<T>`.
#[diagnostic::on_unimplemented(message = "these arguments do not fit the kernel's signature `{S}`")]
pub trait Operands<S>: Pass<S> {}

impl<S, A: Pass<S>> Operands<S> for A {}

mod sealed {
    use super::*;

    #[diagnostic::on_unimplemented(message = "`{Self}` cannot be passed to a kernel as `{P}`")]
    pub trait Pass<P> {
        fn pass(self, call: &mut Call) -> Result<()>;
    }

    /// Collects a kernel's arguments, in order.
    pub struct Call {
        pub(super) launch: KernelCall,
        pub(super) operands: Vec<Operand>,
    }
}

impl Engine {
    /// Runs a kernel made by [`#[elementwise]`](ndstream_kernels) over arrays of any layout.
    ///
    /// `arguments` is a tuple: the function's parameters, then an array for each of its results.
    /// Inputs broadcast to the outputs' shape.
    ///
    /// ```
    /// use ndstream::{Device, Engine, kernels, ndarray::array};
    ///
    /// let (x, mut y) = (array![1_u8, 200], array![0, 0]);
    /// Engine::new(&Device::best()?)?.run(kernels::process(), (&x, 2, 1, &mut y))?;
    /// assert_eq!(y, array![3, 145]);
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn run<S>(&self, kernel: Kernel<S>, arguments: impl Operands<S>) -> Result<()> {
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
            let cure = "launch it on each chunk with `Engine::for_each_chunk`";
            let what = "a cooperative or foreign kernel in `Engine::run`";
            return Err(Error::Unsupported { what, cure });
        };
        let launch = KernelCall {
            kernel,
            lanes,
            parameters: Parameters::new(),
            positions: Vec::new(),
            halos: Vec::new(),
        };
        Ok(Self { launch, operands: Vec::new() })
    }

    pub(super) fn value<T: Element>(&mut self, value: T) -> Result<()> {
        self.launch.parameters.push(value).map(drop)
    }

    /// Leaves room among the parameters for the array's address in each chunk.
    pub(super) fn array(&mut self, operand: Operand) -> Result<()> {
        self.port::<Address>(operand, 0, 0)
    }

    /// The same for an array that the kernel gets a struct for, of which `blank` has the rest.
    fn port<P: Copy>(&mut self, operand: Operand, blank: P, halo: usize) -> Result<()> {
        self.launch.positions.push(self.launch.parameters.push(blank)?);
        self.launch.halos.push(halo);
        self.operands.push(operand);
        Ok(())
    }

    pub(super) fn into_job(mut self) -> Result<Job<'static>> {
        // The kernel ends with a range of elements, which is from zero to the chunk's length.
        self.value(0_usize)?;
        self.launch.positions.push(self.launch.parameters.push(0_usize)?);
        Job::new(self.operands, Program::Kernel(self.launch))
    }

    /// # Safety
    /// The arguments must be those of the kernel's signature, and their arrays still borrowed.
    pub(super) unsafe fn run(self, engine: &Engine) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { engine.execute(self.into_job()) }
    }
}

impl<T: Element, A: Input<Elem = T>> Pass<In<T>> for A {
    fn pass(self, call: &mut Call) -> Result<()> {
        call.array(self.describe()?.read_only())
    }
}

impl<T: Element, const ROWS: usize, A: Input<Elem = T>> Pass<Halo<T, ROWS>> for A {
    fn pass(self, call: &mut Call) -> Result<()> {
        let blank = Field::<u8> { first: null(), first_row: 0, rows: 0, columns: 0 };
        call.port(self.describe()?.for_stencil()?.used_as(Role::Rows(ROWS)), blank, ROWS)
    }
}

impl<T: Element, const AXES: usize, const HALO: usize, A: Input<Elem = T>>
    Pass<param::Stencil<T, AXES, HALO>> for Stencil<A, T>
{
    fn pass(self, call: &mut Call) -> Result<()> {
        let operand = self.0.describe()?.for_stencil()?;
        check_axes(&operand.shape, AXES)?;
        let (rule, constant) = self.1.parts();
        let axes = [StencilAxis::default(); AXES];
        let blank = RawStencil { first: null(), fault: null(), axes, rule, constant };
        // The planner keeps an axis apart from the others only if a window reaches along it.
        let window = Role::Window {
            reach: vec![HALO.max(1); AXES],
            wraps: rule == EdgeRule::Wrap,
            margins: Vec::new(),
        };
        call.port(operand.used_as(window), blank, HALO)
    }
}

impl<T: Element, A: Input<Elem = T>> Pass<param::Table<T>> for Table<A> {
    fn pass(self, call: &mut Call) -> Result<()> {
        call.port(self.0.describe()?.into_table()?, [0_usize; 4], 0)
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
for_each_tuple!(pass_tuple, up to 12);

//! Running a closure on every element, as one fused pass.

use crate::backend::Address;
use crate::formula::{self, Program, Results};
use crate::pipeline::operand::{Allocate, Operand, dimension, job_shape};
use crate::pipeline::plan::{Demands, Order};
use crate::pipeline::run::{Compute, Step, task_launch};
use crate::pipeline::{Input, Output, Pipeline};
use crate::{Device, Error, Expr, Float, Result, backend::Launch};
use ndarray::{DimMax, Dimension};
use ndstream_kernels::__private::Definition;
use ndstream_kernels::builtin::formula::{Formula, SLOT_BYTES};
use sealed::{Apply, List};

/// One [`Input`], or a tuple of up to six with the same element type.
pub trait Inputs: List {
    /// Their elements.
    type Elem: Float;
    /// The most axes that any has.
    type Dim: Dimension;
    /// A new array where the first of them is.
    type New<D: Dimension>: Allocate<D>;
}

/// One [`Output`], or a tuple of two or three.
pub trait Outputs: Inputs {
    /// A `()` for each, to compare with [`Results::Each`].
    type Count;
}

/// [`Inputs`] for which the closure `F` takes one [`Expr`] each, and returns `R`.
pub trait Closure<F, R>: Inputs + Apply<F, R> {}

impl<F, R, I: Inputs + Apply<F, R>> Closure<F, R> for I {}

pub(super) mod sealed {
    use super::*;

    pub trait List {
        fn list(self) -> Result<Vec<Operand>>;
    }

    pub trait Apply<F, R> {
        fn record(closure: F) -> Result<Program>;
    }
}

impl<A: Input<Elem: Float>> List for A {
    fn list(self) -> Result<Vec<Operand>> {
        Ok(vec![self.describe()?])
    }
}

impl<A: Input<Elem: Float>> Inputs for A {
    type Elem = A::Elem;
    type Dim = A::Dim;
    type New<D: Dimension> = A::New<D>;
}

impl<A: Input<Elem: Float>, F: FnOnce(Expr<A::Elem>) -> R, R: Results<A::Elem>> Apply<F, R> for A {
    fn record(closure: F) -> Result<Program> {
        formula::record(1, |values| closure(values[0]))
    }
}

impl<A: Output<Elem: Float>> Outputs for A {
    type Count = ();
}

/// `$rest` is the type of all inputs but the first, whose `Dim` has been worked out already.
macro_rules! tuples {
    ($($rest:ty: $($other:ident $position:tt)*;)*) => {$(
        impl<A: Input, $($other: Input),*> List for (A, $($other,)*) {
            fn list(self) -> Result<Vec<Operand>> {
                Ok(vec![self.0.describe()?, $(self.$position.describe()?),*])
            }
        }

        impl<A: Input<Elem: Float>, $($other: Input<Elem = A::Elem>),*> Inputs for (A, $($other,)*)
        where
            $rest: Inputs,
            A::Dim: DimMax<<$rest as Inputs>::Dim>,
        {
            type Elem = A::Elem;
            type Dim = <A::Dim as DimMax<<$rest as Inputs>::Dim>>::Output;
            type New<D: Dimension> = A::New<D>;
        }

        impl<A: Input<Elem: Float>, $($other: Input<Elem = A::Elem>,)* F, R: Results<A::Elem>> Apply<F, R> for (A, $($other,)*)
        where
            F: FnOnce(Expr<A::Elem>, $(Expr<$other::Elem>),*) -> R,
        {
            fn record(closure: F) -> Result<Program> {
                formula::record([0, $($position),*].len(), |values| closure(values[0], $(values[$position]),*))
            }
        }
    )*};
}

tuples! {
    B1: B1 1;
    (B1, B2): B1 1 B2 2;
    (B1, B2, B3): B1 1 B2 2 B3 3;
    (B1, B2, B3, B4): B1 1 B2 2 B3 3 B4 4;
    (B1, B2, B3, B4, B5): B1 1 B2 2 B3 3 B4 4 B5 5;
}

impl<A: Output, B: Output> Outputs for (A, B)
where
    Self: Inputs,
{
    type Count = ((), ());
}

impl<A: Output, B: Output, C: Output> Outputs for (A, B, C)
where
    Self: Inputs,
{
    type Count = ((), (), ());
}

impl Pipeline {
    /// New arrays of what `closure` gives for each element. It runs as one kernel, with no
    /// intermediate arrays and nothing to compile. [`Expr`] lists what it can do.
    ///
    /// `inputs` is one array or a tuple of up to six, which broadcast together. The closure returns
    /// one value or a tuple of up to three. The new arrays are on the device if the first input is.
    ///
    /// ```
    /// use ndstream::{Device, Pipeline, ndarray::array};
    ///
    /// let mut pipeline = Pipeline::new(&Device::best()?)?;
    /// let (x, y) = (array![3.0, 5.0], array![4.0, 12.0]);
    /// let (length, slope) = pipeline.map((&x, &y), |x, y| ((x * x + y * y).sqrt(), y / x))?;
    /// assert_eq!((length, slope[1]), (array![5.0, 13.0], 2.4));
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn map<I, F, R>(&mut self, inputs: I, closure: F) -> Result<R::Each<I::New<I::Dim>>>
    where
        I: Closure<F, R>,
        R: Results<I::Elem>,
    {
        let (program, mut operands) = (I::record(closure)?, read_only(inputs)?);
        let (shape, inputs) = (job_shape(&operands)?, operands.len());
        let mut arrays = Vec::new();
        for _ in &program.output_slots {
            let (array, output) =
                <I::New<I::Dim>>::allocate(dimension(&shape), &operands[0], self.device())?;
            arrays.push(array);
            operands.push(output);
        }
        // SAFETY: the inputs are borrowed, and the outputs owned, until this returns.
        unsafe { self.apply::<I::Elem>(&program, &operands, inputs)? };
        R::pack(arrays).ok_or_else(|| wrong_count(program.output_slots.len(), 0))
    }

    /// [`map`](Self::map) into `outputs`: one array for each result, to whose shape the inputs broadcast.
    pub fn map_into<I, O, F, R>(&mut self, inputs: I, outputs: O, closure: F) -> Result<()>
    where
        I: Closure<F, R>,
        R: Results<I::Elem>,
        O: Outputs<Elem = I::Elem, Count = R::Each<()>>,
    {
        let (program, mut operands) = (I::record(closure)?, read_only(inputs)?);
        let inputs = operands.len();
        operands.extend(outputs.list()?.into_iter().map(Operand::write_only));
        // SAFETY: all arrays are borrowed until this returns.
        unsafe { self.apply::<I::Elem>(&program, &operands, inputs) }
    }

    /// [`map`](Self::map) in place: the results replace, in order, the inputs that are mutable.
    ///
    /// ```
    /// use ndstream::{Device, Pipeline, ndarray::array};
    ///
    /// let (mut position, speed) = (array![0.0, 1.0], array![4.0, -2.0]);
    /// Pipeline::new(&Device::best()?)?.map_in_place((&mut position, &speed), |x, v| x + v * 0.5)?;
    /// assert_eq!(position, array![2.0, 0.0]);
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn map_in_place<I, F, R>(&mut self, arrays: I, closure: F) -> Result<()>
    where
        I: Closure<F, R>,
        R: Results<I::Elem>,
    {
        let (program, operands) = (I::record(closure)?, arrays.list()?);
        // SAFETY: all arrays are borrowed until this returns.
        unsafe { self.apply::<I::Elem>(&program, &operands, operands.len()) }
    }

    /// # Safety
    /// The operands hold `T` and are still borrowed. The first `inputs` are the program's.
    unsafe fn apply<T: Float>(
        &mut self,
        program: &Program,
        operands: &[Operand],
        inputs: usize,
    ) -> Result<()> {
        let outputs: Vec<usize> =
            (0..operands.len()).filter(|&operand| operands[operand].writes).collect();
        if outputs.len() != program.output_slots.len() {
            return Err(wrong_count(program.output_slots.len(), outputs.len()));
        }
        // SAFETY: the caller's promise.
        unsafe {
            self.execute(
                operands,
                &Map { evaluator: Evaluator::new::<T>(program, inputs), outputs },
            )
        }
    }
}

pub(super) fn read_only(inputs: impl List) -> Result<Vec<Operand>> {
    Ok(inputs.list()?.into_iter().map(Operand::read_only).collect())
}

fn wrong_count(results: usize, outputs: usize) -> Error {
    Error::BadFormula {
        problem: format!(
            "it returns {results} values for {outputs} mutable arrays; pass one `&mut` for each"
        ),
    }
}

/// Launches the formula kernel.
pub(super) struct Evaluator<'a> {
    pub program: &'a Program,
    kernel: Definition,
    inputs: usize,
    /// Elements in one of the kernel's slots.
    lanes: usize,
}

impl<'a> Evaluator<'a> {
    pub fn new<T: Float>(program: &'a Program, inputs: usize) -> Self {
        Self { program, kernel: T::FORMULA, inputs, lanes: SLOT_BYTES / size_of::<T>() }
    }

    pub fn demands(&self) -> Demands<'a> {
        Demands {
            constants: bytemuck::cast_slice(&self.program.instructions),
            ..Demands::of(Order::Any)
        }
    }

    pub fn load(&self, device: &Device) -> Result<()> {
        self.launch(device, 0, &[], &[], 0).map(drop)
    }

    /// # Safety
    /// The step's first arrays are the inputs, and `outputs` have room for the chunk.
    pub unsafe fn enqueue(&self, step: &Step<'_>, outputs: &[Address]) -> Result<()> {
        let launch = self.launch(
            step.lane.device(),
            step.constants(),
            &step.arrays[..self.inputs],
            outputs,
            step.chunk.len(),
        )?;
        // SAFETY: the caller's promise, and the constants are this program.
        unsafe { step.launch(launch) }
    }

    fn launch(
        &self,
        device: &Device,
        program: Address,
        inputs: &[Address],
        outputs: &[Address],
        len: usize,
    ) -> Result<Launch> {
        /// Small blocks pack a multiprocessor's shared memory more tightly.
        const BLOCK_SHARED_BYTES: usize = 32 << 10;
        let nth = |list: &[usize], k: usize| list.get(k).copied().unwrap_or(0);
        let task = Formula {
            program: program as *const _,
            program_len: self.program.instructions.len(),
            inputs: std::array::from_fn(|k| nth(inputs, k) as *const u8),
            outputs: std::array::from_fn(|k| nth(outputs, k) as *mut u8),
            output_slots: std::array::from_fn(|k| nth(&self.program.output_slots, k)),
            len,
        };
        let thread_bytes = self.program.slots * SLOT_BYTES;
        let block = [128, 64]
            .into_iter()
            .find(|block| block * thread_bytes <= BLOCK_SHARED_BYTES)
            .unwrap_or(32);
        let launch =
            task_launch(device, self.kernel, task, len.div_ceil(self.lanes), block as u32)?;
        Ok(Launch { shared_bytes: (block * thread_bytes) as u32, ..launch })
    }
}

struct Map<'a> {
    evaluator: Evaluator<'a>,
    /// The operand that each result goes to.
    outputs: Vec<usize>,
}

impl Compute for Map<'_> {
    fn name(&self) -> &'static str {
        "map"
    }

    fn demands(&self) -> Demands<'_> {
        self.evaluator.demands()
    }

    fn load(&self, device: &Device) -> Result<()> {
        self.evaluator.load(device)
    }

    unsafe fn enqueue(&self, step: &Step<'_>) -> Result<usize> {
        let outputs: [Address; 3] =
            std::array::from_fn(|k| self.outputs.get(k).map_or(0, |&operand| step.arrays[operand]));
        // SAFETY: the step holds the operands that `apply` was given.
        unsafe { self.evaluator.enqueue(step, &outputs).map(|()| 0) }
    }
}

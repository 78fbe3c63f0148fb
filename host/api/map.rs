//! Running a closure on every element, as one fused pass.

use super::operand::{Allocate, Input, Output, dimension};
use super::pipeline::Pipeline;
use crate::expr::{self, Results};
use crate::job::{Bytecode, Formula, Operand, Program, domain_of};
use crate::{Error, Expr, Float, Result};
use ndarray::{DimMax, Dimension};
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
        fn record(closure: F) -> Result<Bytecode>;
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
    fn record(closure: F) -> Result<Bytecode> {
        expr::record(1, |values| closure(values[0]))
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
            fn record(closure: F) -> Result<Bytecode> {
                expr::record([0, $($position),*].len(), |values| closure(values[0], $(values[$position]),*))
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
        let code = I::record(closure)?;
        let mut operands = read_only(inputs)?;
        let shape = domain_of(&operands)?;
        let inputs = operands.len();
        let results = code.output_slots.len();
        let mut arrays = Vec::new();
        for _ in 0..results {
            let (array, output) =
                <I::New<I::Dim>>::allocate(dimension(&shape), &operands[0], self.device())?;
            arrays.push(array);
            operands.push(output);
        }
        // SAFETY: the inputs are borrowed, and the outputs owned, until this returns.
        unsafe { self.apply::<I::Elem>(code, operands, inputs)? };
        R::pack(arrays).ok_or_else(|| wrong_count(results, 0))
    }

    /// [`map`](Self::map) into `outputs`: one array for each result, to whose shape the inputs broadcast.
    pub fn map_into<I, O, F, R>(&mut self, inputs: I, outputs: O, closure: F) -> Result<()>
    where
        I: Closure<F, R>,
        R: Results<I::Elem>,
        O: Outputs<Elem = I::Elem, Count = R::Each<()>>,
    {
        let code = I::record(closure)?;
        let mut operands = read_only(inputs)?;
        let inputs = operands.len();
        operands.extend(outputs.list()?.into_iter().map(Operand::write_only));
        // SAFETY: all arrays are borrowed until this returns.
        unsafe { self.apply::<I::Elem>(code, operands, inputs) }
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
        let code = I::record(closure)?;
        let operands = arrays.list()?;
        let inputs = operands.len();
        // SAFETY: all arrays are borrowed until this returns.
        unsafe { self.apply::<I::Elem>(code, operands, inputs) }
    }

    /// # Safety
    /// The operands hold `T` and are still borrowed. The first `inputs` are the program's.
    unsafe fn apply<T: Float>(
        &mut self,
        code: Bytecode,
        operands: Vec<Operand>,
        inputs: usize,
    ) -> Result<()> {
        let outputs = operands.iter().filter(|operand| operand.writes).count();
        if outputs != code.output_slots.len() {
            return Err(wrong_count(code.output_slots.len(), outputs));
        }
        let formula = Formula { code, inputs, float: T::FORMULA_TYPE };
        // SAFETY: the caller's promise.
        unsafe { self.executor.execute(operands, Program::Formula(formula)) }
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

//! The closures of a pipeline, whose arrays all have one float type. They run as an engine's do.

use super::closure::{Call, List, record};
use super::operand::{Allocate, Input, NewArrays, Output};
use super::pipeline::Pipeline;
use super::reduce::Reduction;
use crate::expr::Results;
use crate::{Expr, Float, Result};
use ndarray::{DimMax, Dimension};

/// One [`Input`], or a tuple of up to six with the same element type.
#[diagnostic::on_unimplemented(
    message = "the closure of a `Pipeline` takes one to six arrays of one float type, not `{Self}`",
    note = "that of an `Engine` takes up to 16 of any types: use `pipeline.engine()`"
)]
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
#[diagnostic::on_unimplemented(
    message = "the closure of a `Pipeline` takes one to six arrays of one float type, not `{Self}`",
    note = "that of an `Engine` takes up to 16 of any types: use `pipeline.engine()`"
)]
pub trait Closure<F, R>: Inputs + Call<F, R> {}

impl<F, R, I: Inputs + Call<F, R>> Closure<F, R> for I {}

impl<A: Input<Elem: Float>> Inputs for A {
    type Elem = A::Elem;
    type Dim = A::Dim;
    type New<D: Dimension> = A::New<D>;
}

impl<A: Output<Elem: Float>> Outputs for A {
    type Count = ();
}

/// `$rest` is the type of all inputs but the first, whose `Dim` has been worked out already.
macro_rules! tuples {
    ($($rest:ty: $($other:ident)*;)*) => {$(
        impl<A: Input<Elem: Float>, $($other: Input<Elem = A::Elem>),*> Inputs for (A, $($other,)*)
        where
            $rest: Inputs,
            A::Dim: DimMax<<$rest as Inputs>::Dim>,
        {
            type Elem = A::Elem;
            type Dim = <A::Dim as DimMax<<$rest as Inputs>::Dim>>::Output;
            type New<D: Dimension> = A::New<D>;
        }
    )*};
}

tuples! {
    B1: B1;
    (B1, B2): B1 B2;
    (B1, B2, B3): B1 B2 B3;
    (B1, B2, B3, B4): B1 B2 B3 B4;
    (B1, B2, B3, B4, B5): B1 B2 B3 B4 B5;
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
    /// See [`Engine::map`](crate::Engine::map).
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
        let recording = record(inputs, closure)?.read_only();
        let mut new =
            NewArrays::new(recording.shape()?, &recording.inputs[0], &self.engine.executor);
        let (arrays, outputs) = (R::each(|| new.next::<I::New<I::Dim>, I::Dim>())?, new.outputs);
        // SAFETY: the inputs are borrowed, and the outputs owned, until this returns. All have one type.
        self.job(|engine| unsafe { engine.apply(recording, outputs) }).map(|()| arrays)
    }

    /// See [`Engine::map_into`](crate::Engine::map_into).
    pub fn map_into<I, O, F, R>(&mut self, inputs: I, outputs: O, closure: F) -> Result<()>
    where
        I: Closure<F, R>,
        R: Results<I::Elem>,
        O: Outputs<Elem = I::Elem, Count = R::Each<()>>,
    {
        // SAFETY: all arrays are borrowed until this returns, and have one type.
        self.job(|engine| unsafe {
            engine.apply(record(inputs, closure)?.read_only(), outputs.list()?)
        })
    }

    /// See [`Engine::map_in_place`](crate::Engine::map_in_place).
    pub fn map_in_place<I, F, R>(&mut self, arrays: I, closure: F) -> Result<()>
    where
        I: Closure<F, R>,
        R: Results<I::Elem>,
    {
        // SAFETY: all arrays are borrowed until this returns.
        self.job(|engine| unsafe { engine.apply(record(arrays, closure)?, Vec::new()) })
    }

    /// See [`Engine::reduce`](crate::Engine::reduce).
    pub fn reduce<'a, T, I, F>(&'a mut self, inputs: I, closure: F) -> Reduction<'a, T, I::Dim>
    where
        T: Float,
        I: Closure<F, Expr<T>, Elem = T> + 'a,
    {
        Reduction::new(&self.engine, Some(&mut self.last), record(inputs, closure))
    }
}

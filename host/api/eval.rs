//! Evaluating lazy arrays, one or several at a time.

use super::closure::Targets;
use super::lazy::array::{Lazy, NewLazies};
use super::operand::{Allocate, OnDevice, OnHost, Place, Target, dimension};
use super::untyped::array::DynLazy;
use super::untyped::evaluated::DynArray;
use super::untyped::number::PlainNumber;
use crate::eval::{EvalOptions, Explanation, set_aside};
use crate::expr::Scalar;
use crate::graph::Value;
use crate::job::Operand;
use crate::run::Outcome;
use crate::tuples::for_each_tuple;
use crate::{DeviceArray, Dtype, Engine, Error, Result};
use ndarray::{Array, Dimension, Ix0, Order};
pub(super) use sealed::Group;
use sealed::NewResults;

/// This explains the error if an array does not fit its target.
pub(super) const TARGET_RULE: &str =
    "`eval_into` needs a target to whose shape the array broadcasts";

/// Lazy arrays to evaluate together: a [`Lazy`] or a [`DynLazy`], a reference to one, or a tuple of up to eight.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a set of lazy arrays",
    note = "pass `&lazy`, or a tuple of up to eight such references"
)]
pub trait Lazies: Group {
    /// One type or a tuple, as `Self` is, with the element type of each array.
    type Elements;
    /// One type or a tuple, as `Self` is, with a new array for each lazy one.
    type Arrays<P: Place>;
    /// One type or a tuple, as `Self` is, with a persisted array for each lazy one.
    type Persisted;

    #[doc(hidden)]
    fn arrays<P: Place>(&self, new: &mut NewResults<'_>) -> Result<Self::Arrays<P>>;
    #[doc(hidden)]
    fn persisted(new: &mut NewLazies<'static>) -> Self::Persisted;
}

mod sealed {
    use super::*;

    pub trait Group {
        fn values(&self, values: &mut Vec<Value>) -> Result<()>;

        /// The engine of the first array.
        fn engine(&self) -> &Engine;

        fn to_values(&self) -> Result<Vec<Value>> {
            let mut values: Vec<Value> = Vec::new();
            self.values(&mut values).map(|()| values)
        }
    }

    /// Makes an evaluation's new arrays, and collects the operands that overwrite them.
    pub struct NewResults<'e> {
        pub(crate) engine: &'e Engine,
        pub(crate) targets: Vec<Operand>,
    }
}

impl<T: Scalar, D: Dimension> Group for Lazy<'_, T, D> {
    fn values(&self, values: &mut Vec<Value>) -> Result<()> {
        self.untyped.values(values)
    }

    fn engine(&self) -> &Engine {
        self.untyped.engine()
    }
}

impl Group for DynLazy<'_> {
    fn values(&self, values: &mut Vec<Value>) -> Result<()> {
        self.value().map(|value: &Value| values.push(value.clone()))
    }

    fn engine(&self) -> &Engine {
        DynLazy::engine(self)
    }
}

impl<L: Lazies> Group for &L {
    fn values(&self, values: &mut Vec<Value>) -> Result<()> {
        L::values(self, values)
    }

    fn engine(&self) -> &Engine {
        L::engine(self)
    }
}

impl<L: Lazies> Lazies for &L {
    type Elements = L::Elements;
    type Arrays<P: Place> = L::Arrays<P>;
    type Persisted = L::Persisted;

    fn arrays<P: Place>(&self, new: &mut NewResults<'_>) -> Result<L::Arrays<P>> {
        L::arrays::<P>(self, new)
    }

    fn persisted(new: &mut NewLazies<'static>) -> L::Persisted {
        L::persisted(new)
    }
}

impl<T: Scalar, D: Dimension> Lazies for Lazy<'_, T, D> {
    type Elements = T;
    type Arrays<P: Place> = P::Array<T, D>;
    type Persisted = Lazy<'static, T, D>;

    fn arrays<P: Place>(&self, new: &mut NewResults<'_>) -> Result<P::Array<T, D>> {
        let like: Operand = laid_out_like(self.value()?);
        let (array, target): (P::Array<T, D>, Operand) =
            Allocate::<D>::allocate(dimension(&like.shape), &like, &new.engine.executor)?;
        new.targets.push(target);
        Ok(array)
    }

    fn persisted(new: &mut NewLazies<'static>) -> Lazy<'static, T, D> {
        new.next()
    }
}

impl Lazies for DynLazy<'_> {
    /// No typed array can be the target of an untyped one.
    type Elements = Dtype;
    type Arrays<P: Place> = DynArray<P>;
    type Persisted = DynLazy<'static>;

    fn arrays<P: Place>(&self, new: &mut NewResults<'_>) -> Result<DynArray<P>> {
        let (array, target): (DynArray<P>, Operand) =
            DynArray::allocate(self.dtype()?, &laid_out_like(self.value()?), &new.engine.executor)?;
        new.targets.push(target);
        Ok(array)
    }

    fn persisted(new: &mut NewLazies<'static>) -> DynLazy<'static> {
        new.next_untyped()
    }
}

macro_rules! tuples {
    ($($each:ident $unused:ident $position:tt)*) => {
        impl<$($each: Lazies),*> Group for ($($each,)*) {
            fn values(&self, values: &mut Vec<Value>) -> Result<()> {
                $(self.$position.values(values)?;)*
                Ok(())
            }

            fn engine(&self) -> &Engine {
                self.0.engine()
            }
        }

        #[diagnostic::do_not_recommend]
        impl<$($each: Lazies),*> Lazies for ($($each,)*) {
            type Elements = ($($each::Elements,)*);
            type Arrays<P: Place> = ($($each::Arrays<P>,)*);
            type Persisted = ($($each::Persisted,)*);

            fn arrays<P: Place>(&self, new: &mut NewResults<'_>) -> Result<Self::Arrays<P>> {
                Ok(($(self.$position.arrays::<P>(new)?,)*))
            }

            fn persisted(new: &mut NewLazies<'static>) -> Self::Persisted {
                ($($each::persisted(new),)*)
            }
        }
    };
}
for_each_tuple!(tuples, up to 8);

/// An operand without memory, with the shape of `value` and the order of its largest source.
fn laid_out_like(value: &Value) -> Operand {
    let strides = value.strides().iter().map(|&stride: &usize| stride as isize).collect();
    Operand::new(0, value.shape().to_vec(), strides, 1)
}

impl Engine {
    /// [`Lazy::eval`] for several arrays in one go. They share their reads, and what they have in common.
    ///
    /// ```
    /// use ndstream::{Device, Engine, ndarray::array};
    ///
    /// let (engine, x) = (Engine::new(&Device::best()?)?, array![3.0, 9.0, 6.0]);
    /// let x = engine.lazy(&x);
    /// let (mean, peak) = engine.eval((&x.mean(), &x.argmax()))?;
    /// assert_eq!((mean[()], peak[()]), (6.0, 1));
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn eval<L: Lazies>(&self, lazies: L) -> Result<L::Arrays<OnHost>> {
        self.eval_in::<L, OnHost>(lazies)
    }

    /// [`Lazy::eval_on_device`] for several arrays.
    pub fn eval_on_device<L: Lazies>(&self, lazies: L) -> Result<L::Arrays<OnDevice>> {
        self.eval_in::<L, OnDevice>(lazies)
    }

    /// [`Lazy::eval_into`] for several arrays, with one target for each.
    pub fn eval_into<L: Lazies>(
        &self,
        lazies: L,
        targets: impl Targets<Elements = L::Elements>,
    ) -> Result<()> {
        let (values, targets): (Vec<Value>, Vec<Operand>) = (lazies.to_values()?, targets.list()?);
        let stretched = values
            .iter()
            .zip(&targets)
            .map(|(value, target): (&Value, &Operand)| value.broadcast(&target.shape, TARGET_RULE));
        // SAFETY: all arrays are borrowed until this returns, and each target has its value's type.
        unsafe { self.evaluate(&stretched.collect::<Result<Vec<Value>>>()?, &targets) }
    }

    /// [`Lazy::persist`] for several arrays.
    pub fn persist<L: Lazies>(&self, lazies: L) -> Result<L::Persisted> {
        let (values, mut outcome): (Vec<Value>, Outcome) =
            (lazies.to_values()?, self.executor.blank_outcome());
        // SAFETY: `lazies` holds the borrows of the sources until this returns, and the results own all
        // that they read.
        let persisted: Result<Vec<Value>> =
            unsafe { crate::eval::persist(&self.executor, &values, self.record, &mut outcome) };
        self.set_last(outcome);
        Ok(L::persisted(&mut NewLazies::new(self, Ok(persisted?))))
    }

    /// [`Lazy::explain`] for several arrays.
    pub fn explain(&self, lazies: impl Lazies) -> Result<Explanation> {
        crate::eval::explain(&self.executor, &lazies.to_values()?, &[])
    }

    fn eval_in<L: Lazies, P: Place>(&self, lazies: L) -> Result<L::Arrays<P>> {
        let (values, (arrays, targets)) = (lazies.to_values()?, self.new_results::<L, P>(&lazies)?);
        // SAFETY: the sources are borrowed until this returns, and each new array suits its value.
        unsafe { self.evaluate(&values, &targets) }.map(|()| arrays)
    }

    /// [`eval`](Self::eval) for any number of untyped arrays.
    pub(super) fn eval_all(&self, lazies: &[DynLazy<'_>]) -> Result<Vec<DynArray>> {
        let mut new: NewResults<'_> = NewResults { engine: self, targets: Vec::new() };
        let (mut values, mut arrays): (Vec<Value>, Vec<DynArray>) = (Vec::new(), Vec::new());
        for lazy in lazies {
            lazy.values(&mut values)?;
            arrays.push(lazy.arrays::<OnHost>(&mut new)?);
        }
        // SAFETY: the sources are borrowed until this returns, and each new array suits its value.
        unsafe { self.evaluate(&values, &new.targets) }.map(|()| arrays)
    }

    /// A new array for each lazy array, and the operands that overwrite them.
    pub(crate) fn new_results<L: Lazies, P: Place>(
        &self,
        lazies: &L,
    ) -> Result<(L::Arrays<P>, Vec<Operand>)> {
        let mut new = NewResults { engine: self, targets: Vec::new() };
        lazies.arrays::<P>(&mut new).map(|arrays| (arrays, new.targets))
    }

    pub(crate) fn options(&self) -> EvalOptions {
        EvalOptions { record: self.record, concurrency: self.concurrency, ..EvalOptions::PLAIN }
    }

    /// # Safety
    /// The values' sources must still be borrowed. Each target must have the dtype and the shape of its
    /// value, and nothing else may use it meanwhile.
    pub(crate) unsafe fn evaluate(&self, values: &[Value], targets: &[Operand]) -> Result<()> {
        let mut outcome: Outcome = self.executor.blank_outcome();
        // SAFETY: this function requires borrowed sources and fitting targets, as `crate::eval::evaluate` does.
        let result: Result<()> = unsafe {
            crate::eval::evaluate(&self.executor, values, targets, self.options(), &mut outcome)
        };
        self.set_last(outcome);
        result
    }
}

impl<T: Scalar, D: Dimension> Lazy<'_, T, D> {
    /// Computes the array into a new array on the host. [`Engine::eval`] takes several.
    ///
    /// The engine's [report](Engine::last_run), [timeline](Engine::timeline) and progress then cover
    /// all passes.
    pub fn eval(&self) -> Result<Array<T, D>> {
        self.engine().eval(self)
    }

    /// Computes the array into a new array on the device.
    pub fn eval_on_device(&self) -> Result<DeviceArray<T, D>> {
        self.engine().eval_on_device(self)
    }

    /// Computes the array into `target`, on the host or on the device, to whose shape it must broadcast.
    /// After an error, the target may hold any mix of old and new elements.
    pub fn eval_into(&self, target: impl Target<Value = T>) -> Result<()> {
        self.engine().eval_into(self, target)
    }

    /// The order of a new array or file for the array, which follows that of its largest source.
    pub fn order(&self) -> Order {
        self.untyped.order()
    }

    /// Computes the array, and keeps it for later evaluations: as many rows as fit on the device, and the
    /// rest on the host, from where they stream. The result borrows nothing, so a struct can hold it.
    ///
    /// A loop should persist its data before it starts, and its state in each step. It then neither
    /// grows nor compiles again. If all is on the device, this may return while that still computes.
    ///
    /// ```
    /// let engine = ndstream::Engine::new(&ndstream::Device::best()?)?;
    /// let squares = engine.range(1.0, 5.0, 1.0).powi(2).persist()?;
    /// let mut roots = squares.clone();
    /// for _ in 0..10 {
    ///     roots = ((&roots + &squares / &roots) * 0.5).persist()?;
    /// }
    /// assert_eq!(roots.eval()?, ndstream::ndarray::array![1.0, 2.0, 3.0, 4.0]);
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn persist(&self) -> Result<Lazy<'static, T, D>> {
        self.engine().persist(self)
    }

    /// What [`eval`](Self::eval) would do: its passes, their kernels, and the bytes that cross the link.
    pub fn explain(&self) -> Result<Explanation> {
        self.engine().explain(self)
    }
}

impl<T: Scalar> Lazy<'_, T, Ix0> {
    /// Computes the arrays one element.
    pub fn eval_scalar(&self) -> Result<T> {
        self.eval().map(Array::into_scalar)
    }
}

impl DynLazy<'_> {
    /// Computes the array into a new one on the host. [`Engine::eval`] takes several, typed or not.
    pub fn eval(&self) -> Result<DynArray> {
        self.engine().eval(self)
    }

    /// Computes the only element of the array, which must have just one.
    pub fn item(&self) -> Result<PlainNumber> {
        let element: Option<PlainNumber> = match self.len()? {
            1 => self.reshape(()).eval()?.get(&[]),
            _ => None,
        };
        element.ok_or_else(|| {
            Error::operand("the array is not a single number; reduce it, or index it")
        })
    }

    /// The order of a new array or file for the array, which follows that of its largest source.
    pub fn order(&self) -> Order {
        Order::column_major(
            self.value().is_ok_and(|value: &Value| laid_out_like(value).is_column_major()),
        )
    }

    /// As [`Lazy::persist`]. The result borrows nothing.
    pub fn persist(&self) -> Result<DynLazy<'static>> {
        self.engine().persist(self)
    }

    /// Computes the array for a function whose shape depends on it. A large one is kept on the host or in a file, since
    /// the caller has not asked to spend the device's memory on it.
    pub(crate) fn computed_now(&self) -> Result<DynLazy<'static>> {
        if let Some(collected) = self.collected()? {
            return Ok(collected);
        }
        if self.len()?.saturating_mul(self.dtype()?.size()) <= self.part_bytes() {
            return self.persist();
        }
        let (engine, value): (&Engine, &Value) = (self.engine(), self.value()?);
        // SAFETY: this array holds the borrows of its sources until the call returns.
        Ok(DynLazy::new(engine, Ok(unsafe { set_aside(&engine.executor, value)? })))
    }

    /// [`item`](Self::item), for a function whose shape or whose errors depend on it.
    pub(crate) fn item_now(&self) -> Result<PlainNumber> {
        self.collected()?.map_or_else(|| self.item(), |collected: DynLazy<'_>| collected.item())
    }

    /// If the array reads the joined slabs of a cluster, a copy that all its ranks compute together.
    fn collected(&self) -> Result<Option<DynLazy<'static>>> {
        // SAFETY: this array holds the borrows of its sources until the call returns.
        #[cfg(feature = "mpi")]
        let value: Option<Value> =
            unsafe { crate::distribute::collected(&self.engine().executor, self.value()?)? };
        #[cfg(not(feature = "mpi"))]
        let value: Option<Value> = None;
        Ok(value.map(|value: Value| DynLazy::new(self.engine(), Ok(value))))
    }

    /// As [`Lazy::explain`].
    pub fn explain(&self) -> Result<Explanation> {
        self.engine().explain(self)
    }
}

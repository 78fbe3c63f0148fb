//! The untyped array itself: what it knows before it is evaluated, and how a function builds a new one.

use crate::composed::Room;
use crate::expr::DynExpr;
use crate::graph::{Value, apply_formula, check_axis};
use crate::{Dtype, Engine, Error, Result};
use ndarray::Axis;
use std::fmt;
use std::marker::PhantomData;

/// The text that explains why the operands of the named operation do not broadcast.
macro_rules! broadcasting_rule {
    ($operation:expr) => {
        concat!("`", $operation, "` needs lengths that are equal or 1, counted from the last axis")
    };
}
pub(crate) use broadcasting_rule;

/// A lazy array whose dtype and number of axes are known only at run time, as those of a file are.
///
/// It follows NumPy 2 where a [`Lazy`](crate::Lazy) follows Rust. Operands of different dtypes are
/// promoted, a [plain number](crate::PlainNumber) takes the dtype of the array that it meets, and the
/// elementwise functions have NumPy's names and results. So `/` of integers gives `float64`.
///
/// As with a `Lazy`, no method panics, and a mistake stays in the array and in all that is made from it.
/// Nothing is computed before [`eval`](Self::eval), except by the few methods that say so, whose shape or
/// whose error depends on the data. `'a` is the borrow of the inputs.
///
/// ```
/// use ndstream::ndarray::{Ix1, array};
/// use ndstream::{Device, Dtype, Engine};
///
/// let (engine, bytes) = (Engine::new(&Device::best()?)?, array![10_u8, 30]);
/// let x = engine.lazy(&bytes).into_untyped();
/// assert_eq!((&x * 2).dtype()?, Dtype::U8);
/// let shares = &x / x.sum();
/// assert_eq!(shares.into_typed::<f64, Ix1>()?.eval()?, array![0.25, 0.75]);
/// # Ok::<(), ndstream::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "nothing is computed until `eval` is called"]
pub struct DynLazy<'a> {
    engine: Engine,
    /// The value's sources are borrowed for `'a`.
    value: Result<Value>,
    borrow: PhantomData<&'a ()>,
}

impl<'a> DynLazy<'a> {
    /// The value's sources must be borrowed for `'a`.
    pub(crate) fn new(engine: &Engine, value: Result<Value>) -> Self {
        Self { engine: engine.clone(), value, borrow: PhantomData }
    }

    /// The array that `build` returns, or one that holds its error.
    pub(crate) fn attempt(engine: &Engine, build: impl FnOnce() -> Result<Self>) -> Self {
        build().unwrap_or_else(|error: Error| Self::new(engine, Err(error)))
    }

    /// The arrays that `build` returns, or as many that hold its error.
    pub(crate) fn attempt_all<const N: usize>(
        engine: &Engine,
        build: impl FnOnce() -> Result<[Self; N]>,
    ) -> [Self; N] {
        build().unwrap_or_else(|error: Error| {
            std::array::from_fn(|_| Self::new(engine, Err(error.clone())))
        })
    }

    /// The array whose value `build` makes from this array's, unless this array holds a mistake.
    pub(crate) fn then(&self, build: impl FnOnce(&Value) -> Result<Value>) -> Self {
        Self::new(&self.engine, self.value().and_then(build))
    }

    /// As [`then`](Self::then), for a function that is composed of other functions. `build` gets this
    /// array's dtype and shape.
    pub(crate) fn compose(&self, build: impl FnOnce(Dtype, &[usize]) -> Result<Self>) -> Self {
        Self::attempt(&self.engine, || build(self.dtype()?, self.value()?.shape()))
    }

    /// The array of what `formula` gives for each element of `inputs`, of which there is at least one.
    /// `rule` explains the error if their shapes do not broadcast.
    pub(crate) fn elementwise(
        inputs: &[&Self],
        rule: &'static str,
        formula: &dyn Fn(&[DynExpr]) -> DynExpr,
    ) -> Self {
        inputs[0].then(|_| {
            let values: Vec<Value> =
                inputs.iter().map(|input: &&Self| input.value.clone()).collect::<Result<_>>()?;
            Ok(apply_formula(&values, rule, formula)?.remove(0))
        })
    }

    /// The bytes that a function may take on the device if it cuts its work into parts.
    pub(crate) fn part_bytes(&self) -> usize {
        self.engine.executor.device_states()[0].values.part_bytes()
    }

    /// [`part_bytes`](Self::part_bytes), with the engine's settings.
    pub(crate) fn room(&self) -> Room<'_> {
        let executor = &self.engine.executor;
        Room {
            settings: executor.settings(),
            bytes: self.part_bytes(),
            capability: executor.capability(0),
            #[cfg(feature = "mpi")]
            is_in_cluster: crate::ranks::is_in_cluster(),
            #[cfg(not(feature = "mpi"))]
            is_in_cluster: false,
        }
    }

    /// The length of an axis along which `function` needs all elements together. That cannot be the axis
    /// along which batches come.
    pub(crate) fn known_len(&self, axis: Axis, function: &str) -> Result<usize> {
        if self.value()?.pending_axis() == Some(axis.0) {
            let problem: String = format!(
                "`{function}` needs the whole axis of the batches; use it within each batch, or join them first"
            );
            return Err(Error::invalid("reduction across batches", problem));
        }
        self.len_of(axis)
    }

    /// The shape of an array of which `function` needs all elements together.
    pub(crate) fn known_shape(&self, function: &str) -> Result<&[usize]> {
        (0..self.ndim()?)
            .try_for_each(|axis: usize| self.known_len(Axis(axis), function).map(drop))?;
        self.shape()
    }

    pub(crate) fn value(&self) -> Result<&Value> {
        self.value.as_ref().map_err(Error::clone)
    }

    pub(crate) fn into_value(self) -> Result<Value> {
        self.value
    }

    /// The engine that will evaluate the array. An operation takes the engine of its first array.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The type of the elements, or the first mistake in the array's making.
    pub fn dtype(&self) -> Result<Dtype> {
        Ok(Dtype::from_kernels(self.value()?.dtype()))
    }

    /// The length of each axis, or the first mistake in the array's making.
    pub fn shape(&self) -> Result<&[usize]> {
        let value: &Value = self.value()?;
        if value.pending_axis().is_some() { Err(uncounted_batches()) } else { Ok(value.shape()) }
    }

    /// The number of axes.
    pub fn ndim(&self) -> Result<usize> {
        Ok(self.value()?.shape().len())
    }

    /// The number of elements.
    pub fn len(&self) -> Result<usize> {
        Ok(self.shape()?.iter().product())
    }

    /// Whether the array has no elements.
    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.len()? == 0)
    }

    /// The length of one axis.
    pub fn len_of(&self, Axis(axis): Axis) -> Result<usize> {
        let value: &Value = self.value()?;
        check_axis(axis, value.shape())?;
        if value.pending_axis() == Some(axis) {
            return Err(uncounted_batches());
        }
        Ok(value.shape()[axis])
    }
}

/// Within `reduce_batches`, the length of the batches' axis is only a placeholder.
fn uncounted_batches() -> Error {
    Error::invalid("shape", "the batches have yet to be counted; use a reduction")
}

impl<'a> AsRef<DynLazy<'a>> for DynLazy<'a> {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Debug for DynLazy<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DynLazy")
            .field("dtype", &self.dtype())
            .field("shape", &self.value().map(Value::shape))
            .finish_non_exhaustive()
    }
}

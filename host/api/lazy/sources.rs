//! Where lazy arrays start.

use super::array::{IntoLazy, Lazy, constant, source};
use crate::api::operand::Source;
use crate::expr::{Ordered, Scalar, convert};
use crate::{Engine, Error, Float, Indices, Random};
use ndarray::{Dimension, IntoDimension, Ix1};
use ndstream_kernels::builtin::pieces::Type;

impl Engine {
    /// A [`Lazy`] array that reads `array`: a reference to an array or a view, on the host or on the device.
    pub fn lazy<'a, A: Source<Value: Scalar> + 'a>(&self, array: A) -> Lazy<'a, A::Value, A::Axes> {
        Lazy::new(self, source(array))
    }

    /// The same for an array that is given away, so that the lazy array borrows nothing. Its memory
    /// is freed when nothing uses it any more.
    pub fn lazy_owned<T: Scalar, A: IntoLazy<'static, T>>(
        &self,
        array: A,
    ) -> Lazy<'static, T, A::Axes> {
        Lazy::new(self, array.lift())
    }

    /// A lazy array with `value` everywhere. Like those below, it takes no memory.
    ///
    /// ```
    /// use ndstream::{Device, Engine, ndarray::array};
    ///
    /// let engine = Engine::new(&Device::best()?)?;
    /// let grid = engine.full((2, 1), 10) * engine.range(1, 4, 1);
    /// assert_eq!(grid.eval()?, array![[10, 20, 30], [10, 20, 30]]);
    /// assert_eq!(engine.linspace(0.0, 1.0, 3).eval()?, array![0.0, 0.5, 1.0]);
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn full<T: Scalar, E: IntoDimension>(
        &self,
        shape: E,
        value: T,
    ) -> Lazy<'static, T, E::Dim> {
        Lazy::new(self, constant(value).broadcast(shape.into_dimension().slice(), ""))
    }

    /// A lazy array of zeroes.
    pub fn zeros<T: Scalar, E: IntoDimension>(&self, shape: E) -> Lazy<'static, T, E::Dim> {
        self.full(shape, T::zeroed())
    }

    /// The numbers from `start` in steps of `step`, up to but without `end`.
    pub fn range<T: Ordered>(&self, start: T, end: T, step: T) -> Lazy<'static, T, Ix1> {
        let is_integer = !matches!(T::TYPE, Type::F16 | Type::Bf16 | Type::F32 | Type::F64);
        let whole = |number: T| match T::TYPE {
            Type::U64 => i128::from(convert::<T, u64>(number)),
            _ => i128::from(convert::<T, i64>(number)),
        };
        let real = convert::<T, f64>;
        let len = match whole(step) {
            by if is_integer && by != 0 => Some(
                (((whole(end) - whole(start)) * by.signum()).max(0) as u128)
                    .div_ceil(by.unsigned_abs()) as usize,
            ),
            _ => Some(((real(end) - real(start)) / real(step)).ceil())
                .filter(|len| len.is_finite())
                .map(|len| len as usize),
        };
        let Some(len) = len else {
            return Lazy::new(
                self,
                Err(Error::invalid(
                    "range",
                    "it has no end; give finite bounds, and a step that is not 0",
                )),
            );
        };
        self.lazy_map(Indices(len), |at| match is_integer {
            true => at.flat().cast::<T>() * step + start,
            false => (at.flat().cast::<f64>() * real(step) + real(start)).cast(),
        })
    }

    /// `len` numbers at equal distances, from `start` to just `end`.
    pub fn linspace<T: Float>(&self, start: T, end: T, len: usize) -> Lazy<'static, T, Ix1> {
        let step = (end.widen() - start.widen()) / len.saturating_sub(1).max(1) as f64;
        self.lazy_map(Indices(len), |at| {
            let inside = (at.flat().cast::<f64>() * step + start.widen()).cast::<T>();
            at.flat().eq(len.max(2) as i64 - 1).cast::<bool>().select(end, inside)
        })
    }

    /// Random numbers from 0 up to 1. Each depends only on `seed` and on its index, as [`Random`] explains.
    ///
    /// ```
    /// let engine = ndstream::Engine::new(&ndstream::Device::best()?)?;
    /// let x = engine.normal::<f32, _>((1000, 100), 7);
    /// assert!((x.std(0.0).eval_scalar()? - 1.0).abs() < 0.01);
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn uniform<T: Float, E: IntoDimension>(
        &self,
        shape: E,
        seed: u64,
    ) -> Lazy<'static, T, E::Dim> {
        self.lazy_map(Indices(shape), |at| Random::new(seed, at.flat()).uniform())
    }

    /// The same from the normal distribution, of mean 0 and variance 1.
    pub fn normal<T: Float, E: IntoDimension>(
        &self,
        shape: E,
        seed: u64,
    ) -> Lazy<'static, T, E::Dim> {
        self.lazy_map(Indices(shape), |at| Random::new(seed, at.flat()).normal())
    }
}

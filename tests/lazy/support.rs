//! Engines that take different routes, random arrays, and plain versions of reductions.

use crate::common;
pub use crate::common::linked;
use fastrand::Rng;
use ndarray::{
    Array, ArrayD, ArrayRef, ArrayViewD, Axis, Dimension, IntoDimension, IxDyn, ShapeBuilder,
};
use ndstream::traits::Scalar;
use ndstream::{Builder, Engine, Lazy};

pub fn staged() -> Builder {
    Engine::builder(&common::device()).always_stage(true)
}

/// The defaults, small chunks, and a budget of a fraction of `bytes`.
pub fn engines(bytes: usize) -> [Engine; 3] {
    let small = staged().chunk_size(bytes / 7 + 16).streams(3).threads(2);
    [
        common::engine(),
        small.build().unwrap(),
        staged().budget(bytes / 3 + (32 << 10)).build().unwrap(),
    ]
}

/// Engines for a GPU without tensor cores, for the first with them, and for the one at hand.
pub fn generations() -> [Engine; 3] {
    [(7, 0), (8, 0), (u32::MAX, 0)].map(|capability| {
        Engine::builder(&common::device()).max_compute_capability(capability).build().unwrap()
    })
}

pub fn random<T, D: Dimension>(
    seed: u64,
    shape: impl IntoDimension<Dim = D>,
    mut value: impl FnMut(&mut Rng) -> T,
) -> Array<T, D> {
    let mut rng = Rng::with_seed(seed);
    Array::from_shape_simple_fn(shape.into_dimension(), || value(&mut rng))
}

/// Small integers, so that every order of addition gives the exact sum.
pub fn whole<T: From<i8>>(rng: &mut Rng) -> T {
    rng.i8(-9..10).into()
}

pub fn moderate(rng: &mut Rng) -> f32 {
    rng.f32() * 8.0 - 4.0
}

pub fn column_major<T: Clone + Default, D: Dimension>(array: &ArrayRef<T, D>) -> Array<T, D> {
    let mut copy = Array::default(array.raw_dim().f());
    copy.assign(array);
    copy
}

/// Evaluates into an array that is full of `poison`.
#[track_caller]
pub fn poisoned<T: Scalar, D: Dimension>(lazy: &Lazy<'_, T, D>, poison: T) -> Array<T, D> {
    let mut array = ArrayD::from_elem(lazy.shape().unwrap(), poison);
    lazy.eval_into(&mut array).unwrap();
    array.into_dimensionality().unwrap()
}

/// What `reduce` gives for the elements of each lane, in row-major order.
pub fn reduced<T: Clone, U>(
    array: ArrayViewD<'_, T>,
    axes: &[Axis],
    reduce: impl Fn(&[T]) -> U,
) -> ArrayD<U> {
    let (folded, kept): (Vec<usize>, Vec<usize>) =
        (0..array.ndim()).partition(|&axis| axes.contains(&Axis(axis)));
    let shape: Vec<usize> = kept.iter().map(|&axis| array.shape()[axis]).collect();
    let len: usize = folded.iter().map(|&axis| array.shape()[axis]).product();
    let all: Vec<T> = array.permuted_axes([kept, folded].concat()).iter().cloned().collect();
    let lanes = (0..shape.iter().product()).map(|lane: usize| reduce(&all[lane * len..][..len]));
    ArrayD::from_shape_vec(IxDyn(&shape), lanes.collect()).unwrap()
}

pub fn scanned<T: Copy, D: Dimension>(
    array: &ArrayRef<T, D>,
    axis: Axis,
    step: impl Fn(T, T) -> T,
) -> Array<T, D> {
    let mut running = array.to_owned();
    running.accumulate_axis_inplace(axis, |&before, own| *own = step(before, *own));
    running
}

/// The index of the first element that no other `beats`.
pub fn first_best<T: Copy>(lane: &[T], beats: impl Fn(T, T) -> bool) -> i64 {
    (0..lane.len()).reduce(|best, k| if beats(lane[k], lane[best]) { k } else { best }).unwrap()
        as i64
}

//! Slices of one array on the device, which a GPU's tiles read with shared loads. A result whose sides are multiples of
//! 16 has no borders, so tiles compute it however small it is.

use crate::common;
use crate::support::{random, whole};
use fastrand::Rng;
use ndarray::{Array3, Ix3, s};
use ndstream::traits::Numeric;
use ndstream::{DeviceArray, Lazy};

fn weighted_slices<T: Numeric + From<i8>>(seed: u64, widened: fn(T) -> i64) {
    let (engine, mut rng) = (common::engine(), Rng::with_seed(seed));
    let (shape, width) = ([2, 8, 32], [48, 48, 41][rng.usize(..3)]);
    let x = random(seed, (8, 14, width), whole::<T>);
    let on_device = DeviceArray::from_array(engine.device(), &x).unwrap();
    let (lazy, step) = (engine.lazy(&on_device), [1, 1, -1][rng.usize(..3)]);
    let (mut sum, mut expected): (Lazy<'_, i32, Ix3>, Array3<i64>) =
        (engine.zeros(shape), Array3::zeros(shape));
    for weight in 1..rng.i32(3..9) {
        let [a, b, c] = [2, 6, 7].map(|most| rng.usize(..most) * usize::from(rng.u8(..4) > 0));
        let slice = s![a..a + 2, b..b + 8;step, c..c + 32];
        sum += lazy.slice(slice).cast::<i32>() * weight;
        expected += &x.slice(slice).mapv(|x| widened(x) * i64::from(weight));
    }
    // The target's rows may be ragged too.
    let poison = Array3::from_elem((2, 8, [32, 35][rng.usize(..2)]), T::from(77));
    let mut target = DeviceArray::from_array(engine.device(), &poison).unwrap();
    (sum % 100).cast::<T>().eval_into(target.view_mut().slice(s![.., .., ..32]).unwrap()).unwrap();
    let found = target.to_array().unwrap().mapv(widened);
    assert_eq!(found.slice(s![.., .., ..32]), expected % 100, "seed {seed}");
    assert!(found.slice(s![.., .., 32..]).iter().all(|&own| own == 77));
}

#[test]
fn short_rows_and_the_columns_of_narrow_tables() {
    let engine = common::engine();
    for columns in [2, 3, 5, 6, 9] {
        let x = random(1, (300_001, columns), whole::<f32>);
        let lazy = engine.lazy(&x).persist().unwrap();
        let scaled = (&lazy * lazy.row(1)).eval_on_device().unwrap();
        assert_eq!(scaled.to_array().unwrap(), &x * &x.row(1));
        let difference = (lazy.column(0) - lazy.column(columns - 1)).eval_on_device().unwrap();
        assert_eq!(difference.to_array().unwrap(), &x.column(0) - &x.column(columns - 1));
    }
}

#[test]
fn sums_of_shifted_slices() {
    for seed in 0..12 {
        weighted_slices::<i8>(seed, i64::from);
        weighted_slices::<i16>(100 + seed, i64::from);
        weighted_slices::<f32>(200 + seed, |x| x as i64);
        weighted_slices::<f32>(300 + seed, |x| x as i64);
        weighted_slices::<f64>(400 + seed, |x| x as i64);
    }
}

#[test]
fn transposed_sources_and_targets() {
    fn check<T: Numeric + From<i8> + PartialEq + std::fmt::Debug>() {
        let engine = common::engine();
        for (side, skipped) in [(48, 0), (48, 1), (49, 0)] {
            let x = random(5, (3, side, side), whole::<T>);
            let on_device = DeviceArray::from_array(engine.device(), &x).unwrap();
            let (part, turn) = (s![.., ..32, skipped..skipped + 16], [0, 2, 1]);
            let (view, expected) =
                (on_device.view().slice(part).unwrap(), x.slice(part).permuted_axes(turn));
            let copy = view.permuted_axes(turn).unwrap().to_owned().unwrap();
            assert_eq!(copy.to_array().unwrap(), expected);

            let mut target = DeviceArray::from_array(
                engine.device(),
                &Array3::from_elem((3, 16, 32), T::from(77)),
            )
            .unwrap();
            let both = (engine.lazy(view), engine.lazy(&copy).permuted_axes(turn));
            both.0
                .eq(&both.1)
                .if_else(&both.0, T::from(55))
                .eval_into(target.view_mut().permuted_axes(turn).unwrap())
                .unwrap();
            assert_eq!(target.to_array().unwrap(), expected);
        }
    }
    check::<i8>();
    check::<i16>();
    check::<f32>();
    check::<f64>();
}

#[test]
fn every_order_of_three_axes_on_the_device() {
    for shape in [(32, 36, 64), (33, 70, 41)] {
        let x = random(5, shape, |rng| rng.i32(..));
        let lazy = common::engine().lazy(&x).persist().unwrap();
        for axes in [[0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let line = lazy.permuted_axes(axes).flatten().persist().unwrap();
            assert!(line.eval().unwrap().iter().eq(x.view().permuted_axes(axes)), "{axes:?}");
        }
    }
}

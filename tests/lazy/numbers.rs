//! Folds and constructors, on numbers at which the obvious method goes wrong.

use crate::common;
use crate::support::{engines, poisoned, random, scanned};
use approx::assert_relative_eq;
use ndarray::{Array1, Array2, Axis, arr0, array};
use ndstream::half::{bf16, f16};
use ndstream::{Complex, Engine};

#[test]
fn a_side_that_is_too_short_to_count_leaves_a_hypotenuse_as_it_is() {
    macro_rules! check {
        ($float:ident) => {
            let engine = common::engine();
            let mut long = random(1, 2000, |rng| {
                (rng.f64() + 0.5) as $float * $float::powi(2.0, rng.i32(-60..60))
            });
            long.iter_mut().step_by(2).for_each(|x| *x = -$float::MAX);
            let short =
                &long * random(2, 2000, |rng| $float::EPSILON * $float::powi(0.7, rng.i32(0..200)));
            let both = engine.map((&long, &short), |x, y| (x.hypot(y), y.hypot(x))).unwrap();
            assert_eq!(both, (long.abs(), long.abs()));

            let logarithm =
                engine.map(&array![Complex::new($float::MAX, 0.1)], |z| z.ln()).unwrap();
            assert_relative_eq!(logarithm[0].re, $float::MAX.ln(), max_relative = 1e-6);
        };
    }
    check!(f32);
    check!(f64);
}

#[test]
fn a_product_that_meets_zero_stays_zero() {
    for engine in engines(800_000) {
        assert_eq!(engine.range(0.0, 400.0, 1.0).product().eval_scalar().unwrap(), 0.0);
        let running = poisoned(&engine.range(0.0, 100_000.0, 1.0).cumprod(Axis(0)), f64::NAN);
        assert!(running.iter().all(|&x| x == 0.0));
    }
}

#[test]
fn a_product_is_right_however_it_is_grouped() {
    for (rows, columns) in [(1, 2048), (3, 100_000), (2048, 6)] {
        // Any grouping but that of neighbours overflows one way, and underflows the other.
        let x = Array2::from_shape_fn((rows, columns), |(i, j)| [4.0, -0.25][(i + j) % 2]);
        let z = x.mapv(|x| Complex::new(0.0, x));
        let with_nan = x.mapv(|x| x as f32)
            * array![1.0, f32::NAN].broadcast((columns / 2, 2)).unwrap().flatten();
        for engine in engines(16 * x.len()) {
            for axis in [Axis(0), Axis(1)] {
                let (lazy, complex) = (engine.lazy(&x), engine.lazy(&z));
                // ndarray's own product groups the values too, so these take them one by one.
                assert_eq!(
                    poisoned(&lazy.product_axis(axis), 7.0),
                    x.fold_axis(axis, 1.0, |a, b| a * b)
                );
                assert_eq!(poisoned(&lazy.cumprod(axis), 7.0), scanned(&x, axis, |a, b| a * b));
                assert_eq!(
                    complex.product_axis(axis).eval().unwrap(),
                    z.fold_axis(axis, Complex::ONE, |a, b| a * b)
                );
                assert_eq!(complex.cumprod(axis).eval().unwrap(), scanned(&z, axis, |a, b| a * b));
            }
            let numbers = with_nan.mapv(|x| if x.is_nan() { 1.0 } else { x });
            let found = engine.lazy(&with_nan).nanproduct_axis(Axis(0));
            assert_eq!(poisoned(&found, 7.0), numbers.fold_axis(Axis(0), 1.0, |a, b| a * b));
        }
    }
}

#[test]
fn a_product_leaves_the_range_only_if_its_result_does() {
    let engine = common::engine();
    let product =
        |x: &[f64]| engine.lazy_owned(Array1::from(x.to_vec())).product().eval_scalar().unwrap();
    let (huge, tiny, least) = (2_f64.powi(1000), 2_f64.powi(-1000), f64::from_bits(1));
    assert_eq!(product(&[huge, huge, -3.0, tiny, tiny]), -3.0);
    assert_eq!(product(&[least, least, huge, huge, 2_f64.powi(148)]), 1.0);
    assert_eq!(product(&[tiny, 2_f64.powi(-74), 3.0]), f64::from_bits(3));
    assert_eq!(product(&[f64::MAX, 1.0]), f64::MAX);
    assert_eq!(product(&[huge, -huge]), f64::NEG_INFINITY);
    assert_eq!(product(&[tiny, -tiny]).to_bits(), (-0.0_f64).to_bits());
    assert_eq!(product(&[tiny, tiny, f64::INFINITY]), f64::INFINITY);
    assert!(product(&[0.0, f64::INFINITY]).is_nan() && product(&[0.0, f64::NAN]).is_nan());
    assert_eq!((product(&[]), product(&[least])), (1.0, least));

    let x = random(1, 50_000, |rng| 2_f64.powf(600.0 * rng.f64() - 300.0));
    let both = ndarray::concatenate![Axis(0), x, x.recip()];
    assert_relative_eq!(product(both.as_slice().unwrap()), 1.0, max_relative = 1e-10);
}

#[test]
fn a_sum_overflows_only_if_its_result_does() {
    let huge = 2_f64.powi(1023);
    for shape in [(200_000, 1), (64, 40), (3000, 6)] {
        // Terms of one sign lie two apart along either axis, and small ones must not be lost beside them.
        let small = random(5, shape, |rng| f64::from(rng.i8(..)));
        let x = Array2::from_shape_fn(shape, |(i, j)| [huge, -huge][(i + j) % 2]);
        let z = ndarray::Zip::from(&x).and(&small).map_collect(|&re, &im| Complex::new(re, im));
        for engine in engines(16 * x.len()) {
            let (lazy, complex, axis) = (engine.lazy(&x), engine.lazy(&z), Axis(0));
            assert_eq!(poisoned(&lazy.cumsum(axis), 7.0), scanned(&x, axis, |a, b| a + b));
            assert_eq!(complex.cumsum(axis).eval().unwrap(), scanned(&z, axis, |a, b| a + b));
            assert_eq!(
                complex.nansum_axis(axis).eval().unwrap(),
                z.fold_axis(axis, Complex::ZERO, |a, b| a + b)
            );
            assert_eq!(
                engine.eval((lazy.sum(), lazy.abs().mean())).unwrap(),
                (arr0(0.0), arr0(huge))
            );
            assert_eq!(lazy.abs().sum().eval_scalar().unwrap(), f64::INFINITY);
        }
    }
}

#[test]
fn a_sum_by_label_overflows_only_if_its_result_does() {
    let huge = 2_f64.powi(1023);
    for (rows, columns) in [(60_000, 1), (3000, 6)] {
        // Label 0 has huge terms that cancel, 1 has small ones, and 2 has huge ones of one sign.
        let mut x = random(5, (rows, columns), |rng| f64::from(rng.i8(..)));
        let labels = Array1::from_shape_fn(rows, |row| row as i32 % 3);
        for (row, mut values) in x.rows_mut().into_iter().enumerate().filter(|(k, _)| k % 3 != 1) {
            values.fill(if row % 3 == 0 && row < rows / 2 { -huge } else { huge });
        }
        let mut expected = Array2::from_elem((3, columns), f64::INFINITY);
        expected.row_mut(0).fill(0.0);
        expected.row_mut(1).assign(&x.slice(ndarray::s![1..;3, ..]).sum_axis(Axis(0)));
        for engine in engines(16 * x.len()) {
            assert_eq!(poisoned(&engine.lazy(&x).scatter_add(&labels, 3), 7.0), expected);
        }
    }
}

#[test]
fn a_variance_does_not_overflow_because_its_first_value_lies_far_out() {
    for len in [200, 100_000] {
        let x = Array1::from_shape_fn(len, |k| if k == 0 { 1e153 } else { 0.0 });
        let (lazy, n) = (common::engine().lazy(&x), len as f64);
        for found in [lazy.var(0.0), lazy.nanvar(0.0)] {
            assert_relative_eq!(
                found.eval_scalar().unwrap(),
                1e306 / n * (1.0 - 1.0 / n),
                max_relative = 1e-11
            );
        }
    }
}

#[test]
fn a_small_part_survives_beside_a_large_one() {
    let (engine, z) = (common::engine(), array![Complex::new(1e200, 1e-200), Complex::ONE]);
    assert_eq!(engine.lazy(&z).product().eval_scalar().unwrap(), z[0]);
    let z = array![Complex::new(1e20_f32, 1e-25)];
    assert_eq!(engine.map(&z, |z| z / Complex::ONE).unwrap(), z);
}

#[test]
fn the_variance_of_long_integers_keeps_its_digits() {
    let three = array![1_i64 << 60, (1 << 60) + 1, (1 << 60) + 2];
    assert_relative_eq!(common::engine().lazy(&three).var(0.0).eval_scalar().unwrap(), 2.0 / 3.0);

    // Most values are equal, so that the variance is tiny beside the rounding of an `f64`.
    let small = random(2, (40_000, 5), |rng| i64::from(rng.u8(..) == 0) * rng.i64(-3..4));
    for engine in engines(8 * small.len()) {
        for (offset, axis) in [(0, 0), (1 << 53, 1), (i64::MAX - 500, 0), (i64::MIN + 1000, 1)] {
            let expected = small.mapv(|x| x as f64).var_axis(Axis(axis), 1.0);
            let (signed, unsigned) =
                (&small + offset, small.mapv(|x| (x + offset) as u64 ^ 1 << 63));
            let found = (
                engine.lazy(&signed).var_axis(Axis(axis), 1.0),
                engine.lazy(&unsigned).var_axis(Axis(axis), 1.0),
            );
            assert_relative_eq!(poisoned(&found.0, -1.0), expected, max_relative = 1e-10);
            assert_relative_eq!(poisoned(&found.1, -1.0), expected, max_relative = 1e-10);
        }
    }
    let ends = array![i64::MIN, i64::MAX];
    assert_relative_eq!(
        common::engine().lazy(&ends).std(0.0).eval_scalar().unwrap(),
        2_f64.powi(63)
    );
}

#[test]
fn a_range_of_floats_is_ndarrays() {
    let (engine, mut rng) = (common::engine(), fastrand::Rng::with_seed(3));
    assert_eq!(engine.range(0_f32, 1.0, 0.01).shape().unwrap(), [100]);
    for _ in 0..200 {
        // Ends that are a whole number of steps apart in decimals are the ones that rounding decides.
        let (first, step, steps) =
            (rng.i32(-300..300), rng.i32(1..40) * [-1, 1][rng.usize(..2)], rng.i32(0..200));
        let [start, end, step] = [first, first + steps * step, step].map(|x| f64::from(x) / 100.0);
        assert_eq!(engine.range(start, end, step).eval().unwrap(), Array1::range(start, end, step));
        let [start, end, step] = [start, end, step].map(|x| x as f32);
        assert_eq!(engine.range(start, end, step).eval().unwrap(), Array1::range(start, end, step));
    }
}

#[test]
fn a_range_may_be_longer_than_its_type_can_count_or_span() {
    let (engine, half) = (common::engine(), f16::from_f32);
    assert_eq!(engine.range(0_f32, 1e9, 3.0).shape().unwrap(), [333_333_334]);
    assert_eq!(engine.range(half(0.0), half(60_000.0), half(0.5)).shape().unwrap(), [120_000]);
    let wide = engine.range(half(-60_000.0), half(60_000.0), half(30_000.0)).eval().unwrap();
    assert_eq!(wide, array![-60_000.0, -30_000.0, 0.0, 30_000.0].mapv(half));

    let top = 2_f64.powi(1023);
    let across = array![-top, -top / 2.0, 0.0, top / 2.0, top];
    assert_eq!(engine.linspace(-top, top, 5).eval().unwrap(), across);
    assert_eq!(engine.range(-top, 1.25 * top, top / 2.0).eval().unwrap(), across);
}

/// What NumPy counts: each edge is rounded to the elements' type.
fn counts<T: Copy + PartialOrd>(
    x: &Array1<T>,
    bins: usize,
    [low, high]: [f64; 2],
    round: fn(f64) -> T,
) -> Array1<i64> {
    let edge = |k: usize| {
        round(if k == bins { high } else { k as f64 * ((high - low) / bins as f64) + low })
    };
    let is_in =
        |x: T, k: usize| x >= edge(k) && (x < edge(k + 1) || (k + 1 == bins && x == edge(bins)));
    Array1::from_shape_fn(bins, |k| x.iter().filter(|&&x| is_in(x, k)).count() as i64)
}

#[test]
fn a_histogram_of_short_floats_has_edges_of_their_type() {
    let engine: Engine = common::engine();
    let x = random(4, 5000, |rng| rng.f64() * 1.2 - 0.1);
    let (halves, brain) = (x.mapv(f16::from_f64), x.mapv(bf16::from_f64));
    for (bins, range @ [low, high]) in [(10, [0.0, 1.0]), (7, [0.1, 0.9]), (33, [-0.05, 1.003])] {
        let found = (
            engine.lazy(&halves).histogram(bins, low..=high),
            engine.lazy(&brain).histogram(bins, low..=high),
        );
        assert_eq!(poisoned(&found.0, -1), counts(&halves, bins, range, f16::from_f64));
        assert_eq!(poisoned(&found.1, -1), counts(&brain, bins, range, bf16::from_f64));
    }
    // These bounds round to infinity, and the infinities are outside them all the same.
    let ends = array![f32::NEG_INFINITY, f32::MIN, 1.0, f32::INFINITY];
    assert_eq!(poisoned(&engine.lazy(&ends).histogram(2, -1e300..=1e300), -1), array![1, 1]);
}

#[test]
fn complex_division_works_over_the_whole_range() {
    let engine = common::engine();
    let (x, y) = (Complex::new(3.0, -4.0), Complex::new(1.0, 2.0));
    for (a, b) in [(100, 100), (-140, -140), (0, 100), (120, 30), (-100, 0), (-30, -120)] {
        let scaled = |z: Complex<f64>, exponent: i32| z.scale(2_f64.powi(exponent));
        let wide = [scaled(x, 7 * a), scaled(y, 7 * b)].map(|z| array![z]);
        let quotient = engine.map((&wide[0], &wide[1]), |x, y| x / y).unwrap();
        assert_eq!(quotient[0], scaled(x / y, 7 * (a - b)));

        let narrow = |z: Complex<f64>| array![Complex::new(z.re as f32, z.im as f32)];
        let quotient =
            engine.map((&narrow(scaled(x, a)), &narrow(scaled(y, b))), |x, y| x / y).unwrap();
        assert_eq!(quotient, narrow(scaled(x / y, a - b)));
    }
    let big = array![Complex::new(0.0, 2_f32.powi(100))];
    let inverses = engine.map(&big, |z| (z.recip(), z.powi(-1))).unwrap();
    assert_eq!([inverses.0[0], inverses.1[0]], [Complex::new(0.0, -(2_f32.powi(-100))); 2]);
}

#[test]
fn a_long_integer_is_rounded_once_to_bf16() {
    // It is just above a tie, which rounding to an `f64` would make exact.
    let x =
        array![(1_i64 << 60) + (1 << 52) + 1, -(1 << 60) - (1 << 52) - 1, (1 << 60) + (1 << 52), 3];
    let expected = array![129.0 * 2_f32.powi(53), -129.0 * 2_f32.powi(53), 2_f32.powi(60), 3.0];
    assert_eq!(
        common::engine().map(&x, |x| x.cast::<bf16>()).unwrap(),
        expected.mapv(bf16::from_f32)
    );
}

#[test]
fn inverse_hyperbolic_functions_are_right_at_the_ends_of_their_domains() {
    let x = array![f64::MAX, 1.0 + f64::EPSILON, -1.0 + f64::EPSILON];
    let (asinh, acosh, atanh) =
        common::engine().map(&x, |x| (x.asinh(), x.acosh(), x.atanh())).unwrap();
    let found = array![asinh[0], acosh[0], acosh[1], atanh[2]];
    let ln_of_twice_max = 1025.0 * std::f64::consts::LN_2;
    let expected =
        array![ln_of_twice_max, ln_of_twice_max, 2_f64.powf(-25.5), -26.5 * std::f64::consts::LN_2];
    assert_relative_eq!(found, expected, max_relative = 1e-15);
}

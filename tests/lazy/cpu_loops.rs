//! The shapes and values at which the CPU device changes from one loop to another.

use crate::support::{column_major, first_best, moderate, random, whole};
use fastrand::Rng;
use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use ndstream::{Device, Engine, Keep};

fn engine() -> Engine {
    Engine::builder(&Device::cpu()).threads(3).build().unwrap()
}

/// Widths around those of a vector, a long row, a strip and a block, with rows left over from each group.
const SHAPES: [(usize, usize); 10] = [
    (1, 70),
    (70, 1),
    (803, 3),
    (19, 17),
    (43, 63),
    (37, 64),
    (23, 131),
    (9, 1030),
    (6, 4096),
    (5, 4200),
];

/// The array as it is, with gaps between its rows, backwards, and with gaps in its rows.
fn views<T>(x: &Array2<T>) -> [ArrayView2<'_, T>; 4] {
    let narrower = x.ncols().div_ceil(8) * 7 / 8 * 8 + 1;
    [
        x.view(),
        x.slice(s![.., ..narrower.min(x.ncols())]),
        x.slice(s![..;-1, ..;-1]),
        x.slice(s![.., ..;2]),
    ]
}

macro_rules! for_floats {
    ($($module:ident: $float:ident, $bits:ident;)*) => {$(mod $module {
        use super::*;

        /// Equal values are common, and some lanes have a NaN or infinities.
        fn spiky(rng: &mut Rng) -> $float {
            let edges = [$float::NAN, $float::INFINITY, $float::NEG_INFINITY, $float::MAX, $float::from_bits(1)];
            match rng.usize(..3000) {
                k if k < edges.len() => edges[k],
                k if k < 100 => -0.0,
                _ => rng.i8(..).into(),
            }
        }

        #[test]
        fn extremes_and_their_indices() {
            let engine = engine();
            for (seed, shape) in (0..).zip(SHAPES) {
                let x = random(seed, shape, spiky);
                for (x, axis) in views(&x).into_iter().flat_map(|x| [(x, Axis(0)), (x, Axis(1))]) {
                    let lazy = engine.lazy(x);
                    let highest = (lazy.max_axis(axis), lazy.argmax_axis(axis));
                    let lowest = (lazy.min_axis(axis), lazy.argmin_axis(axis));
                    for (sign, (values, indices)) in [(1.0, highest), (-1.0, lowest)] {
                        let (values, indices) = engine.eval((&values, &indices)).unwrap();
                        for (k, lane) in x.lanes(axis).into_iter().enumerate() {
                            let beats = |a: $float, b: $float| !b.is_nan() && (a.is_nan() || sign * a > sign * b);
                            let index = first_best(&lane.to_vec(), beats);
                            let best = lane[index as usize];
                            assert_eq!(indices[k], index, "{shape:?} {axis:?} {k}");
                            assert!(values[k] == best || (values[k].is_nan() && best.is_nan()));
                        }
                    }
                }
            }
        }

        #[test]
        fn sums_products_and_variances() {
            let engine = engine();
            for (seed, shape) in (0..).zip(SHAPES) {
                let x = random(seed, shape, whole::<$float>);
                for (x, axis) in views(&x).into_iter().flat_map(|x| [(x, Axis(0)), (x, Axis(1))]) {
                    let (lazy, row, column) = (engine.lazy(x), x.slice(s![..1, ..]), x.slice(s![.., ..1]));
                    assert_eq!(lazy.sum_axis(axis).eval().unwrap(), x.sum_axis(axis));
                    for factor in [x, row, column] {
                        let (expected, factor) = ((&x * &factor).sum_axis(axis), engine.lazy(factor));
                        assert_eq!((&lazy * &factor).sum_axis(axis).eval().unwrap(), expected);
                        assert_eq!((&factor * &lazy).sum_axis(axis).eval().unwrap(), expected);
                    }
                    let found = lazy.var_axis(axis, 0.0).eval().unwrap().mapv(f64::from);
                    let expected = x.mapv(f64::from).var_axis(axis, 0.0);
                    approx::assert_relative_eq!(found, expected, epsilon = 1e-9, max_relative = 1e-6);
                }
            }
        }

        #[test]
        fn huge_terms_cancel_in_a_long_row() {
            let mut x = Array1::<$float>::zeros(200);
            x.slice_mut(s![..96;16]).fill($float::MAX);
            x.slice_mut(s![101..197;16]).fill(-$float::MAX);
            assert_eq!(engine().lazy(&x).sum().eval().unwrap()[()], 0.0);
        }

        #[test]
        fn values_that_change_along_few_axes() {
            let engine = engine();
            for (seed, (rows, columns)) in (0..).zip(SHAPES) {
                let x = random(seed, (3, rows, columns + 1), whole::<$float>);
                let x = x.slice(s![.., .., 1..]);
                let parts = [s![..1, ..1, ..], s![.., .., ..1], s![.., ..1, ..1], s![..1, .., ..]].map(|part| x.slice(part));
                let [row, column, plane, matrix] = parts;
                let expected = (&x - &(&row * 2.0 + &plane)) * &(&column + &plane * 3.0) + &(&row * &column) - &matrix * 2.0;
                let [row, column, plane, matrix] = parts.map(|part| engine.lazy(part));
                let found = (engine.lazy(x) - (&row * 2.0 + &plane)) * (&column + &plane * 3.0) + &row * &column - matrix * 2.0;
                assert!(found.eval().unwrap() == expected, "{rows} {columns}");
            }
        }

        #[test]
        fn folds_of_rows_inside_folds_of_columns() {
            let engine = engine();
            for (seed, shape) in (0..).zip([(30_001, 3), (1100, 131), (300, 300), (19, 4096), (17, 4097)]) {
                let x = random(seed, shape, |rng| $float::from(rng.i8(-1..=1)));
                let (w, by_columns) = (random(9, shape.1, |rng| $float::from(rng.i8(-1..=1))), column_major(&x));
                let scores = x.dot(&w);
                let most = x.map_axis(Axis(1), |row| row.sum().max(0.0)).insert_axis(Axis(1));
                for lazy in [engine.lazy(&x), engine.lazy(&by_columns)] {
                    let lazy_scores = lazy.dot(&engine.lazy(&w));
                    let gradient = (&lazy_scores * 2.0 - 1.0).dot(&lazy);
                    let expected = (&scores * 2.0 - 1.0).dot(&x);
                    assert_eq!(gradient.eval().unwrap(), expected);
                    assert_eq!(gradient.slice(s![1..]).eval().unwrap(), expected.slice(s![1..]));
                    assert_eq!(engine.eval((&gradient, &lazy_scores)).unwrap(), (expected, scores.clone()));
                    // Each row needs another row's result.
                    let backwards = lazy_scores.slice(s![..;-1]).dot(&lazy);
                    assert_eq!(backwards.eval().unwrap(), scores.slice(s![..;-1]).to_owned().dot(&x));

                    let centred = &lazy - lazy.sum_axis(Keep(Axis(1))).clamp(0.0, 1e9);
                    let twice = (&centred - centred.max_axis(Keep(Axis(1)))).sum_axis(Axis(0));
                    let centred = &x - &most;
                    let tops = centred.map_axis(Axis(1), |row| row.fold($float::MIN, |a, &b| a.max(b)));
                    let expected = (centred - tops.insert_axis(Axis(1))).sum_axis(Axis(0));
                    assert_eq!(engine.eval((&twice, &lazy.sum_axis(Axis(0)))).unwrap(), (expected, x.sum_axis(Axis(0))));
                }
            }
        }

        #[test]
        fn library_functions_are_within_a_unit_wherever_an_element_lies() {
            let mut x = random(1, 100_003, |rng| match rng.u8(..4) {
                0 => $float::from_bits(rng.$bits(..) >> rng.u8(..12)),
                1 => (rng.$float() - 0.5) * 1.5 * $float::MAX_EXP as $float,
                _ => rng.$float() * 4.0 - 2.0,
            });
            let least = $float::from_bits(1);
            let edges = [0.0, 1.0, least, $float::MIN_POSITIVE, $float::MAX, $float::INFINITY, $float::NAN];
            let edges = edges.into_iter().flat_map(|edge| [edge, -edge, edge.ln()]);
            x.iter_mut().zip(edges.flat_map(|edge| [edge.next_down(), edge, edge.next_up()])).for_each(|(x, edge)| *x = edge);
            let engine = engine();
            let all = |x: ndarray::ArrayView1<'_, $float>| {
                let lazy = engine.lazy(x);
                <[Array1<$float>; 3]>::from(engine.eval((&lazy.exp(), &lazy.ln(), &lazy.tanh())).unwrap())
            };
            let exact: [fn(f64) -> f64; 3] = [f64::exp, f64::ln, f64::tanh];
            for ((found, moved), exact) in all(x.view()).into_iter().zip(all(x.slice(s![5..]))).zip(exact) {
                for (k, (&x, &found)) in x.iter().zip(&found).enumerate() {
                    let expected = exact(x.into()) as $float;
                    let allowed = if x == 0.0 || !x.is_finite() { 0 } else { 1 };
                    let is_close = found.to_bits().abs_diff(expected.to_bits()) <= allowed;
                    assert!(is_close || (found.is_nan() && expected.is_nan()), "{x}: {found}, not {expected}");
                    assert!(k < 5 || found.is_nan() || moved[k - 5].to_bits() == found.to_bits());
                }
            }
        }

        #[test]
        fn products_with_tiles_left_over() {
            let engine = engine();
            for (seed, (rows, inner, columns)) in (0..).zip([(13, 300, 7), (6, 5, 33), (50, 257, 270), (2100, 9, 16)]) {
                let [a, b] = [(rows, inner), (inner, columns)].map(|shape| random(seed, shape, whole::<$float>));
                let expected = a.dot(&b);
                for (a, b) in [a.clone(), column_major(&a)].iter().zip([column_major(&b), b.clone()]) {
                    let product = engine.lazy(a).dot(&engine.lazy(&b));
                    let mut by_columns = column_major(&Array2::zeros((rows, columns)));
                    product.eval_into(&mut by_columns).unwrap();
                    assert!(by_columns == expected);
                    assert!(product.eval().unwrap() == expected && (product + 1.0).eval().unwrap() == &expected + 1.0);
                }
            }
        }
    })*};
}

for_floats! {
    singles: f32, u32;
    doubles: f64, u64;
}

/// One element near an edge has its neighbours placed exactly too, so such elements lie far apart here.
#[test]
fn a_histogram_guesses_only_where_it_is_sure() {
    let engine = engine();
    let ranges =
        [(-4.0, 4.0), (0.1, 0.7), (1000.3, 1007.9), (-3e38, 3e38), (1e-41, 9e-39), (-2e30, 1e20)];
    for (seed, (low, high)) in (0..).zip(ranges) {
        let bins = 37 + 50 * seed as usize;
        let mut edges: Vec<f32> =
            (0..=bins).map(|k| (k as f64 * ((high - low) / bins as f64) + low) as f32).collect();
        edges[bins] = high as f32;
        let mut x = random(seed, 200_000, |rng| {
            (low + (high - low) * (0.5 + f64::from(moderate(rng)) / 7.5)) as f32
        });
        let mut rng = Rng::with_seed(seed);
        for x in x.iter_mut().step_by(131) {
            *x = f32::from_bits(
                edges[rng.usize(..=bins)].to_bits().wrapping_add_signed(rng.i32(-9..=9)),
            );
        }
        let mut expected = Array1::<i64>::zeros(bins);
        for x in x.iter().filter(|x| (edges[0]..=edges[bins]).contains(x)) {
            expected[edges.partition_point(|edge| edge <= x).min(bins) - 1] += 1;
        }
        assert_eq!(
            engine.lazy(&x).histogram(bins, low..=high).eval().unwrap(),
            expected,
            "{low} {high}"
        );
    }
}

//! Rolling reductions, convolutions and recurrences, against their definitions.

use crate::common;
use crate::support::{engines, moderate, poisoned, random, staged, whole};
use approx::assert_relative_eq;
use ndarray::{Array1, Array2, Axis, array, s};
use ndstream::Edge;

#[test]
fn rolling_reductions_of_any_window() {
    let x = random(1, (3001, 3), whole::<f64>);
    for engine in engines(x.len() * 8) {
        for len in [1, 4, 12, 21, 32, 33, 300, 3001] {
            let lazy = engine.lazy(&x);
            let each = |reduce: fn(ndarray::ArrayView1<f64>) -> f64| {
                Array2::from_shape_fn((3002 - len, 3), |(k, lane)| {
                    reduce(x.slice(ndarray::s![k..k + len, lane]))
                })
            };
            assert_eq!(
                poisoned(&lazy.rolling_sum(Axis(0), len), f64::NAN),
                each(|window| window.sum())
            );
            assert_eq!(
                poisoned(&lazy.rolling_min(Axis(0), len), f64::NAN),
                each(|window| window.fold(9.0, |a, &b| b.min(a)))
            );
            let variances = poisoned(&(&lazy + 1e9).rolling_var(Axis(0), len, 0.0), f64::NAN);
            assert_relative_eq!(variances, each(|window| window.var(0.0)), epsilon = 1e-9);
        }
    }
}

#[test]
fn a_huge_element_or_a_nan_touches_only_its_own_windows() {
    let x = common::engine().lazy_owned(array![1.0, 1e300, 1.0, 2.0, 3.0, f64::NAN, 4.0, 5.0]);
    let means =
        x.rolling_mean(Axis(0), 2).eval().unwrap().mapv(|x| if x.is_nan() { -1.0 } else { x });
    assert_eq!(means, array![5e299, 5e299, 1.5, 2.5, -1.0, -1.0, 4.5]);
    let spike = Array1::from_shape_fn(200, |k| if k == 70 { f64::NAN } else { 1.0 });
    let sums = common::engine().lazy(&spike).rolling_sum(Axis(0), 50).eval().unwrap();
    assert!(sums.indexed_iter().all(|(k, sum)| sum.is_nan() == (21..=70).contains(&k)));
    let flags = common::engine().lazy_owned(array![true, true, false, true]);
    assert_eq!(flags.rolling_sum(Axis(0), 3).eval().unwrap(), array![2, 2]);
    let long = common::engine().lazy_owned(array![i64::MAX, i64::MAX - 2, i64::MAX - 2]);
    assert_eq!(long.rolling_var(Axis(0), 2, 0.0).eval().unwrap(), array![1.0, 0.0]);
}

#[test]
fn windows_are_a_view_that_crosses_the_link_once() {
    let x = random(2, 5000, whole::<i32>);
    for engine in engines(x.len() * 4) {
        let windows = engine.lazy(&x).windows(64, 16);
        assert_eq!(
            poisoned(&windows, 99),
            Array2::from_shape_fn((309, 64), |(k, j)| x[16 * k + j])
        );
        assert!(windows.max_axis(Axis(1)).explain().unwrap().uploaded_bytes() < 5 * x.len());
    }
}

#[test]
fn convolutions_with_every_edge() {
    let x = random(3, (90, 40), whole::<f32>);
    for engine in engines(x.len() * 4) {
        for (count, edge) in [
            (1, Edge::Wrap),
            (4, Edge::Reflect),
            (9, Edge::Constant(2.0)),
            (41, Edge::Nearest),
            (200, Edge::Wrap),
        ] {
            let weights = random(4, count, whole::<f32>);
            let at = |row: isize, column: usize| match edge {
                Edge::Constant(number) if !(0..90).contains(&row) => number,
                Edge::Wrap => x[[row.rem_euclid(90) as usize, column]],
                Edge::Reflect => {
                    x[[row.rem_euclid(180).min(179 - row.rem_euclid(180)) as usize, column]]
                }
                _ => x[[row.clamp(0, 89) as usize, column]],
            };
            let expected = |sign: isize| {
                Array2::from_shape_fn((90, 40), |(row, column)| {
                    let steps = (0..).map(|k| sign * (k - count as isize / 2));
                    steps
                        .zip(&weights)
                        .map(|(step, weight)| weight * at(row as isize + step, column))
                        .sum::<f32>()
                })
            };
            assert_eq!(
                poisoned(&engine.lazy(&x).correlate(Axis(0), &weights, edge), f32::NAN),
                expected(1)
            );
            assert_eq!(
                poisoned(&engine.lazy(x.t()).convolve(Axis(1), &weights, edge), f32::NAN),
                expected(-1).t()
            );
        }
    }
}

#[test]
fn a_long_filter_of_a_large_array() {
    let (x, weights) = (random(5, (2, 1 << 19), whole::<f32>), random(6, 131, whole::<f32>));
    let found =
        poisoned(&common::engine().lazy(&x).correlate(Axis(1), &weights, Edge::Wrap), f32::NAN);
    let len = x.ncols();
    for column in (0..200).chain((200..len).step_by(997)).chain(len - 200..len) {
        let term = |(k, weight): (usize, &f32)| weight * x[[1, (column + len + k - 65) % len]];
        assert_eq!(found[[1, column]], weights.iter().enumerate().map(term).sum::<f32>());
    }
    assert!(found.iter().all(|sum| sum.is_finite()));
}

/// These rows are long enough that a GPU leaves their ends to launches of their own.
#[test]
fn wide_filters_along_long_rows() {
    macro_rules! check {
        ($type:ty, $shape:expr, $count:expr, $edge:expr, $first:expr) => {{
            let all = random(7, $shape, whole::<$type>);
            let (x, weights) = (all.slice(s![.., $first..]), random(8, $count, whole::<$type>));
            let len = x.ncols() as isize;
            let at = |row: usize, column: isize| match $edge {
                Edge::Constant(number) if !(0..len).contains(&column) => number,
                Edge::Wrap => x[[row, column.rem_euclid(len) as usize]],
                Edge::Reflect => {
                    x[[row, column.max(-1 - column).min(2 * len - 1 - column) as usize]]
                }
                _ => x[[row, column.clamp(0, len - 1) as usize]],
            };
            let expected = Array2::from_shape_fn(x.dim(), |(row, column)| {
                let columns = column as isize - $count / 2..;
                columns
                    .zip(&weights)
                    .map(|(column, weight)| weight * at(row, column))
                    .sum::<$type>()
            });
            let halves = staged().chunk_size(x.len() / 2 + 1).build().unwrap();
            let resident = common::engine().lazy(&all).persist().unwrap();
            for lazy in [halves.lazy(x), resident.slice(s![.., $first..])] {
                assert_eq!(
                    poisoned(&lazy.correlate(Axis(1), &weights, $edge), 77 as $type),
                    expected
                );
            }
        }};
    }
    check!(f32, (131, 1024), 41, Edge::<f32>::Reflect, 0);
    check!(f32, (1, 150_002), 38, Edge::Constant(2.0_f32), 1);
    check!(f32, (130, 1001), 35, Edge::<f32>::Nearest, 0);
    check!(f64, (40, 4000), 31, Edge::<f64>::Wrap, 3);
    check!(i16, (3, 90_000), 19, Edge::<i16>::Reflect, 5);
}

#[test]
fn recurrences_of_any_length() {
    for len in [1, 2, 7, 20_001] {
        let (x, factors) = (random(5, len, moderate), random(6, len, |rng| rng.i64(-2..3)));
        let (mut average, mut wrapped) = (x.mapv(f64::from), x.mapv(|x| x as i64));
        for k in 1..len {
            average[k] = 0.9 * average[k - 1] + 0.1 * average[k];
            wrapped[k] = factors[k].wrapping_mul(wrapped[k - 1]).wrapping_add(wrapped[k]);
        }
        for engine in engines(len * 8) {
            let lazy = engine.lazy(&x);
            assert_relative_eq!(
                poisoned(&lazy.exponential_average(Axis(0), 0.1), f32::NAN),
                average.mapv(|x| x as f32),
                epsilon = 1e-6
            );
            assert_eq!(poisoned(&lazy.cast::<i64>().recurrence(Axis(0), &factors), 99), wrapped);
        }
    }
}

#[test]
fn a_product_of_factors_may_leave_the_range_where_no_result_does() {
    let late = Array1::from_shape_fn(5000, |k| f64::from(k == 4998));
    let first = |x: f64| Array1::from_shape_fn(8, |k| if k == 0 { x } else { 0.0 });
    let cases = [
        (late.clone(), Array1::from_elem(5000, 2.0)),
        (late, Array1::from_shape_fn(5000, |k| if k == 3000 { 0.0 } else { 2.0 })),
        (first(1e-300), Array1::from_elem(8, 1e80)),
        (first(1e300), Array1::from_elem(8, -1e-80)),
        (first(f64::INFINITY), Array1::from_elem(8, 1e-200)),
    ];
    for (terms, factors) in cases {
        let mut expected = terms.clone();
        (1..terms.len()).for_each(|k| expected[k] += factors[k] * expected[k - 1]);
        let found = common::engine().lazy(&terms).recurrence(Axis(0), &factors);
        assert_relative_eq!(
            poisoned(&found, f64::NAN),
            expected,
            epsilon = 0.0,
            max_relative = 1e-14
        );
    }
}

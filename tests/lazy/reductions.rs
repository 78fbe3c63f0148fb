//! Reductions and scans, over the shapes that take different kernels.

use crate::common;
use crate::support::{
    column_major, engines, first_best, moderate, poisoned, random, reduced, scanned, whole,
};
use approx::{assert_abs_diff_eq, assert_relative_eq};
use ndarray::{Array1, Array2, Array3, ArrayD, Axis, array, s};
use ndstream::half::f16;
use ndstream::{Complex, DeviceArray, Keep};

const SHAPES: [(usize, usize); 9] = [
    (1, 200_003),
    (50_000, 4),
    (4, 50_000),
    (700, 260),
    (257, 1024),
    (33, 5000),
    (3001, 7),
    (100, 100),
    (2, 3),
];

#[test]
fn every_axis_of_every_shape_in_either_order() {
    for (seed, shape) in (0..).zip(SHAPES) {
        let rows = random(seed, shape, whole::<f32>).into_dyn();
        let (columns, engines) = (column_major(&rows), engines(4 * rows.len()));
        let resident = DeviceArray::from_array(engines[0].device(), &rows).unwrap();
        let inputs = [
            engines[0].lazy(&resident),
            engines[0].lazy(&columns),
            engines[1].lazy(&rows),
            engines[2].lazy(&columns),
        ];
        for axes in [&[Axis(0)][..], &[Axis(1)], &[Axis(0), Axis(1)]] {
            let sums = reduced(rows.view(), axes, |lane| lane.iter().sum::<f32>());
            let firsts = reduced(rows.view(), axes, |lane| first_best(lane, |a, b| a > b));
            let variances = reduced(rows.view(), axes, |lane| {
                Array1::from_iter(lane.iter().map(|&x| f64::from(x))).var(0.0) as f32
            });
            for (k, x) in inputs.iter().enumerate() {
                let found = x
                    .engine()
                    .eval((&x.sum_axis(axes), &x.argmax_axis(axes), &x.var_axis(axes, 0.0)))
                    .unwrap();
                assert!(found.0 == sums && found.1 == firsts, "{shape:?} {axes:?} {k}");
                assert_relative_eq!(found.2, variances, max_relative = 1e-6);
            }
        }
    }
}

#[test]
fn scans_along_every_axis_of_every_shape() {
    for (seed, shape) in (0..).zip(SHAPES) {
        let rows = random(seed, shape, whole::<f32>);
        let (columns, engines) = (column_major(&rows), engines(4 * rows.len()));
        let resident = DeviceArray::from_array(engines[0].device(), &rows).unwrap();
        let inputs = [
            engines[0].lazy(&resident),
            engines[0].lazy(&columns),
            engines[1].lazy(&rows),
            engines[2].lazy(&rows),
        ];
        for axis in [Axis(0), Axis(1)] {
            let sums = scanned(&rows, axis, |a, b| a + b);
            for (k, x) in inputs.iter().enumerate() {
                assert!(poisoned(&x.cumsum(axis), f32::NAN) == sums, "{shape:?} {axis:?} {k}");
            }
            assert!(
                inputs[0].cumsum(axis).cummin(axis).eval().unwrap()
                    == scanned(&sums, axis, f32::min),
                "{shape:?} {axis:?}"
            );
        }
    }
}

#[test]
fn a_softmax_of_rows_or_columns_of_any_length() {
    for (seed, shape) in (0..).zip(SHAPES) {
        let x = random(seed, shape, moderate);
        for axis in [Axis(0), Axis(1)] {
            let e = (&x - &x.fold_axis(axis, f32::MIN, |a, b| a.max(*b)).insert_axis(axis))
                .mapv(|x| f64::from(x.exp()));
            let expected = (&e / &e.sum_axis(axis).insert_axis(axis)).mapv(|x| x as f32);
            for engine in engines(4 * x.len()) {
                let x = engine.lazy(&x);
                let e = (&x - x.max_axis(Keep(axis))).exp();
                assert_relative_eq!(
                    poisoned(&(&e / e.sum_axis(Keep(axis))), f32::NAN),
                    expected,
                    max_relative = 2e-6,
                    epsilon = 0.0
                );
            }
        }
    }
}

#[test]
fn axes_that_are_apart_and_strided() {
    let all = random(1, (9, 31, 12, 40), whole::<i32>);
    let x = all.slice(s![.., ..;-2, 1.., ..;3]).into_dyn();
    for engine in engines(4 * x.len()) {
        for axes in
            [&[Axis(0), Axis(2)][..], &[Axis(3), Axis(1)], &[Axis(0), Axis(1), Axis(3)], &[]]
        {
            let lazy = engine.lazy(x.view());
            assert_eq!(
                lazy.sum_axis(axes).eval().unwrap(),
                reduced(x.view(), axes, |lane| lane.iter().map(|&x| i64::from(x)).sum::<i64>())
            );
            assert_eq!(
                lazy.argmin_axis(axes).eval().unwrap(),
                reduced(x.view(), axes, |lane| first_best(lane, |a, b| a < b))
            );
        }
    }
    let kept = common::engine().lazy(&all).max_axis(Keep([Axis(1), Axis(3)]));
    assert_eq!(kept.shape().unwrap(), [9, 1, 12, 1]);
}

#[test]
fn integers_are_exact_in_every_type() {
    let engine = common::engine();
    macro_rules! each {
        ($($type:ident $total:ty),*) => {$(
            let x = random(2, (40, 1056), |rng| rng.$type(..));
            let (lazy, wide) = (engine.lazy(&x), x.mapv(<$total>::from));
            let found = engine.eval((&lazy.sum(), &lazy.min_axis(Axis(0)), &lazy.max(), &lazy.argmin(), &lazy.product_axis(Axis(1)))).unwrap();
            assert_eq!(found.0[()], wide.fold(0, |a: $total, &b| a.wrapping_add(b)));
            assert_eq!(found.1, x.fold_axis(Axis(0), <$type>::MAX, |a, b| *a.min(b)));
            assert_eq!((found.2[()], found.3[()]), (*x.iter().max().unwrap(), first_best(x.as_slice().unwrap(), |a, b| a < b)));
            assert_eq!(found.4, wide.fold_axis(Axis(1), 1, |a: &$total, &b| a.wrapping_mul(b)));
            assert_eq!(lazy.cumsum(Axis(1)).eval().unwrap(), scanned(&wide, Axis(1), <$total>::wrapping_add));
        )*};
    }
    each!(u8 u64, i16 i64, u32 u64, i64 i64, u64 u64);

    let len = (1 << 24) + 1;
    assert_eq!(engine.full(len, true).count().eval_scalar().unwrap(), len as i64);
    assert_eq!(engine.range(0, len as i32 + 1, 1).argmax().eval_scalar().unwrap(), len as i64);
}

#[test]
fn halves_complex_numbers_and_masks() {
    let engine = common::engine();
    let x = random(3, (300, 70), whole::<f32>);
    let (halves, mask) = (x.mapv(f16::from_f32), x.mapv(|x| x > 8.0));
    assert_eq!(
        engine.lazy(&halves).sum_axis(Axis(0)).eval().unwrap(),
        x.sum_axis(Axis(0)).mapv(f16::from_f32)
    );
    assert_eq!(engine.lazy(&halves).max().eval_scalar().unwrap(), f16::from_f32(9.0));

    let z = x.mapv(|x| Complex::new(x, 1.0 - x));
    assert_eq!(engine.lazy(&z).sum().eval_scalar().unwrap(), z.sum());
    assert_eq!(engine.lazy(&z).cumsum(Axis(0)).eval().unwrap(), scanned(&z, Axis(0), |a, b| a + b));
    let few = z.slice(s![..4, ..]);
    assert_eq!(engine.lazy(few).product_axis(Axis(0)).eval().unwrap(), few.product_axis(Axis(0)));
    assert_eq!(
        engine.lazy(few).mean_axis(Axis(0)).eval().unwrap(),
        few.sum_axis(Axis(0)) / Complex::from(4.0)
    );

    let lazy = engine.lazy(&mask);
    let (any, all, count) = engine
        .eval((&lazy.any_axis(Axis(1)), &(!&lazy).all_axis(Axis(1)), &lazy.count_axis(Axis(0))))
        .unwrap();
    assert_eq!(any, mask.map_axis(Axis(1), |row| row.iter().any(|&own| own)));
    assert_eq!((all, count), (!any, mask.mapv(i64::from).sum_axis(Axis(0))));
}

#[test]
fn the_variance_keeps_its_digits_far_from_zero() {
    let noise = random(4, (20_000, 3), whole::<f64>);
    let far = &noise + 1e13;
    for engine in engines(8 * far.len()) {
        let x = engine.lazy(&far);
        assert_relative_eq!(
            x.var_axis(Axis(0), 1.0).eval().unwrap(),
            noise.var_axis(Axis(0), 1.0),
            max_relative = 1e-12
        );
        assert_relative_eq!(
            x.std_axis(Axis(1), 0.0).eval().unwrap(),
            noise.std_axis(Axis(1), 0.0),
            max_relative = 1e-12,
            epsilon = 1e-12
        );
        assert_eq!(engine.full(70_000, 0.1).var(0.0).eval_scalar().unwrap(), 0.0);
    }
    let (engine, huge) = (common::engine(), Array2::from_elem((4, 2), 3e38_f32));
    assert_eq!(engine.lazy(&huge).mean_axis(Axis(0)).eval().unwrap(), array![3e38, 3e38]);
    assert!(engine.full(1, 2.0_f64).var(1.0).eval_scalar().unwrap().is_nan());
}

#[test]
fn nan_spreads_or_is_skipped() {
    for len in [9, 1000, 40_000] {
        let mut x = random(5, (3, len), whole::<f64>);
        x.row_mut(0).fill(f64::NAN);
        x.slice_mut(s![1, 5..;3]).fill(f64::NAN);
        let numbers: Vec<Array1<f64>> = (1..3)
            .map(|row| x.row(row).iter().copied().filter(|x| !x.is_nan()).collect())
            .collect();
        for engine in engines(8 * x.len()) {
            let (lazy, along) = (engine.lazy(&x), Axis(1));
            let spread = engine
                .eval((
                    &lazy.sum_axis(along),
                    &lazy.min_axis(along),
                    &lazy.max_axis(along),
                    &lazy.var_axis(along, 0.0),
                ))
                .unwrap();
            assert!(
                [spread.0, spread.1, spread.2, spread.3]
                    .iter()
                    .all(|own| own.mapv(f64::is_nan) == array![true, true, false])
            );
            let (lowest, highest) =
                engine.eval((&lazy.argmin_axis(along), &lazy.argmax_axis(along))).unwrap();
            assert_eq!([lowest[0], lowest[1], highest[0], highest[1]], [0, 5, 0, 5]);
            assert_eq!(
                lazy.cummax(along).eval().unwrap().row(1).iter().position(|x| x.is_nan()),
                Some(5)
            );

            let (sum, mean, var, least, first) = engine
                .eval((
                    &lazy.nansum_axis(along),
                    &lazy.nanmean_axis(along),
                    &lazy.nanvar_axis(along, 1.0),
                    &lazy.nanmin_axis(along),
                    &lazy.nanargmax_axis(along),
                ))
                .unwrap();
            assert!(
                sum[0] == 0.0
                    && mean[0].is_nan()
                    && var[0].is_nan()
                    && least[0].is_nan()
                    && first[0] == -1
            );
            for (row, numbers) in (1..).zip(&numbers) {
                assert_eq!(
                    (sum[row], mean[row], least[row]),
                    (
                        numbers.sum(),
                        numbers.mean().unwrap(),
                        numbers.fold(9.0, |a: f64, &b| a.min(b))
                    )
                );
                assert_relative_eq!(var[row], numbers.var(1.0), max_relative = 1e-12);
                assert_eq!(first[row], first_best(x.row(row).as_slice().unwrap(), |a, b| a > b));
            }
        }
    }
    let (engine, edges) =
        (common::engine(), array![f32::NAN, f32::NEG_INFINITY, -0.0, 0.0, 2.0, 0.5]);
    let x = engine.lazy(&edges);
    assert_eq!(x.slice(s![..2]).nanargmax().eval_scalar().unwrap(), 1);
    assert_eq!(x.slice(s![1..4]).argmax().eval_scalar().unwrap(), 1);
    assert_eq!(
        (x.nanmax().eval_scalar().unwrap(), x.slice(s![..;4]).nanproduct().eval_scalar().unwrap()),
        (2.0, 2.0)
    );
    assert_abs_diff_eq!(x.slice(s![2..]).cumprod(Axis(0)).eval().unwrap(), Array1::zeros(4));
}

#[test]
fn no_elements_give_the_identity() {
    let (engine, empty) = (common::engine(), Array3::<f32>::zeros((2, 0, 3)));
    let x = engine.lazy(&empty);
    assert_eq!(x.sum_axis(Axis(1)).eval().unwrap(), Array2::<f32>::zeros((2, 3)));
    assert_eq!(x.product().eval_scalar().unwrap(), 1.0);
    assert_eq!(x.max_axis(Axis(0)).eval().unwrap().dim(), (0, 3));
    assert_eq!(x.cumsum(Axis(1)).into_dyn().eval().unwrap(), ArrayD::<f32>::zeros(vec![2, 0, 3]));
    assert!(x.gt(0.0).all().eval_scalar().unwrap() && !x.gt(0.0).any().eval_scalar().unwrap());
    assert!(matches!(x.argmax().eval(), Err(ndstream::Error::Empty { .. })));
}

#[test]
#[ignore = "needs a GPU"]
fn counts_and_indices_go_past_2_to_the_32() {
    let (engine, len) = (ndstream::Engine::new(&common::gpu()).unwrap(), (1_i64 << 32) + 12);
    let index = engine.range(0, len, 1);
    let is_late = index.ge(len - 3).cast::<u8>();
    let found =
        engine.eval((&index.ge(0).count(), &is_late.argmax(), &is_late.bincount(2))).unwrap();
    assert_eq!((found.0[()], found.1[()], found.2), (len, len - 3, array![len - 3, 3]));
    assert_eq!(is_late.cummax(Axis(0)).sum().eval_scalar().unwrap(), 3);
}

#[test]
fn a_running_sum_may_index_a_table_up_to_its_last_element() {
    let engine = common::engine();
    // A GPU's threads do not come out even at these lengths.
    for len in [3, 77, 1001, 70_001] {
        let table = engine.range(0, len as i64, 1).persist().unwrap();
        let indices = engine.ones::<i64, _>(len).persist().unwrap().cumsum(Axis(0)) - 1;
        let in_loop = engine.lazy_map((&indices, ndstream::Table(&table)), |k, table| {
            ndstream::while_loop(k, 1, |k| table.at(k).ge(0), |k| k).0
        });
        let expected = ndarray::Array1::from_iter(0..len as i64);
        assert_eq!(poisoned(&table.select(Axis(0), &indices), -1), expected);
        assert_eq!(poisoned(&in_loop, -1), expected);
    }
}

/// So many short lanes lie side by side that a GPU gives each of them one thread.
#[test]
fn scans_down_very_many_short_columns() {
    for shape in [(40, 3, 1024), (37, 21, 1001), (70, 130, 512)] {
        let x = random(11, shape, whole::<f32>);
        let lazy = common::engine().lazy(&x).persist().unwrap();
        let (mut sums, mut greatest) = (x.clone(), x.clone());
        sums.accumulate_axis_inplace(Axis(1), |before, x| *x += before);
        greatest.accumulate_axis_inplace(Axis(1), |before, x| *x = x.max(*before));
        let on_device = |lazy: ndstream::Lazy<'_, f32, _>| lazy.persist().unwrap().eval().unwrap();
        assert_eq!(on_device(lazy.cumsum(Axis(1))), sums);
        assert_eq!(on_device(lazy.cummax(Axis(1))), greatest);
    }
}

//! Histograms, sums by label, and `select`.

use crate::common;
use crate::support::{column_major, engines, moderate, poisoned, random, staged, whole};
use ndarray::{Array1, Array2, Axis, array, s};
use ndstream::{DeviceArray, Error};

#[test]
fn sums_by_label_with_few_and_many_bins() {
    for (rows, columns, bins) in [
        (30_000, 32, 16),
        (50_000, 1, 3),
        (9000, 5, 700),
        (20_000, 2, 40_000),
        (300, 200, 40),
        (7, 3, 2),
    ] {
        let (x, labels) = (
            random(1, (rows, columns), whole::<f32>),
            random(2, rows, |rng| rng.u32(..bins as u32)),
        );
        let (mut sums, mut counts) =
            (Array2::<f32>::zeros((bins, columns)), Array1::<i64>::zeros(bins));
        for (row, &label) in x.rows().into_iter().zip(&labels) {
            sums.row_mut(label as usize).scaled_add(1.0, &row);
            counts[label as usize] += 1;
        }
        let by_columns = column_major(&x);
        for (k, engine) in engines(4 * x.len()).iter().enumerate() {
            let (floats, label) =
                (engine.lazy(&x).scatter_add(&labels, bins), engine.lazy(&labels));
            assert!(poisoned(&floats, f32::NAN) == sums, "{rows} {columns} {bins} {k}");
            let integers = engine.lazy(&by_columns).cast::<i8>().scatter_add(&label, bins);
            assert!(
                engine.eval((&integers, &label.bincount(bins))).unwrap()
                    == (sums.mapv(|x| x as i64), counts.clone()),
                "{rows} {columns} {bins} {k}"
            );
        }
    }
}

#[test]
fn a_histogram_puts_each_element_between_its_edges() {
    let mut x = random(3, 100_000, |rng| moderate(rng) * 1.1);
    for (bins, low, high) in
        [(256, -4.0, 4.0), (10, 0.0, 1.0), (7, -0.3, 3.3), (5000, -4.1, 4.2), (1, 0.0, 0.5)]
    {
        let edges: Vec<f32> =
            (0..=bins).map(|k| (k as f64 * ((high - low) / bins as f64) + low) as f32).collect();
        let near = edges.iter().flat_map(|edge| [edge.next_down(), *edge, edge.next_up()]);
        x.iter_mut()
            .zip(near.chain([f32::NAN, f32::INFINITY, f32::MIN]))
            .for_each(|(x, near)| *x = near);
        let mut expected = Array1::<i64>::zeros(bins);
        for x in x.iter().filter(|x| (edges[0]..=edges[bins]).contains(x)) {
            expected[edges.partition_point(|edge| edge <= x).min(bins) - 1] += 1;
        }
        for engine in engines(4 * x.len()) {
            assert_eq!(poisoned(&engine.lazy(&x).histogram(bins, low..=high), -1), expected);
        }
    }
    let bytes = array![[0_u8, 127], [128, 255]];
    assert_eq!(
        common::engine().lazy(&bytes).histogram(2, 0.0..=255.0).eval().unwrap(),
        array![2, 2]
    );
}

#[test]
fn select_picks_rows_or_columns_from_anywhere() {
    let x = random(4, (3000, 40), moderate);
    for engine in engines(4 * x.len()) {
        let resident = DeviceArray::from_array(engine.device(), &x).unwrap();
        for (axis, count) in [(Axis(0), 5), (Axis(0), 4000), (Axis(1), 3), (Axis(1), 0)] {
            let picks = random(5, count, |rng| rng.u16(..x.len_of(axis) as u16));
            let expected = x.select(axis, &picks.mapv(usize::from).to_vec());
            for lazy in
                [engine.lazy(&x), engine.lazy(&resident), engine.lazy(&x).persist().unwrap()]
            {
                assert_eq!(poisoned(&lazy.select(axis, &picks), f32::NAN), expected);
                assert_eq!((&lazy * 2.0).select(axis, &picks).eval().unwrap(), &expected * 2.0);
            }
        }
    }
}

/// A GPU loads a picked row's neighbours together where they are aligned, which depends on the row's length and its start.
#[test]
fn picked_rows_of_any_length_and_alignment_are_mapped_and_folded() {
    let engine = common::engine();
    macro_rules! check {
        ($($type:ty),*) => {$(
            for (columns, skipped, step) in [(64, 0, 1), (64, 1, 1), (66, 0, 1), (7, 0, 1), (64, 0, 2)] {
                let line = random(6, skipped + 50 * columns * step, whole::<$type>);
                let table = line.slice(s![skipped..;step]).to_shape((50, columns)).unwrap().to_owned();
                let resident = engine.lazy(&line).persist().unwrap();
                let lazy = resident.slice(s![skipped..;step]).reshape((50, columns));
                let picks = Vec::from_iter((0..300).map(|k| k * 7 % 50));
                let (picked, expected) = (lazy.select(Axis(0), &picks[..]), table.select(Axis(0), &picks));
                assert_eq!(poisoned(&(&picked * &picked), 99 as $type), &expected * &expected);
                for axis in [Axis(0), Axis(1)] {
                    let least = expected.fold_axis(axis, 99 as $type, |&a, &b| a.min(b));
                    assert_eq!(poisoned(&picked.min_axis(axis), 99 as $type), least);
                }
            }
        )*};
    }
    check!(f32, i64);
}

#[test]
fn only_the_picked_rows_of_a_host_array_cross_the_link() {
    let (engine, x) = (staged().build().unwrap(), random(6, (20_000, 64), moderate));
    let picked = (engine.lazy(&x) + 1.0)
        .select(Axis(0), array![7, 19_999].view())
        .sum()
        .eval_scalar()
        .unwrap();
    approx::assert_relative_eq!(
        picked,
        (x.select(Axis(0), &[7, 19_999]) + 1.0).sum(),
        max_relative = 1e-5
    );
    assert!(engine.last_run().unwrap().uploaded_bytes < 2048);
}

#[test]
fn a_host_array_that_is_both_read_whole_and_picked_from_crosses_the_link_once() {
    let (engine, x) = (staged().build().unwrap(), random(6, (20_000, 64), moderate));
    let (lazy, indices) = (engine.lazy(&x), Vec::from_iter((0..20_000).step_by(50)));
    let found = lazy.select(Axis(0), &indices[..]) - lazy.max_axis(Axis(0));
    let greatest = x.fold_axis(Axis(0), f32::NEG_INFINITY, |a, &b| a.max(b));
    assert_eq!(poisoned(&found, f32::NAN), x.select(Axis(0), &indices) - greatest);
    let uploaded = engine.last_run().unwrap().uploaded_bytes;
    assert!(uploaded <= 4 * x.len() + 8 * indices.len(), "{uploaded}");
}

#[test]
fn a_label_or_an_index_that_does_not_exist_is_an_error() {
    let (x, bad) = (random(7, (2000, 4), moderate), [(4000, 4000), (-1, -1)]);
    for engine in engines(4 * x.len()) {
        for (label, culprit) in bad {
            let mut labels = Array1::<i32>::zeros(2000);
            labels[1234] = label;
            let (x, labels) = (engine.lazy(&x), engine.lazy(&labels));
            let few = labels.slice(ndarray::s![1230..1240]);
            let errors = [
                labels.bincount(2000).eval().err(),
                x.scatter_add(&labels, 2000).eval().err(),
                x.select(Axis(0), &labels).eval().err(),
                x.select(Axis(0), few).eval().err(),
            ];
            for error in errors {
                assert!(
                    matches!(error, Some(Error::BadIndex { index, len: 2000, .. }) if index == culprit),
                    "{error:?}"
                );
            }
        }
        assert_eq!(engine.range(0, 3, 1).bincount(4).eval().unwrap(), array![1, 1, 1, 0]);
    }
}

#[test]
fn select_picks_from_the_results_of_long_reductions() {
    let (x, picks) = (random(8, (1000, 10), whole::<f64>), array![7, 2]);
    let x = common::engine().lazy(&x);
    for all in [x.var_axis(Axis(0), 0.0), x.argmax_axis(Axis(0)).cast()] {
        assert_eq!(
            all.select(Axis(0), &picks).eval().unwrap(),
            all.eval().unwrap().select(Axis(0), &[7, 2])
        );
    }
}

//! Reductions and the first few of a sort, fused into the product whose rows or columns they take.

use crate::common;
use crate::support::{first_best, generations, moderate, poisoned, random, staged, whole};
use approx::assert_abs_diff_eq;
use ndarray::{Array2, Axis, s};
use ndstream::half::bf16;
use ndstream::{DeviceArray, Engine, Keep};

/// The rows, the columns and the inner length. They give square, thin and ragged tiles, and lanes in several parts.
const SHAPES: [(usize, usize, usize); 4] =
    [(150, 1100, 64), (700, 19, 9), (5, 300, 12), (130, 70, 20)];

/// The kernels of each generation, and a budget that cuts the product into slabs and chunks.
fn engines() -> [Engine; 3] {
    let [oldest, _, newest] = generations();
    [oldest, newest, staged().budget(192 << 10).build().unwrap()]
}

#[test]
fn rows_and_columns_are_reduced() {
    for (rows, columns, inner) in SHAPES {
        let (a, b) =
            (random(1, (rows, inner), whole::<f32>), random(2, (inner, columns), whole::<f32>));
        let all = a.dot(&b) + b.row(0);
        for (engine, axis) in
            engines().iter().flat_map(|engine| [(engine, Axis(0)), (engine, Axis(1))])
        {
            let product = || engine.lazy(&a).dot(&b) + b.row(0);
            assert_eq!(poisoned(&product().sum_axis(axis), f32::NAN), all.sum_axis(axis));
            let least = all.map_axis(axis, |lane| first_best(&lane.to_vec(), |x, y| x < y));
            assert_eq!(poisoned(&product().argmin_axis(axis), -1), least);
        }
    }
}

#[test]
fn every_type_and_every_size_of_state_is_folded() {
    let (a, b) = (random(3, (140, 64), whole::<f32>), random(4, (64, 300), whole::<f32>));
    let all = a.dot(&b).mapv(f64::from);
    for (engine, axis) in generations().iter().zip([Axis(1), Axis(0), Axis(1)]) {
        let (x, y) = (engine.lazy(&a), engine.lazy(&b));
        let greatest = all.fold_axis(axis, f64::MIN, |x, y| x.max(*y));
        let of_halves = x.cast::<bf16>().dot(y.cast::<bf16>()).max_axis(axis);
        assert_eq!(of_halves.eval().unwrap(), greatest.mapv(bf16::from_f64));
        assert_eq!(
            x.cast::<i32>().dot(y.cast::<i32>()).max_axis(axis).eval().unwrap(),
            greatest.mapv(|x| x as i32)
        );
        let variances = x.cast::<f64>().dot(y.cast::<f64>()).var_axis(axis, 1.0);
        assert_abs_diff_eq!(
            poisoned(&variances, f64::NAN),
            all.var_axis(axis, 1.0),
            epsilon = 1e-7
        );
    }
}

#[test]
fn the_matrices_of_a_stack_are_folded_apart() {
    let (a, b) = (random(5, (7, 40, 30), whole::<f32>), random(6, (30, 60), whole::<f32>));
    for (engine, axis) in
        engines().iter().flat_map(|engine| (0..3).map(move |axis| (engine, Axis(axis))))
    {
        let all =
            a.to_shape((280, 30)).unwrap().dot(&b).into_shape_with_order((7, 40, 60)).unwrap();
        assert_eq!(
            poisoned(&engine.lazy(&a).matmul(&b).abs().sum_axis(axis), f32::NAN),
            all.abs().sum_axis(axis)
        );
    }
}

#[test]
fn the_first_few_are_those_of_a_stable_sort() {
    for (rows, columns, inner) in SHAPES {
        let (mut a, mut b) =
            (random(7, (rows, inner), whole::<f32>), random(8, (inner, columns), whole::<f32>));
        a.row_mut(1).fill(0.0);
        b[[0, 2]] = f32::NAN;
        // The row of zeroes gives both -0.0 and 0.0.
        let signs = random(9, columns, |rng| if rng.bool() { 1.0 } else { -1.0 });
        let all = a.dot(&b) * &signs;
        for (engine, k) in engines().iter().zip([1, 10, 16]) {
            let product = || engine.lazy(&a).dot(&b) * &signs;
            let sorted = [
                (product().smallest(Axis(1), k), engine.lazy(&all).argsort(Axis(1))),
                (product().largest(Axis(1), k), engine.lazy(&all).argsort_descending(Axis(1))),
            ];
            for ((elements, indices), order) in sorted {
                let (elements, indices) = engine.eval((&elements, &indices)).unwrap();
                assert_eq!(indices, order.eval().unwrap().slice(s![.., ..k]));
                for ((row, place), found) in elements.indexed_iter() {
                    let expected = all[[row, indices[[row, place]] as usize]];
                    assert!(
                        found.to_bits() == expected.to_bits()
                            || found.is_nan() && expected.is_nan()
                    );
                }
            }
        }
    }
}

#[test]
fn the_first_few_of_other_types_and_of_a_product_that_is_also_stored() {
    let (a, b) = (random(1, (200, 8), whole::<i64>), random(2, (8, 60), whole::<i64>));
    let (engine, all) = (common::engine(), a.dot(&b));
    let expected = engine.lazy(&all).sort(Axis(0)).eval().unwrap().slice_move(s![..4, ..]);
    let product = engine.lazy(&a).dot(&b);
    assert_eq!(
        engine.eval((&product.smallest(Axis(0), 4).0, &product)).unwrap(),
        (expected.clone(), all)
    );
    assert_eq!(
        product.cast::<i16>().smallest(Axis(0), 4).0.eval().unwrap(),
        expected.mapv(|x| x as i16)
    );
    assert_eq!(
        product.cast::<f64>().smallest(Axis(0), 4).0.eval().unwrap(),
        expected.mapv(|x| x as f64)
    );
}

#[test]
fn nearest_neighbours_never_hold_all_distances() {
    let engine = common::engine();
    let points = DeviceArray::from_array(engine.device(), &random(2, (900, 16), moderate)).unwrap();
    let points = engine.lazy(&points);
    let distances = || points.powi(2).sum_axis(Axis(1)) - 2.0 * points.dot(points.t());
    let (nearest, closest) =
        (distances().smallest(Axis(1), 3).1, distances().argmin_axis(Keep(Axis(1))));
    let itself = Array2::from_shape_fn((900, 1), |(row, _)| row as i64);
    for indices in [nearest, closest] {
        assert_eq!(poisoned(&indices, -1).slice(s![.., ..1]), itself);
        let explained = indices.explain().unwrap();
        assert!(explained.held_bytes() < 900 * 900 * size_of::<f32>() / 8, "{explained:#}");
    }
}

#[test]
fn folding_changes_no_bit_of_a_product() {
    let (a, b) = (random(3, (140, 96), moderate), random(4, (96, 150), moderate));
    for (engine, axis) in
        generations().iter().flat_map(|engine| [(engine, Axis(0)), (engine, Axis(1))])
    {
        let product = engine.lazy(&a).dot(&b);
        let stored = product.eval().unwrap().fold_axis(axis, f32::MIN, |x, y| x.max(*y));
        assert_eq!(product.max_axis(axis).eval().unwrap(), stored);
    }
}

#[test]
fn a_chunk_may_be_smaller_than_a_list_of_the_first_few() {
    let (a, b) = (random(1, (20, 8), whole::<f32>), random(2, (8, 100), whole::<f32>));
    let (engine, all) = (staged().chunk_size(128).build().unwrap(), a.dot(&b));
    let expected = engine.lazy(&all).smallest(Axis(1), 3).1.eval().unwrap();
    assert_eq!(poisoned(&engine.lazy(&a).dot(&b).smallest(Axis(1), 3).1, -1), expected);
}

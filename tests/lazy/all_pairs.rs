//! Work on all pairs of points, which folds over their few coordinates.

use crate::common;
use crate::support::{engines, first_best, poisoned, random, whole};
use ndarray::Axis;
use ndstream::Keep;

#[test]
fn forces_between_all_pairs_store_nothing_for_each_pair() {
    for coordinates in [2, 3, 4] {
        let points = random(1, (300, coordinates), whole::<f64>);
        let apart = &points - &points.view().insert_axis(Axis(1));
        let squares = apart.mapv(|x| x * x).sum_axis(Axis(2)).insert_axis(Axis(2));
        let expected = (&apart * &((squares + 1.0) % 7.0)).sum_axis(Axis(1));
        for engine in engines(300 * 300 * 8) {
            let points = engine.lazy(&points);
            let apart = &points - points.insert_axis(Axis(1));
            let pull = (apart.powi(2).sum_axis(Keep(Axis(2))) + 1.0) % 7.0;
            let forces = (apart * pull).sum_axis(Axis(1));
            assert_eq!(poisoned(&forces, f64::NAN), expected);
            let explanation = forces.explain().unwrap();
            assert!(explanation.held_bytes() < 300 * 300, "{explanation:#}");
        }
    }
}

#[test]
fn every_fold_over_the_coordinates_agrees_with_ndarray() {
    let (engine, [a, b]) =
        (common::engine(), [1, 2].map(|seed| random(seed, (120, 5), whole::<f32>)));
    let (plain, lazy) = (
        &a - &b.view().insert_axis(Axis(1)),
        engine.lazy(&a) - engine.lazy(&b).insert_axis(Axis(1)),
    );
    let last = Axis(2);
    assert_eq!(poisoned(&lazy.product_axis(last), f32::NAN), plain.product_axis(last));
    assert_eq!(
        poisoned(&lazy.max_axis(last), f32::NAN),
        plain.fold_axis(last, f32::MIN, |a, &b| a.max(b))
    );
    let first_least = plain.map_axis(last, |lane| first_best(&lane.to_vec(), |a, b| a < b));
    assert_eq!(poisoned(&lazy.argmin_axis(last), -1), first_least);
    approx::assert_relative_eq!(
        poisoned(&lazy.var_axis(last, 1.0), f32::NAN),
        plain.var_axis(last, 1.0),
        max_relative = 1e-5
    );
    let nearest = plain
        .abs()
        .sum_axis(last)
        .map_axis(Axis(1), |lane| first_best(&lane.to_vec(), |a, b| a < b));
    assert_eq!(poisoned(&lazy.abs().sum_axis(last).argmin_axis(Axis(1)), -1), nearest);
}

/// No array has all axes of these folds, so the order of the axes is free.
#[test]
fn folds_over_pairs_of_arrays_on_the_device() {
    let engine = common::engine();
    for (rows, inner, columns) in [(50, 64, 96), (33, 1500, 37), (2000, 35, 2)] {
        let (a, b) =
            (random(1, (rows, inner), whole::<f32>), random(2, (inner, columns), whole::<f32>));
        let (x, y) = engine.persist((&engine.lazy(&a), &engine.lazy(&b))).unwrap();
        let (all, lazy) = (&a.view().insert_axis(Axis(2)) * &b, x.insert_axis(Axis(2)) * y);
        for axis in [0, 1, 2].map(Axis) {
            let (sums, greatest) =
                engine.persist((&lazy.sum_axis(axis), &lazy.max_axis(axis))).unwrap();
            assert_eq!(sums.eval().unwrap(), all.sum_axis(axis));
            assert_eq!(greatest.eval().unwrap(), all.fold_axis(axis, f32::MIN, |&a, &b| a.max(b)));
        }
    }
}

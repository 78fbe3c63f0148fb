//! An evaluation may use the schedule of an earlier one. It must not use anything else of that.

use crate::common;
use crate::support::{column_major, poisoned, random, staged, whole};
use ndarray::{Array1, Axis, s};

#[test]
fn constants_arrays_and_operations_are_those_of_the_new_graph() {
    let engine = common::engine();
    for seed in 0..4 {
        let (a, b, scale) = (
            random(seed, (40, 30), whole::<f64>),
            random(9 - seed, (30, 20), whole::<f64>),
            seed as f64,
        );
        let layer = engine.lazy(&a).dot(&b) * scale + 1.0;
        assert_eq!(poisoned(&layer, f64::NAN), a.dot(&b) * scale + 1.0);
        // The two sorts differ only inside their operations.
        let mut sorted = a.row(0).to_vec();
        sorted.sort_by(f64::total_cmp);
        let row = engine.lazy(a.row(0));
        assert_eq!(row.sort(Axis(0)).eval().unwrap().to_vec(), sorted);
        assert_eq!(row.sort_descending(Axis(0)).eval().unwrap().slice(s![..;-1]).to_vec(), sorted);
    }
}

#[test]
fn two_arrays_are_not_taken_for_one_that_was_read_twice() {
    let (engine, [a, b]) =
        (common::engine(), [1, 2].map(|seed| random(seed, (50, 50), whole::<i32>)));
    let turned = column_major(&b);
    for (x, y) in [(&a, &a), (&a, &b), (&b, &b), (&b, &turned), (&turned, &a)] {
        assert_eq!(poisoned(&(engine.lazy(x) - engine.lazy(y) * 2), 77), x - y * 2);
    }
}

#[test]
fn a_smaller_budget_or_less_room_gets_a_schedule_of_its_own() {
    let x = random(3, (300, 300), whole::<f64>);
    let expected = &x - x.sum_axis(Axis(0));
    for budget in [64 << 20, 200 << 10, 1 << 20, 1 << 20] {
        let engine = staged().budget(budget).build().unwrap();
        for persisted in [0, 200] {
            let _held = engine.lazy(x.slice(s![..persisted, ..])).persist().unwrap();
            let lazy = engine.lazy(&x);
            assert_eq!(poisoned(&(&lazy - lazy.sum_axis(Axis(0))), f64::NAN), expected);
        }
    }
}

#[test]
fn a_kept_schedule_keeps_no_array_alive() {
    let (engine, shared) = (common::engine(), Array1::from_elem(1000, 1.0).into_shared());
    assert_eq!(engine.lazy_owned(shared.clone()).sum().eval_scalar().unwrap(), 1000.0);
    assert!(shared.try_into_owned_nocopy().is_ok());
}

#[test]
fn views_of_one_shape_are_not_taken_for_the_whole_array() {
    let (engine, a) = (common::engine(), random(4, (20, 20), whole::<i32>));
    let (lazy, eager) = (engine.lazy(&a) + 1, &a + 1);
    let row = lazy.row(0).broadcast((20, 20));
    let (upside_down, same) = (s![..;-1, ..], s![.., ..]);
    for (view, expected) in [
        (lazy.clone(), eager.view()),
        (lazy.t(), eager.t()),
        (lazy.slice(upside_down), eager.slice(upside_down)),
        (row, eager.row(0).broadcast((20, 20)).unwrap()),
        (lazy.slice(same), eager.view()),
    ] {
        assert_eq!(poisoned(&(view - &lazy), 77), &expected - &eager);
    }
}

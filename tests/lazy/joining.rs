//! Joins, assignments and picking by indices or masks.

use crate::common;
use crate::support::{column_major, engines, poisoned, random, staged, whole};
use ndarray::{Array1, Axis, array, s};
use ndstream::{DeviceArray, Edge, Error, Lazy, concatenate, stack};

#[test]
fn a_step_of_a_grid_with_a_fixed_border_is_one_kernel() {
    let u = random(1, (70, 90), whole::<f32>);
    let mut expected = u.clone();
    let sums = &u.slice(s![..-2, 1..-1]) + &u.slice(s![2.., 1..-1]) + u.slice(s![1..-1, ..-2]);
    expected.slice_mut(s![1..-1, 1..-1]).assign(&(0.25 * sums));
    for engine in engines(u.len() * 4) {
        let u = engine.lazy(&u);
        let sums = u.slice(s![..-2, 1..-1]) + u.slice(s![2.., 1..-1]) + u.slice(s![1..-1, ..-2]);
        let next = u.with_slice(s![1..-1, 1..-1], 0.25 * sums);
        assert_eq!(poisoned(&next, f32::NAN), expected);
        assert_eq!(next.explain().unwrap().kernels(), 1);
    }
}

#[test]
fn joins_and_gathers_fuse_with_what_uses_them() {
    let (engine, x) = (common::engine(), random(2, (64, 50), whole::<f64>));
    let on_device = DeviceArray::from_array(engine.device(), &x).unwrap();
    let x = engine.lazy(&on_device);
    let joined = concatenate(Axis(0), [&x, &(&x * 2.0).roll(Axis(1), 7)]).unwrap();
    for fused in [
        joined.pad(&[[1, 2], [3, 4]], Edge::Constant(1.0)).abs(),
        x.select(Axis(1), &[3, 3, 9]).exp(),
    ] {
        let explained = fused.explain().unwrap();
        assert_eq!((explained.kernels(), explained.held_bytes()), (1, 0), "{explained:#}");
    }
}

#[test]
fn picked_slices_lie_in_memory_as_their_array_does() {
    let (engine, x) = (common::engine(), random(9, (30, 50), whole::<f32>));
    let picks = Vec::from_iter((0..90).map(|k| k * 7 % 30));
    for (x, axis) in [x.clone(), column_major(&x)].iter().flat_map(|x| [(x, Axis(0)), (x, Axis(1))])
    {
        let picked = engine.lazy(x).select(axis, &picks).persist().unwrap();
        let found = picked.eval().unwrap();
        assert_eq!(found, x.select(axis, &picks));
        assert_eq!(found.is_standard_layout(), x.is_standard_layout());
    }
}

#[test]
fn the_sides_of_a_stack_share_their_reads_even_if_they_are_rolled() {
    let (a, b) = (random(7, (70, 90), whole::<f32>), random(8, (70, 90), whole::<f32>));
    for (shifts, most_reads) in
        [([(0, 0); 3], 1.0), ([(1, 0), (-1, 2), (0, -1)], 1.3), ([(0, 0), (35, 45), (2, 2)], 2.2)]
    {
        let sides = [&a * &b, &a + &b, &a - &b];
        let expected = ndarray::Array3::from_shape_fn((70, 3, 90), |(row, side, column)| {
            let back =
                |at: usize, by: isize, len: isize| (at as isize - by).rem_euclid(len) as usize;
            sides[side][[back(row, shifts[side].0, 70), back(column, shifts[side].1, 90)]]
        });
        for engine in engines(expected.len() * 4) {
            let (a, b) = (engine.lazy(&a), engine.lazy(&b));
            let sides = [&a * &b, &a + &b, &a - &b].into_iter().zip(shifts);
            let rolled = sides.map(|(side, by)| side.roll(Axis(0), by.0).roll(Axis(1), by.1));
            let stacked = stack(Axis(1), rolled).unwrap();
            assert_eq!(poisoned(&stacked, f32::NAN), expected);
            let reads = stacked.explain().unwrap().reads();
            assert!(reads[0] <= most_reads, "{reads:?}");
        }
    }
}

#[test]
fn a_thousand_arrays_join_and_each_crosses_the_link_once() {
    let parts = Vec::from_iter((0..1000).map(|k| random(k, (k as usize % 4, 6), whole::<i32>)));
    let expected =
        ndarray::concatenate(Axis(0), &Vec::from_iter(parts.iter().map(|part| part.view())))
            .unwrap();
    for engine in engines(expected.len() * 4) {
        let joined = concatenate(Axis(0), parts.iter().map(|part| engine.lazy(part) + 1)).unwrap();
        assert_eq!(poisoned(&joined, 99), &expected + 1);
        assert_eq!(joined.explain().unwrap().uploaded_bytes(), expected.len() * 4);
        assert_eq!(
            joined.sum_axis(Axis(0)).eval().unwrap(),
            (&expected + 1).mapv(i64::from).sum_axis(Axis(0))
        );
    }
}

#[test]
fn a_side_that_no_result_needs_is_not_computed() {
    let (engine, x) = (staged().build().unwrap(), random(3, (40, 40), whole::<f32>));
    let (first, second) = (engine.lazy(&x), engine.lazy(x.t()));
    let joined = stack(Axis(0), [first, second.dot(&second)]).unwrap().flatten().slice(s![..100]);
    assert_eq!(joined.eval().unwrap(), x.flatten().slice(s![..100]));
    assert!(!format!("{}", joined.explain().unwrap()).contains("dot"));
}

#[test]
fn margins_may_be_wider_than_the_array() {
    let x = common::engine().range(1, 4, 1);
    let padded = |edge| x.pad(&[[7, 5]], edge).eval().unwrap();
    assert_eq!(padded(Edge::Wrap), array![3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2]);
    assert_eq!(padded(Edge::Reflect), array![1, 1, 2, 3, 3, 2, 1, 1, 2, 3, 3, 2, 1, 1, 2]);
    assert_eq!(
        x.pad_mirrored(&[[5, 4]]).eval().unwrap(),
        array![2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3]
    );
}

#[test]
fn masks_pick_from_arrays_larger_than_the_budget() {
    let x = column_major(&random(4, (9000, 5), whole::<i64>));
    let rows = Vec::from_iter((0..9000).filter(|&row| x[[row, 0]] > 3));
    for engine in engines(x.len() * 8) {
        let lazy = engine.lazy(&x);
        assert_eq!(
            poisoned(&lazy.filter(Axis(0), lazy.column(0).gt(3)), 99),
            x.select(Axis(0), &rows)
        );
        assert_eq!(
            poisoned(&lazy.masked(lazy.lt(0)), 99),
            Array1::from_iter(x.iter().copied().filter(|&x| x < 0))
        );
        assert!(lazy.masked(lazy.gt(50)).eval().unwrap().is_empty());
        let [down, across] = <[_; 2]>::try_from(lazy.nonzero().unwrap()).unwrap();
        assert_eq!(
            lazy.gather(&[&down, &across]).eval().unwrap().into_flat(),
            Array1::from_iter(x.iter().copied().filter(|&x| x != 0))
        );
    }
}

#[test]
fn an_array_crosses_the_link_once_for_its_own_mask() {
    let (engine, x) = (staged().build().unwrap(), random(10, (300, 200), whole::<f32>));
    let positive = engine.lazy(&x).masked(engine.lazy(&x).gt(0.0));
    assert_eq!(positive.explain().unwrap().uploaded_bytes(), 0);
    assert_eq!(
        poisoned(&positive, f32::NAN),
        Array1::from_iter(x.iter().copied().filter(|&x| x > 0.0))
    );
}

#[test]
fn a_long_mask_lists_every_true_position() {
    let (engine, mask) = (common::engine(), random(5, 5_000_003, |rng| rng.u8(..3) == 0));
    let expected =
        Array1::from_iter((0..).zip(&mask).filter_map(|(k, &is_true)| is_true.then_some(k)));
    assert!(poisoned(&engine.lazy(&mask).flatnonzero(), -1) == expected);
}

#[test]
fn assignments_by_masks_and_indices() {
    let (x, values) = (random(6, (700, 3), whole::<f32>), random(7, (2000, 3), whole::<f32>));
    let indices = random(8, 2000, |rng| rng.i32(-700..700));
    let (mut by_indices, mut by_mask, mut next) = (x.clone(), x.clone(), values.iter());
    for (&index, row) in indices.iter().zip(values.rows()) {
        by_indices.row_mut(index.rem_euclid(700) as usize).assign(&row);
    }
    by_mask.iter_mut().filter(|x| **x > 0.0).for_each(|x| *x = *next.next().unwrap());
    let count = values.len() - next.len();
    for engine in engines(values.len() * 4) {
        let (x, values) = (engine.lazy(&x), engine.lazy(&values));
        assert_eq!(poisoned(&x.with_indices(Axis(0), &indices, &values), f32::NAN), by_indices);
        assert_eq!(
            poisoned(&x.with_mask(x.gt(0.0), values.flatten().slice(s![..count])), f32::NAN),
            by_mask
        );
    }
}

#[test]
fn mistakes_are_errors_that_name_their_cause() {
    let x = common::engine().range(0, 6, 1).reshape((2, 3));
    let problem = |lazy: Lazy<'_, i32, _>| lazy.eval().unwrap_err().to_string();
    assert!(problem(concatenate(Axis(0), [&x, &x.t()]).unwrap()).contains("all other axes"));
    assert!(problem(x.roll(Axis(2), 1)).contains("2 is not an axis"));
    assert!(problem(x.pad(&[[1, 1]], Edge::Wrap)).contains("one for each"));
    assert!(problem(x.with_slice(s![.., ..2], &x)).contains("must broadcast"));
    assert!(problem(x.filter(Axis(0), x.row(0).gt(0))).contains("a mask needs"));
    assert!(problem(x.repeat_each(Axis(0), array![1, -1])).contains("negative"));
    assert!(concatenate(Axis(0), &[x.clone()][..0]).is_err());
    for bad in [x.take_along_axis(Axis(1), array![[3], [0]]), x.with_indices(Axis(1), array![3], 0)]
    {
        assert!(matches!(bad.eval(), Err(Error::BadIndex { index: 3, len: 3, .. })));
    }
}

#[test]
fn the_axis_of_batches_is_refused_by_name() {
    let (engine, batch) = (common::engine(), random(9, (20, 4), whole::<f32>));
    type Step = for<'a> fn(&Lazy<'a, f32, ndarray::Ix2>, Axis) -> Lazy<'a, f32, ndarray::Ix2>;
    let steps: [(&str, Step); 5] = [
        ("roll", |x, axis| x.roll(axis, 1)),
        ("diff", |x, axis| x.diff(1, axis)),
        ("sort", |x, axis| x.sort(axis)),
        ("rolling", |x, axis| x.rolling_max(axis, 2)),
        ("recurrence", |x, axis| x.recurrence(axis, 2.0)),
    ];
    for (name, step) in steps {
        let across =
            |axis| engine.reduce_batches([&batch, &batch], |x| step(&x, axis).sum_axis(Axis(0)));
        assert!(across(Axis(0)).unwrap_err().to_string().contains(name), "{name}");
        let once = step(&engine.lazy(&batch), Axis(1)).sum_axis(Axis(0)).eval().unwrap();
        assert_eq!(across(Axis(1)).unwrap_or_else(|error| panic!("{name}: {error}")), 2.0 * once);
    }
}

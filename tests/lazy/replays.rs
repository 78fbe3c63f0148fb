//! On a GPU, an evaluation like an earlier one replays that one's launches. Each run must still get its own arrays,
//! numbers and settings. The first run enqueues the launches, the second makes a graph, and the third updates it.

use crate::common;
use crate::support::{poisoned, random, whole};
use crate::twins::{SMALL, inputs, program, seeds};
use fastrand::Rng;
use ndarray::{Array1, Array2, Axis, s};
use ndstream::{Complex, DeviceArray, Engine, Error, Table};

#[test]
fn random_programs_get_new_arrays_in_each_run() {
    let engine = common::engine();
    for seed in seeds(40_000, 40) {
        let mut rng = Rng::with_seed(seed);
        let first = inputs(&mut rng, SMALL);
        // The arrays of earlier runs stay, so that each run has other addresses.
        let mut kept = Vec::new();
        for run in 0..3 {
            let arrays =
                first.each_ref().map(|array| array.mapv(|x| (x + 3.0 * f64::from(run)) % 9.0));
            kept.push(arrays.each_ref().map(|array| engine.lazy(array).persist().unwrap()));
            let mut sources = kept[run as usize].clone();
            if seed % 2 == 1 {
                sources[1] = engine.lazy_owned(arrays[1].clone());
            }
            let ([last, other], story) = program(&mut rng.clone(), sources, &arrays, false);
            let (one, two) = engine.persist((&last.lazy, &other.lazy)).unwrap();
            last.assert_is(&poisoned(&last.lazy, f64::NAN), &story);
            last.assert_is(&one.eval().unwrap(), &story);
            other.assert_is(&two.eval().unwrap(), &story);
        }
    }
}

#[test]
fn each_step_of_a_loop_has_its_own_numbers() {
    let engine = common::engine();
    let (mut plain, weights) =
        (random(1, (48, 48), whole::<f64>), random(2, (48, 48), whole::<f64>));
    let (mut state, on_device) =
        engine.persist((engine.lazy(&plain), engine.lazy(&weights))).unwrap();
    for step in 0..6 {
        let (scale, modulus) = (f64::from(step), f64::from(7 + step));
        // Numbers go into a product's loads and its epilogue, a fold, bins, and both sides of a concatenation.
        let product = ((&state + scale).dot(&on_device) - scale) % modulus;
        let counts = (&state * scale).cast::<i64>().rem_euclid(48).flatten().bincount(48);
        let next = product + (&state * scale).sum_axis(Axis(0)) % 5.0 + counts.cast::<f64>();
        let turned = state.row(0).cast::<Complex<f64>>() * Complex::new(scale, modulus);
        assert_eq!(turned.eval().unwrap(), plain.row(0).mapv(|x| x * Complex::new(scale, modulus)));
        state =
            next.with_slice(s![..2, ..], state.slice(s![2..4, ..]) - modulus).persist().unwrap();

        let mut next = ((&plain + scale).dot(&weights) - scale) % modulus
            + (&plain * scale).sum_axis(Axis(0)) % 5.0;
        for &x in &plain {
            next.column_mut(((x * scale) as i64).rem_euclid(48) as usize)
                .map_inplace(|own| *own += 1.0);
        }
        next.slice_mut(s![..2, ..]).assign(&(&plain.slice(s![2..4, ..]) - modulus));
        plain = next;
    }
    assert_eq!(poisoned(&state, f64::NAN), plain);
}

#[test]
fn sources_and_targets_may_change_their_alignment_and_their_strides() {
    let (engine, x) = (common::engine(), random(3, (40, 64), whole::<i64>));
    let on_device = DeviceArray::from_array(engine.device(), &x).unwrap();
    for (first, column) in [(0, 0), (0, 0), (0, 0), (1, 0), (2, 1), (2, 1), (4, 0), (0, 3), (0, 0)]
    {
        let (columns, place) = (s![.., first..first + 32], s![.., column..column + 32]);
        let lazy = engine.lazy(on_device.view().slice(columns).unwrap());
        let (centred, expected) = (&lazy - lazy.sum(), &x.slice(columns) - x.slice(columns).sum());

        let mut target = DeviceArray::from_array(engine.device(), &x).unwrap();
        centred.eval_into(target.view_mut().slice(place).unwrap()).unwrap();
        let mut all = x.clone();
        all.slice_mut(place).assign(&expected);
        assert_eq!(target.to_array().unwrap(), all);

        let mut on_host = Array2::from_elem((40, 64), 77);
        let step = [2, -2][column % 2];
        centred.eval_into(on_host.slice_mut(s![..;-1, ..;step])).unwrap();
        assert_eq!(on_host.slice(s![..;-1, ..;step]), expected);
        assert!(on_host.slice(s![.., 1 - column % 2..;2]).iter().all(|&own| own == 77));
    }
}

#[test]
fn small_host_arrays_are_read_anew_in_each_step() {
    let (engine, mut plain) = (common::engine(), random(4, (600, 700), whole::<i64>));
    let mut state = engine.lazy(&plain).persist().unwrap();
    let mut small = Array2::zeros((3, 1400));
    for step in 0..12 {
        // The last step may still be running while its host arrays change.
        small.assign(&random(step, (3, 1400), whole::<i64>));
        let (row, mask) = (small.slice(s![1, ..;-2]), small.row(0).mapv(|x| x > 0));
        let (pairs, mask) = (small.slice(s![1.., 5..605]).reversed_axes(), mask.slice(s![..700]));
        let column = engine.lazy(pairs).sum_axis(Axis(1)).insert_axis(Axis(1));
        let next = engine.lazy(mask).if_else(&state + engine.lazy(row), &state - column);
        state = next.persist().unwrap();
        plain = Array2::from_shape_fn(plain.dim(), |(i, j)| {
            plain[[i, j]] + if mask[j] { row[j] } else { -pairs.row(i).sum() }
        });
    }
    assert_eq!(poisoned(&state, 77), plain);
}

#[test]
fn a_bad_index_fails_only_the_run_that_has_it() {
    let engine = common::engine();
    let table =
        DeviceArray::from_array(engine.device(), &Array1::range(0.0_f32, 9.0, 1.0)).unwrap();
    for last in [8, 7, 6, 9, 5, 11, 4] {
        let indices = engine.lazy(&Array1::from(vec![0_i64, 2, last])).persist().unwrap();
        let sum = engine.lazy_map((&indices, Table(&table)), |k, table| table.at(k)).sum();
        match sum.persist().and_then(|sum| sum.eval_scalar()) {
            Err(Error::BadIndex { index, len: 9, .. }) => assert!(last > 8 && index == last),
            other => assert_eq!(other.unwrap(), 2.0 + last as f32),
        }
    }
}

#[test]
fn an_engine_with_other_settings_does_not_get_the_launches_of_the_last() {
    let (device, third) = (common::device(), 1.0_f32 / 3.0);
    let x = DeviceArray::from_array(&device, &Array1::from_elem(9, third)).unwrap();
    for is_fused in [false, false, false, true, true, true, false] {
        let engine = Engine::builder(&device).fused_multiply_add(is_fused).build().unwrap();
        let expected = if is_fused { third.mul_add(3.0, -1.0) } else { 0.0 };
        assert_eq!((engine.lazy(&x) * 3.0 - 1.0).max().eval_scalar().unwrap(), expected);
    }
}

#[test]
fn a_dropped_state_is_not_overwritten_while_earlier_steps_read_it() {
    let step = |engine: &Engine, seed| {
        let start = random(seed, (1500, 1500), whole::<i32>);
        let mut state = engine.lazy(&start).persist().unwrap();
        for _ in 0..4 {
            state = state.with_slice(s![1.., 1..], state.slice(s![..-1, ..-1])).persist().unwrap();
        }
        assert_eq!(state.slice(s![4.., 4..]).eval().unwrap(), start.slice(s![..-4, ..-4]));
    };
    // The threads share one pool, and so take each other's blocks.
    let engine = &common::engine();
    std::thread::scope(|scope| {
        (0..3).for_each(|seed| drop(scope.spawn(move || step(engine, seed))))
    });
}

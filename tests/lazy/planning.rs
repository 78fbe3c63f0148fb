//! What crosses the link, what the device holds, and what a loop costs.

use crate::common;
use crate::support::{linked, moderate, poisoned, random, staged, whole};
use approx::assert_abs_diff_eq;
use ndarray::{Array1, Array2, Axis, Ix2, s};
use ndstream::timeline::Stage;
use ndstream::{Engine, Keep, Lazy};
use std::sync::{Arc, Mutex};

const MIB: usize = 1 << 20;

fn z_score<'a>(x: &Lazy<'a, f32, Ix2>) -> Lazy<'a, f32, Ix2> {
    (x - x.mean_axis(Axis(0))) / x.std_axis(Axis(0), 0.0)
}

fn plain_z_score(x: &Array2<f32>) -> Array2<f32> {
    let x = x.mapv(f64::from);
    ((&x - x.mean_axis(Axis(0)).unwrap()) / x.std_axis(Axis(0), 0.0)).mapv(|z| z as f32)
}

/// How many times `bytes` went up and came down in the last evaluation.
fn crossings(engine: &Engine, bytes: usize) -> [f64; 2] {
    let report = engine.last_run().unwrap();
    [report.uploaded_bytes, report.downloaded_bytes]
        .map(|own| (own as f64 / bytes as f64 * 10.0).round() / 10.0)
}

#[test]
fn a_large_sum_of_arrays_in_different_orders_is_stored_first() {
    let engine = common::engine();
    let x = random(1, (2048, 2048), whole::<f32>);
    let a = engine.lazy(&x).persist().unwrap();
    let (crossed, in_line) = ((&a * a.t()).sum(), (&a * &a + a.row(0)).sum());
    assert_eq!(crossed.eval_scalar().unwrap(), (&x * &x.t()).mapv(f64::from).sum() as f32);
    assert!(crossed.explain().unwrap().held_bytes() >= 4 * x.len());
    assert!(in_line.explain().unwrap().held_bytes() < x.len());
}

#[test]
fn a_kernel_is_split_if_it_would_read_too_many_stored_values() {
    let (engine, x) = (common::engine(), random(1, (300, 6), whole::<f64>));
    let lazy = engine.lazy(&x);
    let sums: Vec<_> = (0..200).map(|k| (&lazy + f64::from(k)).sum_axis(Axis(0))).collect();
    let total = sums.iter().fold(lazy.clone(), |total, sum| total + sum);
    assert_eq!(total.eval().unwrap(), &x + x.sum_axis(Axis(0)) * 200.0 + 300.0 * 19_900.0);
}

#[test]
fn a_z_score_crosses_once_if_it_fits_and_uploads_twice_if_not() {
    let x = random(1, (16_384, 64), moderate);
    for (builder, uploads) in [(staged(), 1), (staged().budget(MIB / 2), 2)] {
        let engine = builder.build().unwrap();
        let z = z_score(&engine.lazy(&x));
        assert_abs_diff_eq!(poisoned(&z, f32::NAN), plain_z_score(&x), epsilon = 1e-5);
        assert_eq!(crossings(&engine, 4 * MIB), [uploads as f64, 1.0]);

        let explained = z.explain().unwrap();
        assert_eq!(
            (explained.passes(), explained.uploaded_bytes(), explained.downloaded_bytes()),
            (2, uploads * 4 * MIB, 4 * MIB)
        );
        assert!(
            explained
                .to_string()
                .starts_with(&format!("2 passes; {} MiB up, 4 MiB down", 4 * uploads)),
            "{explained}"
        );
    }
}

#[test]
fn a_softmax_is_one_kernel_and_five_statistics_one_read() {
    let (engine, x) = (staged().budget(MIB).build().unwrap(), random(2, (1024, 1024), moderate));
    let x = engine.lazy(&x);
    let e = (&x - x.max_axis(Keep(Axis(1)))).exp();
    let softmax = &e / e.sum_axis(Keep(Axis(1)));
    softmax.eval().unwrap();
    assert_eq!(
        (softmax.explain().unwrap().kernels(), crossings(&engine, 4 * MIB)),
        (1, [1.0, 1.0])
    );

    let five = (&x.mean(), &x.var(0.0), &x.min(), &x.max(), &x.argmax());
    engine.eval(five).unwrap();
    assert_eq!(
        (engine.explain(five).unwrap().kernels(), crossings(&engine, 4 * MIB)),
        (2, [1.0, 0.0])
    );
}

#[test]
fn shifted_views_and_a_slice_move_only_what_they_need() {
    let (engine, x) = (staged().build().unwrap(), random(3, (1024, 1024), moderate));
    let lazy = engine.lazy(&x);
    let sum =
        (1..5).fold(lazy.slice(s![..1020, ..]), |sum, k| sum + lazy.slice(s![k..k + 1020, ..]));
    assert_eq!(
        sum.eval().unwrap(),
        (1..5)
            .fold(x.slice(s![..1020, ..]).to_owned(), |sum, k| sum + x.slice(s![k..k + 1020, ..]))
    );
    assert_eq!(crossings(&engine, 4 * MIB), [1.0, 1.0]);

    (lazy.exp() + 1.0).reshape((2, 512 * 1024)).slice(s![1, ..;2]).eval().unwrap();
    assert_eq!(engine.last_run().unwrap().uploaded_bytes, MIB);
}

fn k_means_step<'a>(x: &Lazy<'a, f32, Ix2>, centres: &Lazy<'a, f32, Ix2>) -> Lazy<'a, f32, Ix2> {
    let nearest =
        (centres.powi(2).sum_axis(Axis(1)) - 2.0 * x.dot(centres.t())).argmin_axis(Axis(1));
    x.scatter_add(&nearest, 16) / nearest.bincount(16).cast::<f32>().insert_axis(Axis(1))
}

#[test]
fn values_that_do_not_fit_come_in_slabs_within_the_budget() {
    if !common::in_own_process() {
        return;
    }
    let x = random(4, (65_536, 16), |rng| f32::from(rng.i8(..)));
    let step =
        |engine: &Engine| k_means_step(&engine.lazy(&x), &engine.lazy(x.slice(s![..16, ..])));
    let expected = step(&Engine::new(&ndstream::Device::cpu()).unwrap()).eval().unwrap();

    let (device, most) = (linked(), Arc::new(Mutex::new(0)));
    let (before, watched, seen) = (device.usage().device_bytes, device.clone(), Arc::clone(&most));
    let watch = move |_, _| {
        let mut most = seen.lock().unwrap();
        *most = watched.usage().device_bytes.max(*most);
    };
    let engine = Engine::builder(&device).budget(MIB / 2).on_progress(watch).build().unwrap();
    assert_eq!(step(&engine).eval().unwrap(), expected);
    assert_eq!(crossings(&engine, 4 * MIB), [1.0, 0.0], "{}", step(&engine).explain().unwrap());
    assert!(*most.lock().unwrap() - before <= MIB / 2, "{most:?}");
    assert_eq!(step(&engine).explain().unwrap().spilled_bytes(), 0);
}

#[test]
fn a_scan_carries_on_from_slab_to_slab_and_only_a_reversed_one_spills() {
    let (engine, x) =
        (staged().budget(MIB / 8).build().unwrap(), random(5, 200_000, |rng| rng.i64(-9..10)));
    let (running, plain) =
        (engine.lazy(&x).cumsum(Axis(0)), crate::support::scanned(&x, Axis(0), |a, b| a + b));
    assert_eq!(running.max().eval_scalar().unwrap(), *plain.iter().max().unwrap());
    assert_eq!(
        (crossings(&engine, 1_600_000)[0], running.max().explain().unwrap().spilled_bytes()),
        (1.0, 0)
    );

    let both = &running - running.slice(s![..;-1]);
    assert_eq!(both.eval().unwrap(), &plain - &plain.slice(s![..;-1]));
    assert_eq!(both.explain().unwrap().spilled_bytes(), 1_600_000);
}

#[test]
fn persist_keeps_what_fits_and_streams_the_rest() {
    let x = random(6, (16_384, 64), moderate);
    for (budget, uploads) in [(64 * MIB, 0.0), (32 * MIB / 9, 0.5)] {
        let engine = staged().budget(budget).build().unwrap();
        for (kept, plain) in [(engine.lazy(&x), x.clone()), (engine.lazy(&x).abs(), x.abs())] {
            let kept = kept.persist().unwrap();
            assert_eq!(
                kept.max_axis(Axis(1)).eval().unwrap(),
                plain.fold_axis(Axis(1), f32::MIN, |a, b| a.max(*b))
            );
            assert_eq!(crossings(&engine, 4 * MIB)[0], uploads);
            assert_eq!(
                kept.t().slice(s![..;5, 9..]).eval().unwrap(),
                plain.t().slice(s![..;5, 9..])
            );
        }
    }
}

#[test]
fn a_long_loop_neither_grows_nor_compiles() {
    if !common::in_own_process() {
        return;
    }
    let (engine, x) = (Engine::new(&linked()).unwrap(), random(7, (40, 6), moderate));
    let (x, truth) = (engine.lazy(&x).persist().unwrap(), Array1::range(1.0, 7.0, 1.0));
    let (y, mut w) =
        (x.dot(&truth).persist().unwrap(), engine.zeros::<f32, _>(6).persist().unwrap());
    let mut held = 0;
    for step in 0..10_000 {
        w = (&w - x.t().dot(x.dot(&w) - &y) * (0.002 / (1.0 + step as f32 / 1e4)))
            .persist()
            .unwrap();
        let usage = engine.device().usage().device_bytes;
        held = if step < 5 { usage } else { held };
        assert!(
            step < 5 || (usage == held && engine.last_run().unwrap().compiled == 0),
            "step {step}"
        );
    }
    assert_abs_diff_eq!(w.eval().unwrap(), truth, epsilon = 1e-3);
}

#[test]
fn the_bits_are_the_same_every_time() {
    let (x, labels) = (
        random(8, (6000, 5), |rng| f64::from(moderate(rng)).powi(15)),
        random(9, 6000, |rng| rng.u8(..3)),
    );
    let run = |engine: Engine| {
        let x = engine.lazy(&x);
        engine
            .eval((
                &x.scatter_add(&labels, 3),
                &x.cumsum(Axis(0)),
                &x.var_axis(Axis(0), 0.0),
                &x.t().dot(&x),
                &x.sum(),
            ))
            .unwrap()
    };
    let small = |device| {
        Engine::builder(&device).always_stage(true).chunk_size(20_000).threads(4).build().unwrap()
    };
    let (whole, first, on_cpu) =
        (run(common::engine()), run(small(common::device())), run(small(ndstream::Device::cpu())));
    for seed in 0..4 {
        assert!(
            run(common::engine()) == whole
                && run(small(common::device())) == first
                && run(small(common::shaken(seed))) == on_cpu
        );
    }
}

#[test]
fn the_timeline_and_the_progress_cover_all_passes() {
    let (x, reports) = (random(10, (8192, 64), moderate), Arc::new(Mutex::new(Vec::new())));
    let seen = Arc::clone(&reports);
    let builder = staged().record(true).threads(1).chunk_size(MIB / 4);
    let engine = builder
        .on_progress(move |done, total| seen.lock().unwrap().push((done, total)))
        .build()
        .unwrap();
    z_score(&engine.lazy(&x)).eval().unwrap();

    let reports = reports.lock().unwrap();
    let (done, total) = *reports.last().unwrap();
    assert!(
        done == total
            && total > 2 * x.len()
            && reports.iter().all(|own| own.1 == total)
            && reports.is_sorted(),
        "{reports:?}"
    );
    let timeline = engine.timeline().unwrap();
    let of = |stage: Stage| timeline.spans().iter().filter(move |span| span.stage == stage);
    assert_eq!(
        [Stage::Upload, Stage::Download]
            .map(|stage| of(stage).map(|span| span.bytes).sum::<usize>()),
        [2 * MIB; 2]
    );
    let reduction = of(Stage::Kernel).find(|span| span.name == "reduce").unwrap();
    assert!(of(Stage::Download).all(|span| span.time.start > reduction.time.start));
}

#[test]
fn threads_share_one_budget() {
    let (engine, x) = (staged().budget(MIB).build().unwrap(), random(11, (2500, 64), moderate));
    let (z, expected) = (z_score(&engine.lazy(&x)), plain_z_score(&x));
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                (0..3)
                    .for_each(|_| assert_abs_diff_eq!(z.eval().unwrap(), expected, epsilon = 1e-5))
            });
        }
    });
}

#[test]
fn the_results_of_a_long_recurrence_share_one_kernel() {
    let (engine, [a, b]) = (common::engine(), [1, 2].map(|seed| random(seed, 3000, moderate)));
    let (mut x, mut v, mut lazy_x, mut lazy_v) =
        (a.clone(), b.clone(), engine.lazy(&a), engine.lazy(&b));
    for _ in 0..100 {
        (x, lazy_x) = (&x + &v * 0.01, &lazy_x + &lazy_v * 0.01);
        (v, lazy_v) = (&v - &x * 0.01, &lazy_v - &lazy_x * 0.01);
    }
    assert_eq!(engine.explain((&lazy_x, &lazy_v)).unwrap().kernels(), 1);
    assert_eq!(engine.eval((&lazy_x, &lazy_v)).unwrap(), (x, v));

    // Long kernels that share nothing stay apart.
    let chain = |array| (0..100).fold(engine.lazy(array), |x, _| x * 0.5 + 1.0);
    assert_eq!(engine.explain((&chain(&a), &chain(&b))).unwrap().kernels(), 2);
}

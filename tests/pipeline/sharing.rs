//! Several threads on one engine.

use crate::common;
use crate::layouts::random;
use ndarray::{Array1, array};
use ndstream::{Device, Engine, Error};
use rayon::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier, LazyLock};

#[test]
fn a_static_engine_serves_rayon_and_reductions_keep_their_bits() {
    static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
        Engine::builder(&common::device()).always_stage(true).threads(5).build().unwrap()
    });
    let arrays: Vec<_> =
        (1..9).map(|k| random((k * k * 5, 700)).mapv(|x| f64::from(x).powi(9))).collect();
    let alone: Vec<f64> = arrays.iter().map(|x| ENGINE.sum(x).unwrap()).collect();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(8).build().unwrap();
    pool.install(|| {
        (0..48_u8).into_par_iter().for_each(|job| {
            let (x, rate) = (&arrays[usize::from(job % 8)], f64::from(job));
            assert_eq!(ENGINE.clone().map(x.t(), |x| x * rate).unwrap(), &x.t() * rate);
            assert_eq!(ENGINE.last_run().unwrap().elements_by_device, [x.len()]);
            assert_eq!(ENGINE.sum(x).unwrap(), alone[usize::from(job % 8)]);
        })
    });
}

#[test]
fn jobs_overlap() {
    let (engine, together) = (common::engine(), Barrier::new(4));
    let met = AtomicUsize::new(0);
    let job = || {
        engine.for_each_chunk(&array![1, 2, 3], |_, _| {
            together.wait();
            met.fetch_add(1, Relaxed);
            Ok(())
        })
    };
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| job().unwrap())));
    assert_eq!(met.into_inner(), 4);
}

#[test]
fn jobs_share_one_budget() {
    const BUDGET: usize = 1 << 20;
    let (device, most) = (Device::cpu(), Arc::new(AtomicUsize::new(0)));
    let (watched, seen) = (device.clone(), Arc::clone(&most));
    let watch = move |_, _| {
        let usage = watched.usage();
        seen.fetch_max(usage.device_bytes.max(usage.pinned_bytes), Relaxed);
    };
    let engine = Engine::builder(&device)
        .always_stage(true)
        .budget(BUDGET)
        .on_progress(watch)
        .build()
        .unwrap();
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let engine = &engine;
            scope.spawn(move || {
                for job in 0..6 {
                    let x = Array1::from_elem(100 << ((thread + 5 * job) % 13), thread);
                    assert_eq!(engine.process(&x, 2, job).unwrap(), x * 2 + job);
                }
            });
        }
    });
    assert!((BUDGET / 4..=BUDGET).contains(&most.load(Relaxed)), "{most:?}");
    drop(engine);
    assert_eq!(device.usage(), ndstream::Usage::default());
}

#[test]
fn a_job_inside_another_never_waits_for_it() {
    let x = Array1::<i32>::ones(1024);
    let nested = |engine: Engine| {
        engine.for_each_chunk(&x, |_, _| engine.process(&x, 2, 0).map(|y| assert_eq!(y[9], 2)))
    };
    let builder = || Engine::builder(&common::device()).always_stage(true);
    nested(builder().build().unwrap()).unwrap();
    let error = nested(builder().budget(8192).build().unwrap()).unwrap_err();
    assert!(matches!(error.root_cause(), Error::Invalid { name: "budget", .. }), "{error}");
}

#[test]
fn reports_and_timelines_belong_to_the_thread_that_ran_the_job() {
    let (engine, other) = (common::engine(), common::engine());
    assert!(engine.last_run().is_none());
    engine.recording(true).process(&array![1, 2], 1, 1).unwrap();
    std::thread::scope(|scope| _ = scope.spawn(|| engine.process(&array![1], 1, 1).unwrap()));
    assert_eq!(engine.last_run().unwrap().elements_by_device, [2]);
    assert!(engine.timeline().is_some() && other.last_run().is_none());
    engine.process(&array![1], 1, 1).unwrap();
    assert!(engine.timeline().is_none());
}

#[test]
fn memory_past_the_default_budget_is_given_back() {
    let (device, table) = (Device::cpu(), Array1::<u8>::zeros(150 << 20));
    let engine = Engine::builder(&device).always_stage(true).build().unwrap();
    engine.map((&array![5_u8], ndstream::Table(&table)), |index, table| table.at(index)).unwrap();
    assert!(device.usage().pinned_bytes > table.len());
    engine.process(&array![1], 1, 1).unwrap();
    assert!(device.usage().pinned_bytes < 1 << 20);
}

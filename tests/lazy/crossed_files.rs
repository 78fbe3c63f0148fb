//! Files that are read in another order than they are stored in, and are too large for their caches.
//! `tests/python` counts the bytes that the command reads and writes for such jobs.

use crate::common;
use crate::support::{random, whole};
use ndarray::{Array1, Array3, Axis, Ix1, Ix2, Ix3, Order, s};
use ndstream::{ArrayFile, CpuOptions, Device, Dtype, DynLazy, Engine};
use ndstream::{NewDynFile, NewFile, SaveOptions};
use std::path::Path;

/// The smallest cache holds 8 MiB, and this is 12 MiB.
fn cube() -> Array3<f64> {
    random(1, (100, 122, 130), whole::<f64>)
}

fn small_budget() -> Engine {
    Engine::builder(&common::device()).budget(4 << 20).build().unwrap()
}

fn check_crossed(cube: &Array3<f64>, source: &Path) {
    let (engine, output) = (small_budget(), source.with_file_name("out.npy"));
    let saved = || engine.load::<f64, Ix3>(&output).unwrap().eval().unwrap();
    let x = engine.load::<f64, Ix3>(source).unwrap();
    for order in [[1, 2, 0], [2, 0, 1]] {
        x.permuted_axes(order).slice(s![..;-1, 1.., ..]).save(&output).unwrap();
        assert_eq!(saved(), cube.view().permuted_axes(order).slice(s![..;-1, 1.., ..]));
    }
    let picks = [129, 3, 77, 3, 0];
    assert_eq!(x.select(Axis(2), &picks).eval().unwrap(), cube.select(Axis(2), &picks));
    let difference = x.slice(s![1.., .., ..]) - x.slice(s![..-1, .., ..]);
    assert_eq!(
        difference.eval().unwrap(),
        &cube.slice(s![1.., .., ..]) - &cube.slice(s![..-1, .., ..])
    );

    // A closure is a job of its own, and no part of an evaluation.
    let mut columns = NewFile::<f64, Ix3>::create(&output, cube.raw_dim(), Order::F).unwrap();
    let view = ArrayFile::open(source).unwrap().view::<f64, Ix3>().unwrap();
    engine.map_into(&view, &mut columns, |x| x + 1.0).unwrap();
    columns.commit().unwrap();
    assert_eq!(saved(), cube + 1.0);
}

#[test]
fn a_file_without_chunks() {
    let (cube, folder) = (cube(), tempfile::tempdir().unwrap());
    common::engine().lazy(&cube).save(folder.path().join("x.npy")).unwrap();
    check_crossed(&cube, &folder.path().join("x.npy"));
}

#[cfg(feature = "zarr")]
#[test]
fn frames_and_time_series() {
    let (cube, folder) = (cube(), tempfile::tempdir().unwrap());
    for chunks in [[1, 122, 130], [100, 7, 9], [33, 50, 41]] {
        let source = folder.path().join("x.zarr");
        common::engine()
            .lazy(&cube)
            .save_with(&source, &SaveOptions::new().chunks(chunks))
            .unwrap();
        assert_eq!(ArrayFile::open(&source).unwrap().chunks(), Some(&chunks[..]));
        check_crossed(&cube, &source);
    }
}

#[cfg(feature = "zarr")]
#[test]
fn a_cube_that_fits_on_the_device_gets_other_chunks_without_a_temporary_file() {
    let (cube, folder) = (random(3, (144, 180, 180), whole::<f64>), tempfile::tempdir().unwrap());
    let engine = Engine::builder(&common::device()).budget(64 << 20).build().unwrap();
    let [frames, series] = ["x.zarr", "y.zarr"].map(|name| folder.path().join(name));
    engine.lazy(&cube).save_with(&frames, &SaveOptions::new().chunks([1, 180, 180])).unwrap();
    let (x, options) =
        (engine.load_untyped(&frames).unwrap(), SaveOptions::new().chunks([144, 9, 9]));
    let plan = x.explain_into(&NewDynFile::create_for(&x, &series, &options).unwrap()).unwrap();
    assert_eq!((plan.file_bytes(), plan.temporary_bytes_written()), (8 * cube.len(), 0), "{plan}");
    x.save_with(&series, &options).unwrap();
    assert_eq!(engine.load::<f64, Ix3>(&series).unwrap().eval().unwrap(), cube);
}

#[test]
fn results_that_arrive_a_few_columns_at_a_time() {
    let (cube, folder) = (random(2, (2000, 7, 11), whole::<f64>), tempfile::tempdir().unwrap());
    let engine = Engine::builder(&common::device()).budget(512 << 10).build().unwrap();
    let mut expected: Array3<f64> = cube.clone();
    for mut lane in expected.lanes_mut(Axis(0)) {
        let mut sorted = lane.to_vec();
        sorted.sort_by(f64::total_cmp);
        lane.assign(&Array1::from(sorted));
    }
    let sorted = engine.lazy(&cube).sort(Axis(0));
    let sorted: &DynLazy<'_> = sorted.as_ref();
    let check = |mut file: NewDynFile, path: &Path, waiting_rows: usize| {
        let waiting = sorted.explain_into(&file).unwrap().spilled_bytes();
        assert_eq!(waiting, waiting_rows * 2000 * 11 * 8);
        sorted.eval_into(&mut file).unwrap();
        file.commit().unwrap();
        assert_eq!(engine.load::<f64, Ix3>(path).unwrap().eval().unwrap(), expected);
    };
    let path = folder.path().join("x.npy");
    // The short runs of so small an array are put together in memory.
    check(NewDynFile::create(&path, Dtype::F64, cube.raw_dim(), Order::C).unwrap(), &path, 0);
    // Parts of chunks wait in a file. In chunks of three rows, the last of the seven fills its chunks at once.
    #[cfg(feature = "zarr")]
    for (chunks, waiting_rows) in [([2000, 7, 11], 7), ([300, 7, 11], 7), ([700, 3, 10], 6)] {
        let (path, options) = (folder.path().join("x.zarr"), SaveOptions::new().chunks(chunks));
        check(NewDynFile::create_for(sorted, &path, &options).unwrap(), &path, waiting_rows);
    }
}

#[test]
fn explain_gives_the_bytes_that_are_read_and_reordered() {
    let (engine, folder) = (small_budget(), tempfile::tempdir().unwrap());
    let [source, output] = ["x.npy", "y.npy"].map(|name| folder.path().join(name));
    engine.full((100, 128, 128), 1.0).save(&source).unwrap();
    let (x, bytes) = (engine.load_untyped(&source).unwrap(), 100 << 17);
    let figures = |array: &DynLazy<'_>| {
        let file = NewDynFile::create_for(array, &output, &SaveOptions::new()).unwrap();
        let plan = array.explain_into(&file).unwrap();
        assert_eq!(plan.temporary_bytes_written(), plan.spilled_bytes());
        assert_eq!(plan.temporary_bytes_read(), plan.spilled_bytes());
        (plan.file_bytes(), plan.spilled_bytes())
    };
    assert_eq!(figures(&x), (bytes, 0));
    assert_eq!(figures(&x.permuted_axes([1, 2, 0])), (bytes, bytes));
    assert_eq!(figures(&(&x - x.mean())), (2 * bytes, 0));
}

#[test]
fn a_large_broadcast_plane_is_read_once() {
    let (cube, folder) = (random(4, (70, 150, 130), whole::<f64>), tempfile::tempdir().unwrap());
    let plane = random(5, (150, 130), whole::<f64>);
    let [x, y] = ["x.npy", "y.npy"].map(|name| folder.path().join(name));
    common::engine().lazy(&cube).save(&x).unwrap();
    common::engine().lazy(&plane).save(&y).unwrap();
    let engine = Engine::builder(&common::device()).budget(512 << 10).build().unwrap();
    let (x, y) = (engine.load::<f64, Ix3>(x).unwrap(), engine.load::<f64, Ix2>(y).unwrap());
    let (difference, expected) = (&x - &y, &cube - &plane);
    assert_eq!(difference.explain().unwrap().file_bytes(), (cube.len() + plane.len()) * 8);
    assert_eq!(difference.eval().unwrap(), expected);

    // Bands cut through the lanes of these folds.
    assert_eq!(difference.sum_axis(Axis(1)).eval().unwrap(), expected.sum_axis(Axis(1)));
    let mut running = expected.clone();
    running.accumulate_axis_inplace(Axis(1), |before, sum| *sum += before);
    assert_eq!(difference.cumsum(Axis(1)).eval().unwrap(), running);
}

#[cfg(feature = "zarr")]
#[test]
fn explain_plans_the_jobs_of_a_users_kernel_and_of_each_side_of_a_concatenation() {
    let (engine, folder) = (common::engine(), tempfile::tempdir().unwrap());
    let [source, output] = ["x.zarr", "y.zarr"].map(|name| folder.path().join(name));
    let options = SaveOptions::new().chunks([128, 256]);
    engine.full((512, 256), 1.0_f32).save_with(&source, &options).unwrap();
    let x = engine.load::<f32, Ix2>(&source).unwrap();
    let processed = engine.lazy_run(ndstream::kernels::process(), (&x, 2.0, 1.0));
    for lazy in [processed, ndstream::concatenate(Axis(0), [&x, &x]).unwrap()] {
        let untyped = lazy.into_untyped();
        let plan = untyped
            .explain_into(&NewDynFile::create_for(&untyped, &output, &options).unwrap())
            .unwrap();
        assert_eq!((plan.file_bytes(), plan.temporary_bytes_written()), (512 * 256 * 4, 0));
        assert!(!plan.to_string().contains("about"), "{plan}");
    }
}

#[cfg(feature = "zarr")]
#[test]
fn explain_counts_padding_but_no_wait_for_whole_chunks() {
    // A small budget has room for a whole chunk in only a few slots. A GPU or many threads would have more slots than that.
    let small = Engine::builder(&Device::cpu()).threads(2).budget(4 << 20).build().unwrap();
    for engine in [small, common::engine()] {
        let folder = tempfile::tempdir().unwrap();
        let [source, output] = ["x.zarr", "y.zarr"].map(|name| folder.path().join(name));
        let options = SaveOptions::new().chunks([256, 256]);
        engine.full((300, 600), 1.0).save_with(&source, &options).unwrap();
        let x = engine.load_untyped(&source).unwrap();
        let plan = x.explain_into(&NewDynFile::create_for(&x, &output, &options).unwrap()).unwrap();
        assert_eq!((plan.file_bytes(), plan.temporary_bytes_written()), (512 * 768 * 8, 0));
    }
}

#[cfg(feature = "zarr")]
#[test]
fn picking_half_of_the_frames_leaves_the_others_unread() {
    let (cube, folder) = (random(6, (40, 30, 50), whole::<f64>), tempfile::tempdir().unwrap());
    let (engine, path) = (common::engine(), folder.path().join("x.zarr"));
    engine.lazy(&cube).save_with(&path, &SaveOptions::new().chunks([1, 30, 50])).unwrap();
    let picks = Vec::from_iter((0..20_usize).map(|k| k * 7 % 40));
    let picked = engine.load::<f64, Ix3>(&path).unwrap().select(Axis(0), &picks);
    assert!(picked.explain().unwrap().file_bytes() <= cube.len() * 8 / 2);
    assert_eq!(picked.eval().unwrap(), cube.select(Axis(0), &picks));
}

#[test]
fn scattered_picks_go_over_a_file_once() {
    let (cube, folder) = (cube(), tempfile::tempdir().unwrap());
    let (line, path) = (cube.flatten(), folder.path().join("x.npy"));
    common::engine().lazy(&line).save(&path).unwrap();
    let engine = Engine::builder(&common::device()).budget(512 << 10).build().unwrap();
    let (x, mut random) = (engine.load::<f64, Ix1>(&path).unwrap(), fastrand::Rng::with_seed(3));
    let mut picks = Vec::from_iter((0..200_000).map(|_| random.usize(..line.len())));
    let doubled = x.select(Axis(0), &picks) * 2.0;
    assert_eq!(doubled.explain().unwrap().file_bytes(), line.len() * 8);
    assert_eq!(doubled.eval().unwrap(), line.select(Axis(0), &picks) * 2.0);

    picks[150_000] = line.len();
    assert!(x.select(Axis(0), &picks).eval().is_err());
}

/// The host reads indices and keys that the device has made, so a missing wait would give wrong rows here.
#[test]
fn picks_and_merges_wait_for_a_device_that_delays_work() {
    let (line, folder) =
        (random(4, 1_100_000, |rng| rng.i64(0..50_000)), tempfile::tempdir().unwrap());
    let (path, short) = (folder.path().join("x.npy"), line.slice(s![..60_000]));
    common::engine().lazy(&line).save(&path).unwrap();
    let mut order = Vec::from_iter(0..short.len() as i64);
    order.sort_by_key(|&k| short[k as usize]);
    for seed in 1..3 {
        let options = CpuOptions::new().seed(seed).simulate_link(1e12, 2).zero_copy(seed == 1);
        let builder = Engine::builder(&Device::cpu_with(options).unwrap());
        let engine = builder.always_stage(seed == 2).budget(512 << 10).build().unwrap();
        let x = engine.load::<i64, Ix1>(&path).unwrap();
        let picked = x.select(Axis(0), engine.lazy(&short) * 22).eval().unwrap();
        assert_eq!(picked, short.mapv(|k| line[k as usize * 22]));
        assert_eq!(x.slice(s![..60_000]).argsort(Axis(0)).eval().unwrap().to_vec(), order);
    }
}

#[test]
fn a_large_mask_of_a_file_waits_in_a_file_too() {
    let (engine, folder) = (small_budget(), tempfile::tempdir().unwrap());
    let (mut mask, path) = (Array1::from_elem(9 << 20, false), folder.path().join("x.npy"));
    (mask[5], mask[9_000_000]) = (true, true);
    common::engine().lazy(&mask).save(&path).unwrap();
    let positions = engine.load_untyped(&path).unwrap().flatnonzero();
    assert!(positions.explain().unwrap().file_bytes() > 0);
    assert_eq!(
        positions.into_typed::<i64, Ix1>().unwrap().eval().unwrap().to_vec(),
        [5, 9_000_000]
    );
}

#[test]
fn a_product_of_files_is_cut_along_its_inner_axis_too() {
    let (folder, shape) = (tempfile::tempdir().unwrap(), (512, 4096));
    let engine = Engine::builder(&common::device()).budget(1 << 20).build().unwrap();
    engine.full(shape, 1.0_f32).save(folder.path().join("x.npy")).unwrap();
    let x = engine.load::<f32, Ix2>(folder.path().join("x.npy")).unwrap();
    let plan = x.dot(&x.t()).explain().unwrap();
    // Slabs with whole rows would read the file 64 times.
    assert!(plan.file_bytes() + plan.temporary_bytes_read() <= 8 * (8 << 20), "{plan}");
}

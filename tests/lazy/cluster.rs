//! Evaluations across MPI ranks. Each test starts itself again under `mpirun`.

use crate::common;
use crate::files::{any_engine, loaded, names_in};
use crate::support::{moderate, random, scanned, staged};
use crate::twins::{SMALL, inputs, program, seeds};
use approx::assert_relative_eq;
use fastrand::Rng;
use ndarray::{Array1, Array2, Axis, IxDyn, Slice, array, s};
use ndstream::mpi::traits::Communicator;
use ndstream::{Cluster, DeviceChoice, Edge, Engine, Error, Stencil, Table, mpi};
use std::ops::Range;
use std::path::{Path, PathBuf};

const FOLDER: &str = "NDSTREAM_TEST_SHARED_FOLDER";

/// Runs `test` on each rank of 1, 3 and 4, or of 2 on a GPU, with their number and a folder that they share.
fn on_ranks(test: impl Fn(&Cluster, usize, &Path)) {
    if let Some(folder) = std::env::var_os(FOLDER).map(PathBuf::from) {
        let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).unwrap();
        let cluster = Cluster::new(&universe.world());
        return test(&cluster, universe.world().size() as usize, &folder);
    }
    let name = std::thread::current().name().unwrap().to_owned();
    for &ranks in if common::device().info().is_gpu() { &[2][..] } else { &[1, 3, 4] } {
        let (scratch, program) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
        let shared = tempfile::tempdir_in(&scratch).unwrap();
        let mut command = common::mpirun(ranks, scratch.path());
        command.arg(program).args([&name, "--exact", "--nocapture"]).env(FOLDER, shared.path());
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|own| String::from_utf8_lossy(own));
        assert!(
            output.status.success() && stdout.contains("1 passed"),
            "{ranks} ranks: {stdout}\n{stderr}"
        );
    }
}

/// A rank's share of `len` rows. Shares are uneven, and often empty.
fn any_slab(rng: &mut Rng, len: usize, rank: usize, ranks: usize) -> Range<usize> {
    let mut cuts: Vec<usize> = (1..ranks).map(|_| rng.usize(..=len)).chain([0, len]).collect();
    cuts.sort();
    cuts[rank]..cuts[rank + 1]
}

#[test]
fn random_programs_give_the_result_of_one_process() {
    on_ranks(|cluster, ranks, folder| {
        for seed in seeds(60_000, 60) {
            let mut rng = Rng::with_seed(seed);
            let (engine, arrays) = (any_engine(&mut rng), inputs(&mut rng, SMALL));
            let lazies = arrays.each_ref().map(|array| {
                let rows = any_slab(&mut rng, array.len_of(Axis(0)), cluster.rank(), ranks);
                match rng.u8(..4) {
                    0 => engine.lazy(array),
                    1 => {
                        cluster.save(&engine.lazy(array), folder.join("in.npy")).unwrap();
                        engine.load::<f64, IxDyn>(folder.join("in.npy")).unwrap()
                    }
                    _ => cluster.lazy(&engine, array.slice_axis(Axis(0), Slice::from(rows))),
                }
            });
            let ([last, other], story) = program(&mut rng, lazies, &arrays, false);
            let story = format!("seed {seed}: {story}");
            let both = cluster.eval((&last.lazy, &other.lazy));
            let (first, second) = both.unwrap_or_else(|error| panic!("{story}\n{error}"));
            last.assert_is(&first, &story);
            other.assert_is(&second, &story);

            let path = folder.join(if cfg!(feature = "zarr") && rng.bool() {
                "out.zarr"
            } else {
                "out.npy"
            });
            cluster.save(&last.lazy, &path).unwrap_or_else(|error| panic!("{story}\n{error}"));
            last.assert_is(&loaded(&path), &story);
        }
    });
}

#[test]
fn a_npy_file_of_many_blocks_has_the_rows_of_every_rank() {
    on_ranks(|cluster, ranks, folder| {
        let (all, path) = (random(4, IxDyn(&[1501, 1001]), Rng::f64), folder.join("x.npy"));
        let rows = any_slab(&mut Rng::with_seed(5), 1501, cluster.rank(), ranks);
        let x = cluster.lazy(&common::engine(), all.slice_axis(Axis(0), Slice::from(rows)));
        cluster.save(&x, &path).unwrap();
        assert!(loaded(&path) == all);
    });
}

#[test]
fn floats_agree_within_rounding_and_each_rank_gets_its_own_rows() {
    on_ranks(|cluster, ranks, _| {
        let engine =
            Engine::new(&cluster.device(DeviceChoice::from_env().unwrap()).unwrap()).unwrap();
        let all = random(1, (5000, 9), |rng| 1e6 + f64::from(moderate(rng)));
        let rows = any_slab(&mut Rng::with_seed(2), 5000, cluster.rank(), ranks);
        let x = cluster.lazy(&engine, all.slice(s![rows.clone(), ..]));
        let z = (&x - x.mean_axis(Axis(0))) / x.std_axis(Axis(0), 1.0);
        let expected = (&all - all.mean_axis(Axis(0)).unwrap()) / all.std_axis(Axis(0), 1.0);
        assert_relative_eq!(
            cluster.eval_slab(&z).unwrap(),
            expected.slice(s![rows, ..]),
            epsilon = 1e-7
        );

        let mean = engine.uniform::<f32, _>(100_000, 3).mean();
        assert_relative_eq!(cluster.eval(&mean).unwrap()[()], mean.eval_scalar().unwrap());
    });
}

#[test]
fn the_bytes_sent_do_not_grow_with_the_slab() {
    on_ranks(|cluster, _, _| {
        let engine = common::engine();
        let sent = |rows: usize| {
            let (slab, before) = (Array2::<f32>::ones((rows, 8)), cluster.sent_bytes());
            let x = cluster.lazy(&engine, &slab);
            let next = engine.lazy_map(Stencil(&x, Edge::Nearest), |u| u.along(Axis(0), 1));
            let results =
                (x.var_axis(Axis(0), 0.0), x.t().dot(&x), x.cumsum(Axis(0)).max(), next.sum());
            assert_eq!(cluster.eval(&results).unwrap().2[()], x.shape().unwrap()[0] as f32);
            assert_eq!(cluster.eval_slab(&(next + x.cumsum(Axis(0)))).unwrap().nrows(), rows);
            cluster.sent_bytes() - before
        };
        assert_eq!(sent(10), sent(10_000));
    });
}

#[test]
fn an_error_on_one_rank_reaches_all_and_leaves_no_output() {
    on_ranks(|cluster, ranks, folder| {
        let (engine, is_last) = (common::engine(), cluster.rank() == ranks - 1);
        let labels = array![0, i64::from(is_last) * 7];
        let (labels, table) = (cluster.lazy(&engine, &labels), array![1.0, 2.0]);
        let picked = engine.lazy(&table).select(Axis(0), &labels);
        let names =
            if cfg!(feature = "zarr") { &["out.npy", "out.zarr"][..] } else { &["out.npy"] };
        let saved = names.iter().map(|name| cluster.save(&picked, folder.join(name)));
        for result in saved.chain([cluster.eval(labels.bincount(2)).map(drop)]) {
            let Err(Error::OnRank { rank, problem, .. }) = result else { panic!("{result:?}") };
            assert!(rank == ranks - 1 && problem.contains("the index 7"), "rank {rank}: {problem}");
        }
        assert_eq!(names_in(folder), [""; 0]);

        let refusal = |result: ndstream::Result<()>| result.unwrap_err().to_string();
        assert!(refusal(cluster.save(&labels, folder.join("x.npz"))).contains("use .npy or .zarr"));
        assert!(
            refusal(cluster.agree(if is_last { Err("my own") } else { Ok(()) }))
                .ends_with(": my own")
        );
        if ranks > 1 {
            let own = Array1::<f32>::ones(3 + usize::from(is_last));
            assert!(
                refusal(cluster.eval(engine.lazy(&own).sum()).map(drop))
                    .contains("same expression")
            );
            let slab = own.view().insert_axis(Axis(0));
            assert!(
                refusal(cluster.eval(cluster.lazy(&engine, slab)).map(drop))
                    .contains("first length")
            );
            assert!(refusal(labels.eval().map(drop)).contains("through their `Cluster`"));
        }
    });
}

#[test]
fn joined_slabs_are_read_further_than_the_budget_holds() {
    on_ranks(|cluster, ranks, _| {
        let engine = staged().budget(32 << 10).build().unwrap();
        let all = random(1, 20_000, |rng| rng.i64(0..20_000));
        let rows = any_slab(&mut Rng::with_seed(2), 20_000, cluster.rank(), ranks);
        let x = cluster.lazy(&engine, all.slice(s![rows]));
        let inputs = (Stencil(&x, Edge::Nearest), Table(&x));
        let found = engine.lazy_map(inputs, |u, table| table.at(u.at([7000])));
        let expected = Array1::from_shape_fn(20_000, |k| all[all[19_999.min(k + 7000)] as usize]);
        assert_eq!(cluster.eval(&found).unwrap(), expected);
    });
}

#[test]
fn lengths_that_depend_on_joined_slabs_are_found_together() {
    on_ranks(|cluster, ranks, _| {
        let engine = staged().budget(256 << 10).build().unwrap();
        let all = random(1, 3000, |rng| rng.i64(0..50));
        let rows = any_slab(&mut Rng::with_seed(3), 3000, cluster.rank(), ranks);
        let (joined, whole) = (cluster.lazy(&engine, all.slice(s![rows])), engine.lazy(&all));
        let [found, expected] = [joined, whole].map(|x| {
            let unique = x.unique_all();
            [
                x.masked(x.gt(x.sum() / 3000)),
                (&x % 7).flatnonzero(),
                x.repeat_each(Axis(0), &x % 3),
                x.with_mask(x.gt(9), x.masked(x.gt(9)).sort(Axis(0))),
                unique.values,
                unique.counts,
                unique.first_indices,
                unique.inverse,
            ]
        });
        for (found, expected) in found.iter().zip(&expected) {
            assert_eq!(cluster.eval(found).unwrap(), expected.eval().unwrap());
        }
    });
}

#[test]
fn a_scan_across_ranks_has_more_lanes_than_the_budget_holds() {
    on_ranks(|cluster, _, _| {
        let engine = staged().budget(16 << 10).build().unwrap();
        let all = random(1, (11, 1500), |rng| rng.i64(-9..10));
        let expected = scanned(&all, Axis(0), |a, b| a + b);
        assert_eq!(cluster.eval(engine.lazy(&all).cumsum(Axis(0))).unwrap(), expected);
    });
}

#[test]
fn users_kernels_work_on_each_ranks_rows() {
    use crate::user_kernels::{plain_cross, plain_sorted_rows, sorted_rows};
    on_ranks(|cluster, ranks, _| {
        let (engine, mut rng) = (staged().build().unwrap(), Rng::with_seed(3));
        let (x, u) = (random(1, (60, 9), moderate), random(2, (30, 5, 4), |rng| rng.i32(-9..10)));
        let rows = any_slab(&mut rng, 60, cluster.rank(), ranks);
        let sorted = sorted_rows(&cluster.lazy(&engine, x.slice(s![rows.clone(), ..])), 9);
        assert_eq!(cluster.eval_slab(&sorted).unwrap(), plain_sorted_rows(&x).slice(s![rows, ..]));
        let peaks = plain_sorted_rows(&x).fold_axis(Axis(0), f32::MIN, |a, b| a.max(*b));
        assert_eq!(cluster.eval(sorted.max_axis(Axis(0))).unwrap(), peaks);

        let slab = cluster
            .lazy(&engine, u.slice(s![any_slab(&mut rng, 30, cluster.rank(), ranks), .., ..]));
        for edge in [Edge::Reflect, Edge::Wrap] {
            let crossed = engine.lazy_run(test_kernels::CROSS, (Stencil(&slab, edge), 1));
            assert_eq!(cluster.eval(&crossed).unwrap(), plain_cross(&u, edge));
        }
    });
}

#[test]
fn a_tall_matrix_is_factorised_where_its_rows_are() {
    on_ranks(|cluster, ranks, _| {
        let (engine, all) = (common::engine(), random(1, (30_000, 6), crate::linalg::centred));
        let rows = 30_000 / ranks * cluster.rank()..30_000 / ranks * (cluster.rank() + 1);
        let (joined, whole) =
            (cluster.lazy(&engine, all.slice(s![rows.clone(), ..])), engine.lazy(&all));
        let (before, (q, r)) = (cluster.sent_bytes(), engine.eval(whole.qr()).unwrap());
        assert_relative_eq!(cluster.eval(joined.qr().1).unwrap(), r, epsilon = 1e-12);
        assert_relative_eq!(
            cluster.eval_slab(&joined.qr().0).unwrap(),
            q.slice(s![rows, ..]),
            epsilon = 1e-14
        );
        assert!(
            cluster.sent_bytes() - before < all.len() as u64,
            "{}",
            cluster.sent_bytes() - before
        );

        let uneven = any_slab(&mut Rng::with_seed(2), 30_000, cluster.rank(), ranks);
        let joined = cluster.lazy(&engine, all.slice(s![uneven, ..]));
        assert_relative_eq!(cluster.eval(joined.qr().1).unwrap(), r, epsilon = 1e-12);
        if cfg!(feature = "linalg") {
            let [found, expected] = [&joined, &whole]
                .map(|x| x.slice(s![.., 1..]).lstsq(x.slice(s![.., 0]), None).solution);
            assert_relative_eq!(
                cluster.eval(found).unwrap(),
                expected.eval().unwrap(),
                epsilon = 1e-14
            );
        }
        let [found, expected] = [&joined, &whole].map(|x| x.rfft(Axis(1)).norm().max_axis(Axis(0)));
        assert_eq!(cluster.eval(found).unwrap(), expected.eval().unwrap());
    });
}

#[test]
fn slabs_may_differ_in_their_layout_for_a_variance_and_a_gather() {
    on_ranks(|cluster, ranks, _| {
        let engine =
            Engine::new(&cluster.device(DeviceChoice::from_env().unwrap()).unwrap()).unwrap();
        let (all, rank) = (random(3, (12 * ranks, 9), moderate), cluster.rank());
        let mut slab = all.slice(s![12 * rank..12 * (rank + 1), ..]).to_owned();
        if rank == 0 {
            slab = crate::support::column_major(&slab);
        }
        let x = cluster.lazy(&engine, &slab);
        for axis in [Axis(0), Axis(1)] {
            let found = cluster.eval(&x.var_axis(axis, 0.0)).unwrap();
            assert_relative_eq!(found, all.var_axis(axis, 0.0), max_relative = 1e-5);
            let picks = Vec::from_iter((0..60).map(|k| k * 5 % 9));
            assert_eq!(cluster.eval(&x.select(axis, &picks)).unwrap(), all.select(axis, &picks));
        }
    });
}

#[test]
fn ranks_may_differ_in_their_devices_and_budgets() {
    on_ranks(|cluster, _, _| {
        let engine = match cluster.rank() {
            0 => common::engine(),
            _ => Engine::builder(&ndstream::Device::cpu()).budget(1 << 30).build().unwrap(),
        };
        let (x, groups) = (random(1, 40_000, crate::support::whole::<f64>), 100_000);
        let labels = random(2, x.len(), |rng| rng.usize(..groups)).to_vec();
        let (lazy, table) = (engine.lazy(&x), x.to_shape((10_000, 4)).unwrap());
        let gram = lazy.reshape((10_000, 4)).t().dot(&table);
        let (sums, rolling, gram) = cluster
            .eval((&lazy.scatter_add(&labels, groups), &lazy.rolling_sum(Axis(0), 20), &gram))
            .unwrap();
        let mut expected = Array1::<f64>::zeros(groups);
        labels.iter().zip(&x).for_each(|(&label, x)| expected[label] += x);
        assert_eq!(sums, expected);
        assert!(rolling.iter().copied().eq(x.windows(20).into_iter().map(|window| window.sum())));
        assert_eq!(gram, table.t().dot(&table));
    });
}

//! Single operations that sort, filter, group, roll and join.

use crate::closures::require;
use crate::measure::{Bench, Outcome, median_of};
use crate::race::{Rival, race};
use crate::{link, python};
use ndarray::{Array1, Axis, Ix1, s};
use ndstream::{CsrMatrix, Device, Edge, Engine, Lazy, concatenate};
use rayon::slice::ParallelSliceMut;
use std::time::Duration;

pub const LEN: usize = 1 << 27;
const FIRST: Axis = Axis(0);
const SECOND: Axis = Axis(1);

/// Notes the time of evaluating `$lazies` on the device. They are built anew for each run, so that counts too.
macro_rules! time {
    ($bench:ident, $engine:ident, $name:expr, $lazies:expr) => {
        let run = || -> ndstream::Result<()> { $engine.eval_on_device($lazies).map(drop) };
        $bench.note($name, LEN, median_of(5, Duration::from_millis(10), run)?);
    };
}
pub(crate) use time;

/// The inputs and the results are on the device.
pub fn on_gpu(bench: &mut Bench) -> Outcome {
    let engine: Engine = Engine::new(&bench.device)?;
    let x: Lazy<'_, f32, Ix1> = engine.normal(LEN, 1).persist()?;
    let (half, matrix) =
        (x.slice(s![..LEN / 2]), |columns: usize| x.reshape((LEN / columns, columns)));
    let below = |limit: usize, seed: u64| {
        (engine.uniform::<f64, _>(LEN / 2, seed) * limit as f64).cast::<i32>()
    };

    let sorted: Lazy<'_, f32, Ix1> = x.sort(FIRST).persist()?;
    let is_sorted =
        sorted.diff(1, FIRST).ge(0.0).all() & x.select(FIRST, x.argsort(FIRST)).eq(&sorted).all();
    let middle = sorted.slice(s![LEN / 2 - 1..=LEN / 2]).mean();
    require((is_sorted & x.median().eq(middle)).eval_scalar()?, "a sort")?;
    drop(sorted);
    time!(bench, engine, "sort", x.sort(FIRST));
    time!(bench, engine, "argsort", x.argsort(FIRST));
    time!(bench, engine, "sort of rows", matrix(1024).sort(SECOND));
    time!(bench, engine, "largest 10", matrix(LEN / 1024).largest(SECOND, 10));
    time!(bench, engine, "median", x.median());
    time!(bench, engine, "median of columns", matrix(128).median_axis(FIRST));
    let labels: Lazy<'_, i32, Ix1> = below(1 << 20, 2).persist()?;
    time!(bench, engine, "unique", labels.unique_counts());
    require(x.masked(x.gt(0.0)).min().eval_scalar()? > 0.0, "a filter")?;
    time!(bench, engine, "positive elements", x.masked(x.gt(0.0)));

    for groups in [1000, 100_000, 1 << 20] {
        for (suffix, labels) in
            [("", below(groups, 3)), (", half equal", below(groups, 3) * below(2, 4))]
        {
            let labels: Lazy<'_, i32, Ix1> = labels.persist()?;
            require(
                (half.scatter_add(&labels, groups).sum() - half.sum()).abs().eval_scalar()? < 0.1,
                "sums by group",
            )?;
            time!(
                bench,
                engine,
                &format!("sums in {groups} groups{suffix}"),
                half.scatter_add(&labels, groups)
            );
        }
    }

    time!(bench, engine, "rolling maximum", half.rolling_max(FIRST, 1000));
    let bell: Lazy<'_, f32, Ix1> = (engine.range(-20.0, 21.0, 1.0).powi(2) / -50.0_f32).exp();
    let weights: Lazy<'_, f32, Ix1> = (&bell / bell.sum()).persist()?;
    let blurred =
        |axis: Axis, image: Lazy<'static, f32, _>| image.correlate(axis, &weights, Edge::Reflect);
    time!(
        bench,
        engine,
        "Gaussian blur",
        blurred(SECOND, blurred(FIRST, half.reshape((8192, 8192))))
    );

    let rows: usize = LEN / 64;
    let columns: Array1<i32> =
        Array1::from_shape_fn(16 * rows, |k: usize| ((k / 16 + k % 16 * 100) % rows) as i32);
    let starts: Lazy<'_, i64, Ix1> = engine.range(0, 16 * rows as i64 + 1, 16);
    let sparse: CsrMatrix<f32> =
        CsrMatrix::new(&engine, (rows, rows), starts, &columns, x.slice(s![..16 * rows]))?;
    time!(bench, engine, "sparse product", sparse.dot(x.slice(s![..rows])));

    time!(bench, engine, "copy on the device", &x);
    time!(bench, engine, "concatenate", concatenate(FIRST, [&half, &x.slice(s![LEN / 2..])])?);
    time!(bench, engine, "pad", matrix(8192).pad(&[[1, 1], [1, 1]], Edge::Constant(0.0)));
    time!(bench, engine, "roll", x.roll(FIRST, 1001));
    Ok(())
}

/// The inputs and the results are ordinary arrays on the host.
pub fn from_host(bench: &mut Bench) -> Outcome {
    let engine: Engine = Engine::new(&bench.device)?;
    let values: Array1<f32> = engine.normal(LEN, 1).eval()?;
    let labels: Array1<i32> =
        (engine.uniform::<f64, _>(LEN / 2, 3) * 1000.0).cast::<i32>().eval()?;
    let x: Lazy<'_, f32, Ix1> = engine.lazy(&values);
    let (half, matrix) =
        (x.slice(s![..LEN / 2]), |columns: usize| x.reshape((LEN / columns, columns)));
    macro_rules! time_from_host {
        ($name:expr, $lazy:expr, $bytes_up:expr, $directions_overlap:expr) => {
            let mut result = $lazy.eval()?;
            let bytes: [usize; 2] =
                [$bytes_up, size_of_val(result.as_slice_memory_order().ok_or("gaps")?)];
            let link = link::bare(bench, &format!("{} link", $name), bytes, $directions_overlap)?;
            let ours =
                Rival::new(format!("{} from host", $name), || Ok($lazy.eval_into(&mut result)?));
            race(bench, LEN, [ours, link])?;
            if let Some((link, device)) =
                bench.best(&format!("{} link", $name), LEN).zip(bench.best($name, LEN))
            {
                bench.note(&format!("{} 1.25 link + device", $name), LEN, 1.25 * link + device);
            }
        };
    }
    time_from_host!("sort", x.sort(FIRST), 4 * LEN, false);
    time_from_host!("sort of rows", matrix(1024).sort(SECOND), 4 * LEN, true);
    time_from_host!("largest 10", matrix(LEN / 1024).largest(SECOND, 10).0, 4 * LEN, false);
    time_from_host!("median", x.median(), 4 * LEN, false);
    time_from_host!("positive elements", x.masked(x.gt(0.0)), 4 * LEN, false);
    time_from_host!("sums in 1000 groups", half.scatter_add(&labels, 1000), 4 * LEN, false);
    time_from_host!("rolling maximum", half.rolling_max(FIRST, 1000), 2 * LEN, true);
    time_from_host!("roll", x.roll(FIRST, 1001), 4 * LEN, true);
    Ok(())
}

pub fn peers(bench: &mut Bench) -> Outcome {
    python::script(
        bench,
        concat!(include_str!("../peers/on_device.py"), include_str!("../peers/operations.py")),
    )
}

/// The CPU device's sort, beside the quickest of rayon's. Both leave their input as it is.
pub fn on_cpu(bench: &mut Bench) -> Outcome {
    const SORTED: usize = LEN / 8;
    let engine: Engine = Engine::new(&Device::cpu())?;
    let values: Array1<f32> = engine.normal(SORTED, 1).eval()?;
    let (mut ours, mut theirs): (Array1<f32>, Vec<f32>) =
        (Array1::zeros(SORTED), vec![0.0; SORTED]);
    let time: f64 =
        median_of(3, Duration::ZERO, || engine.lazy(&values).sort(FIRST).eval_into(&mut ours))?;
    bench.note("sort on the CPU device", SORTED, time);
    for (name, is_stable) in [("stable", true), ("unstable", false)] {
        let sort = || -> Outcome {
            theirs.copy_from_slice(values.as_slice().ok_or("gaps")?);
            match is_stable {
                true => theirs.par_sort_by(f32::total_cmp),
                false => theirs.par_sort_unstable_by(f32::total_cmp),
            }
            Ok(())
        };
        bench.note(
            &format!("sort with rayon: {name}"),
            SORTED,
            median_of(3, Duration::ZERO, sort)?,
        );
    }
    require(ours.as_slice() == Some(&theirs[..]), "a sort on the CPU device")
}

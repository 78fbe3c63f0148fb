//! Sequences of arrays through one computation.

use crate::common;
use crate::support::{column_major, engines, moderate, random, whole};
use approx::assert_relative_eq;
use ndarray::{Array1, Array2, ArrayView2, Axis, Ix2, array, s};
use ndstream::{DeviceArray, Edge, Engine, Error, Lazy, Stencil};
use std::cell::Cell;
use std::sync::Barrier;

/// Slices of uneven lengths, some of one row and some empty.
fn cut<T>(all: &Array2<T>) -> Vec<ArrayView2<'_, T>> {
    let (mut rng, mut rest, mut batches) = (fastrand::Rng::with_seed(1), all.view(), Vec::new());
    while rest.nrows() > 0 {
        let len = [1, 0, 2, 5, 17][rng.usize(..5)].min(rest.nrows());
        let (batch, later) = rest.split_at(Axis(0), len);
        batches.push(batch);
        rest = later;
    }
    batches
}

#[test]
fn results_come_in_order_whatever_their_size() {
    let (all, weights) = (random(1, (300, 7), whole::<f32>), random(2, (7, 3), whole::<f32>));
    for engine in engines(1 << 12) {
        let (batches, w) = (cut(&all), engine.lazy_owned(weights.clone()).persist().unwrap());
        let results = engine.map_batches(
            batches.iter().map(|own| Array2::from_shape_fn(own.dim(), |at| own[at])),
            |x| (x.dot(&w), x.sum()),
        );
        let results: Vec<_> = results.map(Result::unwrap).collect();
        assert_eq!(results.len(), batches.len());
        for ((product, sum), batch) in results.into_iter().zip(batches) {
            assert_eq!((product, sum[()]), (batch.dot(&weights), batch.sum()));
        }
    }
}

/// It would wait for ever if the three were evaluated one after another.
#[test]
fn batches_are_under_way_together() {
    let barrier = Barrier::new(3);
    let meet = move |done, total| _ = (done == total).then(|| barrier.wait());
    let engine = Engine::builder(&common::device()).on_progress(meet).build().unwrap();
    let results = engine.map_batches([1, 2, 3].map(|k| array![k]), |x| -x);
    assert_eq!(results.map(|own| own.unwrap()[0]).collect::<Vec<i32>>(), [-1, -2, -3]);
}

#[test]
fn it_takes_few_ahead_and_an_early_drop_lets_go_of_them() {
    let (engine, taken, batch) =
        (common::engine(), Cell::new(0), Array1::<f32>::ones(100_000).into_shared());
    let endless = std::iter::repeat_with(|| batch.clone()).inspect(|_| taken.set(taken.get() + 1));
    let mut results = engine.map_batches(endless, |x| x.sum());
    for given in 1..20 {
        assert_eq!(results.next().unwrap().unwrap()[()], 100_000.0);
        assert!((given..given + 16).contains(&taken.get()));
    }
    drop(results);
    assert!(batch.try_into_owned_nocopy().is_ok(), "a batch is still held");
}

#[test]
fn at_most_four_large_batches_are_under_way() {
    let (engine, taken, one) = (common::engine(), Cell::new(0), array![1_u8]);
    let large = engine.lazy_owned(one).broadcast(16 << 20);
    let batches = std::iter::repeat_n(large, 6).inspect(|_| taken.set(taken.get() + 1));
    for (given, most) in (1..).zip(engine.map_batches(batches, |x| x.max())) {
        assert_eq!(most.unwrap()[()], 1);
        assert!(taken.get() <= given + 3);
    }
    assert_eq!(taken.get(), 6);
}

#[test]
fn an_error_comes_in_its_place_and_ends_the_results() {
    let engine = common::engine();
    let labels = [0, 1, 9, 1, 0, 0, 0, 0].map(|label| array![label]);
    let results: Vec<_> = engine.map_batches(labels.clone(), |x| x.bincount(2)).collect();
    assert!(matches!(&results[..], [Ok(_), Ok(_), Err(Error::BadIndex { index: 9, .. })]));
    let error = engine.reduce_batches(&labels, |x| x.bincount(2)).unwrap_err();
    assert!(matches!(error, Error::BadIndex { index: 9, .. }));
}

#[test]
fn a_panic_in_a_batch_reaches_the_caller() {
    let engine = Engine::builder(&common::device())
        .on_progress(|_, _| panic!("on purpose"))
        .build()
        .unwrap();
    let run =
        std::panic::AssertUnwindSafe(|| engine.map_batches([array![1], array![2]], |x| -x).count());
    assert_eq!(std::panic::catch_unwind(run).unwrap_err().downcast_ref(), Some(&"on purpose"));
}

#[test]
fn reductions_across_batches_give_what_one_array_does() {
    // There are enough batches for their partials to be merged on the way.
    let (exact, weights) = (random(3, (1500, 6), whole::<f64>), random(4, 6, whole::<f64>));
    for (engine, all) in engines(1 << 12).iter().zip([&exact, &column_major(&exact), &exact]) {
        fn compute<'a>(
            x: Lazy<'a, f64, Ix2>,
            w: &'a Array1<f64>,
        ) -> Vec<Lazy<'a, f64, ndarray::IxDyn>> {
            let labels = x.argmax_axis(Axis(1));
            vec![
                x.dot(w).max().into_dyn(),
                x.t().dot(&x).into_dyn(),
                x.argmin_axis(Axis(0)).cast().into_dyn(),
                x.argmax().cast().into_dyn(),
                (x.scatter_add(&labels, 6) + labels.bincount(6).cast::<f64>()).into_dyn(),
                (x.mean_axis(Axis(0)) - x.cumsum(Axis(1)).sum()).into_dyn(),
            ]
        }
        let six = |own: Vec<_>| <[_; 6]>::try_from(own).unwrap().into();
        let found: (_, _, _, _, _, _) = engine
            .reduce_batches::<_, _, (_, _, _, _, _, _)>(cut(all), |x| six(compute(x, &weights)))
            .unwrap();
        let whole: (_, _, _, _, _, _) = six(compute(engine.lazy(all), &weights));
        assert_eq!(found, common::engine().eval(whole).unwrap());
        assert_eq!(found.1, all.t().dot(all).into_dyn());
    }
}

#[test]
fn batches_are_searched_for_in_an_array_larger_than_the_budget() {
    let engine = Engine::builder(&common::device()).budget(64 << 10).build().unwrap();
    let sorted = engine.lazy_owned(Array1::from_iter((0..20_000).map(|k| 2 * k)));
    let all = random(7, (40, 2), |rng| rng.i64(..).rem_euclid(40_000));
    let found = engine.reduce_batches(cut(&all), |x| sorted.searchsorted(&x).sum()).unwrap();
    assert_eq!(found[()], all.mapv(|value| (value + 1) / 2).sum());
}

#[test]
fn a_variance_across_batches_is_stable_far_from_zero() {
    let (engine, all) =
        (common::engine(), random(5, (400, 3), |rng| 1e9 + f64::from(moderate(rng))));
    let on_device =
        cut(&all).into_iter().map(|own| DeviceArray::from_array(engine.device(), &own).unwrap());
    let found = engine.reduce_batches(on_device, |x| x.var_axis(Axis(0), 1.0)).unwrap();
    assert_relative_eq!(found, (&all - 1e9).var_axis(Axis(0), 1.0), max_relative = 1e-9);

    let lazies = cut(&all).into_iter().map(|own| engine.lazy(own) - 1e9);
    let found = engine.reduce_batches(lazies, |x| x.mean()).unwrap();
    assert_relative_eq!(found[()], (&all - 1e9).mean().unwrap(), max_relative = 1e-9);
}

#[test]
fn constants_count_the_rows_and_results_take_any_further_work() {
    let (engine, all) = (common::engine(), random(6, (9, 3, 5), whole::<f64>));
    let (count, peak) = engine
        .reduce_batches(all.axis_chunks_iter(Axis(0), 4), |x| {
            let sums = x.sum_axis(Axis(0));
            assert_eq!(sums.shape().unwrap(), [3, 5]);
            (x.powi(0).sum(), sums.argmax())
        })
        .unwrap();
    assert_eq!(
        (count[()], peak),
        (135.0, engine.lazy(&all.sum_axis(Axis(0))).argmax().eval().unwrap())
    );
    assert!(
        engine.reduce_batches([all.slice(s![.., ..0, 0])], |x| x.sum_axis(Axis(1)).max()).is_err()
    );
}

#[test]
fn work_within_rows_may_come_before_a_reduction() {
    type Table<'a> = Lazy<'a, f64, Ix2>;
    fn levels<'a>(x: &Table<'a>) -> Lazy<'a, f64, ndarray::Ix1> {
        x.engine().lazy_owned(Array1::from_iter((-20..20).map(f64::from)))
    }
    let (engine, all) = (common::engine(), random(8, (40, 6), whole::<f64>));
    let cases: [for<'a> fn(Table<'a>) -> Table<'a>; 25] = [
        |x| levels(&x).searchsorted(&x).cast(),
        |x| x.isin(levels(&x)).cast(),
        |x| x.sort(Axis(1)),
        |x| x.argsort(Axis(1)).cast(),
        |x| x.largest(Axis(1), 2).0,
        |x| x.median_axis(Axis(1)).insert_axis(Axis(1)),
        |x| x.select(Axis(1), &[4_usize, 0, 4]),
        |x| x.pad(&[[0, 0], [1, 2]], Edge::Constant(3.0)),
        |x| x.pad(&[[0, 0], [1, 2]], Edge::Nearest),
        |x| x.roll(Axis(1), 2),
        |x| x.tile(Axis(1), 2),
        |x| x.repeat(Axis(1), 2),
        |x| x.diff(2, Axis(1)),
        |x| x.with_slice(s![.., 1..3], 7.0),
        |x| x.with_mask(x.gt(0.0), 7.0),
        |x| ndstream::concatenate(Axis(1), &[x.clone(), &x * 2.0]).unwrap(),
        |x| x.rolling_sum(Axis(1), 3),
        |x| x.rolling_max(Axis(1), 3),
        |x| x.rolling_var(Axis(1), 2, 0.0),
        |x| x.recurrence(Axis(1), 0.5),
        |x| x.exponential_average(Axis(1), 0.5),
        |x| x.correlate(Axis(1), ndarray::array![1.0, 0.0, 2.0], Edge::Constant(1.0)),
        |x| x.with_indices(Axis(1), &[1_usize, 3], 7.0),
        |x| x.tril(0),
        |x| x.axis_windows(Axis(1), 2, 1).sum_axis(Axis(2)),
    ];
    for (number, work) in cases.into_iter().enumerate() {
        let sums = engine.reduce_batches(cut(&all), |x| work(x).sum_axis(Axis(0)));
        let expected = work(engine.lazy(&all)).sum_axis(Axis(0)).eval().unwrap();
        assert_eq!(sums.unwrap(), expected, "case {number}");
    }
}

#[test]
fn what_cannot_be_done_in_one_pass_is_refused() {
    let (engine, all) = (common::engine(), Array2::<f64>::ones((9, 2)));
    type Compute = for<'a> fn(Lazy<'a, f64, Ix2>) -> Lazy<'a, f64, ndarray::IxDyn>;
    let cases: [(Compute, &str); 8] = [
        (|x| (&x - x.mean()).abs().sum().into_dyn(), "pass only once"),
        (|x| x.sum_axis(Axis(1)).into_dyn(), "map_batches"),
        (|x| x.slice(s![0, ..]).into_dyn(), "map_batches"),
        (|x| x.slice(s![1.., ..]).sum().into_dyn(), "sliced"),
        (|x| x.slice(s![..;-1, ..]).sum().into_dyn(), "rows that are not here"),
        (|x| x.cumsum(Axis(0)).into_dyn(), "scanned"),
        (|x| x.t().argmax().cast().into_dyn(), "number of rows"),
        (
            |x| {
                x.engine()
                    .lazy_map(Stencil(&x, Edge::Nearest), |u| u.along(Axis(0), 1))
                    .sum()
                    .into_dyn()
            },
            "rows that are not here",
        ),
    ];
    for (compute, phrase) in cases {
        let error = engine.reduce_batches(cut(&all), compute).unwrap_err();
        assert!(error.to_string().contains(phrase), "no {phrase:?} in: {error}");
    }
    let uneven = engine.reduce_batches([all.view(), all.t()], |x| x.sum());
    assert!(matches!(uneven, Err(Error::ShapeMismatch { .. })));
    for none in [vec![], vec![all.slice(s![..0, ..])]] {
        assert!(matches!(engine.reduce_batches(none, |x| x.sum()), Err(Error::Empty { .. })));
    }
    let escaped = engine.reduce_batches([all.view()], |x| {
        assert!(x.shape().is_err() && x.persist().is_err() && x.slice(s![0, ..]).eval().is_err());
        x.sum()
    });
    assert_eq!(escaped.unwrap()[()], 18.0);
}

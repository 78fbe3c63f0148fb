//! Sorts, quantiles and searches, against the standard library's stable sort.

use crate::common;
use crate::support::{engines, moderate, poisoned, random, staged};
use fastrand::Rng;
use ndarray::{Array1, Array2, ArrayRef1, Axis, array, s};
use ndstream::half::f16;
use ndstream::traits::Ordered;
use ndstream::{DeviceArray, Engine, Keep};
use std::cmp::Ordering;

/// NumPy's order, in which NaN is last.
fn compare<T: PartialOrd>(a: &T, b: &T) -> Ordering {
    let is_nan = |x: &T| x.partial_cmp(x).is_none();
    a.partial_cmp(b).unwrap_or(is_nan(a).cmp(&is_nan(b)))
}

fn argsort<T: PartialOrd>(lane: &ArrayRef1<T>, is_descending: bool) -> Vec<usize> {
    let mut order = Vec::from_iter(0..lane.len());
    order.sort_by(|&a, &b| {
        if is_descending { compare(&lane[b], &lane[a]) } else { compare(&lane[a], &lane[b]) }
    });
    order
}

/// Many ties, both zeroes, both infinities, and NaN of either sign.
fn hard(rng: &mut Rng) -> f32 {
    match rng.u8(..12) {
        0 => [0.0, -0.0, f32::NAN, -f32::NAN, f32::INFINITY, -f32::INFINITY][rng.usize(..6)],
        1..4 => rng.i8(-3..4).into(),
        _ => moderate(rng),
    }
}

#[track_caller]
fn check_sort<T: Ordered + PartialOrd + Default>(engine: &Engine, x: &Array2<T>, axis: Axis) {
    let lazy = engine.lazy(x);
    let found = [
        (lazy.sort(axis), lazy.argsort(axis)),
        (lazy.sort_descending(axis), lazy.argsort_descending(axis)),
    ];
    for ((sorted, indices), is_descending) in found.iter().zip([false, true]) {
        let (sorted, indices) = (poisoned(sorted, T::default()), poisoned(indices, -1));
        for ((lane, sorted), indices) in
            x.lanes(axis).into_iter().zip(sorted.lanes(axis)).zip(indices.lanes(axis))
        {
            let order = argsort(&lane, is_descending);
            assert!(
                indices.iter().map(|&k| k as usize).eq(order.iter().copied()),
                "{:?}",
                x.shape()
            );
            // Zeroes keep their signs, so all but NaN must have the same bits.
            let is_same = |(found, &k): (&T, &usize)| {
                ndstream::bytemuck::bytes_of(found) == ndstream::bytemuck::bytes_of(&lane[k])
                    || found.partial_cmp(found).is_none() && lane[k].partial_cmp(&lane[k]).is_none()
            };
            assert!(sorted.iter().zip(&order).all(is_same), "{:?}", x.shape());
        }
    }
}

#[test]
fn lanes_of_every_length_along_either_axis() {
    let engine = common::engine();
    for shape in [(1, 1), (700, 2), (300, 17), (9, 1024), (3, 4096), (3, 4097), (2, 70_001)] {
        let x = random(1, shape, hard);
        check_sort(&engine, &x, Axis(1));
        check_sort(&engine, &x.t().mapv(f64::from), Axis(0));
    }
}

#[test]
fn long_rows_in_which_some_bytes_never_change() {
    let (engine, len) = (common::engine(), (1 << 20) + 3);
    // The second byte changes only in the second row.
    let mut x = random(2, (2, len), |rng| rng.u32(..) & 0x00ff_ffff);
    x.row_mut(0).mapv_inplace(|x| x & 0x00ff_00ff);
    let lazy = engine.lazy(&x);
    let (sorted, order) = (poisoned(&lazy.sort(Axis(1)), 1), poisoned(&lazy.argsort(Axis(1)), -1));
    for ((row, sorted), order) in x.rows().into_iter().zip(sorted.rows()).zip(order.rows()) {
        let mut expected = Vec::from_iter(row.iter().copied().zip(0..));
        expected.sort_unstable();
        assert!(sorted.iter().copied().zip(order.iter().copied()).eq(expected));
    }
    assert_eq!(
        poisoned(&engine.full(len, 7_i64).argsort(Axis(0)), -1),
        Array1::from_iter(0..len as i64)
    );
}

#[test]
fn every_real_type() {
    let (engine, bits) =
        (common::engine(), random(2, (2, 5000), |rng| rng.u64(..) >> (rng.u32(..2) * 60)));
    macro_rules! each {
        ($($type:ty),*) => {$(check_sort(&engine, &bits.mapv(|bits| bits as $type), Axis(1));)*};
    }
    each!(i8, i16, i32, i64, u8, u16, u32, u64);
    check_sort(&engine, &random(3, (2, 5000), |rng| f16::from_f32(hard(rng))), Axis(1));
}

#[test]
fn keys_that_share_some_of_their_bytes() {
    let mut x = random(8, (3, 9001), |rng| rng.i64(..) & 0xff00_00ff);
    x.row_mut(1).fill(-7);
    x[[2, 9000]] = -1;
    check_sort(&common::engine(), &x, Axis(1));
    check_sort(&common::engine(), &x.mapv(|x| x as i32), Axis(1));
}

#[test]
fn lanes_longer_than_the_budget_are_merged() {
    let engine = staged().budget(96 << 10).build().unwrap();
    check_sort(&engine, &random(4, (2, 4001), hard), Axis(1));
    // In sorted and in constant data, each block of the result comes from a single run.
    check_sort(&engine, &Array2::from_shape_fn((3000, 2), |(k, lane)| (k * lane) as i64), Axis(0));
}

#[test]
fn with_an_eighth_of_the_memory_a_sort_crosses_the_link_twice_each_way() {
    let x = random(5, 1 << 23, moderate);
    let bytes = 4 * x.len();
    let engine = staged().budget(bytes / 8).build().unwrap();
    let sorted = engine.lazy(&x).sort(Axis(0)).explain().unwrap();
    assert!(
        sorted.uploaded_bytes().max(sorted.downloaded_bytes()) <= 2 * bytes + bytes / 100,
        "{sorted}"
    );
    let median = engine.lazy(&x).median().explain().unwrap();
    assert!(median.uploaded_bytes() <= 3 * bytes, "{median}");
}

#[test]
fn a_search_counts_the_elements_before_each_value() {
    let values = random(7, 3000, hard);
    for len in [0, 1, 2, 3, 255, 256, 20_000] {
        let mut sorted = random(8, len, hard).to_vec();
        sorted.sort_by(compare);
        let count = |is_counted: fn(Ordering) -> bool| {
            values.mapv(|value| sorted.partition_point(|x| is_counted(compare(x, &value))) as i64)
        };
        for engine in engines(4 * (len + values.len())) {
            let table = engine.lazy(ndarray::aview1(&sorted));
            assert_eq!(poisoned(&table.searchsorted(&values), -1), count(Ordering::is_lt));
            assert_eq!(poisoned(&table.searchsorted_right(&values), -1), count(Ordering::is_le));
        }
    }
}

#[test]
fn widened_integers_sort_as_they_would_in_64_bits() {
    let (engine, x) = (common::engine(), random(9, (3, 5000), |rng| rng.i32(..)));
    for (lazy, wide) in [
        (engine.lazy(&x).cast::<i64>(), x.mapv(i64::from)),
        (engine.lazy(&x).cast::<u32>().cast(), x.mapv(|x| (x as u32).into())),
        (engine.lazy(&x).cast::<i8>().cast(), x.mapv(|x| (x as i8).into())),
    ] {
        let (sorted, order) =
            engine.eval((&lazy.t().sort(Axis(0)), &lazy.argsort(Axis(1)))).unwrap();
        for (number, row) in wide.rows().into_iter().enumerate() {
            let expected = argsort(&row, false);
            assert_eq!(order.row(number).mapv(|k| k as usize).to_vec(), expected);
            assert_eq!(sorted.column(number), row.select(Axis(0), &expected));
        }
    }
}

#[test]
fn the_first_k_are_those_of_a_stable_sort() {
    let x = random(6, (3, 9001), hard);
    for engine in [common::engine(), staged().budget(200 << 10).build().unwrap()] {
        for (k, is_descending) in
            [(0, true), (1, false), (10, true), (10, false), (100, false), (500, true), (700, true)]
        {
            let lazy = engine.lazy(x.t());
            let (values, indices) = engine
                .eval(if is_descending {
                    lazy.largest(Axis(0), k)
                } else {
                    lazy.smallest(Axis(0), k)
                })
                .unwrap();
            for (number, lane) in x.rows().into_iter().enumerate() {
                let order = &argsort(&lane, is_descending)[..k];
                assert_eq!(indices.column(number).mapv(|k| k as usize).to_vec(), order);
                assert!(
                    values
                        .column(number)
                        .iter()
                        .zip(order)
                        .all(|(value, &k)| compare(value, &lane[k]).is_eq())
                );
            }
        }
    }
}

fn quantile(lane: &ArrayRef1<f64>, q: f64) -> f64 {
    let mut numbers = Vec::from_iter(lane.iter().copied().filter(|x| !x.is_nan()));
    numbers.sort_by(f64::total_cmp);
    let place = q * (numbers.len() - 1) as f64;
    let (low, high) = (numbers[place as usize], numbers[place.ceil() as usize]);
    low + (high - low) * place.fract()
}

#[test]
fn quantiles_of_short_and_of_long_lanes() {
    // The long lanes are searched if they fit, and else sorted.
    for len in [1, 2, 101, 20_000] {
        let mut x = random(7, (len, 3), |rng| f64::from(rng.i16(..) / 8) / 4.0);
        x.slice_mut(s![len.min(1)..;7, 1]).fill(f64::NAN);
        for engine in [common::engine(), staged().budget(400 << 10).build().unwrap()] {
            let (lazy, shares) = (engine.lazy(&x), [0.0, 0.25, 1.0]);
            let expected =
                Array2::from_shape_fn((3, 3), |(q, lane)| quantile(&x.column(lane), shares[q]));
            assert_eq!(lazy.nanquantiles_axis(Axis(0), &shares).eval().unwrap(), expected);
            let medians = lazy.cast::<f32>().median_axis(Keep(Axis(0))).eval().unwrap();
            assert_eq!(
                (medians[[0, 2]], medians[[0, 1]].is_nan()),
                (quantile(&x.column(2), 0.5) as f32, len > 1)
            );
            let whole = (lazy.column(0) * 4.0).cast::<i64>().median().eval_scalar().unwrap();
            assert_eq!(whole, 4.0 * quantile(&x.column(0), 0.5));
        }
    }
    let extremes = common::engine().lazy_owned(array![
        f64::MAX,
        f64::INFINITY,
        f64::MAX / 2.0,
        f64::NAN,
        -f64::INFINITY
    ]);
    assert_eq!(extremes.nanmedian().eval_scalar().unwrap(), 0.75 * f64::MAX);
}

#[test]
fn unique_values_and_searches() {
    let x = random(8, (40, 150), |rng| (hard(rng) * 30.0).round());
    let flat = x.flatten();
    let order = argsort(&flat, false);
    let groups = Vec::from_iter(order.chunk_by(|&a, &b| compare(&flat[a], &flat[b]).is_eq()));
    for engine in engines(x.len() * 40) {
        let unique = engine.lazy(&x).unique_all();
        let (values, counts, firsts, inverse) = engine
            .eval((&unique.values, &unique.counts, &unique.first_indices, &unique.inverse))
            .unwrap();
        assert_eq!(counts, Array1::from_iter(groups.iter().map(|group| group.len() as i64)));
        let (same_values, same_counts) = engine.eval(engine.lazy(&x).unique_counts()).unwrap();
        assert!(
            same_values.mapv(f32::to_bits) == values.mapv(f32::to_bits) && same_counts == counts
        );
        assert_eq!(firsts, Array1::from_iter(groups.iter().map(|group| group[0] as i64)));
        assert!(x.iter().zip(&inverse).all(|(x, &k)| compare(x, &values[k as usize]).is_eq()));

        let sorted = engine.lazy(&flat).sort(Axis(0));
        assert_eq!(
            (sorted.searchsorted_right(&unique.values) - sorted.searchsorted(&unique.values))
                .eval()
                .unwrap(),
            counts
        );
        let wanted = array![30.0, f32::NAN, -0.0, 0.5];
        assert_eq!(
            engine.lazy(&x).isin(&wanted).eval().unwrap(),
            x.mapv(|x| wanted.iter().any(|&k| k == x))
        );
    }
}

#[test]
fn a_sort_into_a_device_array_waits_for_work_that_reads_it() {
    let (engine, x) = (common::engine(), random(9, 6000, moderate));
    let mut expected = x.to_vec();
    expected.sort_by(compare);
    let mut target = DeviceArray::from_array(engine.device(), &x).unwrap();
    let mut earlier = DeviceArray::<f32>::zeros(engine.device(), 6000).unwrap();
    let stream = engine.device().stream().unwrap();
    stream.callback(|| std::thread::sleep(std::time::Duration::from_millis(100))).unwrap();
    stream.copy(&target, &mut earlier).unwrap();
    engine.lazy(&x).sort(Axis(0)).eval_into(&mut target).unwrap();
    assert_eq!(target.to_array().unwrap().to_vec(), expected);
    assert_eq!(earlier.to_array().unwrap(), x);
}

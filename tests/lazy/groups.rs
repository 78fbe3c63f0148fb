//! Sums in very many groups, extremes and means by label, and sparse matrices.

use crate::common;
use crate::support::{engines, poisoned, random, whole};
use ndarray::{Array1, Array2, array};
use ndstream::CsrMatrix;

#[test]
fn floats_in_many_groups_are_added_without_rounding() {
    let (engine, groups) = (common::engine(), 5000);
    let labels = random(1, 30_000, |rng| rng.usize(..groups) * rng.usize(..2)).to_vec();
    // Each group has a scale of its own, from the subnormal numbers up.
    let scale = |label: usize, lowest: i32, range: usize| {
        2_f64.powi(lowest + (label % range) as i32 + 60) / 2_f64.powi(60)
    };
    let digits = random(2, labels.len(), |rng| f64::from(rng.i32(-1 << 23..1 << 23)));
    let mut totals = Array1::<f64>::zeros(groups);
    labels.iter().zip(&digits).for_each(|(&label, digit)| totals[label] += digit);
    let scaled = |numbers: &Array1<f64>, label: &dyn Fn(usize) -> usize, lowest, range| {
        Array1::from_shape_fn(numbers.len(), |k| numbers[k] * scale(label(k), lowest, range))
    };
    let singles = scaled(&digits, &|k| labels[k], -149, 240).mapv(|x| x as f32);
    assert_eq!(
        engine.lazy(&singles).scatter_add(&labels, groups).eval().unwrap(),
        scaled(&totals, &|k| k, -149, 240).mapv(|x| x as f32)
    );
    let doubles = scaled(&digits, &|k| labels[k], -1074, 2000);
    assert_eq!(
        engine.lazy(&doubles).scatter_add(&labels, groups).eval().unwrap(),
        scaled(&totals, &|k| k, -1074, 2000)
    );

    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let edges = engine.lazy_owned(array![inf, 1.0, -inf, inf, -inf, nan, 0.1, f64::MAX]);
    let sums = edges.scatter_add(&[0, 0, 1, 2, 2, 3, 4, 5], groups).eval().unwrap();
    assert_eq!(
        format!("{:?}", &sums.to_vec()[..7]),
        format!("{:?}", [inf, -inf, nan, nan, 0.1, f64::MAX, 0.0])
    );
}

#[test]
fn rows_in_very_many_groups_are_sorted_and_added_whatever_the_sizes_of_the_groups() {
    let (engine, groups, len) = (common::engine(), 400_000, 50_001);
    // Most groups are empty or tiny, and a few span several blocks of the sorted order.
    let labels =
        random(1, len, |rng| rng.usize(..groups) >> [0, 0, 7, 13, 19][rng.usize(..5)]).to_vec();
    let mut x = random(2, (len, 3), whole::<f32>);
    (x[[5, 0]], x[[6, 1]]) = (f32::NAN, f32::INFINITY);
    let mut expected = Array2::<f32>::zeros((groups, 3));
    labels
        .iter()
        .zip(x.rows())
        .for_each(|(&label, row)| expected.row_mut(label).scaled_add(1.0, &row));
    let plain = |x: f32| if x.is_nan() { 0.5 } else { x };

    let singles = engine.lazy(&x).scatter_add(&labels, groups);
    assert!(singles.explain().unwrap().to_string().contains("sort"));
    assert_eq!(poisoned(&singles, 0.25).mapv(plain), expected.mapv(plain));
    let doubles = engine.lazy(x.column(2)).cast::<f64>().scatter_add(&labels, groups);
    assert_eq!(poisoned(&doubles, 0.25), expected.column(2).mapv(f64::from));

    // Each block's sum would overflow, and the group's does not.
    let huge = Array1::from_shape_fn(4096, |k| 2_f64.powi(1023).copysign(2047.5 - k as f64));
    let sums = engine.lazy(&huge).scatter_add(&[7; 4096], groups).eval().unwrap();
    assert!(sums.iter().all(|&sum| sum == 0.0));

    let mut wrong = labels.clone();
    wrong[9] = groups;
    let error = engine.lazy(&x).scatter_add(&wrong, groups).eval().unwrap_err();
    assert!(matches!(error, ndstream::Error::BadIndex { .. }), "{error}");
}

#[test]
fn the_most_terms_with_the_widest_digits_do_not_overflow_a_bin() {
    // This has all bits of its digit set, whether there are few terms or many.
    let (engine, widest) = (common::engine(), 2_f32.next_down());
    for terms in [1 << 23, 1 << 24] {
        let labels = engine.zeros::<i32, _>(terms);
        let sums = poisoned(&engine.full(terms, widest).scatter_add(&labels, 5000), f32::NAN);
        assert_eq!((sums[0], sums[1]), (widest * terms as f32, 0.0));
    }
}

#[test]
fn means_and_extremes_by_label() {
    let (mut x, labels) =
        (random(3, (2000, 2), whole::<f32>), random(4, 2000, |rng| rng.usize(..49)).to_vec());
    x[[7, 1]] = f32::NAN;
    let (x, labels) = (&x, &labels);
    let each = |reduce: fn(Vec<f32>) -> f32| {
        let group = |label, lane| {
            (0..2000).filter(move |&row| labels[row] == label).map(move |row| x[[row, lane]])
        };
        format!(
            "{:?}",
            Array2::from_shape_fn((50, 2), |(label, lane)| reduce(group(label, lane).collect()))
                .into_raw_vec_and_offset()
                .0
        )
    };
    for engine in engines(x.len() * 40) {
        let found = |lazy| format!("{:?}", Vec::from_iter(poisoned(&lazy, 77.0_f32)));
        let x = engine.lazy(x);
        assert_eq!(
            found(x.scatter_mean(labels, 50)),
            each(|group| group.iter().sum::<f32>() / group.len() as f32)
        );
        let least = |group: Vec<f32>| {
            group.into_iter().fold(f32::INFINITY, |a, b| if b < a || b.is_nan() { b } else { a })
        };
        assert_eq!(found(x.scatter_min(labels, 50)), each(least));
        assert_eq!(found(-(-&x).scatter_max(labels, 50)), each(least));
    }
}

#[test]
fn a_sparse_product_with_even_and_with_uneven_rows() {
    for longest in [6, 300] {
        let mut rng = fastrand::Rng::with_seed(5);
        let (mut indptr, mut indices, mut data, mut dense) =
            (vec![10], vec![], vec![], Array2::<f64>::zeros((400, 90)));
        for row in 0..400 {
            for _ in 0..if row == 3 { longest } else { rng.usize(..7) } {
                indices.push(rng.usize(1..90));
                data.push(whole::<f64>(&mut rng));
                dense[[row, indices[indices.len() - 1]]] += data[data.len() - 1];
            }
            indptr.push(10 + data.len());
        }
        let mut x = random(6, (90, 3), whole::<f64>);
        let expected = dense.dot(&x);
        // No value lies in the first column, so padding must not reach it.
        x.row_mut(0).fill(f64::NAN);
        for engine in engines(data.len() * 80) {
            let matrix =
                CsrMatrix::new(&engine, (400, 90), &indptr, &indices, Array1::from(data.clone()))
                    .unwrap();
            assert_eq!(poisoned(&matrix.dot(&x), f64::NAN), expected);
            assert_eq!(poisoned(&matrix.dot(x.column(1)), f64::NAN), expected.column(1));
        }
    }
}

#[test]
fn a_malformed_sparse_matrix_is_refused() {
    let engine = common::engine();
    let problem = |indptr: &[usize], indices: &[usize]| {
        CsrMatrix::new(&engine, (2, 3), indptr, indices, array![1.0, 2.0]).unwrap_err().to_string()
    };
    assert!(problem(&[0, 2], &[0, 1]).contains("one more `indptr`"));
    assert!(problem(&[0, 3, 2], &[0, 1]).contains("never fall"));
    assert!(problem(&[0, 1, 2], &[0, 3]).contains("index 3"));
    let empty =
        CsrMatrix::new(&engine, (2, 3), &[0, 0, 0], &[0; 0], Array1::<f32>::zeros(0)).unwrap();
    assert_eq!(empty.dot(array![1.0, 2.0, 3.0]).eval().unwrap(), array![0.0, 0.0]);
}

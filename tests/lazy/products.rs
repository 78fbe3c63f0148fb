//! `dot`, with either side transposed or strided.

use crate::common;
use crate::support::{column_major, engines, moderate, poisoned, random, staged, whole};
use approx::assert_abs_diff_eq;
use ndarray::{Array2, s};

#[test]
fn matrices_of_every_shape_of_tile() {
    let shapes = [
        (130, 257, 33),
        (128, 128, 64),
        (1000, 16, 32),
        (7, 600, 19),
        (20, 24, 9000),
        (2, 2, 2),
        (64, 1, 300),
        (1, 70, 5),
        (50, 60, 1),
    ];
    macro_rules! each {
        ($($type:ty),*) => {$(
            for (rows, columns, inner) in shapes {
                let (a, b) = (random(1, (rows, inner), whole::<$type>), random(2, (inner, columns), whole::<$type>));
                let (expected, turned) = (a.dot(&b), [column_major(&a), column_major(&b)]);
                for (k, engine) in engines(4 * (a.len() + b.len())).iter().enumerate() {
                    for (a, b) in [(&a, &b), (&turned[0], &b), (&a, &turned[1]), (&turned[0], &turned[1])] {
                        assert!(poisoned(&engine.lazy(a).dot(b), <$type>::NAN) == expected, "{rows} {columns} {inner} {k}");
                    }
                }
            }
        )*};
    }
    each!(f32, f64);
}

#[test]
fn vectors_views_and_computed_factors() {
    let (a, v) = (random(3, (900, 150), whole::<f64>), random(4, 900, whole::<f64>));
    let (sparse, w) = (a.slice(s![..;-7, 3..;2]), v.slice(s![..150]));
    for engine in engines(8 * a.len()) {
        let (x, y) = (engine.lazy(&a), engine.lazy(&v));
        assert_eq!(y.dot(&y).eval_scalar().unwrap(), v.dot(&v));
        assert_eq!(
            engine.eval((&x.dot(w), &y.dot(&x), &x.t().dot(&y))).unwrap(),
            (a.dot(&w), v.dot(&a), v.dot(&a))
        );
        assert_eq!(
            x.slice(s![..;-7, 3..;2]).dot(sparse.t()).eval().unwrap(),
            sparse.dot(&sparse.t())
        );
        assert_eq!((&x + 1.0).t().dot(x.abs()).eval().unwrap(), (&a + 1.0).t().dot(&a.abs()));
        assert_eq!(
            x.slice(s![.., ..0]).dot(x.slice(s![..0, ..3])).eval().unwrap(),
            Array2::<f64>::zeros((900, 3))
        );
    }
}

#[test]
fn it_is_true_single_precision() {
    let (a, b) = (random(5, (150, 2000), moderate), random(6, (2000, 140), moderate));
    let exact = a.mapv(f64::from).dot(&b.mapv(f64::from)).mapv(|x| x as f32);
    // Factors of ten bits, as tensor cores take, would be a hundred times further off.
    assert_abs_diff_eq!(common::engine().lazy(&a).dot(&b).eval().unwrap(), exact, epsilon = 3e-3);
}

#[test]
fn both_factors_and_the_result_may_be_larger_than_the_budget() {
    let (engine, x) =
        (staged().budget(40 << 10).build().unwrap(), random(7, (12_000, 120), whole::<f32>));
    let lazy = engine.lazy(&x);
    assert_eq!(poisoned(&lazy.t().dot(&lazy), f32::NAN), x.t().dot(&x));

    let (square, lazy) = (x.slice(s![..120, ..]), lazy.slice(s![..120, ..]));
    assert_eq!(lazy.dot(&lazy).eval().unwrap(), square.dot(&square));
    let computed = lazy.abs();
    let distances = computed.dot(computed.t()).max_axis(ndarray::Axis(1));
    assert_eq!(
        distances.eval().unwrap(),
        square
            .abs()
            .dot(&square.abs().t())
            .fold_axis(ndarray::Axis(1), 0.0, |a: &f32, b| a.max(*b))
    );
    assert_eq!(distances.explain().unwrap().spilled_bytes(), 0);
}

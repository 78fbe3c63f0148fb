//! Products of matrices: their shapes, types and layouts, and what is fused into them.

use crate::common;
use crate::support::{column_major, engines, moderate, poisoned, random, staged, whole};
use approx::assert_abs_diff_eq;
use ndarray::{Array2, Array3, ArrayRef3, Axis, LinalgScalar, s};
use ndstream::half::bf16;
use ndstream::{Complex, DeviceArray, einsum};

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
    let distances = computed.dot(computed.t()).max_axis(Axis(1));
    assert_eq!(
        distances.eval().unwrap(),
        square.abs().dot(&square.abs().t()).fold_axis(Axis(1), 0.0, |a: &f32, b| a.max(*b))
    );
    assert_eq!(distances.explain().unwrap().spilled_bytes(), 0);
}

/// The product of each pair of matrices.
fn plain_matmul<T: LinalgScalar>(a: &ArrayRef3<T>, b: &ArrayRef3<T>) -> Array3<T> {
    let products: Vec<Array2<T>> =
        a.outer_iter().zip(b.outer_iter()).map(|(a, b)| a.dot(&b)).collect();
    ndarray::stack(Axis(0), &Vec::from_iter(products.iter().map(|product| product.view()))).unwrap()
}

#[test]
fn stacks_of_every_type() {
    for (count, rows, inner, columns) in [
        (9, 64, 64, 64),
        (3, 130, 20, 70),
        (200, 3, 4, 5),
        (2, 20, 3000, 20),
        (3000, 3, 3, 3),
        (9, 700, 4, 3),
        (1, 250, 2, 140),
    ] {
        let (a, b) = (
            random(1, (count, rows, inner), whole::<i32>),
            random(2, (count, inner, columns), whole::<i32>),
        );
        let expected = plain_matmul(&a, &b);
        for engine in engines(8 * (a.len() + b.len())) {
            let (x, y) = (engine.lazy(&a), engine.lazy(&b));
            assert_eq!(poisoned(&x.matmul(&y), 77), expected);
            assert_eq!(
                poisoned(&x.cast::<i8>().matmul(y.cast::<i8>()), 77),
                expected.mapv(|x| x as i8)
            );
            assert_eq!(
                poisoned(&x.cast::<f32>().matmul(y.cast::<f32>()), f32::NAN),
                expected.mapv(|x| x as f32)
            );
            // The sums are exact, and rounded once, only if they are kept in `f32`.
            assert_eq!(
                x.cast::<bf16>().matmul(y.cast::<bf16>()).eval().unwrap(),
                expected.mapv(|x| bf16::from_f32(x as f32))
            );
        }
    }
    let complex = |rng: &mut fastrand::Rng| Complex::<f64>::new(whole(rng), whole(rng));
    let (a, b) = (random(3, (2, 40, 30), complex), random(4, (2, 30, 20), complex));
    assert_eq!(common::engine().lazy(&a).matmul(&b).eval().unwrap(), plain_matmul(&a, &b));
    let wrapping = Array2::from_elem((2, 2), i64::MAX);
    assert_eq!(
        common::engine().lazy(&wrapping).dot(&wrapping).eval().unwrap(),
        Array2::from_elem((2, 2), 2)
    );
}

#[test]
fn gram_matrices_of_few_columns() {
    let x = random(5, (20_001, 40), whole::<f32>);
    for (rows, columns) in [(2, 2), (3, 5), (16, 16), (17, 40)] {
        let (a, b) = (x.slice(s![.., ..rows]), x.slice(s![.., 40 - columns..]));
        for engine in engines(4 * x.len()) {
            assert_eq!(poisoned(&engine.lazy(a).t().dot(b), f32::NAN), a.t().dot(&b));
        }
    }
}

#[test]
fn stacks_broadcast() {
    let (a, b) = (random(1, (3, 1, 20, 9), whole::<f64>), random(2, (4, 9, 30), whole::<f64>));
    for engine in engines(8 * a.len()) {
        let found = poisoned(&engine.lazy(&a).matmul(&b), f64::NAN);
        for (i, j) in (0..3).flat_map(|i: usize| (0..4).map(move |j: usize| (i, j))) {
            let [left, right]: [ndarray::ArrayView2<f64>; 2] =
                [a.slice(s![i, 0, .., ..]), b.slice(s![j, .., ..])];
            assert_eq!(found.slice(s![i, j, .., ..]), left.dot(&right));
        }
    }
}

#[test]
fn a_layer_is_one_kernel() {
    for (rows, inner, columns) in [(300, 64, 132), (1000, 33, 10), (7, 50, 401)] {
        let (x, weights) =
            (random(1, (rows, inner), whole::<f32>), random(2, (inner, columns), whole::<f32>));
        let bias = random(3, columns, whole::<f32>);
        let expected = (x.abs().dot(&weights) + &bias).mapv(|x| x.max(0.0));
        for (k, engine) in engines(4 * expected.len()).iter().enumerate() {
            let layer = (engine.lazy(&x).abs().dot(&weights) + &bias).mapv(|x| x.max(0.0));
            assert_eq!(poisoned(&layer, f32::NAN), expected);
            assert_eq!(poisoned(&layer.t().gt(9.0), true), expected.t().mapv(|x| x > 9.0));
            let explained = layer.explain().unwrap();
            assert!(k == 2 || explained.kernels() == 1, "{explained:#}");
        }
    }
}

#[test]
fn a_covariance_stores_no_centred_copy() {
    let (engine, x) = (common::engine(), random(1, (4096, 60), whole::<f64>));
    let on_device = DeviceArray::from_array(engine.device(), &x).unwrap();
    let (lazy, plain) = (engine.lazy(&on_device), &x - x.mean_axis(Axis(0)).unwrap());
    let centred = &lazy - lazy.mean_axis(Axis(0));
    let covariance = centred.t().dot(&centred) / 4095.0;
    assert_abs_diff_eq!(
        poisoned(&covariance, f64::NAN),
        plain.t().dot(&plain) / 4095.0,
        epsilon = 1e-12
    );
    let explained = covariance.explain().unwrap();
    assert!(explained.held_bytes() < x.len(), "{explained:#}");

    let wide = DeviceArray::<f32, _>::zeros(engine.device(), (2000, 1500)).unwrap();
    let centred = engine.lazy(&wide) - engine.lazy(&wide).mean_axis(Axis(0));
    let plan = centred.t().dot(&centred).explain().unwrap().to_string();
    assert!(
        !plan.contains("map over [2000, 1500]") && !plan.contains("map over [1500, 2000]"),
        "{plan}"
    );
}

#[test]
fn a_division_before_a_product_is_fused_only_if_few_tiles_repeat_it() {
    let (engine, x) = (common::engine(), random(1, (300, 40), whole::<f32>));
    let on_device = DeviceArray::from_array(engine.device(), &x).unwrap();
    for (columns, is_stored) in [(200, false), (300, true)] {
        let weights = random(2, (40, columns), whole::<f32>);
        let product = (engine.lazy(&on_device) / 4.0).dot(&weights);
        assert_eq!(poisoned(&product, f32::NAN), (&x / 4.0).dot(&weights));
        let plan = product.explain().unwrap().to_string();
        assert_eq!(plan.contains("map over [300, 40]"), is_stored, "{plan}");
    }
}

#[test]
fn a_matrix_times_a_vector_is_right_at_every_width_and_step() {
    let engine = common::engine();
    for (rows, columns) in [(5, 3), (70, 64), (9, 150), (3, 2100), (1100, 2)] {
        let all = random(1, (rows, 2 * columns), whole::<f32>);
        let (along, down) = (random(2, columns, whole::<f32>), random(3, rows, whole::<f32>));
        let flipped = all.slice(s![..;-1, 1..=columns]);
        let by_columns = column_major(&flipped);
        for x in [flipped, all.slice(s![.., ..;2]), by_columns.view()] {
            let lazy = engine.lazy(&x);
            assert_eq!(poisoned(&lazy.dot(&along), f32::NAN), x.dot(&along));
            assert_eq!(poisoned(&engine.lazy(&down).dot(&lazy), f32::NAN), down.dot(&x));
            // The products are a result too, so they are needed beside their sums.
            let squares = &lazy * &lazy;
            let (each, sums) = engine.eval((&squares, &squares.sum_axis(Axis(0)))).unwrap();
            assert_eq!((each, sums), (&x * &x, (&x * &x).sum_axis(Axis(0))));
        }
    }
}

#[test]
fn einsum_multiplies_in_a_sensible_order() {
    let (engine, [a, b]) =
        (common::engine(), [1, 2].map(|seed| random(seed, (400, 3), whole::<i64>)));
    let (x, y) = (engine.lazy(&a), engine.lazy(&b));
    let chain = einsum("ij,kj,kl->il", [&x, &y, &x]).unwrap();
    assert_eq!(poisoned(&chain, 77), a.dot(&b.t().dot(&a)).into_dyn());
    // From the left, the first product would have 400 x 400 elements.
    assert!(chain.explain().unwrap().held_bytes() < 400 * 400);

    assert_eq!(x.tensordot(&y, &[Axis(0)], &[Axis(0)]).eval().unwrap(), a.t().dot(&b).into_dyn());
    assert_eq!(x.vecdot(&y).eval().unwrap(), (&a * &b).sum_axis(Axis(1)));
    let outer = x.slice(s![.., 0]).outer(b.row(0));
    assert_eq!(outer.eval().unwrap(), a.slice(s![.., ..1]).dot(&b.slice(s![..1, ..])));
    for (subscripts, words) in [
        ("ij,jk", "lengths 3 and 400"),
        ("ij", "for 1 arrays"),
        ("ij,ij->k", "no array has"),
        ("i,ij", "names 1 axes"),
    ] {
        let refusal = einsum(subscripts, [&x, &y]).unwrap().eval().unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
}

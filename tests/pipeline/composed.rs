//! The methods that are made of several operations, against `std`.

use crate::common;
use crate::layouts::{any_bits, assert_same_bits};
use ndarray::{Array1, Axis, Zip};
use ndstream::Expr;

#[test]
fn of_integers() {
    let (engine, mut rng) = (common::engine(), fastrand::Rng::with_seed(1));
    macro_rules! each {
        ($($type:ty),*) => {$(
            let powers = (0..20).map(|n| 10_u64.pow(n)).chain((1..33).map(|n| ((1_u64 << n) - 1).pow(2)));
            let edges = powers.flat_map(|n| [n - 1, n]).map(|n| n as $type).chain([<$type>::MIN, <$type>::MAX, !0, 2]);
            let row: Array1<$type> = edges.chain((0..60).map(|_| any_bits::<$type>(&mut rng) >> rng.u32(..<$type>::BITS))).collect();
            let shape = (row.len(), row.len());
            let (column, y) = (row.view().insert_axis(Axis(1)), row.broadcast(shape).unwrap());
            let x = column.broadcast(shape).unwrap();
            let found = engine.map((x, y), |x, y| {
                let (sum, difference, product) = (x.overflowing_add(y), x.overflowing_sub(y), x.overflowing_mul(y));
                (sum.1, difference.1, product.1, x.abs_diff(y), x.wrapping_mul(y).wrapping_add(sum.0).wrapping_sub(product.0))
            }).unwrap();
            Zip::indexed(x).and(y).for_each(|at, &x, &y| {
                let overflows = (x.checked_add(y).is_none(), x.checked_sub(y).is_none(), x.checked_mul(y).is_none());
                assert_eq!((found.0[at], found.1[at], found.2[at]), overflows, "{x} {y}");
                assert_eq!((found.3[at], found.4[at]), (x.abs_diff(y).into(), x.wrapping_add(y)), "{x} {y}");
            });
            let expected = (row.mapv(|x| x.max(1).ilog2()), row.mapv(|x| x.max(1).ilog10()), row.mapv(|x| x.clamp(0, <$type>::MAX).isqrt()));
            assert_eq!(engine.map(&row, |x| (x.ilog2(), x.ilog10(), x.isqrt())).unwrap(), expected);
        )*};
    }
    each!(i8, u16, i32, i64, u64);
}

#[test]
fn of_floats() {
    let (engine, mut rng) = (common::engine(), fastrand::Rng::with_seed(2));
    macro_rules! each {
        ($($type:ty),*) => {$(
            let edges = [0.0, -0.0, <$type>::MIN_POSITIVE, -<$type>::MIN_POSITIVE / 2.0, <$type>::INFINITY, <$type>::NAN];
            let x: Array1<$type> = edges.into_iter().chain((0..2000).map(|_| any_bits(&mut rng))).collect();
            let found = engine.map(&x, |x| {
                (x.to_bits(), Expr::<$type>::from_bits(x.to_bits()), x.is_normal(), x.is_subnormal(), x.total_cmp(-0.0), x.sin_cos().1, x.cos())
            }).unwrap();
            assert_eq!((found.0, found.2, found.3), (x.mapv(<$type>::to_bits), x.mapv(<$type>::is_normal), x.mapv(<$type>::is_subnormal)));
            assert_eq!(found.4, x.mapv(|x| x.total_cmp(&-0.0) as i8));
            assert_same_bits(&found.1, &x);
            assert_same_bits(&found.5, &found.6);
        )*};
    }
    each!(f32, f64);
}

//! The kernels of the matrix product for each generation of GPU. An engine is made to choose each in turn.

use crate::common;
use crate::support::{column_major, generations, moderate, poisoned, random, whole};
use ndarray::{Array2, Axis, Zip, s};
use ndstream::half::{bf16, f16};

/// The rows, the columns and the inner length: whole vectors and ragged tiles, odd lengths, and a long inner axis.
const SHAPES: [(usize, usize, usize); 3] = [(136, 264, 72), (131, 67, 97), (56, 64, 1544)];

macro_rules! exact_in_every_layout {
    ($($name:ident: $type:ty, $from:expr;)*) => {$(
        #[test]
        fn $name() {
            let engines = generations();
            for (rows, columns, inner) in SHAPES {
                let (a, b) = (random(1, (rows, inner), whole::<f32>), random(2, (inner, columns), whole::<f32>));
                let (expected, absolute) = (a.dot(&b).mapv($from), (a.abs().dot(&-&b) + b.row(0)).mapv($from));
                let (a, b): (Array2<$type>, Array2<$type>) = (a.mapv($from), b.mapv($from));
                let (turned, poison) = ([column_major(&a), column_major(&b)], <$type>::NAN);
                for (k, engine) in engines.iter().enumerate() {
                    for (a, b) in [(&a, &b), (&turned[0], &b), (&a, &turned[1]), (&turned[0], &turned[1])] {
                        assert!(poisoned(&engine.lazy(a).dot(b), poison) == expected, "{rows} {columns} {inner} {k}");
                    }
                    // A product of two-byte floats is rounded before the bias is added, so only wider ones are exact.
                    let fused = engine.lazy(&a).abs().dot(-engine.lazy(&turned[1])) + b.row(0);
                    let found = poisoned(&fused, poison);
                    let tolerance = if size_of::<$type>() == 2 { 1.0 / 64.0 } else { 0.0 };
                    let is_close = |&x: &$type, &y: &$type| (f64::from(x) - f64::from(y)).abs() <= tolerance * f64::from(y).abs();
                    assert!(Zip::from(&found).and(&absolute).all(is_close), "{rows} {columns} {inner} {k}");
                }
            }
        }
    )*};
}

exact_in_every_layout! {
    f16_is_exact_in_every_layout: f16, f16::from_f32;
    bf16_is_exact_in_every_layout: bf16, bf16::from_f32;
    f32_is_exact_in_every_layout: f32, f32::from;
    f64_is_exact_in_every_layout: f64, f64::from;
}

#[test]
fn stacks_and_strided_views_are_multiplied() {
    let (a, b) = (random(1, (3, 160, 130), whole::<f32>), random(2, (65, 80), whole::<f32>));
    for engine in generations() {
        let on_device = engine.lazy(&a).persist().unwrap();
        let found = poisoned(&on_device.slice(s![.., ..;-2, ..;2]).matmul(&b), f32::NAN);
        for (found, a) in found.outer_iter().zip(a.outer_iter()) {
            assert_eq!(found, a.slice(s![..;-2, ..;2]).dot(&b));
        }
    }
}

/// The product as one chain of fused multiply-adds for each element.
fn chained(a: &Array2<f32>, b: &Array2<f32>) -> Array2<f32> {
    Array2::from_shape_fn((a.nrows(), b.ncols()), |(i, j)| {
        a.row(i).iter().zip(b.column(j)).fold(0.0, |sum, (x, y)| x.mul_add(*y, sum))
    })
}

#[test]
fn f32_is_as_accurate_as_a_chain_of_multiply_adds_at_every_size() {
    let engine = common::engine();
    // Positive numbers show a drift that signs would hide.
    for (inner, is_positive) in [(64, false), (64, true), (250, true)] {
        let number = |rng: &mut fastrand::Rng| {
            if is_positive { rng.f32() + 0.01 } else { moderate(rng) / 3.0 }
        };
        let (a, b) = (random(3, (66, inner), number), random(4, (inner, 50), number));
        for [left, right] in
            [[0, 0], [-40, -40], [45, 45], [-120, 110], [-65, -70], [125, -10], [-140, 20]]
        {
            let scaled = |x: &Array2<f32>, power: i32| {
                x.mapv(|x| (f64::from(x) * 2.0_f64.powi(power)) as f32)
            };
            let (a, b) = (scaled(&a, left), scaled(&b, right));
            let exact = a.mapv(f64::from).dot(&b.mapv(f64::from));
            let error = |found: Array2<f32>| (found.mapv(f64::from) - &exact).pow2().sum().sqrt();
            let [found, allowed] =
                [poisoned(&engine.lazy(&a).dot(&b), f32::NAN), chained(&a, &b)].map(error);
            assert!(
                found <= allowed,
                "{inner} {is_positive} {left} {right}: {found:e} > {allowed:e}"
            );
        }
    }
}

#[test]
fn every_bit_of_an_f32_passes_through_an_identity() {
    let a = random(5, (70, 96), |rng| {
        f32::from_bits(rng.u32(90 << 23..170 << 23) | rng.u32(..2) << 31)
    });
    for engine in generations() {
        assert_eq!(poisoned(&engine.lazy(&a).dot(engine.eye::<f32>(96)), f32::NAN), a);
    }
}

#[test]
fn infinities_and_nan_spread_as_in_a_chain_of_multiply_adds() {
    let (mut a, mut b) = (random(6, (140, 100), whole::<f32>), random(7, (100, 70), whole::<f32>));
    for (row, special) in
        [f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::MAX].into_iter().enumerate()
    {
        a[[40 * row, 30 * row]] = special;
    }
    a[[0, 99]] = f32::NEG_INFINITY;
    b.index_axis_mut(Axis(1), 69)[50] = f32::INFINITY;
    let expected = chained(&a, &b);
    for engine in generations() {
        let found = poisoned(&engine.lazy(&a).dot(&b), 0.5);
        assert!(Zip::from(&found).and(&expected).all(|x, y| x == y || x.is_nan() && y.is_nan()));
    }
}

#[test]
fn a_product_takes_the_cores_of_the_device_that_evaluates_it() {
    let a = random(8, (128, 128), whole::<f32>);
    let (expected, narrow) = (a.dot(&a).mapv(f16::from_f32), a.mapv(f16::from_f32));
    let (on_cpu, product) = (
        ndstream::Engine::new(&ndstream::Device::cpu()).unwrap(),
        common::engine().lazy(&narrow).dot(&narrow),
    );
    assert_eq!(on_cpu.eval(&product).unwrap(), expected);
}

#[test]
fn factors_with_formulas_are_exact_at_the_edges_of_their_tiles() {
    for engine in generations() {
        for (rows, columns, inner) in SHAPES {
            let (a, b) =
                (random(1, (rows, inner), whole::<f32>), random(2, (inner, columns), whole::<f32>));
            let (along, across) =
                (random(3, inner, whole::<f32>), random(4, (rows, 1), whole::<f32>));
            let expected = ((&a - &along) * &across).dot(&(&b + &b.row(0)));
            for [a, b] in [[a.clone(), column_major(&b)], [column_major(&a), b.clone()]] {
                let [a, b] = [a, b].map(|factor| engine.lazy_owned(factor).persist().unwrap());
                let (left, right) = ((&a - &along) * &across, &b + b.row(0));
                assert_eq!(poisoned(&left.dot(&right), f32::NAN), expected);
                let wide =
                    (a.cast::<f64>() - engine.lazy(&along).cast::<f64>()).dot(b.cast::<f64>());
                let narrow = (&a - &along).dot(&b).cast::<f64>();
                assert_eq!(poisoned(&wide, f64::NAN), narrow.eval().unwrap());
            }

            // Past the factor's edge there is no index, and none must be reported as bad.
            let table = engine.lazy_owned(random(5, 20, whole::<f32>)).persist().unwrap();
            let indices = engine.lazy_owned(a.abs() % 20.0 + 100.0).persist().unwrap();
            let picked = table.take(Axis(0), (indices - 100.0).cast::<i64>());
            let expected = picked.eval().unwrap().dot(&b);
            assert_eq!(poisoned(&picked.dot(&b), f32::NAN), expected);
        }
    }
}

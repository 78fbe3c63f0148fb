//! The setting that rounds a product and a sum only once.

use crate::common;
use crate::support::{moderate, poisoned, random};
use ndarray::Zip;
use ndstream::{Engine, Expr, while_loop};

#[test]
fn products_are_fused_only_if_that_is_asked_for() {
    let [a, b, c] = [1, 2, 3].map(|seed| random(seed, 999, moderate));
    let each = |formula: fn(f32, f32, f32) -> f32| {
        Zip::from(&a).and(&b).and(&c).map_collect(|&a, &b, &c| formula(a, b, c))
    };
    let engine = Engine::builder(&common::device()).fused_multiply_add(true).build().unwrap();
    let (product, other) = (engine.lazy(&a) * &b, engine.lazy(&c));
    assert_eq!(poisoned(&(&product + &other), f32::NAN), each(f32::mul_add));
    assert_eq!(poisoned(&(&other + &product), f32::NAN), each(f32::mul_add));
    assert_eq!(poisoned(&(&product - &other), f32::NAN), each(|a, b, c| a.mul_add(b, -c)));
    assert_eq!(poisoned(&(&other - &product), f32::NAN), each(|a, b, c| (-a).mul_add(b, c)));

    let in_loop = |a: Expr<f32>, b: Expr<f32>, c: Expr<f32>| {
        while_loop(a, 2, |x| (c - x * a).lt(999.0), |x| x * b - c).0
    };
    assert_eq!(
        engine.map((&a, &b, &c), in_loop).unwrap(),
        each(|a, b, c| a.mul_add(b, -c).mul_add(b, -c))
    );

    let plain = each(|a, b, c| a * b + c);
    assert_ne!(plain, each(f32::mul_add));
    assert_eq!(poisoned(&(common::engine().lazy(&a) * &b + &c), f32::NAN), plain);
}

#[test]
fn a_product_that_is_used_twice_is_rounded_for_both() {
    let engine = Engine::builder(&common::device()).fused_multiply_add(true).build().unwrap();
    let x = random(4, 99, moderate);
    let product = engine.lazy(&x) * 0.3;
    assert_eq!((&product - &product).abs().max().eval_scalar().unwrap(), 0.0);
    // The place of this quantile is 3 only once it is rounded.
    let steep =
        ndarray::Array1::from_shape_fn(11, |k| if k < 4 { k as f64 } else { f64::INFINITY });
    assert_eq!(engine.lazy(&steep).quantile(0.3).eval_scalar().unwrap(), 3.0);
}

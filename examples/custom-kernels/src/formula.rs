//! Black-Scholes for `Engine::map`: the kernel's arithmetic, on symbolic values.

use ndstream::Expr;
use std::f32::consts::FRAC_1_SQRT_2;

type Value = Expr<f32>;

/// The prices of a European call and put.
pub fn black_scholes(
    spot: Value,
    strike: Value,
    years: Value,
    rate: f32,
    volatility: f32,
) -> (Value, Value) {
    let normal_cdf = |x: Value| (x * FRAC_1_SQRT_2).erf().mul_add(0.5, 0.5);
    let spread = volatility * years.sqrt();
    let d1 = ((spot / strike).ln() + (rate + 0.5 * volatility * volatility) * years) / spread;
    let discounted = strike * (-rate * years).exp();
    let call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
    (call, call - spot + discounted)
}

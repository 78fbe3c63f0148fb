//! Option prices three ways: as a closure, as a kernel, and with rayon.
//!
//! The argument is the base-2 logarithm of the number of options. It is 26 by default.

#[path = "../formula.rs"]
mod formula;

use approx::assert_abs_diff_eq;
use example_kernels::{BLACK_SCHOLES, black_scholes};
use ndarray::{Array1, Zip};
use ndstream::{Device, Engine};
use std::error::Error;
use std::time::Instant;

const RATE: f32 = 0.02;
const VOLATILITY: f32 = 0.3;

type Prices = Array1<f32>;

/// Times the second of two runs into poisoned outputs: the first sets up streams and pages.
fn timed(
    name: &str,
    len: usize,
    mut run: impl FnMut(&mut Prices, &mut Prices) -> ndstream::Result<()>,
) -> ndstream::Result<[Prices; 2]> {
    let [mut call, mut put] = [(); 2].map(|()| Array1::from_elem(len, f32::NAN));
    run(&mut call, &mut put)?;
    let start = Instant::now();
    run(&mut call, &mut put)?;
    println!("{name:<20} {:>9.2?}", start.elapsed());
    Ok([call, put])
}

fn main() -> Result<(), Box<dyn Error>> {
    let power: u32 = std::env::args().nth(1).map_or(Ok(26), |text| text.parse())?;
    let len = 1_usize
        .checked_shl(power)
        .ok_or("give the logarithm of the number of options, such as 20")?;
    let random = |low: f32, high: f32| {
        Array1::from_shape_simple_fn(len, || low + (high - low) * fastrand::f32())
    };
    let (spot, strike, years) = (random(5.0, 30.0), random(1.0, 100.0), random(0.25, 10.0));

    let device = Device::best()?;
    let engine = Engine::new(&device)?;
    println!("{len} options on {device}");

    let expected = timed("Zip::par_for_each", len, |call, put| {
        Zip::from(call).and(put).and(&spot).and(&strike).and(&years).par_for_each(
            |call, put, spot, strike, years| {
                (*call, *put) = black_scholes(spot, strike, years, RATE, VOLATILITY);
            },
        );
        Ok(())
    })?;
    let by_closure = timed("closure", len, |call, put| {
        engine.map_into((&spot, &strike, &years), (call, put), |spot, strike, years| {
            formula::black_scholes(spot, strike, years, RATE, VOLATILITY)
        })
    })?;
    let by_kernel = timed("custom kernel", len, |call, put| {
        engine.run(BLACK_SCHOLES, (&spot, &strike, &years, RATE, VOLATILITY, call, put))
    })?;

    for (prices, expected) in by_closure.iter().chain(&by_kernel).zip(expected.iter().cycle()) {
        assert_abs_diff_eq!(prices, expected, epsilon = 1e-4);
    }
    println!("all prices agree to 0.0001");
    Ok(())
}

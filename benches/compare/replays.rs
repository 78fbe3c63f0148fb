//! What an evaluation costs the host when one like it has run before. The arrays are tiny, and on the device.

use crate::measure::{Bench, Outcome, median_of};
use ndarray::{Array1, Array2, Ix1, Ix2};
use ndstream::traits::Lazies;
use ndstream::{Engine, Lazy, Result};
use std::time::Duration;

const LEN: usize = 64;
/// The goal for the host's time, in milliseconds.
const GOAL: f64 = 0.015;

/// Notes the time that `persist` takes, which does not wait for the GPU, the same with the building of the graph,
/// and the time until the results are on the host.
fn measure<L: Lazies>(
    bench: &mut Bench,
    engine: &Engine,
    name: &str,
    build: impl Fn() -> L,
) -> Outcome {
    let built: L = build();
    let mut note = |what: &str, run: &dyn Fn() -> Result<()>| -> Outcome {
        // So few runs never fill the driver's queue, which would make the host wait.
        let time: f64 = median_of(101, Duration::ZERO, run)?;
        bench.note(&format!("{name}{what}"), LEN, time);
        Ok(engine.device().synchronize()?)
    };
    note(" replayed", &|| engine.persist(&built).map(drop))?;
    note(" built and replayed", &|| engine.persist(build()).map(drop))?;
    note(" built and waited for", &|| engine.eval(build()).map(drop))
}

pub fn run(bench: &mut Bench) -> Outcome {
    let engine: Engine = Engine::new(&bench.device)?;
    let x: Lazy<'static, f32, Ix1> = engine.lazy(&Array1::ones(LEN)).persist()?;
    let a: Lazy<'static, f32, Ix2> = engine.lazy(&Array2::eye(LEN)).persist()?;
    bench.note("goal for a replay", LEN, GOAL);
    measure(bench, &engine, "small sum", || x.sum())?;
    measure(bench, &engine, "small describe", || {
        (x.mean(), x.var(0.0), x.min(), x.max(), x.argmax())
    })?;
    measure(bench, &engine, "solver's step", || {
        let (image, square) = (a.dot(&x), x.dot(&x));
        let length = &square / x.dot(&image);
        let residual: Lazy<'static, f32, Ix1> = &x - &length * image;
        (&x + length * &x, &residual + residual.dot(&residual) / square * &x, residual)
    })
}

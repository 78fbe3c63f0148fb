//! What a closure costs the first time, and each time after that.

use crate::measure::{Bench, Outcome, middle, random};
use crate::race::{Rival, race};
use ndstream::{DeviceArray, Engine, Expr};
use std::cell::RefCell;
use std::time::Instant;

const OPERATIONS: usize = 50;
const LEN: usize = 1000;

/// A closure of which the share `functions` of the operations are such as `exp`. The rest are arithmetic.
fn closure(seed: u64, functions: f64) -> impl Fn(Expr<f32>) -> Expr<f32> + Copy {
    move |x| {
        let mut rng = fastrand::Rng::with_seed(seed);
        (0..OPERATIONS).fold(x, |y, _| match (rng.f64() < functions, rng.u8(..5)) {
            (false, 0) => y + x,
            (false, 1) => y * x,
            (false, 2) => y - 0.25,
            (false, 3) => y * 0.5,
            (false, _) => y.max(x),
            (true, 0) => y.exp(),
            (true, 1) => y.ln_1p(),
            (true, 2) => y.tanh(),
            (true, 3) => y / x,
            (true, _) => y.sin(),
        })
    }
}

pub fn run(bench: &mut Bench) -> Outcome {
    let (engine, on_cpu) = (Engine::new(&bench.device)?, Engine::new(&ndstream::Device::cpu())?);
    let host = random(LEN);
    let x = DeviceArray::from_array(&bench.device, &host)?;
    let out = RefCell::new(engine.map(&x, |x| x)?);
    for (name, functions) in [("light", 0.0), ("mixed", 0.25), ("heavy", 1.0)] {
        let mut times = Vec::new();
        for _ in 0..7 {
            // A seed that no run has had keeps the driver's cache on disk out of it.
            let (new, start) = (closure(fastrand::u64(..), functions), Instant::now());
            engine.map_into(&x, &mut *out.borrow_mut(), new)?;
            times.push(start.elapsed());
            let is_new = engine.last_run().is_some_and(|report| report.compiled == 1);
            if !is_new
                || (functions == 0.0 && out.borrow().to_array()? != on_cpu.map(&host, new)?)
            {
                return Err("a new closure was not compiled, or gave a wrong result".into());
            }
        }
        bench.note(&format!("new {name} closure"), OPERATIONS, middle(times));
    }
    bench.note("compile limit", OPERATIONS, 200.0);

    let known = || Ok(engine.map_into(&x, &mut *out.borrow_mut(), closure(1, 0.0))?);
    let built_in = || Ok(engine.process_into(&x, &mut *out.borrow_mut(), 2.0, 1.0)?);
    race(
        bench,
        OPERATIONS,
        [Rival::new("known closure", known), Rival::new("built-in", built_in)],
    )?;
    let built_in = bench.best("built-in", OPERATIONS).ok_or("it was not measured")?;
    bench.note("built-in plus 20 µs", OPERATIONS, built_in + 0.02);
    Ok(())
}

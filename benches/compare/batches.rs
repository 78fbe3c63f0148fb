//! Batches of 4 MiB, beside one job on the same bytes.

use crate::closures::require;
use crate::measure::{Bench, Outcome, median_of, random, sample};
use ndarray::{Axis, Slice};
use ndstream::Engine;
use std::time::Duration;

const BATCH: usize = 1 << 20;

pub fn run(bench: &mut Bench) -> Outcome {
    let count = if bench.device.info().is_gpu() { 1000 } else { 250 };
    let (engine, len) = (Engine::new(&bench.device)?, count * BATCH);
    let all = random(len).into_shared();
    let batches = || {
        let batch = |k: usize| {
            all.clone().slice_axis_move(Axis(0), Slice::from(k * BATCH..(k + 1) * BATCH))
        };
        (0..count).map(batch)
    };
    let mapped = || engine.map_batches(batches(), |x| x * 2.0 + 1.0);
    for (result, batch) in mapped().zip(batches()).take(10) {
        require(sample(&*result?) == sample(&batch) * 2.0 + 1.0, "a batch")?;
    }
    let (x, reduced) = (engine.lazy(&all), || engine.reduce_batches(batches(), |x| x.var(0.0)));
    require(
        (reduced()?[()] - x.var(0.0).eval_scalar()?).abs() < 1e-6,
        "a variance across batches",
    )?;

    let time = |run: &dyn Fn() -> ndstream::Result<()>| median_of(3, Duration::ZERO, run);
    bench.note("batches mapped", len, time(&|| mapped().try_for_each(|result| result.map(drop)))?);
    bench.note("one job mapped", len, time(&|| (&x * 2.0 + 1.0).eval().map(drop))?);
    bench.note("batches reduced", len, time(&|| reduced().map(drop))?);
    bench.note("one job reduced", len, time(&|| x.var(0.0).eval().map(drop))?);
    Ok(())
}

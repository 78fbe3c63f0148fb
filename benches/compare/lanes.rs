//! Reductions on the device, along each axis of shapes from tall to wide, beside their bytes' time.

use crate::closures::require;
use crate::measure::{Bench, Outcome, median_of};
use ndarray::{Axis, Ix2, s};
use ndstream::{DeviceArray, Engine, Lazy, Result};
use std::time::Duration;

const LEN: usize = 1 << 26;

pub fn run(bench: &mut Bench) -> Outcome {
    let (engine, stream) = (Engine::new(&bench.device)?, bench.device.stream()?);
    let (all, mut twin) = (
        engine.normal::<f32, _>(LEN, 1).eval_on_device()?,
        DeviceArray::zeros(&bench.device, LEN)?,
    );
    let time = |job: &mut dyn FnMut() -> Result<()>| median_of(7, Duration::from_millis(10), job);
    // A copy reads and writes each byte.
    let for_byte = time(&mut || stream.copy(&all, &mut twin)?.synchronize())? / (8 * LEN) as f64;

    type Reduction = fn(&Lazy<'_, f32, Ix2>, Axis) -> Result<()>;
    let reductions: [(&str, usize, Reduction); 4] = [
        ("sum", 4, |x, axis| x.sum_axis(axis).eval_on_device().map(drop)),
        ("max", 4, |x, axis| x.max_axis(axis).eval_on_device().map(drop)),
        ("var", 4, |x, axis| x.var_axis(axis, 0.0).eval_on_device().map(drop)),
        ("argmax", 8, |x, axis| x.argmax_axis(axis).eval_on_device().map(drop)),
    ];
    let mut worst = (0.0, 1.0);
    for columns in [2, 4, 7, 9, 13, 16, 19, 22, 24].map(|power| 1_usize << power) {
        let (rows, lazy) = (LEN / columns, engine.lazy(&all));
        for (order, x) in
            [("C", lazy.reshape((rows, columns))), ("F", lazy.reshape((columns, rows)).t())]
        {
            for axis in [Axis(0), Axis(1)] {
                let last = if axis == Axis(0) { x.slice(s![.., -1]) } else { x.slice(s![-1, ..]) };
                let (lane, found) = engine.eval((&last, &x.max_axis(axis).slice(s![-1])))?;
                require(found[()] == lane.fold(f32::MIN, |a, &b| a.max(b)), "a maximum")?;
                for (name, size, reduce) in reductions {
                    let bytes = 4 * LEN + size * LEN / [rows, columns][axis.0];
                    let (ours, least) = (time(&mut || reduce(&x, axis))?, bytes as f64 * for_byte);
                    bench.note(
                        &format!("{name} of {rows} x {columns} {order}, axis {} (ratio)", axis.0),
                        LEN,
                        ours / least,
                    );
                    worst = if ours / least > worst.0 / worst.1 { (ours, least) } else { worst };
                }
            }
        }
    }
    bench.note("worst reduction", LEN, worst.0);
    bench.note("worst reduction's bytes", LEN, worst.1);
    Ok(())
}

//! A kernel with a data-dependent loop, `f32` in and `u32` out, over a row and a column that broadcast.

use example_kernels::{MANDELBROT, mandelbrot};
use ndarray::{Array1, Array2, Axis, Zip, s};
use ndstream::{Device, Engine};
use std::time::Instant;

const ROWS: usize = 960;
const COLUMNS: usize = 1440;
const LIMIT: u32 = 200;

fn main() -> ndstream::Result<()> {
    let device = Device::best()?;
    let engine = Engine::new(&device)?;
    let re = Array1::linspace(-2.1_f32, 0.9, COLUMNS);
    let im = Array1::linspace(-1.0_f32, 1.0, ROWS).insert_axis(Axis(1));

    let mut steps = Array2::from_elem((ROWS, COLUMNS), u32::MAX);
    let start = Instant::now();
    engine.run(MANDELBROT, (&re, &im, LIMIT, &mut steps))?;
    println!("{} points on {device} in {:.1?}, setting up included", steps.len(), start.elapsed());

    // The function is still a plain function.
    Zip::from(&steps).and_broadcast(&re).and_broadcast(&im).par_for_each(|&steps, re, im| {
        assert_eq!(steps, mandelbrot(re, im, LIMIT));
    });
    for row in steps.slice(s![..;40, ..;20]).rows() {
        let shade = |&steps: &u32| {
            b" .:-=+*%@"[if steps == LIMIT { 8 } else { steps.ilog2() as usize }] as char
        };
        println!("{}", row.iter().map(shade).collect::<String>());
    }
    Ok(())
}

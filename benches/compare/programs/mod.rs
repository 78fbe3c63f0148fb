//! Programs from NPBench, written from their mathematics as a user would write them.
//!
//! `peers/programs.py` has the same in Python, and checks its results against those from here.
//! Where there is no GPU, the arrays are small and NumPy is the only peer, so that is a check and no race.

#![allow(clippy::reversed_empty_ranges, reason = "in `s!`, a negative end counts from the back")]

mod linear;
mod loops;
mod others;

use crate::measure::{Bench, Outcome, median_of, timed};
use crate::operations::LEN;
use crate::python;
use ndarray::{Dimension, IntoDimension, Ix1, Ix2, Ix3, Ix4, s};
use ndstream::traits::Lazies;
use ndstream::{Engine, Lazy, Result};
use serde_json::{Value, json};
use std::path::Path;
use std::time::Duration;

type Vector = Lazy<'static, f32, Ix1>;
type Matrix = Lazy<'static, f32, Ix2>;
type Cube = Lazy<'static, f32, Ix3>;
type Tensor = Lazy<'static, f32, Ix4>;

/// The inputs are squares modulo this prime, which look random and are the same in Python.
const MODULUS: i64 = 1_000_003;
/// The peers' results are compared with ours in up to this many places.
const MOST_SAMPLES: usize = 1000;

/// The name of the one program that is also timed with `fused_multiply_add`.
const FUSED: &str = "mandelbrot, fused";

/// The arrays that a program gives.
trait Results: Lazies {
    fn flattened(&self) -> Vec<Vector>;
}

impl<D: Dimension> Results for Lazy<'static, f32, D> {
    fn flattened(&self) -> Vec<Vector> {
        vec![self.flatten()]
    }
}

impl<A: Results, B: Results> Results for (A, B) {
    fn flattened(&self) -> Vec<Vector> {
        [self.0.flattened(), self.1.flattened()].concat()
    }
}

struct Trial<'b> {
    bench: &'b mut Bench,
    engine: Engine,
    /// The shapes of the inputs that have been made for the next program.
    shapes: Vec<Vec<usize>>,
    /// For each program that has run, what Python needs in order to repeat and check it.
    programs: Vec<Value>,
}

impl Trial<'_> {
    /// The side of a large matrix.
    fn wide(&self) -> usize {
        if self.bench.device.info().is_gpu() { 8192 } else { 256 }
    }

    /// The next input on the device, with values from 0 to 1.
    fn input<E: IntoDimension>(&mut self, shape: E) -> Result<Lazy<'static, f32, E::Dim>> {
        let shape: E::Dim = shape.into_dimension();
        self.shapes.push(shape.slice().to_vec());
        let first: i64 = 12_345 * self.shapes.len() as i64;
        let roots = self.engine.range(first, first + shape.size() as i64, 1);
        // Dividing by a power of two is exact, however a peer does it.
        let values: Vector = (&roots * &roots % MODULUS).cast::<f32>() / (1 << 20) as f32;
        values.reshape(shape).persist()
    }

    fn measure<R: Results>(&mut self, name: &str, program: impl Fn() -> Result<R>) -> Outcome {
        // `persist` returns while its kernels still run, and the peers are timed until theirs have ended.
        let run =
            || self.engine.persist(program()?).and_then(|_| self.engine.device().synchronize());
        let (first, ()) = timed(|| Ok(run()?))?;
        self.bench.note(&format!("{name} program, first run"), LEN, first.as_secs_f64() * 1e3);
        let later: f64 = median_of(5, Duration::from_millis(20), run)?;
        self.bench.note(&format!("{name} program"), LEN, later);

        let sample = |result: Vector| -> Result<Value> {
            let step: usize = (result.len()? / MOST_SAMPLES) | 1;
            let values: Vec<f32> = result.persist()?.slice(s![..;step]).eval()?.to_vec();
            Ok(json!({ "step": step, "values": values }))
        };
        let samples: Vec<Value> =
            program()?.flattened().into_iter().map(sample).collect::<Result<_>>()?;
        let shapes: Vec<Vec<usize>> = std::mem::take(&mut self.shapes);
        self.programs.push(json!({ "name": name, "shapes": shapes, "samples": samples }));
        Ok(())
    }

    fn measure_all(&mut self) -> Outcome {
        /// Measures a call of a program. Each argument is a name with the shape of that input.
        macro_rules! measure {
            ($module:ident::$name:ident($($input:ident: $shape:expr),*) $($question:tt)?) => {{
                $(let $input = self.input($shape)?;)*
                self.measure(stringify!($name), || {
                    let results = $module::$name($(&$input),*)$($question)?;
                    Ok(results)
                })?;
            }};
        }
        let (n, wide): (usize, usize) = (self.wide() / 4, self.wide());
        let (square, large, long) = ((n, n), (wide, wide), wide * wide);

        measure!(linear::gemm(a: square, b: square, c: square));
        measure!(linear::k2mm(a: square, b: square, c: square, d: square));
        measure!(linear::k3mm(a: square, b: square, c: square, d: square));
        measure!(linear::syrk(a: square, c: square));
        measure!(linear::syr2k(a: square, b: square, c: square));
        measure!(linear::symm(a: square, b: square, c: square));
        measure!(linear::trmm(a: square, b: square));
        measure!(linear::doitgen(a: (n / 4, n / 4, 128), c: (128, 128)));
        measure!(linear::atax(a: large, x: wide));
        measure!(linear::bicg(a: large, p: wide, r: wide));
        measure!(linear::mvt(a: large, x: wide, y: wide));
        measure!(linear::gesummv(a: large, b: large, x: wide));
        measure!(linear::gemver(a: large, u: wide, v: wide, y: wide, z: wide));
        measure!(linear::covariance(samples: (wide, n))?);
        measure!(linear::correlation(samples: (wide, n))?);
        measure!(loops::jacobi_1d(a: long / 2)?);
        measure!(loops::jacobi_2d(a: (wide / 2, wide))?);
        measure!(loops::heat_3d(a: (n / 8, n / 8, n / 4))?);
        measure!(loops::fdtd_2d(ex: (n, wide), ey: (n, wide), hz: (n, wide))?);
        measure!(loops::floyd_warshall(distances: (2 * n, 2 * n))?);
        measure!(loops::nbody(positions: (2 * n, 3), masses: 2 * n)?);
        measure!(others::softmax(x: (16, 16, n / 4, n / 4)));
        measure!(others::mlp(x: (wide, n), w1: square, w2: square, w3: (n, 128), bias: n));
        measure!(others::conv2d_bias(x: (16, n / 8, n / 8, 16), w: (3, 3, 16, 16), bias: 16)?);
        measure!(others::hdiff(field: (n / 4, n / 4, 128), coefficients: (n / 4, n / 4, 128)));
        measure!(others::arc_distance(a: long / 2, b: long / 2, c: long / 2, d: long / 2));
        measure!(others::compute(a: large, b: large));
        measure!(others::go_fast(a: large));
        measure!(others::azimint(values: long / 2, radii: long / 2));
        measure!(others::mandelbrot(columns: wide, rows: wide));
        measure!(loops::conjugate_gradients(a: square, diagonal: n, b: n)?);
        measure!(others::layer_norm(x: (8 * wide, n / 2), scale: n / 2, shift: n / 2));
        measure!(others::batch_norm(x: (64, 64, n / 16, n / 16)));
        measure!(others::log_sum_exp(x: large));
        measure!(others::transpose(a: large));
        Ok(())
    }
}

pub fn run(bench: &mut Bench) -> Outcome {
    let engine: Engine = Engine::new(&bench.device)?;
    let mut trial: Trial<'_> = Trial { bench, engine, shapes: Vec::new(), programs: Vec::new() };
    trial.measure_all()?;
    let programs: Vec<Value> = std::mem::take(&mut trial.programs);
    // The peers fuse multiplications and additions by default, and this program does nothing else.
    trial.engine = Engine::builder(&trial.bench.device).fused_multiply_add(true).build()?;
    let (columns, rows): (Vector, Vector) =
        (trial.input(trial.wide())?, trial.input(trial.wide())?);
    trial.measure(FUSED, || Ok(others::mandelbrot(&columns, &rows)))?;
    drop((columns, rows));
    // The peers need the device's memory.
    drop(trial.engine);

    let is_gpu: bool = bench.device.info().is_gpu();
    let file: tempfile::NamedTempFile = tempfile::NamedTempFile::new()?;
    serde_json::to_writer(&file, &json!({ "is_gpu": is_gpu, "programs": programs }))?;
    let packages: &[&str] = if is_gpu { &["cupy", "torch", "jax"] } else { &["numpy"] };
    let paths: [&Path; 1] = [file.path()];
    python::script_with(bench, include_str!("../../peers/programs.py"), packages, &paths)?;
    if is_gpu {
        note_ratios(bench, &programs);
    }
    Ok(())
}

/// Notes each program's time over that of its best peer, and the geometric mean of those ratios.
fn note_ratios(bench: &mut Bench, programs: &[Value]) {
    let mut ratios: Vec<f64> = Vec::new();
    for name in programs.iter().filter_map(|program: &Value| program["name"].as_str()) {
        let time = |side: &str| bench.best(&format!("{name} program{side}"), LEN);
        if let Some((ours, theirs)) = time("").zip(time(" best peer")) {
            ratios.push(ours / theirs);
            bench.note(&format!("{name} program (ratio)"), LEN, ours / theirs);
        }
    }
    if !ratios.is_empty() {
        let mean: f64 = ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64);
        bench.note("programs (geometric mean of ratios)", LEN, mean);
    }
}

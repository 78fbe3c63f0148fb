//! Times programs, and has the peers check and time the same.

use super::Vector;
use super::ratios;
use crate::measure::{Bench, Outcome, median_of, timed};
use crate::operations::LEN;
use crate::python;
use ndarray::{Dimension, IntoDimension, s};
use ndstream::traits::Lazies;
use ndstream::{Engine, Lazy, Result};
use serde_json::{Value, json};
use std::path::Path;
use std::time::Duration;

/// The inputs are squares modulo this prime, which look random and are the same in Python.
const MODULUS: i64 = 1_000_003;
/// The peers' results are compared with ours in up to this many places.
const MOST_SAMPLES: usize = 1000;

/// The arrays that a program gives.
pub trait Results: Lazies {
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

impl<A: Results, B: Results, C: Results> Results for (A, B, C) {
    fn flattened(&self) -> Vec<Vector> {
        [self.0.flattened(), self.1.flattened(), self.2.flattened()].concat()
    }
}

pub struct Trial<'b> {
    bench: &'b mut Bench,
    engine: Engine,
    /// The shapes of the inputs that have been made for the next program.
    shapes: Vec<Vec<usize>>,
    /// For each program that has run, what Python needs in order to repeat and check it.
    programs: Vec<Value>,
}

impl<'b> Trial<'b> {
    pub fn new(bench: &'b mut Bench, engine: Engine) -> Self {
        Self { bench, engine, shapes: Vec::new(), programs: Vec::new() }
    }

    /// The side of a large matrix.
    pub fn wide(&self) -> usize {
        if self.bench.device.info().is_gpu() { 8192 } else { 256 }
    }

    /// The next input on the device, with values from 0 to 1.
    pub fn input<E: IntoDimension>(&mut self, shape: E) -> Result<Lazy<'static, f32, E::Dim>> {
        let shape: E::Dim = shape.into_dimension();
        self.shapes.push(shape.slice().to_vec());
        let first: i64 = 12_345 * self.shapes.len() as i64;
        let roots = self.engine.range(first, first + shape.size() as i64, 1);
        // Dividing by a power of two is exact, however a peer does it.
        let values: Vector = (&roots * &roots % MODULUS).cast::<f32>() / (1 << 20) as f32;
        values.reshape(shape).persist()
    }

    pub fn measure<R: Results>(&mut self, name: &str, program: impl Fn() -> Result<R>) -> Outcome {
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

    /// Runs the peers on the programs so far, which `source` has in Python, and notes the ratios under the name `group`.
    pub fn compare(self, source: &str, group: &str) -> Outcome {
        // The peers need the device's memory.
        let Self { bench, engine, programs, .. } = self;
        drop(engine);
        let is_gpu: bool = bench.device.info().is_gpu();
        let file: tempfile::NamedTempFile = tempfile::NamedTempFile::new()?;
        serde_json::to_writer(&file, &json!({ "is_gpu": is_gpu, "programs": programs }))?;
        let packages: &[&str] = if is_gpu { &["cupy", "torch", "jax"] } else { &["numpy"] };
        let paths: [&Path; 1] = [file.path()];
        let script: String = [
            include_str!("../../peers/indexing.py"),
            source,
            include_str!("../../peers/program_runner.py"),
        ]
        .concat();
        // The ratios of the other programs are worth having even if a peer has failed on one.
        let outcome: Outcome = python::script_with(bench, &script, packages, &paths);
        if is_gpu {
            ratios::note(
                bench,
                programs.iter().filter_map(|program: &Value| program["name"].as_str()),
                group,
            );
        }
        outcome
    }
}

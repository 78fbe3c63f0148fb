//! The run with no arguments: one job, serially and then on several streams.

use crate::arguments::Common;
use crate::failure::{Failure, Result};
use ndstream::ndarray::{ArrayView1, ArrayViewMut1};
use ndstream::{Device, DeviceChoice, Pipeline, TimelineFile};
use std::io::Write;
use std::iter::{repeat_with, zip};
use std::thread;
use std::time::{Duration, Instant};

pub const LEN: usize = 32 << 20;
const ITER: u32 = 100;
const STREAMS: usize = 8;
const TIMED_RUNS: usize = 3;

pub fn run(options: &Common, len: usize, out: &mut impl Write) -> Result<()> {
    let timeline_file = options.timeline.as_ref().map(TimelineFile::create).transpose()?;
    let choice = options.device_choice()?;
    let device = Device::open(choice)?;
    let why = match options.device {
        None if choice != DeviceChoice::Auto => "NDSTREAM_DEVICE names it",
        _ => device.why(),
    };
    let title = format!("a += b, {ITER} times, on {len} f32");
    writeln!(out, "device     {device}\nwhy        {why}")?;
    writeln!(out, "job        {title} in ordinary memory")?;
    if cfg!(debug_assertions) {
        writeln!(out, "note       this build is not optimised; use `cargo run --release`")?;
    }
    let mut problem = Problem::random(len);

    let mut serial = Pipeline::builder(&device).streams(1).chunk_size(usize::MAX).build()?;
    let serial_time = problem.median_time(&mut serial)?;
    drop(serial);
    writeln!(out, "\nserial     {}", speed(len, serial_time))?;

    let mut overlapped = Pipeline::builder(&device).streams(STREAMS).build()?;
    let time = problem.median_time(&mut overlapped)?;
    let gain = serial_time.div_duration_f64(time);
    writeln!(out, "{STREAMS} streams  {}  {gain:.1}x", speed(len, time))?;
    writeln!(out, "\nEvery result equals a plain loop's on the CPU, bit for bit.")?;
    writeln!(out, "Times are medians of {TIMED_RUNS} runs. GB/s counts a and b in, and a out.")?;
    if !device.info().is_gpu() {
        writeln!(out, "The CPU device copies nothing, so any gain here comes from more cores.")?;
    }

    // Recording costs a little, so it has a run of its own.
    overlapped.set_recording(true);
    problem.solve(&mut overlapped)?;
    let timeline = overlapped.timeline().expect("the last run was recorded");
    if let Some(file) = timeline_file {
        file.save(timeline, &title)?;
    }
    writeln!(out, "\nOne more run on {STREAMS} streams, recorded:\n")?;
    writeln!(out, "{}\n", timeline.chart(chart_width()).trim_end())?;
    writeln!(out, "{}", timeline.summary().to_string().trim_end())?;
    Ok(())
}

fn speed(len: usize, time: Duration) -> String {
    let billions_per_second = |count: usize| count as f64 / time.as_secs_f64() / 1e9;
    format!(
        "{:8.1} ms  {:6.2} GB/s  {:7.1} G additions/s",
        time.as_secs_f64() * 1e3,
        billions_per_second(3 * len * size_of::<f32>()),
        billions_per_second(len * ITER as usize),
    )
}

fn chart_width() -> usize {
    let columns = console::Term::stdout().size_checked().map(|(_, columns)| columns);
    columns.map_or(100, usize::from).min(140)
}

struct Problem {
    a: Vec<f32>,
    b: Vec<f32>,
    expected: Vec<f32>,
    result: Vec<f32>,
}

impl Problem {
    fn random(len: usize) -> Self {
        let mut random = fastrand::Rng::new();
        let mut array = || repeat_with(|| random.f32()).take(len).collect::<Vec<_>>();
        let (a, b) = (array(), array());
        Self { expected: add_on_all_cores(&a, &b), result: vec![0.0; len], a, b }
    }

    fn median_time(&mut self, pipeline: &mut Pipeline) -> Result<Duration> {
        // A pipeline's first job creates its streams and memory, and loads the kernel.
        self.solve(pipeline)?;
        let mut times =
            (0..TIMED_RUNS).map(|_| self.solve(pipeline)).collect::<Result<Vec<_>>>()?;
        times.sort();
        Ok(times[TIMED_RUNS / 2])
    }

    /// Runs the job once and checks it. The time covers the job alone.
    fn solve(&mut self, pipeline: &mut Pipeline) -> Result<Duration> {
        self.result.copy_from_slice(&self.a);
        let start = Instant::now();
        pipeline.add(ArrayViewMut1::from(&mut self.result), ArrayView1::from(&self.b), ITER)?;
        let time = start.elapsed();

        let differ = |(found, expected): (&f32, &f32)| found.to_bits() != expected.to_bits();
        match zip(&self.result, &self.expected).position(differ) {
            None => Ok(time),
            Some(k) => Err(Failure::Other(format!(
                "element {k} is {} on {}, and should be {}; please report this, with the output of `ndstream info`",
                self.result[k],
                pipeline.device(),
                self.expected[k]
            ))),
        }
    }
}

/// The expected result, from code that shares nothing with the library.
fn add_on_all_cores(a: &[f32], b: &[f32]) -> Vec<f32> {
    /// Small enough to stay in the first-level cache through all its additions.
    const BLOCK: usize = 1024;

    let mut sum = a.to_vec();
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let share = a.len().div_ceil(cores).max(1);
    thread::scope(|scope| {
        for (sum, b) in zip(sum.chunks_mut(share), b.chunks(share)) {
            scope.spawn(move || {
                for (sum, b) in zip(sum.chunks_mut(BLOCK), b.chunks(BLOCK)) {
                    for _ in 0..ITER {
                        zip(&mut *sum, b).for_each(|(sum, b)| *sum += b);
                    }
                }
            });
        }
    });
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_both_schedules_and_saves_the_timeline() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.svg");
        let options = Common { timeline: Some(path.clone()), device: None };
        let mut printed = Vec::new();
        run(&options, 200_003, &mut printed).unwrap();

        let printed = String::from_utf8(printed).unwrap();
        let device = Device::best().unwrap().to_string();
        for part in [&device, "\nserial ", "\n8 streams ", "GB/s", "bit for bit", "kernel"] {
            assert!(printed.contains(part), "no {part:?} in:\n{printed}");
        }
        assert!(std::fs::read_to_string(path).unwrap().contains("on 200003 f32"));
    }

    #[test]
    fn one_wrong_bit_fails_the_check() {
        let mut problem = Problem::random(1000);
        problem.expected[777] = problem.expected[777].next_up();
        let mut pipeline = Pipeline::new(&Device::best().unwrap()).unwrap();
        let failure = problem.solve(&mut pipeline).unwrap_err();
        assert!(failure.to_string().starts_with("element 777 "), "{failure}");
    }
}

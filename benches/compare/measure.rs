//! Timing, random arrays, and the list of figures.

use crate::cpp::Cpp;
use ndarray::{Array, ArrayRef, Dimension, IntoDimension, Slice, Zip};
use ndstream::Device;
use rayon::prelude::*;
use std::time::{Duration, Instant};

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub struct Bench {
    pub device: Device,
    /// The lengths at which most things are measured.
    pub lens: Vec<usize>,
    /// The time that a race may spend on each rival, beyond its least number of rounds.
    pub patience: Duration,
    figures: Vec<(String, usize, f64)>,
    /// Built when it is first wanted.
    cpp: Option<Option<Cpp>>,
}

impl Bench {
    pub fn new(device: Device) -> Self {
        let lens = if device.info().is_gpu() { vec![1 << 25, 1 << 28] } else { vec![1 << 25] };
        Self { device, lens, patience: Duration::ZERO, figures: Vec::new(), cpp: None }
    }

    /// The C++ baselines, if there is a GPU and `nvcc`.
    pub fn cpp(&mut self) -> Outcome<Option<Cpp>> {
        if self.cpp.is_none() && self.device.info().is_gpu() {
            self.cpp = Some(Cpp::build()?);
        }
        Ok(self.cpp.flatten())
    }

    /// Keeps a figure, which is in milliseconds unless its name says otherwise.
    pub fn note(&mut self, name: &str, len: usize, figure: f64) {
        self.figures.push((name.into(), len, figure));
        print!("{}", line(name, len, figure));
    }

    /// The lowest figure called `name`, or `name: variant`.
    pub fn best(&self, name: &str, len: usize) -> Option<f64> {
        let named = self
            .figures
            .iter()
            .filter(|figure| figure.0.split(':').next() == Some(name) && figure.1 == len);
        named.map(|figure| figure.2).min_by(f64::total_cmp)
    }

    /// The lengths at which `name` was measured.
    pub fn lens_of(&self, name: &str) -> Vec<usize> {
        self.figures.iter().filter(|figure| figure.0 == name).map(|figure| figure.1).collect()
    }

    pub fn figures(&self) -> impl Iterator<Item = (&str, usize, f64)> {
        self.figures.iter().map(|(name, len, figure)| (name.as_str(), *len, *figure))
    }
}

fn line(name: &str, len: usize, figure: f64) -> String {
    format!("{name:<58} {:>6} {figure:>11.4}\n", size_name(len))
}

pub fn size_name(len: usize) -> String {
    if len.is_power_of_two() { format!("2^{}", len.ilog2()) } else { len.to_string() }
}

/// The median milliseconds of at least 7 runs and 100 ms, after one to warm up.
pub fn median<E: Into<Box<dyn std::error::Error>>>(
    workload: impl FnMut() -> Result<(), E>,
) -> Outcome<f64> {
    median_of(7, Duration::from_millis(100), workload)
}

pub fn median_of<E: Into<Box<dyn std::error::Error>>>(
    runs: usize,
    at_least: Duration,
    workload: impl FnMut() -> Result<(), E>,
) -> Outcome<f64> {
    times_of(runs, at_least, workload).map(middle)
}

pub fn times_of<E: Into<Box<dyn std::error::Error>>>(
    runs: usize,
    at_least: Duration,
    mut workload: impl FnMut() -> Result<(), E>,
) -> Outcome<Vec<Duration>> {
    workload().map_err(Into::into)?;
    let (mut times, began) = (Vec::new(), Instant::now());
    while times.len() < runs || began.elapsed() < at_least {
        let start = Instant::now();
        workload().map_err(Into::into)?;
        times.push(start.elapsed());
    }
    Ok(times)
}

/// One run's time, and what it made. Freeing that is left out.
pub fn timed<T>(make: impl FnOnce() -> Outcome<T>) -> Outcome<(Duration, T)> {
    let start = Instant::now();
    let made = std::hint::black_box(make()?);
    Ok((start.elapsed(), made))
}

/// New memory for `len` `f32`, whose pages all cores have mapped. They are huge, as ours are.
pub fn touched(len: usize) -> memmap2::MmapMut {
    let mut memory = memmap2::MmapMut::map_anon(4 * len).expect("enough memory");
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    memory
        .par_chunks_mut(2 << 20)
        .for_each(|huge| huge.chunks_mut(4 << 10).for_each(|page| page[0] = 1));
    memory
}

/// The median, in milliseconds.
pub fn middle(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}

pub fn randomise<D: Dimension>(array: &mut ArrayRef<f32, D>) {
    let pages = array.as_slice_memory_order_mut().expect("a whole array").par_chunks_mut(1 << 16);
    pages.for_each_init(fastrand::Rng::new, |rng, values| values.fill_with(|| rng.f32() + 0.25));
}

/// Values from 0.25 to 1.25.
pub fn random<D: Dimension>(shape: impl IntoDimension<Dim = D>) -> Array<f32, D> {
    let mut array = Array::zeros(shape.into_dimension());
    randomise(&mut array);
    array
}

/// Every 61st element along the last axis, which meets every chunk.
pub fn sample<D: Dimension>(array: &ArrayRef<f32, D>) -> Array<f32, D> {
    let last = array.ndim() - 1;
    Zip::from(
        array.slice_each_axis(|axis| Slice::new(0, None, if axis.axis.0 == last { 61 } else { 1 })),
    )
    .par_map_collect(|&x| x)
}

pub fn random_pinned(device: &Device, len: usize) -> Outcome<ndstream::PinnedArray<f32>> {
    let mut array = ndstream::PinnedArray::zeros(device, len)?;
    randomise(&mut array);
    Ok(array)
}

/// The MiB by which `run` takes the process's resident memory above what it is now.
pub fn growth_of_peak(run: impl FnOnce() -> Outcome) -> Outcome<f64> {
    // Writing 5 resets the peak to what is resident now.
    std::fs::write("/proc/self/clear_refs", "5")?;
    let before = peak_mib()?;
    run()?;
    Ok(peak_mib()? - before)
}

fn peak_mib() -> Outcome<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next())
        .ok_or("no VmHWM")?;
    Ok(kib.parse::<f64>()? / 1024.0)
}

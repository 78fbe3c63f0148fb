//! What the lessons share: a device, sizes that suit it, test data, and a way to show a timeline.
#![allow(dead_code, reason = "each lesson uses a part")]

use ndstream::ndarray::{Array1, ArrayRef1};
use ndstream::timeline::{Span, Stage, Timeline};
use ndstream::{CpuOptions, Device, DeviceArray, PinnedArray, Stream, kernels};
use std::path::PathBuf;
use std::time::Duration;

pub type Result<T = (), E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// What happens to each chunk.
pub const ROUND_TRIP: [Stage; 3] = [Stage::Upload, Stage::Kernel, Stage::Download];

/// Slow, so that a busy laptop's hiccups are small beside a copy.
const SIMULATED_BYTES_PER_SECOND: f64 = 0.1e9;

pub struct Lab {
    pub device: Device,
    /// The elements in an array: enough for a copy to dwarf the call that starts it.
    pub len: usize,
    /// With this many additions, `add` takes nearly as long as an upload.
    pub iter: u32,
    /// What `add` adds.
    pub ones: DeviceArray<f32>,
}

impl Lab {
    /// A GPU if there is one. Otherwise the CPU plays a GPU that one kernel fills.
    pub fn open() -> Result<Self> {
        Self::with_simulated_kernels(1)
    }

    /// Like `open`, but a simulated device runs this many kernels at once.
    pub fn with_simulated_kernels(at_once: usize) -> Result<Self> {
        let (mut device, mut len) = (Device::best()?, 1 << 25);
        if !device.info().is_gpu() {
            println!("Simulating a GPU on the CPU: {}", device.why());
            let options = CpuOptions::new().simulate_link(SIMULATED_BYTES_PER_SECOND, 2);
            (device, len) = (Device::cpu_with(options.concurrent_kernels(at_once))?, 1 << 20);
        }
        let mut ones = DeviceArray::zeros(&device, len)?;
        device.stream()?.fill(&mut ones, 1.0)?.synchronize()?;
        let iter = balance(&device, &ones)?;
        println!("{device}: {len} elements, {iter} additions to each");
        Ok(Self { device, len, iter, ones })
    }

    pub fn streams(&self, count: usize) -> ndstream::Result<Vec<Stream<'static>>> {
        (0..count).map(|_| self.device.stream()).collect()
    }

    pub fn input(&self) -> ndstream::Result<PinnedArray<f32>> {
        PinnedArray::from_array(&self.device, &Array1::from_iter((0..self.len).map(input_at)))
    }

    pub fn output(&self) -> ndstream::Result<PinnedArray<f32>> {
        PinnedArray::zeros(&self.device, self.len)
    }
}

/// Finds `Lab::iter` by trial. That also loads the kernel, so no lesson times the loading.
fn balance(device: &Device, ones: &DeviceArray<f32>) -> Result<u32> {
    let host = PinnedArray::<f32>::zeros(device, ones.len())?;
    let (mut x, mut iter) = (DeviceArray::zeros(device, ones.len())?, 256);
    for _ in 0..3 {
        let ((), timeline) = device.recorded_scope(|scope| {
            let stream = scope.stream()?;
            for _ in 0..2 {
                stream.upload(&host, &mut x)?.launch(kernels::add(), (&mut x, ones, iter))?;
            }
            Ok(())
        })?;
        let [upload, kernel] = [Stage::Upload, Stage::Kernel].map(|stage| {
            let times = spans(&timeline, stage).into_iter().map(duration);
            times.min().unwrap_or_default().as_secs_f64()
        });
        // The limit keeps the lessons' sums exact in `f32`.
        iter = ((f64::from(iter) * 0.8 * upload / kernel) as u32).clamp(1, 100_000);
    }
    Ok(iter)
}

/// Whole numbers with a prime period, so that a chunk in the wrong place shows.
pub fn input_at(index: usize) -> f32 {
    (index % 1021) as f32
}

/// Asserts that each element is `expected` of the input at its place.
pub fn check(output: &ArrayRef1<f32>, expected: impl Fn(f32) -> f32) {
    for (index, &value) in output.as_slice().expect("it is contiguous").iter().enumerate() {
        assert_eq!(value, expected(input_at(index)), "element {index}");
    }
}

/// One stage's spans, by their start.
pub fn spans(timeline: &Timeline, stage: Stage) -> Vec<&Span> {
    timeline.spans().iter().filter(|span| span.stage == stage).collect()
}

/// One stream's spans, by their start.
pub fn on_stream(timeline: &Timeline, stream: usize) -> Vec<&Span> {
    timeline.spans().iter().filter(|span| span.stream == stream).collect()
}

pub fn duration(span: &Span) -> Duration {
    span.time.end - span.time.start
}

pub fn assert_before(first: &Span, second: &Span) {
    assert!(first.time.end <= second.time.start, "{first:?} did not end before {second:?}");
}

/// Asserts that a stream ran these stages, and each only after the last had ended.
pub fn assert_ran(timeline: &Timeline, stream: usize, stages: &[Stage]) {
    let spans = on_stream(timeline, stream);
    assert_eq!(spans.iter().map(|span| span.stage).collect::<Vec<_>>(), stages);
    spans.windows(2).for_each(|pair| assert_before(pair[0], pair[1]));
}

/// Prints a timeline, and saves it as `name`.svg if `NDSTREAM_TIMELINES` names a folder.
pub fn show(timeline: &Timeline, name: &str, title: &str) -> Result {
    println!("\n== {title} ==\n{}\n\n{}\n", timeline.chart(100), timeline.summary());
    if let Some(folder) = std::env::var_os("NDSTREAM_TIMELINES").filter(|name| !name.is_empty()) {
        let path = PathBuf::from(&folder).join(format!("{name}.svg"));
        std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::write(&path, timeline.to_svg(title)))
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    Ok(())
}

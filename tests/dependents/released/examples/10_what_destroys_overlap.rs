//! Lesson 10: three ways to lose the overlap.
//!
//! Here is the loop of lesson 3, four times. Each mistake changes a line or two, and gives the
//! right result with no warning. Only the timeline tells.

mod lesson;

use lesson::Lab;
use ndstream::ndarray::{ArrayRef1, Axis};
use ndstream::timeline::{Stage, Timeline};
use ndstream::{DeviceArray, StreamOptions, kernels};

const CHUNKS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Mistake {
    None,
    /// A copy engine cannot reach ordinary memory. The driver copies it through a pinned buffer
    /// of its own, and holds the host up meanwhile.
    Pageable,
    /// Anything on the legacy default stream is a barrier across all blocking streams.
    LegacyStream,
    /// Memory cannot be freed while it is in use, so dropping a buffer waits for its chunk.
    Allocation,
}

fn main() -> lesson::Result {
    let lab = Lab::open()?;
    let (input, mut output) = (lab.input()?, lab.output()?);
    let mut times = Vec::new();
    for (mistake, suffix, title) in [
        (Mistake::None, "", "No mistake"),
        (Mistake::Pageable, "_pageable", "Pageable copies"),
        (Mistake::LegacyStream, "_legacy", "The legacy default stream"),
        (Mistake::Allocation, "_allocation", "Allocating in the loop"),
    ] {
        let timeline = match mistake {
            Mistake::Pageable => run(&lab, mistake, &input.to_owned(), &mut output.to_owned())?,
            _ => run(&lab, mistake, &input, &mut output)?,
        };
        let [uploads, downloads] =
            [Stage::Upload, Stage::Download].map(|stage| lesson::spans(&timeline, stage));
        assert!(uploads.iter().all(|span| span.pageable == (mistake == Mistake::Pageable)));
        if matches!(mistake, Mistake::LegacyStream | Mistake::Allocation) {
            // No chunk can start before the last has come back.
            (1..CHUNKS).for_each(|k| lesson::assert_before(downloads[k - 1], uploads[k]));
        }
        lesson::show(&timeline, &format!("10_what_destroys_overlap{suffix}"), title)?;
        times.push((title, timeline.summary().wall()));
    }
    for (title, time) in &times {
        println!("{title:26} {time:>9.2?} {:5.1}×", time.div_duration_f64(times[0].1));
    }
    Ok(())
}

fn run(
    lab: &Lab,
    mistake: Mistake,
    input: &ArrayRef1<f32>,
    output: &mut ArrayRef1<f32>,
) -> lesson::Result<Timeline> {
    let (device, chunk_len) = (&lab.device, lab.len / CHUNKS);
    let (mut x, ones) = (DeviceArray::zeros(device, lab.len)?, lab.ones.slice(..chunk_len)?);
    let (legacy, mut flag) = (device.legacy_stream()?, DeviceArray::<u8>::zeros(device, 1)?);
    // Blocking streams are what `cudaStreamCreate` makes.
    let streams = (0..CHUNKS)
        .map(|_| device.stream_with(StreamOptions::new().blocking()))
        .collect::<Result<Vec<_>, _>>()?;
    output.fill(-1.0);

    let sources = input.axis_chunks_iter(Axis(0), chunk_len);
    let targets = output.axis_chunks_iter_mut(Axis(0), chunk_len);
    let slices = x.chunks_mut(chunk_len)?;
    let ((), timeline) = device.recorded_scope(|scope| {
        for (((stream, slice), source), target) in
            streams.iter().zip(slices).zip(sources).zip(targets)
        {
            let mut fresh;
            let mut buffer = if mistake == Mistake::Allocation {
                fresh = DeviceArray::zeros(device, chunk_len)?;
                fresh.slice_mut(..)?
            } else {
                slice
            };
            scope
                .on(stream)
                .upload(source, &mut buffer)?
                .launch(kernels::add(), (&mut buffer, ones, lab.iter))?
                .download(&buffer, target)?;
            if mistake == Mistake::LegacyStream {
                scope.on(&legacy).fill(&mut flag, 1)?;
            }
        }
        Ok(())
    })?;
    lesson::check(output, |x| x + lab.iter as f32);
    Ok(timeline)
}

// Exercise: cure each mistake without removing it. Wrap the ordinary arrays in `Device::pin`, make
// the streams non-blocking, and get the buffers from `Stream::allocate` and `Stream::free`. The
// assertions that describe the mistakes will fail as you succeed.

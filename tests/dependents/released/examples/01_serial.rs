//! Lesson 1: copy, kernel, copy on one stream, timed by events.
//!
//! A stream is a queue. Each call puts work in it and returns, and the device does that work later
//! and in order. So a clock around a call times only the enqueueing. An event is a time stamp that
//! waits its turn in the queue, and so times the work.

mod lesson;

use lesson::Lab;
use ndstream::{DeviceArray, kernels};
use std::time::Instant;

fn main() -> lesson::Result {
    let lab = Lab::open()?;
    let (input, mut output) = (lab.input()?, lab.output()?);
    let mut x = DeviceArray::zeros(&lab.device, lab.len)?;
    let event = || lab.device.event();
    let [start, uploaded, computed, downloaded] = [event()?, event()?, event()?, event()?];

    // The scope lends `input` and `output` to the stream, and waits for the stream when it ends.
    let (enqueueing, timeline) = lab.device.recorded_scope(|scope| {
        let stream = scope.stream()?;
        let clock = Instant::now();
        stream.record(&start)?;
        stream.upload(&input, &mut x)?.record(&uploaded)?;
        stream.launch(kernels::add(), (&mut x, &lab.ones, lab.iter))?.record(&computed)?;
        stream.download(&x, &mut output)?.record(&downloaded)?;
        Ok(clock.elapsed())
    })?;

    lesson::check(&output, |x| x + lab.iter as f32);
    lesson::assert_ran(&timeline, 0, &lesson::ROUND_TRIP);

    lesson::show(&timeline, "01_serial", "One stream: upload, kernel, download")?;
    println!("enqueueing {enqueueing:>9.2?} by the host's clock");
    println!("upload     {:>9.2?} by events", uploaded.elapsed_since(&start)?);
    println!("kernel     {:>9.2?}", computed.elapsed_since(&uploaded)?);
    println!("download   {:>9.2?}", downloaded.elapsed_since(&computed)?);
    println!("in all     {:>9.2?}", downloaded.elapsed_since(&start)?);
    Ok(())
}

// Exercise: two of the three engines are idle at every moment. If all three could work at once,
// how long would the job take? Work it out from the times above, then compare with lesson 3.

//! Lesson 6: concurrent kernels, and priorities.
//!
//! A GPU runs a kernel block by block. A kernel with few blocks leaves room for those of other
//! streams. One with many fills the device, and then a stream's priority decides whose blocks go
//! next. Neither is a promise, so this lesson prints what happened, and asserts only what must.

mod lesson;

use lesson::Lab;
use ndstream::timeline::{Stage, Timeline};
use ndstream::{DeviceArray, LaunchOptions, Stream, StreamOptions, kernels};
use std::time::Duration;

const KERNELS: usize = 8;

fn main() -> lesson::Result {
    let lab = Lab::with_simulated_kernels(2)?;
    let mut streams = lab.streams(KERNELS)?;

    let few_blocks = LaunchOptions::new().grid(8);
    let in_turn = run(&lab, &streams[..1], &few_blocks)?;
    let together = run(&lab, &streams, &few_blocks)?;
    lesson::assert_ran(&in_turn, 0, &[Stage::Kernel; KERNELS]);
    println!("small kernels on one stream:    {:.2?}", in_turn.summary().wall());
    println!("small kernels on a stream each: {:.2?}", together.summary().wall());

    let many_blocks = LaunchOptions::new();
    let equal = run(&lab, &streams, &many_blocks)?;
    // The lowest number is the most urgent.
    let most_urgent = *lab.device.info().priorities().start();
    streams[KERNELS - 1] = lab.device.stream_with(StreamOptions::new().priority(most_urgent))?;
    let favoured = run(&lab, &streams, &many_blocks)?;

    lesson::show(&favoured, "06_priorities", "The last stream is urgent")?;
    for (name, timeline) in [("priority 0", &equal), ("top priority", &favoured)] {
        let last = lesson::on_stream(timeline, KERNELS - 1)[0];
        let ahead = timeline.spans().iter().filter(|span| span.time.end < last.time.end).count();
        let (took, place) = (lesson::duration(last), ahead + 1);
        println!("at {name}, the last kernel took {took:.2?} and came in at {place} of {KERNELS}");
    }
    Ok(())
}

/// Launches a kernel on each part of an array, going round the streams.
fn run(lab: &Lab, streams: &[Stream<'_>], options: &LaunchOptions) -> lesson::Result<Timeline> {
    let (part_len, iter) = (lab.len / KERNELS, 4 * lab.iter);
    let (mut x, ones) = (DeviceArray::zeros(&lab.device, lab.len)?, lab.ones.slice(..part_len)?);
    let ((), timeline) = lab.device.recorded_scope(|scope| {
        for (part, stream) in x.chunks_mut(part_len)?.zip(streams.iter().cycle()) {
            scope.on(stream).launch_with(kernels::add(), options.clone(), (part, ones, iter))?;
            // Simulated streams are threads, which need a moment to join the queue in this order.
            if lab.device.info().is_simulated() {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        Ok(())
    })?;
    lesson::check(&x.to_array()?, |_| iter as f32);
    Ok(timeline)
}

// Exercise: make every stream urgent. Who gains? Then, on a GPU, double the small kernels' grid
// until a stream each is no faster than one for all, and compare it with `info().processors()`.

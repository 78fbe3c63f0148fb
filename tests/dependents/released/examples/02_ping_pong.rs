//! Lesson 2: two streams take turns over four chunks.
//!
//! Work in one stream runs in order, but two streams are free to overlap. Each has a buffer for
//! one chunk. Reusing it needs no event: the next upload is behind the last download in the queue.

mod lesson;

use lesson::Lab;
use ndstream::ndarray::Axis;
use ndstream::{DeviceArray, kernels};

const STREAMS: usize = 2;
const CHUNKS: usize = 4;

fn main() -> lesson::Result {
    let lab = Lab::open()?;
    let (input, mut output) = (lab.input()?, lab.output()?);
    let chunk_len = lab.len / CHUNKS;
    let (streams, ones) = (lab.streams(STREAMS)?, lab.ones.slice(..chunk_len)?);
    let mut buffers = (0..STREAMS)
        .map(|_| DeviceArray::zeros(&lab.device, chunk_len))
        .collect::<Result<Vec<_>, _>>()?;

    let sources = input.axis_chunks_iter(Axis(0), chunk_len);
    let targets = output.axis_chunks_iter_mut(Axis(0), chunk_len);
    let ((), timeline) = lab.device.recorded_scope(|scope| {
        for (chunk, (source, target)) in sources.zip(targets).enumerate() {
            let turn = chunk % STREAMS;
            scope
                .on(&streams[turn])
                .upload(source, &mut buffers[turn])?
                .launch(kernels::add(), (&mut buffers[turn], ones, lab.iter))?
                .download(&buffers[turn], target)?;
        }
        Ok(())
    })?;

    lesson::check(&output, |x| x + lab.iter as f32);
    for stream in 0..STREAMS {
        lesson::assert_ran(&timeline, stream, &lesson::ROUND_TRIP.repeat(CHUNKS / STREAMS));
    }
    lesson::show(&timeline, "02_ping_pong", "Two streams, four chunks")
}

// Exercise: set `CHUNKS` to 32. The gain stays below 2, though there are three engines. Why? How
// many streams does it take to keep all three busy?

//! Lesson 8: callbacks and `await`.
//!
//! The host need not block to learn that work is done. A callback is a closure that takes its turn
//! in the stream, and a future is a callback that wakes a task, under any executor.

mod lesson;

use lesson::Lab;
use ndstream::{DeviceArray, SharedArray, kernels};
use std::sync::mpsc;
use std::time::Instant;

const STREAMS: usize = 2;
const CHUNKS: usize = 4;

fn main() -> lesson::Result {
    let lab = Lab::open()?;
    // Streams, callbacks and the host take turns with a shared array, checked at run time.
    let host = SharedArray::from_array(&lab.device, &*lab.input()?)?;
    let mut x = DeviceArray::zeros(&lab.device, lab.len)?;
    let chunk_len = lab.len / CHUNKS;
    let (streams, ones) = (lab.streams(STREAMS)?, lab.ones.slice(..chunk_len)?);
    let (sender, arrivals) = mpsc::channel();

    let clock = Instant::now();
    let ((), timeline) = lab.device.recorded_scope(|scope| {
        for (chunk, mut slice) in x.chunks_mut(chunk_len)?.enumerate() {
            let part = host.slice(chunk * chunk_len..(chunk + 1) * chunk_len)?;
            let sender = sender.clone();
            scope
                .on(&streams[chunk % STREAMS])
                .upload(&part, &mut slice)?
                .launch(kernels::add(), (&mut slice, ones, lab.iter))?
                .download(&slice, &part)?
                // The stream stands still while this runs, so it only passes the news on.
                .callback_on(&part, move |part| {
                    sender.send((chunk, part[0], clock.elapsed())).expect("main is listening");
                })?;
        }
        println!("{:>9.2?}  all is enqueued", clock.elapsed());

        pollster::block_on(async {
            for (number, stream) in streams.iter().enumerate() {
                stream.await?;
                println!("{:>9.2?}  stream {number} was awaited", clock.elapsed());
            }
            Ok(())
        })
    })?;

    let arrivals: Vec<_> = arrivals.try_iter().collect();
    for &(chunk, first, time) in &arrivals {
        println!("{time:>9.2?}  chunk {chunk} had arrived");
        assert_eq!(first, lesson::input_at(chunk * chunk_len) + lab.iter as f32);
    }
    // Each stream's callbacks come in order. Between streams there is no promise.
    for stream in 0..STREAMS {
        let chunks = arrivals.iter().map(|arrival| arrival.0);
        assert!(
            chunks.filter(|chunk| chunk % STREAMS == stream).eq((stream..CHUNKS).step_by(STREAMS))
        );
    }
    lesson::check(&host.read()?, |x| x + lab.iter as f32);
    lesson::show(&timeline, "08_callbacks", "A callback after each chunk")
}

// Exercise: sleep for 20 ms in the callback, and see what becomes of the overlap. Then capture a
// clone of `lab.device` in it, and print what `synchronize` returns there.

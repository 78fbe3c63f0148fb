//! Lesson 7: a graph, replayed 1,000 times and then updated.
//!
//! A tiny kernel is over sooner than the host can launch the next. A graph records a chain of
//! calls once, and replays all of it with one. Its arguments are recorded too, so changing them
//! takes an update.

mod lesson;

use lesson::Lab;
use ndstream::{CaptureMode, DeviceArray, kernels};
use std::time::Instant;

const CHAIN: i32 = 16;
const REPLAYS: usize = 1000;
const LEN: usize = 256;

fn main() -> lesson::Result {
    let device = Lab::open()?.device;
    let (stream, step) = (device.stream()?, kernels::process_in_place());
    let mut by_hand = DeviceArray::<i32>::zeros(&device, LEN)?;
    let mut replayed = DeviceArray::<i32>::zeros(&device, LEN)?;

    // Nothing runs during a capture. Each launch gives a handle to its node.
    let (graph, nodes) = device.capture(CaptureMode::ThreadLocal, |capture| {
        (0..CHAIN)
            .map(|k| capture.launch(step, (&mut replayed, 3, k)))
            .collect::<Result<Vec<_>, _>>()
    })?;
    let mut exec = graph.instantiate()?;

    let clock = Instant::now();
    for k in (0..REPLAYS).flat_map(|_| 0..CHAIN) {
        stream.launch(step, (&mut by_hand, 3, k))?;
    }
    stream.synchronize()?;
    println!("{REPLAYS} chains of {CHAIN} launches: {:.2?}", clock.elapsed());

    let clock = Instant::now();
    for _ in 0..REPLAYS {
        stream.replay(&exec)?;
    }
    stream.synchronize()?;
    println!("{REPLAYS} replays of the graph:  {:.2?}", clock.elapsed());

    // The steps do not commute, so the right result shows that they ran in order.
    let expected = (0..REPLAYS).flat_map(|_| 0..CHAIN).fold(0, one_step);
    assert_eq!(by_hand.to_array()?.to_vec(), [expected; LEN]);
    assert_eq!(replayed.to_array()?.to_vec(), [expected; LEN]);

    // From now on the first step is `x * 0 + 7`.
    exec.set_arguments(&nodes[0], (&mut replayed, 0, 7))?;
    let other = device.stream()?;
    let ((), timeline) = device.recorded_scope(|scope| {
        let stream = scope.on(&stream);
        for k in 0..CHAIN {
            stream.launch(step, (&mut by_hand, 3, k))?;
        }
        stream.synchronize()?;
        scope.on(&other).replay(&exec).map(drop)
    })?;
    assert_eq!(replayed.to_array()?.to_vec(), [(1..CHAIN).fold(7, one_step); LEN]);
    lesson::show(&timeline, "07_graph", "A chain of launches, then the same chain as one replay")
}

fn one_step(x: i32, k: i32) -> i32 {
    x.wrapping_mul(3).wrapping_add(k)
}

// Exercise: find the shortest chain for which the graph wins, in a release build. Then raise `LEN`
// until the two times meet. What is the limit there?

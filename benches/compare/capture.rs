//! How the time to capture a graph grows with its nodes.

use crate::measure::{Bench, Outcome, median_of};
use ndstream::{DeviceArray, kernels};
use std::time::Duration;

const NODES: usize = 100_000;

pub fn run(bench: &mut Bench) -> Outcome {
    let device = bench.device.clone();
    let zeros = || DeviceArray::<f32>::zeros(&device, 256);
    let (mut a, mut b, shared) = (zeros()?, zeros()?, zeros()?);
    for (name, nodes) in [("capture, from 10,000 nodes", NODES / 10), ("capture", NODES)] {
        // Two branches run side by side, so each node has many that it does not follow.
        let time = median_of(3, Duration::ZERO, || {
            let captured = device.capture(Default::default(), |first| {
                let second = first.fork()?;
                (0..nodes / 2).try_for_each(|_| {
                    first.launch(kernels::add(), (&mut a, &shared, 1))?;
                    second.launch(kernels::add(), (&mut b, &shared, 1)).map(drop)
                })
            });
            captured.map(drop)
        })?;
        bench.note(name, NODES, time * (NODES / nodes) as f64);
    }
    Ok(())
}

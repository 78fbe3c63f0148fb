//! How the time to capture a graph grows with its nodes.

use crate::measure::{Bench, Outcome, median_of};
use ndstream::{DeviceArray, kernels};
use std::time::Duration;

const NODES: usize = 100_000;

pub fn run(bench: &mut Bench) -> Outcome {
    let device = bench.device.clone();
    let zeros = |len: usize| DeviceArray::<f32>::zeros(&device, len);
    let (mut whole, shared) = (zeros(NODES)?, zeros(1)?);
    // Two branches run side by side, so each node has many that it does not follow. They use the
    // same two elements again and again, or each node has an element of its own.
    for (name, places) in [("capture", 2), ("capture of slices", NODES)] {
        for (suffix, nodes) in [(", from 10,000 nodes", NODES / 10), ("", NODES)] {
            let time = median_of(3, Duration::ZERO, || {
                let captured = device.capture(Default::default(), |first| {
                    let branches = [first, &first.fork()?];
                    (0..nodes).try_for_each(|node| {
                        let own = whole.slice_mut(node % places..=node % places)?;
                        branches[node % 2].launch(kernels::add(), (own, &shared, 1)).map(drop)
                    })
                });
                captured.map(drop)
            })?;
            bench.note(&format!("{name}{suffix}"), NODES, time * (NODES / nodes) as f64);
        }
    }
    Ok(())
}

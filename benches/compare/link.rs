//! Contiguous arrays across the link, beside the link's floor and the C++.

use crate::cpp::{Cpp, Way};
use crate::measure::{Bench, Outcome, middle, random, random_pinned, sample};
use crate::race::{Rival, fastest, race};
use crate::workload::{Arrays, JOBS_FOR_BOTH_ROUTES, Workload};
use ndarray::{Array1, Ix1};
use ndstream::Pipeline;
use rayon::prelude::*;
use std::time::{Duration, Instant};

pub fn contiguous(bench: &mut Bench) -> Outcome {
    let (device, cpp) = (bench.device.clone(), bench.cpp()?);
    for len in bench.lens.clone() {
        let (mut a, b) = (random(len), random(len));
        let (mut pinned_a, pinned_b) = (random_pinned(&device, len)?, random_pinned(&device, len)?);
        let (ordinary, pinned) = (Arrays::new(&mut a, &b), Arrays::new(&mut pinned_a, &pinned_b));
        for workload in Workload::BOTH {
            let mut rivals = Vec::new();
            // Recording always uses the copy engines, and so do these two settings.
            let with_engines = [
                Pipeline::builder(&device).streams(3),
                Pipeline::builder(&device).always_stage(true),
            ];
            for ((memory, arrays), engines) in
                [("pinned", &pinned), ("ordinary", &ordinary)].into_iter().zip(with_engines)
            {
                let recorded = Pipeline::builder(&device).record(true);
                for (suffix, builder) in [
                    ("", Pipeline::builder(&device)),
                    (" by copy engines", engines),
                    (" recorded", recorded),
                ] {
                    rivals.push(arrays.through(
                        &format!("{memory}{suffix}"),
                        workload,
                        builder.build()?,
                    )?);
                }
            }
            if let Some(cpp) = cpp {
                let (pinned, floor) = (&pinned, format!("{} floor", workload.name()));
                rivals.push(Rival::new(floor, move || {
                    pinned.lend(|a, b| cpp.on_host(Way::CopiesOnly, workload, a, b))
                }));
                let chunked = [(1, 1), (4, 2), (8, 8), (32, 4), (32, 8), (128, 4)]
                    .map(|(chunks, streams)| Way::Chunked { chunk: len / chunks, streams });
                rivals.push(best_cpp(cpp, "pinned C++", chunked, workload, pinned)?);
                rivals.push(best_cpp(cpp, "pinned C++", [Way::KernelReadsHost], workload, pinned)?);
                let ways = staged_ways(8).chain(staged_ways(16));
                rivals.push(best_cpp(cpp, "staged C++", ways, workload, &ordinary)?);
            }
            race(bench, len, rivals)?;
        }
    }
    Ok(())
}

/// What a small machine gets.
pub fn two_threads(bench: &mut Bench) -> Outcome {
    let (len, cpp) = (bench.lens[0], bench.cpp()?);
    let (mut a, b) = (random(len), random(len));
    let arrays = Arrays::new(&mut a, &b);
    for workload in Workload::BOTH {
        let ours = arrays.through(
            "on 2 threads",
            workload,
            Pipeline::builder(&bench.device).threads(2).build()?,
        )?;
        let theirs =
            cpp.map(|cpp| best_cpp(cpp, "on 2 threads C++", staged_ways(2), workload, &arrays));
        race(bench, len, [ours].into_iter().chain(theirs.transpose()?))?;
    }
    Ok(())
}

fn staged_ways(threads: usize) -> impl Iterator<Item = Way> {
    [1 << 16, 1 << 17, 1 << 18, 1 << 19, 1 << 20]
        .into_iter()
        .map(move |chunk| Way::Staged { chunk, threads })
}

pub fn best_cpp<'a>(
    cpp: Cpp,
    name: &str,
    ways: impl IntoIterator<Item = Way>,
    workload: Workload,
    arrays: &'a Arrays<'_, Ix1>,
) -> Outcome<Rival<'a>> {
    let variant = |way: Way| {
        let rival = arrays.rival(&format!("{name}: {way:?}"), workload, move |a, b| {
            cpp.on_host(way, workload, a, b)
        });
        rival.map(|rival| rival.resting(way.spins_after()))
    };
    fastest(ways.into_iter().map(variant))
}

pub fn new_array(bench: &mut Bench) -> Outcome {
    let mut pipeline = Pipeline::new(&bench.device)?;
    for len in bench.lens.clone() {
        let (mut a, b) = (random(len), random(len));
        for _ in 0..JOBS_FOR_BOTH_ROUTES {
            if sample(&pipeline.process(&b, 2.0, 1.0)?) != sample(&b) * 2.0 + 1.0 {
                return Err("`process` gave a wrong new array".into());
            }
        }
        let mut times: [Vec<Duration>; 3] = Default::default();
        for _ in 0..9 {
            times[0].push(time_making(|| Ok(pipeline.process(&b, 2.0, 1.0)?))?);
            times[1].push(time_making(|| Ok(pipeline.process_into(&b, &mut a, 2.0, 1.0)?))?);
            times[2].push(time_making(|| Ok(touched(len)))?);
        }
        let [new, into, touch] = times.map(middle);
        bench.note("process new", len, new);
        bench.note("first touch", len, touch);
        bench.note("process existing plus first touch", len, into + touch);
    }
    Ok(())
}

fn touched(len: usize) -> Array1<f32> {
    let mut array = vec![0.0_f32; len];
    array.par_chunks_mut(1 << 10).for_each(|page| page[0] = 1.0);
    Array1::from(array)
}

/// Leaves out the freeing of what was made.
fn time_making<T>(make: impl FnOnce() -> Outcome<T>) -> Outcome<Duration> {
    let start = Instant::now();
    let _made = std::hint::black_box(make()?);
    Ok(start.elapsed())
}

/// Copies of so many bytes up and down, from pinned memory: `at_once`, or one after the other.
pub fn bare(
    device: &ndstream::Device,
    [up, down]: [usize; 2],
    at_once: bool,
) -> Outcome<impl FnMut() -> Outcome + use<>> {
    let ends = |bytes: usize| -> Outcome<_> {
        Ok((
            ndstream::PinnedArray::<u8>::zeros(device, bytes)?,
            ndstream::DeviceArray::<u8>::zeros(device, bytes)?,
            device.stream()?,
        ))
    };
    let (mut up, mut down) = (ends(up)?, ends(down)?);
    Ok(move || {
        Ok(up.2.scope(|stream| {
            stream.upload(&up.0, &mut up.1)?;
            if !at_once {
                return stream.download(&down.1, &mut down.0).map(drop);
            }
            down.2.scope(|stream| stream.download(&down.1, &mut down.0).map(drop))
        })?)
    })
}

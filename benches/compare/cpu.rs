//! The CPU device: against rayon, and working beside a GPU.

use crate::cpp::Way;
use crate::job::{Arrays, ITER, Job};
use crate::link::best_cpp;
use crate::measure::{Bench, Outcome, random, random_pinned};
use crate::race::race;
use ndarray::{ArrayRef1, Zip};
use ndstream::{Device, Pipeline};

pub fn alone(bench: &mut Bench) -> Outcome {
    let cpp = bench.cpp()?;
    for len in bench.lens.clone() {
        let (mut a, b) = (random(len), random(len));
        let arrays = Arrays::new(&mut a, &b);
        for job in [Job::Add(1), Job::Add(ITER), Job::Process] {
            let mut rivals = vec![
                arrays.rival("rayon", job, move |a, b| with_rayon(job, a, b))?,
                arrays.through("cpu", job, Pipeline::new(&Device::cpu())?)?,
            ];
            if let Some(cpp) = cpp.filter(|_| job == Job::Add(ITER)) {
                rivals.push(best_cpp(cpp, "cpu C++", [Way::OnCpu], job, &arrays)?);
            }
            race(bench, len, rivals)?;
        }
    }
    Ok(())
}

/// Each arm is a loop of its own, so that the compiler can vectorise it.
fn with_rayon(job: Job, a: &mut ArrayRef1<f32>, b: &ArrayRef1<f32>) -> Outcome {
    let zip = Zip::from(a).and(b);
    match job {
        Job::Add(1) => zip.par_for_each(|a, &b| *a += b),
        Job::Add(_) => zip.par_for_each(|a, &b| *a = Job::Add(ITER).element(*a, b)),
        Job::Process => zip.par_for_each(|a, &b| *a = Job::Process.element(*a, b)),
    }
    Ok(())
}

pub fn beside_gpu(bench: &mut Bench) -> Outcome {
    let (gpu, cpu) = (bench.device.clone(), Device::cpu());
    for len in bench.lens.clone() {
        let (mut a, b) = (random_pinned(&gpu, len)?, random_pinned(&gpu, len)?);
        let arrays = Arrays::new(&mut a, &b);
        for job in [Job::Add(ITER), Job::Add(1), Job::Add(10 * ITER), Job::Process] {
            let mut rivals = vec![
                arrays.through("alone: GPU", job, Pipeline::new(&gpu)?)?,
                arrays.through("together", job, Pipeline::builder(&gpu).also_on(&cpu).build()?)?,
            ];
            // There the CPU is many times slower, which the shorter arrays show.
            if job != Job::Add(10 * ITER) || len == bench.lens[0] {
                rivals.push(arrays.through("alone: CPU", job, Pipeline::new(&cpu)?)?);
            }
            race(bench, len, rivals)?;
        }
    }
    Ok(())
}

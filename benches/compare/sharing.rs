//! The same jobs on one engine, from one thread and from eight.

use crate::measure::{Bench, Outcome, random, sample};
use crate::race::{Rival, race};
use ndarray::Array1;
use ndstream::Engine;
use rayon::prelude::*;
use std::cell::RefCell;

const THREADS: usize = 8;

pub fn run(bench: &mut Bench) -> Outcome {
    let engine = Engine::new(&bench.device)?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(THREADS).build()?;
    for (len, jobs) in [(1 << 10, 64), (1 << 16, 32), (1 << 22, 4), (1 << 25, 1)] {
        let x = random(len);
        let outputs = RefCell::new(vec![Array1::<f32>::zeros(len); THREADS]);
        let work = |out: &mut Array1<f32>| {
            (0..jobs).try_for_each(|_| engine.map_into(&x, &mut *out, |x| x * 2.0 + 1.0))
        };
        let together = || {
            let outputs = &mut **outputs.borrow_mut();
            Ok(pool.install(|| outputs.par_iter_mut().try_for_each(work))?)
        };
        together()?;
        if outputs.borrow().iter().any(|out| sample(out) != sample(&x) * 2.0 + 1.0) {
            return Err("a thread got a wrong result".into());
        }
        let alone = || Ok(outputs.borrow_mut().iter_mut().try_for_each(work)?);
        race(bench, len, [Rival::new("8 threads", together), Rival::new("1 thread", alone)])?;
    }
    Ok(())
}

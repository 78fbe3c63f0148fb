//! k-means clustering. The points cross the link once, however many steps it takes.

use ndstream::ndarray::{Axis, s};
use ndstream::{Device, Engine, Result};

const POINTS: usize = 1 << 18;
const CLUSTERS: usize = 8;

fn main() -> Result<()> {
    let engine = Engine::new(&Device::best()?)?;

    // Points scattered around a few true centres, in an ordinary ndarray array.
    let truth = engine.normal::<f32, _>((CLUSTERS, 16), 1) * 5.0;
    let around = engine.range(0, POINTS as i64, 1) % CLUSTERS as i64;
    let points = (truth.select(Axis(0), around) + engine.normal((POINTS, 16), 2)).eval()?;

    // What does not fit on the device would stream in each step, and the loop would be the same.
    let x = engine.lazy(&points).persist()?;
    let mut centres = x.slice(s![..CLUSTERS, ..]);
    for step in 0..10 {
        // The squared distances, but for a term that is the same for all centres.
        let distances = centres.powi(2).sum_axis(Axis(1)) - 2.0 * x.dot(centres.t());
        let nearest = distances.argmin_axis(Axis(1));
        let sizes = nearest.bincount(CLUSTERS).cast::<f32>().insert_axis(Axis(1));
        let moved = x.scatter_add(&nearest, CLUSTERS) / sizes;
        if step == 0 {
            println!("One step: {}", moved.explain()?);
        }
        centres = moved.persist()?;
    }

    let error = (centres - truth).abs().max().eval_scalar()?;
    println!("On {}, no coordinate is more than {error:.3} from the truth.", engine.device());
    assert!(error < 0.05);
    Ok(())
}

//! Logistic regression by gradient descent, written as it would be in ndarray.

use ndstream::ndarray::{Ix1, array};
use ndstream::{Device, Engine, Lazy, Result};

const SAMPLES: usize = 1 << 17;

fn sigmoid<'a>(z: Lazy<'a, f32, Ix1>) -> Lazy<'a, f32, Ix1> {
    (1.0 + (-z).exp()).recip()
}

fn main() -> Result<()> {
    let engine = Engine::new(&Device::best()?)?;

    // Labels drawn from a known model. These are ordinary ndarray arrays, as your own data would be.
    let truth = array![1.5, -2.0, 0.0, 0.5];
    let samples = engine.normal::<f32, _>((SAMPLES, truth.len()), 1);
    let drawn = engine.uniform(SAMPLES, 2).lt(sigmoid(samples.dot(&truth))).cast::<f32>();
    let (samples, labels) = engine.eval((&samples, &drawn))?;

    let (x, y) = engine.persist((&engine.lazy(&samples), &engine.lazy(&labels)))?;
    let mut weights = engine.zeros(truth.len());
    for _ in 0..100 {
        let gradient = x.t().dot(sigmoid(x.dot(&weights)) - &y) / SAMPLES as f32;
        // Without `persist`, the weights would be a recipe that grows with each step.
        weights = (weights - gradient * 4.0).persist()?;
    }

    let accuracy = x.dot(&weights).gt(0.0).eq(y.gt(0.5)).mean();
    let (weights, accuracy) = engine.eval((&weights, &accuracy))?;
    println!("On {}, the weights are {weights:.2}, for {truth:.2}.", engine.device());
    println!("They get {:.1}% of the labels right.", 100.0 * accuracy[()]);
    assert!((weights - truth).abs().iter().all(|&error| error < 0.1));
    Ok(())
}

//! Numerical methods from physics, learning and imaging. A model wrote them from the manual alone.

use super::{Cube, Matrix, Vector};
use ndstream::ndarray::{Axis, Ix1, Ix2, Ix3, arr1, s};
use ndstream::{Complex, FftAxes, Lazy, Result, stack};
use std::f32::consts::TAU;

/// The entropic optimal transport plan between two histograms, after ten Sinkhorn iterations.
pub fn sinkhorn(cost: &Matrix, supply: &Vector, demand: &Vector) -> Result<Matrix> {
    let supply: Vector = (supply / supply.sum()).persist()?;
    let demand: Vector = (demand / demand.sum()).persist()?;
    let gibbs: Matrix = (cost * -20.0).exp().persist()?;
    let (mut u, mut v): (Vector, Vector) = (supply.clone(), demand.clone());
    for _ in 0..10 {
        u = (&supply / gibbs.dot(&v)).persist()?;
        v = (&demand / u.dot(&gibbs)).persist()?;
    }
    Ok(u.insert_axis(Axis(1)) * gibbs * v)
}

/// The non-negative factors of a matrix, after ten of Lee and Seung's multiplicative updates.
pub fn nmf(data: &Matrix, w: &Matrix, h: &Matrix) -> Result<(Matrix, Matrix)> {
    let (mut w, mut h): (Matrix, Matrix) = (w.clone(), h.clone());
    for _ in 0..10 {
        h = (&h * w.t().dot(data) / (w.t().dot(&w).dot(&h) + 1e-6)).persist()?;
        w = (&w * data.dot(h.t()) / (w.dot(h.dot(h.t())) + 1e-6)).persist()?;
    }
    Ok((w, h))
}

/// The two components of the velocity, and the weight, of each direction of the D2Q9 lattice.
const LATTICE: [(isize, isize, f32); 9] = [
    (0, 0, 4.0 / 9.0),
    (1, 0, 1.0 / 9.0),
    (0, 1, 1.0 / 9.0),
    (-1, 0, 1.0 / 9.0),
    (0, -1, 1.0 / 9.0),
    (1, 1, 1.0 / 36.0),
    (-1, 1, 1.0 / 36.0),
    (-1, -1, 1.0 / 36.0),
    (1, -1, 1.0 / 36.0),
];

/// The populations of a periodic lattice Boltzmann fluid, after ten steps from a perturbed rest.
pub fn lattice_boltzmann(noise: &Cube) -> Result<Cube> {
    let weights: Vector = noise.engine().lazy_owned(arr1(&LATTICE.map(|d| d.2)));
    let mut populations: Cube = weights.reshape((9, 1, 1)) * (0.8 + 0.4 * noise);
    for _ in 0..10 {
        let f: Vec<Matrix> = populations.unstack(Axis(0))?.collect();
        let density: Matrix = populations.sum_axis(Axis(0));
        let ux: Matrix = (&f[1] - &f[3] + &f[5] - &f[6] - &f[7] + &f[8]) / &density;
        let uy: Matrix = (&f[2] - &f[4] + &f[5] + &f[6] - &f[7] - &f[8]) / &density;
        let base: Matrix = 1.0 - 1.5 * (&ux * &ux + &uy * &uy);
        let mut streamed: Vec<Matrix> = Vec::new();
        for (f, (cx, cy, weight)) in f.iter().zip(LATTICE) {
            let along: Matrix = cx as f32 * &ux + cy as f32 * &uy;
            let equilibrium: Matrix =
                weight * &density * (&base + 3.0 * &along + 4.5 * &along * &along);
            let collided: Matrix = f + 1.2 * (equilibrium - f);
            streamed.push(collided.roll(Axis(0), cx).roll(Axis(1), cy));
        }
        populations = stack(Axis(0), &streamed)?.persist()?;
    }
    Ok(populations)
}

/// The colour and the expected depth of each ray through a radiance field, from its samples.
pub fn volume_rendering(density: &Matrix, colour: &Cube) -> Result<(Matrix, Vector)> {
    let samples: usize = density.ncols()?;
    let step: f32 = 4.0 / samples as f32;
    let distance: Vector = 2.0 + step * density.engine().range(0.0, samples as f32, 1.0);
    let thickness: Matrix = density * step;
    let transmittance: Matrix = (&thickness - thickness.cumsum(Axis(1))).exp();
    let weights: Matrix = transmittance * (1.0 - (-&thickness).exp());
    let pixels: Matrix = (weights.insert_axis(Axis(2)) * colour).sum_axis(Axis(1));
    Ok((pixels, (weights * distance).sum_axis(Axis(1))))
}

/// The mass on a periodic 512 by 512 mesh, where each particle is shared among four nodes.
pub fn cloud_in_cell(x: &Vector, y: &Vector, mass: &Vector) -> Matrix {
    const SIDE: i32 = 512;
    let (x, y): (Vector, Vector) = (x * SIDE as f32, y * SIDE as f32);
    let (i, j): (Lazy<'static, i32, Ix1>, Lazy<'static, i32, Ix1>) = (x.cast(), y.cast());
    let (dx, dy): (Vector, Vector) = (&x - x.floor(), &y - y.floor());
    let side: usize = SIDE as usize;
    let mut mesh: Vector = mass.engine().zeros(side * side);
    for (di, wx) in [(0, 1.0 - &dx), (1, dx)] {
        for (dj, wy) in [(0, 1.0 - &dy), (1, dy.clone())] {
            let node: Lazy<'static, i32, Ix1> = (&i + di) % SIDE * SIDE + (&j + dj) % SIDE;
            mesh += (mass * &wx * wy).scatter_add(&node, side * side);
        }
    }
    mesh.reshape((side, side))
}

/// The word2vec loss of each word, whose first context is true and whose others are negative samples.
pub fn skip_gram(
    inputs: &Matrix,
    outputs: &Matrix,
    words: &Vector,
    contexts: &Matrix,
) -> Result<Vector> {
    let vocabulary: f32 = inputs.nrows()? as f32;
    let words: Lazy<'static, i32, Ix1> = (words * vocabulary).cast();
    let contexts: Lazy<'static, i32, Ix2> = (contexts * vocabulary).cast();
    let centre: Matrix = inputs.select(Axis(0), &words) - 0.5;
    let around: Cube = outputs.take(Axis(0), &contexts) - 0.5;
    let scores: Matrix = (around * centre.insert_axis(Axis(1))).sum_axis(Axis(2));
    let positive: Vector = (-scores.column(0)).exp().ln_1p();
    let negative: Matrix = scores.slice(s![.., 1..]).exp().ln_1p();
    Ok(positive + negative.sum_axis(Axis(1)))
}

/// The log-probability of each sequence's best path to each state of a hidden Markov model.
pub fn viterbi(emissions: &Cube, transitions: &Matrix) -> Result<Matrix> {
    let counts: Matrix = transitions + 0.01;
    let moves: Matrix = (&counts / counts.sum_axis(Axis(1)).insert_axis(Axis(1))).ln().persist()?;
    let evidence: Cube = (emissions + 0.01).ln();
    let mut best: Matrix = evidence.index_axis(Axis(0), 0);
    for time in 1..emissions.len_of(Axis(0))? {
        let paths: Cube = best.insert_axis(Axis(2)) + &moves;
        best = (paths.max_axis(Axis(1)) + evidence.index_axis(Axis(0), time)).persist()?;
    }
    Ok(best)
}

/// A stack of images with a known blur removed by Wiener deconvolution.
pub fn wiener(images: &Cube, blur: &Matrix) -> Result<Cube> {
    let (_, rows, columns): (usize, usize, usize) = images.dim()?;
    let padded: FftAxes = FftAxes::from([Axis(0), Axis(1)]).lengths(&[rows, columns]);
    let transfer: Lazy<'static, Complex<f32>, Ix2> = (blur / blur.sum()).rfft(padded);
    let power: Matrix = transfer.norm().powi(2) + 0.01;
    let filter: Lazy<'static, Complex<f32>, Ix2> = transfer.conj() / power.cast::<Complex<f32>>();
    let spectra: Lazy<'static, Complex<f32>, Ix3> = images.rfft([Axis(1), Axis(2)]);
    Ok((spectra * filter).irfft([Axis(1), Axis(2)]))
}

/// The Lomb-Scargle periodogram of a light curve that was sampled at uneven times.
pub fn lomb_scargle(times: &Vector, flux: &Vector, frequencies: &Vector) -> Vector {
    let centred: Vector = flux - flux.mean();
    let phase: Matrix = (0.5 + 10.0 * frequencies).insert_axis(Axis(1)) * (100.0 * times);
    let double: Matrix = 2.0 * &phase;
    let offset: Vector = 0.5 * double.sin().sum_axis(Axis(1)).atan2(double.cos().sum_axis(Axis(1)));
    let shifted: Matrix = phase - offset.insert_axis(Axis(1));
    let (cos, sin): (Matrix, Matrix) = (shifted.cos(), shifted.sin());
    let even: Vector = cos.dot(&centred).powi(2) / cos.powi(2).sum_axis(Axis(1));
    let odd: Vector = sin.dot(&centred).powi(2) / sin.powi(2).sum_axis(Axis(1));
    0.5 * (even + odd)
}

/// The position of each body in its orbit's plane at each time, by Newton's method on Kepler's equation.
pub fn kepler(axes: &Vector, eccentricities: &Vector, times: &Vector) -> (Matrix, Matrix) {
    let a: Matrix = (1.0 + 4.0 * axes).insert_axis(Axis(1));
    let e: Matrix = (0.7 * eccentricities).insert_axis(Axis(1));
    let mean: Matrix = TAU / (&a * a.sqrt()) * (10.0 * times);
    let mut anomaly: Matrix = &mean + &e * mean.sin();
    for _ in 0..5 {
        anomaly = &anomaly - (&anomaly - &e * anomaly.sin() - &mean) / (1.0 - &e * anomaly.cos());
    }
    (&a * (anomaly.cos() - &e), &a * (1.0 - &e * &e).sqrt() * anomaly.sin())
}

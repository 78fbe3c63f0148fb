//! Programs that were written from the manual alone, by a model that knew nothing of the others or of the tuning.

use super::{Cube, Matrix, Tensor, Vector};
use ndstream::ndarray::{Axis, Ix0, Ix1, Ix2, Ix3, Ix4, s};
use ndstream::{Complex, Edge, Engine, FftAxes, Lazy, Result};
use std::f32::consts::PI;

type Places = Lazy<'static, i64, Ix2>;

/// Finds how far each window of 32 by 32 pixels has moved between two frames, from the peak of their cross-correlation.
pub fn particle_velocimetry(frame: &Matrix, noise: &Matrix) -> Result<(Vector, Vector)> {
    let later: Matrix = 0.8 * frame.roll(Axis(0), 3).roll(Axis(1), -2) + 0.2 * noise;
    let spectra: fn(&Matrix) -> Lazy<'static, Complex<f32>, Ix4> = |image| {
        let windows: Tensor = image.axis_windows(Axis(0), 32, 16).axis_windows(Axis(1), 32, 16);
        let means: Matrix = windows.mean_axis([Axis(2), Axis(3)]);
        (windows - means.insert_axis(Axis(2)).insert_axis(Axis(3))).rfft([Axis(2), Axis(3)])
    };
    let planes: Tensor = (spectra(frame).conj() * spectra(&later)).irfft([Axis(2), Axis(3)]);
    let planes: Matrix = planes.reshape((planes.len()? / 1024, 1024));
    let peak: Places = planes.argmax_axis(Axis(1)).insert_axis(Axis(1));
    let row: Places = &peak / 32;
    let column: Places = &peak % 32;
    let beside: &dyn Fn(i64, i64) -> Matrix = &|down, right| {
        planes.take_along_axis(
            Axis(1),
            (&row + (32 + down)) % 32 * 32 + (&column + (32 + right)) % 32,
        )
    };
    let top: Matrix = planes.take_along_axis(Axis(1), &peak);
    let refined: &dyn Fn(&Places, Matrix, Matrix) -> Vector = &|at, before, after| {
        let fraction: Matrix = 0.5 * (&before - &after) / (before + after - 2.0 * &top);
        (((at + 16) % 32 - 16).cast::<f32>() + fraction).column(0)
    };
    Ok((refined(&column, beside(0, -1), beside(0, 1)), refined(&row, beside(-1, 0), beside(1, 0))))
}

/// Gives the phase-locking value of each pair of EEG channels in the beta band, and each channel's mean amplitude.
pub fn phase_locking(trials: &Cube) -> Result<(Matrix, Vector)> {
    let samples: usize = trials.len_of(Axis(2))?;
    let hertz: Vector = trials.engine().fftfreq(samples, 1.0 / 256.0);
    let band: Vector = 2.0 * (-0.5 * ((hertz - 20.0) / 4.0).powi(2)).exp();
    let spectra: Lazy<'static, Complex<f32>, Ix3> =
        (trials - 0.477).cast::<Complex<f32>>().fft(Axis(2));
    let analytic: Lazy<'static, Complex<f32>, Ix3> =
        (spectra * band.cast::<Complex<f32>>()).ifft(Axis(2));
    let amplitude: Cube = analytic.norm();
    let phasors: Lazy<'static, Complex<f32>, Ix3> =
        analytic / (&amplitude + 1e-6).cast::<Complex<f32>>();
    let locking: Cube = phasors.matmul(phasors.conj().matrix_transpose()).norm() / samples as f32;
    Ok((locking.mean_axis(Axis(0)), amplitude.mean_axis([Axis(0), Axis(2)])))
}

/// Updates the users' and then the items' factors of a recommender with implicit feedback, by weighted ridge regressions.
pub fn alternating_least_squares(usage: &Matrix, items: &Matrix) -> Result<(Matrix, Matrix)> {
    let fit: fn(&Matrix, &Matrix, &Matrix) -> Result<Matrix> = |confidence, targets, fixed| {
        let (count, rank): (usize, usize) = fixed.dim()?;
        let pairs: Cube = fixed.insert_axis(Axis(2)) * fixed.insert_axis(Axis(1));
        let grams: Matrix = confidence.dot(pairs.reshape((count, rank * rank)));
        let systems: Cube = grams.reshape((confidence.nrows()?, rank, rank))
            + 10.0 * fixed.engine().eye::<f32>(rank);
        Ok(systems.solve(targets.dot(fixed).insert_axis(Axis(2))).remove_axis(Axis(2)))
    };
    let plays: Matrix = (usage - 0.85).maximum(0.0);
    let confidence: Matrix = 1.0 + 100.0 * &plays;
    let targets: Matrix = plays.gt(0.0).if_else(&confidence, 0.0);
    let users: Matrix = fit(&confidence, &targets, &(items - 0.4))?;
    let items: Matrix = fit(&confidence.t(), &targets.t(), &users)?;
    Ok((users, items))
}

/// Scores a global ensemble forecast by its map of CRPS, its ratio of spread to error at each latitude, and its rank histogram.
pub fn ensemble_scores(members: &Cube, observed: &Matrix) -> Result<(Matrix, Vector, Vector)> {
    let engine: &Engine = members.engine();
    let (count, latitudes, longitudes): (usize, usize, usize) = members.dim()?;
    let m: f32 = count as f32;
    let weights: Vector = (2.0 * engine.range(0.0, m, 1.0) + (1.0 - m)) / (m * (m - 1.0));
    let scatter: Matrix =
        (members.sort(Axis(0)) * weights.reshape((count, 1, 1))).sum_axis(Axis(0));
    let crps: Matrix = (members - observed).abs().mean_axis(Axis(0)) - scatter;

    let spread: Vector = members.var_axis(Axis(0), 1.0).mean_axis(Axis(1));
    let error: Vector = (members.mean_axis(Axis(0)) - observed).powi(2).mean_axis(Axis(1));

    let area: Vector = (engine.range(0.5, latitudes as f32, 1.0) * (PI / latitudes as f32)).sin();
    let area: Vector = area.insert_axis(Axis(1)).broadcast((latitudes, longitudes)).flatten();
    let ranks: Lazy<'static, i64, Ix1> = members.lt(observed).count_axis(Axis(0)).flatten();
    Ok((crps, (spread / error).sqrt(), area.scatter_add(&ranks, count + 1) / area.sum()))
}

/// Gives the radial distribution function of atoms in a periodic box, and the running coordination number.
pub fn radial_distribution(positions: &Matrix) -> Result<(Vector, Vector)> {
    let (atoms, side): (f32, f32) = (positions.nrows()? as f32, 0.954);
    let apart: Cube = positions.insert_axis(Axis(1)) - positions;
    let nearest: Cube = &apart - side * (&apart / side).round();
    let distances: Matrix = nearest.powi(2).sum_axis(Axis(2)).sqrt();
    let neighbours: Vector = distances.histogram(90, 0.02..=0.47).cast::<f32>() / atoms;
    let edges: Vector = positions.engine().linspace(0.02, 0.47, 91);
    let shells: Vector = 4.0 / 3.0 * PI * edges.powi(3).diff(1, Axis(0));
    Ok((&neighbours / (shells * (atoms / side.powi(3))), neighbours.cumsum(Axis(0))))
}

/// Reconstructs a slice from parallel X-ray projections, with a ramp filter and linear interpolation.
pub fn back_projection(sinogram: &Matrix) -> Result<Matrix> {
    let engine: &Engine = sinogram.engine();
    let (views, detectors): (usize, usize) = sinogram.dim()?;
    let ramp: Vector = 2.0 * engine.rfftfreq::<f32>(2 * detectors, 1.0);
    let spectra: Lazy<'static, Complex<f32>, Ix2> =
        sinogram.rfft(FftAxes::from(Axis(1)).lengths(&[2 * detectors]));
    let filtered: Matrix =
        (spectra * ramp.cast::<Complex<f32>>()).irfft(Axis(1)).slice(s![.., ..detectors]);

    let side: usize = detectors * 2 / 3;
    let x: Vector = engine.range(0.0, side as f32, 1.0) - (side / 2) as f32;
    let angles: Cube =
        (engine.range(0.0, views as f32, 1.0) * (PI / views as f32)).reshape((views, 1, 1));
    let hits: Cube =
        angles.cos() * &x + angles.sin() * x.insert_axis(Axis(1)) + (detectors / 2) as f32;
    let hits: Matrix = hits.reshape((views, side * side));
    let left: Lazy<'static, i32, Ix2> = hits.floor().cast::<i32>();
    let low: Matrix = filtered.take_along_axis(Axis(1), &left);
    let high: Matrix = filtered.take_along_axis(Axis(1), &left + 1);
    let values: Matrix = &low + (&hits - hits.floor()) * (high - &low);
    Ok(values.sum_axis(Axis(0)).reshape((side, side)) * (PI / (2 * views) as f32))
}

/// Denoises an image with ten steps of Chambolle's projection method for total variation.
pub fn total_variation(image: &Matrix) -> Result<Matrix> {
    let engine: &Engine = image.engine();
    let denoised: &dyn Fn(&Matrix, &Matrix) -> Matrix = &|px, py| {
        image
            - px.pad(&[[0, 0], [1, 0]], Edge::Constant(0.0)).diff(1, Axis(1))
            - py.pad(&[[1, 0], [0, 0]], Edge::Constant(0.0)).diff(1, Axis(0))
    };
    let mut px: Matrix = engine.zeros(image.dim()?);
    let mut py: Matrix = engine.zeros(image.dim()?);
    for _ in 0..10 {
        let u: Matrix = denoised(&px, &py);
        let gx: Matrix = u.diff(1, Axis(1)).pad(&[[0, 0], [0, 1]], Edge::Constant(0.0));
        let gy: Matrix = u.diff(1, Axis(0)).pad(&[[0, 1], [0, 0]], Edge::Constant(0.0));
        let scale: Matrix = 1.0 + 2.5 * (gx.powi(2) + gy.powi(2)).sqrt();
        (px, py) = engine.persist((&((px - 0.25 * gx) / &scale), &((py - 0.25 * gy) / &scale)))?;
    }
    Ok(denoised(&px, &py))
}

/// Gives the symmetric contrastive loss of paired image and text embeddings, and its gradients for both.
pub fn contrastive_loss(
    images: &Matrix,
    texts: &Matrix,
) -> Result<(Lazy<'static, f32, Ix0>, Matrix, Matrix)> {
    let normalised: fn(Matrix) -> (Matrix, Matrix) = |x| {
        let lengths: Matrix = x.powi(2).sum_axis(Axis(1)).sqrt().insert_axis(Axis(1));
        (x / &lengths, lengths)
    };
    let log_softmax: fn(&Matrix, Axis) -> Matrix = |x, axis| {
        let shifted: Matrix = x - x.max_axis(axis).insert_axis(axis);
        &shifted - shifted.exp().sum_axis(axis).ln().insert_axis(axis)
    };
    let tangent: fn(Matrix, &Matrix) -> Matrix = |gradient, unit| {
        &gradient - unit * (&gradient * unit).sum_axis(Axis(1)).insert_axis(Axis(1))
    };
    let (pairs, temperature): (usize, f32) = (images.nrows()?, 0.07);
    let (a, a_lengths): (Matrix, Matrix) = normalised(images - 0.477);
    let (b, b_lengths): (Matrix, Matrix) = normalised(texts - 0.477);
    let logits: Matrix = a.dot(b.t()) / temperature;
    let by_image: Matrix = log_softmax(&logits, Axis(1));
    let by_text: Matrix = log_softmax(&logits, Axis(0));
    let loss: Lazy<'static, f32, Ix0> = -0.5 * (by_image.diag() + by_text.diag()).mean();
    let errors: Matrix = (0.5 * (by_image.exp() + by_text.exp())
        - images.engine().eye::<f32>(pairs))
        / (pairs as f32 * temperature);
    Ok((loss, tangent(errors.dot(&b), &a) / a_lengths, tangent(errors.t().dot(&a), &b) / b_lengths))
}

/// Gives each genetic variant's allele frequency, Hardy-Weinberg statistic, and t statistic for a trait, with missing calls imputed.
pub fn association_scan(draws: &Matrix, phenotype: &Vector) -> Result<(Vector, Vector, Vector)> {
    let copies: Matrix = draws.gt(0.45).cast::<f32>() + draws.gt(0.85).cast::<f32>();
    let genotypes: Matrix = draws.lt(0.02).if_else(f32::NAN, &copies);
    let known: Lazy<'static, bool, Ix2> = !genotypes.is_nan();
    let called: Vector = known.count_axis(Axis(0)).cast::<f32>();
    let frequency: Vector = genotypes.nansum_axis(Axis(0)) / (2.0 * &called);
    let mixed: Vector = genotypes.eq(1.0).count_axis(Axis(0)).cast::<f32>();
    let inbreeding: Vector = 1.0 - mixed / (2.0 * &frequency * (1.0 - &frequency) * &called);

    let x: Matrix = known.if_else(&genotypes - 2.0 * &frequency, 0.0);
    let y: Vector = phenotype - phenotype.mean();
    let r: Vector = y.dot(&x) / (x.powi(2).sum_axis(Axis(0)) * y.powi(2).sum()).sqrt();
    let t: Vector = &r * ((y.len()? - 2) as f32 / (1.0 - r.powi(2))).sqrt();
    Ok((frequency, called * inbreeding.powi(2), t))
}

/// Prices coupon bonds on a Nelson-Siegel curve, and gives their yields by Newton's method and their durations.
pub fn bond_yields(
    coupons: &Vector,
    maturities: &Vector,
    spreads: &Vector,
) -> (Vector, Vector, Vector) {
    let earlier: Vector = coupons.engine().range(0.0, 32.0, 0.5);
    let times: Matrix = (1.0 + 32.0 * maturities).insert_axis(Axis(1)) - &earlier;
    let payments: Matrix =
        4.0 * coupons.insert_axis(Axis(1)) + 100.0 * earlier.eq(0.0).cast::<f32>();
    let flows: Matrix = times.gt(0.0).if_else(&payments, 0.0);
    let times: Matrix = times.maximum(1e-3);

    let decay: Matrix = (-0.5 * &times).exp();
    let slope: Matrix = (1.0 - &decay) / (0.5 * &times);
    let rates: Matrix =
        0.045 - 0.02 * &slope + 0.01 * (&slope - decay) + 0.02 * spreads.insert_axis(Axis(1));
    let prices: Vector = (&flows * (-rates * &times).exp()).sum_axis(Axis(1));

    let discounted: &dyn Fn(&Vector) -> Matrix =
        &|yields| &flows * (-yields.insert_axis(Axis(1)) * &times).exp();
    let mut yields: Vector = 0.04 + 0.02 * spreads;
    for _ in 0..4 {
        let values: Matrix = discounted(&yields);
        yields += (values.sum_axis(Axis(1)) - &prices) / (values * &times).sum_axis(Axis(1));
    }
    let durations: Vector = (discounted(&yields) * &times).sum_axis(Axis(1)) / &prices;
    (prices, yields, durations)
}

//! Models of learning, physics, finance and climate. A language model wrote them from the manual alone.

use super::{Cube, Matrix, Tensor, Vector};
use ndstream::ndarray::{Axis, Ix1, Ix2, s};
use ndstream::{Complex, Keep, Lazy, Result};
use std::f32::consts::TAU;

/// Scaled dot-product attention with several heads, in which no token sees a later one.
pub fn causal_attention(queries: &Tensor, keys: &Tensor, values: &Tensor) -> Result<Tensor> {
    let (_, _, tokens, depth): (usize, usize, usize, usize) = queries.dim()?;
    let visible: Lazy<'static, bool, Ix2> =
        queries.engine().ones::<f32, _>((tokens, tokens)).tril(0).gt(0.0);
    let scores: Tensor = queries.matmul(keys.matrix_transpose()) / (depth as f32).sqrt();
    let scores: Tensor = visible.if_else(&scores, f32::NEG_INFINITY);
    let weights: Tensor = (&scores - scores.max_axis(Keep(Axis(3)))).exp();
    Ok((&weights / weights.sum_axis(Keep(Axis(3)))).matmul(values))
}

/// The gradient of the cost of exact t-SNE with respect to the embedded points.
pub fn tsne_gradient(affinities: &Matrix, points: &Matrix) -> Result<Matrix> {
    let others: Matrix = 1.0 - points.engine().eye::<f32>(points.nrows()?);
    let p: Matrix = (affinities + affinities.t()) * &others;
    let norms: Vector = points.powi(2).sum_axis(Axis(1));
    let distances: Matrix = norms.insert_axis(Axis(1)) + &norms - 2.0 * points.dot(points.t());
    let student: Matrix = others / (1.0 + distances);
    let forces: Matrix = (&p / p.sum() - &student / student.sum()) * &student;
    Ok(4.0 * (forces.sum_axis(Keep(Axis(1))) * points - forces.dot(points)))
}

/// A layer of Kipf and Welling's graph convolution, on a list of weighted edges.
pub fn graph_convolution(
    features: &Matrix,
    weights: &Matrix,
    edges: &Matrix,
    strengths: &Vector,
) -> Result<Matrix> {
    let nodes: usize = features.nrows()?;
    let ends: Lazy<'static, i32, Ix2> = (edges * nodes as f32).cast::<i32>();
    let source: Lazy<'static, i32, Ix1> = ends.row(0);
    let target: Lazy<'static, i32, Ix1> = ends.row(1);
    let degrees: Vector = strengths.scatter_add(&target, nodes) + 1.0;
    let scales: Vector =
        strengths / (degrees.select(Axis(0), &source) * degrees.select(Axis(0), &target)).sqrt();
    let hidden: Matrix = features.dot(weights - 0.5);
    let messages: Matrix = hidden.select(Axis(0), &source) * scales.insert_axis(Axis(1));
    Ok((messages.scatter_add(&target, nodes) + hidden / degrees.insert_axis(Axis(1))).fmax(0.0))
}

/// The Harris corner response of images, from Sobel gradients and a window of 3 by 3 pixels.
pub fn harris_corners(images: &Cube) -> Cube {
    let window = |a: Cube| -> Cube {
        let rows: Cube =
            a.slice(s![.., ..-2, ..]) + a.slice(s![.., 1..-1, ..]) + a.slice(s![.., 2.., ..]);
        rows.slice(s![.., .., ..-2]) + rows.slice(s![.., .., 1..-1]) + rows.slice(s![.., .., 2..])
    };
    let across: Cube = images.slice(s![.., .., 2..]) - images.slice(s![.., .., ..-2]);
    let down: Cube = images.slice(s![.., 2.., ..]) - images.slice(s![.., ..-2, ..]);
    let gx: Cube = across.slice(s![.., ..-2, ..])
        + 2.0 * across.slice(s![.., 1..-1, ..])
        + across.slice(s![.., 2.., ..]);
    let gy: Cube = down.slice(s![.., .., ..-2])
        + 2.0 * down.slice(s![.., .., 1..-1])
        + down.slice(s![.., .., 2..]);
    let (xx, xy, yy): (Cube, Cube, Cube) =
        (window(&gx * &gx), window(&gx * &gy), window(&gy * &gy));
    &xx * &yy - xy.powi(2) - 0.04 * (&xx + &yy).powi(2)
}

/// The Monte Carlo prices of one-year Asian calls at several strikes, from pairs of uniform draws.
pub fn asian_options(u: &Matrix, v: &Matrix, strikes: &Vector) -> Result<Vector> {
    let (spot, rate, volatility): (f32, f32, f32) = (100.0, 0.03, 0.25);
    let dt: f32 = 1.0 / u.ncols()? as f32;
    let normals: Matrix = (-2.0 * (1.0 - u).ln()).sqrt() * (TAU * v).cos();
    let returns: Matrix = (rate - 0.5 * volatility.powi(2)) * dt + volatility * dt.sqrt() * normals;
    let paths: Matrix = spot * returns.cumsum(Axis(1)).exp();
    let payoffs: Matrix = (paths.mean_axis(Keep(Axis(1))) - (80.0 + 40.0 * strikes)).fmax(0.0);
    Ok((-rate).exp() * payoffs.mean_axis(Axis(0)))
}

/// The power of signals in a nonlinear optical fibre, after eight steps of the split-step Fourier method.
pub fn split_step(amplitudes: &Matrix, phases: &Matrix) -> Result<Matrix> {
    let dz: f32 = 0.1;
    let omega: Vector = TAU * amplitudes.engine().fftfreq::<f32>(amplitudes.ncols()?, 1.0);
    let dispersion: Lazy<'static, Complex<f32>, Ix1> =
        (omega.powi(2).cast::<Complex<f32>>() * Complex::new(0.0, -0.5 * dz)).exp().persist()?;
    let mut field: Lazy<'static, Complex<f32>, Ix2> = amplitudes.cast::<Complex<f32>>()
        * (phases.cast::<Complex<f32>>() * Complex::new(0.0, TAU)).exp();
    for _ in 0..8 {
        field =
            &field * (field.norm().powi(2).cast::<Complex<f32>>() * Complex::new(0.0, dz)).exp();
        field = (field.fft(Axis(1)) * &dispersion).ifft(Axis(1)).persist()?;
    }
    Ok(field.norm().powi(2))
}

/// The logarithms of gene expression, changed so that every sample (a row) has the same distribution.
pub fn quantile_normalisation(expression: &Matrix) -> Matrix {
    let levels: Matrix = (1.0 + 100.0 * expression).log2();
    let reference: Vector = levels.sort(Axis(1)).mean_axis(Axis(0));
    let ranks: Lazy<'static, i64, Ix2> = levels.argsort(Axis(1)).argsort(Axis(1));
    reference.take(Axis(0), &ranks)
}

/// The two concentrations of the Gray-Scott model on a periodic grid, after three steps.
pub fn gray_scott(u: &Matrix, v: &Matrix) -> Result<(Matrix, Matrix)> {
    let (feed, kill): (f32, f32) = (0.035, 0.065);
    let laplacian = |a: &Matrix| -> Matrix {
        a.roll(Axis(0), 1) + a.roll(Axis(0), -1) + a.roll(Axis(1), 1) + a.roll(Axis(1), -1)
            - 4.0 * a
    };
    let (mut u, mut v): (Matrix, Matrix) = (u.clone(), v.clone());
    for _ in 0..3 {
        let reaction: Matrix = &u * &v * &v;
        let next_u: Matrix = &u + 0.16 * laplacian(&u) - &reaction + feed * (1.0 - &u);
        let next_v: Matrix = &v + 0.08 * laplacian(&v) + &reaction - (feed + kill) * &v;
        (u, v) = u.engine().persist((&next_u, &next_v))?;
    }
    Ok((u, v))
}

/// The Cauchy stress and the von Mises stress of a neo-Hookean solid, from the displacement gradient at each point.
pub fn neo_hookean(gradients: &Cube) -> (Cube, Vector) {
    let (shear, bulk): (f32, f32) = (1.0, 5.0);
    let identity: Matrix = gradients.engine().eye(3);
    let f: Cube = &identity + 0.3 * (gradients - 0.5);
    let normals: Matrix = f.index_axis(Axis(1), 1).cross(f.index_axis(Axis(1), 2));
    let volume: Vector = (f.index_axis(Axis(1), 0) * normals).sum_axis(Axis(1));
    let volume: Cube = volume.insert_axis(Axis(1)).insert_axis(Axis(2));
    let invariant: Cube = f.powi(2).sum_axis(Keep([Axis(1), Axis(2)]));
    let deviator: Cube = shear
        * volume.powf(-5.0 / 3.0)
        * (f.matmul(f.matrix_transpose()) - invariant / 3.0 * &identity);
    let stress: Cube = &deviator + bulk * (volume - 1.0) * identity;
    (stress, (1.5 * deviator.powi(2).sum_axis([Axis(1), Axis(2)])).sqrt())
}

/// The monthly totals of Penman-Monteith reference evapotranspiration, from daily maps of a 360-day year.
pub fn evapotranspiration(
    warmth: &Cube,
    humidity: &Cube,
    wind: &Cube,
    sunshine: &Cube,
    elevation: &Matrix,
) -> Result<Cube> {
    let (rows, columns): (usize, usize) = elevation.dim()?;
    let (celsius, speed, radiation): (Cube, Cube, Cube) =
        (35.0 * warmth, 6.0 * wind, 20.0 * sunshine);
    let pressure: Matrix = 101.3 * (1.0 - 0.0065 * 3000.0 / 293.0 * elevation).powf(5.26);
    let gamma: Matrix = 0.000665 * pressure;
    let saturation: Cube = 0.6108 * (17.27 * &celsius / (&celsius + 237.3)).exp();
    let slope: Cube = 4098.0 * &saturation / (&celsius + 237.3).powi(2);
    let drying: Cube = &gamma * 900.0 / (celsius + 273.0) * &speed * saturation * (1.0 - humidity);
    let daily: Cube =
        (0.408 * &slope * radiation + drying) / (slope + gamma * (1.0 + 0.34 * speed));
    Ok(daily.reshape((12, 30, rows, columns)).sum_axis(Axis(1)))
}

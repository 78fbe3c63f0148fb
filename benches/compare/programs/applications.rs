//! Everyday jobs from finance, statistics, signals, images and text. A model wrote them from the manual alone.

use super::{Cube, Matrix, Vector};
use ndarray::{Axis, s};
use ndstream::{Keep, Result};

/// Prices European calls and puts by Black and Scholes, with Abramowitz and Stegun's normal distribution.
pub fn black_scholes(spot: &Matrix, strike: &Matrix, years: &Matrix) -> (Matrix, Matrix) {
    fn cdf(d: &Matrix) -> Matrix {
        let k: Matrix = 1.0 / (1.0 + 0.2316419 * d.abs());
        let series: Matrix = &k
            * (0.31938153
                + &k * (-0.35656378 + &k * (1.7814779 + &k * (-1.821256 + &k * 1.3302745))));
        let tail: Matrix = 0.3989423 * (-0.5 * d * d).exp() * series;
        d.gt(0.0).if_else(1.0 - &tail, &tail)
    }
    let (rate, volatility): (f32, f32) = (0.02, 0.3);
    let s: Matrix = 50.0 + 100.0 * spot;
    let k: Matrix = 50.0 + 100.0 * strike;
    let t: Matrix = 0.25 + years;
    let spread: Matrix = volatility * t.sqrt();
    let d1: Matrix = ((&s / &k).ln() + (rate + 0.5 * volatility * volatility) * &t) / &spread;
    let d2: Matrix = &d1 - &spread;
    let discounted: Matrix = &k * (-rate * &t).exp();
    let call: Matrix = &s * cdf(&d1) - &discounted * cdf(&d2);
    let put: Matrix = &call - &s + &discounted;
    (call, put)
}

/// Takes one step of an LSTM cell on centred inputs, and gives the new hidden and cell states.
pub fn lstm_cell(
    x: &Matrix,
    h: &Matrix,
    c: &Matrix,
    w: &Matrix,
    u: &Matrix,
    bw: &Vector,
    bu: &Vector,
) -> Result<(Matrix, Matrix)> {
    let sigmoid = |z: Matrix| -> Matrix { 1.0 / (1.0 + (-z).exp()) };
    let m: usize = h.ncols()?;
    let x: Matrix = 0.2 * (x - 0.48);
    let h: Matrix = 0.2 * (h - 0.48);
    let gates: Matrix = x.dot(w.t()) + bw + h.dot(u.t()) + bu;
    let input: Matrix = sigmoid(gates.slice(s![.., ..m]));
    let forget: Matrix = sigmoid(gates.slice(s![.., m..2 * m]));
    let candidate: Matrix = gates.slice(s![.., 2 * m..3 * m]).tanh();
    let output: Matrix = sigmoid(gates.slice(s![.., 3 * m..]));
    let cell: Matrix = forget * c + input * candidate;
    Ok((output * cell.tanh(), cell))
}

/// Estimates the density of the samples at each point, with a Gaussian kernel and Scott's bandwidth.
pub fn kernel_density(samples: &Vector, points: &Vector) -> Result<Vector> {
    let bandwidth = samples.std(1.0) * (samples.len()? as f32).powf(-0.2);
    let z: Matrix = (points.insert_axis(Axis(1)) - samples) / &bandwidth;
    let kernels: Matrix = (-0.5 * z.powi(2)).exp();
    Ok(kernels.mean_axis(Axis(1)) / (bandwidth * std::f32::consts::TAU.sqrt()))
}

/// Gives the Gini coefficient of each row of incomes.
pub fn gini(incomes: &Matrix) -> Result<Vector> {
    let m: f32 = incomes.ncols()? as f32;
    let sorted: Matrix = incomes.sort(Axis(1));
    let ranks: Vector = incomes.engine().range(1.0, m + 1.0, 1.0);
    let weights: Vector = 2.0 * ranks - (m + 1.0);
    Ok((weights * &sorted).sum_axis(Axis(1)) / (m * sorted.sum_axis(Axis(1))))
}

/// Rotates each image about its centre by 0.3 radians, with bilinear interpolation and repeated borders.
pub fn rotate_images(images: &Cube) -> Result<Cube> {
    let (count, height, width): (usize, usize, usize) = images.dim()?;
    let (bottom, right): (f32, f32) = (height as f32 - 1.0, width as f32 - 1.0);
    let (sin, cos): (f32, f32) = 0.3_f32.sin_cos();
    let rows: Matrix =
        images.engine().range(0.0, height as f32, 1.0).insert_axis(Axis(1)) - bottom / 2.0;
    let columns: Vector = images.engine().range(0.0, width as f32, 1.0) - right / 2.0;
    let y: Matrix = (cos * &rows + sin * &columns + bottom / 2.0).clamp(0.0, bottom);
    let x: Matrix = (cos * &columns - sin * &rows + right / 2.0).clamp(0.0, right);
    let y0: Matrix = y.floor().clamp(0.0, bottom - 1.0);
    let x0: Matrix = x.floor().clamp(0.0, right - 1.0);
    let (fy, fx): (Matrix, Matrix) = (y - &y0, x - &x0);
    let corner = (y0.cast::<i32>() * width as i32 + x0.cast::<i32>()).flatten();
    let flat: Matrix = images.reshape((count, height * width));
    let at = |step: usize| -> Cube {
        flat.select(Axis(1), &corner + step as i32).reshape((count, height, width))
    };
    let upper: Cube = at(0) * (1.0 - &fx) + at(1) * &fx;
    let lower: Cube = at(width) * (1.0 - &fx) + at(width + 1) * &fx;
    Ok(upper * (1.0 - &fy) + lower * &fy)
}

/// Estimates each row's power spectrum by Welch's method, with half-overlapping Hann windows of 128 samples.
pub fn welch(signals: &Matrix) -> Matrix {
    let phase: Vector = signals.engine().range(0.0, 128.0, 1.0) * (std::f32::consts::TAU / 128.0);
    let window: Vector = 0.5 - 0.5 * phase.cos();
    let frames: Cube = signals.axis_windows(Axis(1), 128, 64);
    let detrended: Cube = &frames - frames.mean_axis(Keep(Axis(2)));
    let power: Cube = (detrended * &window).rfft(Axis(2)).norm().powi(2);
    power.mean_axis(Axis(1)) / window.powi(2).sum()
}

/// Gives each node's local clustering coefficient, in the undirected graph of the strongest affinities.
pub fn clustering_coefficients(affinity: &Matrix) -> Vector {
    let upper: Matrix = affinity.gt(0.875).cast::<f32>().triu(1);
    let adjacency: Matrix = &upper + upper.t();
    let degree: Vector = adjacency.sum_axis(Axis(1));
    let closed: Vector = (adjacency.dot(&adjacency) * &adjacency).sum_axis(Axis(1));
    closed / (&degree * (&degree - 1.0)).fmax(1.0)
}

/// Gives each point's distance to the nearest segment of a polyline.
pub fn polyline_distance(points: &Matrix, vertices: &Matrix) -> Vector {
    let starts: Matrix = vertices.slice(s![..-1, ..]);
    let edges: Matrix = vertices.slice(s![1.., ..]) - &starts;
    let offsets: Cube = points.insert_axis(Axis(1)) - &starts;
    let lengths: Vector = edges.powi(2).sum_axis(Axis(1)).fmax(1e-12);
    let along: Matrix = ((&offsets * &edges).sum_axis(Axis(2)) / lengths).clamp(0.0, 1.0);
    let gaps: Cube = &offsets - along.insert_axis(Axis(2)) * &edges;
    gaps.powi(2).sum_axis(Axis(2)).sqrt().min_axis(Axis(1))
}

/// Advances an ensemble of damped pendulums by eight Runge-Kutta steps.
pub fn pendulums(angle: &Matrix, speed: &Matrix) -> (Matrix, Matrix) {
    let acceleration = |q: &Matrix, v: &Matrix| -> Matrix { -9.81 * q.sin() - 0.1 * v };
    let dt: f32 = 0.02;
    let (mut q, mut v): (Matrix, Matrix) = (angle.clone(), speed.clone());
    for _ in 0..8 {
        let a1: Matrix = acceleration(&q, &v);
        let v2: Matrix = &v + 0.5 * dt * &a1;
        let a2: Matrix = acceleration(&(&q + 0.5 * dt * &v), &v2);
        let v3: Matrix = &v + 0.5 * dt * &a2;
        let a3: Matrix = acceleration(&(&q + 0.5 * dt * &v2), &v3);
        let v4: Matrix = &v + dt * &a3;
        let a4: Matrix = acceleration(&(&q + dt * &v3), &v4);
        q = &q + dt / 6.0 * (&v + 2.0 * v2 + 2.0 * v3 + v4);
        v = &v + dt / 6.0 * (a1 + 2.0 * a2 + 2.0 * a3 + a4);
    }
    (q, v)
}

/// Turns each document's word counts into TF-IDF weights of unit length.
pub fn tf_idf(usage: &Matrix) -> Result<Matrix> {
    let documents: f32 = usage.nrows()? as f32;
    let counts: Matrix = (4.0 * usage).floor();
    let frequency: Vector = counts.gt(0.0).cast::<f32>().sum_axis(Axis(0));
    let ratio: Vector = (1.0 + documents) / (1.0 + frequency);
    let weights: Matrix = counts * (ratio.ln() + 1.0);
    Ok(&weights / weights.powi(2).sum_axis(Keep(Axis(1))).sqrt().fmax(1e-12))
}

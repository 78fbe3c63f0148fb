//! Programs of machine learning, weather and geometry.

use super::{Cube, Matrix, Tensor, Vector};
use ndarray::{Axis, s};
use ndstream::{Keep, Result};

pub fn softmax(x: &Tensor) -> Tensor {
    let e: Tensor = (x - x.max_axis(Keep(Axis(3)))).exp();
    &e / e.sum_axis(Keep(Axis(3)))
}

/// Classifies with a network of three layers.
pub fn mlp(x: &Matrix, w1: &Matrix, w2: &Matrix, w3: &Matrix, bias: &Vector) -> Matrix {
    let layer = |x: &Matrix, w: &Matrix| (x.dot(w) * 0.001 + bias).mapv(|x| x.max(0.0));
    let scores: Matrix = layer(&layer(x, w1), w2).dot(w3) * 0.001;
    let e: Matrix = (&scores - scores.max_axis(Keep(Axis(1)))).exp();
    &e / e.sum_axis(Keep(Axis(1)))
}

/// Convolves images, whose channels are last, with 3 x 3 matrices of weights.
pub fn conv2d_bias(images: &Tensor, weights: &Tensor, bias: &Vector) -> Result<Tensor> {
    let (_, height, width, _) = images.dim()?;
    let term = |k: usize| {
        let (i, j): (usize, usize) = (k / 3, k % 3);
        let shifted: Tensor = images.slice(s![.., i..height - 2 + i, j..width - 2 + j, ..]);
        shifted.matmul(weights.slice(s![i, j, .., ..]))
    };
    Ok((1..9).map(term).fold(term(0), |sum: Tensor, term: Tensor| sum + term) + bias)
}

/// Diffuses each level of a weather model horizontally, with fluxes that never run uphill.
pub fn hdiff(field: &Cube, coefficients: &Cube) -> Cube {
    let laplacian: Cube = 4.0 * field.slice(s![1..-1, 1..-1, ..])
        - (field.slice(s![2.., 1..-1, ..])
            + field.slice(s![..-2, 1..-1, ..])
            + field.slice(s![1..-1, 2.., ..])
            + field.slice(s![1..-1, ..-2, ..]));
    let outflow = |laplacian: Cube, field: Cube, axis: Axis| {
        let flux: Cube = laplacian.diff(1, axis);
        (&flux * field.diff(1, axis)).gt(0.0).if_else(0.0, &flux).diff(1, axis)
    };
    let down: Cube =
        outflow(laplacian.slice(s![.., 1..-1, ..]), field.slice(s![1..-1, 2..-2, ..]), Axis(0));
    let across: Cube =
        outflow(laplacian.slice(s![1..-1, .., ..]), field.slice(s![2..-2, 1..-1, ..]), Axis(1));
    field.slice(s![2..-2, 2..-2, ..]) - coefficients.slice(s![2..-2, 2..-2, ..]) * (down + across)
}

/// The angles between pairs of points on a sphere, from their latitudes and longitudes.
pub fn arc_distance(lat1: &Vector, lon1: &Vector, lat2: &Vector, lon2: &Vector) -> Vector {
    let haversine = |angle: Vector| (angle * 0.5).sin().powi(2);
    let h: Vector = haversine(lat2 - lat1) + lat1.cos() * lat2.cos() * haversine(lon2 - lon1);
    2.0 * h.sqrt().atan2((1.0 - &h).sqrt())
}

pub fn compute(a: &Matrix, b: &Matrix) -> Matrix {
    a.clamp(0.2, 0.8) * 4.0 + b * 3.0 + 9.0
}

pub fn go_fast(a: &Matrix) -> Matrix {
    a + a.diag().tanh().sum()
}

/// The mean of the `values` in each of 1,000 rings, for `radii` below 1.
pub fn azimint(values: &Vector, radii: &Vector) -> Vector {
    values.scatter_mean((radii * 1000.0).cast::<i32>(), 1000)
}

/// Squares and adds 40 times on a grid of complex numbers, as for the Mandelbrot set, and gives the squared magnitudes.
pub fn mandelbrot(columns: &Vector, rows: &Vector) -> Matrix {
    let (re, im): (Matrix, Matrix) =
        (columns.insert_axis(Axis(0)) * 0.2, rows.insert_axis(Axis(1)) * 0.2);
    let step = |(x, y): (Matrix, Matrix), _| (&x * &x - &y * &y + &re, 2.0 * x * y + &im);
    let (x, y): (Matrix, Matrix) = (0..40).fold((re.clone(), im.clone()), step);
    &x * &x + &y * &y
}

pub fn layer_norm(x: &Matrix, scale: &Vector, shift: &Vector) -> Matrix {
    let row: Keep<Axis> = Keep(Axis(1));
    (x - x.mean_axis(row)) / (x.var_axis(row, 0.0) + 1e-5).sqrt() * scale + shift
}

/// Normalises each channel of a batch of images.
pub fn batch_norm(x: &Tensor) -> Tensor {
    let others: Keep<[Axis; 3]> = Keep([Axis(0), Axis(2), Axis(3)]);
    (x - x.mean_axis(others)) / (x.var_axis(others, 0.0) + 1e-5).sqrt()
}

pub fn log_sum_exp(x: &Matrix) -> Vector {
    let greatest: Vector = x.max_axis(Axis(1));
    (x - greatest.insert_axis(Axis(1))).exp().sum_axis(Axis(1)).ln() + greatest
}

/// Copies a matrix column by column.
pub fn transpose(a: &Matrix) -> Vector {
    a.t().flatten()
}

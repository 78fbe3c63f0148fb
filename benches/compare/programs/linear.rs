//! Programs of linear algebra and statistics.

use super::{Cube, Matrix, Vector};
use ndarray::Axis;

/// These two factors scale a product and what it is added to, as in BLAS.
const ALPHA: f32 = 1.5;
const BETA: f32 = 1.2;

pub fn gemm(a: &Matrix, b: &Matrix, c: &Matrix) -> Matrix {
    ALPHA * a.dot(b) + BETA * c
}

pub fn k2mm(a: &Matrix, b: &Matrix, c: &Matrix, d: &Matrix) -> Matrix {
    ALPHA * a.dot(b).dot(c) + BETA * d
}

pub fn k3mm(a: &Matrix, b: &Matrix, c: &Matrix, d: &Matrix) -> Matrix {
    a.dot(b).dot(c.dot(d))
}

pub fn syrk(a: &Matrix, c: &Matrix) -> Matrix {
    (ALPHA * a.dot(a.t()) + BETA * c).tril(0) + c.triu(1)
}

pub fn syr2k(a: &Matrix, b: &Matrix, c: &Matrix) -> Matrix {
    (ALPHA * (a.dot(b.t()) + b.dot(a.t())) + BETA * c).tril(0) + c.triu(1)
}

pub fn symm(a: &Matrix, b: &Matrix, c: &Matrix) -> Matrix {
    ALPHA * (a.tril(0) + a.tril(-1).t()).dot(b) + BETA * c
}

pub fn trmm(a: &Matrix, b: &Matrix) -> Matrix {
    ALPHA * (b + a.tril(-1).t().dot(b))
}

pub fn doitgen(a: &Cube, c: &Matrix) -> Cube {
    a.matmul(c)
}

pub fn atax(a: &Matrix, x: &Vector) -> Vector {
    a.dot(x).dot(a)
}

pub fn bicg(a: &Matrix, p: &Vector, r: &Vector) -> (Vector, Vector) {
    (r.dot(a), a.dot(p))
}

pub fn mvt(a: &Matrix, x: &Vector, y: &Vector) -> (Vector, Vector) {
    (x + a.dot(y), y + x.dot(a))
}

pub fn gesummv(a: &Matrix, b: &Matrix, x: &Vector) -> Vector {
    ALPHA * a.dot(x) + BETA * b.dot(x)
}

pub fn gemver(a: &Matrix, u: &Vector, v: &Vector, y: &Vector, z: &Vector) -> (Matrix, Vector) {
    let updated: Matrix = a + u.outer(v) + y.outer(z);
    let x: Vector = BETA * y.dot(&updated) + z;
    let w: Vector = ALPHA * updated.dot(x);
    (updated, w)
}

pub fn covariance(samples: &Matrix) -> ndstream::Result<Matrix> {
    let centred: Matrix = samples - samples.mean_axis(Axis(0));
    Ok(centred.t().dot(&centred) / (samples.nrows()? - 1) as f32)
}

pub fn correlation(samples: &Matrix) -> ndstream::Result<Matrix> {
    let scores: Matrix = (samples - samples.mean_axis(Axis(0))) / samples.std_axis(Axis(0), 0.0);
    Ok(scores.t().dot(&scores) / samples.nrows()? as f32)
}

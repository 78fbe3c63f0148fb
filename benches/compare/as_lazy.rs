//! Whole algorithms, as a user writes them. `peers/algorithms.py` has the same in Python.

use ndarray::{Axis, Ix1, Ix2};
use ndstream::{Keep, Lazy, Result};

type Vector<'a> = Lazy<'a, f32, Ix1>;
type Matrix<'a> = Lazy<'a, f32, Ix2>;

pub fn z_score<'a>(x: &Matrix<'a>) -> Matrix<'a> {
    (x - x.mean_axis(Axis(0))) / x.std_axis(Axis(0), 0.0)
}

pub fn softmax<'a>(x: &Matrix<'a>) -> Matrix<'a> {
    let e = (x - x.max_axis(Keep(Axis(1)))).exp();
    &e / e.sum_axis(Keep(Axis(1)))
}

pub fn ndvi<'a>(
    red: &Lazy<'a, i16, Ix2>,
    infrared: &Lazy<'a, i16, Ix2>,
    cloud: &Lazy<'a, bool, Ix2>,
) -> Matrix<'a> {
    let (red, infrared) = (red.cast::<f32>(), infrared.cast::<f32>());
    cloud.if_else(f32::NAN, (&infrared - &red) / (&infrared + &red))
}

pub fn logistic<'a>(x: &Matrix<'a>, y: &Vector<'a>, w: &Vector<'a>) -> Result<Vector<'a>> {
    let (rate, (x, y, mut w)) = (0.1 / y.shape()?[0] as f32, x.engine().persist((x, y, w))?);
    for _ in 0..20 {
        let error = (1.0 + (-x.dot(&w)).exp()).recip() - &y;
        w = (&w - error.dot(&x) * rate).persist()?;
    }
    Ok(w)
}

pub fn k_means<'a>(x: &Matrix<'a>, centres: &Matrix<'a>) -> Result<Matrix<'a>> {
    let (k, (x, mut centres)) = (centres.shape()?[0], x.engine().persist((x, centres))?);
    for _ in 0..10 {
        let nearest =
            (centres.powi(2).sum_axis(Axis(1)) - 2.0 * x.dot(centres.t())).argmin_axis(Axis(1));
        let sizes = nearest.bincount(k).cast::<f32>().insert_axis(Axis(1));
        centres = (x.scatter_add(&nearest, k) / sizes).persist()?;
    }
    Ok(centres)
}

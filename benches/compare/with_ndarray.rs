//! The lines of `as_lazy.rs` and `algorithms.rs` in plain ndarray, on one thread. Where ndarray lacks a
//! function, a simple loop stands in for it.

use ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, Axis, Zip};

/// The index of the first element that no other one `beats`.
fn index_of_best(x: &ArrayRef1<f32>, beats: impl Fn(f32, f32) -> bool) -> usize {
    let better = |best: (usize, f32), (index, &value): (usize, &f32)| {
        if beats(value, best.1) { (index, value) } else { best }
    };
    x.iter().enumerate().fold((0, x[0]), better).0
}

/// The mean, the variance, the minimum, the maximum and its index.
pub fn describe(x: &ArrayRef1<f32>) -> [f32; 5] {
    [
        x.mean().expect("some elements"),
        x.var(0.0),
        x.fold(f32::INFINITY, |least: f32, &x: &f32| least.min(x)),
        x.fold(f32::NEG_INFINITY, |most: f32, &x: &f32| most.max(x)),
        index_of_best(x, |x: f32, best: f32| x > best) as f32,
    ]
}

/// 256 bins from -4 to 4.
pub fn histogram(x: &ArrayRef1<f32>) -> Array1<i64> {
    let mut counts: Array1<i64> = Array1::zeros(256);
    x.for_each(|&x: &f32| {
        if x.abs() <= 4.0 {
            counts[((f64::from(x) + 4.0) * 32.0) as u8 as usize] += 1;
        }
    });
    counts
}

pub fn cumsum(x: &ArrayRef1<f32>, y: &mut Array1<f32>) {
    y.assign(x);
    y.accumulate_axis_inplace(Axis(0), |&before: &f32, sum: &mut f32| *sum += before);
}

pub fn z_score(x: &ArrayRef2<f32>) -> Array2<f32> {
    (x - x.mean_axis(Axis(0)).expect("some rows")) / x.std_axis(Axis(0), 0.0)
}

pub fn softmax(x: &ArrayRef2<f32>) -> Array2<f32> {
    let most: Array1<f32> =
        x.map_axis(Axis(1), |row| row.fold(f32::NEG_INFINITY, |most: f32, &x: &f32| most.max(x)));
    let e: Array2<f32> = (x - most.insert_axis(Axis(1))).exp();
    &e / e.sum_axis(Axis(1)).insert_axis(Axis(1))
}

pub fn ndvi(
    red: &ArrayRef2<i16>,
    infrared: &ArrayRef2<i16>,
    cloud: &ArrayRef2<bool>,
) -> Array2<f32> {
    let (red, infrared): (Array2<f32>, Array2<f32>) =
        (red.mapv(f32::from), infrared.mapv(f32::from));
    let mut ratio: Array2<f32> = (&infrared - &red) / (&infrared + &red);
    Zip::from(&mut ratio).and(cloud).for_each(|ratio: &mut f32, &is_cloud: &bool| {
        *ratio = if is_cloud { f32::NAN } else { *ratio }
    });
    ratio
}

pub fn logistic(x: &ArrayRef2<f32>, y: &ArrayRef1<f32>, w: &ArrayRef1<f32>) -> Array1<f32> {
    let (rate, mut w): (f32, Array1<f32>) = (0.1 / y.len() as f32, w.to_owned());
    for _ in 0..20 {
        let error: Array1<f32> = (1.0 + (-x.dot(&w)).exp()).recip() - y;
        w = &w - error.dot(x) * rate;
    }
    w
}

pub fn k_means(x: &ArrayRef2<f32>, centres: &ArrayRef2<f32>) -> Array2<f32> {
    let mut centres: Array2<f32> = centres.to_owned();
    for _ in 0..10 {
        let nearest: Array1<usize> = (centres.powi(2).sum_axis(Axis(1))
            - 2.0 * x.dot(&centres.t()))
        .map_axis(Axis(1), |row| index_of_best(&row, |x: f32, best: f32| x < best));
        let mut sizes: Array1<f32> = Array1::zeros(centres.nrows());
        let mut sums: Array2<f32> = Array2::zeros(centres.dim());
        for (point, &label) in x.rows().into_iter().zip(&nearest) {
            sizes[label] += 1.0;
            sums.row_mut(label).scaled_add(1.0, &point);
        }
        centres = sums / sizes.insert_axis(Axis(1));
    }
    centres
}

//! The whole algorithms on all cores, as someone who cares for speed writes them: as few passes as
//! can be, loops that vectorise, and no new arrays. They also check the library's results.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, Axis};
use rayon::prelude::*;

const BLOCK: usize = 1 << 16;
const LANES: usize = 16;

fn flat<D: ndarray::Dimension>(array: &ndarray::ArrayRef<f32, D>) -> &[f32] {
    array.as_slice().expect("a row-major array")
}

/// Folds several totals side by side, which the compiler can vectorise.
fn fold<T: Copy>(values: &[f32], start: T, step: impl Fn(T, f32) -> T) -> [T; LANES] {
    values
        .as_chunks::<LANES>()
        .0
        .iter()
        .fold([start; LANES], |totals, round| std::array::from_fn(|k| step(totals[k], round[k])))
}

fn added<T: Copy + std::ops::AddAssign>(mut totals: Vec<T>, more: Vec<T>) -> Vec<T> {
    totals.iter_mut().zip(more).for_each(|(total, more)| *total += more);
    totals
}

fn sum_of(block: &[f32]) -> f64 {
    fold(block, 0.0, |sum, x| sum + f64::from(x)).iter().sum()
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    let rounds = a.as_chunks::<LANES>().0.iter().zip(b.as_chunks::<LANES>().0);
    rounds
        .fold([0.0; LANES], |sums, (a, b)| std::array::from_fn(|k| sums[k] + a[k] * b[k]))
        .iter()
        .sum()
}

pub fn sum(x: &ArrayRef1<f32>) -> f32 {
    flat(x).par_chunks(BLOCK).map(sum_of).sum::<f64>() as f32
}

/// The mean, the variance, the minimum, the maximum and its index.
pub fn describe(x: &ArrayRef1<f32>) -> [f64; 5] {
    let of_block = |(number, block): (usize, &[f32])| {
        let least = fold(block, f32::MAX, |a, x| if x < a { x } else { a })
            .into_iter()
            .fold(f32::MAX, f32::min);
        let most = fold(block, f32::MIN, |a, x| if x > a { x } else { a })
            .into_iter()
            .fold(f32::MIN, f32::max);
        let squares: f64 =
            fold(block, 0.0, |sum, x| sum + f64::from(x) * f64::from(x)).iter().sum();
        (sum_of(block), squares, least, (most, number))
    };
    let merge = |a: (f64, f64, f32, (f32, usize)), b: (f64, f64, f32, (f32, usize))| {
        (a.0 + b.0, a.1 + b.1, a.2.min(b.2), if b.3.0 > a.3.0 { b.3 } else { a.3 })
    };
    let blocks = flat(x).par_chunks(BLOCK).enumerate().map(of_block);
    let (sum, squares, least, (most, block)) = blocks.reduce_with(merge).expect("some elements");
    let index =
        block * BLOCK + flat(x)[block * BLOCK..].iter().take_while(|&&own| own != most).count();
    let mean = sum / x.len() as f64;
    [mean, squares / x.len() as f64 - mean * mean, least.into(), most.into(), index as f64]
}

pub fn z_score(x: &ArrayRef2<f32>, z: &mut Array2<f32>) {
    let (rows, columns) = (x.nrows() as f64, x.ncols());
    let of_block = |block: &[f32]| {
        let mut totals = vec![0.0; 2 * columns];
        let (sums, squares) = totals.split_at_mut(columns);
        for row in block.chunks(columns) {
            for ((sum, square), &x) in sums.iter_mut().zip(&mut *squares).zip(row) {
                (*sum, *square) = (*sum + f64::from(x), *square + f64::from(x) * f64::from(x));
            }
        }
        totals
    };
    let totals = flat(x).par_chunks(BLOCK).map(of_block).reduce_with(added).expect("some elements");
    let means: Vec<f32> = (0..columns).map(|k| (totals[k] / rows) as f32).collect();
    let deviations: Vec<f32> = (0..columns)
        .map(|k| (totals[columns + k] / rows - (totals[k] / rows).powi(2)).sqrt() as f32)
        .collect();
    z.as_slice_mut()
        .expect("row-major")
        .par_chunks_mut(columns)
        .zip(flat(x).par_chunks(columns))
        .for_each(|(z, x)| {
            z.iter_mut()
                .zip(x)
                .zip(means.iter().zip(&deviations))
                .for_each(|((z, x), (mean, deviation))| *z = (x - mean) / deviation)
        });
}

/// `std`'s `exp` is a call, which keeps a loop from being vectorised. This splits off a power of two,
/// and takes the Taylor series of the rest.
#[inline(always)]
fn exp_of_negative(x: f32) -> f32 {
    /// Adding it rounds to an integer, which then lies in the lowest bits.
    const SHIFT: f32 = 12_582_912.0;
    let x = if x < -87.0 { -87.0 } else { x };
    let shifted = x * std::f32::consts::LOG2_E + SHIFT;
    let rest = x - (shifted - SHIFT) * std::f32::consts::LN_2;
    let terms = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let series = terms.iter().fold(1.0 / 720.0, |sum, term| sum * rest + term);
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

pub fn softmax(x: &ArrayRef2<f32>, y: &mut Array2<f32>) {
    y.as_slice_mut()
        .expect("row-major")
        .par_chunks_mut(x.ncols())
        .zip(flat(x).par_chunks(x.ncols()))
        .for_each(|(y, x)| {
            let most = fold(x, f32::MIN, |a, x| if x > a { x } else { a })
                .into_iter()
                .fold(f32::MIN, f32::max);
            y.iter_mut().zip(x).for_each(|(y, x)| *y = exp_of_negative(x - most));
            let sum = sum_of(y) as f32;
            y.iter_mut().for_each(|y| *y /= sum);
        });
}

/// 256 bins from -4 to 4.
pub fn histogram(x: &ArrayRef1<f32>) -> Array1<i64> {
    let of_block = |block: &[f32]| {
        let mut counts = vec![0; 256];
        for &x in block.iter().filter(|x| x.abs() <= 4.0) {
            counts[((f64::from(x) + 4.0) * 32.0) as u8 as usize] += 1;
        }
        counts
    };
    flat(x).par_chunks(BLOCK).map(of_block).reduce_with(added).expect("some elements").into()
}

pub fn cumsum(x: &ArrayRef1<f32>, y: &mut Array1<f32>) {
    let sums: Vec<f64> = flat(x).par_chunks(BLOCK).map(sum_of).collect();
    let starts: Vec<f64> =
        sums.iter().scan(0.0, |total, sum| Some(std::mem::replace(total, *total + sum))).collect();
    y.as_slice_mut()
        .expect("row-major")
        .par_chunks_mut(BLOCK)
        .zip(flat(x).par_chunks(BLOCK))
        .zip(starts)
        .for_each(|((y, x), mut total)| {
            for (y, &x) in y.iter_mut().zip(x) {
                total += f64::from(x);
                *y = total as f32;
            }
        });
}

pub fn logistic(x: &ArrayRef2<f32>, y: &ArrayRef1<f32>, w: &ArrayRef1<f32>) -> Array1<f32> {
    let (columns, mut w) = (x.ncols(), w.to_owned());
    for _ in 0..20 {
        let of_block = |(block, y): (&[f32], &[f32])| {
            let mut gradient = vec![0.0; columns];
            for (row, y) in block.chunks(columns).zip(y) {
                let error = 1.0 / (1.0 + (-dot(row, flat(&w))).exp()) - y;
                gradient.iter_mut().zip(row).for_each(|(sum, x)| *sum += error * x);
            }
            gradient
        };
        let blocks = flat(x).par_chunks(BLOCK).zip(flat(y).par_chunks(BLOCK / columns));
        let gradient = Array1::from(blocks.map(of_block).reduce_with(added).expect("some rows"));
        w.scaled_add(-0.1 / y.len() as f32, &gradient);
    }
    w
}

/// With 16 centres.
pub fn k_means(x: &ArrayRef2<f32>, centres: &ArrayRef2<f32>) -> Array2<f32> {
    let (columns, mut centres) = (x.ncols(), centres.to_owned());
    for _ in 0..10 {
        let norms: [f32; LANES] = std::array::from_fn(|k| centres.row(k).dot(&centres.row(k)));
        let turned: Vec<[f32; LANES]> =
            (0..columns).map(|j| std::array::from_fn(|k| -2.0 * centres[[k, j]])).collect();
        // Each centre's sums end with its count.
        let of_block = |block: &[f32]| {
            let mut sums = vec![0.0_f32; LANES * (columns + 1)];
            for row in block.chunks(columns) {
                let distances = row
                    .iter()
                    .zip(&turned)
                    .fold(norms, |sums, (x, own)| std::array::from_fn(|k| sums[k] + x * own[k]));
                let nearest = (1..LANES)
                    .fold(0, |best, k| if distances[k] < distances[best] { k } else { best });
                let sums = &mut sums[nearest * (columns + 1)..][..=columns];
                sums.iter_mut().zip(row).for_each(|(sum, x)| *sum += x);
                sums[columns] += 1.0;
            }
            sums
        };
        let sums = flat(x).par_chunks(BLOCK).map(of_block).reduce_with(added).expect("some rows");
        centres = Array2::from_shape_fn((LANES, columns), |(k, j)| {
            sums[k * (columns + 1) + j] / sums[k * (columns + 1) + columns]
        });
    }
    centres
}

pub fn gram(x: &ArrayRef2<f32>) -> Array2<f32> {
    let blocks = x.axis_chunks_iter(Axis(0), 4096).into_par_iter();
    blocks.map(|block| block.t().dot(&block)).reduce_with(|a, b| a + b).expect("some rows")
}

pub fn product(a: &ArrayRef2<f32>, b: &ArrayRef2<f32>, c: &mut Array2<f32>) {
    let blocks =
        c.axis_chunks_iter_mut(Axis(0), 128).into_par_iter().zip(a.axis_chunks_iter(Axis(0), 128));
    blocks.for_each(|(mut c, a)| general_mat_mul(1.0, &a, b, 0.0, &mut c));
}

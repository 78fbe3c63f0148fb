//! Fourier transforms against the sums that define them.

use crate::common;
use crate::support::{column_major, engines, moderate, poisoned, random, staged};
use approx::assert_abs_diff_eq;
use fastrand::Rng;
use ndarray::{Array, Array1, ArrayRef, Axis, Dimension, array, s};
use ndstream::{Complex, Edge, FftAxes, FftNorm};
use std::f64::consts::TAU;

type Z = Complex<f64>;

/// The parts are `f32`s, so that both widths transform the same numbers.
fn complex(rng: &mut Rng) -> Z {
    Z::new(moderate(rng).into(), moderate(rng).into())
}

fn element<'a>(lane: impl IntoIterator<Item = &'a Z>, len: usize, k: usize) -> Z {
    let root = |j: usize| Z::cis(-TAU * (j * k % len) as f64 / len as f64);
    lane.into_iter().take(len).enumerate().map(|(j, z)| z * root(j)).sum()
}

fn plain_fft<D: Dimension>(x: &ArrayRef<Z, D>, axis: Axis, len: usize) -> Array<Z, D> {
    let mut shape = x.raw_dim();
    shape[axis.0] = len;
    let mut result = Array::default(shape);
    for (mut to, lane) in result.lanes_mut(axis).into_iter().zip(x.lanes(axis)) {
        to.assign(&Array1::from_shape_fn(len, |k| element(lane, len, k)));
    }
    result
}

/// No element may be off by more than `share` of the largest.
#[track_caller]
fn assert_near<T: Copy + Into<f64>, D: Dimension>(
    found: &ArrayRef<Complex<T>, D>,
    expected: &ArrayRef<Z, D>,
    share: f64,
) {
    assert_eq!(found.shape(), expected.shape());
    let limit = share * expected.fold(0.0, |largest, z| z.norm().max(largest));
    for (k, (a, b)) in found.iter().zip(expected).enumerate() {
        let a = Z::new(a.re.into(), a.im.into());
        assert!((a - b).norm() <= limit, "{a}, not {b}, at {k} of {:?}", found.shape());
    }
}

#[test]
fn every_radix_and_primes_in_both_widths() {
    let engine = common::engine();
    for len in [1, 2, 3, 4, 5, 7, 8, 11, 16, 30, 49, 97, 128, 210, 256, 509, 1000, 1024] {
        let z = random(len as u64, (3, len), complex);
        let (lazy, expected) = (engine.lazy(&z), plain_fft(&z, Axis(1), len));
        assert_near(&poisoned(&lazy.fft(Axis(1)), Z::new(f64::NAN, 0.0)), &expected, 1e-14);
        assert_near(&lazy.cast::<Complex<f32>>().fft(Axis(1)).eval().unwrap(), &expected, 1e-6);

        let half = plain_fft(&z.mapv(|z| z.re.into()), Axis(1), len).slice_move(s![.., ..=len / 2]);
        assert_near(&lazy.re().rfft(Axis(1)).eval().unwrap(), &half, 1e-14);
        assert_near(&lazy.re().cast::<f32>().rfft(Axis(1)).eval().unwrap(), &half, 1e-6);
    }
}

#[test]
fn any_axes_layouts_and_lengths_under_a_budget() {
    let z = random(1, (37, 20, 24), complex);
    let turned = column_major(&z);
    for (axis, len) in [(0, 37), (0, 40), (1, 20), (1, 9), (2, 24), (2, 64)] {
        let (axes, expected) =
            (FftAxes::from(Axis(axis)).lengths(&[len]), plain_fft(&z, Axis(axis), len));
        for (engine, z) in engines(16 * z.len()).iter().zip([&z, &turned, &z]) {
            assert_near(
                &poisoned(&engine.lazy(z).fft(axes.clone()), Z::new(f64::NAN, 0.0)),
                &expected,
                1e-14,
            );
        }
    }
    let part = z.slice(s![..;-3, .., 1..;2]);
    let expected = plain_fft(&plain_fft(&part, Axis(0), 13), Axis(2), 12);
    for engine in engines(16 * z.len()) {
        assert_near(&engine.lazy(part).fft([Axis(0), Axis(2)]).eval().unwrap(), &expected, 1e-14);
    }
}

#[test]
fn each_inverse_undoes_its_transform_under_each_norm() {
    let (engine, z) = (common::engine(), random(2, (6, 15), complex));
    let (lazy, x) = (engine.lazy(&z), z.mapv(|z| z.re));
    for (norm, divisor) in
        [(FftNorm::Backward, 1.0), (FftNorm::Ortho, 90f64.sqrt()), (FftNorm::Forward, 90.0)]
    {
        let axes = || FftAxes::from([Axis(0), Axis(1)]).lengths(&[6, 15]).norm(norm);
        assert_near(
            &lazy.fft(axes()).slice(s![0, 0]).eval().unwrap(),
            &ndarray::arr0(z.sum() / divisor),
            1e-14,
        );
        assert_near(&lazy.fft(axes()).ifft(axes()).eval().unwrap(), &z, 1e-14);
        assert_abs_diff_eq!(
            lazy.re().rfft(axes()).irfft(axes()).eval().unwrap(),
            x,
            epsilon = 1e-14
        );
        assert_abs_diff_eq!(
            lazy.re().ihfft(axes()).hfft(axes()).eval().unwrap(),
            x,
            epsilon = 1e-14
        );
    }
    let frequencies = engine.fftfreq::<f32>(5, 0.1);
    assert_eq!(frequencies.fftshift(Axis(0)).eval().unwrap(), array![-4.0, -2.0, 0.0, 2.0, 4.0]);
    assert_eq!(frequencies.ifftshift(Axis(0)).eval().unwrap(), array![4.0, -4.0, -2.0, 0.0, 2.0]);
    assert_eq!(engine.rfftfreq::<f64>(4, 0.5).eval().unwrap(), array![0.0, 0.5, 1.0]);
}

#[test]
fn a_lane_may_be_longer_than_a_block_and_than_the_budget() {
    for len in [1 << 15, 44_100, 10_007] {
        let (z, picked) = (random(3, len, complex), random(4, 12, |rng| rng.usize(..len)));
        let expected = picked.mapv(|k| element(&z, len, k));
        for engine in [common::engine(), staged().budget(128 << 10).build().unwrap()] {
            let lazy = engine.lazy(&z).fft(Axis(0));
            let found = poisoned(&lazy, Z::new(f64::NAN, 0.0));
            assert_near(&picked.mapv(|k| found[k]), &expected, 1e-13);
            assert_near(&lazy.ifft(Axis(0)).eval().unwrap(), &z, 1e-14);
            assert!(lazy.eval().unwrap() == found);
        }
    }
}

#[test]
fn a_spectrogram_is_one_kernel() {
    let (signal, taper) = (random(5, 20_000, moderate), random(6, 64, moderate));
    let frames =
        Array::from_shape_fn((1247, 64), |(k, j)| f64::from(signal[16 * k + j] * taper[j]).into());
    let expected = plain_fft(&frames, Axis(1), 64).slice(s![.., ..33]).mapv(|z| z.norm() as f32);
    for engine in engines(4 * signal.len()) {
        let magnitudes =
            (engine.lazy(&signal).axis_windows(Axis(0), 64, 16) * &taper).rfft(Axis(1)).norm();
        assert_abs_diff_eq!(poisoned(&magnitudes, f32::NAN), expected, epsilon = 1e-4);
        let explained = magnitudes.explain().unwrap();
        assert_eq!((explained.kernels(), explained.spilled_bytes()), (1, 0), "{explained:#}");
    }
}

#[test]
fn a_long_convolution_uses_transforms_unless_they_would_lose_a_result() {
    let engine = common::engine();
    let [mut x, weights] = [6000, 600].map(|len| random(len as u64, len, |rng| rng.f64() - 0.5));
    for (spike, has_transforms) in [(0.5, true), (1e30, false), (f64::NAN, false)] {
        x[3000] = spike;
        let lazy = engine.lazy(&x).convolve(Axis(0), &weights, Edge::Wrap).slice(s![299..-300]);
        assert_eq!(format!("{:#}", lazy.explain().unwrap()).contains("fft"), has_transforms);
        for (found, window) in poisoned(&lazy, 7.0).into_iter().zip(x.windows(600)) {
            let expected = window.dot(&weights.slice(s![..;-1]));
            assert!(
                approx::relative_eq!(found, expected, epsilon = 1e-12, max_relative = 1e-12)
                    || found.is_nan() && expected.is_nan()
            );
        }
    }
}

#[test]
fn a_transform_needs_an_axis_and_a_length() {
    let x = common::engine().zeros::<f32, _>((3, 0));
    let refusal = |axes: FftAxes| x.rfft(axes).eval().unwrap_err().to_string();
    assert!(refusal(Axis(1).into()).contains("a length of 0"));
    assert!(refusal(FftAxes::from(Axis(0)).lengths(&[2, 2])).contains("2 lengths for 1 axes"));
    assert!(refusal(Axis(2).into()).contains("axis"));
    assert!(refusal(FftAxes::from(Axis(0)).lengths(&[usize::MAX])).contains("addresses"));
    assert_eq!(x.rfft(Axis(0)).eval().unwrap().dim(), (2, 0));
}

#[test]
fn long_lanes_of_column_major_batches_are_transformed() {
    let (engine, batch) = (common::engine(), column_major(&random(1, (3, 2048), moderate)));
    let once = engine.lazy(&batch).rfft(Axis(1)).norm().sum_axis(Axis(0)).eval().unwrap();
    let twice =
        engine.reduce_batches([&batch, &batch], |x| x.rfft(Axis(1)).norm().sum_axis(Axis(0)));
    approx::assert_relative_eq!(twice.unwrap(), 2.0 * once, max_relative = 1e-5);
}

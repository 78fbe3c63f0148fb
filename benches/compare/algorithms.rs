//! Eleven whole algorithms: on a GPU, from and to host arrays, on the CPU device, and in the peers.

use crate::closures::{random_bands, require};
use crate::formulas::plain_ratio;
use crate::measure::{Bench, Outcome, median, median_of, timed};
use crate::race::{Rival, race};
use crate::{as_lazy, link, with_ndarray, with_rayon};
use ndarray::{Array, ArrayRef, Axis, Dimension, IntoDimension, Zip, arr0, array, s};
use ndstream::traits::Scalar;
use ndstream::{Device, Engine, Lazy, Result};
use std::cell::RefCell;
use std::time::{Duration, Instant};

pub const NAMES: [&str; 11] = [
    "sum", "describe", "z-score", "softmax", "bins", "cumsum", "ndvi", "logistic", "k-means",
    "Gram", "product",
];
/// The first so many are not matrix products.
pub const NOT_PRODUCTS: usize = 9;
/// All figures are filed under this size, which most inputs have.
const LEN: usize = 1 << 27;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    OnDevice,
    FromHost,
    OnCpu,
    OnOneThread,
}

struct Trial<'b> {
    bench: &'b mut Bench,
    engine: Engine,
    mode: Mode,
}

/// The bytes that must go up and come down, and whether they can do so at once.
type Crossing = ([usize; 2], bool);

pub fn on_gpu(bench: &mut Bench) -> Outcome {
    Trial { engine: Engine::new(&bench.device)?, bench, mode: Mode::OnDevice }.all()
}

pub fn from_host(bench: &mut Bench) -> Outcome {
    Trial { engine: Engine::new(&bench.device)?, bench, mode: Mode::FromHost }.all()
}

pub fn on_cpu(bench: &mut Bench) -> Outcome {
    Trial { engine: Engine::new(&Device::cpu())?, bench, mode: Mode::OnCpu }.all()?;
    for side in ["on the CPU device", "with rayon"] {
        note_mean(bench, "eleven", &NAMES, side);
    }
    let engine: Engine = Engine::builder(&Device::cpu()).threads(1).build()?;
    Trial { engine, bench, mode: Mode::OnOneThread }.all()
}

pub fn peers(bench: &mut Bench) -> Outcome {
    crate::python::script(
        bench,
        concat!(include_str!("../peers/overlap.py"), include_str!("../peers/algorithms.py")),
    )?;
    for side in ["on device", "best peer"] {
        note_mean(bench, "nine", &NAMES[..NOT_PRODUCTS], side);
    }
    Ok(())
}

/// Notes the geometric mean of one side's times for the algorithms with these `names`, if it has all.
fn note_mean(bench: &mut Bench, title: &str, names: &[&str], side: &str) {
    let times: Option<Vec<f64>> =
        names.iter().map(|name: &&str| bench.best(&format!("{name} {side}"), LEN)).collect();
    if let Some(times) = times {
        let mean: f64 = times.iter().product::<f64>().powf(1.0 / names.len() as f64);
        bench.note(&format!("{title} {side}"), LEN, mean);
    }
}

/// The milliseconds of the quickest of three runs. A run of several seconds is not repeated.
fn quickest(mut run: impl FnMut() -> Result<()>) -> Outcome<f64> {
    let mut quickest: Duration = Duration::MAX;
    for _ in 0..3 {
        quickest = quickest.min(timed(|| Ok(run()?))?.0);
        if quickest > Duration::from_secs(5) {
            break;
        }
    }
    Ok(quickest.as_secs_f64() * 1e3)
}

fn is_close<D: Dimension>(
    found: &ArrayRef<f64, D>,
    expected: &ArrayRef<f64, D>,
    tolerance: f64,
) -> bool {
    let is_close = |a: &f64, b: &f64| {
        (a - b).abs() <= tolerance * b.abs().max(1.0) || (a.is_nan() && b.is_nan())
    };
    Zip::from(found).and(expected).all(is_close)
}

/// Up to 100,000 elements, from all over the array.
fn sampled<T: Copy, D: Dimension>(
    array: &ArrayRef<T, D>,
    widen: fn(T) -> f64,
) -> ndarray::Array1<f64> {
    let all = array.as_slice().expect("a row-major array");
    all.iter().step_by((all.len() / 100_000) | 1).copied().map(widen).collect()
}

impl Trial<'_> {
    fn normal<D: Dimension>(
        &self,
        shape: impl IntoDimension<Dim = D>,
        seed: u64,
    ) -> Outcome<Array<f32, D>> {
        Ok(self.engine.normal(shape, seed).eval()?)
    }

    /// An input, where the mode wants it.
    fn input<'a, T: Scalar, D: Dimension>(&self, array: &'a Array<T, D>) -> Result<Lazy<'a, T, D>> {
        let lazy = self.engine.lazy(array);
        if self.mode == Mode::FromHost { Ok(lazy) } else { lazy.persist() }
    }

    /// Times `ours`, which starts and ends where the mode says, beside `rayon` or `plain` ndarray. `is_right`
    /// compares its result with rayon's.
    fn time(
        &mut self,
        name: &str,
        crossing: Crossing,
        mut ours: impl FnMut() -> Result<()>,
        (mut rayon, mut plain): (impl FnMut(), impl FnMut()),
        is_right: impl Fn() -> Outcome<bool>,
    ) -> Outcome {
        let began = Instant::now();
        ours()?;
        let first = began.elapsed().as_secs_f64() * 1e3;
        rayon();
        require(is_right()?, name)?;
        let mut rayon = || -> Outcome {
            rayon();
            Ok(())
        };
        match self.mode {
            Mode::OnDevice => {
                self.bench.note(&format!("{name} first run"), LEN, first);
                self.bench.note(&format!("{name} on device"), LEN, median(ours)?);
            }
            Mode::FromHost => {
                let link = link::bare(self.bench, &format!("{name} link"), crossing.0, crossing.1)?;
                race(
                    self.bench,
                    LEN,
                    [Rival::new(format!("{name} from host"), || Ok(ours()?)), link],
                )?;
                let figure = |what: &str| self.bench.best(&format!("{name} {what}"), LEN);
                if let Some((link, device)) = figure("link").zip(figure("on device")) {
                    self.bench.note(
                        &format!("{name} 1.25 link + device"),
                        LEN,
                        1.25 * link + device,
                    );
                }
            }
            Mode::OnCpu => {
                self.bench.note(
                    &format!("{name} on the CPU device"),
                    LEN,
                    median_of(3, Duration::from_millis(100), ours)?,
                );
                self.bench.note(
                    &format!("{name} with rayon"),
                    LEN,
                    median_of(3, Duration::from_millis(100), &mut rayon)?,
                );
            }
            Mode::OnOneThread => {
                let plain = || -> Result<()> {
                    plain();
                    Ok(())
                };
                self.bench.note(&format!("{name} on one thread"), LEN, quickest(ours)?);
                self.bench.note(&format!("{name} in plain ndarray"), LEN, quickest(plain)?);
            }
        }
        Ok(())
    }

    /// The same for an algorithm with one result. On the device that is a new array, as in the peers.
    fn compare<'a, T: Scalar, D: Dimension>(
        &mut self,
        name: &str,
        (up, at_once): (usize, bool),
        ours: impl Fn() -> Result<Lazy<'a, T, D>>,
        (rayon, plain): (impl Fn(&mut Array<T, D>), impl Fn(&mut Array<T, D>)),
        (poison, widen, tolerance): (T, fn(T) -> f64, f64),
        shape: impl IntoDimension<Dim = D>,
    ) -> Outcome {
        let (shape, mode) = (shape.into_dimension(), self.mode);
        let [found, expected] =
            [(); 2].map(|()| RefCell::new(Array::from_elem(shape.clone(), poison)));
        let run = || match mode {
            Mode::OnDevice => ours()?.eval_on_device().map(drop),
            _ => ours()?.eval_into(&mut *found.borrow_mut()),
        };
        let is_right = || {
            if mode == Mode::OnDevice {
                ours()?
                    .eval_on_device()
                    .and_then(|own| own.to_array())
                    .map(|own| found.replace(own))?;
            }
            Ok(is_close(
                &sampled(&found.borrow(), widen),
                &sampled(&expected.borrow(), widen),
                tolerance,
            ))
        };
        self.time(
            name,
            ([up, shape.size() * size_of::<T>()], at_once),
            run,
            (|| rayon(&mut expected.borrow_mut()), || plain(&mut expected.borrow_mut())),
            is_right,
        )
    }

    fn all(mut self) -> Outcome {
        const BYTES: usize = 4 * LEN;
        let floats = |tolerance: f64| (-7.0, f64::from as fn(f32) -> f64, tolerance);
        let line = self.normal(LEN, 1)?;
        let x = self.input(&line)?;
        self.compare(
            "sum",
            (BYTES, false),
            || Ok(x.sum()),
            (|out| *out = arr0(with_rayon::sum(&line)), |out| *out = arr0(line.sum())),
            floats(1e-6),
            (),
        )?;
        self.describe(&x, &line)?;
        let counts = (-1, (|count| count as f64) as fn(i64) -> f64, 1e-5);
        self.compare(
            "bins",
            (BYTES, false),
            || Ok(x.histogram(256, -4.0..=4.0)),
            (
                |out| *out = with_rayon::histogram(&line),
                |out| *out = with_ndarray::histogram(&line),
            ),
            counts,
            256,
        )?;
        self.compare(
            "cumsum",
            (BYTES, true),
            || Ok(x.cumsum(Axis(0))),
            (|out| with_rayon::cumsum(&line, out), |out| with_ndarray::cumsum(&line, out)),
            floats(1e-6),
            LEN,
        )?;

        let shaped = |columns: usize| line.view().into_shape_with_order((LEN / columns, columns));
        let (tall, rows, points) = (shaped(128)?, shaped(1024)?, shaped(32)?);
        let [lazy_tall, lazy_rows, lazy_points] =
            [tall, rows, points].map(|own| x.reshape(own.dim()));
        self.compare(
            "z-score",
            (BYTES, false),
            || Ok(as_lazy::z_score(&lazy_tall)),
            (|out| with_rayon::z_score(&tall, out), |out| *out = with_ndarray::z_score(&tall)),
            floats(1e-5),
            tall.dim(),
        )?;
        self.compare(
            "softmax",
            (BYTES, true),
            || Ok(as_lazy::softmax(&lazy_rows)),
            (|out| with_rayon::softmax(&rows, out), |out| *out = with_ndarray::softmax(&rows)),
            floats(1e-7),
            rows.dim(),
        )?;
        self.compare(
            "Gram",
            (BYTES, false),
            || Ok(lazy_tall.t().dot(&lazy_tall)),
            (|out| *out = with_rayon::gram(&tall), |out| *out = tall.t().dot(&tall)),
            floats(1e-2),
            (128, 128),
        )?;

        let (labels, weights) = (
            self.normal(tall.nrows(), 2)?.mapv(|y| f32::from(y > 0.0)),
            self.normal(128, 3)? / 100.0,
        );
        let (y, w) = (self.input(&labels)?, self.input(&weights)?);
        let rayon = |out: &mut Array<f32, _>| *out = with_rayon::logistic(&tall, &labels, &weights);
        self.compare(
            "logistic",
            (BYTES + 4 * labels.len(), false),
            || as_lazy::logistic(&lazy_tall, &y, &w),
            (rayon, |out| *out = with_ndarray::logistic(&tall, &labels, &weights)),
            floats(1e-6),
            128,
        )?;
        let firsts = points.slice(s![..16, ..]).to_owned();
        let centres = self.input(&firsts)?;
        let rayon = |out: &mut Array<f32, _>| *out = with_rayon::k_means(&points, &firsts);
        self.compare(
            "k-means",
            (BYTES, false),
            || as_lazy::k_means(&lazy_points, &centres),
            (rayon, |out| *out = with_ndarray::k_means(&points, &firsts)),
            floats(5e-3),
            firsts.dim(),
        )?;

        let bands = random_bands((8192, 16384));
        let (red, infrared, cloud) =
            (self.input(&bands.0)?, self.input(&bands.1)?, self.input(&bands.2)?);
        let rayon = |out: &mut Array<f32, _>| {
            Zip::from(out)
                .and(&bands.0)
                .and(&bands.1)
                .and(&bands.2)
                .par_for_each(|out, &r, &n, &c| *out = plain_ratio(r, n, c))
        };
        self.compare(
            "ndvi",
            (5 * LEN, true),
            || Ok(as_lazy::ndvi(&red, &infrared, &cloud)),
            (rayon, |out| *out = with_ndarray::ndvi(&bands.0, &bands.1, &bands.2)),
            floats(0.0),
            bands.0.dim(),
        )?;

        let factors = [self.normal((4096, 4096), 4)?, self.normal((4096, 4096), 5)?];
        let (a, b) = (self.input(&factors[0])?, self.input(&factors[1])?);
        let rayon = |out: &mut Array<f32, _>| with_rayon::product(&factors[0], &factors[1], out);
        self.compare(
            "product",
            (8 * factors[0].len(), false),
            || Ok(a.dot(&b)),
            (rayon, |out| *out = factors[0].dot(&factors[1])),
            floats(2e-3),
            (4096, 4096),
        )?;

        if self.mode == Mode::FromHost {
            let frugal = Engine::builder(self.engine.device()).budget(BYTES / 8).build()?;
            let (z, mut out) = (as_lazy::z_score(&frugal.lazy(tall)), Array::zeros(tall.dim()));
            // The second upload overlaps the download.
            let first = link::bare(self.bench, "z-score link, up twice", [BYTES, 0], false)?;
            let link = first.then(link::bare(self.bench, "", [BYTES; 2], true)?);
            race(
                self.bench,
                LEN,
                [Rival::new("z-score in an eighth", || Ok(z.eval_into(&mut out)?)), link],
            )?;
            let mut expected = Array::zeros(tall.dim());
            with_rayon::z_score(&tall, &mut expected);
            require(
                is_close(&sampled(&out, f64::from), &sampled(&expected, f64::from), 1e-5),
                "the z-score in an eighth",
            )?;
        }
        Ok(())
    }

    fn describe(
        &mut self,
        x: &Lazy<'_, f32, ndarray::Ix1>,
        line: &Array<f32, ndarray::Ix1>,
    ) -> Outcome {
        let ([found, expected], engine) =
            ([(); 2].map(|()| RefCell::new(array![])), self.engine.clone());
        let ours = || {
            let (mean, variance, least, most, index) =
                engine.eval((&x.mean(), &x.var(0.0), &x.min(), &x.max(), &x.argmax()))?;
            found.replace(
                [mean, variance, least, most]
                    .map(|own| f64::from(own[()]))
                    .into_iter()
                    .chain([index[()] as f64])
                    .collect(),
            );
            Ok(())
        };
        let rayon = || drop(expected.replace(with_rayon::describe(line).into_iter().collect()));
        let plain = || _ = std::hint::black_box(with_ndarray::describe(line));
        let is_right = || {
            Ok(is_close(&found.borrow(), &expected.borrow(), 1e-6)
                && found.borrow()[4] == expected.borrow()[4])
        };
        self.time("describe", ([4 * LEN, 0], false), ours, (rayon, plain), is_right)
    }
}

//! Typed closures, stencils and random numbers: on a GPU, across the link, and on the CPU device.

use crate::formulas::{
    self, RATE, VOLATILITY, blur, options, payoff, polynomial, ratio, seven_point,
};
use crate::link;
use crate::measure::{Bench, Outcome, median, random, sample};
use crate::race::{Rival, race};
use crate::workload::JOBS_FOR_BOTH_ROUTES;
use ndarray::{Array, Array2, ArrayRef, Dimension, Zip, s};
use ndstream::{Device, DeviceArray, Edge, Engine, Expr, Indices, Neighbours, Stencil};
use rayon::prelude::*;
use std::cell::RefCell;

const PICTURE: (usize, usize) = (8192, 16384);

pub fn on_gpu(bench: &mut Bench) -> Outcome {
    let engine = Engine::new(&bench.device)?;
    bands(bench, &engine)?;
    let picture = random(PICTURE);
    let blurred = |[i, j]: [usize; 2]| {
        formulas::blur_of(|down, right| picture[nearest([i, j], [down, right], picture.shape())])
    };
    stencil(bench, &engine, "blur", &picture, blur, |at| blurred(at.into()))?;
    let fused = |[i, j]: [usize; 2]| {
        formulas::fused_blur_of(
            |down, right| picture[nearest([i, j], [down, right], picture.shape())],
            f32::mul_add,
            0.0,
        )
    };
    stencil(bench, &engine, "fused blur", &picture, formulas::fused_blur, |at| fused(at.into()))?;
    let cube = random((512, 512, 512));
    let stepped = |at: [usize; 3]| {
        formulas::seven_point_of(|axis, step| {
            cube[nearest(
                at,
                std::array::from_fn(|k| if k == axis { step } else { 0 }),
                cube.shape(),
            )]
        })
    };
    stencil(bench, &engine, "7-point", &cube, seven_point, |at| stepped(at.into()))?;
    options_from_host(bench, &engine)?;

    let mean = || engine.reduce(Indices(1 << 28), payoff).mean();
    require((mean()? - formulas::exact_payoff()).abs() < 0.01, "the paths' mean")?;
    bench.note("paths", 1 << 28, median(|| mean().map(drop))?);
    crate::python::script(bench, include_str!("../peers/closures.py"))
}

pub fn require(holds: bool, what: &str) -> Outcome {
    if holds { Ok(()) } else { Err(format!("{what} is wrong").into()) }
}

fn nearest<const N: usize>(at: [usize; N], steps: [isize; N], shape: &[usize]) -> [usize; N] {
    std::array::from_fn(|k| at[k].saturating_add_signed(steps[k]).min(shape[k] - 1))
}

/// Checks `job` on each route, with a poisoned output, and races it against the link alone.
fn across_link<D: Dimension>(
    bench: &mut Bench,
    name: &str,
    [up, down]: [usize; 2],
    output: &mut ArrayRef<f32, D>,
    mut job: impl FnMut(&mut ArrayRef<f32, D>) -> ndstream::Result<()>,
    is_right: impl Fn(&ArrayRef<f32, D>) -> bool,
) -> Outcome {
    for _ in 0..JOBS_FOR_BOTH_ROUTES {
        output.par_map_inplace(|x| *x = -7.0);
        job(output)?;
        require(is_right(output), name)?;
    }
    let (len, link) = (output.len(), link::bare(bench, &format!("{name} link"), [up, down], true)?);
    let ours = Rival::new(format!("{name} ordinary"), || Ok(job(output)?));
    race(bench, len, [ours, link])
}

pub fn random_bands(shape: (usize, usize)) -> (Array2<i16>, Array2<i16>, Array2<bool>) {
    let [red, infrared] =
        [(); 2].map(|()| Zip::from(&random(shape)).par_map_collect(|&x| (x * 8000.0) as i16));
    let cloud = Zip::from(&red).par_map_collect(|&red| red > 9000);
    (red, infrared, cloud)
}

/// NaNs count as equal.
fn is_same<D: Dimension>(found: &ArrayRef<f32, D>, expected: &ArrayRef<f32, D>) -> bool {
    Zip::from(&sample(found))
        .and(&sample(expected))
        .all(|a, b| a == b || (a.is_nan() && b.is_nan()))
}

fn bands(bench: &mut Bench, engine: &Engine) -> Outcome {
    let (device, (red, infrared, cloud)) = (engine.device(), random_bands(PICTURE));
    let expected = Zip::from(&red)
        .and(&infrared)
        .and(&cloud)
        .par_map_collect(|&r, &n, &c| formulas::plain_ratio(r, n, c));
    let len = red.len();
    let bands =
        [DeviceArray::from_array(device, &red)?, DeviceArray::from_array(device, &infrared)?];
    let inputs = (&bands[0], &bands[1], &DeviceArray::from_array(device, &cloud)?);
    let mut out = engine.map(inputs, ratio)?;
    require(is_same(&out.to_array()?, &expected), "the ratio")?;
    bench.note("ratio resident", len, median(|| engine.map_into(inputs, &mut out, ratio))?);
    bench.note("ratio resident new", len, median(|| engine.map(inputs, ratio).map(drop))?);

    let job = |out: &mut ArrayRef<f32, _>| engine.map_into((&red, &infrared, &cloud), out, ratio);
    across_link(bench, "ratio", [5 * len, 4 * len], &mut random(PICTURE), job, |out| {
        is_same(out, &expected)
    })
}

fn stencil<D: Dimension + Copy>(
    bench: &mut Bench,
    engine: &Engine,
    name: &str,
    u: &Array<f32, D>,
    closure: fn(Neighbours<f32>) -> Expr<f32>,
    plain: impl Fn(D::Pattern) -> f32,
) -> Outcome {
    // This step is prime to the lengths, so the sample meets every edge.
    let is_right = |out: &ArrayRef<f32, D>| {
        (0..u.len()).step_by(1021).all(|mut flat| {
            let mut at = u.raw_dim();
            at.slice_mut()
                .iter_mut()
                .rev()
                .for_each(|len| (*len, flat) = (flat % *len, flat / *len));
            out[at] == plain(at.into_pattern())
        })
    };
    let (input, stream) = (DeviceArray::from_array(engine.device(), u)?, engine.device().stream()?);
    let out = RefCell::new(engine.map(Stencil(&input, Edge::Nearest), closure)?);
    require(is_right(&out.borrow().to_array()?), name)?;
    let ours =
        || Ok(engine.map_into(Stencil(&input, Edge::Nearest), &mut *out.borrow_mut(), closure)?);
    let copy = || Ok(stream.copy(&input, &mut *out.borrow_mut())?.synchronize()?);
    race(
        bench,
        u.len(),
        [Rival::new(format!("{name} resident"), ours), Rival::new(format!("{name} copy"), copy)],
    )?;

    let job = |out: &mut ArrayRef<f32, D>| engine.map_into(Stencil(u, Edge::Nearest), out, closure);
    across_link(bench, name, [4 * u.len(); 2], &mut random(u.raw_dim()), job, is_right)
}

fn options_from_host(bench: &mut Bench, engine: &Engine) -> Outcome {
    let len = 1 << 26;
    let (spot, strike, years, mut put) =
        (random(len) * 20.0, random(len) * 80.0, random(len) * 8.0, random(len));
    let samples = [&spot, &strike, &years].map(|array| sample(array));
    let expected = Zip::from(&samples[0]).and(&samples[1]).and(&samples[2]);
    let expected = expected
        .par_map_collect(|s, k, t| example_kernels::black_scholes(s, k, t, RATE, VOLATILITY).0);
    let job = |call: &mut ArrayRef<f32, _>| {
        engine.map_into((&spot, &strike, &years), (call, &mut put), options)
    };
    across_link(bench, "options", [12 * len, 8 * len], &mut random(len), job, |call| {
        sample(call).abs_diff_eq(&expected, 1e-4)
    })
}

/// Each formula as a closure on the CPU device, and in `Zip::par_for_each`.
pub fn on_cpu(bench: &mut Bench) -> Outcome {
    const SHAPE: (usize, usize) = (4096, 8192);
    let engine = Engine::new(&Device::cpu())?;
    let (x, y, z, (red, infrared, cloud)) =
        (random(SHAPE), random(SHAPE), random(SHAPE), random_bands(SHAPE));
    let (out, spare) = (RefCell::new(random(SHAPE)), RefCell::new(random(SHAPE)));
    type Way<'a> = &'a dyn Fn(&mut Array2<f32>) -> ndstream::Result<()>;
    let mut compare = |name: &str, ours: Way<'_>, theirs: &dyn Fn(&mut Array2<f32>)| {
        // The plain blur has no edge rule, and leaves the edges out.
        let (inside, mut found) = (s![2..SHAPE.0 - 2, 2..SHAPE.1 - 2], random(SHAPE));
        ours(&mut found)?;
        theirs(&mut out.borrow_mut());
        let (found, expected) = (found.slice(inside), out.borrow().slice(inside).to_owned());
        // The CPU device has its own `exp` and `ln`, whose last bits differ from the standard library's.
        require(
            if name == "options" {
                sample(&found).abs_diff_eq(&sample(&expected), 1e-4)
            } else {
                is_same(&found, &expected)
            },
            name,
        )?;
        let ours = Rival::new(format!("{name} blocks"), || Ok(ours(&mut out.borrow_mut())?));
        let theirs = Rival::new(format!("{name} Zip"), || {
            theirs(&mut out.borrow_mut());
            Ok(())
        });
        race(bench, x.len(), [ours, theirs])
    };

    compare("axpy", &|out| engine.map_into((&x, &y), out, |x, y| 3.0 * x + y), &|out| {
        Zip::from(out).and(&x).and(&y).par_for_each(|out, x, y| *out = 3.0 * x + y)
    })?;
    compare("ratio", &|out| engine.map_into((&red, &infrared, &cloud), out, ratio), &|out| {
        Zip::from(out)
            .and(&red)
            .and(&infrared)
            .and(&cloud)
            .par_for_each(|out, &r, &n, &c| *out = formulas::plain_ratio(r, n, c))
    })?;
    compare("polynomial", &|out| engine.map_into(&x, out, polynomial), &|out| {
        Zip::from(out).and(&x).par_for_each(|out, &x| *out = polynomial(x))
    })?;
    compare(
        "options",
        &|out| engine.map_into((&x, &y, &z), (out, &mut *spare.borrow_mut()), options),
        &|out| {
            Zip::from(out).and(&mut *spare.borrow_mut()).and(&x).and(&y).and(&z).par_for_each(
                |call, put, s, k, t| {
                    (*call, *put) = example_kernels::black_scholes(s, k, t, RATE, VOLATILITY)
                },
            )
        },
    )?;
    compare("blur", &|out| engine.map_into(Stencil(&x, Edge::Nearest), out, blur), &|out| {
        // Along slices of whole rows, the compiler can vectorise the loop.
        let (flat, [rows, columns]) =
            (x.as_slice().expect("row-major"), [SHAPE.0 - 4, SHAPE.1 - 4]);
        let out = out.as_slice_mut().expect("row-major").par_chunks_mut(SHAPE.1);
        out.skip(2).take(rows).enumerate().for_each(|(top, out)| {
            let near: [&[f32]; 5] =
                std::array::from_fn(|k| &flat[(top + k) * SHAPE.1..][..SHAPE.1]);
            let out = &mut out[..SHAPE.1];
            for left in 0..columns {
                out[left + 2] = formulas::blur_of(|down, right| {
                    near[(down + 2) as usize][left + (right + 2) as usize]
                });
            }
        })
    })
}

//! Every way to move or make an array, the first time and later, beside the time of its bytes.

use crate::closures::require;
use crate::measure::{Bench, Outcome, middle, random, sample, timed, touched};
use ndarray::{Array1, Array2, s};
use ndstream::{DeviceArray, Engine, PinnedArray, SharedArray};
use std::time::Duration;

/// 256 MiB of `f32`.
const SIDE: usize = 1 << 13;
const LEN: usize = SIDE * SIDE;

/// The ways without a target of their own.
pub const WAYS: [&str; 15] = [
    "from_array transposed",
    "from_array stepped",
    "from_array of u16",
    "from_array pinned",
    "to_array transposed",
    "to_owned transposed",
    "try_clone",
    "DeviceArray zeros",
    "PinnedArray zeros",
    "PinnedArray from_array",
    "SharedArray from_array",
    "Stream upload ordinary",
    "Stream download ordinary",
    "eval",
    "persist",
];

/// The first time, and the median of the next five. Freeing what was made is left out.
fn cold_and_warm<T>(mut make: impl FnMut() -> Outcome<T>) -> Outcome<[f64; 2]> {
    let mut time = || timed(&mut make).map(|(time, _)| time);
    let first = time()?.as_secs_f64() * 1e3;
    Ok([first, middle((0..5).map(|_| time()).collect::<Outcome<_>>()?)])
}

pub fn run(bench: &mut Bench) -> Outcome {
    let device = &bench.device.clone();
    let (engine, stream) = (Engine::new(device)?, device.stream()?);
    let (x, mut host, wide) =
        (random((SIDE, SIDE)), random((SIDE, SIDE)), random((SIDE, 2 * SIDE)));
    let (mut there, mut twin) =
        (DeviceArray::zeros(device, x.dim())?, DeviceArray::zeros(device, x.dim())?);
    let [_, up] = cold_and_warm(|| Ok(engine.process_into(&x, &mut there, 1.0, 0.0)?))?;
    let [_, down] = cold_and_warm(|| Ok(engine.process_into(&there, &mut host, 1.0, 0.0)?))?;
    let [_, within] = cold_and_warm(|| Ok(stream.copy(&there, &mut twin)?.synchronize()?))?;
    let [_, copy] = cold_and_warm(|| {
        ndarray::Zip::from(&mut host).and(&x).par_for_each(|to, &from| *to = from);
        Ok(())
    })?;
    let [_, touch] = cold_and_warm(|| Ok(touched(LEN)))?;

    let mut note = |name: &str, least: f64, [first, later]: [f64; 2]| {
        bench.note(name, LEN, later);
        bench.note(&format!("{name}, first call"), LEN, first);
        bench.note(&format!("{name}, its bytes"), LEN, least);
    };
    let upload = |view: ndarray::ArrayView2<'_, f32>| {
        cold_and_warm(|| Ok(DeviceArray::from_array(device, &view)?))
    };
    note("from_array", up, upload(x.view())?);
    note("to_array", down + touch, cold_and_warm(|| Ok(there.to_array()?))?);
    note("from_array transposed", up, upload(x.t())?);
    note("from_array stepped", up, upload(wide.slice(s![.., ..;2]))?);
    let halves: &[u16] = bytemuck::cast_slice(x.as_slice().ok_or("a whole array")?);
    note(
        "from_array of u16",
        up,
        cold_and_warm(|| Ok(DeviceArray::from_array(device, &ndarray::aview1(halves))?))?,
    );
    note("to_array transposed", down + touch, cold_and_warm(|| Ok(there.view().t().to_array()?))?);
    note("to_owned transposed", within, cold_and_warm(|| Ok(there.view().t().to_owned()?))?);
    note("try_clone", within, cold_and_warm(|| Ok(there.try_clone()?))?);
    note(
        "DeviceArray zeros",
        within / 2.0,
        cold_and_warm(|| Ok(DeviceArray::<f32>::zeros(device, LEN)?))?,
    );
    note(
        "PinnedArray zeros",
        touch,
        cold_and_warm(|| Ok(PinnedArray::<f32>::zeros(device, LEN)?))?,
    );
    note(
        "PinnedArray from_array",
        touch + copy,
        cold_and_warm(|| Ok(PinnedArray::from_array(device, &x)?))?,
    );
    note(
        "SharedArray from_array",
        touch + copy,
        cold_and_warm(|| Ok(SharedArray::from_array(device, &x)?))?,
    );
    note("from_array pinned", up, upload(PinnedArray::from_array(device, &x)?.view())?);
    note(
        "Stream upload ordinary",
        up,
        cold_and_warm(|| Ok(stream.scope(|own| own.upload(&x, &mut twin).map(drop))?))?,
    );
    note(
        "Stream download ordinary",
        down,
        cold_and_warm(|| Ok(stream.scope(|own| own.download(&there, &mut host).map(drop))?))?,
    );
    note("eval", down + touch, cold_and_warm(|| Ok(engine.lazy(&there).eval()?))?);
    note("persist", up, cold_and_warm(|| Ok(engine.lazy(&x).persist()?))?);
    let round_trip: Array2<f32> = DeviceArray::from_array(device, &x.t())?.view().t().to_array()?;
    require(round_trip == x && host == x, "a copy")?;
    in_place_on_zeros(bench, &engine)
}

fn in_place_on_zeros(bench: &mut Bench, engine: &Engine) -> Outcome {
    let len = 4 * LEN;
    let mut times: [Vec<Duration>; 3] = Default::default();
    for _ in 0..5 {
        let mut zeros = Array1::<f32>::zeros(len);
        for times in &mut times[..2] {
            times.push(timed(|| Ok(engine.process_in_place(&mut zeros, 2.0, 1.0)?))?.0);
        }
        require(sample(&zeros).iter().all(|&x| x == 3.0), "the job on zeros")?;
        drop(zeros);
        times[2].push(timed(|| Ok(touched(len)))?.0);
    }
    let [untouched, later, touch] = times.map(middle);
    bench.note("in place on zeros", len, untouched);
    bench.note("in place later plus first touch", len, later + touch);
    Ok(())
}

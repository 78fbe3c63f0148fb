//! The three cooperative examples, beside the same algorithms in CUDA C++.

use crate::measure::{Bench, Outcome, random};
use crate::race::{Rival, fastest, race};
use example_kernels::cooperative::{BLOCK_SUM, HISTOGRAM, TILE, TRANSPOSE};
use ndarray::parallel::prelude::*;
use ndarray::{Array1, Zip};
use ndstream::{DeviceArray, Element, LaunchOptions};

const LEN: usize = 1 << 28;
const SIDE: usize = LEN.isqrt();

pub fn run(bench: &mut Bench) -> Outcome {
    let (device, stream) = (bench.device.clone(), &bench.device.stream()?);
    // Each side gets the best of these grids for itself.
    let lines = [8, 16, 64, 256].map(|each| [each * device.info().processors() as u32, 1]);
    let values = random(LEN);
    let on_device = &DeviceArray::from_array(&device, &values)?;

    let sum: f64 = values.par_iter().map(|&x| f64::from(x)).sum();
    let contest = Contest {
        name: "block sum",
        input: on_device,
        output_len: |[blocks, _]| blocks as usize,
        ours: &|grid, totals| {
            stream.launch_with(BLOCK_SUM, grid, (on_device, totals))?.synchronize()
        },
        is_right: &|totals| (totals.mapv(f64::from).sum() / sum - 1.0).abs() < 1e-6,
    };
    contest.run(bench, &lines)?;

    let bytes = Zip::from(&values).par_map_collect(|&x| ((x - 0.25) * 256.0) as u8);
    let mut counts = Array1::<u32>::zeros(256);
    bytes.for_each(|&byte| counts[usize::from(byte)] += 1);
    let bytes = &DeviceArray::from_array(&device, &bytes)?;
    let contest = Contest {
        name: "histogram",
        input: bytes,
        output_len: |_| 256,
        ours: &|grid, counts| stream.launch_with(HISTOGRAM, grid, (bytes, counts))?.synchronize(),
        is_right: &|found| found == counts,
    };
    contest.run(bench, &lines)?;

    let (matrix, side) = (values.to_shape((SIDE, SIDE))?, SIDE as u32);
    let contest = Contest {
        name: "transpose",
        input: on_device,
        output_len: |_| LEN,
        ours: &|grid, output| {
            stream.launch_with(TRANSPOSE, grid, (on_device, side, side, output))?.synchronize()
        },
        is_right: &|found| (0..LEN).step_by(61).all(|k| found[k] == matrix[[k % SIDE, k / SIDE]]),
    };
    contest.run(bench, &[[side / TILE as u32; 2]])
}

struct Contest<'a, T: Element, U: Element> {
    name: &'a str,
    input: &'a DeviceArray<T>,
    output_len: fn([u32; 2]) -> usize,
    ours: &'a dyn Fn(LaunchOptions, &mut DeviceArray<U>) -> ndstream::Result<()>,
    is_right: &'a dyn Fn(&Array1<U>) -> bool,
}

impl<T: Element, U: Element> Contest<'_, T, U> {
    fn run(&self, bench: &mut Bench, grids: &[[u32; 2]]) -> Outcome {
        let mut rivals = Vec::new();
        for cpp in [None].into_iter().chain(bench.cpp()?.map(Some)) {
            let name = format!("{}{}", self.name, if cpp.is_some() { " C++" } else { "" });
            rivals.push(fastest(grids.iter().map(|&grid @ [x, y]| {
                let launch = move |output: &mut DeviceArray<U>| match cpp {
                    // SAFETY: the output has the length that the kernel needs in this grid.
                    Some(cpp) => unsafe { cpp.cooperative(self.name, grid, self.input, output) },
                    None => Ok((self.ours)(LaunchOptions::new().grid_3d([x, y, 1]), output)?),
                };
                let mut output = DeviceArray::zeros(&bench.device, (self.output_len)(grid))?;
                launch(&mut output)?;
                if !(self.is_right)(&output.to_array()?) {
                    return Err(format!("{name} is wrong in a grid of {grid:?}").into());
                }
                Ok(Rival::new(&name, move || launch(&mut output)))
            }))?);
        }
        race(bench, LEN, rivals)
    }
}

//! A compressed cube of frames, as Zarr and as netCDF-4: beside only decoding it, beside xarray with Dask, and
//! read across its chunks.

use crate::closures::require;
use crate::measure::{Bench, Outcome, growth_of_peak, median_of, timed};
use crate::python;
use crate::race::{Rival, race};
use ndarray::{Array2, Axis, Ix1, Ix3, s};
use ndstream::{Engine, Lazy, SaveOptions};
use rayon::prelude::*;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const SIDE: usize = 512;
const FRAME_BYTES: usize = 4 * SIDE * SIDE;
/// So many frames are 1 GiB.
const FRAMES: usize = 1024;
/// The budget under which a cube is read across its chunks.
const BUDGET: usize = 512 << 20;

fn in_series() -> SaveOptions {
    SaveOptions::new().chunks([usize::MAX, 32, 32])
}

pub fn beside_xarray(bench: &mut Bench) -> Outcome {
    let (engine, scratch) = (Engine::new(&bench.device)?, tempfile::tempdir_in("/dev/shm")?);
    let (folder, len): (&Path, usize) = (scratch.path(), FRAMES * SIDE * SIDE);
    let packages: [&str; 5] = ["dask", "h5py", "netCDF4", "xarray", "zarr"];
    let peer = |bench: &mut Bench| {
        python::script_with(bench, include_str!("../peers/cube.py"), &packages, &[folder])
    };
    peer(bench)?;
    if !folder.join("cube.nc").exists() {
        return Ok(());
    }
    type Decoder = fn(&Path) -> io::Result<()>;
    let formats: [(&str, &str, Decoder); 2] =
        [("Zarr", "cube.zarr:t", decode_zarr), ("netCDF", "cube.nc:t", decode_netcdf)];
    for (kind, name, decode) in formats {
        let t: Lazy<'_, f32, Ix3> = engine.load(folder.join(name))?;
        let (mean, output): (Lazy<'_, f32, _>, PathBuf) =
            (t.mean_axis(Axis(0)), folder.join("ours.zarr"));
        let mut time = |job: &str, run: &dyn Fn() -> Outcome| {
            let milliseconds: f64 = median_of(3, Duration::ZERO, run)?;
            bench.note(&format!("{kind} {job}"), len, milliseconds);
            Outcome::Ok(())
        };
        let row: Array2<f32> = t.slice(s![.., 7, ..]).eval()?;
        let expected =
            row.mapv(f64::from).mean_axis(Axis(0)).ok_or("it has frames")?.mapv(|x: f64| x as f32);
        require(mean.eval()?.row(7).abs_diff_eq(&expected, 1e-3), "a mean over time")?;
        let saved_row = || engine.load::<f32, Ix3>(&output)?.slice(s![.., 7, ..]).eval();

        time("anomaly", &|| Ok((&t - &mean).save(&output)?))?;
        require(saved_row()?.abs_diff_eq(&(&row - &expected), 1e-3), "an anomaly")?;
        time("rechunk", &|| Ok(t.save_with(&output, &in_series())?))?;
        require(saved_row()? == row, "a rechunked cube")?;
        let decoding = Rival::new(format!("{kind} decoding"), || Ok(decode(folder)?));
        race(
            bench,
            len,
            [decoding, Rival::new(format!("{kind} mean"), || Ok(mean.eval().map(drop)?))],
        )?;
    }
    peer(bench)
}

fn decode_zarr(folder: &Path) -> io::Result<()> {
    (0..FRAMES).into_par_iter().try_for_each(|frame: usize| {
        let compressed: Vec<u8> = fs::read(folder.join(format!("cube.zarr/t/c/{frame}/0/0")))?;
        zstd::bulk::decompress(&compressed, FRAME_BYTES)
            .map(|frame| drop(std::hint::black_box(frame)))
    })
}

fn decode_netcdf(folder: &Path) -> io::Result<()> {
    let file: File = File::open(folder.join("cube.nc"))?;
    let chunks: Vec<[u64; 2]> = bytemuck::pod_collect_to_vec(&fs::read(folder.join("chunks"))?);
    chunks.into_par_iter().try_for_each(|[start, len]: [u64; 2]| {
        let (mut compressed, mut shuffled): (Vec<u8>, Vec<u8>) =
            (vec![0; len as usize], vec![0; FRAME_BYTES]);
        file.read_exact_at(&mut compressed, start)?;
        flate2::bufread::ZlibDecoder::new(&compressed[..]).read_exact(&mut shuffled)?;
        let planes: &[[u8; SIDE * SIDE]; 4] =
            shuffled.as_chunks().0.try_into().expect("an f32 has four bytes");
        let frame: Vec<[u8; 4]> =
            (0..SIDE * SIDE).map(|k: usize| planes.each_ref().map(|plane| plane[k])).collect();
        std::hint::black_box(frame);
        Ok(())
    })
}

/// Returns the bytes that this process has read and written so far, and the calls by which it has written.
fn traffic() -> Outcome<[f64; 3]> {
    let text: String = fs::read_to_string("/proc/self/io")?;
    let count =
        |name: &str| text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
    Ok(["rchar:", "wchar:", "syscw:"].map(|name: &str| count(name).unwrap_or(f64::NAN)))
}

/// Each job reads a cube of 1 GiB, or of what `NDSTREAM_BENCH_GIB` says, in another order than it is stored in.
/// A row's reads include those of a temporary file, and are in multiples of the cube's decoded size.
pub fn across_chunks(bench: &mut Bench) -> Outcome {
    let frames: usize = FRAMES * crate::files::gibibytes().unwrap_or(1);
    let (engine, scratch) =
        (Engine::builder(&bench.device).budget(BUDGET).build()?, tempfile::tempdir()?);
    let (path, len) = (|name: &str| scratch.path().join(name), frames * SIDE * SIDE);
    let load = |name: &str| engine.load::<f32, Ix3>(path(name));
    let mut measure = |name: &str, job: &dyn Fn() -> Outcome| {
        let (before, mut time): ([f64; 3], Duration) = (traffic()?, Duration::ZERO);
        let peak: f64 = growth_of_peak(|| timed(job).map(|(own, ())| time = own))?;
        let after: [f64; 3] = traffic()?;
        let [read, written, writes]: [f64; 3] = [0, 1, 2].map(|k: usize| after[k] - before[k]);
        bench.note(name, len, time.as_secs_f64() * 1e3);
        bench.note(&format!("{name}, reads (cubes)"), len, read / (4 * len) as f64);
        bench.note(&format!("{name}, mean write (KiB)"), len, written / writes.max(1.0) / 1024.0);
        bench.note(&format!("{name}, growth of the peak (MiB)"), len, peak);
        Outcome::Ok(())
    };
    let cube: Lazy<'_, f32, Ix3> =
        (engine.normal::<f32, _>((frames, SIDE, SIDE), 1) * 100.0).round() / 8.0;
    let is_cube = |name: &str, order: [usize; 3]| {
        let sample = |array: &Lazy<'_, f32, Ix3>| array.slice(s![..3, -3.., ..40]).eval();
        require(sample(&load(name)?.permuted_axes(order))? == sample(&cube)?, "a reordered cube")?;
        Outcome::Ok(())
    };
    cube.save_with(path("frames.zarr"), &SaveOptions::new().chunks([1, SIDE, SIDE]))?;

    measure("frames copied", &|| Ok(load("frames.zarr")?.save(path("out.zarr"))?))?;
    fs::remove_dir_all(path("out.zarr"))?;
    measure("frames transposed to Zarr", &|| {
        Ok(load("frames.zarr")?.permuted_axes([1, 2, 0]).save(path("out.zarr"))?)
    })?;
    is_cube("out.zarr", [2, 0, 1])?;
    fs::remove_dir_all(path("out.zarr"))?;
    let picks: Lazy<'_, i64, Ix1> = (engine.uniform::<f64, _>(10_000, 2) * frames as f64).cast();
    measure("scattered indices", &|| {
        Ok(load("frames.zarr")?
            .slice(s![.., 5, 5])
            .select(Axis(0), &picks)
            .sum()
            .eval()
            .map(drop)?)
    })?;
    measure("frames transposed to .npy", &|| {
        Ok(load("frames.zarr")?.permuted_axes([1, 2, 0]).save(path("out.npy"))?)
    })?;
    is_cube("out.npy", [2, 0, 1])?;
    fs::remove_dir_all(path("frames.zarr"))?;
    measure(".npy transposed to frames", &|| {
        Ok(load("out.npy")?.permuted_axes([2, 0, 1]).save(path("frames.zarr"))?)
    })?;
    fs::remove_file(path("out.npy"))?;
    measure("frames to series", &|| {
        Ok(load("frames.zarr")?.save_with(path("series.zarr"), &in_series())?)
    })?;
    fs::remove_dir_all(path("frames.zarr"))?;
    measure("series to frames", &|| Ok(load("series.zarr")?.save(path("frames.zarr"))?))?;
    is_cube("frames.zarr", [0, 1, 2])
}

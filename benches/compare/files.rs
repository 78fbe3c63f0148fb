//! Whole algorithms on files, beside a plain program that only reads and writes the same bytes.
//!
//! The disk is that of the system's temporary folder. Inputs have just been written, so they are in
//! the page cache if the memory has room. Each figure is from one run, since that takes seconds.

use crate::closures::require;
use crate::measure::{Bench, Outcome, growth_of_peak};
use crate::{as_lazy, python};
use ndarray::{Ix2, s};
use ndstream::Engine;
use rayon::prelude::*;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Instant;

const COLUMNS: usize = 128;
/// The plain program moves this much at once, as we do.
const BLOCK: usize = 2 << 20;

/// The size of an input that the user has asked for.
pub fn gibibytes() -> Option<usize> {
    std::env::var("NDSTREAM_BENCH_GIB").ok()?.parse().ok()
}

/// The elements of an input. It has 8 GiB, with no GPU 1, or what `NDSTREAM_BENCH_GIB` says.
fn len(bench: &Bench) -> usize {
    gibibytes().unwrap_or(if bench.device.info().is_gpu() { 8 } else { 1 }) << 28
}

fn milliseconds(run: impl FnOnce() -> Outcome) -> Outcome<f64> {
    let start = Instant::now();
    run().map(|()| start.elapsed().as_secs_f64() * 1e3)
}

fn z_score(engine: &Engine, input: &Path, output: &Path) -> Outcome {
    Ok(as_lazy::z_score(&engine.load(input)?).save(output)?)
}

/// Reads `input`, and then writes as much to `output`. If it `rereads`, that is a copy.
fn plain(input: &Path, output: &Path, rereads: bool) -> Outcome {
    let (from, to) = (File::open(input)?, File::create(output)?);
    let len = from.metadata()?.len();
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fallocate(&to, rustix::fs::FallocateFlags::empty(), 0, len);
    for (reads, writes) in [(true, false), (rereads, true)] {
        // Threads take the blocks in order, which a disk likes.
        let starts = (0..len).step_by(BLOCK).par_bridge();
        starts.try_for_each_init(
            || vec![1; BLOCK],
            |block, start| {
                let block = &mut block[..BLOCK.min((len - start) as usize)];
                if reads {
                    from.read_exact_at(block, start)?;
                }
                if writes { to.write_all_at(block, start) } else { Ok(()) }
            },
        )?;
    }
    Ok(to.sync_all()?)
}

/// Times the z-score and the plain program in a new folder inside `parent`, and returns that.
fn compare(bench: &mut Bench, place: &str, parent: &Path) -> Outcome<tempfile::TempDir> {
    let (engine, len, folder) =
        (Engine::new(&bench.device)?, len(bench), tempfile::tempdir_in(parent)?);
    let [input, output] = ["x.npy", "z.npy"].map(|name| folder.path().join(name));
    (engine.normal::<f32, _>((len / COLUMNS, COLUMNS), 1) * 3.0 + 5.0).save(&input)?;

    // A virtual machine is slow to give out pages for the first time, which only this run pays for.
    let ours = || milliseconds(|| z_score(&engine, &input, &output));
    bench.note(&format!("z-score {place}, first run"), len, ours()?);
    let rereads = engine.last_run().ok_or("it has run")?.staged_bytes > 5 * 2 * len;
    let z = engine.load::<f32, Ix2>(&output)?.slice(s![..;4099, ..]).eval()?;
    let x = engine.load::<f32, Ix2>(&input)?.slice(s![..;4099, ..]).eval()?;
    require((z * 3.0 + 5.0 - x).iter().all(|error| error.abs() < 0.05), "the z-score of a file")?;
    fs::remove_file(&output)?;

    bench.note(&format!("plain {place}"), len, milliseconds(|| plain(&input, &output, rereads))?);
    fs::remove_file(&output)?;
    bench.note(&format!("z-score {place}"), len, ours()?);
    fs::remove_file(&output)?;
    Ok(folder)
}

pub fn on_disk(bench: &mut Bench) -> Outcome {
    compare(bench, "on disk", &std::env::temp_dir()).map(drop)
}

pub fn in_memory(bench: &mut Bench) -> Outcome {
    let (folder, len) = (compare(bench, "in /dev/shm", Path::new("/dev/shm"))?, len(bench));
    let [large, small, output] =
        ["x.npy", "tenth.npy", "z.npy"].map(|name| folder.path().join(name));
    let engine = Engine::new(&bench.device)?;
    engine.load::<f32, Ix2>(&large)?.slice(s![..len / COLUMNS / 10, ..]).save(&small)?;
    for (name, input, times) in
        [("a tenth, ten times", &small, 10.0), ("a whole file", &large, 1.0)]
    {
        // A new engine has yet to get its memory, but the device has its kernels.
        let (engine, mut time) = (Engine::new(&bench.device)?, 0.0);
        let growth = growth_of_peak(|| {
            milliseconds(|| z_score(&engine, input, &output)).map(|own| time = own)
        })?;
        bench.note(name, len, time * times);
        bench.note(&format!("{name}, growth of the peak (MiB)"), len, growth);
        fs::remove_file(&output)?;
    }
    python::script_with(bench, include_str!("../peers/files.py"), &["numpy"], &[&large, &output])
}

/// The means of the columns of an array that has zarr-python's default chunks and codec.
#[cfg(feature = "zarr")]
pub fn zarr(bench: &mut Bench) -> Outcome {
    use crate::measure::median_of;
    use ndarray::Axis;
    use std::sync::Arc;
    use zarrs::array::{ArrayBuilder, ArrayBytes, CodecOptions, codec::ZstdCodec, data_type};

    let (engine, len, folder) =
        (Engine::new(&bench.device)?, len(bench) / 4, tempfile::tempdir_in("/dev/shm")?);
    let (shape, chunk) = ([len / COLUMNS, COLUMNS], [len / COLUMNS / 32, COLUMNS / 16]);
    let [stored_shape, stored_chunk] = [shape, chunk].map(|own| own.map(|len| len as u64));
    let array = ArrayBuilder::new(stored_shape, stored_chunk, data_type::float32(), 0.0_f32)
        .bytes_to_bytes_codecs(vec![Arc::new(ZstdCodec::new(0, false))])
        .build(Arc::new(zarrs::filesystem::FilesystemStore::new(folder.path())?), "/")?;
    array.store_metadata()?;
    // Measurements have few digits, and so they compress.
    let values = ((engine.normal::<f32, _>(chunk, 1) * 100.0).round() / 8.0).eval()?;
    let chunks = || (0..32 * 16).into_par_iter().map(|number| [number / 16, number % 16]);
    chunks()
        .try_for_each(|at| array.store_chunk(&at, values.as_slice().expect("it is row-major")))?;

    let means = engine.load::<f32, Ix2>(folder.path())?.mean_axis(Axis(0));
    let expected = values.mapv(f64::from).mean_axis(Axis(0)).ok_or("it has rows")?;
    let is_right = |(column, &mean): (usize, &f32)| {
        (f64::from(mean) - expected[column % chunk[1]]).abs() < 1e-4
    };
    require(means.eval()?.iter().enumerate().all(is_right), "the means of a Zarr array")?;
    let options = CodecOptions::default().with_concurrent_target(1);
    let decode = || {
        chunks().try_for_each(|at| {
            array.retrieve_chunk_opt::<ArrayBytes<'static>>(&at, &options).map(drop)
        })
    };
    bench.note("Zarr means", len, median_of(3, Default::default(), || means.eval().map(drop))?);
    bench.note("zarrs decoding", len, median_of(3, Default::default(), decode)?);
    Ok(())
}

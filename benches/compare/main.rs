//! Measures ndstream beside CUDA C++, CuPy, PyTorch and rayon, and prints the ratios.
//!
//! `cargo bench` runs every section that this machine can. Name sections to run only those:
//! `cargo bench --bench compare -- peers link`. With `NDSTREAM_BENCH_OUT=DIR` the ratios and the
//! charts are saved there. docs/performance.md has the results and the method, and benches/README.md explains each row.

mod algebra;
mod algorithms;
mod as_lazy;
mod batches;
mod capture;
mod closures;
mod compiling;
mod cooperative;
mod cpp;
mod cpu;
#[cfg(all(target_os = "linux", feature = "hdf5", feature = "zarr"))]
mod cube;
#[cfg(unix)]
mod files;
mod first;
mod formulas;
mod kernel;
mod lanes;
mod launch;
mod layouts;
mod link;
mod measure;
mod moves;
mod operations;
mod options;
mod planning;
mod plot;
mod programs;
mod python;
mod race;
mod replays;
mod report;
mod sharing;
mod sizes;
mod targets;
mod with_ndarray;
mod with_rayon;
mod workload;

use measure::{Bench, Outcome};
use ndstream::Device;
use std::time::{Duration, Instant};

type Section = fn(&mut Bench) -> Outcome;

/// Each with whether it needs a GPU.
const SECTIONS: &[(&str, bool, Section)] = &[
    ("first", false, first::run),
    ("moves", false, moves::run),
    ("peers", true, python::run),
    ("link", true, link::contiguous),
    ("two", true, link::two_threads),
    ("new", false, link::new_array),
    ("resident", true, kernel::resident),
    ("busy", true, kernel::heavy),
    ("layouts", false, layouts::run),
    ("options", false, options::run),
    ("closures", true, closures::on_gpu),
    ("compiling", true, compiling::run),
    ("sharing", false, sharing::run),
    ("blocks", false, closures::on_cpu),
    ("algorithms", true, algorithms::on_gpu),
    ("algorithms-host", true, algorithms::from_host),
    ("algorithms-peers", true, algorithms::peers),
    ("algorithms-cpu", false, algorithms::on_cpu),
    ("lanes", true, lanes::run),
    ("operations", true, operations::on_gpu),
    ("operations-host", true, operations::from_host),
    ("operations-peers", true, operations::peers),
    ("operations-cpu", false, operations::on_cpu),
    ("algebra", true, algebra::on_gpu),
    ("algebra-peers", true, algebra::peers),
    ("replays", true, replays::run),
    ("programs", false, programs::tuned),
    ("programs-cold", false, programs::cold),
    #[cfg(unix)]
    ("disk", false, files::on_disk),
    #[cfg(target_os = "linux")]
    ("shm", false, files::in_memory),
    #[cfg(all(target_os = "linux", feature = "zarr"))]
    ("zarr", false, files::zarr),
    #[cfg(all(target_os = "linux", feature = "hdf5", feature = "zarr"))]
    ("cube", false, cube::beside_xarray),
    #[cfg(all(target_os = "linux", feature = "hdf5", feature = "zarr"))]
    ("across", false, cube::across_chunks),
    ("batches", false, batches::run),
    ("cooperative", true, cooperative::run),
    ("cpu", false, cpu::alone),
    ("together", true, cpu::beside_gpu),
    ("launch", true, launch::run),
    ("capture", false, capture::run),
    ("planning", false, planning::run),
    ("sizes", true, sizes::sweep),
    ("huge", true, sizes::huge),
];

fn main() -> Outcome {
    if let Ok(asked) = std::env::var(first::TRIAL) {
        return first::trial(&asked);
    }
    let asked: Vec<String> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let names: Vec<&str> = SECTIONS.iter().map(|section| section.0).collect();
    if let Some(unknown) = asked.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(
            format!("there is no section `{unknown}`; choose from {}", names.join(", ")).into()
        );
    }
    let mut bench = Bench::new(Device::best()?);
    println!(
        "{}: {}; {} host threads",
        bench.device,
        bench.device.why(),
        rayon::current_num_threads()
    );

    if cfg!(all(target_arch = "x86_64", not(target_feature = "avx2"))) {
        println!(
            "this build denies rayon the AVX2 that the CPU device uses; see docs/performance.md"
        );
    }

    let mut failures = Vec::new();
    for &(name, needs_gpu, section) in SECTIONS {
        let possible = !needs_gpu || bench.device.info().is_gpu();
        match (asked.iter().any(|asked| asked == name), possible) {
            (true, false) => return Err(format!("the section `{name}` needs a GPU").into()),
            (false, _) if !asked.is_empty() => {}
            (false, false) => println!("\n# {name}: skipped, as it needs a GPU"),
            (_, true) => {
                println!("\n# {name}");
                // The sweep has too many races to be patient with, and the link drifts the most.
                bench.patience = Duration::from_millis(match name {
                    "sizes" => 0,
                    "link" => 700,
                    _ => 400,
                });
                // The other sections' figures are worth having all the same.
                let began = Instant::now();
                if let Err(error) = section(&mut bench) {
                    failures.push(format!("{name}: {error}"));
                }
                println!("# {name} took {:.0?}", began.elapsed());
            }
        }
    }

    let tables: String = report::tables(&bench);
    println!("\n{tables}");
    if let Some(folder) = std::env::var_os("NDSTREAM_BENCH_OUT").map(std::path::PathBuf::from) {
        std::fs::create_dir_all(&folder)?;
        let (throughput, ratios) = (plot::throughput(&bench), programs::ratios::chart(&bench));
        for (name, text) in
            [("ratios.md", Some(tables)), ("throughput.svg", throughput), ("programs.svg", ratios)]
        {
            text.map_or(Ok(()), |text: String| std::fs::write(folder.join(name), text))?;
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("; ").into()) }
}

//! The table of ratios.

use crate::algorithms::{NAMES, NOT_PRODUCTS};
use crate::measure::{Bench, size_name};
use Goal::{AtLeastFaster, AtMost, AtMostBySize, Shown};

#[derive(Clone, Copy)]
enum Goal {
    /// Ours over theirs may be this much.
    AtMost(f64),
    /// The same, for arrays of under 2^28 elements and for the rest.
    AtMostBySize(f64, f64),
    /// Theirs over ours must be this much.
    AtLeastFaster(f64),
    Shown,
}

/// Ours, what it is compared with, and the goal. `*` stands for `add` and for `process`, `@` for each
/// whole algorithm, `#` for each but the two matrix products, and `%` for each way to move an array.
const ROWS: &[(&str, &str, Goal)] = &[
    ("first add ordinary", "later add ordinary", AtMostBySize(3.0, 1.15)),
    ("first add pinned", "later add pinned", AtMost(1.15)),
    ("first process ordinary", "later process ordinary", AtMostBySize(1.3, 1.15)),
    ("first map ordinary", "later map ordinary", Shown),
    ("first sum ordinary", "later sum ordinary", Shown),
    ("first process pinned", "later process pinned", AtMost(1.15)),
    ("in place on zeros", "in place later plus first touch", AtMost(1.0)),
    ("from_array", "from_array, its bytes", AtMost(1.2)),
    ("to_array", "to_array, its bytes", AtMost(1.2)),
    ("from_array, first call", "from_array", Shown),
    ("to_array, first call", "to_array", Shown),
    ("%", "%, its bytes", AtMost(2.0)),
    ("%, first call", "%", Shown),
    ("* pinned", "* pinned C++", AtMost(1.02)),
    ("* pinned", "* bare transfer", AtMost(1.03)),
    ("* ordinary", "* staged C++", AtMost(1.0)),
    ("* ordinary", "* bare transfer", AtMost(1.15)),
    ("* pinned by copy engines", "* pinned C++", Shown),
    ("* ordinary by copy engines", "* staged C++", Shown),
    ("* ordinary", "* CuPy", AtLeastFaster(6.0)),
    ("* ordinary", "* PyTorch", AtLeastFaster(6.0)),
    ("* ordinary", "* ordinary PyTorch with streams", Shown),
    ("* pinned", "* pinned PyTorch with streams", Shown),
    ("first * ordinary", "* ordinary PyTorch with streams, first run", Shown),
    ("* ordinary", "* rayon", Shown),
    ("* on 2 threads", "* on 2 threads C++", AtMost(1.0)),
    ("* stepped", "* stepped PyTorch", AtLeastFaster(10.0)),
    ("* transposed", "* contiguous", AtMost(2.0)),
    ("* columns", "* contiguous", AtMost(2.0)),
    ("* reversed", "* contiguous", AtMost(2.0)),
    ("row uploaded (bytes)", "row (bytes)", AtMost(1.0)),
    ("process new", "process existing plus first touch", AtMost(1.0)),
    ("add once resident", "add once resident CUB", AtMost(1.02)),
    ("process resident", "process resident CUB", AtMost(1.02)),
    ("add resident", "add resident C++", AtMost(1.05)),
    ("heavy pinned", "heavy kernel alone", AtMost(1.0 / 0.95)),
    ("heavy ordinary", "heavy kernel alone", AtMost(1.0 / 0.95)),
    ("* small pinned", "small pinned raw", AtMost(1.3)),
    ("* small ordinary", "small ordinary raw", AtMost(1.3)),
    ("* huge", "* huge, from 1 GiB arrays", AtMost(1.1)),
    ("add once cpu", "add once rayon", AtMost(1.1)),
    ("* cpu", "* rayon", AtMost(1.1)),
    ("add cpu", "add cpu C++", AtMost(1.5)),
    ("add together", "add alone", AtLeastFaster(1.2)),
    ("add once together", "add once alone", AtMost(1.05)),
    ("add 1000 together", "add 1000 alone", AtMost(1.05)),
    ("process together", "process alone", AtMost(1.05)),
    ("options closure", "options trivial", AtMost(1.15)),
    ("options kernel", "options trivial", AtMost(1.15)),
    ("options closure", "options CuPy", AtLeastFaster(5.0)),
    ("options kernel", "options CuPy", AtLeastFaster(5.0)),
    ("options resident kernel", "options resident C++", AtMost(1.05)),
    ("options resident closure", "options resident C++", AtMost(1.05)),
    ("ratio resident", "ratio best peer", AtMost(1.05)),
    ("ratio resident new", "ratio best peer", AtMost(1.05)),
    ("blur resident", "blur copy", AtMost(1.5)),
    ("fused blur resident", "fused blur copy", AtMost(1.5)),
    ("7-point resident", "7-point copy", AtMost(1.5)),
    ("options ordinary", "options link", AtMost(1.15)),
    ("ratio ordinary", "ratio link", AtMost(1.15)),
    ("blur ordinary", "blur link", AtMost(1.15)),
    ("7-point ordinary", "7-point link", AtMost(1.15)),
    ("paths", "paths torch.compile", AtMost(1.05)),
    ("new light closure", "compile limit", AtMost(1.0)),
    ("new mixed closure", "compile limit", AtMost(1.0)),
    ("new heavy closure", "compile limit", AtMost(1.0)),
    ("known closure", "built-in plus 20 µs", AtMost(1.0)),
    ("axpy blocks", "axpy Zip", AtMost(1.5)),
    ("ratio blocks", "ratio Zip", AtMost(1.5)),
    ("polynomial blocks", "polynomial Zip", AtMost(1.5)),
    ("options blocks", "options Zip", AtMost(1.5)),
    ("blur blocks", "blur Zip", AtMost(1.5)),
    ("8 threads", "1 thread", AtMost(1.0)),
    ("# on device", "# best peer", AtMost(1.2)),
    ("Gram on device", "Gram best peer", AtMost(1.5)),
    ("product on device", "product best peer", AtMost(1.5)),
    ("nine on device", "nine best peer", AtMost(1.0)),
    ("@ from host", "@ 1.25 link + device", AtMost(1.0)),
    ("@ from host", "@ best peer from host", Shown),
    ("@ from host", "@ best peer with streams", Shown),
    ("@ from host", "@ with rayon", Shown),
    ("@ first run", "@ first run of best peer", Shown),
    ("z-score in an eighth", "z-score link, up twice", AtMost(1.25)),
    ("@ on the CPU device", "@ with rayon", AtMost(2.5)),
    ("eleven on the CPU device", "eleven with rayon", AtMost(1.4)),
    ("@ on one thread", "@ in plain ndarray", AtMost(1.0)),
    ("worst reduction", "worst reduction's bytes", AtMost(2.0)),
    ("z-score on disk", "plain on disk", AtMost(1.2)),
    ("z-score in /dev/shm", "plain in /dev/shm", AtMost(1.5)),
    ("z-score in /dev/shm", "z-score NumPy", AtLeastFaster(10.0)),
    ("a whole file", "a tenth, ten times", AtMost(1.1)),
    ("sort", "sort best peer", AtMost(1.3)),
    ("argsort", "argsort best peer", AtMost(1.3)),
    ("unique", "unique best peer", AtMost(1.3)),
    ("sort of rows", "sort of rows best peer", AtMost(0.7)),
    ("largest 10", "largest 10 best peer", AtMost(0.5)),
    ("median", "median best peer", AtMost(0.5)),
    ("median of columns", "median of columns best peer", AtMost(0.5)),
    ("positive elements", "positive elements best peer", AtMost(0.8)),
    ("sums in 1000 groups", "sums in 1000 groups best peer", AtMost(3.0)),
    ("sums in 1000 groups, half equal", "sums in 1000 groups, half equal best peer", AtMost(3.0)),
    ("sums in 100000 groups", "sums in 100000 groups best peer", AtMost(3.0)),
    (
        "sums in 100000 groups, half equal",
        "sums in 100000 groups, half equal best peer",
        AtMost(3.0),
    ),
    ("sums in 1048576 groups", "sums in 1048576 groups best peer", AtMost(3.0)),
    (
        "sums in 1048576 groups, half equal",
        "sums in 1048576 groups, half equal best peer",
        AtMost(3.0),
    ),
    ("rolling maximum", "rolling maximum best peer", AtMost(0.2)),
    ("Gaussian blur", "Gaussian blur best peer", AtMost(0.2)),
    ("sparse product", "sparse product best peer", AtMost(1.3)),
    ("concatenate", "copy on the device", AtMost(1.2)),
    ("pad", "copy on the device", AtMost(1.2)),
    ("roll", "copy on the device", AtMost(1.2)),
    ("sort from host", "sort 1.25 link + device", AtMost(1.0)),
    ("sort of rows from host", "sort of rows 1.25 link + device", AtMost(1.0)),
    ("largest 10 from host", "largest 10 1.25 link + device", AtMost(1.0)),
    ("median from host", "median 1.25 link + device", AtMost(1.0)),
    ("positive elements from host", "positive elements 1.25 link + device", AtMost(1.0)),
    ("sums in 1000 groups from host", "sums in 1000 groups 1.25 link + device", AtMost(1.0)),
    ("rolling maximum from host", "rolling maximum 1.25 link + device", AtMost(1.0)),
    ("roll from host", "roll 1.25 link + device", AtMost(1.0)),
    ("sort on the CPU device", "sort with rayon", AtMost(1.5)),
    ("product of f32", "product of f32 best peer", AtMost(0.8)),
    ("Gram matrix", "Gram matrix best peer", AtMost(0.8)),
    ("product of f64", "product of f64 best peer", AtMost(1.5)),
    ("stack of products", "stack of products best peer", AtMost(1.5)),
    ("product of bf16", "product of bf16 best peer", AtMost(2.0)),
    ("network", "network best peer", AtMost(0.8)),
    ("neighbours", "neighbours best peer", AtMost(0.8)),
    ("covariance", "covariance best peer", AtMost(0.8)),
    ("FFT of rows", "FFT of rows best peer", AtMost(1.3)),
    ("real FFT of rows", "real FFT of rows best peer", AtMost(2.0)),
    ("long FFT", "long FFT best peer", AtMost(2.0)),
    ("FFT of a square", "FFT of a square best peer", AtMost(2.0)),
    ("spectrogram", "spectrogram best peer", AtMost(0.8)),
    ("small solves", "small solves best peer", AtMost(1.0)),
    ("least squares", "least squares best peer", AtMost(0.5)),
    ("Zarr means", "zarrs decoding", AtMost(1.2)),
    ("Zarr mean", "Zarr decoding", AtMost(1.25)),
    ("Zarr mean", "Zarr mean xarray", AtMost(1.0 / 3.0)),
    ("Zarr anomaly", "Zarr anomaly xarray", AtMost(1.0 / 3.0)),
    ("Zarr rechunk", "Zarr rechunk xarray", AtMost(1.0 / 3.0)),
    ("netCDF mean", "netCDF decoding", AtMost(1.25)),
    ("netCDF mean", "netCDF mean xarray", AtMost(1.0 / 3.0)),
    ("netCDF anomaly", "netCDF anomaly xarray", AtMost(1.0 / 3.0)),
    ("netCDF rechunk", "netCDF rechunk xarray", AtMost(1.0 / 3.0)),
    ("batches mapped", "one job mapped", AtMost(1.25)),
    ("batches reduced", "one job reduced", AtMost(1.25)),
    ("block sum", "block sum C++", AtMost(1.1)),
    ("histogram", "histogram C++", AtMost(1.1)),
    ("transpose", "transpose C++", AtMost(1.1)),
    ("enqueue", "enqueue raw", AtMost(1.15)),
    ("capture", "capture, from 10,000 nodes", AtMost(1.5)),
    ("capture of slices", "capture of slices, from 10,000 nodes", AtMost(1.5)),
    ("sum of many arrays", "sum of many arrays, from a tenth", AtMost(1.5)),
    ("loop without persist", "loop without persist, from a tenth", AtMost(1.5)),
    ("small sum replayed", "goal for a replay", AtMost(1.0)),
    ("small describe replayed", "goal for a replay", AtMost(1.0)),
    ("solver's step replayed", "goal for a replay", AtMost(1.0)),
    ("chain replayed", "chain enqueued", Shown),
    ("* pinned recorded", "* pinned by copy engines", AtMost(1.05)),
    ("* ordinary recorded", "* ordinary by copy engines", AtMost(1.05)),
];

/// Measured at many sizes, of which the table shows the worst.
const SWEPT: &[(&str, &str, Goal)] = &[
    ("* ordinary default", "* ordinary swept", AtMost(1.15)),
    ("* pinned default", "* pinned swept", AtMost(1.15)),
];

/// Markdown, with a row for each comparison whose two sides were measured.
pub fn table(bench: &Bench) -> String {
    let mut table = String::from(
        "| Ours | Size | ms | Against | ms | Ratio | Goal | Met |\n|---|--:|--:|---|--:|--:|---|---|\n",
    );
    for (rows, worst_only) in [(ROWS, false), (SWEPT, true)] {
        for &(ours, theirs, goal) in rows {
            let (mark, workloads): (char, &[&str]) =
                match ours.chars().find(|&own| "*@#%".contains(own)) {
                    Some(mark @ '*') => (mark, &["add", "process"]),
                    Some(mark @ '@') => (mark, &NAMES),
                    Some(mark @ '#') => (mark, &NAMES[..NOT_PRODUCTS]),
                    Some(mark @ '%') => (mark, &crate::moves::WAYS),
                    _ => ('*', &[""]),
                };
            for workload in workloads {
                let (ours, theirs) = (ours.replace(mark, workload), theirs.replace(mark, workload));
                let pair =
                    |len: usize| Some((len, bench.best(&ours, len)?, bench.best(&theirs, len)?));
                let mut pairs: Vec<(usize, f64, f64)> =
                    bench.lens_of(&ours).into_iter().filter_map(pair).collect();
                if worst_only {
                    pairs = pairs
                        .into_iter()
                        .max_by(|a, b| (a.1 / a.2).total_cmp(&(b.1 / b.2)))
                        .into_iter()
                        .collect();
                }
                table.extend(pairs.into_iter().map(|(len, a, b)| {
                    format!(
                        "| {ours} | {} | {} | {theirs} | {} | {} |\n",
                        size_name(len),
                        figure(a),
                        figure(b),
                        verdict(a / b, len, goal)
                    )
                }));
            }
        }
    }
    table
}

/// Three significant digits.
pub fn figure(value: f64) -> String {
    format!(
        "{value:.*}",
        if value > 0.0 { (2.0 - value.log10().floor()).clamp(0.0, 5.0) as usize } else { 0 }
    )
}

fn verdict(ratio: f64, len: usize, goal: Goal) -> String {
    let met = |met: bool| if met { "yes" } else { "**no**" };
    match goal {
        AtMost(most) => format!("{ratio:.2} | ≤ {most:.2} | {}", met(ratio <= most)),
        AtMostBySize(small, large) => {
            verdict(ratio, len, AtMost(if len < 1 << 28 { small } else { large }))
        }
        AtLeastFaster(least) => {
            format!("{:.2}× faster | ≥ {least}× | {}", 1.0 / ratio, met(1.0 / ratio >= least))
        }
        Shown => format!("{ratio:.2} | |"),
    }
}

//! Whole programs, written from their mathematics as a user would write them. Most are kernels of NPBench.
//!
//! In `peers`, the files `programs.py`, `methods.py`, `models.py`, `analyses.py` and `cold.py` have the same in Python, whose results are checked against ours.
//! Where there is no GPU, the arrays are small and NumPy is the only peer, so that is a check and no race.

#![allow(clippy::reversed_empty_ranges, reason = "in `s!`, a negative end counts from the back")]

mod analyses;
mod applications;
mod cold;
mod linear;
mod loops;
mod methods;
mod models;
mod others;
pub mod ratios;
mod trial;

use crate::measure::{Bench, Outcome};
use ndarray::{Ix1, Ix2, Ix3, Ix4};
use ndstream::{Engine, Lazy};
use trial::Trial;

type Vector = Lazy<'static, f32, Ix1>;
type Matrix = Lazy<'static, f32, Ix2>;
type Cube = Lazy<'static, f32, Ix3>;
type Tensor = Lazy<'static, f32, Ix4>;

/// Has a trial measure a call of a program. Each argument is a name with the shape of that input.
macro_rules! measure {
    ($trial:ident, $module:ident::$name:ident($($input:ident: $shape:expr),*) $($question:tt)?) => {{
        $(let $input = $trial.input($shape)?;)*
        $trial.measure(stringify!($name), || {
            let results = $module::$name($(&$input),*)$($question)?;
            Ok(results)
        })?;
    }};
}

/// The programs that ndstream was tuned on.
pub fn tuned(bench: &mut Bench) -> Outcome {
    let engine: Engine = Engine::new(&bench.device)?;
    let mut trial: Trial<'_> = Trial::new(bench, engine);
    let (n, wide): (usize, usize) = (trial.wide() / 4, trial.wide());
    let (square, large, long) = ((n, n), (wide, wide), wide * wide);
    measure!(trial, linear::gemm(a: square, b: square, c: square));
    measure!(trial, linear::k2mm(a: square, b: square, c: square, d: square));
    measure!(trial, linear::k3mm(a: square, b: square, c: square, d: square));
    measure!(trial, linear::syrk(a: square, c: square));
    measure!(trial, linear::syr2k(a: square, b: square, c: square));
    measure!(trial, linear::symm(a: square, b: square, c: square));
    measure!(trial, linear::trmm(a: square, b: square));
    measure!(trial, linear::doitgen(a: (n / 4, n / 4, 128), c: (128, 128)));
    measure!(trial, linear::atax(a: large, x: wide));
    measure!(trial, linear::bicg(a: large, p: wide, r: wide));
    measure!(trial, linear::mvt(a: large, x: wide, y: wide));
    measure!(trial, linear::gesummv(a: large, b: large, x: wide));
    measure!(trial, linear::gemver(a: large, u: wide, v: wide, y: wide, z: wide));
    measure!(trial, linear::covariance(samples: (wide, n))?);
    measure!(trial, linear::correlation(samples: (wide, n))?);
    measure!(trial, loops::jacobi_1d(a: long / 2)?);
    measure!(trial, loops::jacobi_2d(a: (wide / 2, wide))?);
    measure!(trial, loops::heat_3d(a: (n / 8, n / 8, n / 4))?);
    measure!(trial, loops::fdtd_2d(ex: (n, wide), ey: (n, wide), hz: (n, wide))?);
    measure!(trial, loops::floyd_warshall(distances: (2 * n, 2 * n))?);
    measure!(trial, loops::nbody(positions: (2 * n, 3), masses: 2 * n)?);
    measure!(trial, others::softmax(x: (16, 16, n / 4, n / 4)));
    measure!(trial, others::mlp(x: (wide, n), w1: square, w2: square, w3: (n, 128), bias: n));
    measure!(trial, others::conv2d_bias(x: (16, n / 8, n / 8, 16), w: (3, 3, 16, 16), bias: 16)?);
    measure!(trial, others::hdiff(field: (n / 4, n / 4, 128), coefficients: (n / 4, n / 4, 128)));
    measure!(trial, others::arc_distance(a: long / 2, b: long / 2, c: long / 2, d: long / 2));
    measure!(trial, others::compute(a: large, b: large));
    measure!(trial, others::go_fast(a: large));
    measure!(trial, others::azimint(values: long / 2, radii: long / 2));
    measure!(trial, others::mandelbrot(columns: wide, rows: wide));
    measure!(trial, loops::conjugate_gradients(a: square, diagonal: n, b: n)?);
    measure!(trial, others::layer_norm(x: (8 * wide, n / 2), scale: n / 2, shift: n / 2));
    measure!(trial, others::batch_norm(x: (64, 64, n / 16, n / 16)));
    measure!(trial, others::log_sum_exp(x: large));
    measure!(trial, others::transpose(a: large));
    measure!(trial, applications::black_scholes(spot: (wide, n), strike: (wide, n), years: (wide, n)));
    measure!(trial, applications::lstm_cell(x: (256, n), h: (256, n), c: (256, n), w: (wide, n), u: (wide, n), bw: wide, bu: wide)?);
    measure!(trial, applications::kernel_density(samples: wide, points: wide)?);
    measure!(trial, applications::gini(incomes: (wide, n))?);
    measure!(trial, applications::rotate_images(images: (n, 96, 96))?);
    measure!(trial, applications::welch(signals: (n, wide)));
    measure!(trial, applications::clustering_coefficients(affinity: (n, n)));
    measure!(trial, applications::polyline_distance(points: (wide, 3), vertices: (n, 3)));
    measure!(trial, applications::pendulums(angle: (n, n), speed: (n, n)));
    measure!(trial, applications::tf_idf(usage: (wide, n))?);
    measure!(trial, methods::sinkhorn(cost: (wide, 2 * n), supply: wide, demand: 2 * n)?);
    measure!(trial, methods::nmf(data: (wide, n), w: (wide, 32), h: (32, n))?);
    measure!(trial, methods::lattice_boltzmann(noise: (9, n, n))?);
    measure!(trial, methods::volume_rendering(density: (32 * wide, n / 16), colour: (32 * wide, n / 16, 3))?);
    measure!(trial, methods::cloud_in_cell(x: wide * n, y: wide * n, mass: wide * n));
    measure!(trial, methods::skip_gram(inputs: (16 * wide, 128), outputs: (16 * wide, 128), words: 32 * wide, contexts: (32 * wide, 6))?);
    measure!(trial, methods::viterbi(emissions: (11, 2 * wide, n / 16), transitions: (n / 16, n / 16))?);
    measure!(trial, methods::wiener(images: (8, n, n), blur: (15, 15))?);
    measure!(trial, methods::lomb_scargle(times: wide, flux: wide, frequencies: 2 * wide));
    measure!(trial, methods::kepler(axes: 2 * wide, eccentricities: 2 * wide, times: n));
    let (heads, year): ([usize; 4], [usize; 3]) = ([4, 12, n / 2, 64], [360, n / 8, n / 4]);
    measure!(trial, models::causal_attention(queries: heads, keys: heads, values: heads)?);
    measure!(trial, models::tsne_gradient(affinities: (wide, wide), points: (wide, 2))?);
    measure!(trial, models::graph_convolution(features: (16 * wide, 64), weights: (64, 64), edges: (2, 128 * wide), strengths: 128 * wide)?);
    measure!(trial, models::harris_corners(images: (8, n, n)));
    measure!(trial, models::asian_options(u: (16 * wide, n / 8), v: (16 * wide, n / 8), strikes: 64)?);
    measure!(trial, models::split_step(amplitudes: (n, 2 * n), phases: (n, 2 * n))?);
    measure!(trial, models::quantile_normalisation(expression: (n / 8, 4 * wide)));
    measure!(trial, models::gray_scott(u: (2 * n, 2 * n), v: (2 * n, 2 * n))?);
    measure!(trial, models::neo_hookean(gradients: (wide * n / 8, 3, 3)));
    measure!(trial, models::evapotranspiration(warmth: year, humidity: year, wind: year, sunshine: year, elevation: (n / 8, n / 4))?);
    measure!(trial, analyses::expected_shortfall(scenarios: (wide, n / 4), holdings: (n, n / 4))?);
    measure!(trial, analyses::momentum_backtest(moves: (n, wide)));
    measure!(trial, analyses::cox_score(covariates: (wide * n / 16, 32), times: wide * n / 16, status: wide * n / 16, beta: 32)?);
    measure!(trial, analyses::bootstrap_correlation(x: wide, noise: wide, draws: (2 * n, wide))?);
    measure!(trial, analyses::mfcc(clips: (n / 16, 10 * wide)));
    measure!(trial, analyses::ssim(images: (16, n / 2, n / 2), noise: (16, n / 2, n / 2)));
    measure!(trial, analyses::box_overlaps(predicted: (2 * wide, 4), truth: (n, 4)));
    measure!(trial, analyses::muon(gradient: (n / 2, 2 * n), momentum: (n / 2, 2 * n))?);
    measure!(trial, analyses::shallow_water(surface: (n, wide), east: (n, wide), north: (n, wide))?);
    measure!(trial, analyses::vertex_normals(vertices: (wide * n / 8, 3), faces: (wide * n / 4, 3))?);
    trial.compare(
        concat!(
            include_str!("../../peers/programs.py"),
            include_str!("../../peers/methods.py"),
            include_str!("../../peers/models.py"),
            include_str!("../../peers/analyses.py")
        ),
        ratios::TUNED,
    )?;

    // The peers fuse multiplications and additions by default, and this program does nothing else.
    let engine: Engine = Engine::builder(&bench.device).fused_multiply_add(true).build()?;
    let mut trial: Trial<'_> = Trial::new(bench, engine);
    let (columns, rows): (Vector, Vector) = (trial.input(wide)?, trial.input(wide)?);
    trial.measure("mandelbrot with fused_multiply_add", || Ok(others::mandelbrot(&columns, &rows)))
}

/// The programs that were written apart from the tuning.
pub fn cold(bench: &mut Bench) -> Outcome {
    let engine: Engine = Engine::new(&bench.device)?;
    let mut trial: Trial<'_> = Trial::new(bench, engine);
    let (n, wide): (usize, usize) = (trial.wide() / 4, trial.wide());
    measure!(trial, cold::particle_velocimetry(frame: (n, 2 * n), noise: (n, 2 * n))?);
    measure!(trial, cold::phase_locking(trials: (16, n / 16, wide))?);
    measure!(trial, cold::alternating_least_squares(usage: (wide, n), items: (n, 16))?);
    measure!(trial, cold::ensemble_scores(members: (50, n / 4, n / 2), observed: (n / 4, n / 2))?);
    measure!(trial, cold::radial_distribution(positions: (2 * n, 3))?);
    measure!(trial, cold::back_projection(sinogram: (n / 8, 3 * n / 8))?);
    measure!(trial, cold::total_variation(image: (n, 2 * n))?);
    measure!(trial, cold::contrastive_loss(images: (2 * n, 256), texts: (2 * n, 256))?);
    measure!(trial, cold::association_scan(draws: (wide, wide), phenotype: wide)?);
    measure!(trial, cold::bond_yields(coupons: 64 * wide, maturities: 64 * wide, spreads: 64 * wide));
    trial.compare(include_str!("../../peers/cold.py"), ratios::COLD)
}

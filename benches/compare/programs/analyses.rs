//! Analyses of markets, signals, images and meshes. A model wrote them from the manual alone.

use super::{Cube, Matrix, Vector};
use ndstream::ndarray::{Axis, Ix1, Ix2, s};
use ndstream::{Edge, Engine, FftAxes, Lazy, Result};
use std::f32::consts::{PI, TAU};

/// Finds each portfolio's value at risk and expected shortfall at 97.5%, from historical scenarios.
pub fn expected_shortfall(scenarios: &Matrix, holdings: &Matrix) -> Result<(Vector, Vector)> {
    let returns: Matrix = 0.1 * (scenarios - 0.477);
    let weights: Matrix = holdings / holdings.sum_axis(Axis(1)).insert_axis(Axis(1));
    let losses: Matrix = -weights.dot(returns.t());
    let worst: Matrix = losses.largest(Axis(1), scenarios.nrows()? / 40).0;
    Ok((worst.min_axis(Axis(1)), worst.mean_axis(Axis(1))))
}

/// Trades each asset on its 20-day trend at a target volatility, and gives the Sharpe ratios and the worst drawdowns.
pub fn momentum_backtest(moves: &Matrix) -> (Vector, Vector) {
    let returns: Matrix = 0.04 * (moves - 0.477);
    let trend: Matrix = returns.rolling_mean(Axis(0), 20);
    let volatility: Matrix = returns.rolling_var(Axis(0), 20, 0.0).sqrt();
    let position: Matrix = (4.0 * trend / &volatility).tanh() * 0.01 / &volatility;
    let profit: Matrix = position.slice(s![..-1, ..]) * returns.slice(s![20.., ..]);
    let sharpe: Vector =
        profit.mean_axis(Axis(0)) / profit.std_axis(Axis(0), 0.0) * 252.0_f32.sqrt();
    let equity: Matrix = (1.0 + profit).cumprod(Axis(0));
    let drawdown: Matrix = 1.0 - &equity / equity.cummax(Axis(0));
    (sharpe, drawdown.max_axis(Axis(0)))
}

/// Gives the mean score and the cumulative baseline hazard of Cox's survival model, with Breslow's rule for ties.
pub fn cox_score(
    covariates: &Matrix,
    times: &Vector,
    status: &Vector,
    beta: &Vector,
) -> Result<(Vector, Vector)> {
    let order: Lazy<'static, i64, Ix1> = times.argsort(Axis(0));
    let times: Vector = times.select(Axis(0), &order);
    let x: Matrix = covariates.select(Axis(0), &order) - 0.477;
    let died: Vector = status.select(Axis(0), &order).lt(0.7).cast::<f32>();
    let risk: Vector = x.dot(beta - 0.477).exp();
    let later: Vector = risk.flip(Axis(0)).cumsum(Axis(0)).flip(Axis(0));
    let at_risk: Vector = later.select(Axis(0), times.searchsorted(&times));
    let hazard: Vector =
        (&died / at_risk).cumsum(Axis(0)).select(Axis(0), times.searchsorted_right(&times) - 1);
    let residuals: Vector = died - risk * &hazard;
    Ok((residuals.dot(&x) / times.len()? as f32, hazard))
}

/// Gives the bootstrap distribution of Pearson's correlation, with one resample for each row of draws.
pub fn bootstrap_correlation(x: &Vector, noise: &Vector, draws: &Matrix) -> Result<Vector> {
    let y: Vector = x + 2.0 * noise;
    let len: f32 = x.len()? as f32;
    let picks: Lazy<'static, i32, Ix2> = (draws * (len * 1.048)).cast::<i32>();
    let xs: Matrix = x.take(Axis(0), &picks);
    let ys: Matrix = y.take(Axis(0), &picks);
    let dx: Matrix = &xs - xs.mean_axis(Axis(1)).insert_axis(Axis(1));
    let dy: Matrix = &ys - ys.mean_axis(Axis(1)).insert_axis(Axis(1));
    Ok((&dx * &dy).sum_axis(Axis(1))
        / (dx.powi(2).sum_axis(Axis(1)) * dy.powi(2).sum_axis(Axis(1))).sqrt())
}

/// Gives 13 mel-frequency cepstral coefficients for every 10 ms of each clip of 16 kHz sound.
pub fn mfcc(clips: &Matrix) -> Cube {
    let engine: &Engine = clips.engine();
    let sound: Matrix = clips - 0.477;
    let emphasised: Matrix = sound.slice(s![.., 1..]) - 0.97 * sound.slice(s![.., ..-1]);
    let hamming: Vector = 0.54 - 0.46 * engine.linspace(0.0, TAU, 400).cos();
    let frames: Cube = emphasised.axis_windows(Axis(1), 400, 160) * hamming;
    let power: Cube = frames.rfft(FftAxes::from(Axis(2)).lengths(&[512])).norm().powi(2) / 512.0;

    let corners: Vector = 700.0 * ((engine.linspace(0.0_f32, 2840.0, 42) / 1127.0).exp() - 1.0);
    let (low, peak, high): (Vector, Vector, Vector) =
        (corners.slice(s![..-2]), corners.slice(s![1..41]), corners.slice(s![2..]));
    let hertz: Matrix = engine.linspace(0.0, 8000.0, 257).insert_axis(Axis(1));
    let filters: Matrix =
        ((&hertz - &low) / (&peak - &low)).fmin((&high - &hertz) / (&high - &peak)).fmax(0.0);

    let bands: Matrix = engine.range(0.5, 40.0, 1.0).insert_axis(Axis(1));
    let cosines: Matrix =
        (bands * engine.range(0.0, 13.0, 1.0) * (PI / 40.0)).cos() * 0.05_f32.sqrt();
    (power.matmul(&filters) + 1e-6).ln().matmul(&cosines)
}

/// Gives the structural similarity of each image to a noisy copy, with a Gaussian window of 11 by 11 pixels.
pub fn ssim(images: &Cube, noise: &Cube) -> Vector {
    let bell: Vector = (-images.engine().range(-5.0_f32, 6.0, 1.0).powi(2) / 4.5).exp();
    let window: Vector = &bell / bell.sum();
    let blur: &dyn Fn(&Cube) -> Cube = &|a| {
        let blurred: Cube =
            a.correlate(Axis(1), &window, Edge::Reflect).correlate(Axis(2), &window, Edge::Reflect);
        blurred.slice(s![.., 5..-5, 5..-5])
    };
    let (x, y): (&Cube, &Cube) = (images, &(0.6 * images + 0.4 * noise));
    let (mean_x, mean_y): (Cube, Cube) = (blur(x), blur(y));
    let var_x: Cube = blur(&(x * x)) - mean_x.powi(2);
    let var_y: Cube = blur(&(y * y)) - mean_y.powi(2);
    let covariance: Cube = blur(&(x * y)) - &mean_x * &mean_y;
    let luminance: Cube =
        (2.0 * &mean_x * &mean_y + 1e-4) / (mean_x.powi(2) + mean_y.powi(2) + 1e-4);
    let structure: Cube = (2.0 * covariance + 9e-4) / (var_x + var_y + 9e-4);
    (luminance * structure).mean_axis([Axis(1), Axis(2)])
}

/// Finds the best generalised intersection over union for each predicted box, and for each true box.
pub fn box_overlaps(predicted: &Matrix, truth: &Matrix) -> (Vector, Vector) {
    let corners: fn(&Matrix) -> [Vector; 4] = |boxes| {
        let (x, y): (Vector, Vector) = (boxes.column(0), boxes.column(1));
        let (width, height): (Vector, Vector) =
            (0.02 + 0.2 * boxes.column(2), 0.02 + 0.2 * boxes.column(3));
        [&x - 0.5 * &width, &y - 0.5 * &height, x + 0.5 * width, y + 0.5 * height]
    };
    let [ax0, ay0, ax1, ay1]: [Matrix; 4] =
        corners(predicted).map(|side| side.insert_axis(Axis(1)));
    let [bx0, by0, bx1, by1]: [Vector; 4] = corners(truth);
    let shared: Matrix =
        (ax1.fmin(&bx1) - ax0.fmax(&bx0)).fmax(0.0) * (ay1.fmin(&by1) - ay0.fmax(&by0)).fmax(0.0);
    let union: Matrix = (&ax1 - &ax0) * (&ay1 - &ay0) + (&bx1 - &bx0) * (&by1 - &by0) - &shared;
    let hull: Matrix = (ax1.fmax(&bx1) - ax0.fmin(&bx0)) * (ay1.fmax(&by1) - ay0.fmin(&by0));
    let overlap: Matrix = shared / &union - (&hull - &union) / &hull;
    (overlap.max_axis(Axis(1)), overlap.max_axis(Axis(0)))
}

/// Gives the Muon optimiser's update, which five Newton-Schulz steps make nearly orthogonal, and its new momentum.
pub fn muon(gradient: &Matrix, momentum: &Matrix) -> Result<(Matrix, Matrix)> {
    let gradient: Matrix = 0.1 * (gradient - 0.477);
    let momentum: Matrix = 0.95 * (0.1 * (momentum - 0.477)) + &gradient;
    let nesterov: Matrix = gradient + 0.95 * &momentum;
    let mut x: Matrix = (&nesterov / (nesterov.powi(2).sum().sqrt() + 1e-7)).persist()?;
    for _ in 0..5 {
        let gram: Matrix = x.dot(x.t());
        let polynomial: Matrix = -4.775 * &gram + 2.0315 * gram.dot(&gram);
        x = (3.4445 * &x + polynomial.dot(&x)).persist()?;
    }
    Ok((x, momentum))
}

/// Takes four Lax-Friedrichs steps of the shallow-water equations on a periodic grid.
pub fn shallow_water(
    surface: &Matrix,
    east: &Matrix,
    north: &Matrix,
) -> Result<(Matrix, Matrix, Matrix)> {
    let advance: fn(&Matrix, &Matrix, &Matrix) -> Matrix = |q, f, g| {
        let around: Matrix =
            q.roll(Axis(1), 1) + q.roll(Axis(1), -1) + q.roll(Axis(0), 1) + q.roll(Axis(0), -1);
        let outflow: Matrix =
            f.roll(Axis(1), -1) - f.roll(Axis(1), 1) + g.roll(Axis(0), -1) - g.roll(Axis(0), 1);
        0.25 * around - 0.05 * outflow
    };
    let mut h: Matrix = 1.0 + 0.2 * surface;
    let mut hu: Matrix = &h * (east - 0.477);
    let mut hv: Matrix = &h * (north - 0.477);
    for _ in 0..4 {
        let pressure: Matrix = 0.5 * 9.81 * h.powi(2);
        let shear: Matrix = &hu * &hv / &h;
        let next_h: Matrix = advance(&h, &hu, &hv);
        let next_hu: Matrix = advance(&hu, &(hu.powi(2) / &h + &pressure), &shear);
        let next_hv: Matrix = advance(&hv, &shear, &(hv.powi(2) / &h + &pressure));
        (h, hu, hv) = surface.engine().persist((&next_h, &next_hu, &next_hv))?;
    }
    Ok((h, hu, hv))
}

/// Gives the area-weighted normal of each vertex of a triangle mesh, and the area of each face.
pub fn vertex_normals(vertices: &Matrix, faces: &Matrix) -> Result<(Matrix, Vector)> {
    let count: usize = vertices.nrows()?;
    let faces: Lazy<'static, i32, Ix2> = (faces * count as f32).cast::<i32>();
    let [a, b, c]: [Matrix; 3] =
        [0, 1, 2].map(|corner| vertices.select(Axis(0), faces.column(corner)));
    let normals: Matrix = (b - &a).cross(c - &a);
    let areas: Vector = 0.5 * normals.powi(2).sum_axis(Axis(1)).sqrt();
    let sums: Matrix = normals.scatter_add(faces.column(0), count)
        + normals.scatter_add(faces.column(1), count)
        + normals.scatter_add(faces.column(2), count);
    let lengths: Vector = sums.powi(2).sum_axis(Axis(1)).sqrt().fmax(1e-3);
    Ok((sums / lengths.insert_axis(Axis(1)), areas))
}

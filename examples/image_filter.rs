//! Finds the edges in a noisy picture: a blur, a Sobel filter, and a threshold that the picture sets.

use ndstream::ndarray::{Array2, s};
use ndstream::{Device, Edge, Engine, Expr, Result, Stencil};

const SIDE: usize = 1024;

fn main() -> Result<()> {
    let engine = Engine::new(&Device::best()?)?;
    let from_centre = |i: usize, j: usize| (i as f32 - 511.5).hypot(j as f32 - 511.5);
    let picture = Array2::from_shape_fn((SIDE, SIDE), |(i, j)| {
        fastrand::u8(..40) + if from_centre(i, j) < 300.0 { 200 } else { 0 }
    });

    let grey = engine.lazy(&picture).cast::<f32>();
    let blurred = engine.lazy_map(Stencil(&grey, Edge::Reflect), |u| {
        let square = (-2..=2).flat_map(|down| (-2..=2).map(move |right| u.at([down, right])));
        square.sum::<Expr<f32>>() / 25.0
    });
    let slope = engine.lazy_map(Stencil(&blurred, Edge::Nearest), |u| {
        let row = |down| u.at([down, -1]) + 2.0 * u.at([down, 0]) + u.at([down, 1]);
        let column = |right| u.at([-1, right]) + 2.0 * u.at([0, right]) + u.at([1, right]);
        (row(1) - row(-1)).hypot(column(1) - column(-1))
    });
    let is_edge = slope.gt(slope.mean() + 4.0 * slope.std(0.0));
    println!("{}", is_edge.explain()?);

    let is_edge = is_edge.eval()?;
    for rows in is_edge.slice(s![128..896, ..]).exact_chunks((32, SIDE)) {
        let cells = rows.exact_chunks((32, 16)).into_iter();
        println!(
            "{}",
            cells.map(|cell| if cell.iter().any(|&on| on) { '#' } else { ' ' }).collect::<String>()
        );
    }
    assert!(is_edge.iter().any(|&on| on));
    assert!(
        is_edge.indexed_iter().all(|((i, j), &on)| !on || (from_centre(i, j) - 300.0).abs() < 5.0)
    );
    Ok(())
}

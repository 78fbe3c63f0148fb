//! Programs that take many steps, each from the state that the last one left.

use super::{Cube, Matrix, Vector};
use ndarray::{Axis, NewAxis, s};
use ndstream::{Keep, Result};

const STEPS: usize = 10;

pub fn jacobi_1d(start: &Vector) -> Result<Vector> {
    let mut a: Vector = start.clone();
    for _ in 0..STEPS {
        let sum: Vector = a.slice(s![..-2]) + a.slice(s![1..-1]) + a.slice(s![2..]);
        a = a.with_slice(s![1..-1], 0.33333 * sum).persist()?;
    }
    Ok(a)
}

pub fn jacobi_2d(start: &Matrix) -> Result<Matrix> {
    let mut a: Matrix = start.clone();
    for _ in 0..STEPS {
        let sum: Matrix = a.slice(s![1..-1, 1..-1])
            + a.slice(s![1..-1, ..-2])
            + a.slice(s![1..-1, 2..])
            + a.slice(s![..-2, 1..-1])
            + a.slice(s![2.., 1..-1]);
        a = a.with_slice(s![1..-1, 1..-1], 0.2 * sum).persist()?;
    }
    Ok(a)
}

pub fn heat_3d(start: &Cube) -> Result<Cube> {
    let mut a: Cube = start.clone();
    for _ in 0..STEPS {
        let centre: Cube = a.slice(s![1..-1, 1..-1, 1..-1]);
        let neighbours: Cube = a.slice(s![..-2, 1..-1, 1..-1])
            + a.slice(s![2.., 1..-1, 1..-1])
            + a.slice(s![1..-1, ..-2, 1..-1])
            + a.slice(s![1..-1, 2.., 1..-1])
            + a.slice(s![1..-1, 1..-1, ..-2])
            + a.slice(s![1..-1, 1..-1, 2..]);
        let next: Cube = &centre + 0.125 * (neighbours - 6.0 * &centre);
        a = a.with_slice(s![1..-1, 1..-1, 1..-1], next).persist()?;
    }
    Ok(a)
}

/// Steps the electric field `ex` and `ey` and the magnetic field `hz` of a wave in a plane.
pub fn fdtd_2d(ex: &Matrix, ey: &Matrix, hz: &Matrix) -> Result<Matrix> {
    let (mut ex, mut ey, mut hz): (Matrix, Matrix, Matrix) = (ex.clone(), ey.clone(), hz.clone());
    for _ in 0..STEPS {
        ey = ey.with_slice(s![1.., ..], ey.slice(s![1.., ..]) - 0.5 * hz.diff(1, Axis(0)));
        ex = ex.with_slice(s![.., 1..], ex.slice(s![.., 1..]) - 0.5 * hz.diff(1, Axis(1)));
        let curl: Matrix =
            ex.slice(s![..-1, ..]).diff(1, Axis(1)) + ey.slice(s![.., ..-1]).diff(1, Axis(0));
        hz = hz.with_slice(s![..-1, ..-1], hz.slice(s![..-1, ..-1]) - 0.7 * curl);
        (ex, ey, hz) = hz.engine().persist((&ex, &ey, &hz))?;
    }
    Ok(hz)
}

/// Takes the first steps towards the shortest paths between all nodes of a graph.
pub fn floyd_warshall(distances: &Matrix) -> Result<Matrix> {
    let mut paths: Matrix = distances.clone();
    for node in 0..STEPS {
        let through_node: Matrix = paths.slice(s![.., node, NewAxis]) + paths.row(node);
        paths = paths.lt(&through_node).if_else(&paths, through_node).persist()?;
    }
    Ok(paths)
}

/// Moves bodies that attract each other, and gives their velocities.
pub fn nbody(positions: &Matrix, masses: &Vector) -> Result<Matrix> {
    let mut positions: Matrix = positions.clone();
    let mut velocities: Matrix = positions.engine().zeros(positions.raw_dim()?);
    for _ in 0..STEPS {
        let apart: Cube = &positions - positions.insert_axis(Axis(1));
        let squares: Cube = apart.powi(2).sum_axis(Keep(Axis(2))) + 0.01;
        let pull: Cube = masses.insert_axis(Axis(1)) / (&squares * squares.sqrt());
        velocities += 1e-4 * (apart * pull).sum_axis(Axis(1));
        positions += 1e-4 * &velocities;
        (positions, velocities) = masses.engine().persist((&positions, &velocities))?;
    }
    Ok(velocities)
}

/// Solves `(a / 1000 + diagonal + 1) x = b` by conjugate gradients: one product, and several small steps.
pub fn conjugate_gradients(a: &Matrix, diagonal: &Vector, b: &Vector) -> Result<Vector> {
    let (mut x, mut residual, mut direction): (Vector, Vector, Vector) =
        (b * 0.0, b.clone(), b.clone());
    for _ in 0..STEPS {
        let image: Vector = a.dot(&direction) * 0.001 + (diagonal + 1.0) * &direction;
        let square = residual.dot(&residual);
        let length = &square / direction.dot(&image);
        x += &length * &direction;
        residual -= length * image;
        direction = &residual + residual.dot(&residual) / square * direction;
        (x, residual, direction) = a.engine().persist((&x, &residual, &direction))?;
    }
    Ok(x)
}

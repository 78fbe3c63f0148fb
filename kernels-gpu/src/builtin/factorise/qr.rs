//! Householder's QR factorisation of a matrix that has at least as many rows as columns.
//!
//! For each column, a *reflection* makes its elements below the diagonal zero. The reflection is
//! `1 - weight * v * v^T`, where `v` is 1 on the diagonal, and below it the column times a `shrink`. So the
//! column can stay as it is, and stand for its reflection when Q is formed.

use super::team::{every, Cells, Matrix, Team};
use super::{scales_for, Method, Problem, Task, SHARED_ROOM};
use crate::cooperative::WARP_LANES;
#[cfg(target_os = "cuda")]
use cuda_std::GpuFloat;

/// The threads of a block, among which a taller matrix's work is shared.
const THREADS: usize = 256;
/// Each column has this many numbers in the fields of [`Columns`].
const NUMBERS_FOR_COLUMN: usize = 6;
/// In a column whose largest element was about 1, a sum of squares below this counts as zero. Smaller
/// squares would be subnormal, and have too few digits to give a reflection.
const NEGLIGIBLE: f64 = 1e-280;

/// The number of *groups* among which the rows are dealt, so that each thread has a group and a column.
#[inline(always)]
fn groups(rows: usize, columns: usize) -> usize {
    if rows <= WARP_LANES {
        1
    } else {
        THREADS.checked_div(columns).unwrap_or(1).max(1)
    }
}

#[inline(always)]
fn small_work_len(rows: usize, columns: usize) -> usize {
    Matrix::len(groups(rows, columns), columns) + NUMBERS_FOR_COLUMN * columns
}

#[inline(always)]
pub(super) fn most_shared_rows(columns: usize) -> usize {
    SHARED_ROOM.saturating_sub(small_work_len(usize::MAX, columns)) / Matrix::len(1, columns)
}

/// The numbers of the working copy, if that is too large for shared memory, and else 0.
#[inline(always)]
pub(super) fn spilled_len(Task { rows, columns, .. }: Task) -> usize {
    let len: usize = Matrix::len(rows, columns);
    if len + small_work_len(rows, columns) > SHARED_ROOM {
        len
    } else {
        0
    }
}

#[inline(always)]
pub(super) fn work_len(task: Task) -> usize {
    small_work_len(task.rows, task.columns) + Matrix::len(task.rows, task.columns)
        - spilled_len(task)
}

/// One number of each kind for each column.
#[derive(Clone, Copy)]
struct Columns {
    /// The power of two by which the column is multiplied at the start, and the one that undoes that.
    scales: Cells,
    scales_back: Cells,
    diagonal: Cells,
    weights: Cells,
    shrinks: Cells,
    /// How often the current reflection subtracts its own column from this one.
    multiples: Cells,
}

#[derive(Clone, Copy)]
struct Factorisation<T> {
    team: T,
    a: Matrix,
    rows: usize,
    n: usize,
    groups: usize,
    /// For each group and each column, what that group's rows add to a result.
    partial: Matrix,
    columns: Columns,
}

/// Does the work of `Method::R` and of `Method::Q`.
#[inline(always)]
pub(super) fn qr(team: impl Team, task: Task, problem: Problem<'_>) {
    let (rows, n, groups): (usize, usize, usize) =
        (task.rows, task.columns, groups(task.rows, task.columns));
    let (mut work, [result, mut spare]): (Cells, [Cells; 2]) = (problem.work, problem.results);
    let columns: Columns = Columns {
        scales: work.take(n),
        scales_back: work.take(n),
        diagonal: work.take(n),
        weights: work.take(n),
        shrinks: work.take(n),
        multiples: work.take(n),
    };
    let partial: Matrix = work.take_matrix(groups, n);
    let a: Matrix =
        if spilled_len(task) > 0 { spare.take_matrix(rows, n) } else { work.take_matrix(rows, n) };
    let factorisation: Factorisation<_> =
        Factorisation { team, a, rows, n, groups, partial, columns };

    factorisation.load_scaled(problem.matrix);
    (0..n).for_each(|j: usize| factorisation.reflect(j));
    // A row of R and its column of Q can change their signs together.
    let sign = |j: usize| if columns.diagonal.get(j) < 0.0 { -1.0 } else { 1.0 };
    if task.method == Method::Q {
        (0..n).rev().for_each(|j: usize| factorisation.form_q(j));
        return team.each_element(rows, n, |i: usize, j: usize| {
            result.set(i * n + j, sign(j) * a.get(i, j))
        });
    }
    team.each_element(n, n, |i: usize, j: usize| {
        let element: f64 = if i == j { columns.diagonal.get(j) } else { a.get(i, j) };
        result.set(
            i * n + j,
            if i <= j { sign(i) * element * columns.scales_back.get(j) } else { 0.0 },
        );
    });
}

impl<T: Team> Factorisation<T> {
    /// Copies the matrix, with each column scaled so that its squares neither overflow nor vanish.
    #[inline(always)]
    fn load_scaled(self, matrix: &[f64]) {
        let Self { team, a, rows, n, groups, partial, columns } = self;
        team.each_element(rows, n, |i: usize, j: usize| a.set(i, j, matrix[i * n + j]));
        team.each_element(groups, n, |group: usize, j: usize| {
            let mut largest: f64 = 0.0;
            every(groups, group, rows, |i: usize| largest = largest.max(a.get(i, j).abs()));
            partial.set(group, j, largest);
        });
        team.each(n, |j: usize| {
            let largest: f64 = (0..groups)
                .fold(0.0, |largest: f64, group: usize| largest.max(partial.get(group, j)));
            let [scale, back]: [f64; 2] = scales_for(largest);
            columns.scales.set(j, scale);
            columns.scales_back.set(j, back);
        });
        team.each_element(groups, n, |group: usize, j: usize| {
            every(groups, group, rows, |i: usize| a.set(i, j, a.get(i, j) * columns.scales.get(j)));
        });
    }

    /// Finds the dot products, below the row `j`, of the column `j` with itself and with each later one.
    #[inline(always)]
    fn find_dot_products(self, j: usize) {
        self.team.each_element(self.groups, self.n - j, |group: usize, later: usize| {
            let mut sum: f64 = 0.0;
            every(self.groups, j + 1 + group, self.rows, |i: usize| {
                sum = self.a.get(i, j).mul_add(self.a.get(i, j + later), sum)
            });
            self.partial.set(group, j + later, sum);
        });
    }

    #[inline(always)]
    fn dot_product(self, column: usize) -> f64 {
        (0..self.groups).fold(0.0, |sum: f64, group: usize| sum + self.partial.get(group, column))
    }

    /// Subtracts the multiples of the column `j` from the later columns, below the row `j`.
    #[inline(always)]
    fn subtract_multiples(self, j: usize) {
        self.team.each_element(self.groups, self.n - j - 1, |group: usize, later: usize| {
            let column: usize = j + 1 + later;
            let multiple: f64 = self.columns.multiples.get(column);
            every(self.groups, j + 1 + group, self.rows, |i: usize| {
                self.a.subtract_product(i, column, multiple, self.a.get(i, j))
            });
        });
    }

    /// Finds the reflection for the column `j`, and applies it to the later columns.
    #[inline(always)]
    fn reflect(self, j: usize) {
        let Self { team, a, n, columns, .. } = self;
        self.find_dot_products(j);
        // Each item works out the same reflection, which saves a step.
        team.each(n - j, |later: usize| {
            let (column, top, below): (usize, f64, f64) =
                (j + later, a.get(j, j), self.dot_product(j));
            // The diagonal gets the sign that is opposite to `top`'s, so that their difference does not cancel.
            let diagonal: f64 = -top.mul_add(top, below).sqrt().copysign(top);
            let [diagonal, weight, shrink]: [f64; 3] = if below < NEGLIGIBLE {
                [top, 0.0, 0.0]
            } else {
                [diagonal, (diagonal - top) / diagonal, 1.0 / (top - diagonal)]
            };
            if later == 0 {
                columns.diagonal.set(j, diagonal);
                columns.weights.set(j, weight);
                columns.shrinks.set(j, shrink);
            } else {
                let change: f64 =
                    weight * shrink.mul_add(self.dot_product(column), a.get(j, column));
                a.set(j, column, a.get(j, column) - change);
                columns.multiples.set(column, change * shrink);
            }
        });
        self.subtract_multiples(j);
    }

    /// Applies the reflection `j` to the later columns of Q, which are zero down to the row `j`. Then it
    /// replaces the column `j` by Q's.
    #[inline(always)]
    fn form_q(self, j: usize) {
        let Self { team, a, rows, n, columns, .. } = self;
        self.find_dot_products(j);
        team.each(n - j - 1, |later: usize| {
            let (column, shrink): (usize, f64) = (j + 1 + later, columns.shrinks.get(j));
            let change: f64 = columns.weights.get(j) * (shrink * self.dot_product(column));
            a.set(j, column, -change);
            columns.multiples.set(column, change * shrink);
        });
        self.subtract_multiples(j);
        team.each(rows - j, |below: usize| {
            let (i, weight): (usize, f64) = (j + below, columns.weights.get(j));
            a.set(
                i,
                j,
                if below == 0 {
                    1.0 - weight
                } else {
                    -weight * (columns.shrinks.get(j) * a.get(i, j))
                },
            );
        });
    }
}

//! Linear algebra on lazy arrays, whose last two axes are those of their matrices.
//!
//! A matrix that has no such factorisation makes the evaluation fail with
//! [`Error::BadMatrix`](crate::Error::BadMatrix). docs/operations.md says where each function runs.

use super::array::{IntoLazy, Lazy};
use crate::api::untyped::array::DynLazy;
use crate::api::untyped::axes::Axes;
use crate::expr::Numeric;
use crate::{Error, Float, LeastSquares, MatrixNorm, Svd};
use ndarray::{DimMax, Dimension, Ix0, Ix1, Ix2};

/// The axes of a vector for each matrix of `D`, and of a number for each.
type Vectors<D> = <D as Dimension>::Smaller;
type Numbers<D> = Vectors<Vectors<D>>;

/// What `lstsq` gives for right-hand sides with the axes `E`.
type Fit<'a, T, E> =
    LeastSquares<Lazy<'a, T, E>, Lazy<'a, T, Vectors<E>>, Lazy<'a, i64, Ix0>, Lazy<'a, T, Ix1>>;

impl<'a, T: Float, D: Dimension> Lazy<'a, T, D> {
    /// The lower triangle `l` for which `l.dot(l.t())` is the matrix. Only the matrix's lower triangle is read.
    pub fn cholesky(&self) -> Self {
        Lazy::typed(self.untyped.cholesky())
    }

    /// The `x` for which the matrix times `x` is `right_sides`, which are the columns of matrices. The stacks broadcast.
    ///
    /// ```
    /// use ndstream::{Device, Engine, ndarray::array};
    ///
    /// let a = Engine::new(&Device::best()?)?.lazy_owned(array![[0.0, 2.0], [4.0, 1.0]]);
    /// assert_eq!(a.solve(array![[6.0], [7.0]]).eval()?, array![[1.0], [3.0]]);
    /// assert_eq!(a.solve_vector(array![6.0, 7.0]).eval()?, array![1.0, 3.0]);
    /// assert_eq!(a.det().eval_scalar()?, -8.0);
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn solve<B: IntoLazy<'a, T>>(
        &self,
        right_sides: B,
    ) -> Lazy<'a, T, <D as DimMax<B::Axes>>::Output>
    where
        D: DimMax<B::Axes>,
    {
        let right_sides: DynLazy<'a> = self.operand(right_sides);
        Lazy::typed(self.untyped.compose(|_, _| match right_sides.ndim()? {
            2.. => Ok(self.untyped.solve(&right_sides)),
            _ => Err(Error::operand(
                "`solve` takes matrices as its right-hand sides; use `solve_vector`",
            )),
        }))
    }

    /// [`solve`](Self::solve) for one vector, which is the right-hand side of each matrix.
    pub fn solve_vector(
        &self,
        right_side: impl IntoLazy<'a, T, Axes = Ix1>,
    ) -> Lazy<'a, T, Vectors<D>> {
        Lazy::typed(self.untyped.solve(&self.operand(right_side)))
    }

    /// The inverse of each matrix.
    pub fn inv(&self) -> Self {
        Lazy::typed(self.untyped.inv())
    }

    /// The determinant of each matrix.
    pub fn det(&self) -> Lazy<'a, T, Numbers<D>> {
        Lazy::typed(self.untyped.det())
    }

    /// The sign of each determinant, and the logarithm of its magnitude, which does not overflow.
    pub fn slogdet(&self) -> (Lazy<'a, T, Numbers<D>>, Lazy<'a, T, Numbers<D>>) {
        let (sign, logarithm): (DynLazy<'a>, DynLazy<'a>) = self.untyped.slogdet();
        (Lazy::typed(sign), Lazy::typed(logarithm))
    }

    /// The eigenvalues of each symmetric matrix in ascending order, and its eigenvectors as columns. Only the
    /// lower triangle is read.
    pub fn eigh(&self) -> (Lazy<'a, T, Vectors<D>>, Self) {
        let (values, vectors): (DynLazy<'a>, DynLazy<'a>) = self.untyped.eigh();
        (Lazy::typed(values), Lazy::typed(vectors))
    }

    /// The eigenvalues of [`eigh`](Self::eigh) alone.
    pub fn eigvalsh(&self) -> Lazy<'a, T, Vectors<D>> {
        Lazy::typed(self.untyped.eigvalsh())
    }

    /// Q, with as many orthonormal columns as the matrix's shorter side has, and the upper triangle R. No element
    /// of R's diagonal is negative.
    pub fn qr(&self) -> (Self, Self) {
        let (q, r): (DynLazy<'a>, DynLazy<'a>) = self.untyped.qr();
        (Lazy::typed(q), Lazy::typed(r))
    }

    /// [`qr`](Self::qr) with a square Q.
    pub fn qr_complete(&self) -> (Self, Self) {
        let (q, r): (DynLazy<'a>, DynLazy<'a>) = self.untyped.qr_complete();
        (Lazy::typed(q), Lazy::typed(r))
    }

    /// The singular value decomposition, with as many vectors as the matrix's shorter side has.
    pub fn svd(&self) -> Svd<Self, Lazy<'a, T, Vectors<D>>> {
        let Svd { u, s, vt } = self.untyped.svd();
        Svd { u: Lazy::typed(u), s: Lazy::typed(s), vt: Lazy::typed(vt) }
    }

    /// [`svd`](Self::svd) with square matrices of vectors, which NumPy calls `full_matrices`.
    pub fn svd_full(&self) -> Svd<Self, Lazy<'a, T, Vectors<D>>> {
        let Svd { u, s, vt } = self.untyped.svd_full();
        Svd { u: Lazy::typed(u), s: Lazy::typed(s), vt: Lazy::typed(vt) }
    }

    /// The singular values alone, in descending order.
    pub fn svdvals(&self) -> Lazy<'a, T, Vectors<D>> {
        Lazy::typed(self.untyped.svdvals())
    }

    /// How many singular values are above `tolerance` times the largest. By default, that share is the type's
    /// epsilon times the matrix's longer side.
    pub fn matrix_rank(&self, tolerance: Option<f64>) -> Lazy<'a, i64, Numbers<D>> {
        Lazy::typed(self.untyped.matrix_rank(tolerance))
    }

    /// The pseudo-inverse, which leaves out the singular values that [`matrix_rank`](Self::matrix_rank) does.
    pub fn pinv(&self, tolerance: Option<f64>) -> Self {
        Lazy::typed(self.untyped.pinv(tolerance))
    }

    /// Each square matrix multiplied by itself, or for a negative `exponent` its inverse.
    pub fn matrix_power(&self, exponent: i64) -> Self {
        Lazy::typed(self.untyped.matrix_power(exponent))
    }

    /// A norm of each matrix.
    pub fn matrix_norm(&self, norm: MatrixNorm) -> Lazy<'a, T, Numbers<D>> {
        Lazy::typed(self.untyped.matrix_norm(norm))
    }

    /// The sum of the magnitudes to the power `order`, to the power `1 / order`, over some [`Axes`]. An order of 0
    /// counts the elements that are not 0, and an infinite one gives the largest or the smallest magnitude.
    pub fn vector_norm<A: Axes<D>>(&self, axes: A, order: f64) -> Lazy<'a, T, A::Left> {
        Lazy::typed(self.untyped.norm_along(&axes.along(), order))
    }
}

impl<'a, T: Float> Lazy<'a, T, Ix2> {
    /// The least-squares fit of this matrix's columns to a vector, or to each column of a matrix. It leaves out the
    /// singular values that [`matrix_rank`](Self::matrix_rank) does. A tall matrix is read once.
    pub fn lstsq<B: IntoLazy<'a, T>>(
        &self,
        right_sides: B,
        tolerance: Option<f64>,
    ) -> Fit<'a, T, B::Axes> {
        let LeastSquares { solution, residuals, rank, singular_values } =
            self.untyped.lstsq(&self.operand(right_sides), tolerance);
        LeastSquares {
            solution: Lazy::typed(solution),
            residuals: Lazy::typed(residuals),
            rank: Lazy::typed(rank),
            singular_values: Lazy::typed(singular_values),
        }
    }
}

impl<'a, T: Numeric, D: Dimension> Lazy<'a, T, D> {
    /// Each matrix transposed.
    pub fn matrix_transpose(&self) -> Self {
        Lazy::typed(self.untyped.matrix_transpose())
    }

    /// The sum of each matrix's diagonal at `offset`, in the type of [`sum`](Self::sum).
    pub fn trace(&self, offset: isize) -> Lazy<'a, T::Total, Numbers<D>> {
        Lazy::typed(self.untyped.trace(offset))
    }

    /// The cross products of the vectors of three elements along the last axis. Any other axes broadcast.
    pub fn cross<B: IntoLazy<'a, T>>(&self, other: B) -> Lazy<'a, T, <D as DimMax<B::Axes>>::Output>
    where
        D: DimMax<B::Axes>,
    {
        Lazy::typed(self.untyped.cross(&self.operand(other)))
    }
}

//! Checks the built-in jobs: the kernels and the ways to move arrays that no generated program uses.
//!
//! The arrays hold small integers, whose sums are exact in any order. So every result must have just
//! the bits that the CPU device gives.

#![allow(clippy::reversed_empty_ranges, reason = "in `s!`, a negative end counts from the back")]

use super::checker::Checker;
use crate::half::{bf16, f16};
use crate::traits::{Numeric, Scalar};
use crate::{
    Complex, DeviceArray, Edge, Engine, Expr, FftAxes, Keep, Lazy, Lookup, Neighbours, PinnedArray,
    Result, Stencil, Table, while_loop,
};
use fastrand::Rng;
use ndarray::{Array2, ArrayD, Axis, Dimension, Ix1, Ix2, Ix3, s};

/// These shapes give tiles with borders, lanes that are folded in parts, and rows that are not
/// aligned alike.
const SHAPES: [(usize, usize); 3] = [(1030, 1028), (3, 400_001), (4099, 33)];

/// The number of matrices in a stack.
const SMALL_MATRICES: usize = 50;

type BuiltinJob = fn(&Engine, &Array2<f32>) -> Result<ArrayD<f64>>;

pub(super) const JOBS: [(&str, BuiltinJob); 31] = [
    ("add", |engine, x| {
        let mut sum: Array2<f32> = x.clone();
        engine.add(&mut sum, x.slice(s![..;-1, ..]), 3)?;
        Ok(widened(&sum))
    }),
    ("add of bytes", |engine, x| {
        let mut sum: Array2<u8> = x.mapv(|x| x as u8);
        engine.add(&mut sum, &x.row(0).mapv(|x| x as u8), 100)?;
        Ok(widened(&sum))
    }),
    ("process of a transposed array", |engine, x| {
        Ok(widened(&engine.process(x.t(), 0.3, -1.7)?))
    }),
    ("process of pinned memory", |engine, x| {
        let pinned: PinnedArray<f32, Ix2> = PinnedArray::from_array(engine.device(), x)?;
        Ok(widened(&engine.process(pinned.view(), 0.3, -1.7)?))
    }),
    ("copy of a strided view", |engine, x| {
        on_device(engine, x, |x| x.slice(s![..;-2, 1..;3]).t().cast::<i16>())
    }),
    ("shifted slices", |engine, x| {
        on_device(engine, x, |x| {
            let corners = x.slice(s![..-2, ..-2]) - x.slice(s![2.., 2..]) * x.slice(s![2.., 1..-1]);
            x.with_slice(
                s![1..-1, 1..-1],
                corners + x.slice(s![1..-1, 1..-1]) * x.slice(s![1..-1, 2..]),
            )
        })
    }),
    ("transposition", |engine, x| on_device(engine, x, |x| x.t().flatten())),
    ("replayed loop", |engine, x| {
        let mut state: Lazy<'static, f32, Ix2> = engine.lazy(x).persist()?;
        for step in 0..4 {
            state = ((&state - state.max_axis(Axis(0))) % (5 + step) as f32).persist()?;
        }
        Ok(widened(&state.eval()?))
    }),
    ("stencil that repeats the edge", |engine, x| stencil(engine, x, Edge::Nearest)),
    ("stencil that reflects", |engine, x| stencil(engine, x, Edge::Reflect)),
    ("stencil that wraps", |engine, x| stencil(engine, x, Edge::Wrap)),
    ("stencil with a constant", |engine, x| stencil(engine, x, Edge::Constant(9.0))),
    ("filter that reaches far along the rows", |engine, x| {
        let filtered = engine.lazy(x).correlate(Axis(1), x.slice(s![0, ..14]), Edge::Reflect);
        Ok(widened(&filtered.correlate(Axis(1), x.slice(s![1, ..11]), Edge::Constant(3.0)).eval()?))
    }),
    ("table of each type", |engine, x| {
        macro_rules! sum_of_tables {
            ($($type:ty),*) => { engine.zeros::<f64, _>(x.dim()) $(+ looked_up::<$type>(engine, x))* };
        }
        let sum: Lazy<'_, f64, Ix2> = sum_of_tables!(
            bool,
            i8,
            i16,
            i32,
            i64,
            u8,
            u16,
            u32,
            u64,
            f16,
            bf16,
            f32,
            f64,
            Complex<f32>,
            Complex<f64>
        );
        Ok(sum.eval()?.into_dyn())
    }),
    ("Mandelbrot loop", |engine, x| Ok(widened(&engine.map((x, x.row(1)), escape_time)?))),
    ("nested loop over a stencil and a table", |engine, x| {
        let inputs = (Stencil(x, Edge::Wrap), Table(x.slice(s![0, ..9])));
        Ok(widened(&engine.map(inputs, |u: Neighbours<f32>, table: Lookup<f32>| {
            // Each inner loop stops just before its index would leave the table.
            let sum_from = |first: Expr<f32>| {
                let start: (Expr<i64>, Expr<f32>) = ((first + 4.0).cast(), u.at([1, -1]));
                while_loop(
                    start,
                    9,
                    |(k, _)| k.lt(table.len()),
                    |(k, sum)| (k + 1, sum + table.at(k)),
                )
                .0
                .1
            };
            let start: [Expr<f32>; 2] = [u.centre(), u.at([0, 1])];
            let ([a, b], steps) = while_loop(
                start,
                3,
                |[a, _]| sum_from(a).gt(-2.0),
                |[a, b]| [b, sum_from(a) % 5.0],
            );
            a + 10.0 * b + 100.0 * steps.cast::<f32>()
        })?))
    }),
    ("folds of a loop", |engine, x| {
        on_device(engine, x, |x| {
            let steps: Lazy<'_, u32, Ix2> = x.mapv(|x: Expr<f32>| escape_time(x, x - 1.0));
            steps.cumsum(Axis(1))
                + steps.sum_axis(Keep(Axis(0)))
                + steps.max_axis(Keep(Axis(1))).cast::<u64>()
        })
    }),
    ("columns by index", |engine, x| {
        on_device(engine, x, |x| x.select(Axis(1), (x.index_axis(Axis(0), 0) + 4.0).cast::<i32>()))
    }),
    ("picked rows", |engine, x| {
        on_device(engine, x, |x| {
            let rows: Lazy<'_, i32, Ix1> = (x.index_axis(Axis(1), 0) + 4.0).cast::<i32>() % 3;
            let wide: Lazy<'_, f64, Ix2> = x.cast();
            let (narrow, wide) = (x.select(Axis(0), &rows), wide.select(Axis(0), &rows));
            (&narrow * x).sum_axis(Keep(Axis(1))).cast::<f64>() + narrow.cast::<f64>() + wide
        })
    }),
    ("random numbers", |engine, x| Ok(widened(&engine.uniform::<f32, _>(x.dim(), 7).eval()?))),
    ("matrix product", |engine, x| {
        on_device(engine, x, |x| x.slice(s![..;3, ..]).dot(x.slice(s![..;5, ..]).t()))
    }),
    ("matrix product in f64", |engine, x| {
        on_device(engine, x, |x| {
            x.cast::<f64>().slice(s![.., ..32]).t().dot(x.cast::<f64>().slice(s![.., 1..20]))
        })
    }),
    ("products on tensor cores", |engine, x| {
        on_device(engine, x, |x| {
            let square: Lazy<'_, f32, Ix2> = x.flatten().slice(s![..200 * 200]).reshape((200, 200));
            macro_rules! sum_of_products {
                ($($type:ty),*) => { square.cast::<f64>() $(+ products::<$type>(&square))* };
            }
            sum_of_products!(f16, bf16, f32, f64)
        })
    }),
    ("layer with a bias", |engine, x| {
        on_device(engine, x, |x| {
            let (inputs, weights) = (x.slice(s![.., ..32]), x.slice(s![..;5, 1..33]));
            (inputs.abs().dot(weights.t()) + weights.column(0)).mapv(|x: Expr<f32>| x.max(0.0))
        })
    }),
    ("folds of a product's rows", |engine, x| {
        on_device(engine, x, |x| {
            let points: Lazy<'_, f32, Ix2> = x.flatten().slice(s![..300 * 64]).reshape((300, 64));
            let products = || points.dot(points.t());
            let ((least, places), of_doubles) = (
                products().smallest(Axis(1), 5),
                points.cast::<f64>().dot(points.t().cast::<f64>()),
            );
            let sums: Lazy<'_, f64, Ix2> = of_doubles.abs().sum_axis(Keep(Axis(1)));
            least.cast::<f64>()
                + (1000 * places + products().argmax_axis(Keep(Axis(1)))).cast::<f64>()
                + sums
        })
    }),
    ("stack of integer products", |engine, x| {
        on_device(engine, x, |x| {
            let stack: Lazy<'_, i32, Ix3> = small_matrices(x, 40).cast();
            stack.matmul(stack.matrix_transpose())
        })
    }),
    // The next two round, but their true results are integers.
    ("transforms there and back", |engine, x| {
        on_device(engine, x, |x| {
            let [long, short] =
                [1680, 128].map(|len: usize| FftAxes::from(Axis(1)).lengths(&[len]));
            let rows: Lazy<'_, f32, Ix2> =
                x.slice(s![..3, ..]).rfft(long.clone()).irfft(long).round();
            let wide: Lazy<'_, Complex<f64>, Ix2> = rows.cast::<Complex<f64>>().fft(short.clone());
            wide.ifft(short).re().round()
        })
    }),
    ("factorisations", |engine, x| {
        on_device(engine, x, |x| {
            let a: Lazy<'_, f64, Ix3> = small_matrices(x, 12).cast::<f64>();
            let positive: Lazy<'_, f64, Ix3> = a.matmul(a.matrix_transpose()) + engine.eye(12);
            let (l, (values, vectors)) = (positive.cholesky(), positive.eigh());
            let (q, r) = a.reshape((SMALL_MATRICES * 12, 12)).qr();
            let rebuilt: [Lazy<'_, f64, Ix3>; 4] = [
                positive.solve(positive.matmul(&a)),
                l.matmul(l.matrix_transpose()),
                (&vectors * values.insert_axis(Axis(1))).matmul(vectors.matrix_transpose()),
                q.dot(r).reshape((SMALL_MATRICES, 12, 12)),
            ];
            rebuilt.iter().fold(a.clone(), |sum, matrices| 1000.0 * sum + matrices.round())
        })
    }),
    ("centred rows and columns", |engine, x| {
        on_device(engine, x, |x| x - x.max_axis(Keep(Axis(1))) + x.sum_axis(Keep(Axis(0))))
    }),
    ("running sums", |engine, x| {
        let x: Lazy<'_, f32, Ix2> = engine.lazy(x);
        Ok(widened(&(x.cumsum(Axis(0)) + x.cumsum(Axis(1)) + x.sum()).eval()?))
    }),
    ("counts", |engine, x| {
        on_device(engine, x, |x| {
            let labels: Lazy<'_, u8, Ix2> = (x + 4.0).cast::<u8>();
            labels.bincount(9) + labels.bincount(100_000).slice(s![..9]) + x.argmax()
        })
    }),
];

/// A stack of the first elements of `x`, as square matrices with this `side`.
fn small_matrices<'a>(x: &Lazy<'a, f32, Ix2>, side: usize) -> Lazy<'a, f32, Ix3> {
    x.flatten().slice(s![..SMALL_MATRICES * side * side]).reshape((SMALL_MATRICES, side, side))
}

/// The sum of two products of a matrix of `T` with itself, in which each factor has both orders in memory.
fn products<'a, T: Numeric>(square: &Lazy<'a, f32, Ix2>) -> Lazy<'a, f64, Ix2> {
    let square: Lazy<'a, T, Ix2> = square.cast();
    square.dot(&square).cast::<f64>() + square.t().dot(square.t()).cast::<f64>()
}

/// The steps that a point of the Mandelbrot set's plane takes to escape, up to a limit.
fn escape_time(x: Expr<f32>, y: Expr<f32>) -> Expr<u32> {
    let c: Expr<Complex<f32>> = Expr::<Complex<f32>>::from_parts(0.3 * x, 0.3 * y);
    while_loop(c, 20, |z| z.norm_sqr().le(4.0), |z| z * z + c).1
}

fn widened<T: Copy + Into<f64>, D: Dimension>(array: &ndarray::Array<T, D>) -> ArrayD<f64> {
    array.mapv(T::into).into_dyn()
}

/// Evaluates `algorithm` of a copy of `x` on the device.
fn on_device<T: Scalar, D: Dimension>(
    engine: &Engine,
    x: &Array2<f32>,
    algorithm: impl for<'a> FnOnce(&Lazy<'a, f32, Ix2>) -> Lazy<'a, T, D>,
) -> Result<ArrayD<f64>> {
    let x: DeviceArray<f32, Ix2> = DeviceArray::from_array(engine.device(), x)?;
    Ok(algorithm(&engine.lazy(&x)).cast::<f64>().eval_on_device()?.to_array()?.into_dyn())
}

/// Each element of `x` picks from its second row, as a table of `T`.
fn looked_up<'a, T: Scalar>(engine: &Engine, x: &'a Array2<f32>) -> Lazy<'a, f64, Ix2> {
    let (x, row): (Lazy<'a, f32, Ix2>, Lazy<'a, T, Ix1>) =
        (engine.lazy(x), engine.lazy(x.row(1)).cast());
    engine.lazy_map((&x, Table(&row)), |x, row| row.at((x + 4.0).cast::<u8>()).cast::<f64>())
}

/// Runs a stencil from the host and on the device, whose kernels differ.
fn stencil(engine: &Engine, x: &Array2<f32>, edge: Edge<f32>) -> Result<ArrayD<f64>> {
    let weighted = |u: Neighbours<f32>| u.at([-1, 0]) + 2.0 * u.at([0, 1]) - u.at([2, -2]);
    let resident: DeviceArray<f32, Ix2> = DeviceArray::from_array(engine.device(), x)?;
    let on_device: Array2<f32> = engine.map(Stencil(&resident, edge), weighted)?.to_array()?;
    Ok(widened(&(engine.map(Stencil(x, edge), weighted)? * 100.0 + on_device)))
}

pub(super) fn check_job(
    checker: &mut Checker,
    (name, job): (&str, BuiltinJob),
    rng: &mut Rng,
) -> Result<()> {
    for shape in SHAPES {
        let x: Array2<f32> = Array2::from_shape_simple_fn(shape, || rng.i8(-4..=4).into());
        let [found, expected]: [Vec<f64>; 2] =
            [job(&checker.tested, &x)?, job(&checker.reference, &x)?]
                .map(|all| all.iter().copied().collect());
        checker.compare(
            expected.len(),
            |index| found[index] == expected[index],
            |index: usize| {
                format!(
                    "the {name} of shape {shape:?} gives {} and not {}, at {index}",
                    found[index], expected[index]
                )
            },
        );
    }
    Ok(())
}

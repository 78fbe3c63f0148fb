//! Products of vectors and matrices, of any type.

use super::reduce::{Along, Lanes, Nan};
use super::tiny_axes::{LEAST_ELEMENTS, at_step};
use crate::chunking::Settings;
use crate::expr::DynExpr;
use crate::graph::{IndexMap, NodeKind, PerAxis, Value, apply_formula, check_shape, common_shape};
use crate::ops::{MOST_STACK_AXES, matrix_product};
use crate::runtime::memory::layout::row_major_strides;
use crate::{Error, Result};
use ndstream_kernels::builtin::pieces::{Type, table};

/// Results of up to this many elements are sums of products. They would fill little of a tile.
const TINY_RESULT: usize = 256;

/// With an inner length up to this, as the coordinates of points have, a product is elementwise work, which fuses with all else.
const TINY_INNER: usize = 4;

/// What a function must know of the engine to cut its work into parts.
#[derive(Clone, Copy)]
pub(crate) struct Room<'a> {
    pub settings: &'a Settings,
    /// The bytes that one step may take on the device.
    pub bytes: usize,
    /// The compute capability for which kernels are chosen on the engine's first device, if that is a GPU.
    pub capability: Option<(u32, u32)>,
    /// Whether the process is a rank of a cluster. The ranks must build the same graph, though their devices may differ.
    pub is_in_cluster: bool,
}

impl Room<'_> {
    /// Whether a function may take a way that suits only a GPU.
    pub fn suits_gpu(self) -> bool {
        self.capability.is_some() && !self.is_in_cluster
    }
}

/// The real type in which elements of `dtype` are multiplied and added.
fn computed_in(dtype: Type) -> Type {
    match dtype {
        Type::F16 | Type::Bf16 | Type::F32 | Type::Complex32 => Type::F32,
        Type::F64 | Type::Complex64 => Type::F64,
        _ => Type::I64,
    }
}

fn is_complex(dtype: Type) -> bool {
    matches!(dtype, Type::Complex32 | Type::Complex64)
}

impl Value {
    /// ndarray's `dot`, for any pair of vectors and matrices of one type.
    pub(crate) fn dot(&self, other: &Self, room: Room<'_>) -> Result<Self> {
        let (left, right): (&[usize], &[usize]) = (self.shape(), other.shape());
        let is_vector_or_matrix = |shape: &[usize]| (1..=2).contains(&shape.len());
        if !is_vector_or_matrix(left) || !is_vector_or_matrix(right) || left.last() != right.first()
        {
            let rule: &str = "`dot` needs vectors or matrices, and the last length of the first as the first of the second";
            return Err(Error::shapes(left, right, rule));
        }
        // The domain has the axes of the result, and then the inner axis.
        let (rows, columns): (&[usize], &[usize]) = (&left[..left.len() - 1], &right[1..]);
        let domain: Vec<usize> = [rows, columns, &right[..1]].concat();
        check_shape(&domain)?;
        match (rows, columns) {
            ([_], [_]) => self.matmul(other, room),
            ([], [_]) => sum_of_products(&self.stretched(&domain), &other.moved(0, 1)?, room),
            _ => sum_of_products(self, &other.stretched(&domain), room),
        }
    }

    /// The products of matrices of one type, which are the last two axes. Both values must have as many axes, and
    /// the inner lengths must agree. The other axes broadcast.
    pub(crate) fn matmul(&self, other: &Self, room: Room<'_>) -> Result<Self> {
        let (rank, dtype): (usize, Type) = (self.shape().len() - 2, self.dtype());
        let rule: &str =
            "`matmul` needs stacks whose lengths are equal or 1, counted from the last axis";
        let stack: PerAxis<usize> =
            common_shape([&self.shape()[..rank], &other.shape()[..rank]].into_iter(), rule)?;
        let [rows, inner, columns]: [usize; 3] =
            [self.shape()[rank], self.shape()[rank + 1], other.shape()[rank + 1]];
        let domain: Vec<usize> = [&stack[..], &[rows, columns, inner]].concat();
        check_shape(&domain)?;

        let count: usize = stack.iter().product();
        let is_large: bool = domain.iter().product::<usize>() >= LEAST_ELEMENTS
            && self.is_all_here()
            && other.is_all_here();
        // With a vector, each element of the matrix is used once. The memory then sets the speed, and a sum
        // of products is as fast as any kernel.
        let has_vector: bool = rows.min(inner).min(columns) <= 1;
        // The CPU device's own kernel has small tiles, which suit a single tiny result.
        let has_tiny_results: bool =
            rows * columns <= TINY_RESULT && (count > 1 || (is_large && room.suits_gpu()));
        let has_tiny_sums: bool =
            is_large && inner <= TINY_INNER && !(has_vector || has_tiny_results);
        if count == 0 || has_vector || has_tiny_sums || has_tiny_results {
            let left: Self = self.with_axis(rank + 1)?.stretched(&domain);
            let right: Self = other.moved(rank, rank + 1)?.with_axis(rank)?.stretched(&domain);
            return match has_tiny_sums {
                true => products_in_steps(&left, &right),
                false => sum_of_products(&left, &right, room),
            };
        }
        let product: Self = if is_complex(dtype) {
            complex_product([self, other], room)?
        } else {
            // The product's kernel takes floats of every width as they are.
            let factor: Type = if computed_in(dtype) == Type::I64 { Type::I64 } else { dtype };
            let [left, right]: [Self; 2] = [self.cast(factor)?, other.cast(factor)?];
            with_few_stack_axes(&left, &right, &stack, room)?.cast(dtype)?
        };
        product.reshaped(&domain[..rank + 2])
    }
}

/// The sums along the last axis of the products of two values of one shape.
fn sum_of_products(left: &Value, right: &Value, room: Room<'_>) -> Result<Value> {
    let products: Value = products(left, right)?;
    let along: Along = Along { axes: Some(vec![products.shape().len() - 1]), keeps: false };
    Lanes::new(&products, &along, room.settings)?.sum(Nan::Spreads, left.dtype())
}

/// [`sum_of_products`] as one addition after another, in the type in which a product's kernel adds.
fn products_in_steps(left: &Value, right: &Value) -> Result<Value> {
    let (&len, shape): (&usize, &[usize]) = left.shape().split_last().expect("a sum has an axis");
    let term = |index: usize| products(&at_step(left, index), &at_step(right, index));
    let add = |sum: Value, term: Value| Value::apply(table::add(), term.dtype(), &[&sum, &term]);
    let first: Value = term(0)?;
    // A sum starts from 0, so that it is never -0.
    let mut sum: Value = add(Value::zeros(shape, first.dtype()), first);
    for index in 1..len {
        sum = add(sum, term(index)?);
    }
    let row_major = row_major_strides(shape, 1).into_iter().map(isize::unsigned_abs);
    sum.with_strides(row_major.collect()).cast(left.dtype())
}

/// The products of two values' elements, in the type in which those are multiplied.
fn products(left: &Value, right: &Value) -> Result<Value> {
    let dtype: Type = left.dtype();
    let wide: Type = if is_complex(dtype) { dtype } else { computed_in(dtype) };
    Ok(Value::apply(table::mul(), wide, &[&left.cast(wide)?, &right.cast(wide)?]))
}

/// The product, with the stack's axes of length 1 left out, or with all of them as one if they are too many.
fn with_few_stack_axes(
    left: &Value,
    right: &Value,
    stack: &[usize],
    Room { bytes, capability, .. }: Room<'_>,
) -> Result<Value> {
    let rank: usize = stack.len();
    let long_axes: Vec<usize> = (0..rank).filter(|&axis: &usize| stack[axis] > 1).collect();
    if long_axes.len() > MOST_STACK_AXES {
        let count: usize = stack.iter().product();
        let flat = |factor: &Value| {
            let matrix: &[usize] = &factor.shape()[rank..];
            factor.stretched(&[stack, matrix].concat()).reshaped(&[&[count], matrix].concat())
        };
        return matrix_product(&flat(left)?, &flat(right)?, &[count], bytes, capability);
    }
    let squeezed = |factor: &Value| {
        let axes = || long_axes.iter().copied().chain(rank..rank + 2);
        let shape: Vec<usize> = axes().map(|axis: usize| factor.shape()[axis]).collect();
        factor.view(&IndexMap::picking(&shape, rank + 2, axes().map(Some)))
    };
    let lengths: Vec<usize> = long_axes.iter().map(|&axis: &usize| stack[axis]).collect();
    matrix_product(&squeezed(left), &squeezed(right), &lengths, bytes, capability)
}

/// A complex product, from the four real ones of its factors' parts. Three would do, but lose digits.
fn complex_product(factors: [&Value; 2], room: Room<'_>) -> Result<Value> {
    let parts = |factor: &Value| {
        let stored: Value = if factor.node.cost == 0 {
            factor.clone()
        } else {
            factor.clone().wrapped(NodeKind::Stored)
        };
        apply_formula(&[stored], "", |z: &[DynExpr]| [z[0].re(), z[0].im()])
    };
    let (left, right): (Vec<Value>, Vec<Value>) = (parts(factors[0])?, parts(factors[1])?);
    let products = [(0, 0), (1, 1), (0, 1), (1, 0)]
        .map(|(a, b): (usize, usize)| left[a].matmul(&right[b], room));
    let combined = |p: &[DynExpr]| DynExpr::from_parts(p[0] - p[1], p[2] + p[3]);
    Ok(apply_formula(&products.into_iter().collect::<Result<Vec<Value>>>()?, "", combined)?
        .remove(0))
}

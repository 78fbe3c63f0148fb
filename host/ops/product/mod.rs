//! The products of two stacks of matrices.
//!
//! The domain is the stacks' axes, the rows, the columns, and the inner axis, along which partial products
//! are added. `kernel.rs` computes a box of that on either device.

mod cpu;
mod gpu;
mod kernel;
mod matrices;

use super::fused::{copy_formula, input_formula, result_formula};
use crate::Result;
use crate::graph::{IndexMap, NodeKind, Value, elements, whole};
use crate::graph::{Invocation, Operation, Output, Reading, Runner, Writing};
use crate::job::{Dataflow, FusedFormulas, Job, KERNEL_VALUE, Operand, Program, Role};
use crate::job::{Term, TermId, piece_for};
use gpu::{Cores, Tiles};
use kernel::ProductKernel;
use matrices::{Ending, Matrix, RESULT};
use ndstream_kernels::builtin::pieces::{Piece, Type, folds, table};
use std::hash::{Hash, Hasher};

/// A chunk of the product can span this many axes beside the rows, the columns and the inner axis.
pub(crate) const MOST_STACK_AXES: usize = 3;

/// A factor is computed as it is loaded, once for each tile that needs it, if that takes at most this many
/// operations on arrays of its size.
const MOST_FUSED_OPERATIONS: usize = 4;
/// A division or a function takes tens of instructions, which is more than storing the factor if several tiles
/// repeat them. So those are fused only if the other factor has at most this many rows or columns.
const MOST_USES_OF_SLOW: usize = 256;

/// An epilogue needs whole sums, so the inner axis cannot be shared among a GPU's blocks. That costs nothing
/// if the axis is this short, or if the result has enough elements to keep all blocks busy.
const SHORT_INNER_AXIS: usize = 1024;
const LARGE_RESULT: usize = 1 << 21;
/// For the same reason, the memory must hold the whole inner axis for this many rows and columns.
const LINES_IN_MEMORY: usize = 128;

struct MatrixProduct {
    /// The type of the factors, which is a float or `i64`.
    dtype: Type,
    /// The whole domain decides which cores a GPU takes, so that a budget does not change the arithmetic.
    domain: Vec<usize>,
    /// The cores of the GPU for which `explain` counts reads. The product may yet run on another device.
    expected_cores: Cores,
    /// For each factor, whether it is computed as it is loaded.
    is_fused: [bool; 2],
    takes_epilogue: bool,
}

/// The products of matrices of one type, which are the last two axes. The other axes must broadcast to `stack`,
/// the inner lengths agree, and no length be 0. `bytes` is the memory that one step may take, and
/// `capability` that of the GPU, if there is one. A product of `f16` or `bf16` gives `f32`.
pub(crate) fn matrix_product(
    left: &Value,
    right: &Value,
    stack: &[usize],
    bytes: usize,
    capability: Option<(u32, u32)>,
) -> Result<Value> {
    let (rank, dtype): (usize, Type) = (stack.len(), left.dtype());
    let [rows, inner, columns] =
        [(left, 0), (left, 1), (right, 1)].map(|(factor, axis)| factor.shape()[rank + axis]);
    let domain: Vec<usize> = [stack, &[rows, columns, inner]].concat();
    let over_domain = |factor: &Value, own_axes: [Option<usize>; 3]| {
        let stretched: Value =
            compact(factor).stretched(&[stack, &factor.shape()[rank..]].concat());
        stretched.view(&IndexMap::picking(&domain, rank + 2, (0..rank).map(Some).chain(own_axes)))
    };
    let inputs: [Value; 2] = [
        over_domain(left, [Some(rank), None, Some(rank + 1)]),
        over_domain(right, [None, Some(rank + 1), Some(rank)]),
    ];
    let has_enough_tiles: bool =
        inner <= SHORT_INNER_AXIS || domain[..rank + 2].iter().product::<usize>() >= LARGE_RESULT;
    let takes_epilogue: bool = has_enough_tiles && inner <= bytes / LINES_IN_MEMORY / dtype.size();
    let expected_cores: Cores = Cores::choose(dtype, &domain, capability);
    let product: MatrixProduct = MatrixProduct {
        dtype,
        domain: domain.clone(),
        expected_cores,
        is_fused: [is_light(left, columns), is_light(right, rows)],
        takes_epilogue,
    };
    Ok(Value::call(product, &domain, inputs)?.remove(0))
}

/// Whether a view skips most of the box around it, all of which would be loaded.
fn is_sparse(value: &Value) -> bool {
    let all = whole(value.shape());
    elements(&value.map.image(&all)) / 2 >= value.map.distinct_elements(&all)
}

/// Stores a sparse view, so that only its elements cross the link.
fn compact(factor: &Value) -> Value {
    if is_sparse(factor) { factor.clone().wrapped(NodeKind::Stored) } else { factor.clone() }
}

/// Whether a factor is a few operations on arrays that exist already. One that is made from another
/// operation's output is not, since that work is better done once, as the other's epilogue. The product
/// `uses` each element so many times.
fn is_light(factor: &Value, uses: usize) -> bool {
    let rank: usize = factor.shape().len();
    let (mut unvisited, mut operations): (Vec<Value>, usize) = (vec![factor.clone()], 0);
    while let Some(value) = unvisited.pop() {
        match value.node.kind {
            _ if is_sparse(&value) => return false,
            _ if !(value.map.moves(rank - 2) && value.map.moves(rank - 1)) => {}
            NodeKind::Source(_) => {}
            NodeKind::Apply(piece) if uses > MOST_USES_OF_SLOW && !is_quick(&piece) => {
                return false;
            }
            NodeKind::Apply(_) if operations < MOST_FUSED_OPERATIONS => {
                operations += 1;
                unvisited.extend(
                    value.node.operands.iter().map(|operand: &Value| operand.view(&value.map)),
                );
            }
            _ => return false,
        }
    }
    operations > 0
}

/// Whether a piece takes about one instruction, as conversions and comparisons do, which change the type.
fn is_quick(piece: &Piece) -> bool {
    use table::{abs, add, max, min, mul, neg, select, sub};
    let quick = [add(), sub(), mul(), neg(), abs(), min(), max(), select()];
    piece.result != piece.dtype
        || quick
            .into_iter()
            .flatten()
            .copied()
            .flatten()
            .any(|own: &Piece| std::ptr::eq(own, piece))
}

impl MatrixProduct {
    /// The type of the sums.
    fn result_type(&self) -> Type {
        if matches!(self.dtype, Type::F16 | Type::Bf16) { Type::F32 } else { self.dtype }
    }

    /// The type in which the kernel holds the factors. Only tensor cores multiply `f16` and `bf16`.
    fn held_type(&self, cores: Cores) -> Type {
        if matches!(cores, Cores::Tensor(_)) { self.dtype } else { self.result_type() }
    }

    /// Makes a factor's formula give the type that the kernel holds.
    fn widened(&self, mut formula: Dataflow, cores: Cores) -> Dataflow {
        if let Some(piece) =
            piece_for(table::to_f32(), self.dtype).filter(|_| self.held_type(cores) != self.dtype)
        {
            let narrow: TermId = formula.results[0].0;
            formula.results[0].0 = formula.push(Term::apply(piece, &[narrow]), Type::F32);
        }
        formula
    }
}

impl Operation for MatrixProduct {
    fn name(&self) -> &'static str {
        "dot"
    }

    fn reading(&self, input: usize) -> Reading {
        if self.is_fused[input] { Reading::AtLoads { on_device: true } } else { Reading::OnDevice }
    }

    fn outputs(&self) -> Vec<Output> {
        vec![Output {
            takes_epilogue: self.takes_epilogue,
            foldable_axes: if self.takes_epilogue { 2 } else { 0 },
            ..Output::plain(self.result_type())
        }]
    }

    fn writing(&self) -> Writing {
        Writing::Merged { axes: 1, folds: folds::sum() }
    }

    /// Each tile reads all of its rows of the left matrix, and all of its columns of the right one.
    fn reads_on_gpu(&self, input: usize, lengths: &[usize]) -> usize {
        Tiles::new(self.expected_cores, self.held_type(self.expected_cores), lengths, None).counts()
            [1 - input]
    }

    fn counted_elements(&self, lengths: &[usize]) -> usize {
        lengths.iter().product()
    }

    fn can_run_dry(&self) -> bool {
        true
    }

    fn describe_for_replay(&self, mut hasher: &mut dyn Hasher) -> bool {
        (self.name(), self.dtype, &self.domain, self.is_fused).hash(&mut hasher);
        true
    }

    unsafe fn run(&self, invocation: Invocation<'_>, runner: &mut dyn Runner) -> Result<()> {
        let domain: Vec<usize> = invocation.lengths();
        let cores: Cores = Cores::choose(self.dtype, &self.domain, runner.capability());
        let Invocation {
            continues,
            folded,
            formula,
            epilogue,
            formula_inputs: mut operands,
            inputs,
            mut outputs,
            ..
        } = invocation;
        // The job's ports are the arrays of the formulas, the factors that are arrays, and the result.
        let factor_formula = |factor: usize| {
            let earlier_alike: usize =
                usize::from(factor == 1 && self.is_fused[0] == self.is_fused[1]);
            match self.is_fused[factor] {
                true => input_formula(&formula, earlier_alike),
                false => copy_formula(operands.len() + earlier_alike, KERNEL_VALUE, self.dtype),
            }
        };
        let mut dataflows: Vec<Dataflow> =
            [0, 1].map(|factor: usize| self.widened(factor_formula(factor), cores)).into();
        operands.extend(inputs);
        dataflows.push(result_formula(&formula, epilogue, self.result_type(), operands.len()));
        let ending: Ending = match (epilogue, folded) {
            (None, _) => Ending::Added,
            (Some(_), &[axis, _]) => Ending::Folded(axis + 3 - domain.len()),
            (Some(_), _) => Ending::Stored,
        };
        operands.push(match ending {
            Ending::Stored => outputs.remove(0),
            _ => Operand { reads: true, ..outputs.remove(0).used_as(Role::Accumulator(None)) },
        });
        let formulas: FusedFormulas = FusedFormulas { dataflows, constants: formula.constants };
        let types: [Type; 3] = [self.held_type(cores), self.held_type(cores), self.result_type()];
        let matrices: [Matrix; 3] = [0, 1, RESULT]
            .map(|number: usize| Matrix::new(number, types[number], &formulas, &operands));
        let kernel: ProductKernel = ProductKernel { cores, formulas, matrices, ending };
        let job: Job<'_> = Job {
            name: self.name(),
            folded: folded.into(),
            continues,
            ..Job::over(domain, operands, Program::Strided(&kernel))?
        };
        // SAFETY: the ports are those that the formulas name, and the factors' arrays are on the device.
        unsafe { runner.execute(job) }
    }
}

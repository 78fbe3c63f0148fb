//! How a product's kernel reaches its two factors and its result, on either device.

use crate::job::{Dataflow, FusedFormulas, Operand, StridedChunk};
use crate::ops::fused::fullest_port;
use ndstream_kernels::builtin::pieces::Type;

/// The positions of the domain's last three axes among themselves.
pub(super) const ROWS: usize = 0;
pub(super) const COLUMNS: usize = 1;
pub(super) const INNER: usize = 2;
/// The number of the result among the three matrices. The left and the right factor are 0 and 1.
pub(super) const RESULT: usize = 2;

/// Separates a domain's lengths or strides into those of the *stack*, the leading axes that count independent
/// products, and those of the rows, the columns and the inner axis.
pub(super) fn stack_and_matrix<T: Copy>(all: &[T]) -> (&[T], [T; 3]) {
    let (stack, own) = all.split_last_chunk().expect("a product's domain has three axes");
    (stack, *own)
}

/// What becomes of a chunk's sums.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// They are added to an accumulator, so a chunk may have any part of the inner axis. The other endings need
    /// all of it.
    Added,
    /// They go through an epilogue, whose result may be streamed.
    Stored,
    /// They go through an epilogue that folds along `ROWS` or `COLUMNS`, into an accumulator.
    Folded(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Matrix {
    /// The type in which the kernel holds the matrix's elements.
    pub dtype: Type,
    /// The port whose layout the matrix is taken to have, if its formula has any.
    pub port: Option<usize>,
    /// Whether the kernel itself loads or stores that port, which must then hold `dtype`. If not, the formula does.
    pub is_moved: bool,
    /// Whether the formula does more than to copy that port.
    pub has_formula: bool,
}

impl Matrix {
    /// The matrix with this `number`, whose formula gives or takes `dtype`. `operands` are the job's.
    pub fn new(number: usize, dtype: Type, formulas: &FusedFormulas, operands: &[Operand]) -> Self {
        let formula: &Dataflow = &formulas.dataflows[number];
        let (result, result_port) = formula.results[0];
        let port: Option<(usize, Type)> = if number == RESULT {
            formula.result_fold().is_none().then(|| (result_port, formula.type_of(result)))
        } else {
            fullest_port(formula, operands)
        };
        // Past a factor's edge, the kernel hands its formula any value. That must not be reported as a bad index.
        let is_moved: bool = port.is_some_and(|(_, port_type)| port_type == dtype)
            && (number == RESULT || !formula.checks_indices());
        Self {
            dtype,
            port: port.map(|(port, _)| port),
            is_moved,
            has_formula: !is_moved || formula.terms.len() > 1,
        }
    }

    /// The strides in elements along two of the domain's last three axes.
    pub fn strides(&self, chunk: &StridedChunk, axes: [usize; 2]) -> [isize; 2] {
        // Of an array that only its formula reads, just the order of the strides matters.
        let size: isize = if self.is_moved { self.dtype.size() as isize } else { 1 };
        self.port.map_or([0; 2], |port: usize| {
            axes.map(|axis: usize| stack_and_matrix(&chunk.arrays[port].1).1[axis] / size)
        })
    }
}

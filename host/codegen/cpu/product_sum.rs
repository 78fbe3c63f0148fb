//! Finds the folds that add products of two arrays of `f32`, and runs each in one loop over those arrays.

use super::access::{ElementBlock, LaunchWords};
use crate::codegen::variant::{KernelVariant, PortVariant, Spacing};
use crate::job::{Dataflow, Term, TermId, fold_for, piece_for};
use ndstream_kernels::builtin::pieces::{Operation, Type, folds, table};
use ndstream_kernels::builtin::product_sums::{Rectangle, add_products};

/// The ports of a sum's factors. The sum of one array has no second, and multiplies by 1.
pub(super) struct ProductSum(usize, Option<usize>);

impl ProductSum {
    /// The sum that the term `id` is, if it is one whose factors can be read where they lie.
    pub fn find(dataflow: &Dataflow, variant: &KernelVariant, id: TermId) -> Option<Self> {
        let operands_of = |operation: Operation, id: TermId| match &dataflow.terms[id].0 {
            Term::Apply { piece, operands } => {
                std::ptr::eq(&**piece, piece_for(operation, Type::F32)?).then_some(*operands)
            }
            _ => None,
        };
        let port_of = |id: TermId| {
            let Term::Read(read) = &dataflow.terms[id].0 else { return None };
            let is_written: bool = dataflow.results.iter().any(|&(_, port)| port == read.port);
            let PortVariant::Elements(spacing) = variant.ports[read.port] else { return None };
            (spacing != Spacing::Strided && !is_written).then_some(read.port)
        };
        let Term::Fold(fold, wide) = dataflow.terms[id].0 else { return None };
        if fold != fold_for(folds::sum(), Type::F64) {
            return None;
        }
        let [narrow, ..] = operands_of(table::to_f64(), wide)?;
        Some(match operands_of(table::mul(), narrow) {
            Some([a, b, ..]) => Self(port_of(a)?, Some(port_of(b)?)),
            None => Self(port_of(narrow)?, None),
        })
    }

    /// Adds a block's products to their lanes' sums in the port `sums`.
    ///
    /// # Safety
    /// `launch` must describe valid memory that contains `block`, and `sums` be the fold's port.
    pub unsafe fn add(&self, launch: &LaunchWords<'_>, block: &ElementBlock, sums: usize) {
        let mut one: f32 = 1.0;
        let ones: Rectangle<f32> = Rectangle { first: &raw mut one, along: 0, down: 0 };
        let second: Rectangle<f32> =
            self.1.map_or(ones, |port: usize| launch.rectangle(block, port));
        let factors: [Rectangle<f32>; 2] = [launch.rectangle(block, self.0), second];
        // SAFETY: the factors' ports hold `f32` that no result overwrites, and the fold's states are `f64`.
        unsafe { add_products(factors, launch.rectangle(block, sums), block.shape()) }
    }
}

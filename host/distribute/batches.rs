//! Reduces batches as if they were one array.
//!
//! The user's algorithm is recorded once, for a *placeholder* array with more rows than will ever come.
//! Each batch then takes the placeholder's place for its own rows, and gives a partial result for each
//! row reduction.

use super::split::{RowReduction, Split, merge};
use crate::eval::{EvalOptions, HostBuffer};
use crate::graph::{Node, NodeKind, RowsHere, SourceArray, Value, replaced, shifted};
use crate::job::Operand;
use crate::run::{Executor, Outcome};
use crate::{Error, Result};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::Arc;

/// The placeholder has about this many elements, which leaves room to broadcast it.
const PLACEHOLDER_ELEMENTS: usize = 1 << 48;
/// The partial results of batches are merged once there are this many, or once they have these bytes.
const MOST_UNMERGED: usize = 256;
const MOST_UNMERGED_BYTES: usize = 16 << 20;

pub(crate) struct BatchReduction {
    placeholder: Value,
    results: Vec<Value>,
    reductions: Vec<RowReduction>,
    /// The number of rows in all batches so far.
    rows: usize,
    /// Each entry has a partial result for each reduction. The first may stand for many batches.
    unmerged: Vec<Vec<HostBuffer>>,
}

/// The partial results of one batch, which any thread can evaluate.
pub(crate) struct BatchPartials(Vec<Value>);

fn refusal(problem: &str) -> Error {
    Error::invalid("reduction across batches", problem)
}

impl BatchReduction {
    /// An array without memory, whose rows have the shape, the type and the layout of the `first` batch.
    pub fn placeholder(first: &Value) -> Result<Value> {
        let Some((_, row)) = first.shape().split_first() else {
            return Err(refusal("a batch has no axis to be joined along; use `insert_axis`"));
        };
        let (row_len, size): (usize, usize) =
            (row.iter().map(|&len| len.max(1)).product(), first.dtype().size());
        let shape: Vec<usize> = [&[(PLACEHOLDER_ELEMENTS / row_len).max(2)], row].concat();
        let mut strides: Vec<isize> =
            first.strides().iter().map(|&stride: &usize| stride as isize).collect();
        // A batch of one row has no stride along its rows, so those are taken to lie outermost.
        if strides[0] == 0 {
            strides[0] = (row_len * size) as isize;
        }
        let no_rows: (Range<usize>, Operand) =
            (0..0, Operand::new(0, shape.clone(), strides, size));
        let source: SourceArray = SourceArray::new(vec![no_rows], None, RowsHere::Pending);
        Ok(Value::new(&shape, first.dtype(), NodeKind::Source(source), []))
    }

    /// Checks that `results`, which are made from `placeholder`, can be computed in one pass over batches.
    pub fn new(placeholder: Value, results: Vec<Value>) -> Result<Self> {
        let Split { mut reductions, nodes, .. } = Split::new(&results);
        let all_rows: usize = placeholder.shape()[0];
        // An array without elements is replaced by a constant, which then has all the placeholder's rows. Reducing over
        // those would never end. Work within each of them is harmless, since a batch asks only for its own.
        let has_all_rows = |shape: &[usize]| shape.iter().any(|&len: &usize| len >= all_rows);
        let reduces_all_rows = |node: &Arc<Node>| {
            node.pending_rows.is_none()
                && !has_all_rows(&node.shape)
                && node.operands.iter().any(|operand: &Value| has_all_rows(operand.shape()))
        };
        let keeps_all_rows = |result: &Value| !result.is_pending() && has_all_rows(result.shape());
        if nodes.iter().any(reduces_all_rows) || results.iter().any(keeps_all_rows) {
            return Err(refusal("their rows have no elements; leave such batches out"));
        }
        reductions.retain(|reduction: &RowReduction| {
            matches!(reduction.row_axis.rows, RowsHere::Pending)
        });
        if has_nested(&reductions, &nodes) {
            return Err(refusal(
                "one reduction needs the result of another, and batches pass only once; reduce them twice",
            ));
        }
        let takes_all_rows = |reduction: &RowReduction| {
            reduction.len() == all_rows && !matches!(reduction.node.kind, NodeKind::Scan { .. })
        };
        if !reductions.iter().all(takes_all_rows) {
            return Err(refusal(
                "their first axis is sliced, reshaped or scanned; do that within each batch",
            ));
        }
        let reduction: Self =
            Self { placeholder, results, reductions, rows: 0, unmerged: Vec::new() };
        let blanks =
            reduction.reductions.iter().map(|reduction: &RowReduction| reduction.partial(0..0));
        if reduction.results_with(blanks).iter().any(Value::is_pending) {
            return Err(refusal(
                "a result is not reduced over their first axis; `map_batches` gives one for each",
            ));
        }
        Ok(reduction)
    }

    /// The results, with these values in place of the row reductions.
    fn results_with(&self, merged: impl Iterator<Item = Value>) -> Vec<Value> {
        let ids = self.reductions.iter().map(|reduction: &RowReduction| reduction.node.id);
        replaced(&self.results, ids.zip(merged).collect())
    }

    /// The partial results of the next batch, which have yet to be evaluated.
    ///
    /// # Safety
    /// The batch's sources must be borrowed until those have been evaluated.
    pub unsafe fn next(&mut self, executor: &Executor, mut batch: Value) -> Result<BatchPartials> {
        let shape: &[usize] = self.placeholder.shape();
        if batch.shape().get(1..) != Some(&shape[1..]) {
            let rule: &str = "batches may differ only in the length of their first axis";
            return Err(Error::shapes(
                &shape[1..],
                batch.shape().get(1..).unwrap_or_default(),
                rule,
            ));
        }
        let rows: Range<usize> = self.rows..self.rows.saturating_add(batch.shape()[0]);
        if rows.end > shape[0] {
            return Err(refusal("they have over 2^48 elements; reduce them in several runs"));
        }
        self.rows = rows.end;
        if batch.as_operand().is_none() {
            let outcome: &mut Outcome = &mut executor.blank_outcome();
            // SAFETY: the batch's sources are borrowed for longer than this call.
            let evaluated =
                unsafe { HostBuffer::evaluated(executor, &[batch], EvalOptions::PLAIN, outcome) };
            batch = evaluated?.remove(0).into_value();
        }
        let (operand, source) = batch.as_operand().expect("the batch has been evaluated");
        let parts: Vec<(Range<usize>, Operand)> = vec![shifted(operand, rows.clone(), shape)];
        let source: SourceArray = SourceArray::new(parts, source.owner.clone(), RowsHere::Needed);
        let with_batch: Value = Value::new(shape, batch.dtype(), NodeKind::Source(source), []);
        let partials: Vec<Value> =
            self.reductions.iter().map(|reduction| reduction.partial(rows.clone())).collect();
        let replacement: FxHashMap<u64, Value> =
            [(self.placeholder.node.id, with_batch)].into_iter().collect();
        Ok(BatchPartials(replaced(&partials, replacement)))
    }

    /// Takes in the evaluated partial results of a batch. Batches must come in their order.
    pub fn add(&mut self, executor: &Executor, partials: Vec<HostBuffer>) -> Result<()> {
        let bytes: usize = partials.iter().map(|partial: &HostBuffer| partial.bytes().len()).sum();
        self.unmerged.push(partials);
        if self.unmerged.len() >= (MOST_UNMERGED_BYTES / bytes.max(1)).clamp(2, MOST_UNMERGED) {
            let (merged, outcome): (Vec<Value>, &mut Outcome) =
                (self.merged()?, &mut executor.blank_outcome());
            // SAFETY: the merged values own all that they read.
            self.unmerged = vec![unsafe {
                HostBuffer::evaluated(executor, &merged, EvalOptions::PLAIN, outcome)?
            }];
        }
        Ok(())
    }

    /// For each reduction, the value that merges all of its partial results.
    fn merged(&self) -> Result<Vec<Value>> {
        let merged = |(number, reduction): (usize, &RowReduction)| {
            let mut stacked: HostBuffer = self.unmerged[0][number].room_for(self.unmerged.len())?;
            for (row, partials) in self.unmerged.iter().enumerate() {
                stacked.rows_mut(row..row + 1).copy_from_slice(partials[number].bytes());
            }
            merge(reduction.merging_fold(), stacked)
        };
        self.reductions.iter().enumerate().map(merged).collect()
    }

    /// The results for all batches that have been added.
    pub fn finish(self) -> Result<Vec<Value>> {
        if self.rows == 0 {
            return Err(Error::Empty { reduction: "reduction across batches" });
        }
        Ok(self.results_with(self.merged()?.into_iter()))
    }
}

/// Whether any of `reductions` needs the result of another. Each of `nodes` comes after its operands.
fn has_nested(reductions: &[RowReduction], nodes: &[Arc<Node>]) -> bool {
    let ids: FxHashSet<u64> =
        reductions.iter().map(|reduction: &RowReduction| reduction.node.id).collect();
    let mut after_reduction: FxHashSet<u64> = ids.clone();
    for node in nodes {
        if node.operands.iter().any(|operand: &Value| after_reduction.contains(&operand.node.id)) {
            if ids.contains(&node.id) {
                return true;
            }
            after_reduction.insert(node.id);
        }
    }
    false
}

impl BatchPartials {
    /// # Safety
    /// The sources of the batch and of the user's algorithm must still be borrowed.
    pub unsafe fn evaluate(
        &self,
        executor: &Executor,
        options: EvalOptions,
    ) -> Result<(Vec<HostBuffer>, Outcome)> {
        let mut outcome: Outcome = executor.blank_outcome();
        // SAFETY: the partial results read only the batch and the algorithm's other sources.
        let partials: Vec<HostBuffer> =
            unsafe { HostBuffer::evaluated(executor, &self.0, options, &mut outcome)? };
        Ok((partials, outcome))
    }
}

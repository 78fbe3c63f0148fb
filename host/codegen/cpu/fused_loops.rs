//! Finds the folds and counts that have a loop which also does the last operations before them.

use crate::job::{Dataflow, FoldId, Term, TermId, fold_for, piece_for};
use ndstream_kernels::builtin::pieces::folds::{self, Fold};
use ndstream_kernels::builtin::pieces::{
    EqualBins, FoldBlock, MAX_OPERANDS, Operation, Type, fused_folds, table,
};

type Operands = [TermId; MAX_OPERANDS];

/// A loop over a block, and the terms that it takes.
#[derive(Clone, Copy)]
pub(super) struct FoldLoop {
    pub run: unsafe fn(&FoldBlock),
    pub values: TermId,
    /// A second factor, or the values' indices.
    pub others: Option<TermId>,
}

impl FoldLoop {
    /// The fold's own loop, which takes `values` as they are.
    pub fn plain(fold: FoldId, values: TermId) -> Self {
        Self { run: fold.on_cpu, values, others: None }
    }

    /// The loop that does the most of the work for a fold of `values`.
    pub fn fused(dataflow: &Dataflow, fold: FoldId, values: TermId) -> Self {
        let operands_of = |id: TermId, operation: Operation, dtype: Type| {
            operands_of(dataflow, id, operation, dtype)
        };
        let is = |folds: &'static [Fold], dtype: Type| fold == fold_for(folds, dtype);
        let sum = |terms: TermId, dtype: Type, [plain, of_products]: [unsafe fn(&FoldBlock); 2]| {
            match operands_of(terms, table::mul(), dtype) {
                Some([values, others, ..]) => {
                    Self { run: of_products, values, others: Some(others) }
                }
                None => Self { run: plain, values: terms, others: None },
            }
        };
        let ranking = |operation: Operation, dtype: Type, run: unsafe fn(&FoldBlock)| {
            let [values, index, ..]: Operands = operands_of(values, operation, dtype)?;
            let is_counted: bool = matches!(dataflow.terms[index].0, Term::Index { .. });
            is_counted.then_some(Self { run, values, others: Some(index) })
        };
        let widened =
            || operands_of(values, table::to_f64(), Type::F32).map(|[narrow, ..]: Operands| narrow);

        let fused: Option<Self> = if is(folds::sum(), Type::F64) {
            let loops = [fused_folds::sum_of_f32, fused_folds::sum_of_f32_products];
            widened().map(|terms: TermId| sum(terms, Type::F32, loops))
        } else if is(folds::sum(), Type::Complex64) {
            let loops = [fused_folds::sum_of_f64, fused_folds::sum_of_f64_products];
            operands_of(values, table::by_size(), Type::F64)
                .map(|[terms, ..]: Operands| sum(terms, Type::F64, loops))
        } else if is(folds::moments(), Type::F64) {
            widened().map(|values: TermId| Self {
                run: fused_folds::moments_of_f32,
                values,
                others: None,
            })
        } else if is(folds::greatest(), Type::U64) {
            ranking(table::packed_rank(), Type::F32, fused_folds::first_highest_f32)
        } else if is(folds::first_highest(), Type::Ranked) {
            ranking(table::ranked(), Type::F64, fused_folds::first_highest_f64)
        } else {
            None
        };
        fused.unwrap_or_else(|| Self::plain(fold, values))
    }
}

/// If the `labels` are those that `histogram` gives to elements of `f32`, the term of those elements, and
/// the bins.
pub(super) fn equal_bins(
    dataflow: &Dataflow,
    constants: &[u64],
    labels: TermId,
) -> Option<(TermId, EqualBins)> {
    let word = |id: TermId| match dataflow.terms[id].0 {
        Term::Constant(word) => Some(constants[word]),
        _ => None,
    };
    // This takes apart `select(compare(x, bound), inside, outside)`.
    let bounded = |id: TermId, compare: Operation| {
        let [is_inside, inside, outside, ..]: Operands =
            operands_of(dataflow, id, table::select(), Type::I32)?;
        let [x, bound, ..]: Operands = operands_of(dataflow, is_inside, compare, Type::F32)?;
        Some((inside, (x, word(outside)? as i32), f32::from_bits(word(bound)? as u32)))
    };
    let [narrow, ..]: Operands = operands_of(dataflow, labels, table::to_i64(), Type::I32)?;
    let (not_below, (x, outside), highest) = bounded(narrow, table::le())?;
    let (bin, same, lowest) = bounded(not_below, table::ge())?;
    let [binned, low, width, scale, last]: Operands =
        operands_of(dataflow, bin, table::bin_of(), Type::F32)?;
    let spacing: [f64; 3] = [word(low)?, word(width)?, word(scale)?].map(f64::from_bits);
    let bins: EqualBins =
        EqualBins { spacing, last: word(last)? as i32, bounds: [lowest, highest], outside };
    (binned == x && same == (x, outside)).then_some((x, bins))
}

/// The operands of the term `id`, if it applies this `operation` for this type.
fn operands_of(
    dataflow: &Dataflow,
    id: TermId,
    operation: Operation,
    dtype: Type,
) -> Option<Operands> {
    let Term::Apply { piece, operands } = dataflow.terms[id].0 else { return None };
    std::ptr::eq(piece.0, piece_for(operation, dtype)?).then_some(operands)
}

//! Rewrites a dataflow so that it adds its products with `mul_add`, if the user has asked for that.

use super::dataflow::{Dataflow, Term, TermId, piece_for};
use ndstream_kernels::builtin::pieces::{Operation, Type, table};
use std::sync::Arc;

impl Dataflow {
    pub fn fuse_multiply_adds(&mut self) {
        rewrite(&mut self.terms, self.results.iter().map(|&(id, _)| id).collect());
        // Extracting drops the products that nothing needs any more.
        *self = self.extract(&self.results, |_| None);
    }
}

/// Rewrites `terms`, of which those in `kept` are also used from outside.
fn rewrite(terms: &mut [(Term, Type)], kept: Vec<TermId>) {
    let mut uses: Vec<usize> = vec![0; terms.len()];
    terms
        .iter()
        .flat_map(|(term, _)| term.operands())
        .chain(&kept)
        .for_each(|&id: &TermId| uses[id] += 1);
    for id in 0..terms.len() {
        if let Term::Loop(body, _) = &mut terms[id].0 {
            let kept: Vec<TermId> = [&body.next[..], &[body.condition]].concat();
            rewrite(&mut Arc::make_mut(body).terms, kept);
        } else if let Some(term) = fused(id, terms, &uses) {
            terms[id].0 = term;
        }
    }
}

/// The one term that can stand for the term `id` and a product among its operands, if there is one. A product with
/// several `uses` stays, since they must all see the same number.
fn fused(id: TermId, terms: &[(Term, Type)], uses: &[usize]) -> Option<Term> {
    let (term, dtype): (&Term, Type) = (&terms[id].0, terms[id].1);
    let operands_of = |operation: Operation, term: &Term| {
        std::ptr::eq(term.piece()?, piece_for(operation, dtype)?)
            .then(|| [term.operands()[0], term.operands()[1]])
    };
    let difference: Option<[TermId; 2]> = operands_of(table::sub(), term);
    let sides: [TermId; 2] = difference.or_else(|| operands_of(table::add(), term))?;
    let factors_of = |side: usize| {
        Some((
            side,
            operands_of(table::mul(), &terms[sides[side]].0).filter(|_| uses[sides[side]] == 1)?,
        ))
    };
    let (side, [a, b]): (usize, [TermId; 2]) = factors_of(0).or_else(|| factors_of(1))?;
    let operation: Operation = match (difference, side) {
        (None, _) => table::mul_add(),
        (Some(_), 0) => table::mul_sub(),
        (Some(_), _) => table::sub_mul(),
    };
    // Only `f32` and `f64` have these pieces.
    Some(Term::apply(piece_for(operation, dtype)?, &[a, b, sides[1 - side]]))
}

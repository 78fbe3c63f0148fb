//! Rewrites a dataflow so that it adds its products with `mul_add`, if the user has asked for that.

use super::dataflow::{Dataflow, Term, TermId, piece_for};
use ndstream_kernels::builtin::pieces::{Operation, Type, table};
use std::sync::Arc;

impl Dataflow {
    pub fn fuse_multiply_adds(&mut self) {
        rewrite(&mut self.terms);
        // Extracting drops the products that nothing needs any more.
        *self = self.extract(&self.results, |_| None);
    }
}

fn rewrite(terms: &mut [(Term, Type)]) {
    for id in 0..terms.len() {
        if let Term::Loop(body, _) = &mut terms[id].0 {
            rewrite(&mut Arc::make_mut(body).terms);
        } else if let Some(term) = fused(id, terms) {
            terms[id].0 = term;
        }
    }
}

/// The one term that can stand for the term `id` and a product among its operands, if there is one.
fn fused(id: TermId, terms: &[(Term, Type)]) -> Option<Term> {
    let (term, dtype): (&Term, Type) = (&terms[id].0, terms[id].1);
    let operands_of = |operation: Operation, term: &Term| {
        std::ptr::eq(term.piece()?, piece_for(operation, dtype)?)
            .then(|| [term.operands()[0], term.operands()[1]])
    };
    let difference: Option<[TermId; 2]> = operands_of(table::sub(), term);
    let sides: [TermId; 2] = difference.or_else(|| operands_of(table::add(), term))?;
    let factors_of = |side: usize| Some((side, operands_of(table::mul(), &terms[sides[side]].0)?));
    let (side, [a, b]): (usize, [TermId; 2]) = factors_of(0).or_else(|| factors_of(1))?;
    let operation: Operation = match (difference, side) {
        (None, _) => table::mul_add(),
        (Some(_), 0) => table::mul_sub(),
        (Some(_), _) => table::sub_mul(),
    };
    // Only `f32` and `f64` have these pieces.
    Some(Term::apply(piece_for(operation, dtype)?, &[a, b, sides[1 - side]]))
}

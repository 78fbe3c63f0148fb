//! Rewrites a dataflow so that it adds its products with `mul_add`, if the user has asked for that.

use super::dataflow::{Dataflow, LoopBody, Term, TermId, piece_for};
use ndstream_kernels::builtin::pieces::{Operation, Piece, Type, table};
use std::sync::Arc;

impl Dataflow {
    pub fn with_fused_multiply_adds(&self) -> Self {
        let (terms, moved): (Vec<(Term, Type)>, Vec<TermId>) = rewritten(&self.terms);
        let results: Vec<(TermId, usize)> =
            self.results.iter().map(|&(id, port)| (moved[id], port)).collect();
        // Extracting drops the products that nothing needs any more.
        Self { terms, results: Vec::new() }.extract(&results, |_| None)
    }
}

/// The new terms, and for each of the `old` ones its position among those.
fn rewritten(old: &[(Term, Type)]) -> (Vec<(Term, Type)>, Vec<TermId>) {
    let (mut new, mut moved): (Dataflow, Vec<TermId>) = Default::default();
    for (mut term, dtype) in old.iter().cloned() {
        term.operands_mut().iter_mut().for_each(|id: &mut TermId| *id = moved[*id]);
        if let Term::Loop(body, _) = &mut term {
            let (terms, moved): (Vec<(Term, Type)>, Vec<TermId>) = rewritten(&body.terms);
            *body = Arc::new(LoopBody {
                condition: moved[body.condition],
                step_start: moved[..body.step_start].last().map_or(0, |last: &TermId| last + 1),
                next: body.next.iter().map(|&id: &TermId| moved[id]).collect(),
                terms,
            });
        }
        let term: Term = fused(&term, dtype, &mut new).unwrap_or(term);
        moved.push(new.push(term, dtype));
    }
    (new.terms, moved)
}

/// The `mul_add` that can stand for `term`, if there is one. Any negation that it needs is added to `dataflow`.
fn fused(term: &Term, dtype: Type, dataflow: &mut Dataflow) -> Option<Term> {
    let mul_add: &'static Piece =
        piece_for(table::mul_add(), dtype).filter(|_| matches!(dtype, Type::F32 | Type::F64))?;
    let operands_of = |operation: Operation, term: &Term| {
        std::ptr::eq(term.piece()?, piece_for(operation, dtype)?)
            .then(|| [term.operands()[0], term.operands()[1]])
    };
    let difference: Option<[TermId; 2]> = operands_of(table::sub(), term);
    let sides: [TermId; 2] = difference.or_else(|| operands_of(table::add(), term))?;
    let factors_of =
        |side: usize| Some((side, operands_of(table::mul(), &dataflow.terms[sides[side]].0)?));
    let (side, [a, b]): (usize, [TermId; 2]) = factors_of(0).or_else(|| factors_of(1))?;
    let mut operands: [TermId; 3] = [a, b, sides[1 - side]];
    if difference.is_some() {
        // What is subtracted is either the other side, or the product, of which one factor is then negated.
        let subtracted: &mut TermId = &mut operands[if side == 0 { 2 } else { 0 }];
        *subtracted =
            dataflow.push(Term::apply(piece_for(table::neg(), dtype)?, &[*subtracted]), dtype);
    }
    Some(Term::apply(mul_add, &operands))
}

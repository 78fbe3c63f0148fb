//! Chooses the pieces of the terms that need nothing but their operands: operations and loops.

use super::writer::{PtxWriter, Register, Registers};
use crate::job::{LoopBody, Term, TermId};
use ndstream_kernels::builtin::pieces::Type;

/// Joins the term `id`, and returns its registers. `registers_of` gives the registers of the term's
/// operands.
pub(super) fn operation(
    writer: &mut PtxWriter,
    terms: &[(Term, Type)],
    id: TermId,
    registers_of: &dyn Fn(TermId) -> Registers,
) -> Registers {
    let term: &Term = &terms[id].0;
    let operands: Vec<Registers> = term.operands().iter().copied().map(registers_of).collect();
    match *term {
        Term::Apply { piece, .. } => {
            let operands: Vec<Register> = operands.into_iter().flatten().collect();
            // The writer joins equal computations once, so the sine and the cosine of one angle share their piece.
            match ["sin_f32", "cos_f32"].iter().position(|&name: &&str| name == piece.name) {
                Some(half) => writer.compute("sine_and_cosine", &operands)[half..=half].into(),
                None => writer.compute(piece.name, &operands),
            }
        }
        Term::Loop(ref body, _) => while_loop(writer, body, operands),
        Term::LoopResult(source, number) => {
            let Term::Loop(body, _) = &terms[source].0 else {
                unreachable!("only a loop has results")
            };
            let first: usize =
                body.result_types().take(number).map(|dtype: Type| dtype.parts().0).sum();
            operands[0][first..][..terms[id].1.parts().0].into()
        }
        _ => unreachable!("the other terms read memory, or combine elements"),
    }
}

/// Joins a loop, and returns the registers of all its results, one after another.
fn while_loop(writer: &mut PtxWriter, body: &LoopBody, mut arguments: Vec<Registers>) -> Registers {
    let states: usize = body.states();
    for state in &mut arguments[..states] {
        *state = writer.variable(state);
    }
    let compute_up_to = |writer: &mut PtxWriter, values: &mut Vec<Registers>, end: TermId| {
        for id in values.len()..end {
            values.push(match body.terms[id].0 {
                Term::Argument(position) => arguments[position].clone(),
                _ => operation(writer, &body.terms, id, &|operand: TermId| values[operand].clone()),
            });
        }
    };
    let steps: Register = writer.while_loop(arguments[states][0], |writer: &mut PtxWriter| {
        let mut values: Vec<Registers> = Vec::with_capacity(body.terms.len());
        compute_up_to(writer, &mut values, body.step_start);
        // The condition and the next states may themselves be states, so they are copied before any
        // state is overwritten.
        let holds: Register = writer.variable(&values[body.condition])[0];
        writer.around("when", &[holds], |writer: &mut PtxWriter, _: &[Register]| {
            compute_up_to(writer, &mut values, body.terms.len());
            let next: Vec<Registers> =
                body.next.iter().map(|&id: &TermId| writer.variable(&values[id])).collect();
            for (state, next) in arguments.iter().zip(&next) {
                writer.assign(state, next);
            }
        });
        holds
    });
    arguments[..states].iter().flatten().copied().chain([steps]).collect()
}

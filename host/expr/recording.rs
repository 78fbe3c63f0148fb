//! Turns what a closure did into a job.
//!
//! The closure is called once with symbols, and each operation on those adds a *term* to a list, which is
//! its *tape*. The terms that the results need make the job's *dataflow*. Each array that those read or
//! write becomes a *port* of the job. A *table* is an array that is read at any index, and a *halo* is the
//! neighbours that a stencil reads around a chunk.

use super::results::Unpack;
use super::tape::{self, InputId, MAX_OPERATIONS, Tape};
use crate::job::domain_of;
use crate::job::{Dataflow, Formula, Job, Operand, Program, Read, Term, TermId};
use crate::runtime::memory::layout::row_major_strides;
use crate::{Error, Result};
use ndstream_kernels::__private::EdgeRule;
use ndstream_kernels::builtin::pieces::Type;

/// What a closure did, and the arrays that it took. The caller must keep those arrays borrowed.
pub(crate) struct Recording {
    tape: Tape,
    results: Vec<TermId>,
    pub inputs: Vec<Operand>,
}

/// The inputs of the closure that is being recorded. It is `pub` only because sealed traits take it.
/// Users cannot make one, and so cannot get a symbol for an array that the job does not have.
pub struct InputList(Vec<Operand>);

impl InputList {
    /// Adds an input. An array that is passed twice gets one number, and so is uploaded once.
    pub(crate) fn enrol(&mut self, operand: Operand) -> InputId {
        let earlier = self.0.iter().position(|known| known.is_same_input(&operand));
        InputId::new(earlier.unwrap_or_else(|| {
            self.0.push(operand);
            self.0.len() - 1
        }))
    }

    /// Adds an input that has only a shape, since the caller keeps track of its array.
    /// A table's `shape` has one axis.
    pub(crate) fn stand_in(&mut self, shape: &[usize], is_table: bool) -> Result<InputId> {
        let operand = Operand::new(0, shape.to_vec(), vec![0; shape.len()], 1);
        self.0.push(if is_table { operand.into_table()? } else { operand });
        Ok(InputId::new(self.0.len() - 1))
    }
}

/// What a port is made from.
#[derive(Clone, Copy, PartialEq)]
enum PortSource {
    /// A wrapped halo holds other elements than a plain one, so it takes a port of its own.
    Input {
        number: usize,
        wraps: bool,
    },
    Index(usize),
}

impl Recording {
    /// `call` lists the inputs, and calls the closure on their symbols.
    pub fn new<R: Unpack>(call: impl FnOnce(&mut InputList) -> Result<R>) -> Result<Self> {
        let mut inputs = InputList(Vec::new());
        let (tape, results) = tape::with_new_tape(|| {
            let mut values = Vec::new();
            call(&mut inputs)?.unpack(&mut values);
            Ok(values)
        })?;
        Ok(Self { tape, results, inputs: inputs.0 })
    }

    /// The shape that the inputs broadcast to.
    pub fn shape(&self) -> Result<Vec<usize>> {
        domain_of(&self.inputs)
    }

    /// Gives up the right to write the inputs that came by `&mut`.
    pub fn read_only(self) -> Self {
        Self { inputs: self.inputs.into_iter().map(Operand::read_only).collect(), ..self }
    }

    /// The job whose results go, in order, to the mutable inputs and then to `outputs`.
    pub fn into_map(mut self, outputs: Vec<Operand>) -> Result<Job<'static>> {
        self.inputs.extend(outputs);
        let targets: Vec<usize> =
            (0..self.inputs.len()).filter(|&k| self.inputs[k].writes).collect();
        let (results, arrays) = (self.results.len(), targets.len());
        if results != arrays {
            let problem = format!(
                "it returns {results} values for {arrays} mutable arrays; pass one `&mut` for each"
            );
            return Err(Error::BadFormula { problem });
        }
        for (&result, &target) in self.results.iter().zip(&targets) {
            let (given, held) = (self.tape.terms[result].1, self.inputs[target].holds);
            if let Some(held) = held.filter(|&held| held != given) {
                let problem = format!("it returns {given:?} for an array of {held:?}; use `cast`");
                return Err(Error::BadFormula { problem });
            }
        }
        self.into_job(&targets)
    }

    /// The dataflow of what the results need. Its ports are still the numbers of inputs and indices.
    pub fn into_dataflow(mut self) -> Result<(Formula, Vec<Operand>, Vec<tape::IndexRequest>)> {
        let (terms, results, constants) =
            prune(&mut self.tape.terms, &self.results, &self.tape.constants);
        let indices: Vec<tape::IndexRequest> = std::mem::take(&mut self.tape.indices);
        self.tape.recycle();
        let dataflow: Dataflow =
            Dataflow { terms, results: results.into_iter().zip(0..).collect() };
        let operations: usize = dataflow.sum_over_terms(|term: &Term| match term {
            Term::Read(read) => usize::from(!read.steps.is_empty()),
            _ => usize::from(matches!(term, Term::Apply { .. } | Term::Loop(..))),
        });
        if operations > MAX_OPERATIONS {
            return Err(Error::BadFormula { problem: tape::too_long(&operations.to_string()) });
        }
        Ok((Formula { dataflow, constants }, self.inputs, indices))
    }

    fn into_job(self, targets: &[usize]) -> Result<Job<'static>> {
        // Inputs that the closure ignores still have a say in the shape.
        let domain = domain_of(&self.inputs)?;
        self.inputs.iter().try_for_each(|input| input.strides_over(&domain).map(drop))?;
        let (mut formula, inputs, indices) = self.into_dataflow()?;
        let mut ports = PortBuilder { inputs: &inputs, indices: &indices, made: Vec::new() };
        ports.assign(&mut formula.dataflow.terms);
        for ((_, port), &number) in formula.dataflow.results.iter_mut().zip(targets) {
            *port = ports.port(PortSource::Input { number, wraps: false });
        }
        let operands = ports.made.into_iter().map(|(_, operand)| operand).collect();
        Job::over(domain, operands, Program::Formula(formula))
    }
}

/// Takes the terms that `results` need out of `terms`. Returns those, the new numbers of the results,
/// and the words of the constants.
///
/// Each use of a constant gets a word of its own. Otherwise the dataflow would change whenever two
/// captured numbers happened to be equal.
fn prune(
    terms: &mut [(Term, Type)],
    results: &[TermId],
    constants: &[tape::Bits],
) -> (Vec<(Term, Type)>, Vec<TermId>, Vec<u64>) {
    #[derive(Clone, Copy)]
    enum Fate {
        Dropped,
        Constant(usize, Type),
        Kept(TermId),
    }

    let mut is_needed = vec![false; terms.len()];
    results.iter().for_each(|&result| is_needed[result] = true);
    for (id, (term, _)) in terms.iter().enumerate().rev() {
        if is_needed[id] {
            term.operands().iter().for_each(|&operand| is_needed[operand] = true);
        }
    }

    let (mut kept, mut words) =
        (Vec::with_capacity(2 * terms.len()), Vec::with_capacity(terms.len()));
    let mut place = |fate: Fate, kept: &mut Vec<(Term, Type)>| match fate {
        Fate::Kept(id) => id,
        Fate::Constant(number, dtype) => {
            kept.push((Term::Constant(words.len()), dtype));
            words.extend_from_slice(&constants[number][..dtype.size().div_ceil(8)]);
            kept.len() - 1
        }
        Fate::Dropped => unreachable!("what a needed term uses is needed"),
    };
    let mut fates: Vec<Fate> = Vec::with_capacity(terms.len());
    for (entry, is_needed) in terms.iter_mut().zip(is_needed) {
        let fate = match *entry {
            (Term::Constant(number), dtype) => Fate::Constant(number, dtype),
            _ if !is_needed => Fate::Dropped,
            _ => {
                for id in entry.0.operands_mut() {
                    *id = place(fates[*id], &mut kept);
                }
                kept.push(std::mem::replace(entry, (Term::Constant(0), Type::Bool)));
                Fate::Kept(kept.len() - 1)
            }
        };
        fates.push(fate);
    }
    let results = results.iter().map(|&result| place(fates[result], &mut kept)).collect();
    (kept, results, words)
}

/// Makes a port for each input that is used, and for no other.
struct PortBuilder<'a> {
    inputs: &'a [Operand],
    indices: &'a [tape::IndexRequest],
    made: Vec<(PortSource, Operand)>,
}

impl PortBuilder<'_> {
    /// A term on the tape names an array by its number among the inputs. This puts its port's number there.
    fn assign(&mut self, terms: &mut [(Term, Type)]) {
        let mut is_wrapped = vec![false; self.inputs.len()];
        for (term, _) in &*terms {
            if let Term::Read(Read { port, rule: EdgeRule::Wrap, .. }) = *term {
                is_wrapped[port] = true;
            }
        }
        for (term, _) in terms {
            match term {
                Term::Read(Read { port, steps, rule, .. }) => {
                    // A read of the element itself can use either kind of halo, so it takes the one that exists.
                    let wraps = *rule == EdgeRule::Wrap || (steps.is_empty() && is_wrapped[*port]);
                    *port = self.port(PortSource::Input { number: *port, wraps });
                    let operand = &mut self.made[*port].1;
                    operand.reads = true;
                    operand.role.widen(steps, wraps);
                }
                Term::Table { port, .. } => {
                    *port = self.port(PortSource::Input { number: *port, wraps: false });
                    self.made[*port].1.reads = true;
                }
                Term::Index { port } => *port = self.port(PortSource::Index(*port)),
                _ => {}
            }
        }
    }

    fn port(&mut self, source: PortSource) -> usize {
        if let Some(port) = self.made.iter().position(|(known, _)| *known == source) {
            return port;
        }
        let operand = match source {
            // A port starts unread, and `assign` marks it if a term reads it. Others are not uploaded.
            PortSource::Input { number, .. } => self.inputs[number].clone().write_only(),
            // An index is laid out as an array is. The "address" of each element is its value.
            PortSource::Index(number) => {
                let (input, axis) = self.indices[number];
                let shape = &self.inputs[input].shape;
                let strides = match axis {
                    Some(axis) => {
                        (0..shape.len()).map(|other| isize::from(other == axis)).collect()
                    }
                    None => row_major_strides(shape, 1),
                };
                Operand { strides, ..self.inputs[input].clone() }
            }
        };
        self.made.push((source, operand));
        self.made.len() - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Expr, while_loop};

    fn formula(closure: impl FnOnce(Expr<f32>, Expr<f32>) -> Expr<f32>) -> (Formula, usize) {
        let arrays = ndarray::Array2::<f32>::zeros((2, 3));
        let operand =
            |row: usize, writes: bool| Operand::host(&arrays[[row, 0]], &arrays.row(row), writes);
        let recording = Recording::new(|inputs| {
            let [x, y] =
                [0, 1].map(|row| Expr::element(inputs.enrol(operand(row, false).unwrap())));
            Ok(closure(x, y))
        });
        let job = recording.unwrap().into_map(vec![operand(0, true).unwrap()]).unwrap();
        let Program::Formula(formula) = job.program else { panic!("not a formula") };
        (formula, job.ports.len())
    }

    #[test]
    fn repeated_and_unused_work_is_left_out() {
        let (formula, ports) = formula(|x, y| {
            let _unused = y.sin();
            (x * x).exp() + (x * x).exp() * (Expr::from(2.0) + 3.0)
        });
        let pieces = formula.dataflow.sum_over_terms(|term| usize::from(term.piece().is_some()));
        assert_eq!((pieces, ports), (4, 2));
        assert_eq!(formula.constants, [u64::from(5_f32.to_bits())]);
    }

    #[test]
    fn captured_numbers_are_not_part_of_the_graph() {
        let with = |rate: f32| formula(|x, y| x * rate + y * 0.5).0;
        assert!(
            [0.0, 0.5, 1.0, f32::NAN].iter().all(|&rate| with(rate).dataflow == with(7.0).dataflow)
        );
        assert_ne!(with(1.0).constants, with(7.0).constants);
    }

    #[test]
    fn a_loops_limit_and_numbers_are_parameters_and_its_limits_bound_its_work() {
        let with = |limit: u32, bound: f32| {
            let halve = |x: Expr<f32>| while_loop(x, 10, |x| x.gt(bound), |x| x * 0.5).0;
            formula(|x, y| while_loop(x, limit, |x| x.lt(bound), |x| halve(x) + y.sin()).0).0
        };
        let cases = [(0, 0.0), (10, 0.5), (u32::MAX, f32::NAN)];
        assert!(
            cases
                .iter()
                .all(|&(limit, bound)| with(limit, bound).dataflow == with(7, 3.0).dataflow)
        );

        let work = |formula: Formula| formula.dataflow.most_work(&formula.constants);
        let step = work(with(1, 3.0)) - work(with(0, 3.0));
        assert!((30..100).contains(&step), "{step}");
        assert_eq!(work(with(1000, 3.0)), work(with(0, 3.0)) + 1000 * step);
    }
}

//! A closure as data: typed operations, each on the values of earlier ones.

use ndstream_kernels::__private::EdgeRule;
use ndstream_kernels::builtin::pieces::folds::Fold;
use ndstream_kernels::builtin::pieces::{MAX_OPERANDS, Operation, Piece, Type, table};
use smallvec::SmallVec;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

/// A term's place in its dataflow.
pub(crate) type TermId = usize;

/// What a kernel computes for each element.
///
/// A dataflow holds no number that the closure captured. So closures that differ only in those have
/// equal dataflows, and share a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Dataflow {
    /// The terms, each after its operands, and each with the type of its value.
    pub terms: Vec<(Term, Type)>,
    /// Each result's term, and the port that it goes to.
    pub results: Vec<(TermId, usize)>,
}

/// One node of a dataflow. Its tag is a plain byte, which is quicker to test and to copy than one that the compiler hides
/// in a field.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub(crate) enum Term {
    /// The job's constant that starts at this word.
    Constant(usize),
    Read(Read),
    /// The element's number in a port whose role is to be an index.
    Index {
        port: usize,
    },
    /// An `i64` that describes a port in the role of a table.
    Table {
        port: usize,
        field: TableField,
    },
    /// One of the table's operations. The operands that the piece does not take are 0.
    Apply {
        piece: PieceId,
        operands: [TermId; MAX_OPERANDS],
    },
    /// A loop that each element runs by itself. Its operands are the first value of each state, the
    /// limit on the steps, and then the values that the body takes from outside. It has no value,
    /// and only a `LoopResult` may use it.
    Loop(Arc<LoopBody>, Vec<TermId>),
    /// A loop's last value of the state with this number. The number after the last state's stands
    /// for the count of the steps.
    LoopResult(TermId, usize),
    /// Inside a loop's body, the loop's operand with this number, or that state's current value. In the
    /// epilogue of an operation, that operation's result.
    Argument(usize),
    /// The first side's value before the index `at` of the domain's `axis`, and the second's from there
    /// on. Only a planned kernel has this term. Its jobs each get one side in the term's place.
    Concatenation {
        axis: usize,
        at: usize,
        sides: [TermId; 2],
    },
    /// The state of a fold before any value.
    Identity(FoldId),
    /// The state after all values of the element's *lane*: the elements that differ from it only
    /// along the job's folded axes.
    Fold(FoldId, TermId),
    /// The state after all values of the element's row, which only the CPU device computes. In a job
    /// that accumulates, a row lies across the lanes, along the one axis that is not folded.
    RowFold(FoldId, TermId),
    /// The state before this element of the lane. The operands are the first state and the values.
    Scan(FoldId, [TermId; 2]),
    /// A result that counts each element in the bin that its `i64` names, if there is such a bin.
    Count(TermId),
    /// A result that adds its second operand, a `u64` or an `f64`, to the bin that its first names.
    Scatter([TermId; 2]),
}

/// The condition and the step of a loop.
///
/// A body names no port and no constant: all that it needs comes as an operand of the loop. So passes
/// over a dataflow can treat a loop as one operation, and need not look inside.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LoopBody {
    /// Each term is an `Argument`, an `Apply`, a `Loop` or a `LoopResult`. The states come first,
    /// then what the condition needs, and last what only the step needs.
    pub terms: Vec<(Term, Type)>,
    /// The `bool` that says whether the element takes another step.
    pub condition: TermId,
    /// The first term that only the step needs. An element that stops must not compute the terms
    /// from here on, since they could report a bad index.
    pub step_start: TermId,
    /// The value of each state after a step.
    pub next: Vec<TermId>,
}

/// An element of a port, or one of its neighbours.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Read {
    pub port: usize,
    /// How far away the neighbour is along each axis, from the last axis backwards. The list never
    /// ends in 0, so it is empty for the element itself.
    pub steps: SmallVec<[isize; 3]>,
    pub rule: EdgeRule,
    /// The constant that lies past the edge, if that is the rule.
    pub outside: Option<TermId>,
}

/// What a kernel is told about a table. The fields are in the order of their words in a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TableField {
    First,
    Stride,
    Len,
    /// The address at which a bad index is noted.
    Fault,
}

/// A row of one of the kernel crate's tables, compared by its address.
#[derive(Debug)]
pub(crate) struct Id<T: 'static>(pub &'static T);

pub(crate) type PieceId = Id<Piece>;
pub(crate) type FoldId = Id<Fold>;

impl Dataflow {
    pub fn reads(&self) -> impl Iterator<Item = (TermId, &Read)> {
        self.terms.iter().enumerate().filter_map(|(id, (term, _))| match term {
            Term::Read(read) => Some((id, read)),
            _ => None,
        })
    }

    /// Adds up `weight` over all terms. The terms in a loop's body count once.
    pub fn sum_over_terms(&self, weight: impl Fn(&Term) -> usize) -> usize {
        sum_over_terms(&self.terms, &weight)
    }

    pub fn has_row_fold(&self) -> bool {
        self.terms.iter().any(|(term, _): &(Term, Type)| matches!(term, Term::RowFold(..)))
    }

    /// The same dataflow, in which each fold takes a row.
    pub fn with_row_folds(&self) -> Self {
        let mut dataflow: Self = self.clone();
        for (term, _) in &mut dataflow.terms {
            if let Term::Fold(fold, values) = *term {
                *term = Term::RowFold(fold, values);
            }
        }
        dataflow
    }

    pub fn has_loop(&self) -> bool {
        self.terms.iter().any(|(term, _): &(Term, Type)| matches!(term, Term::Loop(..)))
    }

    /// Whether any term can report a bad index.
    pub fn checks_indices(&self) -> bool {
        self.sum_over_terms(|term: &Term| term.piece().is_some_and(is_index_check).into()) > 0
    }

    /// The number of terms that one element computes if every loop runs to its limit.
    pub fn most_work(&self, constants: &[u64]) -> usize {
        most_work(&self.terms, &|term: &Term| match *term {
            Term::Constant(word) => Some(constants[word] as u32),
            _ => None,
        })
    }

    /// The type of the elements that are looked up in the table in `port`, if any are.
    pub fn table_type(&self, port: usize) -> Option<Type> {
        let address: Term = Term::Table { port, field: TableField::First };
        table_type(&self.terms, &|term: &Term| *term == address)
    }

    pub fn push(&mut self, term: Term, dtype: Type) -> TermId {
        self.terms.push((term, dtype));
        self.terms.len() - 1
    }

    /// The terms that `results` need, with `stand_in` in place of any for which it gives one.
    pub fn extract(
        &self,
        results: &[(TermId, usize)],
        mut stand_in: impl FnMut(TermId) -> Option<Term>,
    ) -> Self {
        let mut kept: Vec<Option<Term>> = vec![None; self.terms.len()];
        let mut is_needed = vec![false; self.terms.len()];
        results.iter().for_each(|&(result, _)| is_needed[result] = true);
        for (id, (term, _)) in self.terms.iter().enumerate().rev() {
            if is_needed[id] {
                let term = kept[id].insert(stand_in(id).unwrap_or_else(|| term.clone()));
                term.operands().iter().for_each(|&operand| is_needed[operand] = true);
            }
        }
        let (mut part, mut moved) = (Self::default(), vec![0; self.terms.len()]);
        for (id, term) in kept.into_iter().enumerate() {
            let Some(mut term) = term else { continue };
            term.operands_mut().iter_mut().for_each(|operand| *operand = moved[*operand]);
            moved[id] = part.push(term, self.type_of(id));
        }
        part.results = results.iter().map(|&(result, port)| (moved[result], port)).collect();
        part
    }

    /// If the first result is a fold, that fold and the term whose values it takes.
    pub fn result_fold(&self) -> Option<(FoldId, TermId)> {
        match self.terms[self.results[0].0].0 {
            Term::Fold(fold, operand) => Some((fold, operand)),
            _ => None,
        }
    }

    pub fn type_of(&self, term: TermId) -> Type {
        self.terms[term].1
    }
}

impl LoopBody {
    /// The number of states. It is also the position of the limit among the loop's operands.
    pub fn states(&self) -> usize {
        self.next.len()
    }

    /// The types of the loop's results: each state, and last the count of the steps.
    pub fn result_types(&self) -> impl Iterator<Item = Type> {
        self.terms[..self.states()]
            .iter()
            .map(|&(_, dtype): &(Term, Type)| dtype)
            .chain([Type::U32])
    }

    /// The number of terms, with those of inner loops.
    pub fn size(&self) -> usize {
        sum_over_terms(&self.terms, &|_| 1)
    }

    /// The type of the elements of the table whose address is the loop's operand `position`.
    pub fn table_type(&self, position: usize) -> Option<Type> {
        table_type(&self.terms, &|term: &Term| *term == Term::Argument(position))
    }

    /// The most terms that one element computes, given the operands that are known limits.
    pub fn most_work(&self, limits: &[Option<u32>]) -> usize {
        let limit_in = |term: &Term| match *term {
            Term::Argument(position) => limits[position],
            _ => None,
        };
        let steps: u32 = limits[self.states()].unwrap_or(u32::MAX);
        most_work(&self.terms, &limit_in).saturating_mul(steps as usize)
    }
}

/// Adds up `weight` over `terms`, and over the bodies of the loops among them.
fn sum_over_terms(terms: &[(Term, Type)], weight: &dyn Fn(&Term) -> usize) -> usize {
    let with_body = |(term, _): &(Term, Type)| match term {
        Term::Loop(body, _) => weight(term) + sum_over_terms(&body.terms, weight),
        _ => weight(term),
    };
    terms.iter().map(with_body).sum()
}

/// The most terms that one element computes. `limit_in` gives the number in a term that is a limit.
fn most_work(terms: &[(Term, Type)], limit_in: &dyn Fn(&Term) -> Option<u32>) -> usize {
    let work = |(term, _): &(Term, Type)| match term {
        Term::Loop(body, operands) => body
            .most_work(&Vec::from_iter(operands.iter().map(|&id: &TermId| limit_in(&terms[id].0)))),
        _ => 1,
    };
    terms.iter().map(work).fold(0, usize::saturating_add)
}

/// The type of a table's elements, which is that of the look-up that takes the table's address.
fn table_type(terms: &[(Term, Type)], is_address: &dyn Fn(&Term) -> bool) -> Option<Type> {
    terms.iter().find_map(|(term, dtype): &(Term, Type)| {
        let position: usize =
            term.operands().iter().position(|&id: &TermId| is_address(&terms[id].0))?;
        match term {
            Term::Loop(body, _) => body.table_type(position),
            _ => Some(*dtype),
        }
    })
}

impl Term {
    /// The piece that the term computes with, if it has one.
    pub fn piece(&self) -> Option<&'static Piece> {
        match self {
            Self::Apply { piece, .. } => Some(piece.0),
            Self::Fold(fold, _) | Self::Scan(fold, _) => Some(&fold.0.step),
            _ => None,
        }
    }

    /// The term that reads the element itself, and no neighbour, from `port`.
    pub fn read(port: usize) -> Self {
        Self::Read(Read { port, steps: SmallVec::new(), rule: EdgeRule::Nearest, outside: None })
    }

    pub fn apply(piece: &'static Piece, given: &[TermId]) -> Self {
        let operands = std::array::from_fn(|k| given.get(k).copied().unwrap_or(0));
        Self::Apply { piece: Id(piece), operands }
    }

    /// The terms whose values this term needs.
    pub fn operands(&self) -> &[TermId] {
        match self {
            Self::Apply { piece, operands } => &operands[..piece.operands.len()],
            Self::Read(read) => read.outside.as_slice(),
            Self::Fold(_, value)
            | Self::RowFold(_, value)
            | Self::Count(value)
            | Self::LoopResult(value, _) => std::slice::from_ref(value),
            Self::Scan(_, pair) | Self::Scatter(pair) | Self::Concatenation { sides: pair, .. } => {
                pair
            }
            Self::Loop(_, operands) => operands,
            Self::Constant(_)
            | Self::Index { .. }
            | Self::Table { .. }
            | Self::Identity(_)
            | Self::Argument(_) => &[],
        }
    }

    pub fn operands_mut(&mut self) -> &mut [TermId] {
        match self {
            Self::Apply { piece, operands } => &mut operands[..piece.operands.len()],
            Self::Read(read) => read.outside.as_mut_slice(),
            Self::Fold(_, value)
            | Self::RowFold(_, value)
            | Self::Count(value)
            | Self::LoopResult(value, _) => std::slice::from_mut(value),
            Self::Scan(_, pair) | Self::Scatter(pair) | Self::Concatenation { sides: pair, .. } => {
                pair
            }
            Self::Loop(_, operands) => operands,
            Self::Constant(_)
            | Self::Index { .. }
            | Self::Table { .. }
            | Self::Identity(_)
            | Self::Argument(_) => &mut [],
        }
    }

    /// The port that the term names, if it names one.
    pub fn port_mut(&mut self) -> Option<&mut usize> {
        match self {
            Self::Read(Read { port, .. }) | Self::Index { port } | Self::Table { port, .. } => {
                Some(port)
            }
            _ => None,
        }
    }

    /// Whether the term adds to bins, and has no value of its own.
    pub fn scatters(&self) -> bool {
        matches!(self, Self::Count(_) | Self::Scatter(_))
    }
}

/// Whether `piece` reports a bad index. Every other piece only gives a value.
pub(crate) fn is_index_check(piece: &Piece) -> bool {
    std::ptr::eq(piece, &table::check_index()[0][0])
}

/// An operation's piece for the type `dtype`.
pub(crate) fn piece_for(operation: Operation, dtype: Type) -> Option<&'static Piece> {
    operation.iter().copied().flatten().find(|piece| piece.dtype == dtype)
}

/// The one of `folds` whose values have the type `dtype`. There must be one.
pub(crate) fn fold_for(folds: &'static [Fold], dtype: Type) -> FoldId {
    let found = folds.iter().find(|fold| fold.step.operands[1] == dtype);
    Id(found.unwrap_or_else(|| unreachable!("`{}` takes no {dtype:?}", folds[0].step.name)))
}

impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> Deref for Id<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0
    }
}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl<T> Eq for Id<T> {}

impl<T> Hash for Id<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

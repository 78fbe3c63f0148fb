//! Records the operations that a closure performs. Each thread has its own tape, so that
//! [`Expr`](super::Expr) can be `Copy` and have no lifetime.

use crate::job::{Id, Term, TermId, is_index_check};
use crate::{Error, Result};
use ndstream_kernels::builtin::pieces::{MAX_OPERANDS, Piece, Type};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::{Cell, RefCell};
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The most operations in a closure. The driver would take many seconds to compile more.
pub(super) const MAX_OPERATIONS: usize = 4096;

/// The most operations that are kept before the unused ones are dropped. It stops a runaway loop
/// from filling the memory.
const MAX_RECORDED: usize = 1 << 20;

/// The memory of a tape with more terms than this is freed, and not kept for the next closure.
const MOST_IN_SPARE: usize = 256;

/// A number as it lies in memory, padded with zeroes.
pub(super) type Bits = [u64; 2];

/// An `Expr` whose type is data. It is `pub` only because a sealed trait names it.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    pub(super) dtype: Type,
    pub(super) origin: Origin,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Origin {
    Constant(Bits),
    Term { tape: u64, id: TermId },
}

/// One of a closure's inputs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InputId {
    tape: u64,
    pub(super) number: usize,
}

/// The input whose index a closure asks for, and the axis. Without an axis, it is the flat index.
pub(crate) type IndexRequest = (usize, Option<usize>);

/// The closure itself, or the body of one loop. A scope's number is greater than those around it.
type ScopeId = usize;

/// The scope outside all loops.
const OUTERMOST: ScopeId = 0;

/// All that one closure has done so far.
///
/// Until the tape becomes a dataflow, a term's port is the number of an input, or a position in
/// `indices`, and a constant's word is a position in `constants`.
#[derive(Default)]
pub(super) struct Tape {
    serial: u64,
    pub terms: Vec<(Term, Type)>,
    pub constants: Vec<Bits>,
    pub indices: Vec<IndexRequest>,
    /// The scope of each term. It is the innermost of its operands' scopes, so what does not depend
    /// on a loop's state is computed before the loop.
    scopes: Vec<ScopeId>,
    /// The loops that are being recorded, from the outermost inwards.
    open_loops: Vec<ScopeId>,
    loops_begun: usize,
    /// For the hash of a term and its scope, the first term that had it. Copying each term as a key would slow a small job.
    known: FxHashMap<u64, TermId>,
    known_constants: FxHashMap<(Bits, Type), TermId>,
    /// The closure's first mistake. It is kept until the end, because an operator cannot return an
    /// error.
    mistake: Option<String>,
}

thread_local! {
    static TAPE: RefCell<Option<Tape>> = const { RefCell::new(None) };
    /// An empty tape that has the memory of an earlier one.
    static SPARE: Cell<Option<Tape>> = const { Cell::new(None) };
}

/// No two tapes of the process have the same serial number, and none has 0.
static SERIALS: AtomicU64 = AtomicU64::new(1);

impl Tape {
    /// Keeps the tape's memory for this thread's next closure, since allocating it takes much of a tiny job's time.
    pub fn recycle(self) {
        let Self { mut terms, mut constants, mut scopes, mut known, mut known_constants, .. } =
            self;
        if scopes.len() > MOST_IN_SPARE {
            return;
        }
        terms.clear();
        constants.clear();
        scopes.clear();
        known.clear();
        known_constants.clear();
        let spare: Self =
            Self { terms, constants, scopes, known, known_constants, ..Self::default() };
        // A job may run in the destructor of another thread-local, when `SPARE` has gone.
        let _ = SPARE.try_with(|cell: &Cell<Option<Self>>| cell.set(Some(spare)));
    }

    /// Records `term`, unless it has been recorded before.
    #[inline]
    pub fn push(&mut self, term: Term, dtype: Type) -> TermId {
        if self.terms.len() >= MAX_RECORDED {
            return self.refuse(|| too_long(&format!("over {MAX_RECORDED}")));
        }
        let scope: ScopeId = self.scope_for(&term);
        let next: TermId = self.terms.len();
        let earlier: TermId =
            *self.known.entry(FxBuildHasher.hash_one((&term, scope))).or_insert(next);
        if earlier < next && (&self.terms[earlier].0, self.scopes[earlier]) == (&term, scope) {
            return earlier;
        }
        self.terms.push((term, dtype));
        self.scopes.push(scope);
        next
    }

    fn scope_for(&self, term: &Term) -> ScopeId {
        let Some(&innermost) = self.open_loops.last() else { return OUTERMOST };
        match term {
            // A bad index is an error only in a step that is taken, so its check stays in the loop.
            // So does an inner loop, which may have such a check.
            Term::Apply { piece, .. } if is_index_check(piece) => innermost,
            Term::Argument(_) | Term::Loop(..) => innermost,
            _ => {
                let scopes = term.operands().iter().filter_map(|&id: &TermId| self.scopes.get(id));
                scopes.copied().max().unwrap_or(OUTERMOST)
            }
        }
    }

    /// Starts the body of a loop, and returns how many loops are now open.
    pub fn begin_loop(&mut self) -> usize {
        self.loops_begun += 1;
        self.open_loops.push(self.loops_begun);
        self.open_loops.len()
    }

    /// Ends all loops but the outermost `depth`. Their terms can no longer be used.
    pub fn end_loops(&mut self, depth: usize) {
        self.open_loops.truncate(depth);
    }

    /// Whether a term belongs to the body of the innermost open loop.
    pub fn is_in_loop(&self, id: TermId) -> bool {
        self.open_loops.last() == Some(&self.scopes[id])
    }

    pub fn has_mistake(&self) -> bool {
        self.mistake.is_some()
    }

    /// The term that holds `value`. A value of another closure, or of a loop that has ended, is
    /// refused.
    #[inline]
    pub fn term_of(&mut self, value: Value) -> TermId {
        match value.origin {
            Origin::Term { tape, id } if tape == self.serial => match self.scopes.get(id) {
                Some(scope) if *scope == OUTERMOST || self.open_loops.contains(scope) => id,
                _ => self.refuse(escaped),
            },
            Origin::Term { .. } => self.refuse(foreign),
            Origin::Constant(bits) => {
                *self.known_constants.entry((bits, value.dtype)).or_insert_with(|| {
                    self.terms.push((Term::Constant(self.constants.len()), value.dtype));
                    self.scopes.push(OUTERMOST);
                    self.constants.push(bits);
                    self.terms.len() - 1
                })
            }
        }
    }

    pub fn number_of(&mut self, input: InputId) -> usize {
        if input.tape == self.serial { input.number } else { self.refuse(foreign) }
    }

    /// Notes a mistake, and returns a number that will never be used.
    pub fn refuse(&mut self, problem: impl FnOnce() -> String) -> usize {
        self.mistake.get_or_insert_with(problem);
        0
    }
}

fn foreign() -> String {
    "it uses an `Expr` from another closure; use only its own parameters".into()
}

fn escaped() -> String {
    "it uses an `Expr` from inside a `while_loop` after that loop; make it part of the loop's state"
        .into()
}

pub(super) fn too_long(operations: &str) -> String {
    let limit = MAX_OPERATIONS;
    format!(
        "it has {operations} operations, and the limit is {limit}; split it in two, or use \
         `while_loop` for steps that repeat"
    )
}

impl InputId {
    /// The input with this number, of the closure that is being recorded.
    pub(super) fn new(number: usize) -> Self {
        Self { tape: TAPE.with_borrow(|tape| tape.as_ref().map_or(0, |tape| tape.serial)), number }
    }
}

/// Calls `act` with the tape of the closure that is being recorded, unless that has made a mistake.
pub(super) fn with_tape<R>(act: impl FnOnce(&mut Tape) -> R) -> Option<R> {
    TAPE.with_borrow_mut(|tape: &mut Option<Tape>| {
        tape.as_mut().filter(|tape: &&mut Tape| !tape.has_mistake()).map(act)
    })
}

/// Records the term that `make` gives, and returns its value. Outside any closure, or after a
/// mistake, it returns a placeholder that no tape accepts.
pub(super) fn record(dtype: Type, make: impl FnOnce(&mut Tape) -> Term) -> Value {
    let origin: Option<Origin> = with_tape(|tape: &mut Tape| {
        let term: Term = make(tape);
        Origin::Term { tape: tape.serial, id: tape.push(term, dtype) }
    });
    Value { dtype, origin: origin.unwrap_or(Origin::Term { tape: 0, id: 0 }) }
}

/// Records one operation, or does it now if all of its operands are constants.
pub(crate) fn apply(piece: &'static Piece, values: &[Value]) -> Value {
    // The pieces rely on this, so it is checked although the types of `Expr` ensure it.
    assert!(values.iter().map(|value| &value.dtype).eq(piece.operands), "{}", piece.name);
    let mut constants = [std::ptr::null(); MAX_OPERANDS];
    for (constant, value) in constants.iter_mut().zip(values) {
        let Origin::Constant(bits) = &value.origin else {
            return record(piece.result, |tape| {
                let term = |k: usize| values.get(k).map_or(0, |&value| tape.term_of(value));
                Term::Apply { piece: Id(piece), operands: std::array::from_fn(term) }
            });
        };
        *constant = bits.as_ptr().cast();
    }
    let mut bits = Bits::default();
    // SAFETY: each operand is one value of the right type. No piece that takes an address gets
    // here, since a table's fields are not constants.
    unsafe { (piece.on_cpu)(1, &constants, bits.as_mut_ptr().cast()) };
    Value { dtype: piece.result, origin: Origin::Constant(bits) }
}

/// Calls `closure` with a new tape. Returns the tape, and the terms of the closure's results.
pub(super) fn with_new_tape(
    closure: impl FnOnce() -> Result<Vec<Value>>,
) -> Result<(Tape, Vec<TermId>)> {
    /// Brings back the tape of an enclosing closure, also after a panic.
    struct Restore(Option<Tape>);

    impl Drop for Restore {
        fn drop(&mut self) {
            TAPE.set(self.0.take());
        }
    }

    let serial = SERIALS.fetch_add(1, Relaxed);
    let spare: Option<Tape> = SPARE.try_with(Cell::take).ok().flatten();
    let _outer = Restore(TAPE.replace(Some(Tape { serial, ..spare.unwrap_or_default() })));
    let results = closure()?;
    let mut tape = TAPE.take().unwrap_or_default();
    // A loop is still open if the closure has caught a panic in its body.
    tape.end_loops(0);
    let results = results.into_iter().map(|result| tape.term_of(result)).collect();
    match tape.mistake.take() {
        Some(problem) => Err(Error::BadFormula { problem }),
        None => Ok((tape, results)),
    }
}

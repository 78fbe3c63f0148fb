//! Records the operations that a closure performs. It is per thread, so that [`Expr`] can be `Copy`
//! and have no lifetime.

use super::float::Float;
use crate::{Error, Result};
use ndstream_kernels::builtin::formula::{Op, evaluate};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Value {
    /// The bits of a number.
    Constant(u64),
    /// The inputs are numbered first, then the nodes.
    Computed { tape: u64, number: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub op: Op,
    pub operands: [Option<Value>; 3],
}

struct Tape {
    serial: u64,
    inputs: usize,
    nodes: Vec<Node>,
    known: HashMap<Node, Value>,
}

thread_local! {
    static TAPE: RefCell<Option<Tape>> = const { RefCell::new(None) };
    static SERIALS: Cell<u64> = const { Cell::new(0) };
}

/// What an operation gives outside any closure. No tape has this serial number.
const STRAY: Value = Value::Computed { tape: 0, number: 0 };

impl Tape {
    fn push(&mut self, node: Node) -> Value {
        self.nodes.push(node);
        Value::Computed { tape: self.serial, number: self.inputs + self.nodes.len() - 1 }
    }

    /// Puts a constant where only a computed value can go.
    fn computed(&mut self, value: Value) -> Value {
        match value {
            Value::Constant(_) => {
                self.push(Node { op: Op::Copy, operands: [Some(value), None, None] })
            }
            Value::Computed { .. } => value,
        }
    }

    fn apply(&mut self, node: Node) -> Value {
        if let Some(&value) = self.known.get(&node) {
            return value;
        }
        // An instruction has room for one constant.
        let mut placed = node;
        let constants = placed
            .operands
            .iter_mut()
            .flatten()
            .filter(|value| matches!(value, Value::Constant(_)));
        constants.skip(1).for_each(|extra| *extra = self.computed(*extra));
        let value = self.push(placed);
        self.known.insert(node, value);
        value
    }
}

/// Records one operation, unless it is on constants or has been recorded before.
pub(super) fn apply<T: Float>(op: Op, values: &[Value]) -> Value {
    let operands: [Option<Value>; 3] = std::array::from_fn(|k| values.get(k).copied());
    let constant = |operand: Option<Value>| match operand {
        Some(Value::Computed { .. }) => None,
        Some(Value::Constant(bits)) => Some(T::from_word(bits)),
        None => Some(T::ZERO),
    };
    if let [Some(x), Some(y), Some(z)] = operands.map(constant) {
        return Value::Constant(evaluate(op, [x, y, z]).to_word());
    }
    TAPE.with_borrow_mut(|tape| {
        tape.as_mut().map_or(STRAY, |tape| tape.apply(Node { op, operands }))
    })
}

/// Calls `closure` on symbolic inputs with a new tape. Returns the operations that it performed and
/// the values that it returned.
pub(super) fn with_new_tape(
    inputs: usize,
    closure: impl FnOnce(Vec<Value>) -> Vec<Value>,
) -> Result<(Vec<Node>, Vec<Value>)> {
    /// Brings back the tape of an enclosing closure, also after a panic.
    struct Restore(Option<Tape>);

    impl Drop for Restore {
        fn drop(&mut self) {
            TAPE.set(self.0.take());
        }
    }

    let serial = SERIALS.get() + 1;
    SERIALS.set(serial);
    let _outer = Restore(TAPE.replace(Some(Tape {
        serial,
        inputs,
        nodes: Vec::new(),
        known: HashMap::new(),
    })));
    let results =
        closure((0..inputs).map(|number| Value::Computed { tape: serial, number }).collect());

    let foreign = || Error::BadFormula {
        problem: "it uses an `Expr` from another closure; use only its own parameters".into(),
    };
    let mut tape = TAPE.take().ok_or_else(foreign)?;
    let outputs: Vec<Value> = results.into_iter().map(|result| tape.computed(result)).collect();
    let mut used =
        tape.nodes.iter().flat_map(|node| node.operands.iter().flatten()).chain(&outputs);
    if used.any(|value| matches!(value, Value::Computed { tape, .. } if *tape != serial)) {
        return Err(foreign());
    }
    Ok((tape.nodes, outputs))
}

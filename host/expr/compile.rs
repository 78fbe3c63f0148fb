//! Turns recorded nodes into instructions: drops those that no result needs, keeps each result in
//! the accumulator when only the next node uses it, and gives the others slots.

use super::tape::{Node, Value};
use crate::job::Bytecode;
use crate::{Error, Result};
use ndstream_kernels::builtin::formula::{ACCUMULATOR, CONSTANT, Instruction, MAX_SLOTS, Op};

/// Past this, a kernel of your own compiles to something much faster.
const MAX_OPERATIONS: usize = 4096;

/// The last use of a value that is an output.
const FOR_EVER: usize = usize::MAX;

fn number(value: &Value) -> Option<usize> {
    match *value {
        Value::Computed { number, .. } => Some(number),
        Value::Constant(_) => None,
    }
}

fn too_large(problem: String) -> Error {
    Error::BadFormula {
        problem: format!("{problem}; split it in two, or write an `#[elementwise]` kernel"),
    }
}

pub(super) fn compile(inputs: usize, nodes: &[Node], outputs: &[Value]) -> Result<Bytecode> {
    let last_use = last_uses(inputs, nodes, outputs);
    let needed: Vec<usize> =
        (inputs..last_use.len()).filter(|&value| last_use[value].is_some()).collect();
    if needed.len() > MAX_OPERATIONS {
        return Err(too_large(format!(
            "it has {} operations, and the limit is {MAX_OPERATIONS}",
            needed.len()
        )));
    }

    // Which value each slot holds.
    let mut slots: Vec<usize> = (0..inputs).collect();
    let slot_of = |slots: &[usize], value: usize| slots.iter().position(|&held| held == value);
    let mut instructions = Vec::with_capacity(needed.len());
    let mut in_accumulator = None;
    for (position, &value) in needed.iter().enumerate() {
        let Node { op, operands } = nodes[value - inputs];
        let mut constant = 0;
        let places = operands.map(|operand| match operand {
            Some(Value::Constant(bits)) => {
                constant = bits;
                CONSTANT
            }
            Some(Value::Computed { number, .. }) if Some(number) != in_accumulator => {
                slot_of(&slots, number).map_or(ACCUMULATOR, |slot| slot as u8)
            }
            _ => ACCUMULATOR,
        });

        let mut store = ACCUMULATOR;
        if last_use[value] != needed.get(position + 1).copied() {
            let free =
                slots.iter().position(|&held| last_use[held].is_none_or(|last| last <= value));
            let slot = free.unwrap_or(slots.len());
            if slot == MAX_SLOTS {
                return Err(too_large(format!(
                    "it keeps more than {MAX_SLOTS} values alive at once"
                )));
            }
            slots.resize(slots.len().max(slot + 1), value);
            (slots[slot], store) = (value, slot as u8);
        }
        let (op, places) = accumulator_first(op, places);
        instructions.push(Instruction::new(op, places, store, constant));
        in_accumulator = Some(value);
    }
    let output_slots =
        outputs.iter().filter_map(number).filter_map(|value| slot_of(&slots, value)).collect();
    Ok(Bytecode { instructions, output_slots, slots: slots.len() })
}

/// For each value, the last needed node that reads it, or `None` if it is not needed.
fn last_uses(inputs: usize, nodes: &[Node], outputs: &[Value]) -> Vec<Option<usize>> {
    let mut last_use = vec![None; inputs + nodes.len()];
    outputs.iter().filter_map(number).for_each(|output| last_use[output] = Some(FOR_EVER));
    for (value, node) in (inputs..inputs + nodes.len()).zip(nodes).rev() {
        if last_use[value].is_some() {
            for operand in node.operands.iter().flatten().filter_map(number) {
                last_use[operand].get_or_insert(value);
            }
        }
    }
    last_use
}

/// As the first operand, the accumulator need not be moved.
fn accumulator_first(op: Op, [x, y, z]: [u8; 3]) -> (Op, [u8; 3]) {
    let mirrored = match op {
        Op::Add | Op::Mul | Op::Equal | Op::MulAdd => Some(op),
        Op::Sub => Some(Op::SubFrom),
        Op::Div => Some(Op::DivInto),
        Op::Less => Some(Op::Greater),
        Op::Greater => Some(Op::Less),
        Op::LessOrEqual => Some(Op::GreaterOrEqual),
        Op::GreaterOrEqual => Some(Op::LessOrEqual),
        _ => None,
    };
    match mirrored {
        Some(mirrored) if y == ACCUMULATOR => (mirrored, [y, x, z]),
        _ => (op, [x, y, z]),
    }
}

#[cfg(test)]
mod tests {
    use crate::Expr;
    use crate::expr::record;

    #[test]
    fn repeated_and_unused_work_is_left_out() {
        let program = record(2, |v: &[Expr<f32>]| {
            let _unused = v[0].sin();
            (v[0] * v[1]).exp() + (v[0] * v[1]).exp() * (Expr::from(2.0) + 3.0)
        });
        assert_eq!(program.unwrap().instructions.len(), 4);
    }

    #[test]
    fn a_chain_needs_no_slots_beyond_its_inputs() {
        let program =
            record(1, |v: &[Expr<f64>]| (0..300).fold(v[0], |x, k| x * x + f64::from(k))).unwrap();
        assert_eq!((program.instructions.len(), program.slots), (600, 1));
    }
}

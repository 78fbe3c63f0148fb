//! Python's operators. Plain numbers are folded, and arrays go to the ufunc that NumPy calls.

use super::mistake::{Result, refuse};
use super::number::Number;
use super::products::matmul;
use super::syntax::{Binary, Comparison, Unary};
use super::ufuncs::*;
use super::value::Value;
use ndstream::{Dtype, Engine};

pub fn unary(operator: Unary, operand: &Value) -> Result<Value> {
    match operand {
        Value::Number(number) => number.unary(operator).map(Value::Number),
        Value::Array(array) => array
            .map(match operator {
                Unary::Minus => &NEGATIVE,
                Unary::Plus => &POSITIVE,
                Unary::Invert => &INVERT,
            })
            .map(Value::Array),
        _ => Err(operand.is_not("an array or a number")),
    }
}

pub fn binary(engine: &Engine, left: &Value, operator: Binary, right: &Value) -> Result<Value> {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) => return a.binary(operator, *b).map(Value::Number),
        // NumPy squares here, which makes bools `int8` where `power` makes them `int64`.
        (Value::Array(base), Value::Number(Number::Int(2)))
            if operator == Binary::Power && base.dtype() == Dtype::Bool && base.ndim() > 0 =>
        {
            return base.map(&SQUARE).map(Value::Array);
        }
        (Value::Array(_), _) | (_, Value::Array(_)) => {}
        // Python would join or repeat them.
        (Value::Sequence { .. }, _) | (_, Value::Sequence { .. }) => {
            refuse!("lists and tuples have no arithmetic; write `array([1, 2])`")
        }
        _ => {}
    }
    let ufunc = match operator {
        Binary::Matmul => {
            return matmul(&left.array(engine)?, &right.array(engine)?).map(Value::Array);
        }
        Binary::Compare(Comparison::Less) => &LESS,
        Binary::Compare(Comparison::LessEqual) => &LESS_EQUAL,
        Binary::Compare(Comparison::Greater) => &GREATER,
        Binary::Compare(Comparison::GreaterEqual) => &GREATER_EQUAL,
        Binary::Compare(Comparison::Equal) => &EQUAL,
        Binary::Compare(Comparison::NotEqual) => &NOT_EQUAL,
        Binary::Or => &BITWISE_OR,
        Binary::Xor => &BITWISE_XOR,
        Binary::And => &BITWISE_AND,
        Binary::ShiftLeft => &LEFT_SHIFT,
        Binary::ShiftRight => &RIGHT_SHIFT,
        Binary::Add => &ADD,
        Binary::Subtract => &SUBTRACT,
        Binary::Multiply => &MULTIPLY,
        Binary::Divide => &DIVIDE,
        Binary::FloorDivide => &FLOOR_DIVIDE,
        Binary::Remainder => &REMAINDER,
        Binary::Power => &POWER,
    };
    ufunc.apply(engine, &[left.operand(engine)?, right.operand(engine)?]).map(Value::Array)
}

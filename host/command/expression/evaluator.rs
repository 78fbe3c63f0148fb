//! Walks the tree of an expression, and builds the lazy array that it describes.

use super::array::Array;
use super::call::{Call, Given};
use super::dtype::Kind;
use super::mistake::{Result, Span, refuse};
use super::names::{self, Callee};
use super::number::{Number, too_large};
use super::syntax::{Argument, Atom, Node, Step};
use super::value::Value;
use super::{elementwise, indexing, operators};
use ndstream::{Dtype, Engine};
use std::collections::BTreeMap;

pub type Inputs<'a> = BTreeMap<&'a str, Array>;

/// It computes only what a shape or one of NumPy's checks depends on, such as the length of a `bincount`.
pub fn evaluate(tree: &Node<'_>, engine: &Engine, inputs: &Inputs<'_>) -> Result<Array> {
    let result = Evaluator { engine, inputs }.node(tree)?;
    result.array(engine).map_err(|mistake| mistake.at(&tree.span))
}

struct Evaluator<'a> {
    engine: &'a Engine,
    inputs: &'a Inputs<'a>,
}

impl<'a> Evaluator<'a> {
    fn node(&self, node: &Node<'a>) -> Result<Value> {
        let (mut value, steps) = match self.dotted(node)? {
            Some(value) => (value, &node.steps[1..]),
            None => {
                let atom = self.atom(&node.atom).map_err(|mistake| mistake.at(&node.atom_span))?;
                (atom, &node.steps[..])
            }
        };
        for (step, span) in steps {
            value = self.step(value, step, span).map_err(|mistake| mistake.at(span))?;
        }
        Ok(value)
    }

    /// Calls a function with a dot in its name, such as `maximum.accumulate`, if the node starts with one.
    fn dotted(&self, node: &Node<'a>) -> Result<Option<Value>> {
        let (Atom::Name(first), Some((step, end))) = (&node.atom, node.steps.first()) else {
            return Ok(None);
        };
        let (Step::Attribute(second) | Step::Method(second, _)) = step else { return Ok(None) };
        if self.inputs.contains_key(first) {
            return Ok(None);
        }
        let name = format!("{first}.{second}");
        let result = match (step, names::callee(&name)) {
            (Step::Method(_, arguments), Some(_)) => {
                self.call(&name, self.given(arguments)?).map(Some)
            }
            (_, Some(_)) => Err(names::unknown_name(&name, &[])),
            (_, None) => names::unknown_dotted(first, &name).map_or(Ok(None), Err),
        };
        result.map_err(|mistake| mistake.at(&(node.atom_span.start..end.end)))
    }

    fn atom(&self, atom: &Atom<'a>) -> Result<Value> {
        Ok(match atom {
            Atom::Number(number) => Value::Number(*number),
            Atom::Text(text) => Value::Text((*text).into()),
            Atom::Ellipsis => Value::Ellipsis,
            // An input hides a constant of its name, so a file can be called `e`.
            Atom::Name(name) => (self.inputs.get(name).cloned().map(Value::Array))
                .or_else(|| names::constant(name))
                .ok_or_else(|| names::unknown_name(name, &self.input_names()))?,
            Atom::Call(name, arguments) => match names::callee(name) {
                Some(_) => self.call(name, self.given(arguments)?)?,
                None => return Err(names::unknown_function(name, &self.input_names())),
            },
            Atom::Unary(operator, operand) => operators::unary(*operator, &self.node(operand)?)?,
            Atom::Tuple(items) | Atom::List(items) => Value::Sequence {
                items: items.iter().map(|item| self.node(item)).collect::<Result<_>>()?,
                is_tuple: matches!(atom, Atom::Tuple(_)),
            },
            Atom::Slice(parts) => {
                let [start, stop, step] = &**parts;
                Value::Slice([self.bound(start)?, self.bound(stop)?, self.bound(step)?])
            }
        })
    }

    fn bound(&self, part: &Option<Node<'a>>) -> Result<Option<i128>> {
        let Some(node) = part else { return Ok(None) };
        match self.node(node)? {
            Value::None => Ok(None),
            value => value.integer().map(Some).map_err(|mistake| mistake.at(&node.span)),
        }
    }

    fn step(&self, value: Value, step: &Step<'a>, span: &Span) -> Result<Value> {
        let own = |value: Value| Given { keyword: None, value, span: span.clone() };
        match step {
            Step::Binary(operator, right) => {
                operators::binary(self.engine, &value, *operator, &self.node(right)?)
            }
            Step::Index(key) => indexing::index(&value, &self.node(key)?),
            _ if !matches!(value, Value::Array(_) | Value::Number(_)) => {
                Err(value.is_not("an array before the `.`"))
            }
            Step::Attribute("dtype") => Ok(Value::Dtype(value.array(self.engine)?.dtype())),
            Step::Attribute(name) => match names::ATTRIBUTES.iter().find(|own| own.0 == *name) {
                Some((_, function)) => self.call(function, vec![own(value)]),
                None => Err(names::unknown_member(name)),
            },
            Step::Method(name, _) if !names::is_method(name) => Err(names::unknown_member(name)),
            Step::Method("conj" | "conjugate", arguments) if arguments.is_empty() => {
                elementwise::conjugate(value)
            }
            Step::Method(name, arguments) => {
                let mut given = self.given(arguments)?;
                // These two take the items of their tuple one by one, too.
                if let ("reshape" | "transpose", [first, .., last]) = (*name, &given[..])
                    && given.iter().all(|argument| argument.keyword.is_none())
                {
                    let span = first.span.start..last.span.end;
                    let value = Value::tuple(given.into_iter().map(|argument| argument.value));
                    given = vec![Given { keyword: None, value, span }];
                }
                given.insert(0, own(value));
                self.call(name, given)
            }
        }
    }

    fn given(&self, arguments: &[Argument<'a>]) -> Result<Vec<Given<'a>>> {
        let evaluate = |Argument { keyword, value }: &Argument<'a>| {
            Ok(Given {
                keyword: keyword.clone(),
                value: self.node(value)?,
                span: value.span.clone(),
            })
        };
        arguments.iter().map(evaluate).collect()
    }

    fn call(&self, name: &str, given: Vec<Given<'a>>) -> Result<Value> {
        let engine = self.engine;
        match names::callee(name).ok_or_else(|| names::unknown_function(name, &[]))? {
            Callee::Function(function) => {
                (function.build)(&Call::bind(engine, function.signature, given)?)
            }
            Callee::Ufunc(ufunc) => {
                let parameters = if ufunc.arity == 1 { &["x"][..] } else { &["x1", "x2"] };
                let signature = format!("{name}({})", parameters.join(", "));
                let call = Call::bind(engine, &signature, given)?;
                let operands = parameters.iter().map(|parameter| call.operand(parameter));
                ufunc.apply(engine, &operands.collect::<Result<Vec<_>>>()?).map(Value::Array)
            }
            Callee::Dtype(dtype) => {
                let signature = format!("{name}(x)");
                Call::bind(engine, &signature, given)?.get("x", |x| match name {
                    "bool" | "int" | "float" | "complex" => plain(x, name, dtype),
                    _ => x.array_of(engine, Some(dtype)).map(Value::Array),
                })
            }
        }
    }

    fn input_names(&self) -> Vec<&str> {
        self.inputs.keys().copied().collect()
    }
}

/// Python's own conversions, which give a plain number.
fn plain(value: &Value, name: &str, dtype: Dtype) -> Result<Value> {
    if matches!(value, Value::Array(array) if array.ndim() > 0) {
        refuse!("`{name}` takes a single number; write `x.astype({name})`");
    }
    let number = value.number()?;
    Ok(Value::Number(match super::dtype::kind(dtype) {
        Kind::Bool => Number::Bool(number.is_true()),
        Kind::Complex => Number::Complex(number.complex()),
        _ if number.kind() == Kind::Complex => return Err(value.is_not("a real number")),
        Kind::Float => Number::Float(number.real()),
        Kind::Integer if number.real().is_nan() => refuse!("NaN is no integer; keep it a float"),
        Kind::Integer if number.real().abs() >= i128::MAX as f64 => return Err(too_large()),
        Kind::Integer => Number::Int(number.integer().unwrap_or(number.real() as i128)),
    }))
}

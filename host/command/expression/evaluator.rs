//! Walks the tree of an expression, and builds the lazy array that it describes.

use super::arithmetic::too_large;
use super::call::{BoundCall, GivenArgument};
use super::mistake::{Result, TextSpan, refuse};
use super::names::{self, Callee};
use super::object::{IntoObject, LazyArray, Object};
use super::syntax::{Atom, Expression, Suffix, WrittenArgument};
use super::{indexing, operators};
use ndstream::{Dtype, DtypeKind, DynOperand, Engine, PlainNumber};
use std::collections::BTreeMap;

pub type NamedArrays<'a> = BTreeMap<&'a str, LazyArray>;

/// The array that `tree` describes. This computes only what a shape or one of NumPy's checks
/// depends on, such as the length of a `bincount`.
pub fn evaluate(
    tree: &Expression<'_>,
    engine: &Engine,
    inputs: &NamedArrays<'_>,
) -> Result<LazyArray> {
    let result = Evaluator { engine, inputs }.expression(tree)?;
    result.array(engine).map_err(|mistake| mistake.at(&tree.span))
}

struct Evaluator<'a> {
    engine: &'a Engine,
    inputs: &'a NamedArrays<'a>,
}

impl<'a> Evaluator<'a> {
    fn expression(&self, expression: &Expression<'a>) -> Result<Object> {
        let (mut value, suffixes) = match self.dotted_call(expression)? {
            Some(value) => (value, &expression.suffixes[1..]),
            None => {
                let atom = self
                    .atom(&expression.atom)
                    .map_err(|mistake| mistake.at(&expression.atom_span))?;
                (atom, &expression.suffixes[..])
            }
        };
        // An expression is an atom and its suffixes: `.name`, `[key]`, or an operator with its right operand.
        for (suffix, span) in suffixes {
            value = self.suffix(value, suffix, span).map_err(|mistake| mistake.at(span))?;
        }
        Ok(value)
    }

    /// Calls a function with a dot in its name, such as `maximum.accumulate`, if the expression starts with one.
    fn dotted_call(&self, expression: &Expression<'a>) -> Result<Option<Object>> {
        let (Atom::Name(first), Some((suffix, end))) =
            (&expression.atom, expression.suffixes.first())
        else {
            return Ok(None);
        };
        let (Suffix::Attribute(second) | Suffix::Method(second, _)) = suffix else {
            return Ok(None);
        };
        if self.inputs.contains_key(first) {
            return Ok(None);
        }
        let name = format!("{first}.{second}");
        let result = match (suffix, names::callee(&name)) {
            (Suffix::Method(_, arguments), Some(_)) => {
                self.call(&name, self.arguments(arguments)?).map(Some)
            }
            // The name is that of a function, which is not called, and so is no value.
            (_, Some(_)) => Err(names::unknown_name(&name, &[])),
            // The name is that of no function. It is a mistake, or else an array's attribute.
            (_, None) => names::unknown_dotted(first, &name).map_or(Ok(None), Err),
        };
        result.map_err(|mistake| mistake.at(&(expression.atom_span.start..end.end)))
    }

    fn atom(&self, atom: &Atom<'a>) -> Result<Object> {
        Ok(match atom {
            Atom::Number(number) => Object::Number(*number),
            Atom::Text(text) => Object::Text((*text).into()),
            Atom::Ellipsis => Object::Ellipsis,
            // An input hides a constant of its name, so a file can be called `e`.
            Atom::Name(name) => (self.inputs.get(name).cloned().map(Object::Array))
                .or_else(|| names::constant(name))
                .ok_or_else(|| names::unknown_name(name, &self.input_names()))?,
            Atom::Call(name, arguments) => match names::callee(name) {
                Some(_) => self.call(name, self.arguments(arguments)?)?,
                None => return Err(names::unknown_function(name, &self.input_names())),
            },
            Atom::Unary(operator, operand) => {
                operators::unary(*operator, &self.expression(operand)?)?
            }
            Atom::Tuple(items) | Atom::List(items) => Object::Sequence {
                items: items.iter().map(|item| self.expression(item)).collect::<Result<_>>()?,
                is_tuple: matches!(atom, Atom::Tuple(_)),
            },
            Atom::Slice(parts) => {
                let [start, stop, step] = &**parts;
                Object::Slice([self.bound(start)?, self.bound(stop)?, self.bound(step)?])
            }
        })
    }

    fn bound(&self, part: &Option<Expression<'a>>) -> Result<Option<i128>> {
        let Some(expression) = part else { return Ok(None) };
        match self.expression(expression)? {
            Object::None => Ok(None),
            value => value.integer().map(Some).map_err(|mistake| mistake.at(&expression.span)),
        }
    }

    fn suffix(&self, value: Object, suffix: &Suffix<'a>, span: &TextSpan) -> Result<Object> {
        let receiver = |value: Object| GivenArgument { keyword: None, value, span: span.clone() };
        match suffix {
            Suffix::Binary(operator, right) => {
                operators::binary(self.engine, &value, *operator, &self.expression(right)?)
            }
            Suffix::Index(key) => indexing::index(&value, &self.expression(key)?),
            Suffix::Attribute(name) if matches!(value, Object::Record(_)) => {
                indexing::field(&value, name)
            }
            _ if matches!(value, Object::Sequence { is_tuple: true, .. }) => {
                Err(value.is_not("an array before the `.`, such as one that `[0]` or `[1]` picks"))
            }
            _ if !matches!(value, Object::Array(_) | Object::Number(_)) => {
                Err(value.is_not("an array before the `.`"))
            }
            Suffix::Attribute("dtype") => Ok(Object::Dtype(value.array(self.engine)?.dtype()?)),
            Suffix::Attribute(name) => {
                match names::ATTRIBUTES.iter().find(|(attribute, _)| attribute == name) {
                    Some((_, function)) => self.call(function, vec![receiver(value)]),
                    None => Err(names::unknown_member(name)),
                }
            }
            Suffix::Method("sort", _) => {
                refuse!("the method `sort` would change its array; write `sort(x)`")
            }
            Suffix::Method(name, _) if !names::is_method(name) => Err(names::unknown_member(name)),
            // Unlike the function `conj`, the method leaves bools and plain numbers as they are.
            Suffix::Method("conj" | "conjugate", arguments) if arguments.is_empty() => {
                value.conjugate()
            }
            Suffix::Method(name, arguments) => {
                let mut given = self.arguments(arguments)?;
                // The methods `reshape` and `transpose` take the items of their tuple one by one, too.
                if let ("reshape" | "transpose", [first, .., last]) = (*name, &given[..])
                    && given.iter().all(|argument| argument.keyword.is_none())
                {
                    let span = first.span.start..last.span.end;
                    let value = Object::tuple(given.into_iter().map(|argument| argument.value));
                    given = vec![GivenArgument { keyword: None, value, span }];
                }
                given.insert(0, receiver(value));
                self.call(name, given)
            }
        }
    }

    fn arguments(&self, arguments: &[WrittenArgument<'a>]) -> Result<Vec<GivenArgument<'a>>> {
        let evaluate = |WrittenArgument { keyword, value }: &WrittenArgument<'a>| {
            Ok(GivenArgument {
                keyword: keyword.clone(),
                value: self.expression(value)?,
                span: value.span.clone(),
            })
        };
        arguments.iter().map(evaluate).collect()
    }

    fn call(&self, name: &str, given: Vec<GivenArgument<'a>>) -> Result<Object> {
        let engine = self.engine;
        match names::callee(name).ok_or_else(|| names::unknown_function(name, &[]))? {
            Callee::Function(function) => {
                (function.build)(&BoundCall::bind(engine, function.signature, given)?)
            }
            Callee::Ufunc(ufunc) => {
                let parameters = if ufunc.arity() == 1 { &["x"][..] } else { &["x1", "x2"] };
                let signature: String = format!("{name}({})", parameters.join(", "));
                let call = BoundCall::bind(engine, &signature, given)?;
                let operands = parameters.iter().map(|parameter| call.operand(parameter));
                ufunc
                    .apply(engine, &operands.collect::<Result<Vec<DynOperand<'static>>>>()?)
                    .into_object()
            }
            Callee::Dtype(dtype) => {
                let signature: String = format!("{name}(x)");
                BoundCall::bind(engine, &signature, given)?.get("x", |x| match name {
                    "bool" | "int" | "float" | "complex" => to_plain_number(x, name, dtype),
                    _ => x.array_as(engine, Some(dtype)).map(Object::Array),
                })
            }
        }
    }

    fn input_names(&self) -> Vec<&str> {
        self.inputs.keys().copied().collect()
    }
}

/// Python's own conversions, which give a plain number.
fn to_plain_number(value: &Object, name: &str, dtype: Dtype) -> Result<Object> {
    if matches!(value, Object::Array(array) if array.ndim()? > 0) {
        refuse!("`{name}` takes a single number; write `x.astype({name})`");
    }
    let number: PlainNumber = value.number()?;
    Ok(Object::Number(match dtype.kind() {
        DtypeKind::Bool => PlainNumber::Bool(number.is_true()),
        DtypeKind::Complex => PlainNumber::Complex(number.complex()),
        _ if number.kind() == DtypeKind::Complex => return Err(value.is_not("a real number")),
        DtypeKind::Float => PlainNumber::Float(number.real()),
        DtypeKind::Integer if number.real().is_nan() => {
            refuse!("NaN is no integer; keep it a float")
        }
        DtypeKind::Integer if number.real().abs() >= i128::MAX as f64 => return Err(too_large()),
        DtypeKind::Integer => PlainNumber::Int(number.integer().unwrap_or(number.real() as i128)),
    }))
}

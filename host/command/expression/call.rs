//! Matches the arguments of a call to a function's parameters, as Python does.

use super::array::Array;
use super::mistake::{Mistake, Result, Span, did_you_mean, refuse};
use super::ufunc::Operand;
use super::value::Value;
use ndstream::{Dtype, Engine};

pub struct Function {
    /// As in NumPy's manual. Parameters with `=` may be left out, and those after `*` must be named.
    pub signature: &'static str,
    pub build: fn(&Call<'_>) -> Result<Value>,
}

/// Defines a module's `FUNCTIONS`, from each one's signature and body.
macro_rules! functions {
    ($($signature:literal => |$call:ident| $body:expr;)*) => {
        pub const FUNCTIONS: &[$crate::expression::call::Function] = &[$(
            $crate::expression::call::Function {
                signature: $signature,
                build: |$call| $body.map(Into::into),
            }
        ),*];
    };
}
pub(super) use functions;

impl Function {
    pub fn name(&self) -> &'static str {
        self.signature.split('(').next().unwrap_or_default()
    }
}

/// An argument that has been evaluated.
pub struct Given<'a> {
    pub keyword: Option<(&'a str, Span)>,
    pub value: Value,
    pub span: Span,
}

pub struct Call<'a> {
    pub engine: &'a Engine,
    arguments: Vec<(&'a str, Given<'a>)>,
}

impl<'a> Call<'a> {
    pub fn bind(engine: &'a Engine, signature: &'a str, given: Vec<Given<'a>>) -> Result<Self> {
        let parameters: Vec<&str> =
            signature.trim_end_matches(')').split(['(', ',']).skip(1).map(str::trim).collect();
        let names: Vec<&str> = parameters.iter().filter_map(|own| own.split('=').next()).collect();
        let mut positions = names.iter().copied().take_while(|&name| name != "*");
        let mut call = Self { engine, arguments: Vec::new() };
        for argument in given {
            let span = argument.keyword.as_ref().map_or(&argument.span, |keyword| &keyword.1);
            let mistake = |problem: String| Err(Mistake::new(problem).at(span));
            let follows_keyword = call.arguments.iter().any(|own| own.1.keyword.is_some());
            let name = match (&argument.keyword, positions.next()) {
                (Some((name, _)), _) if names.contains(name) => *name,
                (Some((name, _)), _) => {
                    let cure = did_you_mean(name, names.iter().copied());
                    let cure = cure.unwrap_or_else(|| format!("write `{signature}`"));
                    return mistake(format!("eval takes no `{name}` here; {cure}"));
                }
                (None, _) if follows_keyword => {
                    return mistake("this follows a named argument; name it too".into());
                }
                (None, Some(name)) => name,
                (None, None) => {
                    return mistake(format!("this argument is one too many; write `{signature}`"));
                }
            };
            if call.find(name).is_some() {
                return mistake(format!("`{name}` is given twice; write `{signature}`"));
            }
            call.arguments.push((name, argument));
        }
        let mut required = parameters.iter().filter(|own| !own.contains(['=', '*']));
        if let Some(missing) = required.find(|name| call.find(name).is_none()) {
            refuse!("the argument `{missing}` is missing; write `{signature}`");
        }
        Ok(call)
    }

    fn find(&self, name: &str) -> Option<&Given<'a>> {
        self.arguments.iter().find(|own| own.0 == name).map(|own| &own.1)
    }

    /// The argument as `read` takes it. A mistake points at the argument.
    pub fn get<T>(&self, name: &str, read: impl FnOnce(&Value) -> Result<T>) -> Result<T> {
        match self.find(name) {
            Some(given) => read(&given.value).map_err(|mistake| mistake.at(&given.span)),
            None => read(&Value::None),
        }
    }

    /// The same for one that may be left out, or be `None`.
    pub fn optional<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Value) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(name, |value| match value {
            Value::None => Ok(None),
            value => read(value).map(Some),
        })
    }

    pub fn array(&self, name: &str) -> Result<Array> {
        self.get(name, |value| value.array(self.engine))
    }

    pub fn operand(&self, name: &str) -> Result<Operand> {
        self.get(name, |value| value.operand(self.engine))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.optional(name, Value::flag)?.unwrap_or(false))
    }

    pub fn dtype(&self) -> Result<Option<Dtype>> {
        self.optional("dtype", Value::dtype)
    }

    /// The array `a` and its `axis`. With no axis, NumPy works along all elements in a row.
    pub fn array_and_axis(&self) -> Result<(Array, usize)> {
        let a = self.array("a")?;
        match self.optional("axis", |axis| axis.axis(a.ndim().max(1)))? {
            Some(axis) if a.ndim() > 0 => Ok((a, axis)),
            _ => Ok((a.ravel()?, 0)),
        }
    }
}

//! Reads a cooperative kernel's block, and the role of each parameter.

use crate::function::{ungroup, MAX_PARAMETERS};
use syn::parse::{Parse, ParseStream};
use syn::{parse_quote, Attribute, Error, Expr, FnArg, Ident, ItemFn, PatType, Result};
use syn::{ReturnType, Token, Type};

/// The threads of a block along x, y and z.
pub struct BlockShape(pub Vec<Expr>);

impl Parse for BlockShape {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        const CURE: &str =
            "write `#[cooperative(block = 256)]`, or `block = [32, 8]` for more axes";
        if !input.parse::<Ident>().map_or(false, |key| key == "block") {
            return Err(input.error(CURE));
        }
        input.parse::<Token![=]>()?;
        let mut lengths: Vec<Expr> = match input.parse()? {
            Expr::Array(axes) if axes.elems.len() > 3 => {
                return Err(Error::new_spanned(axes, CURE))
            }
            Expr::Array(axes) => axes.elems.into_iter().collect(),
            threads => vec![threads],
        };
        lengths.resize(3, parse_quote!(1));
        Ok(Self(lengths))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// `&[T]`
    Read,
    /// `&[T]`, where `T` is an atomic or a `RacyCell`.
    Written,
    /// `T`
    Value,
    /// `#[shared] &T`
    StaticShared,
    /// `#[shared] &[T]`
    DynamicShared,
}

pub struct Parameter {
    pub role: Role,
    /// The `T` of its role.
    pub element: Type,
}

impl Parameter {
    /// Whether the caller passes something for it.
    pub fn is_argument(&self) -> bool {
        !matches!(self.role, Role::StaticShared | Role::DynamicShared)
    }
}

/// The parameters after the `Block`.
pub fn read(function: &ItemFn) -> Result<Vec<Parameter>> {
    let header = &function.sig;
    let refuse = |cure: &str| Err(Error::new_spanned(header, cure));
    if header.unsafety.is_some() || header.asyncness.is_some() {
        return refuse(
            "a cooperative kernel is launched from safe code: remove `unsafe` and `async`, and use \
             `unsafe` blocks inside",
        );
    }
    if !header.generics.params.is_empty() {
        return refuse(
            "a kernel has concrete types: call the generic function from one `#[cooperative]` \
             function for each type",
        );
    }
    if !matches!(header.output, ReturnType::Default) {
        return refuse("a cooperative kernel returns nothing: write to a `&[RacyCell<T>]`");
    }
    let mut inputs = Vec::new();
    for input in &header.inputs {
        match input {
            FnArg::Typed(input) => inputs.push(input),
            FnArg::Receiver(_) => return refuse("a kernel cannot take `self`"),
        }
    }
    if inputs.first().and_then(|first| last_name(&first.ty)).as_deref() != Some("Block") {
        return refuse("a cooperative kernel's first parameter is `block: Block`");
    }

    let parameters = inputs[1..].iter().copied().map(read_input).collect::<Result<Vec<_>>>()?;
    let count = |role: Role| parameters.iter().filter(|p| p.role == role).count();
    if count(Role::Written) == 0 {
        return refuse("this kernel writes nothing: take a `&[RacyCell<T>]` or a slice of atomics");
    }
    if count(Role::DynamicShared) > 1 {
        return refuse("a launch sizes one `#[shared]` slice: take one, and `split_at` it");
    }
    if parameters.iter().filter(|p| p.is_argument()).count() > MAX_PARAMETERS {
        return refuse("a kernel takes at most 12 arguments: put scalars in a struct");
    }
    Ok(parameters)
}

pub fn is_shared(attribute: &Attribute) -> bool {
    attribute.path.is_ident("shared")
}

fn read_input(input: &PatType) -> Result<Parameter> {
    let refuse = |cure: &str| Err(Error::new_spanned(&input.ty, cure));
    let shared = input.attrs.iter().any(is_shared);
    let target =
        match ungroup(&input.ty) {
            Type::Reference(reference) if reference.mutability.is_some() => return refuse(
                "all threads get this at once, so it cannot be `&mut`: write `&[RacyCell<T>]`, or \
                 a slice of atomics",
            ),
            Type::Reference(reference) => ungroup(&reference.elem),
            _ if shared => return refuse("shared memory is borrowed: write `&` before its type"),
            value => return Ok(Parameter { role: Role::Value, element: value.clone() }),
        };
    let (role, element) = match target {
        Type::Slice(slice) if shared => (Role::DynamicShared, &*slice.elem),
        fixed if shared => (Role::StaticShared, fixed),
        Type::Slice(slice) if is_writable(&slice.elem) => (Role::Written, &*slice.elem),
        Type::Slice(slice) => (Role::Read, &*slice.elem),
        _ => return refuse("take an array as `&[T]`, or mark shared memory with `#[shared]`"),
    };
    Ok(Parameter { role, element: element.clone() })
}

/// This goes by the name. The code that is written has the compiler confirm it.
fn is_writable(element: &Type) -> bool {
    let is_atomic = |name: &str| match name.strip_prefix("Atomic") {
        Some(number) if number.starts_with(['I', 'U', 'F']) => {
            matches!(&number[1..], "8" | "16" | "32" | "64" | "size")
        }
        _ => false,
    };
    last_name(element).map_or(false, |name| name == "RacyCell" || is_atomic(&name))
}

fn last_name(named: &Type) -> Option<String> {
    match ungroup(named) {
        Type::Path(path) => Some(path.path.segments.last()?.ident.to_string()),
        _ => None,
    }
}

//! The smallest parts of an expression. Each parser here skips the spaces before its token.

use super::arithmetic::too_large;
use super::mistake::{Mistake, TextSpan};
use super::syntax::{Binary, Comparison, Unary};
use ndstream::{Complex, PlainNumber};
use winnow::combinator::{alt, delimited, not, opt, preceded, terminated};
use winnow::error::{ErrMode, ParserError};
use winnow::stream::{LocatingSlice, Location, Stateful};
use winnow::token::{one_of, take_till, take_while};
use winnow::{ModalParser, ModalResult, Parser};

/// The text that is left to parse. The state is the depth of nesting.
pub type Tokens<'a> = Stateful<LocatingSlice<&'a str>, usize>;
pub type ParseResult<T> = ModalResult<T, Mistake>;

/// This stands for "try something else". A mistake that users see is made by [`stop`].
impl ParserError<Tokens<'_>> for Mistake {
    type Inner = Self;

    fn from_input(_: &Tokens<'_>) -> Self {
        Self::new(String::new())
    }

    fn into_inner(self) -> Result<Self, Self> {
        Ok(self)
    }
}

/// Ends the parse, with no other alternative tried.
pub fn stop<T>(problem: impl Into<String>, span: &TextSpan) -> ParseResult<T> {
    Err(ErrMode::Cut(Mistake::new(problem).at(span)))
}

/// Python's words that cannot be names, with what to write instead.
const KEYWORDS: [(&str, &str); 8] = [
    ("and", "write `(a) & (b)`"),
    ("or", "write `(a) | (b)`"),
    ("not", "write `~(a)`"),
    ("if", "write `where(condition, a, b)`"),
    ("else", "write `where(condition, a, b)`"),
    ("is", "write `==`"),
    ("in", "write `(x == a) | (x == b)`"),
    ("for", "operators and functions already apply to every element"),
];

/// The operators of other languages and of typeset text, with Python's.
const LOOKALIKES: [(&str, &str); 13] = [
    ("&&", "&"),
    ("||", "|"),
    ("<>", "!="),
    ("!", "~"),
    ("=", "=="),
    ("−", "-"),
    ("–", "-"),
    ("×", "*"),
    ("÷", "/"),
    ("≤", "<="),
    ("≥", ">="),
    ("≠", "!="),
    ("…", "..."),
];

pub fn token<'a, T>(
    parser: impl ModalParser<Tokens<'a>, T, Mistake>,
) -> impl ModalParser<Tokens<'a>, (T, TextSpan), Mistake> {
    preceded(take_while(0.., char::is_whitespace), parser.with_span())
}

/// Takes `symbol` if it comes next.
pub fn takes(input: &mut Tokens<'_>, symbol: &'static str) -> ParseResult<bool> {
    Ok(opt(token(symbol)).parse_next(input)?.is_some())
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Whether an expression could use `text` as the name of an input.
pub fn is_name(text: &str) -> bool {
    let mut input = Tokens { input: LocatingSlice::new(text), state: 0 };
    name(&mut input).is_ok_and(|(name, _)| name == text)
}

pub fn name<'a>(input: &mut Tokens<'a>) -> ParseResult<(&'a str, TextSpan)> {
    let word = take_while(1.., is_in_name).verify(|word: &str| {
        !word.starts_with(char::is_numeric) && KEYWORDS.iter().all(|keyword| keyword.0 != word)
    });
    token(word).parse_next(input)
}

pub fn text<'a>(input: &mut Tokens<'a>) -> ParseResult<(&'a str, TextSpan)> {
    let quoted = |quote: char| delimited(quote, take_till(0.., quote), quote);
    token(alt((quoted('\''), quoted('"')))).parse_next(input)
}

pub fn number(input: &mut Tokens<'_>) -> ParseResult<(PlainNumber, TextSpan)> {
    let digit = || one_of('0'..='9');
    let digits = || (digit(), take_while(0.., ('0'..='9', '_')));
    let mantissa = alt(((digits(), opt(('.', opt(digits())))).void(), ('.', digits()).void()));
    let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), digits());
    // The letters that follow belong to it, whether they are those of `0xff`, of `2j` or of `2x`.
    let literal = (mantissa, opt(exponent), take_while(0.., is_in_name)).take();
    let (literal, span) = token(literal).parse_next(input)?;
    match parse_number(&literal.replace('_', "").to_lowercase()) {
        Some(Ok(number)) => Ok((number, span)),
        Some(Err(mistake)) => stop(mistake.problem, &span),
        None => stop(format!("`{literal}` is not a number; a product needs its `*`"), &span),
    }
}

fn parse_number(literal: &str) -> Option<Result<PlainNumber, Mistake>> {
    let (radix, digits) = match literal.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ => (10, literal),
    };
    if !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix)) {
        return Some(
            i128::from_str_radix(digits, radix).map(PlainNumber::Int).map_err(|_| too_large()),
        );
    }
    Some(Ok(match literal.strip_suffix('j') {
        Some(imaginary) => PlainNumber::Complex(Complex::new(0.0, imaginary.parse().ok()?)),
        None => PlainNumber::Float(literal.parse().ok()?),
    }))
}

pub fn unary_operator(input: &mut Tokens<'_>) -> ParseResult<(Unary, TextSpan)> {
    token(alt(('-'.value(Unary::Minus), '+'.value(Unary::Plus), '~'.value(Unary::Invert))))
        .parse_next(input)
}

pub fn binary_operator(input: &mut Tokens<'_>) -> ParseResult<(Binary, TextSpan)> {
    use {Binary::*, Comparison::*};
    // Each comes before the shorter ones that it starts with.
    let mut operators = [
        ("**", Power),
        ("//", FloorDivide),
        ("<<", ShiftLeft),
        (">>", ShiftRight),
        ("<=", Compare(LessEqual)),
        (">=", Compare(GreaterEqual)),
        ("==", Compare(Equal)),
        ("!=", Compare(NotEqual)),
        ("<", Compare(Less)),
        (">", Compare(Greater)),
        ("|", Or),
        ("^", Xor),
        ("&", And),
        ("+", Add),
        ("-", Subtract),
        ("*", Multiply),
        ("@", Matmul),
        ("/", Divide),
        ("%", Remainder),
    ]
    .map(|(symbol, operator)| symbol.value(operator));
    token(preceded(not(alt(("&&", "||", "<>"))), alt(&mut operators[..]))).parse_next(input)
}

/// The `axis=` of an argument.
pub fn keyword<'a>(input: &mut Tokens<'a>) -> ParseResult<(&'a str, TextSpan)> {
    terminated(name, (token('='), not('='))).parse_next(input)
}

/// Reports that the next token is not the `expected` one.
pub fn unexpected<T>(input: &mut Tokens<'_>, expected: &str) -> ParseResult<T> {
    let (word, TextSpan { start, .. }) = token(take_while(0.., is_in_name)).parse_next(input)?;
    let at = |found: &str| start..start + found.len();
    if let Some((_, cure)) = KEYWORDS.iter().find(|keyword| keyword.0 == word) {
        return stop(format!("`{word}` does not work on arrays; {cure}"), &at(word));
    }
    let rest: &str = if word.is_empty() { &input.input } else { word };
    if let Some((found, python)) =
        LOOKALIKES.iter().find(|(found, _): &&(&str, &str)| rest.starts_with(found))
    {
        let note: &str = if *found == "=" {
            " An expression cannot name a step; save that with -o first"
        } else {
            ""
        };
        return stop(
            format!("`{found}` is not an operator; did you mean `{python}`?{note}"),
            &at(found),
        );
    }
    match rest.chars().next() {
        None => stop(format!("the expression ends too soon; add {expected}"), &at("")),
        Some(quote @ ('\'' | '"' | '‘' | '’' | '“' | '”')) => stop(
            format!("expected {expected}; only a dtype goes in quotes, as in 'float32'"),
            &(start..start + quote.len_utf8()),
        ),
        Some(first) => {
            let found = if word.is_empty() { &rest[..first.len_utf8()] } else { word };
            stop(format!("expected {expected}, not `{}`", found.escape_debug()), &at(found))
        }
    }
}

/// Where the last token ended.
pub fn position(input: &Tokens<'_>) -> usize {
    input.previous_token_end()
}

//! The tree of an expression.

use super::mistake::Span;
use super::number::Number;

/// An atom, and what is done to it from left to right. So `a + b + c` is one node with two steps,
/// and a tree is only as deep as its text is nested.
#[derive(Debug)]
pub struct Node<'a> {
    pub atom: Atom<'a>,
    pub atom_span: Span,
    /// Each has the place of its operator, its name or its brackets.
    pub steps: Vec<(Step<'a>, Span)>,
    pub span: Span,
}

#[derive(Debug)]
pub enum Atom<'a> {
    Number(Number),
    Text(&'a str),
    Name(&'a str),
    Ellipsis,
    Call(&'a str, Vec<Argument<'a>>),
    Unary(Unary, Box<Node<'a>>),
    Tuple(Vec<Node<'a>>),
    List(Vec<Node<'a>>),
    /// The start, the stop and the step.
    Slice(Box<[Option<Node<'a>>; 3]>),
}

#[derive(Debug)]
pub enum Step<'a> {
    Binary(Binary, Node<'a>),
    Attribute(&'a str),
    Method(&'a str, Vec<Argument<'a>>),
    Index(Node<'a>),
}

#[derive(Debug)]
pub struct Argument<'a> {
    pub keyword: Option<(&'a str, Span)>,
    pub value: Node<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum Unary {
    Minus,
    Plus,
    Invert,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binary {
    Compare(Comparison),
    Or,
    Xor,
    And,
    ShiftLeft,
    ShiftRight,
    Add,
    Subtract,
    Multiply,
    Matmul,
    Divide,
    FloorDivide,
    Remainder,
    Power,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
}

impl<'a> Node<'a> {
    pub fn new(atom: Atom<'a>, span: Span) -> Self {
        Self { atom, atom_span: span.clone(), steps: Vec::new(), span }
    }
}

impl Binary {
    /// As in Python, a higher one binds more tightly.
    pub fn precedence(self) -> u8 {
        match self {
            Self::Compare(_) => 0,
            Self::Or => 1,
            Self::Xor => 2,
            Self::And => 3,
            Self::ShiftLeft | Self::ShiftRight => 4,
            Self::Add | Self::Subtract => 5,
            Self::Multiply | Self::Matmul | Self::Divide | Self::FloorDivide | Self::Remainder => 6,
            Self::Power => 7,
        }
    }
}

impl Comparison {
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Less => a < b,
            Self::LessEqual => a <= b,
            Self::Greater => a > b,
            Self::GreaterEqual => a >= b,
            Self::Equal => a == b,
            Self::NotEqual => a != b,
        }
    }
}

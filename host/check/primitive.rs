//! The operations that generated programs are made of: each row of the table, each cast, and a loop
//! around each of those.

use crate::expr::{record_loop, untyped};
use crate::job::piece_for;
use ndstream_kernels::builtin::pieces::{self, Piece, Type, table};
use std::fmt;
use std::sync::LazyLock;

/// The types of a closure's arrays.
pub(super) const SCALARS: [Type; 15] = {
    use Type::*;
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, Bf16, F32, F64, Complex32, Complex64]
};

/// The rows that come from a mathematics library for some types. A GPU has another library than
/// the host, and so may differ in the last bits.
const FROM_A_LIBRARY: [&str; 28] = [
    "powf", "powi", "exp", "exp2", "exp_m1", "ln", "ln_1p", "log", "log2", "log10", "cbrt",
    "hypot", "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh",
    "acosh", "atanh", "erf", "sin_pi", "cos_pi",
];

/// The rows whose results show the sign or the other bits of a NaN.
const SEE_INTO_NAN: [&str; 5] =
    ["copysign", "is_sign_negative", "is_sign_positive", "bits_of_f32", "bits_of_f64"];

/// The limit of each generated loop. Its elements want from 0 to 7 steps, so some of them reach it.
const MOST_STEPS: u32 = 5;

/// One operation on given types.
pub(super) struct Primitive {
    pub operands: Vec<Type>,
    pub result: Type,
    action: Action,
}

#[derive(Clone, Copy)]
enum Action {
    Piece(&'static Piece),
    /// A cast may take several pieces.
    Cast,
    /// A loop that applies this operation to its first operand again and again. A last, added operand
    /// says how often.
    Loop(&'static Primitive),
}

macro_rules! rows_of_methods {
    ($($class:ident {$($(#[$doc:meta])* $name:ident $operands:tt -> $result:ident $bodies:tt)*})*) => {
        [$($(table::$name()),*),*]
    };
}

/// The rows that closures use directly. Casts, folds and tables bring in the others.
fn rows() -> impl Iterator<Item = pieces::Operation> {
    use table::*;
    let others = [
        [add, sub, mul, div, rem, neg, bitand, bitor, bitxor, not, shl, shr, select, powi]
            .as_slice(),
        &[mul_sub, sub_mul],
        &[bits_of_f32, bits_of_f64, f32_of_bits, f64_of_bits, from_parts, re, im],
        &[random_words, first_half, second_half, upper_word, cos_pi, sin_pi],
    ];
    let others = others.concat().into_iter().map(|row: fn() -> pieces::Operation| row());
    ndstream_kernels::for_each_method!(rows_of_methods).into_iter().chain(others)
}

/// Whether `piece` reads bits as another type. Its last operand is then a zero, as the table
/// explains.
fn takes_zero(piece: &Piece) -> bool {
    piece.name.contains("bits_of_") || piece.name.contains("_of_bits")
}

pub(super) static PRIMITIVES: LazyLock<Vec<Primitive>> = LazyLock::new(|| {
    let is_element = |dtype: Type| SCALARS.contains(&dtype) || dtype == Type::FourWords;
    let pieces = rows().flatten().copied().flatten().filter(|piece| is_element(piece.result));
    let piece = |piece: &'static Piece| Primitive {
        operands: piece.operands[..piece.operands.len() - usize::from(takes_zero(piece))].into(),
        result: piece.result,
        action: Action::Piece(piece),
    };
    let cast = |(from, to): (Type, Type)| Primitive {
        operands: vec![from],
        result: to,
        action: Action::Cast,
    };
    let casts = SCALARS.iter().flat_map(|&from| SCALARS.iter().map(move |&to| (from, to)));
    pieces.map(piece).chain(casts.filter(|(from, to)| from != to).map(cast)).collect()
});

/// A loop around each operation that gives the same bits on every device, and whose result can be
/// cast back to the type of its first operand.
pub(super) static LOOPS: LazyLock<Vec<Primitive>> = LazyLock::new(|| {
    let can_repeat = |operation: &&Primitive| {
        let has_scalars: bool =
            SCALARS.contains(&operation.operands[0]) && SCALARS.contains(&operation.result);
        has_scalars && operation.is_exact() && !operation.sees_into_nan()
    };
    let repeated = |operation: &'static Primitive| Primitive {
        operands: [&operation.operands[..], &[Type::U8]].concat(),
        result: operation.operands[0],
        action: Action::Loop(operation),
    };
    PRIMITIVES.iter().filter(can_repeat).map(repeated).collect()
});

impl Primitive {
    fn piece(&self) -> Option<&'static Piece> {
        if let Action::Piece(piece) = self.action { Some(piece) } else { None }
    }

    /// The operation of a row of the table for `dtype`, if the row has that type.
    pub fn from_row(row: pieces::Operation, dtype: Type) -> Option<&'static Self> {
        let wanted: &Piece = piece_for(row, dtype)?;
        PRIMITIVES
            .iter()
            .find(|known| known.piece().is_some_and(|piece| std::ptr::eq(piece, wanted)))
    }

    /// There is no cast from a type to itself, or from one that is not a scalar.
    pub fn cast(from: Type, to: Type) -> Option<&'static Self> {
        let mut casts = PRIMITIVES.iter().rev().take_while(|known| known.piece().is_none());
        casts.find(|cast| cast.operands == [from] && cast.result == to)
    }

    /// The name of the operation's row, which is that of its piece without the type. It is empty
    /// for a cast or a loop.
    fn row(&self) -> &'static str {
        self.piece().and_then(|piece| piece.name.rsplit_once('_')).map_or("", |(row, _)| row)
    }

    /// Whether every device gives the same bits.
    pub fn is_exact(&self) -> bool {
        let is_complex: bool = matches!(self.result, Type::Complex32 | Type::Complex64);
        !(FROM_A_LIBRARY.contains(&self.row()) || (self.row() == "sqrt" && is_complex))
    }

    /// Whether the operation tells one NaN from another. Its result for a computed NaN is then
    /// unspecified.
    pub fn sees_into_nan(&self) -> bool {
        SEE_INTO_NAN.contains(&self.row())
    }

    /// Adds the operation to the closure that is being recorded.
    pub fn record(&self, operands: &[untyped::Value]) -> untyped::Value {
        match self.action {
            Action::Piece(piece) if takes_zero(piece) => {
                let dtype: Type = piece.operands[1];
                untyped::apply(
                    piece,
                    &[operands[0], untyped::constant(&[0; 8][..dtype.size()], dtype)],
                )
            }
            Action::Piece(piece) => untyped::apply(piece, operands),
            Action::Cast => untyped::cast(operands[0], self.result),
            Action::Loop(operation) => operation.record_in_loop(operands),
        }
    }

    /// Records a loop that counts down from the low bits of the last operand. In each step it applies
    /// this operation, whose result becomes the first operand of the next step.
    fn record_in_loop(&self, operands: &[untyped::Value]) -> untyped::Value {
        let with_byte = |row: pieces::Operation, value: untyped::Value, byte: u8| {
            let piece: &Piece = piece_for(row, Type::U8).expect("the row takes bytes");
            untyped::apply(piece, &[value, untyped::constant(&[byte], Type::U8)])
        };
        let (&count, operands) = operands.split_last().expect("a loop has a count");
        let start: [untyped::Value; 2] = [operands[0], with_byte(table::bitand(), count, 7)];
        let (last, _) = record_loop(&start, MOST_STEPS, |state: &[untyped::Value]| {
            let result: untyped::Value = self.record(&[&state[..1], &operands[1..]].concat());
            let next: [untyped::Value; 2] =
                [untyped::cast(result, self.operands[0]), with_byte(table::sub(), state[1], 1)];
            (with_byte(table::ne(), state[1], 0), next.into())
        });
        last[0]
    }
}

impl fmt::Display for Primitive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.action {
            Action::Piece(piece) => f.write_str(piece.name),
            Action::Cast => write!(f, "cast_to_{:?}", self.result),
            Action::Loop(operation) => write!(f, "loop_of_{operation}"),
        }
    }
}

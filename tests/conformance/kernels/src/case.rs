//! How cases are written, and how their operands and answers travel.

use core::cmp::Ordering;
use core::num::FpCategory;
use ndstream_kernels::prelude::*;

/// The bits of three operands, each as its low and high word.
pub type Operands = [[u64; 2]; 3];
/// The bits of up to two results.
pub type Answer = [[u64; 2]; 2];

/// What some bits stand for. It decides which operands are tried, and how answers are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Integer { bits: u32 },
    Float { bits: u32, fraction_bits: u32 },
}

/// A type that a case can take.
pub trait Operand {
    #[cfg(not(target_os = "cuda"))]
    const KIND: Kind;
    fn decode(bits: u128) -> Self;
}

/// A type that a case can give.
pub trait Outcome {
    /// The kind of both results.
    #[cfg(not(target_os = "cuda"))]
    const KIND: Kind = Kind::Integer { bits: 128 };
    fn encode(self) -> [u128; 2];
}

macro_rules! integers {
    ($($int:ident)*) => {$(
        impl Operand for $int {
            #[cfg(not(target_os = "cuda"))]
            const KIND: Kind = Kind::Integer { bits: $int::BITS };
            fn decode(bits: u128) -> Self {
                bits as Self
            }
        }

        impl Outcome for $int {
            fn encode(self) -> [u128; 2] {
                [self as u128, 0]
            }
        }
    )*};
}
integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

macro_rules! floats {
    ($($float:ident $bits:ident)*) => {$(
        impl Operand for $float {
            #[cfg(not(target_os = "cuda"))]
            const KIND: Kind =
                Kind::Float { bits: $bits::BITS, fraction_bits: $float::MANTISSA_DIGITS - 1 };
            fn decode(bits: u128) -> Self {
                Self::from_bits(bits as $bits)
            }
        }

        impl Outcome for $float {
            #[cfg(not(target_os = "cuda"))]
            const KIND: Kind = <Self as Operand>::KIND;
            fn encode(self) -> [u128; 2] {
                [self.to_bits().into(), 0]
            }
        }
    )*};
}
floats!(f16 u16 bf16 u16 f32 u32 f64 u64);

macro_rules! by_number {
    ($($type:ty)*) => {$(
        impl Outcome for $type {
            fn encode(self) -> [u128; 2] {
                [self as u128, 0]
            }
        }
    )*};
}
by_number!(bool char Ordering FpCategory);

impl<A: Outcome, B: Outcome> Outcome for (A, B) {
    #[cfg(not(target_os = "cuda"))]
    const KIND: Kind = A::KIND;
    fn encode(self) -> [u128; 2] {
        [self.0.encode()[0], self.1.encode()[0]]
    }
}

impl<T: Outcome> Outcome for Option<T> {
    fn encode(self) -> [u128; 2] {
        self.map_or([0, 0], |value| [value.encode()[0], 1])
    }
}

impl<const N: usize> Outcome for [u8; N] {
    fn encode(self) -> [u128; 2] {
        [self.iter().fold(0, |bits, &byte| bits << 8 | u128::from(byte)), 0]
    }
}

#[inline(always)]
pub fn take<T: Operand>(operands: &mut core::slice::Iter<'_, [u64; 2]>) -> T {
    let [low, high] = *operands.next().expect("a case has at most three operands");
    T::decode(u128::from(high) << 64 | u128::from(low))
}

#[inline(always)]
pub fn give(outcome: impl Outcome) -> Answer {
    let [first, second] = outcome.encode();
    [[first as u64, (first >> 64) as u64], [second as u64, (second >> 64) as u64]]
}

#[cfg(not(target_os = "cuda"))]
pub use on_host::*;

#[cfg(not(target_os = "cuda"))]
mod on_host {
    use super::{Answer, Kind, Operands, Outcome};
    use ndstream_kernels::param::{In, Out, Value};
    use ndstream_kernels::Kernel;

    /// The cases that share a kernel.
    #[derive(Clone)]
    pub struct Group {
        /// It takes the operands and a case's number.
        pub kernel: Kernel<(In<Operands>, Value<u32>, Out<Answer>)>,
        /// The same function, called directly.
        pub on_host: fn(&Operands, u32) -> Answer,
        pub cases: Vec<Case>,
    }

    /// What the host must know to try one expression.
    #[derive(Clone)]
    pub struct Case {
        pub source: &'static str,
        /// The function whose bound applies. It is empty if the answer must be exact.
        pub bound: &'static str,
        pub operands: Vec<Kind>,
        pub answer: Kind,
    }

    pub fn kind_of<T: Outcome>(_: impl Fn(&Operands) -> T) -> Kind {
        T::KIND
    }
}

/// Makes the kernel `$name`, and the function `$group` that describes it to the host.
///
/// A case is `|a: T, b: U| expression;`. One that is not exact starts with `[function]`, which
/// names a row of the manual's table of bounds.
macro_rules! group {
    (fn $group:ident: $name:ident, $handle:ident;
     $($([$bound:ident])? |$($operand:ident: $type:ty),+| $body:expr;)+) => {
        #[ndstream_kernels::elementwise]
        pub fn $name(operands: &$crate::Operands, case: u32) -> $crate::Answer {
            /// The kernel calls this from three places, and one copy of it is enough.
            #[inline(never)]
            fn evaluate(operands: &$crate::Operands, case: u32) -> $crate::Answer {
                let mut number = 0;
                $(
                    if case == number {
                        let mut rest = operands.iter();
                        $(let $operand: $type = $crate::case::take(&mut rest);)+
                        return $crate::case::give($body);
                    }
                    number += 1;
                )+
                panic!("there are only {} cases", number)
            }
            evaluate(operands, case)
        }

        #[cfg(not(target_os = "cuda"))]
        pub fn $group() -> $crate::Group {
            let cases = vec![$($crate::Case {
                source: stringify!($body),
                bound: stringify!($($bound)?),
                operands: vec![$(<$type as $crate::case::Operand>::KIND),+],
                answer: $crate::case::kind_of(|operands| {
                    let mut rest = operands.iter();
                    $(let $operand: $type = $crate::case::take(&mut rest);)+
                    $body
                }),
            }),+];
            $crate::Group { kernel: $handle, on_host: $name, cases }
        }
    };
}

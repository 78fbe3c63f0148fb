//! The types that pieces compute in, and how a GPU's registers hold them.

use super::scaled::{Scaled, ScaledComplex};
use super::shortlist::{Shortlist, SHORTLIST_LEN};
use super::states::{Moments, Ranked};
use crate::registers::{whole_32, whole_64};
use half::{bf16, f16};
use num_complex::Complex;

/// A value's type, as data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Type {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    Complex32,
    Complex64,
    /// What the random generator gives at once.
    FourWords,
    /// The states of folds.
    Ranked,
    Moments,
    Scaled,
    ScaledComplex,
    Shortlist,
}

impl Type {
    /// No value has more words of eight bytes.
    pub const MOST_WORDS: usize = Self::Shortlist.size() / 8;

    /// How many numbers a value has, and the bytes of each. Each takes a register of its own.
    pub const fn parts(self) -> (usize, usize) {
        match self {
            Self::Bool | Self::I8 | Self::U8 => (1, 1),
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => (1, 2),
            Self::I32 | Self::U32 | Self::F32 => (1, 4),
            Self::I64 | Self::U64 | Self::F64 => (1, 8),
            Self::Complex32 => (2, 4),
            Self::Complex64 | Self::Ranked | Self::Scaled => (2, 8),
            Self::FourWords => (4, 4),
            Self::Moments | Self::ScaledComplex => (4, 8),
            Self::Shortlist => (2 * SHORTLIST_LEN, 8),
        }
    }

    /// Whether an array's elements can have this type. The other types exist only within an
    /// evaluation.
    pub const fn is_scalar(self) -> bool {
        use Type::*;
        !matches!(self, FourWords | Ranked | Moments | Scaled | ScaledComplex | Shortlist)
    }

    /// A value's bytes in memory.
    pub const fn size(self) -> usize {
        self.parts().0 * self.parts().1
    }
}

/// A type that closures compute in.
pub trait Typed: Copy + 'static {
    /// The type as data.
    const TYPE: Type;
}

/// A type that a piece's function takes or returns on a GPU.
#[cfg_attr(not(target_os = "cuda"), allow(dead_code))]
pub trait InRegisters {
    /// What a piece's PTX takes and returns. A part of under 32 bits is padded with zeroes.
    type Registers;

    /// Reads a piece's argument.
    fn from_registers(registers: Self::Registers) -> Self;
    /// Makes a piece's result.
    fn into_registers(self) -> Self::Registers;
}

/// Two registers.
#[repr(C)]
pub struct Two<T>(pub T, pub T);

/// Four registers.
#[repr(C)]
pub struct Four<T>(pub T, pub T, pub T, pub T);

macro_rules! typed {
    ($($type:ty = $name:ident in $registers:ty, |$unpacked:pat_param| $from:expr, |$value:pat_param| $into:expr;)*) => {$(
        impl Typed for $type {
            const TYPE: Type = Type::$name;
        }

        impl InRegisters for $type {
            type Registers = $registers;

            #[inline(always)]
            fn from_registers($unpacked: $registers) -> Self {
                $from
            }

            #[inline(always)]
            fn into_registers(self) -> $registers {
                let $value = self;
                $into
            }
        }
    )*};
}

typed! {
    bool = Bool in u32, |word| whole_32(word) != 0, |x| x.into();
    i8 = I8 in u32, |word| whole_32(word) as i8, |x| (x as u8).into();
    i16 = I16 in u32, |word| whole_32(word) as i16, |x| (x as u16).into();
    i32 = I32 in u32, |word| whole_32(word) as i32, |x| x as u32;
    i64 = I64 in u64, |word| whole_64(word) as i64, |x| x as u64;
    u8 = U8 in u32, |word| whole_32(word) as u8, |x| x.into();
    u16 = U16 in u32, |word| whole_32(word) as u16, |x| x.into();
    u32 = U32 in u32, |word| whole_32(word), |x| x;
    u64 = U64 in u64, |word| whole_64(word), |x| x;
    f16 = F16 in u32, |word| f16::from_bits(whole_32(word) as u16), |x| x.to_bits().into();
    bf16 = Bf16 in u32, |word| bf16::from_bits(whole_32(word) as u16), |x| x.to_bits().into();
    f32 = F32 in f32, |x| x, |x| x;
    f64 = F64 in f64, |x| x, |x| x;
    Complex<f32> = Complex32 in Two<f32>, |Two(re, im)| Self::new(re, im), |z| Two(z.re, z.im);
    Complex<f64> = Complex64 in Two<f64>, |Two(re, im)| Self::new(re, im), |z| Two(z.re, z.im);
    [u32; 4] = FourWords in Four<u32>,
        |Four(a, b, c, d)| [whole_32(a), whole_32(b), whole_32(c), whole_32(d)],
        |[a, b, c, d]| Four(a, b, c, d);
    Ranked = Ranked in Two<u64>,
        |Two(rank, index)| Self { rank: whole_64(rank), index: whole_64(index) },
        |x| Two(x.rank, x.index);
    Moments = Moments in Four<f64>,
        |Four(count, origin, sum, squares)| Self { count, origin, sum, squares },
        |x| Four(x.count, x.origin, x.sum, x.squares);
    Scaled = Scaled in Two<u64>,
        |Two(fraction, exponent)| Self {
            fraction: f64::from_bits(whole_64(fraction)),
            exponent: whole_64(exponent) as i64,
        },
        |x| Two(x.fraction.to_bits(), x.exponent as u64);
    ScaledComplex = ScaledComplex in Four<u64>,
        |Four(re, im, exponent, _)| Self {
            re: f64::from_bits(whole_64(re)),
            im: f64::from_bits(whole_64(im)),
            exponent: whole_64(exponent) as i64,
            padding: 0,
        },
        |z| Four(z.re.to_bits(), z.im.to_bits(), z.exponent as u64, z.padding);
    Shortlist = Shortlist in Four<Four<Two<u64>>>,
        |Four(a, b, c, d)| {
            let entry = Ranked::from_registers;
            Self([
                entry(a.0), entry(a.1), entry(a.2), entry(a.3), entry(b.0), entry(b.1), entry(b.2), entry(b.3),
                entry(c.0), entry(c.1), entry(c.2), entry(c.3), entry(d.0), entry(d.1), entry(d.2), entry(d.3),
            ])
        },
        |Shortlist(entries)| {
            let entry = |place: usize| entries[place].into_registers();
            let four = |first: usize| Four(entry(first), entry(first + 1), entry(first + 2), entry(first + 3));
            Four(four(0), four(4), four(8), four(12))
        };
}

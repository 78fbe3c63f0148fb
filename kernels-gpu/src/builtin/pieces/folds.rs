//! The ways in which reductions and scans combine values.
//!
//! A row has the type of the state, the state before any value, and the step that takes a value in.

#[cfg(not(target_os = "cuda"))]
use super::fold_loops::{fold_block, scan_block, FoldBlock, Row};
use super::scaled::{Scaled, ScaledComplex};
use super::shortlist::{Entry, Shortlist};
use super::states::{Moments, Ranked, LOW_BITS};
#[cfg(not(target_os = "cuda"))]
use super::{Piece, Type, Typed};
use num_complex::Complex;

/// One way to combine values, for one type.
#[cfg(not(target_os = "cuda"))]
#[derive(Debug)]
pub struct Fold {
    /// The piece that takes a state and a value, and gives the next state.
    pub step: Piece,
    /// The state before any value, as it lies in memory.
    pub identity: fn() -> [u64; Type::MOST_WORDS],
    /// Takes a block of values into their states.
    pub on_cpu: unsafe fn(&FoldBlock),
}

#[cfg(not(target_os = "cuda"))]
impl Fold {
    /// The step for a state that has already taken a value, which may be quicker than the first.
    pub fn later_step(&'static self) -> &'static Piece {
        if core::ptr::eq(self, &moments()[0]) {
            &super::table::more_moments()[0][0]
        } else {
            &self.step
        }
    }

    /// The fold whose values are this one's states.
    pub fn merger(&'static self) -> &'static Self {
        match self.step.result {
            Type::Moments => &merged_moments()[0],
            Type::Shortlist => &merged_shortlists()[0],
            _ => self,
        }
    }
}

/// Makes the fold of one row for one type. Without a `merge`, two states combine by the step. The
/// optional `fold_row` gives the CPU a quicker way to the state of a whole row, for the rows that it suits.
macro_rules! fold {
    ($name:ident, $suffix:ident = $dtype:ty, [$identity:expr, |$state:ident, $x:ident: $value:ty| $step:expr]) => {
        fold!($name, $suffix = $dtype, [$identity, |$state, $x: $value| $step, |$state: T, $x: T| $step])
    };
    ($name:ident, $suffix:ident = $dtype:ty, [$identity:expr, |$state:ident, $x:ident: $value:ty| $step:expr, $merge:expr]) => {
        fold!($name, $suffix = $dtype, [$identity, |$state, $x: $value| $step, $merge, |_| None])
    };
    ($name:ident, $suffix:ident = $dtype:ty, [$identity:expr, |$state:ident, $x:ident: $value:ty| $step:expr; $fold_row:expr]) => {
        fold!($name, $suffix = $dtype, [$identity, |$state, $x: $value| $step, |$state: T, $x: T| $step, $fold_row])
    };
    ($name:ident, $suffix:ident = $dtype:ty, [$identity:expr, |$state:ident, $x:ident: $value:ty| $step:expr, $merge:expr, $fold_row:expr]) => {{
        #[cfg(target_os = "cuda")]
        piece!($name, $suffix = $dtype, ($state: T, $x: $value) -> T, $step);

        #[cfg(not(target_os = "cuda"))]
        {
            type T = $dtype;
            Fold {
                step: piece!($name, $suffix = $dtype, ($state: T, $x: $value) -> T, $step),
                identity: || {
                    let mut words = [0; Type::MOST_WORDS];
                    // SAFETY: no state has padding, nor is larger or more aligned than the words.
                    unsafe { words.as_mut_ptr().cast::<T>().write($identity) };
                    words
                },
                on_cpu: |block| {
                    crate::loops::with_widest_simd(
                        #[inline(always)]
                        // SAFETY: the caller gives a block of this fold's values and states.
                        || unsafe {
                            let step = |$state: T, $x: $value| $step;
                            if !block.before.is_null() {
                                return scan_block(block, step);
                            }
                            fold_block(
                                block,
                                |row: usize| block.values.row::<$value>(row),
                                $identity,
                                step,
                                $merge,
                                #[inline(always)]
                                |state: T, row: Row<_>| Some($merge(state, $fold_row(row)?)),
                            )
                        },
                    )
                },
            }
        }
    }};
}

macro_rules! folds {
    ($($(#[$doc:meta])* $name:ident { $($($suffix:ident $(= $dtype:ty)?),+ => $row:tt;)+ })*) => {$(
        #[cfg(target_os = "cuda")]
        const _: &[()] = &[$($(folds!(@one $name, $suffix $(= $dtype)?, $row),)+)+];

        $(#[$doc])*
        #[cfg(not(target_os = "cuda"))]
        pub fn $name() -> &'static [Fold] {
            static FOLDS: &[Fold] = &[$($(folds!(@one $name, $suffix $(= $dtype)?, $row),)+)+];
            FOLDS
        }
    )*};
    (@one $name:ident, $suffix:ident, $row:tt) => { fold!($name, $suffix = $suffix, $row) };
    (@one $name:ident, $suffix:ident = $dtype:ty, $row:tt) => { fold!($name, $suffix = $dtype, $row) };
}

folds! {
    /// The sum. Integers wrap.
    sum {
        i64, u64 => [0, |sum, x: T| sum.wrapping_add(x)];
        f32, f64 => [0.0, |sum, x: T| sum + x];
        c64 = Complex<f64> => [Complex::new(0.0, 0.0), |sum, x: T| sum + x];
    }
    /// The product. Integers wrap. Floats come with their exponent apart, so that no grouping of
    /// them overflows.
    product {
        i64, u64 => [1, |product, x: T| product.wrapping_mul(x)];
        f64 = Scaled, c64 = ScaledComplex => [T::ONE, |product, x: T| product.times(x)];
    }
    /// The minimum, which is NaN if any value is.
    least {
        i32, u32, i64, u64 => [T::MAX, |least, x: T| least.min(x)];
        f32, f64 => [T::INFINITY, |least, x: T| if (x < least) | x.is_nan() { x } else { least }; Row::least];
    }
    /// The maximum, which is NaN if any value is.
    greatest {
        i32, u32, i64, u64 => [T::MIN, |greatest, x: T| greatest.max(x)];
        f32, f64 => [T::NEG_INFINITY, |greatest, x: T| if (x > greatest) | x.is_nan() { x } else { greatest }; Row::greatest];
    }
    /// The minimum, which is NaN only if all values are.
    least_number {
        f32, f64 => [T::NAN, |least, x: T| if (x < least) | least.is_nan() { x } else { least }];
    }
    /// The maximum, which is NaN only if all values are.
    greatest_number {
        f32, f64 => [T::NAN, |greatest, x: T| if (x > greatest) | greatest.is_nan() { x } else { greatest }];
    }
    /// The first element of the highest rank, which `argmin` and `argmax` look for.
    first_highest {
        ranked = Ranked => [Ranked::NONE, |best, x: T| best.first_highest(x)];
    }
    /// The first few elements of a sort.
    shortlist {
        ranked = Shortlist => [
            Shortlist::NONE,
            |list, x: Entry| list.with(x),
            Shortlist::merge,
            Row::shortlist
        ];
    }
    /// Merges the states of that fold.
    merged_shortlists {
        shortlist = Shortlist => [Shortlist::NONE, |list, x: T| list.merge(x)];
    }
    /// The sums from which a variance follows.
    moments {
        f64 = Moments => [Moments::NONE, |moments, x: f64| moments.with(x), Moments::merge, Row::moments];
        i64 = Moments => [Moments::NONE, |moments, x: i64| moments.with_integer((x & !LOW_BITS) as f64, x), Moments::merge];
        u64 = Moments => [Moments::NONE, |moments, x: u64| moments.with_integer((x & !LOW_BITS as u64) as f64, x as i64), Moments::merge];
    }
    /// The moments of values that were `f64` to begin with, and so may have squares near overflow.
    moments_of_doubles {
        f64 = Moments => [
            Moments::NONE,
            |moments, x: f64| moments.with(x).within_range(),
            Moments::merge,
            Row::moments_within_range
        ];
    }
    /// The moments of the values that are not NaN.
    moments_of_numbers {
        f64 = Moments => [Moments::NONE, |moments, x: f64| if x.is_nan() { moments } else { moments.with(x).within_range() }, Moments::merge];
    }
    /// Merges the states that the other folds of moments give.
    merged_moments {
        moments = Moments => [Moments::NONE, |moments, x: T| moments.merge(x)];
    }
}

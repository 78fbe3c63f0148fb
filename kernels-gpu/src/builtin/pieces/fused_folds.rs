//! Folds on the CPU that compute their own values.
//!
//! The CPU device runs one operation at a time over a block. But most reductions first widen, multiply
//! or rank each element, and writing those values to a buffer would take longer than folding them.
//! Each function here does the last such operations and the fold in one loop.
//!
//! # Safety
//! Each function needs a valid block that is no scan, with the operands and states that it names.

#![allow(clippy::missing_safety_doc)]

use super::floats::{by_size, LEAST_HUGE_TERM};
use super::fold_loops::{fold_block, FoldBlock, Rectangle, Row};
use super::states::{packed_rank_of_f32, rank_of_f64, Moments, Ranked};
use crate::builtin::real::Real;
use crate::loops::with_widest_simd;
use num_complex::Complex;

/// Defines a function of a block, whose body is also compiled for the widest vectors.
macro_rules! fused_folds {
    ($($(#[$doc:meta])* $name:ident($block:ident) => $body:expr;)*) => {$(
        $(#[$doc])*
        pub unsafe fn $name($block: &FoldBlock) {
            with_widest_simd(
                #[inline(always)]
                // SAFETY: the caller gives a block with the operands and states that the body takes.
                || unsafe { $body },
            )
        }
    )*};
}

fused_folds! {
    /// Adds values of `f32` to states of `f64`.
    sum_of_f32(block) => f32::add_up(block, |row: usize| block.values.row(row));
    /// Adds the products of `f32` values and others to states of `f64`.
    sum_of_f32_products(block) => add_products::<f32>(block);
    /// Adds values of `f64` to states that keep the huge ones apart.
    sum_of_f64(block) => f64::add_up(block, |row: usize| block.values.row(row));
    /// Adds the products of `f64` values and others to such states.
    sum_of_f64_products(block) => add_products::<f64>(block);
    /// Takes values of `f32` into their moments.
    moments_of_f32(block) => fold_block(
        block,
        |row: usize| {
            let narrow = block.values.row::<f32>(row);
            move |column: usize| f64::from(narrow(column))
        },
        Moments::NONE,
        Moments::with,
        Moments::merge,
        #[inline(always)]
        |state: Moments, row: Row<_>| Some(state.merge(row.moments()?)),
    );
    /// Finds the greatest packed rank of `f32` values. The others' addresses are the values' indices.
    first_highest_f32(block) => first_highest(block, 0, packed_rank_of_f32, u64::max, u64::eq);
    /// Finds the first of the highest `f64` values. The others' addresses are the values' indices.
    first_highest_f64(block) => first_highest(
        block,
        Ranked::NONE,
        |x: f64, index: i64| Ranked { rank: rank_of_f64(x), index: index as u64 },
        Ranked::first_highest,
        |a: &Ranked, b: &Ranked| a.index == b.index,
    );
}

/// A float, and the way in which its sums are kept.
trait Summand: Real {
    /// # Safety
    /// The block's states must be this type's sums, and apart from all that `row_at` reads.
    unsafe fn add_up<F: Fn(usize) -> Self + Copy>(block: &FoldBlock, row_at: impl Fn(usize) -> F);
}

impl Summand for f32 {
    #[inline(always)]
    unsafe fn add_up<F: Fn(usize) -> Self + Copy>(block: &FoldBlock, row_at: impl Fn(usize) -> F) {
        let step = |sum: f64, x: f32| sum + f64::from(x);
        // SAFETY: the sums of `f32` are `f64`.
        unsafe { fold_block(block, row_at, 0.0, step, |a: f64, b: f64| a + b, |_, _| None) }
    }
}

impl Summand for f64 {
    #[inline(always)]
    unsafe fn add_up<F: Fn(usize) -> Self + Copy>(block: &FoldBlock, row_at: impl Fn(usize) -> F) {
        let step = |sums: Complex<f64>, x: f64| {
            let (ordinary, huge): (f64, f64) = by_size(x);
            sums + Complex::new(ordinary, huge)
        };
        // SAFETY: the sums of `f64` are pairs of an ordinary and a huge part.
        unsafe {
            fold_block(
                block,
                row_at,
                Complex::new(0.0, 0.0),
                step,
                |a: Complex<f64>, b: Complex<f64>| a + b,
                #[inline(always)]
                |sums: Complex<f64>, row: Row<F>| Some(sums + row.sum_below(LEAST_HUGE_TERM)?),
            )
        }
    }
}

/// # Safety
/// The values and the others must hold `T`, and the states be its sums. A row of the others must have
/// no gaps, or repeat one element.
#[inline(always)]
unsafe fn add_products<T: Summand>(block: &FoldBlock) {
    let &FoldBlock { values, others, .. } = block;
    // SAFETY: only the block's rows and columns are asked for.
    unsafe {
        if others.along == 0 {
            T::add_up(block, |row: usize| {
                let (value, factor): (_, T) = (values.row::<T>(row), others.row(row)(0));
                move |column: usize| value(column) * factor
            })
        } else {
            T::add_up(block, |row: usize| {
                let (value, factor) = (values.row::<T>(row), others.row::<T>(row));
                move |column: usize| value(column) * factor(column)
            })
        }
    }
}

/// Folds with `better` the states that `ranked` makes of each value and its index. Within a row, only
/// the first of the highest values can win, so the others need no rank.
///
/// # Safety
/// The values must hold `T`, and the states `S`.
#[inline(always)]
unsafe fn first_highest<T: Real, S: Copy>(
    block: &FoldBlock,
    identity: S,
    ranked: impl Fn(T, i64) -> S + Copy,
    better: impl Fn(S, S) -> S + Copy,
    is_same: impl Fn(&S, &S) -> bool,
) {
    let (values, indices): (Rectangle, Rectangle) = (block.values, block.others);
    let row_at = |row: usize| {
        // SAFETY: only the block's rows and columns are asked for.
        let value = unsafe { values.row::<T>(row) };
        move |column: usize| (value(column), indices.at(row, column) as i64)
    };
    let step = move |best: S, (x, index): (T, i64)| better(best, ranked(x, index));
    // SAFETY: the states hold `S`.
    unsafe {
        fold_block(
            block,
            row_at,
            identity,
            step,
            better,
            #[inline(always)]
            |best: S, Row { len, value, upcoming }: Row<_>| {
                let row: Row<_> = Row { len, value: |column: usize| value(column).0, upcoming };
                let highest: T = row.greatest().filter(|_| indices.along > 0)?;
                // Most rows of a long lane would lose even if their highest value came first.
                if is_same(&step(best, (highest, value(0).1)), &best) {
                    return Some(best);
                }
                Some(step(best, value(first_column_with(highest, row))))
            },
        )
    }
}

/// The first column that has the value `wanted`, in a row that has it. A minimum vectorises, where a
/// search that stops would not.
#[inline(always)]
fn first_column_with<T: Real>(wanted: T, row: Row<impl Fn(usize) -> T>) -> usize {
    let mut first: u32 = u32::MAX;
    for column in 0..row.len as u32 {
        let misses: u32 = u32::from((row.value)(column as usize) != wanted).wrapping_neg();
        first = first.min(column | misses);
    }
    first as usize
}

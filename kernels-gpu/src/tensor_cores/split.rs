//! Products of `f32`, with the accuracy of `f32`, on tensor cores that take only `bf16`.
//!
//! An `f32` has 24 significant bits, so it is exactly the sum of three `bf16` of 8 bits each, its *terms*. Of the
//! nine products of two numbers' terms, three are below the last bit of the whole product, and are left out.
//!
//! Tensor cores add by cutting digits off, which would make a long sum drift. So they add only the products of
//! 16 steps, from the smallest terms to the largest, and ordinary rounded additions do the rest.
//!
//! A panel that has an infinity, NaN, or a number whose terms' products could overflow or underflow, is declined.
//! From there on, the block multiplies its tile with fused multiply-adds, as on a GPU without tensor cores.

use super::halves::{load, mma, Fragments, STEPS};
use super::loader::{Loader, Vector};
use super::method::{group_and_member, warp_corner, FragmentRow, Method, Sums, DOWN, FRAGMENT};
use super::panel::{Panel, Position};
use crate::tiled::Pair;
#[cfg(target_os = "cuda")]
use cuda_std::GpuFloat;

const TERMS: usize = 3;
const TERM_BYTES: u32 = 2;
/// The terms of the left and of the right factor that are multiplied, with the smallest products first.
const PRODUCTS: [[usize; 2]; 6] = [[2, 0], [0, 2], [1, 1], [1, 0], [0, 1], [0, 0]];

/// The bits of 2^-50 and of 2^50. Zero is split, and so is a number whose magnitude lies between these.
const LEAST_SPLIT: u32 = (127 - 50) << 23;
const MOST_SPLIT: u32 = (127 + 50) << 23;

const DEPTH: u32 = Loader::<f32>::DEPTH;
const ACROSS: usize = Split::ACROSS;

struct Split;

impl Method for Split {
    type Factor = f32;
    type Sum = f32;

    const WIDTH: usize = 128;
    const STORED_BYTES: usize = TERMS * TERM_BYTES as usize;

    const PHASES: usize = DEPTH as usize / STEPS;
    const DECLINES: bool = true;
    type Fallback = Unsplit;

    /// Each term goes to its own plane of the panel.
    #[inline(always)]
    unsafe fn store(
        Vector(words): Vector,
        panel: Panel,
        position: Position,
        distance: Position,
    ) -> bool {
        let [mut first, mut second]: [[f32; 2]; 2] = bytemuck::cast(words);
        unrolled!(term < TERMS, {
            let terms: Pair<u32> = Pair(take_terms(&mut first), take_terms(&mut second));
            // SAFETY: the four terms lie in the plane, and no other thread has the same ones.
            unsafe { *panel.plane(term, TERM_BYTES).at(position, distance) = terms };
        });
        can_be_split(words)
    }

    #[inline(always)]
    unsafe fn multiply(panels: [Panel; 2], phase: usize, sums: &mut Sums<f32>) {
        // SAFETY: the whole block is here, and the panels hold terms.
        unsafe { multiply_terms(panels, phase * STEPS, sums) }
    }
}

/// The method for what cannot be split. Each thread adds to the same sums as it has in the fragments.
struct Unsplit;

impl Method for Unsplit {
    type Factor = f32;
    type Sum = f32;

    const WIDTH: usize = Split::WIDTH;
    const PHASES: usize = 1;
    type Fallback = Self;

    #[inline(always)]
    unsafe fn multiply(panels: [Panel; 2], _: usize, sums: &mut Sums<f32>) {
        // SAFETY: the panels hold copies of the factors.
        unsafe { multiply_copies(panels, sums) }
    }
}

#[inline(always)]
fn can_be_split(words: [u32; 4]) -> bool {
    // Doubling the bits drops the sign. Taking one away then makes zero the greatest of all.
    let (mut least, mut most): (u32, u32) = (u32::MAX, 0);
    unrolled!(k < 4, {
        least = least.min((words[k] << 1).wrapping_sub(1));
        most = most.max(words[k] << 1);
    });
    (least >= (LEAST_SPLIT << 1) - 1) & (most <= MOST_SPLIT << 1)
}

/// Rounds two numbers to `bf16`, and leaves them what remains, which is exact. Returns both terms in one word.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), allow(unused))]
fn take_terms([low, high]: &mut [f32; 2]) -> u32 {
    let mut terms: u32 = low.to_bits();
    #[cfg(target_os = "cuda")]
    // SAFETY: the instruction only converts registers.
    unsafe {
        core::arch::asm!(
            "cvt.rn.bf16x2.f32 {0}, {1}, {0};",
            inout(reg32) terms, in(reg32) high.to_bits(), options(pure, nomem, nostack)
        )
    };
    *low -= f32::from_bits(terms << 16);
    *high -= f32::from_bits(terms & 0xffff_0000);
    terms
}

/// Multiplies the warp's fragments that start at this `step`.
///
/// # Safety
/// The whole warp must call it, and the panels hold terms.
#[inline(always)]
unsafe fn multiply_terms(panels: [Panel; 2], step: usize, sums: &mut Sums<f32>) {
    // SAFETY: the whole warp is here, and all fragments lie in its part of the panels.
    unsafe {
        let right: [[Fragments; TERMS]; 2] =
            [load_terms(panels, 1, [0, step]), load_terms(panels, 1, [16, step])];
        unrolled!(i < DOWN, {
            add_products(load_terms(panels, 0, [i * FRAGMENT[0], step]), right, &mut sums[i]);
        });
    }
}

/// # Safety
/// The whole warp must call it, and the factor's panel hold terms at this position.
#[inline(always)]
unsafe fn load_terms(
    panels: [Panel; 2],
    factor: usize,
    position: [usize; 2],
) -> [Fragments; TERMS] {
    let mut terms: [Fragments; TERMS] = [[0; 4]; TERMS];
    unrolled!(term < TERMS, {
        let plane: Panel = panels[factor].plane(term, TERM_BYTES);
        // SAFETY: the whole warp is here, and the plane has the position.
        terms[term] = unsafe { load::<Split>(plane, factor, position) };
    });
    terms
}

/// Adds the products of one fragment of the left factor and all of the right's to a row of fragments.
///
/// # Safety
/// The whole warp must call it.
#[inline(always)]
unsafe fn add_products(
    left: [Fragments; TERMS],
    right: [[Fragments; TERMS]; 2],
    sums: &mut FragmentRow<f32>,
) {
    let mut products: [[f32; 4]; ACROSS] = [[0.0; 4]; ACROSS];
    unrolled!(number < PRODUCTS.len(), {
        let [a, b]: [usize; 2] = PRODUCTS[number];
        unrolled!(j < ACROSS, {
            // SAFETY: the whole warp is here.
            products[j] = unsafe { mma::<true>(left[a], right[j / 2][b], j % 2, products[j]) };
        });
    });
    unrolled!(j < ACROSS, unrolled!(k < 4, sums[j][k] += products[j][k]));
}

/// # Safety
/// The panels must hold copies of the factors.
#[inline(always)]
unsafe fn multiply_copies(panels: [Panel; 2], sums: &mut Sums<f32>) {
    let ([top, side], (group, member)) = (warp_corner::<Split>(), group_and_member());
    let mut step: u32 = 0;
    // The compiler would otherwise make a copy of this rarely used loop for each step.
    while step < crate::registers::whole_32(DEPTH) {
        let element = |factor: usize, first: u32, line: usize| -> f32 {
            // SAFETY: the element lies in the panel, which no thread writes now.
            unsafe { *panels[factor].at([first, step], [line as u32, 0]) }
        };
        let mut right: [f32; 2 * ACROSS] = [0.0; 2 * ACROSS];
        unrolled!(
            k < 2 * ACROSS,
            right[k] = element(1, side + 2 * member, k / 2 * FRAGMENT[1] + k % 2)
        );
        unrolled!(row < 2 * DOWN, {
            let left: f32 = element(0, top + group, 8 * row);
            unrolled!(k < 2 * ACROSS, {
                let sum: &mut f32 = &mut sums[row / 2][k / 2][row % 2 * 2 + k % 2];
                *sum = left.mul_add(right[k], *sum);
            });
        });
        step += 1;
    }
}

export_method!("sm_80_f32", Split);

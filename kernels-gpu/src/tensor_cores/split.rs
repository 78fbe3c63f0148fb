//! Products of `f32`, with the accuracy of `f32`, on tensor cores that take only `bf16`.
//!
//! An `f32` has 24 significant bits, so it is exactly the sum of three `bf16` of 8 bits each, its *parts*. Of the
//! nine products of two numbers' parts, three are below the last bit of the whole product, and are left out.
//!
//! Tensor cores add by cutting digits off, which would make a long sum drift. So they add only the products of
//! 16 steps, from the smallest parts to the largest, and ordinary rounded additions do the rest.
//!
//! A panel that has an infinity, or a number whose parts' products could overflow or underflow, is not split. The
//! block multiplies it with fused multiply-adds, as on a GPU without tensor cores.

use super::halves::{load, mma, Fragments, STEPS};
use super::loader::{Loader, Vector};
use super::panel::{Panel, Position};
use super::walk::{
    group_and_member, warp_corner, FragmentRow, Loaders, Method, Sums, DOWN, FRAGMENT,
};
use crate::tiled::{this_block, Pair};
use cuda_std::thread::sync_threads_or;
use cuda_std::GpuFloat;

const PARTS: usize = 3;
const PART_BYTES: u32 = 2;
/// The parts of the left and of the right factor that are multiplied, with the smallest products first.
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
    const STORED_BYTES: usize = PARTS * PART_BYTES as usize;

    #[inline(always)]
    unsafe fn store(
        loaders: &mut Loaders<Self>,
        panels: [Panel; 2],
        fetch: impl FnOnce(&mut Loaders<Self>),
    ) -> bool {
        // SAFETY: no thread is reading the panels.
        unrolled!(factor < 2, unsafe { store_parts(&loaders[factor], panels[factor]) });
        let can_be_split: bool = can_be_split(&loaders[0]) & can_be_split(&loaders[1]);
        let needs_copies: bool = sync_threads_or((!can_be_split).into()) != 0;
        if needs_copies {
            // SAFETY: no thread reads the parts, and all have written theirs before the barrier.
            unrolled!(factor < 2, unsafe { loaders[factor].store(panels[factor]) });
            this_block().sync();
        }
        fetch(loaders);
        needs_copies
    }

    #[inline(always)]
    unsafe fn multiply(panels: [Panel; 2], are_copies: bool, sums: &mut Sums<f32>) {
        // SAFETY: the whole block takes the same branch, which is the one for what the panels hold.
        unsafe {
            if are_copies {
                multiply_copies(panels, sums);
            } else {
                unrolled!(k < DEPTH as usize / STEPS, multiply_parts(panels, k * STEPS, sums));
            }
        }
    }
}

/// Whether all that a thread has fetched can be split. A NaN can, since its parts are NaN.
#[inline(always)]
fn can_be_split(loader: &Loader<f32>) -> bool {
    // Doubling the bits drops the sign. Taking one away then makes zero the greatest of all.
    let rank = |bits: u32| bits.wrapping_mul(2).wrapping_sub(1);
    let (mut least, mut most): (u32, f32) = (u32::MAX, 0.0);
    loader.for_each_vector(
        #[inline(always)]
        |Vector(words): Vector, _| {
            unrolled!(k < 4, {
                least = least.min(rank(words[k]));
                most = most.max(GpuFloat::abs(f32::from_bits(words[k])));
            })
        },
    );
    (least >= rank(LEAST_SPLIT)) & (most <= f32::from_bits(MOST_SPLIT))
}

/// Stores each part of the fetched numbers in its own plane of the panel.
///
/// # Safety
/// The panel must be the loader's, and lie in shared memory that no thread is reading.
#[inline(always)]
unsafe fn store_parts(loader: &Loader<f32>, panel: Panel) {
    loader.for_each_vector(
        #[inline(always)]
        |Vector(words): Vector, distance: Position| {
            let [mut first, mut second]: [[f32; 2]; 2] = bytemuck::cast(words);
            unrolled!(part < PARTS, {
                let parts: Pair<u32> = Pair(take_parts(&mut first), take_parts(&mut second));
                // SAFETY: the four parts lie in the plane, and no other thread has the same ones.
                unsafe { *panel.plane(part, PART_BYTES).at(loader.position(), distance) = parts };
            });
        },
    );
}

/// Rounds two numbers to `bf16`, and leaves them what remains, which is exact. Returns both parts in one word.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), allow(unused))]
fn take_parts([low, high]: &mut [f32; 2]) -> u32 {
    let mut parts: u32 = low.to_bits();
    #[cfg(target_os = "cuda")]
    // SAFETY: the instruction only converts registers.
    unsafe {
        core::arch::asm!(
            "cvt.rn.bf16x2.f32 {0}, {1}, {0};",
            inout(reg32) parts, in(reg32) high.to_bits(), options(pure, nomem, nostack)
        )
    };
    *low -= f32::from_bits(parts << 16);
    *high -= f32::from_bits(parts & 0xffff_0000);
    parts
}

/// Multiplies the warp's fragments that start at this `step`.
///
/// # Safety
/// The whole warp must call it, and the panels hold parts.
#[inline(always)]
unsafe fn multiply_parts(panels: [Panel; 2], step: usize, sums: &mut Sums<f32>) {
    // SAFETY: the whole warp is here, and all fragments lie in its part of the panels.
    unsafe {
        let right: [[Fragments; PARTS]; 2] =
            [load_parts(panels, 1, [0, step]), load_parts(panels, 1, [16, step])];
        unrolled!(i < DOWN, {
            add_products(load_parts(panels, 0, [i * FRAGMENT[0], step]), right, &mut sums[i]);
        });
    }
}

/// # Safety
/// The whole warp must call it, and the factor's panel hold parts at this position.
#[inline(always)]
unsafe fn load_parts(
    panels: [Panel; 2],
    factor: usize,
    position: [usize; 2],
) -> [Fragments; PARTS] {
    let mut parts: [Fragments; PARTS] = [[0; 4]; PARTS];
    unrolled!(part < PARTS, {
        let plane: Panel = panels[factor].plane(part, PART_BYTES);
        // SAFETY: the whole warp is here, and the plane has the position.
        parts[part] = unsafe { load::<Split>(plane, factor, position) };
    });
    parts
}

/// Adds the products of one fragment of the left factor and all of the right's to a row of fragments.
///
/// # Safety
/// The whole warp must call it.
#[inline(always)]
unsafe fn add_products(
    left: [Fragments; PARTS],
    right: [[Fragments; PARTS]; 2],
    sums: &mut FragmentRow<f32>,
) {
    let mut products: [[f32; 4]; ACROSS] = [[0.0; 4]; ACROSS];
    unrolled!(number < PRODUCTS.len(), {
        let [a, b]: [usize; 2] = PRODUCTS[number];
        // SAFETY: the whole warp is here.
        unrolled!(
            j < ACROSS,
            products[j] = unsafe { mma::<true>(left[a], right[j / 2][b], j % 2, products[j]) }
        );
    });
    unrolled!(j < ACROSS, unrolled!(k < 4, sums[j][k] += products[j][k]));
}

/// Multiplies panels that were not split. Each thread adds to the same sums as it has in the fragments.
///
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

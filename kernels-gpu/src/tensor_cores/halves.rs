//! Products of `f16` and of `bf16`, which are summed in `f32`.

use super::loader::Loader;
use super::method::{warp_corner, Method, Sums, DOWN, FRAGMENT};
use super::panel::{Panel, Position};
use crate::cooperative::WARP_LANES;
use crate::tiled::shared;
use cuda_std::thread::thread_idx_x;

/// A fragment has this many steps.
pub(super) const STEPS: usize = 16;

/// A thread's part of 16 lines of a factor. That is one fragment of the left factor, or two of the right.
pub(super) type Fragments = [u32; 4];

/// The kernel only moves the factors' bits, so both types are `u16` to it.
struct Halves<const IS_BF16: bool>;

impl<const IS_BF16: bool> Method for Halves<IS_BF16> {
    type Factor = u16;
    type Sum = f32;
    type Fallback = Self;

    /// With fewer columns, the tensor cores would wait for shared memory.
    const WIDTH: usize = 256;

    const PHASES: usize = Loader::<u16>::DEPTH as usize / STEPS;

    #[inline(always)]
    unsafe fn multiply(panels: [Panel; 2], phase: usize, sums: &mut Sums<f32>) {
        let step: usize = phase * STEPS;
        // SAFETY: the whole warp is here, and all fragments lie in its part of the panels.
        unsafe {
            let mut right: [Fragments; 4] = [[0; 4]; 4];
            unrolled!(pair < 4, right[pair] = load::<Self>(panels[1], 1, [16 * pair, step]));
            unrolled!(i < DOWN, {
                let left: Fragments = load::<Self>(panels[0], 0, [i * FRAGMENT[0], step]);
                unrolled!(j < Self::ACROSS, {
                    sums[i][j] = mma::<IS_BF16>(left, right[j / 2 % 4], j % 2, sums[i][j]);
                });
            });
        }
    }
}

/// Loads 16 lines and 16 steps of the factor with this number, from a position in the warp's part on.
///
/// The instruction loads four squares of 8 by 8, and each thread gives it the address of one of their rows.
///
/// # Safety
/// The whole warp must call it, and the panel hold elements of two bytes at those positions.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), allow(unused, clippy::undocumented_unsafe_blocks))]
#[allow(unused_assignments)]
pub(super) unsafe fn load<M: Method>(
    panel: Panel,
    factor: usize,
    [line, step]: [usize; 2],
) -> Fragments {
    let lane: u32 = thread_idx_x() % WARP_LANES as u32;
    let (square, row): (u32, u32) = (lane / 8, lane % 8);
    // The squares come in the order in which `mma` takes its registers.
    let [down, along]: [u32; 2] =
        if factor == 0 { [square % 2, square / 2] } else { [square / 2, square % 2] };
    let mut first: Position = [warp_corner::<M>()[factor] + 8 * down, 8 * along];
    first[usize::from(!panel.is_inner)] += row;
    let (near, far): (u32, u32) = panel.base_and_offset(first, [line as u32, step as u32]);
    let address: u32 = start_of_shared() + near + far;
    let [mut a, mut b, mut c, mut d]: Fragments = [0; 4];
    // SAFETY: the whole warp is here, and each address is that of an aligned row in the panel.
    unsafe {
        if panel.is_inner {
            warp_instruction!(
                "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {{{}, {}, {}, {}}}, [{}];",
                out(reg32) a, out(reg32) b, out(reg32) c, out(reg32) d, in(reg32) address, options(nostack)
            );
        } else {
            warp_instruction!(
                "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {{{}, {}, {}, {}}}, [{}];",
                out(reg32) a, out(reg32) b, out(reg32) c, out(reg32) d, in(reg32) address, options(nostack)
            );
        }
    }
    [a, b, c, d]
}

/// The address of the block's shared memory, as instructions that reach only such memory take it.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), allow(unused_mut))]
fn start_of_shared() -> u32 {
    let mut address: u64 = shared::<u8>() as u64;
    #[cfg(target_os = "cuda")]
    // SAFETY: the instruction only converts an address.
    unsafe {
        core::arch::asm!("cvta.to.shared.u64 {0}, {0};", inout(reg64) address, options(pure, nomem, nostack))
    };
    address as u32
}

/// The product of `left` and the one of `right`'s two fragments with this `number`, plus `sums`.
///
/// # Safety
/// The whole warp must call it.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), allow(unused, clippy::undocumented_unsafe_blocks))]
pub(super) unsafe fn mma<const IS_BF16: bool>(
    left: Fragments,
    right: Fragments,
    number: usize,
    sums: [f32; 4],
) -> [f32; 4] {
    let [mut a, mut b, mut c, mut d]: [u32; 4] = bytemuck::cast(sums);
    macro_rules! multiply {
        ($types:literal) => {
            warp_instruction!(
                concat!(
                    "mma.sync.aligned.m16n8k16.row.col.f32.", $types,
                    ".f32 {{{0}, {1}, {2}, {3}}}, {{{4}, {5}, {6}, {7}}}, {{{8}, {9}}}, {{{0}, {1}, {2}, {3}}};"
                ),
                inout(reg32) a, inout(reg32) b, inout(reg32) c, inout(reg32) d,
                in(reg32) left[0], in(reg32) left[1], in(reg32) left[2], in(reg32) left[3],
                in(reg32) right[2 * number], in(reg32) right[2 * number + 1], options(nomem, nostack)
            )
        };
    }
    // SAFETY: the whole warp is here, and the instruction uses only registers.
    unsafe {
        if IS_BF16 {
            multiply!("bf16.bf16")
        } else {
            multiply!("f16.f16")
        }
    }
    bytemuck::cast([a, b, c, d])
}

export_method!("sm_80_f16", Halves<false>);
export_method!("sm_80_bf16", Halves<true>);

//! Products of `f64`. Here tensor cores round as a chain of fused multiply-adds does.

use super::loader::Loader;
use super::method::{group_and_member, warp_corner, Method, Sums, DOWN, FRAGMENT};
use super::panel::{Panel, Position};

/// A fragment has this many steps.
const STEPS: usize = 4;

struct Doubles;

impl Method for Doubles {
    type Factor = f64;
    type Sum = f64;
    type Fallback = Self;

    const WIDTH: usize = 128;

    const PHASES: usize = Loader::<f64>::DEPTH as usize / STEPS;

    #[inline(always)]
    unsafe fn multiply(panels: [Panel; 2], phase: usize, sums: &mut Sums<f64>) {
        // SAFETY: the whole block is here, and the panels have these steps.
        unsafe { multiply_fragments(panels, (phase * STEPS) as u32, sums) }
    }
}

/// Multiplies the warp's fragments that start at this `step`. A thread has the line `group` and the step `member`
/// of each eight lines.
///
/// # Safety
/// The whole warp must call it, and the panels be filled.
#[inline(always)]
unsafe fn multiply_fragments(panels: [Panel; 2], step: u32, sums: &mut Sums<f64>) {
    let (corner, (group, member)) = (warp_corner::<Doubles>(), group_and_member());
    let element = |factor: usize, line: usize| -> f64 {
        let first: Position = [corner[factor] + group, member];
        // SAFETY: the element lies in the panel, which no thread writes now.
        unsafe { *panels[factor].at(first, [line as u32, step]) }
    };
    let mut right: [f64; Doubles::ACROSS] = [0.0; Doubles::ACROSS];
    unrolled!(j < Doubles::ACROSS, right[j] = element(1, j * FRAGMENT[1]));
    unrolled!(i < DOWN, {
        let left: [f64; 2] = [element(0, i * FRAGMENT[0]), element(0, i * FRAGMENT[0] + 8)];
        // SAFETY: the whole warp is here.
        unrolled!(j < Doubles::ACROSS, sums[i][j] = unsafe { mma(left, right[j], sums[i][j]) });
    });
}

/// The product of two fragments, plus `sums`. An `sm_90` needs the instruction for 16 rows to reach its speed.
///
/// # Safety
/// The whole warp must call it.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), allow(unused, clippy::undocumented_unsafe_blocks))]
unsafe fn mma([upper, lower]: [f64; 2], right: f64, sums: [f64; 4]) -> [f64; 4] {
    let [upper, lower, right]: [u64; 3] = [upper.to_bits(), lower.to_bits(), right.to_bits()];
    let [mut a, mut b, mut c, mut d]: [u64; 4] = bytemuck::cast(sums);
    // SAFETY: the whole warp is here, and the instructions use only registers.
    unsafe {
        #[cfg(feature = "sm_90")]
        warp_instruction!(
            "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {{{0}, {1}, {2}, {3}}}, {{{4}, {5}}}, {{{6}}}, {{{0}, {1}, {2}, {3}}};",
            inout(reg64) a, inout(reg64) b, inout(reg64) c, inout(reg64) d,
            in(reg64) upper, in(reg64) lower, in(reg64) right, options(nomem, nostack)
        );
        #[cfg(not(feature = "sm_90"))]
        unrolled!(half < 2, {
            let (left, first, second) =
                if half == 0 { (upper, &mut a, &mut b) } else { (lower, &mut c, &mut d) };
            warp_instruction!(
                "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {{{0}, {1}}}, {{{2}}}, {{{3}}}, {{{0}, {1}}};",
                inout(reg64) *first, inout(reg64) *second, in(reg64) left, in(reg64) right, options(nomem, nostack)
            );
        });
    }
    bytemuck::cast([a, b, c, d])
}

#[cfg(feature = "sm_90")]
export_method!("sm_90_f64", Doubles);
#[cfg(not(feature = "sm_90"))]
export_method!("sm_80_f64", Doubles);

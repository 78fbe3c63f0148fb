//! Finds the bins of a histogram of `f32` on the CPU, with the same results as the piece `bin_of`.
//!
//! That piece works in `f64`, and compares each element with its nearest edge. But nearly all elements lie
//! so far from any edge that a guess in `f32` cannot be wrong, and that takes a quarter of the time.

use super::branchless::select;
use super::floats;

/// Bins of equal width.
#[derive(Clone, Copy)]
pub struct EqualBins {
    /// The first edge, the bins' width, and the reciprocal of that.
    pub spacing: [f64; 3],
    /// The label of the last bin.
    pub last: i32,
    /// The first and the last edge, as elements are compared with them.
    pub bounds: [f32; 2],
    /// The label of an element that is not within those.
    pub outside: i32,
}

impl EqualBins {
    /// Gives each of the `elements` its label.
    #[inline(always)]
    pub(super) fn label(self, elements: &[f32], labels: &mut [i32]) {
        if !self.guess(elements, labels) {
            for (label, &x) in labels.iter_mut().zip(elements) {
                let bin: i32 =
                    floats::bin(x.into(), self.spacing, self.last, |edge: f64| x < edge as f32);
                *label = select(self.holds(x), bin, self.outside);
            }
        }
    }

    #[inline(always)]
    fn holds(self, x: f32) -> bool {
        (x >= self.bounds[0]) & (x <= self.bounds[1])
    }

    /// Guesses the labels, and returns whether all are sure to be right.
    #[inline(always)]
    fn guess(self, elements: &[f32], labels: &mut [i32]) -> bool {
        /// A sum with this number has no room for a fraction, and holds an integer in its low bits.
        const SHIFT: f32 = (3 << 22) as f32;
        let (low, scale): (f32, f32) = (self.spacing[0] as f32, self.spacing[2] as f32);
        // The guess rounds the first edge, the scale, a difference and a product, and `bin_of` rounds an
        // edge. Measured in bins, those errors add up to at most half of this margin.
        let largest: f32 = low.abs().max(self.bounds[1].abs()) + f32::MIN_POSITIVE;
        let margin: f32 = 4.0 * f32::EPSILON * (largest * scale + self.last as f32 + 1.0);
        if !(scale.is_normal() && (self.bounds[1] - low).is_finite() && margin < 0.01) {
            return false;
        }
        // Distances have the order of their bits, and the minimum of integers vectorises.
        let mut least_distance: u32 = u32::MAX;
        for (label, &x) in labels.iter_mut().zip(elements) {
            let position: f32 = (x - low) * scale;
            let shifted: f32 = position + SHIFT;
            let past_edge: f32 = position - (shifted - SHIFT);
            let edge: i32 = shifted.to_bits().wrapping_sub(SHIFT.to_bits()) as i32;
            *label =
                select(self.holds(x), edge.wrapping_sub((past_edge < 0.0).into()), self.outside);
            least_distance =
                least_distance.min(select(self.holds(x), past_edge.abs().to_bits(), u32::MAX));
        }
        least_distance > margin.to_bits()
    }
}

//! A correlation with many weights, by Fourier transforms of overlapping *frames*.
//!
//! A transform's rounding error is relative to the largest elements of its frame, and a NaN spreads through all
//! of it. So this way is taken only for data whose magnitude is about even, and it computes in 64 bits.

use crate::api::untyped::array::DynLazy;
use crate::{Dtype, DtypeKind, Edge, FftAxes, Result};
use ndarray::Axis;

/// With up to this many weights, the direct sum is quicker than the look at the data and the transforms.
pub(super) const MOST_DIRECT_WEIGHTS: usize = 512;
/// A frame is at least this many times as long as the weights, so that most of its results count.
const FRAME_OVER_WEIGHTS: usize = 4;
/// The loudest stretch of the data may be this many times as loud as the quietest that is not silent.
const MOST_LOUDNESS_RATIO: f64 = (1 << 16) as f64;
/// Elements up to this size, and down to its reciprocal, leave a transform's sums and products in range.
const MOST_MAGNITUDE: f64 = 1e100;

impl DynLazy<'_> {
    /// Whether [`correlate_by_transforms`](Self::correlate_by_transforms) is quicker, and about as exact, as the
    /// direct sums. With many weights, this makes one pass over the elements immediately.
    pub(super) fn suits_transforms(&self, axis: Axis, weights: &Self) -> Result<bool> {
        let count: usize = weights.len()?;
        if count <= MOST_DIRECT_WEIGHTS
            || self.dtype()?.kind() < DtypeKind::Float
            || self.value()?.is_pending()
        {
            return Ok(false);
        }
        // Each window of the weights' length holds a whole stretch of half that length.
        let stretches: Self = self.abs().framed(axis, count / 2, count / 2)?;
        let loudness: Self = stretches.max_axis(Axis(self.ndim()?)).astype(Dtype::F64).stored();
        let (loudest, quietest): (Self, Self) =
            (loudness.max(), loudness.equal(0).if_else(f64::INFINITY, &loudness).min());
        let is_in_range =
            |largest: &Self| largest.less(MOST_MAGNITUDE) & largest.greater(1.0 / MOST_MAGNITUDE);
        let is_even: Self = loudest.less_equal(quietest * MOST_LOUDNESS_RATIO);
        Ok((is_even & is_in_range(&loudest) & is_in_range(&weights.abs().max().astype(Dtype::F64)))
            .item_now()?
            .is_true())
    }

    /// The sum of each whole window along `axis` times `weights`, which have this array's dtype.
    pub(super) fn correlate_by_transforms(&self, axis: Axis, weights: &Self) -> Result<Self> {
        let (len, count, last): (usize, usize, Axis) =
            (self.len_of(axis)?, weights.len()?, Axis(self.ndim()? - 1));
        let frame: usize = (FRAME_OVER_WEIGHTS * count).min(len).next_power_of_two();
        let wide: Dtype = Dtype::promote(&[self.dtype()?, Dtype::F64]);
        let frames: Self =
            self.move_axis(axis, last).framed(last, frame, frame - count + 1)?.astype(wide);
        let reversed: Self = weights.flip(Axis(0)).astype(wide);
        let [within, of_weights]: [FftAxes; 2] =
            [last.0 + 1, 0].map(|axis: usize| FftAxes::from(Axis(axis)).lengths(&[frame]));
        let cyclic: Self = match wide.kind() {
            DtypeKind::Complex => {
                (frames.fft(within.clone()) * reversed.fft(of_weights)).ifft(within)
            }
            _ => (frames.rfft(within.clone()) * reversed.rfft(of_weights)).irfft(within),
        };
        // The first results of a frame have wrapped around its end.
        let sums: Self = cyclic.part(Axis(last.0 + 1), count - 1..frame).astype(self.dtype()?);
        let shape: &[usize] = sums.value()?.shape();
        let joined: Self =
            sums.reshape([&shape[..last.0], &[shape[last.0] * shape[last.0 + 1]]].concat());
        Ok(joined.part(last, 0..len - count + 1).move_axis(last, axis))
    }

    /// Windows of `len` elements along `axis`, `step` apart, that reach its end with the help of zeroes.
    fn framed(&self, axis: Axis, len: usize, step: usize) -> Result<Self> {
        let present: usize = self.len_of(axis)?;
        let mut widths: Vec<[usize; 2]> = vec![[0, 0]; self.ndim()?];
        widths[axis.0][1] = present.saturating_sub(len).next_multiple_of(step) + len - present;
        Ok(self.pad(&widths, Edge::Constant(false.into())).axis_windows(axis, len, step))
    }
}

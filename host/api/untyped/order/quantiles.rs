//! Medians and quantiles. As NumPy does by default, they interpolate linearly between two elements.

use crate::api::untyped::array::DynLazy;
use crate::api::untyped::axes::Axes;
use crate::composed::{Along, Nan};
use crate::{Dtype, Error, Result};
use ndarray::{Axis, IxDyn};

/// A lane of at least this length is searched and not sorted, if at most so many quantiles are wanted.
const LEAST_SEARCHED: usize = 1 << 14;
const MOST_SEARCHES: usize = 3;

/// Defines a median and quantiles over all axes and over some, for one way to treat NaN.
macro_rules! quantiles {
    ($nan:ident, $rule:literal, $median:ident, $median_axis:ident, $quantile:ident, $quantile_axis:ident, $quantiles_axis:ident) => {
        impl DynLazy<'_> {
            #[doc = concat!("The middle element, or the mean of the two in the middle. ", $rule)]
            pub fn $median(&self) -> Self {
                self.$median_axis(..)
            }

            #[doc = concat!("[`", stringify!($median), "`](Self::", stringify!($median), ") over some [`Axes`].")]
            pub fn $median_axis(&self, axes: impl Axes<IxDyn>) -> Self {
                self.$quantile_axis(axes, 0.5)
            }

            #[doc = concat!("The value below which the share `q`, from 0 to 1, of the elements lies. ", $rule)]
            pub fn $quantile(&self, q: f64) -> Self {
                self.$quantile_axis(.., q)
            }

            #[doc = concat!("[`", stringify!($quantile), "`](Self::", stringify!($quantile), ") over some [`Axes`].")]
            pub fn $quantile_axis(&self, axes: impl Axes<IxDyn>, q: f64) -> Self {
                self.one_quantile(&axes.along(), q, Nan::$nan)
            }

            /// Several quantiles as `float64`, along a new first axis. They share their work.
            pub fn $quantiles_axis(&self, axes: impl Axes<IxDyn>, shares: &[f64]) -> Self {
                self.quantiles(&axes.along(), shares, Nan::$nan)
            }
        }
    };
}

quantiles!(
    Spreads,
    "It is NaN if any element is.",
    median,
    median_axis,
    quantile,
    quantile_axis,
    quantiles_axis
);
quantiles!(
    Skipped,
    "It leaves out NaN.",
    nanmedian,
    nanmedian_axis,
    nanquantile,
    nanquantile_axis,
    nanquantiles_axis
);

impl DynLazy<'_> {
    /// One quantile, in the dtype of a mean.
    pub(crate) fn one_quantile(&self, along: &Along, q: f64, nan: Nan) -> Self {
        self.compose(|dtype: Dtype, _| {
            Ok(self.quantiles(along, &[q], nan).index_axis(Axis(0), 0).astype(dtype.mean()))
        })
    }

    /// The quantile for each of `shares` along a new first axis, as `float64`.
    pub(crate) fn quantiles(&self, along: &Along, shares: &[f64], nan: Nan) -> Self {
        self.compose(|dtype: Dtype, _| {
            self.check_real("quantile")?;
            if let Some(q) = shares.iter().find(|q: &&f64| !(0.0..=1.0).contains(*q)) {
                return Err(Error::operand(format!(
                    "there is no quantile {q}; give one from 0 to 1"
                )));
            }
            let (lanes, result_shape): (Self, Vec<usize>) = self.as_lanes(along)?;
            let (&len, others): (&usize, &[usize]) =
                lanes.value()?.shape().split_last().expect("a lane is an axis");
            if len == 0 {
                return Err(Error::Empty { reduction: "quantile" });
            }
            // A search goes over the lanes several times, which pays only if they stay on the device.
            let fits: bool =
                lanes.value()?.map.len().saturating_mul(dtype.size()) <= self.part_bytes();
            let searches: bool = len >= LEAST_SEARCHED && shares.len() <= MOST_SEARCHES && fits;
            let last: Axis = Axis(others.len());
            let lanes: Self = if searches { lanes.stored() } else { lanes.clone() };
            let sorted: Self = if searches { lanes.clone() } else { lanes.sort(last) };
            let numbers: Self = (!lanes.isnan()).count_axis(last);
            let has_gaps: bool = nan == Nan::Skipped && dtype.mean() == dtype;

            let quantile = |&q: &f64| -> Result<Self> {
                let count: Self = if has_gaps {
                    numbers.maximum(1)
                } else {
                    Self::scalar(self.engine(), len, Dtype::I64)
                };
                // The rank and the fraction must come from the same rounded product. No product is fused through `abs`.
                let place: Self = ((count - 1) * q).abs().broadcast(others);
                let rank: Self = place.astype(Dtype::I64);
                let neighbours: [Self; 2] = match (searches, has_gaps) {
                    (true, _) => lanes.select_rank(&rank)?,
                    (false, true) => {
                        [rank.clone(), (&rank + 1).minimum(len - 1)].map(|rank: Self| {
                            sorted
                                .take_along_axis(last, &rank.insert_axis(last))
                                .index_axis(last, 0)
                        })
                    }
                    // A slice needs only the blocks that hold it, if the sort has to merge.
                    (false, false) => [0, 1].map(|after: usize| {
                        sorted.index_axis(
                            last,
                            (((len - 1) as f64 * q) as usize + after).min(len - 1),
                        )
                    }),
                };
                Ok(interpolated(neighbours.map(|x: Self| x.astype(Dtype::F64)), &(place - rank)))
            };
            let each: Vec<Self> = shares.iter().map(quantile).collect::<Result<_>>()?;
            let all: Self = match shares {
                [] => Self::scalar(self.engine(), 0, Dtype::F64).broadcast([&[0], others].concat()),
                _ => Self::stack(Axis(0), &each)?,
            };
            let spreads: bool = nan == Nan::Spreads && dtype.mean() == dtype;
            let all: Self = if spreads { numbers.less(len).if_else(f64::NAN, all) } else { all };
            Ok(all.reshape([&[shares.len()], &result_shape[..]].concat()))
        })
    }

    /// The array with the axes of `along` merged into a last axis, and the shape of a reduction over those.
    fn as_lanes(&self, along: &Along) -> Result<(Self, Vec<usize>)> {
        let shape: &[usize] = self.value()?.shape();
        let (reduced, kept): (Vec<usize>, Vec<usize>) = along.reduced_and_kept(shape)?;
        let mut lanes: Vec<usize> = kept.iter().map(|&axis: &usize| shape[axis]).collect();
        let with_ones =
            (0..shape.len()).map(|axis: usize| if kept.contains(&axis) { shape[axis] } else { 1 });
        let result_shape: Vec<usize> =
            if along.keeps { with_ones.collect() } else { lanes.clone() };
        lanes.push(
            reduced
                .iter()
                .map(|&axis: &usize| self.known_len(Axis(axis), "quantile"))
                .product::<Result<usize>>()?,
        );
        Ok((self.permuted_axes([kept, reduced].concat()).reshape(lanes), result_shape))
    }
}

/// The number that lies the `fraction` of the way from `low` to `high`.
fn interpolated<'a>([low, high]: [DynLazy<'a>; 2], fraction: &DynLazy<'a>) -> DynLazy<'a> {
    // NumPy measures from the nearer end. Weighting the ends is safer only where that overflows.
    let distance: DynLazy<'a> = &high - &low;
    let from_nearer = fraction
        .less(0.5)
        .if_else(&low + &distance * fraction, &high - &distance * (1.0 - fraction));
    let weighted: DynLazy<'a> = &low * (1.0 - fraction) + &high * fraction;
    // NumPy's median is a mean, which keeps the last bit of subnormal numbers.
    let estimate: DynLazy<'a> = fraction.equal(0.5).if_else((&low + &high) / 2.0, from_nearer);
    let between: DynLazy<'a> = estimate.isfinite().if_else(&estimate, weighted);
    (fraction.equal(0) | low.equal(&high)).if_else(&low, between)
}

//! Sums of floats in very many groups, with the same bits on every run.
//!
//! Atomics add in any order, and only integers give the same sum in every order. So each float is cut
//! into integer *digits* at fixed powers of two, and each group has a bin for each power. No digit is
//! rounded, and nothing is until the bins of a group are added up in the end.

use crate::Result;
use crate::expr::DynExpr;
use crate::graph::{Value, apply_formula};
use crate::ops::sum_by_label;
use ndstream_kernels::builtin::pieces::{Type, table};

/// A bin can take this many digits, of up to 2^32 each, before it overflows.
pub(super) const MOST_TERMS: usize = 1 << 31;

/// How the floats of one type are cut into digits.
#[derive(Clone, Copy)]
struct Format {
    fraction_bits: u32,
    exponent_bits: u32,
    /// The powers of two of neighbouring bins lie 2 to this power apart.
    spacing_bits: u32,
    /// The number of digits in a float, which go to neighbouring bins.
    digits: usize,
}

const SINGLE: Format = Format { fraction_bits: 23, exponent_bits: 8, spacing_bits: 3, digits: 1 };
/// Fewer terms leave a bin room for digits of 40 bits, and so a group needs only about half as many bins.
const FEW_TERMS: usize = 1 << 23;
const FEW_SINGLES: Format = Format { spacing_bits: 4, ..SINGLE };
const DOUBLE: Format = Format { fraction_bits: 52, exponent_bits: 11, spacing_bits: 5, digits: 3 };

/// What the last three bins of a group count. They stand in for the digits of these numbers.
const NOT_FINITE: [f64; 3] = [f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

impl Format {
    fn new(dtype: Type, terms: usize) -> Self {
        match dtype {
            Type::F32 if terms <= FEW_TERMS => FEW_SINGLES,
            Type::F32 => SINGLE,
            _ => DOUBLE,
        }
    }

    /// The number of a group's bins that hold digits.
    fn powers(self) -> usize {
        (1 << (self.exponent_bits - self.spacing_bits)) + self.digits - 1
    }

    /// The bin and the value of the digit with this number of `x`.
    fn digit(self, x: DynExpr, number: DynExpr) -> (DynExpr, DynExpr) {
        let whole = |number: u64| DynExpr::constant(number as i64);
        let bits: DynExpr = x.abs().to_bits().cast(Type::I64);
        let exponent: DynExpr =
            (bits >> whole(self.fraction_bits.into())) & whole((1 << self.exponent_bits) - 1);
        // A subnormal number lacks the leading 1, and has the scale of the exponent 1.
        let leading_one: DynExpr = exponent.min(1.0) << whole(self.fraction_bits.into());
        let mantissa: DynExpr = (bits & whole((1 << self.fraction_bits) - 1)) | leading_one;
        let scale: DynExpr = exponent.max(1.0);
        let shift: DynExpr = scale & whole((1 << self.spacing_bits) - 1);
        let digit: DynExpr = match self.digits {
            1 => mantissa << shift,
            _ => {
                let above_first: DynExpr = mantissa >> (whole(32) - shift);
                let higher: DynExpr = number.eq(1.0).if_else(above_first, above_first >> 32.0);
                number.eq(0.0).if_else(mantissa << shift, higher) & whole(u32::MAX.into())
            }
        };
        let special: DynExpr =
            x.is_nan().if_else(whole(2), x.lt(0.0).cast(Type::I64)) + self.powers() as f64;
        let bin: DynExpr = (scale >> whole(self.spacing_bits.into())) + number;
        let signed: DynExpr = x.lt(0.0).if_else(-digit, digit);
        (x.is_finite().if_else(bin, special), x.is_finite().if_else(signed, whole(1)))
    }

    /// What the `total` in the bin with this number is worth, as an `f64`.
    fn worth(self, total: DynExpr, bin: DynExpr) -> DynExpr {
        let bias: u32 = (1 << (self.exponent_bits - 1)) - 1 + self.fraction_bits;
        let exponent: DynExpr = (bin << f64::from(self.spacing_bits)) - f64::from(bias);
        // An `f64` holds half of each of these exponents, though not all of the whole ones.
        let power =
            |exponent: DynExpr| ((exponent + 1023.0) << 52.0).cast(Type::U64).with_float_bits();
        let finite: DynExpr =
            total.cast(Type::F64) * power(exponent >> 1.0) * power(exponent - (exponent >> 1.0));
        let specials = NOT_FINITE.into_iter().zip(self.powers()..);
        let worth: DynExpr =
            specials.fold(finite, |worth: DynExpr, (special, number): (f64, usize)| {
                bin.eq(number as f64).if_else(DynExpr::constant(special), worth)
            });
        total.eq(0.0).if_else(DynExpr::constant(0.0), worth)
    }
}

/// The number of bins that the exact sum of one group of `f32` or `f64` takes, for all digits together. All groups
/// together have so many `terms`.
pub(super) fn bins_for_group(dtype: Type, terms: usize) -> usize {
    let format: Format = Format::new(dtype, terms);
    (format.powers() + NOT_FINITE.len()) * format.digits
}

/// The `f64` terms of the sum of the `values` that have each label. The result's first axis has the terms,
/// and its second the groups. The values are `f32` or `f64`, and are added along their last axis. The
/// labels are `i64` of the same shape, and below `groups`.
pub(super) fn terms_by_label(labels: &Value, values: &Value, groups: usize) -> Result<Value> {
    let format: Format = Format::new(values.dtype(), values.shape()[values.shape().len() - 1]);
    let bins: usize = format.powers() + NOT_FINITE.len();
    let add_digits = |number: usize| {
        let digits: Vec<Value> =
            apply_formula(&[labels.clone(), values.clone()], "", |inputs: &[DynExpr]| {
                let (bin, digit): (DynExpr, DynExpr) =
                    format.digit(inputs[1], DynExpr::constant(number as i64));
                // The bins of one power lie together, since most data use only a few powers.
                [bin * DynExpr::constant(groups as i64) + inputs[0], digit.cast(Type::U64)]
            })?;
        sum_by_label(&digits[0], &digits[1], bins.saturating_mul(groups))
    };
    let mut totals: Value = add_digits(0)?;
    for number in 1..format.digits {
        totals = Value::apply(table::add(), Type::U64, &[&totals, &add_digits(number)?]);
    }
    let shape: Vec<usize> = [&[bins, groups], &totals.shape()[1..]].concat();
    let inputs: [Value; 2] = [totals.reshaped(&shape)?, Value::index_along(&shape, 0)];
    Ok(apply_formula(&inputs, "", |inputs: &[DynExpr]| {
        format.worth(inputs[0].cast(Type::I64), inputs[1])
    })?
    .remove(0))
}

//! Numbers from the command line, which get their type from a file.

use ndstream::Complex;
use ndstream::half::{bf16, f16};
use ndstream::traits::Scalar;
use std::fmt;
use std::str::FromStr;

/// A number that is still text. Passing through `f64` would round large integers, and round
/// an `f32` twice.
#[derive(Clone)]
pub struct Decimal(String);

impl FromStr for Decimal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        text.parse::<f64>().map_err(|_| "write a number like 2, -0.5 or 1e-3")?;
        Ok(Self(text.to_owned()))
    }
}

impl From<u8> for Decimal {
    fn from(number: u8) -> Self {
        Self(number.to_string())
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Decimal {
    /// Whether it is written in digits, unlike `inf` and `nan`.
    fn has_digits(&self) -> bool {
        self.0.contains(|c: char| c.is_ascii_digit())
    }

    /// Its exact value if it is whole, like `2`, `2.0` and `1.5e3`. Huge values saturate.
    fn whole(&self) -> Option<i128> {
        let (mantissa, exponent) = self.0.split_once(['e', 'E']).unwrap_or((&self.0, "0"));
        let unsigned = mantissa.trim_start_matches(['+', '-']);
        let (before, after) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = format!("{before}{after}");
        let digits = digits.trim_end_matches('0');
        if digits.is_empty() {
            return Some(0);
        }
        let point = before.len() as i64 + i64::from(exponent.parse::<i32>().ok()?);
        let zeros = u32::try_from(point - digits.len() as i64).ok()?;
        let significand = digits.chars().try_fold(0i128, |value, digit| {
            Some(value.saturating_mul(10).saturating_add(digit.to_digit(10)?.into()))
        })?;
        let magnitude = significand.saturating_mul(10i128.saturating_pow(zeros));
        Some(if mantissa.starts_with('-') { -magnitude } else { magnitude })
    }
}

pub trait FromDecimal: Scalar {
    /// The error says what the type can hold.
    fn from_decimal(decimal: &Decimal) -> Result<Self, String>;
}

macro_rules! floats {
    ($($float:ty),*) => {$(
        impl FromDecimal for $float {
            fn from_decimal(decimal: &Decimal) -> Result<Self, String> {
                let overflowed = |value: &Self| value.is_infinite() && decimal.has_digits();
                let value = decimal.0.parse().ok().filter(|value| !overflowed(value));
                value.ok_or_else(|| format!("use a number from {:e} to {:e}", Self::MIN, Self::MAX))
            }
        }
    )*};
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl FromDecimal for $integer {
            fn from_decimal(decimal: &Decimal) -> Result<Self, String> {
                let whole = decimal.whole().ok_or("use a whole number, or save the array as floats")?;
                Self::try_from(whole).map_err(|_| {
                    let min = Self::MIN;
                    let max = Self::MAX;
                    let wrapped = whole as Self;
                    let range = format!("use a number from {min} to {max}");
                    if (-i128::from(max)..0).contains(&whole) {
                        format!("{range} (integers wrap, so {wrapped} acts as {whole})")
                    } else {
                        range
                    }
                })
            }
        }
    )*};
}

floats!(f16, bf16, f32, f64);
integers!(i8, i16, i32, i64, u8, u16, u32, u64);

impl FromDecimal for bool {
    fn from_decimal(decimal: &Decimal) -> Result<Self, String> {
        match decimal.whole() {
            Some(whole @ (0 | 1)) => Ok(whole == 1),
            _ => Err("use 0 or 1, or `ndstream eval` for a result of another dtype".into()),
        }
    }
}

impl<T: FromDecimal + Default> FromDecimal for Complex<T>
where
    Self: Scalar,
{
    fn from_decimal(decimal: &Decimal) -> Result<Self, String> {
        T::from_decimal(decimal).map(|real| Self::new(real, T::default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read<T: FromDecimal>(text: &str) -> Result<T, String> {
        T::from_decimal(&text.parse()?)
    }

    #[test]
    fn whole_numbers_are_exact_in_any_spelling() {
        for (text, value) in [
            ("+7", 7),
            ("-0.0", 0),
            ("100", 100),
            ("2.", 2),
            ("-1.5e3", -1500),
            ("1200E-2", 12),
            ("0.05e2", 5),
            ("9007199254740993.0", (1 << 53) + 1),
            ("-9223372036854775808", i64::MIN),
        ] {
            assert_eq!(read::<i64>(text), Ok(value), "{text}");
        }
    }

    #[test]
    fn integers_refuse_fractions_and_overflow() {
        for text in ["2.5", ".5", "1e-1", "2.0000000000000000001", "inf", "nan"] {
            assert!(read::<i32>(text).unwrap_err().contains("whole number"), "{text}");
        }
        for text in ["2147483648", "1e10", "-1e999"] {
            assert!(read::<i32>(text).unwrap_err().contains("to 2147483647"), "{text}");
        }
        assert!(read::<u8>("-1").unwrap_err().contains("255 acts as -1"));
    }

    #[test]
    fn floats_are_infinite_only_when_asked() {
        assert_eq!(read::<f32>("-inf"), Ok(f32::NEG_INFINITY));
        assert_eq!(read::<f64>("1e40"), Ok(1e40));
        assert!(read::<f32>("1e40").is_err());
    }
}

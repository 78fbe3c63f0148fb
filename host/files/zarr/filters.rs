//! The filters of numcodecs that store numbers as other numbers. Each is undone as NumPy would do it.

use crate::files::chunked::{wrong_size, zeroed};
use crate::files::dtype::Dtype;
use crate::files::npy::descr;
use crate::files::numbers::{apply, convert, rounded};
use serde_json::Value;
use std::io;

/// A type, and whether its byte order is the opposite of this machine's.
type Stored = (Dtype, bool);

pub(super) struct Filter {
    kind: FilterKind,
    pub decoded: Stored,
    pub encoded: Stored,
}

enum FilterKind {
    /// `AsType` and `Quantize` are undone by a conversion alone.
    Cast,
    /// Each number but the first is its difference from the one before.
    Delta,
    ScaleOffset {
        scale: f64,
        offset: f64,
    },
}

impl Filter {
    /// Reads the settings of the filter called `name`, or returns `None` if they cannot be used. The types
    /// default to `dtype`, and must be real numbers.
    pub fn parse(name: &str, configuration: &Value, dtype: Dtype) -> Option<Self> {
        let type_of = |key: &str, default: Stored| {
            let found: Stored = match &configuration[key] {
                Value::Null => default,
                name => descr::parse(name.as_str()?).ok()?,
            };
            (found.0.is_integer() || (found.0.is_float() && found.0 != Dtype::Bf16))
                .then_some(found)
        };
        let keys: [&str; 2] =
            if name == "astype" { ["decode_dtype", "encode_dtype"] } else { ["dtype", "astype"] };
        let decoded: Stored = type_of(keys[0], (dtype, false))?;
        let encoded: Stored = type_of(keys[1], decoded)?;
        let kind: FilterKind = match name {
            "fixedscaleoffset" => FilterKind::ScaleOffset {
                scale: configuration["scale"].as_f64()?,
                offset: configuration["offset"].as_f64()?,
            },
            "delta" => FilterKind::Delta,
            _ => FilterKind::Cast,
        };
        Some(Self { kind, decoded, encoded })
    }

    pub fn decode(&self, mut encoded: Vec<u8>) -> io::Result<Vec<u8>> {
        let (from, to): (Dtype, Dtype) = (self.encoded.0, self.decoded.0);
        if !encoded.len().is_multiple_of(from.size()) {
            return Err(wrong_size());
        }
        let mut decoded: Vec<u8> = zeroed(encoded.len() / from.size() * to.size())?;
        from.make_valid(&mut encoded, self.encoded.1);
        match self.kind {
            FilterKind::ScaleOffset { scale, offset } => {
                convert((from, &encoded), (to, &mut decoded), |numbers: &mut [f64]| {
                    apply(from, numbers, rounded(from, scale), |x: f64, scale: f64| x / scale);
                    apply(from, numbers, rounded(from, offset), |x: f64, offset: f64| x + offset);
                })
            }
            _ if from.is_integer() && to.is_integer() => {
                self.decode_integers(&encoded, &mut decoded)
            }
            FilterKind::Cast => convert((from, &encoded), (to, &mut decoded), |_| {}),
            FilterKind::Delta => {
                // Adding to -0 leaves every number as it is, even 0.
                let (wide, mut sum): (Dtype, f64) = (Dtype::promote(&[from, to]), -0.0);
                convert((from, &encoded), (to, &mut decoded), |numbers: &mut [f64]| {
                    for number in numbers {
                        sum = rounded(wide, sum + *number);
                        *number = sum;
                    }
                })
            }
        }
        to.make_valid(&mut decoded, self.decoded.1);
        Ok(decoded)
    }

    /// Integers wrap, and do not pass through `f64`, which cannot hold all of them.
    fn decode_integers(&self, encoded: &[u8], decoded: &mut [u8]) {
        let (from, to): (Dtype, usize) = (self.encoded.0, self.decoded.0.size());
        let is_signed: bool = matches!(from, Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64);
        let low = |size: usize| if cfg!(target_endian = "little") { 0..size } else { 8 - size..8 };
        let unused_bits: u32 = 64 - 8 * from.size() as u32;
        let mut last: i64 = 0;
        for (stored, element) in encoded.chunks_exact(from.size()).zip(decoded.chunks_exact_mut(to))
        {
            let mut bytes: [u8; 8] = [0; 8];
            bytes[low(from.size())].copy_from_slice(stored);
            let number: i64 = i64::from_ne_bytes(bytes);
            let number: i64 = if is_signed { number << unused_bits >> unused_bits } else { number };
            last = if matches!(self.kind, FilterKind::Delta) {
                last.wrapping_add(number)
            } else {
                number
            };
            element.copy_from_slice(&last.to_ne_bytes()[low(to)]);
        }
    }
}

/// Undoes `PackBits`: one byte that counts the unused bits at the end, and then eight bools in each byte.
pub(super) fn unpack_bits(packed: &[u8]) -> io::Result<Vec<u8>> {
    let (&unused, bits): (&u8, &[u8]) = packed.split_first().ok_or_else(wrong_size)?;
    let mut bools: Vec<u8> =
        zeroed((8 * bits.len()).checked_sub(unused.into()).ok_or_else(wrong_size)?)?;
    for (k, bool) in bools.iter_mut().enumerate() {
        *bool = bits[k / 8] >> (7 - k % 8) & 1;
    }
    Ok(bools)
}

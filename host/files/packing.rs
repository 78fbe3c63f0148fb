//! Packed and masked arrays, as the CF conventions describe them and as xarray decodes them.
//!
//! A stored element that equals a fill value is missing, and becomes NaN. Any other stands for
//! `element * scale_factor + add_offset`.

// NumPy's files have no attributes.
#![cfg_attr(not(any(feature = "hdf5", feature = "zarr")), allow(dead_code))]

use super::dtype::Dtype;
use super::numbers::{apply, convert, rounded};
use crate::Result;
use crate::job::{Operand, Request, Store, zeroed_bytes};
use ndstream_kernels::builtin::movement::Axis;
use num_complex::Complex64;
use smallvec::SmallVec;
use std::sync::Arc;
use std::time::Instant;

/// Each signed integer type with the unsigned one of its size.
const SIGNED_AND_UNSIGNED: [(Dtype, Dtype); 4] = [
    (Dtype::I8, Dtype::U8),
    (Dtype::I16, Dtype::U16),
    (Dtype::I32, Dtype::U32),
    (Dtype::I64, Dtype::U64),
];

/// The CF attributes of an array, independent of the file format that held them.
pub(super) struct CfAttributes {
    pub scale_factor: Option<Factor>,
    pub add_offset: Option<Factor>,
    /// The attribute `_FillValue`.
    pub fill_value: Option<Complex64>,
    pub missing_value: Vec<Complex64>,
    /// The attribute `_Unsigned`, which says how to read integers whatever type they are declared
    /// as.
    pub unsigned: Option<bool>,
    /// Whether the attribute `dtype` says `bool`, by which xarray marks bools that it has stored as `int8`.
    pub is_bool: bool,
}

/// A scale or an offset, with the type that its attribute has. A number in JSON has none.
pub(super) type Factor = (f64, Option<Dtype>);

/// An attribute in a format that gives attributes types.
#[cfg(feature = "hdf5")]
pub(super) enum Attribute {
    Numbers(Vec<f64>, Dtype),
    Text(String),
}

#[cfg(feature = "hdf5")]
impl Attribute {
    pub fn into_text(self) -> Option<String> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

#[cfg(feature = "hdf5")]
impl CfAttributes {
    /// Collects an array's attributes, each of which `find` returns by its name.
    pub fn from_typed(find: impl Fn(&str) -> Option<Attribute>) -> Result<Self, String> {
        let factor = |name: &str| match find(name) {
            None => Ok(None),
            Some(Attribute::Numbers(numbers, dtype)) if numbers.len() == 1 => {
                Ok(Some((numbers[0], Some(dtype))))
            }
            Some(_) => Err(format!("its attribute {name} is not a number")),
        };
        let numbers = |name: &str| match find(name) {
            Some(Attribute::Numbers(numbers, _)) => {
                numbers.into_iter().map(Complex64::from).collect()
            }
            _ => Vec::new(),
        };
        let unsigned: Option<String> = find("_Unsigned").and_then(Attribute::into_text);
        Ok(Self {
            scale_factor: factor("scale_factor")?,
            add_offset: factor("add_offset")?,
            fill_value: numbers("_FillValue").first().copied(),
            missing_value: numbers("missing_value"),
            unsigned: unsigned.and_then(|text: String| text.parse().ok()),
            is_bool: find("dtype")
                .and_then(Attribute::into_text)
                .is_some_and(|text: String| text == "bool"),
        })
    }
}

/// The rule that turns an array's stored elements into its values.
#[derive(Clone, PartialEq)]
pub(crate) struct CfEncoding {
    /// The type as which the stored bits are read.
    stored: Dtype,
    /// The type of the values, and of the arithmetic that gives them.
    pub dtype: Dtype,
    missing: Vec<Complex64>,
    scale_factor: Option<Factor>,
    add_offset: Option<Factor>,
}

impl CfEncoding {
    /// Works out the rule for an array of the `declared` type. Returns `None` if the stored
    /// elements are the values.
    pub(super) fn new(declared: Dtype, attributes: CfAttributes) -> Result<Option<Self>, String> {
        let CfAttributes { scale_factor, add_offset, fill_value, missing_value, unsigned, is_bool } =
            attributes;
        let is_scaled: bool = scale_factor.is_some() || add_offset.is_some();
        if declared == Dtype::Bool || declared.is_complex() {
            if is_scaled {
                return Err(format!(
                    "it has a scale_factor or an add_offset, and holds {declared}"
                ));
            } else if declared == Dtype::Bool {
                return Ok(None);
            }
        }

        let stored: Dtype = SIGNED_AND_UNSIGNED
            .iter()
            .find(|pair: &&(Dtype, Dtype)| declared == pair.0 || declared == pair.1)
            .zip(unsigned)
            .map_or(
                declared,
                |(pair, is_unsigned): (&(Dtype, Dtype), bool)| {
                    if is_unsigned { pair.1 } else { pair.0 }
                },
            );
        let has_fill: bool = fill_value.is_some() || !missing_value.is_empty();
        let mut missing: Vec<Complex64> = missing_value;
        missing.retain(|value: &Complex64| Some(*value) != fill_value);
        missing.extend(fill_value.map(|fill: Complex64| reinterpreted(fill, declared, stored)));
        missing.retain(|value: &Complex64| !value.is_nan());

        let dtype: Dtype = match (is_scaled, missing.is_empty()) {
            // xarray keeps the type of floats whose fill value is NaN, even when it scales them.
            (true, true) if has_fill && stored.is_float() => stored,
            (true, _) => match (scale_factor, add_offset) {
                (Some((_, Some(Dtype::F32))), None) => Dtype::F32,
                // With an offset, xarray gives 32-bit integers a type that holds all of them.
                (Some((_, Some(Dtype::F32))), Some((_, Some(Dtype::F32))))
                    if !(stored.is_integer() && stored.size() == 4) =>
                {
                    Dtype::F32
                }
                _ => Dtype::F64,
            },
            (false, false) if stored.is_integer() && stored.size() <= 2 => Dtype::F32,
            (false, false) if stored.is_integer() => Dtype::F64,
            (false, true) if is_bool && stored == Dtype::I8 => Dtype::Bool,
            (false, true) if stored == declared => return Ok(None),
            (false, _) => stored,
        };
        Ok(Some(Self { stored, dtype, missing, scale_factor, add_offset }))
    }

    /// Returns an operand of the values as type `wanted`, given the operand of the stored elements.
    /// The result is `None` unless `wanted` is the values' own type or a real float, and also if
    /// the array would be too large.
    pub fn unpacked(&self, elements: &Operand, wanted: Dtype) -> Option<Operand> {
        if wanted == self.dtype && wanted.is_integer() {
            return Some(elements.clone());
        } else if wanted != self.dtype && (!wanted.is_float() || self.dtype.is_complex()) {
            return None;
        }
        // The new strides cover as many elements as the old, so they scale with the element's size.
        let (old, new): (usize, usize) = (self.stored.size(), wanted.size());
        let mut strides: Vec<isize> = Vec::new();
        for (&stride, &len) in elements.strides.iter().zip(&elements.shape) {
            let stride: usize = (stride as usize).div_ceil(old).checked_mul(new)?;
            isize::try_from(stride.checked_mul(len.max(1))?.checked_mul(2)?).ok()?;
            strides.push(stride as isize);
        }
        let store: Arc<dyn Store> = Arc::new(Unpacking {
            elements: elements.store.clone()?,
            packing: self.clone(),
            wanted,
        });
        Some(Operand { strides, size: new, store: Some(store), ..elements.clone() })
    }

    fn unpack(&self, elements: &[u8], wanted: Dtype, values: &mut [u8]) {
        if wanted == Dtype::Bool {
            return values.iter_mut().zip(elements).for_each(|(value, &byte)| *value = byte.min(1));
        } else if self.stored.is_complex() {
            let part: Dtype = if self.stored == Dtype::C64 { Dtype::F32 } else { Dtype::F64 };
            return convert((part, elements), (part, values), |parts: &mut [f64]| {
                for number in parts.as_chunks_mut::<2>().0 {
                    if self.missing.contains(&Complex64::new(number[0], number[1])) {
                        *number = [f64::NAN; 2];
                    }
                }
            });
        }
        convert((self.stored, elements), (wanted, values), |numbers: &mut [f64]| {
            for missing in self.missing.iter().filter(|value: &&Complex64| value.im == 0.0) {
                for number in &mut *numbers {
                    *number = if *number == missing.re { f64::NAN } else { *number };
                }
            }
            if self.dtype == Dtype::F32 && self.stored.size() > 2 {
                apply(self.dtype, numbers, 0.0, |x: f64, _| x);
            }
            // NumPy rounds a number without a type to the array's type before it computes.
            let operand = |(number, dtype): Factor| rounded(dtype.unwrap_or(self.dtype), number);
            if let Some(factor) = self.scale_factor {
                apply(self.dtype, numbers, operand(factor), |x: f64, factor: f64| x * factor);
            }
            if let Some(offset) = self.add_offset {
                apply(self.dtype, numbers, operand(offset), |x: f64, offset: f64| x + offset);
            }
        });
    }
}

/// Returns the integer of type `to` that has the bits of `value`, an integer of type `from`.
fn reinterpreted(value: Complex64, from: Dtype, to: Dtype) -> Complex64 {
    let range: f64 = 2_f64.powi(8 * to.size() as i32);
    match SIGNED_AND_UNSIGNED {
        pairs if pairs.contains(&(from, to)) && value.re < 0.0 => value + range,
        pairs if pairs.contains(&(to, from)) && value.re >= range / 2.0 => value - range,
        _ => value,
    }
}

/// A store that gives the values of a packed array. The reading threads compute them from the
/// stored elements.
struct Unpacking {
    elements: Arc<dyn Store>,
    packing: CfEncoding,
    wanted: Dtype,
}

impl Unpacking {
    /// Converts a size or an offset in bytes of values into bytes of stored elements.
    fn stored_bytes(&self, bytes: usize) -> usize {
        bytes / self.wanted.size() * self.packing.stored.size()
    }
}

impl Store for Unpacking {
    fn read(&self, request: Request<'_>, values: &mut [u8]) -> Result<()> {
        let stride = |bytes: isize| self.stored_bytes(bytes as usize) as isize;
        let axes: SmallVec<[Axis; 4]> = (request.axes.iter())
            .map(|axis: &Axis| Axis { len: axis.len, from: stride(axis.from), to: stride(axis.to) })
            .collect();
        let (first, size): (usize, usize) =
            (self.stored_bytes(request.first), self.packing.stored.size());
        let mut elements: Vec<u8> = zeroed_bytes(self.stored_bytes(values.len()))?;
        self.elements.read(Request { first, axes: &axes, size }, &mut elements)?;
        self.packing.unpack(&elements, self.wanted, values);
        Ok(())
    }

    fn steps_in_chunk(&self, stride: usize) -> Option<usize> {
        self.elements.steps_in_chunk(self.stored_bytes(stride))
    }

    fn verbs(&self) -> [&'static str; 2] {
        self.elements.verbs()
    }

    fn check_unchanged(&self, since: Instant) -> Result<()> {
        self.elements.check_unchanged(since)
    }

    fn compare_checksums(&self) -> Result<()> {
        self.elements.compare_checksums()
    }
}

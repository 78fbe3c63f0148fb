//! HDF5's types of elements and attributes, as h5py sees them.

use crate::files::dtype::{Dtype, unsupported};
use crate::files::numbers::to_f64s;
use crate::files::packing::Attribute;
use hdf5_reader::{ByteOrder, Dataset, Datatype, EnumMember};

/// Each float, with the bits of its exponent and of its mantissa.
const FLOATS: [(Dtype, [u8; 2]); 4] =
    [(Dtype::F16, [5, 10]), (Dtype::Bf16, [8, 7]), (Dtype::F32, [8, 23]), (Dtype::F64, [11, 52])];

/// Returns the type of a dataset's elements, and whether their byte order is the opposite of this machine's.
pub(super) fn element_type(dataset: &Dataset) -> Result<(Dtype, bool), String> {
    let (dtype, is_swapped): (Dtype, bool) = dtype_of(dataset.dtype()).map_err(unsupported)?;
    // HDF5 can put a number's bits anywhere, and the parsed type does not say where they are. The stored type
    // has their offset and their count at byte 8, and a float's exponent and mantissa at byte 12.
    let stored: Vec<u8> = dataset.raw_datatype().map_err(|error| error.to_string())?;
    let uses_all_bits: bool = stored.get(8..12) == Some(&[0, 0, 8 * dtype.size() as u8, 0]);
    let is_this_float = |&(float, [exponent, mantissa]): &(Dtype, [u8; 2])| {
        float.size() == dtype.size()
            && stored.get(12..16) == Some(&[mantissa, exponent, 0, mantissa])
    };
    let exact: Option<Dtype> = match dataset.dtype() {
        Datatype::FixedPoint { .. } => uses_all_bits.then_some(dtype),
        Datatype::FloatingPoint { .. } => {
            FLOATS.into_iter().find(is_this_float).map(|(float, _)| float).filter(|_| uses_all_bits)
        }
        _ => Some(dtype),
    };
    Ok((exact.ok_or_else(|| unsupported("a number with a layout of its own"))?, is_swapped))
}

/// The error is a name for a type that no array can have.
fn dtype_of(stored: &Datatype) -> Result<(Dtype, bool), &'static str> {
    let number = |kind: char, size: u8, order: &ByteOrder| {
        let dtype: Dtype =
            Dtype::from_numpy_name(&format!("{kind}{size}")).ok_or("a number of another size")?;
        Ok((dtype, (*order == ByteOrder::BigEndian) != cfg!(target_endian = "big")))
    };
    match stored {
        Datatype::FixedPoint { size, signed, byte_order } => {
            number(if *signed { 'i' } else { 'u' }, *size, byte_order)
        }
        Datatype::Bitfield { size, byte_order } => number('u', *size, byte_order),
        Datatype::FloatingPoint { size, byte_order } => number('f', *size, byte_order),
        Datatype::Enum { base, members } => {
            let is = |name: &str, value: u8| {
                members
                    .iter()
                    .any(|member: &EnumMember| member.name == name && member.value == [value])
            };
            let is_bool: bool = members.len() == 2 && is("FALSE", 0) && is("TRUE", 1);
            if is_bool { Ok((Dtype::Bool, false)) } else { dtype_of(base) }
        }
        Datatype::Compound { size, fields } => match &fields[..] {
            [re, im]
                if matches!((&*re.name, &*im.name), ("r", "i") | ("real", "imag"))
                    && re.datatype == im.datatype
                    && (re.byte_offset, im.byte_offset) == (0, size / 2) =>
            {
                match (dtype_of(&re.datatype)?, size) {
                    ((Dtype::F32, is_swapped), 8) => Ok((Dtype::C64, is_swapped)),
                    ((Dtype::F64, is_swapped), 16) => Ok((Dtype::C128, is_swapped)),
                    _ => Err("structured"),
                }
            }
            _ => Err("structured"),
        },
        Datatype::String { .. } => Err("string"),
        Datatype::VarLen { .. } => Err("string, or another of variable length"),
        Datatype::Array { .. } => Err("an array"),
        Datatype::Opaque { .. } => Err("opaque"),
        Datatype::Reference { .. } => Err("a reference"),
    }
}

/// Returns a dataset's attribute, if it has one of that name.
pub(super) fn attribute_of(dataset: &Dataset, name: &str) -> Option<Attribute> {
    let mut found: hdf5_reader::Attribute = dataset.attribute(name).ok()?;
    Some(match dtype_of(&found.datatype) {
        Ok((dtype, is_swapped)) if dtype.is_integer() || dtype.is_float() => {
            let count: usize = found.num_elements().ok()? as usize;
            let bytes: &mut [u8] = found.raw_data.get_mut(..count.checked_mul(dtype.size())?)?;
            dtype.make_valid(bytes, is_swapped);
            Attribute::Numbers(to_f64s(dtype, bytes), dtype)
        }
        _ => Attribute::Text(found.read_string().unwrap_or_default()),
    })
}

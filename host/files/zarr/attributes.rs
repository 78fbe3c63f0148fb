//! What an array's attributes mean for reading it, and which of them hold for an array that replaces it.

use super::metadata::{Metadata, counts_in, dtype_in};
use crate::files::dtype::Dtype;
use crate::files::numbers::rounded;
use crate::files::packing::{CfAttributes, CfEncoding};
use crate::{Error, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use num_complex::Complex64;
use serde_json::{Map, Value};
use std::path::Path;

/// The metadata files that an array of either version may have.
pub(super) const FILES_OF_ARRAY: [&str; 3] = ["zarr.json", ".zarray", ".zattrs"];
/// The attribute in which xarray keeps the names of the dimensions in version 2.
pub(super) const DIMENSIONS: &str = "_ARRAY_DIMENSIONS";
/// The attributes that say how the old elements were stored. A new array must not inherit them,
/// because they would change its values.
const ENCODING: [&str; 5] =
    ["scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"];
/// The attributes that, in a packed array, are in the units of the stored elements.
const VALID_RANGE: [&str; 3] = ["valid_range", "valid_min", "valid_max"];

/// Reads from an array's attributes how it is packed or masked, if it is.
pub(super) fn packing_in(
    metadata: &Value,
    attributes: &Value,
    dtype: Dtype,
) -> Result<Option<CfEncoding>, String> {
    let factor = |name: &str| match listed(&attributes[name]) {
        [Value::Null] => Ok(None),
        [one] if real(one).is_some() => Ok(real(one).map(|number: f64| (number, None))),
        _ => Err(format!("its attribute {name} is not a number")),
    };
    // In version 2, xarray and netCDF keep `_FillValue` as the array's fill value. For other
    // programs, the fill value is only what a missing chunk holds, and is often an ordinary 0.
    let is_netcdf_like: bool = metadata["zarr_format"] == 2
        && [DIMENSIONS, "_nczarr_array"].iter().any(|name: &&str| {
            !attributes[name].is_null() || !metadata[name.to_uppercase()].is_null()
        });
    let fill_value: &Value = match &metadata["fill_value"] {
        fill_value if is_netcdf_like && !fill_value.is_null() => fill_value,
        _ => &attributes["_FillValue"],
    };
    let fill_value: Option<Complex64> = match listed(fill_value) {
        [re, im] if dtype.is_complex() => encoded_real(re)
            .zip(encoded_real(im))
            .map(|(re, im): (f64, f64)| Complex64::new(re, im)),
        // zarr-python rounds the fill value to the array's type.
        [one] => encoded_real(one).map(|number: f64| match is_netcdf_like {
            true => rounded(dtype, number).into(),
            false => number.into(),
        }),
        _ => None,
    };
    let missing_value: Vec<Complex64> =
        listed(&attributes["missing_value"]).iter().filter_map(real).map(Complex64::from).collect();
    let attributes: CfAttributes = CfAttributes {
        scale_factor: factor("scale_factor")?,
        add_offset: factor("add_offset")?,
        fill_value,
        missing_value,
        unsigned: attributes["_Unsigned"].as_str().and_then(|text: &str| text.parse().ok()),
        is_bool: attributes["dtype"] == "bool",
    };
    CfEncoding::new(dtype, attributes)
}

/// Returns the items of a list, or any other value as a list of one.
fn listed(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn real(value: &Value) -> Option<f64> {
    match value.as_str() {
        Some(word @ ("NaN" | "Infinity" | "-Infinity")) => word.parse().ok(),
        _ => value.as_f64(),
    }
}

/// Reads a number that may be in Base64. In version 3, xarray writes a float's `_FillValue` as the
/// Base64 of an `f64`.
fn encoded_real(value: &Value) -> Option<f64> {
    real(value).or_else(|| {
        let bytes: Vec<u8> = BASE64_STANDARD.decode(value.as_str()?).ok()?;
        bytes.try_into().ok().map(f64::from_le_bytes)
    })
}

/// Returns the name of each of an array's axes, or an empty list if it has no usable names.
pub(super) fn dimension_names(metadata: &Value, attributes: &Value) -> Vec<Option<String>> {
    let rank: Option<usize> = metadata["shape"].as_array().map(Vec::len);
    let names: Option<&Vec<Value>> =
        metadata["dimension_names"].as_array().or(attributes[DIMENSIONS].as_array());
    let names = names.filter(|names: &&Vec<Value>| Some(names.len()) == rank).into_iter().flatten();
    names.map(|name: &Value| name.as_str().map(String::from)).collect()
}

/// Returns the attributes that a new array of `dtype` inherits from the `old` array that it replaces.
pub(super) fn carried_attributes(
    (files, old): (&Metadata, &Value),
    dtype: Dtype,
    name: &Path,
) -> Result<Map<String, Value>> {
    let plain: Value = files.attributes(name)?;
    let old_dtype: Option<Dtype> = dtype_in(old).ok();
    let is_packed: bool = !plain["scale_factor"].is_null() || !plain["add_offset"].is_null();
    if old_dtype == Some(dtype)
        && dtype.is_integer()
        && !matches!(
            packing_in(old, &plain, dtype),
            Ok(None | Some(CfEncoding { dtype: Dtype::Bool, .. }))
        )
    {
        return Err(Error::file(
            name,
            format!(
                "it holds packed or masked {dtype}, and its attributes may or may not apply to the \
                new integers; save those as floats, or choose another name"
            ),
        ));
    }

    let mut attributes: Map<String, Value> = match files.attributes_verbatim(name)? {
        Value::Object(attributes) => attributes,
        _ => Map::new(),
    };
    attributes.retain(|key: &String, value: &mut Value| {
        // xarray stores `bool` as `int8`, and marks it so.
        let is_stale: bool = ENCODING.contains(&&**key)
            || key == DIMENSIONS
            || (is_packed && VALID_RANGE.contains(&&**key))
            || (key == "dtype" && value == "bool");
        !is_stale
    });
    Ok(attributes)
}

/// Fills the gaps in the `names` of a new array of `shape` from the `old` array that it replaces, if the axes of
/// the two are in the same order.
pub(super) fn carry_names(
    (files, old): (&Metadata, &Value),
    (names, shape): (&mut Vec<Option<String>>, &[usize]),
    name: &Path,
) -> Result<()> {
    let old_names: Vec<Option<String>> = dimension_names(old, &files.attributes(name)?);
    let old_shape: Vec<usize> = counts_in(&old["shape"]).unwrap_or_default();
    let agrees = |(new, old): (&Option<String>, &Option<String>)| new.is_none() || new == old;
    if old_names.len() != shape.len()
        || !names.contains(&None)
        || is_transposed(&old_shape, shape)
        || !names.iter().zip(&old_names).all(agrees)
    {
        return Ok(());
    }
    if old_shape.iter().zip(shape).filter(|(old, new)| old != new).count() > 1 {
        let problem: &str = "several of its lengths would change, so its dimension names may or may not apply \
            to the new array; give them with `--dims` or `SaveOptions::dimensions`, or choose another name";
        return Err(Error::file(name, problem));
    }
    *names = old_names;
    Ok(())
}

/// Whether the same lengths come in another order, so that the old names would be on the wrong axes.
fn is_transposed(old: &[usize], new: &[usize]) -> bool {
    let sorted = |shape: &[usize]| {
        let mut lengths: Vec<usize> = shape.to_vec();
        lengths.sort_unstable();
        lengths
    };
    old != new && sorted(old) == sorted(new)
}

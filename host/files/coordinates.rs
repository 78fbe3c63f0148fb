//! Compares the *coordinates* of a dimension in two datasets. Those are the array of one axis that lies beside
//! the others, and has the dimension's name.

use super::chunked::Selection;
use super::dtype::{Dtype, DtypeKind};
use super::names::split_member;
use super::numbers::to_f64s;
use super::open::open;
use super::opened::Opened;
use crate::job::{NamedAxis, Operand};
use std::path::{Path, PathBuf};

/// Longer coordinates are not compared.
const MOST_LEN: usize = 1 << 24;
/// Floats may differ by this part of the largest, as the same coordinates do in `float32` and in `float64`.
const TOLERANCE: f64 = 2e-7;

struct Coordinates {
    values: Vec<f64>,
    is_float32: bool,
    /// For times, the unit and the epoch that the values count from.
    epoch: Option<String>,
}

/// Returns whether the source of `dimension` has other coordinates for it than the Zarr group in `group` has. If
/// either has none, or they count time in different ways, nothing is known to differ.
pub(super) fn coordinates_differ(NamedAxis { name, arrays }: &NamedAxis, group: &Path) -> bool {
    let differ = || {
        let ours: Coordinates = read(&group.join(name), name)?;
        let mut theirs: Vec<f64> = Vec::new();
        let mut is_float32: bool = ours.is_float32;
        for array in arrays {
            let text: &str = array.to_str()?.trim_end_matches('/');
            let beside: PathBuf =
                format!("{}{name}", &text[..text.rfind([':', '/', '\\'])? + 1]).into();
            let part: Coordinates = read(&beside, name).filter(|part| part.epoch == ours.epoch)?;
            is_float32 |= part.is_float32;
            theirs.extend(part.values);
        }
        let largest: f64 = theirs.iter().map(|value: &f64| value.abs()).fold(0.0, f64::max);
        // Coordinates that two programs have computed in `float64` differ in their last bits too.
        let most: f64 = largest * if is_float32 { TOLERANCE } else { TOLERANCE * TOLERANCE };
        Some(theirs.iter().zip(&ours.values).any(|(a, b): (&f64, &f64)| (a - b).abs() > most))
    };
    differ().unwrap_or(false)
}

/// Reads the array called `array`, if it is real numbers along the dimension `name` alone.
fn read(array: &Path, name: &str) -> Option<Coordinates> {
    let (path, member): (&Path, Option<&str>) = split_member(array, Path::exists);
    let opened: Opened = open(path, member).ok()?;
    let (dtype, len): (Dtype, usize) = (opened.values_dtype(), *opened.operand.shape.first()?);
    let is_real: bool = matches!(dtype.kind(), DtypeKind::Integer | DtypeKind::Float);
    if !is_real
        || opened.description.dimensions != [Some(name.into())]
        || !(1..=MOST_LEN).contains(&len)
    {
        return None;
    }
    let (operand, mut bytes): (Operand, Vec<u8>) =
        (opened.read_as(dtype).ok()?, vec![0; len * dtype.size()]);
    Selection::all_of(std::slice::from_ref(&(0..len)), dtype.size())
        .read_from(&operand, &mut bytes)
        .ok()?;
    let epoch: Option<String> =
        opened.description.units.filter(|units: &String| units.contains(" since "));
    Some(Coordinates { values: to_f64s(dtype, &bytes), is_float32: dtype == Dtype::F32, epoch })
}

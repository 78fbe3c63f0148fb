//! The names and the lengths of a dataset's axes.
//!
//! A *scale* is a dataset that stands for a dimension. Each axis of a netCDF-4 variable points to its scale,
//! and has the scale's name. h5py can attach scales too, or give an axis a label.

use super::types::attribute_of;
use crate::files::packing::Attribute;
use crate::sync::lock;
use hdf5_reader::error::Result;
use hdf5_reader::group::Group;
use hdf5_reader::messages::dataspace::UNLIMITED;
use hdf5_reader::reference::resolve_object_reference;
use hdf5_reader::{Dataset, Hdf5File};
use rustc_hash::FxHashMap;
use std::sync::Mutex;

/// netCDF puts this before the name of a variable that is called like a dimension, without being its scale.
pub(super) const NON_COORDINATE_PREFIX: &str = "_nc4_non_coord_";

/// The most groups that are searched for variables which share an unlimited dimension.
const MOST_GROUPS: usize = 10_000;

/// The length of each unlimited dimension that has been worked out, by the address of its scale.
pub(super) type UnlimitedLengths = Mutex<FxHashMap<Option<u64>, u64>>;

fn text_of(dataset: &Dataset, name: &str) -> String {
    attribute_of(dataset, name).and_then(Attribute::into_text).unwrap_or_default()
}

/// Whether netCDF has made the dataset only to stand for a dimension that has no coordinates.
pub(super) fn is_bare_dimension(dataset: &Dataset) -> bool {
    text_of(dataset, "NAME").starts_with("This is a netCDF dimension but not a netCDF variable")
}

/// Returns the address of each axis's scale, where it has one.
fn scales_of(dataset: &Dataset, file: &Hdf5File) -> Vec<Option<u64>> {
    let offset_size: u8 = file.superblock().offset_size;
    let list: Vec<u8> =
        dataset.attribute("DIMENSION_LIST").map(|list| list.raw_data).unwrap_or_default();
    let mut references = list.chunks_exact(dataset.vlen_reference_size());
    let scale = |axis: usize| match references.next() {
        Some(reference) => {
            let scales: Vec<u8> =
                dataset.resolve_vlen_reference_bytes(reference, offset_size.into()).ok()?;
            resolve_object_reference(&scales, offset_size).ok()
        }
        None => {
            (axis == 0 && text_of(dataset, "CLASS") == "DIMENSION_SCALE").then(|| dataset.address())
        }
    };
    (0..dataset.ndim()).map(scale).collect()
}

/// A scale cannot point to others. So where a netCDF variable is one, and has more axes, it gives the numbers of
/// their dimensions. This returns the address of the scale that has the number for `axis`.
fn numbered_scale(dataset: &Dataset, axis: usize, groups: &[Group]) -> Option<u64> {
    let number = |dataset: &Dataset, name: &str, position: usize| match attribute_of(dataset, name)?
    {
        Attribute::Numbers(numbers, _) => numbers.get(position).copied(),
        Attribute::Text(_) => None,
    };
    let wanted: f64 = number(dataset, "_Netcdf4Coordinates", axis)?;
    let mut scales =
        (groups.iter().rev().flat_map(|group: &Group| group.datasets().unwrap_or_default()))
            .filter(|other: &Dataset| text_of(other, "CLASS") == "DIMENSION_SCALE");
    scales
        .find(|scale: &Dataset| number(scale, "_Netcdf4Dimid", 0) == Some(wanted))
        .map(|scale| scale.address())
}

/// Returns the name and the length of each axis of a dataset. `groups` lead from the root to it.
pub(super) fn axes_of(
    dataset: &Dataset,
    groups: &[Group],
    file: &Hdf5File,
    lengths: &UnlimitedLengths,
) -> Result<Vec<(Option<String>, usize)>> {
    let labels: Vec<String> = dataset
        .attribute("DIMENSION_LABELS")
        .and_then(|labels| labels.read_strings())
        .unwrap_or_default();
    let describe = |(axis, scale): (usize, Option<u64>)| {
        let scale: Option<u64> = scale.or_else(|| numbered_scale(dataset, axis, groups));
        let named =
            |group: &Group| Some((group.child_name_by_address(scale?).ok()??, group.clone()));
        let mut len: u64 = dataset.shape()[axis];
        let Some((name, group)) = groups.iter().rev().find_map(named) else {
            return Ok((
                labels.get(axis).filter(|label: &&String| !label.is_empty()).cloned(),
                len as usize,
            ));
        };
        let is_unlimited: bool =
            dataset.max_dims().and_then(|most| most.get(axis)) == Some(&UNLIMITED);
        let is_netcdf = |scale: Dataset| scale.attribute("_Netcdf4Dimid").is_ok();
        if is_unlimited
            && (groups[0].attribute("_NCProperties").is_ok()
                || group.dataset(&name).is_ok_and(is_netcdf))
        {
            let known: Option<u64> = lock(lengths).get(&scale).copied();
            len = len.max(known.map_or_else(|| longest_along(scale, group, file), Ok)?);
            lock(lengths).insert(scale, len);
        }
        Ok((Some(name), len as usize))
    };
    scales_of(dataset, file).into_iter().enumerate().map(describe).collect()
}

/// Returns the length of an unlimited dimension of netCDF, which is that of its longest variable. A variable
/// that has been written less far goes on with its fill value. `group` holds the dimension's `scale`.
fn longest_along(scale: Option<u64>, group: Group, file: &Hdf5File) -> Result<u64> {
    let (mut waiting, mut longest): (Vec<Group>, u64) = (vec![group], 0);
    for _ in 0..MOST_GROUPS {
        let Some(group) = waiting.pop() else { break };
        let (groups, datasets): (Vec<Group>, Vec<Dataset>) = group.members()?;
        waiting.extend(groups);
        for dataset in datasets.iter().filter(|dataset: &&Dataset| !is_bare_dimension(dataset)) {
            let axes = scales_of(dataset, file).into_iter().zip(dataset.shape());
            longest =
                axes.filter(|&(its, _)| its == scale).map(|(_, &len)| len).fold(longest, u64::max);
        }
    }
    Ok(longest)
}

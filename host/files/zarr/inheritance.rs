//! Decides whether a new array may go to its place, and what it inherits there from its sources and from an array
//! that it replaces.

use super::attributes::{FILES_OF_ARRAY, carried_attributes, carry_names};
use super::group::{Place, is_vacant};
use super::location::Location;
use super::metadata::{Metadata, ZarrNode, counts_in};
use super::new_array::{MetadataFiles, NewArray};
use crate::files::coordinates::coordinates_differ;
use crate::job::NamedAxis;
use crate::{Error, Result};
use serde_json::{Map, Value};
use std::fs::{self, DirEntry};
use std::io;
use std::path::Path;

/// Returns the metadata that `array` gets at `place`, with what it inherits from an array that it replaces.
pub(super) fn metadata_at(path: &Path, place: &Place, array: &NewArray) -> Result<MetadataFiles> {
    let mut names: Vec<Option<String>> = match &array.options.dimensions {
        Some(chosen) => chosen.iter().cloned().map(Some).collect(),
        None => {
            array.options.inherited.iter().map(|axis| Some(axis.as_ref()?.name.clone())).collect()
        }
    };
    names.resize(array.shape.len(), None);
    let mut attributes: Map<String, Value> = Map::new();
    if let Some((files, old)) = check_replaceable(path, &place.target())? {
        attributes = carried_attributes((&files, &old), array.dtype, path)?;
        carry_names((&files, &old), (&mut names, &array.shape), path)?;
    }
    attributes.extend(
        array.options.attributes.iter().map(|(name, text)| (name.clone(), text.clone().into())),
    );
    if place.is_member() {
        place.complete_names(path, &mut names, &array.shape)?;
    }
    Ok(array.files(attributes, &names))
}

/// Refuses to give an axis the name that it has in a source, if the group has other coordinates under that name.
/// xarray would show each element at a wrong place. An array that replaces the coordinates is not compared.
pub(super) fn check_coordinates(path: &Path, place: &Place, array: &NewArray) -> Result<()> {
    let is_checked: bool =
        place.names.len() == 1 && place.is_member() && array.options.dimensions.is_none();
    let mut inherited = array
        .options
        .inherited
        .iter()
        .flatten()
        .filter(|axis| is_checked && place.names[0] != *axis.name);
    inherited.find(|axis: &&NamedAxis| coordinates_differ(axis, &place.folder)).map_or(Ok(()), |axis: &NamedAxis| {
        let (name, source): (&str, std::path::Display<'_>) = (&axis.name, axis.arrays[0].display());
        let cure: &str = "put the array in the group's order, and name its axes with `--dims` or `SaveOptions::dimensions`";
        Err(Error::file(path, format!("the group's coordinates for {name:?} differ from those of {source}; {cure}")))
    })
}

/// Refuses to replace `target` unless it is missing, empty, or an array and nothing else. Returns that array's
/// metadata files, and what they say.
fn check_replaceable(path: &Path, target: &Path) -> Result<Option<(Metadata, Value)>> {
    let refuse = |problem: &str| {
        Err(Error::file(path, format!("{problem}; remove it, or choose another name")))
    };
    if target.metadata().is_ok_and(|old: fs::Metadata| old.permissions().readonly()) {
        return refuse("it is write-protected");
    } else if is_vacant(target) {
        return Ok(None);
    }
    let files: Metadata = Metadata::read(&Location::in_folder(target)?)?;
    let old: Value = match files.node(target) {
        Ok(Some(ZarrNode::Array(old))) => old,
        Ok(Some(ZarrNode::Group(_))) => {
            let example: String = format!("{}:result", target.display());
            return Err(Error::file(
                path,
                format!("it is a group, and not a Zarr array; name a member, as in {example}"),
            ));
        }
        _ => Value::Null,
    };
    let Some(keys) = ChunkKeys::in_metadata(&old) else {
        return refuse("it exists, and is not a Zarr array");
    };
    match keys.other_file(target, "").map_err(|error: io::Error| Error::reading(path, error))? {
        Some(other) => Err(Error::file(
            path,
            format!(
                "it holds {other}, which is no part of its array; move that out, or choose another name"
            ),
        )),
        None => Ok(Some((files, old))),
    }
}

/// The way in which an array names the files of its chunks. It does not depend on the array's type
/// or codecs.
struct ChunkKeys<'a> {
    /// The text that comes before the indices in a key.
    prefix: Option<&'static str>,
    separator: &'a str,
    /// The number of indices in a whole key.
    indices: usize,
}

impl<'a> ChunkKeys<'a> {
    /// Reads the naming from metadata, or returns `None` if they do not describe an array.
    fn in_metadata(metadata: &'a Value) -> Option<Self> {
        let rank: usize = counts_in(&metadata["shape"])?.len();
        let encoding: &Value = &metadata["chunk_key_encoding"];
        let (name, separator): (&str, &Value) = match metadata["zarr_format"].as_u64()? {
            2 if metadata["chunks"].is_array() => ("v2", &metadata["dimension_separator"]),
            3 if metadata["node_type"] == "array" => (
                encoding.get("name").unwrap_or(encoding).as_str()?,
                &encoding["configuration"]["separator"],
            ),
            _ => return None,
        };
        let separator: Option<&str> = separator.as_str();
        Some(match name {
            "v2" => {
                Self { prefix: None, separator: separator.unwrap_or("."), indices: rank.max(1) }
            }
            _ => Self { prefix: Some("c"), separator: separator.unwrap_or("/"), indices: rank },
        })
    }

    /// Returns how many indices `key` has, if it is a chunk's key or the start of one.
    fn indices_in(&self, key: &str) -> Option<usize> {
        let mut parts: std::str::Split<'_, &str> = key.split(self.separator);
        if self.prefix.is_some() && parts.next() != self.prefix {
            return None;
        }
        parts.try_fold(0, |count: usize, part: &str| part.parse::<u64>().ok().map(|_| count + 1))
    }

    /// Returns the first file or folder under `folder` that is no part of the array. The keys in
    /// `folder` begin with `start`.
    fn other_file(&self, folder: &Path, start: &str) -> io::Result<Option<String>> {
        for entry in folder.read_dir()? {
            let entry: DirEntry = entry?;
            let key: String = format!("{start}{}", entry.file_name().to_string_lossy());
            let other: Option<String> = match (entry.file_type()?.is_dir(), self.indices_in(&key)) {
                (true, Some(count)) if count < self.indices => {
                    self.other_file(&entry.path(), &format!("{key}/"))?
                }
                (false, Some(count)) if count == self.indices => None,
                (false, _) if FILES_OF_ARRAY.contains(&&*key) => None,
                _ => Some(key),
            };
            if other.is_some() {
                return Ok(other);
            }
        }
        Ok(None)
    }
}

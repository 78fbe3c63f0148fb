//! *Consolidated metadata* are a copy, in one file of a group, of the metadata of all that lies in the group.
//! xarray reads only that copy, so it must change with each member.

use super::attributes::FILES_OF_ARRAY;
use super::location::Location;
use super::metadata::{Version, damaged, read_verbatim, to_text};
use super::new_array::MetadataFiles;
use crate::Result;
use serde_json::{Map, Value, json};
use std::path::{Path, PathBuf};

pub(super) struct Consolidated {
    /// The file that holds the copy.
    pub path: PathBuf,
    version: Version,
    /// All that the file says.
    contents: Value,
}

impl Consolidated {
    /// Reads the consolidated metadata of the group in `folder`, if it has any.
    pub fn read(folder: &Path, version: Version) -> Result<Option<Self>> {
        let name: &str = if version == Version::Two { ".zmetadata" } else { "zarr.json" };
        let Some(contents) = read_verbatim(&Location::in_folder(folder)?, name)? else {
            return Ok(None);
        };
        let mut read: Self = Self { path: folder.join(name), version, contents };
        if version == Version::Three && read.contents["consolidated_metadata"].is_null() {
            return Ok(None);
        } else if read.entries().is_none() {
            return Err(damaged(&read.path, "the consolidated ones are no list"));
        }
        Ok(Some(read))
    }

    /// Returns those of a new group of version 3 in `folder`, which has no members yet.
    pub fn of_new_group(folder: &Path, mut contents: Value) -> Self {
        contents["consolidated_metadata"] =
            json!({"kind": "inline", "must_understand": false, "metadata": {}});
        Self { path: folder.join("zarr.json"), version: Version::Three, contents }
    }

    fn entries(&mut self) -> Option<&mut Map<String, Value>> {
        let pointer: &str = if self.version == Version::Two {
            "/metadata"
        } else {
            "/consolidated_metadata/metadata"
        };
        self.contents.pointer_mut(pointer)?.as_object_mut()
    }

    /// Makes `files` the metadata of the node whose path in the group is `member`. With no files, it has none.
    pub fn set(&mut self, member: &str, files: &MetadataFiles) {
        let version: Version = self.version;
        let key = |file: &str| {
            if version == Version::Two { format!("{member}/{file}") } else { member.into() }
        };
        let entries: &mut Map<String, Value> = self.entries().expect("it has been checked");
        FILES_OF_ARRAY.iter().for_each(|file: &&str| _ = entries.shift_remove(&key(file)));
        entries.extend(files.iter().map(|(file, contents)| (key(file), contents.clone())));
        // zarr-python loses some members of a subgroup unless all of them stand together.
        let group_of = |key: &str| {
            let names: Vec<&str> = key.split('/').collect();
            let own: usize = if version == Version::Two { 2 } else { 1 };
            names[..names.len().saturating_sub(own)].join("/")
        };
        let mut sorted: Vec<(String, Value)> = std::mem::take(entries).into_iter().collect();
        sorted.sort_by_cached_key(|(key, _)| (key.matches('/').count(), group_of(key)));
        entries.extend(sorted);
    }

    /// Whether the copy has the subgroup whose path in the group is `member`.
    pub fn has_group(&mut self, member: &str) -> bool {
        let key: String =
            if self.version == Version::Two { format!("{member}/.zgroup") } else { member.into() };
        self.entries().is_some_and(|entries| entries.contains_key(&key))
    }

    pub fn text(&self) -> Vec<u8> {
        to_text(&self.contents)
    }
}

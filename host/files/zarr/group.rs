//! The place of a new array in a tree of groups, and the names that its axes may have there.

use super::attributes::dimension_names;
use super::location::Location;
use super::metadata::{Metadata, Version, ZarrNode, counts_in, node_at};
use super::new_array::MetadataFiles;
use crate::files::output::replacement::{folder_of, target_of};
use crate::{Error, Result};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// Where an array goes.
pub(super) struct Place {
    /// The innermost folder on the way to the array that exists already.
    pub folder: PathBuf,
    /// The names that lead from there to the array. All but the last are groups that have yet to be made.
    pub names: Vec<PathBuf>,
    /// The groups that exist around the array, from `folder` outwards.
    pub groups: Vec<PathBuf>,
    pub version: Version,
}

fn group_version(folder: &Path) -> Result<Option<Version>> {
    Ok(match node_at(&Location::in_folder(folder)?)? {
        Some(ZarrNode::Group(version)) => Some(version),
        _ => None,
    })
}

/// Whether nothing is at a path, or only an empty folder.
pub(super) fn is_vacant(path: &Path) -> bool {
    !path.exists() || path.read_dir().is_ok_and(|mut entries| entries.next().is_none())
}

impl Place {
    /// Finds the place of the array `member` in the group `store`, or that of `store` itself if it is the array.
    /// `path` is what the user wrote.
    pub fn find(path: &Path, store: &Path, member: Option<&str>) -> Result<Self> {
        let refuse = |problem: &str| Err(Error::file(path, problem));
        let mut names: Vec<PathBuf> = Vec::new();
        for name in member.into_iter().flat_map(|member: &str| member.trim_matches('/').split('/'))
        {
            let is_reserved: bool =
                name.starts_with(['.']) || name.starts_with("__") || name == "zarr.json";
            if name.is_empty() || is_reserved || name.contains('\\') {
                return refuse(
                    "a member's name may not be empty or `zarr.json`, begin with `.` or `__`, or have a `\\`; choose another",
                );
            }
            names.push(name.into());
        }
        // With a `/` at its end, the path of a link names the folder behind it. Its components have none.
        let store: PathBuf = store.components().collect();
        let mut folder: PathBuf = if member.is_some() && !is_vacant(&store) {
            store
        } else {
            let is_in_group: bool = member.is_some() && group_version(folder_of(&store))?.is_some();
            let target: PathBuf = if is_in_group { store } else { target_of(&store)? };
            names.insert(0, target.file_name().unwrap_or_default().into());
            if !is_in_group {
                return Ok(Self {
                    folder: folder_of(&target).into(),
                    names,
                    groups: Vec::new(),
                    version: Version::Three,
                });
            }
            folder_of(&target).into()
        };
        while names.len() > 1 && !is_vacant(&folder.join(&names[0])) {
            folder.push(names.remove(0));
        }
        let folder: PathBuf = folder.canonicalize().map_err(|error| Error::writing(path, error))?;
        let Some(version) = group_version(&folder)? else {
            return refuse(&format!(
                "{} is not a Zarr group; name a group, or a new path",
                folder.display()
            ));
        };
        if folder.join(&names[0]).is_symlink() {
            return refuse(
                "it is a link inside the Zarr store; remove the link, or choose another name",
            );
        }
        let is_group =
            |above: &&Path| group_version(above).is_ok_and(|found| found == Some(version));
        let groups: Vec<PathBuf> =
            folder.ancestors().take_while(is_group).map(PathBuf::from).collect();
        Ok(Self { folder, names, groups, version })
    }

    /// Returns the array's own folder.
    pub fn target(&self) -> PathBuf {
        self.folder.join(PathBuf::from_iter(&self.names))
    }

    pub fn is_member(&self) -> bool {
        self.names.len() > 1 || !self.groups.is_empty()
    }

    /// Returns the metadata files of an empty group.
    pub fn group_files(&self) -> MetadataFiles {
        match self.version {
            Version::Two => vec![(".zgroup", json!({"zarr_format": 2}))],
            Version::Three => vec![(
                "zarr.json",
                json!({"attributes": {}, "zarr_format": 3, "node_type": "group"}),
            )],
        }
    }

    /// Names each axis of a member that has no name yet, and refuses names with which xarray could not open the
    /// group. There each dimension has one length, and no array without axes is called like a dimension.
    pub fn complete_names(
        &self,
        path: &Path,
        names: &mut [Option<String>],
        shape: &[usize],
    ) -> Result<()> {
        let own: String = self.names[self.names.len() - 1].to_string_lossy().into_owned();
        for (axis, name) in names.iter_mut().enumerate() {
            name.get_or_insert_with(|| format!("{own}_dim_{axis}"));
        }
        let refuse = |problem: String| {
            let cure: &str = "choose other names, with `--dims` or `SaveOptions::dimensions`";
            Err(Error::file(path, format!("{problem}; {cure}")))
        };
        // A group inherits the dimensions of those around it, unless it has its own of the same name.
        let mut unsettled: Vec<(&String, usize)> =
            names.iter().flatten().zip(shape.iter().copied()).collect();
        let target: PathBuf = self.target();
        for folder in &self.groups {
            let (group, mut found): (Location, Vec<Option<String>>) =
                (Location::in_folder(folder)?, Vec::new());
            for other in group.children().map_err(|error| Error::reading(path, error))? {
                let array = axes_of(&group.join(&other)).filter(|_| folder.join(&other) != target);
                let Some((theirs, lengths)) = array else { continue };
                for &(name, len) in &unsettled {
                    let axis: Option<usize> =
                        theirs.iter().position(|theirs| theirs.as_ref() == Some(name));
                    if let Some(its) =
                        axis.map(|axis: usize| lengths[axis]).filter(|&its: &usize| its != len)
                    {
                        return refuse(format!(
                            "its dimension {name:?} has the length {len}, and {its} in {other:?}"
                        ));
                    }
                }
                if (lengths.is_empty() && names.contains(&Some(other.clone())))
                    || (shape.is_empty() && theirs.contains(&Some(own.clone())))
                {
                    return refuse(format!(
                        "beside {other:?}, a single number would have the name of a dimension"
                    ));
                }
                found.extend(theirs);
            }
            unsettled
                .retain(|&(name, _)| !found.iter().flatten().any(|known: &String| known == name));
        }
        Ok(())
    }
}

/// Returns the dimension names and the shape of the array at `location`, if there is one that can be read.
fn axes_of(location: &Location) -> Option<(Vec<Option<String>>, Vec<usize>)> {
    let files: Metadata = Metadata::read(location).ok()?;
    let ZarrNode::Array(metadata) = files.node(&location.path).ok()?? else { return None };
    let attributes: Value = files.attributes(&location.path).unwrap_or_default();
    Some((dimension_names(&metadata, &attributes), counts_in(&metadata["shape"])?))
}

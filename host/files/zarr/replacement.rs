//! Writes an array's folder so that it appears whole or not at all. Unlike a file, a folder needs a temporary
//! name while it is being written. The *draft* is a folder of such a name, with the array's folder inside it. So
//! even in a group, no reader takes it for a member.

use super::attributes::FILES_OF_ARRAY;
use super::consolidated::Consolidated;
use super::group::Place;
use super::inheritance::{check_coordinates, metadata_at};
use super::metadata::to_text;
use super::new_array::{MetadataFiles, NewArray};
use crate::files::output::access::{admit_only_readers, inherit_access};
use crate::files::output::destination::Destination;
use crate::files::output::draft::DraftPath;
use crate::files::output::replacement::{folder_of, lock_folder, sync_folder};
use crate::{Error, Result};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The name of the array's folder in the draft.
const ARRAY: &str = "array";

pub(super) struct NewFolder {
    destination: Destination,
    pub draft: DraftPath,
    array: NewArray,
}

/// Returns the array's folder in the draft called `name`, which another process has made.
#[cfg(feature = "mpi")]
pub(in crate::files) fn draft_folder(destination: &Destination, name: &str) -> Result<PathBuf> {
    Ok(place_of(destination)?.folder.join(name).join(ARRAY))
}

pub(super) fn place_of(Destination { path, file, member, .. }: &Destination) -> Result<Place> {
    Place::find(path, file, member.as_deref())
}

impl NewFolder {
    /// Creates a draft with the metadata of `array`, unless that may not go to its place.
    pub fn begin(destination: &Destination, place: &Place, array: NewArray) -> Result<Self> {
        let failed = |error: io::Error| Error::writing(&destination.path, error);
        let files: MetadataFiles = metadata_at(&destination.path, place, &array)?;
        check_coordinates(&destination.path, place, &array)?;
        place
            .groups
            .iter()
            .try_for_each(|group| Consolidated::read(group, place.version).map(drop))?;
        let (draft, ()): (DraftPath, ()) =
            DraftPath::create(&place.folder, |name: &Path| fs::create_dir(name)).map_err(failed)?;
        let new: Self = Self { destination: destination.clone(), draft, array };
        fs::create_dir(new.folder()).map_err(failed)?;
        // The access rights are set before anything is written, so that the draft of a private
        // array is private too.
        if let Ok(folder) = File::open(new.folder()) {
            let target: PathBuf = place.target();
            inherit_access(&target, &folder);
            FILES_OF_ARRAY
                .iter()
                .for_each(|name: &&str| admit_only_readers(&target.join(name), &folder));
        }
        write_metadata(&new.folder(), &files).map_err(failed)?;
        Ok(new)
    }

    /// Returns the folder in which the array is written.
    pub fn folder(&self) -> PathBuf {
        self.draft.path().join(ARRAY)
    }

    /// Puts the new array in place. An old array moves into the draft, and is removed when that is dropped.
    pub fn commit(self) -> Result<()> {
        let path: &Path = &self.destination.path;
        let failed = |error: io::Error| Error::writing(path, error);
        // Much may have changed while the array was computed, so its place is looked at again.
        let _turn: Option<File> = wait_for_turn(&place_of(&self.destination)?);
        let place: Place = place_of(&self.destination)?;
        let files: MetadataFiles = metadata_at(path, &place, &self.array)?;
        write_metadata(&self.folder(), &files).map_err(failed)?;
        let outermost: PathBuf = self.wrap_in_groups(&place, &files).map_err(failed)?;
        let Renames { hiding, undoing, showing } = self.consolidate(&place, &files)?;
        sync_tree(self.draft.path()).map_err(failed)?;

        let target: PathBuf = place.folder.join(&place.names[0]);
        let rename_all = |renames: &[Rename]| {
            renames.iter().try_for_each(|(from, to)| {
                fs::rename(from, to).map(|()| sync_folder(folder_of(to)))
            })
        };
        // While the array is exchanged, no consolidated metadata have it. So after a crash, its old metadata
        // never stand beside its new chunks.
        let put_in_place = |_: &Path| {
            let moved: io::Result<()> = rename_all(&hiding).and_then(|()| {
                match place.names.len() == 1 && target.exists() {
                    true => exchange(&outermost, &target),
                    false => fs::rename(&outermost, &target),
                }
            });
            sync_folder(&place.folder);
            if moved.is_ok() { rename_all(&showing) } else { rename_all(&undoing).and(moved) }
        };
        self.draft.commit(put_in_place).map_err(failed)
    }

    /// Makes in the draft the groups that are missing around the array. Returns the outermost folder.
    fn wrap_in_groups(&self, place: &Place, files: &MetadataFiles) -> io::Result<PathBuf> {
        let Some((own, groups @ [_, ..])) = place.names.split_last() else {
            return Ok(self.folder());
        };
        let outermost: PathBuf = self.draft.path().join("group");
        let mut folder: PathBuf = outermost.clone();
        for inner in groups[1..].iter().chain([own]) {
            fs::create_dir(&folder)?;
            write_metadata(&folder, &place.group_files())?;
            folder.push(inner);
        }
        fs::rename(self.folder(), folder)?;
        // xarray warns of a store without consolidated metadata, so a new one gets them.
        if place.groups.is_empty() {
            let mut copy: Consolidated =
                Consolidated::of_new_group(&outermost, place.group_files().remove(0).1);
            add_member(&mut copy, &PathBuf::from_iter(&place.names[1..]), place, files);
            write_synced(&copy.path, &copy.text())?;
        }
        Ok(outermost)
    }

    /// Writes into the draft the next consolidated metadata of each group that has any.
    fn consolidate(&self, place: &Place, files: &MetadataFiles) -> Result<Renames> {
        let mut renames: Renames = Renames::default();
        for (number, group) in place.groups.iter().enumerate() {
            let Some(mut copy) = Consolidated::read(group, place.version)? else { continue };
            let prepare = |copy: &Consolidated, stage: &str| {
                let next: PathBuf = self.draft.path().join(format!("{stage}-{number}"));
                write_synced(&next, &copy.text())
                    .map_err(|error| Error::writing(&copy.path, error))?;
                File::open(&next).iter().for_each(|file: &File| inherit_access(&copy.path, file));
                Result::Ok((next, copy.path.clone()))
            };
            let target: PathBuf = place.target();
            let member: &Path = target.strip_prefix(group).expect("the group is around the array");
            if target.exists() {
                renames.undoing.push(prepare(&copy, "old")?);
                copy.set(&key_of(member), &Vec::new());
                renames.hiding.push(prepare(&copy, "hidden")?);
            }
            add_member(&mut copy, member, place, files);
            renames.showing.push(prepare(&copy, "new")?);
        }
        Ok(renames)
    }
}

/// A file in the draft, and the path that it will take.
type Rename = (PathBuf, PathBuf);

/// The changes to consolidated metadata.
#[derive(Default)]
struct Renames {
    /// These take an old array out, before it is exchanged.
    hiding: Vec<Rename>,
    /// These put the old array back, if the exchange fails.
    undoing: Vec<Rename>,
    /// These put the new array in.
    showing: Vec<Rename>,
}

/// Waits until no other process is changing the store, so that two new members do not overwrite each other's
/// consolidated metadata. The lock is on the folder around the store, which exists even before the store does.
fn wait_for_turn(place: &Place) -> Option<File> {
    let around: &Path = place.groups.last().map_or(&place.folder, |root: &PathBuf| folder_of(root));
    place.is_member().then(|| lock_folder(around))?
}

fn key_of(member: &Path) -> String {
    Vec::from_iter(member.iter().map(|name| name.to_string_lossy())).join("/")
}

/// Adds an array to consolidated metadata, with each group around it that they lack.
fn add_member(copy: &mut Consolidated, member: &Path, place: &Place, files: &MetadataFiles) {
    for group in member.ancestors().skip(1).map(key_of).filter(|key: &String| !key.is_empty()) {
        if !copy.has_group(&group) {
            copy.set(&group, &place.group_files());
        }
    }
    copy.set(&key_of(member), files);
}

fn write_metadata(folder: &Path, files: &MetadataFiles) -> io::Result<()> {
    files
        .iter()
        .try_for_each(|(name, contents)| write_synced(&folder.join(name), &to_text(contents)))
}

pub(super) fn write_synced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file: File = File::create(path)?;
    file.write_all(bytes).and_then(|()| file.sync_all())
}

/// Swaps the names of two folders, in one step where the system can.
fn exchange(draft: &Path, target: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if renameat_with(CWD, draft, CWD, target, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
    }
    // On other systems, and on NFS, the swap takes three renames, and the target is missing for a
    // moment.
    let aside: PathBuf = draft.with_extension("old");
    fs::rename(target, &aside)?;
    match fs::rename(draft, target) {
        Ok(()) => fs::rename(aside, draft),
        Err(error) => fs::rename(aside, target).and(Err(error)),
    }
}

/// Syncs `folder` and all folders in it. Each file was synced when it was written, but not the
/// folder that names it.
fn sync_tree(folder: &Path) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            sync_tree(&entry.path())?;
        }
    }
    sync_folder(folder);
    Ok(())
}

//! Decides whether an output may be written at a path: a save destroys only the array that it names.

use crate::files::archive::Archive;
use crate::files::changes::WatchedFile;
use crate::files::format::{Format, extension_of, is_zarr, is_zip};
use crate::files::names::split_member;
use crate::files::npy::{MAGIC, ParsedHeader, read_start};
use crate::files::npz::Npz;
use crate::files::opened::Opened;
use crate::files::position::At;
use crate::{Error, Result};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// The name that NumPy gives the first array of an archive if the array has none.
pub(in crate::files) const UNNAMED: &str = "arr_0";

/// What an output's path names.
#[derive(Clone)]
pub(in crate::files) struct Destination {
    /// The path as the user wrote it, for messages.
    #[cfg_attr(not(feature = "zarr"), allow(dead_code))]
    pub path: PathBuf,
    /// The path without any member.
    pub file: PathBuf,
    /// The array's name in a Zarr group or an archive.
    pub member: Option<String>,
    pub format: Format,
}

impl Destination {
    /// A member is named after a colon, or by a path whose folder is a Zarr store.
    pub fn new<'a>(path: &'a Path) -> Result<Self> {
        let is_container =
            |path: &Path| is_zarr(path) || matches!(&*extension_of(path), "npz" | "zarr");
        let (file, member): (&Path, Option<&str>) = match split_member(path, is_container) {
            (_, None) if Format::named_by(path)? != Format::Npz && extension_of(path) != "npy" => {
                // The store is the nearest folder that exists, or a missing one whose name ends in `.zarr`.
                let as_folder =
                    |above: &'a Path| if above == Path::new("") { Path::new(".") } else { above };
                let is_new_store = |above: &Path| extension_of(above) == "zarr" && !above.exists();
                let nearest = path
                    .ancestors()
                    .skip(1)
                    .find(|above: &&Path| as_folder(above).exists() || is_new_store(above));
                let store: Option<&Path> = nearest
                    .filter(|above: &&Path| is_zarr(as_folder(above)) || is_new_store(above));
                let member: Option<&str> =
                    store.and_then(|store: &Path| path.strip_prefix(store).ok()?.to_str());
                store
                    .zip(member)
                    .map_or((path, None), |(store, member)| (as_folder(store), Some(member)))
            }
            split => split,
        };
        let format: Format =
            if member.is_some() && is_zarr(file) { Format::Zarr } else { Format::named_by(file)? };
        Ok(Self {
            path: path.to_owned(),
            file: file.to_owned(),
            member: member.map(String::from),
            format,
        })
    }
}

/// The kind of file that a save is about to write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::files) enum OutputKind {
    Npy,
    /// An archive with one array, which the caller identifies by the path alone.
    UnnamedArray,
    /// An archive, each of whose arrays the caller names.
    NamedArrays,
}

/// Refuses to write an archive of named arrays under the extension of another format. Other
/// contents need no check, because their extension has chosen their format.
pub(in crate::files) fn check_extension(path: &Path, contents: OutputKind) -> Result<()> {
    let suits: bool = match extension_of(path).as_str() {
        _ if contents != OutputKind::NamedArrays => true,
        "zip" => true,
        "npy" | "zarr" => false,
        _ => Format::named_by(path).is_ok(),
    };
    if suits {
        Ok(())
    } else {
        Err(Error::file(path, "an archive is written; end the name in .npz"))
    }
}

/// Refuses an output in `folder` if the folder is part of a Zarr store, whose metadata would then
/// be untrue.
pub(in crate::files) fn check_outside_zarr(path: &Path, folder: &Path) -> Result<()> {
    // Whatever an array's folder is called, the folders of its chunks are called `c` or a number.
    let has_chunks_below = |above: &Path| {
        let mut names =
            folder.strip_prefix(above).into_iter().flatten().map(OsStr::to_string_lossy);
        names.all(|name| name == "c" || name.parse::<u64>().is_ok())
    };
    let is_store = |above: &&Path| {
        (has_chunks_below(above) || extension_of(above) == "zarr") && is_zarr(above)
    };
    let Some(store) = folder.ancestors().filter(is_store).last() else { return Ok(()) };
    let store: std::path::Display<'_> = store.display();
    Err(Error::file(
        path,
        format!(
            "it lies inside the Zarr store {store}; save it outside that, or as a member of a group, as in {store}:result"
        ),
    ))
}

/// Refuses to put `contents` in the place of the file at `target` if other data would be lost.
/// Returns the old file, unless it is missing or empty.
pub(in crate::files) fn check_replaceable(
    path: &Path,
    target: &Path,
    contents: OutputKind,
) -> Result<Option<File>> {
    if !target.is_file() {
        return Ok(None);
    }
    let refuse = |problem: &str| {
        Err(Error::file(path, format!("{problem}; remove it, or choose another name")))
    };
    let failed = |error: io::Error| Error::reading(path, error);
    let file: File = File::open(target).map_err(failed)?;
    let start: Vec<u8> = read_start(At(&file, 0)).map_err(failed)?;
    if start.is_empty() {
        return Ok(None);
    } else if contents == OutputKind::Npy {
        if !start.starts_with(MAGIC) {
            return refuse("it exists, and is not a .npy file");
        }
        // A truncated array may be replaced, so the header is parsed as if the file were long
        // enough for any array.
        let Ok(ParsedHeader { header, offset, .. }) = ParsedHeader::new(&start, u64::MAX) else {
            return refuse("its header is damaged or has another dtype, so more arrays may follow");
        };
        if file.metadata().map_err(failed)?.len() > offset + header.bytes() as u64 {
            return refuse("more data follow its first array, and would be lost");
        }
        return Ok(Some(file));
    } else if !is_zip(&start) {
        return refuse("it exists, and is not an .npz archive");
    }

    let Ok(archive) = Archive::open(path, WatchedFile::open(target)?).map(Npz) else {
        return refuse("its members cannot be listed, and might be lost");
    };
    let members: Vec<String> = archive.members();
    if members.is_empty() && !archive.0.is_empty() {
        return refuse("it exists, and is a zip file with no arrays");
    }
    match members.iter().find(|name: &&String| *name != UNNAMED) {
        Some(other) if contents == OutputKind::UnnamedArray => Err(Error::file(
            path,
            format!(
                "it holds the array {other:?}, which would be lost; name the result, as in {}:result",
                path.display()
            ),
        )),
        None if contents == OutputKind::UnnamedArray && !members.is_empty() => {
            match archive
                .open_member(UNNAMED, path.to_owned())
                .map(|old: Opened| old.description.ignored)
            {
                Ok(1..) => refuse("more data follow its array, and would be lost"),
                _ => Ok(Some(file)),
            }
        }
        _ => Ok(Some(file)),
    }
}

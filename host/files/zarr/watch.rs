//! Notices that an array has changed since it was opened.
//!
//! An array may have millions of files, so each file's version is noted only just before the file
//! is first read. An evaluation ends by looking again at the files that it has used. If no
//! version differs, all values that the evaluation saw were in the store at one time. A zipped store is
//! one file, and is watched as that.
//!
//! A file's *version* is the metadata that any write to the file changes.

use super::chunks::Chunks;
use super::location::Location;
use super::metadata::Metadata;
use crate::files::changes::{Version, changed};
use crate::sync::lock;
use crate::{Error, Result};
use rustc_hash::FxHashMap;
use same_file::Handle;
use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

pub(super) struct Watch {
    /// The identity of the array's folder when the array was opened, unless the store is zipped.
    folder: Option<Handle>,
    /// The metadata when the array was opened.
    pub metadata: Metadata,
    files: Mutex<Files>,
}

/// The files that have been read, by their row-major numbers.
#[derive(Default)]
struct Files {
    /// Each file's version when it was first read, or `None` if it was missing, and the time of its
    /// last use.
    seen: FxHashMap<usize, (Option<Version>, Instant)>,
    by_last_use: BTreeSet<(Instant, usize)>,
}

fn version_of(chunks: &Chunks, file: usize) -> io::Result<Option<Version>> {
    match chunks.location.path.join(chunks.key_of(file)).metadata() {
        Ok(metadata) if metadata.is_file() => Ok(Some(Version::from_metadata(&metadata))),
        Ok(_) => Err(io::Error::other("it is not a file")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

impl Watch {
    pub fn new(location: &Location, name: &Path) -> Result<Self> {
        let folder = location.archive().is_none().then(|| Handle::from_path(&location.path));
        let folder: Option<Handle> =
            folder.transpose().map_err(|error| Error::reading(name, error))?;
        Ok(Self { folder, metadata: Metadata::read(location)?, files: Mutex::default() })
    }

    /// Notes the version of a chunk's file. This must be called before the chunk is read.
    pub fn note_use(&self, chunks: &Chunks, chunk: &[usize]) -> io::Result<()> {
        if self.folder.is_none() {
            return Ok(());
        }
        let file: usize = chunks.file_of(chunk);
        let known: Option<(Option<Version>, Instant)> = lock(&self.files).seen.get(&file).copied();
        let version: Option<Version> = match known {
            Some((version, _)) => version,
            None => version_of(chunks, file)?.map(Version::settled),
        };
        let Files { seen, by_last_use }: &mut Files = &mut lock(&self.files);
        let now: Instant = Instant::now();
        let (_, last_use): &mut (Option<Version>, Instant) =
            seen.entry(file).or_insert((version, now));
        by_last_use.remove(&(std::mem::replace(last_use, now), file));
        by_last_use.insert((now, file));
        Ok(())
    }

    /// Fails if the folder, the metadata, or any file that was used after `since` has changed.
    pub fn check(&self, chunks: &Chunks, since: Instant) -> Result<()> {
        if let Some(archive) = chunks.location.archive() {
            return archive.file.check();
        }
        // If the folder has gone, or holds another array, its chunks would pass for missing ones.
        if Handle::from_path(&chunks.location.path).ok() != self.folder {
            return Err(Error::file(
                &chunks.grid.name,
                "it has been replaced or removed; open it again",
            ));
        }
        let files: MutexGuard<'_, Files> = lock(&self.files);
        let used: Vec<(usize, Option<Version>)> = files
            .by_last_use
            .range((since, 0)..)
            .map(|&(_, file): &(Instant, usize)| (file, files.seen[&file].0))
            .collect();
        drop(files);
        let is_as_it_was = |&(file, was): &(usize, Option<Version>)| {
            version_of(chunks, file).is_ok_and(|now: Option<Version>| now == was)
        };
        if used.iter().all(is_as_it_was) && Metadata::read(&chunks.location)? == self.metadata {
            Ok(())
        } else {
            Err(changed(&chunks.grid.name))
        }
    }
}

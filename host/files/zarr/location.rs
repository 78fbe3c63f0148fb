//! Where an array or a group has its files: in a folder, or in a zip archive. A *key* is a file's path from there.

use crate::files::archive::{Archive, ArchivedFile};
use crate::files::chunked::{with_room, wrong_size};
use crate::files::position::At;
use crate::sync::lock;
use crate::{Error, Result};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

#[derive(Clone)]
pub(in crate::files) struct Location {
    /// The folder. For an archive, this is the path that the folder would have if the archive were one.
    pub path: PathBuf,
    /// The archive, and what the names of the folder's files begin with there.
    zipped: Option<(Arc<ZippedStore>, String)>,
}

struct ZippedStore {
    archive: Archive,
    /// The files that are read in parts, by their names. One checksum covers a whole file, so each is first
    /// read once from end to end.
    checked: Mutex<FxHashMap<String, Arc<Mutex<Option<FilePart>>>>>,
    /// A temporary file for those of them that are deflated, and its length.
    inflated: (OnceLock<Arc<File>>, Mutex<u64>),
}

/// The bytes of an open file that one key has.
#[derive(Clone)]
pub(super) struct FilePart {
    file: Arc<File>,
    start: u64,
    pub len: u64,
}

impl FilePart {
    /// Reads a range of the bytes, unless that has more than `most`.
    pub fn read(&self, range: Range<u64>, most: usize) -> io::Result<Vec<u8>> {
        let len: u64 = range.end - range.start;
        let mut bytes: Vec<u8> = with_room_for(len, most)?;
        At(&*self.file, self.start + range.start).take(len).read_to_end(&mut bytes).map(|_| bytes)
    }
}

fn with_room_for(len: u64, most: usize) -> io::Result<Vec<u8>> {
    if len > most as u64 {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, wrong_size()));
    }
    with_room(len as usize)
}

impl Location {
    pub fn in_folder(path: &Path) -> Result<Self> {
        // The working directory may change while an array is in use.
        let absolute: io::Result<PathBuf> = std::path::absolute(path);
        Ok(Self { path: absolute.map_err(|error| Error::reading(path, error))?, zipped: None })
    }

    /// `root` is the store's folder in the archive, which lies at `path`.
    pub fn in_archive(archive: Archive, root: String, path: &Path) -> Self {
        let store: ZippedStore =
            ZippedStore { archive, checked: Mutex::default(), inflated: Default::default() };
        Self { path: path.to_owned(), zipped: Some((Arc::new(store), root)) }
    }

    /// Returns the location of a member, or this one if `member` is empty.
    pub fn join(&self, member: &str) -> Self {
        let mut inner: Self = self.clone();
        for name in member.split('/').filter(|name: &&str| !name.is_empty()) {
            inner.path.push(name);
            inner.zipped.iter_mut().for_each(|(_, start)| *start += &format!("{name}/"));
        }
        inner
    }

    pub(super) fn archive(&self) -> Option<&Archive> {
        self.zipped.as_ref().map(|(store, _)| &store.archive)
    }

    /// Returns the contents of a key, or `None` if it is missing. Over `most` bytes are an error.
    pub(super) fn read(&self, key: &str, most: usize) -> io::Result<Option<Vec<u8>>> {
        let Some((store, start)) = &self.zipped else {
            return self.open(key)?.map(|file: FilePart| file.read(0..file.len, most)).transpose();
        };
        let Some(file) = store.archive.find(&format!("{start}{key}"))? else { return Ok(None) };
        let mut bytes: Vec<u8> = with_room_for(file.len, most)?;
        file.copy_checked(&mut bytes).map(|()| Some(bytes))
    }

    /// Opens a key for reading in parts, or returns `None` if it is missing.
    pub(super) fn open(&self, key: &str) -> io::Result<Option<FilePart>> {
        if let Some((store, start)) = &self.zipped {
            return store.open(format!("{start}{key}"));
        }
        // Opening a pipe would wait for a writer, so the file's type is looked at first.
        let path: PathBuf = self.path.join(key);
        match path.metadata() {
            Ok(found) if found.is_file() => {
                // Another save may have replaced the file since, so the length must be that of the open one.
                let file: File = File::open(path)?;
                Ok(Some(FilePart { len: file.metadata()?.len(), file: Arc::new(file), start: 0 }))
            }
            Ok(_) => Err(io::Error::other("it is not a file")),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Returns the names of the files and folders here, or in an archive those of the folders.
    pub(super) fn children(&self) -> io::Result<BTreeSet<String>> {
        let Some((store, start)) = &self.zipped else {
            let name = |entry: io::Result<std::fs::DirEntry>| {
                Ok(entry?.file_name().to_string_lossy().into())
            };
            return self.path.read_dir()?.map(name).collect();
        };
        let folder = |name: &str| Some(name.strip_prefix(start)?.split_once('/')?.0.to_owned());
        let folders = store.archive.names().filter_map(|name| folder(name.as_ref()));
        Ok(folders.filter(|name: &String| !name.is_empty()).collect())
    }
}

impl ZippedStore {
    fn open(&self, name: String) -> io::Result<Option<FilePart>> {
        let slot: Arc<Mutex<Option<FilePart>>> =
            Arc::clone(lock(&self.checked).entry(name.clone()).or_default());
        let part: &mut Option<FilePart> = &mut lock(&slot);
        if part.is_none() {
            *part =
                self.archive.find(&name)?.map(|file: ArchivedFile| self.check(file)).transpose()?;
        }
        Ok(part.clone())
    }

    fn check(&self, file: ArchivedFile) -> io::Result<FilePart> {
        if !file.is_deflated {
            file.copy_checked(&mut io::sink())?;
            return Ok(FilePart { file: file.archive, start: file.start, len: file.len });
        }
        let (copy, end): &(OnceLock<Arc<File>>, Mutex<u64>) = &self.inflated;
        let start: u64 = {
            let end: &mut u64 = &mut lock(end);
            if copy.get().is_none() {
                let _ = copy.set(Arc::new(tempfile::tempfile()?));
            }
            std::mem::replace(end, *end + file.len)
        };
        let copy: Arc<File> = Arc::clone(copy.get().expect("it has been made"));
        file.copy_checked(&mut At(&*copy, start))?;
        Ok(FilePart { file: copy, start, len: file.len })
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// Each save into a group replaces the group's metadata, which other saves read meanwhile.
    #[test]
    fn a_file_that_is_being_replaced_is_read_whole() {
        let folder = tempfile::tempdir().unwrap();
        let (location, versions) = (Location::in_folder(folder.path()).unwrap(), ["a", "longer"]);
        let replace = |round: usize| {
            std::fs::write(folder.path().join("next"), versions[round % 2]).unwrap();
            std::fs::rename(folder.path().join("next"), folder.path().join("key")).unwrap();
        };
        replace(0);
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| (1..2000).for_each(replace));
            while !writer.is_finished() {
                let text = location.read("key", 100).unwrap().unwrap();
                assert!(versions.map(str::as_bytes).contains(&&text[..]), "{text:?}");
            }
        });
    }
}

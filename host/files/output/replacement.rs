//! Writing a file so that it appears whole or not at all.

use super::access::inherit_access;
use super::destination::{OutputKind, check_extension, check_outside_zarr, check_replaceable};
use super::draft::DraftPath;
use crate::files::format::is_zarr;
use crate::{Error, Result};
use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The most symbolic links that Linux follows in one path.
const MAX_LINKS: usize = 40;

/// The next contents of a path. They are in a file that has no name until [`commit`](Self::commit),
/// so the system removes them however the process ends before then.
pub(crate) struct Replacement {
    /// The path as the user wrote it, for messages.
    path: PathBuf,
    /// The path after following its symbolic links.
    target: PathBuf,
    file: Arc<File>,
    /// The kind of array file that is being written, which decides what it may replace. It is
    /// `None` for other files.
    contents: Option<OutputKind>,
}

impl Replacement {
    /// Begins a replacement that refuses to destroy any data but the arrays that it replaces. It
    /// checks now, and again when it is committed.
    pub(in crate::files) fn for_arrays(path: &Path, contents: OutputKind) -> Result<Self> {
        check_extension(path, contents)?;
        let replacement: Self = Self { contents: Some(contents), ..Self::begin(path)? };
        replacement.check_target().map(|()| replacement)
    }

    fn check_target(&self) -> Result<()> {
        let Some(contents) = self.contents else { return Ok(()) };
        check_replaceable(&self.path, &self.target, contents).map(drop)
    }

    pub fn begin(path: &Path) -> Result<Self> {
        let failed = |error| Error::writing(path, error);
        let refuse = |problem: &str| Err(Error::file(path, problem));
        match fs::metadata(path) {
            Ok(_) if is_zarr(path) => return refuse("it is a Zarr store; choose another name"),
            Ok(old) if old.is_dir() => return refuse("it is a directory; name a file in it"),
            Ok(old) if !old.is_file() => return refuse("it is a pipe or a device; name a file"),
            // Renaming would get past a file's write protection, so this checks that the file may
            // be written.
            Ok(_) => drop(File::options().write(true).open(path).map_err(failed)?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(failed(error)),
        }
        if path.to_string_lossy().ends_with(std::path::is_separator) {
            return refuse("it names a directory; name a file");
        }
        let target = target_of(path)?;
        let file = Arc::new(tempfile::tempfile_in(folder_of(&target)).map_err(failed)?);
        Ok(Self { path: path.to_owned(), target, file, contents: None })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(in crate::files) fn target(&self) -> &Path {
        &self.target
    }

    pub fn file(&self) -> &Arc<File> {
        &self.file
    }

    /// Creates another nameless file on the target's disk. The system's temporary folder is avoided
    /// because it may be in memory.
    pub fn scratch(&self) -> Result<File> {
        tempfile::tempfile_in(folder_of(&self.target)).map_err(|error| self.failure(error))
    }

    pub fn failure(&self, error: io::Error) -> Error {
        Error::writing(&self.path, error)
    }

    /// Waits until the contents are on the disk, and then puts them in place in one step.
    pub fn commit(self) -> Result<()> {
        inherit_access(&self.target, &self.file);
        // The slow sync comes first, while the file still has no name that a crash would leave
        // behind.
        let synced: io::Result<()> = self.file.sync_all();
        let draft: io::Result<DraftPath> =
            synced.and_then(|()| self.link_into().or_else(|_| self.copy_into()));
        self.commit_named(draft.map_err(|error: io::Error| self.failure(error))?)
    }

    /// Creates an empty file beside the target, with a temporary name by which other processes can
    /// open it.
    pub(in crate::files) fn named(&self) -> io::Result<(DraftPath, File)> {
        // Unlike `tempfile_in`, this leaves the permissions to the umask.
        let (draft, file): (DraftPath, File) =
            DraftPath::create(folder_of(&self.target), |name: &Path| File::create_new(name))?;
        inherit_access(&self.target, &file);
        Ok((draft, file))
    }

    /// Renames a draft to the target. The draft's contents must already be on the disk.
    pub(in crate::files) fn commit_named(&self, draft: DraftPath) -> Result<()> {
        self.check_target()?;
        let renamed: io::Result<()> = draft.commit(|name: &Path| fs::rename(name, &self.target));
        renamed.map_err(|error: io::Error| self.failure(error))?;
        sync_folder(folder_of(&self.target));
        Ok(())
    }

    /// Gives the file a temporary name, which it needs for an atomic rename.
    #[cfg(target_os = "linux")]
    fn link_into(&self) -> io::Result<DraftPath> {
        use rustix::fs::{AtFlags, CWD, linkat};
        use std::os::fd::AsRawFd;

        let source: String = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let link = |name: &Path| Ok(linkat(CWD, &source, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        DraftPath::create(folder_of(&self.target), link).map(|(draft, ())| draft)
    }

    #[cfg(not(target_os = "linux"))]
    fn link_into(&self) -> io::Result<DraftPath> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Copies the contents into a named draft. This serves file systems that cannot name a nameless
    /// file, such as NFS.
    fn copy_into(&self) -> io::Result<DraftPath> {
        let (draft, mut copy): (DraftPath, File) = self.named()?;
        let mut contents: &File = &self.file;
        contents.rewind()?;
        io::copy(&mut contents, &mut copy)?;
        copy.sync_all()?;
        Ok(draft)
    }
}

/// Waits until no other save holds the lock of `folder`, and returns what holds it now. A save that rewrites what
/// it has read takes this lock, or two of them would lose each other's members. Where the system has no such
/// lock, saves do not wait.
pub(in crate::files) fn lock_folder(folder: &Path) -> Option<File> {
    let opened: File = File::open(folder).ok()?;
    #[cfg(unix)]
    // SAFETY: the call takes only numbers, and `opened` keeps its descriptor valid.
    while unsafe { libc::flock(std::os::fd::AsRawFd::as_raw_fd(&opened), libc::LOCK_EX) } != 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
    Some(opened)
}

/// Makes the names in a folder durable. The rename has already succeeded, so an error here is
/// ignored.
pub(in crate::files) fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

/// Follows an output's symbolic links, and returns where they lead. Unlike with `canonicalize`,
/// nothing need exist there yet.
pub(in crate::files) fn target_of(path: &Path) -> Result<PathBuf> {
    let mut target = path.to_owned();
    for _ in 0..MAX_LINKS {
        let folder = folder_of(&target);
        let Some(folder) = folder.canonicalize().ok().filter(|folder| folder.is_dir()) else {
            let problem = format!("there is no directory {}; create it first", folder.display());
            return Err(Error::file(path, problem));
        };
        // A link in these folders leads to whatever file the shell has opened, perhaps to append to
        // it.
        if folder.starts_with("/proc") || folder == Path::new("/dev/fd") {
            return Err(Error::file(
                path,
                "it stands for an open stream, such as stdout; name a file",
            ));
        }
        // Each link on the way is checked, because a link may itself be a member of a Zarr group.
        check_outside_zarr(path, &folder)?;
        match fs::read_link(&target) {
            Ok(next) => target = folder.join(next),
            Err(_) => return Ok(folder.join(target.file_name().unwrap_or_default())),
        }
    }
    Err(Error::file(path, "its symbolic links go round in a circle; name a file"))
}

pub(in crate::files) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn copying_gives_the_contents_and_the_usual_permissions() {
        let folder = tempfile::tempdir().unwrap();
        let usual = File::create(folder.path().join("usual")).unwrap().metadata().unwrap();
        let replacement = Replacement::begin(&folder.path().join("new")).unwrap();
        (&**replacement.file()).write_all(b"contents").unwrap();

        let copy = replacement.copy_into().unwrap();
        assert_eq!(fs::read(copy.path()).unwrap(), b"contents");
        assert_eq!(copy.path().metadata().unwrap().permissions(), usual.permissions());
    }
}

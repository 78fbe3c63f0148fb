//! A *draft* is an unfinished file or folder under a temporary name. The process keeps a list of
//! its drafts, so that it can remove them when it is ended by a signal, which runs no destructor.

use crate::sync::lock;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use tempfile::NamedTempFile;

/// The paths of all drafts, or `None` once they have been discarded.
static DRAFTS: Mutex<Option<Vec<PathBuf>>> = Mutex::new(Some(Vec::new()));

/// The temporary path of a draft. Dropping this removes whatever is at that path.
pub(in crate::files) struct DraftPath(PathBuf);

impl DraftPath {
    /// Calls `make` with a new name in `folder`, at which it must create a file or a folder.
    pub fn create<T>(
        folder: &Path,
        make: impl FnMut(&Path) -> io::Result<T>,
    ) -> io::Result<(Self, T)> {
        let mut drafts: MutexGuard<'_, Option<Vec<PathBuf>>> = lock(&DRAFTS);
        let drafts: &mut Vec<PathBuf> = drafts.as_mut().ok_or_else(discarded)?;
        let made: NamedTempFile<T> = tempfile::Builder::new()
            .prefix(".ndstream-")
            .disable_cleanup(true)
            .make_in(folder, make)?;
        let path: PathBuf = made.path().to_owned();
        drafts.push(path.clone());
        Ok((Self(path), made.into_file()))
    }

    #[cfg(any(test, feature = "mpi", feature = "zarr"))]
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Calls `rename` with the draft's path. `discard_unfinished_files` waits until `rename` has
    /// returned.
    pub fn commit(self, rename: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let drafts: MutexGuard<'_, Option<Vec<PathBuf>>> = lock(&DRAFTS);
        if drafts.is_some() { rename(&self.0) } else { Err(discarded()) }
    }
}

impl Drop for DraftPath {
    fn drop(&mut self) {
        // A draft that has been renamed into place has left nothing to remove, so an error is
        // normal.
        let _ = remove(&self.0);
        if let Some(drafts) = &mut *lock(&DRAFTS) {
            drafts.retain(|path: &PathBuf| *path != self.0);
        }
    }
}

fn discarded() -> io::Error {
    io::Error::other("unfinished files have been discarded, since the process is ending")
}

fn remove(path: &Path) -> io::Result<()> {
    if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

/// Removes what unfinished saves have written so far. They fail, and so do all later ones.
///
/// A Zarr output is built in a `.ndstream-*` directory, which goes when a save fails or is dropped.
/// A signal runs no destructor, so a program that handles Ctrl-C calls this before it exits. Call it
/// from a thread, not from inside a signal handler. Outputs that are in place stay.
///
/// ```no_run
/// ndstream::discard_unfinished_files();
/// std::process::exit(130);
/// ```
pub fn discard_unfinished_files() {
    /// The number of tries to remove a draft. A write that was under way may add a file while the
    /// folder is being emptied.
    const ATTEMPTS: usize = 10;
    let mut drafts: MutexGuard<'_, Option<Vec<PathBuf>>> = lock(&DRAFTS);
    for path in drafts.take().into_iter().flatten() {
        // Under another name, a folder is out of reach of the threads that write into it.
        let aside: PathBuf = path.with_extension("discarded");
        let path: PathBuf = if fs::rename(&path, &aside).is_ok() { aside } else { path };
        (0..ATTEMPTS).any(|_| remove(&path).is_ok());
    }
}

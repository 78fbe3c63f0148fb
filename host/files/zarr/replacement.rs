//! Writing a folder so that it appears whole or not at all. Unlike a file, it needs a name meanwhile.

use super::folder::{Node, node_at};
use crate::files::replacement::{folder_of, sync_folder, target_of, temporary_names};
use crate::{Error, Result};
use std::io;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

pub(super) struct NewFolder {
    /// As the user wrote it, for messages.
    path: PathBuf,
    /// Where its symbolic links lead.
    target: PathBuf,
    pub draft: TempDir,
}

impl NewFolder {
    pub fn begin(path: &Path) -> Result<Self> {
        // A separator at the end would hide a link.
        let target = target_of(&path.components().collect::<PathBuf>())?;
        check_replaceable(path, &target)?;
        let draft = temporary_names().tempdir_in(folder_of(&target));
        let draft = draft.map_err(|error| Error::writing(path, error))?;
        Ok(Self { path: path.to_owned(), target, draft })
    }

    /// An old array takes the draft's name, and so is removed with it.
    pub fn commit(self) -> Result<()> {
        check_replaceable(&self.path, &self.target)?;
        self.put_in_place().map_err(|error| Error::writing(&self.path, error))
    }

    fn put_in_place(&self) -> io::Result<()> {
        let (draft, folder) = (self.draft.path(), folder_of(&self.target));
        sync_tree(draft)?;
        match self.target.metadata() {
            Ok(old) => {
                std::fs::set_permissions(draft, old.permissions())?;
                self.exchange()?
            }
            Err(_) => std::fs::rename(draft, &self.target)?,
        }
        sync_folder(folder);
        Ok(())
    }

    fn exchange(&self) -> io::Result<()> {
        let draft = self.draft.path();
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            if renameat_with(CWD, draft, CWD, &self.target, RenameFlags::EXCHANGE).is_ok() {
                return Ok(());
            }
        }
        // Elsewhere, as on NFS, the path is missing for a moment.
        let aside = draft.with_extension("old");
        std::fs::rename(&self.target, &aside)?;
        match std::fs::rename(draft, &self.target) {
            Ok(()) => std::fs::rename(aside, draft),
            Err(error) => std::fs::rename(aside, &self.target).and(Err(error)),
        }
    }
}

/// `zarrs` syncs each file that it writes, but not the folders that name them.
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

/// Only an array or an empty folder gives way. Anything else may hold what the user still needs.
fn check_replaceable(path: &Path, target: &Path) -> Result<()> {
    let is_empty = || target.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    let problem = match target.metadata() {
        Err(_) => return Ok(()),
        Ok(old) if old.permissions().readonly() => "it is write-protected",
        Ok(_) if is_empty() || matches!(node_at(target), Ok(Some(Node::Array(_)))) => return Ok(()),
        Ok(_) => "it exists, and is not a Zarr array",
    };
    Err(Error::file(path, format!("{problem}; remove it, or choose another name")))
}

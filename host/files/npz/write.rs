//! Writes an archive. If an older archive is at the path, its members with other names are carried
//! over.

use super::BLOCK;
use crate::files::flat::FlatStore;
use crate::files::npy::Header;
use crate::files::output::destination::{OutputKind, check_replaceable};
use crate::files::output::replacement::{Replacement, folder_of, lock_folder};
use crate::files::position::At;
use crate::{Error, Result};
use std::fs::File;
use std::io::{self, BufReader, BufWriter};
use std::path::Path;
use std::sync::Arc;
use zip::read::ZipFile;
use zip::result::{ZipError, ZipResult};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

/// An archive that is being written.
pub(crate) struct NewNpz {
    replacement: Replacement,
    contents: OutputKind,
    /// The writer. A failure leaves a member half written, so the error then takes the writer's
    /// place for good.
    archive: Result<ZipWriter<BufWriter<File>>>,
    names: Vec<String>,
    method: CompressionMethod,
}

impl NewNpz {
    /// Begins an archive of arrays that the caller names.
    pub fn of_named_arrays(path: &Path, compresses: bool) -> Result<Self> {
        Self::begin(path, OutputKind::NamedArrays, compresses)
    }

    pub(in crate::files) fn begin(
        path: &Path,
        contents: OutputKind,
        compresses: bool,
    ) -> Result<Self> {
        let replacement: Replacement = Replacement::for_arrays(path, contents)?;
        let file = replacement.file().try_clone().map_err(|error| replacement.failure(error))?;
        let archive = Ok(ZipWriter::new(BufWriter::with_capacity(BLOCK, file)));
        let method =
            if compresses { CompressionMethod::Deflated } else { CompressionMethod::Stored };
        Ok(Self { replacement, contents, archive, names: Vec::new(), method })
    }

    /// Creates a nameless `.npy` file beside the archive, in which a member is written first.
    /// Chunks arrive in any order, and a zip writer takes bytes only in sequence.
    pub(in crate::files) fn draft(&self, name: &str, header: &Header) -> Result<FlatStore> {
        if name.is_empty() || self.names.iter().any(|taken: &String| taken == name) {
            let problem = format!("{name:?} is empty or taken; give each array a name of its own");
            return Err(Error::invalid("member name", problem));
        }
        let file = Arc::new(self.replacement.scratch()?);
        FlatStore::create_npy(file, self.replacement.path(), header)
    }

    /// Copies a finished draft into the archive, as the member `name`.
    pub(in crate::files) fn append(&mut self, name: &str, draft: &FlatStore) -> Result<()> {
        let archive = self.archive.as_mut().map_err(|error| error.clone())?;
        // A member may exceed 4 GiB, and the writer must be told to use ZIP64 before the member
        // starts.
        let options = SimpleFileOptions::default().compression_method(self.method).large_file(true);
        let mut bytes = BufReader::with_capacity(BLOCK, At(&*draft.file, 0));
        let started = archive.start_file(format!("{name}.npy"), options).map_err(io_error);
        if let Err(error) = started.and_then(|()| io::copy(&mut bytes, archive)) {
            self.archive = Err(self.replacement.failure(error));
        }
        self.names.push(name.into());
        self.archive.as_ref().map(drop).map_err(Error::clone)
    }

    pub fn commit(self) -> Result<()> {
        let mut archive: ZipWriter<BufWriter<File>> = self.archive?;
        let (path, target): (&Path, &Path) = (self.replacement.path(), self.replacement.target());
        let _turn: Option<File> = lock_folder(folder_of(target));
        let kept: ZipResult<()> = match check_replaceable(path, target, self.contents)? {
            Some(old) => keep_others(old, &self.names, &mut archive),
            None => Ok(()),
        };
        let finished: io::Result<BufWriter<File>> =
            kept.and_then(|()| archive.finish()).map_err(io_error);
        let flushed = finished.and_then(|mut file| io::Write::flush(&mut file));
        flushed.map_err(|error| self.replacement.failure(error))?;
        self.replacement.commit()
    }
}

/// Copies the comment and the members of the `old` archive into `archive`, without decompressing
/// them. The arrays that `replaced` names are left out, because `archive` has newer ones.
fn keep_others(
    old: File,
    replaced: &[String],
    archive: &mut ZipWriter<BufWriter<File>>,
) -> ZipResult<()> {
    let mut old: ZipArchive<BufReader<File>> = ZipArchive::new(BufReader::new(old))?;
    for index in 0..old.len() {
        let member: ZipFile<'_, BufReader<File>> = old.by_index_raw(index)?;
        let array: Option<&[u8]> = member.name_raw().strip_suffix(b".npy");
        if !replaced.iter().any(|name: &String| Some(name.as_bytes()) == array) {
            archive.raw_copy_file(member)?;
        }
    }
    archive.set_raw_comment(old.comment().into())
}

fn io_error(error: ZipError) -> io::Error {
    if let ZipError::Io(error) = error { error } else { io::Error::other(error) }
}

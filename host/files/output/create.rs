//! Creates an array in the format that its path's extension names. The array appears under that
//! path only when it is complete.

use super::destination::{Destination, OutputKind, UNNAMED};
use super::options::SaveOptions;
use super::replacement::Replacement;
use crate::files::dtype::Dtype;
use crate::files::flat::FlatStore;
use crate::files::format::Format;
use crate::files::npy::Header;
use crate::files::npz::NewNpz;
use crate::job::Operand;
use crate::{Error, Result};
use std::path::Path;
use std::sync::Arc;

/// An array that is being written. `commit` puts it in place, and dropping it discards it.
pub(crate) struct Created {
    /// The array for a job to write. Its elements start as zeroes.
    pub operand: Operand,
    unfinished: Unfinished,
}

enum Unfinished {
    Npy(Replacement),
    /// The archive, the name of the member, and the file in which that is written first.
    Npz(Box<NewNpz>, String, Arc<FlatStore>),
    #[cfg(feature = "zarr")]
    Zarr(Box<crate::files::zarr::NewZarr>),
}

/// Makes the header of a new array, and refuses a shape that no file can hold.
pub(in crate::files) fn header(
    path: &Path,
    dtype: Dtype,
    shape: &[usize],
    is_column_major: bool,
) -> Result<Header> {
    let header = Header { dtype, shape: shape.into(), fortran_order: is_column_major };
    header.check().map_err(|claim| Error::file(path, format!("it would have {claim}")))?;
    Ok(header)
}

impl Created {
    pub fn new(
        path: &Path,
        dtype: Dtype,
        shape: &[usize],
        is_column_major: bool,
        options: &SaveOptions,
    ) -> Result<Self> {
        let header: Header = header(path, dtype, shape, is_column_major)?;
        let destination: Destination = Destination::new(path)?;
        if destination.format != Format::Zarr {
            options.check_unused()?;
        }
        let (operand, unfinished): (Operand, Unfinished) = match destination.format {
            #[cfg(not(feature = "zarr"))]
            Format::Zarr => return Err(crate::files::format::without_zarr(path)),
            #[cfg(feature = "zarr")]
            Format::Zarr => crate::files::zarr::NewZarr::begin(
                &destination,
                (dtype, shape),
                options,
                usize::MAX,
            )
            .map(|new| (new.writer.operand(), Unfinished::Zarr(Box::new(new))))?,
            Format::Npz => {
                let (name, contents): (String, OutputKind) = match destination.member {
                    Some(name) => (name, OutputKind::NamedArrays),
                    None => (UNNAMED.into(), OutputKind::UnnamedArray),
                };
                let compresses: bool = false;
                let archive: NewNpz = NewNpz::begin(&destination.file, contents, compresses)?;
                let draft: Arc<FlatStore> = Arc::new(archive.draft(&name, &header)?);
                (header.operand(draft.clone()), Unfinished::Npz(Box::new(archive), name, draft))
            }
            Format::Npy => {
                let replacement: Replacement = Replacement::for_arrays(path, OutputKind::Npy)?;
                let flat: FlatStore =
                    FlatStore::create_npy(Arc::clone(replacement.file()), path, &header)?;
                (header.operand(Arc::new(flat)), Unfinished::Npy(replacement))
            }
        };
        Ok(Self { operand: Operand { writes: true, ..operand }, unfinished })
    }

    pub fn commit(self) -> Result<()> {
        drop(self.operand);
        match self.unfinished {
            Unfinished::Npy(replacement) => replacement.commit(),
            Unfinished::Npz(mut archive, name, draft) => {
                archive.append(&name, &draft).and_then(|()| archive.commit())
            }
            #[cfg(feature = "zarr")]
            Unfinished::Zarr(new) => new.commit(),
        }
    }
}

impl NewNpz {
    /// Adds a member, whose elements `fill` writes to the operand that it is given.
    pub fn add(
        &mut self,
        name: &str,
        (dtype, shape, is_column_major): (Dtype, &[usize], bool),
        fill: impl FnOnce(Operand) -> Result<()>,
    ) -> Result<()> {
        let header = header(Path::new(name), dtype, shape, is_column_major)?;
        let draft = Arc::new(self.draft(name, &header)?);
        fill(Operand { writes: true, ..header.operand(draft.clone()) })?;
        self.append(name, &draft)
    }
}

//! A new array that the ranks of a cluster write between them. The first makes it under a temporary
//! name, all write their own rows, and the first puts it in place.

use super::create::{Created, has_extension, header};
use super::dtype::Dtype;
use super::flat::Flat;
use super::replacement::{Replacement, folder_of, target_of};
use crate::job::Operand;
use crate::ranks::Ranks;
use crate::{Error, Result};
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

/// It ends a step, and can fail.
type Ending = Box<dyn FnOnce() -> Result<()>>;

pub(crate) struct Shared {
    pub operand: Operand,
    /// A rank's rows must start at a multiple of this.
    pub step: usize,
    /// It brings this rank's rows to the disk.
    sync: Ending,
    /// Only the first rank has it. If it is dropped, the draft is removed.
    commit: Option<Ending>,
}

impl Shared {
    /// It is collective, as `commit` is.
    pub fn new(ranks: &Ranks, path: &Path, dtype: Dtype, shape: &[usize]) -> Result<Self> {
        let draft = (ranks.own() == 0).then(|| begin(path, dtype, shape, ranks.count()));
        let (name, commit): (Option<String>, _) = ranks.agree(draft.transpose())?.unzip();
        let name = ranks.broadcast_text(0, &name.unwrap_or_default());
        Ok(Self { commit, ..ranks.agree(Self::join(path, &name, dtype, shape))? })
    }

    fn join(path: &Path, name: &str, dtype: Dtype, shape: &[usize]) -> Result<Self> {
        let draft =
            folder_of(&target_of(&path.components().collect::<std::path::PathBuf>())?).join(name);
        if !draft.exists() {
            let problem =
                "this rank does not see what rank 0 writes there; use a file system that all share";
            return Err(Error::file(path, problem));
        }
        #[cfg(feature = "zarr")]
        if has_extension(path, "zarr") {
            let writer = super::zarr::Writer::open(&draft, path)?;
            let (operand, step) = (writer.operand(), writer.rows_in_chunk());
            return Ok(Self {
                operand,
                step,
                sync: Box::new(move || writer.finish()),
                commit: None,
            });
        }
        let (header, path) = (header(path, dtype, shape, false)?, path.to_owned());
        let file = File::options().read(true).write(true).open(draft);
        let file = Arc::new(file.map_err(|error| Error::writing(&path, error))?);
        let start = header.encode().len() as u64;
        let flat =
            Flat { file: Arc::clone(&file), path: path.clone(), start, dtype, is_swapped: false };
        let sync = Box::new(move || file.sync_all().map_err(|error| Error::writing(&path, error)));
        Ok(Self { operand: header.operand(Arc::new(flat)), step: 1, sync, commit: None })
    }

    pub fn commit(self, ranks: &Ranks) -> Result<()> {
        let Self { operand, sync, commit, .. } = self;
        // On NFS, a nameless file has a name until it is closed.
        drop(operand);
        ranks.agree(sync())?;
        ranks.agree(commit.map_or(Ok(()), |commit| commit()))
    }
}

/// The draft's name, and what puts it in place.
fn begin(path: &Path, dtype: Dtype, shape: &[usize], ranks: usize) -> Result<(String, Ending)> {
    let name = |draft: &Path| draft.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if has_extension(path, "npz") {
        return Err(Error::file(path, "ranks cannot write an archive together; use .npy or .zarr"));
    } else if has_extension(path, "zarr") {
        #[cfg(not(feature = "zarr"))]
        return Err(super::open::without_zarr(path)).inspect(|_| _ = ranks);
        #[cfg(feature = "zarr")]
        {
            let slab = shape.first().map_or(1, |rows| rows.div_ceil(ranks));
            let new = super::zarr::NewZarr::begin(path, dtype, shape, slab)?;
            return Ok((name(new.draft()), Box::new(|| new.commit())));
        }
    }
    let replacement = Replacement::begin(path)?;
    let named = replacement.named().map_err(|error| replacement.failure(error))?;
    let file = named.as_file().try_clone().map_err(|error| replacement.failure(error))?;
    Created::start_npy(Arc::new(file), path, &header(path, dtype, shape, false)?)?;
    Ok((name(named.path()), Box::new(|| replacement.commit_named(named))))
}

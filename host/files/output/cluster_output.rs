//! A new array that the ranks of a cluster write together. Rank 0 creates it under a temporary
//! name, as a *draft*, each rank writes its rows, and rank 0 then puts the array in place.

use super::create::header;
use super::destination::{Destination, OutputKind};
use super::draft::DraftPath;
use super::options::SaveOptions;
use super::rank_part::RankPart;
use super::replacement::{Replacement, folder_of, target_of};
use crate::files::dtype::Dtype;
use crate::files::flat::FlatStore;
use crate::files::format::Format;
use crate::files::npy::Header;
use crate::job::Operand;
use crate::ranks::Ranks;
use crate::{Error, Result};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A function that puts the draft in place. Dropping the function without a call removes the draft.
type Commit = Box<dyn FnOnce() -> Result<()>>;

pub(crate) struct ClusterOutput {
    path: PathBuf,
    writer: RankWriter,
    /// The function that commits the array, which only rank 0 has.
    commit: Option<Commit>,
}

enum RankWriter {
    Npy(Header, Arc<RankPart>),
    #[cfg(feature = "zarr")]
    Zarr(Arc<crate::files::zarr::ZarrWriter>),
}

impl ClusterOutput {
    /// Creates the array. All ranks must call this together, and later `commit`.
    pub fn new(
        ranks: &Ranks,
        path: &Path,
        dtype: Dtype,
        shape: &[usize],
        options: &SaveOptions,
    ) -> Result<Self> {
        let draft = (ranks.rank() == 0).then(|| begin(path, dtype, shape, options, ranks.count()));
        let (name, commit): (Option<String>, _) = ranks.agree(draft.transpose())?.unzip();
        let name = ranks.broadcast_text(0, &name.unwrap_or_default());
        let writer: RankWriter = ranks.agree(join(path, &name, dtype, shape))?;
        Ok(Self { path: path.to_owned(), writer, commit })
    }

    /// Returns the number of which each rank's first row must be a multiple.
    pub fn step(&self) -> usize {
        match &self.writer {
            RankWriter::Npy(..) => 1,
            #[cfg(feature = "zarr")]
            RankWriter::Zarr(writer) => writer.rows_in_chunk(),
        }
    }

    /// Returns the whole array as an operand, of which this rank may write only `rows`. An array
    /// with no axis counts as one row.
    pub fn claim(&mut self, rows: Range<usize>) -> Operand {
        match &mut self.writer {
            RankWriter::Npy(header, part) => {
                let start: u64 = header.encode().len() as u64;
                let row: usize =
                    header.shape.iter().skip(1).product::<usize>() * header.dtype.size();
                let offset = |index: usize| start + (index * row) as u64;
                *part = Arc::new(RankPart::new(part.file(), offset(rows.start)..offset(rows.end)));
                let (file, path): (Arc<RankPart>, PathBuf) = (Arc::clone(part), self.path.clone());
                let dtype: Dtype = header.dtype;
                header.operand(Arc::new(FlatStore { file, path, start, dtype, is_swapped: false }))
            }
            #[cfg(feature = "zarr")]
            RankWriter::Zarr(writer) => writer.operand(),
        }
    }

    pub fn commit(self, ranks: &Ranks) -> Result<()> {
        let Self { path, writer, commit } = self;
        let finished: Result<()> = match writer {
            RankWriter::Npy(_, part) => {
                part.finish(ranks).map_err(|error: io::Error| Error::writing(&path, error))
            }
            #[cfg(feature = "zarr")]
            RankWriter::Zarr(writer) => writer.finish(),
        };
        ranks.agree(finished)?;
        ranks.agree(commit.map_or(Ok(()), |commit: Commit| commit()))
    }
}

/// Creates the draft on rank 0. Returns the draft's name, and the function that puts it in place.
fn begin(
    path: &Path,
    dtype: Dtype,
    shape: &[usize],
    options: &SaveOptions,
    ranks: usize,
) -> Result<(String, Commit)> {
    let name = |draft: &Path| draft.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let destination: Destination = Destination::new(path)?;
    match destination.format {
        Format::Npz => {
            Err(Error::file(path, "ranks cannot write an archive together; use .npy or .zarr"))
        }
        // Only Zarr needs `ranks`, so this arm mentions it to avoid a warning of an unused
        // argument.
        #[cfg(not(feature = "zarr"))]
        Format::Zarr => Err(crate::files::format::without_zarr(path)).inspect(|_| _ = ranks),
        #[cfg(feature = "zarr")]
        Format::Zarr => {
            let rows_per_rank = shape.first().map_or(1, |rows| rows.div_ceil(ranks));
            let new = crate::files::zarr::NewZarr::begin(
                &destination,
                (dtype, shape),
                options,
                rows_per_rank,
            )?;
            Ok((name(new.draft()), Box::new(|| new.commit())))
        }
        Format::Npy => {
            options.check_unused()?;
            let replacement: Replacement = Replacement::for_arrays(path, OutputKind::Npy)?;
            let failed = |error: io::Error| replacement.failure(error);
            let (draft, file): (DraftPath, File) = replacement.named().map_err(failed)?;
            let is_column_major: bool = false;
            let flat: FlatStore = FlatStore::create_npy(
                Arc::new(file),
                path,
                &header(path, dtype, shape, is_column_major)?,
            )?;
            // The header's page must be clean before another rank writes near it.
            flat.file.sync_all().map_err(failed)?;
            Ok((name(draft.path()), Box::new(move || replacement.commit_named(draft))))
        }
    }
}

/// Opens the draft that the first rank has made.
fn join(path: &Path, name: &str, dtype: Dtype, shape: &[usize]) -> Result<RankWriter> {
    let destination: Destination = Destination::new(path)?;
    let draft: PathBuf = match destination.format {
        #[cfg(feature = "zarr")]
        Format::Zarr => crate::files::zarr::draft_folder(&destination, name)?,
        _ => folder_of(&target_of(path)?).join(name),
    };
    if !draft.exists() {
        let problem =
            "this rank does not see what rank 0 writes there; use a file system that all share";
        return Err(Error::file(path, problem));
    }
    #[cfg(feature = "zarr")]
    if destination.format == Format::Zarr {
        return crate::files::zarr::ZarrWriter::open(&draft, path).map(RankWriter::Zarr);
    }
    let file: io::Result<File> = File::options().read(true).write(true).open(draft);
    let file: Arc<File> = Arc::new(file.map_err(|error: io::Error| Error::writing(path, error))?);
    Ok(RankWriter::Npy(header(path, dtype, shape, false)?, Arc::new(RankPart::new(file, 0..0))))
}

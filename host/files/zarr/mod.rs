//! Zarr 2 and 3: a folder or a zip archive with a file for each chunk, or for each shard of several chunks.
//!
//! `zarrs` makes and checks the metadata, and names the files. Its codecs are not used, because
//! `zarrs` skips the checksums of a chunk that is read in part, computes `FixedScaleOffset`
//! differently from zarr-python, and ends the process if a file claims more memory than there is.

mod attributes;
mod chunk_type;
mod chunks;
mod codecs;
mod consolidated;
mod filters;
mod group;
mod inheritance;
mod location;
mod metadata;
mod new_array;
mod read;
mod replacement;
mod shard;
mod waiting;
mod watch;
mod write;

pub(super) use location::Location;
pub(super) use read::open;
#[cfg(feature = "mpi")]
pub(super) use replacement::draft_folder;
pub(super) use write::NewZarr;
#[cfg(feature = "mpi")]
pub(super) use write::ZarrWriter;

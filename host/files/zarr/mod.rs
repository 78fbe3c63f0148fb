//! Zarr 2 and 3: a folder with a file for each chunk. `zarrs` does the metadata and the codecs.

mod cache;
mod folder;
mod grid;
mod read;
mod replacement;
mod write;

pub(super) use folder::Folder;
pub(super) use write::NewZarr;
#[cfg(feature = "mpi")]
pub(super) use write::Writer;

type Array = zarrs::array::Array<zarrs::filesystem::FilesystemStore>;

/// The job's threads each take a chunk, so a codec needs no threads of its own.
fn one_thread() -> zarrs::array::CodecOptions {
    zarrs::array::CodecOptions::default().with_concurrent_target(1).with_chunk_concurrent_minimum(1)
}

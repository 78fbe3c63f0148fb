//! Reads arrays that are stored in chunks, in any order, without decoding a chunk again and again.
//!
//! In this folder a *chunk* is a box that a file stores as one piece. It is not a job's chunk, which
//! arrives here as a request.
//!
//! ```text
//! a job's requests ──▶ cache (one for each pass) ──▶ reader (one for each array) ──▶ a format's decoder
//!                        └─▶ spill (a temporary file)
//! ```
//!
//! For `explain`, a [counter] takes the place of everything behind the cache.

mod addresses;
mod cache;
#[cfg(any(feature = "hdf5", feature = "zarr"))]
mod compression;
mod counter;
mod demand;
mod mover;
#[cfg(any(feature = "hdf5", feature = "zarr"))]
mod reader;
mod selection;
mod spill;

pub(super) use addresses::Addresses;
pub(crate) use cache::{cache_share, cached};
#[cfg(feature = "zarr")]
pub(super) use compression::with_room;
#[cfg(any(feature = "hdf5", feature = "zarr"))]
pub(super) use compression::{Compression, unshuffled, wrong_size, zeroed};
pub(crate) use counter::{Traffic, TrafficCounter};
pub(crate) use demand::{Demand, most_merged_runs};
#[cfg(any(feature = "hdf5", feature = "zarr"))]
pub(super) use reader::{ChunkDecoder, ChunkGrid, ChunkReader, row_major_chunk};
pub(crate) use selection::Steps;
pub(super) use selection::{Region, Selection, piece_of};

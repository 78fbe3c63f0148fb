//! Arrays in files. Each becomes an operand with a [`Store`](crate::job::Store), which a job reads
//! and writes a chunk at a time.
//!
//! Nothing is mapped into memory. So a file that shrinks or a disk that fills is an error, where a
//! mapping would end the process with SIGBUS.

mod archive;
mod changes;
mod chunked;
#[cfg(feature = "zarr")]
mod coordinates;
mod dtype;
mod flat;
mod format;
#[cfg(feature = "hdf5")]
mod hdf5;
mod joined;
mod names;
#[cfg(feature = "hdf5")]
mod netcdf;
mod npy;
mod npz;
mod numbers;
mod open;
mod opened;
mod output;
mod packing;
mod picks;
mod position;
mod shape;
mod short_writes;
mod workers;
#[cfg(feature = "zarr")]
mod zarr;

pub(crate) use chunked::{
    Demand, Steps, Traffic, TrafficCounter, cache_share, cached, most_merged_runs,
};
pub use dtype::{Dtype, DtypeKind};
pub(crate) use flat::{bytes_read, temporary};
pub(crate) use joined::Joined;
pub(crate) use names::expand;
pub(crate) use npz::NewNpz;
pub(crate) use open::{members, open, open_all};
#[cfg(feature = "mpi")]
pub(crate) use output::cluster_output::ClusterOutput;
pub(crate) use output::create::Created;
pub use output::draft::discard_unfinished_files;
pub use output::options::SaveOptions;
pub(crate) use output::replacement::Replacement;
pub(crate) use picks::{PickLayout, PickTraffic, Picks, forecast_picks, read_picks, rows_in_part};
pub use shape::format_shape;
pub(crate) use short_writes::{MEMORY_FOR_PARTS, is_short_write, logged_bytes, with_long_writes};

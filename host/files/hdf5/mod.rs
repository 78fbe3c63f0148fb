//! HDF5, and netCDF-4, which is HDF5 with conventions for naming axes.
//!
//! `hdf5-reader` parses the file's structures: groups, attributes, and the indices that say where each chunk
//! lies. The elements are read here, so that a job's threads decode chunks side by side.

mod chunks;
mod dimensions;
mod file;
mod filters;
mod types;

pub(super) use file::Hdf5;

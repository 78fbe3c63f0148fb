//! The `ndstream` command, run on real files, on the device that `NDSTREAM_DEVICE` names.
//!
//! `NDSTREAM_BIN` gives the command's path where the tests run away from their build.

mod eval;
mod formats;
mod options;
mod output;
mod refusals;
mod support;

//! Tells whether committed PTX still matches its sources, with no toolchain.

mod path_dependencies;
mod source_files;

pub use source_files::{fingerprint, is_fresh, sources};
#[cfg(feature = "build")]
pub(crate) use {path_dependencies::THIS_PACKAGE, source_files::with_unix_line_endings};

//! Tells whether committed PTX still matches its sources, with no toolchain and no dependencies.

mod path_dependencies;
mod source_files;
mod toml_scan;

pub use source_files::{fingerprint, is_fresh, sources};
#[cfg(feature = "build")]
pub(crate) use {path_dependencies::THIS_PACKAGE, source_files::with_unix_line_endings};

//! Where an installed toolchain lies.

use std::path::PathBuf;

/// The folders of the steps. Each exists only once it is complete.
pub(crate) struct Toolchain {
    pub rust: PathBuf,
    pub cuda: PathBuf,
    pub llvm: PathBuf,
    pub backend: PathBuf,
}

//! Compiles a kernel crate: read its local crates, mirror them in a workspace, run the compiler.

mod builder;
mod local_crates;
mod manifest;
mod metadata;
mod workspace;

pub use builder::{Build, build_script};
pub(crate) use workspace::PTX_FILE;

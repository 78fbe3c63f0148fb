//! What can go wrong, each with its cure.

use std::io;
use std::path::{Path, PathBuf};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why setting up the toolchain or compiling kernels failed.
#[derive(thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields hold")]
pub enum Error {
    /// The toolchain's packages exist for one platform only.
    #[error("kernels compile only on x86-64 Linux: build them there and commit the PTX")]
    UnsupportedHost,

    /// An environment variable or an option holds something unusable.
    #[error("{variable}: {problem}")]
    Setting { variable: &'static str, problem: String },

    /// The system lacks programs or disk space. Each entry says how to get one of them.
    #[error("the kernel toolchain needs what this system lacks:\n  - {}", .0.join("\n  - "))]
    Missing(Vec<String>),

    /// A download is not the pinned file.
    #[error(
        "{package} has SHA-256 {found}, but {expected} is pinned: \
         try again, and if it persists check your package mirror"
    )]
    Checksum { package: String, expected: &'static str, found: String },

    /// A program failed or could not be started.
    #[error("`{command}` failed:\n{output}\nFix the cause and run again; finished steps are kept.")]
    Command { command: String, output: String },

    /// The folder holds no crate that the kernel compiler can take.
    #[error("{} is not a usable kernel crate: {problem}", dir.display())]
    InvalidCrate { dir: PathBuf, problem: String },

    /// The compiler rejected the kernels. Its messages went to standard error, and are kept here.
    #[error(
        "the kernels in {} did not compile: see the messages above \
         (kernels and their dependencies must build with Rust 1.63 and without `std`)",
        dir.display()
    )]
    Compile { dir: PathBuf, diagnostics: String },

    /// A checked file is missing, or differs from what the sources give.
    #[error("{} is out of date: build it again without --check", file.display())]
    Stale { file: PathBuf },

    /// NVIDIA's assembler rejected the PTX.
    #[error(
        "ptxas rejected {} for {architecture}:\n{output}\n\
         Look in the kernels for inline assembly, an `extern` function that nothing defines, \
         or more than 48 KiB of shared memory.",
        file.display()
    )]
    Assemble { file: PathBuf, architecture: &'static str, output: String },

    /// A new crate would overwrite files.
    #[error("{} is not empty: name a new folder", dir.display())]
    NotEmpty { dir: PathBuf },

    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
}

/// Shows the message, since `Debug` is what a build script's `?` or `unwrap` prints.
impl std::fmt::Debug for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, formatter)
    }
}

/// Names the file that an I/O error is about.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { path: path.to_owned(), cause })
    }
}

pub(crate) fn invalid_crate(dir: &Path, problem: impl ToString) -> Error {
    Error::InvalidCrate { dir: dir.to_owned(), problem: problem.to_string() }
}

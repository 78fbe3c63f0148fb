//! Lists a kernel crate's source files, and hashes them.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::path_dependencies::{naming, path_dependencies};
use crate::hash::stable_hash;

const FINGERPRINT_FILE: &str = "kernels.fingerprint";

/// Hashes the [`sources`] of the kernel crate in `crate_dir`.
///
/// The result depends neither on where the crate lies nor on its line endings.
pub fn fingerprint(crate_dir: &Path) -> io::Result<String> {
    let mut parts = Vec::new();
    for dir in local_crates(crate_dir)? {
        for name in source_names(&dir)? {
            let path = dir.join(&name);
            let content = fs::read(&path).map_err(naming(&path))?;
            parts.extend([name.into_bytes(), with_unix_line_endings(&content)]);
        }
    }
    Ok(stable_hash(parts))
}

/// Lists the files that the PTX of the kernel crate in `crate_dir` is made from.
///
/// These are `Cargo.toml`, `build.rs` and `src/**` of the crate and of its path dependencies,
/// recursively. Dev-dependencies, hidden files and editors' backups are left out.
pub fn sources(crate_dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for dir in local_crates(crate_dir)? {
        files.extend(source_names(&dir)?.iter().map(|name| dir.join(name)));
    }
    Ok(files)
}

/// Tells whether `kernels.fingerprint` in `crate_dir` matches the crate's [`fingerprint`].
///
/// A crate that was never built has no such file, and is not fresh.
pub fn is_fresh(crate_dir: &Path) -> io::Result<bool> {
    let current = fingerprint(crate_dir)?;
    let path = crate_dir.join(FINGERPRINT_FILE);
    match fs::read(&path) {
        Ok(recorded) => Ok(recorded.trim_ascii() == current.as_bytes()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(naming(&path)(error)),
    }
}

pub(crate) fn with_unix_line_endings(content: &[u8]) -> Vec<u8> {
    let starts_crlf = |at: usize| content[at..].starts_with(b"\r\n");
    (0..content.len()).filter(|&at| !starts_crlf(at)).map(|at| content[at]).collect()
}

/// The crate and its path dependencies, each once, in an order that only the manifests decide.
fn local_crates(crate_dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    let mut pending = vec![crate_dir.to_owned()];
    while let Some(dir) = pending.pop() {
        let dir = dir.canonicalize().map_err(naming(&dir))?;
        if !found.contains(&dir) {
            pending.extend(path_dependencies(&dir)?);
            found.push(dir);
        }
    }
    Ok(found)
}

/// One crate's source files, relative to it, with `/` as the separator on every system.
fn source_names(crate_dir: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    let mut pending = ["Cargo.toml", "build.rs", "src"].map(String::from).to_vec();
    while let Some(name) = pending.pop() {
        let path = crate_dir.join(&name);
        if path.is_file() {
            names.push(name);
        } else if path.is_dir() {
            for entry in fs::read_dir(&path).map_err(naming(&path))? {
                let child = entry.map_err(naming(&path))?.file_name();
                let child = child.to_string_lossy();
                if !child.starts_with(['.', '#']) && !child.ends_with('~') {
                    pending.push(format!("{name}/{child}"));
                }
            }
        }
    }
    names.sort();
    Ok(names)
}

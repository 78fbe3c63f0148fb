//! Finds the path dependencies of a crate from its manifest.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::toml_scan::{Entry, scan};

/// The build-dependency by which a kernel crate compiles itself. It is no input to the PTX.
pub(crate) const THIS_PACKAGE: &str = env!("CARGO_PKG_NAME");

/// The folders of the normal and build dependencies that `crate_dir` names by path, whether
/// directly or through its workspace.
pub(super) fn path_dependencies(crate_dir: &Path) -> io::Result<Vec<PathBuf>> {
    let manifest = read_manifest(crate_dir)?;
    let mut dirs = Vec::new();
    for entry in &manifest {
        let key = entry.key();
        let (["target", _, dependency @ ..] | dependency) = key.as_slice();
        let &["dependencies" | "build-dependencies", name, field] = dependency else {
            continue;
        };
        match field {
            _ if name == THIS_PACKAGE => {}
            "path" => dirs.push(crate_dir.join(&entry.value)),
            "workspace" => dirs.extend(inherited_path(crate_dir, &manifest, name)?),
            _ => {}
        }
    }
    Ok(dirs)
}

fn inherited_path(crate_dir: &Path, manifest: &[Entry], name: &str) -> io::Result<Option<PathBuf>> {
    let search_from = crate_dir.join(value_of(manifest, &["package", "workspace"]).unwrap_or(""));
    for dir in search_from.ancestors().filter(|dir| dir.join("Cargo.toml").is_file()) {
        let root = read_manifest(dir)?;
        if root.iter().any(|entry| entry.key().starts_with(&["workspace"])) {
            let path = value_of(&root, &["workspace", "dependencies", name, "path"]);
            return Ok(path.map(|path| dir.join(path)));
        }
    }
    Ok(None)
}

fn value_of<'a>(manifest: &'a [Entry], key: &[&str]) -> Option<&'a str> {
    manifest.iter().find(|entry| entry.key() == key).map(|entry| entry.value.as_str())
}

fn read_manifest(dir: &Path) -> io::Result<Vec<Entry>> {
    let path = dir.join("Cargo.toml");
    let text = fs::read_to_string(&path).map_err(naming(&path))?;
    scan(&text)
        .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "not valid TOML"))
        .map_err(naming(&path))
}

/// Adds the path to an I/O error, which does not carry one.
pub(super) fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

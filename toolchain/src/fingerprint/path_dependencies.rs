//! Finds the path dependencies of a crate from its manifest.

use std::path::{Path, PathBuf};
use std::{fs, io};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// The build-dependency by which a kernel crate compiles itself. It is no input to the PTX.
pub(crate) const THIS_PACKAGE: &str = env!("CARGO_PKG_NAME");

/// The folders of the normal and build dependencies that `crate_dir` names by path, whether
/// directly or through its workspace.
pub(super) fn path_dependencies(crate_dir: &Path) -> io::Result<Vec<PathBuf>> {
    with_manifest(crate_dir, |manifest| {
        let targets = entries(manifest, "target").map(|(_, target)| target);
        let dependencies = [manifest].into_iter().chain(targets).flat_map(|table| {
            entries(table, "dependencies").chain(entries(table, "build-dependencies"))
        });
        let mut dirs = Vec::new();
        for (name, dependency) in dependencies.filter(|(name, _)| *name != THIS_PACKAGE) {
            if let Some(path) = dependency.get("path") {
                dirs.extend(text(Some(path)).map(|own| (path.span().start, crate_dir.join(own))));
            } else if let Some(flag) = dependency.get("workspace") {
                let inherited = inherited_path(crate_dir, manifest, name)?;
                dirs.extend(inherited.map(|dir| (flag.span().start, dir)));
            }
        }
        // Stored fingerprints take them in the order of the file.
        dirs.sort();
        Ok(dirs.into_iter().map(|(_, dir)| dir).collect())
    })
}

fn inherited_path(
    crate_dir: &Path,
    manifest: &DeValue<'_>,
    name: &str,
) -> io::Result<Option<PathBuf>> {
    let search_from = crate_dir.join(text(at(manifest, &["package", "workspace"])).unwrap_or(""));
    for dir in search_from.ancestors().filter(|dir| dir.join("Cargo.toml").is_file()) {
        let in_workspace = with_manifest(dir, |root| {
            let path = text(at(root, &["workspace", "dependencies", name, "path"]));
            Ok(root.get("workspace").map(|_| path.map(|path| dir.join(path))))
        })?;
        if let Some(path) = in_workspace {
            return Ok(path);
        }
    }
    Ok(None)
}

/// The entries of the table under `key`, if there is one.
fn entries<'a, 't>(
    table: &'a DeValue<'t>,
    key: &str,
) -> impl Iterator<Item = (&'a str, &'a DeValue<'t>)> {
    let inner = table.get(key).and_then(|inner| inner.get_ref().as_table());
    inner.into_iter().flatten().map(|(name, value)| (name.get_ref().as_ref(), value.get_ref()))
}

fn at<'a, 't>(table: &'a DeValue<'t>, keys: &[&str]) -> Option<&'a Spanned<DeValue<'t>>> {
    keys[1..].iter().try_fold(table.get(keys[0])?, |inner, &key| inner.get_ref().get(key))
}

fn text<'a>(value: Option<&'a Spanned<DeValue<'_>>>) -> Option<&'a str> {
    value?.get_ref().as_str()
}

fn with_manifest<T>(dir: &Path, read: impl FnOnce(&DeValue<'_>) -> io::Result<T>) -> io::Result<T> {
    let path = dir.join("Cargo.toml");
    let text = fs::read_to_string(&path).map_err(naming(&path))?;
    let manifest = DeTable::parse(&text).map_err(|error| {
        naming(&path)(io::Error::new(
            io::ErrorKind::InvalidData,
            format!("not valid TOML: {error}"),
        ))
    })?;
    read(&DeValue::Table(manifest.into_inner()))
}

/// Adds the path to an I/O error, which does not carry one.
pub(super) fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

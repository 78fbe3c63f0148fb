//! The ways in which a path names arrays: `scan.h5:entry/frames` for a member, and `day*.nc` for many files.
//!
//! A file whose own name has a colon or a wildcard always comes first.

use crate::{Error, Result};
use std::path::{Path, PathBuf};

/// Returns each way to split `name` at a colon into a path and a member, with the longest path first.
fn splits(name: &Path) -> impl Iterator<Item = (&Path, &str)> {
    let text: &str = name.to_str().filter(|_| !name.exists()).unwrap_or_default();
    text.rmatch_indices(':').map(|(at, _)| (Path::new(&text[..at]), &text[at + 1..]))
}

/// Splits `name` into a path and a member, if `is_container` holds for what comes before a colon.
pub(super) fn split_member(name: &Path, is_container: fn(&Path) -> bool) -> (&Path, Option<&str>) {
    let found: Option<(&Path, &str)> = splits(name).find(|(path, _)| is_container(path));
    found.map_or((name, None), |(path, member)| (path, Some(member)))
}

/// Returns the files that an input's `name` stands for, and the member that it names in each. The files of a
/// pattern are in the order of their names, in which numbers count by their values: `day2` precedes `day10`.
pub(crate) fn expand(name: &Path) -> Result<(Vec<PathBuf>, Option<&str>)> {
    let (path, member): (&Path, Option<&str>) = split_member(name, Path::exists);
    if path.exists() || !is_pattern(name) {
        return Ok((vec![path.to_owned()], member));
    }
    // As in a shell, a wildcard leaves out hidden files, such as those that macOS adds to describe others.
    let options: glob::MatchOptions =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    for (pattern, member) in
        splits(name).map(|(path, member)| (path, Some(member))).chain([(name, None)])
    {
        let Ok(paths) = glob::glob_with(&pattern.to_string_lossy(), options) else { continue };
        let unlisted =
            |error: glob::GlobError| Error::reading(&error.path().to_owned(), error.into());
        let mut paths: Vec<PathBuf> = paths.collect::<Result<_, _>>().map_err(unlisted)?;
        paths.sort_by(|a, b| natord::compare(&a.to_string_lossy(), &b.to_string_lossy()));
        if !paths.is_empty() {
            return Ok((paths, member));
        }
    }
    let problem: String = "no file matches it; check the pattern and the directory".into();
    Err(Error::File { path: name.to_owned(), kind: std::io::ErrorKind::NotFound, problem })
}

fn is_pattern(name: &Path) -> bool {
    name.to_str().is_some_and(|text: &str| text.contains(['*', '?', '[']))
}

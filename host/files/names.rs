//! The ways in which a path names arrays: `scan.h5:entry/frames` for a member, and `day*.nc` for many files.
//!
//! A file whose own name has a colon or a wildcard always comes first.

use crate::{Error, Result};
use std::path::{Display, Path, PathBuf};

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
        // A folder that exists is no pattern, whatever its name has in it.
        let folder: &Path =
            pattern.ancestors().find(|above: &&Path| above.exists()).unwrap_or(Path::new(""));
        let escaped: PathBuf = glob::Pattern::escape(&folder.to_string_lossy()).into();
        let pattern: PathBuf = escaped.join(pattern.strip_prefix(folder).unwrap_or(pattern));
        let Ok(paths) = glob::glob_with(&pattern.to_string_lossy(), options) else { continue };
        let unlisted = |error: glob::GlobError| Error::reading(name, error.into());
        let mut paths: Vec<PathBuf> = paths.collect::<Result<_, _>>().map_err(unlisted)?;
        paths.sort_by_cached_key(|path: &PathBuf| sort_key(path, false));
        if let Some([a, b]) =
            paths.windows(2).find(|pair| sort_key(&pair[0], true) > sort_key(&pair[1], true))
        {
            let (a, b): (Display<'_>, Display<'_>) = (a.display(), b.display());
            let cure: &str =
                "list the files in their order, for `--join` or `ArrayFile::concatenate`";
            let problem: String =
                format!("the order of {a} and {b} depends on whether their numbers have fractions");
            return Err(Error::file(name, format!("{problem}; {cure}")));
        }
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

/// Returns a key that puts numbers in the order of their values. With `has_fractions`, digits after a number and
/// a dot are a fraction, so that `0.25` precedes `0.5`. Without, `2024.5` precedes `2024.12`.
fn sort_key(path: &Path, has_fractions: bool) -> Vec<(usize, Vec<u8>)> {
    let is_alike = |a: &u8, b: &u8| a.is_ascii_digit() == b.is_ascii_digit();
    let runs: Vec<&[u8]> = path.as_os_str().as_encoded_bytes().chunk_by(is_alike).collect();
    let key = |(k, run): (usize, &&[u8])| {
        let is_fraction: bool = has_fractions && k > 1 && runs[k - 1] == b".";
        if !run[0].is_ascii_digit() || is_fraction {
            return (0, run.to_vec());
        }
        let digits: Vec<u8> = run.iter().copied().skip_while(|&digit: &u8| digit == b'0').collect();
        (digits.len(), digits)
    };
    runs.iter().enumerate().map(key).collect()
}

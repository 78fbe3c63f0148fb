//! The JSON files that describe an array or a group.

use super::location::Location;
use crate::files::dtype::{Dtype, unsupported};
use crate::files::npy::descr;
use crate::{Error, Result};
use regex::bytes::{Captures, Regex};
use serde_json::Value;
use std::borrow::Cow;
use std::io;
use std::path::Path;
use std::sync::LazyLock;

const MOST_BYTES: usize = 16 << 20;

/// The metadata file of version 3, and then those of version 2: an array's, the attributes', and a group's.
const FILE_NAMES: [&str; 4] = ["zarr.json", ".zarray", ".zattrs", ".zgroup"];

/// The prefix of a string that stands for a number in the result of
/// [`Metadata::attributes_verbatim`].
const NUMBER_MARK: &str = r"\u0000number ";

/// The text of each file in `FILE_NAMES`, or `None` where the folder lacks that file.
#[derive(PartialEq)]
pub(super) struct Metadata([Option<Vec<u8>>; 4]);

/// A node of a Zarr hierarchy.
pub(super) enum ZarrNode {
    /// An array, with its metadata.
    Array(Value),
    Group(Version),
}

/// The versions of the format.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    Two,
    Three,
}

pub(super) fn damaged(path: &Path, how: impl std::fmt::Display) -> Error {
    Error::file(
        path,
        format!(
            "its Zarr metadata cannot be used: {how}; save it with the defaults of zarr-python"
        ),
    )
}

/// Returns the array or group at `location`, or `None` if it is neither.
pub(super) fn node_at(location: &Location) -> Result<Option<ZarrNode>> {
    Metadata::read(location)?.node(&location.path)
}

fn read_text(location: &Location, name: &str) -> Result<Option<Vec<u8>>> {
    location.read(name, MOST_BYTES).map_err(|error: io::Error| match error.kind() {
        io::ErrorKind::FileTooLarge => damaged(&location.path, "they have over 16 MiB"),
        _ => Error::reading(&location.path.join(name), error),
    })
}

/// Reads one metadata file for copying, as [`Metadata::attributes_verbatim`] reads attributes.
pub(super) fn read_verbatim(location: &Location, name: &str) -> Result<Option<Value>> {
    read_text(location, name)?
        .map(|text| parse(&with_numbers_marked(&text), &location.path))
        .transpose()
}

impl Metadata {
    pub fn read(location: &Location) -> Result<Self> {
        let mut texts: [Option<Vec<u8>>; 4] = Default::default();
        for (text, name) in texts.iter_mut().zip(FILE_NAMES) {
            *text = read_text(location, name)?;
        }
        Ok(Self(texts))
    }

    pub fn node(&self, name: &Path) -> Result<Option<ZarrNode>> {
        let ([Some(text), ..] | [None, Some(text), ..]) = &self.0 else {
            return Ok(self.0[3].as_ref().map(|_| ZarrNode::Group(Version::Two)));
        };
        let metadata: Value = parse(&with_words_quoted(text), name)?;
        Ok(Some(if metadata["node_type"] == "group" {
            ZarrNode::Group(Version::Three)
        } else {
            ZarrNode::Array(metadata)
        }))
    }

    /// Returns the attributes for interpreting. NaN and the infinities become strings, and rare
    /// characters may be lost.
    pub fn attributes(&self, name: &Path) -> Result<Value> {
        self.attributes_by(|text: &[u8]| without_surrogates(&with_words_quoted(text)).into(), name)
    }

    /// Returns the attributes for copying. Every number becomes a marked string, which [`to_text`]
    /// writes back digit for digit.
    pub fn attributes_verbatim(&self, name: &Path) -> Result<Value> {
        self.attributes_by(with_numbers_marked, name)
    }

    fn attributes_by(&self, as_json: fn(&[u8]) -> Cow<'_, [u8]>, name: &Path) -> Result<Value> {
        match &self.0 {
            [Some(text), ..] => Ok(parse(&as_json(text), name)?["attributes"].clone()),
            [None, _, Some(text), _] => parse(&as_json(text), name),
            _ => Ok(Value::Null),
        }
    }
}

fn parse(json: &[u8], name: &Path) -> Result<Value> {
    serde_json::from_slice(json).map_err(|how: serde_json::Error| damaged(name, how))
}

/// Puts quotes around NaN and the infinities. Python writes them as bare words, which JSON does not
/// have.
fn with_words_quoted(text: &[u8]) -> Cow<'_, [u8]> {
    static STRING_OR_WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)"((?:[^"\\]|\\.)*)"|(NaN|-?Infinity)"#).expect("the pattern is valid")
    });
    STRING_OR_WORD.replace_all(text, &b"\"${1}${2}\""[..])
}

/// Replaces escaped surrogates. Python writes half of a surrogate pair for a byte of a file's name
/// that is not UTF-8, and the JSON parser refuses that.
fn without_surrogates(text: &[u8]) -> Vec<u8> {
    static SURROGATE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)\\u[dD][89a-fA-F]").expect("the pattern is valid"));
    SURROGATE.replace_all(text, &br"\u00"[..]).into_owned()
}

fn with_numbers_marked(text: &[u8]) -> Cow<'_, [u8]> {
    static STRING_OR_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)"(?:[^"\\]|\\.)*"|(NaN|-?Infinity|-?[0-9][-+.0-9eE]*)"#)
            .expect("the pattern is valid")
    });
    STRING_OR_NUMBER.replace_all(text, |found: &Captures<'_>| match found.get(1) {
        Some(number) => [b"\"", NUMBER_MARK.as_bytes(), number.as_bytes(), b"\""].concat(),
        None => found[0].to_vec(),
    })
}

/// Returns the text of a metadata file, in which marked strings are numbers again.
pub(super) fn to_text(metadata: &Value) -> Vec<u8> {
    static MARKED: LazyLock<Regex> = LazyLock::new(|| {
        let pattern: String = format!(r#"(?-u)"{}([^"]*)""#, regex::escape(NUMBER_MARK));
        Regex::new(&pattern).expect("the pattern is valid")
    });
    MARKED.replace_all(format!("{metadata:#}").as_bytes(), &b"${1}"[..]).into_owned()
}

/// Reads the element type from the JSON itself, and not through `zarrs`, so that an unsupported
/// type is refused by its name.
pub(super) fn dtype_in(metadata: &Value) -> Result<Dtype, String> {
    let named: &Value = &metadata["data_type"];
    match (named.as_str().or(named["name"].as_str()), &metadata["dtype"]) {
        (Some(name), _) if name.contains("utf") || name.contains("bytes") => {
            Err(unsupported(&format!("string ({name:.30})")))
        }
        (Some(name), _) => name.parse().map_err(|_| unsupported(&format!("{name:.30}"))),
        (_, Value::String(code)) if !code.contains('V') => {
            descr::parse(code).map(|(dtype, _)| dtype)
        }
        _ => Err(unsupported("structured")),
    }
}

/// Reads a JSON list of lengths or of axes.
pub(super) fn counts_in(list: &Value) -> Option<Vec<usize>> {
    list.as_array()?.iter().map(|count: &Value| usize::try_from(count.as_u64()?).ok()).collect()
}

//! Opens a Zarr array, or finds those in a group.

use super::Array;
use super::cache::Cache;
use super::grid::Grid;
use super::read::Reader;
use crate::files::dtype::{Dtype, unsupported};
use crate::files::npy::descr;
use crate::files::open::Opened;
use crate::{Error, Result};
use regex::bytes::Regex;
use same_file::Handle;
use serde_json::Value;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock};
use zarrs::array::{ArrayMetadata, ArrayShardedExt};
use zarrs::filesystem::FilesystemStore;

/// The most bytes of a metadata file, of a decoded chunk, and of a shard's index.
const MOST_METADATA: u64 = 16 << 20;
const MOST_CHUNK: usize = 1 << 31;
const MOST_INDEX: usize = 1 << 28;
/// The most levels of groups, and the most groups and arrays in all.
const MOST_DEPTH: usize = 16;
const MOST_NODES: usize = 100_000;

pub(in crate::files) struct Folder(pub PathBuf);

pub(super) enum Node {
    /// It comes with its metadata.
    Array(Value),
    Group,
}

fn damaged(path: &Path, how: impl std::fmt::Display) -> Error {
    Error::file(
        path,
        format!(
            "its Zarr metadata cannot be used: {how}; save it with the defaults of zarr-python"
        ),
    )
}

/// What a folder is, if it is Zarr's.
pub(super) fn node_at(folder: &Path) -> Result<Option<Node>> {
    let Some(path) =
        ["zarr.json", ".zarray"].map(|own| folder.join(own)).into_iter().find(|own| own.is_file())
    else {
        return Ok(folder.join(".zgroup").is_file().then_some(Node::Group));
    };
    if path.metadata().is_ok_and(|own| own.len() > MOST_METADATA) {
        return Err(damaged(folder, "they have over 16 MiB"));
    }
    let text = std::fs::read(&path).map_err(|error| Error::reading(&path, error))?;
    let metadata: Value =
        serde_json::from_slice(&as_json(&text)).map_err(|how| damaged(folder, how))?;
    Ok(Some(if metadata["node_type"] == "group" { Node::Group } else { Node::Array(metadata) }))
}

/// Python writes NaN and the infinities as bare words, which JSON does not have. This quotes them.
fn as_json(text: &[u8]) -> std::borrow::Cow<'_, [u8]> {
    static STRING_OR_WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)"((?:[^"\\]|\\.)*)"|(NaN|-?Infinity)"#).expect("the pattern is valid")
    });
    STRING_OR_WORD.replace_all(text, &b"\"${1}${2}\""[..])
}

/// It is read from the metadata themselves, so that any other type is refused by its name.
fn dtype_in(metadata: &Value) -> Result<Dtype, String> {
    let named = &metadata["data_type"];
    match (named.as_str().or(named["name"].as_str()), &metadata["dtype"]) {
        (Some(name), _) if name.contains("utf") || name.contains("bytes") => {
            Err(unsupported(&format!("string ({name:.30})")))
        }
        (Some(name), _) => name.parse().map_err(|_| unsupported(&format!("{name:.30}"))),
        (_, Value::String(code)) if !code.contains('V') => descr::parse(code).map(|own| own.0),
        _ => Err(unsupported("structured")),
    }
}

impl Folder {
    /// The paths of a group's arrays, or `None` if it is an array itself.
    pub fn members(&self) -> Result<Option<Vec<String>>> {
        if !matches!(node_at(&self.0)?, Some(Node::Group)) {
            return Ok(None);
        }
        let (mut groups, mut arrays, mut seen) = (vec![String::new()], Vec::new(), 0);
        while let Some(group) = groups.pop() {
            let failed = |error| Error::reading(&self.0, error);
            for entry in self.0.join(&group).read_dir().map_err(failed)? {
                let entry = entry.map_err(failed)?;
                let member = format!("{group}{}", entry.file_name().to_string_lossy());
                match node_at(&entry.path()) {
                    Ok(None) => {}
                    Ok(Some(Node::Group)) => groups.push(member + "/"),
                    // A damaged array should not hide the others. Opening it tells what is wrong.
                    Ok(Some(Node::Array(_))) | Err(_) => arrays.push(member),
                }
                seen += 1;
                if seen > MOST_NODES || group.matches('/').count() > MOST_DEPTH {
                    let problem = "its groups have over 100,000 members or 16 levels; name an array's own directory";
                    return Err(Error::file(&self.0, problem));
                }
            }
        }
        arrays.sort();
        Ok(Some(arrays))
    }

    /// Whether a group has an array of that name. It takes no search through all others.
    pub fn has(&self, member: &str) -> bool {
        let is_inside =
            Path::new(member).components().all(|own| matches!(own, Component::Normal(_)));
        is_inside
            && !member.is_empty()
            && matches!(node_at(&self.0.join(member)), Ok(Some(Node::Array(_))))
    }

    pub fn open_member(&self, member: &str, name: PathBuf) -> Result<Opened> {
        let reader = Arc::new(Reader::open(&self.0.join(member), name.clone())?);
        let operand = reader.grid.operand(reader.clone());
        Ok(Opened { name, dtype: reader.dtype, operand, is_column_major: false, ignored: 0 })
    }
}

pub(super) fn storage(folder: &Path, name: &Path) -> Result<Arc<FilesystemStore>> {
    FilesystemStore::new(folder).map(Arc::new).map_err(|how| Error::file(name, how))
}

impl Reader {
    pub(super) fn open(folder: &Path, name: PathBuf) -> Result<Self> {
        // The working directory may change while the array is in use.
        let folder = std::path::absolute(folder).map_err(|error| Error::reading(&name, error))?;
        let handle = Handle::from_path(&folder).map_err(|error| Error::reading(&name, error))?;
        let Some(Node::Array(metadata)) = node_at(&folder)? else {
            return Err(damaged(&name, "they describe no array"));
        };
        let dtype = dtype_in(&metadata).map_err(|problem| Error::file(&name, problem))?;
        if metadata["chunk_grid"]["name"].as_str().is_some_and(|kind| kind != "regular") {
            return Err(damaged(&name, "its chunks differ in shape"));
        }
        let metadata = serde_json::from_value(metadata).map_err(|how| damaged(&name, how))?;
        if matches!(&metadata, ArrayMetadata::V3(own) if own.additional_fields.values().any(|field| field.must_understand()))
        {
            return Err(damaged(&name, "they need an extension"));
        }
        let array = Array::new_with_metadata(storage(&folder, &name)?, "/", metadata);
        let array = array.map_err(|how| damaged(&name, how))?;
        let outer = array.chunk_shape(&vec![0; array.dimensionality()]);
        let outer = outer.map_err(|how| damaged(&name, how))?;
        let inner = array.effective_subchunk_shape().filter(|_| array.is_exclusively_sharded());
        let [outer, chunk]: [Vec<usize>; 2] = [&outer, inner.as_ref().unwrap_or(&outer)]
            .map(|shape| shape.iter().map(|len| len.get() as usize).collect());

        let bytes = chunk.iter().fold(dtype.size(), |bytes, &len| bytes.saturating_mul(len));
        let in_shard = outer.iter().zip(&chunk).map(|(outer, &inner)| outer.div_ceil(inner));
        let index_bytes = in_shard.fold(16, usize::saturating_mul);
        if bytes > MOST_CHUNK || index_bytes > MOST_INDEX {
            return Err(damaged(&name, "a chunk has over 2 GiB, or a shard over 2^24 chunks"));
        }
        let shape: Vec<usize> = array.shape().iter().map(|&len| len as usize).collect();
        let grid =
            Grid::new(&shape, chunk, dtype.size()).filter(|grid| grid.chunk.len() == shape.len());
        let grid = grid.ok_or_else(|| too_large(&name, &shape))?;
        let shards = inner.map(|_| (outer, Cache::new(index_bytes)));
        Ok(Self {
            array,
            folder: (folder, handle),
            name,
            dtype,
            grid,
            decoded: Cache::new(bytes),
            shards,
        })
    }
}

pub(super) fn too_large(name: &Path, shape: &[usize]) -> Error {
    let limit = "its bytes, doubled for each axis, must be under 2^63";
    Error::file(
        name,
        format!("the shape {shape:?} is too large: {limit}; use fewer or shorter axes"),
    )
}

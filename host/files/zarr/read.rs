//! Opens a Zarr array, or finds those in a group.

use super::attributes::{dimension_names, packing_in};
use super::chunks::Chunks;
use super::location::Location;
use super::metadata::{Metadata, ZarrNode, damaged, node_at};
use super::watch::Watch;
use crate::files::chunked::{ChunkDecoder, ChunkGrid, ChunkReader};
use crate::files::dtype::Dtype;
use crate::files::opened::{Description, Opened};
use crate::files::packing::CfEncoding;
use crate::{Error, Result};
use serde_json::Value;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::Instant;

/// The limits on a search through a group: the levels of groups, and the groups and arrays in all.
const MOST_DEPTH: usize = 16;
const MOST_NODES: usize = 100_000;

impl Location {
    /// Returns the paths of a group's arrays, or `None` if this is itself an array.
    pub fn members(&self) -> Result<Option<Vec<String>>> {
        if !matches!(node_at(self)?, Some(ZarrNode::Group(_))) {
            return Ok(None);
        }
        let (mut groups, mut arrays): (Vec<String>, Vec<String>) =
            (vec![String::new()], Vec::new());
        let mut seen: usize = 0;
        while let Some(group) = groups.pop() {
            for name in
                self.join(&group).children().map_err(|error| Error::reading(&self.path, error))?
            {
                let member: String = format!("{group}{name}");
                match node_at(&self.join(&member)) {
                    Ok(None) => {}
                    Ok(Some(ZarrNode::Group(_))) => groups.push(member + "/"),
                    // A damaged array should not hide the others. Opening it tells what is wrong.
                    Ok(Some(ZarrNode::Array(_))) | Err(_) => arrays.push(member),
                }
                seen += 1;
                if seen > MOST_NODES || group.matches('/').count() > MOST_DEPTH {
                    let problem = "its groups have over 100,000 members or 16 levels; name an array's own directory";
                    return Err(Error::file(&self.path, problem));
                }
            }
        }
        arrays.sort();
        Ok(Some(arrays))
    }

    /// Returns whether the group has the array `member`, without listing all other members.
    pub fn has(&self, member: &str) -> bool {
        let mut components = Path::new(member.trim_start_matches('/')).components().peekable();
        components.peek().is_some()
            && components.all(|component| matches!(component, Component::Normal(_)))
            && matches!(node_at(&self.join(member)), Ok(Some(ZarrNode::Array(_))))
    }
}

/// Opens the array at `location`, which messages call `name`.
pub(in crate::files) fn open(location: Location, name: PathBuf) -> Result<Opened> {
    let watch: Watch = Watch::new(&location, &name)?;
    let files: &Metadata = &watch.metadata;
    let Some(ZarrNode::Array(metadata)) = files.node(&name)? else {
        return Err(damaged(&name, "they describe no array"));
    };
    let chunks: Chunks = Chunks::new(location, &metadata, &name)?;
    let (dtype, attributes): (Dtype, Result<Value>) = (chunks.dtype, files.attributes(&name));
    let packing: Result<Option<CfEncoding>, String> = match &attributes {
        Ok(attributes) => packing_in(&metadata, attributes, dtype),
        Err(_) => Err("its attributes are not valid JSON".into()),
    };
    let attributes: Value = attributes.unwrap_or_default();
    let description: Description = Description {
        dimensions: dimension_names(&metadata, &attributes),
        chunks: Some(chunks.grid.chunk.clone()),
        codecs: chunks.codec_names(),
        units: attributes["units"].as_str().map(String::from),
        ..Description::default()
    };
    let operand = ChunkReader::operand(WatchedChunks { chunks, watch });
    Ok(Opened { name, dtype, operand, packing, description })
}

struct WatchedChunks {
    chunks: Chunks,
    watch: Watch,
}

impl ChunkDecoder for WatchedChunks {
    fn grid(&self) -> &ChunkGrid {
        &self.chunks.grid
    }

    fn decode(&self, chunk: &[usize]) -> io::Result<Option<Vec<u8>>> {
        self.watch.note_use(&self.chunks, chunk)?;
        self.chunks.decode(chunk)
    }

    fn check_unchanged(&self, since: Instant) -> Result<()> {
        self.watch.check(&self.chunks, since)
    }
}

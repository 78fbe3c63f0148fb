//! Opens an HDF5 file, lists its datasets, and makes an array of one.

use super::chunks::{Hdf5Chunks, is_allocated};
use super::dimensions::{NON_COORDINATE_PREFIX, UnlimitedLengths, axes_of, is_bare_dimension};
use super::filters::Filters;
use super::types::{attribute_of, element_type};
use crate::files::changes::{WatchedFile, WatchedStore};
use crate::files::chunked::{ChunkGrid, ChunkReader, row_major_chunk, zeroed};
use crate::files::dtype::Dtype;
use crate::files::flat::FlatStore;
use crate::files::npy::Header;
use crate::files::opened::{Description, Opened};
use crate::files::packing::{Attribute, CfAttributes, CfEncoding};
use crate::files::position::Positioned;
use crate::job::Operand;
use crate::sync::lock;
use crate::{Error, Result};
use hdf5_reader::error::Error as ParseError;
use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::dataspace::DataspaceType;
use hdf5_reader::messages::layout::DataLayout;
use hdf5_reader::{Dataset, ExternalLinkResolver, Hdf5File, OpenOptions, RangeRequestStorage};
use rustc_hash::FxHashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

/// The most groups and datasets that are listed.
const MOST_NODES: usize = 100_000;
/// The most bytes of any one of the file's structures. A damaged length must not make us read a whole file.
const MOST_STRUCTURE: usize = 256 << 20;
/// A dataset that was never written is read in chunks of up to this many elements, all of them missing.
const UNWRITTEN_CHUNK: usize = 1 << 18;

pub(in crate::files) struct Hdf5 {
    path: PathBuf,
    file: WatchedFile,
    parsed: Hdf5File,
    links: Arc<LinksToFiles>,
    lengths: UnlimitedLengths,
}

/// Follows no link to another file, but remembers the last one, so that a message can name it.
#[derive(Default)]
struct LinksToFiles(Mutex<Option<String>>);

impl ExternalLinkResolver for LinksToFiles {
    fn resolve_external_link(&self, file: &str) -> Result<Option<Hdf5File>, ParseError> {
        *lock(&self.0) = Some(file.into());
        Ok(None)
    }
}

fn damaged(path: &Path, how: impl std::fmt::Display) -> Error {
    Error::file(path, format!("it is a damaged HDF5 file: {how}; save or copy it again"))
}

/// Returns the error that a chain of contexts ends in.
fn cause_of(error: &ParseError) -> &ParseError {
    if let ParseError::Context { source, .. } = error { cause_of(source) } else { error }
}

fn unparsed(path: &Path, error: ParseError) -> Error {
    match cause_of(&error) {
        ParseError::UnsupportedLayoutClass(3) => Error::file(
            path,
            format!(
                "it has a virtual dataset ({error}); name the files that hold the elements, by a pattern"
            ),
        ),
        ParseError::UnsupportedEncoding(_) | ParseError::UnsupportedDatatypeClass(_) => {
            Error::file(
                path,
                format!(
                    "it uses a part of HDF5 that is not supported ({error}); copy the array to a new file with h5py"
                ),
            )
        }
        _ => damaged(path, error),
    }
}

impl Hdf5 {
    pub fn open(path: &Path, file: WatchedFile) -> Result<Self> {
        let shared: Arc<File> = Arc::clone(&file.file);
        let read = move |offset: u64, len: usize| {
            if len > MOST_STRUCTURE {
                return Err(ParseError::ResourceLimit("a structure has over 256 MiB".into()));
            }
            let mut bytes: Vec<u8> = zeroed(len)?;
            Ok(shared.read_bytes(offset, &mut bytes).map(|()| bytes)?)
        };
        let links: Arc<LinksToFiles> = Arc::default();
        let options: OpenOptions =
            OpenOptions::default().with_external_link_resolver(links.clone());
        let parsed: Hdf5File = Hdf5File::from_storage_with_options(
            Arc::new(RangeRequestStorage::new(file.len(), read)),
            options,
        )
        .map_err(|error: ParseError| unparsed(path, error))?;
        if parsed.superblock().eof_address > file.len() {
            return Err(damaged(path, "it is shorter than it says"));
        }
        Ok(Self {
            path: path.to_owned(),
            file,
            parsed,
            links,
            lengths: UnlimitedLengths::default(),
        })
    }

    /// Returns the paths of the datasets. Links to other files are left out.
    pub fn members(&self) -> Result<Vec<String>> {
        let failed = |error: ParseError| unparsed(&self.path, error);
        let mut waiting: Vec<(String, Group)> =
            vec![(String::new(), self.parsed.root_group().map_err(failed)?)];
        let (mut members, mut seen): (Vec<String>, FxHashSet<u64>) = Default::default();
        // Links may lead in a circle, so each group is listed under the first path that is found for it.
        while let Some((path, group)) = waiting.pop() {
            if !seen.insert(group.address()) {
                continue;
            }
            let (groups, mut datasets): (Vec<String>, Vec<String>) = match group.member_names() {
                // A group that cannot be listed should not hide the others. It is listed with its `/` and no
                // name after that, and opening that member tells what is wrong.
                Err(_) if !path.is_empty() => (Vec::new(), vec![String::new()]),
                names => names.map_err(failed)?,
            };
            if seen.len() + waiting.len() + members.len() + groups.len() + datasets.len()
                > MOST_NODES
            {
                return Err(Error::file(
                    &self.path,
                    "its groups have over 100,000 members; name a dataset",
                ));
            }
            datasets.retain(|name: &String| {
                !group.dataset(name).is_ok_and(|found| is_bare_dimension(&found))
            });
            let shown = |name: &String| {
                format!("{path}{}", name.strip_prefix(NON_COORDINATE_PREFIX).unwrap_or(name))
            };
            members.extend(datasets.iter().map(shown));
            for name in groups {
                waiting.push((format!("{path}{name}/"), group.group(&name).map_err(failed)?));
            }
        }
        members.sort();
        Ok(members)
    }

    /// Returns the dataset at the path `member`, and the groups from the root to it.
    fn find(&self, member: &str) -> Result<Option<(Dataset, Vec<Group>)>> {
        let (path, name): (&str, &str) = member.rsplit_once('/').unwrap_or(("", member));
        let find = || {
            let mut groups: Vec<Group> = vec![self.parsed.root_group()?];
            for name in path.split('/').filter(|name: &&str| !name.is_empty()) {
                groups.push(groups[groups.len() - 1].group(name)?);
            }
            let group: &Group = &groups[groups.len() - 1];
            if name.is_empty() {
                return group.member_names().map(|_| None);
            }
            let renamed: Result<Dataset, ParseError> =
                group.dataset(&format!("{NON_COORDINATE_PREFIX}{name}"));
            let dataset: Dataset = renamed.or_else(|_| group.dataset(name))?;
            Ok((!is_bare_dimension(&dataset)).then_some((dataset, groups)))
        };
        find().or_else(|error: ParseError| match cause_of(&error) {
            ParseError::GroupNotFound(_) | ParseError::DatasetNotFound(_) => match lock(&self.links.0).take() {
                None => Ok(None),
                Some(other) => {
                    let problem: String = format!("it has no array {member:?} of its own, and links to other files are not followed");
                    Err(Error::file(&self.path, format!("{problem}; name a file such as {other:?} itself")))
                }
            },
            _ => Err(unparsed(&self.path, error)),
        })
    }

    pub fn has(&self, member: &str) -> Result<bool> {
        Ok(self.find(member)?.is_some())
    }

    pub fn open_member(&self, member: &str, name: PathBuf) -> Result<Opened> {
        let (dataset, groups) =
            self.find(member)?.ok_or_else(|| damaged(&name, "a link leads nowhere"))?;
        let refused = |problem: String| Error::file(&name, problem);
        let (dtype, is_swapped): (Dtype, bool) = element_type(&dataset).map_err(refused)?;
        let (layout, filters): (DataLayout, Filters) = self.storage_of(&dataset, &name)?;
        let (mut dimensions, shape): (Vec<Option<String>>, Vec<usize>) =
            axes_of(&dataset, &groups, &self.parsed, &self.lengths)
                .map_err(|error| unparsed(&name, error))?
                .into_iter()
                .unzip();
        if dimensions.iter().all(Option::is_none) {
            dimensions.clear();
        }
        let chunks: Option<Vec<usize>> =
            dataset.chunks().map(|lens| lens.iter().map(|&len| len as usize).collect());
        let attribute = |name: &str| attribute_of(&dataset, name);
        let description: Description = Description {
            dimensions,
            chunks: chunks.clone(),
            codecs: filters.names(),
            units: attribute("units").and_then(Attribute::into_text),
            ..Description::default()
        };
        let packing =
            CfAttributes::from_typed(attribute).and_then(|found| CfEncoding::new(dtype, found));

        let operand: Operand = match layout {
            DataLayout::Contiguous { address, size } if is_allocated(address, &self.parsed) => {
                let header: Header = Header { dtype, shape, fortran_order: false };
                let start: u64 = address.saturating_add(self.parsed.superblock().base_address);
                let room: u64 = size.min(self.file.len().saturating_sub(start));
                if header.check().is_err() || header.bytes() as u64 > room {
                    return Err(damaged(&name, "it ends before its array does"));
                }
                let file: Arc<File> = Arc::clone(&self.file.file);
                let store: FlatStore =
                    FlatStore { file, path: name.clone(), start, dtype, is_swapped };
                header.operand(Arc::new(WatchedStore { store, file: self.file.clone() }))
            }
            _ => {
                let chunk: Vec<usize> = row_major_chunk(&shape, UNWRITTEN_CHUNK);
                let mut fill: Vec<u8> = (dataset.fill_value().and_then(|fill| fill.value.clone()))
                    .filter(|fill: &Vec<u8>| fill.len() == dtype.size())
                    .unwrap_or_else(|| vec![0; dtype.size()]);
                dtype.make_valid(&mut fill, is_swapped);
                let grid: ChunkGrid =
                    ChunkGrid::new(&name, (&shape, dtype), chunks.unwrap_or(chunk), fill)?;
                let (file, parsed): (WatchedFile, Hdf5File) =
                    (self.file.clone(), self.parsed.clone());
                let index: OnceLock<_> = OnceLock::new();
                ChunkReader::operand(Hdf5Chunks {
                    file,
                    parsed,
                    dataset,
                    layout,
                    grid,
                    filters,
                    dtype,
                    is_swapped,
                    index,
                })
            }
        };
        Ok(Opened { name, dtype, operand, packing, description })
    }

    /// Reads from a dataset's header where its elements are, and which filters they have passed.
    fn storage_of(&self, dataset: &Dataset, name: &Path) -> Result<(DataLayout, Filters)> {
        let header = self
            .parsed
            .get_or_parse_header(dataset.address())
            .map_err(|error| unparsed(name, error))?;
        let (mut layout, mut filters): (Option<&DataLayout>, &[_]) = (None, &[]);
        for message in &header.messages {
            match message {
                HdfMessage::DataLayout(message) => layout = Some(&message.layout),
                HdfMessage::FilterPipeline(message) => filters = &message.filters,
                HdfMessage::ExternalFiles(_) => {
                    return Err(Error::file(
                        name,
                        "its elements are in other files; copy it with `h5repack -l CONTI`",
                    ));
                }
                HdfMessage::Dataspace(space) if space.dataspace_type == DataspaceType::Null => {
                    return Err(Error::file(
                        name,
                        "it has no shape and no elements; name another dataset",
                    ));
                }
                _ => {}
            }
        }
        let filters: Filters =
            Filters::new(filters).map_err(|problem: String| Error::file(name, problem))?;
        Ok((layout.ok_or_else(|| damaged(name, "a dataset has no layout"))?.clone(), filters))
    }
}

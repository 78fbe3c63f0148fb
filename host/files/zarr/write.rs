//! Encodes the chunks of a new Zarr array, in whatever parts a job delivers them.

use super::chunks::Chunks;
use super::group::Place;
use super::location::Location;
use super::metadata::{Version, ZarrNode, damaged, node_at};
use super::new_array::{NewArray, ZSTD_LEVEL};
use super::replacement::{NewFolder, place_of, write_synced};
use super::waiting::{WaitingChunk, WaitingChunks};
use crate::files::chunked::{ChunkGrid, Selection, zeroed};
use crate::files::dtype::Dtype;
use crate::files::flat::FlatStore;
use crate::files::output::destination::Destination;
use crate::files::output::options::SaveOptions;
use crate::files::output::replacement::folder_of;
use crate::files::workers::on_all_cores;
use crate::job::{Operand, Request, Store, backwards, copy_box, zeroed_bytes};
use crate::{Error, Result};
use ndstream_kernels::builtin::movement::Axis;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

pub(in crate::files) struct NewZarr {
    pub writer: Arc<ZarrWriter>,
    folder: NewFolder,
}

/// The store through which a new array is written. A chunk that arrives whole is encoded immediately.
/// Chunks that arrive in parts wait in a nameless file until the end.
pub(in crate::files) struct ZarrWriter {
    /// The chunks that have been encoded into their files.
    written: Chunks,
    version: Version,
    waiting: WaitingChunks,
}

impl NewZarr {
    /// Begins a new array. If several ranks write it, each will take about `rows_per_writer` rows
    /// of the first axis.
    pub fn begin(
        destination: &Destination,
        form: (Dtype, &[usize]),
        options: &SaveOptions,
        rows_per_writer: usize,
    ) -> Result<Self> {
        let (path, place): (&Path, Place) = (&destination.path, place_of(destination)?);
        let array: NewArray = NewArray::new(path, form, options, place.version, rows_per_writer)?;
        let folder: NewFolder = NewFolder::begin(destination, &place, array)?;
        Ok(Self { writer: ZarrWriter::open(&folder.folder(), path)?, folder })
    }

    #[cfg(feature = "mpi")]
    pub fn draft(&self) -> &Path {
        self.folder.draft.path()
    }

    pub fn commit(self) -> Result<()> {
        self.writer.finish()?;
        self.writer.write_missing()?;
        self.folder.commit()
    }
}

impl ZarrWriter {
    /// Opens for writing the array whose metadata are in `folder`.
    pub fn open(folder: &Path, name: &Path) -> Result<Arc<Self>> {
        // On NFS, a nameless file has a name until it is closed, so it is kept out of the draft.
        let file: FlatStore = FlatStore {
            path: name.to_owned(),
            ..FlatStore::nameless(folder_of(folder_of(folder)))?
        };
        let location: Location = Location::in_folder(folder)?;
        let Some(ZarrNode::Array(metadata)) = node_at(&location)? else {
            return Err(damaged(name, "they describe no array"));
        };
        let version: Version =
            if metadata["zarr_format"] == 2 { Version::Two } else { Version::Three };
        let written: Chunks = Chunks::new(location, &metadata, name)?;
        let waiting: WaitingChunks = WaitingChunks::new(file, written.dtype.size());
        Ok(Arc::new(Self { written, version, waiting }))
    }

    pub fn operand(self: &Arc<Self>) -> Operand {
        self.written.grid.addresses.operand(self.clone())
    }

    #[cfg(feature = "mpi")]
    pub fn rows_in_chunk(&self) -> usize {
        self.written.grid.chunk.first().map_or(1, |&rows| rows)
    }

    /// Writes the file of the chunk with this `index` in the grid. `elements` must have the shape of a full chunk, even at the array's
    /// edge.
    fn encode(&self, index: &[usize], elements: &mut [u8]) -> Result<()> {
        self.write_chunk_file(&self.path_of(self.written.file_of(index)), elements)
            .map_err(|error| self.failure(error))
    }

    fn path_of(&self, file: usize) -> PathBuf {
        self.written.location.path.join(self.written.key_of(file))
    }

    fn failure(&self, error: io::Error) -> Error {
        Error::writing(&self.written.grid.name, error)
    }

    fn decode(&self, index: &[usize]) -> Result<Option<Vec<u8>>> {
        self.written
            .decode(index)
            .map_err(|error: io::Error| self.written.grid.unreadable(index, error))
    }

    /// Writes zeroes for each chunk that has no file, where the array has no fill value to stand for them.
    fn write_missing(&self) -> Result<()> {
        let files: usize = if self.version == Version::Two { self.written.files() } else { 0 };
        let write = |file: usize, _: &mut Vec<u8>| match self.path_of(file) {
            path if path.exists() => Ok(()),
            path => self.write_chunk_file(&path, &mut zeroed(self.written.grid.chunk_bytes())?),
        };
        on_all_cores(0..files, write).map_err(|error: io::Error| self.failure(error))
    }

    fn write_chunk_file(&self, path: &Path, elements: &mut [u8]) -> io::Result<()> {
        let tolerate = |result: io::Result<()>, kind: io::ErrorKind| {
            result
                .or_else(|error: io::Error| if error.kind() == kind { Ok(()) } else { Err(error) })
        };
        // A chunk of the fill value needs no file.
        if self.version == Version::Three
            && elements.chunks(64).all(|part: &[u8]| part == &[0; 64][..part.len()])
        {
            return tolerate(fs::remove_file(path), io::ErrorKind::NotFound);
        }
        self.written.dtype.make_valid(elements, cfg!(target_endian = "big"));
        // Version 2 has no codec for CRC-32C that all readers know, so there Zstandard adds its own checksum.
        let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
        compressor.include_checksum(self.version == Version::Two)?;
        let mut encoded: Vec<u8> = compressor.compress(elements)?;
        if self.version == Version::Three {
            encoded.extend(crc32c::crc32c(&encoded).to_le_bytes());
        }
        // `create_dir_all` would bring the draft itself back after it has been discarded.
        let is_missing = |folder: &&Path| *folder != self.written.location.path && !folder.exists();
        let missing: Vec<&Path> = path.ancestors().skip(1).take_while(is_missing).collect();
        for folder in missing.into_iter().rev() {
            tolerate(fs::create_dir(folder), io::ErrorKind::AlreadyExists)?;
        }
        write_synced(path, &encoded)
    }

    /// Encodes the chunks that are waiting.
    pub fn finish(&self) -> Result<()> {
        let encode = |place: WaitingChunk, elements: &mut Vec<u8>| {
            elements.resize(self.written.grid.chunk_bytes(), 0);
            let all: Selection = Selection::all_of(&place.chunk, self.written.dtype.size());
            self.waiting.read(&place, &all, elements)?;
            self.encode(&self.written.grid.coordinates_of(&place.chunk), elements)
        };
        on_all_cores(self.waiting.take_all(), encode)
    }
}

impl Store for ZarrWriter {
    fn read(&self, request: Request<'_>, packed: &mut [u8]) -> Result<()> {
        let grid: &ChunkGrid = &self.written.grid;
        for part in grid.split(request) {
            match self.waiting.find(&part.0) {
                Some(place) => self.waiting.read(&place, &part.1, packed)?,
                None => grid.unpack(
                    &part,
                    self.decode(&grid.coordinates_of(&part.0))?.as_deref(),
                    packed,
                ),
            }
        }
        let is_swapped: bool = false;
        self.written.dtype.make_valid(packed, is_swapped);
        Ok(())
    }

    fn write(&self, request: Request<'_>, packed: &[u8]) -> Result<()> {
        let (grid, size): (&ChunkGrid, usize) = (&self.written.grid, request.size);
        for (chunk, selection) in grid.split(request) {
            let index: Vec<usize> = grid.coordinates_of(&chunk);
            let sides = chunk
                .iter()
                .zip(&grid.addresses.shape)
                .map(|(range, &len)| range.end.min(len) - range.start);
            if selection.len() == sides.product::<usize>() {
                let mut elements: Vec<u8> = zeroed_bytes(grid.chunk_bytes())?;
                let axes: Vec<Axis> =
                    selection.moves_from(&chunk, size).1.iter().map(backwards).collect();
                copy_box(&packed[selection.in_packed..], &mut elements, &axes, size);
                self.waiting.remove(&chunk);
                self.encode(&index, &mut elements)?;
            } else {
                let place: WaitingChunk =
                    self.waiting.find_or_add(chunk, &selection, || self.decode(&index))?;
                self.waiting.write(&place, &selection, packed)?;
            }
        }
        Ok(())
    }

    fn steps_in_chunk(&self, stride: usize) -> Option<usize> {
        Some(self.written.grid.addresses.steps_in(&self.written.grid.chunk, stride))
    }

    fn verbs(&self) -> [&'static str; 2] {
        ["decode", "encode"]
    }
}

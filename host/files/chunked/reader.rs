//! Answers a request by decoding the chunks that hold its elements, whatever their format is.

use super::addresses::Addresses;
use super::selection::{Region, Selection, piece_of};
use crate::files::dtype::Dtype;
use crate::files::workers::on_all_cores;
use crate::job::{Operand, Request, Store, copy_box};
use crate::sync::lock;
use crate::{Error, Result};
use ndstream_kernels::builtin::movement::Axis;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// The most bytes of a decoded chunk.
const MOST_CHUNK: usize = 1 << 31;
/// Decoding fewer bytes than this is not worth starting threads for.
const LEAST_SHARED: usize = 4 << 20;

/// An array that is cut into chunks of one shape. A chunk at the array's edge is padded to that shape.
pub(in crate::files) struct ChunkGrid {
    /// The array's name in error messages.
    pub name: PathBuf,
    pub addresses: Addresses,
    /// The shape of a chunk.
    pub chunk: Vec<usize>,
    /// The bytes of the element that fills a missing chunk.
    pub fill: Vec<u8>,
}

/// The part of a format that finds and decodes chunks. A chunk is named by its coordinates in the grid.
pub(in crate::files) trait ChunkDecoder: Send + Sync + 'static {
    fn grid(&self) -> &ChunkGrid;

    /// Returns a whole chunk's elements in row-major order, or `None` if the chunk is missing.
    fn decode(&self, chunk: &[usize]) -> io::Result<Option<Vec<u8>>>;

    /// Does what [`Store::check_unchanged`] says.
    fn check_unchanged(&self, since: Instant) -> Result<()>;
}

/// The store of an array in chunks. It keeps nothing from one request to the next.
pub(in crate::files) struct ChunkReader<D> {
    decoder: D,
    /// The one request that may start threads of its own holds this lock.
    starts_threads: Mutex<()>,
}

impl ChunkGrid {
    /// Fails if the array or its chunks are past a limit. `fill` must be an element of `dtype`.
    pub fn new(
        name: &Path,
        (shape, dtype): (&[usize], Dtype),
        chunk: Vec<usize>,
        fill: Vec<u8>,
    ) -> Result<Self> {
        let addresses: Addresses = Addresses::new(shape, dtype.size(), name)?;
        let problem: &str = if chunk.len() != shape.len() || chunk.contains(&0) {
            "its chunks do not fit its shape; save or copy it again"
        } else if chunk.iter().copied().fold(dtype.size(), usize::saturating_mul) > MOST_CHUNK {
            "a chunk has over 2 GiB; save it in smaller chunks"
        } else {
            return Ok(Self { name: name.to_owned(), addresses, chunk, fill });
        };
        Err(Error::file(name, problem))
    }

    /// Returns the bytes of a decoded chunk.
    pub fn chunk_bytes(&self) -> usize {
        self.chunk.iter().product::<usize>() * self.addresses.size
    }

    /// Cuts a request into one selection for each chunk that it touches. Each comes with the chunk's
    /// region, padding included.
    pub fn split(&self, request: Request<'_>) -> impl Iterator<Item = (Region, Selection)> {
        let chunk_at = |axis: usize, at: usize| piece_of(&(0..usize::MAX), self.chunk[axis], at);
        let selections = self.addresses.selections(request).into_iter();
        selections.flat_map(move |selection: Selection| selection.split(chunk_at))
    }

    /// Returns the coordinates in the grid of the chunk that covers `region`.
    pub fn coordinates_of(&self, region: &[Range<usize>]) -> Vec<usize> {
        region.iter().map(|range: &Range<usize>| range.start / range.len()).collect()
    }

    /// Copies a selection from its chunk into `packed`. A missing chunk gives the fill value, and takes
    /// no memory.
    pub fn unpack(
        &self,
        (region, selection): &(Region, Selection),
        decoded: Option<&[u8]>,
        packed: &mut [u8],
    ) {
        let size: usize = self.addresses.size;
        let Some(decoded) = decoded else {
            let (_, mut axes): (usize, Vec<Axis>) = selection.moves_from(region, size);
            axes.iter_mut().for_each(|axis: &mut Axis| axis.from = 0);
            return copy_box(&self.fill, &mut packed[selection.in_packed..], &axes, size);
        };
        selection.copy_from((region, decoded), size, packed)
    }

    /// Makes the error for a chunk that cannot be decoded.
    pub fn unreadable(&self, chunk: &[usize], error: io::Error) -> Error {
        let problem: String = match error.kind() {
            io::ErrorKind::OutOfMemory => format!(
                "there is no memory to decode a chunk of {} bytes; allow more, or save it in smaller chunks",
                self.chunk_bytes()
            ),
            _ => format!("its chunk {chunk:?} is unreadable: {error}; save or copy it again"),
        };
        let kind: io::ErrorKind = match error.kind() {
            kind if kind == io::ErrorKind::OutOfMemory || error.raw_os_error().is_some() => kind,
            _ => io::ErrorKind::InvalidData,
        };
        Error::File { path: self.name.clone(), kind, problem }
    }
}

impl<D: ChunkDecoder> ChunkReader<D> {
    /// Returns the whole array that `decoder` decodes.
    pub fn operand(decoder: D) -> Operand {
        let reader: Arc<Self> = Arc::new(Self { decoder, starts_threads: Mutex::default() });
        reader.decoder.grid().addresses.operand(reader.clone())
    }
}

impl<D: ChunkDecoder> Store for ChunkReader<D> {
    fn read(&self, request: Request<'_>, packed: &mut [u8]) -> Result<()> {
        let grid: &ChunkGrid = self.decoder.grid();
        let mut parts: Vec<(Vec<usize>, (Region, Selection))> =
            grid.split(request).map(|part| (grid.coordinates_of(&part.0), part)).collect();
        // A reshaped view selects from one chunk several times.
        parts.sort_by(|(a, _), (b, _)| a.cmp(b));
        let by_chunk: Vec<&[_]> = parts.chunk_by(|(a, _), (b, _)| a == b).collect();
        let is_sparse: bool =
            by_chunk.len().saturating_mul(grid.chunk_bytes()) > LEAST_SHARED.max(4 * packed.len());
        let packed: Mutex<&mut [u8]> = Mutex::new(packed);
        let read_chunk = |parts: &[(Vec<usize>, (Region, Selection))], _: &mut Vec<u8>| {
            let chunk: &[usize] = &parts[0].0;
            let decoded: Option<Vec<u8>> = self
                .decoder
                .decode(chunk)
                .map_err(|error: io::Error| grid.unreadable(chunk, error))?;
            parts
                .iter()
                .for_each(|(_, part)| grid.unpack(part, decoded.as_deref(), &mut lock(&packed)));
            Ok(())
        };
        // A job shares its work out by the elements that it takes. So a narrow slice, which takes little of each
        // chunk, would leave all of the decoding to one thread.
        match self.starts_threads.try_lock().ok().filter(|_| is_sparse) {
            Some(_turn) => on_all_cores(by_chunk.into_iter(), read_chunk),
            None => by_chunk.into_iter().try_for_each(|parts| read_chunk(parts, &mut Vec::new())),
        }
    }

    fn steps_in_chunk(&self, stride: usize) -> Option<usize> {
        Some(self.decoder.grid().addresses.steps_in(&self.decoder.grid().chunk, stride))
    }

    fn verbs(&self) -> [&'static str; 2] {
        ["decode", "encode"]
    }

    fn check_unchanged(&self, since: Instant) -> Result<()> {
        self.decoder.check_unchanged(since)
    }
}

/// Returns the shape of a chunk of up to `elements` that has whole inner axes, and an even part of the next axis.
pub(in crate::files) fn row_major_chunk(shape: &[usize], mut elements: usize) -> Vec<usize> {
    let mut chunk: Vec<usize> = vec![1; shape.len()];
    for (side, &len) in chunk.iter_mut().zip(shape).rev().filter(|(_, len)| **len > 0) {
        *side = len.div_ceil(len.div_ceil(elements));
        elements = if *side == len { elements / len } else { 1 };
    }
    chunk
}

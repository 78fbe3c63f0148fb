//! Keeps the chunks of a new Zarr array that arrive in parts, in a nameless file, until they can be encoded.
//!
//! Each chunk lies there with its axes in the order that suits its first part. So a job that delivers a few
//! columns at a time, as a sort along the first axis does, still writes long runs.

use crate::files::chunked::{Region, Selection};
use crate::files::flat::FlatStore;
use crate::files::short_writes::{MEMORY_FOR_PARTS, with_long_writes};
use crate::job::{Request, Store, backwards, copy_box, zeroed_bytes};
use crate::sync::lock;
use crate::{Error, Result};
use ndstream_kernels::builtin::movement::Axis;
use rustc_hash::FxHashMap;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

pub(super) struct WaitingChunks {
    file: Arc<FlatStore>,
    /// The store through which the file is read and written.
    store: Arc<dyn Store>,
    /// The bytes of one element.
    size: usize,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    chunks: FxHashMap<Region, WaitingChunk>,
    /// The length of the file.
    end: usize,
}

/// Where and how one chunk lies in the file.
#[derive(Clone)]
pub(super) struct WaitingChunk {
    /// The chunk's box in the array. It has the full shape, even at the array's edge.
    pub chunk: Region,
    offset: usize,
    /// The chunk's axes, outermost first.
    order: Vec<usize>,
}

/// The file is read and written without gaps. So a part of a chunk passes through a buffer on its way
/// to or from a request's packed bytes.
struct Moves {
    /// The offset of the part's first element in the file.
    first: usize,
    file_to_buffer: Vec<Axis>,
    buffer_to_packed: Vec<Axis>,
    buffer: Vec<u8>,
}

impl WaitingChunks {
    pub fn new(file: FlatStore, size: usize) -> Self {
        let file: Arc<FlatStore> = Arc::new(file);
        Self {
            store: with_long_writes(file.clone(), size, MEMORY_FOR_PARTS),
            file,
            size,
            contents: Mutex::default(),
        }
    }

    pub fn find(&self, chunk: &Region) -> Option<WaitingChunk> {
        lock(&self.contents).chunks.get(chunk).cloned()
    }

    /// Finds `chunk`, or gives it a place that suits parts like `part`. A new chunk starts with the
    /// row-major elements that `earlier` gives, or else with zeroes.
    pub fn find_or_add(
        &self,
        chunk: Region,
        part: &Selection,
        earlier: impl FnOnce() -> Result<Option<Vec<u8>>>,
    ) -> Result<WaitingChunk> {
        let Contents { chunks, end } = &mut *lock(&self.contents);
        if let Some(place) = chunks.get(&chunk) {
            return Ok(place.clone());
        }
        // A run goes through all axes that the part has whole, and then along the longest of the others.
        let mut order: Vec<usize> = (0..chunk.len()).collect();
        order.sort_by_key(|&axis: &usize| match part.along[axis].0.len {
            len if len < chunk[axis].len() => len,
            _ => usize::MAX,
        });
        let place: WaitingChunk = WaitingChunk { chunk, offset: *end, order };
        *end += place.chunk.iter().map(Range::len).product::<usize>() * self.size;
        let grown: io::Result<()> = self.file.file.set_len(*end as u64);
        grown.map_err(|error: io::Error| Error::writing(&self.file.path, error))?;
        if let Some(elements) = earlier()? {
            self.write(&place, &Selection::all_of(&place.chunk, self.size), &elements)?;
        }
        chunks.insert(place.chunk.clone(), place.clone());
        Ok(place)
    }

    pub fn remove(&self, chunk: &Region) {
        lock(&self.contents).chunks.remove(chunk);
    }

    pub fn take_all(&self) -> impl ExactSizeIterator<Item = WaitingChunk> + Send + use<> {
        std::mem::take(&mut lock(&self.contents).chunks).into_values()
    }

    /// Copies a `part` of a chunk to its place in `packed`.
    pub fn read(&self, place: &WaitingChunk, part: &Selection, packed: &mut [u8]) -> Result<()> {
        let Moves { first, file_to_buffer, buffer_to_packed, mut buffer } =
            self.moves(place, part)?;
        self.store.read(Request { first, axes: &file_to_buffer, size: self.size }, &mut buffer)?;
        copy_box(&buffer, &mut packed[part.in_packed..], &buffer_to_packed, self.size);
        Ok(())
    }

    /// Copies a `part` of a chunk from its place in `packed`.
    pub fn write(&self, place: &WaitingChunk, part: &Selection, packed: &[u8]) -> Result<()> {
        let Moves { first, file_to_buffer, buffer_to_packed, mut buffer } =
            self.moves(place, part)?;
        let packed_to_buffer: Vec<Axis> = buffer_to_packed.iter().map(backwards).collect();
        copy_box(&packed[part.in_packed..], &mut buffer, &packed_to_buffer, self.size);
        self.store.write(Request { first, axes: &file_to_buffer, size: self.size }, &buffer)
    }

    fn moves(&self, place: &WaitingChunk, part: &Selection) -> Result<Moves> {
        let (chunk, along): (Region, Vec<_>) = place
            .order
            .iter()
            .map(|&axis: &usize| (place.chunk[axis].clone(), part.along[axis]))
            .unzip();
        let (first, mut buffer_to_packed): (usize, Vec<Axis>) =
            Selection { along, in_packed: 0 }.moves_from(&chunk, self.size);
        let (mut file_to_buffer, mut bytes): (Vec<Axis>, usize) =
            (buffer_to_packed.clone(), self.size);
        for (inward, onward) in file_to_buffer.iter_mut().zip(&mut buffer_to_packed) {
            (inward.to, onward.from) = (bytes as isize, bytes as isize);
            bytes *= inward.len;
        }
        Ok(Moves {
            first: place.offset + first,
            file_to_buffer,
            buffer_to_packed,
            buffer: zeroed_bytes(bytes)?,
        })
    }
}

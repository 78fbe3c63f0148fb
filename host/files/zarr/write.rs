//! Writes a Zarr 3 array as zarr-python does by default: little-endian chunks, compressed by Zstandard.

use super::folder::{storage, too_large};
use super::grid::{Grid, Overlap};
use super::one_thread;
use super::read::Reader;
use super::replacement::NewFolder;
use crate::backend::cpu::cores;
use crate::files::dtype::Dtype;
use crate::files::flat::Flat;
use crate::job::{Operand, Request, Store, copy_box};
use crate::sync::lock;
use crate::{Error, Result};
use ndstream_kernels::builtin::movement::Axis;
use rustc_hash::FxHashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use zarrs::array::codec::ZstdCodec;
use zarrs::array::{ArrayBuilder, ArrayBytes, ArrayError, ArrayMetadataOptions, FillValue};
use zarrs::storage::StorageError;

/// A chunk has up to these bytes, which is what a job's chunk has too.
const CHUNK_BYTES: usize = 2 << 20;
/// It is the quickest of the usual levels. Arrays of numbers gain little from more.
const ZSTD_LEVEL: i32 = 1;

pub(in crate::files) struct NewZarr {
    pub writer: Arc<Writer>,
    folder: NewFolder,
}

/// A chunk that arrives whole is encoded at once. The others wait in a nameless file until the end.
pub(in crate::files) struct Writer {
    written: Reader,
    waiting: Flat,
    places: Mutex<Places>,
}

/// Where in the nameless file each waiting chunk is, and how long that file is.
#[derive(Default)]
struct Places {
    of: FxHashMap<Vec<usize>, usize>,
    end: usize,
}

/// Whole inner axes, and as much of the next as fits. The rows of a chunk divide `slab` nearly evenly.
fn chunk_shape(shape: &[usize], size: usize, slab: usize) -> Vec<usize> {
    let (mut chunk, mut room) = (vec![1; shape.len()], CHUNK_BYTES / size);
    for (axis, &len) in shape.iter().enumerate().rev() {
        let len = if axis == 0 { len.min(slab) } else { len }.max(1);
        chunk[axis] = len.div_ceil(len.div_ceil(room));
        room = if chunk[axis] == len { room / len } else { 1 };
    }
    chunk
}

impl NewZarr {
    /// Several writers would each take about `slab` steps of the first axis.
    pub fn begin(path: &Path, dtype: Dtype, shape: &[usize], slab: usize) -> Result<Self> {
        if dtype == Dtype::Bf16 {
            return Err(Error::file(
                path,
                "zarr-python has no bfloat16; cast the array to float32",
            ));
        }
        let chunk = chunk_shape(shape, dtype.size(), slab);
        Grid::new(shape, chunk.clone(), dtype.size()).ok_or_else(|| too_large(path, shape))?;
        let folder = NewFolder::begin(path)?;
        let [shape, chunk]: [Vec<u64>; 2] =
            [shape, &chunk].map(|own| own.iter().map(|&len| len as u64).collect());
        let zero = FillValue::new(vec![0; dtype.size()]);
        let array = ArrayBuilder::new(shape, chunk, format!("\"{dtype}\""), zero)
            .bytes_to_bytes_codecs(vec![Arc::new(ZstdCodec::new(ZSTD_LEVEL, false))])
            .build(storage(folder.draft.path(), path)?, "/")
            .map_err(|how| Error::file(path, how))?;
        let plain = ArrayMetadataOptions::default().with_include_zarrs_metadata(false);
        array.store_metadata_opt(&plain).map_err(|error| failure(path, error.into()))?;
        Ok(Self { writer: Writer::open(folder.draft.path(), path)?, folder })
    }

    #[cfg(feature = "mpi")]
    pub fn draft(&self) -> &Path {
        self.folder.draft.path()
    }

    pub fn commit(self) -> Result<()> {
        self.writer.finish()?;
        // On NFS, a nameless file has a name until it is closed.
        drop(self.writer);
        self.folder.commit()
    }
}

fn failure(path: &Path, error: ArrayError) -> Error {
    let kind = match &error {
        ArrayError::StorageError(StorageError::IOError(error)) => error.kind(),
        _ => io::ErrorKind::Other,
    };
    Error::writing(path, io::Error::new(kind, error.to_string()))
}

impl Writer {
    /// The folder must hold the array's metadata.
    pub fn open(folder: &Path, name: &Path) -> Result<Arc<Self>> {
        let waiting = Flat { path: name.to_owned(), ..Flat::nameless(folder)? };
        let written = Reader::open(folder, name.to_owned())?;
        Ok(Arc::new(Self { written, waiting, places: Mutex::default() }))
    }

    pub fn operand(self: &Arc<Self>) -> Operand {
        self.written.grid.operand(self.clone())
    }

    #[cfg(feature = "mpi")]
    pub fn rows_in_chunk(&self) -> usize {
        self.written.grid.chunk.first().map_or(1, |&rows| rows)
    }

    fn chunk_bytes(&self) -> usize {
        self.written.grid.chunk.iter().product::<usize>() * self.written.grid.size
    }

    /// `elements` has the shape of a full chunk, even at the array's edge.
    fn encode(&self, chunk: &[usize], elements: &[u8]) -> Result<()> {
        let Reader { array, name, .. } = &self.written;
        let chunk: Vec<u64> = chunk.iter().map(|&place| place as u64).collect();
        let stored = array.store_chunk_opt(&chunk, ArrayBytes::new_flen(elements), &one_thread());
        stored.map_err(|error| failure(name, error))
    }

    /// Encodes the chunks that are waiting.
    pub fn finish(&self) -> Result<()> {
        let left = Mutex::new(std::mem::take(&mut lock(&self.places).of).into_iter());
        let threads = cores().min(lock(&left).len());
        let work = || {
            let mut elements = vec![0; self.chunk_bytes()];
            std::iter::from_fn(|| lock(&left).next()).try_for_each(|(chunk, first)| {
                self.waiting
                    .read(Request { first, axes: &[], size: elements.len() }, &mut elements)?;
                self.encode(&chunk, &elements)
            })
        };
        std::thread::scope(|scope| {
            let others: Vec<_> = (1..threads)
                .flat_map(|_| std::thread::Builder::new().spawn_scoped(scope, work))
                .collect();
            let joined = others
                .into_iter()
                .map(|own| own.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            joined.fold(work(), Result::and)
        })
    }

    /// Where a chunk waits. It starts there with what has been encoded of it, or else zeroes.
    fn place_of(&self, chunk: &[usize]) -> Result<usize> {
        let Places { of, end } = &mut *lock(&self.places);
        if let Some(&first) = of.get(chunk) {
            return Ok(first);
        }
        let Reader { array, name, .. } = &self.written;
        let (first, size) = (*end, self.chunk_bytes());
        *end += size;
        self.waiting.file.set_len(*end as u64).map_err(|error| Error::writing(name, error))?;
        let indices: Vec<u64> = chunk.iter().map(|&place| place as u64).collect();
        let earlier =
            array.retrieve_chunk_if_exists_opt::<ArrayBytes<'static>>(&indices, &one_thread());
        if let Some(Ok(bytes)) =
            earlier.map_err(|error| failure(name, error))?.map(ArrayBytes::into_fixed)
        {
            self.waiting.write(Request { first, axes: &[], size }, &bytes)?;
        }
        of.insert(chunk.into(), first);
        Ok(first)
    }

    /// An overlap's way from a full chunk to a gapless copy, from that to the packed copy, and its bytes.
    fn by_way_of_copy(&self, overlap: &Overlap) -> (usize, [Vec<Axis>; 2], usize) {
        let Grid { chunk, size, .. } = &self.written.grid;
        let (first, mut onward) = overlap.in_chunk(chunk, *size);
        let (mut compact, mut bytes) = (onward.clone(), *size);
        for (compact, onward) in compact.iter_mut().zip(&mut onward) {
            (compact.to, onward.from) = (bytes as isize, bytes as isize);
            bytes *= compact.len;
        }
        (first, [compact, onward], bytes)
    }
}

fn backwards(axes: &[Axis]) -> Vec<Axis> {
    axes.iter().map(|axis| Axis { len: axis.len, from: axis.to, to: axis.from }).collect()
}

impl Store for Writer {
    fn read(&self, request: Request<'_>, packed: &mut [u8]) -> Result<()> {
        let size = request.size;
        for overlap in self.written.grid.overlaps(request) {
            let Some(place) = lock(&self.places).of.get(&overlap.chunk).copied() else {
                self.written.unpack(&overlap, &self.written.decode(&overlap.chunk)?, packed);
                continue;
            };
            let (first, [axes, onward], bytes) = self.by_way_of_copy(&overlap);
            let mut copy = vec![0; bytes];
            self.waiting.read(Request { first: place + first, axes: &axes, size }, &mut copy)?;
            self.written.dtype.mend(&mut copy, false);
            copy_box(&copy, &mut packed[overlap.in_packed..], &onward, size);
        }
        Ok(())
    }

    fn write(&self, request: Request<'_>, packed: &[u8]) -> Result<()> {
        let (grid, size) = (&self.written.grid, request.size);
        for overlap in grid.overlaps(request) {
            let packed = &packed[overlap.in_packed..];
            if overlap.is_whole(grid) {
                let mut elements = vec![0; self.chunk_bytes()];
                let (_, axes) = overlap.in_chunk(&grid.chunk, size);
                copy_box(packed, &mut elements, &backwards(&axes), size);
                lock(&self.places).of.remove(&overlap.chunk);
                self.encode(&overlap.chunk, &elements)?;
                continue;
            }
            let (first, [axes, onward], bytes) = self.by_way_of_copy(&overlap);
            let mut copy = vec![0; bytes];
            copy_box(packed, &mut copy, &backwards(&onward), size);
            let first = self.place_of(&overlap.chunk)? + first;
            self.waiting.write(Request { first, axes: &axes, size }, &copy)?;
        }
        Ok(())
    }

    fn steps_in_chunk(&self, stride: usize) -> Option<usize> {
        self.written.steps_in_chunk(stride)
    }

    fn verbs(&self) -> [&'static str; 2] {
        self.written.verbs()
    }
}

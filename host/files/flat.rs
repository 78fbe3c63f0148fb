//! A store whose elements lie in a file as they would in memory. An element's address is its offset
//! in bytes from the first element.

use super::dtype::Dtype;
use super::npy::Header;
use super::position::Positioned;
use crate::job::{Request, Store, copy_box};
use crate::{Error, Result};
use ndstream_kernels::builtin::movement::Axis;
use smallvec::SmallVec;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Reading over a gap of up to this size is quicker than another system call.
pub(super) const MOST_GAP: usize = 4096;
/// The most bytes that one read with gaps covers, so that its buffer stays in a core's cache.
const MOST_SPAN: usize = 256 << 10;

pub(super) struct FlatStore<F = File> {
    pub file: Arc<F>,
    /// The path that error messages name.
    pub path: PathBuf,
    /// The offset in the file of the first element.
    pub start: u64,
    pub dtype: Dtype,
    /// Whether the file's byte order is the opposite of this machine's. Such a file is never
    /// written.
    pub is_swapped: bool,
}

impl FlatStore {
    /// Creates a store of plain bytes, in a new file in `folder` that has no name.
    pub fn nameless(folder: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(folder).map_err(|error| Error::writing(folder, error))?;
        let path = folder.to_owned();
        Ok(Self { file: Arc::new(file), path, start: 0, dtype: Dtype::U8, is_swapped: false })
    }

    /// Writes a `.npy` header to an empty file, and makes room for the elements.
    pub fn create_npy(file: Arc<File>, path: &Path, header: &Header) -> Result<Self> {
        let encoded: Vec<u8> = header.encode();
        let start: u64 = encoded.len() as u64;
        reserve(&file, start + header.bytes() as u64)
            .and_then(|()| file.write_bytes(0, &encoded))
            .map_err(|error: io::Error| Error::writing(path, error))?;
        Ok(Self { file, path: path.to_owned(), start, dtype: header.dtype, is_swapped: false })
    }
}

impl<F: Positioned> FlatStore<F> {
    /// Reads a box into `packed`. If the box has only small gaps, it is read together with its gaps
    /// into `spare`, and packed from there.
    fn read_box(
        &self,
        request: Request<'_>,
        packed: &mut [u8],
        spare: &mut Vec<u8>,
    ) -> io::Result<()> {
        let Request { first, axes, size } = request;
        let Some((&outer, inner)) = axes.split_last().filter(|_| !is_gapless(axes)) else {
            return self.file.read_bytes(self.start + first as u64, packed);
        };
        let (stride, step_bytes) = (outer.from as usize, outer.to as usize);
        let together = steps_together(axes, size);
        if together == 0 {
            let mut steps = packed.chunks_mut(step_bytes).zip((first..).step_by(stride));
            return steps.try_for_each(|(packed, first)| {
                self.read_box(Request { first, axes: inner, size }, packed, spare)
            });
        }
        let mut some: SmallVec<[Axis; 4]> = axes.into();
        let firsts = (first..).step_by(together * stride);
        for (packed, first) in packed.chunks_mut(together * step_bytes).zip(firsts) {
            some[inner.len()].len = packed.len() / step_bytes;
            spare.resize(span(&some, size), 0);
            self.file.read_bytes(self.start + first as u64, spare)?;
            copy_box(spare, packed, &some, size);
        }
        Ok(())
    }

    fn write_box(&self, first: usize, axes: &[Axis], packed: &[u8]) -> io::Result<()> {
        let Some((outer, inner)) = axes.split_last().filter(|_| !is_gapless(axes)) else {
            return self.file.write_bytes(self.start + first as u64, packed);
        };
        let mut steps =
            packed.chunks(outer.to as usize).zip((first..).step_by(outer.from as usize));
        steps.try_for_each(|(packed, first)| self.write_box(first, inner, packed))
    }
}

/// Returns how many steps along a box's outermost axis are read in one go, with their gaps. That is 0 if the gaps are wide.
fn steps_together(axes: &[Axis], size: usize) -> usize {
    let has_small_gap =
        |k: usize| axes[k].len == 1 || axes[k].from as usize <= span(&axes[..k], size) + MOST_GAP;
    let outer: Option<&Axis> = axes.last().filter(|_| (0..axes.len()).all(has_small_gap));
    outer.map_or(0, |outer: &Axis| MOST_SPAN / outer.from as usize)
}

/// Returns about how many reads a box takes, and the bytes of each, with the gaps that are read too.
pub(super) fn reads_for(axes: &[Axis], size: usize) -> (usize, usize) {
    match axes.split_last() {
        Some((outer, inner)) if steps_together(axes, size) == 0 => {
            let (reads, each): (usize, usize) = reads_for(inner, size);
            (reads.saturating_mul(outer.len), each)
        }
        _ => (1, span(axes, size)),
    }
}

/// Returns about how many bytes of a file are read for a box.
pub(crate) fn bytes_read(axes: &[Axis], size: usize) -> usize {
    let (reads, each): (usize, usize) = reads_for(axes, size);
    reads.saturating_mul(each)
}

fn is_gapless(axes: &[Axis]) -> bool {
    axes.iter().all(|axis| axis.len == 1 || axis.from == axis.to)
}

/// Returns the number of bytes from a box's lowest address to just past its highest.
pub(super) fn span(axes: &[Axis], size: usize) -> usize {
    axes.iter().map(|axis| (axis.len - 1) * axis.from as usize).sum::<usize>() + size
}

impl<F: Positioned> Store for FlatStore<F> {
    fn read(&self, request: Request<'_>, packed: &mut [u8]) -> Result<()> {
        let read = self.read_box(request, packed, &mut Vec::new());
        self.dtype.make_valid(packed, self.is_swapped);
        read.map_err(|error| Error::reading(&self.path, error))
    }

    fn write(&self, Request { first, axes, .. }: Request<'_>, packed: &[u8]) -> Result<()> {
        self.write_box(first, axes, packed).map_err(|error| Error::writing(&self.path, error))
    }
}

/// Creates a store of `bytes` zeroes in the system's temporary folder.
pub(crate) fn temporary(bytes: usize) -> Result<Arc<dyn Store>> {
    let flat = FlatStore::nameless(&std::env::temp_dir())?;
    reserve(&flat.file, bytes as u64).map_err(|error| Error::writing(&flat.path, error))?;
    Ok(Arc::new(flat))
}

/// Makes a file `len` bytes long. Where the system can, it allocates the space now, so that a full
/// disk is an early error.
pub(super) fn reserve(file: &File, len: u64) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{FallocateFlags, fallocate};
        use rustix::io::{Errno, retry_on_intr};

        match retry_on_intr(|| fallocate(file, FallocateFlags::empty(), 0, len)) {
            Ok(()) | Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::INVAL) => {}
            Err(error) => return Err(error.into()),
        }
    }
    file.set_len(len)
}

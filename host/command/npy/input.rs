//! A `.npy` file to read.

use super::header::{Header, MAX_HEADER, Stored};
use super::mapping::Mapped;
use crate::failure::{Failure, Result};
use crate::progress::Progress;
use crate::replacement::Replacement;
use memmap2::Mmap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// How much a copy holds in memory. It is a multiple of every element's size.
const BLOCK: usize = 1 << 20;

/// An open file that holds all that its header claims.
pub struct Input {
    pub path: PathBuf,
    pub header: Header,
    file: File,
    offset: u64,
    swapped: bool,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |error| Failure::reading(path, error);
        // This comes before opening, which would wait for a pipe's writer.
        let kind = fs::metadata(path).map_err(failed)?.file_type();
        if kind.is_dir() {
            return Err(Failure::file(path, "it is a directory; name a .npy file"));
        }
        if !kind.is_file() {
            let problem = "it is a pipe or a device, which cannot be mapped; save it as a file";
            return Err(Failure::file(path, problem));
        }

        let file = File::open(path).map_err(failed)?;
        let file_len = file.metadata().map_err(failed)?.len();
        let mut start = Vec::new();
        (&file).take(MAX_HEADER).read_to_end(&mut start).map_err(failed)?;
        let Stored { header, offset, swapped } =
            Stored::parse(&start, file_len).map_err(|problem| Failure::file(path, problem))?;

        // NumPy can append arrays to a file, and `numpy.load` too reads only the first.
        let extra = file_len.saturating_sub(offset + header.bytes() as u64);
        if extra > 0 {
            let name = path.display();
            crate::tell(format_args!("warning: {name}: ignoring {extra} bytes after the array"));
        }
        Ok(Self { path: path.to_owned(), header, file, offset, swapped })
    }

    /// The elements where they lie, unless they are byte-swapped or misaligned.
    pub fn map(&self) -> Result<Option<Mapped<Mmap>>> {
        let usable = !self.swapped && self.offset.is_multiple_of(self.header.dtype.size() as u64);
        let mapped = usable.then(|| Mapped::read_only(&self.file, &self.header, self.offset));
        mapped.transpose().map_err(|error| Failure::reading(&self.path, error))
    }

    /// The elements where they lie, or else a converted copy on the disk of `output`.
    pub fn map_or_convert(
        &self,
        output: &Replacement,
        progress: &Progress,
    ) -> Result<Mapped<Mmap>> {
        if let Some(mapped) = self.map()? {
            return Ok(mapped);
        }
        let scratch = output.scratch()?;
        self.copy_elements(&scratch, |error| output.failure(error), progress)?;
        Mapped::read_only(&scratch, &self.header, 0).map_err(|error| output.failure(error))
    }

    /// Writes the elements to `target`, in this machine's byte order.
    pub(super) fn copy_elements(
        &self,
        mut target: &File,
        write_failed: impl Fn(io::Error) -> Failure,
        progress: &Progress,
    ) -> Result<()> {
        let read_failed = |error| Failure::reading(&self.path, error);
        let mut source = &self.file;
        let bytes = self.header.bytes();
        source.seek(SeekFrom::Start(self.offset)).map_err(read_failed)?;
        progress.begin("reading", bytes);
        let mut buffer = vec![0; BLOCK.min(bytes)];
        for done in (0..bytes).step_by(BLOCK) {
            let block = &mut buffer[..BLOCK.min(bytes - done)];
            source.read_exact(block).map_err(read_failed)?;
            if self.swapped {
                block.chunks_exact_mut(self.header.dtype.size()).for_each(<[u8]>::reverse);
            }
            target.write_all(block).map_err(&write_failed)?;
            progress.advance(block.len());
        }
        Ok(())
    }
}

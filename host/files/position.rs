//! Reads and writes a file at explicit offsets, so that threads can share the file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Deref;
#[cfg(unix)]
use std::os::unix::fs::FileExt;
#[cfg(windows)]
use std::os::windows::fs::FileExt;

/// Bytes that any number of threads read and write at once: a file, or a layer over one.
pub(super) trait Positioned: Send + Sync {
    fn read_bytes(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;

    fn write_bytes(&self, _offset: u64, _bytes: &[u8]) -> io::Result<()> {
        unreachable!("an opened array is never a target")
    }
}

impl Positioned for File {
    fn read_bytes(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        At(self, offset).read_exact(bytes)
    }

    fn write_bytes(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        At(self, offset).write_all(bytes)
    }
}

/// A reader and writer that keeps its own offset into a shared file.
#[derive(Clone)]
pub(super) struct At<F>(pub F, pub u64);

impl<F: Deref<Target = File>> Read for At<F> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let count = self.0.read_at(bytes, self.1)?;
        #[cfg(windows)]
        let count = self.0.seek_read(bytes, self.1)?;
        self.1 += count as u64;
        Ok(count)
    }
}

impl<F: Deref<Target = File>> Write for At<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let count = self.0.write_at(bytes, self.1)?;
        #[cfg(windows)]
        let count = self.0.seek_write(bytes, self.1)?;
        self.1 += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

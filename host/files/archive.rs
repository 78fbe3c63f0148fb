//! Finds the files in a zip archive, which is what an `.npz` file and a zipped Zarr store are.

use super::changes::WatchedFile;
use super::position::At;
use crate::{Error, Result};
use flate2::read::DeflateDecoder;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Take};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

/// The most bytes that are read to find an archive's list of files. That is room for 100,000 of them.
const MOST_LISTING: u64 = 16 << 20;
/// The highest ratio by which deflate can shrink any data.
const MOST_RATIO: u64 = 1032;

pub(super) struct Archive {
    pub file: WatchedFile,
    zip: ZipArchive<LimitedReader>,
    /// What [`Archive::check_names`] has found.
    has_sound_names: OnceLock<bool>,
}

/// Where one file lies in an archive.
#[derive(Clone)]
pub(super) struct ArchivedFile {
    pub archive: Arc<File>,
    /// The offset and the length of the bytes that the archive holds.
    pub start: u64,
    pub held: u64,
    /// The length of the file's contents.
    pub len: u64,
    pub is_deflated: bool,
    /// The CRC-32 of the contents.
    pub checksum: u32,
}

/// A reader of a shared file that fails once it has read more than `left` bytes, from any positions.
#[derive(Clone)]
struct LimitedReader {
    file: At<Arc<File>>,
    len: u64,
    left: u64,
}

impl Read for LimitedReader {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count: usize = self.file.read(bytes)?;
        self.left = self.left.checked_sub(count as u64).ok_or(io::ErrorKind::FileTooLarge)?;
        Ok(count)
    }
}

impl Seek for LimitedReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position: Option<u64> = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.len.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.file.1.checked_add_signed(offset),
        };
        self.file.1 = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.file.1)
    }
}

pub(super) fn damaged(path: &Path, how: impl std::fmt::Display) -> Error {
    Error::file(path, format!("it is a damaged archive: {how}; save or copy the file again"))
}

impl Archive {
    pub fn open(path: &Path, file: WatchedFile) -> Result<Self> {
        let reader: LimitedReader = LimitedReader {
            file: At(Arc::clone(&file.file), 0),
            len: file.len(),
            left: MOST_LISTING,
        };
        match ZipArchive::new(reader) {
            Ok(zip) => Ok(Self { file, zip, has_sound_names: OnceLock::new() }),
            Err(ZipError::Io(error)) if error.kind() == io::ErrorKind::FileTooLarge => {
                Err(Error::file(path, "it lists its members in over 16 MiB; unzip it first"))
            }
            Err(error) => Err(damaged(path, error)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.zip.is_empty()
    }

    /// Returns the names of the files, without the `._` files that macOS adds to describe the others.
    pub fn names(&self) -> impl Iterator<Item = impl AsRef<str>> {
        let names = self.zip.file_names().flatten();
        names.filter(|name| !name.starts_with("._") && !name.contains("/._"))
    }

    /// Fails unless every file has the same name in the archive's list and in its own header.
    ///
    /// No checksum covers the list, so a file whose name is damaged there would seem to be missing.
    #[cfg_attr(not(feature = "zarr"), allow(dead_code))]
    pub fn check_names(&self) -> io::Result<()> {
        let is_sound = |index: usize| self.has_one_name(index).unwrap_or(false);
        if *self.has_sound_names.get_or_init(|| (0..self.zip.len()).all(is_sound)) {
            Ok(())
        } else {
            Err(io::Error::other("the archive's list of files is damaged"))
        }
    }

    fn has_one_name(&self, index: usize) -> io::Result<bool> {
        let mut zip: ZipArchive<LimitedReader> = self.zip.clone();
        let entry = zip.by_index_raw(index)?;
        // The header has the name's length at byte 26, and the name from byte 30.
        let mut header: At<&File> = At(&*self.file.file, entry.header_start());
        let mut fields: [u8; 30] = [0; 30];
        header.read_exact(&mut fields)?;
        let mut name: Vec<u8> = vec![0; u16::from_le_bytes([fields[26], fields[27]]).into()];
        header.read_exact(&mut name)?;
        // The list may have a name in UTF-8 where the header has it in another encoding.
        Ok(name == entry.name_raw() || !name.is_ascii())
    }

    /// Finds the file called `name`, if there is one.
    pub fn find(&self, name: &str) -> io::Result<Option<ArchivedFile>> {
        // The list of files is shared, so a copy for each thread costs nothing.
        let mut zip: ZipArchive<LimitedReader> = self.zip.clone();
        let Some(index) = zip.index_for_name(name) else { return Ok(None) };
        let entry = zip.by_index_raw(index)?;
        let is_deflated: bool = match entry.compression() {
            CompressionMethod::Stored if !entry.encrypted() => false,
            CompressionMethod::Deflated if !entry.encrypted() => true,
            _ => {
                let problem: &str =
                    "it is encrypted, or compressed by another method than deflate; unzip it first";
                return Err(io::Error::new(io::ErrorKind::Unsupported, problem));
            }
        };
        let (held, len): (u64, u64) = (entry.compressed_size(), entry.size());
        let most: u64 = held.saturating_mul(if is_deflated { MOST_RATIO } else { 1 });
        let start: u64 = (entry.data_start())
            .filter(|start: &u64| start.saturating_add(held) <= self.file.len() && len <= most)
            .ok_or_else(|| io::Error::other("it claims more bytes than it holds"))?;
        let (archive, checksum): (Arc<File>, u32) = (Arc::clone(&self.file.file), entry.crc32());
        Ok(Some(ArchivedFile { archive, start, held, len, is_deflated, checksum }))
    }
}

impl ArchivedFile {
    /// Returns the bytes as the archive holds them.
    pub fn raw(&self) -> Take<At<Arc<File>>> {
        At(Arc::clone(&self.archive), self.start).take(self.held)
    }

    pub fn contents(&self) -> impl Read + use<> {
        let contents: Box<dyn Read> = if self.is_deflated {
            Box::new(DeflateDecoder::new(self.raw()))
        } else {
            Box::new(self.raw())
        };
        contents.take(self.len)
    }

    /// Copies all of the contents to `to`, and fails if their checksum is wrong.
    pub fn copy_checked(&self, to: &mut impl io::Write) -> io::Result<()> {
        let mut reader: flate2::CrcReader<_> = flate2::CrcReader::new(self.contents());
        if io::copy(&mut reader, to)? != self.len || reader.crc().sum() != self.checksum {
            return Err(io::Error::other("its checksum is wrong"));
        }
        Ok(())
    }
}

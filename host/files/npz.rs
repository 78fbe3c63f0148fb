//! NumPy's `.npz` format: a zip archive of `.npy` files, each stored or deflated.

use super::create::Created;
use super::flat::{Flat, span};
use super::npy::{Header, MAX_HEADER, Parsed};
use super::open::Opened;
use super::position::At;
use super::replacement::Replacement;
use crate::job::{Request, Store};
use crate::sync::lock;
use crate::{Error, Result};
use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Take};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

/// The most bytes that are read to find an archive's list of members. That is room for 100,000.
const MOST_LISTING: u64 = 16 << 20;
/// Deflate cannot shrink anything further.
const MOST_RATIO: u64 = 1032;
/// Members are inflated and copied in blocks of this size.
const BLOCK: usize = 1 << 20;

pub(super) struct Npz {
    file: Arc<File>,
    archive: ZipArchive<Rationed>,
}

/// A reader that fails once it has given so many bytes, wherever they were.
struct Rationed(Arc<File>, u64);

impl Read for Rationed {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(bytes)?;
        self.1 = self.1.checked_sub(count as u64).ok_or(io::ErrorKind::FileTooLarge)?;
        Ok(count)
    }
}

impl Seek for Rationed {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

fn damaged(path: &Path, how: impl std::fmt::Display) -> Error {
    Error::file(path, format!("it is a damaged .npz archive: {how}; save or copy the file again"))
}

impl Npz {
    pub fn open(path: &Path, file: Arc<File>) -> Result<Self> {
        match ZipArchive::new(Rationed(Arc::clone(&file), MOST_LISTING)) {
            Ok(archive) => Ok(Self { file, archive }),
            Err(ZipError::Io(error)) if error.kind() == io::ErrorKind::FileTooLarge => {
                Err(Error::file(path, "it lists its members in over 16 MiB; unzip it first"))
            }
            Err(error) => Err(damaged(path, error)),
        }
    }

    /// Other files than arrays are left out, and so are those that macOS adds to describe them.
    pub fn members(&self) -> Vec<String> {
        let names = self
            .archive
            .file_names()
            .flatten()
            .filter(|own| !own.starts_with("._") && !own.contains("/._"));
        names.filter_map(|name| name.strip_suffix(".npy").map(String::from)).collect()
    }

    pub fn open_member(mut self, member: &str, name: PathBuf) -> Result<Opened> {
        let wanted = format!("{member}.npy");
        let index = self.archive.file_names().position(|own| own.is_ok_and(|own| own == wanted));
        let entry = self.archive.by_index_raw(index.expect("it has been listed"));
        let entry = entry.map_err(|error| damaged(&name, error))?;
        let (start, held, len) = (entry.data_start(), entry.compressed_size(), entry.size());
        let is_deflated = match entry.compression() {
            CompressionMethod::Stored if !entry.encrypted() => false,
            CompressionMethod::Deflated if !entry.encrypted() => true,
            _ => {
                let problem = "it is encrypted, or not compressed as NumPy does it; unzip it first";
                return Err(Error::file(&name, problem));
            }
        };
        let file_len = self.file.metadata().map_err(|error| Error::reading(&name, error))?.len();
        let most = held.saturating_mul(if is_deflated { MOST_RATIO } else { 1 });
        let start = start.filter(|start| start.saturating_add(held) <= file_len && len <= most);
        let start = start.ok_or_else(|| damaged(&name, "it claims more bytes than it holds"))?;

        let raw = || At(Arc::clone(&self.file), start).take(held);
        let first: Box<dyn Read> =
            if is_deflated { Box::new(DeflateDecoder::new(raw())) } else { Box::new(raw()) };
        let mut bytes = Vec::new();
        first.take(MAX_HEADER).read_to_end(&mut bytes).map_err(|error| damaged(&name, error))?;
        let parsed = Parsed::new(&bytes, len).map_err(|problem| Error::file(&name, problem))?;
        let (dtype, is_swapped) = (parsed.header.dtype, parsed.is_swapped);
        let store: Arc<dyn Store> = if is_deflated {
            let copy = Flat::nameless(&std::env::temp_dir())?;
            Arc::new(Inflating {
                name: name.clone(),
                copy: Flat { start: parsed.offset, dtype, is_swapped, ..copy },
                rest: Mutex::new(Ok(CrcReader::new(DeflateDecoder::new(raw())))),
                done: AtomicU64::new(0),
                end: parsed.offset + parsed.header.bytes() as u64,
                len,
                checksum: entry.crc32(),
            })
        } else {
            let (file, start) = (Arc::clone(&self.file), start + parsed.offset);
            Arc::new(Flat { file, path: name.clone(), start, dtype, is_swapped })
        };
        Ok(Opened::npy(name, &parsed, store))
    }
}

type Inflater = CrcReader<DeflateDecoder<Take<At<Arc<File>>>>>;

/// A deflated member. It can only be decoded from its start, so that goes to a temporary file, as
/// far as any chunk has needed. Chunks are then read from there, in any order and in every pass.
struct Inflating {
    name: PathBuf,
    copy: Flat,
    /// After a failure it has lost its place, so the failure stays.
    rest: Mutex<Result<Inflater>>,
    /// The bytes in the copy, where the array ends, and the member's bytes in all.
    done: AtomicU64,
    end: u64,
    len: u64,
    checksum: u32,
}

impl Inflating {
    /// Adds a block to the copy. The checksum is compared before the array's last bytes are given out.
    fn advance(&self, rest: &mut Inflater) -> Result<()> {
        let done = self.done.load(SeqCst);
        let mut block = vec![0; (self.end - done).min(BLOCK as u64) as usize];
        let failed = |error| damaged(&self.name, error);
        rest.read_exact(&mut block).map_err(failed)?;
        if done + block.len() as u64 == self.end {
            io::copy(&mut rest.take(self.len - self.end), &mut io::sink()).map_err(failed)?;
            if rest.crc().sum() != self.checksum {
                return Err(damaged(&self.name, "its checksum is wrong"));
            }
        }
        io::Write::write_all(&mut At(&*self.copy.file, done), &block)
            .map_err(|error| Error::writing(&self.copy.path, error))?;
        self.done.store(done + block.len() as u64, SeqCst);
        Ok(())
    }
}

impl Store for Inflating {
    fn read(&self, request: Request<'_>, packed: &mut [u8]) -> Result<()> {
        let needed = self.copy.start + (request.first + span(request.axes, request.size)) as u64;
        while self.done.load(SeqCst) < needed {
            let rest = &mut *lock(&self.rest);
            if self.done.load(SeqCst) < needed {
                let advanced = self.advance(rest.as_mut().map_err(|error| error.clone())?);
                advanced.inspect_err(|error| *rest = Err(error.clone()))?;
            }
        }
        self.copy.read(request, packed)
    }

    fn write(&self, _: Request<'_>, _: &[u8]) -> Result<()> {
        unreachable!("an opened array is never a target")
    }

    fn verbs(&self) -> [&'static str; 2] {
        ["decode", "encode"]
    }
}

/// An archive in the making.
pub(crate) struct NewNpz {
    replacement: Replacement,
    /// After a failure a member is half there, so the failure stays.
    archive: Result<ZipWriter<BufWriter<File>>>,
    names: Vec<String>,
    method: CompressionMethod,
}

impl NewNpz {
    pub fn begin(path: &Path, compresses: bool) -> Result<Self> {
        let replacement = Replacement::begin(path)?;
        let file = replacement.file().try_clone().map_err(|error| replacement.failure(error))?;
        let archive = Ok(ZipWriter::new(BufWriter::with_capacity(BLOCK, file)));
        let method =
            if compresses { CompressionMethod::Deflated } else { CompressionMethod::Stored };
        Ok(Self { replacement, archive, names: Vec::new(), method })
    }

    /// A `.npy` file beside the archive. Chunks arrive in any order, and zip takes bytes only in theirs.
    pub(super) fn draft(&self, name: &str, header: &Header) -> Result<Flat> {
        if name.is_empty() || self.names.iter().any(|own| own == name) {
            let problem = format!("{name:?} is empty or taken; give each array a name of its own");
            return Err(Error::invalid("member name", problem));
        }
        let file = Arc::new(self.replacement.scratch()?);
        Created::start_npy(file, self.replacement.path(), header)
    }

    pub(super) fn append(&mut self, name: &str, draft: &Flat) -> Result<()> {
        let archive = self.archive.as_mut().map_err(|error| error.clone())?;
        let options = SimpleFileOptions::default().compression_method(self.method).large_file(true);
        let mut bytes = BufReader::with_capacity(BLOCK, At(&*draft.file, 0));
        let started = archive.start_file(format!("{name}.npy"), options).map_err(io_error);
        if let Err(error) = started.and_then(|()| io::copy(&mut bytes, archive)) {
            self.archive = Err(self.replacement.failure(error));
        }
        self.names.push(name.into());
        self.archive.as_ref().map(drop).map_err(Error::clone)
    }

    pub fn commit(self) -> Result<()> {
        let finished = self.archive?.finish().map_err(io_error);
        let flushed = finished.and_then(|mut file| io::Write::flush(&mut file));
        flushed.map_err(|error| self.replacement.failure(error))?;
        self.replacement.commit()
    }
}

fn io_error(error: ZipError) -> io::Error {
    if let ZipError::Io(error) = error { error } else { io::Error::other(error) }
}

//! Opens an archive, and reads its members.

use super::BLOCK;
use super::checksum::Checksummed;
use crate::files::archive::{Archive, ArchivedFile, damaged};
use crate::files::flat::{FlatStore, span};
use crate::files::npy::{ParsedHeader, read_start};
use crate::files::opened::Opened;
use crate::files::position::At;
use crate::job::{Request, Store};
use crate::sync::lock;
use crate::{Error, Result};
use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use std::fs::File;
use std::io::{self, Read, Take};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};

pub(in crate::files) struct Npz(pub Archive);

fn compare(name: &Path, found: u32, expected: u32) -> Result<()> {
    if found == expected { Ok(()) } else { Err(damaged(name, "its checksum is wrong")) }
}

impl Npz {
    /// Returns the names of the arrays. Other files are left out.
    pub fn members(&self) -> Vec<String> {
        self.0
            .names()
            .filter_map(|name| name.as_ref().strip_suffix(".npy").map(String::from))
            .collect()
    }

    pub fn open_member(&self, member: &str, name: PathBuf) -> Result<Opened> {
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::Unsupported => Error::file(&name, error),
            _ => damaged(&name, error),
        };
        let found: Option<ArchivedFile> = self.0.find(&format!("{member}.npy")).map_err(failed)?;
        let entry: ArchivedFile =
            found.ok_or_else(|| damaged(&name, "a name is not valid text"))?;
        let bytes: Vec<u8> = read_start(entry.contents()).map_err(failed)?;
        let parsed: ParsedHeader =
            ParsedHeader::new(&bytes, entry.len).map_err(|problem| Error::file(&name, problem))?;
        let (dtype, is_swapped) = (parsed.header.dtype, parsed.is_swapped);
        // A damaged header can make an array look empty, or shorter than its member, and a program
        // may use that shape without reading any element. So in those cases the checksum is
        // compared at once.
        if parsed.header.bytes() == 0 || parsed.ignored > 0 {
            entry.copy_checked(&mut io::sink()).map_err(failed)?;
        }
        if !entry.is_deflated {
            let ArchivedFile { archive, start, len, checksum, .. } = entry;
            let file: Arc<Checksummed> = Arc::new(Checksummed::new(archive, start..start + len));
            let flat: FlatStore<Checksummed> = FlatStore {
                file,
                path: name.clone(),
                start: start + parsed.offset,
                dtype,
                is_swapped,
            };
            return Ok(Opened::npy(name, &parsed, Stored { flat, checksum }, self.0.file.clone()));
        }
        let copy: FlatStore = FlatStore::nameless(&std::env::temp_dir())?;
        let store: Inflating = Inflating {
            name: name.clone(),
            copy: FlatStore { start: parsed.offset, dtype, is_swapped, ..copy },
            rest: Mutex::new(Ok(CrcReader::new(DeflateDecoder::new(entry.raw())))),
            done: AtomicU64::new(0),
            end: parsed.offset + parsed.header.bytes() as u64,
            entry,
            is_intact: AtomicBool::new(false),
        };
        let mut opened: Opened = Opened::npy(name, &parsed, store, self.0.file.clone());
        opened.description.codecs.push("deflate".into());
        Ok(opened)
    }
}

/// A member that is not compressed, and so is read where it lies.
struct Stored {
    flat: FlatStore<Checksummed>,
    checksum: u32,
}

impl Store for Stored {
    fn read(&self, request: Request<'_>, packed: &mut [u8]) -> Result<()> {
        self.flat.read(request, packed)
    }

    fn compare_checksums(&self) -> Result<()> {
        let FlatStore { file, path, .. } = &self.flat;
        let found: u32 = file.finish().map_err(|error: io::Error| Error::reading(path, error))?;
        compare(path, found, self.checksum)
    }
}

type Inflater = CrcReader<DeflateDecoder<Take<At<Arc<File>>>>>;

/// A deflated member. Deflate can only be decoded from the start, so the member is inflated into a
/// temporary file, as far as any chunk has needed. Chunks are then read from that file, in any
/// order and in every pass.
struct Inflating {
    name: PathBuf,
    /// The temporary file that holds the inflated bytes.
    copy: FlatStore,
    /// The decoder for the rest of the member. After a failure the decoder has lost its position,
    /// so the error takes its place for good.
    rest: Mutex<Result<Inflater>>,
    /// The number of bytes that have been inflated into `copy`.
    done: AtomicU64,
    /// The offset in the inflated member at which the array ends.
    end: u64,
    entry: ArchivedFile,
    /// Whether the checksum has been found right.
    is_intact: AtomicBool,
}

impl Inflating {
    /// Adds a block to the copy. The checksum is compared before the array's last bytes are given out.
    fn advance(&self, rest: &mut Inflater) -> Result<()> {
        let done = self.done.load(SeqCst);
        let mut block = vec![0; (self.end - done).min(BLOCK as u64) as usize];
        let failed = |error| damaged(&self.name, error);
        rest.read_exact(&mut block).map_err(failed)?;
        if done + block.len() as u64 == self.end {
            io::copy(&mut rest.take(self.entry.len - self.end), &mut io::sink()).map_err(failed)?;
            compare(&self.name, rest.crc().sum(), self.entry.checksum)?;
            self.is_intact.store(true, SeqCst);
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

    fn verbs(&self) -> [&'static str; 2] {
        ["decode", "encode"]
    }

    /// Compares the checksum even if only a slice was read. In that case the member is inflated
    /// anew and discarded, which takes no disk space.
    fn compare_checksums(&self) -> Result<()> {
        // Evaluations that end together wait here for the first, so that the member is inflated
        // only once.
        let _turn: MutexGuard<'_, Result<Inflater>> = lock(&self.rest);
        if !self.is_intact.load(SeqCst) {
            self.entry
                .copy_checked(&mut io::sink())
                .map_err(|how: io::Error| damaged(&self.name, how))?;
            self.is_intact.store(true, SeqCst);
        }
        Ok(())
    }
}

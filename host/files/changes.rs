//! Notices that a file has changed since it was opened.

use super::position::Positioned;
use crate::job::{Request, Store};
use crate::{Error, Result};
use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

/// The longest step of the clock from which files get their modification times.
const CLOCK_TICK: Duration = Duration::from_millis(16);
/// The number of bytes at a file's start that are compared too. Some file systems have times in
/// whole seconds, and a changed dtype or shape must be noticed even there.
const COMPARED: u64 = 256;

/// The metadata that a write to a file changes. A new name, owner or link changes neither field,
/// and leaves the contents valid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Version {
    len: u64,
    modified: Option<SystemTime>,
}

impl Version {
    pub fn from_metadata(metadata: &Metadata) -> Self {
        Self { len: metadata.len(), modified: metadata.modified().ok() }
    }

    /// Waits until any further write would give the file a later time. Reading must start only
    /// after this, or a write in the same clock tick would go unnoticed.
    pub fn settled(self) -> Self {
        let Some(modified) = self.modified else { return self };
        // A time that is further ahead comes from another machine's clock, and no wait would help.
        while modified.duration_since(file_clock()).is_ok_and(|ahead: Duration| ahead <= CLOCK_TICK)
        {
            std::thread::sleep(Duration::from_micros(250));
        }
        self
    }
}

/// Returns the earliest time that a file would get if it were written now.
fn file_clock() -> SystemTime {
    #[cfg(target_os = "linux")]
    {
        // SAFETY: `timespec` is a C struct of integers, for which zeroes are valid.
        let mut now: libc::timespec = unsafe { std::mem::zeroed() };
        // SAFETY: the call only writes to `now`.
        if unsafe { libc::clock_gettime(libc::CLOCK_REALTIME_COARSE, &mut now) } == 0 {
            return SystemTime::UNIX_EPOCH + Duration::new(now.tv_sec as u64, now.tv_nsec as u32);
        }
    }
    SystemTime::now() - CLOCK_TICK
}

/// Makes the error for an array that has changed since it was opened.
pub(super) fn changed(name: &Path) -> Error {
    Error::file(name, "it has changed since it was opened; open it again")
}

/// An open file, with its version and its first bytes at the time of opening. If another file takes
/// over the path, this one is not affected.
#[derive(Clone)]
pub(super) struct WatchedFile {
    pub file: Arc<File>,
    path: PathBuf,
    version: Version,
    start: Vec<u8>,
}

impl WatchedFile {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> io::Result<Self> {
            let file: Arc<File> = Arc::new(File::open(path)?);
            let version: Version = Version::from_metadata(&file.metadata()?).settled();
            let start: Vec<u8> = start_of(&file, version)?;
            Ok(Self { file, path: path.to_owned(), version, start })
        };
        open().map_err(|error: io::Error| Error::reading(path, error))
    }

    /// Returns the length that the file had when it was opened.
    pub fn len(&self) -> u64 {
        self.version.len
    }

    /// Fails if the file has changed since it was opened.
    pub fn check(&self) -> Result<()> {
        let failed = |error: io::Error| Error::reading(&self.path, error);
        let now: Version = Version::from_metadata(&self.file.metadata().map_err(failed)?);
        if now.len < self.version.len {
            Err(failed(io::ErrorKind::UnexpectedEof.into()))
        } else if now != self.version || start_of(&self.file, now).map_err(failed)? != self.start {
            Err(changed(&self.path))
        } else {
            Ok(())
        }
    }
}

fn start_of(file: &File, version: Version) -> io::Result<Vec<u8>> {
    let mut start: Vec<u8> = vec![0; version.len.min(COMPARED) as usize];
    file.read_bytes(0, &mut start).map(|()| start)
}

/// A store that reads one file, and reports an error if that file has changed.
pub(super) struct WatchedStore<S> {
    pub store: S,
    pub file: WatchedFile,
}

impl<S: Store> Store for WatchedStore<S> {
    fn read(&self, request: Request<'_>, packed: &mut [u8]) -> Result<()> {
        self.store.read(request, packed)
    }

    fn verbs(&self) -> [&'static str; 2] {
        self.store.verbs()
    }

    fn check_unchanged(&self, _: Instant) -> Result<()> {
        self.file.check()
    }

    fn compare_checksums(&self) -> Result<()> {
        self.store.compare_checksums()
    }
}

//! Finds out what a path holds, and opens an array in it.

use super::archive::Archive;
use super::changes::WatchedFile;
use super::flat::FlatStore;
use super::format::{is_classic_netcdf, is_hdf5, is_zarr, is_zip, zarr_root_in};
use super::npy::{MAGIC, ParsedHeader, read_start};
use super::npz::Npz;
use super::opened::Opened;
use super::position::At;
use crate::{Error, Result};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A message lists up to this many of a file's arrays.
const MOST_LISTED: usize = 20;

/// A file or folder that holds one array or several.
enum Container {
    Npy(Box<Opened>),
    Npz(Npz),
    #[cfg(feature = "zarr")]
    Zarr(super::zarr::Location),
    #[cfg(feature = "hdf5")]
    Hdf5(super::hdf5::Hdf5),
    #[cfg(feature = "hdf5")]
    Netcdf(super::netcdf::ClassicNetcdf),
}

impl Container {
    /// Opens a path in the format that its contents show, whatever its extension is.
    fn open(path: &Path) -> Result<Self> {
        let failed = |error: io::Error| Error::reading(path, error);
        // The file's type is checked before opening it, because opening a pipe would wait for a
        // writer.
        let kind: fs::FileType = fs::metadata(path).map_err(failed)?.file_type();
        if kind.is_dir() && is_zarr(path) {
            #[cfg(feature = "zarr")]
            return super::zarr::Location::in_folder(path).map(Self::Zarr);
            #[cfg(not(feature = "zarr"))]
            return Err(super::format::without_zarr(path));
        } else if kind.is_dir() {
            let problem = "it is a directory with no Zarr array; name a file in it, or a pattern such as *.npy";
            return Err(Error::file(path, problem));
        } else if !kind.is_file() {
            let problem =
                "it is a pipe or a device, which can be read only once; save it as a file";
            return Err(Error::file(path, problem));
        }

        let watched: WatchedFile = WatchedFile::open(path)?;
        let (file, len): (Arc<File>, u64) = (Arc::clone(&watched.file), watched.len());
        let start: Vec<u8> = read_start(At(&*file, 0)).map_err(failed)?;
        if is_zip(&start) {
            let archive: Archive = Archive::open(path, watched)?;
            return match zarr_root_in(&archive) {
                None => Ok(Self::Npz(Npz(archive))),
                #[cfg(feature = "zarr")]
                Some(root) => {
                    Ok(Self::Zarr(super::zarr::Location::in_archive(archive, root, path)))
                }
                #[cfg(not(feature = "zarr"))]
                Some(_) => Err(super::format::without_zarr(path)),
            };
        } else if !start.starts_with(MAGIC) && (is_classic_netcdf(&start) || is_hdf5(&start)) {
            #[cfg(feature = "hdf5")]
            return match is_classic_netcdf(&start) {
                true => super::netcdf::ClassicNetcdf::open(path, watched).map(Self::Netcdf),
                false => super::hdf5::Hdf5::open(path, watched).map(Self::Hdf5),
            };
            #[cfg(not(feature = "hdf5"))]
            return Err(Error::file(
                path,
                "this build has no HDF5 or netCDF; build ndstream with `--features hdf5`",
            ));
        }
        // Whatever else it is must be a `.npy` file, and its parser says so if it is not.
        let parsed: ParsedHeader =
            ParsedHeader::new(&start, len).map_err(|problem| Error::file(path, problem))?;
        let (dtype, is_swapped) = (parsed.header.dtype, parsed.is_swapped);
        let flat: FlatStore =
            FlatStore { file, path: path.to_owned(), start: parsed.offset, dtype, is_swapped };
        Ok(Self::Npy(Box::new(Opened::npy(path.to_owned(), &parsed, flat, watched))))
    }

    /// Returns the names of the arrays, or `None` if the container is a single array with no name.
    fn members(&self) -> Result<Option<Vec<String>>> {
        match self {
            Self::Npy(_) => Ok(None),
            Self::Npz(archive) => Ok(Some(archive.members())),
            #[cfg(feature = "zarr")]
            Self::Zarr(root) => root.members(),
            #[cfg(feature = "hdf5")]
            Self::Hdf5(file) => file.members().map(Some),
            #[cfg(feature = "hdf5")]
            Self::Netcdf(file) => Ok(Some(file.members())),
        }
    }

    /// Opens an array that the container has. `member` is empty for a single array with no name.
    fn open_member(&self, path: &Path, member: &str) -> Result<Opened> {
        let mut name = path.as_os_str().to_owned();
        name.push(if member.is_empty() { String::new() } else { format!(":{member}") });
        let name: PathBuf = name.into();
        match self {
            Self::Npy(opened) => Ok(Opened::clone(opened)),
            Self::Npz(archive) => archive.open_member(member, name),
            #[cfg(feature = "zarr")]
            Self::Zarr(root) => super::zarr::open(root.join(member), name),
            #[cfg(feature = "hdf5")]
            Self::Hdf5(file) => file.open_member(member, name),
            #[cfg(feature = "hdf5")]
            Self::Netcdf(file) => file.open_member(member, name),
        }
    }

    /// Whether a tree of groups has `member`. Such a tree may be too large to list, or have parts that cannot be.
    fn has_without_listing(&self, _member: &str) -> Result<bool> {
        match self {
            #[cfg(feature = "zarr")]
            Self::Zarr(root) => Ok(root.has(_member)),
            #[cfg(feature = "hdf5")]
            Self::Hdf5(file) => file.has(_member),
            _ => Ok(false),
        }
    }
}

/// Returns the names of the arrays at `path`, or `None` if it holds a single array with no name.
pub(crate) fn members(path: &Path) -> Result<Option<Vec<String>>> {
    Container::open(path)?.members()
}

/// Opens the array `member` at `path`. With no `member`, the path must hold just one array.
pub(crate) fn open(path: &Path, member: Option<&str>) -> Result<Opened> {
    let container: Container = Container::open(path)?;
    let listed: Option<Vec<String>> = match member {
        Some(member) if container.has_without_listing(member)? => Some(vec![member.into()]),
        _ => container.members()?,
    };
    let member: String = match (listed, member) {
        (None, None) => String::new(),
        (None, Some(member)) => {
            let problem =
                format!("it is one array, and has no member {member:?}; name only the file");
            return Err(Error::file(path, problem));
        }
        (Some(all), member) => {
            pick(all, member, path).map_err(|problem| Error::file(path, problem))?
        }
    };
    container.open_member(path, &member)
}

/// Opens each array at `path` in turn, and gives its name too. The file's structures are read only once.
pub(crate) fn open_all(
    path: &Path,
) -> Result<impl ExactSizeIterator<Item = (String, Result<Opened>)> + use<>> {
    let (container, path): (Container, PathBuf) = (Container::open(path)?, path.to_owned());
    let members: Vec<String> = container.members()?.unwrap_or_else(|| vec![String::new()]);
    Ok(members
        .into_iter()
        .map(move |member: String| (member.clone(), container.open_member(&path, &member))))
}

fn pick(mut all: Vec<String>, wanted: Option<&str>, path: &Path) -> Result<String, String> {
    // NumPy takes a member's name with its extension too.
    let find = |name: &str| all.iter().position(|listed| listed == name);
    let found = match wanted {
        Some(name) => find(name).or_else(|| find(name.strip_suffix(".npy")?)),
        None => (all.len() == 1).then_some(0),
    };
    if let Some(index) = found {
        return Ok(all.swap_remove(index));
    }
    let more = if all.len() > MOST_LISTED { ", ..." } else { "" };
    let listed = all[..all.len().min(MOST_LISTED)].join(", ") + more;
    Err(match wanted {
        _ if all.is_empty() => "it holds no array; name another file".into(),
        Some(name) => format!("it has no array {name:?}; name one of {listed}"),
        None => {
            let example: String = format!("{}:{}", path.display(), all[0]);
            format!("it holds {} arrays; name one of {listed}, as in {example}", all.len())
        }
    })
}

//! Recognises file formats: an output's by its extension, and an input's by its contents.

use super::archive::Archive;
use crate::{Error, Result};
use std::path::Path;

/// The extensions of formats that ndstream does not write. A `.npy` file under such a name would
/// mislead.
const FOREIGN: &str = "\
    7z arrow asdf avi avro bil bip bmp bp bsq bz2 cdf cdl cif ckpt csv czi db dcm docx dta duckdb edf envi \
    exr fcs feather fit fits flac fts geotiff gguf gif gpkg grb grb2 grd grib grib2 gz h4 h5 h5ad h5mu hd5 \
    hdf hdf4 hdf5 he4 he5 heic html ipc jld jld2 joblib jp2 jpeg jpg json jsonl keras las laz lif lmdb loom \
    lz4 mat md mha mkv mov mp3 mp4 mrc mseed msgpack mtx mtz n5 nc nc3 nc4 nd2 netcdf nii nrrd nxs obj ods \
    ogg ome onnx orc parq parquet pb pdb pdf pgm pickle pkl ply png ppm pptx pq pt pth py rar raw rda rdata \
    rds root rs sac safetensors sas7bdat sav segy sgy shp sqlite sqlite3 stl su svg tar tfrecord tgz tif \
    tiff toml tsv txt vti vtk vtu wav webp xls xlsx xml xyz xz yaml yml zip zst";

/// A format that ndstream writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Npy,
    Npz,
    Zarr,
}

pub(super) fn extension_of(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

impl Format {
    /// Returns the format that the extension of `path` names. An unknown extension gives `.npy`.
    pub fn named_by(path: &Path) -> Result<Self> {
        let extension: String = extension_of(path);
        let is_foreign = |name: &str| FOREIGN.split(' ').any(|foreign: &str| foreign == name);
        let problem: String = match extension.split_once(':') {
            None if extension == "npz" => return Ok(Self::Npz),
            None if extension == "zarr" => return Ok(Self::Zarr),
            None if is_foreign(&extension) => {
                format!(
                    "ndstream does not write .{extension} files; end the name in .npy, .npz or .zarr"
                )
            }
            Some((name, _)) if is_foreign(name) || name == "npy" => {
                format!(
                    "ndstream does not write into .{name} files; name a member of a Zarr group or an .npz archive"
                )
            }
            _ => return Ok(Self::Npy),
        };
        Err(Error::file(path, problem))
    }
}

/// Each Zarr array and group has one of these files.
const ZARR_FILES: [&str; 3] = ["zarr.json", ".zarray", ".zgroup"];

/// Returns whether a folder has the metadata of a Zarr array or group.
pub(super) fn is_zarr(folder: &Path) -> bool {
    ZARR_FILES.iter().any(|name: &&str| folder.join(name).is_file())
}

/// Returns the folder that is the root of the Zarr store in an archive, with its `/`, if there is a store. The
/// folder is empty for what zarr-python writes, and is the store's name for a store that was zipped later.
pub(super) fn zarr_root_in(archive: &Archive) -> Option<String> {
    let folder_of_metadata = |name: &str| {
        let (folder, file): (&str, &str) = name.split_at(name.rfind('/').map_or(0, |at| at + 1));
        ZARR_FILES.contains(&file).then(|| folder.to_owned())
    };
    archive.names().filter_map(|name| folder_of_metadata(name.as_ref())).min_by_key(String::len)
}

/// Returns whether a file that begins with `start` is HDF5. A program may put a block of its own before the
/// signature, as MATLAB does.
pub(super) fn is_hdf5(start: &[u8]) -> bool {
    let mut offsets = [0].into_iter().chain((9..20).map(|power: u32| 1 << power));
    offsets.any(|at: usize| start.get(at..at + 8) == Some(b"\x89HDF\r\n\x1a\n"))
}

pub(super) fn is_classic_netcdf(start: &[u8]) -> bool {
    matches!(start, [b'C', b'D', b'F', 1 | 2 | 5, ..])
}

/// Returns whether a file that begins with `start` is a zip archive, with members or without.
pub(super) fn is_zip(start: &[u8]) -> bool {
    matches!(start, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
}

/// Makes the error for a Zarr path in a build that lacks the feature.
#[cfg(not(feature = "zarr"))]
pub(super) fn without_zarr(path: &Path) -> Error {
    Error::file(path, "this build has no Zarr; build ndstream with `--features zarr`")
}

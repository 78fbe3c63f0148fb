//! The filters, through which each chunk passed when it was written.

use crate::files::chunked::{Compression, unshuffled};
use hdf5_reader::FilterRegistry;
use hdf5_reader::messages::filter_pipeline::FilterDescription;
use std::io;

/// A filter's number in the HDF Group's list, its name, and how it is undone, if ndstream can do that.
const KNOWN: &[(u16, &str, Option<Method>)] = &[
    (1, "gzip", Some(Method::Decompress(Compression::Zlib))),
    (2, "shuffle", Some(Method::Unshuffle)),
    (3, "fletcher32", Some(Method::ByParser)),
    (4, "szip", Some(Method::ByParser)),
    (5, "nbit", None),
    (6, "scaleoffset", Some(Method::ByParser)),
    (32000, "lzf", Some(Method::Decompress(Compression::Lzf))),
    // The feature `zarr` brings these three libraries.
    #[cfg(feature = "zarr")]
    (307, "bzip2", Some(Method::Decompress(Compression::Bzip2))),
    #[cfg(feature = "zarr")]
    (32001, "blosc", Some(Method::Decompress(Compression::Blosc))),
    #[cfg(feature = "zarr")]
    (32015, "zstd", Some(Method::Decompress(Compression::Zstd))),
];

#[derive(Clone, Copy)]
enum Method {
    Decompress(Compression),
    Unshuffle,
    /// The crate that parses the file has this filter too.
    ByParser,
}

/// A dataset's filters, in the order of encoding.
pub(super) struct Filters {
    steps: Vec<(Method, &'static str, FilterDescription)>,
    registry: FilterRegistry,
}

impl Filters {
    /// The error names a filter that ndstream lacks.
    pub fn new(filters: &[FilterDescription]) -> Result<Self, String> {
        let step =
            |filter: &FilterDescription| match KNOWN.iter().find(|known| known.0 == filter.id) {
                Some(&(_, name, Some(method))) => Ok((method, name, filter.clone())),
                known => {
                    let name: &str =
                        known.map(|known| known.1).or(filter.name.as_deref()).unwrap_or("");
                    // A plugin's name goes on with where to get it.
                    let name: &str = name.split(';').next().unwrap_or(name);
                    let cure: &str = "save it with gzip, as `h5repack -f GZIP=1` does";
                    Err(format!(
                        "its filter {name:.40?}, number {}, is not supported; {cure}",
                        filter.id
                    ))
                }
            };
        Ok(Self {
            steps: filters.iter().map(step).collect::<Result<_, _>>()?,
            registry: FilterRegistry::new(),
        })
    }

    pub fn names(&self) -> Vec<String> {
        self.steps.iter().map(|&(_, name, _)| name.into()).collect()
    }

    /// Decodes a chunk of elements that have `size` bytes. No step may give more than `most` bytes. Bit `k` of
    /// `skipped` says that filter `k` was left out, as a compressor is for a chunk that it would enlarge.
    pub fn decode(
        &self,
        mut bytes: Vec<u8>,
        skipped: u32,
        size: usize,
        most: usize,
    ) -> io::Result<Vec<u8>> {
        for (k, (method, _, filter)) in self.steps.iter().enumerate().rev() {
            bytes = match method {
                _ if skipped.checked_shr(k as u32).is_some_and(|bits: u32| bits & 1 == 1) => {
                    continue;
                }
                Method::Decompress(compression) => compression.decompress(&bytes, most)?,
                Method::Unshuffle => unshuffled(&bytes, size)?,
                Method::ByParser => (self.registry)
                    .apply_with_limit(filter, &bytes, size, Some(most))
                    .map_err(io::Error::other)?,
            };
        }
        Ok(bytes)
    }
}

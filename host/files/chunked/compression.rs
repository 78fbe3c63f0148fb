//! Decompresses a chunk into no more memory than its metadata allow, whatever its bytes claim.
//!
//! The libraries compare the checksums of bzip2, gzip, XZ, zlib and Zstandard. The others have none.

use flate2::bufread::ZlibDecoder;
use std::io::{self, Read};

/// The most memory that an LZMA stream may ask for, in KiB. Its highest preset needs a quarter of that.
#[cfg(feature = "zarr")]
const MOST_LZMA_KIB: u32 = 256 << 10;

#[derive(Clone, Copy)]
pub(in crate::files) enum Compression {
    Zlib,
    #[cfg(feature = "hdf5")]
    Lzf,
    #[cfg(feature = "zarr")]
    Blosc,
    #[cfg(feature = "zarr")]
    Bzip2,
    #[cfg(feature = "zarr")]
    Gzip,
    /// One block of LZ4 after its decoded length, as numcodecs writes it.
    #[cfg(feature = "zarr")]
    Lz4,
    /// The old `.lzma` format.
    #[cfg(feature = "zarr")]
    Lzma,
    /// LZMA2 without a container, of bytes from which those this far before may have been subtracted.
    #[cfg(feature = "zarr")]
    RawLzma2 {
        delta: Option<usize>,
    },
    #[cfg(feature = "zarr")]
    Xz,
    #[cfg(feature = "zarr")]
    Zstd,
}

/// Makes the error for stored bytes that cannot be a chunk of the expected type.
pub(in crate::files) fn wrong_size() -> io::Error {
    io::Error::other("it has another size than the metadata say")
}

/// Allocates an empty buffer with room for `len` bytes. A lack of memory is an error, not an abort.
pub(in crate::files) fn with_room(len: usize) -> io::Result<Vec<u8>> {
    let mut bytes: Vec<u8> = Vec::new();
    bytes.try_reserve_exact(len)?;
    Ok(bytes)
}

/// Allocates a buffer of `len` zeroes. A lack of memory is an error, not an abort.
pub(in crate::files) fn zeroed(len: usize) -> io::Result<Vec<u8>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| io::ErrorKind::OutOfMemory.into())
}

impl Compression {
    /// Returns the most bytes that any of the compressors makes of `len` bytes.
    pub fn bound(len: usize) -> usize {
        len.saturating_add(len / 4).saturating_add(1024)
    }

    /// Decompresses a chunk that should have at most `most` bytes. If the chunk has more, this
    /// either fails or returns `most + 1` bytes, which the caller refuses.
    pub fn decompress(self, compressed: &[u8], most: usize) -> io::Result<Vec<u8>> {
        match self {
            Self::Zlib => read_up_to(ZlibDecoder::new(compressed), most),
            #[cfg(feature = "hdf5")]
            Self::Lzf => {
                fill_up_to(most, |bytes: &mut [u8]| lzf_rust::decompress(compressed, bytes))
            }
            #[cfg(feature = "zarr")]
            Self::Blosc => {
                let mut bytes: Vec<u8> = with_room(most)?;
                decompress_blosc(compressed, &mut bytes).map(|()| bytes)
            }
            #[cfg(feature = "zarr")]
            Self::Bzip2 => read_up_to(bzip2::bufread::MultiBzDecoder::new(compressed), most),
            #[cfg(feature = "zarr")]
            Self::Gzip => read_up_to(flate2::bufread::MultiGzDecoder::new(compressed), most),
            #[cfg(feature = "zarr")]
            Self::Lz4 => {
                let block: &[u8] = compressed.get(4..).ok_or_else(wrong_size)?;
                fill_up_to(most, |bytes: &mut [u8]| lz4_flex::block::decompress_into(block, bytes))
            }
            #[cfg(feature = "zarr")]
            Self::Lzma => read_up_to(
                lzma_rust2::LzmaReader::new_mem_limit(compressed, MOST_LZMA_KIB, None)?,
                most,
            ),
            #[cfg(feature = "zarr")]
            Self::RawLzma2 { delta } => {
                // No match can lie further back than the chunk is long.
                let window: u32 = most.clamp(4096, (MOST_LZMA_KIB as usize) << 10) as u32;
                let reader = lzma_rust2::Lzma2Reader::new(compressed, window, None);
                match delta {
                    Some(distance) => read_up_to(
                        lzma_rust2::filter::delta::DeltaReader::new(reader, distance),
                        most,
                    ),
                    None => read_up_to(reader, most),
                }
            }
            #[cfg(feature = "zarr")]
            Self::Xz => read_up_to(
                lzma_rust2::XzReader::new_mem_limit(compressed, true, MOST_LZMA_KIB),
                most,
            ),
            #[cfg(feature = "zarr")]
            Self::Zstd => {
                let mut bytes: Vec<u8> = with_room(most)?;
                zstd::bulk::Decompressor::new()?.decompress_to_buffer(compressed, &mut bytes)?;
                Ok(bytes)
            }
        }
    }
}

/// Reads `decoder` to its end, where its checksum is, or to one byte past `most`.
fn read_up_to(decoder: impl Read, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes: Vec<u8> = with_room(most.saturating_add(1))?;
    decoder.take(bytes.capacity() as u64).read_to_end(&mut bytes).map(|_| bytes)
}

/// Returns what `decode` writes to a buffer of `most` bytes. It must return how many it has written.
fn fill_up_to<E: ToString>(
    most: usize,
    decode: impl FnOnce(&mut [u8]) -> Result<usize, E>,
) -> io::Result<Vec<u8>> {
    let mut bytes: Vec<u8> = zeroed(most)?;
    let len: usize = decode(&mut bytes).map_err(|how: E| io::Error::other(how.to_string()))?;
    bytes.truncate(len);
    Ok(bytes)
}

/// Undoes the shuffle that helps a compressor: the first bytes of all elements come first, then their second
/// bytes, and so on. Bytes that are left over after the last whole element stay where they are.
pub(in crate::files) fn unshuffled(shuffled: &[u8], size: usize) -> io::Result<Vec<u8>> {
    /// With a size that it knows, the compiler moves many bytes at once.
    fn interleave<const SIZE: usize>(shuffled: &[u8], elements: &mut [u8]) {
        let elements: &mut [[u8; SIZE]] = elements.as_chunks_mut().0;
        let count: usize = elements.len();
        let planes: [&[u8]; SIZE] = std::array::from_fn(|byte| &shuffled[byte * count..][..count]);
        for (k, element) in elements.iter_mut().enumerate() {
            *element = planes.map(|plane: &[u8]| plane[k]);
        }
    }
    let mut bytes: Vec<u8> = zeroed(shuffled.len())?;
    let count: usize = shuffled.len() / size;
    let (elements, rest): (&mut [u8], &mut [u8]) = bytes.split_at_mut(count * size);
    match size {
        2 => interleave::<2>(shuffled, elements),
        4 => interleave::<4>(shuffled, elements),
        8 => interleave::<8>(shuffled, elements),
        _ => (0..elements.len())
            .for_each(|at: usize| elements[at] = shuffled[at % size * count + at / size]),
    }
    rest.copy_from_slice(&shuffled[count * size..]);
    Ok(bytes)
}

/// Decompresses into `bytes`, which must be empty, without going past its capacity.
#[cfg(feature = "zarr")]
fn decompress_blosc(compressed: &[u8], bytes: &mut Vec<u8>) -> io::Result<()> {
    let (source, mut len): (*const std::ffi::c_void, usize) = (compressed.as_ptr().cast(), 0);
    // SAFETY: Blosc reads no more of `compressed` than the length that it is given.
    let status: i32 =
        unsafe { blosc_src::blosc_cbuffer_validate(source, compressed.len(), &mut len) };
    if status != 0 || len > bytes.capacity() {
        return Err(io::Error::other("its Blosc header is damaged"));
    }
    // SAFETY: the header agrees with the length of `compressed`, so Blosc reads only inside that.
    // It writes at most `len` bytes, for which `bytes` has room.
    let written: i32 =
        unsafe { blosc_src::blosc_decompress_ctx(source, bytes.as_mut_ptr().cast(), len, 1) };
    if usize::try_from(written) != Ok(len) {
        return Err(io::Error::other("Blosc cannot decompress it"));
    }
    // SAFETY: Blosc has reported that it wrote these bytes.
    unsafe { bytes.set_len(len) };
    Ok(())
}

//! The header of a `.npy` file: a magic string, a version, a length and a dictionary.

use super::descr;
use super::dictionary::{self, damaged};
use crate::files::dtype::Dtype;
use crate::files::format::is_zip;
use crate::files::shape::format_shape;
use crate::job::{Operand, Store};
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy pads a header to a multiple of this many bytes.
const ALIGNMENT: usize = 64;
/// The most axes that NumPy allows.
const MAX_AXES: usize = 64;

/// The most bytes that are read of a file's start. A plain array's header is far shorter.
const MAX_HEADER: u64 = 1 << 20;
/// The magic string, the version and the dictionary's length take at most this many bytes.
const MAX_PREAMBLE: u64 = 12;

/// Reads enough of a file to tell its format, and to give to [`ParsedHeader::new`]. Of a `.npy` file that is only the header.
pub fn read_start(mut file: impl Read) -> io::Result<Vec<u8>> {
    let mut start: Vec<u8> = Vec::with_capacity(2 * ALIGNMENT);
    file.by_ref().take(MAX_PREAMBLE).read_to_end(&mut start)?;
    if is_zip(&start) {
        return Ok(start);
    }
    // The signature of an HDF5 file may lie far from its start.
    let end: u64 = dictionary_range(&start).map_or(MAX_HEADER, |range: Range<u64>| range.end);
    file.take(end.min(MAX_HEADER).saturating_sub(MAX_PREAMBLE)).read_to_end(&mut start)?;
    Ok(start)
}

/// An array's type and layout.
#[derive(Clone)]
pub struct Header {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub fortran_order: bool,
}

impl Header {
    /// Returns the size of all elements together.
    pub fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.size()
    }

    /// Checks that the array is not too large, and says which limit it exceeds if it is. The other
    /// methods may overflow unless this check has passed.
    pub fn check(&self) -> Result<(), String> {
        if self.shape.len() > MAX_AXES {
            return Err(format!("more than {MAX_AXES} axes"));
        }
        // Even an empty array needs strides, so its other lengths must not overflow either.
        let mut lengths = self.shape.iter();
        match lengths.try_fold(self.dtype.size(), |span, &len| span.checked_mul(len.max(1))) {
            Some(bytes) if isize::try_from(bytes).is_ok() => Ok(()),
            _ => Err(format!("shape {}, more than any file holds", format_shape(&self.shape))),
        }
    }

    /// Returns the array as an operand in `store`, whose addresses must be offsets from the first
    /// element.
    pub fn operand(&self, store: Arc<dyn Store>) -> Operand {
        let (rank, size) = (self.shape.len(), self.dtype.size());
        let (mut strides, mut stride) = (vec![0; rank], size);
        for inner in 0..rank {
            let axis = if self.fortran_order { inner } else { rank - 1 - inner };
            strides[axis] = stride as isize;
            stride *= self.shape[axis].max(1);
        }
        Operand { store: Some(store), ..Operand::new(0, self.shape.clone(), strides, size) }
    }

    /// Encodes the header for elements in this machine's byte order, as version 1.0, which every
    /// reader knows.
    pub fn encode(&self) -> Vec<u8> {
        let descr = descr::name_of(self.dtype);
        let shape = format_shape(&self.shape);
        let order = if self.fortran_order { "True" } else { "False" };
        let text = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}");
        let preamble = MAGIC.len() + 4;
        let len = (preamble + text.len() + 1).next_multiple_of(ALIGNMENT) - preamble;
        let padded = format!("{text:0$}\n", len - 1);
        // With at most `MAX_AXES` axes, the length fits.
        [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), padded.as_bytes()].concat()
    }
}

/// A header that has been read from a file, with the position of the elements in that file.
pub struct ParsedHeader {
    pub header: Header,
    /// The offset at which the elements begin.
    pub offset: u64,
    /// Whether the elements' byte order is the opposite of this machine's.
    pub is_swapped: bool,
    /// The number of bytes that follow the elements.
    pub ignored: u64,
}

impl ParsedHeader {
    /// Parses the `start` of a file, and checks the header's claims against the file's length.
    pub fn new(start: &[u8], file_len: u64) -> Result<Self, String> {
        let (text, offset) = find_dictionary(start, file_len)?;
        // Version 3 is UTF-8 and the others Latin-1, but only the names of fields go beyond ASCII.
        let text = String::from_utf8_lossy(text);
        let dictionary = dictionary::parse(&text)?;
        let (dtype, is_swapped) = descr::parse(dictionary.descr)?;
        let header =
            Header { dtype, shape: dictionary.shape, fortran_order: dictionary.fortran_order };
        header.check().map_err(|claim| damaged(&format!("it claims {claim}")))?;
        let shape = format_shape(&header.shape);
        let (claimed, held) = (header.bytes() as u64, file_len.saturating_sub(offset));
        if claimed > held {
            return Err(truncated(&format!(
                "its header claims {claimed} bytes of data, for {dtype} of shape {shape}, and it holds {held}"
            )));
        }
        Ok(Self { header, offset, is_swapped, ignored: held - claimed })
    }
}

/// Returns the dictionary's text, and the offset of its end.
fn find_dictionary(start: &[u8], file_len: u64) -> Result<(&[u8], u64), String> {
    let Range { start: first, end }: Range<u64> = dictionary_range(start)?;
    if end > file_len {
        return Err(truncated(&format!("it claims a header of {end} bytes, and holds {file_len}")));
    }
    let too_long = || damaged(&format!("it claims to be {end} bytes long"));
    Ok((start.get(first as usize..end as usize).ok_or_else(too_long)?, end))
}

/// Returns where the dictionary lies, according to the bytes before it.
fn dictionary_range(start: &[u8]) -> Result<Range<u64>, String> {
    let cut_short = || truncated("it ends inside its header");
    let (len, rest) = match start.strip_prefix(MAGIC) {
        Some([1, 0, a, b, rest @ ..]) => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        Some([2 | 3, 0, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        Some([1..=3, 0, ..] | [_] | []) => return Err(cut_short()),
        Some([major, minor, ..]) => {
            return Err(format!(
                "it has version {major}.{minor} of the .npy format; save it as 1.0, 2.0 or 3.0"
            ));
        }
        None if start.is_empty() => return Err("it is empty; save or copy the file again".into()),
        None if MAGIC.starts_with(start) => return Err(cut_short()),
        None => return Err(other_format(start).into()),
    };
    let first: u64 = (start.len() - rest.len()) as u64;
    Ok(first..first + u64::from(len))
}

fn other_format(start: &[u8]) -> &'static str {
    match start {
        [0x1f, 0x8b, ..] => "it is compressed with gzip; gunzip it first",
        _ => "it is not a .npy file, nor .npz, Zarr, HDF5 or netCDF; write one with numpy.save",
    }
}

fn truncated(how: &str) -> String {
    format!("it is truncated: {how}; save or copy the file again")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_header_of_an_array_is_read() {
        let header = Header { dtype: Dtype::F32, shape: vec![1000], fortran_order: false }.encode();
        let file = [&header[..], &[7; 4000]].concat();
        assert_eq!(read_start(&file[..]).unwrap(), header);
        assert_eq!(read_start(&file[1..]).unwrap(), file[1..]);
        assert_eq!(read_start(&[b"PK\x03\x04", &file[..]].concat()[..]).unwrap().len(), 12);
    }

    /// Parsing a mangled file must not panic, nor promise bytes that are not there.
    #[test]
    fn fuzzing_finds_no_panic_and_no_array_past_the_end() {
        let words =
            ["(", ")", ",", "'", "{", "}", "[", "9999999999", "0", "-", "L", "é", "\0", ":", "V"];
        let (mut rng, mut accepted) = (fastrand::Rng::with_seed(3), 0);
        for _ in 0..50_000 {
            let shape = (0..rng.usize(..4)).map(|_| rng.usize(..5)).collect();
            let header = Header { dtype: Dtype::F32, shape, fortran_order: rng.bool() };
            let mut file = [header.encode(), vec![0; header.bytes()]].concat();
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(..=file.len().min(80));
                let end = file.len().min(at + rng.usize(..3));
                match rng.u8(..4) {
                    0 => drop(file.splice(at..end, [rng.u8(..)])),
                    1 => file.truncate(at + 40),
                    _ => drop(file.splice(at..end, words[rng.usize(..words.len())].bytes())),
                }
            }
            if let Ok(parsed) =
                ParsedHeader::new(&read_start(&file[..]).unwrap(), file.len() as u64)
            {
                assert!(parsed.offset as usize + parsed.header.bytes() <= file.len());
                accepted += 1;
            }
        }
        assert!(accepted > 100, "the cases are too damaged to reach far");
    }
}

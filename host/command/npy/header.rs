//! What comes before the elements: a magic string, a version, a length and a dictionary.

use super::dictionary::{self, damaged};
use super::dtype::Dtype;
use ndstream::ndarray::{IxDyn, Shape, ShapeBuilder};

const MAGIC: &[u8] = b"\x93NUMPY";
/// What NumPy pads a header to.
const ALIGNMENT: usize = 64;
/// NumPy's limit.
const MAX_AXES: usize = 64;

/// How much of a file to give to [`Stored::parse`]. A plain array's header is far shorter.
pub const MAX_HEADER: u64 = 1 << 20;

/// An array's type and layout. Its size in bytes fits an `isize`.
#[derive(Clone)]
pub struct Header {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    fortran_order: bool,
}

impl Header {
    /// The size of the elements together.
    pub fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.size()
    }

    pub(super) fn layout(&self) -> Shape<IxDyn> {
        IxDyn(&self.shape).set_f(self.fortran_order)
    }

    /// The shape as Python prints it.
    pub fn shape_text(&self) -> String {
        let lengths: Vec<String> = self.shape.iter().map(usize::to_string).collect();
        format!("({}{})", lengths.join(", "), if lengths.len() == 1 { "," } else { "" })
    }

    /// Version 1.0, which every reader knows, for elements in this machine's byte order.
    pub(super) fn encode(&self) -> Vec<u8> {
        let descr = self.dtype.descr();
        let shape = self.shape_text();
        let order = if self.fortran_order { "True" } else { "False" };
        let text = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}");
        let preamble = MAGIC.len() + 4;
        let len = (preamble + text.len() + 1).next_multiple_of(ALIGNMENT) - preamble;
        let padded = format!("{text:0$}\n", len - 1);
        // With at most `MAX_AXES` axes, the length fits.
        [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), padded.as_bytes()].concat()
    }
}

/// An array as some file stores it.
pub struct Stored {
    pub header: Header,
    /// Where the elements begin.
    pub offset: u64,
    /// Whether their bytes are in the other order than ours.
    pub swapped: bool,
}

impl Stored {
    /// Reads the `start` of a file, and checks what it claims against the file's length.
    pub fn parse(start: &[u8], file_len: u64) -> Result<Self, String> {
        let (text, offset) = find_dictionary(start, file_len)?;
        // Version 3 is UTF-8 and the others Latin-1, but only the names of fields go beyond ASCII.
        let text = String::from_utf8_lossy(text);
        let dictionary = dictionary::parse(&text)?;
        let (dtype, swapped) = Dtype::from_descr(dictionary.descr)?;
        let header =
            Header { dtype, shape: dictionary.shape, fortran_order: dictionary.fortran_order };
        if header.shape.len() > MAX_AXES {
            return Err(damaged(&format!("it claims more than {MAX_AXES} axes")));
        }

        // Even an empty array needs strides, so its other lengths must not overflow either.
        let shape = header.shape_text();
        let span =
            header.shape.iter().try_fold(dtype.size(), |span, &len| span.checked_mul(len.max(1)));
        if span.is_none_or(|bytes| isize::try_from(bytes).is_err()) {
            return Err(damaged(&format!("it claims shape {shape}, more than any file holds")));
        }
        let (claimed, held) = (header.bytes() as u64, file_len.saturating_sub(offset));
        if claimed > held {
            return Err(truncated(&format!(
                "its header claims {claimed} bytes of data, for {dtype} of shape {shape}, and it holds {held}"
            )));
        }
        Ok(Self { header, offset, swapped })
    }
}

/// The dictionary's text, and the offset of its end.
fn find_dictionary(start: &[u8], file_len: u64) -> Result<(&[u8], u64), String> {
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
    let end = (start.len() - rest.len()) as u64 + u64::from(len);
    if end > file_len {
        return Err(truncated(&format!("it claims a header of {end} bytes, and holds {file_len}")));
    }
    let too_long = || damaged(&format!("it claims to be {end} bytes long"));
    Ok((rest.get(..len as usize).ok_or_else(too_long)?, end))
}

fn other_format(start: &[u8]) -> &'static str {
    match start {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
            "it is an .npz (zip) archive; unzip it, and name one of the .npy files inside"
        }
        [0x1f, 0x8b, ..] => "it is compressed with gzip; gunzip it first",
        _ => "it is not a .npy file; write one with numpy.save",
    }
}

fn truncated(how: &str) -> String {
    format!("it is truncated: {how}; save or copy the file again")
}

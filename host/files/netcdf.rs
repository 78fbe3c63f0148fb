//! Classic netCDF, in its three versions: a header, and then big-endian arrays without chunks.
//!
//! The arrays whose first axis is unlimited are interleaved. A *record* has one step of each of them.

use super::changes::{WatchedFile, WatchedStore};
use super::dtype::{Dtype, unsupported};
use super::flat::FlatStore;
use super::npy::Header;
use super::opened::{Description, Opened};
use super::packing::{Attribute, CfAttributes, CfEncoding};
use super::position::{At, Positioned};
use crate::{Error, Result};
use netcdf_reader::classic::{data::compute_record_stride, header::parse_header};
use netcdf_reader::{NcAttrValue, NcDimension, NcFormat, NcType, NcVariable};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MOST_HEADER: u64 = 16 << 20;

pub(super) struct ClassicNetcdf {
    file: WatchedFile,
    variables: Vec<NcVariable>,
}

fn damaged(path: &Path, how: impl std::fmt::Display) -> Error {
    Error::file(path, format!("it is a damaged netCDF file: {how}; save or copy it again"))
}

impl ClassicNetcdf {
    pub fn open(path: &Path, file: WatchedFile) -> Result<Self> {
        // The header does not say how long it is, so ever more of the file is tried.
        let mut start: Vec<u8> = Vec::new();
        loop {
            let more: u64 = (3 * start.len() as u64).max(64 << 10);
            let read: io::Result<usize> =
                At(&*file.file, start.len() as u64).take(more).read_to_end(&mut start);
            let is_all: bool = (read.map_err(|error| Error::reading(path, error))? as u64) < more;
            let format: NcFormat = match start.get(3) {
                Some(1) => NcFormat::Classic,
                Some(2) => NcFormat::Offset64,
                _ => NcFormat::Cdf5,
            };
            if start.get(4..8) == Some(&[0xff; 4]) {
                let problem: &str = "it was written as a stream, and does not count its records; copy it with `nccopy`";
                return Err(Error::file(path, problem));
            }
            match parse_header(&start, format) {
                Ok(header) => return Ok(Self { file, variables: header.variables }),
                Err(netcdf_reader::Error::UnexpectedEof { .. }) if !is_all => {}
                Err(error) => return Err(damaged(path, error)),
            }
            if start.len() as u64 >= MOST_HEADER {
                return Err(damaged(path, "its header has over 16 MiB"));
            }
        }
    }

    pub fn members(&self) -> Vec<String> {
        self.variables.iter().map(|variable: &NcVariable| variable.name.clone()).collect()
    }

    pub fn open_member(&self, member: &str, name: PathBuf) -> Result<Opened> {
        let variable: &NcVariable = self
            .variables
            .iter()
            .find(|variable| variable.name == member)
            .expect("it has been listed");
        let dtype: Dtype =
            dtype_of(&variable.dtype).ok_or_else(|| Error::file(&name, unsupported("text")))?;
        let shape: Vec<usize> = variable.shape().iter().map(|&len: &u64| len as usize).collect();
        let header: Header = Header { dtype, shape, fortran_order: false };
        header.check().map_err(|claim: String| damaged(&name, format!("it claims {claim}")))?;

        let (count, stride): (u64, u64) = match variable.is_record_var {
            true => {
                let stride =
                    compute_record_stride(&self.variables).map_err(|how| damaged(&name, how));
                (header.shape[0] as u64, stride?)
            }
            false => (1, header.bytes() as u64),
        };
        let (start, bytes): (u64, u64) =
            (variable.data_offset, header.bytes() as u64 / count.max(1));
        let end: u64 = stride
            .saturating_mul(count.saturating_sub(1))
            .saturating_add(start)
            .saturating_add(bytes);
        if bytes > 0 && (end > self.file.len() || stride < bytes) {
            return Err(damaged(&name, "it ends before its array does"));
        }

        let attribute =
            |name: &str| variable.attribute(name).map(|found| attribute_of(&found.value));
        let name_of = |dimension: &NcDimension| Some(dimension.name.clone());
        let description: Description = Description {
            dimensions: variable.dimensions.iter().map(name_of).collect(),
            units: attribute("units").and_then(Attribute::into_text),
            ..Description::default()
        };
        let packing =
            CfAttributes::from_typed(attribute).and_then(|found| CfEncoding::new(dtype, found));
        let file: Arc<Records> =
            Arc::new(Records { file: Arc::clone(&self.file.file), start, bytes, stride });
        let is_swapped: bool = cfg!(target_endian = "little");
        let store: FlatStore<Records> =
            FlatStore { file, path: name.clone(), start: 0, dtype, is_swapped };
        let operand = header.operand(Arc::new(WatchedStore { store, file: self.file.clone() }));
        Ok(Opened { name, dtype, operand, packing, description })
    }
}

fn dtype_of(stored: &NcType) -> Option<Dtype> {
    Some(match stored {
        NcType::Byte => Dtype::I8,
        NcType::Short => Dtype::I16,
        NcType::Int => Dtype::I32,
        NcType::Int64 => Dtype::I64,
        NcType::UByte => Dtype::U8,
        NcType::UShort => Dtype::U16,
        NcType::UInt => Dtype::U32,
        NcType::UInt64 => Dtype::U64,
        NcType::Float => Dtype::F32,
        NcType::Double => Dtype::F64,
        _ => return None,
    })
}

fn attribute_of(value: &NcAttrValue) -> Attribute {
    let dtype: Dtype = match value {
        NcAttrValue::Chars(text) => return Attribute::Text(text.clone()),
        NcAttrValue::Floats(_) => Dtype::F32,
        NcAttrValue::Doubles(_) => Dtype::F64,
        _ => Dtype::I64,
    };
    Attribute::Numbers(value.as_f64_vec().unwrap_or_default(), dtype)
}

/// One array's bytes, as if the other arrays of each record were not between them.
struct Records {
    file: Arc<File>,
    /// The offset of the array's first element.
    start: u64,
    /// The bytes that the array has in each record, and those of a whole record.
    bytes: u64,
    stride: u64,
}

impl Positioned for Records {
    fn read_bytes(&self, mut offset: u64, mut bytes: &mut [u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let (record, within): (u64, u64) = (offset / self.bytes, offset % self.bytes);
            let in_one_piece: u64 =
                if self.stride == self.bytes { u64::MAX } else { self.bytes - within };
            let (piece, rest) = bytes.split_at_mut(in_one_piece.min(bytes.len() as u64) as usize);
            self.file.read_bytes(self.start + record * self.stride + within, piece)?;
            (offset, bytes) = (offset + piece.len() as u64, rest);
        }
        Ok(())
    }
}

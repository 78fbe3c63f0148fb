//! An array that has been opened for reading, in any format.

use super::changes::{WatchedFile, WatchedStore};
use super::dtype::Dtype;
use super::npy::ParsedHeader;
use super::packing::CfEncoding;
use crate::job::{Operand, Store};
use crate::{Error, Result};
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Opened {
    /// The array's name in messages, which is the path and, after a colon, the member.
    pub name: PathBuf,
    /// The type of the stored elements, which are the operand's elements.
    pub dtype: Dtype,
    pub operand: Operand,
    /// The rule by which stored elements stand for other values, if there is one. The error says
    /// why the array's attributes cannot be used.
    pub packing: Result<Option<CfEncoding>, String>,
    pub description: Description,
}

/// What a file says of an array, besides its type and its shape.
#[derive(Clone, Default)]
pub(crate) struct Description {
    /// The name of each axis. The list is empty if the array has no names at all.
    pub dimensions: Vec<Option<String>>,
    /// The shape of a stored chunk.
    pub chunks: Option<Vec<usize>>,
    /// The names of the filters, compressors and checksums, in the order of encoding.
    pub codecs: Vec<String>,
    pub units: Option<String>,
    pub is_column_major: bool,
    /// The number of bytes that follow the array in its file.
    pub ignored: u64,
}

impl Opened {
    /// Returns the type of the values that the stored elements stand for.
    pub fn values_dtype(&self) -> Dtype {
        if let Ok(Some(packing)) = &self.packing { packing.dtype } else { self.dtype }
    }

    /// Returns the array as an operand with elements of type `wanted`.
    pub fn read_as(&self, wanted: Dtype) -> Result<Operand> {
        let operand: Option<Operand> = match &self.packing {
            Err(problem) => {
                let cure: &str =
                    "mend that, or read what is stored with `--raw` or `ArrayFile::raw`";
                return Err(Error::file(&self.name, format!("{problem}; {cure}")));
            }
            Ok(Some(packing)) if wanted != self.dtype || !wanted.is_integer() => {
                packing.unpacked(&self.operand, wanted)
            }
            Ok(_) => (wanted == self.dtype).then(|| self.operand.clone()),
        };
        operand.ok_or_else(|| {
            let dtype: Dtype = self.values_dtype();
            let problem: String =
                format!("it holds {dtype}, not {wanted}; read it as that, and `cast` it");
            Error::file(&self.name, problem)
        })
    }

    /// Describes an array in the `.npy` format, whose elements `store` reads from `file`.
    pub(super) fn npy(
        name: PathBuf,
        parsed: &ParsedHeader,
        store: impl Store + 'static,
        file: WatchedFile,
    ) -> Self {
        let ParsedHeader { header, ignored, .. } = parsed;
        let description: Description = Description {
            is_column_major: header.fortran_order,
            ignored: *ignored,
            ..Description::default()
        };
        let operand: Operand = header.operand(Arc::new(WatchedStore { store, file }));
        Self { name, dtype: header.dtype, operand, packing: Ok(None), description }
    }
}

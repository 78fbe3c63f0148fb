//! Arrays in files, as the sources of an engine.

use super::lazy::array::Lazy;
use super::operand::{Describe, OnHost, Source};
use super::untyped::array::DynLazy;
use crate::expr::Scalar;
use crate::files::{self, Joined};
use crate::graph::Value;
use crate::job::Operand;
use crate::{Dtype, Engine, Error, Result};
use ndarray::{Axis, Dimension, Order};
use std::fmt;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

/// An array in a `.npy` file, an `.npz` archive, a Zarr store, or an HDF5 or netCDF file. The last three need
/// the features `zarr` and `hdf5`.
///
/// Opening reads only the header. Use it to learn a file's type and shape, or to pick one array of
/// several; otherwise [`Engine::load`] and [`Engine::load_untyped`] are shorter. An evaluation fails
/// if a checksum is wrong, or if the file has been changed since it was opened.
///
/// ```
/// use ndstream::{ArrayFile, Device, Dtype, Engine, ndarray::Ix1};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("x.npy");
///
/// let engine = Engine::new(&Device::best()?)?;
/// engine.range(0_u16, 100, 1).save(&path)?;
/// let file = ArrayFile::open(&path)?;
/// assert_eq!((file.dtype(), file.shape()), (Dtype::U16, &[100][..]));
/// assert_eq!(engine.lazy(file.view::<u16, Ix1>()?).sum().eval_scalar()?, 4950);
/// # Ok::<(), ndstream::Error>(())
/// ```
#[derive(Clone)]
pub struct ArrayFile(Joined);

impl ArrayFile {
    /// The array that `name` stands for.
    ///
    /// | Name | The array |
    /// |---|---|
    /// | `x.npy` | the only one in that file; if there are several, the error lists them |
    /// | `scan.h5:entry/frames` | that member |
    /// | `day*.nc:t2m` | that member of all files that [match](Self::glob), joined along the first axis |
    pub fn open(name: impl AsRef<Path>) -> Result<Self> {
        match &Self::glob(name)?[..] {
            [only] => Ok(only.clone()),
            several => Self::concatenate(Axis(0), several),
        }
    }

    /// One of the arrays in an archive, a group or a file. Neither name is taken for a pattern.
    pub fn open_member(path: impl AsRef<Path>, name: &str) -> Result<Self> {
        Ok(Self(files::open(path.as_ref(), Some(name))?.into()))
    }

    /// The array in each file that a pattern matches, such as `day*.nc:t2m`. The wildcards are `*`, `?` and `[0-9]`.
    /// The files are in the order of their names, in which `day2` precedes `day10`.
    pub fn glob(pattern: impl AsRef<Path>) -> Result<Vec<Self>> {
        let (paths, member): (Vec<PathBuf>, Option<&str>) = files::expand(pattern.as_ref())?;
        paths.iter().map(|path: &PathBuf| Ok(Self(files::open(path, member)?.into()))).collect()
    }

    /// The files that `name` stands for, and the member that it names in each, without opening any.
    pub fn locate(name: &Path) -> Result<(Vec<PathBuf>, Option<&str>)> {
        files::expand(name)
    }

    /// `files` as one array, one after another along `axis`. Each keeps its own packing, but their other lengths,
    /// their dtypes, their dimension names and their units must agree.
    ///
    /// ```no_run
    /// use ndstream::{ArrayFile, ndarray::Axis};
    ///
    /// let tiles = ArrayFile::concatenate(Axis(1), &ArrayFile::glob("tile_*.h5:heights")?)?;
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn concatenate(axis: Axis, files: &[Self]) -> Result<Self> {
        Joined::new(files.iter().map(|file: &Self| &file.0), axis.index(), false).map(Self)
    }

    /// As [`concatenate`](Self::concatenate), along a new axis that has one step for each file.
    pub fn stack(axis: Axis, files: &[Self]) -> Result<Self> {
        Joined::new(files.iter().map(|file: &Self| &file.0), axis.index(), true).map(Self)
    }

    /// The names of the arrays in an archive or a group, or `None` for a single array.
    pub fn members(path: impl AsRef<Path>) -> Result<Option<Vec<String>>> {
        files::members(path.as_ref())
    }

    /// Each array at `path` with its name, which is empty for a single array. One that cannot be used does not
    /// hide the others. For many arrays, this is quicker than opening each by its name.
    pub fn open_all(
        path: &Path,
    ) -> Result<impl ExactSizeIterator<Item = (String, Result<Self>)> + use<>> {
        Ok(files::open_all(path)?
            .map(|(name, array)| (name, array.map(|array| Self(array.into())))))
    }

    /// The type of the array's values. For a packed or masked array, that is the type that xarray gives.
    pub fn dtype(&self) -> Dtype {
        self.0.first().values_dtype()
    }

    /// The same array as it is stored, with no scale, offset or mask applied.
    ///
    /// ```no_run
    /// use ndstream::{ArrayFile, Dtype};
    ///
    /// let kelvins = ArrayFile::open_member("era5.zarr", "t2m")?;
    /// assert_eq!((kelvins.dtype(), kelvins.raw().dtype()), (Dtype::F64, Dtype::I16));
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn raw(&self) -> Self {
        Self(self.0.raw())
    }

    /// Whether the array's attributes pack or mask it, so that [`raw`](Self::raw) gives other values.
    pub fn is_packed(&self) -> bool {
        self.0.parts.iter().any(|part| !matches!(part.packing, Ok(None)))
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The name of each axis, where it has one. The list is empty if the file names none.
    pub fn dimensions(&self) -> &[Option<String>] {
        &self.0.first().description.dimensions
    }

    /// The shape of the chunks in which the array is stored, if it has any. For joined files, this and
    /// [`codecs`](Self::codecs) are those of the first.
    pub fn chunks(&self) -> Option<&[usize]> {
        self.0.first().description.chunks.as_deref()
    }

    /// The names of the array's filters, compressors and checksums, in the order of encoding.
    pub fn codecs(&self) -> &[String] {
        &self.0.first().description.codecs
    }

    /// The attribute `units`.
    pub fn units(&self) -> Option<&str> {
        self.0.first().description.units.as_deref()
    }

    /// The order in which the file has its elements.
    pub fn order(&self) -> Order {
        Order::column_major(self.0.first().description.is_column_major)
    }

    /// The bytes that follow the array. NumPy can append more arrays to a file, and reads only the first.
    pub fn ignored_bytes(&self) -> u64 {
        self.0.parts.iter().map(|part| part.description.ignored).sum()
    }

    /// A lazy array that reads the file, whatever its dtype is.
    pub fn lazy(&self, engine: &Engine) -> DynLazy<'static> {
        let dtype: Dtype = self.dtype();
        let value: Result<Value> = self
            .0
            .read_as(dtype)
            .and_then(|operand: Operand| Value::borrowing(operand, dtype.in_kernels()));
        // The operand keeps its file open, so the value borrows nothing.
        DynLazy::new(engine, value)
    }

    /// The array as a [`Source`], if it has that type and that many axes.
    ///
    /// A packed or masked array gives its values as any float, with NaN for those that are missing.
    /// As its stored integer type, it gives the stored integers.
    pub fn view<T: Scalar, D: Dimension>(&self) -> Result<FileView<T, D>> {
        let (operand, shape): (Operand, &[usize]) =
            (self.0.read_as(Dtype::of::<T>())?, self.shape());
        if let Some(ndim) = D::NDIM.filter(|&ndim: &usize| ndim != shape.len()) {
            let problem: String =
                format!("its shape {shape:?} does not have {ndim} axes; read it as `IxDyn`");
            return Err(Error::file(&self.0.first().name, problem));
        }
        Ok(FileView { file: self.clone(), operand, types: PhantomData })
    }
}

impl fmt::Debug for ArrayFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ArrayFile({:?}: {} {:?})", self.0.first().name, self.dtype(), self.shape())
    }
}

/// An [`ArrayFile`] whose type is known. An engine takes it wherever it takes a view, and reads it
/// a chunk at a time. It keeps the file open, and borrows nothing.
#[derive(Clone)]
pub struct FileView<T, D> {
    file: ArrayFile,
    /// The file's values as elements of type `T`.
    operand: Operand,
    types: PhantomData<(T, D)>,
}

impl<T, D> fmt::Debug for FileView<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FileView").field(&self.file).finish()
    }
}

/// Lets an engine take each type wherever it takes a view. The closure gives the type's operand.
macro_rules! file_sources {
    ($($type:ty, |$this:ident| $operand:expr;)*) => {$(
        impl<T: Scalar, D: Dimension> Describe for $type {
            fn describe(self) -> Result<Operand> {
                let $this = self;
                Ok($operand)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: Scalar, D: Dimension> Source for $type {
            type Value = T;
            type Axes = D;
            type Place = OnHost;
        }
    )*};
}
pub(super) use file_sources;

file_sources! {
    FileView<T, D>, |view| view.operand;
    &FileView<T, D>, |view| view.operand.clone();
}

impl Engine {
    /// A [`Lazy`] array that reads the array at `path`, which may be larger than memory. As for
    /// [`ArrayFile::open`], the path may name a member, or be a pattern.
    pub fn load<T: Scalar, D: Dimension + 'static>(
        &self,
        path: impl AsRef<Path>,
    ) -> Result<Lazy<'static, T, D>> {
        Ok(self.lazy(ArrayFile::open(path)?.view::<T, D>()?))
    }

    /// As [`load`](Self::load), for a file of any dtype and any number of axes.
    pub fn load_untyped(&self, path: impl AsRef<Path>) -> Result<DynLazy<'static>> {
        let array: DynLazy<'static> = ArrayFile::open(path)?.lazy(self);
        array.dtype().map(|_| array)
    }
}

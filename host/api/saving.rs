//! New arrays in files, as the targets of an engine.

use super::eval::TARGET_RULE;
use super::files::file_sources;
use super::lazy::array::Lazy;
use super::operand::{Describe, OnHost, Source, Target};
use super::untyped::array::DynLazy;
use crate::expr::Scalar;
use crate::files::{Created, NewNpz};
use crate::graph::Value;
use crate::job::Operand;
use crate::{Dtype, Error, Explanation, Result, SaveOptions};
use ndarray::{Dimension, IntoDimension, Order};
use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

/// A new array of zeroes in a file, which an engine takes wherever it takes a mutable view.
///
/// It appears at its path, whole, at [`commit`](Self::commit). If it is dropped before that, the
/// path keeps what it had. [`Lazy::save`] does all of this for a lazy array.
///
/// ```
/// use ndstream::ndarray::{Order, array};
/// use ndstream::{Device, Engine, NewFile};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("squares.npy");
///
/// let engine = Engine::new(&Device::best()?)?;
/// let mut file = NewFile::create(&path, 3, Order::C)?;
/// engine.map_into(&array![1, 2, 3], &mut file, |x| x * x)?;
/// file.commit()?;
/// assert_eq!(engine.load::<i32, _>(&path)?.eval()?, array![1, 4, 9]);
/// # Ok::<(), ndstream::Error>(())
/// ```
#[must_use = "the file appears only when it is committed"]
pub struct NewFile<T, D>(NewDynFile, PhantomData<(T, D)>);

impl<T: Scalar, D: Dimension> NewFile<T, D> {
    /// Creates the array, for any path that [`Lazy::save`] takes. Zarr has no `order`.
    pub fn create(
        path: impl AsRef<Path>,
        shape: impl IntoDimension<Dim = D>,
        order: Order,
    ) -> Result<Self> {
        Ok(Self(NewDynFile::create(path, Dtype::of::<T>(), shape, order)?, PhantomData))
    }

    /// Creates a Zarr array with the chunks and the dimension names of `options`.
    pub fn create_with(
        path: impl AsRef<Path>,
        shape: impl IntoDimension<Dim = D>,
        options: &SaveOptions,
    ) -> Result<Self> {
        let shape: D = shape.into_dimension();
        Ok(Self(
            NewDynFile::new(path.as_ref(), Dtype::of::<T>(), shape.slice(), Order::C, options)?,
            PhantomData,
        ))
    }

    /// Waits until the file is on the disk, and then puts it in place in one step.
    pub fn commit(self) -> Result<()> {
        self.0.commit()
    }
}

impl<T, D> fmt::Debug for NewFile<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NewFile")
            .field("shape", &self.0.created.operand.shape)
            .finish_non_exhaustive()
    }
}

/// A [`NewFile`] whose dtype is known only at run time. [`DynLazy::eval_into`] fills it.
#[must_use = "the file appears only when it is committed"]
pub struct NewDynFile {
    created: Created,
    dtype: Dtype,
}

impl NewDynFile {
    /// As [`NewFile::create`].
    pub fn create(
        path: impl AsRef<Path>,
        dtype: Dtype,
        shape: impl IntoDimension,
        order: Order,
    ) -> Result<Self> {
        Self::new(path.as_ref(), dtype, shape.into_dimension().slice(), order, &SaveOptions::new())
    }

    /// Creates the file that [`DynLazy::save_with`] would, with the array's dtype, shape and dimension names.
    pub fn create_for(
        array: &DynLazy<'_>,
        path: impl AsRef<Path>,
        options: &SaveOptions,
    ) -> Result<Self> {
        let options: SaveOptions = options.inheriting(array.value()?.dimension_names());
        Self::new(path.as_ref(), array.dtype()?, array.shape()?, array.order(), &options)
    }

    fn new(
        path: &Path,
        dtype: Dtype,
        shape: &[usize],
        order: Order,
        options: &SaveOptions,
    ) -> Result<Self> {
        Ok(Self {
            created: Created::new(path, dtype, shape, order.is_column_major(), options)?,
            dtype,
        })
    }

    /// The same file as a target of closures and kernels, if it has that type and that many axes.
    pub fn into_typed<T: Scalar, D: Dimension>(self) -> Result<NewFile<T, D>> {
        let rank: usize = self.created.operand.shape.len();
        if self.dtype != Dtype::of::<T>() || D::NDIM.is_some_and(|ndim: usize| ndim != rank) {
            let problem: String =
                format!("the file has {rank} axes of {}; name that type", self.dtype);
            return Err(Error::invalid("type", problem));
        }
        Ok(NewFile(self, PhantomData))
    }

    /// As [`NewFile::commit`].
    pub fn commit(self) -> Result<()> {
        self.created.commit()
    }
}

impl fmt::Debug for NewDynFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NewDynFile({} {:?})", self.dtype, self.created.operand.shape)
    }
}

file_sources! {
    &mut NewFile<T, D>, |file| file.0.created.operand.clone();
}

#[diagnostic::do_not_recommend]
impl<T: Scalar, D: Dimension> Target for &mut NewFile<T, D> {}

/// A new `.npz` archive of named arrays. Like a [`NewFile`], it appears whole or not at all.
///
/// If there is an archive at its path, the members that have other names stay in it.
///
/// ```
/// use ndstream::{ArrayFile, Device, Engine, NewArchive};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("curve.npz");
///
/// let x = Engine::new(&Device::best()?)?.linspace(0.0, 1.0, 50);
/// let mut archive = NewArchive::create_compressed(&path)?;
/// archive.add("x", &x)?;
/// archive.add("y", &x.sin())?;
/// archive.commit()?;
/// assert_eq!(ArrayFile::members(&path)?.unwrap(), ["x", "y"]);
/// # Ok::<(), ndstream::Error>(())
/// ```
#[must_use = "the archive appears only when it is committed"]
pub struct NewArchive(NewNpz);

impl NewArchive {
    /// An archive as `numpy.savez` writes it.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        NewNpz::of_named_arrays(path.as_ref(), false).map(Self)
    }

    /// An archive as `numpy.savez_compressed` writes it.
    pub fn create_compressed(path: impl AsRef<Path>) -> Result<Self> {
        NewNpz::of_named_arrays(path.as_ref(), true).map(Self)
    }

    /// Evaluates `array`, which is a [`Lazy`] or a [`DynLazy`], into the archive.
    pub fn add<'a>(&mut self, name: &str, array: &impl AsRef<DynLazy<'a>>) -> Result<()> {
        let array: &DynLazy<'a> = array.as_ref();
        let header: (Dtype, &[usize], bool) =
            (array.dtype()?, array.shape()?, array.order().is_column_major());
        let values: &[Value] = std::slice::from_ref(array.value()?);
        // SAFETY: `array` borrows its sources, and the target is new, with the dtype and shape in `header`.
        self.0.add(name, header, |target: Operand| unsafe {
            array.engine().evaluate(values, &[target])
        })
    }

    /// Waits until the file is on the disk, and then puts it in place in one step.
    pub fn commit(self) -> Result<()> {
        self.0.commit()
    }
}

impl fmt::Debug for NewArchive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NewArchive").finish_non_exhaustive()
    }
}

impl<T: Scalar, D: Dimension> Lazy<'_, T, D> {
    /// Computes the array into a file, which appears whole or not at all, and may be one that it reads.
    ///
    /// The extension `.npz` or `.zarr` picks that format. That of another format, such as `.nc`, is
    /// refused, and any other gives `.npy`. `ds.zarr:anomaly` and `m.npz:anomaly` add or replace one member of a
    /// group or an archive. A path is refused if other arrays would be lost there, or a file of another format.
    ///
    /// ```
    /// use ndstream::ndarray::{Axis, Ix2};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let [samples, scores] = ["samples.npy", "z.npy"].map(|name| folder.path().join(name));
    ///
    /// let engine = ndstream::Engine::new(&ndstream::Device::best()?)?;
    /// # engine.normal::<f32, _>((100, 4), 1).save(&samples)?;
    /// let x = engine.load::<f32, Ix2>(samples)?;
    /// ((&x - x.mean_axis(Axis(0))) / x.std_axis(Axis(0), 0.0)).save(scores)?;
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.untyped.save(path)
    }

    /// As [`save`](Self::save), with the chunks and the dimension names of `options`.
    pub fn save_with(&self, path: impl AsRef<Path>, options: &SaveOptions) -> Result<()> {
        self.untyped.save_with(path, options)
    }
}

impl DynLazy<'_> {
    /// As [`Lazy::save`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with(path, &SaveOptions::new())
    }

    /// As [`Lazy::save_with`].
    pub fn save_with(&self, path: impl AsRef<Path>, options: &SaveOptions) -> Result<()> {
        let mut file: NewDynFile = NewDynFile::create_for(self, path, options)?;
        self.eval_into(&mut file)?;
        file.commit()
    }

    /// Computes the array into `file`, which must have its dtype, and a shape to which it broadcasts.
    pub fn eval_into(&self, file: &mut NewDynFile) -> Result<()> {
        let (value, target): (Value, Operand) = self.fitted_to(file)?;
        // SAFETY: `self` borrows the sources. The file is borrowed mutably, and has the value's dtype and shape.
        unsafe { self.engine().evaluate(&[value], &[target]) }
    }

    /// Says what [`eval_into`](Self::eval_into) would do. The file's order and chunks decide how the inputs are read.
    pub fn explain_into(&self, file: &NewDynFile) -> Result<Explanation> {
        let (value, target): (Value, Operand) = self.fitted_to(file)?;
        crate::eval::explain(&self.engine().executor, &[value], &[target])
    }

    /// Returns the array's value with the shape of `file`, and the file as a target.
    fn fitted_to(&self, file: &NewDynFile) -> Result<(Value, Operand)> {
        let (dtype, wanted): (Dtype, Dtype) = (self.dtype()?, file.dtype);
        if dtype != wanted {
            let problem: String =
                format!("the array holds {dtype}, and the file {wanted}; convert it with `astype`");
            return Err(Error::invalid("dtype", problem));
        }
        let target: Operand = file.created.operand.clone();
        Ok((self.value()?.broadcast(&target.shape, TARGET_RULE)?, target))
    }
}

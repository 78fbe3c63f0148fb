//! Lazy arrays across the ranks of an MPI communicator.

use super::eval::{Group, Lazies};
use super::lazy::array::Lazy;
use super::operand::{Describe, OnHost, Source, dimension};
use super::untyped::array::DynLazy;
use crate::distribute::{Collective, fingerprint, joined};
use crate::expr::Scalar;
use crate::files::{ClusterOutput, SaveOptions};
use crate::graph::Value;
use crate::job::Operand;
use crate::ranks::{Cuts, Ranks};
use crate::runtime::memory::host::zeroed_array;
use crate::{Device, DeviceChoice, Dtype, Engine, Error, Result};
use mpi::traits::Communicator;
use ndarray::{Array, Dimension};
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

/// Evaluates lazy arrays on all ranks of an MPI communicator. It needs the feature `mpi`.
///
/// Every rank runs the same program on the whole arrays, and computes only its own slab of their
/// first axis. Partial reductions, the carries of scans and any rows that a rank lacks go through MPI.
///
/// A method that says so is *collective*: all ranks must call it, in the same order. If it fails on
/// one rank, all return that error. MPI is called only from the caller's thread.
///
/// If a rank drops its cluster early, as `?` does, the others get an error from their next collective
/// method. If a panic drops it, all ranks end.
///
/// ```no_run
/// use ndstream::ndarray::{Axis, Ix2};
/// use ndstream::{Cluster, DeviceChoice, Engine, mpi};
///
/// let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).unwrap();
/// let cluster = Cluster::new(&universe.world());
/// let engine = cluster.agree(Engine::new(&cluster.device(DeviceChoice::Auto)?))?;
/// let x = cluster.agree(engine.load::<f32, Ix2>("samples.npy"))?;
/// cluster.save(&((&x - x.mean_axis(Axis(0))) / x.std_axis(Axis(0), 0.0)), "z.npy")?;
/// # Ok::<(), ndstream::Error>(())
/// ```
pub struct Cluster(Rc<Ranks>);

impl Cluster {
    /// Creating a cluster is collective, and so is dropping the cluster, which must come before MPI is finalised.
    ///
    /// Open MPI binds each of one or two ranks to a single core by default, which is too few to feed a
    /// GPU. This undoes that binding, but keeps any that you or a batch scheduler have asked for.
    pub fn new(communicator: &impl Communicator) -> Self {
        #[cfg(target_os = "linux")]
        crate::threads::undo_default_binding();
        Self(Ranks::new(communicator))
    }

    /// This process's number.
    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    /// This rank's share, if `rows` are shared evenly.
    pub fn slab(&self, rows: usize) -> Range<usize> {
        Cuts::even(rows, self.0.count(), 1).rows_of(self.0.rank())
    }

    /// The bytes that this rank has handed to MPI so far.
    pub fn sent_bytes(&self) -> u64 {
        self.0.sent_bytes()
    }

    /// Opens this rank's device. The ranks on one machine take its GPUs in turn, from the one that
    /// `choice` names. It is collective.
    pub fn device(&self, choice: DeviceChoice) -> Result<Device> {
        let first = if let DeviceChoice::Cuda(first) = choice { first } else { 0 };
        let gpus = if choice == DeviceChoice::Cpu { 0 } else { Device::gpu_count().unwrap_or(0) };
        self.0.agree(match (first + self.0.local).checked_rem(gpus) {
            Some(ordinal) if ordinal != first && first < gpus => Device::cuda(ordinal),
            _ => Device::open(choice),
        })
    }

    /// Gives every rank the error of the first that has one. It is collective. Pass it whatever can
    /// fail on one rank alone, so that the others learn the cause.
    pub fn agree<T>(&self, outcome: Result<T, impl fmt::Display>) -> Result<T> {
        self.0.agree_on_any(outcome)
    }

    /// The array that the ranks' slabs make when they are joined along their first axis, in the
    /// order of the ranks. They may have any lengths. It is collective.
    ///
    /// A function that computes something as soon as it is called, as [`Lazy::masked`] and
    /// [`Lazy::unique`] do, is collective if it reads such an array.
    ///
    /// An array that every rank has whole, as it has a file, needs only [`Engine::lazy`].
    pub fn lazy<'a, A: Source<Value: Scalar> + 'a>(
        &self,
        engine: &Engine,
        slab: A,
    ) -> Lazy<'a, A::Value, A::Axes> {
        Lazy::new(engine, joined(&self.0, slab.describe(), Dtype::of::<A::Value>().in_kernels()))
    }

    /// As [`Engine::eval`], and every rank gets the whole results. It is collective.
    pub fn eval<L: Lazies>(&self, lazies: L) -> Result<L::Arrays<OnHost>> {
        let engine = lazies.engine();
        self.collectively(engine, |collective: &mut Collective<'_>| {
            // SAFETY: the sources are borrowed until this returns, and each new array suits its value.
            unsafe {
                let values: Vec<Value> = collective.reduce_rows(lazies.to_values())?;
                let values: Vec<Value> = collective.gathered(values)?;
                let (arrays, targets) = self.0.agree(engine.new_results::<L, OnHost>(&lazies))?;
                collective.evaluate(&values, &targets).map(|()| arrays)
            }
        })
    }

    /// Computes this rank's rows of `array`. It is collective.
    ///
    /// If the first axis is that of [joined slabs](Self::lazy), they are the rows of this rank's own.
    /// Otherwise they are an even [share](Self::slab).
    pub fn eval_slab<T: Scalar, D: Dimension>(
        &self,
        array: &Lazy<'_, T, D>,
    ) -> Result<Array<T, D>> {
        self.collectively(array.engine(), |collective: &mut Collective<'_>| {
            // SAFETY: the sources are borrowed until this returns.
            let value: Value = unsafe { collective.reduce_rows(array.to_values())?.remove(0) };
            let Some((_, row)) = value.shape().split_first() else {
                return Err(Error::invalid("slab", "the array has no axis to share; use `eval`"));
            };
            let rows: Range<usize> = collective.local_rows(&value, 1);
            let mut slab =
                self.0.agree(zeroed_array(dimension::<D>(&[&[rows.len()], row].concat())))?;
            let target = self.0.agree((&mut slab).describe())?;
            // SAFETY: the sources are still borrowed, and the new array has the shape and the type of those rows.
            unsafe { collective.evaluate_rows(&value, rows, target) }.map(|()| slab)
        })
    }

    /// As [`Lazy::save`], to one `.npy` file or Zarr array on a file system that all ranks share.
    /// Each rank writes its own rows of `array`, which is a [`Lazy`] or a [`DynLazy`]. It is collective.
    pub fn save<'a>(&self, array: &impl AsRef<DynLazy<'a>>, path: impl AsRef<Path>) -> Result<()> {
        self.save_with(array, path, &SaveOptions::new())
    }

    /// As [`save`](Self::save), with the chunks and the dimension names of rank 0's `options`. It is collective.
    pub fn save_with<'a>(
        &self,
        array: &impl AsRef<DynLazy<'a>>,
        path: impl AsRef<Path>,
        options: &SaveOptions,
    ) -> Result<()> {
        let array: &DynLazy<'a> = array.as_ref();
        self.collectively(array.engine(), |collective: &mut Collective<'_>| {
            // A bad path should cost no time, so the file comes first.
            let shape: &[usize] = self.0.agree(array.shape())?;
            let dtype: Dtype = array.dtype()?;
            self.0
                .require_same(fingerprint((shape, dtype)), "all ranks must save the same array")?;
            let options: SaveOptions = options.inheriting(array.value()?.dimension_names());
            let mut file = ClusterOutput::new(&self.0, path.as_ref(), dtype, shape, &options)?;
            // SAFETY: the sources are borrowed until this returns.
            let mut value: Value = unsafe { collective.reduce_rows(array.to_values())?.remove(0) };
            if shape.is_empty() {
                value = value.with_axis(0)?;
            }
            let rows: Range<usize> = collective.local_rows(&value, file.step());
            let mut whole: Operand = file.claim(rows.clone());
            if shape.is_empty() {
                (whole.shape, whole.strides) = (vec![1], vec![0]);
            }
            let address = whole.address + rows.start * whole.strides[0] as usize;
            whole.shape[0] = rows.len();
            // SAFETY: the sources are still borrowed, and those rows of the new file are this rank's alone.
            unsafe { collective.evaluate_rows(&value, rows, Operand { address, ..whole })? };
            file.commit(&self.0)
        })
    }

    /// Runs one collective call. The engine's report and timeline then cover this rank's part of it.
    fn collectively<R>(
        &self,
        engine: &Engine,
        act: impl FnOnce(&mut Collective<'_>) -> Result<R>,
    ) -> Result<R> {
        let (executor, options) = (&*engine.executor, engine.options());
        let mut collective =
            Collective { ranks: &self.0, executor, options, outcome: executor.blank_outcome() };
        let result = act(&mut collective);
        engine.set_last(collective.outcome);
        if result.is_err() {
            self.0.end_failed_call();
        }
        result
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cluster(rank {} of {})", self.0.rank(), self.0.count())
    }
}

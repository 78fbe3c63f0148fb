//! The interface of a compiled kernel that follows its arrays' strides and shares out its own work.
//!
//! An operation whose kernel is no dataflow implements this trait, so that it can run as a job. The
//! kernel may have *formulas* fused into it: one computes each element of an input as that is loaded,
//! or takes each result in place of its store.

use super::dataflow::{Dataflow, FoldId};
use crate::backend::{Address, DeviceInfo};
use smallvec::SmallVec;
use std::ops::Range;

/// In a fused formula, the port that stands for the kernel's own value. An input's formula writes it, and a
/// result's formula reads it.
pub(crate) const KERNEL_VALUE: usize = usize::MAX;

pub(crate) trait StridedKernel: Sync {
    /// Returns the formulas that are fused into the kernel.
    fn formulas(&self) -> &FusedFormulas;

    /// Returns how many elements of `domain` share one element of the largest array that may be streamed.
    /// A chunk's size is that of its part of this array.
    fn uses_of_element(&self, domain: &[usize]) -> usize;

    /// Returns the lengths of the largest chunk, along each axis of `domain`.
    fn chunk_lengths(&self, domain: &[usize], limits: ChunkLimits) -> Vec<usize>;

    /// Returns the fold that merges the partial results of a lane, if the job's last port is an accumulator.
    fn merging_fold(&self) -> Option<FoldId>;

    /// Returns into how many parts the kernel cuts the lanes of a chunk, if there is room for the
    /// partial results of `most_parts` parts. With 0 parts, the kernel writes to the last port itself.
    ///
    /// `shares_lanes` says whether other chunks hold parts of the same lanes.
    fn parts(
        &self,
        lengths: &[usize],
        device: &DeviceInfo,
        most_parts: usize,
        shares_lanes: bool,
    ) -> usize;

    /// Returns what a GPU must launch to compute `chunk`.
    fn on_gpu(&self, chunk: &StridedChunk) -> TiledLaunch;

    /// Computes `chunk` on this thread.
    ///
    /// # Safety
    /// The chunk's arrays must be valid host memory of the job's types, and nothing else may use its results.
    unsafe fn on_cpu(&self, chunk: &StridedChunk, formulas: &dyn FormulasOnCpu);
}

pub(crate) struct FusedFormulas {
    /// Each has one result. Its ports are the job's, and [`KERNEL_VALUE`].
    pub dataflows: Vec<Dataflow>,
    pub constants: Vec<u64>,
}

/// What the size of a strided kernel's chunks may depend on.
#[derive(Clone, Copy)]
pub(crate) struct ChunkLimits {
    pub is_gpu: bool,
    /// Whether a display's watchdog would end a launch that takes about two seconds.
    pub has_watchdog: bool,
    /// Whether the job writes to a store, such as a file.
    pub writes_store: bool,
    /// The bytes of device memory that the job may use for its chunks.
    pub memory: usize,
    /// The most elements that a chunk should have of any array that is streamed.
    pub elements: usize,
}

/// An array's first element, and its stride in bytes along each of the job's axes.
pub(crate) type StridedArray = (Address, SmallVec<[isize; 6]>);

/// One chunk of a job, with lengths and strides in the order of the job's own axes.
pub(crate) struct StridedChunk {
    pub lengths: SmallVec<[usize; 6]>,
    /// The chunk's part of each port. If the lanes have parts, the last port is replaced by the buffer of the
    /// first part's results, which those of the other parts follow.
    pub arrays: SmallVec<[StridedArray; 4]>,
    /// The number that [`StridedKernel::parts`] gave.
    pub parts: usize,
    /// Whether the kernel must add its results to the last array, instead of overwriting that.
    pub adds: bool,
}

/// Runs a kernel's formulas on the CPU device, a box at a time.
pub(crate) trait FormulasOnCpu {
    /// Runs the formula with this number on a box of the chunk. `values` holds the kernel's own value for
    /// each element of that box. A formula that folds takes the box into the states in its port.
    ///
    /// # Safety
    /// The box must lie in the chunk. `values` must have room for it, and hold values if the formula reads them.
    /// If the formula folds, the box must have at most two axes longer than 1.
    unsafe fn run(&self, formula: usize, bounds: &[Range<usize>], values: &StridedArray);
}

/// A launch of a GPU's kernel in which each block takes one *tile*.
pub(crate) struct TiledLaunch {
    pub kernel: TiledKernel,
    /// The values of the arguments that are [`Argument::Varying`].
    pub values: Vec<u64>,
    /// The number of blocks for each index of the outer axes.
    pub tiles: usize,
}

/// The pieces of such a kernel. Equal ones share their compiled code.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct TiledKernel {
    /// The pieces that a block runs in turn, each with its arguments.
    pub pieces: Vec<(String, Vec<Argument>)>,
    /// What is fused in at each of the pieces' places for a formula, by the number of the place.
    pub formulas: Vec<Option<FormulaSite>>,
    /// The job's axes along which a tile has only one index.
    pub outer_axes: SmallVec<[usize; 4]>,
    /// The kernel is compiled so that a multiprocessor holds this many blocks at once.
    pub blocks_in_processor: usize,
    /// The shared memory of each block.
    pub shared_bytes: usize,
    /// How the kernel folds its results, if it does.
    pub fold: Option<TiledFold>,
}

/// A fold of a kernel's results along one axis of its tiles, which have rows and columns. The launch then has a
/// block for each part of the lanes and each tile across them. The places of the fold follow all others.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct TiledFold {
    /// The formula whose result is the fold, and the axes of a tile's rows and columns.
    pub site: FormulaSite,
    /// Whether each row is a lane. If not, each column is.
    pub lanes_are_rows: bool,
    pub lanes_in_tile: usize,
    /// The number of tiles across the lanes, along them, and in one part of them; the bytes between the states
    /// of two parts; and whether the states are merged with those that the last port holds.
    pub numbers: [Argument; 5],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Argument {
    /// A number that is compiled in.
    Fixed(usize),
    /// The launch's value with this number.
    Varying(usize),
    /// The number of the block's tile, among those with its index along the outer axes.
    Tile,
    /// The address of this port's first element that has the block's index along the outer axes.
    First(usize),
}

/// A formula at one of a kernel's places for one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FormulaSite {
    /// The formula's position in [`FusedFormulas::dataflows`].
    pub formula: usize,
    /// The job's axes along which the place gives an element's position.
    pub axes: [usize; 2],
    /// The port whose element the kernel passes to the formula, if any, which then need not load it.
    pub passed: Option<usize>,
    /// The port whose element the formula hands back to the kernel, if any, instead of storing it.
    pub returned: Option<usize>,
}

impl TiledLaunch {
    pub fn new(kernel: TiledKernel, tiles: usize) -> Self {
        Self { kernel, values: Vec::new(), tiles }
    }

    /// Adds a value to the launch, and returns the argument that stands for it.
    pub fn varying(&mut self, value: usize) -> Argument {
        self.values.push(value as u64);
        Argument::Varying(self.values.len() - 1)
    }
}

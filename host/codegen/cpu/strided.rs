//! Runs an operation's own kernel on the CPU device, and the formulas that are fused into it.

use super::blocks::BlockRunner;
use crate::backend::Address;
use crate::chunking::Lengths;
use crate::codegen::parameters::{self, ChunkArguments, Placed, Words};
use crate::codegen::variant::{KernelVariant, PortVariant, Spacing};
use crate::job::{Dataflow, FormulasOnCpu, FusedFormulas, KERNEL_VALUE, Port, Role};
use crate::job::{StridedArray, StridedChunk, StridedKernel};
use crate::sync::lock;
use ndstream_kernels::__private::{Definition, Origin, Parameters};
use ndstream_kernels::builtin::movement::Axis;
use ndstream_kernels::builtin::strided;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Mutex;

/// The CPU device's kernel for any strided kernel. Its parameter is what [`StridedTasks::add`] returns.
pub(crate) static STRIDED_KERNEL: Definition = Definition {
    ptx: "",
    entry: "strided",
    on_cpu: Some(run),
    block: None,
    origin: Origin::Foreign,
};

/// The chunks of one job that have been launched, and have yet to run.
pub(crate) struct StridedTasks<'a> {
    kernel: &'a dyn StridedKernel,
    ports: &'a [Port],
    /// The number for the next task, and the waiting tasks by their numbers.
    waiting: Mutex<(usize, FxHashMap<usize, Waiting>)>,
}

/// A chunk, and where each of its ports lies.
type Waiting = (StridedChunk, Vec<Placed>);

struct Task<'a> {
    chunk: StridedChunk,
    placed: Vec<Placed>,
    ports: &'a [Port],
    formulas: &'a FusedFormulas,
}

impl<'a> StridedTasks<'a> {
    pub fn new(kernel: &'a dyn StridedKernel, ports: &'a [Port]) -> Self {
        Self { kernel, ports, waiting: Mutex::default() }
    }

    /// Keeps a chunk for its launch, and returns this list's address and the task's number.
    pub fn add(&self, chunk: StridedChunk, placed: &[Placed]) -> [Address; 2] {
        let (next, tasks) = &mut *lock(&self.waiting);
        *next += 1;
        tasks.insert(*next, (chunk, placed.to_vec()));
        [std::ptr::from_ref(self) as Address, *next]
    }
}

/// # Safety
/// The parameter must come from [`StridedTasks::add`], whose list and whose chunk's arrays are still alive.
unsafe fn run(mut parameters: Parameters<'_>) {
    // SAFETY: the parameter has the address of a live list. The chunk's arrays are the job's, and the stream
    // has ordered this launch after all other uses of its results.
    unsafe {
        let [address, number]: [Address; 2] = parameters.take();
        let tasks: &StridedTasks<'_> = &*(address as *const StridedTasks<'_>);
        let (chunk, placed) = lock(&tasks.waiting).1.remove(&number).expect("a launch runs once");
        let task: Task<'_> =
            Task { chunk, placed, ports: tasks.ports, formulas: tasks.kernel.formulas() };
        task.start_folds();
        tasks.kernel.on_cpu(&task.chunk, &task);
    }
}

impl Task<'_> {
    /// Gives the states of each formula that folds their first values, unless the chunk continues their lanes.
    ///
    /// # Safety
    /// The chunk's arrays must be valid, and nothing else may use the states.
    unsafe fn start_folds(&self) {
        for dataflow in self.formulas.dataflows.iter().filter(|_| !self.chunk.adds) {
            let Some((fold, _)) = dataflow.result_fold() else { continue };
            let ((first, strides), identity) =
                (&self.chunk.arrays[dataflow.results[0].1], (fold.identity)());
            let lanes = self
                .chunk
                .lengths
                .iter()
                .zip(strides)
                .filter(|&(&len, &stride)| len > 1 && stride != 0);
            let axes: Vec<Axis> =
                lanes.rev().map(|(&len, &to)| Axis { len, from: 0, to }).collect();
            // SAFETY: the states are the chunk's, and have the identity's type.
            unsafe {
                strided::copy(
                    identity.as_ptr().cast(),
                    *first as *mut u8,
                    &axes,
                    fold.step.result.size(),
                )
            };
        }
    }
}

impl FormulasOnCpu for Task<'_> {
    /// The formula becomes an elementwise kernel over the box, with `values` as one more port.
    unsafe fn run(&self, formula: usize, bounds: &[Range<usize>], values: &StridedArray) {
        let mut dataflow: Dataflow = self.formulas.dataflows[formula].clone();
        let read = dataflow.terms.iter_mut().filter_map(|(term, _)| term.port_mut());
        for port in read.chain([&mut dataflow.results[0].1]).filter(|port| **port == KERNEL_VALUE) {
            *port = self.ports.len();
        }

        // The box is walked in the order that `values` has in memory.
        let mut axes: Vec<usize> = (0..bounds.len()).collect();
        axes.sort_by_key(|&axis: &usize| (bounds[axis].len() == 1, values.1[axis].unsigned_abs()));
        let lengths: Lengths = std::array::from_fn(|k: usize| {
            axes.get(k).map_or(1, |&axis: &usize| bounds[axis].len())
        });
        let reordered = |first: Address, strides: &[isize]| Placed {
            first,
            strides: std::array::from_fn(|k: usize| {
                axes.get(k).map_or(0, |&axis: &usize| strides[axis])
            }),
            ..Placed::default()
        };
        let in_box = |((port, placed), (first, strides)): ((&Port, &Placed), &StridedArray)| {
            let to_corner =
                bounds.iter().zip(strides).map(|(range, stride)| range.start as isize * stride);
            match port.role {
                Role::Table { .. } => *placed,
                _ => reordered(first.wrapping_add_signed(to_corner.sum()), strides),
            }
        };
        let mut placed: Vec<Placed> =
            self.ports.iter().zip(&self.placed).zip(&self.chunk.arrays).map(in_box).collect();
        placed.push(reordered(values.0, &values.1));

        // Only a GPU's kernels depend on the spacing of a port.
        let roles = self.ports.iter().map(|port: &Port| &port.role).chain([&Role::Elements]);
        let constants: &[u64] = &self.formulas.constants;
        let variant: KernelVariant = KernelVariant::of_single_elements(
            axes.len(),
            roles.map(|role: &Role| PortVariant::new(role, || Spacing::Strided)).collect(),
            constants.len(),
        );
        let arguments: ChunkArguments<'_> = ChunkArguments {
            lengths: &lengths,
            ports: &placed,
            constants_address: 0,
            most_threads: 1,
            partials: 0..0,
            continues: false,
        };
        let words: Words =
            parameters::words(&variant, &arguments, constants, 0, &Lengths::default(), &lengths);
        // SAFETY: the words describe a box inside the chunk's arrays, and `values`, which has room for it.
        // If the formula folds, its states have been started.
        unsafe { BlockRunner::new(dataflow, constants, variant).run(&words) };
    }
}

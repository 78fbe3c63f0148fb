//! Runs a [`StridedKernel`] on a chunk.
//!
//! A *strided kernel* is one that an operation brings along, such as the matrix product, and that
//! follows its arrays' strides itself.

use super::stream::{Enqueue, JoinedLaunch};
use crate::backend::{Address, Command, Launch, Parameters};
use crate::chunking::{Lengths, Tiling};
use crate::codegen::cache::{InUse, Module};
use crate::codegen::cpu::{STRIDED_KERNEL, StridedTasks};
use crate::codegen::parameters::{self, ChunkArguments, ParameterLayout, Placed, Words};
use crate::codegen::ptx::TiledVariant;
use crate::codegen::variant::{KernelVariant, PortVariant, Spacing, VECTOR_BYTES};
use crate::job::{Job, Port, Role, StridedChunk, StridedKernel, TiledLaunch};
use crate::{Device, Result};
use smallvec::SmallVec;

/// A strided kernel, with what translates a chunk's order of axes back to the job's.
pub(super) struct StridedLauncher<'a> {
    kernel: &'a dyn StridedKernel,
    ports: &'a [Port],
    /// The place among a chunk's axes of each axis of the job.
    places: SmallVec<[usize; 6]>,
    cuts_lanes: bool,
    device: Device,
    tasks: StridedTasks<'a>,
}

impl<'a> StridedLauncher<'a> {
    pub fn new(
        kernel: &'a dyn StridedKernel,
        job: &'a Job<'_>,
        tiling: &Tiling,
        device: &Device,
    ) -> Self {
        let place = |from_last: usize| {
            tiling.place_of(from_last).expect("a strided kernel's chunks span all axes")
        };
        Self {
            kernel,
            ports: &job.ports,
            places: (0..job.domain.len()).rev().map(place).collect(),
            cuts_lanes: tiling.cuts_lanes(),
            device: device.clone(),
            tasks: StridedTasks::new(kernel, &job.ports),
        }
    }

    fn in_job_order<T: Copy>(&self, by_place: &[T]) -> SmallVec<[T; 6]> {
        self.places.iter().map(|&place: &usize| by_place[place]).collect()
    }

    /// Into how many parts, up to `most_parts`, the kernel cuts the lanes of a chunk.
    pub fn parts(&self, lengths: &Lengths, most_parts: usize) -> usize {
        self.kernel.parts(
            &self.in_job_order(lengths),
            self.device.info(),
            most_parts,
            self.cuts_lanes,
        )
    }

    /// Enqueues the launch for a chunk.
    ///
    /// # Safety
    /// The chunk's memory and `in_use` must stay alive until the stream has run the launch. On the CPU device the
    /// launch points to `self`, which must not move meanwhile.
    pub unsafe fn enqueue(
        &self,
        arguments: &ChunkArguments<'_>,
        parts: usize,
        stream: &dyn Enqueue,
        in_use: &InUse,
    ) -> Result<()> {
        let array = |placed: &Placed| (placed.first, self.in_job_order(&placed.strides));
        let chunk: StridedChunk = StridedChunk {
            lengths: self.in_job_order(arguments.lengths),
            arrays: arguments.ports.iter().map(array).collect(),
            parts,
            adds: parts == 0 && arguments.continues,
        };
        if self.device.info().is_gpu() {
            // SAFETY: the launch names the chunk's memory, which outlives it, as `in_use` does.
            return unsafe { stream.launch(self.launch_on_gpu(&chunk, arguments), in_use) };
        }
        let task: [Address; 2] = self.tasks.add(chunk, arguments.ports);
        let function = self.device.function(&STRIDED_KERNEL, &Parameters::new())?;
        // SAFETY: the task names the chunk's memory and `self`, which outlive the launch.
        unsafe { stream.now(Command::Launch(Launch::line(function, 1, 1, Parameters::of(task)?))) }
    }

    /// The launch has the words of an elementwise kernel, so that its formulas can be joined in the same way.
    /// Those have the job's axes, after a first one of length 1, along which a formula's tile would lie.
    fn launch_on_gpu(&self, chunk: &StridedChunk, arguments: &ChunkArguments<'_>) -> JoinedLaunch {
        let TiledLaunch { kernel, values, tiles } = self.kernel.on_gpu(chunk);
        let shared_bytes: u32 = kernel.shared_bytes as u32;
        let parts: u32 = if kernel.fold.is_some() { 1 } else { chunk.parts.max(1) as u32 };
        let mut lengths: Lengths = std::array::from_fn(|_| 1);
        lengths[1..][..chunk.lengths.len()].copy_from_slice(&chunk.lengths);
        let mut placed: Vec<Placed> = arguments.ports.to_vec();
        let mut ports: Vec<PortVariant> = Vec::with_capacity(placed.len());
        for ((placed, port), (first, strides)) in
            placed.iter_mut().zip(self.ports).zip(&chunk.arrays)
        {
            let bits: usize =
                strides.iter().fold(*first, |bits: usize, &stride: &isize| bits | stride as usize);
            let is_aligned: bool = bits.is_multiple_of(port.size) && port.size <= VECTOR_BYTES;
            ports.push(PortVariant::new(&port.role, || {
                if is_aligned { Spacing::Vectors(port.size) } else { Spacing::Ragged(port.size) }
            }));
            if !matches!(port.role, Role::Table { .. }) {
                placed.strides = Default::default();
                placed.strides[1..][..strides.len()].copy_from_slice(strides);
            }
        }
        let constants: &[u64] = &self.kernel.formulas().constants;
        let variant: KernelVariant =
            KernelVariant::of_single_elements(1 + chunk.lengths.len(), ports, constants.len());
        let layout: ParameterLayout = ParameterLayout::new(&variant);
        let on_device: ChunkArguments<'_> = ChunkArguments { ports: &placed, ..arguments.clone() };
        let mut words: Words =
            parameters::words(&variant, &on_device, constants, 0, &Lengths::default(), &lengths);
        words.push(tiles as u64);
        words.extend(values);

        // A formula's addresses take far fewer instructions if the common strides are compiled in.
        let mut fixed_words: Vec<(usize, u64)> = Vec::new();
        for (number, port) in self
            .ports
            .iter()
            .enumerate()
            .filter(|_| kernel.fold.is_some() || kernel.formulas.iter().any(Option::is_some))
        {
            let strides = (1..variant.rank).map(|axis: usize| layout.stride(number, axis));
            let strides = strides
                .filter(|_| !matches!(port.role, Role::Table { .. }))
                .map(|word: usize| (word, words[word]));
            fixed_words
                .extend(strides.filter(|&(_, stride)| stride == 0 || stride == port.size as u64));
        }
        let outer: usize =
            kernel.outer_axes.iter().map(|&axis: &usize| chunk.lengths[axis]).product();
        let dataflows = self.kernel.formulas().dataflows.clone();
        let tiled: TiledVariant =
            TiledVariant { kernel, dataflows, variant, fixed_words, words: words.len() };
        JoinedLaunch {
            module: Module::of_operation(&self.device, &tiled),
            entry: 0,
            grid: [(outer * tiles) as u32, parts, 1],
            block: [Launch::BLOCK, 1, 1],
            shared_bytes,
            words,
        }
    }
}

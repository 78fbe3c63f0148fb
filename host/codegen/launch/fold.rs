//! Launches one dataflow that combines the elements of each lane, on either device.
//!
//! The box that a launch covers has two more axes than its chunk. The first extra axis is for bins,
//! and the second is for the parts of a lane.

use super::stream::{Enqueue, JoinedLaunch};
use super::threads::ThreadLayout;
use crate::backend::{Address, Command, FunctionId, Launch, Parameters};
use crate::chunking::Lengths;
use crate::codegen::cache::{InUse, Module};
use crate::codegen::cpu::{PHASES_KERNEL, PhaseRunner};
use crate::codegen::parameters::{self, ChunkArguments, FoldWord, ParameterLayout, Placed, Words};
use crate::codegen::stages::Stages;
use crate::codegen::variant::{
    FoldVariant, KernelVariant, PortVariant, Spacing, VECTOR_BYTES, instructions, instructions_of,
};
use crate::job::{Dataflow, StateRow, Term};
use crate::{Device, Result};

pub(crate) struct FoldLauncher<'a> {
    pub dataflow: Dataflow,
    constants: &'a [u64],
    /// The kernel's variant, without what depends on the chunk. On a GPU, each launch completes the
    /// variant.
    variant: KernelVariant,
    /// A bit for each folded axis.
    folded: u32,
    /// The instructions that a GPU has for each element.
    pub instructions: usize,
    /// The bytes of each port's elements.
    sizes: Vec<usize>,
    device: Device,
    on_cpu: Option<(FunctionId, Box<PhaseRunner<'a>>)>,
}

impl<'a> FoldLauncher<'a> {
    /// `variant` must say which ports vary.
    pub fn new(
        dataflow: Dataflow,
        constants: &'a [u64],
        mut variant: KernelVariant,
        sizes: &[usize],
        folded: u32,
        device: &Device,
    ) -> Result<Self> {
        variant.constant_words = constants.len();
        variant.has_constants_in_launch |= constants.is_empty();
        // The ports that the CPU adds for its scratch memory do not count, since a GPU has none.
        ParameterLayout::new(&variant).check()?;
        let mut on_cpu = None;
        if !device.info().is_gpu() {
            let phases = PhaseRunner::new(&dataflow, constants, &mut variant);
            on_cpu = Some((device.function(&PHASES_KERNEL, &Parameters::new())?, Box::new(phases)));
        }
        let instructions =
            if on_cpu.is_some() { 0 } else { instructions_along_lanes(&dataflow, &variant) };
        Ok(Self {
            dataflow,
            constants,
            variant,
            folded,
            instructions,
            sizes: sizes.to_vec(),
            device: device.clone(),
            on_cpu,
        })
    }

    /// Which axes of a box are kept, and which folded.
    pub fn axes(&self, lengths: &Lengths) -> FoldVariant {
        let (folded, kept) = (0..self.variant.rank)
            .filter(|&axis| lengths[axis] > 1)
            .partition::<Vec<usize>, _>(|axis| self.folded >> axis & 1 == 1);
        FoldVariant {
            kept: kept.into(),
            folded: folded.into(),
            ..self.variant.folding.clone().unwrap_or_default()
        }
    }

    /// Enqueues the launch for a box. A GPU needs the layout of the `threads` that share the box.
    ///
    /// # Safety
    /// The box's memory, `self` and `in_use` must stay alive until the stream has run the launch.
    pub unsafe fn enqueue(
        &self,
        chunk: &ChunkArguments<'_>,
        bins: Option<StateRow>,
        threads: Option<&ThreadLayout>,
        stream: &dyn Enqueue,
        in_use: &InUse,
    ) -> Result<()> {
        use FoldWord::*;
        let StateRow { first, len, .. } = bins.unwrap_or(StateRow { first: 0, len: 0, stride: 0 });
        let common = [(FirstLabel, first), (Labels, len), (Folded, self.folded as usize)];
        let words_for = |variant: &KernelVariant,
                         chunk: &ChunkArguments<'_>,
                         address: Address,
                         more_words: &[(FoldWord, usize)]| {
            let mut lengths = *chunk.lengths;
            lengths[0] /= if threads.is_some() { variant.tile[0] } else { 1 };
            let mut words = parameters::words(
                variant,
                chunk,
                self.constants,
                address,
                &Lengths::default(),
                &lengths,
            );
            let layout = ParameterLayout::new(variant);
            common
                .iter()
                .chain(more_words)
                .for_each(|&(word, value)| words[layout.fold_word(word)] = value as u64);
            words
        };
        let (None, Some(threads)) = (&self.on_cpu, threads) else {
            let (function, phases) =
                self.on_cpu.as_ref().expect("a launch on a GPU has a layout of threads");
            // The phases place the ports that they have added.
            let mut ports = chunk.ports.to_vec();
            ports.resize(self.variant.ports.len(), Placed::default());
            let (chunk, address) = (
                ChunkArguments { ports: &ports, ..chunk.clone() },
                std::ptr::from_ref::<PhaseRunner<'_>>(phases) as Address,
            );
            let words: Words = words_for(&self.variant, &chunk, address, &[]);
            let launch: Launch = Launch::line(*function, 1, 1, Parameters::of_words(&words));
            // SAFETY: the words name the box's memory and the phases, which outlive the launch.
            return unsafe { stream.now(Command::Launch(launch)) };
        };

        let variant = self.variant_for(chunk, threads);
        let more_words = [
            (Lanes, threads.lanes),
            (Len, threads.len),
            (PartLen, threads.part_len),
            (Parts, threads.parts),
            (
                InWholeIterations,
                threads.len
                    - threads.len % (threads.variant.threads_per_lane * threads.variant.unroll),
            ),
            (Groups, threads.groups()),
            (LabelsInRange, threads.labels_in_range),
            (Ranges, threads.ranges),
        ];
        let launch: JoinedLaunch = JoinedLaunch {
            module: Module::of_dataflow(&self.device, &self.dataflow, &variant),
            entry: 0,
            grid: [Launch::blocks_for(threads.threads(), Launch::BLOCK), 1, 1],
            block: [Launch::BLOCK, 1, 1],
            shared_bytes: threads.shared_bytes as u32,
            words: words_for(&variant, chunk, chunk.constants_address, &more_words),
        };
        // SAFETY: the words name the box's memory, which outlives the launch, as `in_use` does.
        unsafe { stream.launch(launch, in_use) }
    }

    fn variant_for(&self, chunk: &ChunkArguments<'_>, threads: &ThreadLayout) -> KernelVariant {
        let columns = threads.columns;
        let mut is_used = vec![false; chunk.ports.len()];
        let results = self.dataflow.results.iter().map(|&(_, port)| port);
        self.dataflow
            .reads()
            .map(|(_, read)| read.port)
            .chain(results)
            .for_each(|port| is_used[port] = true);
        let port = |(number, (&variant, placed)): (usize, (&PortVariant, &Placed))| {
            let (size, strides) = (self.sizes[number], &placed.strides[..self.variant.rank]);
            let bits =
                strides[1..].iter().fold(placed.first, |bits, &stride| bits | stride as usize);
            let spacing = match strides[0] {
                _ if !is_used[number] => Spacing::Repeated,
                0 => Spacing::Repeated,
                stride if stride != size as isize => Spacing::Strided,
                _ if size * columns <= VECTOR_BYTES && bits.is_multiple_of(size * columns) => {
                    Spacing::Vectors(size)
                }
                _ => Spacing::Ragged(size),
            };
            match variant {
                PortVariant::Elements(_) => PortVariant::Elements(spacing),
                PortVariant::Window(_) => PortVariant::Window(spacing),
                PortVariant::Index(_) => PortVariant::Index(Spacing::of_index(strides[0])),
                PortVariant::Table => PortVariant::Table,
            }
        };
        KernelVariant {
            tile: [columns, 1],
            is_grid_stride: false,
            ports: self.variant.ports.iter().zip(chunk.ports).enumerate().map(port).collect(),
            folding: Some(threads.variant.clone()),
            ..self.variant.clone()
        }
    }
}

/// The dataflow's instructions, without the arithmetic that is done only once for a lane, such as a mean's division.
fn instructions_along_lanes(dataflow: &Dataflow, variant: &KernelVariant) -> usize {
    let stages: Stages =
        Stages::new(dataflow, &variant.folding.as_ref().expect("the dataflow folds").varies);
    let terms = dataflow.terms.iter().zip(stages.varies);
    let once = terms.filter(|((term, _), varies)| !varies && matches!(term, Term::Apply { .. }));
    instructions(dataflow) + dataflow.reads().count()
        - once.map(|((term, _), _)| instructions_of(term)).sum::<usize>()
}

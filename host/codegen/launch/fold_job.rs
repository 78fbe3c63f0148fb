//! The launches for one chunk of a job that folds.
//!
//! If the chunk has whole lanes, one launch does all. Otherwise there are up to three:
//!
//! 1. The first folds each part of each lane into a state.
//! 2. In the chunk's turn, the second merges those states into the accumulator. For a scan it also
//!    works out the state at the start of each part.
//! 3. For a scan, the third goes over each part again from that state.
//!
//! Bins and strided kernels take the first two launches, or add straight to the accumulator.

use super::fold::FoldLauncher;
use super::stream::Enqueue;
use super::strided::StridedLauncher;
use super::threads::{FoldPattern, ThreadLayout, Workload};
use crate::backend::Command;
use crate::chunking::{ALIGNMENT, DevicePlan, Lengths, Tiling};
use crate::codegen::cache::InUse;
use crate::codegen::parameters::{ChunkArguments, Placed};
use crate::codegen::stages::Stages;
use crate::codegen::variant::{Binning, FoldVariant, KernelVariant, PortVariant, Spacing};
use crate::job::{
    Dataflow, FoldId, Formula, Job, Port, Program, StateRow, Term, TermId, fold_for, piece_for,
};
use crate::{Device, Result};
use ndstream_kernels::builtin::pieces::{Type, folds, table};

pub(crate) struct FoldJob<'a> {
    /// The number of a chunk's axes.
    rank: usize,
    /// A bit for each axis that is folded.
    folded: u32,
    /// The accumulators' ports.
    accumulators: Vec<usize>,
    /// The bytes of a state in each buffer of partial states. Each accumulator has a buffer, and a
    /// scan has one more for the starts of its parts. The buffers' ports follow those of the job. The
    /// last port is an index, which says whether the accumulators hold states already.
    buffers: Vec<usize>,
    bins: Option<StateRow>,
    /// What a GPU's threads are laid out for. It is `None` on the CPU.
    workload: Option<Workload>,
    first: FirstLaunch<'a>,
    merge: Option<FoldLauncher<'a>>,
    scan: Option<FoldLauncher<'a>>,
}

#[allow(clippy::large_enum_variant, reason = "a job has only one")]
enum FirstLaunch<'a> {
    Fold(FoldLauncher<'a>),
    Strided(StridedLauncher<'a>),
}

/// An accumulator's port, and the fold whose states it holds.
struct Accumulated {
    port: usize,
    fold: FoldId,
}

impl<'a> FoldJob<'a> {
    pub fn new(
        job: &'a Job<'_>,
        tiling: &Tiling,
        device_plan: &DevicePlan,
        device: &Device,
    ) -> Result<Self> {
        static EMPTY: Formula = Formula {
            dataflow: Dataflow { terms: Vec::new(), results: Vec::new() },
            constants: Vec::new(),
        };
        let formula = if let Program::Formula(formula) = &job.program { formula } else { &EMPTY };
        let (rank, folded, first_buffer) =
            (tiling.axes.len().max(1), tiling.folded_places(), job.ports.len());
        let totals: Vec<Accumulated> = job
            .accumulators()
            .map(|(port, _)| Accumulated { port, fold: fold_of(job, port) })
            .collect();
        let carries = job.scans() && !totals.is_empty();
        let states = totals.iter().chain(totals.iter().filter(|_| carries));
        let buffers: Vec<usize> = states.map(|total| job.ports[total.port].size).collect();

        let mut variant = KernelVariant {
            rank: rank + 2,
            ..KernelVariant::new(job, formula, tiling, device_plan)
        };
        variant.ports.extend(
            buffers
                .iter()
                .map(|_| PortVariant::Elements(Spacing::Repeated))
                .chain([PortVariant::Index(Spacing::Strided)]),
        );
        let sizes: Vec<usize> = job
            .ports
            .iter()
            .map(|port| port.size)
            .chain(buffers.iter().copied())
            .chain([1])
            .collect();
        let along_lanes = |port: usize| {
            let spans = |port: &Port| job.folded.iter().any(|&axis| port.strides[axis] != 0);
            variant.ports[port].is_window() || job.ports.get(port).is_some_and(spans)
        };
        let launcher = |dataflow: Dataflow,
                        constants: &'a [u64],
                        folded: u32,
                        varies: &dyn Fn(usize) -> bool| {
            let axes = FoldVariant {
                varies: (0..sizes.len()).map(varies).collect(),
                ..FoldVariant::default()
            };
            let variant = KernelVariant { folding: Some(axes), ..variant.clone() };
            FoldLauncher::new(dataflow, constants, variant, &sizes, folded, device)
        };
        let along =
            |dataflow: Dataflow| launcher(dataflow, &formula.constants, folded, &along_lanes);

        let dataflow = &formula.dataflow;
        let first = match job.program {
            Program::Strided(kernel) => {
                FirstLaunch::Strided(StridedLauncher::new(kernel, job, tiling, device))
            }
            _ if carries => FirstLaunch::Fold(along(totals_of_scan(dataflow, first_buffer))?),
            _ => {
                let buffer = |port: usize| {
                    totals
                        .iter()
                        .position(|total| total.port == port)
                        .map_or(port, |k| first_buffer + k)
                };
                let results =
                    dataflow.results.iter().map(|&(term, port)| (term, buffer(port))).collect();
                FirstLaunch::Fold(along(Dataflow { terms: dataflow.terms.clone(), results })?)
            }
        };
        let is_partial = |port: usize| (first_buffer..first_buffer + totals.len()).contains(&port);
        let merge = (!totals.is_empty())
            .then(|| {
                launcher(merging(&totals, first_buffer, carries), &[], 1 << (rank + 1), &is_partial)
            })
            .transpose()?;
        let scan = carries.then(|| along(scan_from(dataflow, first_buffer + 1))).transpose()?;

        let workload = device.info().is_gpu().then(|| {
            let pattern = match job.state_row() {
                Some(bins) => {
                    let (term, dtype) = dataflow
                        .terms
                        .get(dataflow.results[0].0)
                        .expect("the dataflow has a result");
                    let size = if matches!(term, Term::Count(_)) {
                        size_of::<u32>()
                    } else {
                        dtype.size()
                    };
                    FoldPattern::Scatter { labels: bins.len, size, is_exact: *dtype == Type::U64 }
                }
                None if carries => FoldPattern::Scan,
                None if job.accumulates() => FoldPattern::Fold,
                None => {
                    let varies: Vec<bool> = (0..first_buffer).map(along_lanes).collect();
                    let stages = Stages::new(dataflow, &varies);
                    let has_pass = |&stage: &usize| {
                        !stages.folds(dataflow, stage).is_empty()
                            || !stages.results(dataflow, &varies, stage)[0].is_empty()
                    };
                    FoldPattern::Whole {
                        stages: (0..stages.count()).filter(has_pass).count(),
                        held_bytes: stages.held_bytes(dataflow),
                        scans: job.scans(),
                    }
                }
            };
            let has_window = variant.ports.iter().any(|port| port.is_window());
            let instructions = match (&scan, &first) {
                (Some(launcher), _) | (_, FirstLaunch::Fold(launcher)) => launcher.instructions,
                _ => 0,
            };
            Workload {
                pattern,
                widest: (!has_window).then(|| job.widest()),
                instructions,
                reads: dataflow.reads().filter(|(_, read)| along_lanes(read.port)).count(),
                processors: device.info().processors(),
                most_parts: 0,
            }
        });
        let accumulators = totals.iter().map(|total| total.port).collect();
        Ok(Self {
            rank,
            folded,
            accumulators,
            buffers,
            bins: job.state_row(),
            workload,
            first,
            merge,
            scan,
        })
    }

    /// # Safety
    /// `arguments` must be a chunk of the job, which `stream` has brought to the device. Its memory
    /// and `self` must stay alive until the stream has run the launches.
    pub unsafe fn enqueue(
        &self,
        arguments: &ChunkArguments<'_>,
        stream: &dyn Enqueue,
        in_use: &InUse,
    ) -> Result<()> {
        // SAFETY: the chunk's memory outlives the launches, and the buffers lie inside it. Each
        // launch reads only what an earlier one has written there, and touches the accumulators
        // only in turn.
        let run = |launcher: &FoldLauncher<'_>,
                   chunk: &ChunkArguments<'_>,
                   bins,
                   threads: &Option<ThreadLayout>| unsafe {
            launcher.enqueue(chunk, bins, threads.as_ref(), stream, in_use)
        };
        let (first_buffer, mut ports) = (arguments.ports.len(), arguments.ports.to_vec());
        if let Some(bins) = self.bins {
            ports[self.accumulators[0]].strides[self.rank] = bins.stride;
        }

        // The box of the states has no folded axis, but has bins and parts.
        let mut states: Lengths = std::array::from_fn(|axis| {
            if self.folded >> axis & 1 == 1 { 1 } else { arguments.lengths[axis] }
        });
        states[self.rank] = self.bins.map_or(1, |bins| bins.len);
        let part_bytes = states.iter().product::<usize>() * self.buffers.iter().sum::<usize>();
        let padding = self.buffers.len().saturating_sub(1) * ALIGNMENT;
        let most_parts = arguments.partials.len().saturating_sub(padding) / part_bytes.max(1);

        let (threads, parts) = match &self.first {
            FirstLaunch::Strided(kernel) => (None, kernel.parts(arguments.lengths, most_parts)),
            FirstLaunch::Fold(launcher) => match self.workload {
                Some(workload) => {
                    let threads = ThreadLayout::new(
                        launcher.axes(arguments.lengths),
                        arguments.lengths,
                        Workload { most_parts, ..workload },
                    );
                    let is_atomic = threads.variant.binning == Some(Binning::Atomic);
                    let parts = if is_atomic { 0 } else { threads.parts.min(most_parts) };
                    (Some(threads), parts)
                }
                None => (None, most_parts.min(1)),
            },
        };
        states[self.rank + 1] = parts;
        let mut next = arguments.partials.start;
        for &size in &self.buffers {
            ports.push(Placed::dense(next, &states, size));
            next += (states.iter().product::<usize>() * size).next_multiple_of(ALIGNMENT);
        }
        ports.push(Placed { first: arguments.continues.into(), ..Placed::default() });
        if let (0, [accumulator]) = (parts, &self.accumulators[..]) {
            ports[first_buffer] = ports[*accumulator];
        }

        let chunk = ChunkArguments { ports: &ports, ..arguments.clone() };
        let first = || match &self.first {
            FirstLaunch::Fold(launcher) => run(launcher, &chunk, self.bins, &threads),
            FirstLaunch::Strided(kernel) => {
                // The kernel sees the buffer of states in the accumulator's place.
                let mut own: Vec<Placed> = ports[..first_buffer].to_vec();
                self.accumulators.iter().for_each(|&port: &usize| own[port] = ports[first_buffer]);
                let chunk: ChunkArguments<'_> = ChunkArguments { ports: &own, ..arguments.clone() };
                // SAFETY: the chunk's memory outlives the launch, and the buffer lies inside it.
                unsafe { kernel.enqueue(&chunk, parts, stream, in_use) }
            }
        };
        let Some(merge) = &self.merge else { return first() };
        if parts == 0 {
            return stream.in_turn(&first);
        }
        if self.bins.is_some() && self.workload.is_none() {
            // SAFETY: the buffer lies inside the chunk's memory, and has room for one part.
            unsafe {
                stream.now(Command::Set {
                    to: ports[first_buffer].first,
                    byte: 0,
                    bytes: part_bytes,
                })?
            };
        }
        first()?;
        let merging = self.workload.map(|workload| {
            let workload =
                Workload { pattern: FoldPattern::Merge, widest: None, instructions: 0, ..workload };
            ThreadLayout::new(merge.axes(&states), &states, workload)
        });
        let of_states: ChunkArguments<'_> = ChunkArguments { lengths: &states, ..chunk.clone() };
        stream.in_turn(&|| run(merge, &of_states, None, &merging))?;
        self.scan.iter().try_for_each(|scan| run(scan, &chunk, None, &threads))
    }
}

fn scan_in(dataflow: &Dataflow) -> Option<(TermId, FoldId, [TermId; 2])> {
    dataflow.terms.iter().enumerate().find_map(|(id, (term, _))| match *term {
        Term::Scan(fold, operands) => Some((id, fold, operands)),
        _ => None,
    })
}

fn fold_of(job: &Job<'_>, accumulator: usize) -> FoldId {
    let dataflow = match &job.program {
        Program::Formula(formula) => &formula.dataflow,
        Program::Strided(kernel) => return kernel.merging_fold().expect("the kernel accumulates"),
        _ => unreachable!("no other program has accumulators"),
    };
    let result = dataflow.results.iter().find(|&&(_, port)| port == accumulator);
    match result.map(|&(term, _)| &dataflow.terms[term]) {
        Some((Term::Fold(fold, _), _)) => *fold,
        Some((_, dtype)) => fold_for(folds::sum(), *dtype),
        None => scan_in(dataflow).expect("an accumulator without a result is a carry").1,
    }
}

/// The dataflow that stores the total of a scan's values in `port`.
fn totals_of_scan(dataflow: &Dataflow, port: usize) -> Dataflow {
    let (scan, fold, [_, value]) = scan_in(dataflow).expect("the dataflow scans");
    dataflow.extract(&[(scan, port)], |id| (id == scan).then_some(Term::Fold(fold, value)))
}

/// The dataflow whose scan starts from the state in `port`.
fn scan_from(dataflow: &Dataflow, port: usize) -> Dataflow {
    let (scan, fold, [_, value]) = scan_in(dataflow).expect("the dataflow scans");
    let mut from = Dataflow::default();
    let start = from.push(Term::read(port), dataflow.type_of(scan));
    for (id, (mut term, dtype)) in dataflow.terms.iter().cloned().enumerate() {
        term.operands_mut().iter_mut().for_each(|operand| *operand += 1);
        from.push(if id == scan { Term::Scan(fold, [start, value + 1]) } else { term }, dtype);
    }
    from.results = dataflow.results.iter().map(|&(term, port)| (term + 1, port)).collect();
    from
}

/// The dataflow that merges the parts' states, in the ports from `buffers` on, into the accumulators.
fn merging(totals: &[Accumulated], buffers: usize, carries: bool) -> Dataflow {
    let piece =
        |operation, dtype: Type| piece_for(operation, dtype).expect("the table has this piece");
    let mut dataflow = Dataflow::default();
    let flag = dataflow
        .push(Term::Index { port: buffers + totals.len() + usize::from(carries) }, Type::I64);
    let zero = dataflow.push(Term::Identity(fold_for(folds::sum(), Type::I64)), Type::I64);
    let continues =
        dataflow.push(Term::apply(piece(table::ne(), Type::I64), &[flag, zero]), Type::Bool);
    for (buffer, &Accumulated { port, fold }) in (buffers..).zip(totals) {
        let (merger, dtype) = (crate::job::Id(fold.0.merger()), fold.step.result);
        let [parts, accumulated, nothing] =
            [Term::read(buffer), Term::read(port), Term::Identity(fold)]
                .map(|term| dataflow.push(term, dtype));
        let earlier = dataflow.push(
            Term::apply(piece(table::select(), dtype), &[continues, accumulated, nothing]),
            dtype,
        );
        if carries {
            let starts = dataflow.push(Term::Scan(merger, [earlier, parts]), dtype);
            dataflow.results.push((starts, buffer + 1));
        }
        let in_chunk = dataflow.push(Term::Fold(merger, parts), dtype);
        let merged = dataflow.push(Term::apply(&merger.0.step, &[earlier, in_chunk]), dtype);
        dataflow.results.push((merged, port));
    }
    dataflow
}

//! Says what an evaluation would do on a GPU.

use super::dry_run::{Findings, dry_run};
use super::file_writes::{Waiting, waiting_bytes};
use super::kernel_jobs::cells;
use super::plan::{EvalPlan, goals_for, goals_on_host, plan};
use super::plan_text::{counted, describe_array, describe_kernel, describe_schedule};
use crate::Result;
use crate::files::Traffic;
use crate::fuse::{ArrayId, Goal, KernelKind, KernelPort, PlannedArray, PlannedKernel, Storage};
use crate::graph::{Bounds, PerAxis, Reading, Value, elements, whole};
use crate::job::Operand;
use crate::run::Executor;
use crate::schedule::{Limits, Schedule, Step, is_written_to_file};
use std::collections::BTreeMap;
use std::fmt;
use std::num::Saturating;
use std::ops::{Add, Range};

/// Kernels whose arrays are this many times smaller than the largest are shown as a part of the pass
/// beside them.
const MINOR: usize = 32;

/// What evaluating some lazy arrays into host arrays would do on a GPU.
///
/// It prints as a short table, and with `{:#}` as the whole plan: arrays, kernels and steps. An engine on
/// the CPU device gives the figures for a GPU with the same memory, although nothing crosses a link when
/// that engine evaluates.
///
/// The bytes are those of the arrays. A job may add a little, for a stencil's halo or to align them.
#[derive(Clone, Debug)]
pub struct Explanation {
    passes: Vec<PassSummary>,
    inputs: Vec<InputSummary>,
    held: usize,
    spilled: usize,
    /// The most bytes of results and of spilled values that one pass reorders in temporary files.
    waiting: usize,
    /// The bytes that all passes write to temporary files, and those that they read back.
    temporary: [Saturating<usize>; 2],
    plan: String,
}

#[derive(Clone, Debug, Default)]
struct PassSummary {
    slabs: usize,
    kernels: Vec<String>,
    /// The elements of the largest array that any of the kernels reads or writes.
    largest: usize,
    up: Saturating<usize>,
    down: Saturating<usize>,
}

#[derive(Clone, Debug, Default)]
struct InputSummary {
    description: String,
    /// The elements that the input has, and those that kernels read.
    len: usize,
    read: f64,
    /// The bytes that all passes read from the input's file, once decoded, and whether that is only an estimate.
    from_file: (Saturating<usize>, bool),
    /// The most bytes of the input that wait in a temporary file, because a pass reads it across its order.
    reordered: usize,
}

/// Explains the evaluation of `values` into `targets`, or into host arrays if there are none.
pub(crate) fn explain(
    executor: &Executor,
    values: &[Value],
    targets: &[Operand],
) -> Result<Explanation> {
    let as_on_gpu = |limits: Limits| Limits { has_link: true, ..limits };
    let goals: Vec<Goal> =
        if targets.is_empty() { goals_on_host(values) } else { goals_for(values, targets) };
    let on_gpu: EvalPlan = plan(executor, &goals, targets, as_on_gpu)?;
    let schedule: &Schedule = &on_gpu.schedule;
    // Files are used as this engine will use them, and the CPU device may load other arrays than a GPU does.
    let has_files: bool = schedule.arrays.iter().any(PlannedArray::is_in_store)
        || schedule.arrays.iter().any(is_written_to_file);
    let own: Option<EvalPlan> =
        has_files.then(|| plan(executor, &goals, targets, |limits| limits)).transpose()?;
    let (mut reads, mut waiting): (Vec<(u64, Traffic)>, usize) = (Vec::new(), 0);
    let [mut written, mut read_back]: [Saturating<usize>; 2] = Default::default();
    if let Some(own @ EvalPlan { schedule, limits, .. }) = &own {
        let [on_device, pinned]: [usize; 2] = executor.settings().limits();
        let held: usize = if limits.budget.is_some() { schedule.peak } else { 0 };
        written += schedule.spilled_bytes();
        let Findings { chunks, reads: in_passes }: Findings = dry_run(executor, own, targets)?;
        let memory: usize = on_device.saturating_sub(held).min(pinned);
        let writes: Vec<Waiting> = waiting_bytes(own, targets, &chunks, memory);
        for (pass, files) in writes.into_iter().zip(in_passes) {
            let mut of_results: Saturating<usize> = Saturating(pass.written);
            written += pass.written;
            read_back += pass.read_back;
            for (array, traffic) in files {
                written += traffic.reordered;
                read_back += traffic.read_back;
                match &schedule.arrays[array].storage {
                    Storage::Source(node) => reads.push((node.id, traffic)),
                    _ => {
                        read_back += traffic.read;
                        of_results += traffic.reordered;
                    }
                }
            }
            waiting = waiting.max(of_results.0);
        }
    }
    let (passes, read): (Vec<PassSummary>, Vec<Option<f64>>) = passes(&on_gpu);
    Ok(Explanation {
        waiting,
        temporary: [written, read_back],
        passes: merge_minor(passes),
        inputs: inputs(&schedule.arrays, &read, reads.into_iter()),
        held: schedule.peak,
        spilled: schedule.spilled_bytes(),
        plan: describe_schedule(schedule),
    })
}

/// Goes through the steps, and adds up what crosses the link in each pass. For each array that is an input of a kernel, it
/// also adds up the elements that a GPU reads.
fn passes(plan: &EvalPlan) -> (Vec<PassSummary>, Vec<Option<f64>>) {
    let Schedule { arrays, kernels, steps, .. } = &plan.schedule;
    let mut passes: Vec<PassSummary> = Vec::new();
    let mut read_in_all: Vec<Option<f64>> = vec![None; arrays.len()];
    let mut is_loaded: Vec<bool> = vec![false; arrays.len()];
    // For each kernel, this is the number of passes that there were when it was last listed.
    let mut listed_in: Vec<usize> = vec![0; kernels.len()];
    for step in steps {
        let over_link = |array: ArrayId, count: usize| {
            let crosses: bool = arrays[array].is_on_host() && !is_loaded[array];
            Saturating(count) * Saturating(if crosses { arrays[array].dtype.size() } else { 0 })
        };
        let pass_count: usize = passes.len();
        match (step, passes.last_mut()) {
            (&Step::Pass(slabs), _) => passes.push(PassSummary { slabs, ..PassSummary::default() }),
            (&Step::Free(array), _) => is_loaded[array] = false,
            (Step::Load(array, bounds), Some(pass)) => {
                // The first rows of an array that is persisted in part are on the device already.
                let mut rest: Bounds = bounds.clone();
                if let Some([_, (rows, _)]) =
                    arrays[*array].source().map(|source| &source.parts[..])
                {
                    rest[0].start = rest[0].start.max(rows.start);
                }
                pass.up += over_link(*array, elements(&rest));
                is_loaded[*array] = true;
            }
            (Step::Spill { to, bounds, .. }, Some(pass)) => {
                pass.down += over_link(*to, elements(bounds))
            }
            (Step::Run(number, bounds), Some(pass)) => {
                let kernel: &PlannedKernel = &kernels[*number];
                let reads: Vec<Read> = reads_in_run(plan, kernel, bounds);
                for read in &reads {
                    *read_in_all[read.array].get_or_insert(0.0) +=
                        read.elements as f64 * read.times as f64;
                }
                let read = reads.into_iter().map(|read: Read| (read.array, read.elements));
                let written = kernel.outputs.iter().map(|port| {
                    (port.array, port.map.distinct_elements(&port.with_core_axes(bounds)))
                });
                if !kernel.inputs.is_empty() && kernel.reading(0) == Reading::OnHost {
                    // For a step on the host, it is the arrays on the device that cross.
                    let on_device = |(array, count): (ArrayId, usize)| {
                        Saturating(count) * Saturating(arrays[array].dtype.size())
                            - over_link(array, count)
                    };
                    read.for_each(|elements| pass.down += on_device(elements));
                    written.for_each(|elements| pass.up += on_device(elements));
                } else {
                    read.for_each(|(array, count)| pass.up += over_link(array, count));
                    written.for_each(|(array, count)| pass.down += over_link(array, count));
                }
                if std::mem::replace(&mut listed_in[*number], pass_count) != pass_count {
                    let size =
                        |port: &KernelPort| port.map.distinct_elements(&whole(&port.map.shape));
                    pass.largest = kernel.ports().map(size).fold(pass.largest, usize::max);
                    pass.kernels.push(describe_kernel(kernel));
                }
            }
            _ => {}
        }
    }
    (passes, read_in_all)
}

/// What one job reads through one of its inputs.
struct Read {
    array: ArrayId,
    elements: usize,
    /// How often a GPU reads each of those.
    times: usize,
}

/// What the jobs read that run `kernel` on `bounds`.
fn reads_in_run(plan: &EvalPlan, kernel: &PlannedKernel, bounds: &Bounds) -> Vec<Read> {
    let mut reads: Vec<Read> = Vec::new();
    for (cell, kernel) in cells(plan, kernel, bounds) {
        reads.extend(kernel.inputs.iter().enumerate().map(
            |(input, port): (usize, &KernelPort)| Read {
                array: port.array,
                elements: kernel.elements_read(input, &cell),
                times: reads_on_gpu(&kernel, input, &cell),
            },
        ));
    }
    reads
}

/// Merges each pass over small arrays with its neighbour.
fn merge_minor(all: Vec<PassSummary>) -> Vec<PassSummary> {
    let largest: usize = all.iter().map(|pass: &PassSummary| pass.largest).max().unwrap_or(0);
    let is_minor = |pass: &PassSummary| pass.largest < largest / MINOR;
    let mut merged: Vec<PassSummary> = Vec::new();
    for pass in all {
        match merged.last_mut() {
            Some(last) if is_minor(last) || is_minor(&pass) => {
                last.kernels.extend(pass.kernels);
                (last.up, last.down) = (last.up + pass.up, last.down + pass.down);
                (last.slabs, last.largest) =
                    (last.slabs.max(pass.slabs), last.largest.max(pass.largest));
            }
            _ => merged.push(pass),
        }
    }
    merged
}

/// How often kernels read each source, in the order in which the sources were made. Each of the
/// `file_reads` comes with the id of its source.
fn inputs(
    arrays: &[PlannedArray],
    elements_read: &[Option<f64>],
    file_reads: impl Iterator<Item = (u64, Traffic)>,
) -> Vec<InputSummary> {
    let mut by_node: BTreeMap<u64, InputSummary> = BTreeMap::new();
    for (array, read) in arrays.iter().zip(elements_read) {
        if let (Storage::Source(node), Some(read)) = (&array.storage, read) {
            let new = || InputSummary {
                description: describe_array(array),
                len: elements(&whole(&array.shape)),
                ..InputSummary::default()
            };
            by_node.entry(node.id).or_insert_with(new).read += read;
        }
    }
    for (node, traffic) in file_reads {
        if let Some(InputSummary { from_file: (bytes, is_estimate), reordered, .. }) =
            by_node.get_mut(&node)
        {
            (*bytes, *is_estimate) = (*bytes + traffic.read, *is_estimate || traffic.is_estimate);
            *reordered = traffic.reordered.0.max(*reordered);
        }
    }
    by_node.into_values().collect()
}

/// How often a GPU reads each element of a kernel's input, in one run on `bounds`.
fn reads_on_gpu(kernel: &PlannedKernel, input: usize, bounds: &Bounds) -> usize {
    match &kernel.kind {
        KernelKind::Map | KernelKind::WholeLanes | KernelKind::Accumulate => 1,
        // A scan of long lanes first finds the total of each part, and then goes over the parts again.
        KernelKind::Scan { is_short } => 1 + usize::from(!is_short),
        KernelKind::Call { operation, .. } => {
            kernel.operation_input(input).map_or(1, |number: usize| {
                operation.reads_on_gpu(
                    number,
                    &bounds.iter().map(Range::len).collect::<PerAxis<usize>>(),
                )
            })
        }
    }
}

fn bytes_text(bytes: usize) -> String {
    let power: u32 = (bytes.max(1).ilog2() / 10).min(4);
    let value: f64 = bytes as f64 / 1024_f64.powi(power as i32);
    let unit: &str = ["B", "KiB", "MiB", "GiB", "TiB"][power as usize];
    format!("{} {unit}", (value * 10.0).round() / 10.0)
}

fn reads_text(reads: f64) -> String {
    match (reads * 10.0).round() / 10.0 {
        ..1.0 => format!("{:.0}% of it is read", (reads * 100.0).ceil()),
        1.0 => "read once".into(),
        rounded => format!("read {rounded} times"),
    }
}

impl Explanation {
    /// How many passes go over the large arrays. One pass may [read](Self::reads) an input many times.
    pub fn passes(&self) -> usize {
        self.passes.len()
    }

    /// The number of kernels in all passes.
    pub fn kernels(&self) -> usize {
        self.passes.iter().map(|pass: &PassSummary| pass.kernels.len()).sum()
    }

    /// How often a GPU's kernels read each input, in the order in which the inputs became lazy arrays.
    ///
    /// The figure is below 1 if only a part is read. It counts reads of the device's memory too, so an
    /// input can be read many times and still cross the link once.
    pub fn reads(&self) -> Vec<f64> {
        self.inputs
            .iter()
            .map(|input: &InputSummary| input.read / input.len.max(1) as f64)
            .collect()
    }

    /// The bytes that cross the link to the device.
    pub fn uploaded_bytes(&self) -> usize {
        self.passes.iter().map(|pass: &PassSummary| pass.up).fold(Saturating(0), Add::add).0
    }

    /// The bytes that cross the link to the host.
    pub fn downloaded_bytes(&self) -> usize {
        self.passes.iter().map(|pass: &PassSummary| pass.down).fold(Saturating(0), Add::add).0
    }

    /// The most bytes of values that the device holds at once.
    pub fn held_bytes(&self) -> usize {
        self.held
    }

    /// The most bytes that wait in temporary files. Those are values that can neither be kept on the device nor
    /// be computed in slabs at a reasonable cost, inputs that are read across the order of their files, and
    /// results that arrive in short runs or in parts of chunks.
    pub fn spilled_bytes(&self) -> usize {
        let reordered = self.inputs.iter().map(|input: &InputSummary| input.reordered);
        reordered.chain([self.waiting]).fold(self.spilled, usize::saturating_add)
    }

    /// The bytes that are read from the inputs' files, once decoded. A stored chunk counts whole. For a gather
    /// the figure supposes indices that are spread evenly.
    pub fn file_bytes(&self) -> usize {
        self.inputs
            .iter()
            .map(|input: &InputSummary| input.from_file.0)
            .fold(Saturating(0), Add::add)
            .0
    }

    /// About how many bytes all passes write to temporary files.
    pub fn temporary_bytes_written(&self) -> usize {
        self.temporary[0].0
    }

    /// About how many bytes all passes read back from temporary files.
    pub fn temporary_bytes_read(&self) -> usize {
        self.temporary[1].0
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let passes: String = counted(self.passes(), "pass", "passes");
        let [up, down, held] =
            [self.uploaded_bytes(), self.downloaded_bytes(), self.held].map(bytes_text);
        write!(f, "{passes}; {up} up, {down} down; {held} held on the device")?;
        if self.spilled > 0 {
            write!(f, "; {} spilled to a file", bytes_text(self.spilled))?;
        }
        for (number, pass) in (1..).zip(&self.passes) {
            write!(f, "\npass {number}")?;
            if pass.slabs > 1 {
                write!(f, ", in {} slabs", pass.slabs)?;
            }
            write!(f, ": {} up, {} down", bytes_text(pass.up.0), bytes_text(pass.down.0))?;
            pass.kernels.iter().try_for_each(|kernel: &String| write!(f, "\n  {kernel}"))?;
        }
        for ((number, input), reads) in (1..).zip(&self.inputs).zip(self.reads()) {
            write!(f, "\ninput {number}, {}: {}", input.description, reads_text(reads))?;
            if let (Saturating(bytes @ 1..), is_estimate) = input.from_file {
                let about: &str = if is_estimate { "about " } else { "" };
                write!(f, "; {about}{} from its file", bytes_text(bytes))?;
            }
            if input.reordered > 0 {
                write!(f, "; up to {} reordered in a temporary file", bytes_text(input.reordered))?;
            }
        }
        if self.waiting > 0 {
            write!(
                f,
                "\nresults and spills: up to {} reordered in a temporary file",
                bytes_text(self.waiting)
            )?;
        }
        if self.temporary_bytes_written() > 0 {
            let [written, read] = self.temporary.map(|Saturating(bytes)| bytes_text(bytes));
            write!(f, "\ntemporary files: about {written} written, and {read} read back")?;
        }
        if f.alternate() {
            write!(f, "\n\n{}", self.plan)?;
        }
        Ok(())
    }
}

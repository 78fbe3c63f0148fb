//! Turns a run of a planned kernel into jobs.

use super::plan::EvalPlan;
use crate::Result;
use crate::fuse::{ArrayId, KernelKind, KernelPort, PlannedKernel};
use crate::graph::{Bounds, IndexMap, Invocation, Runner, elements, placed, whole, written};
use crate::job::{Formula, Job, Operand, Program, Role};
use crate::run::Executor;
use crate::schedule::{Schedule, is_written_to_file};
use std::borrow::Cow;
use std::ops::Range;

/// A cell is thin if it has less than one part in so many of its kernel's box.
const THIN_CELL: usize = 8;

/// What takes the jobs of an evaluation's kernels.
pub(super) trait KernelRunner: Runner {
    fn executor(&self) -> &Executor;

    /// Where kernels find an array now.
    fn operand(&self, array: ArrayId) -> &Operand;

    /// If the pass reads only one view of an array, and through a cache, the operand that has the shape of that view.
    fn cached_view(&self, array: ArrayId) -> Option<&Operand>;
}

/// Returns the cells of `bounds` in the order in which they run, each as a box of its own kernel's domain. Without
/// concatenations, there is just one cell.
pub(super) fn cells<'a>(
    EvalPlan { schedule: Schedule { arrays, .. }, limits, .. }: &'a EvalPlan,
    kernel: &'a PlannedKernel,
    bounds: &'a Bounds,
) -> Box<dyn Iterator<Item = (Bounds, Cow<'a, PlannedKernel>)> + 'a> {
    if !kernel.has_concatenations() {
        return Box::new(std::iter::once((bounds.clone(), Cow::Borrowed(kernel))));
    }
    let is_file = |port: &KernelPort| {
        arrays[port.array].is_in_store() || is_written_to_file(&arrays[port.array])
    };
    // A file's cache has been told which boxes the pass will read, so those are not merged.
    let has_file: bool = kernel.ports().any(is_file);
    let all = || kernel.cells(bounds.clone()).map(|(cell, kernel)| (cell, Cow::Owned(kernel)));
    if has_file && matches!(kernel.kind, KernelKind::Map) {
        // A temporary file is laid out to suit its first request. That should not be for a border, so thin cells come last.
        let thin: usize = elements(bounds) / THIN_CELL;
        let thick = all().filter(move |(cell, _)| elements(cell) >= thin);
        return Box::new(thick.chain(all().filter(move |(cell, _)| elements(cell) < thin)));
    } else if has_file || !kernel.can_merge_cells() {
        return Box::new(all());
    }
    let fits = |merged: &PlannedKernel| limits.excess(&[merged], arrays).is_none();
    let merged = kernel.merged_cells(bounds.clone(), fits);
    Box::new(merged.map(|cell: PlannedKernel| (whole(&cell.domain), Cow::Owned(cell))))
}

/// Hands `runner` the jobs of a kernel without concatenations.
///
/// # Safety
/// If the runner runs the jobs, what the kernel reads on `bounds` must have been written, and what it writes be allocated.
pub(super) unsafe fn run_cell(
    runner: &mut impl KernelRunner,
    kernel: &PlannedKernel,
    bounds: &Bounds,
) -> Result<()> {
    let mut operands: Vec<Operand> =
        kernel.inputs.iter().map(|port: &KernelPort| input(runner, kernel, port, bounds)).collect();
    let output = |port: &KernelPort| {
        written(placed(runner.operand(port.array), &port.map, &port.with_core_axes(bounds)))
    };
    let outputs = kernel.outputs.iter().enumerate().map(|(number, port): (usize, &KernelPort)| {
        let mut operand: Operand = output(port);
        // Merged cells write parts of one array. The first output's access covers all of that array, so the later ones get
        // an empty range. The job's `Reservation` would refuse two writes to the same bytes.
        if kernel.outputs[..number].iter().any(|earlier: &KernelPort| earlier.array == port.array) {
            operand.on_device.iter_mut().for_each(|access| access.bytes.end = access.bytes.start);
        }
        operand
    });
    let continues: bool = kernel.folded.iter().any(|&axis: &usize| bounds[axis].start > 0);
    let mut formula: Formula = kernel.formula();
    if let KernelKind::Call { operation, .. } = &kernel.kind {
        let invocation: Invocation<'_> = Invocation {
            bounds,
            continues,
            folded: &kernel.folded,
            formula,
            epilogue: kernel.epilogue().map(|epilogue| epilogue.result),
            inputs: operands.split_off(kernel.dataflow_inputs()),
            formula_inputs: operands,
            outputs: outputs.collect(),
        };
        // SAFETY: the operands are boxes of the arrays that the operation was called with, and the
        // schedule has put each where the operation asks for it.
        return unsafe { operation.run(invocation, runner) };
    }

    if runner.executor().settings().fuses_multiply_adds {
        formula.dataflow.fuse_multiply_adds();
    }
    let accumulator =
        |operand: Operand| Operand { reads: true, ..operand.used_as(Role::Accumulator(None)) };
    let accumulates: bool = matches!(kernel.kind, KernelKind::Accumulate);
    operands.extend(outputs.map(|output| if accumulates { accumulator(output) } else { output }));
    operands.extend(kernel.carry.iter().map(output).map(accumulator));
    let domain: Vec<usize> = bounds.iter().map(Range::len).collect();
    let job: Job<'_> = Job {
        name: kernel.name(),
        folded: kernel.folded[..].into(),
        continues,
        ..Job::over(domain, operands, Program::Formula(formula))?
    };
    // SAFETY: the ports are the kernel's inputs, outputs and carry, in the order of its formula.
    unsafe { runner.execute(job) }
}

/// The operand through which a kernel reads an input when it runs on `bounds`.
fn input(
    runner: &impl KernelRunner,
    kernel: &PlannedKernel,
    input: &KernelPort,
    bounds: &Bounds,
) -> Operand {
    let (array, map): (&Operand, &IndexMap) = match runner.cached_view(input.array) {
        Some(view) => (view, &IndexMap::identity(&input.map.shape)),
        None => (runner.operand(input.array), &input.map),
    };
    let reach: Bounds = kernel.reach(input, bounds);
    match input.role.clone() {
        Role::Table { len, .. } => {
            let table: Operand = placed(array, map, &reach);
            Operand { role: Role::Table { len, stride: table.strides[0] }, ..table }
        }
        // The job sees only the box, and must be told how far the array goes on around it.
        Role::Window { reach: halo, wraps, .. } => {
            let margin = |(inner, outer): (&Range<usize>, &Range<usize>)| {
                [inner.start - outer.start, outer.end - inner.end]
            };
            let margins: Vec<[usize; 2]> = bounds.iter().zip(&reach).rev().map(margin).collect();
            placed(array, map, bounds).used_as(Role::Window { reach: halo, wraps, margins })
        }
        role => placed(array, map, &reach).used_as(role),
    }
}

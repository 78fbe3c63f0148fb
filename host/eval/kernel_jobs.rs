//! Turns a run of a planned kernel into jobs.

use super::outline::Recorder;
use super::plan::EvalPlan;
use crate::Result;
use crate::fuse::{ArrayId, KernelKind, KernelPort, PlannedKernel};
use crate::graph::{Bounds, IndexMap, Invocation, Runner, placed, whole, written};
use crate::job::{Formula, Job, Operand, Program, Role};
use crate::run::Executor;
use crate::schedule::{Schedule, is_written_to_file};
use std::ops::Range;

/// What takes the jobs of an evaluation's kernels.
pub(super) trait KernelRunner: Runner {
    fn executor(&self) -> &Executor;

    /// Where kernels find an array now.
    fn operand(&self, array: ArrayId) -> &Operand;

    /// If the pass reads only one view of an array, and through a cache, the operand that has the shape of that view.
    fn cached_view(&self, array: ArrayId) -> Option<&Operand>;
}

/// Whether a run of the kernel does nothing but hand jobs to its runner.
pub(super) fn only_starts_jobs(kernel: &PlannedKernel) -> bool {
    match &kernel.kind {
        KernelKind::Call { operation, .. } => {
            operation.describe_for_replay(&mut Recorder::with_capacity(0))
        }
        _ => true,
    }
}

/// Calls `run` for each cell of `bounds`, with the cell's kernel and its box of that kernel's domain. Without concatenations,
/// there is just one cell.
pub(super) fn for_each_cell(
    EvalPlan { schedule: Schedule { arrays, .. }, limits, .. }: &EvalPlan,
    kernel: &PlannedKernel,
    bounds: &Bounds,
    mut run: impl FnMut(&PlannedKernel, &Bounds) -> Result<()>,
) -> Result<()> {
    if !kernel.has_concatenations() {
        return run(kernel, bounds);
    }
    // A file's cache has been told which boxes the pass will read, and in which order.
    let is_file = |port: &KernelPort| {
        arrays[port.array].is_in_store() || is_written_to_file(&arrays[port.array])
    };
    if !kernel.can_merge_cells() || kernel.ports().any(is_file) {
        return kernel.cells(bounds.clone()).try_for_each(|(cell, kernel)| run(&kernel, &cell));
    }
    let fits = |merged: &PlannedKernel| limits.excess(&[merged], arrays).is_none();
    let mut cells = kernel.merged_cells(bounds.clone(), fits);
    cells.try_for_each(|cell: PlannedKernel| run(&cell, &whole(&cell.domain)))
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

//! Joins a kernel that folds each row of a matrix to the kernel that then folds its columns.
//!
//! In `x.t().dot(f(x.dot(v)))`, or in the column means of normalised rows, each kernel would read all of
//! `x` from memory. A core can do both on a few rows while those are in its cache. A GPU has no kernel for
//! that, so a schedule is joined only when the CPU device is about to run it.

use super::limits::Limits;
use super::steps::{Schedule, Step, peak, with_frees};
use crate::chunking::LONGEST_ROW_IN_BLOCK;
use crate::fuse::{ArrayId, KernelKind, KernelPort, PlannedArray, PlannedKernel};
use crate::graph::{Bounds, IndexMap, elements, whole};
use crate::job::{Role, Term, TermId};

/// A smaller matrix stays in a core's cache from one kernel to the next.
const LEAST_ELEMENTS: usize = 1 << 16;
/// A kernel looks among so many runs before it for those to join, which keeps the time linear.
const MOST_RUNS_BACK: usize = 32;

/// The schedule with such kernels joined, if it has any.
pub(crate) fn with_row_folds(schedule: &Schedule, limits: Limits) -> Option<Schedule> {
    let runs = schedule.steps.iter().filter_map(|step: &Step| match step {
        Step::Run(number, bounds)
            if is_over_matrix(&schedule.kernels[*number], bounds, &schedule.arrays) =>
        {
            Some(*number)
        }
        _ => None,
    });
    // Only in a first choice does each kernel run once, with all of its arrays kept whole.
    if limits.has_link
        || limits.budget.is_some()
        || !schedule.is_first_choice
        || runs.clone().count() < 2
    {
        return None;
    }
    let (runs, mut kernels): (Vec<usize>, Vec<PlannedKernel>) =
        (runs.collect(), schedule.kernels.clone());
    // The kernels that read each array. One that another has absorbed does not run, and so does not count.
    let mut readers: Vec<Vec<usize>> = vec![Vec::new(); schedule.arrays.len()];
    for step in &schedule.steps {
        if let Step::Run(number, _) = *step {
            kernels[number]
                .inputs
                .iter()
                .for_each(|input: &KernelPort| readers[input.array].push(number));
        }
    }
    let mut joined_to: Vec<Option<usize>> = vec![None; kernels.len()];
    let mut is_unused: Vec<bool> = vec![false; schedule.arrays.len()];
    for (position, &columns) in runs.iter().enumerate() {
        for &rows in runs[..position].iter().rev().take(MOST_RUNS_BACK) {
            let is_for_columns_alone = |array: ArrayId| {
                schedule.arrays[array].is_temporary()
                    && readers[array]
                        .iter()
                        .all(|&reader: &usize| joined_to[reader].unwrap_or(reader) == columns)
            };
            if kernels[rows].products().all(is_for_columns_alone)
                && let Some(both) = joined(&kernels[rows], &kernels[columns], &schedule.arrays)
                && limits.excess(&[&both], &schedule.arrays).is_none()
            {
                kernels[rows].products().for_each(|array: ArrayId| is_unused[array] = true);
                (kernels[columns], joined_to[rows]) = (both, Some(columns));
            }
        }
    }
    let remains = |step: &&Step| match **step {
        Step::Allocate(array, _) => !is_unused[array],
        Step::Run(number, _) => joined_to[number].is_none(),
        Step::Free(_) => false,
        _ => true,
    };
    let steps: Vec<Step> =
        with_frees(schedule.steps.iter().filter(remains).cloned().collect(), &kernels);
    let peak: usize = peak(&steps, &schedule.arrays);
    (is_unused.contains(&true) && peak <= limits.room).then(|| Schedule {
        arrays: schedule.arrays.clone(),
        kernels,
        steps,
        spilled: schedule.spilled.clone(),
        peak,
        is_first_choice: true,
    })
}

/// Whether a run folds one axis of a whole, large matrix, and reads only plain arrays in memory.
fn is_over_matrix(kernel: &PlannedKernel, bounds: &Bounds, arrays: &[PlannedArray]) -> bool {
    let is_plain = |input: &KernelPort| {
        matches!(input.role, Role::Elements | Role::Index)
            && !arrays[input.array].is_in_store()
            && !arrays[input.array].is_in_parts()
    };
    matches!(kernel.kind, KernelKind::WholeLanes | KernelKind::Accumulate)
        && matches!((&kernel.domain[..], &kernel.folded[..]), ([(2..), (2..)], [_]))
        && elements(bounds) >= LEAST_ELEMENTS
        && *bounds == whole(&kernel.domain)
        && kernel.inputs.iter().all(is_plain)
        && !kernel.has_concatenations()
}

/// The kernel that folds the `columns`, and itself computes what it would read of the kernel that folds
/// the `rows`. There is none unless each row needs only its own results, and joining saves a read.
fn joined(
    rows: &PlannedKernel,
    columns: &PlannedKernel,
    arrays: &[PlannedArray],
) -> Option<PlannedKernel> {
    // A row lies along the axis that `columns` keeps.
    let (along, down): (usize, usize) = (1 - columns.folded[0], columns.folded[0]);
    let axes: [usize; 2] = if rows.folded[0] == along { [0, 1] } else { [1, 0] };
    if !matches!((&rows.kind, &columns.kind), (KernelKind::WholeLanes, KernelKind::Accumulate))
        || axes.map(|axis: usize| rows.domain[axis]) != columns.domain[..]
        || columns.domain[along] > LONGEST_ROW_IN_BLOCK
    {
        return None;
    }
    let to_rows: IndexMap = IndexMap::picking(&columns.domain, 2, axes.map(Some));
    let turned = |port: &KernelPort| KernelPort { map: to_rows.then(&port.map), ..port.clone() };
    let (inputs, outputs): (Vec<KernelPort>, Vec<KernelPort>) =
        (rows.inputs.iter().map(turned).collect(), rows.outputs.iter().map(turned).collect());
    let is_shared_in_rows = |port: &KernelPort| {
        let stride = |axis: usize| {
            let (moved, step): (usize, isize) = port.map.steps[axis];
            arrays[port.array].strides[moved] * step.unsigned_abs()
        };
        port.map.moves(along)
            && port.map.moves(down)
            && stride(along) < stride(down)
            && columns.inputs.contains(port)
    };
    let reads_other_elements = |input: &KernelPort| {
        rows.products().any(|array: ArrayId| array == input.array) && !outputs.contains(input)
    };
    if !inputs.iter().chain(&outputs).any(is_shared_in_rows)
        || columns.inputs.iter().any(reads_other_elements)
    {
        return None;
    }

    let mut both: PlannedKernel = PlannedKernel {
        inputs,
        outputs: columns.outputs.clone(),
        constants: [&rows.constants[..], &columns.constants].concat(),
        ..rows.clone()
    };
    both.dataflow = rows.dataflow.with_row_folds();
    let mut new_ids: Vec<TermId> = Vec::with_capacity(columns.dataflow.terms.len());
    for (mut term, dtype) in columns.dataflow.terms.iter().cloned() {
        term.operands_mut().iter_mut().for_each(|id: &mut TermId| *id = new_ids[*id]);
        if let Term::Constant(number) = &mut term {
            *number += rows.constants.len();
        } else if let Some(port) = term.port_mut() {
            let input: &KernelPort = &columns.inputs[*port];
            let is_read = |&&(_, output): &&(TermId, usize)| outputs[output] == *input;
            if let Some(&(result, _)) = rows.dataflow.results.iter().find(is_read) {
                new_ids.push(result);
                continue;
            }
            *port = both.inputs.len();
            both.inputs.push(input.clone());
        }
        new_ids.push(both.dataflow.push(term, dtype));
    }
    let moved = |&(id, output): &(TermId, usize)| (new_ids[id], output);
    both.dataflow.results = columns.dataflow.results.iter().map(moved).collect();

    // An empty kernel that absorbs the two gets each input, constant and term only once.
    let mut kernel: PlannedKernel =
        PlannedKernel::new(KernelKind::Accumulate, &columns.domain, [down]);
    kernel.absorb(&both);
    Some(kernel)
}

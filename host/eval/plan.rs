//! From values to the schedule that evaluates them on one of an engine's devices.

use super::bands::cut_into_bands;
use super::file_reads::file_reads;
use crate::Result;
use crate::composed::{FarRead, without_far_reads};
use crate::files::cache_share;
use crate::fuse::{Fused, FusionRules, Goal, PlannedArray, PlannedKernel, fuse};
use crate::graph::{Node, NodeKind, Value, nodes_below};
use crate::job::Operand;
use crate::run::Executor;
use crate::runtime::memory::layout::row_major_strides;
use crate::schedule::{Excess, Limits, Schedule, schedule};
use std::sync::Arc;

/// Keeping this many bytes of a file's chunks unfinished costs too little to plan again for.
const FEW_CHUNKS: usize = 4 << 20;

/// A schedule, and the device that it is for.
pub(super) struct EvalPlan {
    pub schedule: Schedule,
    /// The device's position among the engine's devices.
    pub device: usize,
    pub limits: Limits,
}

/// The goals of an evaluation that writes all of `values` to the host.
pub(crate) fn goals_on_host(values: &[Value]) -> Vec<Goal> {
    values
        .iter()
        .map(|value: &Value| Goal {
            value: value.clone(),
            is_on_host: true,
            strides_in_file: None,
            is_dense_on_device: false,
        })
        .collect()
}

/// The goals of an evaluation that writes each value to its target.
pub(super) fn goals_for(values: &[Value], targets: &[Operand]) -> Vec<Goal> {
    let goal = |(value, target): (&Value, &Operand)| Goal {
        value: if target.store.is_some() {
            with_concatenations_stored(value)
        } else {
            value.clone()
        },
        is_on_host: target.on_device.is_none(),
        strides_in_file: (target.store.is_some())
            .then(|| target.strides.iter().map(|stride: &isize| stride.unsigned_abs()).collect()),
        is_dense_on_device: target.on_device.is_some()
            && target.strides == row_major_strides(&target.shape, target.size),
    };
    values.iter().zip(targets).map(goal).collect()
}

/// The value, stored on the device if it contains a concatenation. Each cell of a concatenation is a job, and a narrow one
/// would write to a file in tiny runs, or leave all of its chunks half written.
fn with_concatenations_stored(value: &Value) -> Value {
    let nodes: Vec<Arc<Node>> = nodes_below(std::slice::from_ref(value));
    let has_concatenation: bool =
        nodes.iter().any(|node: &Arc<Node>| matches!(node.kind, NodeKind::Concatenation(_)));
    if has_concatenation { value.clone().wrapped(NodeKind::Stored) } else { value.clone() }
}

/// The position of the device that holds any of the sources or `targets`, or else of the first device,
/// and what limits a schedule there.
pub(super) fn device_for(
    executor: &Executor,
    arrays: &[PlannedArray],
    targets: &[Operand],
) -> Result<(usize, Limits)> {
    let operands = arrays.iter().flat_map(PlannedArray::parts).chain(targets);
    let mut on_device = operands.filter_map(|operand: &Operand| operand.on_device.as_ref());
    let number: usize = executor.device_index_of(on_device.next())?;
    let device_state = &executor.device_states()[number];
    on_device
        .try_for_each(|access| device_state.device.require_same(&access.region.device, "array"))?;
    let limits: Limits = Limits {
        room: device_state.values.room(),
        slot: executor.least_slot_bytes(),
        has_link: executor.has_link(number),
        budget: executor.settings().budget,
        persisted: device_state.values.persisted(),
    };
    Ok((number, limits))
}

/// Kernels for `goals`, each of which one job can run.
#[cfg(feature = "mpi")]
pub(crate) fn kernels_for(executor: &Executor, goals: &[Goal]) -> Result<Fused> {
    let fused: Fused = fuse(goals, FusionRules::default());
    let (_, limits): (usize, Limits) = device_for(executor, &fused.arrays, &[])?;
    Ok(within_limits(fused, goals, FusionRules::default(), limits))
}

/// Takes what `rules` have made of `goals`. While any kernel goes past a limit, it fuses again in a way
/// that gives up some speed.
fn within_limits(
    mut fused: Fused,
    goals: &[Goal],
    mut rules: FusionRules,
    limits: Limits,
) -> Fused {
    let (mut most_reach, mut avoids_stencils): (usize, bool) = (usize::MAX, false);
    loop {
        let excess = |kernel: &PlannedKernel| limits.excess(&[kernel], &fused.arrays);
        match fused.kernels.iter().find_map(excess) {
            Some(Excess::FoldedAxes) if !rules.cuts_lanes => rules.cuts_lanes = true,
            Some(Excess::StencilAxes) if !avoids_stencils => avoids_stencils = true,
            // Reads that fit one by one may still be too much together.
            Some(Excess::Reach) if most_reach > 0 => {
                most_reach = limits.most_reach().min(most_reach / 4)
            }
            Some(Excess::Size) if rules.caution < FusionRules::MOST_CAUTION => rules.caution += 1,
            // If an excess remains, the kernel's job will fail with an error that says what is lacking.
            _ => return fused,
        }
        let is_too_far = |read: FarRead<'_>| {
            (read.is_stencil && avoids_stencils)
                || (read.bytes > most_reach && !limits.reads_in_place(read.source))
        };
        let values: Vec<Value> = goals.iter().map(|goal: &Goal| goal.value.clone()).collect();
        let rewritten = without_far_reads(&values, is_too_far).into_iter().zip(goals);
        let rewritten = rewritten.map(|(value, goal)| Goal { value, ..goal.clone() });
        fused = fuse(&rewritten.collect::<Vec<Goal>>(), rules);
    }
}

/// Plans the evaluation of `goals` into `targets`, within what `adjust` makes of the device's limits.
pub(super) fn plan(
    executor: &Executor,
    goals: &[Goal],
    targets: &[Operand],
    adjust: impl FnOnce(Limits) -> Limits,
) -> Result<EvalPlan> {
    let rules: FusionRules = FusionRules::default();
    let fused: Fused = fuse(goals, rules);
    let (device, limits): (usize, Limits) = device_for(executor, &fused.arrays, targets)?;
    let limits: Limits = adjust(limits);
    let mut best: Result<Schedule> = schedule(within_limits(fused, goals, rules, limits), limits);

    // A whole lane may need too much memory, as a row of a matrix product needs all of the other factor.
    // It may also lie across a file's chunks, as a time series does in a file of frames.
    let spilled = |attempt: &Result<Schedule>| {
        attempt.as_ref().map_or(usize::MAX, |schedule: &Schedule| {
            let reads = file_reads(schedule, targets, limits.budget).into_iter().flatten();
            let kept =
                reads.map(|(_, read)| read.unfinished).filter(|&bytes: &usize| bytes > FEW_CHUNKS);
            kept.fold(schedule.spilled_bytes(), usize::saturating_add)
        })
    };
    if spilled(&best) > 0 {
        let attempt = |goals: &[Goal], rules: FusionRules| {
            schedule(within_limits(fuse(goals, rules), goals, rules, limits), limits)
        };
        let other: Result<Schedule> = attempt(goals, FusionRules { cuts_lanes: true, ..rules });
        best = if spilled(&other) < spilled(&best) { other } else { best };
        // Past half of a cache, a source's chunks would go through a temporary file. If the whole result fits on the device,
        // it is stored there first instead, so that the source is read and the target written each in its own order.
        // The CPU device would take the host's memory for that, and so does it only within a budget.
        let may_store: bool = limits.has_link || limits.budget.is_some();
        if may_store && spilled(&best) > cache_share(limits.budget, 1) / 2 {
            let stored = |goal: &Goal| Goal {
                value: goal.value.clone().wrapped(NodeKind::Stored),
                ..goal.clone()
            };
            let other: Result<Schedule> = attempt(&Vec::from_iter(goals.iter().map(stored)), rules);
            let fits: bool = other.as_ref().is_ok_and(|other: &Schedule| other.is_first_choice);
            best = if fits && spilled(&other) == 0 { other } else { best };
        }
        best.iter_mut().for_each(|schedule: &mut Schedule| schedule.is_first_choice = false);
    }
    let mut schedule: Schedule = best?;
    cut_into_bands(&mut schedule, targets, limits);
    Ok(EvalPlan { schedule, device, limits })
}

//! Keeps the schedules of a thread's last evaluations, so that a loop fuses and schedules its step only once.
//!
//! A kept schedule holds nothing of the graph that it was made for, and so keeps no array alive. Before it is used
//! again, it is *bound* to the sources, the constants and the operations of a graph with the same outline.

use super::outline::Outline;
use super::plan::{EvalPlan, device_for, plan};
use super::rehearse::Rehearsed;
use crate::Result;
use crate::fuse::{ArrayId, Epilogue, Goal, KernelKind, Storage};
use crate::graph::{Node, NodeKind, Operation, PerAxis};
use crate::job::Operand;
use crate::run::Executor;
use crate::schedule::{Limits, Schedule};
use std::cell::RefCell;
use std::sync::Arc;

/// Beyond this many schedules, a thread drops the one that has gone unused the longest.
const CAPACITY: usize = 32;

thread_local! {
    /// The most recently used schedule comes last.
    static KEPT: RefCell<Vec<(Bindings, Schedule)>> = const { RefCell::new(Vec::new()) };
}

/// What a schedule was made for, and where it needs a graph's own things. Nodes are named by their positions
/// in the outline, and so are the schedule's constants.
pub(super) struct Bindings {
    outline: Vec<u8>,
    limits: Limits,
    /// Each source's array, and its node.
    sources: Vec<(ArrayId, usize)>,
    calls: Vec<Call>,
    /// The schedule's last rehearsal, which holds no array either.
    pub rehearsed: Option<Rehearsed>,
}

/// A kernel that calls an operation, without that operation.
struct Call {
    kernel: usize,
    node: usize,
    operands: PerAxis<usize>,
    epilogue: Option<Epilogue>,
}

/// The same plan as [`plan`] gives, and what [`keep`] needs if the plan can be used again.
pub(super) fn reuse_or_plan(
    executor: &Executor,
    goals: &[Goal],
    targets: &[Operand],
    adjust: impl Fn(Limits) -> Limits,
) -> Result<(EvalPlan, Option<Bindings>)> {
    let outline: Option<Outline> = Outline::new(goals);
    if let Some(outline) = &outline
        && let Some((bindings, mut schedule)) = take(outline)
    {
        bindings.bind(&mut schedule, outline);
        let (device, limits): (usize, Limits) = device_for(executor, &schedule.arrays, targets)?;
        let limits: Limits = adjust(limits);
        // A schedule without slabs is the same in any room that holds it.
        let fixed = |Limits { slot, has_link, budget, .. }: Limits| (slot, has_link, budget);
        if fixed(limits) == fixed(bindings.limits) && schedule.peak <= limits.room {
            return Ok((EvalPlan { schedule, device, limits }, Some(bindings)));
        }
    }
    let mut plan: EvalPlan = plan(executor, goals, targets, adjust)?;
    let bindings: Option<Bindings> =
        outline.and_then(|outline: Outline| Bindings::new(&mut plan, outline));
    Ok((plan, bindings))
}

/// Takes out the schedule for `outline`, if there is one.
fn take(outline: &Outline) -> Option<(Bindings, Schedule)> {
    // An evaluation may run in the destructor of another thread-local, when `KEPT` has gone.
    let taken = KEPT.try_with(|kept| {
        let kept = &mut *kept.borrow_mut();
        let position: usize =
            kept.iter().rposition(|(bindings, _)| bindings.outline == outline.bytes)?;
        Some(kept.remove(position))
    });
    taken.ok()?
}

/// Keeps a schedule that has been carried out. Its sources and operations are replaced by placeholders, so that it
/// keeps no array alive. [`Bindings::bind`] fills them in again.
pub(super) fn keep(mut schedule: Schedule, bindings: Bindings) {
    bindings
        .sources
        .iter()
        .for_each(|&(array, _)| schedule.arrays[array].storage = Storage::Nowhere);
    bindings
        .calls
        .iter()
        .for_each(|call: &Call| schedule.kernels[call.kernel].kind = KernelKind::Map);
    let _ = KEPT.try_with(|kept| {
        let kept = &mut *kept.borrow_mut();
        kept.drain(..kept.len().saturating_sub(CAPACITY - 1));
        kept.push((bindings, schedule));
    });
}

impl Bindings {
    /// The bindings of a new plan, unless that depends on the room, or planning has changed the graph.
    fn new(EvalPlan { schedule, limits, .. }: &mut EvalPlan, outline: Outline) -> Option<Self> {
        if !schedule.is_first_choice {
            return None;
        }
        let (mut sources, mut calls): (Vec<(ArrayId, usize)>, Vec<Call>) = Default::default();
        for (array, planned) in schedule.arrays.iter().enumerate() {
            if let Storage::Source(node) = &planned.storage {
                sources.push((array, outline.position(node.id)?));
            }
        }
        for (kernel, planned) in schedule.kernels.iter().enumerate() {
            if let KernelKind::Call { operation, operands, epilogue } = &planned.kind {
                let is_called = |node: &Arc<Node>| {
                    node.operation()
                        .is_some_and(|own: &Arc<dyn Operation>| Arc::ptr_eq(own, operation))
                };
                let mut nodes = (0..outline.nodes.len())
                    .filter(|&node: &usize| is_called(&outline.nodes[node]));
                // If two nodes share an operation, another graph may have two different ones in their places.
                let (Some(node), None) = (nodes.next(), nodes.next()) else { return None };
                calls.push(Call { kernel, node, operands: operands.clone(), epilogue: *epilogue });
            }
        }
        let ids = schedule.kernels.iter().flat_map(|kernel| &kernel.constants);
        let positions: Vec<usize> =
            ids.map(|&(id, _)| outline.position(id)).collect::<Option<_>>()?;
        let constants = schedule.kernels.iter_mut().flat_map(|kernel| &mut kernel.constants);
        constants.zip(positions).for_each(|((id, _), position)| *id = position as u64);
        Some(Self { outline: outline.bytes, limits: *limits, sources, calls, rehearsed: None })
    }

    /// Gives a kept schedule the things of the graph that has this `outline`.
    fn bind(&self, schedule: &mut Schedule, outline: &Outline) {
        const ALIKE: &str = "equal outlines have nodes of the same kinds";
        for &(array, node) in &self.sources {
            schedule.arrays[array].storage = Storage::Source(Arc::clone(&outline.nodes[node]));
        }
        for &Call { kernel, node, ref operands, epilogue } in &self.calls {
            let operation: Arc<dyn Operation> =
                Arc::clone(outline.nodes[node].operation().expect(ALIKE));
            schedule.kernels[kernel].kind =
                KernelKind::Call { operation, operands: operands.clone(), epilogue };
        }
        for (node, bits) in schedule.kernels.iter_mut().flat_map(|kernel| &mut kernel.constants) {
            let NodeKind::Constant(own) = outline.nodes[*node as usize].kind else {
                unreachable!("{ALIKE}")
            };
            *bits = own;
        }
    }
}

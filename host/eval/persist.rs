//! Evaluates values into memory of their own: as many rows as fit on the device, and the rest on the host.

use super::evaluate::{EvalOptions, evaluate};
use super::memory;
use super::plan::{device_for, goals_on_host};
use crate::fuse::{FusionRules, PlannedArray, fuse};
use crate::graph::{
    Bounds, IndexMap, NodeKind, RowsHere, SourceArray, Value, placed, whole, written,
};
use crate::job::{Operand, checked_from_now};
use crate::run::{Executor, Outcome};
use crate::{Error, Result};
use std::ops::Range;
use std::sync::Arc;

/// Sources that have the same elements as `values`, and that own all that they read.
///
/// # Safety
/// The values' sources must still be borrowed.
pub(crate) unsafe fn persist(
    executor: &Executor,
    values: &[Value],
    record: bool,
    outcome: &mut Outcome,
) -> Result<Vec<Value>> {
    if values.iter().any(Value::is_pending) {
        return Err(Error::invalid("array", "its batches have yet to come; leave out `persist`"));
    }
    // Only an engine with several devices needs to see where the sources are.
    let arrays: Vec<PlannedArray> = match executor.device_states() {
        [_] => Vec::new(),
        _ => fuse(&goals_on_host(values), FusionRules::default()).arrays,
    };
    let (device, limits) = device_for(executor, &arrays, &[])?;

    let mut copies: Copies = Copies::default();
    let persist_one = |value: &Value| match without_copy(value, limits.has_link) {
        Some(persisted) => Ok(persisted),
        None => copies.add(executor, device, value),
    };
    let persisted: Vec<Value> = values.iter().map(persist_one).collect::<Result<_>>()?;
    let options: EvalOptions = EvalOptions { record, returns_early: !record, ..EvalOptions::PLAIN };
    // SAFETY: the sources are borrowed, and each target is new memory for its value. Work goes on after
    // the call only on device memory, whose later users wait for it.
    unsafe { evaluate(executor, &copies.values, &copies.targets, options, outcome)? };
    Ok(persisted)
}

/// The value's source, if that borrows nothing. The operand of a file owns its store.
fn owned_source(value: &Value) -> Option<&SourceArray> {
    let is_file = |source: &SourceArray| source.parts.iter().all(|(_, part)| part.store.is_some());
    value
        .node
        .source()
        .filter(|source| source.has_all_rows() && (source.owner.is_some() || is_file(source)))
}

/// The persisted value, if nothing must be computed or copied for it.
fn without_copy(value: &Value, has_link: bool) -> Option<Value> {
    if value.map.len() == 0 {
        return Some(Value::zeros(value.shape(), value.dtype()));
    }
    let source: &SourceArray = owned_source(value)?;
    if source.parts[0].1.on_device.is_some() || (source.is_persisted_in_place && !has_link) {
        return Some(value.clone());
    }
    // The CPU device reads host memory where it lies, and a file may be larger than all memory.
    (!has_link).then(|| {
        let source: SourceArray = SourceArray { is_persisted_in_place: true, ..source.clone() };
        Value::new(&value.node.shape, value.dtype(), NodeKind::Source(source), []).view(&value.map)
    })
}

/// What must be evaluated, and where to, so that the persisted values have their elements.
#[derive(Default)]
struct Copies {
    values: Vec<Value>,
    targets: Vec<Operand>,
}

impl Copies {
    /// Finds memory for `value`, and returns the source that it will be once the copies are made.
    fn add(&mut self, executor: &Executor, device: usize, value: &Value) -> Result<Value> {
        let (shape, device_memory) = (value.shape(), &executor.device_states()[device].values);
        let array: PlannedArray = PlannedArray {
            strides: value.strides(),
            ..PlannedArray::row_major(shape, value.dtype())
        };
        let rows: usize = shape.first().copied().unwrap_or(1);
        let (claim, fitting) = device_memory.persist(rows, array.bytes(&whole(shape)) / rows);
        let bounds_for = |rows: Range<usize>| {
            let mut bounds: Bounds = whole(shape);
            bounds.iter_mut().take(1).for_each(|first: &mut Range<usize>| *first = rows.clone());
            bounds
        };

        let mut parts: Vec<(Range<usize>, Operand)> = Vec::new();
        if fitting > 0 {
            let bounds: Bounds = bounds_for(0..fitting);
            let operand: Operand =
                memory::on_device(&array, &bounds, device_memory.allocate(array.bytes(&bounds))?);
            self.copy(value, &bounds, &operand);
            parts.push((0..fitting, operand));
        }
        // The old owner stays alive only if its memory is still used, or a loop would keep all of its past.
        let (mut old_owner, mut host_memory) = (None, Vec::new());
        match owned_source(value).and(value.as_operand()) {
            _ if fitting == rows => {}
            // The other rows of an owned array or of a file can stay where they are.
            Some((mut operand, source)) => {
                if fitting > 0 {
                    operand.store = operand.store.map(checked_from_now);
                }
                parts.push((fitting..rows, operand));
                old_owner = source.owner.clone();
            }
            None => {
                let bounds: Bounds = bounds_for(fitting..rows);
                let operand: Operand;
                (operand, host_memory) = memory::on_host(&array, &bounds)?;
                self.copy(value, &bounds, &operand);
                parts.push((fitting..rows, operand));
            }
        }
        let owner: Option<Arc<_>> = match fitting == 0 && host_memory.is_empty() {
            true => old_owner,
            false => Some(Arc::new((claim, host_memory, old_owner))),
        };
        let source: SourceArray = SourceArray::new(parts, owner, RowsHere::All);
        Ok(Value::new(shape, value.dtype(), NodeKind::Source(source), []))
    }

    /// Notes that the box `bounds` of `value` must be written to `array`.
    fn copy(&mut self, value: &Value, bounds: &Bounds, array: &Operand) {
        self.values.push(bounds.first().map_or(value.clone(), |rows| value.part(0, rows.clone())));
        self.targets.push(written(placed(array, &IndexMap::identity(value.shape()), bounds)));
    }
}

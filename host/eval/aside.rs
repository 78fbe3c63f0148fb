//! Evaluates a large value that a function needs at once, such as the sorted array of `unique`, and sets it aside.

use super::evaluate::{EvalOptions, evaluate};
use super::host_buffer::HostBuffer;
use super::memory;
use crate::Result;
use crate::files::cache_share;
use crate::fuse::PlannedArray;
use crate::graph::{
    Bounds, Node, NodeKind, RowsHere, SourceArray, Value, nodes_below, whole, written,
};
use crate::job::Operand;
use crate::run::{Executor, Outcome};
use std::sync::Arc;

/// A source that owns the elements of `value`, in host memory. If the value comes from files, which may be larger than
/// all memory, and exceeds what a cache may hold, the elements go to a temporary file instead.
///
/// # Safety
/// The value's sources must still be borrowed.
pub(crate) unsafe fn set_aside(executor: &Executor, value: &Value) -> Result<Value> {
    let (values, shape): (&[Value], &[usize]) = (std::slice::from_ref(value), value.shape());
    let (array, all): (PlannedArray, Bounds) =
        (PlannedArray::row_major(shape, value.dtype()), whole(shape));
    let is_file = |node: &Arc<Node>| {
        node.source()
            .is_some_and(|source| source.parts.iter().any(|(_, part)| part.store.is_some()))
    };
    let outcome: &mut Outcome = &mut executor.blank_outcome();
    if array.bytes(&all) <= cache_share(executor.settings().budget, 1)
        || !nodes_below(values).iter().any(is_file)
    {
        // SAFETY: the caller keeps the sources borrowed.
        let buffers =
            unsafe { HostBuffer::evaluated(executor, values, EvalOptions::PLAIN, outcome) };
        return Ok(buffers?.remove(0).into_value());
    }
    let file: Operand = memory::in_temporary_file(&array, &all)?;
    // SAFETY: the caller keeps the sources borrowed, and the target is a new file for the value.
    unsafe { evaluate(executor, values, &[written(file.clone())], EvalOptions::PLAIN, outcome)? };
    let source: SourceArray =
        SourceArray::new(vec![(0..shape[0], file)], None, RowsHere::Collected);
    Ok(Value::new(shape, value.dtype(), NodeKind::Source(source), []))
}

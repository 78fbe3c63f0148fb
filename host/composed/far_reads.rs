//! Rewrites the reads of stencils and tables as `select`, for those that reach too far for a chunk.
//!
//! A chunk must hold its whole halo and all of each table. `select` needs neither, because the host
//! picks just the elements that a slab reads.

use super::unroll::with_loops_unrolled;
use crate::Result;
use crate::graph::{IndexMap, Node, NodeKind, PerAxis, Picking, SourceArray, Value, rewritten};
use crate::job::TableField;
use ndstream_kernels::__private::EdgeRule;
use ndstream_kernels::builtin::pieces::{self, Type, table};

/// A row with more indices than this is too long to be the unit of a slab.
const LONG_ROW: usize = 1 << 16;

/// One read of a stencil or of a table.
pub(crate) struct FarRead<'a> {
    /// The array that is read, unless that has yet to be computed.
    pub source: Option<&'a SourceArray>,
    /// The bytes of the array that a chunk of one element would have to hold.
    pub bytes: usize,
    pub is_stencil: bool,
}

/// The same values, with `select` in place of each read that `is_too_far`.
pub(crate) fn without_far_reads(
    values: &[Value],
    is_too_far: impl Fn(FarRead<'_>) -> bool,
) -> Vec<Value> {
    let picks = |array: &Value, elements: usize, is_stencil: bool| {
        let source: Option<&SourceArray> = array.node.source();
        is_too_far(FarRead {
            source,
            bytes: elements.saturating_mul(array.dtype().size()),
            is_stencil,
        })
    };
    let picks_from = |table: &Value| picks(table, table.map.len(), false);
    let values: Vec<Value> = with_loops_unrolled(values, picks_from);
    rewritten(&values, |node: &Node, operands: &[Value]| match &node.kind {
        NodeKind::Neighbour(steps, rule) => {
            let extent = |(step, &len): (&isize, &usize)| len.min(1 + 2 * step.unsigned_abs());
            let elements: usize = steps.iter().zip(&node.shape).map(extent).product();
            picks(&operands[0], elements, true)
                .then(|| neighbours(&operands[0], steps, *rule, operands.get(1)))
        }
        NodeKind::Table(TableField::Len) if picks_from(&operands[0]) => {
            Some(Value::constant_i64(operands[0].map.len() as i64))
        }
        NodeKind::Table(TableField::Fault) if picks_from(&operands[0]) => {
            Some(Value::new(&[], Type::I64, NodeKind::Fault(operands[0].map.len()), []))
        }
        // Only the operation `look_up` takes the address of a table.
        NodeKind::Apply(_) => match operands {
            [indices, _, Value { node: first, .. }, _, otherwise]
                if matches!(first.kind, NodeKind::Table(TableField::First)) =>
            {
                let table: &Value = &first.operands[0];
                picks_from(table).then(|| looked_up(table, indices, otherwise))
            }
            _ => None,
        },
        _ => None,
    })
}

/// A function from the table of pieces, applied to indices.
fn operate(function: pieces::Operation, operands: &[&Value]) -> Value {
    Value::apply(function, Type::I64, operands)
}

/// The index in `0..len` that is nearest to each of `indices`, and whether the two are the same.
fn clamped(indices: &Value, len: usize) -> (Value, Value) {
    let nearest: Value = operate(
        table::clamp(),
        &[indices, &Value::constant_i64(0), &Value::constant_i64(len as i64 - 1)],
    );
    let is_inside: Value = operate(table::eq(), &[&nearest, indices]);
    (nearest, is_inside)
}

/// The elements of `table` at `indices`, or `otherwise` where those are outside it.
fn looked_up(table: &Value, indices: &Value, otherwise: &Value) -> Value {
    let (nearest, is_inside): (Value, Value) = clamped(indices, table.map.len());
    let shape: &[usize] = indices.shape();
    // `select` takes its indices in one line, of which a slab needs whole rows. If those are long, the
    // longest axis goes first. For batches that is the axis of their rows, of which only some are here.
    let has_long_rows: bool = shape.iter().skip(1).product::<usize>() > LONG_ROW;
    let longest: Option<usize> = (0..shape.len()).max_by_key(|&axis: &usize| shape[axis]);
    let first: Option<usize> = longest.filter(|_| has_long_rows);
    let look_up = || -> Result<Value> {
        let turned: Value = first.map_or(Ok(nearest.clone()), |axis| nearest.moved(axis, 0))?;
        let line: Value =
            table.select(0, &turned.reshaped(&[turned.map.len()])?, Picking::Scattered)?;
        let found: Value = line.reshaped(turned.shape())?;
        first.map_or(Ok(found.clone()), |axis: usize| found.moved(0, axis))
    };
    let found: Value = look_up().expect("the axes exist, and the shapes have as many elements");
    Value::apply(table::select(), table.dtype(), &[&is_inside, &found, otherwise])
}

/// The neighbour that is `steps` away from each element. `outside` is the constant past the edge.
fn neighbours(array: &Value, steps: &[isize], rule: EdgeRule, outside: Option<&Value>) -> Value {
    let shape: &[usize] = array.shape();
    let mut found: Value = array.clone();
    let mut masks: Vec<Value> = Vec::new();
    for (axis, &step) in steps.iter().enumerate().filter(|(_, step)| **step != 0) {
        let len: i64 = shape[axis] as i64;
        let positions: Value = operate(
            table::add(),
            &[&Value::counter(&[shape[axis]]), &Value::constant_i64(step as i64)],
        );
        let within =
            |period: i64| operate(table::rem_euclid(), &[&positions, &Value::constant_i64(period)]);
        let (nearest, is_inside): (Value, Value) = clamped(&positions, shape[axis]);
        let indices: Value = match rule {
            EdgeRule::Nearest | EdgeRule::Constant => nearest,
            EdgeRule::Wrap => within(len),
            EdgeRule::Reflect => {
                let turn: Value = within(2 * len);
                let last: Value = Value::constant_i64(2 * len - 1).stretched(turn.shape());
                operate(table::min(), &[&turn, &operate(table::sub(), &[&last, &turn])])
            }
        };
        found = found
            .select(axis, &indices, Picking::Rising)
            .expect("the axis exists, and the shape stays");
        let along: PerAxis<Option<usize>> =
            (0..shape.len()).map(|other: usize| (other == axis).then_some(0)).collect();
        masks.push(is_inside.view(&IndexMap::picking(shape, 1, along)));
    }
    let Some(outside) = outside else { return found };
    masks.iter().fold(found, |found: Value, is_inside: &Value| {
        Value::apply(table::select(), array.dtype(), &[is_inside, &found, outside])
    })
}

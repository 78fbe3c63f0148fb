//! Sums of floats in very many small groups, with the same bits on every run.
//!
//! The rows' numbers are sorted by label, which makes each group one *run* of that order. One thread then adds up each run. A
//! huge group would keep its thread busy for long. So the order is also cut into *blocks*, and each block that lies within one
//! run is added up beforehand.

use super::dot::Room;
use super::grouping::{by_size, parts, together};
use super::reduce::{Along, Lanes};
use super::sort::sorted;
use crate::Result;
use crate::expr::DynExpr;
use crate::graph::{IndexMap, TableReader, Value, apply_with_tables};
use crate::ops::{Direction, SortInput};
use ndstream_kernels::builtin::pieces::Type;

/// The numbers of the formulas' tables.
const ORDER: usize = 0;
const ROWS: usize = 1;
const SORTED_LABELS: usize = 2;
const SUMS_OF_BLOCKS: usize = 2;

/// Whether the device can hold all `rows` as a table, and sort their `labels`. The ranks of a cluster could not share that.
pub(super) fn can_add_sorted(labels: &Value, rows: &Value, groups: usize, room: Room<'_>) -> bool {
    // A term of 64 bits is stored as two numbers, and a sort holds a label and a number for each row three times.
    let for_terms: usize = rows.map.len().saturating_mul(2 * rows.dtype().size());
    let bytes: usize =
        for_terms.saturating_add(rows.shape()[0].saturating_mul(6 * size_of::<u32>()));
    labels.is_all_here()
        && rows.is_all_here()
        && room.settings.budget.is_none()
        && !room.is_in_cluster
        && bytes <= room.bytes
        && u32::try_from(groups.max(rows.shape()[0])).is_ok()
}

/// For each label below `groups`, the sum of the `rows` of floats that have it, as the type `to`. The `labels` have one axis.
pub(super) fn sums_of_sorted(
    labels: &Value,
    rows: &Value,
    groups: usize,
    to: Type,
    room: Room<'_>,
) -> Result<Value> {
    let (len, lanes): (usize, usize) = (rows.shape()[0], rows.shape()[1..].iter().product());
    let numbered: SortInput = SortInput {
        keys: labels.checked(groups)?.cast(Type::U32)?,
        payload: Some(Value::counter(&[len]).cast(Type::U32)?),
    };
    let SortInput { keys: sorted_labels, payload } = sorted(&numbered, Direction::Ascending, room)?;
    let order: Value = payload.expect("the sort has carried it");
    // The sum of a block of `f64` could overflow although that of its group does not.
    let has_doubles: bool = rows.dtype() == Type::F64;
    let (terms, dtype): (Value, Type) =
        if has_doubles { (by_size(rows), Type::Complex64) } else { (rows.clone(), Type::F64) };
    let terms: Value = terms.stored_row_major(&[len * lanes]);

    // With this length, a run has about as many blocks at most as it has rows outside them.
    let block_len: usize = 1 << (len.ilog2() / 2);
    let (blocks, shift): (usize, f64) = (len / block_len, block_len.ilog2().into());
    let at = |row: DynExpr, lane: DynExpr| row * DynExpr::constant(lanes as i64) + lane;
    let add_rows = |sum: DynExpr, range: [DynExpr; 2], lane: DynExpr, read: TableReader<'_>| {
        add_range(sum, range, block_len, |place: DynExpr| {
            read(ROWS, at(read(ORDER, place).cast(Type::I64), lane)).cast(dtype)
        })
    };
    let zero = || DynExpr::constant(0.0).cast(dtype);

    let indices: [Value; 2] = [0, 1].map(|axis: usize| Value::index_along(&[blocks, lanes], axis));
    let tables: [Value; 3] = [order.clone(), terms.clone(), sorted_labels];
    let sums_of_blocks: Value = apply_with_tables(&indices, &tables, |inputs, read| {
        let [start, end]: [DynExpr; 2] = [inputs[0] << shift, (inputs[0] + 1.0) << shift];
        let is_in_one_run: DynExpr = read(SORTED_LABELS, start).eq(read(SORTED_LABELS, end - 1.0));
        add_rows(zero(), [start, is_in_one_run.if_else(end, start)], inputs[1], read)
    })?;

    let counts: Value = labels.bincount(groups)?;
    let ends: Value = Lanes::new(&counts, &Along { axes: None, keeps: false }, room.settings)?
        .running_total(false, Type::I64)?;
    let for_each_lane = |vector: &Value| vector.view(&IndexMap::leading(&[groups, lanes], 1));
    let inputs: [Value; 3] =
        [for_each_lane(&counts), for_each_lane(&ends), Value::index_along(&[groups, lanes], 1)];
    let tables: [Value; 3] = [order, terms, sums_of_blocks.stored_row_major(&[blocks * lanes])];
    let sums: Value = apply_with_tables(&inputs, &tables, |inputs, read| {
        let (start, end, lane) = (inputs[1] - inputs[0], inputs[1], inputs[2]);
        let first_block: DynExpr = (start + (block_len - 1) as f64) >> shift;
        let end_of_blocks: DynExpr = (end >> shift).max(first_block);
        let head: DynExpr = add_rows(zero(), [start, end.min(first_block << shift)], lane, read);
        let with_blocks: DynExpr = add_range(head, [first_block, end_of_blocks], blocks, |block| {
            read(SUMS_OF_BLOCKS, at(block, lane))
        });
        add_rows(with_blocks, [end_of_blocks << shift, end], lane, read)
    })?;
    let sums: Value = if has_doubles { together(parts(&sums)) } else { sums };
    // Inside the kernel of a later fold, the loops would leave it too few threads.
    Ok(sums.cast(to)?.stored_row_major(&[&[groups], &rows.shape()[1..]].concat()))
}

/// Adds to `sum` the `term` for each number from `start` up to `end`, of which there are at most `limit`.
fn add_range(
    sum: DynExpr,
    [start, end]: [DynExpr; 2],
    limit: usize,
    term: impl Fn(DynExpr) -> DynExpr,
) -> DynExpr {
    let [sum, _] = DynExpr::while_loop([sum, start], limit as u32, |[sum, number]| {
        (number.lt(end), [sum + term(number), number + 1.0])
    });
    sum
}

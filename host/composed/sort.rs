//! Sorts lanes of any length, from the sort of rows that fit on the device.
//!
//! A *block* is a part of a row that the device can sort in one go, and a *run* is a sorted stretch of blocks.
//! A merge makes one run of several, and each block of its result takes a *share* from each of those.

use super::dot::Room;
use super::reduce::comparable;
use crate::Result;
use crate::files::{cache_share, most_merged_runs};
use crate::graph::{NodeKind, Value};
use crate::job::{Id, piece_for};
use crate::ops::{Direction, SortInput, regroup_runs, sort_rows};
use ndstream_kernels::builtin::pieces::{Type, table};

/// The host must search for each share, so a merge takes few enough runs for shares to have about this many
/// elements. The other two numbers bound the count of its runs.
const LEAST_SHARE: usize = 16;
const FEWEST_RUNS: usize = 4;
const MOST_RUNS: usize = 1024;

/// Sorts along the last axis, stably. The keys may have any real type. No step takes more than the `room`.
pub(crate) fn sorted(input: &SortInput, direction: Direction, room: Room<'_>) -> Result<SortInput> {
    let (shape, dtype): (&[usize], Type) = (input.keys.shape(), input.keys.dtype());
    let len: usize = shape[shape.len() - 1];
    if len <= 1 || shape.contains(&0) {
        return Ok(input.clone());
    }
    let keys: Value = before_widening(&input.keys).unwrap_or_else(|| input.keys.clone());
    let widened: SortInput =
        SortInput { keys: keys.cast(comparable(keys.dtype()))?, ..input.clone() };
    let rows: SortInput =
        widened.map(|array: &Value| array.reshaped(&[array.map.len() / len, len]))?;
    let longest: usize = rows.longest_row(room.bytes);
    let rows: SortInput = match len <= longest {
        true => sort_rows(&rows, direction)?,
        // A block's length is rounded down to a power of two. Slabs end at multiples of one, and so split no block.
        false => merge_sorted(&rows, direction, 1 << longest.ilog2(), room.settings.budget)?,
    };
    let lanes: SortInput = rows.map(|array: &Value| array.reshaped(shape))?;
    Ok(SortInput { keys: lanes.keys.cast(dtype)?, ..lanes })
}

/// The narrower integers that these `i64` were converted from, as the indices of a sort are. Those have the same order, and
/// take half of the passes.
fn before_widening(keys: &Value) -> Option<Value> {
    let (NodeKind::Apply(piece), [narrow]) = (&keys.node.kind, &keys.node.operands[..]) else {
        return None;
    };
    let is_widening: bool = matches!(comparable(narrow.dtype()), Type::I32 | Type::U32)
        && piece_for(table::to_i64(), narrow.dtype()).map(Id) == Some(*piece);
    is_widening.then(|| narrow.view(&keys.map))
}

/// Sorts the rows of a matrix in blocks, and merges those until each row is one run.
fn merge_sorted(
    input: &SortInput,
    direction: Direction,
    block: usize,
    budget: Option<usize>,
) -> Result<SortInput> {
    let &[rows, len] = input.keys.shape() else { unreachable!("the input is a matrix") };
    let padded_len: usize = len.next_multiple_of(block);
    // The sort is stable, so padding that has the last key stays behind all elements.
    let padded = |array: &Value, padding: Value| {
        Value::concatenated(1, &[array.clone(), padding.stretched(&[rows, padded_len - len])])
    };
    let zero = |payload: &Value| Value::zeros(&[], payload.dtype());
    let mut runs: SortInput = SortInput {
        keys: padded(&input.keys, last_key(input.keys.dtype(), direction))?,
        payload: input
            .payload
            .as_ref()
            .map(|payload| padded(payload, zero(payload)))
            .transpose()?,
    };
    // Spilled runs are read through a cache for each array, which must hold the front of every run.
    let cache: usize = cache_share(budget, input.arrays().count());
    let runs_in_group: usize =
        (block / LEAST_SHARE).min(most_merged_runs(cache)).clamp(FEWEST_RUNS, MOST_RUNS);
    let mut run: usize = block;
    loop {
        let blocks: SortInput =
            runs.map(|array| array.reshaped(&[rows * (padded_len / block), block]))?;
        // A merge brings each element to its block, in any order. So it too ends with this sort of the blocks.
        runs = sort_rows(&blocks, direction)?.map(|array| array.reshaped(&[rows, padded_len]))?;
        if run >= padded_len {
            return runs.map(|array: &Value| Ok(array.part(1, 0..len)));
        }
        let group: usize = run.saturating_mul(runs_in_group).min(padded_len);
        runs = regroup_runs(&runs, direction, [block, run, group])?;
        run = group;
    }
}

/// A number of a type of 32 or 64 bits that no other comes after.
fn last_key(dtype: Type, direction: Direction) -> Value {
    let [lowest, highest]: [u64; 2] = match dtype {
        Type::I32 => [i32::MIN, i32::MAX].map(|end: i32| (end as u32).into()),
        Type::I64 => [i64::MIN, i64::MAX].map(|end: i64| end as u64),
        Type::U32 => [0, u32::MAX.into()],
        Type::F32 => [f32::NEG_INFINITY, f32::NAN].map(|end: f32| end.to_bits().into()),
        Type::F64 => [f64::NEG_INFINITY, f64::NAN].map(f64::to_bits),
        _ => [0, u64::MAX],
    };
    Value::constant(dtype, [if direction == Direction::Ascending { highest } else { lowest }, 0])
}

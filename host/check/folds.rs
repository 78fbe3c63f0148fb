//! Checks a program inside reductions, scans and sums by label.
//!
//! The tested device computes the program inside each fold's kernel. The CPU device folds the values
//! that the program should give.

use super::checker::Checker;
use super::column::{Column, Distribution, LEN, is_inexact};
use super::program::{Columns, TestCase, TestProgram};
use crate::chunking::Settings;
use crate::composed::{Along, Lanes, Nan, Room};
use crate::expr::{InputList, Recording};
use crate::graph::Value;
use crate::job::Operand;
use crate::{Engine, Result};
use fastrand::Rng;
use ndstream_kernels::builtin::pieces::{Type, table};

/// The lengths of lanes. They give a lane to a few threads, to a warp or to a block. The short ones
/// come most often, since they make short kernels.
const LENGTHS: [usize; 12] = [2, 2, 2, 4, 4, 4, 4, 8, 16, 64, 256, LEN];

/// The order of the additions differs between devices, which leaves errors far below this share.
const ROUNDING: f64 = 1e-11;

const BINS: usize = 8;

/// How the elements are arranged in lanes, and which folds take them.
#[derive(Clone, Copy, Debug)]
struct LaneLayout {
    shape: [usize; 2],
    axis: usize,
    /// Whether the lanes count as long, and so are folded in parts that are then merged.
    is_long: bool,
    /// Whether the reductions are added up. One kernel then has them all, however long the program
    /// is.
    adds_reductions: bool,
    /// Two random numbers, which choose one of the scans, and one of the ways to add by label.
    scan: u8,
    by_label: u8,
}

/// A fold's name and its result. Its errors are measured against the largest value, raised to
/// the power in the last field.
type NamedFold = (&'static str, Value, Option<i32>);

impl LaneLayout {
    fn random(len: usize, rng: &mut Rng) -> Self {
        let (shape, axis) = if rng.bool() { ([LEN / len, len], 1) } else { ([len, LEN / len], 0) };
        Self {
            shape,
            axis,
            is_long: false,
            adds_reductions: false,
            scan: rng.u8(..),
            by_label: rng.u8(..),
        }
    }
}

/// Checks a program of one operation, whose result goes straight into each fold.
pub(super) fn check_single(
    checker: &mut Checker,
    program: &TestProgram,
    rng: &mut Rng,
) -> Result<()> {
    let len: usize = LENGTHS[rng.usize(..LENGTHS.len())];
    let layout: LaneLayout =
        LaneLayout { is_long: rng.u8(..4) == 0, ..LaneLayout::random(len, rng) };
    check(checker, Columns::new(Distribution::Small).case(program, rng), layout, rng)
}

/// Checks the digest of many programs, which is finite whatever their values are.
pub(super) fn check_digest(
    checker: &mut Checker,
    digest: &TestProgram,
    rng: &mut Rng,
) -> Result<()> {
    let layout: LaneLayout = LaneLayout { adds_reductions: true, ..LaneLayout::random(4, rng) };
    check(checker, Columns::new(Distribution::WithEdges).case(digest, rng), layout, rng)
}

fn check(
    checker: &mut Checker,
    case: TestCase<'_>,
    layout: LaneLayout,
    rng: &mut Rng,
) -> Result<()> {
    let (program, shape): (&TestProgram, [usize; 2]) = (case.program, layout.shape);
    let (plain, labels) =
        (checker.expected(&case)?.values, Column::random(Type::U8, LEN, Distribution::Small, rng));

    let recording: Recording =
        Recording::new(|list: &mut InputList| Ok(vec![case.record(list, &shape)]))?;
    let source = |operand: &Operand| {
        Value::borrowing(operand.clone(), operand.holds.expect("a column has a type"))
    };
    let inputs: Vec<Value> = recording.inputs.iter().map(source).collect::<Result<_>>()?;
    let computed: Value = crate::graph::apply_closure(recording, &inputs, "")?.remove(0);
    let labels_of_rows: Value = source(&labels.input(&shape[..1]))?;
    let joined: Vec<NamedFold> = folds(&computed, &labels_of_rows, layout)?;
    let apart: Vec<NamedFold> = folds(&source(&plain.input(&shape))?, &labels_of_rows, layout)?;
    // SAFETY: the sources are the columns above, which outlive both evaluations.
    let (found, expected) =
        unsafe { (evaluate(&checker.tested, &joined)?, evaluate(&checker.reference, &apart)?) };

    let numbers = (0..LEN).flat_map(|index: usize| plain.numbers(index));
    let largest: f64 = numbers.map(f64::abs).filter(|x| x.is_finite()).fold(0.0, f64::max);
    for ((&(name, _, power), found), expected) in joined.iter().zip(&found).zip(&expected) {
        // A product may be subnormal, and then has few digits.
        let scale: f64 = power.map_or(f64::MIN_POSITIVE, |power| largest.powi(power));
        let is_right = |index: usize| expected.is_close(found, index, ROUNDING, scale);
        checker.compare(expected.len, is_right, |index: usize| {
            let (found, expected): (String, String) = (found.describe(index), expected.describe(index));
            format!("the {name} of `{program}` gives {found} and not {expected}, at {index} of {layout:?}")
        });
    }
    Ok(())
}

/// Every reduction that the type of `value` has, one scan, and one sum by label.
fn folds(value: &Value, labels: &Value, layout: LaneLayout) -> Result<Vec<NamedFold>> {
    // No lane fits in a chunk of one byte, so all then count as long.
    let settings: Settings =
        Settings { chunk_size: layout.is_long.then_some(1), ..Settings::default() };
    let lanes: Lanes =
        Lanes::new(value, &Along { axes: Some(vec![layout.axis]), keeps: false }, &settings)?;
    let (dtype, total): (Type, Type) = (value.dtype(), crate::composed::wide(value.dtype()));
    let is_real: bool = total != Type::Complex64;

    let mut folds: Vec<NamedFold> = Vec::new();
    for nan in [Nan::Spreads].into_iter().chain(is_inexact(dtype).then_some(Nan::Skipped)) {
        folds.push(("sum", lanes.sum(nan, total)?, Some(1)));
        folds.push(("product", lanes.product(nan, total)?, None));
        for is_greatest in [false, true].into_iter().filter(|_| is_real) {
            folds.push(("extreme", lanes.extreme(nan, is_greatest)?, None));
            folds.push(("index of the extreme", lanes.index_of_extreme(nan, is_greatest)?, None));
        }
        if is_real {
            folds.push(("variance", lanes.variance(nan, 0.0, false, Type::F64)?, Some(2)));
        }
    }
    if layout.adds_reductions {
        let mut sum: Value = folds[0].1.clone();
        for (_, value, _) in &folds[1..] {
            sum = Value::apply(table::add(), total, &[&sum, &value.cast(total)?]);
        }
        folds = vec![("sum of all reductions", sum, None)];
    }
    folds.push(match layout.scan % if is_real { 3 } else { 2 } {
        0 => ("running sum", lanes.running_total(false, total)?, Some(1)),
        1 => ("running product", lanes.running_total(true, total)?, None),
        _ => ("running maximum", lanes.running_extreme(true)?, None),
    });
    match layout.by_label % 2 {
        _ if !is_real => {}
        0 => folds.push((
            "sum by label",
            value.sums_by(
                labels,
                BINS,
                total,
                Room {
                    settings: &Settings::default(),
                    bytes: 0,
                    capability: None,
                    is_in_cluster: false,
                },
            )?,
            Some(1),
        )),
        _ => folds.push(("histogram", value.histogram(100, [-2.0, 7.0])?, None)),
    }
    Ok(folds)
}

/// # Safety
/// The columns that the folds read must still be there.
unsafe fn evaluate(engine: &Engine, folds: &[NamedFold]) -> Result<Vec<Column>> {
    let values: Vec<Value> = folds.iter().map(|(_, value, _)| value.clone()).collect();
    let column = |value: &Value| Column::poisoned(value.dtype(), value.shape().iter().product());
    let mut columns: Vec<Column> = values.iter().map(column).collect();
    let target = |(column, value): (&mut Column, &Value)| column.output(value.shape());
    let targets: Vec<Operand> = columns.iter_mut().zip(&values).map(target).collect();
    // SAFETY: the columns that the values read are still alive, and each target is new memory of its
    // value's shape and type.
    unsafe { engine.evaluate(&values, &targets) }.map(|()| columns)
}

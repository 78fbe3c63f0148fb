//! Builds reductions and scans from folds and elementwise operations.

use super::crossed::has_crossed_arrays;
use super::grouping::{by_size, factors, for_each_part, parts, together, unscaled};
use super::tiny_axes::{at_step, axis_to_split, is_better_in_steps};
use crate::chunking::Settings;
use crate::graph::{IndexMap, NodeKind, PerAxis, Value, check_axis};
use crate::job::{FoldId, Id, fold_for};
use crate::{Error, Result};
use ndstream_kernels::builtin::pieces::folds::{self, Fold};
use ndstream_kernels::builtin::pieces::{Type, table};

/// The most elements of a short lane, if it is contiguous and if it is not. A block of a GPU or a
/// core then takes it whole, and a chunk of such lanes still has long runs in memory.
const SHORT_ROW: usize = 1 << 15;
const SHORT_COLUMN: usize = 256;
/// A budget should hold this many short lanes, since a chunk has several arrays.
const LANES_IN_BUDGET: usize = 64;

/// The axes that a reduction is over. The type is `pub` only because a sealed trait returns it.
pub struct Along {
    /// The axes, or `None` for all of them.
    pub(crate) axes: Option<Vec<usize>>,
    /// Whether the result keeps the axes, with a length of 1.
    pub(crate) keeps: bool,
}

impl Along {
    /// The axes of `shape` that are reduced, and those that are not, each in ascending order.
    pub(crate) fn reduced_and_kept(&self, shape: &[usize]) -> Result<(Vec<usize>, Vec<usize>)> {
        let Some(axes) = &self.axes else { return Ok(((0..shape.len()).collect(), Vec::new())) };
        for (k, &axis) in axes.iter().enumerate() {
            check_axis(axis, shape)?;
            if axes[..k].contains(&axis) {
                return Err(Error::invalid(
                    "axis",
                    format!("{axis} is given twice; name each once"),
                ));
            }
        }
        Ok((0..shape.len()).partition(|axis: &usize| axes.contains(axis)))
    }
}

/// What a reduction does with an element that is NaN.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nan {
    Spreads,
    Skipped,
}

/// A value that is ready to be reduced.
pub(crate) struct Lanes {
    /// The value with its kept axes first. Folded axes of length 1 are left out.
    value: Value,
    /// The number of kept axes.
    kept: usize,
    /// The map from the result's axes to the kept ones.
    result: IndexMap,
    /// Whether a chunk can hold whole lanes, so that a kernel can use their results at once.
    is_short: bool,
    is_contiguous: bool,
    /// Whether a fold is written out as elementwise steps.
    is_in_steps: bool,
}

/// The type in which values are added or multiplied.
pub(crate) fn wide(dtype: Type) -> Type {
    use Type::*;
    match dtype {
        Bool | I8 | I16 | I32 | I64 => I64,
        U8 | U16 | U32 | U64 => U64,
        Complex32 | Complex64 => Complex64,
        _ => F64,
    }
}

/// The type in which values are compared.
pub(crate) fn comparable(dtype: Type) -> Type {
    use Type::*;
    match dtype {
        I8 | I16 => I32,
        Bool | U8 | U16 => U32,
        F16 | Bf16 => F32,
        other => other,
    }
}

impl Lanes {
    pub fn new(value: &Value, along: &Along, settings: &Settings) -> Result<Self> {
        let stored: Option<Value> = (settings.budget.is_none() && has_crossed_arrays(value))
            .then(|| value.clone().wrapped(NodeKind::Stored));
        let value: &Value = stored.as_ref().unwrap_or(value);
        let shape = value.shape();
        let all: Vec<usize> = (0..shape.len()).collect();
        let (folded, kept): (Vec<usize>, Vec<usize>) = along.reduced_and_kept(shape)?;
        let order: Vec<usize> =
            kept.iter().chain(folded.iter().filter(|&&axis| shape[axis] != 1)).copied().collect();
        let lengths: PerAxis<usize> = order.iter().map(|&axis| shape[axis]).collect();
        let value =
            value.view(&IndexMap::picking(&lengths, shape.len(), order.into_iter().map(Some)));

        let places = if along.keeps { &all } else { &kept }
            .iter()
            .map(|axis| kept.iter().position(|kept_axis| kept_axis == axis));
        let result: PerAxis<usize> =
            places.clone().map(|place| place.map_or(1, |place| lengths[place])).collect();

        // A lane is contiguous if the axis with the smallest stride is folded.
        let strides = value.strides();
        let inner = (0..lengths.len())
            .rev()
            .filter(|&axis| strides[axis] != 0)
            .min_by_key(|&axis| strides[axis]);
        let is_contiguous: bool = inner.is_none_or(|inner| inner >= kept.len());
        let most = if is_contiguous { SHORT_ROW } else { SHORT_COLUMN };
        let len: usize = lengths[kept.len()..].iter().product();
        let room = settings.budget.map_or(usize::MAX, |budget| budget / LANES_IN_BUDGET);
        let is_short = len <= most
            && len * value.dtype().size().max(4)
                <= room.min(settings.chunk_size.unwrap_or(usize::MAX));
        Ok(Self {
            is_in_steps: lengths.len() == kept.len() + 1 && is_better_in_steps(&value),
            value,
            kept: kept.len(),
            result: IndexMap::picking(&result, kept.len(), places),
            is_short,
            is_contiguous,
        })
    }

    /// The number of elements in a lane.
    fn len(&self) -> usize {
        self.value.shape()[self.kept..].iter().product()
    }

    /// The state of each lane after all of its `values`, by the one of `folds` that takes their type.
    fn fold(&self, folds: &'static [Fold], values: Value) -> Value {
        let (fold, shape) = (fold_for(folds, values.dtype()), &self.value.shape()[..self.kept]);
        match self.len() {
            0 => Value::initial_state(fold).stretched(shape),
            1 => Value::applying(Id(&fold.0.step), shape, &[&Value::initial_state(fold), &values]),
            len if self.is_in_steps => {
                (0..len).fold(Value::initial_state(fold), |state: Value, index: usize| {
                    Value::applying(Id(&fold.0.step), shape, &[&state, &at_step(&values, index)])
                })
            }
            _ => {
                let kind: NodeKind = NodeKind::Fold { fold, is_short: self.is_short };
                let folded = |lanes: Value| {
                    Value::new(
                        &lanes.map.shape.clone()[..self.kept],
                        fold.step.result,
                        kind.clone(),
                        [lanes],
                    )
                };
                let Some(axis) = axis_to_split(&values, self.kept) else { return folded(values) };
                let parts: Vec<Value> =
                    (0..shape[axis]).map(|k: usize| folded(values.part(axis, k..k + 1))).collect();
                Value::concatenated(axis, &parts).expect("the parts make up the result's shape")
            }
        }
    }

    /// The result, as the type `to` and with the axes that the caller asked for.
    fn finish(&self, value: Value, to: Type) -> Result<Value> {
        let value = value.cast(to)?;
        let is_fusable = self.is_short && self.len() > 1 && !self.is_in_steps;
        Ok(if is_fusable { value.wrapped(NodeKind::Reduced) } else { value }.view(&self.result))
    }

    fn require_some(&self, reduction: &'static str) -> Result<()> {
        if self.len() == 0 { Err(Error::Empty { reduction }) } else { Ok(()) }
    }

    /// The sums of the values as `dtype`, each divided by its `count` if there is one.
    fn sums(&self, dtype: Type, nan: Nan, count: Option<&Value>) -> Result<Value> {
        let values: Value = self.value.cast(dtype)?;
        let terms: Value = skipping(&values, values.clone(), fold_for(folds::sum(), dtype), nan);
        let divided = |sum: Value| match count {
            Some(count) => {
                Ok(Value::apply(table::div(), sum.dtype(), &[&sum, &count.cast(sum.dtype())?]))
            }
            None => Ok(sum),
        };
        if !self.has_doubles() {
            return divided(self.fold(folds::sum(), terms));
        }
        for_each_part(&terms, |terms: &Value| {
            let [ordinary, huge]: [Value; 2] = parts(&self.fold(folds::sum(), by_size(terms)));
            Ok(together([divided(ordinary)?, divided(huge)?]))
        })
    }

    /// Whether the values are as wide as the type that they are added in. Threads add a lane's values
    /// in groups, and a group of such values could overflow although the whole sum does not.
    fn has_doubles(&self) -> bool {
        matches!(self.value.dtype(), Type::F64 | Type::Complex64)
    }

    pub fn sum(&self, nan: Nan, to: Type) -> Result<Value> {
        self.finish(self.sums(wide(self.value.dtype()), nan, None)?, to)
    }

    pub fn product(&self, nan: Nan, to: Type) -> Result<Value> {
        let values: Value = self.value.cast(wide(self.value.dtype()))?;
        let (factors, fold): (Value, FoldId) = factors(&values);
        self.finish(
            unscaled(self.fold(folds::product(), skipping(&values, factors, fold, nan))),
            to,
        )
    }

    pub fn mean(&self, nan: Nan, to: Type) -> Result<Value> {
        self.require_some("mean")?;
        let dtype = wide(to);
        let count = match nan {
            Nan::Spreads if self.value.pending_axis().is_none_or(|axis| axis < self.kept) => {
                Value::constant_f64(self.len() as f64)
            }
            // Batches must be counted too. If a NaN spreads, it does so through the sum.
            _ => {
                let values = self.value.cast(dtype)?;
                self.fold(
                    folds::sum(),
                    Value::apply(table::eq(), dtype, &[&values, &values]).cast(Type::I64)?,
                )
            }
        };
        self.finish(self.sums(dtype, nan, Some(&count))?, to)
    }

    /// The variance, or with `root` the standard deviation.
    pub fn variance(&self, nan: Nan, ddof: f64, root: bool, to: Type) -> Result<Value> {
        self.require_some("variance")?;
        if !(0.0..f64::INFINITY).contains(&ddof) {
            return Err(Error::invalid(
                "ddof",
                format!("it is {ddof}; use 0 for a population, or 1 for a sample"),
            ));
        }
        let is_narrow: bool = self.value.dtype().size() <= size_of::<f32>();
        // All ranks of a cluster must build the same graph, and their slabs' layouts may differ.
        let has_short_rows: bool =
            self.is_short && self.is_contiguous && !self.value.node.lacks_rows;
        let variance: Value = match has_short_rows && is_narrow && nan == Nan::Spreads {
            true => self.variance_in_two_passes(ddof)?,
            false => self.variance_from_moments(nan, ddof)?,
        };
        self.finish(
            if root { Value::apply(table::sqrt(), Type::F64, &[&variance]) } else { variance },
            to,
        )
    }

    /// A kernel can go over a short row twice, and two sums cost far less than moments do. As `f64`, no squares of
    /// narrower values overflow.
    fn variance_in_two_passes(&self, ddof: f64) -> Result<Value> {
        let (values, len): (Value, f64) = (self.value.cast(Type::F64)?, self.len() as f64);
        let sum_over = |terms: Value, divisor: f64| {
            Value::apply(
                table::div(),
                Type::F64,
                &[&self.fold(folds::sum(), terms), &Value::constant_f64(divisor)],
            )
        };
        let means: Value =
            sum_over(values.clone(), len).view(&IndexMap::leading(values.shape(), self.kept));
        let distances: Value = Value::apply(table::sub(), Type::F64, &[&values, &means]);
        let squares: Value = Value::apply(table::mul(), Type::F64, &[&distances, &distances]);
        Ok(sum_over(squares, if len > ddof { len - ddof } else { f64::NAN }))
    }

    fn variance_from_moments(&self, nan: Nan, ddof: f64) -> Result<Value> {
        let folds: &[Fold] = match (nan, self.value.dtype()) {
            (Nan::Skipped, _) => folds::moments_of_numbers(),
            (_, Type::F64) => folds::moments_of_doubles(),
            _ => folds::moments(),
        };
        // An `f64` would round the longest integers, and with them their distances.
        let moments: Value = if matches!(self.value.dtype(), Type::I64 | Type::U64) {
            let moments: Value = self.fold(folds::moments(), self.value.clone());
            Value::apply(table::centred(), Type::F64, &[&moments])
        } else {
            self.fold(folds, self.value.cast(Type::F64)?)
        };
        Ok(Value::apply(table::variance(), Type::F64, &[&moments, &Value::constant_f64(ddof)]))
    }

    /// The `greatest` value, or the least. Of `bool`, those are `any` and `all`.
    pub fn extreme(&self, nan: Nan, greatest: bool) -> Result<Value> {
        let dtype = self.value.dtype();
        if dtype != Type::Bool {
            self.require_some(if greatest { "maximum" } else { "minimum" })?;
        }
        self.finish(self.fold(extremes(nan, greatest), self.value.cast(comparable(dtype))?), dtype)
    }

    /// The row-major index, within its lane, of the first such value.
    pub fn index_of_extreme(&self, nan: Nan, greatest: bool) -> Result<Value> {
        self.require_some(if greatest { "argmax" } else { "argmin" })?;
        if self.value.pending_axis().is_some_and(|axis| axis > self.kept) {
            let problem =
                "an index would depend on the number of rows; keep the batches' axis first";
            return Err(Error::invalid("reduction across batches", problem));
        }
        let values = self.value.cast(comparable(self.value.dtype()))?;
        let dtype = values.dtype();
        // The least value is the greatest of the negated ones, and `not` negates integers without overflow.
        let turn = if matches!(dtype, Type::F32 | Type::F64) { table::neg() } else { table::not() };
        let highest = if greatest { values.clone() } else { Value::apply(turn, dtype, &[&values]) };
        // A value of four bytes and its index fit in one `u64`, whose plain maximum is the quickest fold.
        let (rank, folds, index) = match dtype.size() == 4 && self.len() < u32::MAX as usize {
            true => {
                (table::packed_rank(), folds::greatest(), (table::index_of_packed(), Type::U64))
            }
            false => (table::ranked(), folds::first_highest(), (table::index_of(), Type::I64)),
        };
        let ranked =
            Value::apply(rank, dtype, &[&highest, &Value::counter(&values.shape()[self.kept..])]);
        let fold = fold_for(folds, ranked.dtype());
        let best = self.fold(folds, skipping(&values, ranked, fold, nan));
        self.finish(Value::apply(index.0, index.1, &[&best]), Type::I64)
    }

    /// The running sums or products along the one folded axis, which is then the last.
    pub fn running_total(&self, is_product: bool, to: Type) -> Result<Value> {
        let values: Value = self.value.cast(wide(self.value.dtype()))?;
        if is_product {
            self.scan(folds::product(), factors(&values).0, |products: Value| {
                unscaled(products).cast(to)
            })
        } else if self.has_doubles() {
            let running = |terms: &Value| {
                self.scan(folds::sum(), by_size(terms), |sums: Value| Ok(together(parts(&sums))))
            };
            for_each_part(&values, running)?.cast(to)
        } else {
            self.scan(folds::sum(), values, |sums: Value| sums.cast(to))
        }
    }

    pub fn running_extreme(&self, greatest: bool) -> Result<Value> {
        let values: Value = self.value.cast(comparable(self.value.dtype()))?;
        self.scan(extremes(Nan::Spreads, greatest), values, |extremes: Value| {
            extremes.cast(self.value.dtype())
        })
    }

    /// Scans `values`, which are the lanes' elements in a type that one of `folds` takes. `finish` turns
    /// the states of that fold into the results.
    fn scan(
        &self,
        folds: &'static [Fold],
        values: Value,
        finish: impl FnOnce(Value) -> Result<Value>,
    ) -> Result<Value> {
        if self.len() <= 1 {
            let value: Value = finish(values)?;
            return if self.len() == 1 { value.with_axis(self.kept) } else { Ok(value) };
        }
        let fold: FoldId = fold_for(folds, values.dtype());
        let before = values.clone().wrapped(NodeKind::Scan {
            fold,
            is_short: self.is_short,
            checkpoints: None,
        });
        let after = Value::applying(Id(&fold.0.step), values.shape(), &[&before, &values]);
        Ok(finish(after)?.wrapped(NodeKind::Reduced))
    }
}

fn extremes(nan: Nan, greatest: bool) -> &'static [Fold] {
    match (nan, greatest) {
        (Nan::Spreads, true) => folds::greatest(),
        (Nan::Spreads, false) => folds::least(),
        (Nan::Skipped, true) => folds::greatest_number(),
        (Nan::Skipped, false) => folds::least_number(),
    }
}

/// `values`, with the fold's identity wherever `tested` is a NaN that is skipped.
fn skipping(tested: &Value, values: Value, fold: FoldId, nan: Nan) -> Value {
    if nan == Nan::Spreads {
        return values;
    }
    let is_nan = Value::apply(table::is_nan(), tested.dtype(), &[tested]);
    Value::apply(table::select(), values.dtype(), &[&is_nan, &Value::initial_state(fold), &values])
}

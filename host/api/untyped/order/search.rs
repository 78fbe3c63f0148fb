//! Binary search, and the functions of sets that build on it.

use crate::api::untyped::array::DynLazy;
use crate::composed::comparable;
use crate::expr::DynExpr;
use crate::graph::{TableReader, Value, apply_with_tables};
use crate::{Dtype, Error, Result};
use ndarray::{Axis, Slice};
use ndstream_kernels::builtin::pieces::Type;
use std::slice;

/// `unique_axis` sorts once for each element of a slice, and takes slices of up to this many.
const MOST_SORTS: usize = 1024;

/// The distinct elements of an array, with what relates them to it. Each field is lazy, so only those that
/// are evaluated cost anything. `V` is an array of the elements' type, and `I` and `J` are of `int64`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unique<V, I, J = I> {
    /// The distinct elements in ascending order.
    pub values: V,
    /// How often each occurs.
    pub counts: I,
    /// The row-major position at which each first occurs.
    pub first_indices: I,
    /// For each element of the array, its index among the `values`.
    pub inverse: J,
}

impl DynLazy<'_> {
    /// For each of `values`, how many elements of this array are less. This array must have one axis, and be sorted.
    pub fn searchsorted(&self, values: &Self) -> Self {
        self.count_before(values, false)
    }

    /// [`searchsorted`](Self::searchsorted), but the elements that are equal count too.
    pub fn searchsorted_right(&self, values: &Self) -> Self {
        self.count_before(values, true)
    }

    fn sorts_before(&self, other: &Self) -> Self {
        self.less(other) | (other.isnan() & !self.isnan())
    }

    /// For each of `values`, the number of this array's elements that sort before it, or with `counts_equal` not after it.
    fn count_before(&self, values: &Self, counts_equal: bool) -> Self {
        values.compose(|dtype: Dtype, shape: &[usize]| {
            if self.known_shape("searchsorted")?.len() != 1 {
                return Err(Error::operand(
                    "`searchsorted` searches an array with one axis; `flatten` and `sort` it",
                ));
            }
            self.check_real("searchsorted").and(values.check_real("searchsorted"))?;
            let (table, common): (Self, Dtype) =
                (self.stored(), Dtype::promote(&[self.dtype()?, dtype]));
            // `values.len()` would refuse batches that have yet to be counted. Their shape has a large length in its place.
            let searches: usize = shape.iter().product();
            // A `uint64` and a signed integer promote to a float, which would round them.
            let is_exact: bool = common.kind() == self.dtype()?.kind().max(dtype.kind());
            if !(is_exact && table.value()?.suits_as_table(searches, self.part_bytes())) {
                return table.count_in_gathers(values, counts_equal);
            }
            let values: Self = values.astype(common);
            Ok(values.then(|values: &Value| count_in_loop(table.value()?, values, counts_equal)))
        })
    }

    /// [`count_before`](Self::count_before) with a gather for each step, so that the array may be of any size, and anywhere.
    fn count_in_gathers(&self, values: &Self, counts_equal: bool) -> Result<Self> {
        let (len, shape): (usize, &[usize]) = (self.len()?, values.value()?.shape());
        let mut count: Self = Self::scalar(self.engine(), 0, Dtype::I64).broadcast(shape);
        // The first steps come only to evenly spaced elements. If the array is large, they read a copy of those instead.
        let fitting: usize = (self.part_bytes() / self.dtype()?.size()).max(1);
        let searches: usize = shape.iter().product();
        let spacing: usize = match len > fitting {
            true => len.div_ceil(fitting.min(searches).max(1)).next_power_of_two(),
            false => 1,
        };
        let spaced: Option<Self> = (2..=len).contains(&spacing).then(|| {
            let step: isize = spacing as isize;
            self.slice_axis(Axis(0), Slice::new(step - 1, None, step))
                .then(|spaced: &Value| Ok(spaced.stored_row_major(spaced.shape())))
        });
        // Each step settles one bit of the count, from the highest down.
        for bit in (0..usize::BITS - len.leading_zeros()).rev() {
            let more: Self = &count + (1_usize << bit);
            let (from, last): (&Self, Self) = match &spaced {
                Some(spaced) if 1 << bit >= spacing => {
                    (spaced, more.minimum(len) >> spacing.ilog2() as usize)
                }
                _ => (self, more.minimum(len)),
            };
            let index: Value = (last - 1).into_value()?;
            let element: Self =
                from.then(|from: &Value| from.gather(&[index], shape, self.part_bytes()));
            let is_counted: Self = match counts_equal {
                true => !values.sorts_before(&element),
                false => element.sorts_before(values),
            };
            count = (more.less_equal(len) & is_counted).if_else(more, count);
        }
        Ok(count)
    }

    /// Whether each element equals one of `candidates`. As with `==`, NaN equals nothing.
    pub fn isin(&self, candidates: &Self) -> Self {
        self.compose(|_, shape: &[usize]| {
            let (sorted, len): (Self, usize) =
                (candidates.flatten().sort(Axis(0)), candidates.len()?);
            Ok(match len {
                0 => Self::scalar(self.engine(), false, Dtype::Bool).broadcast(shape),
                _ => sorted.gather(&[sorted.searchsorted(self).minimum(len - 1)]).equal(self),
            })
        })
    }

    /// The distinct elements in ascending order. All NaN count as one. The array is sorted immediately.
    pub fn unique(&self) -> Self {
        Self::attempt(self.engine(), || self.distinct(true).map(|[values, _]| values))
    }

    /// [`unique`](Self::unique), and how often each of those elements occurs.
    pub fn unique_counts(&self) -> (Self, Self) {
        let with_counts = || {
            let [values, starts]: [Self; 2] = self.distinct(true)?;
            Ok([values, starts.run_lengths(self.len()?)])
        };
        Self::attempt_all(self.engine(), with_counts).into()
    }

    /// The distinct elements, and the position of the first of each among the sorted elements. Unless `equal_nan`, each
    /// NaN is distinct.
    fn distinct(&self, equal_nan: bool) -> Result<[Self; 2]> {
        let (len, axis): (usize, Axis) = (self.known_shape("unique")?.iter().product(), Axis(0));
        // The sorted array is kept, since both the count of the values and the values need it.
        let sorted: Self = self.flatten().sort(axis).computed_now()?;
        let (earlier, later): (Self, Self) =
            (sorted.part(axis, 0..len.saturating_sub(1)), sorted.part(axis, len.min(1)..len));
        let differs: Self =
            if equal_nan { earlier.sorts_before(&later) } else { earlier.not_equal(&later) };
        let first: Self = Self::scalar(self.engine(), true, Dtype::Bool).broadcast(len.min(1));
        let starts: Self = Self::joined(axis, [first, differs]).flatnonzero();
        Ok([sorted.select_rising(axis, &starts), starts])
    }

    /// [`unique`](Self::unique) with its counts and indices. Unless `equal_nan`, each NaN is distinct.
    pub fn unique_all(&self, equal_nan: bool) -> Unique<Self, Self> {
        let [values, counts, first_indices, inverse]: [Self; 4] =
            Self::attempt_all(self.engine(), || {
                let (shape, line, axis): (&[usize], Self, Axis) =
                    (self.known_shape("unique")?, self.flatten(), Axis(0));
                let [values, starts]: [Self; 2] = self.distinct(equal_nan)?;
                // The distinct NaN come last, in the array's order. A search gives each the index of the first, so
                // the number of NaN before it is added.
                let earlier_nan: Self =
                    line.isnan().if_else(line.isnan().cumsum(axis) - 1, 0).reshape(shape);
                let inverse: Self = if equal_nan {
                    values.searchsorted(self)
                } else {
                    values.searchsorted(self) + earlier_nan
                };
                let counts: Self = starts.run_lengths(self.len()?);
                Ok([values, counts, line.argsort(axis).select_rising(axis, &starts), inverse])
            });
        Unique { values, counts, first_indices, inverse }
    }

    /// The distinct slices along `axis`, such as a matrix's rows, in the order of a dictionary. A slice
    /// with a NaN equals no other. The slices are sorted immediately.
    pub fn unique_axis(&self, axis: Axis) -> Unique<Self, Self> {
        let [values, counts, first_indices, inverse]: [Self; 4] = Self::attempt_all(
            self.engine(),
            || {
                let (len, down): (usize, Axis) = (self.known_len(axis, "unique")?, Axis(0));
                self.check_real("unique")?;
                let lengths = self.known_shape("unique")?.iter().enumerate();
                let width: usize =
                    lengths.filter(|&(k, _)| k != axis.0).map(|(_, len)| len).product();
                if width > MOST_SORTS {
                    return Err(Error::operand(format!(
                        "`unique` compares slices of up to {MOST_SORTS} elements, not {width}; take fewer"
                    )));
                }
                let rows: Self = self.move_axis(axis, down).reshape((len, width)).stored();
                // Each sort is stable, so it breaks its ties as the sorts by the later columns did.
                let by_column = |order: Self, column: usize| {
                    let keys: Self = rows.index_axis(Axis(1), column).select(down, &order);
                    order.select(down, &keys.argsort(down)).computed_now()
                };
                let order: Self =
                    (0..width).rev().try_fold(Self::counting(self.engine(), len), by_column)?;
                let sorted: Self = rows.select(down, &order).stored();
                let earlier: Self = sorted.part(down, 0..len.saturating_sub(1));
                let differs: Self =
                    earlier.not_equal(sorted.part(down, len.min(1)..len)).any_axis(Axis(1));
                let first: Self =
                    Self::scalar(self.engine(), true, Dtype::Bool).broadcast(len.min(1));
                let is_new: Self = Self::joined(down, [first, differs]).computed_now()?;
                let starts: Self = is_new.flatnonzero();
                let first_indices: Self = order.select_rising(down, &starts);
                let inverse: Self = (is_new.cumsum(down) - 1).select(down, &order.argsort(down));
                Ok([
                    self.select(axis, &first_indices),
                    starts.run_lengths(len),
                    first_indices,
                    inverse,
                ])
            },
        );
        Unique { values, counts, first_indices, inverse }
    }

    /// The lengths of the runs that start at these positions, of which the last ends at `end`.
    fn run_lengths(&self, end: usize) -> Self {
        let end: Self = Self::scalar(self.engine(), end, Dtype::I64).broadcast(1);
        Self::joined(Axis(0), [self.clone(), end]).diff(1, Axis(0))
    }
}

/// [`DynLazy::count_before`] as one loop for each of `values`, whose type must hold the elements of the `table`.
fn count_in_loop(table: &Value, values: &Value, counts_equal: bool) -> Result<Value> {
    let (len, dtype): (usize, Type) = (table.map.len(), comparable(values.dtype()));
    let sorts_before = |a: DynExpr, b: DynExpr| a.lt(b) | (b.ne(b) & a.eq(a));
    let search = |inputs: &[DynExpr], read: TableReader<'_>| {
        let (value, [zero, all, highest_bit]): (DynExpr, [DynExpr; 3]) =
            (inputs[0].cast(dtype), [0, len as i64, 1 << len.ilog2()].map(DynExpr::constant));
        // Each step settles one bit of the count, from the highest down.
        let [count, _] =
            DynExpr::while_loop([zero, highest_bit], len.ilog2() + 1, |[count, bit]| {
                let more: DynExpr = count + bit;
                let element: DynExpr = read(0, more - 1.0).cast(dtype);
                let is_counted: DynExpr = if counts_equal {
                    !sorts_before(value, element)
                } else {
                    sorts_before(element, value)
                };
                (bit.ne(zero), [(more.le(all) & is_counted).if_else(more, count), bit >> 1.0])
            });
        count
    };
    apply_with_tables(slice::from_ref(values), slice::from_ref(table), search)
}

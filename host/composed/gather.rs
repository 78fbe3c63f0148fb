//! Picks single elements by their indices.
//!
//! Where the array can be a table, each element is looked up inside the kernel that uses it, and
//! nothing is stored. Any other array goes through `select`, which fetches only what is picked.

use crate::graph::{IndexMap, NodeKind, PerAxis, Picking, Value, check_shape};
use crate::job::TableField;
use crate::{Error, Result};
use ndstream_kernels::builtin::pieces::{Type, table};

/// A table on the host is uploaded again for each job, so it may have at most these bytes.
const MOST_UPLOADED: usize = 32 << 20;

/// An array of up to these bytes costs nothing as a table, however little of it is picked.
const TINY: usize = 1 << 10;

impl Value {
    /// Whether kernels should look `picks` elements up in this array themselves. `bytes` is the memory
    /// that the array may take if it must be computed first.
    pub(crate) fn suits_as_table(&self, picks: usize, bytes: usize) -> bool {
        let size: usize = self.map.len().saturating_mul(self.dtype().size());
        let is_much_used: bool = picks >= self.map.len() || size <= TINY;
        match self.as_operand() {
            _ if self.is_pending() || self.map.len() == 0 => false,
            Some((_, source)) if !source.has_all_rows() => false,
            Some((operand, _)) if operand.on_device.is_some() => {
                self.in_memory_order().0.node.source().is_some() || (is_much_used && size <= bytes)
            }
            Some(_) => is_much_used && size <= MOST_UPLOADED.min(bytes),
            None => (is_much_used || self.node.cost == 0) && size <= bytes,
        }
    }

    /// The elements along one axis, in the order that they have in memory, and each axis's step there.
    fn in_memory_order(&self) -> (Self, PerAxis<usize>) {
        let (shape, strides): (&[usize], PerAxis<usize>) = (self.shape(), self.strides());
        let mut order: PerAxis<usize> = (0..shape.len()).collect();
        // All ranks of a cluster must build the same graph, and their slabs' layouts may differ.
        if !self.node.lacks_rows {
            order.sort_by_key(|&axis: &usize| std::cmp::Reverse(strides[axis]));
        }
        let (steps, len): (PerAxis<usize>, usize) = dense_steps(shape, order.iter().rev().copied());
        let line: Result<Self> = self.permuted(&order).and_then(|ordered| ordered.reshaped(&[len]));
        (line.expect("the axes exist, and the line has as many elements"), steps)
    }

    /// The elements at `indices`, which has integers for each axis. Those broadcast to `shape`, and each
    /// must lie within its axis. `bytes` is as for [`suits_as_table`](Self::suits_as_table).
    pub(crate) fn gather(&self, indices: &[Self], shape: &[usize], bytes: usize) -> Result<Self> {
        self.gather_with(indices, shape, bytes, Picking::Scattered)
    }

    /// [`gather`](Self::gather), if each row of the result picks from the same row of this array. Where those rows follow
    /// each other in memory and are short, the picks go through the array about in order.
    pub(crate) fn gather_in_rows(
        &self,
        indices: &[Self],
        shape: &[usize],
        bytes: usize,
    ) -> Result<Self> {
        let row: usize = self.shape()[1..].iter().product();
        let strides: PerAxis<usize> = self.strides();
        let rises: bool = strides.iter().all(|&stride: &usize| stride <= strides[0])
            && row.saturating_mul(self.dtype().size()) <= bytes;
        self.gather_with(
            indices,
            shape,
            bytes,
            if rises { Picking::Rising } else { Picking::Scattered },
        )
    }

    fn gather_with(
        &self,
        indices: &[Self],
        shape: &[usize],
        bytes: usize,
        picking: Picking,
    ) -> Result<Self> {
        check_shape(shape)?;
        let picks: usize = shape.iter().product();
        if picks == 0 {
            return Ok(Self::zeros(shape, self.dtype()));
        } else if self.map.len() == 0 {
            return Err(Error::operand(
                "there is nothing to pick from an axis of length 0; use a slice",
            ));
        }
        let (line, steps): (Self, PerAxis<usize>) = self.in_memory_order();
        let is_table: bool = self.suits_as_table(picks, bytes);
        let operate = |function, a: &Self, b: &Self| Self::apply(function, Type::I64, &[a, b]);
        let term = |(index, &step): (&Self, &usize)| {
            let index: Self = index.cast(Type::I64)?;
            let scaled: Self = match index.node.kind {
                _ if step == 1 => index,
                // The counter gets the table's step as its own. From that, `leading_strides` can tell where the table is contiguous.
                NodeKind::Counter if is_table => {
                    let every_step: IndexMap = IndexMap::new(
                        &index.node.shape,
                        PerAxis::from_elem(0, 1),
                        [(0, step as isize)],
                    );
                    Self::counter(line.shape()).view(&index.map.then(&every_step))
                }
                _ => operate(table::mul(), &index, &Self::constant_i64(step as i64)),
            };
            Ok(scaled.stretched(shape))
        };
        let terms: Vec<Self> = indices.iter().zip(&steps).map(term).collect::<Result<_>>()?;
        let positions: Self = (terms.iter().cloned().reduce(|a, b| operate(table::add(), &a, &b)))
            .unwrap_or_else(|| Self::zeros(shape, Type::I64));

        if !is_table {
            return line.select(0, &positions.reshaped(&[picks])?, picking)?.reshaped(shape);
        }
        Ok(line.as_table()(&positions).with_strides(strides_like_table(&positions, &terms, &steps)))
    }

    /// Each element of this value, which has one axis, as a number. They all come through one table, since a kernel can take
    /// only so many arrays. `bytes` is as for [`suits_as_table`](Self::suits_as_table).
    pub(crate) fn elements(&self, bytes: usize) -> Result<Vec<Self>> {
        let positions =
            (0..self.map.len()).map(|position: usize| Self::constant_i64(position as i64));
        if !self.suits_as_table(1, bytes) {
            return positions.map(|position: Self| self.gather(&[position], &[], bytes)).collect();
        }
        let look_up = self.as_table();
        Ok(positions.map(|position: Self| look_up(&position)).collect())
    }

    /// The function that looks positions up in this value, which has one axis.
    fn as_table(&self) -> impl Fn(&Self) -> Self {
        let [len, first, stride]: [Self; 3] =
            [TableField::Len, TableField::First, TableField::Stride].map(|field: TableField| {
                Self::new(&[], Type::I64, NodeKind::Table(field), [self.clone()])
            });
        let zero: Self = Self::zeros(&[], self.dtype());
        move |positions: &Self| {
            Self::apply(table::look_up(), zero.dtype(), &[positions, &len, &first, &stride, &zero])
        }
    }
}

/// Strides for the elements at `positions`, with which neighbours in memory come from neighbours in the table. The positions
/// are the sum of `terms`, each of which goes along an axis that has one of `steps` in the table.
fn strides_like_table(positions: &Value, terms: &[Value], steps: &[usize]) -> PerAxis<usize> {
    let (shape, own): (&[usize], PerAxis<usize>) = (positions.shape(), positions.strides());
    let step_in_table = |axis: usize| {
        let moved = terms.iter().zip(steps).filter(|(term, _)| term.map.moves(axis));
        moved.map(|(_, &step): (&Value, &usize)| step).max()
    };
    let mut innermost_first: PerAxis<usize> =
        (0..shape.len()).rev().filter(|&axis: &usize| step_in_table(axis).is_some()).collect();
    innermost_first.sort_by_key(|&axis: &usize| (step_in_table(axis), own[axis]));
    dense_steps(shape, innermost_first).0
}

/// Lays out some axes of `shape` without gaps, and gives each axis's step and the number of elements. Other axes have a step of 0.
fn dense_steps(
    shape: &[usize],
    innermost_first: impl IntoIterator<Item = usize>,
) -> (PerAxis<usize>, usize) {
    let (mut steps, mut len): (PerAxis<usize>, usize) = (PerAxis::from_elem(0, shape.len()), 1);
    for axis in innermost_first {
        (steps[axis], len) = (len, len * shape[axis]);
    }
    (steps, len)
}

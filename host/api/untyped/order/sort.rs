//! Sorts, and the first few elements that a sort would give. All are stable.

use crate::api::untyped::array::DynLazy;
use crate::api::untyped::ufunc::not_for_complex;
use crate::composed::sorted;
use crate::graph::{NodeKind, Value};
use crate::ops::Direction::{self, Ascending, Descending};
use crate::ops::SortInput;
use crate::{Dtype, DtypeKind, Error, Result};
use ndarray::Axis;

/// The search for the first `k` elements cuts each lane into segments of up to this length.
const LONGEST_SEGMENT: usize = 64;
/// With shorter segments than this, that search saves too little over a sort of the whole lane.
const SHORTEST_SEGMENT: usize = 4;
/// If the lane does not fit on the device, each of the search's sorts takes passes of its own, and must save more.
const SHORTEST_SEGMENT_BEYOND_DEVICE: usize = 16;
/// A lane of up to this length is sorted about as quickly as it is searched.
const SHORT_LANE: usize = 255;

impl DynLazy<'_> {
    /// Each lane along `axis` in ascending order.
    pub fn sort(&self, axis: Axis) -> Self {
        self.compose(|_, _| Ok(self.sort_carrying(axis, Ascending, None)?.0))
    }

    /// Each lane along `axis` in descending order. Equal elements keep their order.
    pub fn sort_descending(&self, axis: Axis) -> Self {
        self.compose(|_, _| Ok(self.sort_carrying(axis, Descending, None)?.0))
    }

    /// The indices that [`sort`](Self::sort) takes the elements from. Equal elements keep their order.
    pub fn argsort(&self, axis: Axis) -> Self {
        let [_, indices]: [Self; 2] = self.sort_with_indices(axis);
        indices
    }

    /// The indices that [`sort_descending`](Self::sort_descending) takes the elements from.
    pub fn argsort_descending(&self, axis: Axis) -> Self {
        self.compose(|_, _| Ok(self.sort_numbered(axis, Descending)?[1].clone()))
    }

    /// The `k` smallest elements of each lane along `axis` in ascending order, and their indices.
    pub fn smallest(&self, axis: Axis, k: usize) -> (Self, Self) {
        Self::attempt_all(self.engine(), || self.first(axis, k, Ascending)).into()
    }

    /// The `k` largest elements of each lane along `axis` in descending order, and their indices.
    pub fn largest(&self, axis: Axis, k: usize) -> (Self, Self) {
        Self::attempt_all(self.engine(), || self.first(axis, k, Descending)).into()
    }

    /// [`sort`](Self::sort) and [`argsort`](Self::argsort), from one sort.
    pub(crate) fn sort_with_indices(&self, axis: Axis) -> [Self; 2] {
        Self::attempt_all(self.engine(), || self.sort_numbered(axis, Ascending))
    }

    fn sort_numbered(&self, axis: Axis, direction: Direction) -> Result<[Self; 2]> {
        let len: usize = self.known_len(axis, "sort")?;
        self.sort_with(axis, direction, &self.index_along(self.value()?.shape(), axis), len)
    }

    /// Sorts, and moves `indices`, which are below `len`, along with the elements.
    fn sort_with(
        &self,
        axis: Axis,
        direction: Direction,
        indices: &Self,
        len: usize,
    ) -> Result<[Self; 2]> {
        let narrowest: Dtype = if u32::try_from(len).is_ok() { Dtype::U32 } else { Dtype::I64 };
        let (elements, indices) =
            self.sort_carrying(axis, direction, Some(&indices.astype(narrowest)))?;
        Ok([elements, indices.expect("the sort has carried them").astype(Dtype::I64)])
    }

    /// Sorts, and moves a `payload` of the same shape along. Its elements must have 4 or 8 bytes.
    pub(crate) fn sort_carrying(
        &self,
        axis: Axis,
        direction: Direction,
        payload: Option<&Self>,
    ) -> Result<(Self, Option<Self>)> {
        self.check_real("sort")?;
        self.known_len(axis, "sort")?;
        let last: usize = self.ndim()? - 1;
        let input: SortInput = SortInput {
            keys: self.value()?.clone(),
            payload: payload.map(Self::value).transpose()?.cloned(),
        };
        let lanes: SortInput =
            sorted(&input.map(|array: &Value| array.moved(axis.0, last))?, direction, self.room())?;
        let in_place = |array: Value| self.then(|_| array.moved(last, axis.0));
        Ok((in_place(lanes.keys), lanes.payload.map(in_place)))
    }

    /// Checks that the elements have an order, which `function` needs.
    pub(crate) fn check_real(&self, function: &str) -> Result<()> {
        match self.dtype()? {
            dtype if dtype.kind() == DtypeKind::Complex => Err(not_for_complex(function, dtype)),
            _ => Ok(()),
        }
    }

    /// The first `k` elements of a sort, and their indices.
    fn first(&self, axis: Axis, k: usize, direction: Direction) -> Result<[Self; 2]> {
        let len: usize = self.known_len(axis, "sort")?;
        self.check_real("sort")?;
        if k > len {
            return Err(Error::operand(format!(
                "a lane of {len} elements has no first {k}; ask for at most {len}"
            )));
        }
        // The search ranks `len / segment` segments and then `k * segment` elements, so it does the least if those are as many.
        let segment: usize = (1 << ((len / k.max(1)).max(1).ilog2() / 2)).min(LONGEST_SEGMENT);
        let fits: bool = len.saturating_mul(self.dtype()?.size()) <= self.part_bytes();
        let shortest: usize = if fits { SHORTEST_SEGMENT } else { SHORTEST_SEGMENT_BEYOND_DEVICE };
        let is_worth_searching: bool =
            k > 0 && segment >= shortest && len > SHORT_LANE && !self.value()?.is_pending();
        let last: Axis = Axis(self.ndim()? - 1);
        if let Some(first) = self.move_axis(axis, last).value()?.shortlisted(k, direction)? {
            return Ok(first.map(|array: Value| self.then(|_| array.moved(last.0, axis.0))));
        }
        let sorted: [Self; 2] = match is_worth_searching {
            false => self.sort_numbered(axis, direction)?,
            true => {
                let lanes: Self = self.move_axis(axis, last).stored();
                let candidates: Self = lanes.candidates(k, segment, direction)?;
                let sorted = lanes.take_along_axis(last, &candidates).sort_with(
                    last,
                    direction,
                    &candidates,
                    len,
                )?;
                sorted.map(|array: Self| array.move_axis(last, axis))
            }
        };
        Ok(sorted.map(|array: Self| array.part(axis, 0..k)))
    }

    /// Indices along the last axis, in ascending order, among which are those of the first `k` elements.
    ///
    /// Those elements lie in the `k` segments whose own first elements come first, or in what is left after
    /// the last whole segment. So one quick pass over the lane rules out nearly all of it.
    fn candidates(&self, k: usize, segment: usize, direction: Direction) -> Result<Self> {
        let (&len, lanes): (&usize, &[usize]) =
            self.shape()?.split_last().expect("the array has an axis");
        let (last, within): (Axis, Axis) = (Axis(lanes.len()), Axis(lanes.len() + 1));
        let covered: usize = len / segment * segment;
        let segments: Self =
            self.part(last, 0..covered).reshape([lanes, &[len / segment, segment]].concat());
        let firsts: Self = if direction == Ascending {
            segments.nanmin_axis(within)
        } else {
            segments.max_axis(within)
        };
        let [_, best]: [Self; 2] = firsts.first(last, k, direction)?;
        let starts: Self = (best.sort(last) * segment).insert_axis(within);
        let in_best: Self = (starts + Self::counting(self.engine(), segment))
            .reshape([lanes, &[k * segment]].concat());
        let left: Self = (Self::counting(self.engine(), len - covered) + covered)
            .broadcast([lanes, &[len - covered]].concat());
        Ok(Self::joined(last, [in_best, left]))
    }

    /// The same array, which an evaluation computes only once however many kernels read it.
    pub(crate) fn stored(&self) -> Self {
        self.then(|value: &Value| {
            Ok(if value.node.cost == 0 {
                value.clone()
            } else {
                value.clone().wrapped(NodeKind::Stored)
            })
        })
    }
}

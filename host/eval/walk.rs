//! A model of the order in which a pass goes through one view of a file.
//!
//! A pass goes in the order of one array, its *leader*: the file that it writes, or else the first input that is
//! stored in chunks, and if possible is not broadcast.
//! An input is *crossed* if it lies in another order. Then each of the pass's requests has only a
//! little of many chunks, or many short runs.

use crate::chunking::{LEAST_RUN_IN_FILE, SIDE_OVER_REACH_IN_FILE, STORED_CHUNK_SIZE};
use crate::files::{Demand, Steps, bytes_read};
use crate::graph::{Bounds, IndexMap, Picking, elements, placed, unite, whole};
use crate::job::{Operand, Role};
use ndstream_kernels::builtin::movement::Axis;
use std::ops::Range;

/// On the CPU, an operation takes about these bytes at a time, and its runs should have at least so many.
const OPERATION_REQUEST: usize = 256 << 10;
const OPERATION_RUN: usize = 2 << 10;

#[derive(Clone)]
pub(super) struct Walk {
    /// The map to the array from the view.
    map: IndexMap,
    role: Role,
    /// The box of the view that all steps read together.
    bounds: Option<Bounds>,
    /// The elements that the steps read, each as often as it is read.
    pub elements: usize,
    /// The sides of a typical request.
    request: Vec<usize>,
    /// The view's axes in the order in which they are walked, innermost first.
    order: Vec<usize>,
    /// The bytes that one step reads, if the view is broadcast, so that its job may read them for each of its chunks.
    pub repeated_bytes: usize,
    /// Whether an operation reads the view, in ways of its own.
    is_by_operation: bool,
    /// The order in which that operation picks elements, if it does. It then chooses requests that suit the file.
    pub picking: Option<Picking>,
    /// About how many bytes all steps read together, if the picks are by indices.
    pub picked_bytes: Option<usize>,
    /// About how many bytes sorting those picks takes through temporary files.
    pub bytes_in_buckets: usize,
    /// The box of the array that the first step reads.
    first_box: Bounds,
    /// The elements that the walk reads before a step has that box again, if one does.
    round: Option<usize>,
    /// The elements of the array that other walks have read before that step.
    pub read_before: usize,
    /// The number of the kernel, if its jobs read this view at every element of their domain.
    pub kernel: Option<usize>,
}

impl Walk {
    /// Starts a walk whose first step reads `view` in its role, in the order of `leader`. Each request has all of
    /// the `whole_axes`.
    pub fn new(
        map: IndexMap,
        view: &Operand,
        leader: Option<&Operand>,
        whole_axes: &[usize],
    ) -> Self {
        Self::with_requests_of(STORED_CHUNK_SIZE, map, view, leader, whole_axes)
    }

    fn with_requests_of(
        bytes: usize,
        map: IndexMap,
        view: &Operand,
        leader: Option<&Operand>,
        whole_axes: &[usize],
    ) -> Self {
        let leader: &Operand = leader.filter(|leader| leader.shape == view.shape).unwrap_or(view);
        let with_whole_axes = |mut sides: Vec<usize>| {
            whole_axes.iter().for_each(|&axis: &usize| sides[axis] = view.shape[axis]);
            sides
        };
        let chunk: Option<Vec<usize>> = leader
            .stored_chunk()
            .filter(|chunk: &Vec<usize>| with_whole_axes(chunk.clone()) == *chunk);
        let is_repeated: bool = view.role == Role::Elements && view.is_broadcast();
        let thick = |(from_last, &len): (usize, &usize)| {
            view.role.reach(from_last).saturating_mul(SIDE_OVER_REACH_IN_FILE).min(len).max(1)
        };
        let for_halo = || view.shape.iter().rev().enumerate().map(thick).rev().collect();
        let least: Vec<usize> = chunk.unwrap_or_else(|| with_whole_axes(for_halo()));
        let (request, order): (Vec<usize>, Vec<usize>) =
            (leader.grown(least, bytes), leader.memory_order());
        Self {
            map,
            role: view.role.clone(),
            bounds: None,
            elements: 0,
            request,
            order,
            repeated_bytes: if is_repeated { view.run_and_box_bytes(&view.shape).1 } else { 0 },
            is_by_operation: false,
            picking: None,
            picked_bytes: None,
            bytes_in_buckets: 0,
            first_box: Bounds::new(),
            round: None,
            read_before: 0,
            kernel: None,
        }
    }

    /// As `new`, for an operation, whose requests are smaller.
    pub fn of_operation(
        map: IndexMap,
        view: &Operand,
        leader: Option<&Operand>,
        whole_axes: &[usize],
    ) -> Self {
        Self {
            is_by_operation: true,
            repeated_bytes: 0,
            ..Self::with_requests_of(OPERATION_REQUEST, map, view, leader, whole_axes)
        }
    }

    pub fn add_step(&mut self, bounds: Bounds, elements: usize) {
        if self.bounds.is_none() {
            self.first_box = self.map.image(&bounds);
        } else if self.round.is_none() && self.first_box == self.map.image(&bounds) {
            self.round = Some(self.elements);
        }
        self.elements = self.elements.saturating_add(elements);
        unite(&mut self.bounds, bounds);
    }

    fn bounds(&self) -> &Bounds {
        self.bounds.as_ref().expect("a walk has a step")
    }

    /// If the view cuts an axis of a file without chunks into several, returns the same walk through an array that
    /// has just the view's axes, and that array. Only then can a cache see the shape of the requests.
    pub fn through_own_array(&self, source: &Operand) -> Option<(Self, Operand)> {
        let (shape, moves) = (&self.map.shape, |axis: usize| self.map.moves(axis));
        let is_split =
            |axis: usize| moves(axis) && self.map.along(self.map.steps[axis].0) != Some(axis);
        let view: Operand = placed(source, &self.map, &whole(shape));
        let axes: Vec<Axis> = view.requested_axes(shape);
        // Windows that overlap would be kept once for each window.
        let overlaps = axes.windows(2).any(|pair: &[Axis]| {
            (pair[1].from as usize) <= (pair[0].len - 1).saturating_mul(pair[0].from as usize)
        });
        if source.stored_chunk().is_some() || overlaps || !(0..shape.len()).any(is_split) {
            return None;
        }
        let map: IndexMap = IndexMap::picking(
            shape,
            shape.len(),
            (0..shape.len()).map(|axis: usize| moves(axis).then_some(axis)),
        );
        let distinct = |axis: usize| if moves(axis) { shape[axis] } else { 1 };
        let shape: Vec<usize> = (0..shape.len()).map(distinct).collect();
        Some((Self { map, ..self.clone() }, Operand { shape, ..view }))
    }

    /// Returns the walk's indices along each axis of the array.
    pub fn view(&self) -> Vec<Steps> {
        let along = |(axis, range): (usize, Range<usize>)| {
            let mut moving = (self.map.steps.iter().zip(self.bounds()))
                .filter(|&(&(moved, step), range)| moved == axis && step != 0 && range.len() > 1);
            let step: usize = match (moving.next(), moving.next()) {
                (Some((&(_, step), _)), None) => step.unsigned_abs(),
                _ => 1,
            };
            Steps { first: range.start, step, len: range.len().div_ceil(step) }
        };
        self.map.image(self.bounds()).into_iter().enumerate().map(along).collect()
    }

    /// Returns how many of the array's elements the walk has.
    pub fn len(&self) -> usize {
        self.view().iter().map(|steps: &Steps| steps.len).product()
    }

    /// Whether the walk starts again after it has read more than a cache of `capacity` holds of elements of `size`.
    pub fn goes_round(&self, size: usize, capacity: usize) -> bool {
        self.picking.is_none() && self.round.is_some_and(|len| len.saturating_mul(size) > capacity)
    }

    pub fn has_halo(&self) -> bool {
        self.role.is_window()
    }

    /// Whether the walk reads each of its elements just once. A stencil, a gather or an operation may not.
    pub fn is_exact(&self) -> bool {
        let len: usize = self.len();
        !self.is_by_operation
            && self.role == Role::Elements
            && (elements(self.bounds()), self.elements) == (len, len)
    }

    /// Whether the requests have shorter runs in a file without chunks than the view itself has.
    pub fn has_short_runs(&self, source: &Operand) -> bool {
        let view: Operand = placed(source, &self.map, self.bounds());
        let (run, all): (usize, usize) = view.run_and_box_bytes(&self.request);
        let least: usize = if self.is_by_operation { OPERATION_RUN } else { LEAST_RUN_IN_FILE };
        self.picking.is_none() && run < all.min(least)
    }

    /// Returns about how many bytes the walk reads of a file without chunks, if it has no cache. Those include the
    /// halos of its requests, and the gaps that are read over.
    pub fn uncached_bytes(&self, source: &Operand) -> usize {
        if let Some(bytes) = self.picked_bytes {
            return bytes;
        }
        let view: Operand = placed(source, &self.map, self.bounds());
        let with_halo = |(from_last, (&side, &len)): (usize, (&usize, &usize))| {
            len.min(side.saturating_add(self.role.reach(from_last).saturating_mul(2)))
        };
        let sides = self.request.iter().zip(&view.shape).rev();
        let sides: Vec<usize> = sides.enumerate().map(with_halo).rev().collect();
        let wanted: usize = view.run_and_box_bytes(&self.request).1;
        let read: usize = bytes_read(&view.requested_axes(&sides), view.size);
        let bytes: usize = self.elements.saturating_mul(view.size);
        usize::try_from(bytes as u128 * read as u128 / wanted as u128).unwrap_or(usize::MAX)
    }

    /// Returns about how many bytes of the array the pass reads between this walk's visit to an element and
    /// that of `other`.
    pub fn bytes_apart(&self, other: &Self, size: usize) -> usize {
        if self.kernel.is_none() || self.kernel != other.kernel || self.map.steps != other.map.steps
        {
            let mut both: Option<Bounds> = Some(self.first_box.clone());
            unite(&mut both, other.first_box.clone());
            let in_step: usize = both.as_deref().map_or(0, elements);
            return in_step.max(self.read_before.abs_diff(other.read_before)).saturating_mul(size);
        }
        // The views are shifted copies of each other, as those of a stencil that is written with slices are.
        let (mut apart, mut inner): (usize, usize) = (0, size);
        for &axis in self.order.iter().filter(|&&axis: &&usize| self.map.moves(axis)) {
            let moved: usize = self.map.steps[axis].0;
            let shift: usize = self.first_box[moved].start.abs_diff(other.first_box[moved].start);
            apart = apart.saturating_add(shift.saturating_mul(inner));
            inner = inner.saturating_mul(self.bounds()[axis].len());
        }
        apart
    }

    /// Returns about how many bytes of chunks have been begun, but not finished, at any one time. Those are
    /// one layer of chunks across the outermost axis along which the requests cut through them.
    pub fn unfinished_bytes(&self, demand: &Demand) -> usize {
        match self.picking {
            Some(Picking::Runs(_)) => return 0,
            // The requests of picks follow the chunks, but a slab may cut through those.
            Some(_) => return self.left_by_step(demand),
            None => {}
        }
        let (mut layer, mut inner): (usize, usize) = (0, demand.source.size);
        for &axis in self.order.iter().filter(|&&axis: &&usize| self.map.moves(axis)) {
            let (len, covered): (usize, usize) =
                (self.bounds()[axis].len(), self.covered(demand, axis));
            layer =
                (if covered > self.request[axis] { inner } else { layer }).saturating_mul(covered);
            inner = inner.saturating_mul(len);
        }
        layer
    }

    /// Returns about how many bytes of chunks one step leaves unfinished for the next, as a slab of columns does in a file of rows.
    fn left_by_step(&self, demand: &Demand) -> usize {
        let (whole, step): (Bounds, &Bounds) = (self.map.image(self.bounds()), &self.first_box);
        let across = |axis: usize| {
            let side = |k: usize| if k == axis { demand.chunk[k] } else { step[k].len() };
            (0..step.len()).map(side).fold(demand.source.size, usize::saturating_mul)
        };
        let is_cut = |&axis: &usize| {
            step[axis].len() < whole[axis].len()
                && !step[axis].len().is_multiple_of(demand.chunk[axis])
        };
        (0..step.len()).filter(is_cut).map(across).max().unwrap_or(0)
    }

    /// Returns how far the chunks that one request touches reach along an `axis` on which the view moves.
    fn covered(&self, demand: &Demand, axis: usize) -> usize {
        let (moved, step): (usize, isize) = self.map.steps[axis];
        let in_chunk: usize = (demand.chunk[moved] / step.unsigned_abs()).max(1);
        let halo: usize = 2 * self.role.reach(self.order.len() - 1 - axis);
        (self.request[axis] + halo).next_multiple_of(in_chunk).min(self.bounds()[axis].len())
    }
}

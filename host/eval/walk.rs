//! A model of the order in which a pass goes through one view of a file.
//!
//! A pass goes in the order of one array, its *leader*: the file that it writes, or else the first input that is
//! stored in chunks. An input is *crossed* if it lies in another order. Then each of the pass's requests has only a
//! little of many chunks, or many short runs.

use crate::chunking::{LEAST_RUN_IN_FILE, STORED_CHUNK_SIZE};
use crate::files::{Demand, Steps};
use crate::graph::{Bounds, IndexMap, elements, placed, unite};
use crate::job::{Operand, Role};
use std::ops::Range;

/// How often a walk comes to an element. Each kind tells less than the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Visits {
    Once,
    /// A stencil reads an element again for the requests next to it.
    WithHalo,
    /// A gather or an operation may come to an element at any time, or never.
    Unknown,
}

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
    /// Whether an operation reads the view, in ways of its own.
    pub is_by_operation: bool,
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
        let leader: &Operand = leader.filter(|leader| leader.shape == view.shape).unwrap_or(view);
        let with_whole_axes = |mut sides: Vec<usize>| {
            whole_axes.iter().for_each(|&axis: &usize| sides[axis] = view.shape[axis]);
            sides
        };
        let chunk: Option<Vec<usize>> = leader
            .stored_chunk()
            .filter(|chunk: &Vec<usize>| with_whole_axes(chunk.clone()) == *chunk);
        let least: Vec<usize> = chunk.unwrap_or_else(|| with_whole_axes(vec![1; view.shape.len()]));
        let (request, order): (Vec<usize>, Vec<usize>) =
            (leader.grown(least, STORED_CHUNK_SIZE), leader.memory_order());
        Self {
            map,
            role: view.role.clone(),
            bounds: None,
            elements: 0,
            request,
            order,
            is_by_operation: false,
        }
    }

    /// Starts a walk that takes whole slices of `view`, one at a time, at any indices along its last axis.
    pub fn picking(map: IndexMap, view: &Operand) -> Self {
        let (mut walk, last): (Self, usize) =
            (Self::new(map, view, None, &[]), view.shape.len() - 1);
        walk.request = [&view.shape[..last], &[1]].concat();
        walk.order.sort_by_key(|&axis: &usize| axis == last);
        walk
    }

    pub fn add_step(&mut self, bounds: Bounds, elements: usize) {
        self.elements = self.elements.saturating_add(elements);
        unite(&mut self.bounds, bounds);
    }

    fn bounds(&self) -> &Bounds {
        self.bounds.as_ref().expect("a walk has a step")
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

    pub fn visits(&self) -> Visits {
        let len: usize = self.view().iter().map(|steps: &Steps| steps.len).product();
        match self.role {
            _ if self.is_by_operation || elements(self.bounds()) != len => Visits::Unknown,
            Role::Elements if self.elements == len => Visits::Once,
            Role::Window { .. } => Visits::WithHalo,
            _ => Visits::Unknown,
        }
    }

    /// Whether the requests have shorter runs in a file without chunks than the view itself has.
    pub fn has_short_runs(&self, source: &Operand) -> bool {
        let view: Operand = placed(source, &self.map, self.bounds());
        let (run, all): (usize, usize) = view.run_and_box_bytes(&self.request);
        run < all.min(LEAST_RUN_IN_FILE)
    }

    /// Returns about how many bytes of chunks have been begun, but not finished, at any one time. Those are
    /// one layer of chunks across the outermost axis along which the requests cut through them.
    pub fn unfinished_bytes(&self, demand: &Demand) -> usize {
        let (mut layer, mut inner): (usize, usize) = (0, demand.source.size);
        for &axis in self.order.iter().filter(|&&axis: &&usize| self.map.moves(axis)) {
            let (len, (moved, step)): (usize, (usize, isize)) =
                (self.bounds()[axis].len(), self.map.steps[axis]);
            let in_chunk: usize = (demand.chunk[moved] / step.unsigned_abs()).max(1);
            let halo: usize = 2 * self.role.reach(self.order.len() - 1 - axis);
            let covered: usize = (self.request[axis] + halo).next_multiple_of(in_chunk).min(len);
            layer =
                (if covered > self.request[axis] { inner } else { layer }).saturating_mul(covered);
            inner = inner.saturating_mul(len);
        }
        layer
    }
}

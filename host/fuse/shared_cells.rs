//! Merges the cells of an elementwise kernel that read the same elements.
//!
//! Each side of `stack([a * b, a + b])` is a cell that reads all of `a` and `b`. One kernel with an output for each side reads
//! them once, and also computes once what the sides share. If a side is rolled, its cell reads those elements a few steps
//! further on. The cells are then merged where they overlap, and the thin rest of each runs alone.

use super::kernel::{KernelKind, KernelPort, MOST_MERGED_PORTS, MOST_MERGED_TERMS, PlannedKernel};
use crate::graph::{Bounds, IndexMap, PerAxis, elements, whole};
use crate::job::Role;
use std::collections::VecDeque;
use std::ops::Range;

/// A cell looks among this many of the latest kernels for one to merge with. That keeps the time linear in the number of cells.
const MOST_WAITING: usize = 8;

impl PlannedKernel {
    /// Whether [`merged_cells`](Self::merged_cells) applies. A fold's cells must run in order, and a stencil must
    /// know where its cell lies in the whole domain.
    pub fn can_merge_cells(&self) -> bool {
        matches!(self.kind, KernelKind::Map) && !self.has_stencil()
    }

    /// Kernels without concatenations that together do this one's work on `bounds`, each on the whole of its own domain.
    /// Cells are merged only into a kernel that `fits`.
    pub fn merged_cells(
        &self,
        bounds: Bounds,
        fits: impl Fn(&Self) -> bool,
    ) -> impl Iterator<Item = Self> {
        let mut cells =
            self.cells(bounds).map(|(cell, kernel): (Bounds, Self)| kernel.within(&cell));
        let (mut waiting, mut finished): (VecDeque<Self>, Vec<Self>) = Default::default();
        std::iter::from_fn(move || {
            while finished.is_empty() && waiting.len() <= MOST_WAITING {
                let Some(cell) = cells.next() else { break };
                let merge = |(position, earlier): (usize, &Self)| {
                    Some((position, earlier.merged_with(&cell).filter(|(both, _)| fits(both))?))
                };
                match waiting.iter().enumerate().find_map(merge) {
                    Some((position, merged)) => (waiting[position], finished) = merged,
                    None => waiting.push_back(cell),
                }
            }
            finished.pop().or_else(|| waiting.pop_front())
        })
    }

    /// The kernel whose whole domain is the box `bounds` of this one's.
    fn within(mut self, bounds: &Bounds) -> Self {
        let into_box: IndexMap = map_into(bounds);
        for port in self.inputs.iter_mut().chain(&mut self.outputs) {
            if !matches!(port.role, Role::Table { .. }) {
                port.map = into_box.then(&port.map);
            }
        }
        Self { domain: into_box.shape, ..self }
    }

    /// One kernel for most of this one and of `other`, if they read the same elements there, and the kernels for the rest.
    fn merged_with(&self, other: &Self) -> Option<(Self, Vec<Self>)> {
        let pairs =
            self.large_inputs().flat_map(|own| other.large_inputs().map(move |its| (own, its)));
        let [own_box, its_box]: [Bounds; 2] = pairs
            .filter_map(|(own, its): (&KernelPort, &KernelPort)| overlap(own, its))
            .max_by_key(|[own_box, _]: &[Bounds; 2]| elements(own_box))?;
        // What is left of each kernel needs launches of its own, which only a large overlap repays.
        let larger: usize = elements(&whole(&self.domain)).max(elements(&whole(&other.domain)));
        if elements(&own_box) < larger - larger / 4 {
            return None;
        }
        let mut both: Self = self.clone().within(&own_box);
        both.absorb(&other.clone().within(&its_box));
        let is_small: bool =
            both.ports().count() <= MOST_MERGED_PORTS && both.terms() <= MOST_MERGED_TERMS;
        is_small.then(|| (both, [self.around(&own_box), other.around(&its_box)].concat()))
    }

    /// The inputs that have a different element for each of the domain's.
    fn large_inputs(&self) -> impl Iterator<Item = &KernelPort> {
        self.inputs.iter().filter(|input: &&KernelPort| {
            input.role == Role::Elements && input.map.repeated_axes().next().is_none()
        })
    }

    /// Kernels for all of the domain but the box `inner`.
    fn around(&self, inner: &Bounds) -> Vec<Self> {
        let (mut left, mut kernels): (Bounds, Vec<Self>) = (whole(&self.domain), Vec::new());
        for (axis, Range { start, end }) in inner.iter().cloned().enumerate() {
            for outside in [0..start, end..self.domain[axis]] {
                left[axis] = outside;
                kernels.extend((elements(&left) > 0).then(|| self.clone().within(&left)));
            }
            left[axis] = start..end;
        }
        kernels
    }
}

/// The map from the indices within a box to those of the domain that it lies in.
fn map_into(bounds: &Bounds) -> IndexMap {
    let lengths: PerAxis<usize> = bounds.iter().map(Range::len).collect();
    let starts: PerAxis<usize> = bounds.iter().map(|range: &Range<usize>| range.start).collect();
    IndexMap::new(&lengths, starts, (0..bounds.len()).map(|axis: usize| (axis, 1)))
}

/// A box of each port's domain, such that both have the same elements there.
fn overlap(first: &KernelPort, second: &KernelPort) -> Option<[Bounds; 2]> {
    let (a, b): (&IndexMap, &IndexMap) = (&first.map, &second.map);
    if first.array != second.array || a.steps != b.steps {
        return None;
    }
    let mut boxes: [Bounds; 2] = Default::default();
    for (axis, &(moved, step)) in a.steps.iter().enumerate() {
        // The second port's index 0 has the element that the first has at the index `shift`.
        let shift: isize = match step {
            0 => 0,
            _ => b.offsets[moved].wrapping_sub(a.offsets[moved]) as isize / step,
        };
        let [own_start, its_start]: [usize; 2] = [shift, -shift].map(|k: isize| k.max(0) as usize);
        let len: usize =
            a.shape[axis].checked_sub(own_start)?.min(b.shape[axis].checked_sub(its_start)?);
        boxes[0].push(own_start..own_start + len);
        boxes[1].push(its_start..its_start + len);
    }
    // The ports may differ along an axis of the array that neither moves along, or by a part of a step.
    (map_into(&boxes[0]).then(a) == map_into(&boxes[1]).then(b)).then_some(boxes)
}

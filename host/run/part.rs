//! One array's part of one chunk: a box of its elements, with a stencil's halo around it.
//!
//! The *packed* copy of a part has the array's memory order without its gaps. The *dense* copy has
//! the chunk's order, which all arrays share. A *place* is the position of an axis among the
//! chunk's axes, innermost first.

use crate::Result;
use crate::backend::Address;
use crate::chunking::{Chunk, Lengths, Packing, Path, Plan, Route, Strides, Tiling};
use crate::codegen::Placed;
use crate::job::{Job, Port, Role, Store, fetch};
use crate::runtime::launch::work::widest_word;
use ndstream_kernels::builtin::movement::{Axis, MAX_AXES, Rearrange};
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::ops::Range;

pub(super) struct Part {
    /// The lengths of the chunk's box, including a stencil's halo.
    pub lengths: Lengths,
    /// The index in the box at which the chunk starts, along each axis.
    pub starts: Lengths,
    /// The address in the array of the box's first element.
    pub first: Address,
    /// The index of the box's first element along each axis that has a halo. It is negative if the
    /// box overhangs the array's start.
    corner: Strides,
    /// Whether the box goes past the array's edge, and continues at the far side.
    pub overhangs: bool,
    pub packing: Packing,
    /// The offset of the packed copy in the slot.
    pub offset: usize,
}

/// The direction of a copy between a part's layout on the device and its dense copy.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rearranging {
    ToDense,
    FromDense,
}

/// Describes each port's part of a job's first chunk to a kernel. `fault_for` gives the address of the fault for a table of
/// some length.
///
/// The description is exact for a port on the device. Any other gets the layout that it will have, but no address.
pub(super) fn placed_whole(
    job: &Job<'_>,
    plan: &Plan,
    mut fault_for: impl FnMut(usize) -> Address,
) -> Vec<Placed> {
    let placed = |(port, path): (&Port, &Path)| {
        let part: Part = Part::new(path, &plan.tiling, &plan.tiling.largest(), 0);
        let fault: Address =
            if let Role::Table { len, .. } = port.role { fault_for(len) } else { 0 };
        let place: (Address, Strides) = match path.is_packed() {
            true => (part.packing.first_in_packed, part.packing.strides),
            false => (part.first, path.strides_in(&plan.tiling)),
        };
        part.placed(&port.role, path, place, fault)
    };
    job.ports.iter().zip(&plan.devices[0].paths).map(placed).collect()
}

impl Part {
    pub fn new(path: &Path, tiling: &Tiling, chunk: &Chunk, constants: Address) -> Self {
        let base = if path.route == Route::Resident { constants } else { 0 };
        let mut first = (base + path.base).wrapping_add_signed(tiling.offset(chunk, &path.strides));
        let (mut lengths, mut starts) = (chunk.lengths, Lengths::default());
        let (mut corner, mut overhangs) = (Strides::default(), false);
        for (halo, place) in
            path.halo.iter().flat_map(|halo| (0..tiling.axes.len()).map(move |place| (halo, place)))
        {
            let (reach, whole) = (halo.reach[place], tiling.known_len(place));
            let before = tiling.start(chunk, place);
            let after = whole - before - lengths[place];
            let beyond = halo.margins.each_ref().map(|margins| margins[place]);
            let (halo_before, halo_after) = match halo.wraps && reach > 0 {
                false => (reach.min(before + beyond[0]), reach.min(after + beyond[1])),
                // A kernel wraps at the ends of its box. So the box must either be the whole axis,
                // or be padded until no read reaches its ends.
                true if !path.is_packed() || reach.saturating_mul(2) >= before + after => {
                    (before, after)
                }
                true => (reach, reach),
            };
            first = first
                .wrapping_add_signed(-(halo_before as isize) * path.strides[tiling.axes[place]]);
            corner[place] = before as isize - halo_before as isize;
            // Along a broadcast axis there is only one element to copy.
            overhangs |= halo.wraps
                && (halo_before > before || halo_after > after)
                && path.strides[tiling.axes[place]] != 0;
            starts[place] = halo_before;
            lengths[place] += halo_before + halo_after;
        }
        let packing = path.packing(tiling, &lengths);
        Self { lengths, starts, first, corner, overhangs, packing, offset: 0 }
    }

    /// Describes the part to a kernel, given the address of its first element on the device and its
    /// strides there.
    pub fn placed(
        &self,
        role: &Role,
        path: &Path,
        (first, mut strides): (Address, Strides),
        fault: Address,
    ) -> Placed {
        let mut box_lengths = self.lengths;
        if let Role::Table { len, .. } = *role {
            (box_lengths[0], strides[0]) = (len, path.table_stride);
        }
        Placed { first, strides, box_lengths, starts: self.starts, fault }
    }

    /// Returns the number of shares of about `bytes` in which threads copy the part.
    pub fn shares(&self, tiling: &Tiling, bytes: usize) -> usize {
        match self.overhangs {
            true => self
                .packing
                .bytes
                .div_ceil(bytes)
                .min(self.lengths[self.axes_outermost_first(tiling)[0]]),
            false => self.packing.shares(bytes),
        }
    }

    /// Returns the places of the axes that the packed copy steps along.
    fn axes_outermost_first(&self, tiling: &Tiling) -> SmallVec<[usize; MAX_AXES]> {
        let mut places: SmallVec<[usize; MAX_AXES]> = (0..tiling.axes.len()).collect();
        places.retain(|place| self.packing.strides[*place] != 0);
        places.sort_unstable_by_key(|&place| Reverse(self.packing.strides[place].unsigned_abs()));
        places
    }

    /// Gathers one of the shares of a box that overhangs.
    ///
    /// # Safety
    /// The array must be readable, and the packed copy in the slot at `pinned` writable.
    pub unsafe fn gather_wrapped(
        &self,
        array: (&Path, Option<&dyn Store>),
        tiling: &Tiling,
        pinned: Address,
        share: usize,
        shares: usize,
    ) -> Result<()> {
        let places = self.axes_outermost_first(tiling);
        let len = self.lengths[places[0]];
        let to = pinned + self.offset + self.packing.first_in_packed;
        let steps = len * share / shares..len * (share + 1) / shares;
        // SAFETY: this function requires the array to be readable and the packed copy writable, and
        // `steps` lies inside the box.
        unsafe { self.gather_steps(array, tiling, &places, steps, (self.first, to)) }
    }

    /// Copies `steps` along the first of `places`, and all of the box along the others.
    ///
    /// # Safety
    /// The array must be readable, and the packed copy at `to` writable. `from` must be where step
    /// 0 would be if the array went on past its edges.
    unsafe fn gather_steps(
        &self,
        array @ (path, store): (&Path, Option<&dyn Store>),
        tiling: &Tiling,
        places: &[usize],
        steps: Range<usize>,
        (from, to): (Address, Address),
    ) -> Result<()> {
        let (place, inner) = (places[0], &places[1..]);
        let (corner, whole) = (self.corner[place], tiling.known_len(place) as isize);
        let strides = (path.strides[tiling.axes[place]], self.packing.strides[place]);
        let mut step = steps.start;
        while step < steps.end {
            let index = (corner + step as isize).rem_euclid(whole);
            let from = from.wrapping_add_signed((index - corner) * strides.0);
            let to = to.wrapping_add_signed(step as isize * strides.1);
            let len =
                if inner.is_empty() { (steps.end - step).min((whole - index) as usize) } else { 1 };
            // SAFETY: the wrapped index is inside the array, and so is a run of `len` elements from
            // there. This function requires the array to be readable and the packed copy writable.
            unsafe {
                match inner.first() {
                    Some(&next) => {
                        self.gather_steps(array, tiling, inner, 0..self.lengths[next], (from, to))?
                    }
                    None => {
                        let run = Axis { len, from: strides.0, to: strides.1 };
                        fetch(store, (from, to), &[run], path.size)?
                    }
                }
            }
            step += len;
        }
        Ok(())
    }

    /// Returns the address of the box's lowest element in the array.
    pub fn lowest(&self) -> Address {
        self.first - self.packing.first_in_array
    }

    /// Returns whether this part's dense copy is the start of the dense copy of the box of
    /// `lengths` at `first`.
    pub fn is_start_of(&self, first: Address, lengths: &Lengths, rank: usize) -> bool {
        let outer = rank.saturating_sub(1);
        self.first == first
            && self.lengths[..outer] == lengths[..outer]
            && self.lengths[outer] <= lengths[outer]
    }

    /// Returns the argument for the kernel that copies between the part, which the device holds at
    /// `first` with `strides`, and the dense copy at `dense`.
    pub fn rearrangement(
        &self,
        path: &Path,
        rank: usize,
        (first, strides): (Address, Strides),
        dense: Address,
        direction: Rearranging,
    ) -> Rearrange {
        let to_dense = direction == Rearranging::ToDense;
        let (mut axes, mut step) = ([Axis::default(); MAX_AXES], path.size as isize);
        for ((axis, &len), &stride) in axes.iter_mut().zip(&self.lengths).zip(&strides).take(rank) {
            *axis = if to_dense {
                Axis { len, from: stride, to: step }
            } else {
                Axis { len, from: step, to: stride }
            };
            step *= len as isize;
        }
        let (from, to) = if to_dense { (first, dense) } else { (dense, first) };
        let word = widest_word(
            strides.iter().map(|stride| stride.unsigned_abs()).chain([from, to, path.size]),
        );
        let len = self.lengths.iter().product();
        Rearrange {
            from: from as *const u8,
            to: to as *mut u8,
            axes,
            rank,
            len,
            size: path.size,
            word,
        }
    }
}

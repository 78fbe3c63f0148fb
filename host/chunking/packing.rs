//! Describes the *packed* copy of an array's part of a chunk, which has the array's order but not
//! its gaps, and how several threads share the copying.

use crate::job::backwards;
use ndstream_kernels::builtin::movement::{Axis, MAX_AXES};

/// A stride in bytes for each of [`Tiling::axes`](super::Tiling::axes).
pub(crate) type Strides = [isize; MAX_AXES];

/// The layout of one array's packed copy of one chunk.
#[derive(Clone, Copy)]
pub(crate) struct Packing {
    /// The axes for copying from the array to the packed copy, innermost first. Only the first
    /// `rank` are used.
    pub(super) axes: [Axis; MAX_AXES],
    pub(super) rank: usize,
    pub bytes: usize,
    /// The offset in the array of the chunk's first element, from its lowest address. It is not
    /// zero if an axis is reversed.
    pub first_in_array: usize,
    /// The offset of the chunk's first element in the packed copy.
    pub first_in_packed: usize,
    /// The strides of the packed copy.
    pub strides: Strides,
}

/// Consecutive bytes of a packed copy, for one thread to move.
pub(crate) struct Share {
    /// The offset of the share in the array, from the chunk's lowest address.
    pub in_array: usize,
    /// The offset of the share in the packed copy.
    pub in_packed: usize,
    /// The share's layout. Only the axes and the size describe the share; the other fields are
    /// those of the whole chunk.
    pub packing: Packing,
}

impl Packing {
    pub fn gather_axes(&self) -> &[Axis] {
        &self.axes[..self.rank]
    }

    pub fn scatter_axes(&self) -> ([Axis; MAX_AXES], usize) {
        (self.axes.each_ref().map(backwards), self.rank)
    }

    /// Returns the bytes in a row, the number of rows and the array's pitch, if one two-dimensional
    /// copy can move the chunk.
    pub fn as_rows(&self, size: usize) -> Option<(usize, usize, usize)> {
        match *self.gather_axes() {
            [] => Some((size, 1, size)),
            [row] if row.from == size as isize => Some((self.bytes, 1, self.bytes)),
            [row] => Some((size, row.len, row.from as usize)),
            [row, column] if row.from == size as isize => {
                Some((row.len * size, column.len, column.from as usize))
            }
            _ => None,
        }
    }

    /// Returns the axis along which shares of up to `bytes` are cut, and the steps along that axis
    /// in each share. A share spans all inner axes.
    fn cut(&self, bytes: usize) -> (usize, usize) {
        let axis =
            self.gather_axes().iter().rposition(|axis| axis.to as usize <= bytes).unwrap_or(0);
        (axis, (bytes / self.axes[axis].to as usize).max(1))
    }

    /// Returns the number of shares of up to `bytes` each. A share holds at least one element.
    pub fn shares(&self, bytes: usize) -> usize {
        if self.rank == 0 {
            return 1;
        }
        let (cut, steps) = self.cut(bytes);
        let outer: usize = self.gather_axes()[cut + 1..].iter().map(|axis| axis.len).product();
        self.axes[cut].len.div_ceil(steps) * outer
    }

    /// Returns share `number` of the [`shares`](Self::shares) of up to `bytes` each.
    pub fn share(&self, bytes: usize, mut number: usize) -> Share {
        let mut share = Share { in_array: 0, in_packed: 0, packing: *self };
        if self.rank == 0 {
            return share;
        }
        let (cut, steps) = self.cut(bytes);
        for (place, axis) in self.gather_axes().iter().enumerate().skip(cut) {
            let steps = if place == cut { steps } else { 1 };
            let count = axis.len.div_ceil(steps);
            let first = number % count * steps;
            number /= count;
            share.in_array += first * axis.from as usize;
            share.in_packed += first * axis.to as usize;
            share.packing.axes[place].len = steps.min(axis.len - first);
        }
        let Axis { len, to, .. } = share.packing.axes[cut];
        (share.packing.rank, share.packing.bytes) = (cut + 1, len * to as usize);
        share
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns each element's offset in the array and in the packed copy.
    fn offsets(axes: &[Axis], start: (usize, usize)) -> Vec<(usize, usize)> {
        let Some((outer, inner)) = axes.split_last() else { return vec![start] };
        let at = |k: usize| (start.0 + k * outer.from as usize, start.1 + k * outer.to as usize);
        (0..outer.len).flat_map(|k| offsets(inner, at(k))).collect()
    }

    #[test]
    fn the_shares_hold_every_element_once() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let size = rng.usize(1..13);
            let rank = rng.usize(..5);
            let (mut axes, mut bytes) = ([Axis::default(); MAX_AXES], size);
            for axis in &mut axes[..rank] {
                *axis = Axis { len: rng.usize(1..7), from: rng.isize(1..5000), to: bytes as isize };
                bytes *= axis.len;
            }
            let strides = [0; MAX_AXES];
            let whole =
                Packing { axes, rank, bytes, first_in_array: 0, first_in_packed: 0, strides };
            let most = [rng.usize(1..40), rng.usize(1..2 * bytes), usize::MAX][rng.usize(..3)];

            let mut found = Vec::new();
            for Share { in_array, in_packed, packing } in
                (0..whole.shares(most)).map(|k| whole.share(most, k))
            {
                let elements = offsets(packing.gather_axes(), (in_array, in_packed));
                assert!(packing.bytes == elements.len() * size && packing.bytes <= most.max(size));
                found.extend(elements);
            }
            assert_eq!(found, offsets(whole.gather_axes(), (0, 0)));
        }
    }
}

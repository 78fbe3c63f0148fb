//! Gives a chunked array's elements addresses, and cuts a request for them along the chunks.
//!
//! The addresses are those of a row-major array that is twice as long along each axis. No view steps
//! evenly over such gaps, so a plan never merges two axes, and each stride belongs to one.

use crate::job::{Operand, Request, Store};
use ndstream_kernels::builtin::movement::Axis;
use std::ops::Range;
use std::sync::Arc;

pub(super) struct Grid {
    pub shape: Vec<usize>,
    /// The shape of a chunk.
    pub chunk: Vec<usize>,
    /// The bytes of an element.
    pub size: usize,
    strides: Vec<usize>,
}

/// The elements of a request that lie in one chunk.
pub(super) struct Overlap {
    /// The chunk's place in the grid.
    pub chunk: Vec<usize>,
    /// For each axis, the index in the chunk of the first, and the steps to the others. Those go
    /// `from` elements in the chunk, and `to` bytes in the packed copy.
    along: Vec<(usize, Axis)>,
    /// Where the first is in the packed copy.
    pub in_packed: usize,
}

impl Grid {
    /// `None` if there are too few addresses.
    pub fn new(shape: &[usize], chunk: Vec<usize>, size: usize) -> Option<Self> {
        let (mut strides, mut stride) = (vec![0; shape.len()], size);
        for (own, &len) in strides.iter_mut().zip(shape).rev().filter(|(_, len)| **len > 1) {
            (*own, stride) = (stride, stride.checked_mul(len)?.checked_mul(2)?);
        }
        isize::try_from(stride).ok()?;
        Some(Self { shape: shape.into(), chunk, size, strides })
    }

    pub fn operand(&self, store: Arc<dyn Store>) -> Operand {
        // A stride of 0 would mean a broadcast, which an empty axis is not.
        let stride = |(&stride, &len): (&usize, &usize)| if len == 0 { 1 } else { stride as isize };
        let strides = self.strides.iter().zip(&self.shape).map(stride).collect();
        Operand { store: Some(store), ..Operand::new(0, self.shape.clone(), strides, self.size) }
    }

    /// The axis that `stride` moves along, and by how many elements.
    fn step_of(&self, stride: usize) -> Option<(usize, usize)> {
        let axis = self.strides.iter().position(|&own| own != 0 && own <= stride)?;
        Some((axis, stride / self.strides[axis]))
    }

    pub fn steps_in_chunk(&self, stride: usize) -> usize {
        self.step_of(stride).map_or(1, |(axis, step)| self.chunk[axis] / step)
    }

    /// The indices that a chunk covers. The last along an axis may be cut short.
    pub fn covered(&self, chunk: &[usize]) -> Vec<Range<usize>> {
        let axes = chunk.iter().zip(&self.chunk).zip(&self.shape);
        axes.map(|((place, len), &whole)| place * len..whole.min((place + 1) * len)).collect()
    }

    pub fn overlaps(&self, Request { first, axes, .. }: Request<'_>) -> Vec<Overlap> {
        let mut overlaps = Vec::new();
        self.add_overlaps(first, axes, 0, &mut overlaps);
        overlaps
    }

    fn add_overlaps(&self, first: usize, axes: &[Axis], in_packed: usize, all: &mut Vec<Overlap>) {
        let mut steps = vec![Axis { len: 1, from: 1, to: 0 }; self.shape.len()];
        for (k, own) in axes.iter().enumerate().filter(|(_, own)| own.len > 1) {
            let (axis, step) = self.step_of(own.from as usize).expect("a view steps along an axis");
            if steps[axis].len > 1 {
                // A reshaped view has split the axis. Each of its outer steps is a request of its own.
                let others = [&axes[..k], &axes[k + 1..]].concat();
                let [from, to] = [own.from, own.to].map(|stride| stride as usize);
                return (0..own.len).for_each(|step| {
                    self.add_overlaps(first + step * from, &others, in_packed + step * to, all)
                });
            }
            steps[axis] = Axis { from: step as isize, ..*own };
        }

        let mut found = vec![Overlap { chunk: Vec::new(), along: Vec::new(), in_packed }];
        let mut rest = first;
        for ((steps, &stride), &side) in steps.iter().zip(&self.strides).zip(&self.chunk) {
            let start = rest.checked_div(stride).unwrap_or(0);
            rest -= start * stride;
            let mut longer = Vec::new();
            for outer in &found {
                let mut done = 0;
                while done < steps.len {
                    let index = start + done * steps.from as usize;
                    let len =
                        (side - index % side).div_ceil(steps.from as usize).min(steps.len - done);
                    longer.push(Overlap {
                        chunk: [&outer.chunk[..], &[index / side]].concat(),
                        along: [&outer.along[..], &[(index % side, Axis { len, ..*steps })]]
                            .concat(),
                        in_packed: outer.in_packed + done * steps.to as usize,
                    });
                    done += len;
                }
            }
            found = longer;
        }
        all.append(&mut found);
    }
}

impl Overlap {
    /// Whether it has all of its chunk's elements.
    pub fn is_whole(&self, grid: &Grid) -> bool {
        let covered = grid.covered(&self.chunk);
        self.along.iter().zip(covered).all(|((_, steps), range)| steps.len == range.len())
    }

    /// Where its first element is in a row-major chunk of `shape`, and the axes from there to the
    /// packed copy.
    pub fn in_chunk(&self, shape: &[usize], size: usize) -> (usize, Vec<Axis>) {
        let (mut first, mut axes, mut stride) = (0, Vec::<Axis>::new(), size);
        for (&(start, steps), len) in self.along.iter().zip(shape).rev() {
            let own = Axis { from: steps.from * stride as isize, ..steps };
            first += start * stride;
            stride *= len;
            let follows = |last: &Axis| {
                (last.from * last.len as isize, last.to * last.len as isize) == (own.from, own.to)
            };
            match axes.last_mut() {
                _ if own.len == 1 => {}
                Some(last) if follows(last) => last.len *= own.len,
                _ => axes.push(own),
            }
        }
        (first, axes)
    }
}

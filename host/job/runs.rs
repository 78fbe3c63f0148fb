//! How a box of an operand lies in its memory or its store. A *run* is a stretch of the box without gaps.

use super::operand::Operand;
use super::store::Request;
use ndstream_kernels::builtin::movement::Axis;

impl Operand {
    /// Returns the axes, innermost first. Those along which the array repeats come last.
    pub(crate) fn memory_order(&self) -> Vec<usize> {
        let mut axes: Vec<usize> = (0..self.shape.len()).rev().collect();
        axes.sort_by_key(|&axis: &usize| self.strides[axis].unsigned_abs().wrapping_sub(1));
        axes
    }

    /// Whether the array repeats along any axis.
    pub(crate) fn is_broadcast(&self) -> bool {
        self.shape.iter().zip(&self.strides).any(|(&len, &stride)| len > 1 && stride == 0)
    }

    /// Returns the array with a length of 1 along each axis on which it repeats.
    pub(crate) fn without_repeats(self) -> Self {
        let distinct = |(&len, &stride): (&usize, &isize)| if stride == 0 { 1 } else { len };
        Self { shape: self.shape.iter().zip(&self.strides).map(distinct).collect(), ..self }
    }

    /// Returns the box that one stored chunk covers, if the array is in a store that has chunks.
    pub(crate) fn stored_chunk(&self) -> Option<Vec<usize>> {
        let store = self.store.as_deref().filter(|store| store.steps_in_chunk(1).is_some())?;
        let along = |(&stride, &len): (&isize, &usize)| {
            store.steps_in_chunk(stride.unsigned_abs()).map(|steps: usize| steps.min(len).max(1))
        };
        self.strides.iter().zip(&self.shape).map(along).collect()
    }

    /// Grows a box in the order of memory, by multiples of its sides, until it has about `bytes`.
    pub(crate) fn grown(&self, mut sides: Vec<usize>, bytes: usize) -> Vec<usize> {
        for axis in self.memory_order() {
            let now: usize = sides.iter().copied().fold(self.size, usize::saturating_mul);
            sides[axis] = self.shape[axis].min(sides[axis] * (bytes / now).max(1));
        }
        sides
    }

    /// Returns the bytes in each run of a box with these `sides`, and in the whole box. Gaps that the
    /// whole operand has too do not count.
    pub(crate) fn run_and_box_bytes(&self, sides: &[usize]) -> (usize, usize) {
        let (mut run, mut all, mut is_cut): (usize, usize, bool) = (self.size, self.size, false);
        for axis in self.memory_order().into_iter().filter(|&axis| self.strides[axis] != 0) {
            all = all.saturating_mul(sides[axis]);
            run = if is_cut { run } else { all };
            is_cut |= sides[axis] < self.shape[axis];
        }
        (run, all)
    }

    /// Returns the axes of a box with these `sides` as a store is asked for it: forwards, and innermost first.
    pub(crate) fn requested_axes(&self, sides: &[usize]) -> Vec<Axis> {
        let mut bytes: usize = self.size;
        let requested = |axis: usize| {
            let to: isize = bytes as isize;
            bytes = bytes.saturating_mul(sides[axis]);
            Axis { len: sides[axis], from: self.strides[axis].abs(), to }
        };
        let moves = |&axis: &usize| sides[axis] > 1 && self.strides[axis] != 0;
        self.memory_order().into_iter().filter(moves).map(requested).collect()
    }

    /// Calls `read` with the request for all elements of the operand, which must have some.
    pub(crate) fn with_request<T>(&self, read: impl FnOnce(Request<'_>) -> T) -> T {
        let axes: Vec<Axis> = self.requested_axes(&self.shape);
        read(Request { first: self.extent().start, axes: &axes, size: self.size })
    }

    /// Returns the bytes in each run of a box with these `sides`, where any gap ends a run.
    pub(crate) fn gapless_bytes(&self, sides: &[usize]) -> usize {
        let axes = self.requested_axes(sides).into_iter();
        axes.take_while(|axis: &Axis| axis.from == axis.to)
            .map(|axis: Axis| axis.len)
            .product::<usize>()
            * self.size
    }
}

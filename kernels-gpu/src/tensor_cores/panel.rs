//! Where a panel's elements lie in shared memory.

use crate::tiled::shared;

/// Shared memory serves this many bytes at once, if they lie in different *banks*.
const BANK_BYTES: u32 = 128;
/// The bits of an address that tell the eight vectors of 16 bytes in the banks apart.
const VECTOR_BITS: u32 = 0x70;

/// A line and a step within a panel.
pub(super) type Position = [u32; 2];

/// A panel keeps its factor's order, so its *rows* are lines if `is_inner`, and else steps.
///
/// A fragment takes the same 16 bytes of eight rows, which would all lie in the same banks. So each row's vectors
/// are permuted in a way of its own, which is known as *swizzling*.
#[derive(Clone, Copy)]
pub(super) struct Panel {
    /// The panel's first byte in shared memory.
    pub start: u32,
    /// If the panel has several planes, the bytes from there to this one.
    pub plane_start: u32,
    /// The numbers of lines and of steps, which are powers of two.
    pub lengths: [u32; 2],
    pub element_bytes: u32,
    /// Whether neighbours along the inner axis are neighbours in memory.
    pub is_inner: bool,
}

impl Panel {
    /// The same place in shared memory, as the one with this `number` of several panels of narrower elements.
    #[inline(always)]
    pub fn plane(self, number: usize, element_bytes: u32) -> Self {
        let bytes: u32 = self.lengths[0] * self.lengths[1] * element_bytes;
        Self { plane_start: number as u32 * bytes, element_bytes, ..self }
    }

    #[inline(always)]
    fn offset(self, [line, step]: Position) -> u32 {
        let (row, column, row_len): (u32, u32, u32) = if self.is_inner {
            (line, step, self.lengths[1])
        } else {
            (step, line, self.lengths[0])
        };
        let row_bytes: u32 = row_len * self.element_bytes;
        // Two short rows share the banks. Of long rows, any four in a run get different pairs of vectors.
        let swizzle: u32 =
            if row_bytes < BANK_BYTES { row / 2 % 4 } else { row % 4 * 2 + row / 4 % 2 };
        row * row_bytes + ((column * self.element_bytes) ^ (16 * swizzle))
    }

    /// Two numbers whose sum is the byte in shared memory of the element at the sum of two positions, which must
    /// have no bits in common. If `further` is a constant, so is the second number, which then costs no instruction.
    #[inline(always)]
    pub fn near_and_far(self, position: Position, further: Position) -> (u32, u32) {
        let (near, far): (u32, u32) = (self.offset(position), self.offset(further));
        (self.start + (near ^ (far & VECTOR_BITS)), self.plane_start + (far & !VECTOR_BITS))
    }

    /// A pointer to that element.
    #[inline(always)]
    pub fn at<T>(self, position: Position, further: Position) -> *mut T {
        let (near, far): (u32, u32) = self.near_and_far(position, further);
        shared::<u8>().wrapping_add(near as usize).wrapping_add(far as usize).cast()
    }
}

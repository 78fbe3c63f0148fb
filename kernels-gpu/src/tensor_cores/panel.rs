//! Where a panel's elements lie in shared memory.

use crate::tiled::shared;

/// Shared memory serves this many bytes at once, if they lie in different *banks*.
const ALL_BANKS_BYTES: u32 = 128;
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
    /// `split.rs` stores a panel as three *planes*, one for each `bf16` of an element. This plane starts this many
    /// bytes after `start`.
    pub plane_start: u32,
    /// The numbers of lines and of steps, which are powers of two.
    pub lengths: [u32; 2],
    pub element_bytes: u32,
    /// Whether neighbours along the inner axis are neighbours in memory.
    pub is_inner: bool,
}

impl Panel {
    /// Returns the plane with this `number`, whose elements have `element_bytes` each.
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
        // The swizzle is XORed into a vector's number in its row, so that eight consecutive rows use all banks. Two
        // rows of 64 bytes cover the banks once, so their swizzle changes with every second row. Of longer rows, any
        // four consecutive ones also get different pairs of vectors, because `f64` reads 32 bytes of each.
        let swizzle: u32 =
            if row_bytes < ALL_BANKS_BYTES { row / 2 % 4 } else { row % 4 * 2 + row / 4 % 2 };
        row * row_bytes + ((column * self.element_bytes) ^ (16 * swizzle))
    }

    /// Returns the byte in shared memory of the element at `position + distance`, as two numbers to be added. The two
    /// positions must have no bits in common, so that their swizzles combine by XOR. If `distance` is a constant, so
    /// is the second number, which then becomes the instruction's immediate offset.
    #[inline(always)]
    pub fn base_and_offset(self, position: Position, distance: Position) -> (u32, u32) {
        let (near, far): (u32, u32) = (self.offset(position), self.offset(distance));
        (self.start + (near ^ (far & VECTOR_BITS)), self.plane_start + (far & !VECTOR_BITS))
    }

    /// A pointer to that element.
    #[inline(always)]
    pub fn at<T>(self, position: Position, distance: Position) -> *mut T {
        let (near, far): (u32, u32) = self.base_and_offset(position, distance);
        shared::<u8>().wrapping_add(near as usize).wrapping_add(far as usize).cast()
    }
}

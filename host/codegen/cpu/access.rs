//! Moves a block of elements between a chunk's arrays and the CPU's buffers.

use super::axes::Axes;
use crate::chunking::Lengths;
use crate::codegen::parameters::{self, FoldWord, ParameterLayout};
use crate::codegen::variant::{KernelVariant, PortVariant};
use crate::job::Read;
use crate::uncached::{self, LONG_ROW, WriteMode};
use ndstream_kernels::__private::with_widest_simd;
use ndstream_kernels::builtin::movement::Axis;
use ndstream_kernels::builtin::pieces::{BinsBlock, Rectangle};
use ndstream_kernels::builtin::strided;
use smallvec::SmallVec;

/// A launch's words, with the means to read them.
pub(super) struct LaunchWords<'a> {
    pub words: &'a [u64],
    pub layout: &'a ParameterLayout,
    pub variant: &'a KernelVariant,
}

/// A rectangle in a chunk's first two axes. Its buffers hold it row by row.
pub(super) struct ElementBlock<'a> {
    corner: Lengths,
    /// The rows and the columns.
    pub shape: [usize; 2],
    /// Where the block's plane lies in each port.
    planes: &'a [Rectangle],
}

impl ElementBlock<'_> {
    pub fn len(&self) -> usize {
        self.shape[0] * self.shape[1]
    }

    /// Where the block lies in a port that is neither a window nor a table.
    pub fn in_port(&self, port: usize) -> Rectangle {
        let plane: Rectangle = self.planes[port];
        Rectangle { first: plane.at(self.corner[1], self.corner[0]), ..plane }
    }
}

impl LaunchWords<'_> {
    fn number(&self, word: usize) -> isize {
        self.words[word] as isize
    }

    pub fn length(&self, axis: usize) -> usize {
        if axis < self.variant.rank { self.words[self.layout.length(axis)] as usize } else { 1 }
    }

    pub fn stride(&self, port: usize, axis: usize) -> isize {
        if axis < self.variant.rank { self.number(self.layout.stride(port, axis)) } else { 0 }
    }

    /// The axes along which the chunk has several elements.
    pub fn long_axes(&self) -> Axes {
        self.long_axes_where(|_| true)
    }

    /// The axes along which a port's elements change.
    pub fn axes_of(&self, port: usize) -> Axes {
        self.long_axes_where(|axis: usize| self.stride(port, axis) != 0)
    }

    fn long_axes_where(&self, test: impl Fn(usize) -> bool) -> Axes {
        let counts = |axis: usize| self.length(axis) > 1 && test(axis);
        Axes::COLUMNS.only_if(counts(0))
            | Axes::ROWS.only_if(counts(1))
            | Axes::PLANES.only_if((2..self.variant.rank).any(counts))
    }

    /// Cuts the chunk into blocks of up to so many rows and columns. `act` also gets the axes along
    /// which each block lies elsewhere than the one before, if there was one.
    #[inline(always)]
    pub fn for_each_block(
        &self,
        [height, width]: [usize; 2],
        mut act: impl FnMut(&ElementBlock<'_>, Option<Axes>),
    ) {
        let (columns, rows): (usize, usize) = (self.length(0), self.length(1));
        // Along an axis that one block covers, all blocks lie alike.
        let next_row: Axes =
            Axes::ROWS.only_if(height < rows) | Axes::COLUMNS.only_if(width < columns);
        let (mut corner, mut moved): (Lengths, Option<Axes>) = (Lengths::default(), None);
        for mut plane in 0..self.words[parameters::PLANES] as usize {
            for (axis, index) in corner.iter_mut().enumerate().take(self.variant.rank).skip(2) {
                (*index, plane) = (plane % self.length(axis), plane / self.length(axis));
            }
            let planes: SmallVec<[Rectangle; 16]> = (0..self.variant.ports.len())
                .map(|port: usize| self.plane(&corner, port))
                .collect();
            let mut block: ElementBlock<'_> =
                ElementBlock { corner, shape: [height, width], planes: &planes };
            for row in (0..rows).step_by(height) {
                for column in (0..columns).step_by(width) {
                    (block.corner[0], block.corner[1]) = (column, row);
                    block.shape = [height.min(rows - row), width.min(columns - column)];
                    act(&block, moved);
                    moved = Some(Axes::COLUMNS);
                }
                moved = Some(next_row);
            }
            moved = Some(next_row | Axes::PLANES);
        }
    }

    /// Where the plane through `corner` lies in a port. A table has no planes.
    fn plane(&self, corner: &Lengths, port: usize) -> Rectangle {
        let is_table: bool = self.variant.ports[port] == PortVariant::Table;
        let stride = |axis: usize| if is_table { 0 } else { self.stride(port, axis) };
        let offsets =
            (2..self.variant.rank).map(|axis: usize| corner[axis] as isize * stride(axis));
        let first: isize = offsets.fold(self.number(self.layout.first(port)), isize::wrapping_add);
        Rectangle { first: first as *mut u8, along: stride(0), down: stride(1) }
    }

    /// The bins in `port` to which a block with these `labels` adds.
    pub fn bins(&self, block: &ElementBlock<'_>, port: usize, labels: Rectangle) -> BinsBlock {
        let [first_label, len]: [u64; 2] = [FoldWord::FirstLabel, FoldWord::Labels]
            .map(|word: FoldWord| self.words[self.layout.fold_word(word)]);
        let next: isize = self.stride(port, self.variant.rank - 2);
        BinsBlock {
            shape: block.shape,
            labels,
            first_label,
            len,
            first_bins: block.in_port(port),
            next,
        }
    }

    /// Returns where the values of a stencil's read are: in `buffer`, or in the port if they lie there
    /// in the same way.
    ///
    /// # Safety
    /// The port must be readable, and `buffer` must have room for the block. If the edge rule is a
    /// constant, `outside` must point to the constant.
    pub unsafe fn load_neighbours(
        &self,
        block: &ElementBlock<'_>,
        read: &Read,
        steps: &[isize],
        outside: Option<*const u8>,
        size: usize,
        buffer: *mut u8,
    ) -> *const u8 {
        // SAFETY: the block lies inside the chunk, whose port is readable, and `buffer` has room for it.
        unsafe { StencilRead { launch: self, read, steps, outside, size }.load(block, buffer) }
    }
}

/// The rectangle without gaps that has this `shape`. Along an axis of length 1 its stride is 0, so
/// that it can be read as if it were repeated there.
pub(super) fn dense(first: *mut u8, [rows, width]: [usize; 2], size: usize) -> Rectangle {
    let stride = |len: usize, bytes: usize| if len > 1 { bytes as isize } else { 0 };
    Rectangle { first, along: stride(width, size), down: stride(rows, width * size) }
}

/// Whether a rectangle of this `shape` has no gaps.
pub(super) fn is_dense(rectangle: Rectangle, [rows, width]: [usize; 2], size: usize) -> bool {
    (width == 1 || rectangle.along == size as isize)
        && (rows == 1 || rectangle.down == (width * size) as isize)
}

/// # Safety
/// Both rectangles must have this `shape` and elements of this `size`, and must not overlap.
pub(super) unsafe fn copy(from: Rectangle, to: Rectangle, [rows, width]: [usize; 2], size: usize) {
    let row: Axis = Axis { len: width, from: from.along, to: to.along };
    let column: Axis = Axis { len: rows, from: from.down, to: to.down };
    let continues = |rectangle: Rectangle| rectangle.down == width as isize * rectangle.along;
    let axes: &[Axis] = match width {
        1 => &[column],
        _ if rows == 1 || (continues(from) && continues(to)) => {
            &[Axis { len: rows * width, ..row }]
        }
        _ => &[row, column],
    };
    // SAFETY: each list of axes visits the elements of the two rectangles.
    unsafe { strided::copy(from.first, to.first, axes, size) }
}

/// Copies a result to its array, as [`copy`] does.
///
/// # Safety
/// Both rectangles must have this `shape` and elements of this `size`, and must not overlap.
pub(super) unsafe fn store(from: Rectangle, to: Rectangle, shape: [usize; 2], size: usize) {
    let bytes: usize = shape[0] * shape[1] * size;
    // On AMD's cores `memcpy` takes four times as long if the target starts a few bytes further into its page than the source.
    // A new host array and a device array lie like that, so long runs take our own loop.
    if bytes >= LONG_ROW && is_dense(from, shape, size) && is_dense(to, shape, size) {
        // SAFETY: neither rectangle has gaps, so each is one row of these bytes.
        unsafe { uncached::copy((from.first, 0), (to.first, 0), bytes, 1, WriteMode::Cached) }
    } else {
        // SAFETY: both functions have the same requirements.
        unsafe { copy(from, to, shape, size) }
    }
}

/// Writes the numbers of an index port, which are the addresses in `indices`, to `buffer`.
///
/// # Safety
/// The buffer must have room for this `shape`.
pub(super) unsafe fn count(indices: Rectangle, buffer: *mut i64, [rows, width]: [usize; 2]) {
    with_widest_simd(
        #[inline(always)]
        move || {
            for row in 0..rows {
                // A running sum vectorises, where a product of 64 bits does not.
                let mut next: i64 = indices.at(row, 0) as i64;
                for column in 0..width {
                    // SAFETY: the element lies inside the shape.
                    unsafe { buffer.add(row * width + column).write(next) };
                    next = next.wrapping_add(indices.along as i64);
                }
            }
        },
    );
}

/// One read of a stencil.
struct StencilRead<'a> {
    launch: &'a LaunchWords<'a>,
    read: &'a Read,
    steps: &'a [isize],
    outside: Option<*const u8>,
    size: usize,
}

impl StencilRead<'_> {
    /// The position in the box that is the read's steps from the chunk's `index`, and the box's
    /// length.
    fn position(&self, axis: usize, index: usize) -> (isize, isize) {
        let (LaunchWords { layout, .. }, port) = (self.launch, self.read.port);
        let position =
            self.launch.number(layout.start(port, axis)) + index as isize + self.steps[axis];
        (position, self.launch.number(layout.box_length(port, axis)))
    }

    /// The bytes to that position after the edge rule, or `None` where the constant stands in.
    fn offset(&self, axis: usize, index: usize) -> Option<isize> {
        let (position, box_len) = self.position(axis, index);
        let is_read = self.outside.is_none() || (0..box_len).contains(&position);
        is_read.then(|| {
            self.read.rule.resolve(position, box_len) * self.launch.stride(self.read.port, axis)
        })
    }

    /// # Safety
    /// The port must be readable, and `buffer` must have room for the block.
    unsafe fn load(&self, block: &ElementBlock<'_>, buffer: *mut u8) -> *const u8 {
        let &Self { launch, size, .. } = self;
        let [rows, width]: [usize; 2] = block.shape;
        let stride = launch.stride(self.read.port, 0);
        let constant = self.outside.unwrap_or(buffer);
        let (left, box_len) = self.position(0, block.corner[0]);
        let [start, end] =
            [-left, box_len - left].map(|column| column.clamp(0, width as isize) as usize);

        for row in 0..rows {
            let to = buffer.wrapping_add(row * width * size);
            let index = |axis: usize| block.corner[axis] + if axis == 1 { row } else { 0 };
            let offset: Option<isize> =
                (1..launch.variant.rank).map(|axis| self.offset(axis, index(axis))).sum();
            let first = launch.words[launch.layout.first(self.read.port)] as *const u8;
            // SAFETY: the box is readable, and the buffer has room for the row. Every position is
            // inside the box, by the edge rule or by lying between `start` and `end`.
            unsafe {
                let Some(row) = offset.map(|offset| first.wrapping_offset(offset)) else {
                    repeat(constant, to, width, size);
                    continue;
                };
                let from = row.wrapping_offset((left + start as isize) * stride);
                if end - start == block.len() && stride == size as isize {
                    return from;
                }
                if start < end {
                    let axis = Axis { len: end - start, from: stride, to: size as isize };
                    strided::copy(from, to.add(start * size), &[axis], size);
                }
                for column in (0..start).chain(end..width) {
                    let offset = self.offset(0, block.corner[0] + column);
                    let from = offset.map_or(constant, |offset| row.wrapping_offset(offset));
                    to.add(column * size).copy_from_nonoverlapping(from, size);
                }
            }
        }
        buffer
    }
}

/// Writes `len` copies of one element.
///
/// # Safety
/// The element must be readable, and the copies writable and apart from it.
unsafe fn repeat(element: *const u8, to: *mut u8, len: usize, size: usize) {
    // SAFETY: the source's stride is 0, so only the one element is read, and `to` has room for `len`.
    unsafe { strided::copy(element, to, &[Axis { len, from: 0, to: size as isize }], size) }
}

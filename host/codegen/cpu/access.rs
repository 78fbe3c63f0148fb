//! Moves a block of elements between a chunk's arrays and the CPU's buffers.

use crate::chunking::Lengths;
use crate::codegen::parameters::{self, FoldWord, ParameterLayout};
use crate::codegen::variant::{KernelVariant, PortVariant, Spacing};
use crate::job::{FoldId, Read};
use ndstream_kernels::__private::with_widest_simd;
use ndstream_kernels::builtin::movement::Axis;
use ndstream_kernels::builtin::pieces::folds::FoldBlock;
use ndstream_kernels::builtin::product_sums::Rectangle;
use ndstream_kernels::builtin::strided;

/// A launch's words, with the means to read them.
pub(super) struct LaunchWords<'a> {
    pub words: &'a [u64],
    pub layout: &'a ParameterLayout,
    pub variant: &'a KernelVariant,
}

/// A rectangle in a chunk's first two axes. Its buffers hold it row by row.
pub(super) struct ElementBlock {
    corner: Lengths,
    width: usize,
    rows: usize,
}

impl ElementBlock {
    pub fn len(&self) -> usize {
        self.width * self.rows
    }

    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.width]
    }
}

/// The bytes that follow a block in one array, and are most likely the next block's.
///
/// Only a block's first and last operations touch the arrays. If the memory worked only then, the
/// memory's time would add to the arithmetic's time. So each operation prefetches a share of these
/// bytes.
pub(super) struct Prefetch {
    first: *const i8,
    /// The number of cache lines in all, and in each share.
    lines: usize,
    each: usize,
}

impl Prefetch {
    const LINE: usize = 64;

    pub fn fetch(&self, share: usize) {
        for line in share * self.each..self.lines.min((share + 1) * self.each) {
            let address = self.first.wrapping_add(line * Self::LINE);
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a prefetch never faults.
            unsafe {
                std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address)
            };
            // Other targets do not prefetch, and would warn of an unused variable.
            let _ = address;
        }
    }
}

impl LaunchWords<'_> {
    /// The prefetches for the block after `block`, each cut into `shares`.
    pub fn prefetches(
        &self,
        block: &ElementBlock,
        shares: usize,
    ) -> impl Iterator<Item = Prefetch> {
        self.variant.ports.iter().enumerate().filter_map(move |(port, variant)| {
            let PortVariant::Elements(Spacing::Vectors(size) | Spacing::Ragged(size)) = *variant
            else {
                return None;
            };
            let bytes = block.len() * size;
            Some(Prefetch {
                first: self.contiguous(block, port, size)?.wrapping_add(bytes).cast(),
                lines: bytes / Prefetch::LINE,
                each: (bytes / Prefetch::LINE).div_ceil(shares.max(1)),
            })
        })
    }

    fn number(&self, word: usize) -> isize {
        self.words[word] as isize
    }

    fn length(&self, axis: usize) -> usize {
        if axis < self.variant.rank { self.words[self.layout.length(axis)] as usize } else { 1 }
    }

    fn stride(&self, port: usize, axis: usize) -> isize {
        if axis < self.variant.rank { self.number(self.layout.stride(port, axis)) } else { 0 }
    }

    /// Cuts the chunk into blocks that are up to `width` wide, and have up to `len` elements.
    #[inline(always)]
    pub fn for_each_block(&self, width: usize, len: usize, mut act: impl FnMut(&ElementBlock)) {
        let (columns, rows) = (self.length(0), self.length(1));
        let width = width.min(columns);
        let (height, mut block) =
            (len / width, ElementBlock { corner: Lengths::default(), width, rows });
        for mut plane in 0..self.words[parameters::PLANES] as usize {
            for (axis, index) in block.corner.iter_mut().enumerate().take(self.variant.rank).skip(2)
            {
                (*index, plane) = (plane % self.length(axis), plane / self.length(axis));
            }
            for row in (0..rows).step_by(height) {
                for column in (0..columns).step_by(width) {
                    (block.corner[0], block.corner[1]) = (column, row);
                    (block.width, block.rows) =
                        (width.min(columns - column), height.min(rows - row));
                    act(&block);
                }
            }
        }
    }

    /// The address of a block's first element, in a port that is not a window.
    fn first(&self, block: &ElementBlock, port: usize) -> isize {
        let offsets = (0..self.variant.rank)
            .map(|axis| block.corner[axis] as isize * self.stride(port, axis));
        offsets.fold(self.number(self.layout.first(port)), isize::wrapping_add)
    }

    /// Where a block lies in a port that is not a window.
    pub fn rectangle<T>(&self, block: &ElementBlock, port: usize) -> Rectangle<T> {
        let first: *mut T = self.first(block, port) as *mut T;
        Rectangle { first, along: self.stride(port, 0), down: self.stride(port, 1) }
    }

    /// The axes of the copy of a block from a port to a buffer.
    fn axes(&self, block: &ElementBlock, port: usize, size: usize) -> [Axis; 2] {
        let copy = |len: usize, axis: usize, to: usize| Axis {
            len,
            from: self.stride(port, axis),
            to: to as isize,
        };
        [copy(block.width, 0, size), copy(block.rows, 1, size * block.width)]
    }

    /// The block's address in a port that is not a window, if it lies there as it would in a buffer.
    pub fn contiguous(&self, block: &ElementBlock, port: usize, size: usize) -> Option<*mut u8> {
        let is_so =
            self.axes(block, port, size).iter().all(|axis| axis.len == 1 || axis.from == axis.to);
        is_so.then(|| self.first(block, port) as *mut u8)
    }

    /// Returns where a read's values are: in `buffer`, or `in_place` if that is allowed and possible.
    ///
    /// # Safety
    /// The port must be readable, and `buffer` must have room for the block. If the edge rule is a
    /// constant, `outside` must point to the constant.
    #[allow(clippy::too_many_arguments)]
    pub unsafe fn load(
        &self,
        block: &ElementBlock,
        read: &Read,
        steps: &[isize],
        outside: Option<*const u8>,
        size: usize,
        buffer: *mut u8,
        in_place: bool,
    ) -> *const u8 {
        let port = read.port;
        // SAFETY: the block lies inside the chunk, whose port is readable, and `buffer` has room
        // for it.
        unsafe {
            if self.variant.ports[port].is_window() {
                return StencilRead { launch: self, read, steps, outside, size }
                    .load(block, buffer);
            }
            if let Some(first) = self.contiguous(block, port, size).filter(|_| in_place) {
                return first;
            }
            strided::copy(
                self.first(block, port) as *const u8,
                buffer,
                &self.axes(block, port, size),
                size,
            );
        }
        buffer
    }

    /// # Safety
    /// `values` must hold the block, and the port be writable.
    pub unsafe fn store(&self, block: &ElementBlock, port: usize, values: *const u8, size: usize) {
        let first = self.first(block, port) as *mut u8;
        // A result may have been computed in its place.
        if first.cast_const() != values {
            let axes = self.axes(block, port, size).map(|Axis { len, from, to }| Axis {
                len,
                from: to,
                to: from,
            });
            // SAFETY: the block lies inside the writable port, and `values` is another buffer that
            // holds it.
            unsafe { strided::copy(values, first, &axes, size) };
        }
    }

    /// Takes a block of `values` into their lanes' states in `port`. For a scan, `before` gets the
    /// state before each.
    ///
    /// # Safety
    /// The port, `values` and `before` must have the fold's types, and the port must be writable.
    pub unsafe fn fold(
        &self,
        block: &ElementBlock,
        port: usize,
        fold: FoldId,
        values: *const u8,
        before: *mut u8,
    ) {
        let (states, strides) =
            (self.first(block, port) as *mut u8, [0, 1].map(|axis| self.stride(port, axis)));
        // SAFETY: the port has a state for each lane of the block, and the buffers have the fold's
        // types.
        unsafe {
            (fold.on_cpu)(&FoldBlock {
                width: block.width,
                rows: block.rows,
                values,
                states,
                strides,
                before,
            })
        }
    }

    /// Has `add` take each element of the block, by its number, into the bin that its label names.
    ///
    /// # Safety
    /// `labels` must hold the block's `i64`s, and the port have writable bins of `T`.
    #[inline(always)]
    pub unsafe fn scatter<T>(
        &self,
        block: &ElementBlock,
        port: usize,
        labels: *const u8,
        add: impl Fn(usize, &mut T),
    ) {
        let [first, len] = [FoldWord::FirstLabel, FoldWord::Labels]
            .map(|word| self.words[self.layout.fold_word(word)]);
        let [along, down, next] = [0, 1, self.variant.rank - 2].map(|axis| self.stride(port, axis));
        let (corner, width) = (self.first(block, port), block.width);
        // SAFETY: `labels` holds an `i64` for each element of the block.
        let labels = unsafe { std::slice::from_raw_parts(labels.cast::<u64>(), block.len()) };
        with_widest_simd(
            #[inline(always)]
            || {
                for (row, labels) in labels.chunks(width).enumerate() {
                    let bins = |label: u64| {
                        let bin = label.wrapping_sub(first);
                        (bin < len).then(|| corner + row as isize * down + bin as isize * next)
                    };
                    // A row of sums by label goes to one row of bins, which is a loop that vectorises.
                    let is_one_row = along == size_of::<T>() as isize
                        && labels
                            .iter()
                            .fold(true, |is_same, &label| is_same & (label == labels[0]));
                    if is_one_row {
                        let Some(bins) = bins(labels[0]) else { continue };
                        // SAFETY: the label is one of the port's, and the row's bins lie next to each other.
                        let bins = unsafe { std::slice::from_raw_parts_mut(bins as *mut T, width) };
                        (row * width..).zip(bins).for_each(|(k, bin)| add(k, bin));
                        continue;
                    }
                    let mut offset = 0;
                    for (k, &label) in (row * width..).zip(labels) {
                        if let Some(bins) = bins(label) {
                            // SAFETY: the label is one of the port's, and `offset` is that of this
                            // element's lane.
                            add(k, unsafe { &mut *((bins + offset) as *mut T) });
                        }
                        offset += along;
                    }
                }
            },
        );
    }

    /// Writes an index's values to `buffer`, and returns the buffer's address.
    ///
    /// # Safety
    /// The buffer must hold the block.
    pub unsafe fn count(&self, block: &ElementBlock, port: usize, buffer: *mut i64) -> *const u8 {
        // SAFETY: the buffer has room for the block, and nothing else refers to it meanwhile.
        let values = unsafe { std::slice::from_raw_parts_mut(buffer, block.len()) };
        let (first, along, down) =
            (self.first(block, port), self.stride(port, 0), self.stride(port, 1));
        with_widest_simd(
            #[inline(always)]
            || {
                for (row, values) in (0..).zip(values.chunks_mut(block.width)) {
                    // A running sum vectorises, where a product of 64 bits does not.
                    let mut next = (first + row * down) as i64;
                    for value in values {
                        (*value, next) = (next, next.wrapping_add(along as i64));
                    }
                }
            },
        );
        buffer.cast()
    }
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
    unsafe fn load(&self, block: &ElementBlock, buffer: *mut u8) -> *const u8 {
        let &Self { launch, size, .. } = self;
        let stride = launch.stride(self.read.port, 0);
        let constant = self.outside.unwrap_or(buffer);
        let (left, box_len) = self.position(0, block.corner[0]);
        let [start, end] =
            [-left, box_len - left].map(|column| column.clamp(0, block.width as isize) as usize);

        for row in 0..block.rows {
            let to = buffer.wrapping_add(row * block.width * size);
            let index = |axis: usize| block.corner[axis] + if axis == 1 { row } else { 0 };
            let offset: Option<isize> =
                (1..launch.variant.rank).map(|axis| self.offset(axis, index(axis))).sum();
            let first = launch.words[launch.layout.first(self.read.port)] as *const u8;
            // SAFETY: the box is readable, and the buffer has room for the row. Every position is
            // inside the box, by the edge rule or by lying between `start` and `end`.
            unsafe {
                let Some(row) = offset.map(|offset| first.wrapping_offset(offset)) else {
                    repeat(constant, to, block.width, size);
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
                for column in (0..start).chain(end..block.width) {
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
pub(super) unsafe fn repeat(element: *const u8, to: *mut u8, len: usize, size: usize) {
    // SAFETY: the source's stride is 0, so only the one element is read, and `to` has room for `len`.
    unsafe { strided::copy(element, to, &[Axis { len, from: 0, to: size as isize }], size) }
}

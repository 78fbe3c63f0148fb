//! Brings a factor's panels to shared memory. They wait in registers while the panel before is multiplied.

use super::panel::{Panel, Position};
use crate::registers::whole_32;
use crate::tiled::product::Matrix;
use crate::tiled::{Passable, Quad, THREADS};
use bytemuck::Zeroable;
use core::mem::size_of;
use cuda_std::thread::thread_idx_x;

/// A panel has this many bytes of each line.
pub(super) const LINE_BYTES: usize = 128;
const VECTOR_BYTES: usize = 16;
/// A thread has this many vectors of the widest panel.
const MOST_VECTORS: usize = 8;

/// Neighbours in memory, as the words that one instruction loads.
#[derive(Clone, Copy)]
pub(super) struct Vector(pub [u32; 4]);

/// A type of which a [`Vector`] holds several. Its elements are reached by shifts, since with pointers the
/// compiler would keep each in a register of its own.
pub(super) trait Element: Passable + Zeroable {
    fn get(vector: &Vector, number: usize) -> Self;
    fn put(self, vector: &mut Vector, number: usize);
}

impl Element for u16 {
    #[inline(always)]
    fn get(Vector(words): &Vector, number: usize) -> Self {
        (words[number / 2 % 4] >> (number % 2 * 16)) as u16
    }

    #[inline(always)]
    fn put(self, Vector(words): &mut Vector, number: usize) {
        let (word, shift): (&mut u32, usize) = (&mut words[number / 2 % 4], number % 2 * 16);
        *word = *word & !(0xffff << shift) | u32::from(self) << shift;
    }
}

impl Element for f32 {
    #[inline(always)]
    fn get(Vector(words): &Vector, number: usize) -> Self {
        Self::from_bits(words[number % 4])
    }

    #[inline(always)]
    fn put(self, Vector(words): &mut Vector, number: usize) {
        words[number % 4] = self.to_bits();
    }
}

impl Element for f64 {
    #[inline(always)]
    fn get(Vector(words): &Vector, number: usize) -> Self {
        Self::from_bits(
            u64::from(words[2 * number % 4]) | u64::from(words[(2 * number + 1) % 4]) << 32,
        )
    }

    #[inline(always)]
    fn put(self, Vector(words): &mut Vector, number: usize) {
        words[2 * number % 4] = self.to_bits() as u32;
        words[(2 * number + 1) % 4] = (self.to_bits() >> 32) as u32;
    }
}

/// Loads one thread's share of each panel of a factor. Neighbouring threads take neighbouring vectors.
///
/// The share is handed on vector by vector, and each is replaced at once by the same vector of the next panel.
pub(super) struct Loader<T> {
    /// The thread's first element in the panel that is being fetched.
    first: *const T,
    strides: [isize; 2],
    /// The number of a panel's lines, and how many of those lie inside the factor.
    lines: u32,
    lines_inside: u32,
    is_inner: bool,
    /// Whether a vector can be loaded at once. If not, it is gathered from its elements.
    has_vectors: bool,
    /// The lines and the steps that exist from the thread's first element on, in the panel that is being fetched.
    room: Position,
    fetched: [Vector; MOST_VECTORS],
    /// This is the `room` of the previous panel, whose vectors are being stored in shared memory.
    room_before: Position,
}

impl<T: Element> Loader<T> {
    const IN_VECTOR: usize = VECTOR_BYTES / size_of::<T>();
    /// The steps in a panel.
    pub const DEPTH: u32 = (LINE_BYTES / size_of::<T>()) as u32;

    #[inline(always)]
    pub fn new(
        factor: Matrix<T>,
        [lines, lines_left]: [u64; 2],
        is_inner: bool,
        has_vectors: bool,
    ) -> Self {
        let mut loader: Self = Self {
            first: factor.first,
            strides: factor.strides,
            lines: lines as u32,
            lines_inside: lines_left.min(lines) as u32,
            is_inner,
            has_vectors,
            room: [0; 2],
            fetched: [Vector([0; 4]); MOST_VECTORS],
            room_before: [0; 2],
        };
        loader.first = loader.further(loader.first, loader.position());
        loader
    }

    /// The number of a thread's vectors in a panel of these `lines`.
    pub const fn vectors(lines: usize) -> usize {
        lines * LINE_BYTES / VECTOR_BYTES / THREADS
    }

    /// The panel that starts at this byte of shared memory.
    #[inline(always)]
    pub fn panel(&self, start: u32) -> Panel {
        let (lengths, element_bytes) = ([self.lines, Self::DEPTH], size_of::<T>() as u32);
        Panel { start, plane_start: 0, lengths, element_bytes, is_inner: self.is_inner }
    }

    /// The position of an element of the panel's vector with this number.
    #[inline(always)]
    fn place(&self, vector: u32, element: usize) -> Position {
        let row_len: u32 = if self.is_inner { Self::DEPTH } else { self.lines };
        let number: u32 = vector * Self::IN_VECTOR as u32 + element as u32;
        let (row, column): (u32, u32) =
            (number >> row_len.trailing_zeros(), number & (row_len - 1));
        if self.is_inner {
            [row, column]
        } else {
            [column, row]
        }
    }

    /// The position of the thread's first element.
    #[inline(always)]
    pub fn position(&self) -> Position {
        self.place(thread_idx_x(), 0)
    }

    /// The distance from there to an element of the thread's vector with this number.
    #[inline(always)]
    pub fn distance(&self, vector: usize, element: usize) -> Position {
        self.place((vector * THREADS) as u32, element)
    }

    #[inline(always)]
    fn further(&self, from: *const T, [lines, steps]: Position) -> *const T {
        from.wrapping_offset(lines as isize * self.strides[0] + steps as isize * self.strides[1])
    }

    /// Whether an element of the thread's `vector` lies within this `room`.
    #[inline(always)]
    fn exists(&self, vector: usize, element: usize, room: Position) -> bool {
        let (distance, axis): (Position, usize) =
            (self.distance(vector, element), usize::from(!self.is_inner));
        (distance[axis] < room[axis]) & (element == 0 || distance[1 - axis] < room[1 - axis])
    }

    /// Fetches those elements of the thread's `vector` that lie inside the factor.
    /// The others keep their values, which at first are zero.
    ///
    /// # Safety
    /// The factor must be readable, have the steps that `advance` was told of, and have vectors if the loader was told so.
    #[inline(always)]
    pub unsafe fn fetch(&mut self, vector: usize) {
        let first: *const T = self.further(self.first, self.distance(vector, 0));
        if !self.has_vectors {
            unrolled!(element < Self::IN_VECTOR, {
                if self.exists(vector, element, self.room) {
                    // SAFETY: the element lies inside the factor.
                    unsafe { *self.further(first, self.distance(0, element)) }
                        .put(&mut self.fetched[vector % MOST_VECTORS], element);
                }
            });
        } else if self.exists(vector, 0, self.room) {
            // SAFETY: the first element exists, and so then does its whole, aligned vector.
            self.fetched[vector % MOST_VECTORS] =
                Vector(unsafe { *first.cast::<Quad<u32>>() }.parts());
        }
    }

    /// Moves on by `passed` steps, to a panel that has these `steps`.
    #[inline(always)]
    pub fn advance(&mut self, passed: u32, steps: u32) {
        let [line, step]: Position = self.position();
        let room: Position = [self.lines_inside.saturating_sub(line), steps.saturating_sub(step)];
        // With both 0 if either is, one comparison tests a vector. The compiler cannot see through `whole_32`,
        // and so does not turn that comparison into branches.
        let or_none = |length: u32| whole_32(if room[0].min(room[1]) > 0 { length } else { 0 });
        (self.room_before, self.room) = (self.room, [or_none(room[0]), or_none(room[1])]);
        self.first = self.further(self.first, [0, passed]);
    }

    /// The thread's `vector`, as it was last fetched.
    #[inline(always)]
    pub fn fetched(&self, vector: usize) -> Vector {
        self.fetched[vector % MOST_VECTORS]
    }

    /// That vector, after each element that exists has passed through the formula with this `number`. `in_factor` turns
    /// a position in the panel into one in the factor.
    ///
    /// The formula may load from other arrays, such as the means of the lines. So it has no branch around it, and also
    /// runs for elements that do not exist. The driver can then share those loads among the vectors and the panels.
    #[inline(always)]
    pub fn with_formula(
        &self,
        vector: usize,
        number: usize,
        in_factor: impl Fn(Position) -> [u64; 2],
    ) -> Vector {
        let (mut result, [line, step]): (Vector, Position) = (Vector([0; 4]), self.position());
        unrolled!(element < Self::IN_VECTOR, {
            let [lines, steps]: Position = self.distance(vector, element);
            let position: [u64; 2] =
                in_factor([(line + lines).min(self.lines_inside - 1), step + steps]);
            let value: T = T::get(&self.fetched(vector), element).through_formula(number, position);
            let exists: bool =
                self.exists(vector, if self.has_vectors { 0 } else { element }, self.room_before);
            (if exists { value } else { T::zeroed() }).put(&mut result, element);
        });
        result
    }
}

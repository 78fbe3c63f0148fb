//! Brings a factor's panels to shared memory. They wait in registers while the panel before is multiplied.

use super::panel::{Panel, Position};
use crate::registers::whole_64;
use crate::tiled::product::Matrix;
use crate::tiled::{Passable, Quad, THREADS};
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
pub(super) trait Element: Passable {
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
pub(super) struct Loader<T> {
    /// The thread's first element in the next panel.
    next: *const T,
    strides: [isize; 2],
    /// The number of a panel's lines, and how many of those lie inside the factor.
    lines: u32,
    lines_inside: u32,
    is_inner: bool,
    /// Whether a vector can be loaded at once. If not, it is gathered from its elements.
    has_vectors: bool,
    fetched: [Vector; MOST_VECTORS],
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
            next: factor.first,
            strides: factor.strides,
            lines: lines as u32,
            lines_inside: lines_left.min(lines) as u32,
            is_inner,
            has_vectors,
            fetched: [Vector([0; 4]); MOST_VECTORS],
        };
        loader.next = loader.further(loader.position());
        loader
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
    fn distance(&self, vector: usize, element: usize) -> Position {
        self.place((vector * THREADS) as u32, element)
    }

    #[inline(always)]
    fn has(&self, vector: usize) -> bool {
        vector * THREADS * VECTOR_BYTES < self.lines as usize * LINE_BYTES
    }

    #[inline(always)]
    fn further(&self, [lines, steps]: Position) -> *const T {
        self.next
            .wrapping_offset(lines as isize * self.strides[0] + steps as isize * self.strides[1])
    }

    /// Whether the element at this distance lies inside a factor that has these `steps` left.
    #[inline(always)]
    fn exists(&self, distance: Position, steps: u32) -> bool {
        let [line, step]: Position = self.position();
        (line + distance[0] < self.lines_inside) & (step + distance[1] < steps)
    }

    /// Fetches the thread's share of the next panel. What lies outside the factor is zero.
    ///
    /// # Safety
    /// The factor must be readable, have these `steps` left, and have vectors if the loader was told so.
    #[inline(always)]
    pub unsafe fn fetch(&mut self, steps: u32) {
        self.fetched = [Vector([0; 4]); MOST_VECTORS];
        if self.has_vectors {
            // A thread's vectors lie one below the other, so those that exist come first.
            let (axis, position): (usize, Position) =
                (usize::from(!self.is_inner), self.position());
            let (lengths, apart): ([u32; 2], u32) =
                ([self.lines_inside, steps], self.distance(1, 0)[axis]);
            let rows: u32 = if position[1 - axis] < lengths[1 - axis] {
                lengths[axis].saturating_sub(position[axis])
            } else {
                0
            };
            let stride: u64 =
                (apart as isize * self.strides[axis] * size_of::<T>() as isize) as u64;
            // The compiler cannot see through `whole_64`. It would otherwise keep each vector's address in registers.
            let mut address: u64 = (self.next as u64).wrapping_sub(stride);
            unrolled!(vector < MOST_VECTORS, {
                address = whole_64(address.wrapping_add(stride));
                if self.has(vector) && vector as u32 * apart < rows {
                    // SAFETY: the first element exists, and so then does its whole, aligned vector.
                    self.fetched[vector] =
                        Vector(unsafe { *(address as *const Quad<u32>) }.parts());
                }
            });
        } else {
            // SAFETY: this function's conditions are those of `gather`.
            unrolled!(vector < MOST_VECTORS, unsafe { self.gather(vector, steps) });
        }
        self.next = self.further([0, Self::DEPTH]);
    }

    /// # Safety
    /// The factor must be readable, and have these `steps` left.
    #[inline(always)]
    unsafe fn gather(&mut self, vector: usize, steps: u32) {
        unrolled!(element < Self::IN_VECTOR, {
            let distance: Position = self.distance(vector, element);
            if self.has(vector) && self.exists(distance, steps) {
                // SAFETY: the element lies inside the factor.
                unsafe { *self.further(distance) }.put(&mut self.fetched[vector], element);
            }
        });
    }

    /// Passes each fetched element that exists through the formula with this `number`. The panel starts at the
    /// factor's line and step `corner`, from which on the factor has these `steps`.
    #[inline(always)]
    pub fn apply_formula(&mut self, number: usize, corner: [u64; 2], steps: u32) {
        unrolled!(vector < MOST_VECTORS, self.apply_to_vector(vector, number, corner, steps));
    }

    #[inline(always)]
    fn apply_to_vector(&mut self, vector: usize, number: usize, corner: [u64; 2], steps: u32) {
        let [line, step]: Position = self.position();
        unrolled!(element < Self::IN_VECTOR, {
            let distance: Position = self.distance(vector, element);
            if self.has(vector) && self.exists(distance, steps) {
                let position: [u64; 2] = [
                    corner[0] + u64::from(line) + u64::from(distance[0]),
                    corner[1] + u64::from(step) + u64::from(distance[1]),
                ];
                let vector: &mut Vector = &mut self.fetched[vector];
                T::get(vector, element).through_formula(number, position).put(vector, element);
            }
        });
    }

    /// Calls `visit` with each fetched vector, and its distance from the thread's first element.
    #[inline(always)]
    pub fn for_each_vector(&self, mut visit: impl FnMut(Vector, Position)) {
        unrolled!(vector < MOST_VECTORS, {
            if self.has(vector) {
                visit(self.fetched[vector], self.distance(vector, 0));
            }
        });
    }

    /// Copies the fetched vectors to `panel`.
    ///
    /// # Safety
    /// The panel must be this loader's, and lie in shared memory that no thread is reading.
    #[inline(always)]
    pub unsafe fn store(&self, panel: Panel) {
        self.for_each_vector(
            #[inline(always)]
            |Vector([a, b, c, d]): Vector, distance: Position| {
                // SAFETY: the vector lies in the panel, and no other thread has the same one.
                unsafe { *panel.at(self.position(), distance) = Quad(a, b, c, d) }
            },
        );
    }
}

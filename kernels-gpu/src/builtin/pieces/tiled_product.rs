//! A GPU's matrix product. It is a piece so that the driver compiles only the shapes that are used.
//!
//! A block computes one tile of the result. It walks along the inner axis, and copies a thin panel
//! of each factor into shared memory, from which every thread multiplies its own small square.

use super::team::{shared, this_block, THREADS};
use crate::builtin::real::Real;
use cuda_std::thread::{block_idx_x, block_idx_y, thread_idx_x};

/// A panel's steps along the inner axis.
const DEPTH: usize = 16;
/// It keeps the threads that fill a panel out of each other's memory banks.
const PADDING: usize = 4;

/// Repeats `$body` for each `$k` below `$count`, so that arrays stay in registers.
macro_rules! unrolled {
    ($k:ident < $count:expr, $body:expr) => {
        unrolled!(@each $k, $count, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    (@each $k:ident, $count:expr, $body:expr, $($number:literal)*) => {{$({
        let $k: usize = $number;
        if $k < $count {
            $body;
        }
    })*}};
}

/// Four numbers that one or two instructions move.
#[derive(Clone, Copy)]
#[cfg_attr(target_os = "cuda", repr(simd))]
struct Quad<T>(T, T, T, T);

impl<T: Copy> Quad<T> {
    #[inline(always)]
    fn parts(self) -> [T; 4] {
        [self.0, self.1, self.2, self.3]
    }
}

/// How a factor lies in memory. A *line* is a row of the left factor, or a column of the right.
const ANY: u8 = 0;
/// Each line is made of aligned fours.
const IN_LINES: u8 = 1;
/// Each step of the inner axis is, across the lines.
const ACROSS: u8 = 2;

/// One thread's share of filling the panels of a factor: `SHARE` elements of each.
struct Feed<T, const SHARE: usize, const LIE: u8> {
    next: *const T,
    /// The elements in a step from line to line, and along one.
    strides: [isize; 2],
    /// Its first element's line and depth in the panel, and with `ANY` how those change to its next.
    place: [u32; 2],
    change: [u32; 2],
    /// The tile's lines that exist.
    lines: u32,
    held: [T; SHARE],
}

impl<T: Real, const SHARE: usize, const LIE: u8> Feed<T, SHARE, LIE> {
    const LINES: usize = SHARE * THREADS / DEPTH;
    const PITCH: usize = Self::LINES + PADDING;
    /// The elements in one load.
    const AT_ONCE: usize = if LIE == ANY { 1 } else { 4 };

    /// Neighbouring threads take elements that are neighbours in memory.
    #[inline(always)]
    fn new(first: *const T, [across, along]: [isize; 2], lines: u64) -> Self {
        let (thread, width, depth) = (thread_idx_x(), Self::LINES as u32, DEPTH as u32);
        let (place, change, strides) = match LIE {
            IN_LINES => ([thread / 2, thread % 2 * 4], [0, 0], [across, 1]),
            ACROSS => ([thread * 4 % width, thread * 4 / width], [0, 0], [1, along]),
            _ if along.unsigned_abs() < across.unsigned_abs() => {
                ([thread / depth, thread % depth], [THREADS as u32 / depth, 0], [across, along])
            }
            _ => ([thread % width, thread / width], [0, THREADS as u32 / width], [across, along]),
        };
        let next =
            first.wrapping_offset(place[0] as isize * strides[0] + place[1] as isize * strides[1]);
        Self {
            next,
            strides,
            place,
            change,
            lines: lines.min(width.into()) as u32,
            held: [T::ZERO; SHARE],
        }
    }

    /// The lines and the depth from its first load to the one with this number.
    #[inline(always)]
    fn distance(&self, load: usize) -> [u32; 2] {
        let load = load as u32;
        match LIE {
            IN_LINES => [load / 2 * (THREADS as u32 / 2), load % 2 * 8],
            ACROSS => [0, load * (4 * THREADS / Self::LINES) as u32],
            _ => [load * self.change[0], load * self.change[1]],
        }
    }

    /// Fetches its share of the next panel, of which `left` steps exist. The rest is zero.
    #[inline(always)]
    unsafe fn fetch(&mut self, left: u32) {
        let mut held = [T::ZERO; SHARE];
        unrolled!(load < SHARE / Self::AT_ONCE, {
            let [line, depth] = self.distance(load);
            let at = self.next.wrapping_offset(
                line as isize * self.strides[0] + depth as isize * self.strides[1],
            );
            if (self.place[0] + line < self.lines) & (self.place[1] + depth < left) {
                // SAFETY: the caller gives a factor of so many lines and steps, which lies as it says.
                unsafe {
                    if LIE == ANY {
                        held[load] = *at;
                    } else {
                        *held.as_mut_ptr().add(4 * load).cast::<[T; 4]>() =
                            (*at.cast::<Quad<T>>()).parts();
                    }
                }
            }
        });
        self.held = held;
        self.next = self.next.wrapping_offset(DEPTH as isize * self.strides[1]);
    }

    #[inline(always)]
    unsafe fn put(&self, panel: *mut T) {
        let offset = |[line, depth]: [u32; 2]| (depth * Self::PITCH as u32 + line) as usize;
        unrolled!(load < SHARE / Self::AT_ONCE, {
            let own = |k: usize| self.held[(Self::AT_ONCE * load + k) % SHARE];
            // SAFETY: the caller gives a panel, and each place in it is one thread's.
            unsafe {
                let to = panel.add(offset(self.place)).add(offset(self.distance(load)));
                match LIE {
                    ACROSS => *to.cast() = Quad(own(0), own(1), own(2), own(3)),
                    _ => unrolled!(k < Self::AT_ONCE, *to.add(k * Self::PITCH) = own(k)),
                }
            }
        });
    }
}

/// Reads a thread's `N` lines at one depth. They come in fours, which are `apart` lines apart.
#[inline(always)]
unsafe fn lines_of<T: Real, const N: usize>(first: *const T, apart: usize) -> [T; N] {
    let mut lines = [T::ZERO; N];
    unrolled!(k < N / 4, {
        // SAFETY: the caller gives an aligned place in a panel.
        let quad = unsafe { *first.add(k * apart).cast::<Quad<T>>() };
        [lines[4 * k], lines[4 * k + 1], lines[4 * k + 2], lines[4 * k + 3]] = quad.parts();
    });
    lines
}

/// A matrix: its first element, and the elements in a step along each axis.
type Matrix<T> = (*mut T, [isize; 2]);

/// Each thread computes `ROWS` by `COLUMNS`, and fetches `LEFT` and `RIGHT` elements of each panel.
///
/// The grid's second axis shares out the inner axis, `span` steps to each part, which is under 2^32. Each part has a
/// result of its own, `part_stride` elements after the last. If `adds`, it adds to what is there.
///
/// # Safety
/// The matrices must have these lengths, and the launch shared memory for two panels of each factor.
#[inline(always)]
unsafe fn multiply<
    T: Real,
    const ROWS: usize,
    const COLUMNS: usize,
    const LEFT: usize,
    const RIGHT: usize,
    const LEFT_LIE: u8,
    const RIGHT_LIE: u8,
>(
    [left, right, result]: [Matrix<T>; 3],
    [rows, columns, inner, span]: [u64; 4],
    part_stride: isize,
    adds: bool,
) {
    let (height, width) = (Feed::<T, LEFT, LEFT_LIE>::LINES, Feed::<T, RIGHT, RIGHT_LIE>::LINES);
    let pitches = [Feed::<T, LEFT, LEFT_LIE>::PITCH, Feed::<T, RIGHT, RIGHT_LIE>::PITCH];
    let tiles_in_row = (((columns + width as u64 - 1) / width as u64) as u32).max(1);
    let top = u64::from(block_idx_x() / tiles_in_row) * height as u64;
    let side = u64::from(block_idx_x() % tiles_in_row) * width as u64;
    let start = u64::from(block_idx_y()) * span;
    let at = |(first, [down, along]): Matrix<T>, row: u64, column: u64| {
        first.wrapping_offset(row as isize * down + column as isize * along)
    };
    let mut a = Feed::<T, LEFT, LEFT_LIE>::new(at(left, top, start), left.1, rows - top);
    let mut b = Feed::<T, RIGHT, RIGHT_LIE>::new(
        at(right, start, side),
        [right.1[1], right.1[0]],
        columns - side,
    );

    // A warp covers 4 by 8 squares where it can, so that it reads few distinct lines.
    let (thread, across) = (thread_idx_x() as usize, width / COLUMNS);
    let (row, column) = match across {
        16 => (thread / 64 * 4 + thread / 8 % 4, thread / 32 % 2 * 8 + thread % 8),
        _ => (thread / across, thread % across),
    };
    let apart = [height / (ROWS / 4), width / (COLUMNS / 4)];
    let mut sums = [[T::ZERO; COLUMNS]; ROWS];
    let (mut steps, mut half) = (span.min(inner - start) as u32, 0);
    // SAFETY: the caller's promise. Threads fill one half of the memory while the slowest still
    // read the other, so one barrier for each panel is enough.
    unsafe {
        a.fetch(steps);
        b.fetch(steps);
        while steps > 0 {
            let panel_a = shared::<T>().add(half);
            let panel_b = panel_a.add(DEPTH * pitches[0]);
            a.put(panel_a);
            b.put(panel_b);
            this_block().sync();
            steps = steps.saturating_sub(DEPTH as u32);
            if steps > 0 {
                a.fetch(steps);
                b.fetch(steps);
            }
            unrolled!(depth < DEPTH, {
                let x = lines_of::<T, ROWS>(panel_a.add(depth * pitches[0] + 4 * row), apart[0]);
                let y =
                    lines_of::<T, COLUMNS>(panel_b.add(depth * pitches[1] + 4 * column), apart[1]);
                add_outer_product(&mut sums, x, y);
            });
            half ^= DEPTH * (pitches[0] + pitches[1]);
        }

        let result = (result.0.wrapping_offset(block_idx_y() as isize * part_stride), result.1);
        unrolled!(
            i < ROWS,
            unrolled!(j < COLUMNS / 4, {
                let row = top + (i / 4 * apart[0] + 4 * row + i % 4) as u64;
                let column = side + (j * apart[1] + 4 * column) as u64;
                if (row < rows) & (column < columns) {
                    let four = [
                        sums[i][4 * j],
                        sums[i][4 * j + 1],
                        sums[i][4 * j + 2],
                        sums[i][4 * j + 3],
                    ];
                    store(at(result, row, column), result.1[1], columns - column, four, adds);
                }
            })
        );
    }
}

#[inline(always)]
fn add_outer_product<T: Real, const ROWS: usize, const COLUMNS: usize>(
    sums: &mut [[T; COLUMNS]; ROWS],
    x: [T; ROWS],
    y: [T; COLUMNS],
) {
    unrolled!(i < ROWS, unrolled!(j < COLUMNS, sums[i][j] = x[i].mul_add(y[j], sums[i][j])));
}

/// # Safety
/// `room` elements from `to` on, `stride` apart, must be this thread's.
#[inline(always)]
unsafe fn store<T: Real>(to: *mut T, stride: isize, room: u64, four: [T; 4], adds: bool) {
    let is_aligned = to as usize % core::mem::size_of::<Quad<T>>() == 0;
    // SAFETY: the caller's promise.
    unsafe {
        if (stride == 1) & (room >= 4) & is_aligned & !adds {
            return *to.cast() = Quad(four[0], four[1], four[2], four[3]);
        }
        unrolled!(
            k < 4,
            if (k as u64) < room {
                let to = to.offset(k as isize * stride);
                *to = if adds { *to + four[k] } else { four[k] };
            }
        );
    }
}

macro_rules! products {
    ($($name:literal $type:ty, $shape:tt;)*) => {$(products!(@one $name $type, $shape);)*};
    (@one $name:literal $type:ty, [$($number:tt),*]) => {
        export!(
            $name,
            (
                a: u64, a_down: i64, a_along: i64, b: u64, b_down: i64, b_along: i64,
                c: u64, c_down: i64, c_along: i64,
                rows: u64, columns: u64, inner: u64, span: u64, part_stride: i64, adds: u64
            ),
            {
                let matrix = |first: u64, down: i64, along: i64| (first as *mut $type, [down as isize, along as isize]);
                let matrices = [matrix(a, a_down, a_along), matrix(b, b_down, b_along), matrix(c, c_down, c_along)];
                // SAFETY: the host passes a job's ports, and gives the launch the memory.
                unsafe {
                    multiply::<$type, $($number),*>(matrices, [rows, columns, inner, span], part_stride as isize, adds != 0)
                }
            }
        );
    };
}

// The name has the tile's rows and columns, and how each factor lies.
products! {
    "product_128x128_f32_any_any" f32, [8, 8, 8, 8, ANY, ANY];
    "product_128x128_f32_lines_lines" f32, [8, 8, 8, 8, IN_LINES, IN_LINES];
    "product_128x128_f32_lines_across" f32, [8, 8, 8, 8, IN_LINES, ACROSS];
    "product_128x128_f32_across_lines" f32, [8, 8, 8, 8, ACROSS, IN_LINES];
    "product_128x128_f32_across_across" f32, [8, 8, 8, 8, ACROSS, ACROSS];
    "product_256x16_f32_any_any" f32, [4, 4, 16, 1, ANY, ANY];
    "product_256x16_f32_lines_any" f32, [4, 4, 16, 1, IN_LINES, ANY];
    "product_256x16_f32_across_any" f32, [4, 4, 16, 1, ACROSS, ANY];
    "product_64x64_f64_any_any" f64, [4, 4, 4, 4, ANY, ANY];
}

//! A GPU's matrix product without tensor cores. It is a piece so that the driver compiles only the shapes that
//! are used.
//!
//! A block computes one tile of the result. It walks along the inner axis, and copies a thin panel
//! of each factor into shared memory, from which every thread multiplies its own small square.

use crate::builtin::product::Factor;
use crate::tiled::product::{Matrix, Tile};
use crate::tiled::{shared, this_block, Passable, Quad, THREADS};
use cuda_std::thread::thread_idx_x;

/// The length of a panel along the inner axis.
const DEPTH: usize = 16;
/// This padding keeps the threads that fill a panel out of each other's memory banks.
const PADDING: usize = 4;

// A factor's `LAYOUT` says along which axis it can be loaded in aligned vectors of four elements. A
// *line* is a row of the left factor, or a column of the right.

/// The factor has any strides, and is loaded element by element.
const STRIDED: u8 = 0;
/// The vectors run along the inner axis, so each lies within one line.
const INNER: u8 = 1;
/// The vectors run along the outer axis, so each spans four lines.
const OUTER: u8 = 2;

/// Loads one thread's share of each panel of a factor, which is `SHARE` elements.
struct PanelLoader<T, const SHARE: usize, const LAYOUT: u8> {
    /// The thread's first element in the next panel.
    next: *const T,
    /// The elements in a step from line to line, and along one.
    strides: [isize; 2],
    /// The line and the depth of the thread's first element in a panel.
    position: [u32; 2],
    /// For a `STRIDED` factor, how the position changes from one of its elements to the next.
    position_step: [u32; 2],
    /// How many of the tile's lines lie inside the factor.
    lines: u32,
    fetched: [T; SHARE],
}

impl<T: Factor + Passable, const SHARE: usize, const LAYOUT: u8> PanelLoader<T, SHARE, LAYOUT> {
    const LINES: usize = SHARE * THREADS / DEPTH;
    const PANEL_STRIDE: usize = Self::LINES + PADDING;
    /// The elements in one load.
    const LOAD_WIDTH: usize = if LAYOUT == STRIDED { 1 } else { 4 };

    /// Neighbouring threads take elements that are neighbours in memory.
    #[inline(always)]
    fn new(factor: Matrix<T>, lines: u64) -> Self {
        let [across, along]: [isize; 2] = factor.strides;
        let (thread, width, depth) = (thread_idx_x(), Self::LINES as u32, DEPTH as u32);
        let (position, position_step, strides) = match LAYOUT {
            INNER => ([thread / 2, thread % 2 * 4], [0, 0], [across, 1]),
            OUTER => ([thread * 4 % width, thread * 4 / width], [0, 0], [1, along]),
            _ if along.unsigned_abs() < across.unsigned_abs() => {
                ([thread / depth, thread % depth], [THREADS as u32 / depth, 0], [across, along])
            }
            _ => ([thread % width, thread / width], [0, THREADS as u32 / width], [across, along]),
        };
        let next = factor
            .first
            .wrapping_offset(position[0] as isize * strides[0] + position[1] as isize * strides[1]);
        Self {
            next,
            strides,
            position,
            position_step,
            lines: lines.min(width.into()) as u32,
            fetched: [T::ZERO; SHARE],
        }
    }

    /// The lines and the depth from the thread's first load to the one with this number.
    #[inline(always)]
    fn distance(&self, load: usize) -> [u32; 2] {
        let load = load as u32;
        match LAYOUT {
            INNER => [load / 2 * (THREADS as u32 / 2), load % 2 * 8],
            OUTER => [0, load * (4 * THREADS / Self::LINES) as u32],
            _ => [load * self.position_step[0], load * self.position_step[1]],
        }
    }

    /// Fetches the thread's share of the next panel, of which `left` steps exist. The rest is zero.
    ///
    /// # Safety
    /// The factor must be readable, have the `LAYOUT`, and have `left` more steps.
    #[inline(always)]
    unsafe fn fetch(&mut self, left: u32) {
        let mut fetched = [T::ZERO; SHARE];
        unrolled!(load < SHARE / Self::LOAD_WIDTH, {
            let [line, depth] = self.distance(load);
            let at = self.next.wrapping_offset(
                line as isize * self.strides[0] + depth as isize * self.strides[1],
            );
            if (self.position[0] + line < self.lines) & (self.position[1] + depth < left) {
                // SAFETY: the test above keeps `at` inside the factor, and unless that is `STRIDED`,
                // it is made of whole, aligned vectors.
                unsafe {
                    if LAYOUT == STRIDED {
                        fetched[load] = *at;
                    } else {
                        *fetched.as_mut_ptr().add(4 * load).cast::<[T; 4]>() =
                            (*at.cast::<Quad<T>>()).parts();
                    }
                }
            }
        });
        self.fetched = fetched;
        self.next = self.next.wrapping_offset(DEPTH as isize * self.strides[1]);
    }

    /// Passes each fetched element through the formula with this `number`. The panel starts at the factor's
    /// line and depth `corner`, and `left` of its steps exist.
    #[inline(always)]
    fn apply_formula(&mut self, number: usize, corner: [u64; 2], left: u32) {
        unrolled!(k < SHARE, {
            let ([line, depth], in_vector) =
                (self.distance(k / Self::LOAD_WIDTH), (k % Self::LOAD_WIDTH) as u32);
            let line: u32 = self.position[0] + line + if LAYOUT == OUTER { in_vector } else { 0 };
            let depth: u32 = self.position[1] + depth + if LAYOUT == INNER { in_vector } else { 0 };
            if (line < self.lines) & (depth < left) {
                let position: [u64; 2] =
                    [corner[0] + u64::from(line), corner[1] + u64::from(depth)];
                self.fetched[k] = self.fetched[k].through_formula(number, position);
            } else {
                self.fetched[k] = T::ZERO;
            }
        });
    }

    /// # Safety
    /// `panel` must be aligned shared memory for one panel, which no thread is reading.
    #[inline(always)]
    unsafe fn store_panel(&self, panel: *mut T) {
        let offset = |[line, depth]: [u32; 2]| (depth * Self::PANEL_STRIDE as u32 + line) as usize;
        unrolled!(load < SHARE / Self::LOAD_WIDTH, {
            let element = |k: usize| self.fetched[(Self::LOAD_WIDTH * load + k) % SHARE];
            // SAFETY: the offset lies inside the panel, and no other thread has the same one.
            unsafe {
                let to = panel.add(offset(self.position)).add(offset(self.distance(load)));
                match LAYOUT {
                    OUTER => *to.cast() = Quad(element(0), element(1), element(2), element(3)),
                    _ => unrolled!(
                        k < Self::LOAD_WIDTH,
                        *to.add(k * Self::PANEL_STRIDE) = element(k)
                    ),
                }
            }
        });
    }
}

/// Reads a thread's `N` lines at one depth. They come in fours, which are `apart` lines apart.
#[inline(always)]
unsafe fn lines_of<T: Factor, const N: usize>(first: *const T, apart: usize) -> [T; N] {
    let mut lines = [T::ZERO; N];
    unrolled!(k < N / 4, {
        // SAFETY: `first` is aligned, and the panel that it points into has these lines.
        let quad = unsafe { *first.add(k * apart).cast::<Quad<T>>() };
        [lines[4 * k], lines[4 * k + 1], lines[4 * k + 2], lines[4 * k + 3]] = quad.parts();
    });
    lines
}

/// The block computes its `tile`. Each thread computes `ROWS` by `COLUMNS`, and fetches `LEFT` and `RIGHT`
/// elements of each panel.
///
/// # Safety
/// The tile's matrices must be valid, and the launch have shared memory for two panels of each factor.
#[inline(always)]
unsafe fn multiply<
    T: Factor + Passable,
    const ROWS: usize,
    const COLUMNS: usize,
    const LEFT: usize,
    const RIGHT: usize,
    const LEFT_LAYOUT: u8,
    const RIGHT_LAYOUT: u8,
>(
    tile: Tile<T, T>,
) {
    let (height, width) =
        (PanelLoader::<T, LEFT, LEFT_LAYOUT>::LINES, PanelLoader::<T, RIGHT, RIGHT_LAYOUT>::LINES);
    let panel_strides = [
        PanelLoader::<T, LEFT, LEFT_LAYOUT>::PANEL_STRIDE,
        PanelLoader::<T, RIGHT, RIGHT_LAYOUT>::PANEL_STRIDE,
    ];
    let mut a = PanelLoader::<T, LEFT, LEFT_LAYOUT>::new(tile.factors[0], tile.lines_left(0));
    let mut b = PanelLoader::<T, RIGHT, RIGHT_LAYOUT>::new(tile.factors[1], tile.lines_left(1));

    // A warp covers 4 by 8 squares where it can, so that it reads few distinct lines.
    let (thread, across) = (thread_idx_x() as usize, width / COLUMNS);
    let (row, column) = match across {
        16 => (thread / 64 * 4 + thread / 8 % 4, thread / 32 % 2 * 8 + thread % 8),
        _ => (thread / across, thread % across),
    };
    let apart = [height / (ROWS / 4), width / (COLUMNS / 4)];
    let mut sums = [[T::ZERO; COLUMNS]; ROWS];
    let (mut steps, mut half) = (tile.steps, 0);
    // A factor that the kernel does not load has no steps to fetch.
    let to_fetch = |factor: usize, steps: u32| if tile.moves(factor) { steps } else { 0 };
    // SAFETY: every access to a matrix is tested against its lengths, and the shared memory holds two
    // panels of each factor. Threads fill one pair while the slowest still read the other, so one
    // barrier for each panel is enough.
    unsafe {
        a.fetch(to_fetch(0, steps));
        b.fetch(to_fetch(1, steps));
        while steps > 0 {
            if tile.has_formula(0) {
                a.apply_formula(0, tile.panel_corner(0, steps), steps);
            }
            if tile.has_formula(1) {
                b.apply_formula(1, tile.panel_corner(1, steps), steps);
            }
            let panel_a = shared::<T>().add(half);
            let panel_b = panel_a.add(DEPTH * panel_strides[0]);
            a.store_panel(panel_a);
            b.store_panel(panel_b);
            this_block().sync();
            steps = steps.saturating_sub(DEPTH as u32);
            if steps > 0 {
                a.fetch(to_fetch(0, steps));
                b.fetch(to_fetch(1, steps));
            }
            unrolled!(depth < DEPTH, {
                let x =
                    lines_of::<T, ROWS>(panel_a.add(depth * panel_strides[0] + 4 * row), apart[0]);
                let y = lines_of::<T, COLUMNS>(
                    panel_b.add(depth * panel_strides[1] + 4 * column),
                    apart[1],
                );
                add_outer_product(&mut sums, x, y);
            });
            half ^= DEPTH * (panel_strides[0] + panel_strides[1]);
        }

        let four = |i: usize, j: usize| {
            [sums[i][4 * j], sums[i][4 * j + 1], sums[i][4 * j + 2], sums[i][4 * j + 3]]
        };
        if !tile.folds() {
            return unrolled!(
                i < ROWS,
                unrolled!(j < COLUMNS / 4, {
                    let position: [usize; 2] =
                        [i / 4 * apart[0] + 4 * row + i % 4, j * apart[1] + 4 * column];
                    tile.store([position[0] as u32, position[1] as u32], 1, four(i, j), T::plus);
                })
            );
        }
        // The sums take the panels' place, in a round for each four rows that a thread has.
        let (pitch, mut top): (usize, usize) = (width + PADDING, 0);
        while (top as u64) < tile.lines_left(0).min(height as u64) {
            this_block().sync();
            unrolled!(
                i < ROWS,
                unrolled!(j < COLUMNS / 4, {
                    let [a, b, c, d]: [T; 4] = four(i, j);
                    if top == i / 4 * apart[0] {
                        *shared::<T>()
                            .add((4 * row + i % 4) * pitch + j * apart[1] + 4 * column)
                            .cast() = Quad(a, b, c, d);
                    }
                })
            );
            this_block().sync();
            tile.fold(top as u32, [apart[0], width], pitch);
            top += apart[0];
        }
        // The block's next tile must not overwrite sums that are still being read.
        this_block().sync();
    }
}

#[inline(always)]
fn add_outer_product<T: Factor, const ROWS: usize, const COLUMNS: usize>(
    sums: &mut [[T; COLUMNS]; ROWS],
    x: [T; ROWS],
    y: [T; COLUMNS],
) {
    unrolled!(i < ROWS, unrolled!(j < COLUMNS, sums[i][j] = sums[i][j].plus_product(x[i], y[j])));
}

macro_rules! products {
    ($($name:literal $type:ty, [$rows:tt, $columns:tt, $left:tt, $right:tt, $($layout:tt),*];)*) => {$(
        export_product!(
            $name,
            [$left * THREADS / DEPTH, $right * THREADS / DEPTH],
            multiply::<$type, $rows, $columns, $left, $right, $($layout),*>
        );
    )*};
}

// The name has the tile's rows and columns, and the layout of each factor.
products! {
    "tiled_product_128x128_f32_strided_strided" f32, [8, 8, 8, 8, STRIDED, STRIDED];
    "tiled_product_128x128_f32_inner_inner" f32, [8, 8, 8, 8, INNER, INNER];
    "tiled_product_128x128_f32_inner_outer" f32, [8, 8, 8, 8, INNER, OUTER];
    "tiled_product_128x128_f32_outer_inner" f32, [8, 8, 8, 8, OUTER, INNER];
    "tiled_product_128x128_f32_outer_outer" f32, [8, 8, 8, 8, OUTER, OUTER];
    "tiled_product_256x16_f32_strided_strided" f32, [4, 4, 16, 1, STRIDED, STRIDED];
    "tiled_product_256x16_f32_inner_strided" f32, [4, 4, 16, 1, INNER, STRIDED];
    "tiled_product_256x16_f32_outer_strided" f32, [4, 4, 16, 1, OUTER, STRIDED];
    "tiled_product_64x64_f32_strided_strided" f32, [4, 4, 4, 4, STRIDED, STRIDED];
    "tiled_product_64x64_f64_strided_strided" f64, [4, 4, 4, 4, STRIDED, STRIDED];
    "tiled_product_64x64_i64_strided_strided" i64, [4, 4, 4, 4, STRIDED, STRIDED];
}

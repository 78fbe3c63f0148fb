//! A GPU's Fourier transform of lanes that fit in shared memory.
//!
//! A block takes a *tile* of several lanes. The host joins a load, one stage for each factor of the
//! length, and a store. It passes the lengths as constants, so the driver works out most indices as it
//! compiles. The stages are Stockham's, which leave the results in their natural order.

use super::Complex;
use crate::builtin::fourier::{butterfly, times, PADDED_EVERY, TILE_BYTES};
use crate::builtin::real::Real;
use crate::tiled::{shared, this_block, Pair, Passable, THREADS};
use cuda_std::thread::thread_idx_x;

/// The numbers of the formulas that give the input, and that take the result.
const INPUT: usize = 0;
const RESULT: usize = 1;

/// Each thread has this many loads in flight, which hides the memory's latency.
const LOADS: usize = 8;

/// # Safety
/// `at` must be readable, and aligned to the size of a pair.
#[inline(always)]
unsafe fn read<T: Real>(at: *const Pair<T>) -> Complex<T> {
    // SAFETY: this function requires the pair to be readable and aligned.
    let Pair(re, im) = unsafe { *at };
    Complex::new(re, im)
}

/// The quotient and the remainder, without the code for a panic. The host passes no divisor of 0.
#[inline(always)]
fn divide(number: u32, divisor: u32) -> (u32, u32) {
    let quotient: u32 = number.checked_div(divisor).unwrap_or(0);
    (quotient, number - quotient * divisor)
}

/// The lanes of complex numbers that a block holds in shared memory.
#[derive(Clone, Copy)]
struct Tile {
    lanes: u32,
    len: u32,
    /// The distance between the starts of two lanes.
    pitch: u32,
}

impl Tile {
    #[inline(always)]
    fn new(lanes: u64, len: u64, pitch: u64) -> Self {
        Self { lanes: lanes as u32, len: len as u32, pitch: pitch as u32 }
    }

    /// The element at the position `first + steps * step` of a lane. Most steps span whole runs between
    /// two paddings, and the steps then add only a constant to the address of `first`.
    #[inline(always)]
    fn at<T>(self, lane: u32, first: u32, steps: usize, step: u32) -> *mut Pair<T> {
        let padded = |position: u32| position + position / PADDED_EVERY as u32;
        let (near, far): (u32, u32) = match step % PADDED_EVERY as u32 {
            0 => (first, steps as u32 * step),
            _ => (first + steps as u32 * step, 0),
        };
        shared::<Pair<T>>().wrapping_add((lane * self.pitch + padded(near) + padded(far)) as usize)
    }
}

/// The part of an array that a tile stands for.
#[derive(Clone, Copy)]
struct Part {
    first_lane: u64,
    /// How many of the tile's lanes the array has, and how many elements in each.
    lanes: u32,
    len: u32,
    /// Whether neighbouring lanes are neighbours in memory, so that neighbouring threads should take those.
    is_interleaved: bool,
}

impl Part {
    #[inline(always)]
    fn new(tile: Tile, number: u64, all_lanes: u64, len: u64, is_interleaved: u64) -> Self {
        let first_lane: u64 = number * u64::from(tile.lanes);
        let lanes: u32 = (all_lanes - first_lane).min(tile.lanes.into()) as u32;
        Self { first_lane, lanes, len: len as u32, is_interleaved: is_interleaved != 0 }
    }

    /// The lane and the position of the element with this number, in a tile whose lanes have `width`.
    #[inline(always)]
    fn place(self, tile: Tile, width: u32, number: u32) -> (u32, u32) {
        if self.is_interleaved {
            let (position, lane): (u32, u32) = divide(number, tile.lanes);
            (lane, position)
        } else {
            divide(number, width)
        }
    }
}

/// Fills the tile from the input's formula, with zeroes past the input's ends. `V` is `Complex<T>`, or
/// else `T`, of which two neighbours then make one element of the tile.
///
/// # Safety
/// The whole block must call it, and have shared memory for the tile.
#[inline(always)]
unsafe fn load<T: Real, V: Passable + bytemuck::Pod>(tile: Tile, input: Part) {
    let in_element: u32 = (core::mem::size_of::<Pair<T>>() / core::mem::size_of::<V>()) as u32;
    let (width, zero): (u32, V) = (tile.len * in_element, V::zeroed());
    let mut first: u32 = thread_idx_x();
    while first < tile.lanes * width {
        let number = |k: usize| first + (k * THREADS) as u32;
        let mut values: [V; LOADS] = [zero; LOADS];
        // Past an end, the last element is loaded and dropped. A branch would make each load wait for the last.
        unrolled!(k < LOADS, {
            let (lane, position): (u32, u32) = input.place(tile, width, number(k));
            let nearest: [u64; 2] = [
                input.first_lane + u64::from(lane.min(input.lanes - 1)),
                position.min(input.len - 1).into(),
            ];
            let value: V = zero.through_formula(INPUT, nearest);
            values[k] = if position < input.len { value } else { zero };
        });
        unrolled!(k < LOADS, {
            let (lane, position): (u32, u32) = input.place(tile, width, number(k));
            let to: *mut Pair<T> = tile.at(lane, position / in_element, 0, 0);
            if number(k) < tile.lanes * width {
                // SAFETY: the element lies in the tile, and no other thread has its number.
                unsafe {
                    match bytemuck::try_cast::<V, [T; 2]>(values[k]) {
                        Ok([re, im]) => *to = Pair(re, im),
                        Err(_) => *to.cast::<V>().add((position % 2) as usize) = values[k],
                    }
                }
            }
        });
        first += (LOADS * THREADS) as u32;
    }
    this_block().sync();
}

/// Combines each `RADIX` transforms of the length `span` into one. A thread does up to `COUNT` such
/// butterflies. `roots` has `span` roots of unity for each of a butterfly's inputs but the first.
///
/// # Safety
/// The whole block must call it, on a tile of up to `TILE_BYTES` that it has filled.
#[inline(always)]
unsafe fn stage<T: Real, const RADIX: usize, const COUNT: usize>(
    tile: Tile,
    span: u32,
    roots: *const Pair<T>,
) {
    let in_lane: u32 = tile.len / RADIX as u32;
    let place = |count: usize| divide(thread_idx_x() + (count * THREADS) as u32, in_lane);
    let mut all: [[Complex<T>; RADIX]; COUNT] = [[Complex::new(T::ZERO, T::ZERO); RADIX]; COUNT];
    unrolled!(count < COUNT, {
        let (lane, number): (u32, u32) = place(count);
        if lane < tile.lanes {
            let mut values: [Complex<T>; RADIX] = all[count];
            // SAFETY: the elements lie in the tile, which no thread writes before the barrier.
            unrolled!(k < RADIX, values[k] = unsafe { read(tile.at(lane, number, k, in_lane)) });
            if span > 1 {
                let first: *const Pair<T> = roots.wrapping_add(divide(number, span).1 as usize);
                unrolled!(k < RADIX - 1, {
                    // SAFETY: the table has `span` roots for each of these inputs.
                    values[k + 1] =
                        times(values[k + 1], unsafe { read(first.add(k * span as usize)) });
                });
            }
            all[count] = butterfly(values);
        }
    });
    this_block().sync();
    unrolled!(count < COUNT, {
        let (lane, number): (u32, u32) = place(count);
        if lane < tile.lanes {
            let (group, within): (u32, u32) = divide(number, span);
            let first: u32 = group * span * RADIX as u32 + within;
            unrolled!(k < RADIX, {
                let Complex { re, im } = all[count][k];
                // SAFETY: the element lies in the tile, only this thread writes it, and all have read it.
                unsafe { *tile.at(lane, first, k, span) = Pair(re, im) };
            });
        }
    });
    this_block().sync();
}

/// Hands each of a lane's `width` results, which `compute` finds by lane and position, to the result's formula.
#[inline(always)]
fn store<V: Passable>(tile: Tile, result: Part, width: u32, compute: impl Fn(u32, u32) -> V) {
    let mut number: u32 = thread_idx_x();
    while number < tile.lanes * width {
        let (lane, position): (u32, u32) = result.place(tile, width, number);
        if (lane < result.lanes) & (position < result.len) {
            let at: [u64; 2] = [result.first_lane + u64::from(lane), position.into()];
            compute(lane, position).through_formula(RESULT, at);
        }
        number += THREADS as u32;
    }
}

/// One element of the transform of a real lane, whose even and odd elements were transformed together as
/// the real and the imaginary parts of the tile. A real lane's transform is symmetric, which tells them apart.
///
/// # Safety
/// The tile must hold that transform, `position` be at most its length, and `roots` have one for each position.
#[inline(always)]
unsafe fn untangle<T: Real>(
    tile: Tile,
    lane: u32,
    position: u32,
    roots: *const Pair<T>,
) -> Complex<T> {
    let wrapped = |position: u32| if position == tile.len { 0 } else { position };
    // SAFETY: both positions lie in the lane, and the table has a root for this one.
    let (z, mirrored, root): (Complex<T>, Complex<T>, Complex<T>) = unsafe {
        (
            read(tile.at(lane, wrapped(position), 0, 0)),
            read(tile.at(lane, wrapped(tile.len - position), 0, 0)),
            read(roots.add(position as usize)),
        )
    };
    let half: T = T::narrow(0.5);
    let even: Complex<T> =
        Complex::new(half * z.re + half * mirrored.re, half * z.im - half * mirrored.im);
    let odd: Complex<T> =
        Complex::new(half * z.im + half * mirrored.im, half * mirrored.re - half * z.re);
    let turned: Complex<T> = times(odd, root);
    Complex::new(even.re + turned.re, even.im + turned.im)
}

/// The most butterflies of `radix` that a thread has in a tile.
const fn butterflies<T>(radix: usize) -> usize {
    let in_tile: usize = TILE_BYTES / core::mem::size_of::<Pair<T>>() / radix;
    (in_tile + THREADS - 1) / THREADS
}

macro_rules! transforms {
    ($float:ident: $($radix:literal)*) => {
        transforms!(@load "complex" $float, Complex<$float>);
        transforms!(@load "real" $float, $float);
        $(export!(
            concat!("tiled_fft_stage_", $radix, "_", stringify!($float)),
            (lanes: u64, len: u64, pitch: u64, span: u64, table: u64, first_root: u64),
            {
                let roots = (table as *const Pair<$float>).wrapping_add(first_root as usize);
                // SAFETY: the host joins this piece after a load of the same tile, and passes its roots.
                unsafe { stage::<$float, $radix, { butterflies::<$float>($radix) }>(Tile::new(lanes, len, pitch), span as u32, roots) }
            }
        );)*
        export!(
            concat!("tiled_fft_store_complex_", stringify!($float)),
            (lanes: u64, len: u64, pitch: u64, number: u64, all_lanes: u64, stored: u64, is_interleaved: u64),
            {
                let tile: Tile = Tile::new(lanes, len, pitch);
                // SAFETY: the element lies in the tile, which the stages have written before their last barrier.
                let element = |lane: u32, position: u32| unsafe { read::<$float>(tile.at(lane, position, 0, 0)) };
                store(tile, Part::new(tile, number, all_lanes, stored, is_interleaved), tile.len, element)
            }
        );
        export!(
            concat!("tiled_fft_store_real_", stringify!($float)),
            (
                lanes: u64, len: u64, pitch: u64, number: u64, all_lanes: u64, stored: u64, is_interleaved: u64,
                table: u64, first_root: u64
            ),
            {
                let tile: Tile = Tile::new(lanes, len, pitch);
                let roots = (table as *const Pair<$float>).wrapping_add(first_root as usize);
                // SAFETY: the host joins this piece after a real load and its stages, and passes the roots.
                let element = |lane: u32, position: u32| unsafe { untangle(tile, lane, position, roots) };
                store(tile, Part::new(tile, number, all_lanes, stored, is_interleaved), tile.len + 1, element)
            }
        );
    };
    (@load $kind:literal $float:ident, $value:ty) => {
        export!(
            concat!("tiled_fft_load_", $kind, "_", stringify!($float)),
            (lanes: u64, len: u64, pitch: u64, number: u64, all_lanes: u64, present: u64, is_interleaved: u64),
            {
                let tile: Tile = Tile::new(lanes, len, pitch);
                // SAFETY: the host joins this piece outside any branch, and gives the launch the tile's memory.
                unsafe { load::<$float, $value>(tile, Part::new(tile, number, all_lanes, present, is_interleaved)) }
            }
        );
    };
}

transforms!(f32: 2 3 4 5 7 8 16);
transforms!(f64: 2 3 4 5 7 8);

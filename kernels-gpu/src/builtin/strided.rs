//! Strided copies on the CPU: the CPU device's `rearrange`, and an engine's gather and scatter.

use super::movement::Axis;
use core::ptr;

/// The side of the squares that a transposition moves. Their cache lines stay in L1 at any stride.
const SQUARE: usize = 8;
/// Rows that are shorter than that side are copied this many at a time, column by column.
const SHORT_ROWS: usize = 64;

/// Copies a box of `size`-byte elements. `axes` go from the innermost outwards.
///
/// # Safety
/// Every element of the box must be readable in the source and writable in the target, and the
/// two must not overlap.
pub unsafe fn copy(from: *const u8, to: *mut u8, axes: &[Axis], size: usize) {
    // SAFETY: the box is readable and writable, and each arm passes `size` itself or 0 as `SIZE`.
    unsafe {
        match size {
            1 => copy_sized::<1>(from, to, axes, size),
            2 => copy_sized::<2>(from, to, axes, size),
            4 => copy_sized::<4>(from, to, axes, size),
            8 => copy_sized::<8>(from, to, axes, size),
            16 => copy_sized::<16>(from, to, axes, size),
            _ => copy_sized::<0>(from, to, axes, size),
        }
    }
}

/// `SIZE` is `size`, or 0 for a rare one. As a constant it turns each element's copy into one move.
unsafe fn copy_sized<const SIZE: usize>(from: *const u8, to: *mut u8, axes: &[Axis], size: usize) {
    let size = if SIZE == 0 { size } else { SIZE };
    // SAFETY: each arm visits the elements of the box, once each.
    unsafe {
        match *axes {
            [] => ptr::copy_nonoverlapping(from, to, size),
            [row] => copy_row(from, to, row, size),
            [row, column] if is_transposition(row, column) => {
                transpose(from, to, row, column, size)
            }
            [row, column] => copy_rows(from, to, row, column, size),
            [ref inner @ .., outer] => {
                for step in 0..outer.len as isize {
                    let (from, to) = (from.offset(step * outer.from), to.offset(step * outer.to));
                    copy_sized::<SIZE>(from, to, inner, size);
                }
            }
        }
    }
}

fn is_transposition(row: Axis, column: Axis) -> bool {
    (column.from != 0 && column.from.abs() < row.from.abs()) || column.to.abs() < row.to.abs()
}

#[inline(always)]
unsafe fn copy_rows(from: *const u8, to: *mut u8, row: Axis, column: Axis, size: usize) {
    // SAFETY: both arms visit the elements of the plane, once each.
    unsafe {
        if row.len >= SQUARE {
            for step in 0..column.len as isize {
                copy_row(from.offset(step * column.from), to.offset(step * column.to), row, size);
            }
            return;
        }
        // A loop along so short a row would take longer to start than to run.
        for top in (0..column.len).step_by(SHORT_ROWS) {
            for step in 0..row.len as isize {
                let from: *const u8 = from.offset(top as isize * column.from + step * row.from);
                let to: *mut u8 = to.offset(top as isize * column.to + step * row.to);
                step_through(
                    from,
                    to,
                    SHORT_ROWS.min(column.len - top),
                    column.from,
                    column.to,
                    size,
                );
            }
        }
    }
}

#[inline(always)]
unsafe fn copy_row(from: *const u8, to: *mut u8, row: Axis, size: usize) {
    let unit = size as isize;
    // SAFETY: each arm visits the elements of the row. Constant strides let the compiler vectorise.
    unsafe {
        match (row.from, row.to) {
            strides if strides == (unit, unit) => {
                ptr::copy_nonoverlapping(from, to, row.len * size)
            }
            strides if strides == (0, unit) => step_through(from, to, row.len, 0, unit, size),
            strides if strides == (-unit, unit) => {
                step_through(from, to, row.len, -unit, unit, size)
            }
            strides if strides == (2 * unit, unit) => {
                step_through(from, to, row.len, 2 * unit, unit, size)
            }
            _ => step_through(from, to, row.len, row.from, row.to, size),
        }
    }
}

#[inline(always)]
unsafe fn step_through(
    from: *const u8,
    to: *mut u8,
    len: usize,
    from_step: isize,
    to_step: isize,
    size: usize,
) {
    for k in 0..len as isize {
        // SAFETY: element `k` is in the row.
        unsafe {
            ptr::copy_nonoverlapping(from.offset(k * from_step), to.offset(k * to_step), size)
        };
    }
}

#[inline(always)]
unsafe fn transpose(from: *const u8, to: *mut u8, row: Axis, column: Axis, size: usize) {
    for first in (0..row.len).step_by(SQUARE) {
        let len = SQUARE.min(row.len - first);
        for step in 0..column.len as isize {
            // SAFETY: these `len` elements are in the plane.
            unsafe {
                let from = from.offset(first as isize * row.from + step * column.from);
                let to = to.offset(first as isize * row.to + step * column.to);
                // With a constant length, the compiler unrolls the loop.
                match len {
                    SQUARE => step_through(from, to, SQUARE, row.from, row.to, size),
                    _ => step_through(from, to, len, row.from, row.to, size),
                }
            }
        }
    }
}

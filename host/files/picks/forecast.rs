//! The requests that reading picks will make, for `explain`, which does not know the indices.
//!
//! The forecast makes up indices that are spread evenly. They differ from each other, unless there are more picks than rows.

use super::layout::PickLayout;
use super::read::with_rows;
use crate::Result;
use crate::files::chunked::Region;
use crate::job::Operand;
use std::ops::Range;

/// So many picks of a part stand for all that it has in one layer.
const SAMPLES_IN_LAYER: usize = 32;

/// Calls `request` for each box that [`read_picks`](super::read_picks) would read of `array`. The layout's picks start at the
/// position `first` among `all` picks of the pass, whose indices either `rise` or are in no order.
pub(crate) fn forecast_picks(
    array: &Operand,
    layout: &PickLayout,
    (first, all): (usize, usize),
    rise: bool,
    mut request: impl FnMut(&[Range<usize>]) -> Result<()>,
) -> Result<()> {
    let mut read =
        |bounds: &Region| layout.cells(bounds).iter().try_for_each(|(cell, _)| request(cell));
    if !rise && !layout.traffic(rise).is_direct {
        return layout.bands().try_for_each(|band: Region| {
            layout.regions().try_for_each(|rows: Range<usize>| read(&with_rows(rows, &band)))
        });
    }
    if !rise && (layout.picks < all || layout.outlasts_cache()) {
        array.store.iter().for_each(|store| store.expect_scattered_reads());
    }
    let (rows, end): (usize, usize) = (array.shape[0], first + layout.picks);
    let index_at = |position: usize| match rise {
        true => (position as u128 * rows as u128 / all as u128) as usize,
        false => shuffled(position % rows, rows),
    };
    for band in layout.bands() {
        for start in (first..end).step_by(layout.rows_in_part) {
            let part: Range<usize> = start..end.min(start + layout.rows_in_part);
            let step: usize = part.len().div_ceil(layout.layers().saturating_mul(SAMPLES_IN_LAYER));
            let mut indices: Vec<usize> = part.step_by(step).map(index_at).collect();
            indices.sort_unstable();
            for near in indices.chunk_by(|&low, &high| layout.are_in_one_layer(low, high)) {
                read(&with_rows(near[0]..near[near.len() - 1] + 1, &band))?;
            }
        }
    }
    Ok(())
}

/// Returns the number at `position` in a fixed shuffle of the numbers below `len`.
fn shuffled(position: usize, len: usize) -> usize {
    // Each round is a permutation of the numbers of so many bits. Repeating it until the number is small enough
    // gives a permutation of those below `len`.
    let bits: u32 = len.next_power_of_two().ilog2();
    let round = |number: u64, _| {
        let product: u64 = number.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1) % (1 << bits);
        product ^ (product >> (bits / 2).max(1))
    };
    let mut number: u64 = position as u64;
    loop {
        number = (0..3).fold(number, round);
        if number < len as u64 {
            return number as usize;
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_shuffle_has_each_number_once() {
        for len in 1..300 {
            let mut numbers =
                Vec::from_iter((0..len).map(|position| super::shuffled(position, len)));
            assert!(len < 20 || !numbers.is_sorted());
            numbers.sort();
            assert_eq!(numbers, Vec::from_iter(0..len));
        }
    }
}

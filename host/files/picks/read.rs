//! Reads the picks from each band: part by part while that is cheap, and else by distributing them.

use super::buckets::{Bucket, Buckets, number_in, width_for};
use super::layout::PickLayout;
use crate::Result;
use crate::files::chunked::{Region, Selection};
use crate::files::workers::on_all_cores;
use crate::job::{Operand, copy_box, zeroed_bytes};
use crate::sync::lock;
use ndstream_kernels::builtin::movement::Axis;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

/// Where the indices come from, and where their rows go. A *position* is a place in the list of indices.
pub(crate) trait Picks {
    /// Returns the indices at these positions, each of which must lie within the array.
    fn indices(&mut self, positions: Range<usize>) -> Result<Vec<usize>>;

    /// Takes the box `bounds` of the result, whose first axis has the positions. `fill` writes it in row-major order.
    fn deliver(
        &mut self,
        bounds: &[Range<usize>],
        fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()>;
}

/// Delivers the slices of `array`, which is in a store, at the indices along its first axis. `has_more` says whether
/// the pass picks from the same array at other indices too.
pub(crate) fn read_picks(
    array: &Operand,
    layout: &PickLayout,
    has_more: bool,
    picks: &mut dyn Picks,
) -> Result<()> {
    let mut reader: PickReader<'_> = PickReader { array, layout, has_more, picks, part: None };
    layout.bands().try_for_each(|band: Region| reader.read_band(&band))
}

/// An index, and its position in its part.
type Pick = (usize, usize);

struct PickReader<'a> {
    array: &'a Operand,
    layout: &'a PickLayout,
    has_more: bool,
    picks: &'a mut dyn Picks,
    /// The first position and the sorted picks of the last part. If that is the only one, it serves all bands.
    part: Option<(usize, Vec<Pick>)>,
}

/// Returns the box with the `rows` of a band.
pub(super) fn with_rows(rows: Range<usize>, band: &[Range<usize>]) -> Region {
    [&[rows], &band[1..]].concat()
}

fn row_bytes(array: &Operand, band: &[Range<usize>]) -> usize {
    band[1..].iter().map(Range::len).product::<usize>() * array.size
}

/// Reads a box of `array` into `buffer`, in row-major order.
fn read_box(array: &Operand, bounds: &[Range<usize>], buffer: &mut Vec<u8>) -> Result<()> {
    let (all, bytes): (Selection, usize) =
        (Selection::all_of(bounds, array.size), bounds[0].len() * row_bytes(array, bounds));
    if buffer.len() < bytes {
        *buffer = zeroed_bytes(bytes)?;
    }
    all.read_from(array, &mut buffer[..bytes])
}

impl PickReader<'_> {
    /// Returns the positions of each part from `first` on.
    fn parts(&self, first: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let (len, end): (usize, usize) = (self.layout.rows_in_part, self.layout.picks);
        (first..end).step_by(len).map(move |start: usize| start..end.min(start + len))
    }

    /// Returns the picks of the part with these positions, in the order of their indices.
    fn sorted_picks(&mut self, positions: Range<usize>) -> Result<Vec<Pick>> {
        if let Some((_, picks)) = self.part.take().filter(|(first, _)| *first == positions.start) {
            return Ok(picks);
        }
        let mut picks: Vec<Pick> = self.picks.indices(positions)?.into_iter().zip(0..).collect();
        picks.sort_unstable();
        Ok(picks)
    }

    /// Reads part by part, until that costs more than going over the band once for all picks that are left.
    fn read_band(&mut self, band: &[Range<usize>]) -> Result<()> {
        let (array, layout): (&Operand, &PickLayout) = (self.array, self.layout);
        // While the indices keep rising, `reached` is the highest so far. Such parts never come back to a row.
        let (mut spent, mut reached): (usize, Option<usize>) = (0, Some(0));
        for positions in self.parts(0) {
            let picks: Vec<Pick> = self.sorted_picks(positions.clone())?;
            let rises: bool = picks.is_sorted_by_key(|&(_, position): &Pick| position);
            reached = (reached.filter(|&highest: &usize| rises && highest <= picks[0].0))
                .map(|_| picks[picks.len() - 1].0);

            let near = picks.chunk_by(|a: &Pick, b: &Pick| layout.are_near(a.0, b.0));
            let costs = near.map(|near: &[Pick]| layout.cost(near[0].0, near[near.len() - 1].0));
            let cost: usize = costs.fold(0, usize::saturating_add);
            if !layout.has_few_parts() && !layout.is_cheap(cost, picks.len()) {
                // The parts may spend one reading of the band between them, each in proportion to its picks.
                spent = spent.saturating_add(cost);
                let allowed: f64 =
                    positions.end as f64 / layout.picks as f64 * layout.band_read as f64;
                if reached.is_none() && spent as f64 > allowed && positions.end < layout.picks {
                    drop(picks);
                    return match layout.is_one_region() {
                        true => self.pick_in_memory(band, positions.start),
                        false => self.distribute(band, positions.start),
                    };
                }
            }
            // One part reads its rows in order, but other parts will want the same chunks.
            if !rises && (self.has_more || layout.outlasts_cache()) {
                array.store.iter().for_each(|store| store.expect_scattered_reads());
            }
            let mut fill = |packed: &mut [u8]| read_part(array, layout, band, &picks, packed);
            self.picks.deliver(&with_rows(positions.clone(), band), &mut fill)?;
            self.part = Some((positions.start, picks));
        }
        Ok(())
    }

    /// Reads the whole band, and takes the picks from the position `first` on from that copy.
    fn pick_in_memory(&mut self, band: &[Range<usize>], first: usize) -> Result<()> {
        let (rows, len): (Vec<u8>, usize) =
            (read_region(self.array, self.layout, band)?, row_bytes(self.array, band));
        self.parts(first).try_for_each(|positions: Range<usize>| {
            let indices: Vec<usize> = self.picks.indices(positions.clone())?;
            self.picks.deliver(&with_rows(positions, band), &mut |packed: &mut [u8]| {
                for (to, index) in packed.chunks_exact_mut(len).zip(&indices) {
                    to.copy_from_slice(&rows[index * len..][..len]);
                }
                Ok(())
            })
        })
    }

    /// Takes the picks from the position `first` on through the buckets.
    fn distribute(&mut self, band: &[Range<usize>], first: usize) -> Result<()> {
        let (array, layout): (&Operand, &PickLayout) = (self.array, self.layout);
        let (len, lead, width): (usize, usize, usize) =
            (row_bytes(array, band), layout.lead(), width_for(layout.picks));
        let mut by_region: Buckets = Buckets::new(layout.by_region());
        for positions in self.parts(first) {
            for (index, position) in
                self.picks.indices(positions.clone())?.into_iter().zip(positions)
            {
                by_region.push(index + lead, &(position as u64).to_le_bytes()[..width])?;
            }
        }
        let mut by_part: Buckets = Buckets::new(layout.by_part(first, len));
        by_region.drain(&mut |region: Bucket<'_>| {
            let indices: Range<usize> =
                region.keys.start.saturating_sub(lead)..region.keys.end - lead;
            let rows: Vec<u8> = read_region(array, layout, &with_rows(indices.clone(), band))?;
            region.for_each(|key: usize, position: &[u8]| {
                by_part
                    .push(number_in(position), &rows[(key - lead - indices.start) * len..][..len])
            })
        })?;
        by_part.drain(&mut |part: Bucket<'_>| {
            self.picks.deliver(&with_rows(part.keys.clone(), band), &mut |packed: &mut [u8]| {
                part.for_each(|position: usize, row: &[u8]| {
                    packed[(position - part.keys.start) * len..][..len].copy_from_slice(row);
                    Ok(())
                })
            })
        })
    }
}

/// Returns a row-major copy of a box of `array`, whose cells all cores read.
fn read_region(array: &Operand, layout: &PickLayout, region: &[Range<usize>]) -> Result<Vec<u8>> {
    let mut rows: Vec<u8> = zeroed_bytes(region[0].len() * row_bytes(array, region))?;
    let shared: Mutex<&mut [u8]> = Mutex::new(&mut rows);
    let read_cell = |(cell, in_region): (Region, Selection), buffer: &mut Vec<u8>| {
        read_box(array, &cell, buffer)?;
        in_region.copy_from((&cell, buffer), array.size, &mut lock(&shared));
        Result::Ok(())
    };
    on_all_cores(layout.cells(region).into_iter(), read_cell)?;
    Ok(rows)
}

/// Copies a band's rows at the sorted `picks` to their positions in `packed`. Each thread takes a cell at a time, so
/// that threads decode different chunks.
fn read_part(
    array: &Operand,
    layout: &PickLayout,
    band: &[Range<usize>],
    picks: &[Pick],
    packed: &mut [u8],
) -> Result<()> {
    let layers: Vec<&[Pick]> =
        picks.chunk_by(|a: &Pick, b: &Pick| layout.are_in_one_layer(a.0, b.0)).collect();
    let cells: Vec<(Region, Selection)> = layout.cells(&with_rows(0..1, band));
    let (len, packed): (usize, Mutex<&mut [u8]>) = (row_bytes(array, band), Mutex::new(packed));
    let read_cell = |number: usize, buffer: &mut Vec<u8>| {
        let (cell, in_row): &(Region, Selection) = &cells[number % cells.len()];
        let (_, axes): (usize, Vec<Axis>) = in_row.moves_from(cell, array.size);
        let in_cell: usize = row_bytes(array, cell);
        for near in
            layers[number / cells.len()].chunk_by(|a: &Pick, b: &Pick| layout.are_near(a.0, b.0))
        {
            let first: usize = near[0].0;
            read_box(array, &with_rows(first..near[near.len() - 1].0 + 1, cell), buffer)?;
            let mut packed: MutexGuard<'_, &mut [u8]> = lock(&packed);
            for &(index, position) in near {
                let from: &[u8] = &buffer[(index - first) * in_cell..][..in_cell];
                let to: &mut [u8] = &mut packed[position * len + in_row.in_packed..];
                match in_cell == len {
                    true => to[..len].copy_from_slice(from),
                    false => copy_box(from, to, &axes, array.size),
                }
            }
        }
        Ok(())
    };
    on_all_cores(0..layers.len() * cells.len(), read_cell)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::chunked::{Addresses, Demand, Steps, cached};
    use crate::job::{Request, Store};
    use ndarray::{ArrayD, Axis, IxDyn, Slice};
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    /// An array that counts the bytes that it gives out.
    struct Counting {
        addresses: Addresses,
        elements: ArrayD<u32>,
        chunk: Option<Vec<usize>>,
        read: AtomicUsize,
    }

    impl Store for Counting {
        fn read(&self, request: Request<'_>, packed: &mut [u8]) -> Result<()> {
            let whole: Region = self.addresses.shape.iter().map(|&len| 0..len).collect();
            let all = bytemuck::cast_slice(self.elements.as_slice().unwrap());
            for selection in self.addresses.selections(request) {
                selection.copy_from((&whole, all), 4, packed);
            }
            self.read.fetch_add(packed.len(), Relaxed);
            Ok(())
        }

        fn steps_in_chunk(&self, stride: usize) -> Option<usize> {
            Some(self.addresses.steps_in(self.chunk.as_ref()?, stride))
        }
    }

    struct InMemory(Vec<usize>, ArrayD<u32>);

    impl Picks for InMemory {
        fn indices(&mut self, positions: Range<usize>) -> Result<Vec<usize>> {
            Ok(self.0[positions].to_vec())
        }

        fn deliver(
            &mut self,
            bounds: &[Range<usize>],
            fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
        ) -> Result<()> {
            let mut to = self.1.slice_each_axis_mut(|k| bounds[k.axis.0].clone().into());
            let mut packed = ArrayD::<u32>::zeros(to.raw_dim());
            fill(bytemuck::cast_slice_mut(packed.as_slice_mut().unwrap()))?;
            to += &packed;
            Ok(())
        }
    }

    #[test]
    fn picks_in_any_order_from_any_view_get_their_rows() {
        let mut random = fastrand::Rng::with_seed(1);
        for case in 0..300 {
            let rank = random.usize(1..4);
            let shape =
                Vec::from_iter((0..rank).map(|_| random.usize(1..[3000, 70, 16][rank - 1])));
            let store = Arc::new(Counting {
                addresses: Addresses::new(&shape, 4, "".as_ref()).unwrap(),
                elements: ArrayD::from_shape_simple_fn(IxDyn(&shape), || random.u32(..)),
                chunk: (case % 2 == 0)
                    .then(|| shape.iter().map(|&len| random.usize(1..=len.min(40))).collect()),
                read: AtomicUsize::new(0),
            });
            let (mut array, mut view) =
                (store.addresses.operand(store.clone()), store.elements.view());
            if store.chunk.is_some() {
                let all = shape.iter().map(|&len| Steps::over(0..len)).collect();
                array = cached(Demand::new(&array, vec![all], false), 1 << random.usize(6..14));
            }
            for (axis, &len) in shape.iter().enumerate() {
                let (start, step) = (random.usize(..len.min(4)), [1, 1, 2, -1][random.usize(..4)]);
                view.slice_axis_inplace(Axis(axis), Slice::new(start as isize, None, step));
                array.address +=
                    if step < 0 { len - 1 } else { start } * array.strides[axis] as usize;
                (array.shape[axis], array.strides[axis]) =
                    (view.shape()[axis], array.strides[axis] * step);
            }
            let along = random.usize(..rank);
            view.swap_axes(0, along);
            array.shape.swap(0, along);
            array.strides.swap(0, along);

            let mut indices =
                Vec::from_iter((0..random.usize(1..400)).map(|_| random.usize(..array.shape[0])));
            let sorted = [0, 0, indices.len() / 2, indices.len()][random.usize(..4)];
            indices[..sorted].sort();
            let (staging, memory) = (1 << random.usize(8..14), 1 << random.usize(5..13));
            let layout = PickLayout::within(&array, indices.len(), staging, memory);
            let expected = view.select(Axis(0), &indices);
            let mut picks = InMemory(indices, ArrayD::zeros(expected.raw_dim()));
            read_picks(&array, &layout, false, &mut picks).unwrap();
            assert!(picks.1 == expected, "case {case}");
            if store.chunk.is_some() {
                assert!(store.read.load(Relaxed) <= 2 * 4 * store.elements.len(), "case {case}");
            }
        }
    }
}

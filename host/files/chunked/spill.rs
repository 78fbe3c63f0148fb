//! A temporary file for decoded elements that are still wanted, and for which memory has no room.
//!
//! A region is written in *tiles*: boxes that are shaped like the requests which will read them, each
//! in one piece. So the file is written and read in long runs, although those requests lie across the
//! order in which the source has its elements.

use super::selection::{Region, Selection, piece_of, shape_of};
use crate::Result;
use crate::files::flat::{FlatStore, bytes_read};
use crate::files::workers::on_all_cores;
use crate::job::{Request, Store, fetch_into};
use crate::sync::lock;
use ndstream_kernels::builtin::movement::Axis;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock};

/// A tile is made larger than a request if it would have fewer bytes than a page.
const LEAST_TILE: usize = 4 << 10;
/// Tiles are written about this many bytes at a time.
const WRITTEN_AT_ONCE: usize = 4 << 20;

/// The file is created when it is first needed, and has no name.
#[derive(Default)]
pub(super) struct SpillFile {
    file: OnceLock<Result<FlatStore>>,
    len: AtomicUsize,
    /// A file system takes one write to a file at a time, and spins meanwhile. Threads sleep on this lock instead.
    writing: Mutex<()>,
}

/// A region that is in the file.
pub(super) struct Spilled {
    region: Region,
    /// The shape of a tile. Those at the region's far edges are smaller.
    tile: Vec<usize>,
    /// The bytes of an element.
    size: usize,
    /// The offset in the file of the first tile. The others follow in row-major order, without gaps.
    start: usize,
}

impl SpillFile {
    fn file(&self) -> Result<&FlatStore> {
        let create = || FlatStore::nameless(&std::env::temp_dir());
        self.file.get_or_init(create).as_ref().map_err(Clone::clone)
    }

    /// Adds `elements`, which are a row-major copy of `region`, in tiles that suit `request`.
    pub fn write(&self, region: &Region, elements: &[u8], request: &Selection) -> Result<Spilled> {
        let size: usize = elements.len() / region.iter().map(Range::len).product::<usize>();
        let start: usize = self.len.fetch_add(elements.len(), Relaxed);
        let spilled: Spilled = Spilled::new(region, size, request, start);
        let tile_bytes: usize = spilled.tile.iter().product::<usize>() * size;
        let in_a_write: usize = WRITTEN_AT_ONCE.div_ceil(tile_bytes);

        let file: &FlatStore = self.file()?;
        let tiles: Vec<(Region, Selection)> = spilled.split(&Selection::all_of(region, size));
        let write = |tiles: &[(Region, Selection)], buffer: &mut Vec<u8>| {
            buffer.resize(tiles.iter().map(|(_, part)| part.len() * size).sum(), 0);
            let first: usize = spilled.offset_of(&tiles[0].0);
            for (tile, _) in tiles {
                let to: &mut [u8] = &mut buffer[spilled.offset_of(tile) - first..];
                Selection::all_of(tile, size).copy_from((region, elements), size, to);
            }
            let _turn: MutexGuard<'_, ()> = lock(&self.writing);
            file.write(Request { first, axes: &[], size: buffer.len() }, buffer)
        };
        on_all_cores(tiles.chunks(in_a_write), write).map(|()| spilled)
    }

    /// Reads a selection, which must lie in the spilled region, into `packed`.
    pub fn read(&self, spilled: &Spilled, selection: &Selection, packed: &mut [u8]) -> Result<()> {
        for (tile, part) in spilled.split(selection) {
            let (first, axes): (usize, Vec<Axis>) = part.moves_from(&tile, spilled.size);
            let from: usize = spilled.offset_of(&tile) + first;
            fetch_into(self.file()?, from, &mut packed[part.in_packed..], &axes, spilled.size)?;
        }
        Ok(())
    }
}

impl Spilled {
    /// Lays out a region from the offset `start` on, in tiles that suit `request`. Its elements have `size` bytes.
    pub fn new(region: &Region, size: usize, request: &Selection, start: usize) -> Self {
        let shape: Vec<usize> = shape_of(region);
        let sides = request.along.iter().zip(&shape);
        let mut tile: Vec<usize> =
            sides.map(|((steps, _), &len)| steps.span().len().min(len)).collect();
        for axis in (0..shape.len()).rev() {
            let times: usize = LEAST_TILE.div_ceil(tile.iter().product::<usize>() * size);
            tile[axis] = shape[axis].min(tile[axis] * times);
        }
        Self { region: region.clone(), tile, size, start }
    }

    /// Returns the bytes of the file that reading a selection takes, with the gaps that are read over.
    pub fn bytes_to_read(&self, selection: &Selection) -> usize {
        let in_tile = |(tile, part): (Region, Selection)| {
            bytes_read(&part.moves_from(&tile, self.size).1, self.size)
        };
        self.split(selection).into_iter().map(in_tile).sum()
    }

    fn split(&self, selection: &Selection) -> Vec<(Region, Selection)> {
        selection.split(|axis: usize, at: usize| piece_of(&self.region[axis], self.tile[axis], at))
    }

    /// Returns where a tile starts in the file. Along each axis, the tiles before it make up a box that is
    /// as thick as the tile along the outer axes, and as long as the region along the inner ones.
    fn offset_of(&self, tile: &[Range<usize>]) -> usize {
        let before_along = |axis: usize| {
            let sides = tile[..axis].iter().chain(&self.region[axis + 1..]).map(Range::len);
            sides.product::<usize>() * (tile[axis].start - self.region[axis].start)
        };
        self.start + (0..tile.len()).map(before_along).sum::<usize>() * self.size
    }
}

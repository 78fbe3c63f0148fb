//! Keeps the decoded chunks that later requests of a pass will want.
//!
//! The cache counts the elements that it gives out, and drops a chunk when the pass has had all that it
//! wants of it. If memory runs out before that, the oldest chunk goes to a [`SpillFile`]. So a pass
//! decodes each chunk once, in whatever order it reads.
//!
//! Where the pass cannot say what it wants, the oldest chunk is dropped, and is spilled only if it
//! comes up again. Such a pass decodes a chunk at most twice. A gather that finds its indices scattered says
//! so, and then no chunk is dropped. A merge soon finishes the chunks that it reads, so nothing is spilled for it.
//!
//! One request may need more chunks than memory holds, as a time series does of an array in frames. Each
//! chunk would then give that request only a few elements. From that point on, the cache takes the chunks in
//! *blocks*, which are as large as memory allows. A block is spilled at once, and gives long runs.
//!
//! The cache only decides. Its [`Mover`] decodes, copies and spills the elements, or for `explain` counts them instead.

use super::addresses::Addresses;
use super::demand::Demand;
use super::mover::{Contents, Copier, Mover, Part};
use super::selection::{Region, Selection};
use crate::Result;
use crate::job::{Operand, Request, Store};
use crate::sync::lock;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

/// The bytes that the caches of one pass hold in all: half of the budget, within these bounds.
const CACHE_BYTES: RangeInclusive<usize> = 8 << 20..=512 << 20;

/// Returns the memory for each cache of a pass that reads so many `files`.
pub(crate) fn cache_share(budget: Option<usize>, files: usize) -> usize {
    let half: usize = budget.map_or(usize::MAX, |budget: usize| budget / 2);
    half.clamp(*CACHE_BYTES.start(), *CACHE_BYTES.end()) / files.max(1)
}

/// Returns an operand with the elements of the demand's source, which reads that through a new cache. The
/// cache holds about `capacity` bytes of memory, and at least one chunk.
pub(crate) fn cached(demand: Demand, capacity: usize) -> Operand {
    let source: Operand = demand.source.clone();
    with_mover(demand, capacity, Arc::new(Copier::default())).unwrap_or(source)
}

/// As [`cached`], but the cache leaves the elements to `mover`. There is no cache for an array with too many axes for
/// its addresses. Such an array has no chunks, so it can be read as it is.
pub(super) fn with_mover(
    demand: Demand,
    capacity: usize,
    mover: Arc<dyn Mover>,
) -> Option<Operand> {
    let source: Operand = demand.source.clone();
    let addresses: Addresses = Addresses::new(&source.shape, source.size, Path::new("")).ok()?;
    let cache: Arc<ChunkCache> = Arc::new(ChunkCache {
        addresses,
        state: Mutex::new(CacheState { keeps_all: demand.is_exact, ..CacheState::default() }),
        demand,
        capacity,
        mover,
        block: OnceLock::new(),
    });
    let Operand { address, strides, store, .. } = cache.addresses.operand(cache.clone());
    Some(Operand { address, strides, store, ..source })
}

struct ChunkCache {
    addresses: Addresses,
    demand: Demand,
    capacity: usize,
    state: Mutex<CacheState>,
    mover: Arc<dyn Mover>,
    /// The shape of a block, once a request has needed blocks.
    block: OnceLock<Vec<usize>>,
}

#[derive(Default)]
struct CacheState {
    /// The entries, by their regions. Those are clipped to the demand's region.
    chunks: FxHashMap<Region, Entry>,
    blocks: FxHashMap<Region, Slot>,
    /// The chunks that are in memory, by their ages.
    in_memory: BTreeMap<u64, Region>,
    held_bytes: usize,
    next_age: u64,
    /// The chunks that were dropped for lack of memory.
    dropped: FxHashSet<Region>,
    /// Whether a chunk that is not known to be finished will be wanted again, and so must not be dropped.
    keeps_all: bool,
}

struct Entry {
    slot: Slot,
    /// The elements that the pass has yet to read, or `usize::MAX` if that is unknown.
    wanted: usize,
    /// The chunk's key in `in_memory`, or `None` while it is decoded and after it is spilled.
    age: Option<u64>,
}

/// The first thread to lock an empty slot fills it, and the others wait for that.
type Slot = Arc<Mutex<Option<Contents>>>;

impl Store for ChunkCache {
    fn read(&self, request: Request<'_>, packed: &mut [u8]) -> Result<()> {
        for selection in self.addresses.selections(request) {
            // A stencil that wraps around an edge reads elements that lie outside its view.
            if !self.demand.covers(&selection) {
                self.mover.read_uncached(&self.demand, &selection, packed)?;
                continue;
            }
            let parts: Option<Vec<Part>> =
                self.block.get().is_none().then(|| self.split_into_chunks(&selection));
            match parts.filter(|parts: &Vec<Part>| !self.needs_blocks(parts)) {
                Some(parts) => self.read_chunks(&selection, parts, packed)?,
                None => self.read_blocks(&selection, packed)?,
            }
        }
        Ok(())
    }

    fn steps_in_chunk(&self, stride: usize) -> Option<usize> {
        Some(self.addresses.steps_in(&self.demand.chunk, stride))
    }

    fn steps_left(&self, address: usize, stride: isize) -> Option<usize> {
        let (axis, step): (usize, usize) = self.addresses.step_of(stride.unsigned_abs())?;
        let index: usize = self.addresses.index_of(address, axis);
        let chunk: Range<usize> = self.demand.chunk_at(axis, index);
        Some(if stride > 0 { chunk.end - 1 - index } else { index - chunk.start } / step + 1)
    }

    fn expect_scattered_reads(&self) {
        lock(&self.state).keeps_all = true;
    }

    fn verbs(&self) -> [&'static str; 2] {
        self.demand.source.store.as_deref().expect("the source is in a store").verbs()
    }
}

impl ChunkCache {
    fn split_into_chunks(&self, selection: &Selection) -> Vec<Part> {
        let demand: &Demand = &self.demand;
        selection.split(|axis: usize, at: usize| demand.clipped(axis, demand.chunk_at(axis, at)))
    }

    /// Whether a part has all that the pass wants of its chunk, so that nothing need be kept.
    fn finishes(&self, (chunk, part): &Part) -> bool {
        self.demand.is_exact && part.len() == self.demand.wanted_in(chunk)
    }

    /// Whether the chunks that one request leaves to be kept would crowd out those of the next.
    fn needs_blocks(&self, parts: &[Part]) -> bool {
        let state: MutexGuard<'_, CacheState> = lock(&self.state);
        // The chunks that earlier requests have begun do not count, since this one may be the last to want them.
        let new = parts.iter().filter(|(chunk, _): &&Part| !state.chunks.contains_key(chunk));
        let kept = new.filter(|part: &&Part| state.must_keep(&part.0) && !self.finishes(part));
        parts.len() > 1
            && self.demand.bytes_of(&self.demand.region) > self.capacity
            && kept.map(|(chunk, _)| self.demand.bytes_of(chunk)).sum::<usize>() > self.capacity / 2
    }

    fn read_chunks(&self, request: &Selection, parts: Vec<Part>, packed: &mut [u8]) -> Result<()> {
        if parts.iter().all(|part: &Part| self.finishes(part)) {
            return self.mover.read_uncached(&self.demand, request, packed);
        }
        // A thread leaves for last the chunks that another thread is decoding. Threads that need the
        // same chunks therefore share the work.
        let mut busy: Vec<(Part, Slot)> = Vec::new();
        for part in parts {
            let slot: Slot = self.slot_of(&part.0);
            if slot.try_lock().is_ok() {
                self.read_chunk(request, &part, &slot, packed)?;
            } else {
                busy.push((part, slot));
            }
        }
        busy.iter().try_for_each(|(part, slot)| self.read_chunk(request, part, slot, packed))
    }

    fn slot_of(&self, chunk: &Region) -> Slot {
        let new = || {
            let wanted: usize =
                if self.demand.is_exact { self.demand.wanted_in(chunk) } else { usize::MAX };
            Entry { slot: Slot::default(), wanted, age: None }
        };
        Arc::clone(&lock(&self.state).chunks.entry(chunk.clone()).or_insert_with(new).slot)
    }

    fn read_chunk(
        &self,
        request: &Selection,
        part: &Part,
        slot: &Slot,
        packed: &mut [u8],
    ) -> Result<()> {
        let (chunk, selection): &Part = part;
        let contents: Contents = filled(slot, || {
            let decoded: Contents = self.mover.decode(&self.demand, chunk)?;
            lock(&self.state).note_in_memory(chunk, self.demand.bytes_of(chunk));
            Ok(decoded)
        })?;
        self.mover.copy_out(&self.demand, &contents, part, packed)?;

        let mut state: MutexGuard<'_, CacheState> = lock(&self.state);
        if let Some(entry) = state.chunks.get_mut(chunk) {
            entry.wanted = entry.wanted.saturating_sub(selection.len());
            if entry.wanted == 0 {
                state.release(chunk, self.demand.bytes_of(chunk));
                state.chunks.remove(chunk);
            }
        }
        drop(state);
        self.make_room(request)
    }

    /// Spills or drops the oldest chunks until the rest fit. Later requests will be shaped like `request`.
    fn make_room(&self, request: &Selection) -> Result<()> {
        loop {
            let mut state: MutexGuard<'_, CacheState> = lock(&self.state);
            if state.held_bytes <= self.capacity || state.in_memory.len() <= 1 {
                return Ok(());
            }
            let chunk: Region = state.in_memory.values().next().expect("there are two").clone();
            state.release(&chunk, self.demand.bytes_of(&chunk));
            if !state.must_keep(&chunk) {
                state.chunks.remove(&chunk);
                state.dropped.extend(self.demand.may_spill.then_some(chunk));
                continue;
            }
            let slot: Slot = Arc::clone(&state.chunks[&chunk].slot);
            drop(state);
            let contents: &mut Option<Contents> = &mut lock(&slot);
            if let Some(Contents::InMemory(elements)) = contents {
                *contents = Some(self.mover.spill(&self.demand, (&chunk, elements), request)?);
            }
        }
    }

    fn read_blocks(&self, request: &Selection, packed: &mut [u8]) -> Result<()> {
        let shape: &[usize] = self.block.get_or_init(|| self.block_for(request));
        for part in request.split(|axis: usize, at: usize| self.block_at(axis, shape[axis], at)) {
            let slot: Slot =
                Arc::clone(lock(&self.state).blocks.entry(part.0.clone()).or_default());
            let contents: Contents = filled(&slot, || self.spill_block(&part.0, request))?;
            self.mover.copy_out(&self.demand, &contents, &part, packed)?;
        }
        Ok(())
    }

    /// Chooses the shape of a block: whole chunks, which cover as much of `request` as half of the memory holds.
    fn block_for(&self, request: &Selection) -> Vec<usize> {
        let mut block: Vec<usize> = self.demand.chunk.clone();
        for (axis, (steps, _)) in request.along.iter().enumerate().rev() {
            let sides = block.iter().zip(&self.demand.region).map(|(&len, all)| len.min(all.len()));
            let bytes: usize = sides.fold(self.addresses.size, usize::saturating_mul);
            let chunks: usize = steps.span().len().div_ceil(block[axis]);
            block[axis] *= chunks.min(self.capacity / 2 / bytes).max(1);
        }
        block
    }

    /// Returns the range along `axis` of the block that holds `index`. A block starts with the chunk that
    /// holds a multiple of `len`, so it has whole chunks even where those differ in length.
    fn block_at(&self, axis: usize, len: usize, index: usize) -> Range<usize> {
        let (demand, end): (&Demand, usize) = (&self.demand, self.addresses.shape[axis]);
        let start_of = |block: usize| match block * len {
            multiple if multiple < end => demand.chunk_at(axis, multiple).start,
            _ => end,
        };
        let block: usize = (demand.chunk_at(axis, index).end - 1) / len;
        demand.clipped(axis, start_of(block)..start_of(block + 1))
    }

    /// Spills the wanted chunks of a block together, in tiles that suit `request`.
    fn spill_block(&self, block: &Region, request: &Selection) -> Result<Contents> {
        let all: Selection = Selection::all_of(block, self.addresses.size);
        let mut chunks: Vec<Part> = self.split_into_chunks(&all);
        chunks.retain(|(chunk, _): &Part| self.demand.wanted_in(chunk) > 0);
        let take = |chunk: &Region| self.take(chunk);
        self.mover.spill_block(&self.demand, (block, &chunks), &take, request)
    }

    /// Removes a chunk from the cache, and returns its contents if it was there.
    fn take(&self, chunk: &Region) -> Option<Contents> {
        let mut state: MutexGuard<'_, CacheState> = lock(&self.state);
        state.release(chunk, self.demand.bytes_of(chunk));
        let slot: Slot = state.chunks.remove(chunk)?.slot;
        drop(state);
        lock(&slot).clone()
    }
}

/// Returns a slot's contents, which `make` gives if the slot is empty.
fn filled(slot: &Slot, make: impl FnOnce() -> Result<Contents>) -> Result<Contents> {
    let contents: &mut Option<Contents> = &mut lock(slot);
    let made: Contents = contents.take().map_or_else(make, Ok)?;
    Ok(contents.insert(made).clone())
}

impl CacheState {
    /// Whether a chunk is known to be wanted again, so that it may not be dropped.
    fn must_keep(&self, chunk: &Region) -> bool {
        self.keeps_all || self.dropped.contains(chunk)
    }

    fn note_in_memory(&mut self, chunk: &Region, bytes: usize) {
        // Another thread may have taken the entry while this one decoded.
        if let Some(Entry { age: age @ None, .. }) = self.chunks.get_mut(chunk) {
            *age = Some(self.next_age);
            self.in_memory.insert(self.next_age, chunk.clone());
            (self.next_age, self.held_bytes) = (self.next_age + 1, self.held_bytes + bytes);
        }
    }

    /// Stops counting a chunk of `bytes` among those in memory.
    fn release(&mut self, chunk: &Region, bytes: usize) {
        if let Some(age) = self.chunks.get_mut(chunk).and_then(|entry: &mut Entry| entry.age.take())
        {
            self.in_memory.remove(&age);
            self.held_bytes -= bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::chunked::selection::{Steps, piece_of};
    use crate::job::fetch_into;
    use crate::runtime::memory::layout::row_major_strides;
    use ndstream_kernels::builtin::movement::Axis;

    /// An array of u32 whose elements are their own positions. It counts how often each chunk is read.
    struct Counting {
        addresses: Addresses,
        chunk: Vec<usize>,
        decoded: Mutex<FxHashMap<Region, usize>>,
    }

    impl Store for Counting {
        fn read(&self, request: Request<'_>, packed: &mut [u8]) -> Result<()> {
            let shape = &self.addresses.shape;
            let whole: Region = shape.iter().map(|&len| 0..len).collect();
            let all: Vec<u32> = (0..shape.iter().product::<usize>() as u32).collect();
            for selection in self.addresses.selections(request) {
                selection.copy_from((&whole, bytemuck::cast_slice(&all)), 4, packed);
                let chunk_at = |axis: usize, at| piece_of(&whole[axis], self.chunk[axis], at);
                for (chunk, _) in selection.split(chunk_at) {
                    *lock(&self.decoded).entry(chunk).or_default() += 1;
                }
            }
            Ok(())
        }

        fn steps_in_chunk(&self, stride: usize) -> Option<usize> {
            Some(self.addresses.steps_in(&self.chunk, stride))
        }
    }

    #[test]
    fn requests_of_any_shape_get_their_elements_and_decode_each_chunk_once_or_twice() {
        let mut random = fastrand::Rng::with_seed(1);
        for case in 0..400 {
            let shape: Vec<usize> = (0..random.usize(1..4)).map(|_| random.usize(1..20)).collect();
            let mut some_box = || Vec::from_iter(shape.iter().map(|&len| random.usize(1..=len)));
            let (chunk, request) = (some_box(), some_box());
            let view: Vec<Steps> = Vec::from_iter(shape.iter().map(|&len| {
                let (first, step) = (random.usize(0..len.min(3)), random.usize(1..3));
                Steps { first, step, len: (len - first).div_ceil(step) }
            }));
            let addresses = Addresses::new(&shape, 4, Path::new("")).unwrap();
            let store = Arc::new(Counting { addresses, chunk, decoded: Mutex::default() });
            let is_exact = case % 2 == 0;
            let demand =
                Demand::new(&store.addresses.operand(store.clone()), vec![view.clone()], is_exact);
            let operand = cached(demand, 1 << random.usize(2..14));

            let along = view.iter().map(|&steps| (steps, 0)).collect();
            let mut requests = Selection { along, in_packed: 0 }
                .split(|axis, at| piece_of(&(0..shape[axis]), request[axis], at));
            random.shuffle(&mut requests);
            for (_, request) in requests {
                let steps = Vec::from_iter(request.along.iter().map(|(steps, _)| *steps));
                let lens = Vec::from_iter(steps.iter().map(|steps| steps.len));
                let to = row_major_strides(&lens, 4);
                let axes = Vec::from_iter((0..shape.len()).map(|k| Axis {
                    len: lens[k],
                    from: operand.strides[k] * steps[k].step as isize,
                    to: to[k],
                }));
                let from =
                    (0..shape.len()).map(|k| steps[k].first * operand.strides[k] as usize).sum();
                let mut found = vec![u32::MAX; request.len()];
                let cache = operand.store.as_deref().unwrap();
                fetch_into(cache, from, bytemuck::cast_slice_mut(&mut found), &axes, 4).unwrap();

                let expected = ndarray::indices(&lens[..]).into_iter().map(|index| {
                    let position =
                        |at, k: usize| at * shape[k] + steps[k].first + index[k] * steps[k].step;
                    (0..shape.len()).fold(0, position) as u32
                });
                assert_eq!(found, Vec::from_iter(expected), "case {case}");
            }
            // A request that needs blocks may come after others have finished some chunks.
            assert!(lock(&store.decoded).values().all(|&times| times <= 2), "case {case}");
        }
    }

    #[test]
    fn scattered_rows_decode_each_chunk_once() {
        let addresses = Addresses::new(&[64, 10], 4, Path::new("")).unwrap();
        let store = Arc::new(Counting { addresses, chunk: vec![4, 10], decoded: Mutex::default() });
        let view = vec![Steps::over(0..64), Steps::over(0..10)];
        let operand =
            cached(Demand::new(&store.addresses.operand(store.clone()), vec![view], false), 400);
        let cache = operand.store.as_deref().unwrap();
        cache.expect_scattered_reads();

        let mut random = fastrand::Rng::with_seed(2);
        for row in (0..500).map(|_| random.u32(0..64)) {
            let mut found = [u32::MAX; 10];
            let axes = [Axis { len: 10, from: operand.strides[1], to: 4 }];
            let from = row as usize * operand.strides[0] as usize;
            fetch_into(cache, from, bytemuck::cast_slice_mut(&mut found), &axes, 4).unwrap();
            assert_eq!(found.to_vec(), Vec::from_iter(row * 10..row * 10 + 10));
        }
        assert_eq!(Vec::from_iter(lock(&store.decoded).values().copied()), [1; 16]);
    }
}

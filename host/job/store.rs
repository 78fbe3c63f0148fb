//! A *store* holds an array that is not in memory, such as one in a file. A job asks the store for
//! one box at a time.
//!
//! A store's operand has addresses and strides like any other, so views and plans need not know of
//! the store. But only the store gives those addresses a meaning.

use crate::backend::Address;
use crate::{Error, Result};
use ndstream_kernels::builtin::movement::Axis;
use ndstream_kernels::builtin::strided;
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

pub(crate) trait Store: Send + Sync {
    /// Reads a box into `packed`, without gaps.
    fn read(&self, request: Request<'_>, packed: &mut [u8]) -> Result<()>;

    /// Writes a box from `packed`. Requests that are under way together never overlap.
    fn write(&self, _request: Request<'_>, _packed: &[u8]) -> Result<()> {
        unreachable!("an opened array is never a target")
    }

    /// Carries out the writes that the store has put off.
    fn finish_writes(&self) -> Result<()> {
        Ok(())
    }

    /// Returns how many steps of `stride` one stored chunk spans, if the store is encoded in
    /// chunks.
    fn steps_in_chunk(&self, _stride: usize) -> Option<usize> {
        None
    }

    /// If the chunks along the axis of `stride` differ in length, returns the one that holds `index`.
    fn chunk_at(&self, _stride: usize, _index: usize) -> Option<Range<usize>> {
        None
    }

    /// Returns how many steps of `stride` lead out of the chunk that holds `address`, if the store is a cache.
    fn steps_left(&self, _address: Address, _stride: isize) -> Option<usize> {
        None
    }

    /// Tells a store with a cache that reads will come back to its chunks in no order.
    fn expect_scattered_reads(&self) {}

    /// Returns the names that timelines give to the store's reading and to its writing.
    fn verbs(&self) -> [&'static str; 2] {
        ["read", "write"]
    }

    /// Fails if the array has changed since it was opened. A store of many files need only look at
    /// the files whose elements it has given out after `since`.
    fn check_unchanged(&self, _since: Instant) -> Result<()> {
        Ok(())
    }

    /// Compares the checksums that cover more than one read, after reading any bytes that they
    /// still lack.
    fn compare_checksums(&self) -> Result<()> {
        Ok(())
    }
}

/// Runs `work`, which reads `stores`, and fails if a store has changed or a checksum is wrong.
pub(crate) fn with_checks<'a>(
    stores: impl Iterator<Item = &'a dyn Store> + Clone,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if stores.clone().next().is_none() {
        return work();
    }
    let began: Instant = Instant::now();
    let check_unchanged =
        || stores.clone().try_for_each(|store: &dyn Store| store.check_unchanged(began));
    check_unchanged()?;
    let outcome: Result<()> =
        work().and_then(|()| stores.clone().try_for_each(Store::compare_checksums));
    // A change may be what made the work fail, so the change is reported first.
    check_unchanged().and(outcome)
}

/// Wraps the store of an array of which a part is about to be copied and kept. Every later check
/// then covers that part too, so that its old values never meet new values from the rest of the
/// array.
pub(crate) fn checked_from_now(store: Arc<dyn Store>) -> Arc<dyn Store> {
    Arc::new(PartlyCopied { store, copied: Instant::now() })
}

struct PartlyCopied {
    store: Arc<dyn Store>,
    copied: Instant,
}

impl Store for PartlyCopied {
    fn read(&self, request: Request<'_>, packed: &mut [u8]) -> Result<()> {
        self.store.read(request, packed)
    }

    fn steps_in_chunk(&self, stride: usize) -> Option<usize> {
        self.store.steps_in_chunk(stride)
    }

    fn chunk_at(&self, stride: usize, index: usize) -> Option<Range<usize>> {
        self.store.chunk_at(stride, index)
    }

    fn verbs(&self) -> [&'static str; 2] {
        self.store.verbs()
    }

    fn check_unchanged(&self, since: Instant) -> Result<()> {
        self.store.check_unchanged(since.min(self.copied))
    }

    fn compare_checksums(&self) -> Result<()> {
        self.store.compare_checksums()
    }
}

/// Allocates a buffer of zeroes. Its size may come from a file, so a lack of memory is an error and
/// not an abort.
pub(crate) fn zeroed_bytes(len: usize) -> Result<Vec<u8>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| Error::System {
        what: "memory for a file's elements",
        problem: format!("{len} bytes are too many; lower the chunk size or the budget"),
    })
}

/// A box of a store's elements.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    /// The address of the box's lowest element.
    pub first: Address,
    /// The axes for copying from the store to a packed copy, innermost first. All strides are
    /// positive.
    pub axes: &'a [Axis],
    /// The size of an element in bytes.
    pub size: usize,
}

/// Copies a box with any strides from an array, which is in `store` or else in memory.
///
/// # Safety
/// The box must be valid to write at `to`, and nothing else may use it there. Without a store, the
/// box must also be valid to read at `from`, and the two must not overlap.
pub(crate) unsafe fn fetch(
    store: Option<&dyn Store>,
    (from, to): (Address, Address),
    axes: &[Axis],
    size: usize,
) -> Result<()> {
    let Some(store) = store else {
        // SAFETY: there is no store, so `fetch` requires the box to be valid at both ends.
        unsafe { strided::copy(from as *const u8, to as *mut u8, axes, size) };
        return Ok(());
    };
    if axes.iter().any(|axis| axis.len == 0) {
        return Ok(());
    }
    let mut onward: SmallVec<[Axis; 4]> =
        axes.iter().copied().filter(|axis| axis.len > 1).collect();
    onward.sort_by_key(|axis| axis.from.unsigned_abs());
    // The store gives each element once, and in ascending order. A second copy then reverses and
    // repeats the elements.
    let mut forwards: SmallVec<[Axis; 4]> = SmallVec::new();
    let (mut first, mut first_in_packed, mut bytes) = (from, 0, size);
    for axis in onward.iter_mut().filter(|axis| axis.from != 0) {
        forwards.push(Axis { len: axis.len, from: axis.from.abs(), to: bytes as isize });
        if axis.from < 0 {
            first -= (axis.len - 1) * axis.from.unsigned_abs();
            first_in_packed += (axis.len - 1) * bytes;
        }
        axis.from = axis.from.signum() * bytes as isize;
        bytes *= axis.len;
    }
    let request = Request { first, axes: &forwards, size };
    if onward.iter().all(|axis| axis.from == axis.to && axis.from > 0) {
        // SAFETY: `fetch` requires the box at `to` to be writable and unused by others, and the
        // test above shows that it is `bytes` bytes without gaps.
        return store.read(request, unsafe { std::slice::from_raw_parts_mut(to as _, bytes) });
    }
    let mut packed: Vec<u8> = zeroed_bytes(bytes)?;
    store.read(request, &mut packed)?;
    // SAFETY: the source strides now describe `packed`, and `fetch` requires the box at `to` to be
    // writable.
    unsafe { strided::copy(packed.as_ptr().add(first_in_packed), to as *mut u8, &onward, size) };
    Ok(())
}

/// As [`fetch`], from a store to the start of a slice. No stride in the slice may be negative, and no length 0.
pub(crate) fn fetch_into(
    store: &dyn Store,
    from: Address,
    to: &mut [u8],
    axes: &[Axis],
    size: usize,
) -> Result<()> {
    assert!(lies_in(to, axes, |axis: &Axis| axis.to, size));
    // SAFETY: the box lies inside the slice, which is borrowed mutably.
    unsafe { fetch(Some(store), (from, to.as_mut_ptr() as Address), axes, size) }
}

/// Copies a box between the starts of two slices. No stride may be negative, and no length 0.
pub(crate) fn copy_box(from: &[u8], to: &mut [u8], axes: &[Axis], size: usize) {
    assert!(lies_in(from, axes, |axis: &Axis| axis.from, size));
    assert!(lies_in(to, axes, |axis: &Axis| axis.to, size));
    // SAFETY: the box lies inside both slices.
    unsafe { strided::copy(from.as_ptr(), to.as_mut_ptr(), axes, size) }
}

/// Returns an axis of the same copy in the other direction.
pub(crate) fn backwards(axis: &Axis) -> Axis {
    Axis { len: axis.len, from: axis.to, to: axis.from }
}

/// Whether a box that starts where `bytes` do, and has the strides that `stride` picks, ends within them.
fn lies_in(bytes: &[u8], axes: &[Axis], stride: fn(&Axis) -> isize, size: usize) -> bool {
    let end: Option<usize> = axes.iter().try_fold(size, |end: usize, axis: &Axis| {
        let steps: usize = axis.len.checked_sub(1)?;
        end.checked_add(steps.checked_mul(usize::try_from(stride(axis)).ok()?)?)
    });
    end.is_some_and(|end: usize| end <= bytes.len())
}

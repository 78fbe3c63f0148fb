//! Turns writes that would reach a file without chunks in short runs into long ones.
//!
//! The file's addresses are cut into *windows*, each of which fits in memory. Short runs, such as those of a few
//! columns of a row-major array, are collected by their windows. Whenever they fill their memory, they move to a
//! temporary file, the *log*, in one write. When the pass is over, each window is put together, and written in one piece.
//! Nothing here depends on the array's shape, or on the order of the writes.

use super::flat::{FlatStore, span};
use crate::Result;
use crate::job::{Request, Store, copy_box, zeroed_bytes};
use crate::sync::lock;
use ndstream_kernels::builtin::movement::Axis;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

/// A run of fewer bytes than this costs more as a system call than it does on its way through the log.
const SHORT_WRITE: usize = 4 << 10;
/// A request with fewer runs than this is written at once, however short they are.
const LEAST_RUNS: usize = 8;
/// A window is put together only if its runs fill one part in so many of their range. Fewer would hardly touch.
const SPARSE: usize = 16;

/// Returns a store for the same elements as `file`, which must have no chunks, and whose elements have `size` bytes.
/// What is written to it may reach the file only in [`Store::finish_writes`]. It takes about `capacity` bytes of memory.
pub(crate) fn with_long_writes(
    file: Arc<dyn Store>,
    size: usize,
    capacity: usize,
) -> Arc<dyn Store> {
    let window: usize = window_bytes(capacity).next_multiple_of(size);
    Arc::new(LongWrites { file, size, window, held: Mutex::default() })
}

/// A window shares the memory with its flags, with the collected runs, and with their copy on its way to the log.
fn window_bytes(capacity: usize) -> usize {
    (capacity / 4).max(1)
}

/// The parts of a result's chunks wait in a file. If they have short runs even there, as the tiles of a product do, those are
/// put together in so many bytes.
pub(crate) const MEMORY_FOR_PARTS: usize = 8 << 20;

/// Whether a request of so many `bytes`, in runs of `run` bytes, is put off.
pub(crate) fn is_short_write(run: usize, bytes: usize) -> bool {
    run < SHORT_WRITE && bytes / run >= LEAST_RUNS
}

/// Returns about how many of the `short` bytes that a store of `capacity` puts off go through its log.
pub(crate) fn logged_bytes(short: usize, capacity: usize) -> usize {
    // The last runs stay in memory.
    short - short % window_bytes(capacity)
}

struct LongWrites {
    file: Arc<dyn Store>,
    /// The bytes of an element.
    size: usize,
    /// The bytes of a window.
    window: usize,
    held: Mutex<HeldRuns>,
}

/// The runs that have yet to reach the file.
#[derive(Default)]
struct HeldRuns {
    /// The windows that have any, by their first addresses.
    windows: BTreeMap<usize, Window>,
    bytes_in_memory: usize,
    /// The number of all runs, and the bytes of their elements.
    runs: usize,
    bytes: usize,
    log: Option<FlatStore>,
    log_len: usize,
}

/// The runs of one window, as *records*. A record is a [`Header`], which the elements of its runs follow.
struct Window {
    /// The range from the lowest address of any run to the highest.
    addresses: Range<usize>,
    in_memory: Vec<u8>,
    /// The window's latest batch of records in the log. Each batch starts with the place of the one before, so the
    /// memory that a window takes does not grow with the log.
    in_log: Place,
    /// The bytes of the elements in all records.
    bytes: usize,
}

/// The address of a record's first run, the bytes of each run, the number of runs, and their stride.
type Header = [usize; 4];

/// The offset and the length of a batch in the log. A length of 0 stands for none.
type Place = [usize; 2];

/// Returns the bytes in each run of a request, and the axes that lead from run to run.
fn run_and_axes(Request { axes, size, .. }: Request<'_>) -> (usize, Vec<Axis>) {
    let mut moving = axes.iter().copied().filter(|axis: &Axis| axis.len > 1).peekable();
    let mut run: usize = size;
    while let Some(axis) = moving.next_if(|axis: &Axis| axis.from as usize == run) {
        run *= axis.len;
    }
    (run, moving.collect())
}

impl LongWrites {
    /// Adds the runs of `run` bytes that start at `first`, and lie along `axes`, to their windows.
    fn collect(&self, held: &mut HeldRuns, first: usize, run: usize, axes: &[Axis], packed: &[u8]) {
        if let [inner @ .., outer] = axes
            && !inner.is_empty()
        {
            for (step, packed) in packed.chunks(outer.to as usize).enumerate() {
                self.collect(held, first + step * outer.from as usize, run, inner, packed);
            }
            return;
        }
        let stride: usize = axes.first().map_or(run, |axis: &Axis| axis.from as usize);
        let mut done: usize = 0;
        while done < packed.len() {
            let address: usize = first + done / run * stride + done % run;
            let (start, room): (usize, usize) =
                (address - address % self.window, self.window - address % self.window);
            // A run that crosses the end of a window is cut there, and each part is a record.
            let (len, count): (usize, usize) = match done % run {
                0 if run <= room => {
                    (run, ((room - run) / stride + 1).min((packed.len() - done) / run))
                }
                in_run => (room.min(run - in_run), 1),
            };
            held.add(start, [address, len, count, stride], &packed[done..][..len * count]);
            done += len * count;
        }
    }

    /// Writes all runs that are held to the file.
    fn write_held(&self, held: &mut HeldRuns) -> Result<()> {
        let HeldRuns { windows, log, .. }: HeldRuns = std::mem::take(held);
        let log: Option<&FlatStore> = log.as_ref();
        windows.into_values().try_for_each(|window: Window| {
            if window.bytes >= window.addresses.len() / SPARSE {
                return self.write_window(&window, log);
            }
            window.for_each_record(log, |header: Header, elements: &[u8]| {
                self.write_runs(header, elements)
            })
        })
    }

    fn write_window(&self, window: &Window, log: Option<&FlatStore>) -> Result<()> {
        let start: usize = window.addresses.start;
        let (size, len): (usize, usize) = (self.size, window.addresses.len());
        // The window's other elements may be another process's to write, so flags tell them apart.
        let (mut memory, mut flags): (Vec<u8>, Vec<u8>) =
            (zeroed_bytes(len)?, zeroed_bytes(len / size)?);
        window.for_each_record(log, |[first, run, count, stride]: Header, elements: &[u8]| {
            let axis = |len: usize, from: usize, to: usize| Axis {
                len,
                from: from as isize,
                to: to as isize,
            };
            let (at, in_run): (usize, usize) = (first - start, run / size);
            let axes: [Axis; 2] = [axis(in_run, size, size), axis(count, run, stride)];
            let moving: &[Axis] = &axes[usize::from(in_run == 1)..];
            copy_box(elements, &mut memory[at..], moving, size);
            let axes: [Axis; 2] = [axis(in_run, 0, 1), axis(count, 0, stride / size)];
            copy_box(&[1], &mut flags[at / size..], &axes[usize::from(in_run == 1)..], 1);
            Ok(())
        })?;
        let write = |at: usize, len: usize| {
            self.write_runs([start + at, len, 1, len], &memory[at..][..len])
        };
        if !flags.contains(&0) {
            return write(0, len);
        }
        let mut at: usize = 0;
        for alike in flags.chunk_by(u8::eq) {
            if alike[0] == 1 {
                write(at, alike.len() * size)?;
            }
            at += alike.len() * size;
        }
        Ok(())
    }

    fn write_runs(&self, [first, run, count, stride]: Header, elements: &[u8]) -> Result<()> {
        let size: usize = self.size;
        let axes: &[Axis] = &[
            Axis { len: run / size, from: size as isize, to: size as isize },
            Axis { len: count, from: stride as isize, to: run as isize },
        ];
        self.file.write(Request { first, axes, size }, elements)
    }
}

impl HeldRuns {
    /// Adds a record to the window that begins at `start`.
    fn add(&mut self, start: usize, header: Header, elements: &[u8]) {
        let [first, run, count, stride]: Header = header;
        let end: usize = first + (count - 1) * stride + run;
        let new =
            || Window { addresses: first..end, in_memory: Vec::new(), in_log: [0; 2], bytes: 0 };
        let window: &mut Window = self.windows.entry(start).or_insert_with(new);
        window.addresses = window.addresses.start.min(first)..window.addresses.end.max(end);
        window.in_memory.extend_from_slice(bytemuck::bytes_of(&header));
        window.in_memory.extend_from_slice(elements);
        window.bytes += elements.len();
        self.bytes_in_memory += size_of::<Header>() + elements.len();
        (self.runs, self.bytes) = (self.runs + count, self.bytes + elements.len());
    }

    /// Whether any run may lie within `addresses`.
    fn may_overlap(&self, addresses: Range<usize>) -> bool {
        let earlier =
            self.windows.range(..addresses.end).rev().map(|(_, window)| &window.addresses);
        earlier
            .take_while(|held: &&Range<usize>| held.end > addresses.start)
            .any(|held: &Range<usize>| held.start < addresses.end)
    }

    fn move_to_log(&mut self) -> Result<()> {
        let log: &FlatStore = match &mut self.log {
            Some(log) => log,
            none => none.insert(FlatStore::nameless(&std::env::temp_dir())?),
        };
        let mut batches: Vec<u8> = Vec::new();
        for window in self.windows.values().filter(|window| !window.in_memory.is_empty()) {
            batches.extend_from_slice(bytemuck::bytes_of(&window.in_log));
            batches.extend_from_slice(&window.in_memory);
        }
        log.write(Request { first: self.log_len, axes: &[], size: batches.len() }, &batches)?;
        for window in self.windows.values_mut().filter(|window| !window.in_memory.is_empty()) {
            let len: usize = size_of::<Place>() + std::mem::take(&mut window.in_memory).len();
            window.in_log = [self.log_len, len];
            self.log_len += len;
        }
        self.bytes_in_memory = 0;
        Ok(())
    }
}

impl Window {
    /// Calls `visit` with the header and the elements of each record.
    fn for_each_record(
        &self,
        log: Option<&FlatStore>,
        mut visit: impl FnMut(Header, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut visit_all = |mut records: &[u8]| {
            while let Some((header, rest)) = records.split_at_checked(size_of::<Header>()) {
                let header @ [_, run, count, _]: Header = bytemuck::pod_read_unaligned(header);
                visit(header, &rest[..run * count])?;
                records = &rest[run * count..];
            }
            Result::Ok(())
        };
        let read = |first: usize, size: usize| {
            let mut bytes: Vec<u8> = zeroed_bytes(size)?;
            log.expect("a batch lies in the log")
                .read(Request { first, axes: &[], size }, &mut bytes)?;
            Result::Ok(bytes)
        };
        let (mut latest_first, mut place): (Vec<Place>, Place) = (Vec::new(), self.in_log);
        while place[1] > 0 {
            latest_first.push(place);
            place = bytemuck::pod_read_unaligned(&read(place[0], size_of::<Place>())?);
        }
        for [first, len] in latest_first.into_iter().rev() {
            visit_all(&read(first + size_of::<Place>(), len - size_of::<Place>())?)?;
        }
        visit_all(&self.in_memory)
    }
}

impl Store for LongWrites {
    fn read(&self, request: Request<'_>, packed: &mut [u8]) -> Result<()> {
        self.finish_writes()?;
        self.file.read(request, packed)
    }

    fn write(&self, request: Request<'_>, packed: &[u8]) -> Result<()> {
        let (run, axes): (usize, Vec<Axis>) = run_and_axes(request);
        let is_short: bool = is_short_write(run, packed.len());
        let mut held: MutexGuard<'_, HeldRuns> = lock(&self.held);
        // Long runs must not overtake the runs that are held, which may be older values of the same elements.
        let must_follow: bool = held.may_overlap(request.first..request.first + span(&axes, run));
        // A few short runs, as at the end of each row, are written first, so that they do not draw all long ones into the log.
        let mean_run: usize = (held.bytes + packed.len()) / (held.runs + packed.len() / run).max(1);
        if !is_short && (!must_follow || mean_run >= SHORT_WRITE) {
            if must_follow {
                self.write_held(&mut held)?;
            }
            drop(held);
            return self.file.write(request, packed);
        }
        self.collect(&mut held, request.first, run, &axes, packed);
        if held.bytes_in_memory <= self.window {
            return Ok(());
        }
        // The log only saves time. So if there is no room for it, the runs are written early.
        held.move_to_log().or_else(|_| self.write_held(&mut held))
    }

    fn finish_writes(&self) -> Result<()> {
        self.write_held(&mut lock(&self.held))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::chunked::{Selection, piece_of};
    use crate::job::copy_box;

    /// A file in memory that counts its runs.
    #[derive(Default)]
    struct Counting(Mutex<(Vec<u8>, usize)>);

    impl Store for Counting {
        fn read(&self, _: Request<'_>, _: &mut [u8]) -> Result<()> {
            unreachable!()
        }

        fn write(&self, request: Request<'_>, packed: &[u8]) -> Result<()> {
            let (bytes, runs) = &mut *lock(&self.0);
            let axes = Vec::from_iter(request.axes.iter().map(crate::job::backwards));
            copy_box(packed, &mut bytes[request.first..], &axes, request.size);
            *runs += packed.len() / run_and_axes(request).0;
            Ok(())
        }
    }

    /// Writes the boxes that `is_written` picks of each grid in turn, and returns the number of runs that the file got.
    fn write(
        shape: &[usize],
        grids: &[Vec<usize>],
        capacity: usize,
        mut is_written: impl FnMut() -> bool,
    ) -> usize {
        let whole = Vec::from_iter(shape.iter().map(|&len| 0..len));
        let mut expected = vec![0; shape.iter().product::<usize>() * 4];
        let file = Arc::new(Counting(Mutex::new((expected.clone(), 0))));
        let (store, mut random) =
            (with_long_writes(file.clone(), 4, capacity), fastrand::Rng::with_seed(2));
        let boxes = grids.iter().flat_map(|sides| {
            Selection::all_of(&whole, 4).split(|k, at| piece_of(&whole[k], sides[k], at))
        });
        for (region, _) in boxes.filter(|_| is_written()) {
            let part = Selection::all_of(&region, 4);
            let (mut packed, (first, axes)) = (vec![0; part.len() * 4], part.moves_from(&whole, 4));
            random.fill(&mut packed);
            store.write(Request { first, axes: &axes, size: 4 }, &packed).unwrap();
            let axes = Vec::from_iter(axes.iter().map(crate::job::backwards));
            copy_box(&packed, &mut expected[first..], &axes, 4);
        }
        store.finish_writes().unwrap();
        let (bytes, runs) = &*lock(&file.0);
        assert!(*bytes == expected, "{shape:?} in {grids:?}");
        *runs
    }

    #[test]
    fn the_file_gets_the_last_value_of_each_element_that_was_written() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let shape = Vec::from_iter((0..random.usize(2..5)).map(|_| random.usize(1..16)));
            let mut some_box =
                || Vec::from_iter(shape.iter().map(|&len| random.usize(len.div_ceil(4)..=len)));
            let grids = [some_box(), some_box(), some_box()];
            write(&shape, &grids, 1 << random.usize(4..18), || random.u8(..8) > 0);
        }
    }

    #[test]
    fn a_short_end_of_each_row_does_not_hold_up_the_long_runs() {
        // Each of the 20 rows arrives in three runs, and then once more in one.
        let grids = [vec![10, 1, 2400], vec![10, 1, 4900]];
        assert_eq!(write(&[10, 2, 4900], &grids, 1 << 20, || true), 20 * 4);
    }

    #[test]
    fn columns_reach_the_file_in_whole_windows() {
        assert_eq!(write(&[1000, 30], &[vec![1000, 1]], 4 * 12_000, || true), 10);
        // Here the array is so much larger than the memory that a list of all batches would not fit.
        assert_eq!(write(&[1000, 300], &[vec![1000, 1]], 4 * 12_000, || true), 100);
    }
}

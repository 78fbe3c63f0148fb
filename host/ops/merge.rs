//! The step that lets a sort merge rows which are too long for the device.
//!
//! A row consists of sorted *runs*, and each *group* of so many runs is to become one. This operation
//! gives each *block* of the result just the elements that belong there, though not yet in order. The
//! host finds those by bisecting the runs, so each element crosses the link once. Sorting the blocks
//! then finishes the merge.
//!
//! The search starts where the block before has ended, and looks no further ahead than it must. So it goes
//! forwards through each run, and a cache before a spilled array reads each part of that about once.

use super::sort::{Direction, SortInput};
use crate::Result;
use crate::backend::Address;
use crate::graph::{
    IndexMap, Invocation, Operation, Output, Picking, Reading, Runner, Value, Writing,
};
use crate::graph::{copy_job, placed, zeroed_memory};
use crate::job::{Job, Operand, fetch};
use crate::sync::lock;
use ndstream_kernels::builtin::movement::Axis;
use ndstream_kernels::builtin::order::Order;
use ndstream_kernels::builtin::pieces::Type;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::hash::Hasher;
use std::ops::Range;
use std::sync::Mutex;

/// The host reads this many keys at once, since the last steps of a bisection lie close together.
const PAGE: usize = 256;

/// A *share* is what one run gives to a block. A search first looks at least so many elements around its expected end.
const LEAST_REACH: usize = 32;
/// Each further try looks this many times as far.
const GROWTH: usize = 4;

/// Shares of fewer bytes than this are packed on the host, since a job for each would cost more.
const LEAST_COPIED: usize = 64 << 10;

struct Merge {
    /// The types of the keys and of any payload.
    dtypes: Vec<Type>,
    order: Order,
    /// The lengths of a block, a run and a group. Each is a multiple of the one before.
    lengths: [usize; 3],
    /// For each row of the last invocation, where its last block ended in each run. The next search starts there, but
    /// takes nothing on trust, since that invocation may have been part of another evaluation.
    last_ends: Mutex<FxHashMap<usize, Vec<usize>>>,
}

/// Regroups each row of a matrix, whose length is a multiple of a block's. `lengths` are those of a
/// block, a run and a group. Equal keys keep their order.
pub(crate) fn regroup_runs(
    runs: &SortInput,
    direction: Direction,
    lengths: [usize; 3],
) -> Result<SortInput> {
    let &[rows, len] = runs.keys.shape() else { unreachable!("the runs are the rows of a matrix") };
    let dtypes: Vec<Type> = runs.arrays().map(Value::dtype).collect();
    let operation: Merge =
        Merge { order: direction.order(dtypes[0]), dtypes, lengths, last_ends: Mutex::default() };
    let whole_row: IndexMap = IndexMap::picking(&[rows, len, len], 2, [Some(0), None, Some(1)]);
    let inputs = runs.arrays().map(|array: &Value| array.view(&whole_row));
    Ok(runs.like(&Value::call(operation, &[rows, len], inputs)?))
}

impl Operation for Merge {
    fn name(&self) -> &'static str {
        "merge"
    }

    fn reading(&self, _input: usize) -> Reading {
        Reading::Picked(Picking::Runs(self.lengths[2].div_ceil(self.lengths[1])))
    }

    fn outputs(&self) -> Vec<Output> {
        self.dtypes.iter().copied().map(Output::plain).collect()
    }

    fn writing(&self) -> Writing {
        Writing::OnDevice
    }

    fn reads_on_gpu(&self, _input: usize, _lengths: &[usize]) -> usize {
        1
    }

    fn counted_elements(&self, lengths: &[usize]) -> usize {
        lengths.iter().product::<usize>() * self.dtypes.len()
    }

    fn can_run_dry(&self) -> bool {
        false
    }

    fn describe_for_replay(&self, _hasher: &mut dyn Hasher) -> bool {
        false
    }

    unsafe fn run(&self, invocation: Invocation<'_>, runner: &mut dyn Runner) -> Result<()> {
        let Invocation { bounds, inputs, outputs, .. } = &invocation;
        let (wanted, len): (&Range<usize>, usize) = (&bounds[1], inputs[0].shape[2]);
        let [block, run, group]: [usize; 3] = self.lengths;
        let mut last_ends: FxHashMap<usize, Vec<usize>> =
            std::mem::take(&mut lock(&self.last_ends));
        for (row, number) in bounds[0].clone().enumerate() {
            let all_keys: Operand = part_of_row(&inputs[0], row, 0..len);
            // Each block starts in each run where the block before has ended.
            let mut starts: Vec<usize> = Vec::new();
            for first in (wanted.start / block * block..wanted.end).step_by(block) {
                let in_group: Range<usize> =
                    first / group * group..len.min((first / group + 1) * group);
                let runs: Vec<Range<usize>> = in_group
                    .clone()
                    .step_by(run)
                    .map(|start: usize| start..len.min(start + run))
                    .collect();
                let mut keys: Keys<'_> =
                    Keys { merge: self, all: &all_keys, runner, pages: FxHashMap::default() };
                if starts.is_empty() || first == in_group.start {
                    let before: usize = first - in_group.start;
                    let in_proportion = |run: &Range<usize>| {
                        run.start
                            + (run.len() as f64 * before as f64 / in_group.len() as f64) as usize
                    };
                    let is_in_group = |ends: &Vec<usize>| {
                        before > 0
                            && ends.len() == runs.len()
                            && (runs[0].start..=runs[0].end).contains(&ends[0])
                    };
                    let guesses: Vec<usize> = (last_ends.remove(&number).filter(is_in_group))
                        .unwrap_or_else(|| runs.iter().map(in_proportion).collect());
                    // SAFETY: the keys are an input of the invocation, and the runs lie within them.
                    starts = unsafe { keys.ends_near(&runs, &guesses, before)? };
                }
                let candidates =
                    starts.iter().zip(&runs).map(|(&start, run)| start..run.end.min(start + block));
                // SAFETY: the keys are an input of the invocation, and the candidates lie within them.
                let ends: Vec<usize> =
                    unsafe { keys.ends_near(&Vec::from_iter(candidates), &starts, block)? };

                // The box may hold only a part of the block, and so of what each run gives to it.
                let (mut place, mut shares): (usize, Vec<Range<usize>>) = (first, Vec::new());
                for (&start, &end) in starts.iter().zip(&ends) {
                    let to: Range<usize> =
                        place.max(wanted.start)..wanted.end.min(place + end - start);
                    shares.extend(
                        (!to.is_empty()).then(|| start + to.start - place..start + to.end - place),
                    );
                    place += end - start;
                }
                let to: Range<usize> =
                    first.max(wanted.start) - wanted.start..place.min(wanted.end) - wanted.start;
                for ((input, output), &dtype) in inputs.iter().zip(outputs).zip(&self.dtypes) {
                    let (from, to): (Operand, Operand) =
                        (part_of_row(input, row, 0..len), part_of_row(output, row, to.clone()));
                    // SAFETY: the shares lie within an input, and together are as long as this part of an output.
                    unsafe { self.copy_shares(dtype, (&from, &shares), &to, runner)? };
                }
                starts = ends;
            }
            lock(&self.last_ends).insert(number, starts);
        }
        Ok(())
    }
}

impl Merge {
    /// Copies the `shares` of the row `from`, one after another, to the row `to`.
    ///
    /// # Safety
    /// `from` must be readable and hold the shares. `to` must be writable, and as long as all of them.
    unsafe fn copy_shares(
        &self,
        dtype: Type,
        (from, shares): (&Operand, &[Range<usize>]),
        to: &Operand,
        runner: &mut dyn Runner,
    ) -> Result<()> {
        let (len, size): (usize, usize) = (to.shape[0], dtype.size());
        let packs: bool = from.on_device.is_none() && len * size < shares.len() * LEAST_COPIED;
        let mut memory: Vec<u128> = zeroed_memory(if packs { len * size } else { 0 })?;
        let packed: Operand =
            Operand::new(memory.as_mut_ptr() as Address, vec![len], vec![size as isize], size);
        let job = |from: Operand, to: Operand| {
            copy_job(dtype, from, to).map(|job| Job { name: self.name(), ..job })
        };
        let mut place: usize = 0;
        for share in shares {
            let places: Range<usize> = place..place + share.len();
            place = places.end;
            let share: Operand = part_of_row(from, 0, share.clone());
            // SAFETY: the share lies within `from`, and its places within both `to` and the packed memory.
            unsafe {
                match packs {
                    true => read_on_host(&share, part_of_row(&packed, 0, places).address)?,
                    false => runner.execute(job(share, part_of_row(to, 0, places))?)?,
                }
            }
        }
        // SAFETY: the packed memory has been filled, and outlives the job.
        if packs { unsafe { runner.execute(job(packed, to.clone())?) } } else { Ok(()) }
    }
}

/// Copies a row from the host's memory or from a store to `to`, without gaps.
///
/// # Safety
/// The row must be readable on the host, and `to` have room for it.
unsafe fn read_on_host(row: &Operand, to: Address) -> Result<()> {
    let axis: Axis = Axis { len: row.shape[0], from: row.strides[0], to: row.size as isize };
    // SAFETY: the row is readable, and `to` has room for its elements.
    unsafe { fetch(row.store.as_deref(), (row.address, to), &[axis], row.size) }
}

/// The elements at `range` along the last axis of `array`, in its row with this number.
fn part_of_row(array: &Operand, row: usize, range: Range<usize>) -> Operand {
    let rank: usize = array.shape.len();
    let mut map: IndexMap = IndexMap::picking(&array.shape[rank - 1..], rank, [Some(rank - 1)]);
    map.offsets[0] = row;
    placed(array, &map, &[range])
}

/// The keys of one row, as the host reads them.
struct Keys<'a> {
    merge: &'a Merge,
    all: &'a Operand,
    runner: &'a mut dyn Runner,
    /// The keys that have been read, by the number of their page.
    pages: FxHashMap<usize, Vec<u64>>,
}

impl Keys<'_> {
    /// The key at `position`, and that position, which breaks ties.
    ///
    /// # Safety
    /// `self.all` must be readable, and have that position.
    unsafe fn rank(&mut self, position: usize) -> Result<(u64, usize)> {
        let page: &Vec<u64> = match self.pages.entry(position / PAGE) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let (first, size): (usize, usize) = (position / PAGE * PAGE, self.all.size);
                let from: Operand =
                    part_of_row(self.all, 0, first..self.all.shape[0].min(first + PAGE));
                let (mut bits, len): ([u64; PAGE], usize) = ([0; PAGE], from.shape[0]);
                let to: Address = bits.as_mut_ptr() as Address;
                // SAFETY: the page lies within the keys, and `bits` has room for it and outlives the copy.
                unsafe {
                    if from.on_device.is_some() {
                        let to: Operand = Operand::new(to, vec![len], vec![size as isize], size);
                        self.runner.execute_uncounted(copy_job(self.merge.dtypes[0], from, to)?)?;
                    } else {
                        read_on_host(&from, to)?;
                    }
                }
                let order: Order = self.merge.order;
                new.insert(match size {
                    4 => bytemuck::cast_slice(&bits)[..len]
                        .iter()
                        .map(|&bits: &u32| order.key(bits).into())
                        .collect(),
                    _ => bits[..len].iter().map(|&bits: &u64| order.key(bits)).collect(),
                })
            }
        };
        Ok((page[position % PAGE], position))
    }

    /// As [`ends_of_lowest`](Self::ends_of_lowest), but the search keeps as near to the `guesses` as it can.
    ///
    /// # Safety
    /// `self.all` must be readable, and hold the runs.
    unsafe fn ends_near(
        &mut self,
        runs: &[Range<usize>],
        guesses: &[usize],
        count: usize,
    ) -> Result<Vec<usize>> {
        let clamped = |(run, guess): (&Range<usize>, usize)| guess.clamp(run.start, run.end);
        let guesses: Vec<usize> = runs.iter().zip(guesses.iter().copied()).map(clamped).collect();
        let guessed: usize = runs.iter().zip(&guesses).map(|(run, guess)| guess - run.start).sum();
        // Each run is expected to make up an equal part of what the guesses lack, or have too much.
        let shift: isize = (count as isize - guessed as isize) / runs.len() as isize;
        let shifted = guesses.iter().map(|guess: &usize| guess.saturating_add_signed(shift));
        let guesses: Vec<usize> = runs.iter().zip(shifted).map(clamped).collect();
        let mut reaches: Vec<usize> = vec![shift.unsigned_abs() / GROWTH + LEAST_REACH; runs.len()];
        loop {
            let window = |k: usize| {
                let (run, guess, reach): (&Range<usize>, usize, usize) =
                    (&runs[k], guesses[k], reaches[k]);
                guess.saturating_sub(reach).max(run.start)..run.end.min(guess.saturating_add(reach))
            };
            let windows: Vec<Range<usize>> = (0..runs.len()).map(window).collect();
            let below: usize =
                runs.iter().zip(&windows).map(|(run, window)| window.start - run.start).sum();
            let within: usize =
                count.saturating_sub(below).min(windows.iter().map(Range::len).sum());
            // SAFETY: the windows lie within the runs.
            let ends: Vec<usize> = unsafe { self.ends_of_lowest(windows.clone(), within)? };
            // The ends are right if each has a key of its window on either side, or is an end of its run.
            let mut are_right: bool = true;
            for (k, &end) in ends.iter().enumerate() {
                if (end == windows[k].start && end > runs[k].start)
                    || (end == windows[k].end && end < runs[k].end)
                {
                    (reaches[k], are_right) = (reaches[k].saturating_mul(GROWTH), false);
                }
            }
            if are_right {
                return Ok(ends);
            }
        }
    }

    /// For each of the sorted `runs`, the end of its share of the `count` lowest elements of all.
    ///
    /// # Safety
    /// `self.all` must be readable, and hold the runs.
    unsafe fn ends_of_lowest(
        &mut self,
        mut runs: Vec<Range<usize>>,
        mut count: usize,
    ) -> Result<Vec<usize>> {
        // Each run shrinks to the elements that are still in doubt, and `count` of those are among the lowest.
        while count > 0 {
            // The pivot is the middle of the run that has the middle one of all those elements.
            let mut to_skip: usize = runs.iter().map(Range::len).sum::<usize>() / 2;
            let holds_middle = |run: &&Range<usize>| {
                to_skip.checked_sub(run.len()).inspect(|&left| to_skip = left).is_none()
            };
            let middle: usize = runs
                .iter()
                .find(holds_middle)
                .map(|run| run.start.midpoint(run.end - 1))
                .expect("elements are left");
            // SAFETY: each position lies within one of the runs.
            let pivot: (u64, usize) = unsafe { self.rank(middle)? };
            let mut ends: Vec<usize> = Vec::with_capacity(runs.len());
            for mut left in runs.iter().cloned() {
                while !left.is_empty() {
                    let middle: usize = left.start.midpoint(left.end - 1);
                    // SAFETY: each position lies within one of the runs.
                    match unsafe { self.rank(middle)? } <= pivot {
                        true => left.start = middle + 1,
                        false => left.end = middle,
                    }
                }
                ends.push(left.start);
            }
            let up_to_pivot: usize = runs.iter().zip(&ends).map(|(run, end)| end - run.start).sum();
            let is_among_lowest: bool = up_to_pivot <= count;
            for (run, end) in runs.iter_mut().zip(ends) {
                *run = if is_among_lowest {
                    end..run.end
                } else {
                    run.start..end - usize::from(run.contains(&middle))
                };
            }
            count -= if is_among_lowest { up_to_pivot } else { 0 };
        }
        Ok(runs.into_iter().map(|run: Range<usize>| run.start).collect())
    }
}

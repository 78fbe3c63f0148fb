//! How the threads of a kernel that folds find their work, and combine it.
//!
//! A *lane* is all the elements that fold into one result, such as a row for a row's sum. Several
//! threads share a lane, or one *part* of a long lane. Neighbouring threads take neighbouring lanes
//! where those lie side by side in memory, as columns do, so that their loads coalesce. Such lanes
//! form a *group*. Where a lane itself is contiguous, a group has one lane.
//!
//! From the highest to the lowest, the bits of a thread's number are:
//!
//! ```text
//! | part | group | thread in the lane | lane in the group |
//! ```

use super::types::Four;
use crate::cooperative::WARP_LANES;
use crate::loops::thread_index;
use crate::tiled::{shared, this_block};
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use cuda_std::thread::{block_idx_x, thread_idx_x};

/// The fields of a thread's number.
#[derive(Clone, Copy)]
pub struct ThreadPosition {
    lane: u64,
    thread_in_lane: u64,
    part: u64,
    lane_in_group: u64,
}

impl super::types::InRegisters for ThreadPosition {
    type Registers = Four<u64>;

    #[inline(always)]
    fn from_registers(Four(lane, thread_in_lane, part, lane_in_group): Four<u64>) -> Self {
        Self { lane, thread_in_lane, part, lane_in_group }
    }

    #[inline(always)]
    fn into_registers(self) -> Four<u64> {
        Four(self.lane, self.thread_in_lane, self.part, self.lane_in_group)
    }
}

export!("thread_position", (group_bits: u64, thread_bits: u64, groups: u64) -> ThreadPosition, {
    let low = |number: u32, bits: u64| u64::from(number & ((1 << (bits & 31)) - 1));
    let rest = thread_index() as u64 >> ((group_bits + thread_bits) & 63);
    let part = if rest < groups { 0 } else { rest.checked_div(groups).unwrap_or(0) };
    let lane_in_group: u64 = low(thread_idx_x(), group_bits);
    let thread_in_lane: u64 = low(thread_idx_x() >> (group_bits & 31), thread_bits);
    let lane: u64 = (rest - part * groups) << (group_bits & 63) | lane_in_group;
    ThreadPosition { lane, thread_in_lane, part, lane_in_group }
});

export!("tiled_block_number", () -> u64, block_idx_x().into());

/// Swaps a word with the thread whose number differs in the bit `distance`.
///
/// # Safety
/// The whole block must call it, and have 8 bytes of shared memory for each thread.
#[inline(always)]
unsafe fn exchange<T: bytemuck::Pod>(word: T, distance: u32) -> T {
    let block = this_block();
    if distance < WARP_LANES as u32 {
        return block.warp().shuffle_xor(word, distance as usize);
    }
    // SAFETY: each thread writes only the word that has its number, the block has such a word for
    // every thread, and a barrier lies between each write and each read.
    unsafe {
        *shared::<T>().add(thread_idx_x() as usize) = word;
        block.sync();
        let other = *shared::<T>().add((thread_idx_x() ^ distance) as usize);
        block.sync();
        other
    }
}

export!("exchange_32", (word: u32, distance: u64) -> u32, {
    // SAFETY: the host joins this piece outside any branch, and gives each thread 8 shared bytes.
    unsafe { exchange(word, distance as u32) }
});
export!("exchange_64", (word: u64, distance: u64) -> u64, {
    // SAFETY: the host joins this piece outside any branch, and gives each thread 8 shared bytes.
    unsafe { exchange(word, distance as u32) }
});

/// Returns all ones in the later thread of a pair, and 0 in the other. With a `bool` for each round
/// of a scan, the assembler of driver 580 runs out of predicate registers, and fails.
#[inline(always)]
fn is_later(distance: u64) -> i64 {
    (((thread_idx_x() & distance as u32) as i32).wrapping_neg() >> 31).into()
}

export!("if_later_32", (distance: u64, yes: u32, no: u32) -> u32, no ^ (yes ^ no) & is_later(distance) as u32);
export!("if_later_64", (distance: u64, yes: u64, no: u64) -> u64, no ^ (yes ^ no) & is_later(distance) as u64);

/// The bin that is so many bytes into the block's shared memory.
#[inline(always)]
fn bin<T>(offset: u64) -> *mut T {
    shared::<u8>().wrapping_add(offset as u32 as usize).cast()
}

/// Lets the threads of a warp that want the same bin go one after another, in the order of their
/// numbers. Atomics would add floats in any order, and so round differently from run to run.
#[inline(always)]
fn in_turn(bin: u32, is_wanted: bool, mut add: impl FnMut()) {
    let warp = this_block().warp();
    #[cfg_attr(not(target_os = "cuda"), allow(unused_mut))]
    let mut same: u32 = bin;
    #[cfg(target_os = "cuda")]
    // SAFETY: the instruction only compares a register across the warp, all of which gets here.
    unsafe {
        core::arch::asm!("match.any.sync.b32 {0}, {0}, 0xffffffff;", inout(reg32) same)
    };
    let earlier = warp.ballot(is_wanted) & same & ((1 << warp.lane()) - 1);
    let mut turns_left = if is_wanted { earlier.count_ones() + 1 } else { 0 };
    while warp.ballot(turns_left > 0) != 0 {
        if turns_left == 1 {
            add();
        }
        turns_left = turns_left.saturating_sub(1);
        warp.sync();
    }
}

// Each warp has `bytes` of bins to itself. This piece clears them, and returns the first one's
// offset.
export!("clear_bins", (bytes: u64) -> u64, {
    let (warp, first) = (this_block().warp(), thread_idx_x() / WARP_LANES as u32 * bytes as u32);
    let mut offset = 4 * warp.lane() as u32;
    while offset < bytes as u32 {
        // SAFETY: the launch has that much shared memory for each warp.
        unsafe { *bin::<u32>((first + offset).into()) = 0 };
        offset += 4 * WARP_LANES as u32;
    }
    warp.sync();
    first.into()
});

export!("count_in_bin", (at: u64), {
    // SAFETY: the host passes the offset of one of the warp's bins.
    unsafe { (*bin::<AtomicU32>(at)).fetch_add(1, Relaxed); }
});
export!("add_to_bin_u64", (at: u64, x: u64), {
    // SAFETY: the host passes the offset of one of the warp's bins.
    unsafe { (*bin::<AtomicU64>(at)).fetch_add(x, Relaxed); }
});
export!("add_to_bin_f64", (at: u64, x: f64, is_wanted: bool), {
    // SAFETY: `at` is the offset of one of the warp's bins, and its threads add to that one at a
    // time.
    in_turn(at as u32, is_wanted, || unsafe { *bin::<f64>(at) += x })
});
export!("add_to_private_bin_f64", (at: u64, x: f64), {
    // SAFETY: `at` is the offset of a bin, and the host joins this piece only where each lane has one
    // thread, so no other thread uses that bin.
    unsafe { *bin::<f64>(at) += x }
});
export!("sync_warp", (), this_block().warp().sync());
export!("read_count", (at: u64) -> u64, {
    // SAFETY: `at` is the offset of one of the warp's bins, and `sync_warp` has ended all adding.
    unsafe { (*bin::<u32>(at)).into() }
});
export!("read_bin", (at: u64) -> u64, {
    // SAFETY: `at` is the offset of one of the warp's bins, and `sync_warp` has ended all adding.
    unsafe { *bin::<u64>(at) }
});

export!("add_atomically", (address: u64, x: u64), {
    // SAFETY: the host passes an address in the job's accumulator, which others only add to.
    unsafe { (*(address as *const AtomicU64)).fetch_add(x, Relaxed) };
});

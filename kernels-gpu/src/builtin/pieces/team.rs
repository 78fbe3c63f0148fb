//! How the threads of a sweep find their work, and combine it.
//!
//! A *lane* is all the elements that fold into one result, such as a row for a row's sum. A *team*
//! of threads takes a lane, or one *part* of a long lane. The bits of a thread's number are:
//!
//! ```text
//! | part | group of lanes | member of the team | lane in the group |
//! ```
//!
//! So neighbouring threads take neighbouring lanes where those lie side by side in memory, as
//! columns do. Where a lane itself is contiguous, a group has one lane.

use super::types::Four;
use crate::cooperative::{block, thread::Thread, Block, WARP_LANES};
use crate::loops::thread_index;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use cuda_std::thread::thread_idx_x;

pub(super) const THREADS: usize = 256;

#[derive(Clone, Copy)]
pub struct Seat {
    lane: u64,
    member: u64,
    part: u64,
    in_group: u64,
}

impl super::types::InRegisters for Seat {
    type Registers = Four<u64>;

    #[inline(always)]
    fn from_registers(Four(lane, member, part, in_group): Four<u64>) -> Self {
        Self { lane, member, part, in_group }
    }

    #[inline(always)]
    fn into_registers(self) -> Four<u64> {
        Four(self.lane, self.member, self.part, self.in_group)
    }
}

export!("seat", (group_bits: u64, team_bits: u64, groups: u64) -> Seat, {
    let low = |number: u32, bits: u64| u64::from(number & ((1 << (bits & 31)) - 1));
    let rest = thread_index() as u64 >> ((group_bits + team_bits) & 63);
    let part = if rest < groups { 0 } else { rest.checked_div(groups).unwrap_or(0) };
    let (in_group, member) = (low(thread_idx_x(), group_bits), low(thread_idx_x() >> (group_bits & 31), team_bits));
    Seat { lane: (rest - part * groups) << (group_bits & 63) | in_group, member, part, in_group }
});

#[inline(always)]
pub(super) fn this_block() -> Block<'static> {
    // SAFETY: joined kernels that get here have blocks of this shape.
    unsafe { block(Thread::current(), [THREADS as u32, 1, 1]) }
}

/// The block's shared memory, whose size the launch chose.
#[inline(always)]
pub(super) fn shared<T>() -> *mut T {
    cuda_std::shared::dynamic_shared_mem::<u8>().cast()
}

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
    // SAFETY: the caller's promise. The barriers part each write from each read.
    unsafe {
        *shared::<T>().add(thread_idx_x() as usize) = word;
        block.sync();
        let other = *shared::<T>().add((thread_idx_x() ^ distance) as usize);
        block.sync();
        other
    }
}

// SAFETY: the host joins it outside any branch, and gives the launch the memory.
export!("exchange_32", (word: u32, distance: u64) -> u32, unsafe { exchange(word, distance as u32) });
// SAFETY: as above.
export!("exchange_64", (word: u64, distance: u64) -> u64, unsafe { exchange(word, distance as u32) });
export!("is_later", (distance: u64) -> bool, thread_idx_x() & distance as u32 != 0);

/// The `len` bins that this thread's warp has to itself.
#[inline(always)]
fn bins<T>(len: u64) -> *mut T {
    shared::<T>().wrapping_add((thread_idx_x() / WARP_LANES as u32 * len as u32) as usize)
}

/// Lets the threads of a warp that want the same bin go one after another, in the order of their
/// numbers. Atomics would add floats in any order, and so round differently from run to run.
#[inline(always)]
fn in_turn(bin: u32, is_wanted: bool, mut add: impl FnMut()) {
    let warp = this_block().warp();
    #[cfg_attr(not(target_os = "cuda"), allow(unused_mut))]
    let mut same: u32 = bin;
    #[cfg(target_os = "cuda")]
    // SAFETY: it only compares a register across the warp, all of which gets here.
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

// SAFETY: for all of these, the launch has `len` bins for each warp, and a wanted bin is below that.
#[allow(clippy::undocumented_unsafe_blocks)]
const _: () = {
    export!("clear_bins", (words: u64), {
        let warp = this_block().warp();
        for word in (warp.lane()..words as usize).step_by(WARP_LANES) {
            unsafe { *bins::<u32>(words).add(word) = 0 };
        }
        warp.sync();
    });
    export!("count_in_bin", (len: u64, bin: u64, is_wanted: bool), if is_wanted {
        unsafe { (*bins::<AtomicU32>(len).add(bin as u32 as usize)).fetch_add(1, Relaxed) };
    });
    export!("add_to_bin_u64", (len: u64, bin: u64, is_wanted: bool, x: u64), if is_wanted {
        unsafe { (*bins::<AtomicU64>(len).add(bin as u32 as usize)).fetch_add(x, Relaxed) };
    });
    export!("add_to_bin_f64", (len: u64, bin: u64, is_wanted: bool, x: f64), {
        in_turn(bin as u32, is_wanted, || unsafe { *bins::<f64>(len).add(bin as u32 as usize) += x })
    });
    // In a team of one, no other thread has the same bins.
    export!("add_to_own_bin_f64", (len: u64, bin: u64, is_wanted: bool, x: f64), if is_wanted {
        unsafe { *bins::<f64>(len).add(bin as u32 as usize) += x };
    });
    export!("sync_warp", (), this_block().warp().sync());
    export!("read_count", (len: u64, bin: u64) -> u64, unsafe { (*bins::<u32>(len).add(bin as usize)).into() });
    export!("read_bin", (len: u64, bin: u64) -> u64, unsafe { *bins::<u64>(len).add(bin as usize) });
};

export!("add_atomically", (address: u64, x: u64), {
    // SAFETY: the host passes an address in the job's accumulator, which others only add to.
    unsafe { (*(address as *const AtomicU64)).fetch_add(x, Relaxed) };
});

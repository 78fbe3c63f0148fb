//! Prefetching on the CPU, a few cache lines at a time, so that the memory works while the core computes.
//! A core that asks for many lines at once only waits for them.

const CACHE_LINE: usize = 64;

/// Memory that a later block will need, and that a loop prefetches bit by bit while it computes.
#[derive(Clone, Copy)]
pub struct Upcoming {
    /// The first byte, which need not be readable.
    pub first: *const u8,
    /// The bytes to prefetch during [`Upcoming::PERIOD`] values.
    pub pace: usize,
}

impl Upcoming {
    /// The number of values that the pace refers to.
    pub const PERIOD: usize = 16;

    /// What is left after so many `values`.
    #[inline(always)]
    pub fn after(self, values: usize) -> Self {
        Self { first: self.first.wrapping_add(values * self.pace / Self::PERIOD), ..self }
    }

    /// Prefetches a line for one period's values, and moves past their share.
    #[inline(always)]
    pub fn fetch_period(&mut self) {
        prefetch(self.first);
        self.first = self.first.wrapping_add(self.pace);
    }

    /// Prefetches the share of so many `values` at once.
    #[inline(always)]
    pub fn fetch(self, values: usize) {
        let mut done: usize = 0;
        while done < values * self.pace / Self::PERIOD {
            prefetch(self.first.wrapping_add(done));
            done += CACHE_LINE;
        }
    }
}

/// Asks for the cache line at `address`, which need not be readable.
#[inline(always)]
pub(super) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T1 }>(address.cast())
    };
    // Other targets do not prefetch, and would warn of an unused variable.
    let _ = address;
}

/// Rows with gaps between them, which are prefetched in a number of equal shares.
pub(super) struct UpcomingRows {
    /// The row that is being fetched, and the bytes of it that have been.
    row: *const u8,
    done: usize,
    rows_left: usize,
    row_bytes: usize,
    /// The bytes to the next row.
    down: isize,
    /// The cache lines in a share.
    share: usize,
}

impl UpcomingRows {
    #[inline(always)]
    pub fn new(
        first: *const u8,
        [rows, row_bytes]: [usize; 2],
        down: isize,
        shares: usize,
    ) -> Self {
        let lines: usize = rows * (row_bytes / CACHE_LINE + 1);
        Self {
            row: first,
            done: 0,
            rows_left: rows,
            row_bytes,
            down,
            share: (lines + shares - 1) / shares,
        }
    }

    #[inline(always)]
    pub fn fetch_share(&mut self) {
        for _ in 0..self.share {
            if self.rows_left == 0 {
                return;
            }
            prefetch(self.row.wrapping_add(self.done));
            self.done += CACHE_LINE;
            if self.done > self.row_bytes {
                (self.row, self.done) = (self.row.wrapping_offset(self.down), 0);
                self.rows_left -= 1;
            }
        }
    }
}

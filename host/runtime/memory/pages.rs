//! Advice to the system about a new array's pages. None of it changes the memory's contents, and
//! where it is refused, pages are mapped one by one as they are first written.

use crate::backend::Address;
use std::ops::Range;

const HUGE_PAGE: usize = 2 << 20;

/// The huge pages that lie wholly inside `memory`, by number.
pub(crate) fn huge_inside(memory: &Range<Address>) -> Range<usize> {
    memory.start.div_ceil(HUGE_PAGE)..memory.end / HUGE_PAGE
}

/// One fault then maps 2 MiB, in place of 4 KiB.
pub(crate) fn prefer_huge(memory: &Range<Address>) {
    advise(huge_inside(memory), Advice::Huge);
}

/// Maps a huge page, as a first write would.
pub(crate) fn map_now(page: usize) {
    advise(page..page + 1, Advice::MapNow);
}

enum Advice {
    Huge,
    MapNow,
}

#[cfg(target_os = "linux")]
fn advise(pages: Range<usize>, advice: Advice) {
    let advice = match advice {
        Advice::Huge => libc::MADV_HUGEPAGE,
        Advice::MapNow => libc::MADV_POPULATE_WRITE,
    };
    if !pages.is_empty() {
        let start = (pages.start * HUGE_PAGE) as *mut libc::c_void;
        // SAFETY: neither advice reads or changes what the memory holds.
        let _ = unsafe { libc::madvise(start, pages.len() * HUGE_PAGE, advice) };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise(_: Range<usize>, _: Advice) {}

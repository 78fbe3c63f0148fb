//! The loops of a joined kernel, and what a thread needs to find its elements.
//!
//! The host puts the pieces that compute a *tile* of elements where a skeleton has its hole. A tile
//! is one element, or a few neighbouring ones.

use crate::edge::EdgeRule;
use crate::loops::{thread_count, thread_index};
use cuda_std::thread;

/// Leaves a comment in the PTX, which names the registers that hold a tile's coordinates.
macro_rules! hole {
    ($comment:literal $(, $value:expr)*) => {{
        #[cfg(target_os = "cuda")]
        // SAFETY: it is only a comment.
        unsafe { core::arch::asm!($comment $(, in(reg64) $value)*) };
        #[cfg(not(target_os = "cuda"))]
        let _ = ($comment, $($value),*);
    }};
}

/// Visits this thread's share of `0..len`, along one axis of the grid.
#[inline(always)]
fn grid_stride(len: u64, [thread, threads, block, blocks]: [u32; 4], mut visit: impl FnMut(u64)) {
    let mut at = u64::from(block) * u64::from(threads) + u64::from(thread);
    while at < len {
        visit(at);
        at += u64::from(blocks) * u64::from(threads);
    }
}

export!("each_in_line", (tiles: u64), {
    let mut x = thread_index() as u64;
    while x < tiles {
        hole!("// hole {}", x);
        x += thread_count() as u64;
    }
});

export!("each_in_box", (tiles: u64, rows: u64, planes: u64), {
    use thread::*;
    let along_x = [thread_idx_x(), block_dim_x(), block_idx_x(), grid_dim_x()];
    let along_y = [thread_idx_y(), block_dim_y(), block_idx_y(), grid_dim_y()];
    let along_z = [thread_idx_z(), block_dim_z(), block_idx_z(), grid_dim_z()];
    grid_stride(planes, along_z, |z| {
        grid_stride(rows, along_y, |y| grid_stride(tiles, along_x, |x| hole!("// hole {} {} {}", x, y, z)))
    })
});

// These two need a thread for each tile. Without a loop, a kernel keeps fewer values in registers.
export!("one_in_line", (tiles: u64), {
    let x = thread_index() as u64;
    if x < tiles {
        hole!("// hole {}", x);
    }
});

export!("one_in_box", (tiles: u64, rows: u64, planes: u64), {
    use thread::*;
    let x = block_idx_x() * block_dim_x() + thread_idx_x();
    let y = block_idx_y() * block_dim_y() + thread_idx_y();
    let z = block_idx_z() * block_dim_z() + thread_idx_z();
    if (x < tiles as u32) & (y < rows as u32) & (z < planes as u32) {
        hole!("// hole {} {} {}", u64::from(x), u64::from(y), u64::from(z));
    }
});

// Positions and addresses.
export!("step", (from: i64, steps: i64, stride: i64) -> i64, from.wrapping_add(steps.wrapping_mul(stride)));
export!("is_within", (position: i64, len: i64) -> bool, (position as u64) < len as u64);
export!("quotient", (x: u64, y: u64) -> u64, x.checked_div(y).unwrap_or(0));

macro_rules! edges {
    ($($name:literal $rule:ident)*) => {$(
        export!($name, (at: i64, len: i64) -> i64, EdgeRule::$rule.resolve(at as isize, len as isize) as i64);
    )*};
}
edges!("nearest" Nearest "reflect" Reflect "wrap" Wrap);

// The loops and the branch of a sweep, which `team` explains.
export!("each_step", (from: u64, to: u64, step: u64), {
    let mut at = from;
    while at < to {
        hole!("// hole {}", at);
        at += step;
    }
});

export!("when", (holds: bool), if holds { hole!("// hole") });

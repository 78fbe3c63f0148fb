//! What the matrix products and the Fourier transform share. In each, a block works on one *tile* of
//! the arrays.

use crate::cooperative::Block;

/// Repeats `$body` for each `$k` below `$count`, so that arrays stay in registers.
macro_rules! unrolled {
    ($k:ident < $count:expr, $body:expr) => {
        unrolled!(@each $k, $count, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    (@each $k:ident, $count:expr, $body:expr, $($number:literal)*) => {{$({
        let $k: usize = $number;
        if $k < $count {
            $body;
        }
    })*}};
}

mod formula;
#[macro_use]
pub(crate) mod product;

pub(crate) use formula::Passable;

/// The threads in each block of a joined kernel.
pub(crate) const THREADS: usize = 256;

#[inline(always)]
pub(crate) fn this_block() -> Block<'static> {
    #[cfg(target_os = "cuda")]
    // SAFETY: the host launches every kernel that folds or multiplies in blocks of this shape.
    return unsafe {
        crate::cooperative::block(
            crate::cooperative::thread::Thread::current(),
            [THREADS as u32, 1, 1],
        )
    };
    #[cfg(not(target_os = "cuda"))]
    unreachable!("only Clippy compiles this module for the host")
}

/// The block's shared memory, whose size the launch chose.
#[inline(always)]
pub(crate) fn shared<T>() -> *mut T {
    cuda_std::shared::dynamic_shared_mem::<u8>().cast()
}

/// Four numbers that one or two instructions move.
#[derive(Clone, Copy)]
#[cfg_attr(target_os = "cuda", repr(simd))]
pub(crate) struct Quad<T>(pub T, pub T, pub T, pub T);

impl<T: Copy> Quad<T> {
    #[inline(always)]
    pub fn parts(self) -> [T; 4] {
        [self.0, self.1, self.2, self.3]
    }
}

/// Two numbers that one instruction moves.
#[derive(Clone, Copy)]
#[cfg_attr(target_os = "cuda", repr(simd))]
pub(crate) struct Pair<T>(pub T, pub T);
